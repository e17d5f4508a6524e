//! What a whole query demands of the link, the supply and memory.

use tacita_crypto::supply::{Need, Stock};
use tacita_plan::integer::Stage;

use super::check::MOST_WAITING;
use super::cost::Cost;
use super::meter;
use super::query::{Query, Unfit, labels_per_row};
use super::schedule::Ands;

/// The most that one prepared batch may make a client hold.
pub const MAX_PREPARED_BYTES: u64 = 2 << 30;
/// A prepared batch includes its triples if they take no more than this. The server holds them too.
const MOST_SUPPLIED_AHEAD: u64 = 256 << 20;
const LABEL: u64 = 16;

pub(super) fn needs(parts: &[Cost]) -> Vec<Need> {
    let need = |part: &Cost| Need { transfers: part.ots as usize, triples: part.triples as usize };
    parts.iter().map(need).collect()
}

impl Query<'_> {
    /// The cost of the batch's set-up and input, of each stage, and of its ending, on a connection
    /// whose supply has `stock` left.
    pub fn cost_by_part(&self, mut stock: Stock) -> Vec<Cost> {
        let mut parts = meter::parts(self);
        if self.schedule.silent.is_some() {
            let work = stock.order(&needs(&parts), self.trust);
            parts[0].triple_bytes += work.upload + work.download;
            parts[0].upload_bytes += work.upload;
            if self.is_supplied_ahead() {
                parts[0].prepared_bytes += work.upload + work.download;
            }
        }
        if let Some(work) = self.layout.as_ref().map(|layout| layout.work()) {
            parts[0].lattice_bytes += work.upload + work.download;
            parts[0].prepared_bytes += work.upload + work.download;
            parts[0].upload_bytes += work.upload;
            parts[0].round_trips += 1;
        }
        parts
    }

    /// The cost of the whole batch.
    pub fn cost(&self, stock: Stock) -> Cost {
        self.cost_by_part(stock).into_iter().sum()
    }

    /// What it leaves of a supply that has `stock` before it.
    pub fn stock_after(&self, mut stock: Stock) -> Stock {
        if self.schedule.silent.is_some() {
            stock.order(&self.needs(), self.trust);
        }
        stock
    }

    /// About the most memory that it takes at either end while it runs.
    pub fn memory(&self) -> u64 {
        let (plan, rows) = (self.plan, self.rows as u64);
        let mut bytes = LABEL * rows * labels_per_row(plan) as u64;
        if self.layout.is_some() || (!self.has_lasting_rho() && self.is_sealed()) {
            // Each value's coefficient and its share, and each sum's.
            bytes += 20 * rows * plan.shapes().iter().map(|it| it.values() as u64).sum::<u64>();
        }
        if let Some(layout) = &self.layout {
            bytes += layout.work().memory + 4 * LABEL * 64 * layout.guards() as u64;
        }
        if self.schedule.silent.is_some() {
            let parts = meter::parts(self);
            bytes += Stock::default().order(&needs(&parts), self.trust).memory;
            bytes += self.layered_memory(&parts);
        }
        bytes
    }

    /// What preparing it makes the client and the server hold, if that is within the limit.
    pub fn prepared_bytes(&self) -> Result<[u64; 2], Unfit> {
        let held = if self.schedule.is_one_way() {
            [self.cost(Stock::default()).prepared_bytes, 0]
        } else {
            let masks = self.layout.as_ref().map_or(0, |layout| layout.held_bytes());
            [masks + self.supply_ahead().unwrap_or(0); 2]
        };
        match held {
            [..=MAX_PREPARED_BYTES, _] => Ok(held),
            [bytes, _] => Err(Unfit::TooLargeToPrepare { bytes, limit: MAX_PREPARED_BYTES }),
        }
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        needs(&meter::parts(self))
    }

    pub(super) fn is_supplied_ahead(&self) -> bool {
        self.supply_ahead().is_some()
    }

    fn supply_ahead(&self) -> Option<u64> {
        self.schedule.silent?;
        let bytes = Stock::default().order(&self.needs(), self.trust).memory_ahead;
        (bytes <= MOST_SUPPLIED_AHEAD).then_some(bytes)
    }

    /// A whole layer's wires and triples, and the guards and corrections that wait.
    fn layered_memory(&self, parts: &[Cost]) -> u64 {
        let is_layered = |&stage: &usize| self.schedule.stages[stage].ands != Ands::Garbled;
        let (mut tile, mut guards) = (0, 0);
        for stage in (0..self.plan.stages.len()).filter(is_layered) {
            let Cost { and_gates, depth, .. } = parts[stage + 1];
            // No level is taken to be more than 16 times the mean.
            tile = tile.max(8 * and_gates.min(16 * and_gates.div_ceil(depth.max(1))));
            guards += match &self.plan.stages[stage] {
                Stage::Linear(linear) => 4 * linear.outputs() * self.rows,
                Stage::Product(product) => 4 * product.count() * self.rows,
                _ => 0,
            };
        }
        let checked = parts.iter().map(|part| part.check_bytes).sum::<u64>() / 6;
        LABEL * (tile + guards as u64 + checked.min(2 * MOST_WAITING as u64))
    }
}
