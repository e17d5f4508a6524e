//! Sums that end in a sign. One wrong sign moves every later sum, so they are exact where they can be.

use tacita_plan::integer::{Finish, Linear, Parameters, TensorId};

use super::blueprint::Blueprint;
use super::coding::{Coding, farthest};
use super::staged::Staged;
use super::survey::Survey;
use crate::float::fused::{SignChannel, Snap, Sum};

impl Staged {
    pub fn snap(&self, tensor: TensorId) -> Option<&Snap> {
        self.sum(tensor)?.snap.as_ref()
    }

    pub fn signs(&self, tensor: TensorId) -> Option<&[SignChannel]> {
        if let Snap::Sign(channels) = self.snap(tensor)? { Some(channels) } else { None }
    }

    pub fn has_signs_of_input(&self) -> bool {
        self.readers(0).any(|tensor| self.signs(tensor).is_some())
    }

    fn signs_mut(&mut self, tensor: TensorId) -> &mut [SignChannel] {
        match self.sum_mut(tensor) {
            Some(Sum { snap: Some(Snap::Sign(channels)), .. }) => channels,
            _ => &mut [],
        }
    }

    /// The coding of a tensor whose values are snapped, whatever the widths.
    pub fn snapped_coding(&self, tensor: TensorId) -> Option<Coding> {
        let Sum { limits, snap, .. } = self.sum(self.origin(tensor))?;
        let snap = snap.as_ref()?;
        let spans = match snap {
            // The last code stays unused.
            Snap::Sign(_) if snap.bits() == 2 => vec![[-1.0, 2.0]; limits.len()],
            _ => limits.clone(),
        };
        Some(Coding { bits: snap.bits(), spans })
    }

    /// Saves the second bit of a sign whose sums are never 0. The input is taken for whole numbers.
    pub fn drop_unreachable_zeros(&mut self, tensor: TensorId) {
        let counted = self.counted(tensor, |source| match self.snapped_coding(source) {
            Some(coding) => coding.codes(),
            None => vec![[0.0, 1.0]; self.tensors[source].channels],
        });
        let sum = self.sum(tensor).expect("only a sum has signs");
        if !(0..sum.bias.len()).any(|place| counted.can_tie(place, sum)) {
            let ties = self.signs_mut(tensor).iter_mut().filter(|it| it.at_zero == 0.0);
            ties.for_each(|channel| channel.at_zero = 1.0);
        }
    }

    /// Gives each sign the slope by which an error in its sum counts.
    pub fn learn_sign_slopes(&mut self, survey: &Survey) {
        for tensor in 0..self.tensors.len() {
            for (channel, own) in self.signs_mut(tensor).iter_mut().enumerate() {
                let slope = survey.deviation(tensor, channel).recip() as f32;
                own.slope = if slope < 1e12 { slope } else { 0.0 };
            }
        }
    }
}

/// For each channel, the finest unit that keeps sums within `reach` in their accumulator.
pub fn finest_units(reach: &[[f64; 2]], accumulator_bits: u32) -> Vec<f64> {
    let room = f64::from(accumulator_bits - 1).exp2();
    reach.iter().map(|&reach| farthest([0.0; 2], reach).max(1e-20) / room).collect()
}

impl Blueprint {
    /// The parameters of a sum that ends in a sign. `rounded` gives them for any units, such that a
    /// whole sum is the real one in units less `offset`.
    pub fn sign_parameters(
        &self,
        id: TensorId,
        linear: &Linear,
        earlier: &[Coding],
        rounded: impl FnOnce(&[f64], f64) -> Parameters,
    ) -> Parameters {
        let (sum, signs) = self.graph.sum(id).zip(self.graph.signs(id)).expect("it ends in a sign");
        let counted = self.graph.counted(id, |source| earlier[source].codes());
        let has_zero = linear.finish == Finish::Sign;
        let can_tie = |place: usize| counted.can_tie(place, sum);
        let (units, mut parameters) = match &counted.units {
            Some(units) => (units.clone(), self.binary_weights(id)),
            None => {
                let units = finest_units(&self.reach(id, earlier), linear.accumulator_bits);
                let parameters = rounded(&units, if has_zero { 0.0 } else { 0.5 });
                (units, parameters)
            }
        };
        let is_binary = counted.units.is_some();
        let at_zero = |place: usize| signs[place % signs.len()].at_zero;
        // Where only some sums may give 0, all count double, and the others are odd.
        let is_zero = |place: usize| can_tie(place) && at_zero(place) == 0.0;
        let is_doubled = is_binary && has_zero && !(0..sum.bias.len()).all(is_zero);
        // No threshold need lie beyond every sum.
        let farthest = self.largest_count(id, earlier) + 2.0;
        for (place, bias) in parameters.bias.iter_mut().enumerate() {
            let base = counted.bases[place] / units[place % units.len()];
            let base = if is_binary { base.clamp(-farthest, farthest) } else { base };
            if can_tie(place) && (is_binary || base == 0.0) {
                *bias = (base.round() - f64::from(at_zero(place) < 0.0)) as i32;
            } else if is_binary {
                *bias = base.floor() as i32;
            }
            if is_doubled {
                *bias = bias.saturating_mul(2) | i32::from(!is_zero(place));
            }
        }
        if is_doubled {
            parameters.weights.iter_mut().flatten().for_each(|weight| *weight *= 2);
        }
        parameters
    }
}
