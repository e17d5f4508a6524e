//! A plan and its parameters in format 1.

use serde::Deserialize;

use super::{Wisard, each};
use crate::geometry;
use crate::integer::{self as today, Reduction};

#[derive(Deserialize)]
pub struct Plan {
    input: (usize, u32),
    #[serde(deserialize_with = "crate::limits::stages")]
    stages: Vec<Stage>,
    revealed: Vec<usize>,
}

#[derive(Deserialize)]
enum Stage {
    Linear(Vec<Term>, u32, Finish),
    Lookup(usize, usize, u32),
    MaxPool(usize, Windows),
    SumPool(usize, Windows, u32),
    Wisard(Wisard),
}

#[derive(Deserialize)]
struct Term(usize, Option<Vec<Option<u32>>>, Geometry, u32);

#[derive(Deserialize)]
enum Finish {
    Clamp(u32, u32),
    Gaps(u32, u32),
    ArgMax,
}

#[derive(Deserialize)]
struct Geometry([usize; 3], Axis, Axis);

#[derive(Deserialize)]
struct Axis([usize; 6]);

#[derive(Deserialize)]
struct Windows(usize, Vec<Option<u32>>);

#[derive(Deserialize)]
pub struct Parameters(Vec<Vec<i32>>, Vec<i32>, Vec<u32>);

impl From<Plan> for today::Plan {
    fn from(Plan { input: (values, bits), stages, revealed }: Plan) -> Self {
        Self { input: today::Shape::flat(values, bits), stages: each(stages), revealed }
    }
}

impl From<Stage> for today::Stage {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Linear(terms, accumulator_bits, finish) => Self::Linear(today::Linear {
                terms: each(terms),
                accumulator_bits,
                finish: finish.into(),
                guard: today::Guard::NONE,
            }),
            Stage::Lookup(source, tables, bits) => {
                Self::Lookup(today::Lookup { source, tables, bits })
            }
            Stage::MaxPool(source, windows) => pool(source, windows, Reduction::Max),
            Stage::SumPool(source, windows, shift) => {
                pool(source, windows, Reduction::Sum { shift })
            }
            Stage::Wisard(wisard) => Self::Wisard(wisard.into()),
        }
    }
}

impl From<Term> for today::Term {
    fn from(Term(source, picks, geometry, weight_bits): Term) -> Self {
        let view =
            picks.map_or(today::View::Whole, |it| today::View::Picked(it.into_iter().collect()));
        // A weight of one bit was 0 or -1.
        let weight_bits = if weight_bits == 1 { 2 } else { weight_bits };
        Self { source, view, geometry: geometry.into(), weight_bits }
    }
}

impl From<Finish> for today::Finish {
    fn from(finish: Finish) -> Self {
        match finish {
            Finish::Clamp(shift, bits) => Self::Clamp { shift, bits },
            Finish::Gaps(shift, bits) => Self::Gaps { sets: 1, shift, bits },
            Finish::ArgMax => Self::ArgMax { sets: 1 },
        }
    }
}

impl From<Geometry> for geometry::Geometry {
    fn from(Geometry(channels, rows, columns): Geometry) -> Self {
        let [groups, inputs_per_group, outputs_per_group] = channels;
        let (rows, columns) = (rows.into(), columns.into());
        Self { groups, inputs_per_group, outputs_per_group, rows, columns }
    }
}

impl From<Axis> for geometry::Axis {
    fn from(Axis([input, output, kernel, stride, dilation, padding]): Axis) -> Self {
        Self { input, output, kernel, stride, dilation, padding }
    }
}

fn pool(source: usize, Windows(size, members): Windows, reduction: Reduction) -> today::Stage {
    today::Stage::Pool(today::Pool::new(source, &geometry::Windows { size, members }, reduction))
}

impl From<Parameters> for today::Parameters {
    fn from(Parameters(weights, bias, tables): Parameters) -> Self {
        Self { weights, bias, tables, guards: Vec::new() }
    }
}
