//! AES, garbling, oblivious transfer, triples and the NTT: `cargo bench --bench primitives`.

use std::env;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use tacita_crypto::lattice::{self, Suite, Transform};
use tacita_crypto::primitives::Backend;
use tacita_measure::primitives::{Primitive, Workload};
use tacita_measure::{Error, Launcher};

const PLAY: &str = "--play";

fn main() -> Result<(), Error> {
    if let Some(role) = env::args().skip_while(|argument| argument != PLAY).nth(1) {
        return tacita_measure::play(&role);
    }
    let launcher = Launcher { program: env::current_exe()?, arguments: &[PLAY] };
    let alone = [Primitive::Aes, Primitive::Garble, Primitive::Evaluate];
    let alone =
        Backend::available().flat_map(|backend| alone.map(|primitive| (primitive, backend)));
    let together = [
        Primitive::AndsOverQuic,
        Primitive::TransfersOverQuic,
        Primitive::SilentTransfersOverQuic,
        Primitive::TriplesOverQuic,
    ];
    let together = together.map(|primitive| (primitive, Backend::fastest()));

    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    for (primitive, backend) in alone.chain(together) {
        let mut workload = Workload::new(primitive, backend, || launcher.primitives_peer())?;
        let mut group = criterion.benchmark_group(format!("{primitive:?}"));
        group.throughput(Throughput::Elements(workload.units));
        group.bench_function(backend.name(), |timer| {
            timer.iter(|| workload.run().expect("the peer is there"))
        });
        group.finish();
    }
    transforms(&mut criterion);
    criterion.final_summary();
    Ok(())
}

/// In polynomials a second, modulo one prime.
fn transforms(criterion: &mut Criterion) {
    for degree in Suite::DEGREES {
        let mut group = criterion.benchmark_group(format!("Ntt{degree}"));
        group.throughput(Throughput::Elements(1));
        for backend in lattice::Backend::available() {
            let transform = Transform::new(backend, degree, Transform::WIDEST_PRIME);
            let (name, mut numbers, factor) = (backend.name(), vec![1; degree], vec![3; degree]);
            group.bench_function(format!("forward/{name}"), |timer| {
                timer.iter(|| transform.forward(&mut numbers, 1))
            });
            group.bench_function(format!("inverse/{name}"), |timer| {
                timer.iter(|| transform.inverse(&mut numbers))
            });
            group.bench_function(format!("product/{name}"), |timer| {
                timer.iter(|| transform.multiply_add(&mut numbers, &factor, &factor))
            });
        }
        group.finish();
    }
}
