//! Boosted trees.

use super::*;

const TREES: &str = "kind = 'trees'\nreveal = 'scores'";
const WARDS: &str = "label = 'y'\nclasses = [0, 1, 2]\nfeatures = ['a', 'ward']
    categories = { ward = ['north', 'south', 'west'] }\nranges = { a = [0, 1] }";

/// Class 2 has a gap in `a`. Otherwise the class is whether just one holds of a high `a` and the south.
fn wards(rows: usize, seed: u64) -> Examples {
    let mut random = StdRng::seed_from_u64(seed);
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    for _ in 0..rows {
        let (a, ward) = (random.random::<f32>(), random.random_range(0..3));
        let is_gap = random.random_bool(0.2);
        values.push(if is_gap { f32::NAN } else { a });
        values.extend([0, 1, 2].map(|it| f32::from(it == ward)));
        labels.push(if is_gap { 2 } else { u32::from((a > 0.5) != (ward == 1)) });
    }
    Examples::labelled(Rows::new(4, values), labels)
}

fn accuracy(model: &Model, examples: &Examples) -> f64 {
    let answers = model.predict(&examples.rows, 0).unwrap().into_iter().zip(examples.labels());
    let right = answers.filter(|(answers, label)| answers[0].label() == Some(**label as usize));
    right.count() as f64 / examples.rows.len() as f64
}

#[test]
fn gaps_categories_and_their_interactions_tell_several_classes_apart() {
    for (privacy, least) in [(OPEN, 0.98), ("epsilon = 10\nexpected_rows = 3000", 0.9)] {
        let schedule = any_job(WARDS, TREES, privacy).unwrap();
        let (model, _) = run(&schedule, [1, 2, 3].map(|seed| wards(1000, seed))).unwrap();
        let accuracy = accuracy(&model, &wards(500, 4));
        assert!(accuracy > least, "{privacy}: {accuracy}");
    }
}

#[test]
fn the_trees_are_the_same_however_the_rows_are_split() {
    let all = patients(900, 1, 0.3, |row, x| if row % 7 == 0 { f32::NAN } else { x });
    let schedule = table_job("", TREES, OPEN);
    let splits: [fn(usize, &[u32]) -> usize; 3] = [
        |row, _| row % 3,
        |row, _| 2 - row.min(2),
        |row, labels| if labels[row] == 1 { 0 } else { 1 + row % 2 },
    ];
    let models = splits.map(|site_of| {
        let parts = [0, 1, 2].map(|site| all.select(|row| site_of(row, all.labels()) == site));
        run(&schedule, parts).unwrap().0
    });
    assert!(risk(&models[0], &[88.0, 0.5]) > 4.0 * risk(&models[0], &[52.0, 0.5]));
    let file = |model: &Model| model.clone().with_version(Default::default()).to_bytes();
    assert!(models.iter().all(|model| file(model) == file(&models[0])));
}

#[test]
fn risks_are_right_on_few_rows_and_noise_is_not_learnt() {
    let parts = [1, 2, 3].map(|seed| patients(150, seed, 0.5, |_, x| x));
    let (model, report) = run(&table_job("", TREES, OPEN), parts).unwrap();
    let new = patients(500, 4, 0.5, |_, x| x).rows;
    let error = |row: &[f32]| {
        let odds = 0.5 * (0.1 * (f64::from(row[0]) - 70.0)).exp();
        (risk(&model, row) - odds / (1.0 + odds)).abs()
    };
    let error = new.iter().map(error).sum::<f64>() / 500.0;
    assert!(error < 0.07 && report.rounds.len() < 80, "{error} after {}", report.rounds.len());
}

#[test]
fn rows_without_a_pattern_give_their_rate() {
    let part = || {
        Examples::labelled(
            Rows::new(2, vec![1.0; 200]),
            (0..100).map(|it| u32::from(it < 20)).collect(),
        )
    };
    let (model, _) = run(&table_job("", TREES, OPEN), [part(), part(), part()]).unwrap();
    assert!((risk(&model, &[5.0, f32::NAN]) - 0.2).abs() < 0.005);
}

#[test]
fn a_tree_takes_one_sum_and_resuming_at_any_asks_the_same() {
    let schedule = table_job("", &format!("{TREES}\ntrees = 12\ndepth = 3\nmin_gain = 0"), OPEN);
    let parts = [1, 2, 3].map(|seed| patients(200, seed, 1.0, |_, x| x));
    let mut sites = parts.clone().map(|part| open(&schedule, part, None));
    let (mut coordinator, mut rounds) = (Coordinator::new(&schedule, None).unwrap(), 0);
    while let Some(request) = coordinator.request() {
        coordinator = Coordinator::new(&schedule, Some(&coordinator.save())).unwrap();
        assert_eq!(coordinator.request().unwrap().digest(), request.digest());
        let total = sum(&mut sites, &request);
        if coordinator.step().unwrap().round.is_some() {
            let mut restarted = parts.clone().map(|part| open(&schedule, part, None));
            assert!(sum(&mut restarted, &request) == total);
            rounds += 1;
        }
        coordinator.absorb(&total, 3).unwrap();
    }
    assert_eq!(rounds, 12 + 3 - 1);
}

#[test]
fn no_damaged_request_makes_a_site_panic_or_answer_for_more_trees() {
    let schedule = any_job(
        WARDS,
        &format!("{TREES}\ntrees = 3\ndepth = 2"),
        "epsilon = 1\nexpected_rows = 90",
    )
    .unwrap();
    let mut sites = [1, 2, 3].map(|seed| open(&schedule, wards(30, seed), None));
    let (mut coordinator, mut random) =
        (Coordinator::new(&schedule, None).unwrap(), StdRng::seed_from_u64(0));
    let mut outcomes = [0, 0];
    while let Some(request) = coordinator.request() {
        let step = coordinator.step().unwrap();
        for _ in 0..if step.round.is_some() { 100 } else { 0 } {
            let mut parts = [request.bulk.bytes().to_vec(), request.detail.clone()];
            let part = &mut parts[random.random_range(0..2)];
            let place = random.random_range(0..part.len());
            part[place] ^= 1 << random.random_range(0..8);
            let [bulk, detail] = parts;
            let damaged = Request { bulk: tacita_federation::Bulk::new(bulk), detail, ..request };
            let term = ask(&mut open(&schedule, wards(30, 1), None), &damaged);
            // One tree for each class, with two words for each of its leaves.
            assert!(term.as_ref().map_or(true, |term| term.len() <= 3 * 4 * 2));
            outcomes[usize::from(term.is_ok())] += 1;
        }
        coordinator.absorb(&sum(&mut sites, &request), 3).unwrap();
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}

#[test]
fn keys_that_do_not_apply_and_sizes_past_the_limits_are_refused() {
    let private = "epsilon = 1\nexpected_rows = 9";
    for (keys, privacy, phrase) in [
        ("depth = 9", OPEN, "model.depth is 9"),
        ("trees = 2000", OPEN, "from 1 to 1666"),
        ("bins = 2", OPEN, "model.bins"),
        ("min_gain = 1", private, "does not apply with an epsilon"),
        ("bits = 8", OPEN, "model.bits does not apply"),
        ("[training]\nrounds = 5", OPEN, "give model.trees"),
    ] {
        let error = any_job(WARDS, &format!("{TREES}\n{keys}"), privacy).err().unwrap();
        assert!(error.to_string().contains(phrase), "{error}");
    }
}
