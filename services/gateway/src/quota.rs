//! Bounds on the calls under way, so that neither one cluster nor a fleet's reports take the gateway from the others.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tender_proto::rpc::Refusal;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

const CALLS_PER_CLUSTER: usize = 256;
const REPORTS_AT_ONCE: usize = 512;
/// Half of the time after which a worker gives a call up, and sends it again.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Quotas(Mutex<HashMap<String, Arc<Semaphore>>>);

impl Quotas {
    pub fn admit(&self, cluster: &str) -> Option<OwnedSemaphorePermit> {
        let mut quotas = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let quota = quotas.entry(cluster.into()).or_insert_with(|| Arc::new(Semaphore::new(CALLS_PER_CLUSTER)));
        quota.clone().try_acquire_owned().ok()
    }
}

/// When NATS has lost its reports, every worker sends all of its own at once. Heartbeats must not wait behind those.
pub struct ReportTurns(Semaphore);

impl Default for ReportTurns {
    fn default() -> Self {
        Self(Semaphore::new(REPORTS_AT_ONCE))
    }
}

impl ReportTurns {
    /// First come, first served.
    pub async fn take(&self, reports: usize) -> Result<SemaphorePermit<'_>, Refusal> {
        let turn = tokio::time::timeout(LONGEST_WAIT, self.0.acquire_many(reports.min(REPORTS_AT_ONCE) as u32)).await;
        turn.ok().and_then(Result::ok).ok_or_else(|| Refusal::for_now("the gateway has too many reports to store"))
    }
}
