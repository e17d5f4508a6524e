//! The operators that import understands, with all the inputs and attributes that each may have.

mod activations;
mod answers;
mod attention;
mod constants;
mod convolution;
mod einsum;
mod embedding;
mod linear;
mod norms;
mod pooling;
mod quantised;
mod rearrange;
mod recurrent;
mod resize;
mod transposed;
mod window;

pub use answers::class_names;
pub use linear::coefficients;

use super::builder::Builder;
use super::call::Call;
use super::tensor::Tensor;
use super::{Outcome, proto, quoted};
use crate::float::formula::{Binary, Unary};

/// Before this, broadcasting had other rules. Later changes to an operator that we support all
/// show in its attributes or inputs, except that of Softmax.
const OLDEST_OPSET: i64 = 7;
/// A later one may give an operator another meaning.
const NEWEST_OPSET: i64 = 29;
const ANY: usize = usize::MAX;

#[derive(Clone, Copy)]
pub enum Operator {
    One(fn(&mut Builder, &Call) -> Outcome<Tensor>),
    Several(fn(&mut Builder, &Call) -> Outcome<Vec<Tensor>>),
    Unary(Unary),
    /// Applied from left to right, for the operators that take any number of inputs.
    Binary(Binary),
}

/// An operator, how many inputs it takes at most, and its attributes.
type Signature = (Operator, usize, &'static str);

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// Whether a node does arithmetic, so that no softmax before it can be the graph's answer.
pub fn is_arithmetic(node: &proto::Node) -> bool {
    const NAMES: [&str; 10] =
        ["Add", "Conv", "Div", "Einsum", "Gemm", "MatMul", "Mean", "Mul", "Sub", "Sum"];
    NAMES.contains(&node.operator.as_str())
}

pub fn find(node: &proto::Node, opset: i64) -> Outcome<Operator> {
    let name = node.operator.as_str();
    let signature = match node.domain.as_str() {
        domain if is_standard(domain) => {
            ensure!(
                opset >= OLDEST_OPSET || matches!(name, "Identity" | "Cast"),
                "opset {opset} is too old; export with opset {OLDEST_OPSET} or later"
            );
            ensure!(opset <= NEWEST_OPSET, "opset {opset} is too new; the last is {NEWEST_OPSET}");
            standard(name)
        }
        "ai.onnx.ml" => machine_learning(name),
        "com.microsoft" => onnxruntime(name),
        domain => return Err(format!("operators of domain {} are not supported", quoted(domain))),
    };
    let (operator, inputs, attributes) = signature.ok_or("this operator is not supported")?;
    ensure!(node.inputs.len() <= inputs, "it has {} inputs, not {inputs}", node.inputs.len());
    for attribute in &node.attributes {
        ensure!(
            attributes.split_whitespace().any(|known| known == attribute.name),
            "attribute {} is not supported",
            quoted(&attribute.name)
        );
    }
    Ok(operator)
}

#[rustfmt::skip]
fn standard(name: &str) -> Option<Signature> {
    use Operator::{One, Several};
    Some(match name {
        "Constant" => (One(constants::constant), 0, "value value_float value_floats value_int value_ints value_strings"),
        "ConstantOfShape" => (One(constants::constant_of_shape), 1, "value"),
        "Shape" => (One(constants::shape), 1, "start end"),
        "Size" => (One(constants::size), 1, ""),
        "Range" => (One(constants::range), 3, "stash_type"),
        "Mod" => (One(constants::modulo), 2, "fmod"),
        "Cast" | "CastLike" => (One(constants::cast), 2, "to saturate round_mode"),

        "Identity" => (One(|_, call| call.input(0).cloned()), 1, ""),
        "Dropout" => (One(rearrange::dropout), 3, "ratio seed"),
        "Reshape" => (One(rearrange::reshape), 2, "allowzero"),
        "Flatten" => (One(rearrange::flatten), 1, "axis"),
        "Squeeze" => (One(rearrange::squeeze), 2, "axes"),
        "Unsqueeze" => (One(rearrange::unsqueeze), 2, "axes"),
        "Transpose" => (One(rearrange::transpose), 1, "perm"),
        "Expand" => (One(rearrange::expand), 2, ""),
        "Tile" => (One(rearrange::tile), 2, ""),
        "Concat" => (One(rearrange::concat), ANY, "axis"),
        "Split" => (Several(rearrange::split), 2, "axis split num_outputs"),
        "Slice" => (One(rearrange::slice), 5, "axes ends starts"),
        "Gather" => (One(rearrange::gather), 2, "axis"),
        "GatherND" => (One(rearrange::gather_nd), 2, "batch_dims"),
        "Pad" => (One(rearrange::pad), 4, "mode pads value"),

        "MatMul" => (One(linear::matmul), 2, ""),
        "Einsum" => (One(einsum::einsum), 2, "equation"),
        "Gemm" => (One(linear::gemm), 3, "alpha beta transA transB"),
        "Conv" => (One(convolution::conv), 3, "auto_pad dilations group kernel_shape pads strides"),
        "ConvTranspose" => (One(transposed::conv_transpose), 3, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"),
        "Resize" => (One(resize::resize), 4, "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value keep_aspect_ratio_policy mode nearest_mode"),
        "Upsample" => (One(resize::resize), 2, "mode scales"),
        "DepthToSpace" | "SpaceToDepth" => (One(resize::shuffle_pixels), 1, "blocksize mode"),
        "BatchNormalization" => (One(linear::batch_norm), 5, "epsilon momentum spatial training_mode"),
        "ImageScaler" => (One(linear::image_scaler), 1, "bias scale"),

        "LayerNormalization" | "RMSNormalization" => (One(norms::layer_norm), 3, "axis epsilon stash_type"),
        "GroupNormalization" => (One(norms::group_norm), 3, "epsilon num_groups stash_type"),
        "InstanceNormalization" => (One(norms::group_norm), 3, "epsilon"),
        "RNN" => (Several(recurrent::layer), 6, "activations clip direction hidden_size layout"),
        "GRU" => (Several(recurrent::layer), 6, "activations clip direction hidden_size layout linear_before_reset"),
        "LSTM" => (Several(recurrent::layer), 8, "activations clip direction hidden_size input_forget layout"),
        "IsNaN" => (One(attention::is_nan), 1, ""),
        "Trilu" => (One(attention::triangle), 2, "upper"),

        "MaxPool" => (One(pooling::pool), 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"),
        "AveragePool" => (One(pooling::pool), 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"),
        "GlobalMaxPool" | "GlobalAveragePool" => (One(pooling::global_pool), 1, ""),
        "ReduceSum" | "ReduceMean" | "ReduceMax" | "ReduceMin" | "ReduceProd" | "ReduceL1" | "ReduceL2" | "ReduceSumSquare" => (One(pooling::reduce), 2, "axes keepdims noop_with_empty_axes"),

        "Sum" => (Operator::Binary(Binary::Add), ANY, ""),
        "Max" => (Operator::Binary(Binary::Max), ANY, ""),
        "Min" => (Operator::Binary(Binary::Min), ANY, ""),
        "Mean" => (One(activations::mean), ANY, ""),
        "Where" => (One(|builder, call| builder.choose(call.input(0)?, call.input(1)?, call.input(2)?)), 3, ""),
        "Neg" => (One(|builder, call| builder.with(Binary::Mul, call.input(0)?, -1.0)), 1, ""),
        "Relu" => (One(|builder, call| builder.with(Binary::Max, call.input(0)?, 0.0)), 1, ""),
        "Log" => (One(answers::log), 1, ""),
        "Clip" => (One(activations::clip), 3, "max min"),
        "LeakyRelu" => (One(activations::leaky_relu), 1, "alpha"),
        "ThresholdedRelu" => (One(activations::thresholded_relu), 1, "alpha"),
        "Elu" => (One(activations::elu), 1, "alpha"),
        "Celu" => (One(activations::celu), 1, "alpha"),
        "Selu" => (One(activations::selu), 1, "alpha gamma"),
        "Gelu" => (One(activations::gelu), 1, "approximate"),
        "HardSigmoid" => (One(activations::hard_sigmoid), 1, "alpha beta"),
        "HardSwish" => (One(activations::hard_swish), 1, ""),
        "Swish" => (One(activations::swish), 1, "alpha"),
        "Mish" => (One(activations::mish), 1, ""),
        "Softsign" => (One(activations::softsign), 1, ""),
        "Shrink" => (One(activations::shrink), 1, "bias lambd"),

        "QuantizeLinear" => (One(quantised::quantize), 3, "axis block_size output_dtype saturate"),
        "DequantizeLinear" => (One(quantised::dequantize), 3, "axis block_size output_dtype"),
        "DynamicQuantizeLinear" => (Several(quantised::dynamic), 1, ""),
        "QLinearConv" => (One(quantised::conv), 9, "auto_pad dilations group kernel_shape pads strides"),
        "ConvInteger" => (One(quantised::conv_integer), 4, "auto_pad dilations group kernel_shape pads strides"),
        "QLinearMatMul" => (One(quantised::binary), 8, ""),
        "MatMulInteger" => (One(quantised::matmul_integer), 4, ""),

        "Softmax" | "LogSoftmax" => (One(answers::softmax), 1, "axis"),
        "ArgMax" => (One(answers::arg_max), 1, "axis keepdims select_last_index"),
        _ => match Unary::named(name) {
            Some(function) => (Operator::Unary(function), 1, ""),
            None => (Operator::Binary(Binary::named(name)?), 2, ""),
        },
    })
}

#[rustfmt::skip]
fn machine_learning(name: &str) -> Option<Signature> {
    use Operator::{One, Several};
    Some(match name {
        "Scaler" => (One(linear::scaler), 1, "offset scale"),
        "LinearRegressor" => (One(linear::regressor), 1, "coefficients intercepts post_transform targets"),
        "LinearClassifier" => (Several(answers::classifier), 1, "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform"),
        "Binarizer" => (One(answers::binarizer), 1, "threshold"),
        "Normalizer" => (One(answers::normalizer), 1, "norm"),
        "ZipMap" => (One(answers::zip_map), 1, "classlabels_int64s classlabels_strings"),
        "ArrayFeatureExtractor" => (One(rearrange::extract_features), 2, ""),
        _ => return None,
    })
}

/// What onnxruntime's quantiser writes beside the standard operators.
#[rustfmt::skip]
fn onnxruntime(name: &str) -> Option<Signature> {
    use Operator::One;
    Some(match name {
        "QuantizeLinear" | "DequantizeLinear" => standard(name)?,
        "QGemm" => (One(quantised::gemm), 9, "alpha transA transB"),
        "QLinearAdd" | "QLinearMul" => (One(quantised::binary), 8, ""),
        "QLinearConcat" => (One(quantised::concat), ANY, "axis"),
        "QLinearSigmoid" => (One(quantised::unary), 5, ""),
        "QLinearLeakyRelu" => (One(quantised::unary), 5, "alpha"),
        "QLinearSoftmax" => (One(quantised::unary), 5, "axis opset"),
        "QLinearGlobalAveragePool" => (One(quantised::unary), 5, "channels_last"),
        "QLinearAveragePool" => (One(quantised::unary), 5, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"),
        _ => return None,
    })
}

impl Operator {
    pub fn run(self, builder: &mut Builder, call: &Call) -> Outcome<Vec<Tensor>> {
        Ok(vec![match self {
            Self::Several(run) => return run(builder, call),
            Self::One(run) => run(builder, call)?,
            Self::Unary(function) => builder.unary(function, call.input(0)?)?,
            Self::Binary(function) => {
                if !matches!(call.node.operator.as_str(), "Sum" | "Max" | "Min") {
                    call.input(1)?;
                }
                activations::fold(builder, call, function)?
            }
        }])
    }
}
