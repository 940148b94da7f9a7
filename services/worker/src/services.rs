//! While this worker holds the lease, drives each service towards its task, apart from the others.

use std::{collections::BTreeMap, sync::Arc};

use tender_bus::GatewayClient;
use tender_proto::trace::Trace;
use tokio::{
    sync::{Semaphore, SemaphorePermit, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    apply::Applier,
    courier::Courier,
    kubernetes::Term,
    link::Brakes,
    pursuit::Pursuit,
    reports::Outbox,
    tasks::{Assignment, Tasks},
};

pub(crate) const SERVICES_AT_ONCE: usize = 8;

pub(crate) struct Services {
    pub applier: Applier,
    pub term: Term,
    pub gateway: GatewayClient,
    pub outbox: Arc<Outbox>,
    pub courier: Arc<Courier>,
    pub brakes: Brakes,
    pub max_bundle_bytes: usize,
    pub passes: Semaphore,
    pub stop: CancellationToken,
}

pub(crate) type Orders = watch::Receiver<Option<Assignment>>;

impl Services {
    /// Ends after `stop`, once the passes under way have their reports. Dropping it ends every service's work at once.
    pub async fn run(self: Arc<Self>, mut tasks: watch::Receiver<Tasks>) -> anyhow::Result<()> {
        let mut drivers = JoinSet::new();
        let mut senders = BTreeMap::new();
        loop {
            {
                let tasks = tasks.borrow_and_update();
                for Assignment { task, .. } in tasks.open() {
                    senders.entry(task.service.clone()).or_insert_with(|| {
                        let (sender, orders) = watch::channel(None);
                        drivers.spawn(self.clone().drive(task.service.clone(), orders).in_current_span());
                        sender
                    });
                }
                for (service, sender) in &senders {
                    if sender.borrow().as_ref() != tasks.get(service) {
                        sender.send_replace(tasks.get(service).cloned());
                    }
                }
            }
            tokio::select! {
                changed = tasks.changed() => changed?,
                Some(ended) = drivers.join_next() => ended?,
                () = self.stop.cancelled() => break,
            }
        }
        let _every_turn = self.passes.acquire_many(SERVICES_AT_ONCE as u32).await?;
        drivers.shutdown().await;
        Ok(())
    }

    /// Leave to write to the cluster. After `stop` there is none.
    pub async fn turn(&self) -> SemaphorePermit<'_> {
        match self.passes.acquire().await.ok().filter(|_| !self.stop.is_cancelled()) {
            Some(turn) => turn,
            None => std::future::pending().await,
        }
    }

    /// One driver per service, so two of its passes never overlap.
    async fn drive(self: Arc<Self>, service: String, mut orders: Orders) {
        let mut last_outcome = None;
        loop {
            let assignment = orders.borrow_and_update().clone();
            match &assignment {
                Some(assignment) => {
                    let (revision, trace_id) =
                        (assignment.task.revision.counter, assignment.trace.as_ref().map(Trace::id));
                    let span = tracing::info_span!("service", service, revision, trace_id);
                    Pursuit::new(&self, assignment, orders.clone()).run(&mut last_outcome).instrument(span).await;
                }
                None => self.outbox.forget(&service),
            }
            // Only a task that is already waiting has use for the watches.
            if !orders.has_changed().unwrap_or(false) {
                last_outcome = None;
            }
            if orders.changed().await.is_err() {
                return;
            }
        }
    }
}
