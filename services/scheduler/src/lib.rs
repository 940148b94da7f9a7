//! Decides which cluster gets which revision, and which run goes next.
//!
//! `core` decides, with no I/O. The rest feeds it from NATS, holds partitions by lease, and stores what it decides.

pub mod core;
mod gauges;
mod leases;
mod members;
mod origins;
mod preview;
mod retention;
mod shell;
mod subscriptions;
mod unanswered;
mod writer;

use std::time::Duration;

pub use shell::run;
use tender_proto::rollout::Guard;

#[derive(Clone, Debug)]
pub struct Options {
    /// How often a source is looked at, unless its resource says otherwise.
    pub poll_interval: Duration,
    /// How long another scheduler may be silent before its partitions are taken.
    pub lease_timeout: Duration,
    /// How long a runner may be silent, while a gateway is up, before its run is lost.
    pub runner_timeout: Duration,
    pub step_timeout: Duration,
    /// How long an interrupted step has to stop.
    pub step_grace: Duration,
    /// How long a runner waits at a gate before it is given up.
    pub gate_timeout: Duration,
    pub max_log_bytes: u64,
    /// For a plan, and for a state.
    pub max_state_bytes: u64,
    /// Every undefined template value is an error.
    pub strict: bool,
    /// How long a cluster may be silent, while others are heard, before a rollout takes it for offline.
    pub offline_after: Duration,
    /// Unless a RolloutPolicy says otherwise.
    pub guard: Guard,
    /// Old runs expire, and blobs that nothing names are removed.
    pub retention: bool,
    /// How many of each stack's runs stay after they have ended.
    pub keep_runs: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            poll_interval: Duration::from_secs(60),
            lease_timeout: Duration::from_secs(5),
            runner_timeout: Duration::from_secs(120),
            step_timeout: Duration::from_secs(180 * 60),
            step_grace: Duration::from_secs(60),
            gate_timeout: Duration::from_secs(600),
            max_log_bytes: 256 << 20,
            max_state_bytes: 256 << 20,
            strict: false,
            offline_after: Duration::from_secs(60),
            guard: Guard::default(),
            retention: true,
            keep_runs: 200,
        }
    }
}
