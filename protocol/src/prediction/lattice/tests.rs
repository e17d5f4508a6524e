//! Both sides over a channel, with plain shares and numbers in place of labels and wires.

use std::collections::HashSet;
use std::sync::Arc;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tacita_crypto::Trust;
use tacita_crypto::channel::Channel;
use tacita_crypto::lattice::{Subsets, VECTORS};
use tacita_crypto::primitives::field::Field;
use tacita_crypto::primitives::{Block, random_bytes};
use tacita_plan::arbitrary;
use tacita_plan::geometry::{Axis, Geometry};
use tacita_plan::integer::{
    Finish, Guard, Linear, Parameters, Plan, Shape, Stage, Term, View, largest_code,
    needed_accumulator_bits,
};
use zeroize::Zeroizing;

use super::cheats::{Cheat, Place};
use super::server::Challenge;
use super::*;

const FIELD: Field = Field::new((1 << 48) - 59);

/// Any groups, stride, dilation and padding, with outputs that may read nothing else.
pub(super) fn geometry(longest: usize, random: &mut StdRng) -> Geometry {
    let mut axis = || {
        let [kernel, stride, dilation] = [4, 3, 3].map(|most| random.random_range(1..=most));
        let (input, padding) = (random.random_range(1..=longest), random.random_range(0..=4));
        let usual = (input + 2 * padding).saturating_sub((kernel - 1) * dilation + 1) / stride + 1;
        let output = if random.random() { usual } else { random.random_range(1..=usual + 2) };
        Axis { input, output, kernel, stride, dilation, padding }
    };
    let (rows, columns) = (axis(), axis());
    let [groups, inputs_per_group, outputs_per_group] =
        [(); 3].map(|()| random.random_range(1..=3));
    Geometry { groups, inputs_per_group, outputs_per_group, rows, columns }
}

fn convolution(
    side: usize,
    [groups, inputs, outputs]: [usize; 3],
    kernel: usize,
    stride: usize,
) -> Geometry {
    let axis = Axis {
        input: side,
        output: side / stride,
        kernel,
        stride,
        dilation: 1,
        padding: kernel / 2,
    };
    Geometry {
        groups,
        inputs_per_group: inputs,
        outputs_per_group: outputs,
        rows: axis,
        columns: axis,
    }
}

fn whole(geometry: Geometry, weight_bits: u32) -> Term {
    Term { source: 0, view: View::Whole, geometry, weight_bits }
}

fn plan_of(input: Shape, terms: Vec<Term>, accumulator_bits: u32) -> Plan {
    let finish = Finish::Clamp { shift: 0, bits: 1 };
    let stage = Stage::Linear(Linear { terms, accumulator_bits, finish, guard: Guard::NONE });
    Plan { input, stages: vec![stage], revealed: vec![1] }
}

/// One stage, with the narrowest accumulator for its weights.
fn model(
    input: Shape,
    terms: Vec<Term>,
    mut weight: impl FnMut(i32) -> i32,
) -> (Plan, Vec<Parameters>) {
    let mut parameters = Parameters::default();
    parameters.bias = vec![0; terms[0].geometry.outputs()];
    parameters.weights = (terms.iter())
        .map(|term| {
            (0..term.geometry.weights()).map(|_| weight(1 << (term.weight_bits - 1))).collect()
        })
        .collect();
    let bits = needed_accumulator_bits(&terms, &parameters, &[input]);
    (plan_of(input, terms, bits), vec![parameters])
}

fn layout(plan: &Plan, rows: usize, trust: Trust) -> Option<Layout> {
    let linear =
        plan.stages.iter().enumerate().filter_map(|(stage, it)| Some((stage, it.linear()?)));
    let terms =
        linear.flat_map(|(stage, linear)| (0..linear.terms.len()).map(move |term| (stage, term)));
    Layout::new(plan, &terms.collect::<Vec<_>>(), rows, trust)
}

#[derive(Clone, Copy, Default)]
struct Deviation<'a> {
    cheats: &'a [Cheat],
    /// Added to copies' shares in step 3.
    lies: &'a [(Place, i64)],
    /// Whether it then claims the masks that would fit its lies.
    covers_up: bool,
}

#[derive(Debug, PartialEq)]
struct Verdict {
    is_exact: bool,
    equations_hold: [bool; 2],
    adders_hold: bool,
}

const HONEST: Verdict = Verdict { is_exact: true, equations_hold: [true; 2], adders_hold: true };

/// What must differ from batch to batch.
struct Draws {
    seed: Block,
    key: Vec<u32>,
    phases: Vec<i64>,
    rho: Vec<u64>,
    /// The two bits that the adder drops.
    excess: Vec<u64>,
}

/// Runs a batch whose tensors are arbitrary, and checks its bytes.
fn run(
    (plan, parameters): &(Plan, Vec<Parameters>),
    layout: Layout,
    rows: usize,
    deviation: Deviation,
) -> (Verdict, Draws) {
    let (layout, binding, random) =
        (Arc::new(layout), random_bytes(), &mut StdRng::seed_from_u64(rows as u64));
    let (shapes, low_bits) = (plan.shapes(), largest_code(layout.share_bits()));
    // The first row is all at the top.
    let mut tensor = |shape: &Shape| -> Vec<u32> {
        let code = |lane| if lane < shape.values() { u32::MAX } else { random.random() };
        (0..rows * shape.values()).map(code).map(|it| it & largest_code(shape.bits)).collect()
    };
    let tensors: Vec<_> = shapes.iter().map(&mut tensor).collect();
    let mine: Vec<Vec<u32>> =
        tensors.iter().map(|it| it.iter().map(|_| random.random()).collect()).collect();
    let rest = |(codes, shares): (&Vec<u32>, &Vec<u32>)| -> Vec<u32> {
        codes.iter().zip(shares).map(|(code, &share)| code.wrapping_sub(share) & low_bits).collect()
    };
    let theirs: Vec<_> = tensors.iter().zip(&mine).map(rest).collect();

    let (mut near, mut far) = Channel::pair();
    let (mut client, mut server) = std::thread::scope(|scope| {
        let server =
            scope.spawn(|| ServerMasks::exchange(&mut far, layout.clone(), &binding, parameters));
        let client =
            ClientMasks::exchange_cheating(&mut near, layout.clone(), &binding, deviation.cheats);
        (client.unwrap(), server.join().unwrap().unwrap())
    });
    assert_eq!(
        (near.traffic().sent, far.traffic().sent),
        (layout.work().upload, layout.work().download)
    );
    let rho: Vec<_> = (0..layout.guards()).map(|_| random.random_range(0..FIELD.prime())).collect();
    let mut coefficients: Vec<_> =
        tensors.iter().map(|it| Zeroizing::new(vec![0; it.len()])).collect();
    server.fold_guards(FIELD, &rho, &mut coefficients);

    let (mut is_exact, mut excess) = (true, Vec::new());
    deviation.lies.iter().for_each(|&(place, amount)| client.shift(place, amount));
    for sums in &layout.stages {
        let (stage, before, mut totals) = (sums.stage, near.traffic().sent, vec![0; sums.count()]);
        client.mask(&mut near, stage, &|tensor| &mine[tensor], &mut totals);
        near.flush();
        server
            .unmask(&mut far, stage, &|tensor| &theirs[tensor], &parameters[stage], &mut totals)
            .unwrap();
        assert_eq!(near.traffic().sent - before, layout.masked_bytes(stage));
        excess.extend(totals.iter().map(|total| total & 3));

        let mut expected = vec![0; sums.count()];
        for (term, weights) in
            plan.stages[stage].linear().unwrap().terms.iter().zip(&parameters[stage].weights)
        {
            let sources = tensors[term.source].chunks(shapes[term.source].values());
            for (source, sums) in sources.zip(expected.chunks_mut(term.geometry.outputs())) {
                term.geometry.convolve(weights, &term.view.gather(source), sums);
            }
        }
        is_exact &= totals
            .iter()
            .zip(expected)
            .all(|(total, it)| ((total >> 2) as u32 ^ it.cast_unsigned()) & low_bits == 0);
    }
    if !deviation.covers_up {
        deviation.lies.iter().for_each(|&(place, amount)| client.shift(place, -amount));
    }

    let (Challenge { seed, offsets, equations }, key, phases) =
        (server.reveal(), client.key(), client.phases.to_vec());
    let (masks, noise) = client.answer(seed);
    let numbers = |words: &[u32], read: &dyn Fn(i32) -> i32| {
        words.iter().map(|it| read(it.cast_signed())).collect::<Vec<_>>()
    };
    let spare = 32 - layout.noise_bits();
    let signed =
        [numbers(&key, &|it| (it & 1) - (it >> 1)), numbers(&noise, &|it| it << spare >> spare)];
    let equations_hold = [0, 1].map(|prime| {
        let (field, equation) = (Field::new(layout.primes()[prime]), &equations[prime]);
        let of_masks =
            equation.masks.iter().zip(masks.iter()).map(|(&a, &b)| field.mul(a, b.into()));
        let others = [&equation.key, &equation.noise].into_iter().zip(&signed);
        let others = others.map(|(weights, wires)| field.dot(weights.iter().zip(wires)));
        of_masks.chain(others).fold(*equation.constant, |sum, it| field.add(sum, it)) == 0
    });
    let added = masks
        .iter()
        .zip(offsets.iter())
        .map(|(mask, offset)| mask.wrapping_add(*offset) & low_bits);
    let folded = coefficients
        .iter()
        .zip(&tensors)
        .map(|(weights, codes)| FIELD.dot(weights.iter().zip(&numbers(codes, &|it| it))));
    let weighed = added.zip(&rho).map(|(sum, &rho)| FIELD.mul(rho, sum.into()));
    let adders_hold = folded.chain(weighed).fold(0, |sum, it| FIELD.add(sum, it)) == 0;
    let draws = Draws { seed, key: key.to_vec(), phases, rho: equations[0].noise.to_vec(), excess };
    (Verdict { is_exact, equations_hold, adders_hold }, draws)
}

fn run_honestly(model: &(Plan, Vec<Parameters>), rows: usize, trust: Trust) -> Draws {
    let layout = layout(&model.0, rows, trust).unwrap();
    assert_eq!(layout.guards() == 0, trust == Trust::Client);
    let (verdict, draws) = run(model, layout, rows, Deviation::default());
    assert_eq!(verdict, HONEST, "{rows} rows of {:?}", model.0);
    draws
}

#[test]
fn random_models_give_exact_sums_and_sound_guards() {
    let models =
        (0..40).map(arbitrary::model).filter(|model| layout(&model.0, 1, Trust::Nobody).is_some());
    let trusts = [Trust::Nobody, Trust::Nobody, Trust::Client];
    let runs = (0..)
        .zip(models)
        .map(|(number, model)| run_honestly(&model, 1 + number % 5, trusts[number % 3]));
    assert!(runs.count() > 20);
}

#[test]
fn large_layers_are_tiled_and_streamed_with_extreme_weights() {
    let random = &mut StdRng::seed_from_u64(0);
    let mut cases = vec![
        // Its replies fill the pipe while ciphertexts are still being sent.
        (convolution(130, [1, 2, 36], 1, 1), 2),
        (convolution(70, [3, 1, 1], 3, 1), 3),
        (convolution(32, [1, 4, 8], 3, 2), 5),
        (Geometry::dense(5000, 3), 1),
        (Geometry::dense(30, 20), 300),
    ];
    cases.extend((1..=6).map(|rows| (geometry(120, random), rows)));
    for (style, (geometry, rows)) in cases.into_iter().enumerate() {
        let weight = |half: i32| [random.random_range(-half..half), -half, half - 1][style % 3];
        run_honestly(
            &model(Shape::flat(geometry.inputs(), 8), vec![whole(geometry, 9)], weight),
            rows,
            Trust::Nobody,
        );
    }
}

#[test]
fn the_widest_sums_take_the_larger_ring_and_stretches_within_a_ciphertext() {
    let wide_weights =
        model(Shape::flat(2, 1), vec![whole(Geometry::dense(2, 4), 31)], |half| -half);
    let wide_inputs =
        model(Shape::flat(16, 27), vec![whole(Geometry::dense(16, 2), 1)], |half| -half);
    for (model, degree, stretches) in [(wide_weights, 8192, 1), (wide_inputs, 4096, 2)] {
        let layout = layout(&model.0, 3, Trust::Nobody).unwrap();
        assert_eq!((layout.share_bits(), layout.degree()), (32, degree));
        assert!(layout.guards() >= stretches * VECTORS);
        run_honestly(&model, 3, Trust::Nobody);
    }
}

/// Two models with one card, whose view reads each value twice. One has only zeros for weights.
pub fn twins() -> [(Plan, Vec<Parameters>); 2] {
    let view = View::Picked((0..72).map(|slot| Some(slot % 36)).collect());
    let term = Term { view, ..whole(convolution(6, [1, 2, 3], 3, 1), 6) };
    let [full, (_, zeros)] =
        [1, 0].map(|it| model(Shape::flat(36, 8), vec![term.clone()], |half| -half * it));
    [(full.0.clone(), zeros), full]
}

#[test]
fn each_cheat_breaks_a_guard_whatever_the_weights() {
    for model in twins() {
        let layout = || layout(&model.0, 2, Trust::Nobody).unwrap();
        let (padding, loud) = (layout().padding().unwrap(), 2 << layout().noise_bits());
        let [first, second] = layout().copies(0, 40)[..] else { panic!("it is read twice") };
        let holds = |cheats: &[Cheat], lies: &[(Place, i64)], covers_up| {
            let (verdict, _) = run(&model, layout(), 2, Deviation { cheats, lies, covers_up });
            (verdict.equations_hold, verdict.adders_hold)
        };
        for place in [first, padding, Place::PUBLIC_KEY] {
            assert_eq!(holds(&[Cheat::Noise(place, loud)], &[], false), ([false; 2], true));
        }
        for place in [padding, Place::PUBLIC_KEY] {
            let cheats = [Cheat::Message(place, 1)];
            assert_eq!(holds(&cheats, &[], false), ([true; 2], false));
            assert_eq!(holds(&cheats, &[(place, 1)], true), ([false; 2], true));
        }
        for lies in [
            &[(first, 1)][..],
            &[(first, 1), (second, -1)],
            &[(first, 1 << (layout().share_bits() - 1))],
        ] {
            assert_eq!(holds(&[], lies, false), ([true; 2], false));
            assert_eq!(holds(&[], lies, true), ([false; 2], true));
        }
    }
}

#[test]
fn extra_noise_that_passes_the_guards_leaves_the_sums_exact() {
    let [_, model] = twins();
    let layout = layout(&model.0, 2, Trust::Nobody).unwrap();
    let cheats = [Cheat::Noise(layout.copies(0, 7)[0], 1 << (layout.noise_bits() - 4))];
    assert_eq!(
        run(&model, layout, 2, Deviation { cheats: &cheats, ..Deviation::default() }).0,
        HONEST
    );
}

#[test]
fn every_batch_draws_anew_and_floods_its_sums() {
    let [model, _] = twins();
    let [one, other] = [(); 2].map(|()| run_honestly(&model, 20, Trust::Nobody));
    assert!(one.seed != other.seed && one.key != other.key && one.rho != other.rho);
    let masks =
        |draws: &Draws| draws.phases[4096..].iter().map(|&it| it as u16).collect::<Vec<_>>();
    assert_ne!(masks(&one), masks(&other));
    // Without a flood the mean would be one less, and a 2 very rare.
    let mean = one.excess.iter().sum::<u64>() as f64 / one.excess.len() as f64;
    assert!((1.4..1.6).contains(&mean), "{mean}");
}

#[test]
fn stretches_cover_every_coefficient_and_never_wrap() {
    let random = &mut StdRng::seed_from_u64(1);
    for rows in 1..30 {
        let (geometry, bits) = (geometry(60, random), random.random_range(1..=22));
        let plan = plan_of(
            Shape::flat(geometry.inputs(), bits),
            vec![whole(geometry, 1); 1 + rows % 3],
            22,
        );
        let Some(layout) = layout(&plan, rows, Trust::Nobody) else { continue };
        let guards = layout.guards.as_ref().unwrap();
        let mut codes = vec![vec![0; layout.degree()]; layout.ciphertexts()];
        for product in layout.products() {
            for (own, codes) in (0..product.packing.ciphertexts()).zip(&mut codes[product.first..])
            {
                product
                    .packing
                    .replicas(own)
                    .for_each(|copy| codes[copy.place] = u64::from(largest_code(bits)));
            }
        }
        let mut loads = vec![(0, 0); guards.stretches];
        for (number, codes) in codes.iter().enumerate() {
            assert!(guards.pieces(number).flat_map(|(piece, _)| piece).eq(0..layout.degree()));
            for (piece, stretch) in guards.pieces(number) {
                loads[stretch].0 += piece.len() as u64;
                loads[stretch].1 += codes[piece].iter().sum::<u64>();
            }
        }
        let lengths = 1..=Subsets::longest_stretch(layout.noise_bits());
        assert!(
            loads
                .iter()
                .all(|(length, load)| lengths.contains(length) && load >> layout.share_bits() == 0)
        );
    }
}

#[test]
fn the_flood_covers_the_weights_that_the_polynomials_really_hold() {
    let trusts = [Trust::Nobody, Trust::Client].into_iter().cycle();
    for ((plan, parameters), trust) in (0..200).map(arbitrary::model).zip(trusts) {
        let Some(layout) = layout(&plan, 7, trust) else { continue };
        let (mut factor, mut squares) = (vec![0; layout.degree()], 0.0);
        for sums in &layout.stages {
            let mut noise = vec![0.0; sums.count()];
            for product @ layout::Product { packing, index, .. } in &sums.products {
                for to in 0..packing.output_blocks() {
                    let (mut total, mut energy) = (0.0, 0.0);
                    for from in packing.feeding(to) {
                        let weights = &parameters[sums.stage].weights[*index];
                        packing.place_weights(weights, [from, to], 1, &mut factor);
                        for size in factor.iter().filter(|&&it| it != 0).map(|it| it.abs() as f64) {
                            (total, energy) = (total + size, energy + size * size);
                        }
                    }
                    let (gain, of_client) = match trust {
                        Trust::Nobody => (total, f64::from(1 << layout.noise_bits())),
                        Trust::Client => (f64::sqrt(energy), 4.0),
                    };
                    assert!(gain <= product.gain(trust) as f64);
                    let results = (0..packing.tiles()).flat_map(|tile| packing.results(tile, to));
                    results.for_each(|(_, sum)| noise[sum] += (gain + 128.0) * of_client);
                }
            }
            squares += noise.iter().map(|it| it * it).sum::<f64>();
        }
        assert!(squares.sqrt().log2() + 43.0 <= f64::from(layout.suite.flood_bits()));
    }
}

#[test]
fn padding_is_shared_and_strides_waste_nothing() {
    let sizes = |geometry: Geometry| {
        let plan = plan_of(Shape::flat(geometry.inputs(), 8), vec![whole(geometry, 8)], 20);
        let layout = layout(&plan, 1, Trust::Nobody).unwrap();
        let packing = layout.products().next().unwrap().packing;
        (packing.copies(), packing.ciphertexts(), packing.replies())
    };
    assert_eq!(sizes(convolution(63, [1, 1, 1], 3, 1)), (63 * 63, 1, 1));
    assert_eq!(sizes(convolution(62, [1, 1, 1], 3, 2)), (62 * 62, 1, 1));
    assert_eq!(sizes(convolution(128, [1, 1, 1], 1, 2)), (64 * 64, 1, 1));
}

#[test]
fn a_growing_batch_moves_to_the_larger_ring_before_its_guards_outweigh_it() {
    let geometry = convolution(32, [1, 16, 16], 3, 1);
    let plan = plan_of(Shape::flat(geometry.inputs(), 8), vec![whole(geometry, 9)], 22);
    let layouts = (0..10).map(|doublings| layout(&plan, 1 << doublings, Trust::Nobody).unwrap());
    let degrees = layouts.map(|layout| {
        assert!(layout.guards() as u64 * 2000 < layout.work().upload);
        layout.degree()
    });
    assert_eq!(degrees.collect::<HashSet<_>>().len(), 2);
}

#[test]
fn hostile_cards_and_proposals_get_a_layout_or_none() {
    let random = &mut StdRng::seed_from_u64(0);
    let mut outcomes = HashSet::new();
    for _ in 0..4000 {
        let mut size = || {
            if random.random_bool(0.55) {
                1
            } else {
                random.random_range(1..=1 << 22) >> random.random_range(0..22) | 1
            }
        };
        let mut axis = || Axis {
            input: size(),
            output: size(),
            kernel: size(),
            stride: size(),
            dilation: size(),
            padding: size() - 1,
        };
        let (rows, columns) = (axis(), axis());
        let geometry = Geometry {
            groups: size(),
            inputs_per_group: size(),
            outputs_per_group: size(),
            rows,
            columns,
        };
        let (input, rows) = (
            Shape::new(&[rows.input, columns.input, geometry.groups, geometry.inputs_per_group], 1),
            size().pow(2),
        );
        let bits = random.random_range(2..=32);
        let plan = plan_of(
            Shape { bits: random.random_range(1..=bits), ..input },
            vec![whole(geometry, bits)],
            bits,
        );
        if plan.validate().is_ok() {
            let layout = Layout::new(&plan, &[(0, 0)], rows, Trust::Nobody);
            let figures = layout.map(|it| (it.work(), it.masked_bytes(0), it.weight_products(0)));
            assert!(figures.is_none() || term_estimate(&plan, 0, 0, rows).is_some());
            outcomes.insert(figures.is_some());
        }
    }
    assert_eq!(outcomes.len(), 2);
    let [(plan, _), _] = twins();
    for terms in [&[][..], &[(0, 0), (0, 0)], &[(0, 1)], &[(1, 0)]] {
        assert!(Layout::new(&plan, terms, 1, Trust::Nobody).is_none());
    }
    assert!([0, usize::MAX].iter().all(|&rows| layout(&plan, rows, Trust::Nobody).is_none()));
}

#[test]
fn the_client_carries_on_alike_whatever_the_replies() {
    let [(plan, _), _] = twins();
    let layout = Arc::new(layout(&plan, 1, Trust::Nobody).unwrap());
    for byte in [0, 0x55, 0xff] {
        let (mut near, mut far) = Channel::pair();
        far.write(&vec![byte; layout.work().download as usize]);
        far.flush();
        let mut client = ClientMasks::exchange(&mut near, layout.clone(), &[0; 32]).unwrap();
        client.mask(&mut near, 0, &|_| &[0; 36], &mut [0; 108]);
        assert_eq!(near.traffic().sent, layout.work().upload + layout.masked_bytes(0));
        assert_eq!(client.answer(Block::ZERO).1.len(), layout.guards());
    }
}

fn exchanged() -> (ClientMasks, ServerMasks, Channel) {
    let ([(plan, parameters), _], (mut near, mut far)) = (twins(), Channel::pair());
    let layout = Arc::new(layout(&plan, 1, Trust::Nobody).unwrap());
    std::thread::scope(|scope| {
        let server =
            scope.spawn(|| ServerMasks::exchange(&mut far, layout.clone(), &[0; 32], &parameters));
        let client = ClientMasks::exchange(&mut near, layout.clone(), &[0; 32]);
        (client.unwrap(), server.join().unwrap().unwrap(), near)
    })
}

#[test]
#[should_panic = "masks serve once"]
fn a_mask_is_never_used_twice() {
    let (mut client, _, mut channel) = exchanged();
    (0..2).for_each(|_| client.mask(&mut channel, 0, &|_| &[0; 36], &mut [0; 108]));
}

#[test]
#[should_panic = "fixed first"]
fn the_vectors_stay_secret_until_every_stage_is_unmasked() {
    exchanged().1.reveal();
}
