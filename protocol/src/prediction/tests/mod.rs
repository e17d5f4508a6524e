//! Both ends of a connection in one process, honest or not.

mod exact;
mod masks;
mod openings;
mod planning;
mod receipts;
mod shares;

use std::sync::Arc;
use std::thread::scope;

use rand::prelude::*;
use tacita_circuits::Wire;
use tacita_crypto::channel::{Channel, Traffic};
use tacita_crypto::primitives::{Backend, Block};
use tacita_crypto::supply::Supply;
use tacita_crypto::testing::{Tap, tapped_pair};
use tacita_crypto::{Error, Result};
use tacita_plan::integer::{self, Plan, Stage};
use tacita_plan::{Model, arbitrary};

use super::client::Choose;
use super::lattice::ClientMasks;
use super::session::When;
use super::*;

/// The seeds that give a WiSARD instead of a network.
const WISARDS: std::ops::Range<u64> = 10_000..10_012;
const FORESTS: std::ops::Range<u64> = 20_000..20_012;

/// Both ends of one connection.
struct Pair {
    server: (ServerSession, Channel),
    client: (ClientSession, Channel),
    from_server: Tap,
    from_client: Tap,
}

impl Pair {
    fn open() -> Self {
        Self::open_with(Backend::fastest(), Backend::fastest())
    }

    fn open_with(of_server: Backend, of_client: Backend) -> Self {
        let ((mut near, from_server), (mut far, from_client)) = tapped_pair();
        let binding = tacita_crypto::primitives::random_bytes();
        let (server, client) = scope(|threads| {
            let server = threads.spawn(|| ServerSession::open_with(&mut near, &binding, of_server));
            let client = ClientSession::open_with(&mut far, &binding, of_client).unwrap();
            (server.join().unwrap().unwrap(), client)
        });
        Self { server: (server, near), client: (client, far), from_server, from_client }
    }

    /// Gives both results, and the client's traffic.
    fn run<S: Send, C>(
        &mut self,
        server: impl FnOnce(&mut ServerSession, &mut Channel) -> Result<S> + Send,
        client: impl FnOnce(&mut ClientSession, &mut Channel) -> Result<C>,
    ) -> (S, C, Traffic) {
        let before = self.client.1.traffic();
        let (served, asked) = scope(|threads| {
            let served = threads.spawn(|| server(&mut self.server.0, &mut self.server.1).unwrap());
            let asked = client(&mut self.client.0, &mut self.client.1).unwrap();
            (served.join().unwrap(), asked)
        });
        (served, asked, self.client.1.traffic() - before)
    }

    fn query(&mut self, served: &Served, query: &Query, codes: &[u32]) -> (Opened, Traffic) {
        let ((), outputs, traffic) = self.run(
            |session, channel| session.answer(channel, served, query),
            |session, channel| session.query(channel, query, codes),
        );
        (opened(outputs), traffic)
    }

    fn prepare(
        &mut self,
        served: &Served,
        query: &Query,
    ) -> (ServerPrepared, ClientPrepared, Traffic) {
        self.run(
            |session, channel| session.prepare(channel, served, query),
            |session, channel| session.prepare(channel, query),
        )
    }

    /// A query in which the client makes its input number `input` with `deviation`.
    fn deviate(
        &mut self,
        served: &Served,
        query: &Query,
        codes: &[u32],
        input: usize,
        deviation: Deviation,
    ) -> Outputs {
        let client = |session: &mut ClientSession, channel: &mut Channel| {
            let start = session.start_with(channel, query, When::Now, ClientMasks::exchange)?;
            let mut inputs =
                Deviating { honest: session.inputs(query), calls: 0, input, deviation };
            start.evaluate(channel, &mut inputs, query, codes)
        };
        self.run(|session, channel| session.answer(channel, served, query), client).1
    }
}

/// Each row's numbers, unless they did not open.
type Opened = Vec<Option<Vec<u32>>>;

fn opened(Outputs { numbers, opened, .. }: Outputs) -> Opened {
    let rows = numbers.chunks(numbers.len() / opened.len()).zip(opened);
    rows.map(|(row, opened)| bool::from(opened).then(|| row.to_vec())).collect()
}

enum Deviation<'a> {
    /// Changes the numbers, which are given with their width.
    Numbers(&'a mut dyn FnMut(&mut [u32], usize)),
    /// Takes these wires to have the other colour, and so lies whenever it opens them.
    Colours(&'a [usize]),
}

struct Deviating<'a, 'b> {
    honest: &'a mut dyn Choose,
    calls: usize,
    input: usize,
    deviation: Deviation<'b>,
}

impl Choose for Deviating<'_, '_> {
    fn choose(
        &mut self,
        channel: &mut Channel,
        numbers: &[u32],
        bits: usize,
    ) -> Result<Wire<Block>> {
        let (mut numbers, mut lies) = (numbers.to_vec(), &[][..]);
        match &mut self.deviation {
            _ if self.calls != self.input => {}
            Deviation::Numbers(change) => change(&mut numbers, bits),
            Deviation::Colours(wires) => lies = wires,
        }
        self.calls += 1;
        let mut labels = self.honest.choose(channel, &numbers, bits)?;
        lies.iter().for_each(|&wire| labels[wire] ^= Block::COLOUR);
        Ok(labels)
    }

    fn supply(&mut self) -> Option<&mut Supply> {
        self.honest.supply()
    }
}

fn serve(seed: u64) -> Served {
    let parts = if WISARDS.contains(&seed) { arbitrary::wisard } else { arbitrary::model };
    let parts = if FORESTS.contains(&seed) { arbitrary::forest } else { parts };
    serve_model(arbitrary::with_card(parts(seed)))
}

fn serve_model(model: Model) -> Served {
    Served::new(Arc::new(model), Engine::Auto)
}

/// A model with the same card, and zeros for weights, biases and tables.
fn blank(served: &Served) -> Served {
    let mut parameters = served.model().parameters().to_vec();
    for (own, stage) in parameters.iter_mut().zip(&plan(served).stages) {
        for (weights, term) in
            own.weights.iter_mut().zip(stage.linear().into_iter().flat_map(|it| &it.terms))
        {
            // A weight of one bit is 1 or -1.
            weights.fill((term.weight_bits == 1).into());
        }
        own.bias.fill(0);
        own.tables.fill(0);
    }
    serve_model(Model::new(served.model().card().to_fields(), parameters).unwrap())
}

fn layered() -> Served {
    (0..).map(serve).find(|served| layers(plan(served)) > 1).unwrap()
}

fn one_way(served: &Served, engine: Engine, rows: usize) -> Query<'_> {
    Planner::new(plan(served), engine).one_way(rows).unwrap()
}

/// Any methods for the stages, so long as they have safe parameters.
fn mixture(plan: &Plan, rows: usize, trust: Trust, seed: u64) -> Query<'_> {
    let random = &mut StdRng::seed_from_u64(seed);
    let draw = || {
        let silent = random.random_bool(0.7).then(|| Silent {
            fewest_ands: *[0, 0, 20].choose(random).unwrap(),
            spare_bytes: *[0, 100, 1 << 19].choose(random).unwrap(),
        });
        let method = |stage: &Stage| Method {
            products: match (stage.linear(), random.random_range(0..6)) {
                (Some(linear), 2..) => {
                    Products::Lattice(random.random_range(1..1 << linear.terms.len()))
                }
                (_, 1) => Products::Gates,
                _ => Products::Labels,
            },
            ands: silent.map_or(Ands::Garbled, |_| *Ands::ALL.choose(random).unwrap()),
        };
        let mut stages: Vec<_> = plan.stages.iter().map(method).collect();
        // A trip for each bit of each multiplier would take long.
        let is_slow = |it: &&mut Method| it.products == Products::Gates && !seed.is_multiple_of(8);
        stages.iter_mut().filter(is_slow).for_each(|method| method.ands = Ands::Garbled);
        Query::new(plan, Schedule { stages, silent }, rows, trust)
    };
    std::iter::repeat_with(draw).find_map(Result::ok).unwrap()
}

fn plan(served: &Served) -> &Plan {
    &served.model().card().plan
}

fn layers(plan: &Plan) -> usize {
    plan.stages.iter().filter(|stage| stage.linear().is_some()).count()
}

fn plain(served: &Served, codes: &[u32]) -> Opened {
    let numbers = integer::evaluate(plan(served), served.model().parameters(), codes);
    numbers.chunks(plan(served).outputs()).map(|row| Some(row.to_vec())).collect()
}
