//! Reading resources.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use bytes::Bytes;
use futures::future::try_join_all;
use serde_json::{Value, json};
use tender_proto::{
    api::{Metadata, Object, Page, Selection, Status},
    codec,
    ids::{Partition, ResourceKey},
    kinds::Kind,
    resource::Resource,
    status::SyncRequest,
    subjects,
};
use tender_store::Stored;

use crate::{Api, Shared, Visitor, error::Error, paging::Pager};

const SYNC_TIMEOUT: Duration = Duration::from_secs(2);
const STATUSES_AT_ONCE: usize = 128;

pub async fn list(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,

    Path(kind): Path<String>,
    Query(selection): Query<Selection>,
    pager: Pager,
) -> Result<Json<Page<Object>>, Error> {
    let (kinds, position) = (kinds_named(&kind)?, api.resources.catch_up().await?);
    let mut found: Vec<_> = kinds.into_iter().flat_map(|kind| api.live_of_kind(kind)).collect();
    let directory = api.directory();
    found.retain(|stored| is_selected(&stored.value.key, &selection) && directory.shows(&visitor, &stored.value));
    let Page { items: found, next } = pager.page(found, |stored| stored.value.key.clone())?;
    let (named, mut stale) = (selection.name.is_some(), false);
    for stored in found.iter().filter(|_| named && selection.fresh) {
        stale |= api.ask_scheduler(&stored.value, position, selection.refresh, None).await.is_none();
    }
    api.state.catch_up().await?;
    // Each cluster's status costs a read.
    let mut statuses = Vec::with_capacity(found.len());
    for some in found.chunks(STATUSES_AT_ONCE) {
        statuses.extend(try_join_all(some.iter().map(|stored| api.status(&stored.value, named))).await?);
    }
    let mut items = Vec::with_capacity(found.len());
    for (stored, mut status) in found.into_iter().zip(statuses) {
        if let Some(cluster) = selection.cluster.as_ref().filter(|_| named) {
            api.focus(&stored.value, cluster, &mut status, &visitor).await?;
        }
        let (project, confined) = (directory.project_of(&stored.value), stored.value.confined_to.is_some());
        items.push(object(&stored.value, Status { stale, project, confined, ..status }));
    }
    Ok(Json(Page { items, next }))
}

pub fn kind_named(name: &str) -> Result<Kind, Error> {
    Kind::from_cli(name).ok_or_else(|| Error::not_found(format!("Tender has no kind {name}")))
}

/// Flux and Plural each have a HelmRepository, and that name means both.
pub fn kinds_named(name: &str) -> Result<Vec<Kind>, Error> {
    let namesakes: Vec<_> = Kind::ALL.into_iter().filter(|kind| kind.name() == name).collect();
    Ok(if namesakes.is_empty() { vec![kind_named(name)?] } else { namesakes })
}

fn is_selected(key: &ResourceKey, selection: &Selection) -> bool {
    selection.name.as_ref().is_none_or(|name| *name == key.name)
        && selection.namespace.as_ref().is_none_or(|namespace| !key.kind.namespaced() || *namespace == key.namespace)
}

impl Api {
    pub fn live_of_kind(&self, kind: Kind) -> Vec<Arc<Stored<Resource>>> {
        let mut found = self.resources.with_prefix(&subjects::resources_of(kind));
        found.retain(|stored| !stored.value.is_tombstone());
        found
    }

    /// Whoever asks. A handler wants [`Api::permitted`].
    pub fn existing(&self, key: &ResourceKey) -> Result<Arc<Stored<Resource>>, Error> {
        self.directory().live(key).ok_or_else(|| Error::not_found(format!("there is no {key}")))
    }

    /// The name that the resource's service has on its clusters.
    pub fn service_name(&self, resource: &Resource) -> Option<String> {
        self.copied_by(resource).map_or_else(|| resource.service_name(), |source| source.value.service_name())
    }

    /// The ServiceDeployment that `serviceRef` names, perhaps as a tombstone.
    pub fn copied_by(&self, resource: &Resource) -> Option<Arc<Stored<Resource>>> {
        let source = tender_proto::resource::copied_service(&resource.key, &resource.spec)?;
        self.resources.get(&subjects::resource(&source))
    }

    /// The scheduler answers once its stored statuses reflect the resources up to `position`. A kind that no scheduler
    /// looks after needs no asking.
    pub async fn ask_scheduler(
        &self,
        resource: &Resource,
        position: u64,
        refresh: bool,
        cluster: Option<&str>,
    ) -> Option<Bytes> {
        let key = &resource.key;
        let (refresh, explain) = (refresh.then(|| key.clone()), cluster.map(|cluster| (key.clone(), cluster.into())));
        // A GlobalStack's status follows from its stacks' runs, and must not predate an approval of those.
        let state = if key.kind == Kind::GlobalStack { self.state.catch_up().await.ok()? } else { 0 };
        self.sync(resource, position, |plain| SyncRequest { refresh, explain, state, ..plain }).await
    }

    /// `question` adds to a request that asks for nothing but the resources up to `position`.
    pub async fn sync(
        &self,
        resource: &Resource,
        position: u64,
        question: impl FnOnce(SyncRequest) -> SyncRequest,
    ) -> Option<Bytes> {
        let key = &resource.key;
        let partition = match self.service_name(resource) {
            Some(name) => Partition::of_service(&name),
            None if key.kind.is_stack() => Partition::of_stack(key),
            None => return Some(Bytes::new()),
        };
        let plain =
            SyncRequest { partition, resources: position, refresh: None, explain: None, state: 0, review: None };
        let (payload, subject) = (codec::encode(&question(plain)).ok()?, subjects::sync(partition));
        tokio::time::timeout(SYNC_TIMEOUT, self.store.bus().request(&subject, payload, None)).await.ok()?.ok()
    }
}

fn hide_url_passwords(value: &mut Value) {
    for (field, value) in value.as_object_mut().into_iter().flatten() {
        match value.as_str().filter(|_| field == "url").and_then(|text| url::Url::parse(text).ok()) {
            // Over HTTP a token often stands alone, in the place of the user's name.
            Some(mut url)
                if url.password().is_some() || (url.scheme().starts_with("http") && !url.username().is_empty()) =>
            {
                let _ = url.set_username("hidden").and(url.set_password(None));
                *value = json!(url.as_str());
            }
            _ => hide_url_passwords(value),
        }
    }
}

fn object(resource: &Resource, status: Status) -> Object {
    let key = &resource.key;
    let mut body = match (key.kind, &resource.spec) {
        (Kind::Secret | Kind::ConfigMap, Value::Object(fields)) => fields.clone(),
        (_, spec) => [("spec".into(), spec.clone())].into_iter().collect(),
    };
    body.values_mut().for_each(hide_url_passwords);
    if key.kind == Kind::Secret {
        body.retain(|field, _| ["data", "type", "immutable"].contains(&field.as_str()));
        // Not base64, so that applying this output fails instead of overwriting the values.
        let values = body.get_mut("data").and_then(Value::as_object_mut).into_iter().flat_map(|data| data.values_mut());
        values.for_each(|value| *value = json!("<hidden>"));
    }
    let metadata = Metadata {
        name: key.name.clone(),
        namespace: key.namespace.clone(),
        uid: resource.uid.clone(),
        generation: resource.generation,
        creation_timestamp: resource.created,
        deletion_timestamp: resource.deletion.as_ref().map(|deletion| deletion.requested),
        labels: resource.labels.clone(),
        annotations: resource.annotations.clone(),
    };
    Object { api_version: key.kind.api_version().into(), kind: key.kind.name().into(), metadata, body, status }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_a_url_are_hidden_at_any_depth() {
        let spec =
            |first: &str, second: &str| json!({"url": first, "git": {"url": second}, "helm": {"url": "ssh://git@h/r"}});
        let mut shown = spec("https://bob:pass@h/r", "https://token@h/r");
        hide_url_passwords(&mut shown);
        assert_eq!(shown, spec("https://hidden@h/r", "https://hidden@h/r"));
    }
}
