//! What a kind of job provides: a list of sums, and a half for each end of them.

use std::sync::Arc;

use tacita_data::Rows;

use crate::{Input, Outcome, Product, Report, Request, Result, SecretRng, Step, Words};

/// One job's way of learning from sums.
pub trait Algorithm: Send + Sync {
    /// Every sum that the job may take, in order. The last is always asked for. Its request carries the
    /// job's product, which its sum leaves alone; only the report may still grow.
    fn steps(&self) -> Vec<Step>;

    /// Set if each term under an epsilon covers only a sample of the rows, which its [`Member`] draws
    /// afresh from its secret, each row with this chance. Every step with a share then has one of 1.
    fn sampling_rate(&self) -> Option<f64> {
        None
    }

    /// The coordinator's half: fresh, or from what [`Leader::save`] wrote.
    fn leader(self: Arc<Self>, saved: Option<&[u8]>) -> Result<Box<dyn Leader>>;

    /// A site's half: fresh, or from what [`Member::save`] gave.
    fn member(self: Arc<Self>, input: Input, saved: Option<&[u8]>) -> Result<Box<dyn Member>>;

    /// `None` unless it makes a model. Such an algorithm only trains: the sums that deliver and
    /// validate its model are added after its own.
    fn scoring(&self) -> Option<&dyn Scoring> {
        None
    }
}

/// How a site gets each row's scores, whatever the model reveals to a client.
pub trait Scoring {
    /// The limit on the model's file, and on a [scorer](Leader::scorer).
    fn max_bytes(&self) -> usize;

    /// Row after row: a logit for each class, the predicted value of a target, or a log hazard
    /// ratio. They depend on that row alone, and are NaN if it gets no answer.
    fn scores(&self, scorer: &[u8], rows: &Rows) -> Result<Vec<f32>>;

    /// False if a classifier's scores only rank rows, and their softmax is no risk.
    fn gives_risks(&self) -> bool {
        true
    }
}

/// The half that learns from sums. The coordinator and every site each run one, and all must get the
/// same requests and product, bit for bit, on any processor. A model in a request therefore has the
/// default version; the product is given its own later.
pub trait Leader: Send {
    /// The request for `step`, or `None` to leave that step out, as when a fit has converged. Asked
    /// again, also after saving and resuming, it is the same. Any earlier sum may have been given up
    /// if its step [may miss sites](Step::may_miss_sites) or is [dispensable](Step::dispensable).
    fn ask(&mut self, step: usize) -> Result<Option<Request>>;

    /// The length of the terms for `step`, where its request sets that rather than the schedule.
    fn words(&self, _step: usize) -> Option<usize> {
        None
    }

    /// Takes the sum for the request that it last made.
    fn absorb(&mut self, sum: Sum, report: &mut Report) -> Result<()>;

    /// What the job has made, once every step is past.
    fn product(&self) -> Result<Product>;

    /// All that [`Scoring::scores`] needs, once every step is past.
    fn scorer(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    /// Why that scorer's risks may be extreme, if it has no proper fit behind it.
    fn flaw(&self) -> Option<String> {
        None
    }

    /// Appends all that it takes to resume.
    fn save(&self, bytes: &mut Vec<u8>);
}

/// A site's half. Any request may be hostile, and any earlier one left out.
pub trait Member: Send {
    /// Refuses a new request that must not be worked on, without looking at the site's data.
    fn admit(&mut self, _request: &Request) -> Result<()> {
        Ok(())
    }

    /// This site's term, before noise. The last step also leaves the job's product, and what the
    /// site alone has found of it, in `outcome`.
    fn answer(
        &mut self,
        request: &Request,
        secret: &mut SecretRng,
        outcome: &mut Outcome,
    ) -> Result<Words>;

    /// Sets the proven sum of the request that it last answered beside its own part, if that is an update.
    fn gauge(&self, _sum: Sum) -> Option<Gauge> {
        None
    }

    /// What it must know after a restart. That is on disk before anything is sent.
    fn save(&self) -> Vec<u8> {
        Vec::new()
    }
}

/// The sites' terms for one step, added up.
#[derive(Clone, Copy)]
pub struct Sum<'a> {
    /// The place in the schedule.
    pub step: usize,
    /// Of the step's width and length.
    pub words: &'a Words,
    /// How many sites it covers.
    pub sites: usize,
    /// The standard deviation of the noise in each word; 0 without an epsilon.
    pub noise: f64,
}

/// A round's update, and one site's part in it. It never leaves that site.
#[derive(Clone, Copy, Debug)]
pub struct Gauge {
    /// The size of the sites' mean update, such as its L2 norm, less whatever noise may explain.
    pub length: f64,
    /// That of the update which this site would have made alone, in the same unit.
    pub own_length: f64,
    /// The rows that all sites have declared together, if they have.
    pub rows: Option<f64>,
    /// This site's.
    pub own_rows: f64,
}
