//! How a photo becomes a network's input, and what an array means to such a network.
//!
//! A model always takes pixels from 0 to 255. Normalising them is folded into its first layer.

use serde::{Deserialize, Serialize};

use crate::images::Frame;
use crate::{Refusal, Schema};

/// How far from a whole pixel a normalised value may land, by rounding alone.
const ROUNDING: f32 = 0.01;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    pub fit: Fit,
    /// One for each channel. Empty if the network takes the pixels as they are.
    pub normalised: Vec<Normalisation>,
}

/// The network takes `(pixel / 255 - mean) / deviation`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Normalisation {
    pub mean: f32,
    pub deviation: f32,
}

/// How a photo of another size is brought to the model's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fit {
    /// It is resized if it has the model's aspect, and otherwise refused.
    SameAspect,
    /// It is resized until it covers the model's image, or until its `shorter` side has so many
    /// pixels, and its middle is kept.
    Crop {
        shorter: Option<u16>,
    },
    /// It is resized to fit inside, and centred on black.
    Pad,
    Stretch,
}

/// The channels, height and width of the grey or RGB image that has this shape, if there is one.
pub fn image_size(shape: &[usize]) -> Option<[usize; 3]> {
    Frame::of(shape).map(|frame| [frame.channels, frame.height, frame.width])
}

impl Normalisation {
    pub const UNIT: Self = Self { mean: 0.0, deviation: 1.0 };

    fn pixel(self, input: f32) -> f32 {
        255.0 * (input * self.deviation + self.mean)
    }
}

impl Preprocessing {
    pub(crate) fn validate(&self, shape: &[usize]) -> Result<(), String> {
        let Some([channels, height, width]) = image_size(shape) else {
            return Err(format!("the shape {shape:?} is no grey or RGB image"));
        };
        let is_sound = |it: &Normalisation| {
            // Arithmetic on a subnormal mean would be slow, and only for black pixels.
            (it.mean == 0.0 || (1e-20..=1.0).contains(&it.mean))
                && (1.0 / 1024.0..=1.0).contains(&it.deviation)
        };
        let (given, side) = (self.normalised.len(), height.max(width));
        match self.fit {
            _ if ![0, channels].contains(&given) => {
                Err(format!("there are means for {given} channels, but the image has {channels}"))
            }
            _ if !self.normalised.iter().all(is_sound) => Err(
                "means and deviations are those of pixels from 0 to 1; divide larger ones by 255"
                    .into(),
            ),
            Fit::Crop { shorter: Some(shorter) } if usize::from(shorter) < side => {
                Err(format!("a photo resized to {shorter} pixels is too small to crop to {side}"))
            }
            _ => Ok(()),
        }
    }

    /// The normalisation of each value of a row; none if the pixels stay as they are.
    ///
    /// # Panics
    /// Unless the schema of this shape is valid.
    pub fn of_each(&self, shape: &[usize]) -> impl Iterator<Item = Normalisation> + Clone {
        let channels = Frame::of(shape).expect("the shape is an image's").channel_of_each();
        channels.map_while(|channel| self.normalised.get(channel).copied())
    }

    /// Makes pixels of a row of floats, which may be pixels already or the network's own input.
    fn restore(&self, shape: &[usize], row: &mut [f32]) -> Result<(), &'static str> {
        let is_within = |high: f32| row.iter().all(|value| (0.0..=high).contains(value));
        let is_fractions = is_within(1.0);
        if self.normalised.is_empty() {
            let is_black = row.iter().all(|&value| value == 0.0);
            return if is_fractions && !is_black { Err(FRACTIONS) } else { Ok(()) };
        }
        let are_pixels =
            !is_fractions && is_within(255.0) && row.iter().all(|it| it.fract() == 0.0);
        // The model names a gap or an infinity.
        if are_pixels || !row.iter().all(|value| value.is_finite()) {
            return Ok(());
        }
        row.iter_mut().zip(self.of_each(shape)).for_each(|(value, it)| *value = it.pixel(*value));
        // A dull photo may lie from 0 to 1 even when normalised, but then it gives whole pixels.
        let is_whole = |pixel: &f32| (pixel - pixel.round()).abs() < ROUNDING;
        let is_unit = self.normalised.iter().all(|&it| it == Normalisation::UNIT);
        if is_fractions && !is_unit && !row.iter().all(is_whole) {
            return Err(
                "its values all lie from 0 to 1, but the model takes pixels from 0 to 255, \
                        or ones that are normalised by its mean and deviation",
            );
        }
        if !row.iter().all(|pixel| (-0.5..255.5).contains(pixel)) {
            return Err(
                "its values are neither whole pixels from 0 to 255, nor normalised as the \
                        model says",
            );
        }
        row.iter_mut().for_each(|pixel| *pixel = pixel.round().max(0.0));
        Ok(())
    }
}

impl Schema {
    /// Makes pixels of rows of floats, if the model takes those. A row that gives none becomes
    /// infinite. `before` rows came earlier.
    pub(crate) fn restore_pixels(&self, values: &mut [f32], before: usize) -> Vec<Refusal> {
        let Self::Image { shape, preprocessing: Some(preprocessing) } = self else {
            return Vec::new();
        };
        let restore = |(number, row): (usize, &mut [f32])| {
            let cause = preprocessing.restore(shape, row).err()?;
            row.fill(f32::INFINITY);
            Some(Refusal { row: number, message: format!("row {number}: {cause}") })
        };
        (before + 1..).zip(values.chunks_exact_mut(self.width())).filter_map(restore).collect()
    }
}

/// Why a model of bytes refuses a row.
pub const FRACTIONS: &str = "its values all lie from 0 to 1, but the model takes pixels from 0 to 255; multiply them by 255";
