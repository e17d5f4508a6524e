//! What an epsilon rests on: no row moves a sum by more than its step declares.

use rand::SeedableRng;
use tacita_data::Rows;

use crate::algorithm::Member;
use crate::job::Aim;
use crate::{Coordinator, Examples, Input, Job, Outcome, Schedule, SecretRng};

/// A number, a category's two flags, and the cells of the outcome.
const ODD_ROWS: [[f32; 5]; 4] = [
    [1e9, 1.0, 0.0, 1e9, 1.0],
    [-1e9, 0.0, 1.0, 0.0, 0.0],
    [f32::NAN, 0.0, 1.0, 5.0, 1.0],
    [60.0, 1.0, 0.0, f32::NAN, 1.0],
];

fn member(schedule: &Schedule, odd: &[[f32; 5]]) -> Box<dyn Member> {
    let (job, usual) =
        (schedule.job(), |row: u32| [40 + row % 41, row % 2, 1 - row % 2, row % 7, row % 3 % 2]);
    let rows: Vec<_> =
        (0..400).map(|row| usual(row).map(|it| it as f32)).chain(odd.to_vec()).collect();
    let values = rows.iter().flat_map(|row| &row[..3]).copied().collect();
    let outcome = match job.aim() {
        Aim::Class => 4..5,
        Aim::Number => 3..4,
        _ => 3..5,
    };
    let cells: Vec<f32> = rows.iter().flat_map(|row| &row[outcome.clone()]).copied().collect();
    let examples = Examples::with_outcomes(job, Rows::new(3, values), &cells).unwrap();
    schedule.algorithm.clone().member(Input::rows(examples, None), None).unwrap()
}

#[test]
fn one_row_moves_no_noisy_sum_by_more_than_its_sensitivity() {
    let kinds = [
        ("logistic", "label = 'y'\nclasses = [0, 1]"),
        ("linear", "target = 'y'\nranges.y = [0, 40]"),
        ("poisson", "target = 'y'\nranges.y = [0, 40]"),
        ("summary", "time = 't'\nevent = 'y'\nranges.t = [0, 9]"),
    ];
    for (kind, outcome) in kinds {
        let text = format!(
            "name = 't'\nmodel = {{ kind = '{kind}', summary = true }}
            privacy = {{ epsilon = 8, expected_rows = 400 }}
            [data]\nfeatures = ['a', 'b']\nranges.a = [0, 120]\ncategories.b = [0, 1]\n{outcome}"
        );
        let schedule = Schedule::alone(&Job::parse(&text, "".as_ref()).unwrap()).unwrap();
        let (mut usual, mut others) =
            (member(&schedule, &[]), ODD_ROWS.map(|row| member(&schedule, &[row])));
        let mut coordinator = Coordinator::new(&schedule, None).unwrap();
        while let Some((request, step)) = coordinator.request().zip(coordinator.step()) {
            let answer = |member: &mut Box<dyn Member>| {
                member
                    .answer(&request, &mut SecretRng::seed_from_u64(0), &mut Outcome::default())
                    .unwrap()
            };
            let term = answer(&mut usual);
            for other in others.iter_mut().map(answer) {
                let words = other.as_u64().iter().zip(term.as_u64());
                let squares: f64 =
                    words.map(|(a, b)| (a.wrapping_sub(*b).cast_signed() as f64).powi(2)).sum();
                assert!(
                    squares.sqrt() <= step.exposure.unwrap().sensitivity,
                    "{kind}: {}",
                    step.purpose
                );
            }
            coordinator.absorb(&term, 1).unwrap();
        }
    }
}
