//! A model's image, and a picture's way into it.

use image::DynamicImage;

use crate::error::{Checked, refuse};
use crate::{Fit, Schema};

pub(crate) struct Frame {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    channels_last: bool,
}

/// Interleaved 8-bit channels, row after row.
pub(super) struct Picture {
    pub bytes: Vec<u8>,
    pub height: usize,
    pub width: usize,
}

impl Frame {
    /// `None` if the shape is no grey or RGB image.
    pub fn of(shape: &[usize]) -> Option<Self> {
        let (channels, height, width, channels_last) = match *shape {
            [channels @ (1 | 3), height, width] => (channels, height, width, false),
            [height, width, channels @ (1 | 3)] => (channels, height, width, true),
            [height, width] => (1, height, width, false),
            [all] if all.isqrt().pow(2) == all => (1, all.isqrt(), all.isqrt(), false),
            _ => return None,
        };
        Some(Self { channels, height, width, channels_last })
    }

    /// Also gives the fit, unless it is that of training.
    pub(super) fn for_photos(schema: &Schema) -> Checked<(Self, Option<Fit>)> {
        let (shape, fit) = match schema {
            Schema::Table(_) => refuse!("the model takes a table's columns, not images"),
            Schema::Array(shape) => (shape, None),
            Schema::Image { shape, preprocessing: Some(it) } => (shape, Some(it.fit)),
            Schema::Image { preprocessing: None, .. } => refuse!(
                "the model takes only arrays, since it does not say how a photo becomes its input; \
                 its owner can compile it with --preprocess"
            ),
        };
        let Some(frame) = Self::of(shape) else {
            refuse!("the model takes the shape {shape:?}, which is no grey or RGB image");
        };
        Ok((frame, fit))
    }

    pub(super) fn place(&self, channel: usize, y: usize, x: usize) -> usize {
        match self.channels_last {
            true => (y * self.width + x) * self.channels + channel,
            false => (channel * self.height + y) * self.width + x,
        }
    }

    /// The channel of each value of a row.
    pub fn channel_of_each(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let pixels = self.height * self.width;
        let (run, channels) = (if self.channels_last { 1 } else { pixels }, self.channels);
        let turn = (0..channels).flat_map(move |channel| std::iter::repeat_n(channel, run));
        turn.cycle().take(pixels * channels)
    }

    /// Whole numbers from 0 to 255.
    pub(super) fn fill(&self, image: DynamicImage, fit: Option<Fit>) -> Checked<Vec<f32>> {
        let (height, width) = (image.height() as usize, image.width() as usize);
        let bytes = match self.channels {
            1 if fit.is_some() && image.color().has_color() => {
                image.into_rgb8().pixels().map(|pixel| luma(pixel.0)).collect()
            }
            1 => image.into_luma8().into_raw(),
            _ => image.into_rgb8().into_raw(),
        };
        let picture = Picture { bytes, height, width };
        fit.map_or_else(|| Ok(self.area_means(&picture)), |fit| self.resized(&picture, fit))
    }
}

/// Pillow's grey: the weights of ITU-R BT.601, in 16 bits.
fn luma(colour: [u8; 3]) -> u8 {
    let [red, green, blue] = colour.map(u32::from);
    ((19_595 * red + 38_470 * green + 7_471 * blue + (1 << 15)) >> 16) as u8
}
