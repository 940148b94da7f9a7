//! Tells the control plane what the API server is, and again whenever that changes.

use std::time::Duration;

use tender_bus::GatewayClient;
use tender_proto::rpc::Hello;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use crate::{
    kubernetes::Discovery,
    pace::{Backoff, jittered},
};

const PERIOD: Duration = Duration::from_mins(3);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// Lets a batch of CRDs finish, and discovery catch up with it.
const SETTLE: Duration = Duration::from_secs(1);

/// Cancels `greeted` once the API server and a gateway have both answered.
pub(crate) async fn run(
    gateway: &GatewayClient,
    discovery: &Discovery,
    problem: watch::Sender<Option<String>>,
    greeted: CancellationToken,
) {
    let survey =
        || async { discovery.survey().await.map_err(|error| format!("cannot list the cluster's APIs: {error}")) };
    repeat(gateway, survey, &discovery.changed, problem, greeted).await;
}

/// [`run`], with any source of the cluster's description.
pub(crate) async fn repeat<F: Future<Output = Result<Hello, String>>>(
    gateway: &GatewayClient,
    survey: impl Fn() -> F,
    changed: &Notify,
    problem: watch::Sender<Option<String>>,
    greeted: CancellationToken,
) {
    let (mut sent, mut reconnections) = (None, gateway.bus().reconnections());
    loop {
        let mut backoff = Backoff::up_to(LONGEST_RETRY);
        loop {
            let failure = greet(gateway, survey().await, &mut sent).await.err();
            if problem.send_if_modified(|known| std::mem::replace(known, failure.clone()) != failure)
                && let Some(failure) = &failure
            {
                tracing::warn!("{failure}; trying again");
            }
            if failure.is_none() {
                greeted.cancel();
                break;
            }
            sleep(backoff.pause()).await;
        }
        tokio::select! {
            () = sleep(jittered(PERIOD)) => {}
            () = changed.notified() => sleep(SETTLE).await,
            // NATS may have come back with an empty or an older store.
            Ok(()) = reconnections.changed() => sent = None,
        }
    }
}

async fn greet(
    gateway: &GatewayClient,
    surveyed: Result<Hello, String>,
    sent: &mut Option<Hello>,
) -> Result<(), String> {
    let hello = surveyed?;
    if sent.as_ref() != Some(&hello) {
        gateway.insist(&hello, None).await.map_err(|refusal| format!("the gateway refuses this worker: {refusal}"))?;
        *sent = Some(hello);
    }
    Ok(())
}
