//! Honest parties get the integer model's answers, at the counted cost.

use tacita_plan::integer::{Forest, Ranks, Shape};

use super::*;

#[test]
fn both_one_way_engines_equal_the_integer_model_at_the_counted_cost() {
    let mut pair = Pair::open();
    for seed in (0..120).chain(WISARDS).chain(FORESTS) {
        for engine in [Engine::Hybrid, Engine::Boolean] {
            let (served, rows) = (serve(seed), [1, 2, 9][seed as usize % 3]);
            let (query, codes) =
                (one_way(&served, engine, rows), arbitrary::codes(plan(&served), rows, seed));
            let (outputs, traffic) = pair.query(&served, &query, &codes);
            assert_eq!(outputs, plain(&served, &codes), "seed {seed}, {engine}");
            let cost = query.cost(Stock::default());
            assert_eq!((traffic.bytes(), traffic.round_trips), (cost.bytes(), cost.round_trips));
            let allowed = if engine == Engine::Hybrid { layers(plan(&served)) + 2 } else { 1 };
            assert!(traffic.round_trips <= allowed as u64);
        }
    }
}

#[test]
fn any_mixture_of_methods_equals_the_integer_model_at_the_counted_cost() {
    for (trust, seeds) in [(Trust::Nobody, 0..100), (Trust::Client, 100..130)] {
        let (mut pair, mut all) = (Pair::open(), Vec::new());
        for seed in seeds.chain(WISARDS.take(4)).chain(FORESTS) {
            let (served, rows) = (serve(seed), [1, 2, 9][seed as usize % 3]);
            let (query, codes) = (
                mixture(plan(&served), rows, trust, seed),
                arbitrary::codes(plan(&served), rows, seed),
            );
            let cost = query.cost(pair.client.0.stock());
            let (outputs, traffic) = pair.query(&served, &query, &codes);
            assert_eq!(outputs, plain(&served, &codes), "seed {seed}, {:?}", query.schedule);
            assert_eq!(
                (traffic.bytes(), traffic.sent),
                (cost.bytes(), cost.upload_bytes),
                "seed {seed}"
            );
            all.push(cost);
        }
        let all: Cost = all.into_iter().sum();
        let unused = all.by_cause().into_iter().filter(|&(_, bytes)| bytes == 0);
        assert!(unused.map(|(cause, _)| cause).eq((trust == Trust::Client).then_some("check")));
    }
}

#[test]
fn the_widest_sums_are_exact_as_lattice_terms() {
    let (mut pair, mut widest) = (Pair::open(), Vec::new());
    for seed in 0..24 {
        let ((mut widened, parameters), bits) = (arbitrary::model(seed), 30 + seed as u32 % 3);
        for stage in &mut widened.stages {
            if let Stage::Linear(linear) = stage {
                linear.accumulator_bits = linear.accumulator_bits.max(bits);
            }
        }
        let served = serve_model(arbitrary::with_card((widened, parameters)));
        let query = mixture(plan(&served), 2, Trust::Nobody, seed);
        let codes = arbitrary::codes(plan(&served), 2, seed);
        assert_eq!(pair.query(&served, &query, &codes).0, plain(&served, &codes), "seed {seed}");
        let stages = query.schedule.lattice_terms().into_iter().map(|it| &query.plan.stages[it.0]);
        widest.extend(stages.filter_map(Stage::linear).map(|it| it.accumulator_bits));
    }
    assert!((30..=32).all(|bits| widest.contains(&bits)));
}

#[test]
fn every_backend_works_with_every_other() {
    for of_server in Backend::available() {
        for of_client in Backend::available() {
            let mut pair = Pair::open_with(of_server, of_client);
            for seed in 1..7 {
                let served = serve(seed);
                let (query, codes) = (
                    mixture(plan(&served), 3, Trust::Nobody, seed),
                    arbitrary::codes(plan(&served), 3, seed),
                );
                assert_eq!(pair.query(&served, &query, &codes).0, plain(&served, &codes));
            }
        }
    }
}

#[test]
fn prepared_queries_are_answered_in_any_order_and_among_others() {
    let (mut pair, mut waiting) = (Pair::open(), Vec::new());
    let models: Vec<_> = (0..24).map(serve).collect();
    for (seed, served) in (0..).zip(&models) {
        let query = match seed % 3 {
            0 => one_way(served, Engine::Hybrid, 3),
            _ => mixture(plan(served), 3, Trust::Nobody, seed),
        };
        let cost = query.cost(pair.client.0.stock());
        let (kept, material, traffic) = pair.prepare(served, &query);
        assert_eq!(traffic.bytes(), cost.prepared_bytes, "seed {seed}");
        waiting.push((seed, query, cost, kept, material));
    }
    for (seed, query, cost, kept, material) in waiting.into_iter().rev() {
        let served = &models[seed as usize];
        let codes = arbitrary::codes(plan(served), 3, seed);
        let ((), outputs, traffic) = pair.run(
            |session, channel| session.answer_prepared(channel, kept),
            |session, channel| session.query_prepared(channel, material, &codes),
        );
        assert_eq!(opened(outputs), plain(served, &codes));
        assert_eq!(traffic.bytes(), cost.online_bytes(), "seed {seed}");
        if seed < 4 {
            assert_eq!(pair.query(served, &query, &codes).0, plain(served, &codes));
        }
    }
}

#[test]
fn message_sizes_depend_on_neither_weights_nor_rows() {
    let mut pair = Pair::open();
    for seed in (0..20).chain(FORESTS.take(4)) {
        let served = serve(seed);
        let query = match seed % 2 {
            0 => one_way(&served, Engine::Hybrid, 2),
            _ => mixture(plan(&served), 2, Trust::Nobody, seed),
        };
        let (blank, codes) = (blank(&served), arbitrary::codes(plan(&served), 2, seed));
        let mut sizes = |served, codes: &[u32]| {
            let taps = [pair.from_server.clone(), pair.from_client.clone()];
            taps.iter().for_each(|tap| drop(tap.take()));
            pair.query(served, &query, codes);
            taps.map(|tap| tap.take().iter().map(|chunk| chunk.len()).collect::<Vec<_>>())
        };
        // The first silent query also starts the supply.
        sizes(&served, &codes);
        let expected = sizes(&served, &codes);
        assert_eq!(sizes(&blank, &codes), expected);
        assert_eq!(sizes(&served, &vec![0; codes.len()]), expected);
    }
}

#[test]
fn a_hundred_full_trees_take_under_six_megabytes_and_one_round_trip() {
    let forest = Forest {
        source: 1,
        groups: 1,
        trees: 104,
        scores: 1,
        depth: 6,
        level_bits: 5,
        leaf_bits: 6,
        bits: 30,
    };
    let stages = vec![Stage::Ranks(Ranks { source: 0, bits: 9 }), Stage::Forest(forest)];
    let plan = Plan { input: Shape::flat(30, 32), stages, revealed: vec![2] };
    let cost = Planner::new(&plan, Engine::Hybrid).one_way(1).unwrap().cost(Stock::default());
    assert!(cost.bytes() < 6_000_000, "{}", cost.bytes());
    assert_eq!(cost.round_trips, 1);
}
