//! What every service's process does around its work: it answers probes, and drains when it is told to stop.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tender_health::Health;
use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use super::first_process;
use crate::settings::Settings;

/// Less than the 30 seconds that Kubernetes gives a pod.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
const DRAIN_DELAY: Duration = Duration::from_secs(3);

/// Runs `work`, which is to finish what it has in hand and return once its token is cancelled.
pub async fn run(
    service: &str,
    settings: &Settings,
    work: impl AsyncFnOnce(Health, CancellationToken) -> Result<()>,
) -> Result<()> {
    if first_process::is_this_one() {
        return first_process::supervise().await;
    }
    tender_telemetry::metrics::BUILD.set([service, env!("CARGO_PKG_VERSION")], 1.0);
    let mut signals = Signals::new()?;
    let stop = CancellationToken::new();
    let health = answer_probes(settings, &stop).await?;
    let timeout = drain_timeout(settings)?;
    // A task of its own, so that busy work does not put off the draining.
    let stopping = stop.clone();
    let impatience = tokio::spawn(async move {
        signals.next().await;
        tracing::info!("draining");
        stopping.cancel();
        tokio::select! {
            () = signals.next() => tracing::warn!("a second signal; stopping at once"),
            () = tokio::time::sleep(timeout) => tracing::warn!("not drained within drain_timeout, {timeout:?}; stopping"),
        }
    });
    tokio::select! {
        result = work(health, stop) => result,
        _ = impatience => Ok(()),
    }
}

/// For a command, which answers no probes and has nothing to drain.
pub fn stop_on_signal() -> Result<CancellationToken> {
    let (mut signals, stop) = (Signals::new()?, CancellationToken::new());
    let stopping = stop.clone();
    tokio::spawn(async move {
        signals.next().await;
        stopping.cancel();
    });
    Ok(stop)
}

/// Leaves a worker the rest of `drain_timeout` to report and to release its lease.
pub fn time_to_finish(settings: &Settings) -> Result<Duration> {
    Ok(drain_timeout(settings)? / 2)
}

pub fn drain_timeout(settings: &Settings) -> Result<Duration> {
    let timeout = settings.drain_timeout.unwrap_or(DRAIN_TIMEOUT);
    ensure!((1..=3600).contains(&timeout.as_secs()), "the setting drain_timeout must be from 1s to 1h");
    Ok(timeout)
}

pub fn drain_delay(settings: &Settings) -> Result<Duration> {
    let timeout = drain_timeout(settings)?;
    let delay = settings.drain_delay.unwrap_or(DRAIN_DELAY.min(timeout / 2));
    ensure!(delay < timeout, "the setting drain_delay must be less than drain_timeout, which is {timeout:?}");
    Ok(delay)
}

async fn answer_probes(settings: &Settings, stop: &CancellationToken) -> Result<Health> {
    let health = Health::new(stop.clone());
    if let Some(address) = settings.health_listen {
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot listen on {address}; change health_listen"))?;
        tracing::info!("health and readiness are at http://{}", listener.local_addr()?);
        tokio::spawn(tender_health::serve(listener, tender_health::routes(health.clone())));
    }
    Ok(health)
}

pub(super) struct Signals([Signal; 2]);

impl Signals {
    pub fn new() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
