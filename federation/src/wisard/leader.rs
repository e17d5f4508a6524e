//! The coordinator's half: from sums to thresholds, to wiring, to tables.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tacita_data::escape::listed;
use tacita_models::wisard::{Bleaching, bleach};
use tacita_plan::card::{Encoding, Head, Range, Readout, Version};
use tacita_plan::integer::{Parameters, Plan};
use tacita_plan::wisard::{Comparison, Encoder, Levels, Verdict, Wisard};
use tacita_plan::{CardFields, Model};

use super::settings::Settings;
use super::{Layout, Phase, Training};
use crate::algorithm::{Leader, Sum};
use crate::sum::{restore, to_bytes};
use crate::survey::{self, FEW, Focus, Histogram, Look, Span, narrow};
use crate::{Bulk, Error, Product, Report, Request, Result, classification, units};

/// A prediction accepts values this many times as large as all but a few in training. Larger ones would do
/// no harm, but they tell of a wrong unit or column.
const MARGIN: f64 = 16.0;
const ANY_VALUE: Range = Range { low: f32::MIN, high: f32::MAX };
/// Keeps a signed 32-bit count, with its noise, from wrapping.
const MAX_ROWS: u64 = 1 << 30;

pub(super) struct WisardLeader {
    training: Arc<Training>,
    pub state: State,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    class_rows: Vec<u64>,
    focus: Focus,
    pub layout: Option<Layout>,
    result: Option<(Version, Parameters)>,
}

fn accepted([low, high]: Span) -> Range {
    let reach = narrow(MARGIN * low.abs().max(high.abs()));
    Range { low: -reach, high: reach }
}

impl WisardLeader {
    pub fn new(training: Arc<Training>, saved: Option<&[u8]>) -> Result<Self> {
        let state = saved.map(restore).transpose()?.unwrap_or_default();
        Ok(Self { training, state })
    }

    fn absorb_class_rows(&mut self, sum: &[u64], noise: f64, report: &mut Report) -> Result<()> {
        let classes = self.training.job.data.classes.iter().zip(sum);
        let empty: Vec<_> = classes.filter(|(_, rows)| **rows == 0).map(|(name, _)| name).collect();
        if noise == 0.0 && !empty.is_empty() {
            return Err(Error::Data(format!("there are no rows of the class {}", listed(empty))));
        }
        let fewest = (noise as i64).max(1);
        self.state.class_rows = sum.iter().map(|n| n.cast_signed().max(fewest) as u64).collect();
        let rows = self.state.class_rows.iter().fold(0, |all: u64, &n| all.saturating_add(n));
        ensure!(rows <= MAX_ROWS, Error::Data(format!("a WiSARD counts at most {MAX_ROWS} rows")));
        report.rows = (noise == 0.0).then_some(rows);
        Ok(())
    }

    /// Starts from the job's own thresholds or bounds, where no sum is to find them.
    fn start_from_job(&mut self) -> Result<()> {
        let Training { job, settings } = &*self.training;
        let bounds = job.bounds().into_iter().take(settings.survey.groups);
        let spans: Option<Vec<Span>> = bounds.map(|ends| Some(ends?.map(f64::from))).collect();
        match (settings.thresholds.clone(), spans) {
            (Some(thresholds), spans) => {
                let range = spans.map_or(ANY_VALUE, |spans| accepted(spans[0]));
                self.lay_out(vec![Levels { range, thresholds }], Vec::new())
            }
            (None, Some(spans)) if !settings.phases.contains(&Phase::Survey(Look::Magnitudes)) => {
                self.start_from_spans(spans.into_iter().map(|span| [span; 2]).collect())
            }
            (None, _) => Ok(()),
        }
    }

    /// For each histogram, where most values lie and where all do.
    fn start_from_spans(&mut self, spans: Vec<[Span; 2]>) -> Result<()> {
        let Settings { design, levels, survey, .. } = &self.training.settings;
        if design.comparison == Comparison::Rank {
            // Even steps make equals of pixels that differ by little more than a sensor's noise.
            let [[low, high], extent] = spans[0];
            let (low, steps) = (low.min(0.0), (levels + 1) as f64);
            let threshold = |level| narrow(low + (high - low) * level as f64 / steps);
            let thresholds = (1..=*levels).map(threshold).collect();
            return self.lay_out(vec![Levels { range: accepted(extent), thresholds }], Vec::new());
        }
        self.state.focus = survey.focus(&spans);
        Ok(())
    }

    fn absorb_histograms(&mut self, sum: &[u64], noise: f64, may_look_closer: bool) -> Result<()> {
        let (focus, settings) = (&mut self.state.focus, &self.training.settings);
        let Some(histograms) = settings.survey.read(focus, sum, noise, may_look_closer) else {
            return Ok(());
        };
        let levels = |(histogram, &extent): (&Histogram, &Span)| {
            let thresholds = histogram.thresholds(settings.levels);
            let range = if thresholds.is_empty() { ANY_VALUE } else { accepted(extent) };
            Levels { range, thresholds }
        };
        let levels = histograms.iter().zip(&focus.extents).map(levels).collect();
        let fill_ins = histograms.iter().filter(|_| settings.survey.is_by_value());
        let fill_ins = fill_ins.map(|histogram| Some(histogram.median())).collect();
        self.lay_out(levels, fill_ins)
    }

    fn lay_out(&mut self, levels: Vec<Levels>, fill_ins: Vec<Option<f32>>) -> Result<()> {
        let Settings { schema, design, .. } = &self.training.settings;
        let encoder = Encoder { schema, levels: &levels, fill_ins: &fill_ins };
        encoder.validate().map_err(|why| Error::Data(why.to_string()))?;
        let wisard = design.wire(encoder).ok_or_else(survey::nothing_to_learn)?;
        self.state.layout = Some(Layout { levels, fill_ins, wisard });
        Ok(())
    }

    pub fn model(&self) -> Result<Model> {
        let (job, layout) = (&self.training.job, self.layout()?);
        let Settings { schema, design, .. } = &self.training.settings;
        let (version, parameters) =
            self.state.result.clone().ok_or_else(|| Error::State("no cell was counted".into()))?;
        let head = Head {
            name: "class".into(),
            classes: job.data.classes.clone(),
            readout: match design.verdict {
                Verdict::Votes => Readout::Votes { rams: design.rams as u32 },
                Verdict::Label { .. } => Readout::Label,
            },
            threshold: job.model.threshold,
        };
        let wisard = Wisard { verdict: design.verdict, ..layout.wisard.clone() };
        let card = CardFields {
            version,
            schema: schema.clone(),
            label: job.data.label.clone(),
            fill_ins: layout.fill_ins.clone(),
            encoding: Encoding::Levels(layout.levels.clone()),
            plan: Plan::of_wisard(layout.encoder(schema).shape(), wisard),
            heads: vec![head],
        };
        Model::new(card, vec![parameters])
            .map_err(|why| Error::Job(format!("the WiSARD has {why}")))
    }

    fn layout(&self) -> Result<&Layout> {
        self.state.layout.as_ref().ok_or_else(|| Error::State("the survey is unfinished".into()))
    }
}

impl Leader for WisardLeader {
    fn ask(&mut self, step: usize) -> Result<Option<Request>> {
        Ok(match (self.training.settings.phases[step], &self.state.layout) {
            (Phase::Units | Phase::ClassRows, _) | (Phase::Survey(Look::Magnitudes), None) => {
                Some(Request::empty(step))
            }
            (Phase::Survey(_), None) => Some(self.state.focus.request(step)),
            (Phase::Cells, Some(layout)) => Some(Request::new(step, Bulk::default(), layout)),
            _ => None,
        })
    }

    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()> {
        let Sum { step, words: sum, noise, .. } = sum;
        match self.training.settings.phases[step] {
            Phase::ClassRows => {
                self.absorb_class_rows(sum.as_u64(), noise, report)?;
                if self.state.layout.is_none() { self.start_from_job() } else { Ok(()) }
            }
            Phase::Units => units::check(&self.training.job, sum.as_u64(), noise),
            Phase::Survey(Look::Magnitudes)
                if self.state.class_rows.iter().sum::<u64>() < 2 * FEW - 1 =>
            {
                Err(survey::nothing_to_learn())
            }
            Phase::Survey(Look::Magnitudes) => {
                self.start_from_spans(self.training.settings.survey.spans(sum.as_u64()))
            }
            Phase::Survey(_) => {
                let may_look_closer = self.training.settings.phases[step + 1] != Phase::Cells;
                self.absorb_histograms(sum.as_u64(), noise, may_look_closer)
            }
            Phase::Cells => {
                let bleaching = Bleaching { noise, ..self.training.settings.bleaching };
                let (wisard, mut parameters) = (&self.layout()?.wisard, Parameters::default());
                parameters.tables =
                    bleach(wisard, sum.as_u32(), &self.state.class_rows, &bleaching);
                if parameters.tables.iter().all(|&entry| entry == 0) {
                    return Err(Error::Training(
                        "no cell has enough rows to survive bleaching; use more rows, a shorter \
                         model.tuple, or a larger epsilon"
                            .into(),
                    ));
                }
                self.state.result = Some((Version::fresh(), parameters));
                Ok(())
            }
        }
    }

    fn product(&self) -> Result<Product> {
        self.model().map(Product::from)
    }

    fn scorer(&self) -> Result<Vec<u8>> {
        Ok(classification::delivery(&self.model()?).bytes().to_vec())
    }

    fn save(&self, bytes: &mut Vec<u8>) {
        bytes.extend(to_bytes(&self.state));
    }
}
