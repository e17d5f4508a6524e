//! The operators that end a classifier.

use super::{attention, constants, linear};
use crate::float::formula::{Binary, Unary};
use crate::float::{Ending, Transform};
use crate::onnx::Outcome;
use crate::onnx::answer::Answer;
use crate::onnx::builder::Builder;
use crate::onnx::call::Call;
use crate::onnx::proto::attribute_type;
use crate::onnx::tensor::{Cell, Kind, Tensor, numbers};

/// An answer takes about as much memory as so many numbers, beside its scores.
const ANSWER_NUMBERS: usize = 8;

/// Turns each set of scores along the last axis into `outputs` cells.
fn conclude(
    builder: &mut Builder,
    x: &Tensor,
    outputs: usize,
    make: impl Fn(&mut Builder, &[Cell]) -> Outcome<Vec<Cell>>,
) -> Outcome<Tensor> {
    let (&scores, outer) = x.shape.split_last().ok_or("its input has no axis")?;
    let cells = builder.own_row(&x.cells, (scores, outputs), |builder, cells| {
        let (earlier, is_of_many) = (builder.answers.len(), cells.len() > scores);
        builder.budget.hold(cells.len() + ANSWER_NUMBERS * cells.len() / scores)?;
        let sets = cells.chunks(scores).map(|set| make(builder, set));
        let made = sets.collect::<Outcome<Vec<_>>>()?.concat();
        builder.answers[earlier..].iter_mut().for_each(|answer| answer.is_of_many = is_of_many);
        Ok(made)
    })?;
    Tensor::new(Kind::Float, [outer, &[outputs]].concat(), cells)
}

/// Replaces a row's scores by those of another answer.
fn rescore(
    builder: &mut Builder,
    x: &Tensor,
    answer: impl Fn(&Builder, &[Cell]) -> Outcome<Answer>,
) -> Outcome<Tensor> {
    let scores = x.shape[x.axis(-1)?];
    conclude(builder, x, scores, |builder, cells| {
        let answer = answer(builder, cells)?;
        ensure!(answer.class_count() == scores, "it needs a score for each class");
        Ok(builder.score_cells(answer))
    })
}

pub fn softmax(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let x = call.input(0)?;
    let transform =
        if call.node.operator == "Softmax" { Transform::Softmax } else { Transform::LogSoftmax };
    if call.opset < 13 {
        let rows = x.matrix(x.axis(call.int("axis")?.unwrap_or(1))?)?;
        return transformed(builder, &rows, transform)?.reshape(x.shape.clone());
    }
    let (axis, last) = (x.axis(call.int("axis")?.unwrap_or(-1))?, x.rank().saturating_sub(1));
    let rows = x.move_axis(&builder.budget, axis, last)?;
    transformed(builder, &rows, transform)?.move_axis(&builder.budget, last, axis)
}

fn transformed(builder: &mut Builder, x: &Tensor, transform: Transform) -> Outcome<Tensor> {
    if let Some(numbers) = numbers(&x.cells).filter(|numbers| !numbers.is_empty()) {
        builder.budget.tensor(&x.shape)?;
        let mut scores: Vec<_> = numbers.into_iter().map(|number| number as f32).collect();
        scores.chunks_mut(x.shape[x.rank() - 1]).for_each(|set| transform.apply(set));
        return constants::floats(&scores)?.reshape(x.shape.clone());
    }
    if builder.is_inner {
        return attention::softmax(builder, x, transform == Transform::LogSoftmax);
    }
    rescore(builder, x, |builder, cells| {
        ensure!(!matches!(cells[0], Cell::Score { .. }), "it follows another softmax");
        builder.answer(cells)?;
        Ok(Answer::new(cells, transform))
    })
}

/// The logarithm of a softmax is a transform; any other is an activation.
pub fn log(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let x = call.input(0)?;
    if !matches!(x.cells.first(), Some(Cell::Score { .. })) {
        return builder.unary(Unary::Log, x);
    }
    rescore(builder, x, |builder, cells| {
        let answer = builder.answer(cells)?;
        ensure!(
            answer.transform == Transform::Softmax,
            "it follows a last layer other than Softmax"
        );
        Ok(Answer { transform: Transform::LogSoftmax, ..answer })
    })
}

fn label(builder: &mut Builder, x: &Tensor, classes: Option<&Tensor>) -> Outcome<Tensor> {
    let labels = conclude(builder, x, 1, |builder, cells| {
        ensure!(cells.len() > 1, "it picks from a single score");
        let answer = Answer {
            classes: Default::default(),
            ending: Ending::Largest,
            ..builder.answer(cells)?
        };
        let answer = classes.into_iter().try_fold(answer, Answer::with_classes)?;
        Ok(vec![builder.label_cell(answer)])
    })?;
    Ok(Tensor { kind: classes.map_or(Kind::Integer, |classes| classes.kind), ..labels })
}

pub fn arg_max(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    ensure!(!call.flag("select_last_index")?, "select_last_index is not supported");
    let x = call.input(0)?;
    let axis = x.axis(call.int("axis")?.unwrap_or(0))?;
    let rows = x.move_axis(&builder.budget, axis, x.rank() - 1)?;
    let mut shape = x.shape.clone();
    shape[axis] = 1;
    if call.int("keepdims")? == Some(0) {
        shape.remove(axis);
    }
    label(builder, &rows, None)?.reshape(shape)
}

/// Looks up the result of an ArgMax in a list of class names.
pub fn name_labels(builder: &mut Builder, classes: &Tensor, labels: &Tensor) -> Outcome<Tensor> {
    builder.budget.tensor(&labels.shape)?;
    let cells = labels.cells.iter().map(|&cell| match cell {
        Cell::OtherRow => Ok(cell),
        Cell::Label { answer } if classes.rank() == 1 => {
            let answer = builder.answers[answer as usize].clone();
            ensure!(answer.classes.is_empty(), "it renames classes that have names");
            Ok(builder.label_cell(answer.with_classes(classes)?))
        }
        _ => Err("its indices depend on the row".into()),
    });
    Tensor::new(classes.kind, labels.shape.clone(), cells.collect::<Outcome<_>>()?)
}

pub fn class_names(builder: &mut Builder, call: &Call, numbered: &str) -> Outcome<Tensor> {
    match call.attribute("classlabels_strings", attribute_type::STRINGS)? {
        Some(attribute) if !attribute.strings.is_empty() => builder.texts(&attribute.strings),
        _ => constants::integers(call.ints(numbered)?.ok_or("it names no classes")?),
    }
}

pub fn zip_map(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let classes = class_names(builder, call, "classlabels_int64s")?;
    conclude(builder, call.input(0)?, classes.cells.len(), |builder, cells| {
        let answer = builder.answer(cells)?.with_classes(&classes)?;
        Ok(builder.score_cells(answer))
    })
}

pub fn binarizer(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let x = call.input(0)?;
    let above = builder.with(Binary::Greater, x, call.float("threshold", 0.0)?)?;
    Ok(Tensor { kind: x.kind, ..above })
}

/// scikit-learn's exporter divides probabilities by their sum, even where that is 1.
pub fn normalizer(builder: &mut Builder, call: &Call) -> Outcome<Tensor> {
    let by_sum = call.choice("norm", &["MAX", "L1", "L2"])? == "L1";
    rescore(builder, call.input(0)?, |builder, cells| {
        let answer = builder.answer(cells)?;
        let sums_to_one = answer.transform == Transform::Softmax || answer.is_binary();
        ensure!(by_sum && sums_to_one, "only L1 on probabilities that sum to 1 is supported");
        Ok(answer)
    })
}

/// The probability of each class. A graph may go on to compute with these.
fn sigmoids(builder: &mut Builder, logits: &[Cell], binary: bool) -> Outcome<Vec<Cell>> {
    let logits = Tensor::new(Kind::Float, vec![logits.len()], logits.to_vec())?;
    let chances = builder.unary(Unary::Sigmoid, &logits)?;
    if !binary {
        return Ok(chances.cells.to_vec());
    }
    let first = builder.binary(Binary::Sub, &Tensor::scalar(1.0), &chances)?;
    Ok(vec![first.cells[0], chances.cells[0]])
}

pub fn classifier(builder: &mut Builder, call: &Call) -> Outcome<Vec<Tensor>> {
    let classes = class_names(builder, call, "classlabels_ints")?;
    let count = classes.cells.len();
    let (coefficients, intercepts) = linear::coefficients(call, count)?;
    let transform = match call.choice("post_transform", &["NONE", "SOFTMAX", "LOGISTIC"])? {
        "SOFTMAX" => Transform::Softmax,
        "LOGISTIC" => Transform::Sigmoid,
        _ => Transform::Identity,
    };
    // A binary logistic regression is written as the scores -z and z.
    let (first, second) = coefficients.split_at(coefficients.len() / 2);
    let binary = transform == Transform::Sigmoid
        && matches!(intercepts[..], [first, second] if first == -second)
        && first.iter().map(|weight| -weight).eq(second.iter().copied());
    let scores = if binary {
        linear::scores(builder, call, second, &intercepts[1..])?
    } else {
        linear::scores(builder, call, coefficients, &intercepts)?
    };
    let scores = conclude(builder, &scores, count, |builder, cells| {
        builder.answer(cells)?;
        Ok(match transform {
            Transform::Identity => cells.to_vec(),
            Transform::Sigmoid => sigmoids(builder, cells, binary)?,
            _ => builder.score_cells(Answer::new(cells, transform)),
        })
    })?;
    let labels = label(builder, &scores, Some(&classes))?;
    Ok(vec![labels.reshape(vec![labels.cells.len()])?, scores])
}
