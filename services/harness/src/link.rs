//! The harness's line to the gateway.

use std::{convert::Infallible, future::pending, time::Duration};

use anyhow::{Result, bail};
use tender_bus::{CallError, GatewayClient, Subscription, auth::Credentials};
use tender_proto::{
    ids::unique,
    rpc::{AppendLog, Call, Directive, Refusal, RenewRunner, RunnerPulse},
    run::{HarnessSettings, RunnerId},
    subjects::{self, Caller},
    telemetry::{SendSpans, SpanRecord},
    trace::Trace,
};
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};

use crate::{log::Log, step::Stop};

/// How long the harness goes on without any answer, while no step runs.
pub const PATIENCE: Duration = Duration::from_secs(3600);
const TIME_FOR_SPANS: Duration = Duration::from_millis(500);
const PULSE_EVERY: Duration = Duration::from_secs(2);
/// A lost pulse must not hold up the next for long.
const PULSE_TIMEOUT: Duration = Duration::from_secs(4);
const ASK_GATE_EVERY: Duration = Duration::from_secs(3);

pub struct Link {
    gateway: GatewayClient,
    runner: RunnerId,
    trace: Trace,
    stop: watch::Sender<Option<Stop>>,
    /// Marked as changed by each answer. It holds the refusal once the run is no longer ours.
    heard: watch::Sender<Option<Refusal>>,
    gate_news: Notify,
}

impl Link {
    pub async fn connect(settings: &HarnessSettings, stop: watch::Sender<Option<Stop>>) -> Result<Self> {
        let caller = Caller::Runner { cluster: settings.cluster.clone(), run: settings.run.clone() };
        Ok(Self {
            gateway: GatewayClient::connect(&settings.nats_url, &settings.credentials.0, caller).await?,
            runner: RunnerId { attempt: settings.attempt, nonce: unique() },
            trace: settings.trace.clone(),
            stop,
            heard: watch::Sender::new(None),
            gate_news: Notify::new(),
        })
    }

    pub async fn subscribe_to_gate(&self, settings: &HarnessSettings) -> Result<Subscription> {
        Ok(self.gateway.bus().subscribe(&subjects::gate(&settings.cluster, &settings.run)).await?)
    }

    pub fn runner(&self) -> RunnerId {
        self.runner.clone()
    }

    pub async fn ask<C: Call>(&self, call: &C) -> Result<C::Reply> {
        Ok(self.while_wanted(self.insist(call)).await??)
    }

    /// Waits for this call's own answer, however long that takes.
    pub async fn insist<C: Call>(&self, call: &C) -> Result<C::Reply, Refusal> {
        self.gateway.insist(call, Some(&self.trace)).await
    }

    /// One short try, since a run matters more than its trace.
    pub async fn send_spans(&self, spans: Vec<SpanRecord>) {
        if self.trace.is_sampled() {
            let _ = timeout(TIME_FOR_SPANS, self.gateway.call(&SendSpans { runner: self.runner(), spans }, None)).await;
        }
    }

    /// Waits for `work`, unless the run is no longer ours or the gateway stays silent for [`PATIENCE`].
    pub async fn while_wanted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut heard = self.heard.subscribe();
        let unwanted = async {
            loop {
                if let Some(refusal) = heard.borrow_and_update().clone() {
                    bail!(refusal);
                }
                if timeout(PATIENCE, heard.changed()).await.is_err() {
                    bail!("no gateway has answered for an hour; check NATS and the gateway");
                }
            }
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            error = unwanted => error,
        }
    }

    /// Returns when it is worth asking at the gate again.
    pub async fn await_gate(&self) {
        let _ = timeout(ASK_GATE_EVERY, self.gate_news.notified()).await;
    }

    pub async fn keep_in_touch(&self, mut gate: Subscription) -> Infallible {
        let (pulse_now, mut reconnections) = (Notify::new(), self.gateway.bus().reconnections());
        let listen = async {
            loop {
                tokio::select! {
                    Some(_) = gate.next() => {}
                    Ok(()) = reconnections.changed() => {}
                    else => return pending().await,
                }
                self.gate_news.notify_one();
                pulse_now.notify_one();
            }
        };
        let pulses = async {
            loop {
                let due = sleep(PULSE_EVERY);
                let _ = timeout(PULSE_TIMEOUT, self.pulse()).await;
                tokio::select! {
                    () = due => {}
                    () = pulse_now.notified() => {}
                }
            }
        };
        tokio::select! {
            never = listen => never,
            never = pulses => never,
            never = self.gateway.keep_renewing(|_| self.fresh_credentials()) => never,
        }
    }

    async fn fresh_credentials(&self) -> Result<Credentials, Refusal> {
        let text = self.insist(&RenewRunner { runner: self.runner() }).await?;
        Credentials::parse(&text.0).ok_or_else(|| Refusal::for_good("the gateway's answer holds no credentials"))
    }

    async fn pulse(&self) {
        match self.gateway.call(&RunnerPulse { runner: self.runner() }, Some(&self.trace)).await {
            Err(CallError::Unanswered(_)) => return,
            Err(CallError::Refused(refusal)) if !refusal.transient => self.disown(refusal),
            Ok(Directive::Cancel) => Stop::Cancel.raise(&self.stop),
            Ok(Directive::Continue) | Err(CallError::Refused(_)) => {}
        }
        self.heard.send_modify(|_| {});
    }

    pub async fn upload(&self, log: &Log) -> Infallible {
        let store = |offset, data| async move { self.insist(&AppendLog { runner: self.runner(), offset, data }).await };
        self.disown(log.upload(store).await);
        pending().await
    }

    fn disown(&self, refusal: Refusal) {
        Stop::Failure(refusal.message.clone()).raise(&self.stop);
        self.heard.send_replace(Some(refusal));
    }
}
