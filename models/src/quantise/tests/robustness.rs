//! Wide codes, thin calibration, and rows unlike any that were seen.

use tacita_plan::card::Encoding;

use super::*;
use crate::float::formula::{Binary, Formula, Step, Unary};

/// The curve that applies `step` to its input.
fn formula(step: Step) -> Curve {
    Curve::Formula(Formula::new(vec![Step::Input, step]).unwrap())
}

fn deep(inputs: usize, hidden: usize, layers: usize) -> Builder {
    let mut builder = Builder::new(inputs, 3);
    let last = (0..layers).fold(0, |value, _| builder.layer(value, hidden, RELU));
    builder.ending(last, 4, Transform::Identity)
}

/// The largest error of each row's scores, unless it gets no answer.
pub fn errors(network: &Network, model: &Model, rows: &Rows) -> Vec<Option<f64>> {
    let error = |(row, answers): (&[f32], Result<Vec<Answer>, _>)| {
        let row = Rows::new(row.len(), row.into());
        agreements(network, model.card(), &row, &[answers.ok()?])[0].largest_error
    };
    rows.iter().zip(model.predict_each(rows, 0).unwrap()).map(error).collect()
}

fn moved(rows: &Rows, change: impl FnMut(f32) -> f32) -> Rows {
    Rows::new(rows.width(), rows.values().iter().copied().map(change).collect())
}

fn ranges(builder: &Builder, rows: &Rows) -> Vec<Range> {
    let model = from_rows(&builder.network, &builder.settings(Reveal::Label), rows, &wires);
    let Encoding::Uniform(ranges) = model.unwrap().card().encoding.clone() else { panic!() };
    ranges
}

#[test]
fn more_bits_are_never_worse_and_are_advised_only_where_they_help() {
    let mut builder = deep(16, 96, 5);
    let (calibration, rows) = (builder.rows(60), builder.rows(200));
    let outcomes = (7..=16).map(|bits| {
        let settings = Settings { bits: Some(bits), ..builder.settings(Reveal::Scores) };
        let tuned = tune(&builder.network, &settings, &calibration, &wires).unwrap();
        let errors = errors(&builder.network, &tuned.model, &rows).into_iter().flatten();
        assert!(errors.clone().count() >= 199);
        (errors.map(|error| error * error).sum::<f64>(), tuned.miss().map(|_| tuned.more_bits_help))
    });
    let outcomes: Vec<_> = outcomes.collect();
    assert!(outcomes.is_sorted_by(|fewer, more| more.0 <= fewer.0), "{outcomes:?}");
    let least = outcomes[9].0;
    let is_true =
        |&(error, advice): &(f64, Option<bool>)| advice.is_none_or(|it| it == (error > least));
    assert!(outcomes[0].1 == Some(true) && outcomes.iter().all(is_true), "{outcomes:?}");
    assert!(least < outcomes[1].0 / 300.0, "{outcomes:?}");
}

#[test]
fn a_missed_tolerance_is_an_error_unless_it_is_accepted() {
    // No table follows a curve that turns this often.
    let mut builder = Builder::new(1, 0);
    let fast = builder.push(Operation::Affine { input: 0, scale: vec![1000.0], offset: vec![0.0] });
    let value = builder.activate(fast, Activation::Curve(formula(Step::Unary(Unary::Sin, 0))));
    builder.head(value, Transform::Identity);
    let settings = builder.settings(Reveal::Label);
    let Err(Error::Inexact(fit)) = builder.compile(&settings) else { panic!("it compiled") };
    assert!(fit.error > 5.0 * fit.tolerance && fit.rows == 25, "{fit}");
    assert!(builder.compile(&Settings { accept_error: true, ..settings.clone() }).is_ok());
    assert!(builder.compile(&Settings { bits: Some(12), ..settings }).is_ok());
}

#[test]
fn an_unusual_row_gets_the_networks_answer_or_none() {
    let mut out_of_range = 0;
    for (calibration, price) in [(MIN_ROWS, 1), (MIN_ROWS, 1000), (300, 1000)] {
        let mut builder = deep(12, 24, 2);
        let (calibration, rows) = (builder.rows(calibration), builder.rows(200));
        let (network, settings) = (&builder.network, builder.settings(Reveal::Scores));
        let model = from_rows(network, &settings, &calibration, &|it| price * wires(it)).unwrap();
        // The rows' deviation is 1.15.
        for (scale, shift, fewest) in
            [(1.0, 0.0, 199), (1.0, 2.3, 180), (1.0, -4.6, 0), (9.0, 0.0, 0)]
        {
            let rows = moved(&rows, |value| scale * value + shift);
            let size = largest_value(network, &rows);
            let errors: Vec<f64> = errors(network, &model, &rows).into_iter().flatten().collect();
            assert!(errors.len() >= fewest, "{} rows at {scale} x + {shift}", errors.len());
            assert!(errors.iter().all(|&it| it < 0.004 * size), "{scale} x + {shift}: {errors:?}");
            let is_unusual = |row: &_| matches!(row, Err(EncodeError::Unusual { .. }));
            out_of_range +=
                model.predict_each(&rows, 0).unwrap().into_iter().filter(is_unusual).count();
        }
    }
    assert!(out_of_range > 20, "{out_of_range}");
}

#[test]
fn a_table_is_guarded_unless_its_curve_has_gone_flat() {
    let square = formula(Step::Binary(Binary::Mul, 0, 0));
    for (curve, is_guarded) in [(Curve::Tanh, false), (square, true)] {
        let mut builder = Builder::new(40, 0);
        let hidden = builder.layer(0, 6, Activation::Curve(curve));
        let mut builder = builder.ending(hidden, 3, Transform::Identity);
        let model = builder.compile(&builder.settings(Reveal::Scores)).unwrap();
        assert_eq!(model.card().plan.is_guarded(), is_guarded);
        let rows = moved(&builder.rows(100), |value| 18.0 * value.signum());
        let errors = errors(&builder.network, &model, &rows);
        assert_eq!(errors.contains(&None), is_guarded);
        let size = largest_value(&builder.network, &rows);
        assert!(errors.into_iter().flatten().all(|error| error < 0.004 * size));
    }
}

#[test]
fn the_ranges_do_not_depend_on_how_far_a_few_rows_go() {
    let mut builder = perceptron(4, Transform::Identity);
    let ordinary = builder.rows(200).into_values();
    let with_outliers = |value: f32| {
        let mut values = ordinary.clone();
        // The last column is 0 but for them.
        values.chunks_mut(6).for_each(|row| row[5] = 0.0);
        values[..4 * 6].fill(value);
        ranges(&builder, &Rows::new(6, values))
    };
    assert_eq!(with_outliers(2.5), with_outliers(9999.0));
    assert!(with_outliers(9999.0).iter().all(|range| range.high < 100.0));
}

#[test]
fn a_column_that_is_seldom_set_takes_its_range_from_its_weights() {
    let mut builder = Builder::new(6, 0);
    let scale = vec![1.0, 1.0, 1.0, 1.0, 1.0, 1e-3];
    let scaled = builder.push(Operation::Affine { input: 0, scale, offset: vec![0.0; 6] });
    let mut builder = builder.ending(scaled, 8, Transform::Identity);
    let mut values = builder.rows(50).into_values();
    values.chunks_mut(6).for_each(|row| row[5] = 0.0);
    values[5] = 5000.0;
    assert!(ranges(&builder, &Rows::new(6, values))[5].contains(5000.0));
}

#[test]
fn units_that_weight_decay_has_switched_off_starve_no_others() {
    let mut builder = deep(8, 20, 2);
    let Operation::Linear { weights, bias, .. } = &mut builder.network.nodes[2].operation else {
        panic!("the second layer is not dense")
    };
    weights.chunks_mut(20).flat_map(|of_input| &mut of_input[..8]).for_each(|it| *it *= 1e-13);
    bias[..8].fill(-0.1);
    let model = builder.compile(&builder.settings(Reveal::Scores)).unwrap();
    assert!(builder.agreements(&model)[0].largest_error.unwrap() < 0.02);
}

#[test]
fn a_curve_that_dips_is_not_taken_for_flat_there() {
    // Each channel's least sum is a little further past the bottom of SiLU's dip.
    let mut builder = Builder::new(1, 0);
    let bias: Vec<f32> = (0..200).map(|channel| -1.7 - 0.002 * channel as f32).collect();
    let (geometry, weights) = (Geometry::dense(1, bias.len()), vec![128.0; bias.len()]);
    let sums = builder.push(Operation::Linear { input: 0, geometry, weights, bias });
    let silu = vec![Step::Input, Step::Unary(Unary::Sigmoid, 0), Step::Binary(Binary::Mul, 0, 1)];
    let hidden =
        builder.activate(sums, Activation::Curve(Curve::Formula(Formula::new(silu).unwrap())));
    let builder = builder.ending(hidden, 4, Transform::Identity);
    let ranges = vec![Range { low: 0.0, high: 1.0 }];
    let settings = Settings { ranges, bits: Some(9), ..builder.settings(Reveal::Scores) };
    let rows = Rows::new(1, (0..=40).map(|row| row as f32 / 40.0).collect());
    let model = from_rows(&builder.network, &settings, &rows, &wires).unwrap();
    assert!(errors(&builder.network, &model, &rows).iter().all(Option::is_some));
}
