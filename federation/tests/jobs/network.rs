//! A network's rounds, restarts and privacy.

use std::path::PathBuf;

use tacita_federation::scrutiny::{Concern, Readings};
use tacita_federation::{Bulk, SecretRng, fixed, wide};
use tacita_models::training::{self, Clipping, Label, Labelled, Steady};

use super::*;

const PRIVATE: &str = "epsilon = 4\nexpected_rows = 600";

fn schedule(training: &str, privacy: &str) -> Schedule {
    let text = format!(
        "name = 'test'\ncoordinator = 'k'\nsites = {{ a = 'a', b = 'b', c = 'c', d = 'd' }}
        [data]
        label = 'y'\nclasses = ['no', 'yes']\nfeatures = ['large', 'small', 'constant']
        ranges = {{ large = [4000, 6000], small = [-0.01, 0.01], constant = [0, 10] }}
        [model]\nkind = 'network'\nlayers = ['dense 8', 'relu']
        [training]\n{training}\n[privacy]\n{privacy}"
    );
    Schedule::federated(&Job::parse(&text, Path::new("")).unwrap()).unwrap()
}

/// Two features of very different sizes decide the class. A few values are missing.
fn examples(rows: usize, only: Option<u32>, seed: u64) -> Examples {
    let mut rng = StdRng::seed_from_u64(seed);
    let (mut values, mut labels) = (Vec::new(), Vec::new());
    while labels.len() < rows {
        let (x, y): (f32, f32) = (rng.random_range(-1.0..1.0), rng.random_range(-1.0..1.0));
        let label = u32::from(x + y > 0.0);
        if only.is_none_or(|class| class == label) {
            let large = if rng.random_bool(0.02) { f32::NAN } else { 5000.0 + 1000.0 * x };
            values.extend([large, 0.01 * y, 7.0]);
            labels.push(label);
        }
    }
    Examples::labelled(Rows::new(3, values), labels)
}

/// Three sites hold one class only, and one of them a single row.
fn site(schedule: &Schedule, number: usize, saved: Option<&Site>) -> Site {
    let (rows, only) = [(200, Some(0)), (250, Some(1)), (149, None), (1, Some(1))][number];
    let test = examples(100, None, 10 + number as u64);
    let account = saved.map(|site| site.account().clone());
    Site::new(schedule, Input::rows(examples(rows, only, number as u64), Some(test)), account)
        .unwrap()
}

fn sites(schedule: &Schedule) -> Vec<Site> {
    (0..4).map(|number| site(schedule, number, None)).collect()
}

fn parties(schedule: &Schedule) -> (Coordinator, Vec<Site>) {
    (Coordinator::new(schedule, None).unwrap(), sites(schedule))
}

/// The place of a round's first sum.
fn start_of(schedule: &Schedule, round: u32) -> u32 {
    schedule.steps().iter().position(|step| step.round == Some(round)).unwrap() as u32
}

/// Takes the sums before the rounds, and gives the first round's request.
fn reach_rounds(schedule: &Schedule, sites: &mut [Site]) -> Request {
    let mut coordinator = Coordinator::new(schedule, None).unwrap();
    loop {
        let request = coordinator.request().unwrap();
        if request.step == start_of(schedule, 1) {
            return request;
        }
        coordinator.absorb(&sum(sites, &request), 4).unwrap();
    }
}

/// Runs a job whose sums pass through `tamper`.
fn run(schedule: &Schedule, mut tamper: impl FnMut(&Request, &mut Words)) -> Report {
    let (mut coordinator, mut sites) = parties(schedule);
    while let Some(request) = coordinator.request() {
        let mut sum = sum(&mut sites, &request);
        tamper(&request, &mut sum);
        coordinator.absorb(&sum, 4).unwrap();
    }
    coordinator.report().clone()
}

fn accuracy(report: &Report) -> f64 {
    confusion(report).accuracy().unwrap()
}

fn rolled_back(report: &Report) -> Vec<(u32, &str)> {
    let rounds = report.rounds.iter();
    rounds.filter_map(|round| Some((round.round, round.rolled_back.as_deref()?))).collect()
}

#[test]
fn sites_with_one_class_gaps_and_a_constant_column_train_normally() {
    for algorithm in ["fedavg", "fedprox", "fedadam"] {
        let report = run(&schedule(&format!("algorithm = '{algorithm}'"), OPEN), |_, _| {});
        assert!(accuracy(&report) > 0.93, "{algorithm}: {}", accuracy(&report));
        assert_eq!((report.rows, rolled_back(&report)), (Some(600), vec![]));
        assert_eq!(confusion(&report).rows(), 400);
        assert!(report.rounds.iter().all(|round| round.held_out_loss.is_some()));
    }
}

#[test]
fn every_site_gets_the_model_with_coarse_fill_ins() {
    let schedule = schedule("rounds = 3", OPEN);
    let mut sites = sites(&schedule);
    let (model, _) = train(&schedule, &mut sites).unwrap();
    let version = model.card().version;
    assert_ne!(version, Default::default());
    let file =
        |site: &Site| site.outcome().model().unwrap().clone().with_version(version).to_bytes();
    assert!(sites.iter().all(|site| file(site) == model.to_bytes()));
    let fill_ins = &model.card().fill_ins;
    assert!([Some(5000.0), Some(5100.0)].contains(&fill_ins[0]), "{fill_ins:?}");
    assert_eq!(fill_ins[2], Some(7.0));
}

#[test]
fn restarting_everybody_at_every_step_changes_nothing() {
    let schedule = schedule("rounds = 4", OPEN);
    let (mut coordinator, mut sites) = parties(&schedule);
    while let Some(request) = coordinator.request() {
        let lost = sum(&mut sites, &request);
        coordinator = Coordinator::new(&schedule, Some(&coordinator.save())).unwrap();
        sites = (0..4).map(|number| site(&schedule, number, Some(&sites[number]))).collect();
        assert!(sum(&mut sites, &coordinator.request().unwrap()) == lost);
        coordinator.absorb(&lost, 4).unwrap();
    }
    assert_eq!(coordinator.report(), &run(&schedule, |_, _| {}));
}

/// Runs a job in which the second site multiplies its updates by `factor`. Gives what each site noticed.
fn with_scaling_site(schedule: &Schedule, factor: u32) -> (Report, Vec<Vec<Concern>>) {
    let ((mut coordinator, mut sites), mut readings) =
        (parties(schedule), vec![Readings::default(); 4]);
    while let (Some(request), Some(step)) = (coordinator.request(), coordinator.step()) {
        let mut terms: Vec<_> = sites.iter_mut().map(|site| ask(site, &request).unwrap()).collect();
        match (&mut terms[1], step.round) {
            (Words::U64(words), Some(_)) => {
                let mut measures = wide::decode(words);
                measures[3] *= f64::from(factor);
                *words = wide::encode(measures, &mut SecretRng::seed_from_u64(0));
            }
            (Words::U32(words), Some(_)) => {
                let weight = words.len() - fixed::TRAILER;
                words.iter_mut().for_each(|word| *word = word.wrapping_mul(factor));
                words[weight] = 1;
            }
            _ => {}
        }
        let mut sum = terms.pop().unwrap();
        terms.iter().for_each(|term| sum.add(term));
        for (site, readings) in sites.iter().zip(&mut readings) {
            site.gauge(request.step, &sum, 4).into_iter().for_each(|gauge| readings.add(gauge));
        }
        if coordinator.absorb(&sum, 4).is_err() {
            break;
        }
    }
    (coordinator.report().clone(), readings.iter().map(|it| it.concerns(schedule.job())).collect())
}

#[test]
fn a_site_that_scales_its_update_is_noticed_and_unlike_sites_are_not() {
    let schedule = schedule("rounds = 10", OPEN);
    let (report, concerns) = with_scaling_site(&schedule, 1);
    assert_eq!((rolled_back(&report), concerns.concat()), (vec![], vec![]));

    let (report, concerns) = with_scaling_site(&schedule, 1000);
    assert_eq!(rolled_back(&report)[0], (1, "its update was longer than honest sites' can be"));
    assert!(
        [0, 2, 3].iter().all(|&site| matches!(concerns[site][..], [Concern::LongUpdates { .. }]))
    );

    // Too little to pass the bound that holds for any rows.
    let (report, concerns) = with_scaling_site(&schedule, 30);
    assert_eq!(rolled_back(&report), []);
    assert!(matches!(concerns[0][..], [Concern::LongUpdates { .. }]), "{concerns:?}");
}

#[test]
fn an_implausible_sum_is_rolled_back() {
    let schedule = schedule("", OPEN);
    let report = run(&schedule, |request, sum| {
        match (request.step.checked_sub(start_of(&schedule, 1)), sum) {
            (Some(3), Words::U32(words)) => words[0] = 1 << 31,
            (Some(6), Words::U64(words)) => words.fill(0x1234_5678_9abc),
            _ => {}
        }
    });
    let reason = "its sum was implausible";
    assert_eq!(rolled_back(&report), [(2, reason), (4, reason)]);
    assert!(accuracy(&report) > 0.93);
}

#[test]
fn a_round_that_makes_the_held_out_loss_explode_is_rolled_back() {
    // Many steps and a large bound make a large update plausible, and reversing that makes it harmful.
    for (rounds, expected) in [(6, vec![3, 4]), (3, vec![3])] {
        let training = format!("algorithm = 'fedavg'\nrounds = {rounds}\nlocal_steps = 400");
        let schedule = schedule(&training, OPEN);
        let start = start_of(&schedule, 3);
        let report = run(&schedule, |request, sum| match sum {
            Words::U64(_) if request.step == start => {
                let bound = wide::encode([0.0, 0.0, 0.0, 1e5], &mut StdRng::seed_from_u64(0));
                sum.add(&Words::U64(bound));
            }
            Words::U32(words) if request.step == start + 1 => {
                let (values, [_, claim, _]) = words.split_last_chunk_mut().unwrap();
                let reversed = |word: u32| -word.cast_signed().signum() << 23;
                values.iter_mut().for_each(|word| *word = reversed(*word).cast_unsigned());
                *claim = 1 << 20;
            }
            _ => {}
        });
        let (rounds, reasons): (Vec<_>, Vec<_>) = rolled_back(&report).into_iter().unzip();
        assert_eq!(rounds, expected);
        assert!(reasons[0].contains("held-out loss rose"));
        assert!(accuracy(&report) > 0.85);
    }
}

#[test]
fn with_min_sites_a_job_ends_without_a_site_that_is_gone() {
    let schedule = schedule("min_sites = 3", OPEN);
    let (mut coordinator, mut sites) = parties(&schedule);
    assert!(matches!(coordinator.abandon(), Err(Error::MissingSites(_))));
    while let Some(request) = coordinator.request() {
        let present = if request.step < start_of(&schedule, 3) { 4 } else { 3 };
        let sum = sum(&mut sites[..present], &request);
        if schedule.steps()[request.step as usize].dispensable {
            assert!(matches!(coordinator.absorb(&sum, 3), Err(Error::MissingSites(_))));
            coordinator.abandon().unwrap();
        } else {
            coordinator.absorb(&sum, present).unwrap();
        }
    }
    let told = Vec::from_iter(coordinator.report().shortfalls.iter().map(ToString::to_string));
    for line in ["the last round's losses was given up once", "float one was taken without some"] {
        assert!(told.iter().any(|it| it.contains(line)), "{told:?}");
    }
    assert!(coordinator.outcome().unwrap().to_html(&schedule).contains("quantising was given up"));
    assert_eq!(coordinator.report().test, None);
    assert!(coordinator.report().agreement.unwrap() > 0.99);
    assert!(confusion(&sites[0].outcome().report).accuracy().unwrap() > 0.9);
}

#[test]
fn by_default_every_sum_covers_every_site() {
    let schedule = schedule("", OPEN);
    assert!(schedule.steps().iter().all(|step| !step.may_miss_sites && !step.dispensable));
}

#[test]
fn a_private_job_learns_and_spends_its_budget_exactly() {
    let schedule = schedule("", PRIVATE);
    let mut sites = sites(&schedule);
    let (_, report) = train(&schedule, &mut sites).unwrap();
    assert!(confusion(&sites[0].outcome().report).accuracy().unwrap() > 0.8);
    assert!((3.9..=4.0).contains(&report.epsilon_spent.unwrap()));
    assert_eq!(sites[0].outcome().report.epsilon_spent, report.epsilon_spent);
    assert_eq!(report.rows, None);
}

#[test]
fn a_private_hidden_layer_starts_small() {
    let [open, private] = [OPEN, PRIVATE].map(|privacy| {
        let schedule = schedule("", privacy);
        let request = reach_rounds(&schedule, &mut sites(&schedule));
        f32::from_le_bytes(*request.bulk.bytes().first_chunk().unwrap())
    });
    assert!((private / open - 0.3).abs() < 1e-6, "{private} for {open}");
}

#[test]
fn noise_suffices_with_only_the_fewest_honest_sites() {
    for (training, honest) in [("", 3.0), ("min_sites = 3", 2.0)] {
        let schedule = schedule(training, PRIVATE);
        let request = reach_rounds(&schedule, &mut sites(&schedule));
        let step = request.step as usize;
        let mut squares = Vec::new();
        for _ in 0..100 {
            let [one, other] =
                [(); 2].map(|()| ask(&mut site(&schedule, 3, None), &request).unwrap());
            let pairs = one.as_u64().iter().zip(other.as_u64());
            squares.extend(pairs.map(|(x, y)| (x.wrapping_sub(*y).cast_signed() as f64).powi(2)));
        }
        let variance = squares.iter().sum::<f64>() / (2 * squares.len()) as f64;
        let sensitivity = schedule.steps()[step].exposure.unwrap().sensitivity;
        let rho = sensitivity.powi(2) / (2.0 * honest * variance);
        assert!((rho / schedule.noise(step).unwrap().rho() - 1.0).abs() < 0.12);
    }
}

#[test]
fn one_row_moves_no_private_term_by_more_than_its_sensitivity() {
    let schedule = schedule("rounds = 2", PRIVATE);
    let (mut coordinator, mut sites) = parties(&schedule);
    while let Some(request) = coordinator.request() {
        let step = &schedule.steps()[request.step as usize];
        for extra in [[1e30, -1e30, 0.0], [f32::NAN; 3], [4000.0, -0.01, 10.0]] {
            let mut more = examples(20, None, 0);
            more.rows.append(Rows::new(3, extra.into()));
            labels(&mut more).push(1);
            let [with, without] =
                terms_under_one_noise(&schedule, [more, examples(20, None, 0)], &request);
            let pairs = with.as_u64().iter().zip(without.as_u64());
            let squares = pairs.map(|(x, y)| (x.wrapping_sub(*y).cast_signed() as f64).powi(2));
            assert!(squares.sum::<f64>().sqrt() <= step.exposure.unwrap().sensitivity);
        }
        coordinator.absorb(&sum(&mut sites, &request), 4).unwrap();
    }
}

/// Gives both sites one noise seed, by splicing the accounts: two digests, and then the rest.
fn terms_under_one_noise(
    schedule: &Schedule,
    rows: [Examples; 2],
    request: &Request,
) -> [Words; 2] {
    let open = |rows: &Examples, saved| {
        Site::new(schedule, Input::rows(rows.clone(), Some(rows.clone())), saved)
    };
    let [mut first, second] = rows.each_ref().map(|rows| open(rows, None).unwrap());
    let term = ask(&mut first, request).unwrap();
    let [used, fresh] = [first, second].map(|site| postcard::to_stdvec(site.account()).unwrap());
    let account = postcard::from_bytes(&[&fresh[..64], &used[64..]].concat()).unwrap();
    [term, ask(&mut open(&rows[1], Some(account)).unwrap(), request).unwrap()]
}

#[test]
fn a_site_keeps_to_the_schedule_whatever_it_is_asked() {
    let schedule = schedule("rounds = 2", PRIVATE);
    let (coordinator, mut sites) = parties(&schedule);
    let first = coordinator.request().unwrap();
    let second = reach_rounds(&schedule, &mut sites);
    let last = schedule.last_step();
    let (term, spent) =
        (ask(&mut sites[0], &second).unwrap(), sites[0].outcome().report.epsilon_spent);

    let site = &mut site(&schedule, 0, Some(&sites[0]));
    assert!(ask(site, &second).unwrap() == term);
    assert!(matches!(ask(site, &first), Err(Error::Replayed { asked: 0, .. })));
    let other = Request { bulk: Bulk::new(vec![0; second.bulk.bytes().len()]), ..second.clone() };
    assert!(matches!(ask(site, &other), Err(Error::ChangedRequest(_))));
    assert!(matches!(ask(site, &Request { step: last + 1, ..other }), Err(Error::UnknownStep(_))));
    assert_eq!(site.outcome().report.epsilon_spent, spent);

    let short = Request { step: second.step + 1, bulk: Bulk::new(vec![0; 4]), ..second.clone() };
    assert!(matches!(ask(site, &short), Err(Error::MalformedRequest)));
    let no_model = Request { step: last, ..second };
    assert!(matches!(ask(site, &no_model), Err(Error::MalformedRequest)));
}

#[test]
fn no_term_exists_until_its_debit_is_saved() {
    let schedule = schedule("", PRIVATE);
    let request = Coordinator::new(&schedule, None).unwrap().request().unwrap();
    let refused = site(&schedule, 0, None).answer(&request, |account| {
        assert!(account.rho_spent() > 0.0);
        Err(std::io::Error::other("the disk is full"))
    });
    assert!(matches!(refused, Err(Error::Save(_))));
}

#[test]
fn a_site_does_not_resume_with_other_rows_or_another_job() {
    let (this, other) = (schedule("", OPEN), schedule("seed = 1", OPEN));
    let account = site(&this, 0, None).account().clone();
    for (schedule, expected) in [(this, "rows have changed"), (other, "different job")] {
        let refused =
            Site::new(&schedule, Input::rows(examples(5, None, 0), None), Some(account.clone()));
        assert!(refused.err().unwrap().to_string().contains(expected));
    }
}

#[test]
fn a_starting_network_is_trained_further() {
    let folder: PathBuf = [env!("CARGO_MANIFEST_DIR"), "..", "assets", "cancer"].iter().collect();
    let table = std::fs::read_to_string(folder.join("train.csv")).unwrap();
    let features: Vec<_> = table.lines().next().unwrap().split(',').take(30).collect();
    let job = |features: &[&str]| {
        // The classes are the wrong way round for the file, so only training gets them right.
        let text = format!(
            "name = 'tune'\nmodel = {{ kind = 'network', start = 'mlp.onnx' }}
            training.rounds = 200
            training.local_steps = 5
            [data]\nlabel = 'diagnosis'\nclasses = ['malignant', 'benign']\nfeatures = {features:?}"
        );
        Job::parse(&text, &folder).unwrap()
    };
    let refused = Schedule::alone(&job(&features[1..])).err().unwrap().to_string();
    assert_eq!(refused, "model.start: it takes [30], but a row is [29]");

    let schedule = Schedule::alone(&job(&features)).unwrap();
    let read = |name| Examples::read(schedule.job(), &[folder.join(name)]).unwrap();
    let site = open(&schedule, read("train.csv"), Some(read("test.csv")));
    let (_, report) = train(&schedule, &mut [site]).unwrap();
    assert!(accuracy(&report) > 0.9, "{}", accuracy(&report));
}

#[test]
fn the_example_jobs_train() {
    for name in ["cancer", "heart", "mnist", "photos"] {
        let path = format!("{}/../examples/{name}_network.toml", env!("CARGO_MANIFEST_DIR"));
        let mut job = Job::load(path.as_ref()).unwrap();
        job.training.rounds = Some(2);
        job.training.local_steps = job.epsilon().is_none().then_some(2);
        let (width, classes) = (job.schema().width(), job.data.classes.len() as u32);
        let values = (0..20 * width).map(|place| (place % 7 % 2) as f32).collect();
        let labels = (0..20).map(|row| row % classes).collect();
        let rows = Examples::labelled(Rows::new(width, values), labels);
        let schedule = Schedule::alone(&job).unwrap();
        let site = open(&schedule, rows, None);
        let (model, report) = train(&schedule, &mut [site]).unwrap();
        assert_eq!((&model.card().schema, rolled_back(&report)), (&job.schema(), vec![]));
    }
}

#[test]
fn a_fill_in_that_is_no_number_is_refused_by_sites_with_and_without_gaps() {
    let schedule = schedule("rounds = 1", OPEN);
    let mut sites = sites(&schedule);
    let mut request = reach_rounds(&schedule, &mut sites);
    // The first feature's mean follows the number of features.
    request.detail[1..5].copy_from_slice(&f32::NAN.to_le_bytes());
    for site in &mut sites {
        assert!(matches!(ask(site, &request), Err(Error::MalformedRequest)));
    }
}

#[test]
fn a_test_row_that_the_model_refuses_is_counted_apart() {
    let schedule = schedule("rounds = 1", OPEN);
    let mut test = Examples::labelled(Rows::new(3, vec![1e12, 0.0, 7.0]), vec![0]);
    test.rows.append(examples(9, Some(1), 0).rows);
    labels(&mut test).extend([1; 9]);
    let mut sites = sites(&schedule);
    sites[0] = open(&schedule, examples(200, None, 0), Some(test));
    train(&schedule, &mut sites).unwrap();
    let confusion = confusion(&sites[0].outcome().report);
    assert_eq!((confusion.rows(), confusion.unanswered()), (9, 1));
    assert_eq!(confusion.counts[0], [0, 0]);
}

#[test]
fn weights_that_amplify_rounding_do_not_break_the_clip() {
    let layers = ["dense 8".into(), "relu".into()];
    let mut network = training::from_layers(&[8], &layers, 2, 0).unwrap();
    // Each hidden unit is 1 + 2^30 - 2^30, which is 1 or 0 by the order of the additions.
    let mut parameters = network.parameters();
    parameters[..64].fill(0.0);
    parameters[..8].fill(2f32.powi(30));
    parameters[8..16].fill(-(2f32.powi(30)));
    parameters[64..72].fill(1.0);
    network.set_parameters(&parameters);
    let sum = |rows: usize| {
        let (values, labels) = (vec![1.0; 8 * rows], vec![Label::Class(0); rows]);
        Steady::new(&network)
            .clipped_gradient(Labelled { values: &values, labels: &labels }, Clipping::At(0.01))
            .sum
    };
    for rows in [5, 63, 64, 69, 133] {
        let squares =
            sum(rows).into_iter().zip(sum(rows + 1)).map(|(x, y)| ((x - y) as f64).powi(2));
        assert!(squares.sum::<f64>().sqrt() <= training::CLIP_UNITS, "{rows}");
    }
}
