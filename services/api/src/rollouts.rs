//! Rollouts: reading the scheduler's record, and storing what people say to it.

mod approval;
mod orders;
mod policies;
mod progress;
pub mod so_far;

use std::{sync::Arc, time::Duration};

use aide::axum::{
    ApiRouter,
    routing::{get_with, post_with},
};
use axum::http::StatusCode;
use bytes::Bytes;
use tender_proto::{
    api::RolloutRequest,
    event::Journal,
    ids::ResourceKey,
    kinds::Kind,
    resource::Resource,
    rollout::{Controls, Rollouts},
    status::{State, SyncRequest},
    subjects,
};
use tokio::time::Instant;

use crate::{Api, Visitor, access::Act, error::Error, openapi::about, resources::kind_named};

/// Long enough for a scheduler that has just started to take its partitions.
const SCHEDULER_PATIENCE: Duration = Duration::from_secs(10);
const RETRY_DELAY: Duration = Duration::from_millis(100);

pub fn routes() -> ApiRouter<Arc<Api>> {
    ApiRouter::new()
        .api_route("/v1/rollouts/{kind}", get_with(progress::status, about("getRollout", "Show the rollout in force")))
        .api_route(
            "/v1/rollouts/{kind}/history",
            get_with(progress::history, about("listRollouts", "List past rollouts")),
        )
        .api_route(
            "/v1/rollouts/{kind}/changes",
            get_with(so_far::changes, about("getRolloutChanges", "Show what a service's rollout has changed so far")),
        )
        .api_route("/v1/rollouts/{kind}/pause", post_with(orders::pause, about("pauseRollout", "Pause a rollout")))
        .api_route("/v1/rollouts/{kind}/resume", post_with(orders::resume, about("resumeRollout", "Resume a rollout")))
        .api_route(
            "/v1/rollouts/{kind}/undo",
            get_with(orders::preview_undo, about("previewUndo", "Show what an undo would put back"))
                .post_with(orders::undo, about("undoRollout", "Put an earlier rollout back")),
        )
        .api_route(
            "/v1/rollouts/{kind}/approval",
            get_with(approval::pending, about("getPendingChanges", "Show a service's changes that await approval"))
                .post_with(approval::approve, about("approveChanges", "Approve a service's changes")),
        )
}

impl Api {
    pub async fn rolled_out(
        &self,
        kind: &str,
        request: &RolloutRequest,
        visitor: &Visitor,
        act: Act,
    ) -> Result<Resource, Error> {
        let kind = kind_named(kind)?;
        if !kind.is_service() && kind != Kind::GlobalStack {
            return Err(Error::invalid(format!("the kind {kind} has no rollouts; give a service or a GlobalStack")));
        }
        tokio::try_join!(self.resources.catch_up(), self.state.catch_up())?;
        Ok(self.permitted(&ResourceKey::new(kind, &request.namespace, &request.name), visitor, act)?.value.clone())
    }

    /// Empty before the first rollout. A namesake that was deleted leaves nothing to this resource.
    pub fn rollouts_of(&self, resource: &Resource) -> Rollouts {
        match self.state.get(&subjects::rollouts(&resource.key)).as_deref().map(|stored| &stored.value) {
            Some(State::Rollouts(record)) if record.uid == resource.uid => (**record).clone(),
            _ => Rollouts::new(&resource.key, &resource.uid, None),
        }
    }

    /// Stores the change, unless it notes no event, and returns once the scheduler has acted on it.
    pub async fn control<T>(
        &self,
        resource: &Resource,
        visitor: &Visitor,
        change: impl Fn(&mut Controls, &mut Journal) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (key, service) = (&resource.key, self.service_name(resource));
        if resource.deletion.is_some() {
            return Err(Error::conflict(format!("{key} is being deleted; apply it again to keep it")));
        } else if key.kind.is_service() && service.is_none() {
            return Err(Error::conflict(format!("{key} copies a service that is missing; apply that first")));
        }
        let subject = subjects::controls(key);
        let outcome = loop {
            self.state.catch_up().await?;
            let stored = self.state.get(&subject);
            let mut controls = match stored.as_deref().map(|stored| &stored.value) {
                Some(State::Controls(old)) if old.uid == resource.uid => {
                    Controls { service: service.clone(), ..(**old).clone() }
                }
                _ => Controls::new(key, &resource.uid, service.as_deref()),
            };
            let mut journal = visitor.journal();
            let outcome = change(&mut controls, &mut journal)?;
            if journal.events.is_empty() {
                break outcome;
            }
            let previous = stored.map(|stored| stored.version.clone()).unwrap_or_default();
            match self.store.put(&subject, &previous, None, &State::Controls(controls.into()), &journal.events).await {
                Ok(_) => break outcome,
                Err(error) if error.is_conflict() => {}
                Err(error) => return Err(error.into()),
            }
        };
        self.settle(resource, false, SCHEDULER_PATIENCE).await?.ok_or_else(|| {
            let message = format!("no scheduler answers for {key}; this is stored, and takes effect once one runs");
            Error::new(StatusCode::GATEWAY_TIMEOUT, message)
        })?;
        Ok(outcome)
    }

    /// The scheduler's answer once it has acted on everything stored so far. What it then wrote is in the mirror.
    async fn settle(&self, resource: &Resource, review: bool, patience: Duration) -> Result<Option<Bytes>, Error> {
        let (resources, state) = tokio::try_join!(self.resources.catch_up(), self.state.catch_up())?;
        let question = |plain| SyncRequest { state, review: review.then(|| resource.key.clone()), ..plain };
        let deadline = Instant::now() + patience;
        loop {
            let answer = self.sync(resource, resources, question).await;
            if answer.is_some() || deadline <= Instant::now() {
                self.state.catch_up().await?;
                return Ok(answer);
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}
