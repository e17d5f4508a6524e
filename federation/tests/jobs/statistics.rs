//! Summaries and regressions.

use tacita_federation::Outcome;
use tacita_federation::findings::{Coefficient, Table};

use super::*;

const CLASSES: &str = "label = 'y'\nclasses = [0, 1]";
const TARGET: &str = "target = 'y'";
const TIMES: &str = "time = 't'\nevent = 'y'";
const RANGES: &str = "ranges = { a = [0, 120], b = [0, 1], y = [-20, 40] }";
const NOISE: &str = "epsilon = 8\nexpected_rows = 3000";

fn parse(data: &str, model: &str, privacy: &str) -> Result<Job, Error> {
    let text = format!(
        "name = 'test'\ncoordinator = 'k'\nsites = {{ a = 'a', b = 'b', c = 'c' }}
        [data]\nfeatures = ['a', 'b']\n{data}\n[model]\n{model}\n[privacy]\n{privacy}"
    );
    Job::parse(&text, Path::new(""))
}

/// Deals rows of the features and then the outcome's cells to three sites, in thirds. The
/// coordinator is restarted after every sum.
fn study(job: &Job, rows: &[Vec<f32>]) -> Result<Outcome, Error> {
    tested(job, rows, |_, _| None)
}

/// Likewise, with the test rows that `test` makes of a site's number and its training rows.
fn tested(
    job: &Job,
    rows: &[Vec<f32>],
    test: fn(usize, &Examples) -> Option<Examples>,
) -> Result<Outcome, Error> {
    let (schedule, width) = (Schedule::federated(job)?, job.schema().width());
    let site = |(number, rows): (usize, &[Vec<f32>])| {
        let (values, cells): (Vec<_>, Vec<_>) = rows.iter().map(|row| row.split_at(width)).unzip();
        let rows =
            Examples::with_outcomes(job, Rows::new(width, values.concat()), &cells.concat())?;
        let test = test(number, &rows);
        Site::new(&schedule, Input::rows(rows, test), None)
    };
    let mut sites =
        rows.chunks(rows.len().div_ceil(3)).enumerate().map(site).collect::<Result<Vec<_>, _>>()?;
    let mut coordinator = Coordinator::new(&schedule, None)?;
    while let Some(request) = coordinator.request() {
        coordinator.absorb(&plain_sum(&mut sites, &request)?, 3)?;
        coordinator = Coordinator::new(&schedule, Some(&coordinator.save()))?;
    }
    coordinator.outcome()
}

fn exact(data: &str, model: &str, rows: &[Vec<f32>]) -> Result<Outcome, Error> {
    study(&parse(data, model, OPEN)?, rows)
}

fn coefficients(outcome: &Outcome) -> &[Coefficient] {
    &outcome.report.statistics.fit.as_ref().unwrap().coefficients
}

/// Rows that any language can make again: an age, a flag, a time with ties, a count and a class.
fn arithmetic(row: u32) -> [f32; 5] {
    let (age, flag) = (40 + row * 7 % 41, u32::from(row.is_multiple_of(3)));
    let (time, count) = (1 + row * 11 % 23 + (80 - age) / 8, row * 5 % 7 / 2 + flag + age / 70);
    [age, flag, time, count, u32::from(row * 13 % 50 + 10 * flag + age > 90)].map(|it| it as f32)
}

fn columns(places: &[usize]) -> Vec<Vec<f32>> {
    (0..90).map(|row| places.iter().map(|&place| arithmetic(row)[place]).collect()).collect()
}

/// The expected estimates and standard errors of `a` and `b` are statsmodels' and lifelines'.
#[test]
fn estimates_are_those_of_the_pooled_rows() {
    let cases = [
        ("logistic", CLASSES, &[0, 1, 4][..], [[0.10395558, 0.02413963], [1.14511200, 0.55158407]]),
        ("linear", TARGET, &[0, 1, 3][..], [[0.02225161, 0.00976158], [0.84971730, 0.24749488]]),
        ("poisson", TARGET, &[0, 1, 3][..], [[0.01203567, 0.00655788], [0.43231475, 0.15696749]]),
        ("cox", TIMES, &[0, 1, 2, 4][..], [[0.07103576, 0.01681620], [0.65763339, 0.36126037]]),
    ];
    for (kind, data, places, expected) in cases {
        let outcome = exact(data, &format!("kind = '{kind}'"), &columns(places)).unwrap();
        let found = coefficients(&outcome).iter().filter(|it| it.term != "intercept");
        for (found, [estimate, error]) in found.zip(expected) {
            let miss = (found.estimate - estimate).abs() + (found.standard_error - error).abs();
            assert!(miss < 1e-4 * error, "{kind}: {found:?}");
        }
    }
}

#[test]
fn a_model_follows_its_formula_down_to_the_rarest_risks() {
    let outcome =
        exact(CLASSES, "kind = 'logistic'\nreveal = 'scores'", &columns(&[0, 1, 4])).unwrap();
    let [intercept, a, b] = [0, 1, 2].map(|term| coefficients(&outcome)[term].estimate);
    let asked: Vec<f32> =
        (-100..200).flat_map(|age| [age as f32 + 0.37, (age & 1) as f32]).collect();
    let answers = outcome.model().unwrap().predict(&Rows::new(2, asked.clone()), 0).unwrap();
    for (row, answers) in asked.chunks(2).zip(answers) {
        let Answer::Class { scores, .. } = &answers[0] else { panic!("no class") };
        let odds = (intercept + a * f64::from(row[0]) + b * f64::from(row[1])).exp();
        assert!((scores[1] * (1.0 + odds) / odds - 1.0).abs() < 1e-3, "{row:?}: {scores:?}");
    }
}

#[test]
fn rows_with_gaps_are_left_out_and_counted_or_filled() {
    let whole = columns(&[0, 1, 3]);
    let gaps = [vec![vec![f32::NAN, 1.0, 9.0]; 6], vec![vec![50.0, 0.0, f32::NAN]; 7]].concat();
    let all = [&whole[..], &gaps].concat();
    let [expected, found] =
        [&whole, &all].map(|rows| exact(TARGET, "kind = 'linear'", rows).unwrap());
    assert!((coefficients(&found)[1].estimate - coefficients(&expected)[1].estimate).abs() < 1e-12);
    let statistics = found.report.statistics;
    let (fit, table) = (statistics.fit.unwrap(), statistics.table.unwrap());
    assert_eq!([fit.rows, fit.left_out, table.without_outcome], [90, 6, 7].map(Some));

    let filled = exact(TARGET, "kind = 'linear'\ngaps = 'mean'", &all).unwrap();
    assert_eq!(filled.report.statistics.fit.as_ref().unwrap().rows, Some(96));
    let gap = Rows::new(2, vec![f32::NAN, 1.0]);
    assert_eq!(
        [&filled, &expected].map(|it| it.model().unwrap().predict(&gap, 0).is_ok()),
        [true, false]
    );
}

#[test]
fn separation_and_collinearity_are_named_and_a_ridge_mends_them() {
    type Edit = fn(&mut [f32]);
    let cases: [(Edit, &str); 3] = [
        (
            |row| row[2] = f32::from(row[0] > 60.0),
            "separation: some rows' outcomes follow perfectly from \"a\"",
        ),
        (|row| row[2] = row[2].max(row[1]), "follow perfectly from \"b\", so"),
        (|row| row[1] = row[0] / 3.0 + 0.1, "collinearity: \"b\" follows from \"a\""),
    ];
    for (edit, expected) in cases {
        let mut rows = columns(&[0, 1, 4]);
        rows.iter_mut().for_each(|row| edit(row));
        let error = exact(CLASSES, "kind = 'logistic'", &rows).err().unwrap();
        assert!(error.is_bad_input() && error.to_string().contains(expected), "{error}");
        exact(CLASSES, "kind = 'logistic'\nridge = 1", &rows).unwrap();
    }
    let mut rows = columns(&[0, 1, 2, 4]);
    rows.iter_mut().enumerate().for_each(|(number, row)| row[1] = f32::from(number < 30));
    let error = exact(TIMES, "kind = 'cox'", &rows).err().unwrap().to_string();
    assert!(error.contains("\"b\" is the same in all of a site's rows"), "{error}");
}

#[test]
fn categories_are_set_against_their_reference() {
    let flagged = |row: Vec<f32>| vec![row[0], 1.0 - row[1], row[1], row[2]];
    let rows: Vec<_> = columns(&[0, 1, 3]).into_iter().map(flagged).collect();
    let data = format!("{TARGET}\ncategories.b = ['no', 'yes']");
    let [first, other] = ["", "reference.b = 'yes'"].map(|reference| {
        coefficients(&exact(&data, &format!("kind = 'poisson'\n{reference}"), &rows).unwrap())[2]
            .clone()
    });
    assert_eq!([first.term, other.term], ["b=yes", "b=no"]);
    assert!((first.estimate + other.estimate).abs() < 1e-7);
}

fn summary(edit: impl Fn(usize, &mut [f32])) -> Table {
    let mut rows = columns(&[0, 1, 4]);
    rows.iter_mut().enumerate().for_each(|(number, row)| edit(number, row));
    exact(CLASSES, "kind = 'summary'", &rows).unwrap().report.statistics.table.unwrap()
}

#[test]
fn a_summary_has_exact_quartiles_by_outcome() {
    let table = summary(|number, row| {
        (row[0], row[2]) = (100.0 + number as f32 / 10.0, f32::from(number >= 50))
    });
    assert_eq!(table.groups[0].columns[0].quartiles, [101.225, 102.45, 103.675].map(Some));
    assert_eq!((table.groups[1].rows, table.all.columns[0].missing), (Some(40), Some(0)));
}

#[test]
fn a_few_rows_show_neither_in_a_count_nor_in_what_follows_from_others() {
    let gaps = summary(|number, row| row[0] = if number < 3 { f32::NAN } else { row[0] });
    let flags = summary(|number, row| row[1] = f32::from(number < 3));
    for (gaps, flags) in gaps.groups.iter().zip(&flags.groups).chain([(&gaps.all, &flags.all)]) {
        let (gaps, flags) = (&gaps.columns[0], &flags.columns[1]);
        assert_eq!((gaps.present, gaps.missing, gaps.mean.is_some()), (None, None, true));
        assert_eq!((flags.mean, flags.deviation, flags.present.is_some()), (None, None, true));
    }
    let rare = summary(|number, row| row[2] = f32::from(number < 3));
    assert!(rare.groups.iter().all(|it| it.rows.is_none() && it.columns[0].mean.is_none()));
    assert_eq!(rare.all.rows, Some(90));
}

#[test]
fn a_curve_is_kaplan_and_meiers_and_has_no_step_of_a_few_events() {
    let fates = [(1.0, 1.0, 10), (1.0, 0.0, 20), (2.0, 1.0, 2), (3.0, 1.0, 5), (4.0, 0.0, 53)];
    let rows: Vec<_> = fates
        .into_iter()
        .flat_map(|(time, event, rows)| vec![vec![1.0, 1.0, time, event]; rows])
        .collect();
    let outcome = exact(TIMES, "kind = 'summary'\ntimes = [1, 2, 3]", &rows).unwrap();
    let points = &outcome.report.statistics.survival.as_ref().unwrap().curves[0].points;
    assert_eq!(
        points.iter().map(|it| (it.time, it.at_risk)).collect::<Vec<_>>(),
        [(1.0, Some(90)), (3.0, Some(60))],
        "90 and 58 rows have these times or later ones"
    );
    // 80/90, and that times 53/60, to 0.02: one event takes 0.010 and then 0.014.
    assert_eq!([points[0].survival, points[1].survival], [0.88, 0.78]);
}

#[test]
fn a_curve_stays_level_where_few_rows_are_left_and_none_has_an_event() {
    let fates = [(1.0, 1.0, 130), (2.0, 0.0, 864), (4.0, 0.0, 6)];
    let rows = fates.map(|(time, event, rows)| vec![vec![1.0, 1.0, time, event]; rows]).concat();
    let outcome = exact(TIMES, "kind = 'summary'\ntimes = [1, 2, 3]", &rows).unwrap();
    let points = &outcome.report.statistics.survival.as_ref().unwrap().curves[0].points;
    assert_eq!(Vec::from_iter(points.iter().map(|it| it.survival)), [0.87; 3]);
}

#[test]
fn a_curve_does_not_count_a_group_whose_size_is_hidden() {
    let row = |number: usize| {
        let flag = if number < 2 { f32::NAN } else { f32::from(number < 40) };
        vec![1.0, flag, 1.0 - flag, (1 + number % 2) as f32, f32::from(number.is_multiple_of(2))]
    };
    let (data, rows) =
        (format!("{TIMES}\ncategories.b = [0, 1]"), Vec::from_iter((0..90).map(row)));
    let statistics =
        exact(&data, "kind = 'summary'\ntimes = [1]", &rows).unwrap().report.statistics;
    assert_eq!(statistics.table.unwrap().all.columns[1].categories, [None, Some(50)]);
    let curves = statistics.survival.unwrap().curves;
    assert_eq!([0, 1].map(|group| curves[group].points[0].at_risk), [None, Some(50)]);
}

#[test]
fn no_figure_of_a_column_tells_how_few_gaps_it_has() {
    let figures = [1, 2, 3, 4].map(|gaps| {
        let value = |number: usize| 40.0 + (number % 10 * 3) as f32;
        let is_gap = |number: usize| [4, 5, 14, 15][..gaps].contains(&number);
        let table =
            summary(|number, row| row[0] = if is_gap(number) { f32::NAN } else { value(number) });
        let quartiles = table.all.columns[0].quartiles.map(Option::unwrap);
        assert!(quartiles.iter().all(|&it| (0..10).any(|number| it == value(number))));
        (table.all.columns[0].mean, table.all.columns[0].deviation)
    });
    assert!(figures.iter().all(|it| it.0 == Some(53.5) && [8.5, 9.0].contains(&it.1.unwrap())));

    // Neighbouring ranks differ here, so interpolation would show.
    let table = summary(|number, row| row[0] = if number < 2 { f32::NAN } else { number as f32 });
    assert_eq!(table.all.columns[0].quartiles, [24.0, 46.0, 67.0].map(Some));
}

#[test]
fn a_fit_tells_no_count_of_gaps_that_table_1_hides() {
    let reaches = [1, 2, 3, 4].map(|gaps| {
        let mut rows = columns(&[0, 1, 3]);
        rows[..10].iter_mut().for_each(|row| row[0] = f32::NAN);
        rows[10..][..gaps].iter_mut().for_each(|row| row[1] = f32::NAN);
        let fit = exact(TARGET, "kind = 'linear'", &rows).unwrap().report.statistics.fit.unwrap();
        assert_eq!((fit.rows, fit.left_out), (None, None));
        let Coefficient { estimate, standard_error, high, .. } = fit.coefficients[1];
        (high - estimate) / standard_error
    });
    assert!(reaches.iter().all(|it| (it - reaches[0]).abs() < 1e-9), "{reaches:?}");
}

#[test]
fn noisy_estimates_are_near_the_exact_ones_and_less_certain() {
    let rows: Vec<_> = (0..3000).map(arithmetic).collect();
    let of_classes = format!("{CLASSES}\nranges = {{ a = [0, 120], b = [0, 1] }}");
    let of_numbers = format!("{TARGET}\n{RANGES}");
    for (kind, data, outcome) in
        [("logistic", &of_classes, 4), ("linear", &of_numbers, 3), ("poisson", &of_numbers, 3)]
    {
        let rows: Vec<_> = rows.iter().map(|row| vec![row[0], row[1], row[outcome]]).collect();
        let [exact, noisy] = [OPEN, NOISE].map(|privacy| {
            study(
                &parse(data, &format!("kind = '{kind}'\nsummary = true"), privacy).unwrap(),
                &rows,
            )
            .unwrap()
        });
        assert!(noisy.report.epsilon_spent.is_some_and(|spent| spent <= 8.0));
        for (exact, noisy) in coefficients(&exact).iter().zip(coefficients(&noisy)) {
            assert!((noisy.estimate - exact.estimate).abs() < 6.0 * noisy.standard_error, "{kind}");
            let widening = noisy.standard_error / exact.standard_error;
            assert!((0.9..5.0).contains(&widening), "{kind}: {widening}");
        }
    }
}

#[test]
fn a_sites_only_test_row_does_not_decide_whether_there_is_a_noisy_test() {
    let job = parse(&format!("{TARGET}\n{RANGES}"), "kind = 'linear'", NOISE).unwrap();
    let rows: Vec<_> = (0..3000).map(arithmetic).map(|it| vec![it[0], it[1], it[3]]).collect();
    let outcome = tested(&job, &rows, |site, rows| Some(rows.select(|_| site > 0))).unwrap();
    assert!(outcome.report.test.is_some());
}

#[test]
fn jobs_that_cannot_be_meant_are_refused() {
    let cases = [
        (TIMES, "kind = 'cox'", NOISE, "Cox regression takes no epsilon"),
        (TARGET, "kind = 'cox'", OPEN, "needs data.time with data.event"),
        (TARGET, "kind = 'linear'", NOISE, "data.ranges for [\"a\", \"b\", \"y\"]"),
        (TARGET, "kind = 'linear'\nreference.b = 1", OPEN, "does not list \"1\""),
        (TIMES, "kind = 'cox'\ngroup = 'a'", OPEN, "model.group must name"),
        (TIMES, "kind = 'cox'\ntimes = [2, 1]", OPEN, "must rise"),
        (CLASSES, "kind = 'wisard'\nridge = 1", OPEN, "applies only to regressions"),
    ];
    for (data, model, privacy, expected) in cases {
        let error = parse(data, model, privacy).err().unwrap().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let error = exact(TIMES, "kind = 'cox'", &columns(&[0, 1, 2, 3])).err().unwrap().to_string();
    assert!(error.contains("column \"y\": 2 is neither 1"), "{error}");
}

#[test]
fn no_estimate_rests_on_a_few_rows() {
    let hidden = |data: &str, model: &str, cells: fn(usize) -> Vec<f32>| {
        let row =
            |(number, row): (usize, Vec<f32>)| [&row[..1], &cells(number), &row[1..]].concat();
        let rows: Vec<_> = columns(&[0, 3]).into_iter().enumerate().map(row).collect();
        let job = parse(&format!("{TARGET}\n{data}"), &format!("kind = 'linear'\n{model}"), OPEN)
            .unwrap();
        let results = study(&job, &rows).unwrap().results(&Schedule::federated(&job).unwrap());
        let terms = results["coefficients"].as_array().unwrap();
        assert_eq!(terms[1]["term"], "a");
        Vec::from_iter(terms.iter().map(|it| it["estimate"].is_null()))
    };
    let three = |number: usize| {
        [number > 40, (1..=40).contains(&number), number == 0].map(f32::from).to_vec()
    };
    let data = "categories.b = ['A', 'B', 'C']";
    assert_eq!(hidden(data, "", three), [true, false, true, true]);
    let four = |number: usize| {
        [45..90, 15..45, 1..15, 0..1].map(|rows| f32::from(rows.contains(&number))).to_vec()
    };
    assert_eq!(
        hidden("categories.b = ['A', 'B', 'C', 'D']", "", four),
        [true, false, false, true, true]
    );
    assert_eq!(hidden(data, "reference.b = 'C'", three), [true, false, true, true]);
    assert_eq!(hidden("", "", |number| vec![f32::from(number < 4)]), [true, false, true]);
    assert_eq!(hidden("", "", |number| vec![f32::from(number < 5)]), [false; 3]);

    let mut rows = columns(&[0, 1, 4]);
    rows.iter_mut().enumerate().for_each(|(number, row)| row[2] = f32::from(number < 4));
    assert!(coefficients(&exact(CLASSES, "kind = 'logistic'", &rows).unwrap()).is_empty());
}

#[test]
fn separation_in_a_fold_is_named_and_gives_no_slope() {
    let mut rows = columns(&[0, 1, 4]);
    let only = rows.iter().position(|row| row[2] == 1.0).unwrap();
    for (number, row) in rows.iter_mut().enumerate() {
        row[1] = f32::from(number == only || (row[2] == 0.0 && number < 30));
    }
    let report = exact(CLASSES, "kind = 'logistic'\n[training]\nfolds = 5", &rows).unwrap().report;
    let [flaw] = &report.flawed_folds[..] else { panic!("{:?}", report.flawed_folds) };
    assert!(flaw.contains("of 5: separation") && flaw.contains("\"b\""), "{flaw}");
    let measures = report.folds.unwrap().to_json();
    assert!(measures.contains_key("auroc") && !measures.contains_key("calibration_slope"));
}

#[test]
fn a_noisy_table_shows_its_noise_and_no_median_of_a_flag() {
    let job = parse(&format!("{TARGET}\n{RANGES}"), "kind = 'summary'", NOISE).unwrap();
    let rows: Vec<_> = (0..3000).map(arithmetic).map(|it| vec![it[0], it[1], it[3]]).collect();
    let statistics = study(&job, &rows).unwrap().report.statistics;
    let lines = statistics.lines(&job);
    assert!(lines[1..3].iter().all(|line| line.contains('±')), "{lines:?}");
    assert!(lines.concat().contains("too few to tell"), "{lines:?}");
    let columns = statistics.table.unwrap().all.columns;
    assert_eq!([0, 1].map(|at| columns[at].quartiles[1].is_some()), [true, false]);
}

#[test]
fn exact_statistics_refuse_a_value_outside_its_range() {
    let screen = |privacy, a: f32, y: f32| {
        let job = parse(&format!("{TARGET}\n{RANGES}"), "kind = 'linear'", privacy).unwrap();
        let rows = Rows::new(2, vec![50.0, 0.0, 60.0, 1.0, a, 1.0]);
        let examples = Examples::with_outcomes(&job, rows, &[1.0, 2.0, y]).unwrap();
        examples.screen(&job).map_err(|error| error.to_string())
    };
    assert!(screen(OPEN, 9999.0, 3.0).unwrap_err().starts_with("column \"a\": 1 of its 3"));
    assert!(screen(OPEN, 70.0, 99.0).unwrap_err().starts_with("column \"y\": 1 of its 3"));
    assert!(screen(OPEN, 70.0, 3.0).is_ok() && screen(NOISE, 9999.0, 3.0).is_ok());
}

#[test]
fn a_column_that_single_precision_blurs_is_refused() {
    let cases = [
        (20_240_101.0, 1.0, true),
        (1.7e9, 50.0, true),
        (1.7e9, 1.0, true),
        (202_401.0, 1.0, false),
        (0.1, 0.0, false),
    ];
    for (first, step, is_refused) in cases {
        let rows =
            Vec::from_iter((0..90).map(|row| vec![first + step * (row % 5) as f32, 1.0, 2.0]));
        let error = exact(TARGET, "kind = 'summary'", &rows).err().map(|it| it.to_string());
        assert_eq!(error.is_some(), is_refused, "{first}");
        assert!(error.is_none_or(|it| it.starts_with("column \"a\": its values are so large")));
    }
}

#[test]
fn two_dates_that_differ_by_days_are_refused_however_many_years_they_span() {
    let row = |row: u32| {
        let [_, _, days, count, _] = arithmetic(row);
        let admitted = (20_100_101 + row % 13 * 10_000) as f32;
        vec![admitted, admitted + days, count]
    };
    let rows = Vec::from_iter((0..90).map(row));
    assert!(exact(TARGET, "kind = 'summary'", &rows).is_ok());
    let error = exact(TARGET, "kind = 'linear'", &rows).err().unwrap().to_string();
    assert!(error.starts_with("column \"a\": its values are so large"), "{error}");
}

#[test]
fn a_plot_draws_no_level_stretch_over_hidden_points() {
    let fates = [(1.0, 1.0, 10), (2.0, 1.0, 2), (3.0, 1.0, 28), (4.0, 0.0, 50)];
    let rows = fates.map(|(time, event, rows)| vec![vec![1.0, 1.0, time, event]; rows]).concat();
    let job = parse(TIMES, "kind = 'summary'\ntimes = [1, 2, 3]", OPEN).unwrap();
    let page = study(&job, &rows).unwrap().to_html(&Schedule::federated(&job).unwrap());
    let line = page.split("class=\"line\" d=\"M").nth(1).unwrap().split(['L', '"']).nth(1).unwrap();
    let heights = Vec::from_iter(line.split_whitespace().map(|it| it.split_once(',').unwrap().1));
    assert!(heights.len() == 3 && heights.windows(2).all(|two| two[0] != two[1]), "{line}");
    assert_eq!(page.matches("<circle").count(), 3);
}

#[test]
fn folds_tell_no_count_of_gaps_that_table_1_hides() {
    let rows_of_folds = |gaps: usize| {
        let mut rows = columns(&[0, 1, 3]);
        rows[..10].iter_mut().for_each(|row| row[0] = f32::NAN);
        rows[10..][..gaps].iter_mut().for_each(|row| row[1] = f32::NAN);
        let report = exact(TARGET, "kind = 'linear'\n[training]\nfolds = 2", &rows).unwrap().report;
        report.folds.map(|it| (it.rows, it.unanswered)).unwrap()
    };
    assert_eq!([2, 5].map(rows_of_folds), [(None, 0), (Some(75), 15)]);
}
