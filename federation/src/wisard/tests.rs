use std::path::Path;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tacita_data::Rows;
use tacita_plan::Model;
use tacita_plan::card::Encoding;

use super::*;
use crate::{
    Bulk, Coordinator, Error, Examples, Outcome, Request, Schedule, SecretRng, Site, Words,
    plain_sum, train,
};

const TABLE: &str = "label = 'y'\nfeatures = ['a', 'b', 'c']\nclasses = ['no', 'yes']";
const IMAGE: &str = "image = [1, 1, 3]\nclasses = ['no', 'yes']";
const PRIVATE: &str = "[privacy]\nepsilon = 4\nexpected_rows = 2000";

fn job(data: &str, model: &str) -> Result<Job> {
    let roster = "coordinator = 'k'\nsites = { a = 'a', b = 'b', c = 'c' }";
    let privacy = if model.contains("[privacy]") { "" } else { "[privacy]\nepsilon = 'none'" };
    let text = format!(
        "name = 't'\n{roster}\n[data]\n{data}\n[model]\nkind = 'wisard'\n{model}\n{privacy}"
    );
    Job::parse(&text, Path::new(""))
}

/// The class shows in whether the first value exceeds the second.
fn rows(count: usize, seed: u64, scale: impl Fn(f32) -> f32) -> Vec<([f32; 3], u32)> {
    let mut random = StdRng::seed_from_u64(seed);
    let row = |_| {
        let values: [f32; 3] = random.random();
        (values.map(&scale), u32::from(values[0] > values[1]))
    };
    (0..count).map(row).collect()
}

fn examples(rows: &[([f32; 3], u32)]) -> Examples {
    let labels = rows.iter().map(|row| row.1).collect();
    Examples::labelled(Rows::new(3, rows.iter().flat_map(|row| row.0).collect()), labels)
}

fn site(schedule: &Schedule, rows: &[([f32; 3], u32)]) -> Site {
    Site::new(schedule, Input::rows(examples(rows), None), None).unwrap()
}

fn pooled(job: &Job, rows: &[([f32; 3], u32)]) -> Result<Model> {
    let schedule = Schedule::alone(job)?;
    Ok(train(&schedule, &mut [site(&schedule, rows)], |_| {})?.model().unwrap().clone())
}

/// The coordinator is restarted from its saved state before every step.
fn federated(job: &Job, parts: [&[([f32; 3], u32)]; 3]) -> Model {
    let schedule = Schedule::federated(job).unwrap();
    let mut sites = parts.map(|part| site(&schedule, part));
    let mut coordinator = Coordinator::new(&schedule, None).unwrap();
    while let Some(request) = coordinator.request() {
        coordinator = Coordinator::new(&schedule, Some(&coordinator.save())).unwrap();
        assert_eq!(coordinator.request().unwrap().digest(), request.digest());
        coordinator.absorb(&plain_sum(&mut sites, &request).unwrap(), 3).unwrap();
    }
    coordinator.outcome().unwrap().model().unwrap().clone()
}

/// Without noise.
fn term(job: &Job, rows: &[([f32; 3], u32)], request: &Request) -> Result<Words> {
    let mut member = WisardMember::new(Training::new(job.clone().into())?.into(), examples(rows))?;
    member.answer(request, &mut SecretRng::seed_from_u64(0), &mut Outcome::default())
}

fn accuracy(model: &Model, rows: &[([f32; 3], u32)]) -> f64 {
    let answers = model.predict(&examples(rows).rows, 0).unwrap();
    let right = answers.iter().zip(rows).filter(|(a, row)| a[0].label() == Some(row.1 as usize));
    right.count() as f64 / rows.len() as f64
}

#[track_caller]
fn assert_same(a: &Model, b: &Model) {
    let version = a.card().version;
    assert_eq!(**a.card(), tacita_plan::CardFields { version, ..b.card().to_fields() });
    assert!(a.parameters()[0].tables == b.parameters()[0].tables);
}

#[test]
fn any_split_gives_the_pooled_model() {
    for (data, model) in [(TABLE, ""), (IMAGE, "hashes = 2"), (IMAGE, "encoding = 'rank'")] {
        let job = job(data, model).unwrap();
        let mut rows = rows(300, 1, |x| 7.0 + x / 3.0);
        rows.iter_mut().step_by(9).filter(|_| data == TABLE).for_each(|row| row.0[2] = f32::NAN);
        let whole = pooled(&job, &rows).unwrap();
        rows.shuffle(&mut StdRng::seed_from_u64(2));
        rows.sort_by_key(|row| row.1);
        assert_same(&whole, &federated(&job, [&rows[..1], &rows[1..100], &rows[100..]]));
        assert_same(&whole, &Counts::train(&job, &examples(&rows), None).unwrap().0);
    }
}

#[test]
fn thresholds_find_features_of_any_scale_despite_outliers() {
    let scales: [fn(f32) -> f32; 5] =
        [|x| x * 1e-20, |x| 7.35 + x / 10.0, |x| -3e30 * x, |x| x - 0.5, |x| 1990.0 + 30.0 * x];
    for (case, scale) in scales.into_iter().enumerate() {
        let mut training = rows(600, 1, scale);
        training[0].0 = [f32::MAX, f32::MIN, 1e9];
        let model = pooled(&job(TABLE, "").unwrap(), &training).unwrap();
        let accuracy = accuracy(&model, &rows(400, 2, scale));
        assert!(accuracy > 0.88, "case {case}: {accuracy}");
    }
}

#[test]
fn a_rare_flag_gets_one_threshold_and_a_constant_none() {
    let mut rows = rows(500, 1, |x| x);
    rows.iter_mut()
        .zip(0..)
        .for_each(|(row, n)| row.0[1..].copy_from_slice(&[f32::from(n < 5), 0.0]));
    let model = pooled(&job(TABLE, "").unwrap(), &rows).unwrap();
    let Encoding::Levels(levels) = &model.card().encoding else { unreachable!() };
    assert_eq!(levels.iter().map(|it| it.thresholds.len()).collect::<Vec<_>>(), [15, 1, 0]);
    assert_eq!(model.card().fill_ins[1..], [Some(0.0); 2]);
    assert!(model.predict(&Rows::new(3, vec![0.5, 0.0, 233.0]), 0).is_ok());
    let refusal = model.predict(&Rows::new(3, vec![1e9, 0.0, 0.0]), 0).unwrap_err();
    assert!(refusal.to_string().contains("row 1, column \"a\""), "{refusal}");
}

#[test]
fn a_large_class_does_not_swallow_a_small_one() {
    let all = rows(8000, 1, |x| x);
    let skewed: Vec<_> =
        (0..).zip(all).filter(|(n, row)| row.1 == 0 || *n < 80).map(|it| it.1).collect();
    let test = rows(500, 2, |x| x);
    let accuracy = |keys| accuracy(&pooled(&job(TABLE, keys).unwrap(), &skewed).unwrap(), &test);
    assert!(accuracy("") > 0.85 && accuracy("") > accuracy("balance = false") + 0.05);
}

#[test]
fn added_counts_equal_training_at_once() {
    let job = job(IMAGE, "thresholds = [0.25, 0.5, 0.75]").unwrap();
    let mut rows = rows(200, 1, |x| x);
    rows[100..].iter_mut().for_each(|row| row.1 = 0);
    let mut file = Counts::train(&job, &examples(&rows[..100]), None).unwrap().1.to_bytes();
    let add = |job, file: &[u8]| {
        Counts::train(job, &examples(&rows[100..]), Some(Counts::from_bytes(file)?))
    };
    let (model, counts) = add(&job, &file).unwrap();
    assert_same(&model, &pooled(&job, &rows).unwrap());
    assert_eq!(counts.rows(), 200);

    let other = self::job(IMAGE, "thresholds = [0.2, 0.5, 0.75]").unwrap();
    assert!(matches!(add(&other, &file), Err(Error::Data(why)) if why.contains("other features")));
    file[99] ^= 1;
    assert!(matches!(add(&job, &file), Err(Error::Data(why)) if why.contains("damaged")));
}

#[test]
fn a_threshold_moves_labels_alike_whether_or_not_votes_are_revealed() {
    let (training, test) = (rows(300, 1, |x| x), examples(&rows(300, 2, |x| x)));
    let labels = |keys: String| {
        let answers =
            pooled(&job(TABLE, &keys).unwrap(), &training).unwrap().predict(&test.rows, 0);
        answers.unwrap().iter().map(|answers| answers[0].label().unwrap()).collect::<Vec<_>>()
    };
    let positives = [0.1, 0.5, 0.9].map(|threshold| {
        let hidden = labels(format!("threshold = {threshold}"));
        assert_eq!(hidden, labels(format!("threshold = {threshold}\nreveal = 'scores'")));
        hidden.iter().sum::<usize>()
    });
    assert!(positives.is_sorted_by(|more, fewer| more > fewer), "{positives:?}");
}

#[test]
fn it_learns_through_noise() {
    let data = format!("{TABLE}\nranges = {{ a = [0, 2], b = [0, 2], c = [-9, 9] }}");
    let rows = rows(3000, 1, |x| x);
    let model =
        federated(&job(&data, PRIVATE).unwrap(), [&rows[..500], &rows[500..900], &rows[900..2000]]);
    assert!(accuracy(&model, &rows[2000..]) > 0.75);
}

#[test]
fn no_row_moves_a_term_by_more_than_its_stated_sensitivity() {
    let table = format!("{TABLE}\nranges = {{ a = [0, 1], b = [0, 1], c = [0, 1] }}");
    for data in [&table, IMAGE] {
        let job = job(data, &format!("hashes = 2\n{PRIVATE}")).unwrap();
        let schedule = Schedule::alone(&job).unwrap();
        let mut coordinator = Coordinator::new(&schedule, None).unwrap();
        let counted = &Training::new(job.clone().into()).unwrap().steps();
        for step in counted {
            let request = coordinator.request().unwrap();
            assert!(request.detail.len() <= step.max_request_bytes);
            // Terms add up row by row, so one row's term is the difference that it makes.
            let term = term(&job, &[([1e30; 3], 1)], &request).unwrap();
            let squares: u64 = match &term {
                Words::U32(words) => words.iter().map(|&word| u64::from(word).pow(2)).sum(),
                Words::U64(words) => words.iter().map(|word| word.pow(2)).sum(),
            };
            let (moved, stated) = ((squares as f64).sqrt(), step.exposure.unwrap().sensitivity);
            assert!(request.step == 0 || moved == stated, "{}", step.purpose);
            if Some(step) != counted.last() {
                coordinator.absorb(&term, 1).unwrap();
            }
        }
    }
}

#[test]
fn a_site_refuses_more_rams_than_the_job_has() {
    let (job, rows) = (job(IMAGE, "thresholds = [0.5]").unwrap(), rows(10, 1, |x| x));
    let schedule = Schedule::alone(&job).unwrap();
    let mut coordinator = Coordinator::new(&schedule, None).unwrap();
    coordinator.absorb(&term(&job, &rows, &Request::empty(0)).unwrap(), 1).unwrap();
    coordinator.absorb(&Words::U64(vec![5, 5]), 1).unwrap();
    let mut layout: Layout = coordinator.request().unwrap().parse_detail().unwrap();
    let term = |layout: &Layout| term(&job, &rows, &Request::new(2, Bulk::default(), layout));
    assert!(term(&layout).is_ok());
    layout.wisard.taps.extend_from_within(..);
    assert!(matches!(term(&layout), Err(Error::MalformedRequest)));
}

#[test]
fn mistakes_are_named() {
    let one_class: Vec<_> = rows(20, 1, |x| x).into_iter().filter(|row| row.1 == 0).collect();
    for (data, keys, cause) in [
        (TABLE, "", "no rows of the class \"yes\""),
        (TABLE, "encoding = 'rank'", "needs data.image"),
        (TABLE, "rams = 0", "model.rams is 0"),
        (IMAGE, "encoding = 'rank'\nlevels = 5", "1, 3, 7"),
        (IMAGE, "thresholds = [2, 1]", "ascending"),
        (IMAGE, "rams = 16384\naddress_bits = 16", "the limit is"),
    ] {
        let error = job(data, keys).and_then(|job| pooled(&job, &one_class)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
