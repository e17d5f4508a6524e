//! The party that takes a query's steps only to count what they cost.

use tacita_circuits::counting::Counter;
use tacita_circuits::network::Layer;
use tacita_circuits::{Interrupted, Pace, Secret, Wire, Word};
use tacita_crypto::gmw::{self, Openings};
use tacita_crypto::{Trust, garbling, ot};

use super::check::Subject;
use super::cost::Cost;
use super::lattice::Layout;
use super::query::Query;
use super::steps::{self, Limbs, Party};
use super::{products, seal};

const SEED_BYTES: u64 = 16;

struct Bill<'a> {
    query: &'a Query<'a>,
    earlier: Vec<Cost>,
    part: Cost,
}

type Meter<'a> = Counter<Bill<'a>>;

/// The cost of a query's first input, of each stage, and of its ending. The supply's own traffic
/// and the exchange of lattice masks are not in it.
pub(super) fn parts(query: &Query) -> Vec<Cost> {
    let _span = tracing::trace_span!("counting").entered();
    let part = Cost { garbling_bytes: garbling::OPENING_BYTES, ..Cost::default() };
    let mut meter = Meter::new(Bill { query, earlier: Vec::new(), part });
    let outcome = (meter.input(&Wire::zeros(query.input_wires()), 1))
        .and_then(|input| steps::run(&mut meter, query, None, input))
        .expect("nothing interrupts counting");
    meter.notes.part.garbling_bytes += 4 * (query.rows * query.plan.outputs()) as u64;
    meter.notes.part.check_bytes += outcome.seals.map_or(0, |it| it.tag_bytes() as u64);
    meter.begin(Pace::Streamed);
    meter.notes.earlier
}

impl Party for Meter<'_> {
    type Share = ();

    fn begin(&mut self, pace: Pace) {
        let (mut gates, query) = (std::mem::take(&mut self.counts), self.notes.query);
        let mut part = Cost {
            and_gates: gates.ands(),
            half_gates: gates.secret_ands(),
            lookups: gates.lookups.values().sum(),
            depth: gates.levels.values().chain(gates.secret_levels.values()).sum(),
            ..std::mem::take(&mut self.notes.part)
        };
        if let Some(silent) = query.schedule.silent.filter(|_| self.pace != Pace::Streamed) {
            let Openings { triples, trips, bytes } =
                Openings::take(&mut gates, silent.fewest_ands as usize);
            (part.triples, part.trips, part.triple_bytes) = (triples, trips, 2 * bytes);
            part.upload_bytes += bytes;
        }
        part.garbling_bytes += garbling::gate_bytes(&gates);
        part.check_bytes += gates.checked_wires * query.field().bytes() as u64;
        if query.schedule.is_one_way() {
            part.prepared_bytes = part.bytes() - part.ot_bytes;
            part.steering_bytes = 16 * part.ots - SEED_BYTES * part.round_trips;
        }
        self.notes.earlier.push(part);
        self.pace = pace;
    }

    fn bias(&mut self, layer: &Layer<()>) -> Wire<()> {
        Wire::zeros(layer.rows * layer.linear.outputs())
    }

    fn multiply(
        &mut self,
        layer: &Layer<()>,
        term: usize,
        _: &mut [()],
    ) -> Result<(), Interrupted> {
        let term = &layer.linear.terms[term];
        let widths = [layer.tensors[term.source].len(), layer.linear.accumulator_bits as usize];
        self.notes.part.linear_bytes += products::bytes(term, layer.rows, widths);
        Ok(())
    }

    fn convert(&mut self, tensor: &Word<()>, bits: usize) -> Result<Wire<()>, Interrupted> {
        self.notes.part.lattice_bytes +=
            products::conversion_bytes(tensor.lanes(), [tensor.len(), bits]);
        Ok(Wire::zeros(tensor.lanes()))
    }

    fn add_lattice(
        &mut self,
        stage: usize,
        _: &[Wire<()>],
        sums: &[()],
        limbs: Limbs,
    ) -> Result<Wire<()>, Interrupted> {
        let bytes = self.notes.query.layout.as_ref().map_or(0, |it| it.masked_bytes(stage));
        self.notes.part.lattice_bytes += bytes;
        self.notes.part.upload_bytes += bytes;
        Ok(Wire::zeros(limbs.count * sums.len()))
    }

    fn challenge(&mut self, layout: &Layout) -> Result<Wire<()>, Interrupted> {
        self.notes.part.check_bytes += SEED_BYTES;
        Ok(Wire::zeros(layout.guards() * (layout.share_bits() + layout.noise_bits()) as usize))
    }

    fn input(&mut self, own: &[()], bits: usize) -> Result<Wire<()>, Interrupted> {
        let (part, wires) = (&mut self.notes.part, own.len() * bits);
        let [upload, both] = match self.notes.query.schedule.silent {
            Some(_) => [gmw::input_bytes(wires); 2],
            None => [ot::request_bytes(wires), ot::bytes(wires)],
        };
        part.ots += wires as u64;
        part.ot_bytes += both as u64;
        part.upload_bytes += upload as u64;
        part.round_trips += 1;
        Ok(Wire::zeros(wires))
    }

    fn addends(_: &[()]) -> Secret<&[u32]> {
        None
    }

    fn check(&mut self, subject: Subject, word: &Word<()>, _: usize) {
        let (query, wires) = (self.notes.query, (word.len() * word.lanes()) as u64);
        if let Subject::Equation(prime, _) = subject {
            self.notes.part.check_bytes +=
                wires * query.totals()[query.seals() + prime].bytes() as u64;
        } else if query.trust == Trust::Nobody {
            self.counts.checked_wires += wires;
        }
    }

    fn close_check(&mut self) -> Wire<()> {
        Wire::zeros(self.notes.query.totals().len() * seal::LANES)
    }
}
