//! One number of a pipeline, as a function of earlier ones.

use std::cmp::Ordering;

use tacita_plan::card::first_largest;

use crate::float::formula::{Binary, Unary};

/// Names a number: its place among a graph's steps.
pub type Id = usize;

/// A later score must lead by this much. So a tie goes to the first, as it does in the libraries,
/// however the circuit has rounded the two.
pub(super) const TIE: f64 = 4e-6;

/// NaN is a gap, and arithmetic passes it on.
#[derive(Clone)]
pub(super) enum Step {
    /// The value in this column. A text is its number among the graph's.
    Column(usize),
    Constant(f64),
    /// A bias, and numbers with their weights.
    Sum(f64, Vec<(Id, f64)>),
    Unary(Unary, Id),
    Binary(Binary, Id, Id),
    /// Rounded to single precision.
    Single(Id),
    /// Rounded towards 0.
    Whole(Id),
    /// Whether the number is this mark of a gap, which may be NaN.
    Missing(Id, f64),
    Choose {
        condition: Id,
        then: Id,
        otherwise: Id,
    },
    Table(Id, Table),
    /// Straight between these ascending points, and level beyond them.
    Line(Id, Vec<[f64; 2]>),
    /// The place of the largest.
    Largest(Vec<Id>),
    /// The probability at this place, for these logits.
    Softmax(usize, std::sync::Arc<[Id]>),
    /// One score of one of the graph's ensembles.
    Trees {
        ensemble: usize,
        score: usize,
    },
}

/// What some numbers become.
#[derive(Clone)]
pub struct Table {
    /// Each number with its result.
    pub entries: Vec<(f64, f64)>,
    /// The result for any other number.
    pub other: f64,
    /// The result for a gap.
    pub gap: f64,
}

impl Table {
    fn find(&self, number: f64) -> Result<usize, usize> {
        self.entries.binary_search_by(|entry| entry.0.total_cmp(&(number + 0.0)))
    }
}

impl Step {
    /// Those of trees are in their ensemble.
    pub fn operands(&self) -> Vec<Id> {
        match *self {
            Self::Column(_) | Self::Constant(_) | Self::Trees { .. } => Vec::new(),
            Self::Sum(_, ref terms) => terms.iter().map(|term| term.0).collect(),
            Self::Unary(_, of)
            | Self::Single(of)
            | Self::Whole(of)
            | Self::Missing(of, _)
            | Self::Table(of, _)
            | Self::Line(of, _) => vec![of],
            Self::Binary(_, left, right) => vec![left, right],
            Self::Choose { condition, then, otherwise } => vec![condition, then, otherwise],
            Self::Largest(ref scores) => scores.clone(),
            Self::Softmax(_, ref logits) => logits.to_vec(),
        }
    }

    /// Its value, given each operand's. A column and trees have none.
    pub fn at(&self, of: impl Fn(Id) -> f64) -> f64 {
        match *self {
            Self::Column(_) | Self::Trees { .. } => f64::NAN,
            Self::Constant(number) => number,
            Self::Sum(bias, ref terms) => {
                terms.iter().fold(bias, |sum, &(id, weight)| sum + weight * of(id))
            }
            Self::Unary(function, x) => function.at(of(x)),
            Self::Binary(Binary::Max | Binary::Min, x, y) if (of(x) - of(y)).is_nan() => {
                of(x) + of(y)
            }
            Self::Binary(function, x, y) => function.at(of(x), of(y)),
            Self::Single(x) => (of(x) as f32).into(),
            Self::Whole(x) => of(x).trunc(),
            Self::Missing(x, mark) => f64::from(of(x) == mark || (of(x).is_nan() && mark.is_nan())),
            Self::Choose { condition, then, otherwise } => {
                of(if of(condition) == 0.0 { otherwise } else { then })
            }
            Self::Table(x, ref table) if of(x).is_nan() => table.gap,
            Self::Table(x, ref table) => {
                table.find(of(x)).map_or(table.other, |at| table.entries[at].1)
            }
            Self::Line(x, ref points) => interpolate(points, of(x)),
            Self::Largest(ref scores) => largest(scores.iter().map(|&id| of(id))),
            Self::Softmax(place, ref logits) => {
                1.0 / logits.iter().map(|&id| (of(id) - of(logits[place])).exp()).sum::<f64>()
            }
        }
    }

    /// Which of its cases holds. While that and all earlier steps' stay the same, a function of
    /// one number neither jumps nor bends.
    pub fn case(&self, of: impl Fn(Id) -> f64) -> usize {
        use Binary::{Add, And, Div, Mul, Or, PRelu, Pow, Sub, Xor};
        let order =
            |a: f64, b: f64| a.partial_cmp(&b).map_or(3, |it: Ordering| (it as i8 + 1) as usize);
        match *self {
            Self::Unary(Unary::Abs | Unary::Log | Unary::Not | Unary::Reciprocal, x)
            | Self::Unary(Unary::Sign | Unary::Sqrt, x)
            | Self::Binary(Pow | PRelu, x, _)
            | Self::Binary(Div, _, x)
            | Self::Choose { condition: x, .. } => order(of(x), 0.0),
            Self::Binary(Add | Sub | Mul, ..) => 0,
            Self::Binary(And | Or | Xor, x, y) => 4 * order(of(x), 0.0) + order(of(y), 0.0),
            Self::Binary(_, x, y) => order(of(x), of(y)),
            Self::Missing(x, mark) => order(of(x), mark),
            Self::Table(x, ref table) => {
                table.find(of(x)).map_or_else(|at| 2 * at, |at| 2 * at + 1)
            }
            Self::Line(x, ref points) => points.partition_point(|point| point[0] <= of(x)),
            Self::Largest(_) => self.at(of) as usize,
            _ => 0,
        }
    }
}

/// The place of the score that wins, or NaN if one is.
pub(super) fn largest(scores: impl Iterator<Item = f64>) -> f64 {
    let scores: Vec<_> = (0..).zip(scores).map(|(place, it)| it - TIE * f64::from(place)).collect();
    if scores.iter().any(|it| it.is_nan()) { f64::NAN } else { first_largest(&scores) as f64 }
}

fn interpolate(points: &[[f64; 2]], x: f64) -> f64 {
    match points.split_at(points.partition_point(|point| point[0] <= x)) {
        _ if x.is_nan() => x,
        ([.., [x0, y0]], [[x1, y1], ..]) => y0 + (y1 - y0) * (x - x0) / (x1 - x0),
        ([.., [_, y]], []) | ([], [[_, y], ..]) => *y,
        ([], []) => f64::NAN,
    }
}
