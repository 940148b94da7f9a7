//! One runner, from its launch or adoption to its removal.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tender_bus::GatewayClient;
use tender_proto::{
    rpc::{Supervise, Supervision},
    run::{HarnessSettings, RunnerSpec, RunnerState},
    trace::Trace,
};
use tender_telemetry::Span;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::executor::{Attempt, Delay, Executor};

const REPORT_EVERY: Duration = Duration::from_secs(3);
/// A harness whose run is over learns so from its next pulse.
const TIME_TO_EXIT: Duration = Duration::from_secs(5);

pub(super) struct Supervisor {
    gateway: GatewayClient,
    pub attempt: Attempt,
    /// Cancelled once another worker could adopt the runner, or there is none.
    pub launched: CancellationToken,
    trace: Option<Trace>,
    delay: Delay,
    idle: AtomicBool,
    noticed: Notify,
    slot_freed: Arc<Notify>,
}

impl Supervisor {
    pub fn new(gateway: GatewayClient, attempt: Attempt, trace: Option<Trace>, slot_freed: Arc<Notify>) -> Self {
        Self {
            gateway,
            attempt,
            launched: CancellationToken::new(),
            trace,
            delay: Delay::default(),
            idle: false.into(),
            noticed: Notify::new(),
            slot_freed,
        }
    }

    pub fn takes_slot(&self) -> bool {
        !self.idle.load(Ordering::SeqCst)
    }

    /// Something has happened to the run, so the gateway is asked at once.
    pub fn notice(&self) {
        self.noticed.notify_one();
    }

    pub async fn launch<E: Executor>(
        self: Arc<Self>,
        executor: Arc<E>,
        settings: HarnessSettings,
        spec: RunnerSpec,
        span: Span,
    ) {
        let _launched = self.launched.clone().drop_guard();
        // The claim itself says that the runner is wanted, so a quick launch needs no report.
        let unwanted = async {
            sleep(REPORT_EVERY).await;
            self.report_until_unwanted().await;
        };
        let launched = tokio::select! {
            biased;
            launched = span.attempt(executor.launch(settings, spec)) => launched,
            () = unwanted => return,
        };
        let trace_id = span.trace().id().to_owned();
        drop(span);
        match launched {
            Ok(runner) => {
                tracing::info!(run = %self.attempt.run, trace_id, "launched a runner");
                self.follow(executor, runner).await;
            }
            Err(error) => {
                let reason = format!("{error:#}");
                tracing::warn!(run = %self.attempt.run, trace_id, "cannot launch a runner: {reason}");
                self.report(RunnerState::CannotStart { reason }).await;
            }
        }
    }

    pub async fn follow<E: Executor>(self: Arc<Self>, executor: Arc<E>, mut runner: E::Runner) {
        self.launched.cancel();
        tokio::select! {
            biased;
            state = executor.ended(&mut runner, &self.delay) => {
                self.report(state).await;
            }
            () = self.report_until_unwanted() => {
                if let Ok(state) = timeout(TIME_TO_EXIT, executor.ended(&mut runner, &self.delay)).await {
                    self.report(state).await;
                }
            }
        }
        if let Err(error) = executor.remove(runner).await {
            tracing::warn!(run = %self.attempt.run, "cannot remove a runner: {error:#}");
        }
    }

    async fn report_until_unwanted(&self) {
        let mut delays = self.delay.subscribe();
        loop {
            let delay = delays.borrow_and_update().clone();
            match self.report(delay.map_or(RunnerState::Alive, |reason| RunnerState::Delayed { reason })).await {
                Supervision::Remove => return,
                Supervision::Keep => self.idle.store(false, Ordering::SeqCst),
                Supervision::Idle if self.idle.swap(true, Ordering::SeqCst) => {}
                Supervision::Idle => self.slot_freed.notify_one(),
            }
            tokio::select! {
                () = sleep(REPORT_EVERY) => {}
                () = self.noticed.notified() => {}
                Ok(()) = delays.changed() => {}
            }
        }
    }

    async fn report(&self, state: RunnerState) -> Supervision {
        let call = Supervise { run: self.attempt.run.clone(), attempt: self.attempt.number, state };
        self.gateway.insist(&call, self.trace.as_ref()).await.unwrap_or_else(|refusal| {
            tracing::warn!(run = %self.attempt.run, "giving up a runner: {refusal}");
            Supervision::Remove
        })
    }
}
