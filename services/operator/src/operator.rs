//! The operator: Kubernetes objects in, status out. It is a client of the HTTP API, and keeps nothing of its own.
//!
//! The leader works in rounds. Each compares what Kubernetes has with what Tender has, so a missed change costs only
//! time. Only an object that asks for it, with a `deletionTimestamp` and our finalizer, has its resource deleted.

mod claims;
mod copies;
mod deletion;
mod intake;
mod mirror;
mod report;
mod round;
mod survey;
mod tender;
mod trust;

use std::time::Duration;

use anyhow::Result;
use tender_health::Health;
use tender_kubernetes::{Api, Elector, Fields, KubernetesAccess, Target, pace::Backoff};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::round::Leader;
pub use self::{tender::Tender, trust::Trust};

const LEASE: &str = "tender-operator";
/// How often Tender is asked for status while Kubernetes is quiet.
const POLL: Duration = Duration::from_secs(1);
/// Lets the objects of one `kubectl apply` arrive together.
const SETTLE: Duration = Duration::from_millis(200);

pub struct Options {
    pub kubernetes: KubernetesAccess,
    pub tender: Tender,
    pub trust: Trust,
    /// Tells this Kubernetes cluster from others. By default, the UID of its `kube-system`.
    pub cluster: Option<String>,
    pub lease_duration: Duration,
}

/// After `stop`, it finishes its round and gives up the lease.
pub async fn run(options: Options, health: Health, stop: CancellationToken) -> Result<()> {
    let api = Api::new(&options.kubernetes).await?;
    health.unready("waiting for Kubernetes");
    let Some(cluster) = stop.run_until_cancelled(identify(&api, &options)).await else { return Ok(()) };
    let identity = tender_proto::ids::unique();
    let mut elector = Elector::named(api.clone(), &options.trust.namespace, LEASE, &identity, options.lease_duration);
    crate::lease::tell_problems(&elector, &health, "cannot use the Lease");
    loop {
        health.ready();
        tracing::info!("standing by for the Lease {}/{LEASE}", options.trust.namespace);
        let Some(term) = stop.run_until_cancelled(elector.acquire()).await else { return Ok(()) };
        tracing::info!("leading");
        let leader = Leader::new(&api, &options, &cluster, term.clone());
        tokio::select! {
            () = elector.hold(&term) => tracing::warn!("the Lease is lost"),
            () = lead(leader, &health, &stop) => {
                elector.release(&term).await;
                return Ok(());
            }
        }
    }
}

async fn identify(api: &Api, options: &Options) -> String {
    if let Some(name) = &options.cluster {
        return name.clone();
    }
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    loop {
        match api.read(&Target::namespace("kube-system").path()).await {
            Ok(namespace) => return namespace.uid().into(),
            Err(error) => tracing::warn!("cannot read the namespace kube-system, which tells clusters apart: {error}"),
        }
        sleep(backoff.pause()).await;
    }
}

async fn lead(mut leader: Leader<'_>, health: &Health, stop: &CancellationToken) {
    let mut last_failure = None;
    while !stop.is_cancelled() {
        let began = Instant::now();
        let failure = leader.round().await.err().map(|error| format!("{error:#}"));
        tender_telemetry::metrics::OPERATOR_TIME.observe_outcome(failure.is_none(), began.elapsed());
        match &failure {
            None => health.ready(),
            Some(_) => health.unready("cannot use Tender's API"),
        }
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!("{failure}");
        }
        last_failure = failure;
        // A large fleet is asked less often, so that its status never keeps the API busy.
        let quiet = (began.elapsed() * 4).clamp(POLL, POLL * 30);
        let pause = async {
            let _ = tokio::time::timeout(quiet, leader.watches.changed()).await;
            sleep(SETTLE).await;
        };
        stop.run_until_cancelled(pause).await;
    }
}
