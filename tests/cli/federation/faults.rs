//! Faults seen in other products, tried on a job of one weighted mean.

use std::thread;

use tacita_federation::fixed::{self, Scale};
use tacita_federation::{Bulk, Error, Request, Result, Step, Width, Words};
use tacita_measure::parties::Parties;

use super::*;

struct Mean {
    scale: Scale,
    mean: Option<Vec<f32>>,
}

impl coordinator::Half for Mean {
    fn request(&self) -> Option<Request> {
        self.mean.is_none().then(|| Request::new(0, Bulk::default(), &self.scale))
    }

    fn absorb(&mut self, sum: Words, _: usize) -> Result<()> {
        self.mean = Some(self.scale.decode(sum.as_u32()).ok_or(Error::ImplausibleSum("updates"))?);
        Ok(())
    }

    fn abandon(&mut self) -> Result<()> {
        Err(Error::MissingSites("updates"))
    }

    fn save(&self) -> Vec<u8> {
        Vec::new()
    }
}

#[derive(Clone)]
struct Update {
    values: Vec<f32>,
    rows: u32,
    takes: Duration,
}

impl site::Half for Update {
    fn admit(&mut self, _: &Request, save: site::Save) -> Result<()> {
        save(&[]).map_err(Error::Save)
    }

    fn answer(&mut self, request: &Request, _: site::Save) -> Result<Words> {
        thread::sleep(self.takes);
        let (scale, mut term): (Scale, _) = (request.parse_detail()?, Vec::new());
        scale.encode(&self.values, self.rows, &mut rand::make_rng(), &mut term);
        Ok(Words::U32(term))
    }
}

fn update(values: Vec<f32>, rows: u32) -> Update {
    Update { values, rows, takes: Duration::ZERO }
}

/// The secure mean, for which every site must have connected exactly once.
fn mean(updates: Vec<Update>) -> Vec<f32> {
    let parties = Parties::generate((0..updates.len()).map(|site| site.to_string()));
    let job = parties.job("mean", &format!("[model]\nkind = \"custom\"\n{NO_NOISE}")).unwrap();
    let steps = [Step::new("updates", Width::U32, updates[0].values.len() + fixed::TRAILER, 8)];
    let bounds = updates.iter().map(|update| fixed::bound(&update.values, update.rows));
    let half = Mean { scale: Scale::agree(bounds.sum()).unwrap(), mean: None };
    let (sites, mut joined) = (updates.len(), 0);
    let watch = |event: coordinator::Event, _: &Mean| {
        joined += usize::from(matches!(event, coordinator::Event::Joined(_)));
    };
    let (mean, _) =
        parties.run((&job, &steps), half, updates, watch, |half| half.mean.clone()).unwrap();
    assert_eq!(joined, sites);
    mean.unwrap()
}

#[test]
fn large_updates_from_large_sites_give_the_true_mean() {
    let found = mean([0.5, 9.0, -100.0].map(|value| update(vec![value], 15_000)).into());
    assert!((found[0] + 90.5 / 3.0).abs() < 1e-4);
}

#[test]
fn sixteen_large_sites_at_the_extreme_do_not_wrap() {
    assert_eq!(mean(vec![update(vec![1e30, -1e30], 60_000); 16]), [1e30, -1e30]);
}

#[test]
fn an_update_larger_than_any_window_is_streamed() {
    let values: Vec<f32> = (0..3_000_000).map(|index| (index % 1021) as f32).collect();
    let found = mean(vec![update(values.clone(), 1); 3]);
    assert!(found.len() == values.len());
    assert!(found.iter().zip(values).all(|(found, value)| (found - value).abs() < 1e-3));
}

#[test]
fn training_that_outlasts_the_idle_timeout_keeps_the_site_in_the_job() {
    let slow = Update { takes: Duration::from_secs(13), ..update(vec![4.0], 1) };
    assert_eq!(mean(vec![slow, update(vec![1.0], 1), update(vec![1.0], 1)]), [2.0]);
}
