//! A linear stage: its sums, and what becomes of them.

use tacita_plan::integer::Finish;

use super::guard::{self, Alarm};
use super::layer::{Layer, Summation};
use crate::gadgets::{Clamped, Winner, arg_max, clamp, sign, subtract};
use crate::{Gates, Interrupted, Wire, Word};

pub(super) fn run<G: Gates>(
    gates: &mut G,
    summation: &mut impl Summation<G>,
    layer: &Layer<G::Lane>,
    alarm: &mut Alarm<G::Lane>,
) -> Result<Word<G::Lane>, Interrupted> {
    let outputs = layer.linear.outputs();
    let started = summation.start(gates, layer)?;
    let mut tensor = gates.tiled(layer.rows * outputs, |gates, lanes| {
        let mut sums = summation.sums(gates, layer, &started, lanes)?;
        if let Finish::Clamp { shift, bits } = layer.linear.finish {
            let Clamped { mut codes, passed } = clamp(gates, sums, shift as usize, bits as usize);
            codes.extend(guard::ends(layer.linear.guard).map(|end| passed[end].clone()));
            return Ok(codes);
        }
        if layer.linear.finish == Finish::Sign {
            return Ok(sign(gates, sums));
        }
        // With the sign flipped, signed words compare as unsigned ones.
        gates.not(sums.last_mut().expect("a signed word has a sign"));
        if layer.linear.finish == Finish::Step {
            return Ok(sums.pop().into_iter().collect());
        }
        Ok(sums)
    })?;
    let rivals = outputs / layer.linear.finish.sets();
    match layer.linear.finish {
        Finish::Clamp { bits, .. } => {
            let channels = (layer.linear.channels(), layer.parameters.map(|it| &it.guards[..]));
            alarm.watch(gates, layer.linear.guard, Some(channels), tensor.split_off(bits as usize));
            Ok(tensor)
        }
        Finish::Step | Finish::Sign => Ok(tensor),
        Finish::ArgMax { sets } => {
            let Winner { place, .. } = arg_max(gates, tensor, rivals)?;
            Ok(if place.is_empty() { Word::zeros(1, layer.rows * sets) } else { place })
        }
        Finish::Gaps { shift, bits, .. } => {
            let Winner { value: largest, .. } = arg_max(gates, tensor.clone(), rivals)?;
            gates.tiled(tensor.lanes(), |gates, lanes| {
                let largest = largest.gather(lanes.clone().map(|lane| Some(lane / rivals)));
                let mut gap = subtract(gates, largest, tensor.slice(lanes.clone()));
                gap.push(Wire::zeros(lanes.len()));
                Ok(clamp(gates, gap, shift as usize, bits as usize).codes)
            })
        }
    }
}
