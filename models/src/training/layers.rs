//! A fresh network from a list such as `["conv 16 5", "relu", "maxpool 2", "dense 64", "relu"]`.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use tacita_plan::geometry::{Axis, Geometry, Windows};

use crate::float::{Activation, Curve, Grid, Head, Network, Operation, Transform};

const MAX_LAYERS: usize = 256;
const MAX_NUMBER: usize = 1 << 16;
/// On the parameters, and on the values that one row takes in all layers.
const MAX_SIZE: usize = 1 << 25;

const FORMS: &str = "the layers are \"dense N\" and \"conv CHANNELS KERNEL [STRIDE [PADDING]]\", \
    each also after \"binary\"; \"maxpool N\", \"avgpool N\", \"flatten\", \"relu\", \"leakyrelu\", \
    \"sigmoid\", \"tanh\", \"softplus\" and \"sign\"";

/// Why a list of layers makes no network.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("layer {number}, {layer:?}: {problem}")]
pub struct LayerError {
    number: usize,
    layer: String,
    problem: &'static str,
}

/// `input_shape` is a length, or channels, height and width. The first node is an [`Operation::Affine`]
/// that changes nothing, for the caller's scaling; the last gives a score for each class, or with 0
/// `classes` one number.
pub fn from_layers(
    input_shape: &[usize],
    layers: &[String],
    classes: usize,
    seed: u64,
) -> Result<Network, LayerError> {
    let mut builder = Builder::new(input_shape, seed);
    let output = format!("dense {}", classes.max(1));
    for (number, layer) in (1..).zip(layers.iter().chain([&output])) {
        // Small first scores keep the early steps from undoing random ones.
        let gain = if number > layers.len() { 0.1 } else { 1.0 };
        let added = match number {
            ..=MAX_LAYERS => builder.add(&layer.to_lowercase(), gain),
            _ => Err("there may be at most 256 layers"),
        };
        added.map_err(|problem| LayerError { number, layer: layer.clone(), problem })?;
    }

    let (name, transform) = match classes {
        0 => ("value", Transform::Identity),
        _ => ("probabilities", Transform::Softmax),
    };
    let head = Head::new(name, builder.network.nodes.len(), transform);
    Ok(Network { heads: vec![head], is_own: true, ..builder.network })
}

type Added = Result<(), &'static str>;

struct Builder {
    network: Network,
    /// Of the latest value, which is stored channels last.
    height: usize,
    width: usize,
    channels: usize,
    size: usize,
    rng: Xoshiro256PlusPlus,
}

impl Builder {
    fn new(input_shape: &[usize], seed: u64) -> Self {
        let values = input_shape.iter().product();
        let (channels, height, width) = match *input_shape {
            [channels, height, width] => (channels, height, width),
            _ => (values, 1, 1),
        };
        let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let network = Network::new(input_shape.to_vec());
        let mut builder = Self { network, height, width, channels, size: 0, rng };
        let (scale, offset) = (vec![1.0; values], vec![0.0; values]);
        builder.push("scaling", Operation::Affine { input: 0, scale, offset });
        if channels > 1 && height * width > 1 {
            let source = |place| place % channels * height * width + place / channels;
            let picks = (0..values).map(|place| Some(source(place) as u32)).collect();
            builder.push("channels_last", Operation::Select { inputs: vec![1], picks });
        }
        builder
    }

    fn push(&mut self, kind: &str, operation: Operation) {
        self.network.push(format!("{kind}_{}", self.network.nodes.len()), operation);
    }

    fn add(&mut self, layer: &str, gain: f32) -> Added {
        let mut words = layer.split_whitespace().peekable();
        let is_binary = words.next_if_eq(&"binary").is_some();
        let kind = words.next().ok_or(FORMS)?;
        let numbers = words.map(|word| word.parse().ok().filter(|&number| number <= MAX_NUMBER));
        let numbers: Vec<usize> =
            numbers.collect::<Option<_>>().ok_or("sizes are whole numbers up to 65536")?;
        if numbers.iter().take(3).any(|&number| number == 0) {
            return Err("only padding may be 0");
        }
        if is_binary {
            matches!(kind, "dense" | "conv").then_some(()).ok_or(FORMS)?;
            self.network.latent.push(self.network.nodes.len() + 1);
        }
        let curve = Activation::Curve;
        match (kind, &numbers[..]) {
            ("dense", &[outputs]) => {
                self.flatten();
                self.convolve(kind, [outputs, 1, 1, 0], gain)
            }
            ("conv", &[outputs, kernel, ref rest @ ..]) if rest.len() <= 2 => {
                let (stride, padding) = (*rest.first().unwrap_or(&1), *rest.get(1).unwrap_or(&0));
                self.convolve(kind, [outputs, kernel, stride, padding], gain)
            }
            ("maxpool" | "avgpool", &[side]) => self.pool(kind, side),
            ("flatten", []) => {
                self.flatten();
                Ok(())
            }
            ("relu", []) => self.activate(kind, Activation::RELU),
            ("leakyrelu", []) => self.activate(kind, curve(Curve::Leaky { slopes: vec![0.01] })),
            ("sigmoid", []) => self.activate(kind, curve(Curve::Sigmoid)),
            ("tanh", []) => self.activate(kind, curve(Curve::Tanh)),
            ("softplus", []) => self.activate(kind, curve(Curve::Softplus)),
            ("sign", []) => self.activate(kind, curve(Curve::Grid(Grid::Sign { at_zero: 1.0 }))),
            _ => Err(FORMS),
        }
    }

    fn values(&self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.channels)
    }

    fn flatten(&mut self) {
        (self.height, self.width, self.channels) = (1, 1, self.values());
    }

    /// Accounts for the latest value and its parameters, before they are allocated.
    fn grow(&mut self, parameters: usize) -> Added {
        self.size = self.size.saturating_add(self.values()).saturating_add(parameters);
        (self.size <= MAX_SIZE)
            .then_some(())
            .ok_or("the network passes the limit of 33 million weights and values")
    }

    /// Moves a window over the image, and gives its path along rows and columns.
    fn slide(
        &mut self,
        kernel: usize,
        stride: usize,
        padding: usize,
    ) -> Result<[Axis; 2], &'static str> {
        let axis = |input: usize| {
            let output = (input + 2 * padding).checked_sub(kernel)? / stride + 1;
            Some(Axis { input, output, kernel, stride, dilation: 1, padding })
        };
        let (rows, columns) = axis(self.height)
            .zip(axis(self.width))
            .ok_or("its window is larger than its input; a table or a dense layer is 1 by 1")?;
        (self.height, self.width) = (rows.output, columns.output);
        Ok([rows, columns])
    }

    fn convolve(&mut self, kind: &str, sizes: [usize; 4], gain: f32) -> Added {
        let [outputs, kernel, stride, padding] = sizes;
        let [rows, columns] = self.slide(kernel, stride, padding)?;
        let geometry = Geometry { rows, columns, ..Geometry::dense(self.channels, outputs) };
        self.channels = outputs;
        self.grow(geometry.fan_in().saturating_mul(outputs))?;
        // He, Zhang, Ren, Sun 2015.
        let limit = gain * (6.0 / geometry.fan_in() as f32).sqrt();
        let weights =
            (0..geometry.weights()).map(|_| self.rng.random_range(-limit..limit)).collect();
        let (input, bias) = (self.network.nodes.len(), vec![0.0; outputs]);
        self.push(kind, Operation::Linear { input, geometry, weights, bias });
        Ok(())
    }

    fn pool(&mut self, kind: &str, side: usize) -> Added {
        let [rows, columns] = self.slide(side, side, 0)?;
        self.grow(0)?;
        let geometry = Geometry { rows, columns, ..Geometry::diagonal(self.channels) };
        let taps = (0..geometry.outputs()).flat_map(|output| geometry.taps(output));
        let members = taps.map(|tap| tap.map(|tap| tap.input as u32)).collect();
        let (input, windows) = (self.network.nodes.len(), Windows { size: side * side, members });
        if kind == "maxpool" {
            self.push(kind, Operation::MaxPool { input, windows });
        } else {
            let scale = vec![1.0 / windows.size as f32; windows.count()];
            let offset = vec![0.0; windows.count()];
            self.push(kind, Operation::SumPool { input, windows });
            self.push(kind, Operation::Affine { input: input + 1, scale, offset });
        }
        Ok(())
    }

    fn activate(&mut self, kind: &str, function: Activation) -> Added {
        self.push(kind, Operation::Activate { input: self.network.nodes.len(), function });
        self.grow(0)
    }
}
