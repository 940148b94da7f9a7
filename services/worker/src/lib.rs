//! Makes one cluster match its tasks, and launches its runners.
//!
//! `link` keeps the task set, `services` pursues each task while this worker holds the lease, and `reports` says how
//! it went. `apply` does the work on the cluster, and knows nothing of NATS.

mod apply;
mod asks;
mod bundles;
mod courier;
mod hello;
mod link;
mod membership;
mod pursuit;
mod reports;
pub mod runs;
mod services;
pub mod simulated;
mod tasks;
#[cfg(test)]
mod tests;
mod watches;

use std::{sync::Arc, time::Duration};

use anyhow::{bail, ensure};
use tender_bus::GatewayClient;
use tender_health::Health;
pub use tender_kubernetes::KubernetesAccess;
use tender_kubernetes::{self as kubernetes, pace};
use tender_proto::{
    ids::{self, Hidden},
    subjects::Caller,
};
use tokio::sync::{Notify, Semaphore, watch};
use tokio_util::sync::CancellationToken;

pub use crate::membership::{Dismissed, Member, Vault, enrol};
use crate::{
    apply::Applier,
    courier::Courier,
    kubernetes::{Api, Discovery, Elector},
    link::{Brakes, Link},
    reports::Outbox,
    services::{SERVICES_AT_ONCE, Services},
    tasks::Tasks,
};

const NO_ACCESS: &str = "the worker has no Kubernetes access, so it applies no services; start it with --kubeconfig";
const TIME_TO_REPORT: Duration = Duration::from_secs(2);
const TIME_FOR_TELEMETRY: Duration = Duration::from_millis(500);
const LONGEST_PERIOD: Duration = Duration::from_hours(24);

pub struct Options {
    pub nats_url: String,
    /// The text of the cluster's NATS credentials file.
    pub credentials: Hidden,
    /// Where renewed credentials are kept for the next start.
    pub vault: Option<Vault>,
    /// The cluster's handle.
    pub cluster: String,
    /// Without it, the worker only launches runs.
    pub kubernetes: Option<KubernetesAccess>,
    /// Holds the Lease and the inventories. It is created if missing.
    pub namespace: String,
    /// How long a standby waits for a holder that has gone silent.
    pub lease_duration: Duration,
    pub heartbeat: Duration,
    pub max_bundle_bytes: usize,
    /// Without it, the worker claims no runs.
    pub runs: Option<runs::Options>,
    /// Uses its Kubernetes access for runners alone: it takes no lease, applies nothing and answers no lookups.
    pub stacks_only: bool,
    /// Ready while a gateway and the API server answer, whether this worker holds the lease or not.
    pub health: Health,
    /// How long the passes under way may take once it is told to stop.
    pub time_to_finish: Duration,
}

/// Works until `stop`, or until it is [`Dismissed`]. The caller must have installed a rustls provider.
#[tracing::instrument(name = "worker", skip_all, fields(cluster = options.cluster))]
pub async fn run(mut options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    options.check()?;
    let api = match &options.kubernetes {
        Some(access) => Some(Api::new(access).await?),
        None => None,
    };
    let caller = Caller::Worker { cluster: options.cluster.clone() };
    options.health.unready("waiting for NATS");
    let connect = membership::connect(&options.nats_url, &options.credentials, caller);
    let Some(gateway) = stop.run_until_cancelled(connect).await.transpose()? else { return Ok(()) };
    let Some(gateway) = gateway else { bail!(Dismissed(options.cluster)) };
    let bus = gateway.bus().clone();
    options.health.require(move || bus.outage());
    options.health.unready("waiting for a gateway");

    let (run_options, client) = (options.runs.take(), api.as_ref().map(Api::client));
    let api = api.filter(|_| !options.stacks_only);
    // Running stacks alone is a way to use a worker, and no problem.
    let problem = (api.is_none() && run_options.is_none()).then(|| NO_ACCESS.into());
    // Whichever part ends first stops the others, which still get to tidy up.
    let stop = stop.child_token();
    let name = ids::unique();
    let worker = Worker {
        options,
        gateway,
        outbox: Arc::new(Outbox::new(&name)),
        name,
        runs_waiting: Arc::default(),
        courier: Arc::default(),
    };
    let (belonged, served, ran) = tokio::join!(
        async {
            let _stop_all = stop.drop_guard_ref();
            stop.run_until_cancelled(worker.stay_member())
                .await
                .map_or(Ok(()), |dismissed| Err(anyhow::Error::new(dismissed)))
        },
        async {
            let _stop_runs = stop.drop_guard_ref();
            worker.serve(api, problem, &stop).await
        },
        async {
            let Some(run_options) = run_options else { return Ok(()) };
            let _stop_services = stop.drop_guard_ref();
            worker.launch_runs(run_options, client, stop.clone()).await
        },
    );
    let _ = tokio::time::timeout(TIME_FOR_TELEMETRY, worker.courier.send_all(&worker.gateway)).await;
    belonged.and(served).and(ran)
}

async fn some_time_after(stop: &CancellationToken, time: Duration) {
    stop.cancelled().await;
    tokio::time::sleep(time).await;
}

impl Options {
    fn check(&self) -> anyhow::Result<()> {
        let lease = Duration::from_secs(1)..=LONGEST_PERIOD;
        ensure!(lease.contains(&self.lease_duration), "the worker's lease duration must be from 1s to 24h");
        let heartbeat = Duration::from_millis(10)..=LONGEST_PERIOD;
        ensure!(heartbeat.contains(&self.heartbeat), "the worker's heartbeat must be from 10ms to 24h");
        ensure!(!self.stacks_only || self.runs.is_some(), "with stacks_only, the worker needs an executor");
        ensure!(kubernetes::is_path_segment(&self.namespace), "the worker's namespace is not a valid name");
        Ok(())
    }
}

struct Worker {
    options: Options,
    gateway: GatewayClient,
    name: String,
    outbox: Arc<Outbox>,
    runs_waiting: Arc<Notify>,
    courier: Arc<Courier>,
}

impl Worker {
    /// A worker that is cut off must end, or it would keep the Lease from the one that joins in its place.
    async fn stay_member(&self) -> Dismissed {
        let Options { vault, nats_url, .. } = &self.options;
        let upkeep = futures::future::join(
            membership::keep_fresh(&self.gateway, vault.as_ref()),
            membership::remember_address(vault.as_ref(), nats_url),
        );
        tokio::select! {
            (never, ()) = upkeep => match never {},
            never = self.courier.deliver(&self.gateway) => match never {},
            () = self.gateway.bus().dismissed() => Dismissed(self.options.cluster.clone()),
        }
    }

    async fn launch_runs(
        &self,
        options: runs::Options,
        kubernetes: Option<kube::Client>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let Options { cluster, nats_url, namespace, .. } = &self.options;
        let identity = runs::Identity {
            cluster: cluster.clone(),
            worker: self.name.clone(),
            nats_url: nats_url.clone(),
            namespace: namespace.clone(),
            kubernetes,
        };
        runs::run(self.gateway.clone(), identity, options, self.runs_waiting.clone(), stop).await
    }

    async fn serve(&self, api: Option<Api>, problem: Option<String>, stop: &CancellationToken) -> anyhow::Result<()> {
        let Options { cluster, namespace, lease_duration, .. } = &self.options;
        let (problem, problems) = watch::channel(problem);
        let (tasks, known_tasks) = watch::channel(Tasks::default());
        let (brakes, known_brakes) = watch::channel(None);
        let mut link = Link {
            gateway: self.gateway.clone(),
            cluster: cluster.clone(),
            worker: self.name.clone(),
            period: self.options.heartbeat,
            problems: vec![problems],
            tasks,
            brakes,
            outbox: self.outbox.clone(),
            runs_waiting: self.runs_waiting.clone(),
            health: self.options.health.clone(),
        };
        let Some(api) = api else { return stop.run_until_cancelled(link.run()).await.unwrap_or(Ok(())) };
        let elector = Elector::new(api.clone(), namespace, cluster, &self.name, *lease_duration);
        link.problems.push(elector.problem());
        let (greeted, lease_problem) = (CancellationToken::new(), elector.problem());
        let was_greeted = greeted.clone();
        self.options.health.require(move || match (lease_problem.borrow().is_some(), was_greeted.is_cancelled()) {
            (true, _) => Some("cannot use its Lease on the Kubernetes API server".into()),
            (false, false) => Some("waiting for the Kubernetes API server and a gateway".into()),
            (false, true) => None,
        });
        let discovery = Arc::new(Discovery::new(api.clone()));
        tokio::select! {
            ended = self.lead(&api, &discovery, elector, known_tasks, known_brakes, stop) => ended,
            ended = link.run() => ended,
            ended = asks::run(self.gateway.bus(), &api, cluster) => ended,
            () = hello::run(&self.gateway, &discovery, problem, greeted) => Ok(()),
            () = self.outbox.deliver(&self.gateway) => Ok(()),
        }
    }

    /// Applies services for each term that this worker holds the lease.
    async fn lead(
        &self,
        api: &Api,
        discovery: &Arc<Discovery>,
        mut elector: Elector,
        tasks: watch::Receiver<Tasks>,
        brakes: Brakes,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let Options { cluster, namespace, max_bundle_bytes, .. } = &self.options;
        while let Some(term) = stop.run_until_cancelled(elector.acquire()).await {
            tracing::info!("holding the lease, and applying services");
            let services = Arc::new(Services {
                applier: Applier::new(api.during(term.clone()), discovery.clone(), cluster, namespace),
                term: term.clone(),
                gateway: self.gateway.clone(),
                outbox: self.outbox.clone(),
                courier: self.courier.clone(),
                brakes: brakes.clone(),
                max_bundle_bytes: *max_bundle_bytes,
                passes: Semaphore::new(SERVICES_AT_ONCE),
                stop: stop.clone(),
            });
            let ended = tokio::select! {
                () = elector.hold(&term) => None,
                () = some_time_after(stop, self.options.time_to_finish) => Some(Ok(())),
                ended = services.run(tasks.clone()) => Some(ended),
            };
            if let Some(ended) = ended {
                let reports = tokio::time::timeout(TIME_TO_REPORT, self.outbox.send_all(&self.gateway));
                if reports.await.is_err() {
                    tracing::warn!("no gateway takes the last reports; the next worker makes its own");
                }
                elector.release(&term).await;
                return ended;
            }
            self.outbox.clear();
            tracing::warn!("lost the lease; standing by");
        }
        Ok(())
    }
}
