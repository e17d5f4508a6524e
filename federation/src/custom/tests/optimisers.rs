//! The server's step, and DP-SGD.

use tacita_models::training::CLIP_UNITS;

use super::*;

fn job(from: &str, to: &str) -> Result<Job> {
    assert!(JOB.contains(from));
    Job::parse(&JOB.replace(from, to), Path::new(""))
}

/// As PyTorch lists a BatchNorm: scale, shift, running mean, running variance and counter.
fn batch_norm(value: f32) -> Vec<Array> {
    let vector = || Array::new(vec![1], Values::F32(vec![value]));
    let counter = Array::new(vec![], Values::I64(vec![value as i64]));
    vec![vector(), vector(), vector(), vector(), counter]
}

/// The first value of each array after two rounds from 9, in which every site gives 1.
fn stepped(job: Result<Job>, arrays: usize) -> Result<Vec<f32>> {
    let start = Parameters::new(&batch_norm(9.0)[..arrays]);
    let schedule = Schedule::federated(&job?.with_arrays(start))?;
    let mut sites = [1, 2, 3].map(|rows| {
        let trainer = Box::new(Fixed { arrays: batch_norm(1.0)[..arrays].into(), rows });
        Site::new(&schedule, Input::Trainer(trainer), None).unwrap()
    });
    let mut coordinator = Coordinator::new(&schedule, None)?;
    (0..5).for_each(|_| take_step(&mut coordinator, &mut sites));
    let first = |(form, bytes): (&Form, &[u8])| match form.element {
        Element::F32 => f32::from_le_bytes(bytes.try_into().unwrap()),
        _ => bytes[0].into(),
    };
    Ok(coordinator.outcome()?.arrays().unwrap().iter().map(first).collect())
}

#[test]
fn a_server_learning_rate_leaves_running_statistics_and_counters_at_their_mean() {
    let found = stepped(job("rounds = 2", "rounds = 2, server_learning_rate = 1.5"), 5);
    assert_eq!(found.unwrap(), [3.0, 3.0, 1.0, 1.0, 1.0]);
}

#[test]
fn fedadam_moves_each_weight_by_about_its_rate_in_each_round() {
    let keys = "rounds = 2, algorithm = 'fedadam', server_learning_rate = 0.5";
    let found = stepped(job("rounds = 2", keys), 5).unwrap();
    assert!(found[..2].iter().all(|weight| (8.0..8.15).contains(weight)), "{found:?}");
    assert_eq!(found[2..], [1.0; 3]);
}

#[test]
fn vectors_that_may_be_running_statistics_must_be_declared() {
    let rate = "}\ntraining = { rounds = 2, server_learning_rate = 1.5 }";
    let ending = "}\n    training = { rounds = 2 }";
    let refusal = stepped(job(ending, rate), 4).unwrap_err().to_string();
    assert!(refusal.contains("\"arr_0\" has no name") && refusal.contains("model.buffers"));
    let listed = stepped(job(ending, &format!(", buffers = ['arr_3'] {rate}")), 4);
    assert_eq!(listed.unwrap(), [3.0, 3.0, 3.0, 1.0]);
}

#[test]
fn the_first_values_and_the_buffers_count_towards_the_identity() {
    let identity = |keys: &str, value| {
        let job = job("\"custom\"", &format!("'custom'{keys}")).unwrap();
        job.with_arrays(Parameters::new(&batch_norm(value))).identity()
    };
    assert_eq!(identity("", 1.0), identity("", 1.0));
    assert_ne!(identity("", 1.0), identity("", 2.0));
    assert_ne!(identity("", 1.0), identity(", buffers = []", 1.0));
}

#[test]
fn keys_that_a_custom_job_would_ignore_are_named() {
    let private = "rounds = 2 }\n    privacy = { epsilon = \"none\"";
    let with_epsilon = |key| format!("{key} }}\nprivacy = {{ epsilon = 4, expected_rows = 9");
    for (from, to, expected) in [
        ("rounds = 2", "learning_rate = 0.1".into(), "only with an epsilon"),
        ("rounds = 2", "local_steps = 5".into(), "put what it reads in [config]"),
        ("rounds = 2", "algorithm = 'fedprox'".into(), "proximal_mu"),
        ("rounds = 2", "fit_metrics = ['a', 'A']".into(), "twice"),
        ("\"custom\"", "'custom', bits = 4".into(), "model.bits does not apply"),
        ("name =", "config.sgd.steps = [1]\nname =".into(), "config.sgd.steps must be"),
        ("name =", "config.server_round = 1\nname =".into(), "is set in each round"),
        ("\"none\"", "4".into(), "needs privacy.expected_rows"),
        (private, with_epsilon("metrics = ['loss']"), "does not apply with an epsilon"),
        (private, with_epsilon("batch = 10"), "must be from 1 to 9"),
    ] {
        let message = job(from, &to).err().expect(expected).to_string();
        assert!(message.contains(expected), "{message}");
    }
}

const WEIGHTS: usize = 4000;

/// Every row's gradient is far too long, along the first weight.
struct Steep;

impl PrivateTrainer for Steep {
    fn rows(&self) -> usize {
        1000
    }

    fn gradients(
        &mut self,
        _: &Parameters,
        _: u32,
        rows: &[usize],
        mut sum: ClippedSum,
    ) -> Result<ClippedSum> {
        let gradient: Vec<_> = (0..WEIGHTS).map(|place| f32::from(place == 0) * 1e9).collect();
        rows.iter().try_for_each(|_| sum.add(&gradient)).map(|()| sum)
    }

    fn evaluate(&mut self, _: &Parameters, _: u32) -> Result<Evaluation> {
        Ok(Evaluation::default())
    }
}

#[test]
fn the_sites_that_do_not_collude_add_all_the_noise_that_the_account_assumes() {
    let private = "rounds = 300, batch = 150 }\n\
                   privacy = { epsilon = 3.58231053, expected_rows = 3000";
    let job = job("rounds = 2 }\n    privacy = { epsilon = \"none\"", private).unwrap();
    let start = Parameters::new(&[Array::new(vec![WEIGHTS], Values::F32(vec![0.0; WEIGHTS]))]);
    let schedule = Schedule::federated(&job.with_arrays(start)).unwrap();
    let site = |saved| Site::new(&schedule, Input::PrivateTrainer(Box::new(Steep)), saved).unwrap();
    let request = Coordinator::new(&schedule, None).unwrap().request().unwrap();

    let mut honest = [site(None), site(None)];
    let sum = plain_sum(&mut honest, &request).unwrap();
    let clips: Vec<_> = sum.as_u64().iter().map(|x| x.cast_signed() as f64 / CLIP_UNITS).collect();
    // dp-accounting gives this epsilon for a multiplier of 1.5. These bounds are of six deviations.
    let noise = (clips[1..].iter().map(|x| x * x).sum::<f64>() / WEIGHTS as f64).sqrt();
    assert!((1.4..1.6).contains(&noise), "{noise}");
    assert!((40.0..165.0).contains(&clips[0]), "{}", clips[0]);

    let mut restarted = honest.each_ref().map(|it| site(Some(it.account().clone())));
    assert!(plain_sum(&mut restarted, &request).unwrap() == sum);
}
