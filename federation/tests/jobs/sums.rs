//! No sum gives an honest coordinator one site's own figure.

use tacita_federation::{Width, wide};

use super::*;

/// Every number that a coordinator can read from the short sums of a job. Once the rounds have
/// begun, only the first `staying` sites answer.
fn numbers_seen(schedule: &Schedule, mut sites: Vec<Site>, staying: usize) -> Vec<f64> {
    let (mut coordinator, mut seen) = (Coordinator::new(schedule, None).unwrap(), Vec::new());
    while let Some(request) = coordinator.request() {
        let step = &schedule.steps()[request.step as usize];
        if step.dispensable && staying < sites.len() {
            coordinator.abandon().unwrap();
            continue;
        }
        let present = if step.may_miss_sites { staying } else { sites.len() };
        let sum = sum(&mut sites[..present], &request);
        match step.width {
            Width::U32 => seen.extend(sum.as_u32().iter().rev().take(3).map(|&it| f64::from(it))),
            Width::U64 if step.words < 10 * wide::WORDS => seen.extend(wide::decode(sum.as_u64())),
            Width::U64 => {}
        }
        coordinator.absorb(&sum, present).unwrap();
    }
    seen
}

fn sites(schedule: &Schedule, sizes: &[usize]) -> Vec<Site> {
    let site = |(seed, &rows)| open(schedule, patients(rows, seed, 1.0, |_, it| it), None);
    (0..).zip(sizes).map(site).collect()
}

#[test]
fn no_sum_counts_rows_up_to_a_cap() {
    let schedule = table_job("", &format!("{LOGISTIC}\n[training]\nrounds = 2"), OPEN);
    let seen = numbers_seen(&schedule, sites(&schedule, &[3000, 4100, 437]), 3);
    let counts: Vec<f64> =
        seen.into_iter().filter(|it| (40.0..1e4).contains(it) && it.fract() == 0.0).collect();
    assert!(!counts.is_empty() && counts.iter().all(|&it| it == 7537.0), "{counts:?}");
}

#[test]
fn a_round_that_a_site_misses_does_not_count_its_rows() {
    let mut job = table_job("", &format!("{LOGISTIC}\n[training]\nrounds = 2"), OPEN).job().clone();
    job.sites.insert("d".into(), "d".into());
    job.training.min_sites = Some(3);
    let schedule = Schedule::federated(&job).unwrap();
    let seen = numbers_seen(&schedule, sites(&schedule, &[300, 410, 200, 437]), 3);
    assert!(seen.contains(&1347.0) && seen.iter().all(|it| (it - 910.0).abs() > 0.5), "{seen:?}");
}

#[test]
fn a_site_that_alone_has_test_rows_keeps_its_result_to_itself() {
    for model in [LOGISTIC, WISARD] {
        let schedule = table_job("", model, OPEN);
        let [training, test] = [8, 9].map(|seed| patients(100, seed, 1.0, |_, it| it));
        let mut sites = sites(&schedule, &[100, 100]);
        sites.push(open(&schedule, training, Some(test)));
        let (_, report) = train(&schedule, &mut sites).unwrap();
        assert_eq!((report.test, confusion(&sites[2].outcome().report).rows()), (None, 100));
    }
}

#[test]
fn noise_does_not_drag_the_joint_accuracy_down() {
    // Ten classes make ninety cells of mistakes, which here hold nothing but noise.
    let mut job = private_job("ranges = { a = [0, 9], b = [0, 9] }", WISARD, 4, 9000).job().clone();
    job.data.classes = (0..10).map(|class: u32| class.to_string()).collect();
    let part = |rows: u32| {
        let values = (0..2 * rows).map(|place| (place / 2 % 10) as f32).collect();
        Examples::labelled(Rows::new(2, values), (0..rows).map(|row| row % 10).collect())
    };
    let schedule = Schedule::federated(&job).unwrap();
    let mut sites = [(); 3].map(|()| open(&schedule, part(3000), Some(part(300))));
    let (_, report) = train(&schedule, &mut sites).unwrap();
    let joint = confusion(&report);
    let error =
        joint.accuracy().unwrap() - confusion(&sites[0].outcome().report).accuracy().unwrap();
    assert!(error.abs() < 3.0 * joint.margin() && joint.margin() < 0.035, "{error}");
}

#[test]
fn under_an_epsilon_no_sum_shows_whether_a_test_set_is_empty() {
    let schedule = private_job("ranges = { a = [50, 90], b = [0, 1] }", WISARD, 8, 900);
    let has_joint_test = |rows: Option<usize>| {
        let part = |rows| patients(rows, 1, 1.0, |_, it| it);
        let mut sites =
            [Some(900), Some(900), rows].map(|it| open(&schedule, part(300), it.map(part)));
        train(&schedule, &mut sites).unwrap().1.test.is_some()
    };
    assert_eq!([None, Some(0), Some(1)].map(has_joint_test), [false, true, true]);
}

#[test]
fn the_noise_of_its_peers_is_enough_against_a_site_even_without_colluders() {
    let privacy = "epsilon = 1\nexpected_rows = 900\ncolluders = 0";
    let schedule = table_job("ranges = { a = [50, 90], b = [0, 1] }", WISARD, privacy);
    for (place, step) in schedule.steps().iter().enumerate() {
        let (noise, exposure) = (schedule.noise(place).unwrap(), step.exposure.unwrap());
        let cost = (exposure.sensitivity / noise.deviation_over(2)).powi(2) / 2.0;
        assert!(cost <= noise.rho() * (1.0 + 1e-9), "{}", step.purpose);
    }
}
