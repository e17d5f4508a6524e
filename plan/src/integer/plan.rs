//! The public plan of an integer network: its stages, and how long each tensor lives.

use serde::{Deserialize, Serialize};

use super::shape::{Shape, TensorId};
use super::stage::wisard::Wisard;
use super::stage::{Parameters, Stage};
use crate::limits::{Demand, Invalid, MAX_LIVE_WIRES, MAX_STAGES, at_most};

/// Everything about a network that the client gets to see.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    /// The encoded row.
    pub input: Shape,
    /// Each stage reads only earlier tensors.
    #[serde(deserialize_with = "crate::limits::stages")]
    pub stages: Vec<Stage>,
    /// The tensors that the client learns, one for each head.
    pub revealed: Vec<TensorId>,
}

impl Plan {
    /// Once this passes, no method of the plan or of its parts panics or overflows. A card's plan
    /// has passed.
    pub fn validate(&self) -> Result<(), Invalid> {
        at_most(self.stages.len() as u128, MAX_STAGES as u128, "stages")?;
        self.input.validate()?;
        let (mut shapes, mut working, mut total) =
            (vec![self.input], Vec::new(), Demand::default());
        for (number, stage) in self.stages.iter().enumerate() {
            let mut admit = || {
                exist(&stage.sources(), &shapes)?;
                let demand = stage.operator().validate(&shapes)?;
                let shape = stage.shape(&shapes);
                shape.validate()?;
                shapes.push(shape);
                working.push(demand.wires as usize);
                total.add(Demand { wires: demand.wires + shape.wires() as u128, ..demand })
            };
            admit().map_err(|why| why.in_stage(number))?;
        }
        Invalid::unless(!self.revealed.is_empty(), "nothing is revealed")?;
        exist(&self.revealed, &shapes)?;
        let mut seen = std::collections::HashSet::new();
        Invalid::unless(
            self.revealed.iter().all(|it| seen.insert(it)),
            "a tensor is revealed twice",
        )?;
        at_most(self.peak_wires(working) as u128, MAX_LIVE_WIRES, "wires alive at once")
    }

    /// Checks the parameters of each stage of a valid plan, so that no sum can ever wrap.
    pub(crate) fn check(&self, parameters: &[Parameters]) -> Result<(), Invalid> {
        Invalid::unless(parameters.len() == self.stages.len(), "a stage has no parameters")?;
        let shapes = self.shapes();
        self.stages.iter().zip(parameters).enumerate().try_for_each(|(number, (stage, own))| {
            stage.operator().check(own, &shapes).map_err(|why| why.in_stage(number))
        })
    }

    /// The shape of each tensor, by its id.
    pub fn shapes(&self) -> Vec<Shape> {
        let mut shapes = vec![self.input];
        for stage in &self.stages {
            shapes.push(stage.shape(&shapes));
        }
        shapes
    }

    /// For each stage, the tensors that nothing needs after it. Revealed ones are in no list.
    pub fn last_reads(&self) -> Vec<Vec<TensorId>> {
        let mut is_needed = vec![false; self.stages.len() + 1];
        self.revealed.iter().for_each(|&tensor| is_needed[tensor] = true);
        let mut last_reads: Vec<_> = self.stages.iter().map(Stage::sources).collect();
        for (number, tensors) in last_reads.iter_mut().enumerate().rev() {
            tensors.push(number + 1);
            tensors.retain(|&tensor| !std::mem::replace(&mut is_needed[tensor], true));
        }
        last_reads
    }

    /// The most wires of one row that are alive at once, if each stage takes so many `working`
    /// wires beside its sources and its result.
    pub fn peak_wires(&self, working: impl IntoIterator<Item = usize>) -> usize {
        let wires: Vec<_> = self.shapes().into_iter().map(Shape::wires).collect();
        let (mut alive, mut peak) = (wires[0], wires[0]);
        for ((result, working), done) in wires[1..].iter().zip(working).zip(self.last_reads()) {
            alive += result;
            peak = peak.max(alive + working);
            alive -= done.into_iter().map(|tensor| wires[tensor]).sum::<usize>();
        }
        peak
    }

    /// The plan that is nothing but `wisard`.
    pub fn of_wisard(input: Shape, wisard: Wisard) -> Self {
        Self { input, stages: vec![Stage::Wisard(wisard)], revealed: vec![1] }
    }

    /// The WiSARD, if the plan is nothing else.
    pub fn lone_wisard(&self) -> Option<&Wisard> {
        match (&self.stages[..], &self.revealed[..]) {
            ([only], [1]) => only.wisard(),
            _ => None,
        }
    }

    /// How many products one row takes, padding included.
    pub fn products(&self) -> usize {
        let terms = self.stages.iter().filter_map(Stage::linear).flat_map(|it| &it.terms);
        terms.map(|term| term.geometry.outputs() * term.geometry.fan_in()).sum()
    }

    /// Whether a row can be out of range.
    pub fn is_guarded(&self) -> bool {
        self.stages.iter().any(Stage::is_guarded)
    }

    /// What the client learns of each row: the revealed tensors, and last, if the plan is guarded,
    /// one bit. If that is set, the row is out of range and all the rest is 0.
    pub fn output_shapes(&self) -> Vec<Shape> {
        let shapes = self.shapes();
        let alarm = self.is_guarded().then_some(Shape::flat(1, 1));
        self.revealed.iter().map(|&tensor| shapes[tensor]).chain(alarm).collect()
    }

    /// How many values the client learns for each row.
    pub fn outputs(&self) -> usize {
        self.output_shapes().iter().map(|shape| shape.values()).sum()
    }
}

fn exist(tensors: &[TensorId], shapes: &[Shape]) -> Result<(), Invalid> {
    let absent = tensors.iter().find(|&&tensor| tensor >= shapes.len());
    absent.map_or(Ok(()), |tensor| Err(Invalid(format!("there is no tensor {tensor} yet"))))
}
