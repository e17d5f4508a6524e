use proptest::prelude::*;

use super::*;

fn ranking(rows: &[(f64, bool)]) -> Ranking {
    let mut bins: Vec<Bin> = Vec::new();
    let mut rows = rows.to_vec();
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    for &(logit, is_case) in &rows {
        if bins.last().is_none_or(|bin| bin.logit < logit) {
            bins.push(Bin { rows: [0.0; 2], logit });
        }
        bins.last_mut().unwrap().rows[usize::from(is_case)] += 1.0;
    }
    let errors = rows.iter().map(|&(logit, is_case)| (risk(logit) - f64::from(is_case)).powi(2));
    Ranking { bins, squared_errors: Some(errors.sum()) }
}

fn right(higher: f64, lower: f64) -> f64 {
    f64::from(higher > lower).midpoint(f64::from(higher >= lower))
}

fn mean_and_variance(values: &[f64]) -> (f64, f64) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (mean, values.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0))
}

proptest! {
    #[test]
    fn auroc_and_its_variance_are_delongs_over_all_pairs(
        controls in prop::collection::vec(-4..4, 2..30),
        cases in prop::collection::vec(-3..6, 2..30),
    ) {
        let [controls, cases] = [controls, cases].map(|it| Vec::from_iter(it.into_iter().map(f64::from)));
        let share = |pairs: Vec<f64>| mean_and_variance(&pairs).0;
        let of_cases: Vec<_> = cases.iter().map(|&x| share(controls.iter().map(|&y| right(x, y)).collect())).collect();
        let of_controls: Vec<_> = controls.iter().map(|&y| share(cases.iter().map(|&x| right(x, y)).collect())).collect();
        let ((area, first), (_, second)) = (mean_and_variance(&of_cases), mean_and_variance(&of_controls));
        let rows: Vec<_> = controls.iter().map(|&x| (x, false)).chain(cases.iter().map(|&x| (x, true))).collect();
        let found = ranking(&rows).auroc().unwrap();
        prop_assert!((found.0 - area).abs() < 1e-12);
        prop_assert!((found.1 - first / cases.len() as f64 - second / controls.len() as f64).abs() < 1e-12);
    }

    #[test]
    fn pairs_are_counted_as_one_by_one(rows in prop::collection::vec((0..6_u8, any::<bool>(), 0..5_u8), 0..40)) {
        let mut own = vec![[0.0; 2]; rows.len()];
        for (first, a) in rows.iter().enumerate() {
            for (second, b) in rows.iter().enumerate().filter(|(_, b)| a.1 && (a.0 < b.0 || a.0 == b.0 && !b.1)) {
                for row in [first, second] {
                    own[row] = [own[row][0] + right(a.2.into(), b.2.into()), own[row][1] + 1.0];
                }
            }
        }
        let total = |of: fn(f64, f64) -> f64| own.iter().map(|&[c, d]| of(c, d)).sum::<f64>();
        let expected = [|_, _| 1.0, |c, _| c, |_, d| d, |c, _| c * c, |c, d| c * d, |_, d| d * d].map(total);
        let mut pairs = Pairs::default();
        pairs.add(rows.iter().map(|&(time, event, score)| (time.into(), event, score.into())));
        prop_assert_eq!(pairs.totals(), expected);
    }
}

#[test]
fn the_calibration_slope_of_two_groups_is_their_log_odds_ratio() {
    let rows = [(-1.0, false, 30), (-1.0, true, 10), (3.0, false, 5), (3.0, true, 15)];
    let rows = rows.into_iter().flat_map(|(logit, is_case, count)| vec![(logit, is_case); count]);
    let (slope, variance) = calibration::slope(&ranking(&Vec::from_iter(rows))).unwrap();
    assert!((slope - 9f64.ln() / 4.0).abs() < 1e-9);
    assert!((16.0 * variance - (1.0 / 30.0 + 1.0 / 10.0 + 1.0 / 5.0 + 1.0 / 15.0)).abs() < 1e-7);
}

#[test]
fn what_too_few_rows_cannot_show_is_left_out() {
    let known = |rows: &[(f64, bool)]| {
        let estimates = Measures::default().with_ranking(ranking(rows)).estimates;
        estimates
            .into_iter()
            .map(|(measure, it)| (measure, it.interval.is_some()))
            .collect::<Vec<_>>()
    };
    let (brier, mean) = ((Measure::Brier, true), (Measure::MeanRisk, false));
    assert_eq!(known(&[]), []);
    assert_eq!(known(&[(1.0, true), (2.0, true)]), [brier, mean]);
    let parted = [(-1.0, false), (0.5, false), (1.0, true)];
    assert_eq!(known(&parted), [(Measure::Auroc, false), brier, mean]);
    let constant = [(0.3, false), (0.3, false), (0.3, true), (0.3, true)];
    assert_eq!(known(&constant), [(Measure::Auroc, true), brier, mean]);
}

#[test]
fn a_share_has_wilsons_interval_which_noise_widens() {
    // From statsmodels: `proportion_confint(8, 10, method="wilson")`.
    let [low, high] = Estimate::share([8.0, 2.0], 0.0).unwrap().interval.unwrap();
    assert!((low - 0.490_162).abs() < 1e-6 && (high - 0.943_318).abs() < 1e-6);
    let [lower, higher] = Estimate::share([8.0, 2.0], 1.0).unwrap().interval.unwrap();
    assert!(lower < low && higher > high);
    assert_eq!(Estimate::share([8.0, 2.0], 4.0), None);
}

#[test]
fn no_step_of_a_curve_stands_for_a_few_rows() {
    let rows: Vec<_> = (0..63).map(|row| (f64::from(row) / 10.0, row % 3 == 0)).collect();
    let Measures { roc, calibration, .. } = Measures::default().with_ranking(ranking(&rows));
    let rows_in =
        |step: &[[f64; 2]]| 42.0 * (step[1][0] - step[0][0]) + 21.0 * (step[1][1] - step[0][1]);
    assert!(roc.len() > 10 && roc.windows(2).all(|step| rows_in(step) > 4.99), "{roc:?}");
    assert_eq!(calibration.len(), 3);
}

#[test]
fn no_point_of_a_calibration_curve_has_a_few_events() {
    let shares = |every: u32| {
        let rows =
            Vec::from_iter((0..200).map(|row| (f64::from(row) / 50.0, row % every == every - 1)));
        let groups = Measures::default().with_ranking(ranking(&rows)).calibration;
        Vec::from_iter(groups.iter().map(|it| it.observed.value))
    };
    // Groups of twenty rows would have two events each.
    assert_eq!(shares(10), [0.1; 4]);
    assert!(shares(1).len() == 10 && shares(50).is_empty());
}
