//! Letting a cluster's workers in, and shutting them out.

use std::{sync::Arc, time::Duration};

use aide::axum::{ApiRouter, routing::post_with};
use axum::{Extension, Json, extract::State, http::StatusCode};
use serde_json::json;
use tender_bus::auth::Key;
use tender_proto::{
    access::{DEFAULT_PROJECT, Role},
    api::{CredentialsRequest, JoinOffer, JoinRequest, RevokeRequest, RevokedCluster, WorkerCredentials},
    event::Journal,
    ids::ResourceKey,
    kinds::Kind,
    membership::{Cause, JoinToken, Membership, Owner, RunnerKey, expiry},
    resource::{PLACEHOLDER, Resource},
    rpc::Refusal,
    subjects::{self, Caller},
};
use tender_store::Stored;

use crate::{Api, Shared, Visitor, apply, error::Error, openapi::about};

const TOKEN_TTL: Duration = Duration::from_hours(1);
const LONGEST_TOKEN_TTL: Duration = Duration::from_hours(30 * 24);
const CUT_OFF_TIMEOUT: Duration = Duration::from_secs(20);

/// What the API needs to let workers in.
pub struct Joining {
    /// Where workers find NATS.
    pub nats_url: String,
    pub credentials_ttl: Duration,
}

pub fn routes() -> ApiRouter<Arc<Api>> {
    let about_credentials = about("issueClusterCredentials", "Make credentials for a cluster's workers");
    ApiRouter::new()
        .api_route("/v1/cluster-credentials", post_with(credentials, about_credentials))
        .api_route("/v1/clusters/join", post_with(join, about("joinCluster", "Make a join token for a cluster")))
        .api_route("/v1/clusters/revoke", post_with(revoke, about("revokeCluster", "Cut a cluster off")))
}

async fn join(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Json(JoinRequest { handle, project, ttl_seconds }): Json<JoinRequest>,
) -> Result<Json<JoinOffer>, Error> {
    let ttl = ttl_seconds.map_or(TOKEN_TTL, Duration::from_secs);
    if ttl.is_zero() || ttl > LONGEST_TOKEN_TTL {
        return Err(Error::invalid("a join token must last from 1s to 30 days"));
    }
    let cluster = api.register(&handle, project.as_deref(), &visitor, "joining a cluster").await?;
    let (key, expires) = (Key::generate(), expiry(jiff::Timestamp::now(), ttl));
    api.change_keys(&cluster, &visitor, |keys, _, journal| keys.invite(&key.public(), expires, journal)).await?;
    let joiner = Caller::Joiner { cluster: handle.clone(), token: key.public() };
    let credentials = api.issuer.expiring(&joiner, &key, expires).map_err(internal)?;
    let nats_url = api.joining.nats_url.clone();
    let token = JoinToken { cluster: handle.clone(), nats_url: nats_url.clone(), credentials };
    Ok(Json(JoinOffer { handle, token: token.to_text().map_err(internal)?, expires, nats_url }))
}

async fn credentials(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Json(CredentialsRequest { handle }): Json<CredentialsRequest>,
) -> Result<Json<WorkerCredentials>, Error> {
    let cluster = api.register(&handle, None, &visitor, "giving out a cluster's credentials").await?;
    let (key, ttl) = (Key::generate(), api.joining.credentials_ttl);
    let expires =
        api.change_keys(&cluster, &visitor, |keys, _, journal| keys.issue(&key.public(), ttl, journal)).await?;
    let credentials = api.issuer.expiring(&Caller::Worker { cluster: handle }, &key, expires).map_err(internal)?;
    Ok(Json(WorkerCredentials { credentials }))
}

/// The one write is the whole revocation. A gateway tells NATS, and this only waits for that.
async fn revoke(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Json(RevokeRequest { handle }): Json<RevokeRequest>,
) -> Result<Json<RevokedCluster>, Error> {
    let cluster = api.cluster_with(&handle).await?;
    let project = cluster.as_ref().map_or(DEFAULT_PROJECT, |cluster| cluster.value.project());
    visitor.require(Role::Admin, Some(project), "revoking a cluster")?;
    let unknown = || Error::not_found(format!("no Cluster has the handle {handle}; `tender get clusters` lists them"));
    let cluster = cluster.ok_or_else(unknown)?;
    let revoked = api.change_keys(&cluster, &visitor, |keys, spare, journal| {
        keys.revoke(Cause::Ordered, spare, journal);
        Ok((keys.generation, keys.revocation.as_ref().map_or(journal.now, |revocation| revocation.time)))
    });
    let (generation, revoked) = revoked.await?;
    let is_cut_off = || api.membership(&handle).is_some_and(|keys| keys.generation >= generation && !keys.cutting_off);
    let mut changes = api.state.changes();
    if tokio::time::timeout(CUT_OFF_TIMEOUT, changes.wait_for(|_| is_cut_off())).await.is_err() {
        let message = format!(
            "cluster {handle} is revoked and no gateway serves it, but NATS has not closed its connections yet; \
             a gateway sees to that, so check that one runs, and its log"
        );
        return Err(Error::new(StatusCode::GATEWAY_TIMEOUT, message));
    }
    Ok(Json(RevokedCluster { handle, revoked }))
}

impl Api {
    pub fn membership(&self, handle: &str) -> Option<Membership> {
        self.state.get(&subjects::membership(handle))?.value.as_membership().cloned()
    }

    /// Comes before a Cluster's deletion. Gateways would revoke it afterwards, but could take a deleted placeholder
    /// and a quick namesake for a handover.
    pub async fn revoke_for_deletion(&self, stored: &Stored<Resource>, visitor: &Visitor) -> Result<(), Error> {
        let Some(handle) = stored.value.handle() else { return Ok(()) };
        if self.store.membership(handle).await?.is_none() {
            return Ok(());
        }
        let revoked = self.change_keys(stored, visitor, |keys, spare, journal| {
            keys.revoke(Cause::Deletion, spare, journal);
            Ok(())
        });
        revoked.await
    }

    async fn cluster_with(&self, handle: &str) -> Result<Option<Arc<Stored<Resource>>>, Error> {
        self.resources.catch_up().await?;
        let has_handle = |stored: &Arc<Stored<Resource>>| stored.value.handle() == Some(handle);
        // Most are named after their handle, which spares a look at the whole fleet.
        let namesake = self.existing(&ResourceKey::new(Kind::Cluster, "default", handle)).ok().filter(has_handle);
        Ok(namesake.or_else(|| self.live_of_kind(Kind::Cluster).into_iter().find(has_handle)))
    }

    /// The Cluster with the handle, for an admin of its project. If there is none, it makes a placeholder.
    async fn register(
        &self,
        handle: &str,
        project: Option<&str>,
        visitor: &Visitor,
        act: &str,
    ) -> Result<Arc<Stored<Resource>>, Error> {
        let mut found = self.cluster_with(handle).await?;
        if found.is_none() {
            visitor.require(Role::Admin, Some(project.unwrap_or(DEFAULT_PROJECT)), act)?;
            self.store_placeholder(handle, project, visitor).await?;
            found = self.cluster_with(handle).await?;
        }
        let cluster = found.ok_or_else(|| Error::not_found(format!("no Cluster has the handle {handle}")))?;
        let (key, own) = (&cluster.value.key, cluster.value.project());
        visitor.require(Role::Admin, Some(own), act)?;
        match project.filter(|project| *project != own) {
            Some(other) => Err(Error::conflict(format!(
                "{key} is in the project {own} and not in {other}; leave out --project, or change its `projectRef`"
            ))),
            None => Ok(cluster),
        }
    }

    async fn store_placeholder(&self, handle: &str, project: Option<&str>, visitor: &Visitor) -> Result<(), Error> {
        let key = ResourceKey::new(Kind::Cluster, "default", handle);
        if self.existing(&key).is_ok_and(|stored| stored.value.handle() != Some(handle)) {
            return Err(Error::conflict(format!("{key} has another handle; apply a Cluster with the handle {handle}")));
        }
        let mut placeholder = json!({
            "apiVersion": Kind::Cluster.api_version(),
            "kind": Kind::Cluster.name(),
            "metadata": {"name": handle, "annotations": {PLACEHOLDER: "true"}},
            "spec": {"handle": handle},
        });
        if let Some(project) = project {
            placeholder["spec"]["projectRef"] = json!({"name": project});
        }
        self.store_manifests(&apply::check(vec![placeholder])?, visitor).await.map(drop)
    }

    /// It first ties the record to this Cluster, which revokes whatever an earlier one with its handle has left.
    async fn change_keys<R>(
        &self,
        cluster: &Stored<Resource>,
        visitor: &Visitor,
        change: impl Fn(&mut Membership, &RunnerKey, &mut Journal) -> Result<R, Refusal>,
    ) -> Result<R, Error> {
        let (handle, owner) = (cluster.value.handle().unwrap_or_default(), Owner::of(&cluster.value));
        let as_of = (self.store.epoch(), cluster.version.sequence);
        let followed = self.store.update_membership(handle, visitor.journal(), |keys, spare, journal| {
            keys.follow(Some(&owner), as_of, spare, journal);
            Ok(())
        });
        followed.await??;
        let changed = self.store.update_membership(handle, visitor.journal(), |keys, spare, journal| {
            if keys.owner.as_ref().is_none_or(|known| known.uid != owner.uid) {
                return Err(Refusal::for_now(format!("{} has just been deleted or replaced; try again", owner.key)));
            }
            change(keys, spare, journal)
        });
        Ok(changed.await??)
    }
}

fn internal(error: impl ToString) -> Error {
    Error::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}
