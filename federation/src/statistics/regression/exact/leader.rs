//! The coordinator's half.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_plan::card::Range;

use super::{Moments, Task, survey};
use crate::algorithm::{Leader, Sum};
use crate::findings::{Fit, Group, Table, is_few, shown};
use crate::job::{Gaps, Kind};
use crate::statistics::description::{cover, mean_tells};
use crate::statistics::distributions::Pivot;
use crate::statistics::matrix::Matrix;
use crate::statistics::precision;
use crate::statistics::regression::design::Frame;
use crate::statistics::regression::estimates::Design;
use crate::statistics::regression::formula::Formula;
use crate::statistics::regression::likelihood::Likelihood;
use crate::statistics::regression::newton::{End, Newton};
use crate::sum::{restore, to_bytes};
use crate::survey::{FEW, Focus, Histogram, Look};
use crate::{Bulk, Error, Product, Report, Request, Result, wide};

/// A smaller deviation, as a share of the mean, is rounding error.
const LEAST_DEVIATION: f64 = 1e-7;
/// A model accepts values this many spans beyond the bulk of a column.
const MARGIN: f64 = 4.0;
/// The bulk of a few values understates their span: the margin doubles at this many.
const SCARCE: f64 = 50.0;

pub struct ExactLeader {
    design: Arc<Design>,
    state: State,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The outcomes of the rows that are fitted, and of those that are not.
    fitted: Moments,
    left_out: Moments,
    /// For each term, whether its estimate would tell of a few rows.
    is_scarce: Vec<bool>,
    frame: Frame,
    focus: Focus,
    /// For each of a row's values, once the survey is done.
    ranges: Vec<Range>,
    newton: Newton,
}

/// Which terms tell of a few rows: a rare flag or category, and all that are set against a rare one.
/// A standard error counts its category, so the next smallest hides too, as in Table 1.
fn scarce_terms(design: &Design, terms: &[Moments]) -> Vec<bool> {
    let (mut scarce, mut rest) = (Vec::new(), terms.iter());
    for column in design.job.schema().columns() {
        if column.categories.is_empty() {
            scarce.extend(rest.next().map(|term| mean_tells(&term.0)));
            continue;
        }
        let own: Vec<[f64; 3]> = rest.by_ref().take(column.width() - 1).map(|it| it.0).collect();
        let mut rows: Vec<f64> = own.iter().map(|[_, rows, _]| *rows).collect();
        rows.push(own.first().map_or(0.0, |[all, ..]| *all) - rows.iter().sum::<f64>());
        let hidden = cover(&[rows], vec![false; column.width()]);
        scarce.extend(hidden[..own.len()].iter().map(|hides| hides | hidden[own.len()]));
    }
    scarce
}

impl ExactLeader {
    pub fn new(design: Arc<Design>, saved: Option<&[u8]>) -> Result<Self> {
        Ok(Self { design, state: saved.map(restore).transpose()?.unwrap_or_default() })
    }

    fn absorb_census(&mut self, numbers: &[f64]) -> Result<()> {
        let (design, state) = (&*self.design, &mut self.state);
        let is_plausible = numbers.iter().all(|it| it.abs() < wide::LIMIT / 2.0);
        ensure!(is_plausible, Error::ImplausibleSum("the rows that are fitted"));
        let all: Vec<Moments> = numbers.as_chunks().0.iter().copied().map(Moments).collect();
        (state.fitted, state.left_out) = (all[0], all[1]);
        let (rows, mean, fewest) = (all[0].0[0], all[0].mean(), design.size() + FEW as usize);
        let too_few = format!("the fit needs at least {fewest} rows without gaps, and has fewer");
        ensure!(rows >= fewest as f64, Error::Data(too_few));
        let (intercept, varies) = match design.kind() {
            Kind::Logistic => (libm::log(mean / (1.0 - mean)), 0.0 < mean && mean < 1.0),
            Kind::Poisson => (libm::log(mean), mean > 0.0),
            Kind::Cox => (0.0, mean > 0.0),
            _ => (mean, all[0].deviation(rows) > 0.0),
        };
        ensure!(varies, Error::Data("all the rows that are fitted have the same outcome".into()));

        // Every estimate rests on the events, and so tells of them if they are few.
        let has_few_events = mean_tells(&all[0].0);
        state.is_scarce =
            scarce_terms(design, &all[2..]).iter().map(|it| it | has_few_events).collect();
        let deviation = |term: &Moments| {
            Some(term.deviation(rows)).filter(|&it| it > LEAST_DEVIATION * term.mean().abs())
        };
        let (centres, deviations): (_, Vec<_>) =
            all[2..].iter().map(|term| (term.mean(), deviation(term))).unzip();
        let factors: Vec<f64> = deviations.iter().map(|it| it.map_or(0.0, f64::recip)).collect();
        state.frame = Frame { centres, whitening: Matrix::diagonal(&factors) };
        let ridge = |it: &Option<f64>| it.and(design.job.model.ridge).unwrap_or(0.0);
        let penalties = [0.0].into_iter().chain(deviations.iter().map(ridge)).collect();
        let mut start = vec![0.0; design.size()];
        start[0] = intercept;
        let events = if design.kind() == Kind::Cox { all[0].0[1] } else { 0.0 };
        state.newton = Newton::new(start, penalties, events);
        Ok(())
    }

    fn absorb_survey(&mut self, look: Look, sum: &[u64]) {
        let (job, state, survey) = (&self.design.job, &mut self.state, survey(&self.design));
        if look == Look::Magnitudes {
            state.focus = survey.focus(&survey.spans(sum));
            return;
        }
        let schema = job.schema();
        let is_category =
            schema.columns().iter().flat_map(|it| vec![!it.categories.is_empty(); it.width()]);
        let range = |((histogram, bounds), is_category): ((&Histogram, Option<[f32; 2]>), bool)| {
            let [low, high] = histogram.span().unwrap_or([0.0, 1.0]);
            let margin = MARGIN * (1.0 + SCARCE / histogram.count().max(1.0));
            let own = Range::around(low, high, if is_category { 0.0 } else { margin });
            let [low, high] = bounds.unwrap_or([own.low, own.high]);
            Range { low: own.low.min(low), high: own.high.max(high) }
        };
        let histograms = survey.read(&mut state.focus, sum, 0.0, look != Look::Closer);
        let histograms = histograms.iter().flatten();
        state.ranges = histograms.zip(job.bounds()).zip(is_category).map(range).collect();
    }

    /// `None` unless it has converged. It shows no count that would tell what `table` hides.
    fn fit(&self, table: Option<&Table>) -> Option<Fit> {
        let State { fitted, left_out, is_scarce, frame, newton, .. } = &self.state;
        let Some(End::Converged { inverse_information, log_likelihood, pearson }) = &newton.end
        else {
            return None;
        };
        let ([rows, events, _], [others, other_events, _]) = (fitted.0, left_out.0);
        let (kind, freedom) = (self.design.kind(), rows - self.design.size() as f64);
        let hides_gaps =
            |group: &Group| others > 0.0 && group.columns.iter().any(|it| it.missing.is_none());
        let left_out = shown(others).filter(|_| !table.is_some_and(|it| hides_gaps(&it.all)));
        let residual_variance = (-2.0 * log_likelihood / freedom).max(0.0);
        let (covariance, pivot, dispersion) = match kind {
            Kind::Linear => {
                let covariance = inverse_information.scaled(residual_variance);
                // An interval's width gives the freedom back, so hidden rows count in whole fives.
                let more =
                    left_out.map_or((others as u64).next_multiple_of(FEW) as f64 - others, |_| 0.0);
                (covariance, Pivot::Student(freedom - more), Some(residual_variance))
            }
            _ => {
                let dispersion = (kind == Kind::Poisson).then_some(pearson / freedom);
                (inverse_information.clone(), Pivot::Normal, dispersion)
            }
        };
        // Table 1 has these counts over all rows, so each would give away its complement.
        let parts = [events, rows - events, other_events, others - other_events];
        let shows_events = matches!(kind, Kind::Logistic | Kind::Cox)
            && left_out.is_some()
            && !parts.into_iter().any(is_few)
            && !table.is_some_and(|it| it.groups.iter().any(hides_gaps));
        // With the outcome's mean, the intercept would give a hidden estimate back.
        let intercept = (kind != Kind::Cox).then(|| is_scarce.contains(&true));
        let hides = intercept.into_iter().chain(is_scarce.iter().copied());
        let estimates = self.design.estimates(frame, &newton.coefficients, &covariance, pivot);
        let (mut coefficients, mut hidden) = (Vec::new(), Vec::new());
        for (place, (estimate, hides)) in estimates.into_iter().zip(hides).enumerate() {
            if hides { hidden.push((place, estimate.term)) } else { coefficients.push(estimate) }
        }
        Some(Fit {
            coefficients,
            hidden,
            rows: left_out.and(shown(rows)),
            left_out,
            events: shown(events).filter(|_| shows_events),
            dispersion,
            is_swamped: false,
        })
    }

    /// An estimate rests on what the other terms leave of its own, such as the days between two dates.
    fn check_precision(&self) -> Result<()> {
        let State { frame, newton, .. } = &self.state;
        for (place, term) in self.design.terms.iter().enumerate() {
            let mean = frame.centres[place];
            if let Some(share) =
                newton.own_share(1 + place).filter(|_| precision::spacing(mean) >= 2.0)
            {
                precision::check(&term.name, mean, share.sqrt() / frame.whitening[place][place])?;
            }
        }
        Ok(())
    }

    fn formula(&self) -> Formula {
        let (design, State { frame, newton, .. }) = (&*self.design, &self.state);
        let mut fill_ins = Vec::new();
        if design.job.model.gaps == Some(Gaps::Mean) {
            // A reference category has no weight, so its fill-in does not matter.
            fill_ins.resize(design.job.schema().width(), 0.0);
            for (place, term) in design.terms.iter().enumerate() {
                // The card is public, so a mean is rounded, to about a hundredth of a deviation.
                let steps = libm::ldexp(128.0, libm::frexp(frame.whitening[place][place]).1);
                fill_ins[term.place] = ((frame.centres[place] * steps).round() / steps) as f32;
            }
        }
        design.formula(frame, &newton.coefficients, fill_ins)
    }
}

impl Leader for ExactLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        let State { frame, focus, ranges, newton, .. } = &self.state;
        Ok(match Task::of(step) {
            Task::Census | Task::Survey(Look::Magnitudes) => Some(Request::empty(step)),
            Task::Survey(_) => ranges.is_empty().then(|| focus.request(step)),
            Task::Newton if newton.end.is_some() => None,
            Task::Newton => {
                Some(Request::new(step, Bulk::default(), &(frame, &newton.coefficients)))
            }
        })
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let words = sum.words.as_u64();
        match Task::of(sum.step) {
            Task::Census => self.absorb_census(&wide::decode(words))?,
            Task::Survey(look) => self.absorb_survey(look, words),
            Task::Newton => {
                let numbers = wide::decode(words);
                let is_finite = numbers.iter().all(|it| it.abs() < wide::LIMIT / 2.0);
                let likelihood =
                    is_finite.then(|| Likelihood::from_numbers(self.design.size(), &numbers));
                self.state.newton.absorb(likelihood, self.design.kind() == Kind::Linear);
                report.statistics.fit = self.fit(report.statistics.table.as_ref());
            }
        }
        Ok(())
    }

    fn product(&self) -> Result<Product> {
        let (design, State { fitted, ranges, newton, .. }) = (&*self.design, &self.state);
        let constant = match design.kind() {
            Kind::Cox => "is the same in all of a site's rows that are fitted",
            _ => "is the same in all rows that are fitted",
        };
        if let Some(trouble) = newton.trouble(&design.terms, constant) {
            return Err(Error::Data(trouble));
        }
        self.check_precision()?;
        let deviation = fitted.deviation(fitted.0[0]);
        self.formula().model(&design.job, ranges.clone(), deviation).map(Product::from)
    }

    fn scorer(&self) -> Result<Vec<u8>> {
        Ok(to_bytes(&self.formula()))
    }

    fn flaw(&self) -> Option<String> {
        self.state.newton.divergence(&self.design.terms)
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
    }
}
