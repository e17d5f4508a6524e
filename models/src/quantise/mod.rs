//! From a float network to an integer model.
//!
//! The network is first rewritten to have a node for each stage (`lower`), which `staged` indexes.
//! A `sample` of rows tells which values its codes must cover (`survey`), and what an error anywhere
//! costs (`tolerance`, `profile`). Then `search` chooses `widths` from a `menu` of `estimate`s,
//! `coding` says what each code stands for, and `candidate` rounds the weights.

mod agreement;
mod answers;
mod blueprint;
mod candidate;
mod codes;
mod coding;
mod counting;
mod estimate;
mod factors;
mod heads;
mod inputs;
mod lower;
mod magnitudes;
mod menu;
mod profile;
mod progress;
mod reservoir;
mod rounding;
mod sample;
mod search;
mod signs;
mod span;
mod staged;
mod survey;
#[cfg(test)]
mod tests;
mod tolerance;
mod vicinity;
mod whole;
mod widths;

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use tacita_data::{Rows, Schema, escape, names};

pub use agreement::{Agreement, agreements};
pub use answers::AnswerKind;
pub(crate) use inputs::public_range;
pub use progress::{Progress, Task};
pub use reservoir::Reservoir;
pub use tolerance::Fit;

use blueprint::Blueprint;
use candidate::Candidate;
use profile::Profile;
use search::Search;
use survey::{Room, Survey};
use tacita_plan::Model;
use tacita_plan::card::{CardFields, Range, Version};
use tacita_plan::integer::{Invalid, Plan};
use tolerance::Yardstick;

use crate::float::Network;

/// Fewer rows say too little about the values that a network will meet.
pub const MIN_ROWS: usize = 20;
/// What [`Settings::bits`] may be.
pub const FIXED_BITS: RangeInclusive<u32> = 2..=profile::WIDEST_INPUT as u32;
/// A model that costs no more than this at ordinary widths gets so many times the usual headroom.
const CHEAP_BYTES: u64 = 500_000;
const CHEAP_HEADROOM: f64 = 4.0;
/// Among models that miss the tolerance, one with less room must leave at most this share of the error.
const WORTH_LESS_ROOM: f64 = 0.7;

/// The bytes of one query by a plan.
pub type Cost<'a> = &'a (dyn Fn(&Plan) -> u64 + Sync);

/// What a client learns of a classification.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reveal {
    /// Only the decision.
    #[default]
    Label,
    /// Also the probabilities or scores behind it.
    Scores,
}

/// What a network does not say about the model to be made of it.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How files become rows.
    pub schema: Schema,
    /// See [`CardFields::label`].
    pub label: Option<String>,
    /// Names for the classes of the first head that has so many. May be empty.
    pub classes: Vec<String>,
    /// For each head. If empty, the graph must show them.
    pub answers: Vec<AnswerKind>,
    /// Whether each calibration row came with several labels or targets.
    pub has_several_labels: bool,
    /// For every head that classifies.
    pub reveal: Reveal,
    /// See [`Head::threshold`](tacita_plan::card::Head::threshold).
    pub threshold: Option<f64>,
    /// See [`CardFields::fill_ins`].
    pub fill_ins: Vec<Option<f32>>,
    /// Fixes the width of the inputs and of every activation, as far as more bits help.
    pub bits: Option<u32>,
    /// Fixes the width of the inputs alone, whatever [`Self::bits`] says.
    pub input_bits: Option<u32>,
    /// Keeps a model that misses its tolerance. Fixed bits imply it.
    pub accept_error: bool,
    /// The values to accept: one range for all, or one for each. If empty, the rows decide.
    pub ranges: Vec<Range>,
    /// Hidden values get this many times the usual room beyond those of the rows.
    pub headroom: f64,
    /// Whether a plan's sums are narrow enough for the cheapest kind of product. A large network's
    /// are narrowed until they are, unless it would then miss its tolerance.
    pub is_affordable: fn(&Plan) -> bool,
    /// Is told how far the work has come.
    pub progress: Progress,
}

/// A model, and what became known of it.
pub struct Tuned {
    /// The cheapest that was found within the tolerance, or else the closest.
    pub model: Model,
    /// For each head.
    pub fits: Vec<Fit>,
    /// Whether it misses its tolerance, and more fixed bits would come closer.
    pub more_bits_help: bool,
    /// For each stage, the name of the network's node that it comes from.
    pub layers: Vec<String>,
}

/// The commonest cause of huge numbers.
const MASKS: &str = "if that is a padding mask, export without it, since masks must be constant";

/// Why a network gives no model.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "a variant's message shows what its fields are")]
pub enum Error {
    /// Only so many calibration rows are given, or lie within the accepted ranges.
    #[error("calibration needs at least {MIN_ROWS} rows, but there are only {0}")]
    TooFewRows(usize),
    /// The schema or the rows do not fit the network's input.
    #[error("the network takes {network} values in a row, but the data has {data}")]
    Width { network: usize, data: usize },
    /// A calibration row, counted from 1, holds NaN or an infinity.
    #[error("row {row}, {place}: a calibration value is missing or infinite")]
    BadValue { row: usize, place: String },
    /// A calibration row picks no row of an embedding.
    #[error("{place}: the calibration value {value} is not one of the codes, 0 to {last}")]
    NoCode {
        /// As the schema names it.
        place: String,
        /// What the row holds there.
        value: f32,
        /// The greatest code.
        last: u32,
    },
    /// The network overflows, or leaves the domain of a function.
    #[error(
        "at {0}, the network computes an infinite or undefined value from a calibration row; {MASKS}"
    )]
    NotFinite(String),
    /// No head has as many classes as [`Settings::classes`] names.
    #[error("{names} class names do not fit a network with {scores} scores")]
    Classes { names: usize, scores: usize },
    /// A head's kind of answer is in doubt, or not the one stated. The text says what to do.
    #[error("{0}")]
    Answer(String),
    /// [`Settings::classes`] holds this name twice.
    #[error("the class {} is named twice", escape::quoted(.0))]
    RepeatedClass(String),
    /// [`Settings::threshold`] is no probability, or no head takes one.
    #[error(
        "a threshold needs two classes or independent labels, and lies strictly between 0 and 1"
    )]
    Threshold,
    /// [`Settings::bits`] is outside [`FIXED_BITS`].
    #[error("the width must be {} to {} bits", FIXED_BITS.start(), FIXED_BITS.end())]
    Bits,
    /// Even the coarsest weights overflow the widest accumulator.
    #[error("the sums at {0} do not fit 32 bits; {MASKS}")]
    TooWide(String),
    /// No widths keep this head within its tolerance; see [`Settings::accept_error`].
    #[error("the model misses the network's scores by {0}")]
    Inexact(Fit),
    /// [`Settings::ranges`] has the wrong length, or an empty range.
    #[error("each input needs bounds, with the lower below the upper")]
    Bounds,
    /// The plan would be past a limit.
    #[error("the network cannot be compiled: {0}")]
    Invalid(#[from] Invalid),
}

impl std::str::FromStr for Reveal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "label" => Ok(Self::Label),
            "scores" => Ok(Self::Scores),
            _ => Err("expected label or scores"),
        }
    }
}

impl Settings {
    /// Reveals labels, with numbered classes unless the network names them, at default widths.
    pub fn new(schema: Schema) -> Self {
        Self {
            schema,
            label: None,
            classes: Vec::new(),
            answers: Vec::new(),
            has_several_labels: false,
            reveal: Reveal::Label,
            threshold: None,
            fill_ins: Vec::new(),
            bits: None,
            input_bits: None,
            accept_error: false,
            ranges: Vec::new(),
            headroom: 1.0,
            is_affordable: |_| true,
            progress: Progress::default(),
        }
    }

    fn check(&self, network: &Network) -> Result<(), Error> {
        let (network, data) = (network.input_shape.iter().product(), self.schema.width());
        ensure!(network == data, Error::Width { network, data });
        if let Some(class) = names::repeated(self.classes.iter().map(String::as_str)) {
            return Err(Error::RepeatedClass(class.into()));
        }
        ensure!(self.threshold.is_none_or(|it| it > 0.0 && it < 1.0), Error::Threshold);
        ensure!([0, 1, data].contains(&self.ranges.len()), Error::Bounds);
        ensure!(self.ranges.iter().all(|range| range.is_valid()), Error::Bounds);
        let mut bits = self.bits.iter().chain(&self.input_bits);
        ensure!(bits.all(|bits| FIXED_BITS.contains(bits)), Error::Bits);
        Ok(())
    }
}

/// The model with the lowest `cost` whose scores on `rows` stay close to the network's.
pub fn from_rows(
    network: &Network,
    settings: &Settings,
    rows: &Rows,
    cost: Cost,
) -> Result<Model, Error> {
    tune(network, settings, rows, cost).map(|tuned| tuned.model)
}

/// [`from_rows`], with how close the model comes.
pub fn tune(
    network: &Network,
    settings: &Settings,
    rows: &Rows,
    cost: Cost,
) -> Result<Tuned, Error> {
    let mut blueprint = Blueprint::new(network, settings, rows)?;
    ensure!(rows.len() >= MIN_ROWS, Error::TooFewRows(rows.len()));
    let start = vec![search::START; blueprint.graph.tensors.len()];
    let is_cheap = cost(&blueprint.plan(&start)) <= CHEAP_BYTES;
    let room = match settings.bits {
        Some(bits) if bits < survey::GUARDED_BITS => Room::Narrow(bits),
        None if is_cheap => Room::Times(CHEAP_HEADROOM * settings.headroom),
        _ => Room::Times(settings.headroom),
    };
    // Each doubling of a range doubles the rows whose sums are too close to 0 to get their sign.
    let margin = match blueprint.graph.has_signs_of_input() {
        true => inputs::NARROW_MARGIN,
        false => inputs::margin(settings.bits),
    };
    let mut closest = blueprint.tune(settings, rows, (room, margin), cost)?;

    // Right answers for typical rows come before answers for unusual ones.
    let usual = is_cheap.then_some((Room::Times(settings.headroom), margin));
    let tight = [inputs::NARROW_MARGIN, inputs::LEAST_MARGIN].map(|margin| (Room::Tight, margin));
    for less_room in usual.into_iter().chain(tight).filter(|_| settings.bits.is_none()) {
        if closest.miss().is_none() {
            break;
        }
        let tighter = blueprint.tune(settings, rows, less_room, cost)?;
        if tighter.miss().is_none() || tighter.excess() < WORTH_LESS_ROOM * closest.excess() {
            closest = tighter;
        }
    }
    match closest.miss() {
        Some(miss) if settings.bits.is_none() && !settings.accept_error => {
            Err(Error::Inexact(miss))
        }
        _ => Ok(closest),
    }
}

impl Tuned {
    /// The worst head's error, in tolerances.
    fn excess(&self) -> f64 {
        self.fits.iter().map(|fit| fit.error / fit.tolerance).fold(0.0, f64::max)
    }

    /// The first head that misses its tolerance.
    pub fn miss(&self) -> Option<Fit> {
        self.fits.iter().copied().find(|fit| !fit.is_within_tolerance())
    }
}

fn check_rows(rows: &Rows, rows_before: usize, schema: &Schema) -> Result<(), Error> {
    let (width, data) = (schema.width(), rows.width());
    ensure!(data == width || rows.is_empty(), Error::Width { network: width, data });
    let Some(at) = rows.values().iter().position(|value| !value.is_finite()) else { return Ok(()) };
    Err(Error::BadValue { row: rows_before + at / width + 1, place: schema.value_name(at % width) })
}

impl Blueprint {
    /// Knows nothing yet of any value, nor the inputs' ranges.
    fn new(network: &Network, settings: &Settings, rows: &Rows) -> Result<Self, Error> {
        settings.check(network)?;
        check_rows(rows, 0, &settings.schema)?;
        settings.progress.begin("arranging the layers", 0);
        let (mut graph, forms) = lower::lower(network);
        graph.check_codes(rows, &settings.schema)?;
        let goals = heads::finish(&mut graph, forms, network, settings, rows)?;
        let narrowest = widths::Widths { bits: *FIXED_BITS.start(), precision: 1, ..search::START };
        let blueprint = Self {
            dimensions: settings.schema.shape().map_or(vec![graph.tensors[0].values()], Vec::from),
            pools: graph.pools(),
            graph,
            goals,
            ranges: Vec::new(),
            input_bits: settings.input_bits,
            covers: Vec::new(),
            is_guarded: settings.bits.is_none_or(|bits| bits >= survey::GUARDED_BITS),
            progress: settings.progress.clone(),
            means: Vec::new(),
            roundings: Vec::new(),
        };
        blueprint.plan(&vec![narrowest; blueprint.graph.tensors.len()]).validate()?;
        Ok(blueprint)
    }

    fn tune(
        &mut self,
        settings: &Settings,
        rows: &Rows,
        (room, margin): (Room, f64),
        cost: Cost,
    ) -> Result<Tuned, Error> {
        self.ranges = match &settings.ranges[..] {
            [] => inputs::ranges(&settings.schema, &self.graph, rows, margin),
            given => inputs::given(&self.graph, given),
        };
        self.ranges = inputs::with_codes(&self.graph, std::mem::take(&mut self.ranges));
        let mut sample = sample::draw(rows, &self.ranges, self.graph.work())?;
        self.graph.vary_codes(&mut sample.rows);
        let mut survey = Survey::of(&self.graph, &sample, &self.progress)?;
        self.covers = survey.covers(&self.graph, room);
        self.graph.learn_sign_slopes(&survey);
        let means = std::mem::take(&mut survey.means);
        let yardstick = Yardstick::new(&self.graph, &self.goals, &survey.scores, &means, &sample);
        self.means = means;
        let mut profile = Profile::of(self, &yardstick, sample.tried());
        let search = Search::new(self, &mut profile, sample.tried(), cost)?;
        let (candidate, more_bits_help) = match settings.bits {
            Some(bits) => search.finest(bits, &yardstick)?,
            None => (search.cheapest(&yardstick, settings.is_affordable)?, false),
        };
        let fits = yardstick.fits(&self.goals, &candidate);
        let layers = self.graph.network.nodes.iter().map(|node| node.name.clone()).collect();
        Ok(Tuned { model: self.model(candidate, settings)?, fits, more_bits_help, layers })
    }

    fn model(&self, candidate: Candidate, settings: &Settings) -> Result<Model, Error> {
        let heads = self.goals.iter().zip(candidate.scales);
        let heads = heads.map(|(goal, scale)| goal.head(scale.readout(goal.kind)));
        let card = CardFields {
            version: Version::fresh(),
            schema: settings.schema.clone(),
            label: settings.label.clone(),
            fill_ins: settings.fill_ins.clone(),
            encoding: inputs::encoding(&self.graph, &self.ranges),
            plan: candidate.plan,
            heads: heads.collect(),
        };
        Ok(Model::new(card, candidate.parameters)?)
    }
}
