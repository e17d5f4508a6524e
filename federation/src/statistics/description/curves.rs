//! Kaplan-Meier curves from counts on a public grid of times.
//!
//! A row that is censored inside an interval counts as at risk for half of it. Where all times lie
//! on the grid, the curve is Kaplan and Meier's.

use super::log_rank::Contrast;
use super::tally::{self, Tally};
use crate::algorithm::Sum;
use crate::findings::{
    Curve, Point, Survival, Table, is_few, round_step, rounded, shown, shown_despite,
};
use crate::job::MAX_TIMES;
use crate::statistics::distributions::NORMAL_REACH;
use crate::statistics::scaled::{self, Totals};
use crate::survey::FEW;
use crate::{Error, Examples, Job, Result, SecretRng, Step, Targets, Width, Words, wide};

/// An interval counts its events, the rows censored inside it, and those censored at its end.
const FATES: usize = 3;
/// The most intervals of a default grid, without and with noise.
const INTERVALS: [f64; 2] = [100.0, 12.0];

fn groups(job: &Job) -> usize {
    job.curve_column().map_or(1, |(_, column)| column.width())
}

pub fn step(job: &Job, share: f64) -> Step {
    let purpose = "each group's events and censorings in each interval of time";
    let step = Step::new(purpose, Width::U64, 1, 8 + 4 * MAX_TIMES);
    if job.epsilon().is_some() { scaled::step(step, share, 1.0) } else { step }
}

/// For each group, each interval's fates, and then the rows that outlast them all.
fn counts(job: &Job, times: usize) -> usize {
    groups(job) * (FATES * times + 1)
}

/// Without noise, the counts are followed by each group's events right at each time, and the test.
pub fn words(job: &Job, times: usize) -> usize {
    let exact = groups(job) * times + Contrast::numbers(groups(job)) * wide::WORDS;
    counts(job, times) + if job.epsilon().is_some() { 0 } else { exact }
}

/// The job's times, or round ones up to the end of its range or of nearly all follow-up.
pub fn grid(job: &Job, all: &Tally) -> Vec<f32> {
    let columns = job.described_columns();
    let (place, column) = (columns.len() - 1, &columns[columns.len() - 1]);
    let seen = all.moments(job, place, column).and_then(|it| Some(it.mean + 4.0 * it.deviation?));
    let stated = job.data.ranges.get(&column.name).map(|range| f64::from(range[1]));
    let end =
        stated.into_iter().chain(seen).reduce(f64::min).filter(|&it| it > 1e-9).unwrap_or(1.0);
    let step = round_step(end / INTERVALS[usize::from(job.epsilon().is_some())]);
    let round = (1..=(end / step).ceil() as u32).map(|steps| (f64::from(steps) * step) as f32);
    job.model.times.clone().unwrap_or_else(|| round.collect())
}

/// A site's rows that have a group, from the latest time to the earliest.
pub struct Followed(Vec<Row>);

struct Row {
    time: f32,
    is_event: bool,
    group: usize,
}

impl Followed {
    pub fn of(job: &Job, examples: &Examples) -> Self {
        let Targets::Survival { times, events } = &examples.targets else {
            return Self(Vec::new());
        };
        let groups =
            job.curve_column().and_then(|(place, _)| tally::cells(job, examples).nth(place));
        let row = |(row, (&time, &is_event)): (usize, _)| {
            let group = groups.as_ref().map_or(0.0, |groups| groups[row]);
            (!group.is_nan()).then_some(Row { time, is_event, group: group as usize })
        };
        let mut rows: Vec<Row> = times.iter().zip(events).enumerate().filter_map(row).collect();
        rows.sort_by(|a, b| b.time.total_cmp(&a.time));
        Self(rows)
    }

    pub fn term(&self, job: &Job, times: &[f32], secret: &mut SecretRng) -> Result<Words> {
        ensure!(times.len() <= MAX_TIMES, Error::MalformedRequest);
        let places = self.0.iter().map(|row| {
            let interval = times.partition_point(|&end| end < row.time);
            let fate = match times.get(interval) {
                Some(&end) if !row.is_event => 1 + usize::from(row.time == end),
                _ => 0,
            };
            row.group * (FATES * times.len() + 1) + FATES * interval + fate
        });
        if job.epsilon().is_some() {
            let mut totals = Totals::new(counts(job, times.len()));
            places.for_each(|place| totals.add(place, 1.0));
            return Ok(totals.into_term());
        }
        let mut words = vec![0; counts(job, times.len())];
        places.for_each(|place| words[place] += 1);
        let mut ties = vec![0; groups(job) * times.len()];
        for row in self.0.iter().filter(|row| row.is_event) {
            let interval = times.partition_point(|&end| end < row.time);
            if times.get(interval) == Some(&row.time) {
                ties[row.group * times.len() + interval] += 1;
            }
        }
        words.extend(ties);
        words.extend(wide::encode(self.contrast(groups(job)).0, secret));
        Ok(Words::U64(words))
    }

    /// On the exact times, within this site.
    fn contrast(&self, groups: usize) -> Contrast {
        let (mut contrast, mut at_risk) = (Contrast::new(groups), vec![0.0; groups]);
        for tied in self.0.chunk_by(|a, b| a.time == b.time) {
            let mut events = vec![0.0; groups];
            for row in tied {
                at_risk[row.group] += 1.0;
                events[row.group] += f64::from(row.is_event);
            }
            contrast.add(&at_risk, &events);
        }
        contrast
    }
}

/// One interval of one group.
struct Interval {
    events: f64,
    /// The rows that are censored right at its end.
    at_end: f64,
    at_risk: f64,
    /// The rows that are followed beyond it.
    later: f64,
    /// How many counts those are the total of.
    later_counts: f64,
}

fn intervals(counts: &[f64]) -> Vec<Interval> {
    let (mut later, mut later_counts) = (counts.iter().sum::<f64>(), counts.len() as f64);
    let interval = |&[events, inside, at_end]: &[f64; FATES]| {
        let at_risk = later - inside / 2.0;
        (later, later_counts) = (later - events - inside - at_end, later_counts - FATES as f64);
        Interval { events, at_end, at_risk, later, later_counts }
    };
    counts.as_chunks().0.iter().map(interval).collect()
}

impl Interval {
    /// Whether enough rows are at risk, for all that this noise can tell.
    fn is_known(&self, noise: f64) -> bool {
        let doubt = 4.0 * noise * (self.later_counts + FATES as f64).sqrt();
        self.at_risk >= FEW as f64 + doubt && self.at_risk - self.events >= doubt
    }
}

pub fn read(job: &Job, times: &[f32], sum: Sum, table: &Table) -> Survival {
    let (cells, groups) = (counts(job, times.len()), groups(job));
    let (counts, ties, noise, contrast) = if job.epsilon().is_some() {
        let (counts, noise) = scaled::read(sum);
        (counts, vec![0.0; groups * times.len()], noise, None)
    } else {
        let (counts, test) = sum.words.as_u64().split_at(cells + groups * times.len());
        let mut counts: Vec<f64> = counts.iter().map(|&it| it as f64).collect();
        let ties = counts.split_off(cells);
        (counts, ties, 0.0, Some(Contrast(wide::decode(test))))
    };
    let all: Vec<_> = counts.chunks(cells / groups).map(intervals).collect();
    let names = job.curve_column().map_or(vec!["all".into()], |(_, column)| {
        column.categories.iter().map(|category| format!("{}={category}", column.name)).collect()
    });
    let curve = |(place, (group, intervals)): (usize, (String, &Vec<Interval>))| {
        let mut points = points(times, intervals, &ties[place * times.len()..], noise);
        // The rows still followed, over the share that survives, are about the group's size.
        let size =
            job.curve_column().map(|(column, _)| table.all.columns[column].categories[place]);
        if noise == 0.0 && size == Some(None) {
            points.iter_mut().for_each(|point| point.at_risk = None);
        }
        Curve { group, points }
    };
    let log_rank = contrast.unwrap_or_else(|| noisy_contrast(&all, noise)).test(groups);
    Survival {
        curves: names.into_iter().zip(&all).enumerate().map(curve).collect(),
        log_rank,
        is_noisy: noise > 0.0,
    }
}

/// Leaves out each point that would tell of a few events, since the last point or still to come. Exact
/// figures would give those counts back, so each is rounded to what one event has taken from the curve,
/// or more. The rows at risk are rounded to fives, so that no two tell of a few who left between them.
fn points(times: &[f32], intervals: &[Interval], ties: &[f64], noise: f64) -> Vec<Point> {
    let mut points: Vec<Point> = Vec::new();
    let (mut survival, mut greenwood, mut squared_effects) = (1.0, 0.0, 0.0);
    let (mut unshown_events, mut later_events) =
        (0.0, intervals.iter().map(|it| it.events).sum::<f64>());
    let (mut shown_greenwood, mut one_event) = (0.0, 0.0);
    let known = intervals.iter().take_while(|it| it.is_known(noise));
    for ((&time, interval), tied_events) in times.iter().zip(known).zip(ties) {
        let &Interval { events, at_end, at_risk, later, later_counts } = interval;
        let followed = later + at_end + tied_events;
        survival *= 1.0 - events / at_risk;
        greenwood += events / (at_risk * (at_risk - events));
        // How noise in each count moves the logarithm of the survival.
        let of_events = greenwood - (at_risk - events).recip();
        squared_effects += of_events * of_events + 2.0 * greenwood * greenwood;
        if noise > 0.0 {
            let effects = squared_effects + later_counts * greenwood * greenwood;
            let spread =
                libm::exp(NORMAL_REACH * (greenwood.max(0.0) + noise * noise * effects).sqrt());
            let [low, high] = [survival / spread, survival * spread].map(|it| it.min(1.0));
            let survival = survival.min(points.last().map_or(1.0, |last| last.survival));
            let at_risk = shown_despite(noise * (later_counts + 1.0).sqrt(), followed);
            points.push(Point { time, survival, low: low.min(survival), high, at_risk });
            continue;
        }
        (unshown_events, later_events) = (unshown_events + events, later_events - events);
        if is_few(unshown_events) || is_few(later_events) {
            continue;
        }
        // That of the latest events, and so at most the standard error over the root of five.
        if unshown_events > 0.0 {
            one_event = survival * ((greenwood - shown_greenwood) / unshown_events).sqrt();
            shown_greenwood = greenwood;
        }
        // Greenwood's variance, on the scale of log(-log), which keeps the interval within 0 to 1.
        let spread = libm::exp(NORMAL_REACH * greenwood.sqrt() / libm::log(survival).abs());
        let end = |power| {
            if 0.0 < survival && survival < 1.0 { libm::pow(survival, power) } else { survival }
        };
        let at_risk = shown(followed).map(|rows| rows.saturating_add(FEW / 2) / FEW * FEW);
        unshown_events = 0.0;
        let [low, survival, high] =
            [end(spread), survival, end(spread.recip())].map(|it| rounded(it, one_event));
        let survival = survival.min(points.last().map_or(1.0, |last| last.survival));
        points.push(Point { time, survival, low: low.min(survival), high, at_risk });
    }
    points
}

/// On the grid and over all sites, with what the noise in each count does to it.
fn noisy_contrast(groups: &[Vec<Interval>], noise: f64) -> Contrast {
    let (mut contrast, size) = (Contrast::new(groups.len()), groups.len());
    // What one more row of each group does by having been at risk so far.
    let mut carried = vec![vec![0.0; size]; size];
    let mut later_counts = 0.0;
    for time in 0..groups[0].len() {
        let now = || groups.iter().map(|group| &group[time]);
        if now().filter(|it| it.is_known(noise)).count() < 2 {
            break;
        }
        let (at_risk, events): (Vec<_>, Vec<_>) =
            now().map(|it| (it.at_risk.max(0.0), it.events)).unzip();
        let (rows, all) = (at_risk.iter().sum::<f64>(), events.iter().sum::<f64>());
        contrast.add(&at_risk, &events);
        for (own, carried) in carried.iter_mut().enumerate() {
            let lead = |group: usize| noise * (f64::from(group == own) - at_risk[group] / rows);
            (0..size).for_each(|group| carried[group] -= all / rows * lead(group));
            contrast.add_noise(
                &(0..size).map(|group| carried[group] + lead(group)).collect::<Vec<_>>(),
            );
            (1..FATES).for_each(|_| contrast.add_noise(carried));
        }
        later_counts = groups[0][time].later_counts;
    }
    for carried in carried {
        contrast.add_noise(&carried.iter().map(|it| it * later_counts.sqrt()).collect::<Vec<_>>());
    }
    contrast
}
