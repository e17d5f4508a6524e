//! A job's WiSARD keys, checked and with their defaults. These follow from the job alone.

use tacita_data::Schema;
use tacita_models::wisard::{Bleaching, Design};
use tacita_plan::wisard::{
    self, CLASSES_PER_ENTRY, Comparison, MAX_ADDRESS_BITS, MAX_HASHES, MAX_RAMS, MAX_TUPLE_BITS,
    Verdict,
};

use super::{Phase, UNITS_SHARE};
use crate::job::{Reveal, within};
use crate::survey::{Look, MAX_SEPARATE_VALUES, Survey};
use crate::{Error, Job, Result, privacy, units};

const MAX_LEVELS: usize = 255;
/// Its pairs fit the widest tuple.
const MAX_RANK_TUPLE: usize = 23;
/// A query's time grows with the cells, and larger RAMs hardly add accuracy.
const USUAL_ADDRESS_BITS: usize = 12;
const USUAL_CELLS: usize = 1 << 19;
/// Fewer pixels than this along a side leave no room for windows.
const SMALLEST_WINDOWED_SIDE: usize = 16;
/// A bound on a job's names, as they recur in its model.
const NAME_BYTES: usize = 8 << 20;

pub(super) struct Settings {
    pub schema: Schema,
    pub design: Design,
    pub bleaching: Bleaching,
    /// The most thresholds of one value.
    pub levels: usize,
    pub thresholds: Option<Vec<f32>>,
    pub survey: Survey,
    pub phases: Vec<Phase>,
}

struct Defaults {
    levels: usize,
    rams: usize,
    tuple: usize,
    window: Option<usize>,
    contrast: f32,
}

impl Defaults {
    fn of(job: &Job, comparison: Comparison) -> Self {
        let values =
            job.data.image.as_ref().map_or(job.data.features.len(), |_| job.schema().width());
        let side = match job.data.image.as_deref() {
            Some(&[_, height, width]) => Some(height.min(width)),
            _ => None,
        };
        let side = side.filter(|&side| side >= SMALLEST_WINDOWED_SIDE);
        let image_rams = (values / 8).clamp(128, 512);
        let usual = match (comparison, side) {
            (Comparison::Rank, _) => {
                Self { levels: 15, rams: 512, tuple: 5, window: side.map(|s| s / 2), contrast: 4.0 }
            }
            (_, Some(side)) => Self {
                levels: 3,
                rams: image_rams,
                tuple: 16,
                window: Some(side * 2 / 5),
                contrast: 16.0,
            },
            (_, None) => {
                // More classes, and rows in which most values say little, take longer tuples.
                let tuple = (7 + job.data.classes.len()).min(16) * if values > 256 { 2 } else { 1 };
                // Small RAMs are cheap, and many of them leave less to the seed.
                let rams = (USUAL_CELLS >> tuple.min(USUAL_ADDRESS_BITS)).min(512);
                Self { levels: 15, rams, tuple, window: None, contrast: 16.0 }
            }
        };
        match job.epsilon() {
            Some(epsilon) => usual.under_noise(job, comparison, epsilon),
            None => usual,
        }
    }

    /// Noise grows with the RAMs and drowns rare cells, so rows must gather in fewer of them.
    fn under_noise(self, job: &Job, comparison: Comparison, epsilon: f64) -> Self {
        let rows = job.privacy.expected_rows.unwrap_or(1);
        let signal = f64::from(rows) / job.data.classes.len() as f64
            * privacy::rho_for(epsilon, job.privacy.delta).sqrt();
        let bits = ((signal / 8.0) as usize).max(4).ilog2() as usize;
        let (rams, tuple) = match (comparison, self.window) {
            (Comparison::Rank, _) => (64, 2 + bits / 2),
            (_, Some(_)) => (self.rams, 2 * bits),
            (_, None) => (32, bits),
        };
        Self { rams, tuple: tuple.min(self.tuple), ..self }
    }
}

impl Settings {
    pub fn of(job: &Job) -> Result<Self> {
        check_keys(job).map_err(Error::Job)?;
        let (model, schema) = (&job.model, job.schema());
        let comparison = model.encoding.unwrap_or_default();
        let defaults = Defaults::of(job, comparison);
        let rams = model.rams.unwrap_or(defaults.rams);
        let head_start = model.threshold.map_or(0, |it| wisard::head_start(it, rams));
        let mut design = Design {
            comparison,
            rams,
            tuple: model.tuple.unwrap_or(defaults.tuple),
            address_bits: 0,
            hashes: model.hashes.unwrap_or(1),
            window: model.window.or(defaults.window),
            classes: job.data.classes.len(),
            verdict: match model.reveal {
                Reveal::Label => Verdict::Label { head_start },
                Reveal::Scores => Verdict::Votes,
            },
            seed: job.training.seed,
        };
        let usual_bits = design.tuple_bits().min(USUAL_ADDRESS_BITS) as u32;
        design.address_bits = model.address_bits.unwrap_or(usual_bits);
        let bleaching = Bleaching {
            min_count: model.bleaching.unwrap_or(1),
            contrast: model.contrast.unwrap_or(defaults.contrast),
            balance: model.balance.unwrap_or(true),
            noise: 0.0,
            seed: job.training.seed,
        };
        let thresholds = model.thresholds.clone();
        let levels = thresholds.as_ref().map(Vec::len).or(model.levels).unwrap_or(defaults.levels);
        let is_large = |shape: &[usize]| shape.len() > 1 || shape[0] > MAX_SEPARATE_VALUES;
        let is_shared = thresholds.is_some()
            || comparison == Comparison::Rank
            || job.data.image.as_deref().is_some_and(is_large);
        let groups = if is_shared { 1 } else { schema.width() };
        let survey = Survey::new(schema.width(), groups, job.epsilon().is_some());
        Ok(Self { schema, design, bleaching, levels, thresholds, survey, phases: phases(job) })
    }

    pub fn cells(&self) -> usize {
        (self.design.rams * self.design.hashes) << self.design.address_bits
    }

    /// Generous bounds: no number takes more than 5 bytes.
    pub fn layout_bytes(&self) -> usize {
        let Self { design, survey, levels, .. } = self;
        5 * (survey.groups * (levels + 4)
            + (2 * design.rams + design.hashes) * design.tuple_bits()
            + 32)
    }

    pub fn model_bytes(&self) -> usize {
        let entries = self.cells() * self.design.classes.div_ceil(CLASSES_PER_ENTRY);
        self.layout_bytes() + 5 * entries + NAME_BYTES
    }
}

fn phases(job: &Job) -> Vec<Phase> {
    let is_rank = job.model.encoding == Some(Comparison::Rank);
    let looks: &[Look] = match job.epsilon() {
        _ if job.model.thresholds.is_some() => &[],
        None if is_rank && job.data.pixel_range.is_none() => &[Look::Magnitudes],
        _ if is_rank => &[],
        None => &[Look::Magnitudes, Look::Histogram, Look::Closer],
        Some(_) => &[Look::Histogram],
    };
    let units = units::step(job, UNITS_SHARE).map(|_| Phase::Units);
    let survey = looks.iter().map(|&look| Phase::Survey(look));
    let preparations = units.into_iter().chain([Phase::ClassRows]).chain(survey);
    preparations.chain([Phase::Cells]).collect()
}

fn check_keys(job: &Job) -> Result<(), String> {
    let Job { model, data, .. } = job;
    let is_rank = model.encoding == Some(Comparison::Rank);
    within("model.rams", model.rams, 1..=MAX_RAMS)?;
    let tuples = if is_rank { 2..=MAX_RANK_TUPLE } else { 1..=MAX_TUPLE_BITS };
    within("model.tuple", model.tuple, tuples)?;
    within("model.address_bits", model.address_bits, 1..=MAX_ADDRESS_BITS)?;
    within("model.hashes", model.hashes, 1..=MAX_HASHES)?;
    within("model.levels", model.levels, 1..=MAX_LEVELS)?;
    within("model.window", model.window, 2..=1 << 20)?;
    within("model.bleaching", model.bleaching, 1..=i32::MAX as u32)?;
    within("model.contrast", model.contrast, 1.0..=f32::INFINITY)?;
    let thresholds = model.thresholds.as_deref();
    within("the number of model.thresholds", thresholds.map(<[_]>::len), 1..=MAX_LEVELS)?;
    for (name, categories) in &data.categories {
        let key = format!("the number of categories of {name:?}");
        within(&key, Some(categories.len()), 2..=MAX_LEVELS + 1)?;
    }
    let is_ascending =
        |all: &[f32]| all.is_sorted_by(|a, b| a < b) && all.iter().all(|x| x.is_finite());
    let levels = thresholds.map(<[_]>::len).or(model.levels);
    let (is_image, has_thresholds) = (data.image.is_some(), thresholds.is_some());
    ensure!(is_image || !is_rank, "encoding = \"rank\" compares pixels, and needs data.image");
    // Otherwise a client could put in codes that no pixel has.
    let fills_its_bits = levels.is_none_or(|levels| (levels + 1).is_power_of_two());
    ensure!(
        fills_its_bits || !is_rank,
        "encoding = \"rank\" needs 1, 3, 7, 15, 31, 63, 127 or 255 levels"
    );
    ensure!(is_image || !has_thresholds, "model.thresholds needs data.image");
    ensure!(
        model.levels.is_none() || !has_thresholds,
        "give model.levels or model.thresholds, not both"
    );
    ensure!(thresholds.is_none_or(is_ascending), "model.thresholds must be ascending numbers");
    let window_fits = model.window.is_none() || matches!(data.image.as_deref(), Some([_, _, _]));
    ensure!(window_fits, "model.window needs data.image = [channels, height, width]");
    Ok(())
}
