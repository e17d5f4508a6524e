//! Networks and trees with a numeric target.

use super::*;

const DATA: &str = "target = 'y'\nfeatures = ['a', 'b']
    ranges = { a = [0, 10], b = [-1, 1], y = [4000, 6000] }";
const MODELS: [&str; 2] = ["kind = 'network'\nlayers = ['dense 8', 'relu']", "kind = 'trees'"];

/// A bent line, whose values have a deviation of about 130.
fn truth(a: f32, b: f32) -> f32 {
    5000.0 + 80.0 * (a - 5.0).abs() + 100.0 * b
}

fn measurements(rows: usize, seed: u64) -> Examples {
    let mut random = StdRng::seed_from_u64(seed);
    let mut row = |_| [random.random_range(0.0..10.0), random.random_range(-1.0..1.0)];
    let values: Vec<[f32; 2]> = (0..rows).map(&mut row).collect();
    let targets = values.iter().map(|&[a, b]| truth(a, b) + random.random_range(-30.0..30.0));
    Examples::new(Rows::new(2, values.concat()), Targets::Numbers(targets.collect()))
}

/// The mean error on new rows, and the root of the mean squared one.
fn errors(model: &Model) -> [f64; 2] {
    let rows = measurements(400, 9).rows;
    let error = |(answers, row): (Vec<Answer>, &[f32])| match answers[..] {
        [Answer::Value(value)] => value - f64::from(truth(row[0], row[1])),
        _ => panic!("no value"),
    };
    let errors: Vec<f64> =
        model.predict(&rows, 0).unwrap().into_iter().zip(rows.iter()).map(error).collect();
    [errors.iter().sum::<f64>() / 400.0, (errors.iter().map(|x| x * x).sum::<f64>() / 400.0).sqrt()]
}

#[test]
fn a_number_is_learnt_in_its_own_unit_with_and_without_noise() {
    let cases = [(OPEN, 25.0), ("epsilon = 8\nexpected_rows = 3000", 65.0)];
    for (model, (privacy, most)) in MODELS.into_iter().flat_map(|it| cases.map(|case| (it, case))) {
        let parts = [(1800, 1), (900, 2), (300, 3)].map(|(rows, seed)| measurements(rows, seed));
        let (trained, _) = run(&any_job(DATA, model, privacy).unwrap(), parts).unwrap();
        let [bias, error] = errors(&trained);
        assert!(bias.abs() < most / 2.0 && error < most, "{model}, {privacy}: {bias}, {error}");
        assert_eq!(trained.card().label.as_deref(), Some("y"));
    }
}

#[test]
fn a_starting_network_keeps_its_unit() {
    let parts = || [1, 2, 3].map(|seed| measurements(300, seed));
    let (first, _) = run(&any_job(DATA, MODELS[0], OPEN).unwrap(), parts()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("first.onnx");
    std::fs::write(&file, first.onnx().unwrap()).unwrap();
    let model = format!("kind = 'network'\nstart = {file:?}\n[training]\nrounds = 10");
    let (second, _) = run(&any_job(DATA, &model, OPEN).unwrap(), parts()).unwrap();
    assert!(errors(&second)[1] < 1.1 * errors(&first)[1]);
}

#[test]
fn a_network_refuses_a_target_that_never_varies() {
    let constant =
        |seed| Examples::new(measurements(50, seed).rows, Targets::Numbers(vec![4321.1; 50]));
    let error =
        run(&any_job(DATA, MODELS[0], OPEN).unwrap(), [1, 2, 3].map(constant)).err().unwrap();
    assert!(error.is_bad_input() && error.to_string().contains("the target must vary"));
}
