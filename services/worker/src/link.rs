//! Keeps the task set in step with the gateway, and tells it that this worker lives.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures::future::select_all;
use tender_bus::{CallError, GatewayClient, Message, explain};
use tender_health::Health;
use tender_proto::{
    brake::Brake,
    codec,
    rpc::{FetchTasks, Heartbeat},
    subjects,
    task::Task,
    telemetry::FetchTraces,
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep_until},
};

use crate::{
    pace::{Backoff, jittered},
    reports::{Outbox, cut},
    tasks::Tasks,
};

/// `None` until the gateway has answered a heartbeat.
pub(crate) type Brakes = watch::Receiver<Option<Vec<Brake>>>;

pub(crate) struct Link {
    pub gateway: GatewayClient,
    pub cluster: String,
    pub worker: String,
    pub period: Duration,
    /// Never empty. The first problem is the one reported.
    pub problems: Vec<watch::Receiver<Option<String>>>,
    pub tasks: watch::Sender<Tasks>,
    pub brakes: watch::Sender<Option<Vec<Brake>>>,
    pub outbox: Arc<Outbox>,
    pub runs_waiting: Arc<Notify>,
    pub health: Health,
}

impl Link {
    /// Notices wait while a heartbeat is under way, so a fetched set never undoes a later notice.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let mut reconnections = self.gateway.bus().reconnections();
        let notices = self.gateway.bus().subscribe(&subjects::service_notices(&self.cluster)).await;
        let mut notices = notices.context("cannot listen for tasks")?;
        let brake_notices = self.gateway.bus().subscribe(&subjects::brake_notice(&self.cluster)).await;
        let mut brake_notices = brake_notices.context("cannot listen for brakes")?;
        let (mut due, mut backoff, mut failures) = (Instant::now(), Backoff::up_to(self.period), 0_u64);
        loop {
            let problem_changed = select_all(self.problems.iter_mut().map(|problem| Box::pin(problem.changed())));
            let notice = tokio::select! {
                notice = notices.next() => Some(notice),
                Some(_) = brake_notices.next() => None,
                () = sleep_until(due) => None,
                Ok(()) = reconnections.changed() => None,
                (Ok(()), ..) = problem_changed => None,
            };
            match notice {
                Some(Some(notice)) => self.accept(notice),
                Some(None) => bail!("the connection to NATS is closed; check the worker's credentials"),
                None => {
                    let beat = self.beat().await;
                    failures = if beat.is_ok() { 0 } else { failures + 1 };
                    if let Err(error) = &beat
                        && failures % 20 == 4
                    {
                        tracing::warn!("heartbeat: {}", explain(error));
                        self.health.unready("no gateway answers");
                    } else if beat.is_ok() {
                        self.health.ready();
                    }
                    let pause = if matches!(beat, Ok(true)) {
                        backoff = Backoff::up_to(self.period);
                        jittered(self.period)
                    } else {
                        backoff.pause()
                    };
                    due = Instant::now() + pause;
                }
            }
        }
    }

    fn accept(&self, notice: Message) {
        match codec::decode::<Task>(&notice.payload) {
            Ok(task) => _ = self.tasks.send_if_modified(|tasks| tasks.offer(task, notice.trace)),
            Err(error) => tracing::warn!("cannot read the task on {}: {error}", notice.subject),
        }
    }

    /// Whether the gateway knew the same tasks. If not, it may itself be behind, and is worth asking again soon.
    async fn beat(&mut self) -> Result<bool, CallError> {
        let problems: Vec<_> = self.problems.iter_mut().filter_map(|it| it.borrow_and_update().clone()).collect();
        let heartbeat = Heartbeat { worker: self.worker.clone(), problem: problems.into_iter().next().map(cut) };
        let reply = self.gateway.call(&heartbeat, None).await?;
        self.brakes.send_if_modified(|known| known.replace(reply.brakes.clone()).as_ref() != Some(&reply.brakes));
        if self.outbox.note_epoch(reply.reports_epoch) {
            self.tasks.send_modify(Tasks::forget_done);
        }
        if reply.runs_waiting {
            self.runs_waiting.notify_one();
        }
        let agreed = reply.tasks == self.tasks.borrow().digest();
        if !agreed {
            let fetched = self.gateway.call(&FetchTasks {}, None).await?;
            let news = fetched.iter().filter(|task| self.tasks.borrow().is_news(task));
            let call = FetchTraces { services: news.map(|task| task.service.clone()).collect() };
            let wanted = tender_telemetry::is_installed() && !call.services.is_empty();
            let traces = if wanted { self.gateway.call(&call, None).await.ok() } else { None };
            self.tasks.send_modify(|tasks| tasks.replace(fetched, traces.unwrap_or_default()));
        }
        Ok(agreed)
    }
}
