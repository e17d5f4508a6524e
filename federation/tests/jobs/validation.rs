//! Testing a model by sums, cross-validating it, and choosing its settings.

use tacita_federation::Outcome;
use tacita_federation::measures::{Measure, Measures};

use super::*;

const LABELS_ONLY: &str = "kind = 'network'\nlayers = ['dense 4', 'relu']\n[training]\nrounds = 20";

fn parts(sizes: [usize; 3], seed: u64, odds: f32) -> [Examples; 3] {
    [0, 1, 2].map(|site| patients(sizes[site], seed + site as u64, odds, |_, it| it))
}

fn pooled(parts: &[Examples]) -> Examples {
    let values = parts.iter().flat_map(|part| part.rows.values()).copied().collect();
    Examples::labelled(
        Rows::new(2, values),
        parts.iter().flat_map(Examples::labels).copied().collect(),
    )
}

/// Pair by pair, from the scores that `evaluate` ranks by.
fn auroc(model: &Model, examples: &Examples) -> f64 {
    let scores = tacita_models::class_scores(model, &examples.rows, 0, 0).unwrap();
    let [controls, cases] = [0, 1].map(|class| {
        let own = scores.iter().zip(examples.labels()).filter(|(_, label)| **label == class);
        own.map(|(scores, _)| scores.as_ref().unwrap().leanings[1]).collect::<Vec<_>>()
    });
    let right = |case: &f64| {
        controls.iter().map(|it| f64::from(case > it).midpoint(f64::from(case >= it))).sum::<f64>()
    };
    cases.iter().map(right).sum::<f64>() / (cases.len() * controls.len()) as f64
}

#[test]
fn the_joint_auroc_is_the_pooled_one_whatever_the_model_reveals() {
    for (model, has_risks) in [(LOGISTIC, true), (LABELS_ONLY, true), (WISARD, false)] {
        let (schedule, tests) = (table_job("", model, OPEN), parts([150, 9, 40], 7, 0.1));
        let rows = parts([400, 60, 200], 0, 0.1).into_iter().zip(tests.clone());
        let mut sites: Vec<_> =
            rows.map(|(training, test)| open(&schedule, training, Some(test))).collect();
        let (model, report) = train(&schedule, &mut sites).unwrap();
        let (joint, own) =
            (report.measures().unwrap(), sites[0].outcome().report.measures().unwrap());
        assert!(
            (joint.value(Measure::Auroc).unwrap() - auroc(&model, &pooled(&tests))).abs() < 0.0005
        );
        assert!((own.value(Measure::Auroc).unwrap() - auroc(&model, &tests[0])).abs() < 1e-9);
        assert_eq!((joint.rows, own.rows), (Some(199), Some(150)));
        let near = |risk: f64| (risk - joint.value(Measure::BaseRate).unwrap()).abs() < 0.06;
        assert_eq!(joint.value(Measure::MeanRisk).map(near), has_risks.then_some(true));
    }
}

/// Every party is restarted from its saved state before every step.
fn restarting(schedule: &Schedule, parts: &[Examples; 3]) -> (Outcome, [Site; 3]) {
    let mut sites = parts.clone().map(|part| open(schedule, part, None));
    let mut coordinator = Coordinator::new(schedule, None).unwrap();
    while let Some(request) = coordinator.request() {
        coordinator = Coordinator::new(schedule, Some(&coordinator.save())).unwrap();
        assert_eq!(coordinator.request().unwrap().digest(), request.digest());
        for (site, part) in sites.iter_mut().zip(parts) {
            *site =
                Site::new(schedule, Input::rows(part.clone(), None), Some(site.account().clone()))
                    .unwrap();
        }
        coordinator.absorb(&sum(&mut sites, &request), 3).unwrap();
    }
    (coordinator.outcome().unwrap(), sites)
}

#[test]
fn folds_choose_a_setting_on_rows_that_it_has_not_seen_also_across_restarts() {
    let model = format!(
        "{WISARD}\nrams = 16\nlevels = 63\n[training]\nfolds = 3\n[choose]\nmodel.tuple = [1, 59, 2]"
    );
    let (schedule, parts) = (table_job("", &model, OPEN), parts([300, 30, 120], 0, 1.0));
    let (outcome, sites) = restarting(&schedule, &parts);
    let (folds, choice) =
        (outcome.report.folds.as_ref().unwrap(), outcome.report.choice.as_ref().unwrap());
    let merits: Vec<f64> = choice.merits.iter().map(|(_, it)| it.unwrap().value).collect();
    // No model does better than about 0.77, though long tuples learn their own rows by heart.
    assert!(merits.iter().all(|&it| it <= merits[choice.chosen] && it < 0.82), "{merits:?}");
    assert_eq!((choice.chosen, folds.rows), (1, Some(450)));
    assert_eq!(outcome.model().unwrap().card().plan.lone_wisard().unwrap().tuple_bits(), 59);
    assert_eq!(sites[1].outcome().report.folds.as_ref().unwrap().rows, Some(30));

    // A WiSARD and its folds are the same however the rows are split.
    let alone = Schedule::alone(schedule.job()).unwrap();
    let mut site = [open(&alone, pooled(&parts), None)];
    assert_eq!(train(&alone, &mut site).unwrap().1.folds.as_ref(), Some(folds));
    let area = |measures: &Measures| measures.value(Measure::Auroc).unwrap();
    assert!((area(site[0].outcome().report.folds.as_ref().unwrap()) - area(folds)).abs() < 0.0005);
}

#[test]
fn a_sum_of_the_folds_is_given_up_only_on_the_record_and_never_where_they_choose() {
    let with_dropouts = |choice: &str| {
        let model = format!("{LOGISTIC}\n[training]\nrounds = 2\nfolds = 2\n{choice}");
        let mut job = table_job("", &model, OPEN).job().clone();
        job.sites.insert("d".into(), "d".into());
        job.training.min_sites = Some(3);
        Schedule::federated(&job).unwrap()
    };
    let choosing = with_dropouts("[choose]\ntraining.learning_rate = [0.1, 0.2]");
    let mut optional = choosing.steps().iter().filter(|step| step.may_be_given_up()).peekable();
    assert!(optional.peek().is_some() && optional.all(|step| step.trial.is_none()));

    let schedule = with_dropouts("");
    let mut sites =
        [0, 1, 2, 3].map(|seed| open(&schedule, patients(100, seed, 1.0, |_, it| it), None));
    let mut coordinator = Coordinator::new(&schedule, None).unwrap();
    while !coordinator.step().unwrap().may_be_given_up() {
        coordinator.absorb(&sum(&mut sites, &coordinator.request().unwrap()), 4).unwrap();
    }
    coordinator.abandon().unwrap();
    let told = coordinator.report().shortfalls[0].to_string();
    assert!(told.starts_with("in fit 1 of") && told.ends_with("was given up once"), "{told}");
}

#[test]
fn folds_stay_within_the_epsilon() {
    let model = format!("{LOGISTIC}\n[training]\nrounds = 10\nfolds = 2");
    let schedule = private_job("ranges = { a = [50, 90], b = [0, 1] }", &model, 8, 3000);
    let (_, report) = run(&schedule, parts([1500, 500, 1000], 0, 1.0)).unwrap();
    assert!((7.0..=8.0).contains(&report.epsilon_spent.unwrap()) && report.rounds.len() == 10);
    let folds = report.folds.unwrap();
    assert!(
        folds.is_noisy && (folds.value(Measure::Auroc).unwrap() - 0.77).abs() < 0.12,
        "{folds:?}"
    );
}

#[test]
fn mistakes_in_a_choice_are_named() {
    let private = "[privacy]\nepsilon = 1\nexpected_rows = 9";
    for (keys, cause) in [
        ("[training]\nfolds = 1", "training.folds is 1"),
        ("[choose]\nmodel.rams = [4, 8]", "needs training.folds"),
        ("[training]\nfolds = 2\n[choose]\nrams = [4, 8]", "as in model.depth"),
        ("[training]\nfolds = 2\n[choose]\nmodel.rams = 4", "must be a list"),
        ("[training]\nfolds = 2\n[choose]\nmodel.ram = [4]", "unknown field"),
        ("[training]\nfolds = 2\n[choose]\nmodel.rams = [4, 0]", "with model.rams = 0: "),
        ("[training]\nfolds = 2\n[choose]\nmodel.bits = [8]", "does not apply"),
        ("[training]\nfolds = 2\n[choose]\nmodel.kind = ['network']", "cannot be chosen"),
        ("rams = 2\n[training]\nfolds = 2\n[choose]\nmodel.rams = [4]", "sets it too"),
        (
            "[training]\nfolds = 2\n[choose.model]\nrams = [1, 2, 3, 4, 5]\ntuple = [1, 2, 3, 4]",
            "is 20",
        ),
        (&format!("[training]\nfolds = 2\n[choose]\nmodel.rams = [4, 8]\n{private}"), "an epsilon"),
    ] {
        let data = "label = 'y'\nclasses = [0, 1]\nfeatures = ['a']\nranges.a = [0, 1]";
        let text = format!("name = 't'\n[data]\n{data}\n[model]\n{WISARD}\n{keys}");
        let refused = Job::parse(&text, Path::new("")).and_then(|job| Schedule::alone(&job));
        let why = refused.err().unwrap().to_string();
        assert!(why.contains(cause), "{why}");
    }
}
