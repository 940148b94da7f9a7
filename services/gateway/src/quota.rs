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
pub const REPORTS_PER_TURN: usize = 64;
/// Half of the time after which a worker gives a call up, and sends it again.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Quotas(Mutex<HashMap<String, Arc<Semaphore>>>);

impl Quotas {
    pub fn admit(&self, cluster: &str) -> Option<OwnedSemaphorePermit> {
        semaphore_of(&self.0, cluster, CALLS_PER_CLUSTER).try_acquire_owned().ok()
    }
}

/// When NATS has lost its reports, every worker sends all of its own at once. Heartbeats must not wait behind those.
pub struct ReportTurns {
    shared: Semaphore,
    /// So that a cluster has one place in the line, however many calls it makes.
    places: Mutex<HashMap<String, Arc<Semaphore>>>,
}

impl Default for ReportTurns {
    fn default() -> Self {
        Self { shared: Semaphore::new(REPORTS_AT_ONCE), places: Mutex::default() }
    }
}

impl ReportTurns {
    /// First come, first served, for up to [`REPORTS_PER_TURN`].
    pub async fn take(
        &self,
        cluster: &str,
        reports: usize,
    ) -> Result<(OwnedSemaphorePermit, SemaphorePermit<'_>), Refusal> {
        let place = semaphore_of(&self.places, cluster, 1);
        let turn = async {
            let place = place.acquire_owned().await.ok()?;
            Some((place, self.shared.acquire_many(reports.min(REPORTS_PER_TURN) as u32).await.ok()?))
        };
        let turn = tokio::time::timeout(LONGEST_WAIT, turn).await;
        turn.ok().flatten().ok_or_else(|| Refusal::for_now("the gateway has too many reports to store"))
    }
}

fn semaphore_of(all: &Mutex<HashMap<String, Arc<Semaphore>>>, cluster: &str, permits: usize) -> Arc<Semaphore> {
    let mut all = all.lock().unwrap_or_else(PoisonError::into_inner);
    all.entry(cluster.into()).or_insert_with(|| Arc::new(Semaphore::new(permits))).clone()
}

#[cfg(test)]
mod tests {
    use futures::{future::select_all, poll};

    use super::*;

    #[tokio::test]
    async fn a_cluster_that_floods_the_gateway_with_reports_holds_up_only_itself() {
        let turns = ReportTurns::default();
        let _held = turns.take("loud", 100_000).await.unwrap();
        let mut flood = select_all((0..CALLS_PER_CLUSTER).map(|_| Box::pin(turns.take("loud", 100_000))));
        assert!(poll!(&mut flood).is_pending());
        assert!(turns.take("quiet", REPORTS_PER_TURN).await.is_ok());
    }
}
