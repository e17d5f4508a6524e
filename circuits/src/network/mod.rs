//! A whole plan as a circuit. A tensor is a word with a lane for each value, row after row.
//!
//! This is the only file of the crate that tells the kinds of stage apart.

mod compare;
mod forest;
mod guard;
mod layer;
mod linear;
mod lookup;
mod multipliers;
mod piecewise;
mod pool;
mod product;
mod ranks;
mod rewire;
mod wisard;

use guard::Alarm;
pub use layer::{Layer, Summation};
pub use multipliers::Multipliers;
use tacita_plan::integer::{Lookup, Parameters, Part, Plan, Stage, TensorId};
use zeroize::Zeroizing;

use crate::{Gates, Interrupted, Lane, Secret, Tables, Word};

/// A batch on its way through a valid plan, a stage at a time.
pub struct Run<'a, L: Lane> {
    plan: &'a Plan,
    parameters: Secret<&'a [Parameters]>,
    last_reads: Vec<Vec<TensorId>>,
    tensors: Vec<Word<L>>,
    rows: usize,
    alarm: Alarm<L>,
}

impl<'a, L: Lane> Run<'a, L> {
    /// Starts from the encoded rows.
    pub fn new(plan: &'a Plan, parameters: Secret<&'a [Parameters]>, input: Word<L>) -> Self {
        let (rows, last_reads) = (input.lanes() / plan.input.values(), plan.last_reads());
        Self { plan, parameters, last_reads, tensors: vec![input], rows, alarm: Alarm::new(rows) }
    }

    /// Runs the next stage. `summation` is used if it is a linear one.
    pub fn step<G: Gates<Lane = L>>(
        &mut self,
        gates: &mut G,
        summation: &mut impl Summation<G>,
    ) -> Result<(), Interrupted> {
        let _span = tracing::trace_span!("stage").entered();
        let (tensors, rows, stage) = (&self.tensors[..], self.rows, self.tensors.len() - 1);
        let parameters = self.parameters.map(|all| &all[stage]);
        let entries = parameters.map(|parameters| &parameters.tables[..]);
        let result = match &self.plan.stages[stage] {
            Stage::Linear(linear) => {
                let layer = Layer { stage, linear, parameters, tensors, rows };
                linear::run(gates, summation, &layer, &mut self.alarm)
            }
            &Stage::Lookup(Lookup { source, tables: count, bits }) => {
                let tables = Tables { entries, count, set: 0, first: 0, bits: bits as usize };
                lookup::run(gates, &tensors[source], rows, tables)
            }
            Stage::Pool(pool) => pool::run(gates, pool, &tensors[pool.source], rows),
            Stage::Product(it) => product::run(gates, it, (tensors, rows), &mut self.alarm),
            Stage::Rewire(it) => Ok(rewire::run(it, tensors, rows)),
            Stage::Compare(it) => compare::run(gates, &tensors[it.source], entries),
            Stage::Piecewise(it) => piecewise::run(gates, it, entries, &tensors[it.source], rows),
            Stage::Wisard(it) => wisard::run(gates, it, entries, &tensors[it.source], rows),
            Stage::Ranks(it) => ranks::run(gates, it, entries, &tensors[it.source], rows),
            Stage::Forest(it) => forest::run(gates, it, entries, &tensors[it.source], rows),
        }?;
        self.tensors.push(result);
        self.last_reads[stage].iter().for_each(|&tensor| self.tensors[tensor].clear());
        Ok(())
    }

    /// After the last stage, gives the plan's [`output_shapes`](Plan::output_shapes).
    pub fn finish(self, gates: &mut impl Gates<Lane = L>) -> Vec<Word<L>> {
        let revealed = self.plan.revealed.iter().map(|&tensor| self.tensors[tensor].clone());
        self.alarm.withhold(gates, revealed.collect())
    }

    /// Runs all of it as gates.
    pub fn whole(mut self, gates: &mut impl Gates<Lane = L>) -> Result<Vec<Word<L>>, Interrupted> {
        self.plan.stages.iter().try_for_each(|_| self.step(gates, &mut Multipliers))?;
        Ok(self.finish(gates))
    }
}

/// About the most wires of one row that are alive at once.
pub fn peak_wires(plan: &Plan) -> usize {
    let shapes = plan.shapes();
    plan.peak_wires(plan.stages.iter().map(|stage| match stage {
        Stage::Linear(linear) => linear.outputs() * linear.accumulator_bits as usize,
        Stage::Wisard(wisard) => wisard.wires(shapes[wisard.source]),
        // Adders copy their wires, and each total has one for either end of its guard.
        Stage::Product(product) => 3 * product.wires(&shapes) + 2 * product.count(),
        Stage::Ranks(ranks) => ranks.wires(shapes[ranks.source]),
        Stage::Forest(forest) => forest.wires(shapes[forest.source]),
        Stage::Piecewise(it) => 3 * shapes[it.source].values() * it.wires(shapes[it.source].bits),
        Stage::Compare(it) => 2 * shapes[it.source].wires(),
        // Each bit's origin takes more room than a label.
        Stage::Rewire(rewire) => 2 * rewire.wires.slots(),
        Stage::Lookup(_) | Stage::Pool(_) => 0,
    }))
}

/// Replaces each secret number, given with its width, in the order of the plan.
pub(crate) fn map_numbers(
    plan: &Plan,
    parameters: &[Parameters],
    mut replace: impl FnMut(u32, u32) -> u32,
) -> Vec<Parameters> {
    let (mut parameters, shapes) = (parameters.to_vec(), plan.shapes());
    for (stage, Parameters { weights, bias, tables, guards }) in
        plan.stages.iter().zip(&mut parameters)
    {
        match stage {
            Stage::Linear(linear) => {
                let widths = linear.terms.iter().map(|term| term.weight_bits.max(2));
                let lists = weights.iter_mut().zip(widths).chain([(bias, linear.accumulator_bits)]);
                for (numbers, bits) in lists {
                    for number in numbers {
                        *number = replace(number.cast_unsigned(), bits).cast_signed();
                    }
                }
                guards.iter_mut().for_each(|ends| *ends = replace(*ends, 2));
            }
            Stage::Lookup(lookup) => {
                tables.iter_mut().for_each(|entry| *entry = replace(*entry, lookup.bits));
            }
            Stage::Wisard(wisard) => {
                for (group, bits) in tables.chunks_mut(wisard.cells()).zip(wisard.class_groups()) {
                    group.iter_mut().for_each(|entry| *entry = replace(*entry, bits as u32));
                }
            }
            Stage::Ranks(_) | Stage::Forest(_) => {
                for sheet in stage.sheets(&shapes) {
                    let entries = tables[sheet.span()].iter_mut();
                    entries.for_each(|entry| *entry = replace(*entry, sheet.bits));
                }
            }
            Stage::Compare(compare) => {
                let bits = shapes[compare.source].bits;
                tables.iter_mut().for_each(|threshold| *threshold = replace(*threshold, bits));
            }
            Stage::Piecewise(piecewise) => {
                for Part { entries, bits } in piecewise.parts(shapes[piecewise.source]) {
                    tables[entries].iter_mut().for_each(|entry| *entry = replace(*entry, bits));
                }
            }
            Stage::Pool(_) | Stage::Product(_) | Stage::Rewire(_) => {}
        }
    }
    parameters
}

/// The numbers in the revealed tensors, in the order of the integer evaluator: row after row, and
/// within a row tensor after tensor.
pub fn revealed_numbers(tensors: &[Word<bool>], rows: usize) -> Zeroizing<Vec<u32>> {
    let mut numbers = Zeroizing::new(Vec::with_capacity(tensors.iter().map(Word::lanes).sum()));
    for row in 0..rows {
        for tensor in tensors {
            let values = tensor.lanes() / rows;
            numbers.extend((row * values..(row + 1) * values).map(|lane| tensor.number(lane)));
        }
    }
    numbers
}
