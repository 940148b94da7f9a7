//! Claims the cluster's runs, launches a runner for each, and tells the gateway how each runner fares.

mod docker;
mod executor;
mod kubernetes;
mod process;
mod supervise;
#[cfg(test)]
mod tests;

use std::{
    path::PathBuf,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::Context;
use futures::future::{Fuse, FusedFuture, FutureExt};
use tender_bus::GatewayClient;
use tender_proto::{
    ids::unique,
    rpc::{Claim, Claimed},
    run::HarnessSettings,
    subjects,
    trace::Trace,
};
use tender_telemetry::{Service, Span};
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{MissedTickBehavior, interval},
};
use tokio_util::sync::CancellationToken;

pub use self::kubernetes::Placement;
use self::{
    docker::DockerExecutor,
    executor::{Attempt, Executor},
    kubernetes::KubernetesExecutor,
    process::ProcessExecutor,
    supervise::Supervisor,
};

/// How often to look for runners that another worker has left behind.
const ADOPT_EVERY: Duration = Duration::from_secs(3);
/// A run whose launch is cut short waits until its claim has lapsed.
const TIME_TO_LAUNCH: Duration = Duration::from_secs(3);
const NO_ACCESS: &str =
    "the kubernetes executor needs Kubernetes access; start the worker with --kubeconfig, or choose another executor";

#[derive(Clone, Debug)]
pub struct Options {
    pub executor: ExecutorOptions,
    /// The worker claims nothing while it has this many runners, not counting those at a gate.
    pub max_runs: usize,
    /// How runners reach NATS, if not as the worker does.
    pub nats_url: Option<String>,
}

#[derive(Clone, Debug)]
pub enum ExecutorOptions {
    /// Runs `harness` with `args` and then the runner's folder, as the worker's own user and with no isolation.
    Process { harness: PathBuf, args: Vec<String>, runs_dir: PathBuf },
    /// A container for each runner, into which the static `harness` is copied. `host` is as in `DOCKER_HOST`.
    Docker { harness: PathBuf, host: Option<String>, network: Option<String> },
    /// A Job for each runner in the worker's own cluster. An init container of `harness_image` puts the harness in.
    Kubernetes { harness_image: String, placement: Placement },
}

pub(crate) struct Identity {
    pub cluster: String,
    pub worker: String,
    pub nats_url: String,
    /// The worker's own namespace.
    pub namespace: String,
    pub kubernetes: Option<kube::Client>,
}

/// Works until `stop`, which leaves the runners running for the next worker to adopt.
pub(crate) async fn run(
    gateway: GatewayClient,
    mut identity: Identity,
    options: Options,
    wake: Arc<Notify>,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    identity.nats_url = options.nats_url.unwrap_or(identity.nats_url);
    let pool =
        Pool { gateway, identity, max_runs: options.max_runs, wake, supervisors: Vec::new(), stop: stop.clone() };
    tokio::select! {
        ended = pool.serve_with(options.executor) => ended,
        () = crate::some_time_after(&stop, TIME_TO_LAUNCH) => Ok(()),
    }
}

struct Pool {
    gateway: GatewayClient,
    identity: Identity,
    max_runs: usize,
    /// Says that a claim may now succeed.
    wake: Arc<Notify>,
    /// Each lives as long as its task.
    supervisors: Vec<Weak<Supervisor>>,
    stop: CancellationToken,
}

impl Pool {
    async fn serve_with(self, executor: ExecutorOptions) -> anyhow::Result<()> {
        let Identity { cluster, worker, namespace, kubernetes, .. } = &self.identity;
        match executor {
            ExecutorOptions::Process { harness, args, runs_dir } => {
                let executor = ProcessExecutor::new(harness, args, &runs_dir, cluster)?;
                self.serve(Arc::new(executor)).await
            }
            ExecutorOptions::Docker { harness, host, network } => {
                let executor = DockerExecutor::new(&harness, host, network, cluster).await?;
                self.serve(Arc::new(executor)).await
            }
            ExecutorOptions::Kubernetes { harness_image, placement } => {
                let client = kubernetes.clone().context(NO_ACCESS)?;
                let executor =
                    KubernetesExecutor::new(client, namespace.clone(), harness_image, cluster.clone(), worker.clone());
                self.serve(Arc::new(executor.with_placement(placement)?)).await
            }
        }
    }

    async fn serve<E: Executor>(mut self, executor: Arc<E>) -> anyhow::Result<()> {
        let mut notices = self.gateway.bus().subscribe(&subjects::run_notices(&self.identity.cluster)).await?;
        let mut reconnections = self.gateway.bus().reconnections();
        let mut adoptions = interval(ADOPT_EVERY);
        adoptions.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut runners = JoinSet::new();
        let mut claim = pin!(Fuse::terminated());
        let mut may_be_waiting = true;
        self.adopt(&executor, &mut runners).await;
        while !self.stop.is_cancelled() {
            if may_be_waiting && claim.is_terminated() && self.has_free_slot() {
                may_be_waiting = false;
                claim.set(claim_run(self.gateway.clone(), self.identity.worker.clone(), E::NAME).fuse());
            }
            may_be_waiting |= tokio::select! {
                claimed = &mut claim => claimed.map(|claimed| self.launch(&executor, claimed, &mut runners)).is_some(),
                notice = notices.next() => {
                    self.pass_on(&notice.context("the connection to NATS is closed; restart the worker")?.subject);
                    true
                }
                () = self.wake.notified() => true,
                Ok(()) = reconnections.changed() => true,
                Some(_) = runners.join_next() => true,
                () = self.stop.cancelled() => false,
                _ = adoptions.tick() => {
                    self.adopt(&executor, &mut runners).await;
                    false
                }
            };
        }
        if !claim.is_terminated()
            && let Some(claimed) = claim.await
        {
            self.launch(&executor, claimed, &mut runners);
        }
        for launched in self.supervisors().map(|supervisor| supervisor.launched.clone()).collect::<Vec<_>>() {
            launched.cancelled().await;
        }
        Ok(())
    }

    fn supervisors(&self) -> impl Iterator<Item = Arc<Supervisor>> {
        self.supervisors.iter().filter_map(Weak::upgrade)
    }

    fn has_free_slot(&self) -> bool {
        self.supervisors().filter(|supervisor| supervisor.takes_slot()).count() < self.max_runs
    }

    fn pass_on(&self, notice: &str) {
        for supervisor in self.supervisors() {
            if subjects::run_notice(&self.identity.cluster, &supervisor.attempt.run) == notice {
                supervisor.notice();
            }
        }
    }

    fn add_supervisor(&mut self, attempt: Attempt, trace: Option<Trace>) -> Arc<Supervisor> {
        let supervisor = Arc::new(Supervisor::new(self.gateway.clone(), attempt, trace, self.wake.clone()));
        self.supervisors.retain(|supervisor| supervisor.strong_count() > 0);
        self.supervisors.push(Arc::downgrade(&supervisor));
        supervisor
    }

    fn launch<E: Executor>(&mut self, executor: &Arc<E>, claimed: Claimed, runners: &mut JoinSet<()>) {
        let Claimed { run, attempt, credentials, runner, trace } = claimed;
        let span = Span::process(Service::Worker, "tender.run", &trace).on(|| subjects::run(&run));
        let trace = span.trace().clone();
        let (nats_url, cluster) = (self.identity.nats_url.clone(), self.identity.cluster.clone());
        let settings = HarnessSettings { nats_url, credentials, cluster, run, attempt, trace, isolated: E::ISOLATED };
        let supervisor = self.add_supervisor(Attempt::of(&settings), Some(settings.trace.clone()));
        runners.spawn(supervisor.launch(executor.clone(), settings, runner, span));
    }

    async fn adopt<E: Executor>(&mut self, executor: &Arc<E>, runners: &mut JoinSet<()>) {
        let adopted = executor.adopt().await;
        let adopted = adopted.inspect_err(|error| tracing::warn!("cannot look for runners to adopt: {error:#}"));
        for (attempt, runner) in adopted.unwrap_or_default() {
            tracing::info!(run = %attempt.run, "adopted a runner");
            runners.spawn(self.add_supervisor(attempt, None).follow(executor.clone(), runner));
        }
    }
}

async fn claim_run(gateway: GatewayClient, worker: String, executor: &str) -> Option<Claimed> {
    let answer = gateway.insist(&Claim { worker, nonce: unique(), executor: executor.into() }, None).await;
    answer.inspect_err(|refusal| tracing::warn!("cannot claim a run: {refusal}")).ok()?
}
