//! What the rollout in force has changed so far.

use std::collections::BTreeSet;

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tender_proto::{
    api::RolloutRequest,
    diff::DiffGroup,
    rollout::Releases,
    task::{Action, Task},
};

use crate::{Shared, Visitor, access::READING, error::Error};

const READS_AT_ONCE: usize = 32;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RolloutChanges {
    /// From what each cluster had when the rollout began, to what it has been given. One that was detached, or that
    /// another resource has taken over, is left out.
    pub groups: Vec<DiffGroup>,
}

pub async fn changes(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Path(kind): Path<String>,
    Query(request): Query<RolloutRequest>,
) -> Result<Json<RolloutChanges>, Error> {
    let resource = api.rolled_out(&kind, &request, &visitor, READING).await?;
    let (key, service) = (&resource.key, api.name_of_service(&resource)?);
    let before: Releases = match api.rollouts_of(&resource).history.iter().nth_back(1).map(|last| &last.releases) {
        Some(Some(blob)) => api.store.decoded(blob).await?,
        Some(None) => return Err(Error::not_found(format!("{key} has no stored bundles of the rollout before"))),
        None => Releases::new(),
    };
    api.load_fleet().await?;
    let handles: BTreeSet<_> = api.fleet.clusters_of(&service, key).into_iter().chain(before.keys().cloned()).collect();
    let (store, service, before) = (&api.store, &service, &before);
    let reads = handles.into_iter().map(|handle| async move {
        let task = store.task(&handle, service).await?.map(|(task, _)| task);
        let Some(task) = task.filter(|task| task.owner == *key && !leaves_objects(task)) else { return Ok(None) };
        let from = before.get(&handle).map(|release| release.rendered.bundle.clone());
        Ok::<_, Error>(Some((handle, from, task.rendered.map(|rendered| rendered.bundle))))
    });
    let changes: Vec<_> = stream::iter(reads.collect::<Vec<_>>()).buffered(READS_AT_ONCE).try_collect().await?;
    Ok(Json(RolloutChanges { groups: api.diff_groups(changes.into_iter().flatten()).await? }))
}

fn leaves_objects(task: &Task) -> bool {
    match task.action {
        Action::Apply => false,
        Action::Remove => task.held,
        // It is the revision after the removal or the detach that it ends.
        Action::Done => task.revision.counter.checked_sub(1) == Some(task.detached_at.counter),
        Action::Detach | Action::Unknown => true,
    }
}
