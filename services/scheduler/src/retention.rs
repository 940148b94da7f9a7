//! Letting go of old runs, and of blobs that nothing names. One scheduler does it, beside its loop.

mod pinning;
mod runs;

use std::time::{Duration, Instant};

use tender_bus::explain;
use tender_store::{Error, Store, Swept};
use tokio::sync::watch;

pub use self::pinning::Pinning;
use crate::Options;

const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// It works while this scheduler holds the relay's partition. Two at once would do no harm.
pub async fn serve(store: Store, options: Options, mut relaying: watch::Receiver<Option<u64>>) -> anyhow::Result<()> {
    loop {
        relaying.wait_for(|lease| lease.is_some() && options.retention).await?;
        tokio::select! {
            () = keep_bounded(&store, options.keep_runs) => {}
            _ = relaying.changed() => {}
        }
    }
}

async fn keep_bounded(store: &Store, keep_runs: usize) {
    let pause = (store.blob_grace() / 16).min(LONGEST_PAUSE);
    loop {
        tokio::time::sleep(pause).await;
        match sweep_if_due(store, keep_runs, pause).await {
            Err(error) if !error.is_conflict() => {
                tracing::warn!("old runs and blobs stay for now: {}", explain(&error));
                // Each attempt may read everything.
                tokio::time::sleep(store.renewal_interval()).await;
            }
            _ => {}
        }
    }
}

async fn sweep_if_due(store: &Store, keep_runs: usize, pause: Duration) -> Result<(), Error> {
    if store.due_sweep().await?.is_none() {
        return Ok(());
    }
    // If NATS has only just come back, the other services need a moment to say that they are there.
    tokio::time::sleep(pause).await;
    let (Some(sweep), began) = (store.due_sweep().await?, Instant::now()) else { return Ok(()) };
    let (is_first, horizon) = (sweep.is_first(), sweep.horizon());
    let Swept { removed, condemned } = sweep.run().await?;
    // Only now, since a process that was away learns from the sweep's ledger that it has missed something.
    let expired = if is_first { 0 } else { runs::expire(store, keep_runs, horizon).await? };
    tracing::info!(
        "swept in {:.1?}: {expired} runs expired, {removed} chunks of blobs removed, {condemned} more condemned",
        began.elapsed()
    );
    Ok(())
}
