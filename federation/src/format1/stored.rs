//! What format 1 kept of a job, field for field. Nothing here may change.
//!
//! A type ends early where the rest of its record is of no use.

use std::collections::BTreeMap;

use serde::Deserialize;

pub const OPENING: &[u8] = b"tacita state 1\n";
pub const JOB_DOMAIN: &[u8] = b"tacita job 1";
pub const CUSTOM_ROUNDS: u32 = 10;

/// The keys that counted towards a job's identity, by section. So did all outside these sections.
pub const KEYS: [(&str, &str); 4] = [
    ("data", "label classes features image pixel_range ranges missing categories"),
    (
        "model",
        "kind reveal threshold layers start bits encoding levels thresholds rams tuple window \
         address_bits hashes bleaching contrast balance",
    ),
    (
        "training",
        "rounds min_sites seed algorithm local_steps batch learning_rate server_learning_rate \
         proximal weight_decay metrics",
    ),
    ("privacy", "epsilon delta expected_rows colluders clip"),
];

type Digest = [u8; 32];

/// `result`, at either end.
#[derive(Deserialize)]
pub struct LastRequest {
    pub step: u32,
    _detail: Vec<u8>,
    pub bulk: Vec<u8>,
}

/// `account`, at a site of a built-in job.
#[derive(Deserialize)]
pub struct Account {
    _job: Digest,
    _rows: Digest,
    _last: Option<(u32, Digest, [u8; 32])>,
    pub rho_spent: f64,
}

/// `account`, at a site of a custom job.
#[derive(Deserialize)]
pub struct CustomAccount {
    pub step: u32,
    _request: Digest,
    _seed: [u8; 32],
    /// In the last step, a count of rows and a weighted total for each metric.
    pub numbers: Vec<f64>,
}

/// `checkpoint-*` of a built-in job. A network's goes on with a [`Network`].
#[derive(Deserialize)]
pub struct Checkpoint {
    _job: Digest,
    _step: u64,
    pub rho_spent: f64,
    pub report: Report,
    pub model: Option<Vec<u8>>,
}

/// `checkpoint-*` of a custom job, which goes on with the arrays' bytes.
#[derive(Deserialize)]
pub struct CustomCheckpoint {
    /// Each round has two.
    pub step: u32,
    _scales: Vec<f64>,
    pub report: Report,
    pub metrics: BTreeMap<u32, BTreeMap<String, f64>>,
}

#[derive(Deserialize)]
pub struct Network {
    pub parameters: Vec<f32>,
    _adam: (Vec<f32>, Vec<f32>, i32),
    /// The mean and deviation of each column, or of each channel of an image.
    pub features: Vec<(f32, f32)>,
    _briefing: (f64, f32, Option<f64>),
    _scaled_round: u32,
    _unchecked: Option<(u32, Vec<f32>)>,
    pub kept_rounds: u32,
}

#[derive(Deserialize)]
pub struct Report {
    pub rows: Option<u64>,
    pub rounds: Vec<Round>,
    pub confusion: Option<Vec<Vec<u64>>>,
    _epsilon_spent: Option<f64>,
}

#[derive(Deserialize)]
pub struct Round {
    pub round: u32,
    pub sites: u64,
    pub loss: Option<f64>,
    pub held_out_loss: Option<f64>,
    pub rolled_back: Option<String>,
}
