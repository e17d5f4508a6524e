//! A regression's estimates.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::text::{HIDDEN, Sheet, exponential, figure, p_value};
use crate::Job;
use crate::job::{Gaps, Kind};
use crate::page::{Effect, ForestPlot, Page};

/// Counts that vary this many times as much as Poisson's are remarked on.
const OVERDISPERSED: f64 = 1.5;

/// What a regression has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// The intercept, which Cox's model lacks, and then each term, but for the `hidden`.
    pub coefficients: Vec<Coefficient>,
    /// The terms whose estimates would tell of a few rows, each with its place among all.
    pub hidden: Vec<(usize, String)>,
    /// How many were fitted; unknown under an epsilon.
    pub rows: Option<u64>,
    /// How many were not, because they have a gap.
    pub left_out: Option<u64>,
    /// The fitted rows of the second class, or with an event.
    pub events: Option<u64>,
    /// A linear model's residual variance, or a Poisson model's Pearson statistic for each degree
    /// of freedom.
    pub dispersion: Option<f64>,
    /// Whether noise hides how much the rows say about some term.
    pub is_swamped: bool,
}

/// One estimate, in its column's own unit: a difference, or the logarithm of a ratio.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coefficient {
    /// `intercept`, a column's name, or `column=category`.
    pub term: String,
    /// For one unit of the column, or against its reference category.
    pub estimate: f64,
    /// With any noise.
    pub standard_error: f64,
    /// The lower end of the 95% interval.
    pub low: f64,
    /// The upper end.
    pub high: f64,
    /// Two-sided, against an estimate of 0.
    pub p: f64,
}

/// What the exponential of a coefficient is, unless the model is linear.
fn ratio(job: &Job) -> Option<&'static str> {
    match job.model.kind {
        Kind::Logistic => Some("odds ratio"),
        Kind::Poisson => Some("rate ratio"),
        Kind::Cox => Some("hazard ratio"),
        _ => None,
    }
}

fn title(job: &Job) -> String {
    let outcome = job.outcome_names().last().map_or("", String::as_str);
    match job.model.kind {
        Kind::Logistic => format!("Logistic regression of {outcome}={}", job.data.classes[1]),
        Kind::Poisson => format!("Poisson regression of {outcome}"),
        Kind::Cox => format!("Cox regression of {outcome}"),
        _ => format!("Linear regression of {outcome}"),
    }
}

/// Each column of categories, with its reference.
fn references(job: &Job) -> Vec<(String, String)> {
    let of_column = |it: &tacita_data::Column| Some((it.name.clone(), job.reference(it)?.clone()));
    job.schema().columns().iter().filter_map(of_column).collect()
}

impl Coefficient {
    /// The estimate and its interval, as ratios if the job has them.
    fn effect(&self, job: &Job) -> Effect {
        let all = [self.estimate, self.low, self.high];
        let shown = all.map(|it| if ratio(job).is_some() { libm::exp(it) } else { it });
        // A ratio needs digits both to differ from its interval's ends, and to differ from 0.
        let scale = |value: f64| match ratio(job) {
            Some(_) => value.min(shown[2] - shown[1]).min(0.5),
            None => shown[2] - shown[1],
        };
        let [estimate, low, high] = [0, 1, 2].map(|at| match ratio(job) {
            Some(_) if !(1e-3..1e4).contains(&shown[at]) => exponential(all[at]),
            _ => figure(shown[at], scale(shown[at]), 2),
        });
        Effect {
            name: self.term.clone(),
            estimate: all[0],
            interval: [all[1], all[2]],
            text: format!("{estimate} ({low} to {high})"),
        }
    }
}

impl Fit {
    fn has_intercept(job: &Job) -> bool {
        job.model.kind != Kind::Cox
    }

    /// What `shown` and `hidden` make of each term, in order.
    fn terms<T>(
        &self,
        shown: impl Fn(usize, &Coefficient) -> T,
        hidden: impl Fn(&str) -> T,
    ) -> Vec<T> {
        let mut rest = self.coefficients.iter();
        let term = |place| match self.hidden.iter().find(|it| it.0 == place) {
            Some((_, name)) => Some(hidden(name)),
            None => rest.next().map(|it| shown(place, it)),
        };
        (0..).map_while(term).collect()
    }

    fn sheet(&self, job: &Job) -> Sheet {
        let effect = format!("{} (95% interval)", ratio(job).unwrap_or("estimate"));
        let row = |place: usize, it: &Coefficient| {
            let [estimate, error] =
                [it.estimate, it.standard_error].map(|value| figure(value, it.standard_error, 3));
            let is_no_ratio = place == 0 && Self::has_intercept(job) && ratio(job).is_some();
            let effect = if is_no_ratio { String::new() } else { it.effect(job).text };
            (it.term.clone(), vec![estimate, error, effect, p_value(it.p)])
        };
        let header = ["term", "coefficient", "SE", &effect, "p"].map(String::from).into();
        Sheet { header, rows: self.terms(row, |name| (name.into(), vec![HIDDEN.into(); 4])) }
    }

    fn rows_note(&self, job: &Job) -> Option<String> {
        let events = self.events.map_or(String::new(), |events| format!(", with {events} events"));
        Some(match (self.rows, self.left_out, job.epsilon()) {
            (_, Some(left_out), Some(_)) => {
                format!("About {left_out} rows have gaps, and are left out.")
            }
            (_, None, Some(_)) => return None,
            (Some(rows), Some(0), _) => format!("Fitted on {rows} rows{events}."),
            (Some(rows), Some(left_out), _) => {
                format!(
                    "Fitted on {rows} rows{events}; {left_out} more have gaps, and are left out."
                )
            }
            _ => "Rows with gaps are left out. Their number could give away a count under five."
                .into(),
        })
    }

    fn notes(&self, job: &Job) -> Vec<String> {
        let (model, when) = (&job.model, |holds: bool, note: &str| holds.then(|| note.to_owned()));
        let references: Vec<_> =
            references(job).iter().map(|(name, it)| format!("{name}={it}")).collect();
        let dispersion = self.dispersion.and_then(|it| match model.kind {
            Kind::Linear => {
                Some(format!("The residuals' deviation is {}.", figure(it.sqrt(), it.sqrt(), 3)))
            }
            _ => (it > OVERDISPERSED).then(|| {
                format!(
                    "The counts vary {it:.1} times as much as Poisson's model allows, so the \
                     intervals are about {:.1} times too narrow.",
                    it.sqrt()
                )
            }),
        });
        let ridge = model.ridge.filter(|&ridge| ridge > 0.0).map(|ridge| {
            format!("A ridge of {ridge} draws the estimates towards 0; the intervals do not allow for that.")
        });
        let notes = [
            self.rows_note(job),
            when(
                !self.hidden.is_empty(),
                &format!(
                    "{HIDDEN} would tell of fewer than five rows: a flag, a category or the outcome has so few. \
                     Merge such a category, or drop its column. The model file still holds every estimate."
                ),
            ),
            when(model.gaps == Some(Gaps::Mean), "Gaps are filled with their column's mean."),
            when(!references.is_empty(), &format!("References: {}.", references.join(", "))),
            when(
                model.kind == Kind::Cox,
                "Each site has its own baseline hazard; ties are by Efron's method.",
            ),
            dispersion,
            ridge,
            when(job.epsilon().is_some(), "The standard errors and intervals include the noise."),
            when(
                self.is_swamped,
                "The rows are too few for this epsilon, or some columns are collinear: estimates are \
                 drawn towards 0, and the intervals are only rough. Use fewer columns or tighter ranges.",
            ),
        ];
        notes.into_iter().flatten().collect()
    }

    pub(super) fn lines(&self, job: &Job) -> Vec<String> {
        [vec![title(job)], self.sheet(job).lines(), self.notes(job)].concat()
    }

    pub(super) fn write(&self, job: &Job, page: &mut Page) {
        page.heading(&title(job));
        self.sheet(job).write(page);
        self.notes(job).iter().for_each(|note| page.note(note));
        let shows_intercept = Self::has_intercept(job) && self.hidden.is_empty();
        let terms = self.coefficients.iter().skip(shows_intercept.into());
        if terms.len() == 0 {
            return;
        }
        page.forest(&ForestPlot {
            label: &format!(
                "{} for one unit, or against the reference",
                ratio(job).unwrap_or("difference")
            ),
            are_ratios: ratio(job).is_some(),
            effects: terms.map(|it| it.effect(job)).collect(),
        });
    }

    pub(super) fn results(&self, job: &Job, results: &mut Map<String, Value>) {
        let Self { rows, left_out, events, dispersion, is_swamped, .. } = self;
        let blank = |term: &str| {
            json!({
                "term": term, "estimate": null, "standard_error": null,
                "low": null, "high": null, "p": null,
            })
        };
        let coefficients = self.terms(|_, it| json!(it), blank);
        let references: Map<_, _> =
            references(job).into_iter().map(|(name, it)| (name, it.into())).collect();
        let fit = json!({
            "rows": rows, "left_out": left_out, "events": events, "dispersion": dispersion,
            "references": references, "swamped": is_swamped,
        });
        results.extend([("coefficients".into(), json!(coefficients)), ("fit".into(), fit)]);
    }
}
