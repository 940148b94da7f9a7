//! The scheduler's metrics. Each counts only its own partitions, so the sum over schedulers is the whole.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tender_bus::{Bus, Stream};
use tender_proto::{
    ids::{Partition, RunId},
    rollout::{Phase as RolloutPhase, Progress},
    run::{Phase, Run},
    status::{PlacementState, Presence},
};
use tender_telemetry::metrics::{self, Gauge};
use tokio::sync::watch;

use crate::core::Core;

const PERIOD: Duration = Duration::from_secs(1);
const QUEUE_PERIOD: Duration = Duration::from_secs(5);
const DEPLOYMENT_STATES: [(PlacementState, &str); 11] = [
    (PlacementState::Failed, "failed"),
    (PlacementState::Held, "held"),
    (PlacementState::Waiting, "waiting"),
    (PlacementState::Removing, "removing"),
    (PlacementState::Rendering, "rendering"),
    (PlacementState::Applying, "applying"),
    (PlacementState::Queued, "queued"),
    (PlacementState::Suspended, "suspended"),
    (PlacementState::Differs, "differs"),
    (PlacementState::Matches, "matches"),
    (PlacementState::Healthy, "healthy"),
];
const ROLLOUT_PHASES: [&str; 5] = ["progressing", "paused", "halted", "complete", "undone"];
const RUN_PHASES: [(Phase, &str); 9] = [
    (Phase::Queued, "queued"),
    (Phase::Pending, "pending"),
    (Phase::Running, "running"),
    (Phase::PendingApproval, "pending_approval"),
    (Phase::PendingTurn, "pending_turn"),
    (Phase::Successful, "successful"),
    (Phase::Failed, "failed"),
    (Phase::Cancelled, "cancelled"),
    (Phase::Lost, "lost"),
];

pub struct Gauges {
    measured: Option<Instant>,
    open_runs: HashSet<RunId>,
    offline_after: Duration,
    /// By handle, when a worker that can do its job last called.
    heard: HashMap<String, Timestamp>,
    /// By a label's value and then by what waits there, since when this scheduler has seen it wait.
    waiting: HashMap<&'static str, HashMap<String, Instant>>,
}

impl Gauges {
    pub fn new(offline_after: Duration) -> Self {
        for (_, label) in RUN_PHASES.iter().filter(|(phase, _)| phase.is_final()) {
            metrics::RUNS_FINISHED.declare([label]);
        }
        metrics::RUN_TIME.declare([]);
        Self {
            measured: None,
            open_runs: HashSet::new(),
            offline_after,
            heard: HashMap::new(),
            waiting: HashMap::new(),
        }
    }

    pub fn observe_presence(&mut self, presence: &Presence) {
        self.heard.insert(presence.cluster.clone(), presence.seen);
    }

    /// A run that was over when it was first read has been counted by an earlier scheduler.
    pub fn observe_run(&mut self, run: &Run, is_new: bool, core: &Core) {
        let Some(finished) = run.finished else {
            self.open_runs.insert(run.id.clone());
            return;
        };
        if (self.open_runs.remove(&run.id) || is_new) && core.holds(Partition::of_stack(&run.stack)).is_some() {
            let label = RUN_PHASES.iter().find(|(phase, _)| *phase == run.phase);
            label.into_iter().for_each(|(_, label)| metrics::RUNS_FINISHED.count([label]));
            metrics::RUN_TIME.observe([], finished.duration_since(run.created).try_into().unwrap_or_default());
        }
    }

    /// Clusters belong to no partition, so only the one scheduler that `counts_clusters` gives more than 0.
    pub fn measure_if_due(&mut self, core: &Core, counts_clusters: bool) {
        if self.measured.is_some_and(|measured| measured.elapsed() < PERIOD) {
            return;
        }
        self.measured = Some(Instant::now());
        let census = core.census();
        metrics::PARTITIONS.set([], census.partitions as f64);
        let since = Timestamp::now().checked_sub(self.offline_after).unwrap_or(Timestamp::MIN);
        let (mut online, mut offline) = (0_u32, 0_u32);
        for handle in core.handles().filter(|_| counts_clusters) {
            *if self.heard.get(handle).is_some_and(|seen| *seen > since) { &mut online } else { &mut offline } += 1;
        }
        metrics::CLUSTERS.set(["online"], online.into());
        metrics::CLUSTERS.set(["offline"], offline.into());
        for (state, label) in DEPLOYMENT_STATES {
            metrics::DEPLOYMENTS.set([label], census.deployments.get(&state).copied().unwrap_or(0).into());
        }
        for label in ROLLOUT_PHASES {
            let count = census.rollouts.iter().filter(|(_, progress)| phase_of(progress) == Some(label)).count();
            metrics::ROLLOUTS.set([label], count as f64);
        }
        let runs = |phase| census.open_runs.iter().filter(move |run| run.phase == phase).map(|run| run.id.0.clone());
        for (phase, label) in RUN_PHASES.into_iter().filter(|(phase, _)| !phase.is_final()) {
            metrics::RUNS.set([label], runs(phase).count() as f64);
        }
        let rollouts = |waits: fn(&Progress) -> bool| {
            let waiting = census.rollouts.iter().filter(move |(_, progress)| waits(progress));
            waiting.map(|(owner, progress)| format!("{owner} {}", progress.number))
        };
        let (queues, gates) = ([&*metrics::QUEUE_DEPTH, &*metrics::QUEUE_AGE], [&*metrics::GATES, &*metrics::GATE_AGE]);
        self.measure_wait(queues, "runs", runs(Phase::Pending));
        self.measure_wait(gates, "run", runs(Phase::PendingApproval));
        self.measure_wait(gates, "rollout", rollouts(|progress| progress.awaiting_approval > progress.guarded));
        self.measure_wait(gates, "deletion", rollouts(|progress| progress.guarded > 0));
    }

    fn measure_wait(&mut self, [count, age]: [&Gauge<1>; 2], label: &'static str, all: impl Iterator<Item = String>) {
        let (known, now) = (self.waiting.entry(label).or_default(), Instant::now());
        *known = all.map(|name| (name.clone(), known.get(&name).copied().unwrap_or(now))).collect();
        count.set([label], known.len() as f64);
        age.set([label], known.values().min().map_or(0.0, |oldest| (now - *oldest).as_secs_f64()));
    }
}

fn phase_of(progress: &Progress) -> Option<&'static str> {
    match progress.phase {
        _ if progress.number == 0 => None,
        RolloutPhase::Progressing if progress.paused_by.is_some() => Some("paused"),
        RolloutPhase::Progressing => Some("progressing"),
        RolloutPhase::Halted => Some("halted"),
        RolloutPhase::Complete => Some("complete"),
        RolloutPhase::Undone => Some("undone"),
        RolloutPhase::Superseded => None,
    }
}

/// All schedulers share the expanders' queue, so only the one that is `relaying` gives more than 0.
pub async fn measure_expansions(bus: Bus, relaying: watch::Receiver<Option<u64>>) -> anyhow::Result<()> {
    loop {
        let is_ours = relaying.borrow().is_some();
        let backlog = if is_ours { bus.backlog(Stream::Expansions).await } else { Ok((0, Duration::ZERO)) };
        if let Ok((depth, age)) = backlog {
            metrics::QUEUE_DEPTH.set(["expand"], depth as f64);
            metrics::QUEUE_AGE.set(["expand"], age.as_secs_f64());
        }
        tokio::time::sleep(QUEUE_PERIOD).await;
    }
}
