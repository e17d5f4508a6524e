//! Matrix products and scalers.

use tacita_plan::geometry::{Axis, Geometry};

use super::attention;
use super::constants::floats;

use crate::float::formula::Binary::{Add, Div, Mul, Sub};
use crate::float::formula::Unary::Sqrt;
use crate::onnx::Outcome;
use crate::onnx::builder::Builder;
use crate::onnx::call::Call;
use crate::onnx::tensor::{Kind, Tensor, parameters, size};

/// `x` times a constant matrix or vector.
pub fn product(builder: &mut Builder, x: &Tensor, matrix: &Tensor) -> Outcome<Tensor> {
    let (inputs, outputs) = match matrix.shape[..] {
        [inputs] => (inputs, 1),
        [inputs, outputs] => (inputs, outputs),
        _ => return Err(format!("its weights have shape {:?}, not two axes", matrix.shape)),
    };
    let Some((_, outer)) = x.shape.split_last().filter(|(last, _)| **last == inputs) else {
        return Err(format!("shapes {:?} and {:?} do not multiply", x.shape, matrix.shape));
    };
    let weights = parameters(matrix)?;
    let cells = builder.own_row(&x.cells, (inputs, outputs), |builder, cells| {
        let columns = Axis::pointwise(cells.len() / inputs);
        let geometry = Geometry { columns, ..Geometry::dense(inputs, outputs) };
        builder.linear(cells, geometry, weights, vec![0.0; outputs])
    })?;
    Tensor::new(Kind::Float, [outer, &matrix.shape[1..]].concat(), cells)
}

/// Swaps the last two axes, if there are two.
pub fn flip(builder: &Builder, x: &Tensor) -> Outcome<Tensor> {
    match x.rank() {
        0 | 1 => Ok(x.clone()),
        rank => x.move_axis(&builder.budget, rank - 1, rank - 2),
    }
}

pub fn multiply(builder: &mut Builder, left: &Tensor, right: &Tensor) -> Outcome<Tensor> {
    if right.is_constant() {
        return product(builder, left, right);
    }
    if !left.is_constant() {
        return attention::matmul(builder, left, &flip(builder, right)?);
    }
    let flipped = product(builder, &flip(builder, right)?, &flip(builder, left)?)?;
    if left.rank() == 1 || right.rank() == 1 { Ok(flipped) } else { flip(builder, &flipped) }
}

pub fn matmul(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    multiply(builder, call.input(0)?, call.input(1)?)
}

pub fn gemm(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let factor = |input, transposed| {
        let x = call.input(input)?;
        if call.flag(transposed)? { flip(builder, x) } else { Ok(x.clone()) }
    };
    let (left, right) = (factor(0, "transA")?, factor(1, "transB")?);
    let product = multiply(builder, &left, &right)?;
    let product = builder.with(Mul, &product, call.float("alpha", 1.0)?)?;
    let beta = call.float("beta", 1.0)?;
    let Some(bias) = call.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
    let bias = builder.with(Mul, bias, beta)?;
    builder.binary(Add, &product, &bias)
}

pub fn batch_norm(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    // Before opset 14, only further outputs show that the node is training.
    ensure!(
        !call.flag("training_mode")? && call.node.outputs[1..].iter().all(String::is_empty),
        "it is in training mode; export the model for inference"
    );
    let x = call.input(0)?;
    let mut shape = vec![1; x.rank().max(2) - 1];
    shape[0] = x.shape.get(1).copied().unwrap_or(1);
    // Before opset 9, each place may have statistics of its own.
    if call.int("spatial")? == Some(0) && x.rank() > 2 {
        shape = x.shape[1..].to_vec();
    }
    let per_channel = |input| call.input(input)?.reshape(shape.clone());
    let variance = builder.with(Add, &per_channel(4)?, call.float("epsilon", 1e-5)?)?;
    let deviation = builder.unary(Sqrt, &variance)?;
    let scale = builder.binary(Div, &per_channel(1)?, &deviation)?;
    let scaled_mean = builder.binary(Mul, &per_channel(3)?, &scale)?;
    let offset = builder.binary(Sub, &per_channel(2)?, &scaled_mean)?;
    let scaled = builder.binary(Mul, x, &scale)?;
    builder.binary(Add, &scaled, &offset)
}

/// Withdrawn in opset 10, but the first node of many a model that came from Core ML.
pub fn image_scaler(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let x = call.input(0)?;
    ensure!(x.rank() == 4, "its input has shape {:?}, not four axes", x.shape);
    let bias = floats(call.floats("bias")?.unwrap_or(&[0.0]))?;
    let scaled = builder.with(Mul, x, call.float("scale", 1.0)?)?;
    builder.binary(Add, &scaled, &bias.reshape(vec![bias.cells.len(), 1, 1])?)
}

/// The input of an `ai.onnx.ml` operator: floats, with a row for each sample.
fn samples(call: &Call) -> Outcome<Tensor> {
    let x = Tensor { kind: Kind::Float, ..call.input(0)?.clone() };
    ensure!(matches!(x.rank(), 1 | 2), "its input has shape {:?}, not one or two axes", x.shape);
    if x.rank() == 1 { x.reshape(vec![1, x.shape[0]]) } else { Ok(x) }
}

pub fn scaler(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let centred = floats(call.floats("offset")?.unwrap_or(&[0.0]))?;
    let centred = builder.binary(Sub, &samples(call)?, &centred)?;
    let scaled =
        builder.binary(Mul, &centred, &floats(call.floats("scale")?.unwrap_or(&[1.0]))?)?;
    scaled.reshape(call.input(0)?.shape.clone())
}

/// The scores of an `ai.onnx.ml` linear model, whose coefficients have a row for each.
pub fn scores(
    builder: &mut Builder,
    call: &Call,
    coefficients: &[f32],
    intercepts: &[f32],
) -> Outcome<Tensor> {
    let x = samples(call)?;
    let weights = floats(coefficients)?.reshape(vec![intercepts.len(), x.shape[1]])?;
    let product = product(builder, &x, &flip(builder, &weights)?)?;
    builder.binary(Add, &product, &floats(intercepts)?)
}

/// The coefficients and intercepts of a linear model with `count` scores.
pub fn coefficients<'a>(call: &Call<'a>, count: usize) -> Outcome<(&'a [f32], Vec<f32>)> {
    let coefficients = call.floats("coefficients")?.ok_or("it has no coefficients")?;
    ensure!(count <= coefficients.len(), "it has too few coefficients for {count} scores");
    let intercepts = call.floats("intercepts")?.map_or_else(|| vec![0.0; count], <[f32]>::to_vec);
    ensure!(intercepts.len() == count, "it has {} intercepts, not {count}", intercepts.len());
    Ok((coefficients, intercepts))
}

pub fn regressor(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    call.choice("post_transform", &["NONE"])?;
    let (weights, intercepts) = coefficients(call, size(call.int("targets")?.unwrap_or(1))?)?;
    scores(builder, call, weights, &intercepts)
}
