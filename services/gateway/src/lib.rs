//! Checks what workers and runners ask, then reads and writes for them.
//!
//! A caller is known by its subject alone, which NATS permissions tie to its credentials. Nothing that a message's
//! body says about its sender is believed.

mod credential_calls;
mod dispatch;
mod index;
mod quota;
mod remarks;
mod revocations;
mod roster;
mod runner_calls;
mod state_calls;
mod telemetry_calls;
mod worker_calls;

use std::{sync::Arc, time::Duration};

use tender_bus::{
    Stream, Subscription,
    auth::{Issuer, Revoker},
    explain,
};
use tender_health::Health;
use tender_proto::{codec, rpc::Refusal, status::Pulse, subjects};
use tender_store::Store;
use tokio::sync::watch;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    index::Index,
    quota::{Quotas, ReportTurns},
    remarks::Rations,
    roster::Roster,
};

const PULSE_INTERVAL: Duration = Duration::from_secs(1);
/// Leaving the queue group never ends while NATS is away.
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

pub struct Options {
    pub issuer: Issuer,
    /// Without it, this gateway refuses a revoked cluster but cannot make NATS close its connections.
    pub revoker: Option<Revoker>,
    pub credentials_ttl: Duration,
    pub runner_credentials_ttl: Duration,
    pub max_log_bytes: u64,
    pub max_state_bytes: u64,
}

struct Gateway {
    store: Store,
    options: Options,
    index: Index,
    roster: Roster,
    quotas: Quotas,
    report_turns: ReportTurns,
    rations: Rations,
    reports_epoch: watch::Sender<String>,
}

pub async fn run(store: Store, options: Options, health: Health, stop: CancellationToken) -> anyhow::Result<()> {
    health.unready("reading what is stored");
    tender_telemetry::metrics::APPLY_TIME.declare_outcomes();
    let reports_epoch = watch::Sender::new(store.bus().incarnation(Stream::Reports).await?);
    let gateway = Arc::new(Gateway {
        store,
        options,
        index: Index::default(),
        roster: Roster::default(),
        quotas: Quotas::default(),
        report_turns: ReportTurns::default(),
        rations: Rations::default(),
        reports_epoch,
    });
    let serve = async {
        let loaded = async { tokio::join!(gateway.index.loaded(), gateway.roster.loaded()) };
        if stop.run_until_cancelled(loaded).await.is_none() {
            return Ok(());
        }
        let calls = gateway.store.bus().share(subjects::CALLS, "gateways").await?;
        tracing::info!("the gateway is ready");
        health.ready();
        tokio::select! {
            result = gateway.answer_until(calls, &stop) => result,
            () = gateway.pulse_for_ever() => Ok(()),
            () = gateway.revoke_for_ever() => Ok(()),
        }
    };
    tokio::select! {
        result = serve => result,
        Err(error) = gateway.index.follow(&gateway.store) => Err(error.into()),
        Err(error) = gateway.roster.follow(&gateway.store) => Err(error.into()),
    }
}

impl Gateway {
    /// After `stop`, new calls go to the other gateways, and those that have arrived are answered.
    async fn answer_until(self: &Arc<Self>, mut calls: Subscription, stop: &CancellationToken) -> anyhow::Result<()> {
        let answers = TaskTracker::new();
        if stop.run_until_cancelled(self.take_calls(&mut calls, &answers)).await.is_some() {
            anyhow::bail!("the connection to NATS is closed");
        }
        let leave = async {
            calls.leave().await;
            self.take_calls(&mut calls, &answers).await;
        };
        let _ = tokio::time::timeout(TIME_TO_LEAVE, leave).await;
        answers.close();
        answers.wait().await;
        self.store.bus().flush().await;
        Ok(())
    }

    async fn take_calls(self: &Arc<Self>, calls: &mut Subscription, answers: &TaskTracker) {
        while let Some(message) = calls.next().await {
            answers.spawn(self.clone().answer(message));
        }
    }

    /// A pulse tells schedulers that runners can be heard, so none is sent while JetStream does not answer.
    async fn pulse_for_ever(&self) {
        loop {
            if let Ok(epoch) = self.store.bus().incarnation(Stream::Reports).await {
                self.reports_epoch.send_replace(epoch);
                self.pulse(&Pulse::Gateway).await;
            }
            tokio::time::sleep(PULSE_INTERVAL).await;
        }
    }

    async fn pulse(&self, pulse: &Pulse) {
        if let Ok(payload) = codec::encode(pulse) {
            // A lost pulse is made up for by the next.
            let _ = self.store.bus().publish(subjects::PULSES, payload, None).await;
        }
    }
}

/// The gateway's own trouble, as its caller hears of it.
fn trouble(error: impl Into<tender_store::Error>) -> Refusal {
    let error = error.into();
    tracing::warn!("{}", explain(&error));
    Refusal { message: format!("the gateway failed: {error}"), transient: error.is_transient() }
}
