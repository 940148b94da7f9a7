//! Making one live object match its manifest.

mod compare;
mod memory;
mod recreate;
#[cfg(test)]
mod tests;
mod unions;

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use http::StatusCode;
use serde_json::{Value, json};
use tender_proto::{ids::Hidden, marks::SUSPEND, task::SyncOptions};
use tokio::{sync::Mutex, time::sleep};

pub(super) use self::memory::Memory;
use self::{memory::Record, recreate::immutable_fields};
use super::{
    Applier, Error, diff,
    inventory::Ledger,
    normalize::{Fitted, Wanted, is_person, path, put},
    outcome::Observed,
    ownership::Owner,
    plan::Planned,
    scrub::Scrubber,
    takeover,
};
use crate::kubernetes::{
    ApiError, Fields, ObjectId, Run, Target,
    managed::{self, Taken},
};

/// Milliseconds between looks at something that is on its way.
const SETTLING: [u64; 12] = [10, 20, 40, 80, 150, 300, 600, 1200, 2400, 5000, 5000, 5000];
/// How many of those an object spends on a kind that the server does not serve yet, or on others' writes.
const UNSERVED_TRIES: usize = 7;
/// No object has this version. So an apply that names it can create an object, but never change one.
const NO_VERSION: &str = "9223372036854775807";

/// What the objects of one pass share.
pub(super) struct Pass<'a> {
    applier: &'a Applier,
    owner: &'a Owner,
    scrubber: &'a Scrubber,
    options: &'a SyncOptions,
    sensitive: &'a [Hidden],
    /// Writing an object that is not among these is a takeover, whatever its mark says.
    held: &'a HashSet<ObjectId>,
    /// Objects that other services' inventories were seen to list, by that service's inventory.
    claimed: Mutex<HashMap<ObjectId, HashSet<ObjectId>>>,
}

#[expect(clippy::large_enum_variant, reason = "nearly every object is live")]
pub(super) enum Converged {
    Live {
        uid: String,
        observed: Observed,
        written: bool,
        warnings: Vec<String>,
    },
    /// The live object is annotated `fleet.tender.dev/suspend`, and was left untouched.
    Suspended {
        reason: String,
    },
    Contested(Owner),
}

/// What is to be done to an object that exists.
struct Change {
    fitted: Fitted,
    record: Record,
    /// The object once its installers' fields are ours, and the patch that makes it so.
    adoption: Option<(Value, Value)>,
    /// Why the object may not be taken over.
    refusal: Option<String>,
}

impl Change {
    /// Whether the object is up to date, as far as can be told without asking the server.
    fn is_known_to_match(&self, live: &Value) -> bool {
        let body = &self.fitted.body;
        self.adoption.is_none() && (self.record.matches(body, live) || last_applied(live).as_ref() == Some(body))
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        applier: &'a Applier,
        owner: &'a Owner,
        scrubber: &'a Scrubber,
        options: &'a SyncOptions,
        sensitive: &'a [Hidden],
        held: &'a HashSet<ObjectId>,
    ) -> Self {
        Self { applier, owner, scrubber, options, sensitive, held, claimed: Mutex::default() }
    }

    /// Writes only if the object differs, so it may be called at any time.
    pub async fn converge(&self, object: &Planned) -> Result<Converged, String> {
        self.converge_as(object, false).await
    }

    /// As [`Self::converge`], with one request less if the object is not there, and one more if it is.
    pub async fn converge_new(&self, object: &Planned) -> Result<Converged, String> {
        self.converge_as(object, true).await
    }

    async fn converge_as(&self, object: &Planned, is_new: bool) -> Result<Converged, String> {
        let (target, wanted) = (&object.target, Wanted::new(object, self.options)?);
        let span = self.scrubber.span(&target.id);
        let (converged, established) =
            span.attempt(self.persist(target, || self.write(target, &wanted, is_new))).await?;
        span.set("tender.written", matches!(converged, Converged::Live { written: true, .. }));
        if target.id.is_crd() && !established && matches!(converged, Converged::Live { .. }) {
            self.await_established(target).await?;
        }
        let adds_kinds = target.id.is_crd() || target.id.is("apiregistration.k8s.io", "APIService");
        if adds_kinds && matches!(converged, Converged::Live { written: true, .. }) {
            self.applier.discovery.changed.notify_one();
        }
        Ok(converged)
    }

    /// What an apply would change, as a diff with secrets hidden. It never writes.
    pub async fn compare(&self, object: &Planned) -> Result<Option<String>, String> {
        let wanted = Wanted::new(object, self.options)?;
        self.persist(&object.target, || self.difference(&object.target, &wanted)).await
    }

    /// Tries again while the kind is not served yet, or someone else writes between our read and our write.
    async fn persist<T, F>(&self, target: &Target, attempt: impl Fn() -> F) -> Result<T, String>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut result = attempt().await;
        for pause in SETTLING.into_iter().take(UNSERVED_TRIES) {
            match &result {
                Err(Error::Api(error)) if error.is_unserved() => {
                    self.applier.discovery.forget(&target.api_version()).await
                }
                Err(Error::Api(error)) if error.is(StatusCode::CONFLICT) => {}
                _ => break,
            }
            sleep(Duration::from_millis(pause)).await;
            result = attempt().await;
        }
        result.map_err(|error| match error {
            Error::Api(error) => self.scrubber.describe(&target.id, &error),
            error => error.to_string(),
        })
    }

    /// Also says whether the object is an established CRD that needed no write.
    async fn write(&self, target: &Target, wanted: &Wanted, is_new: bool) -> Result<(Converged, bool), Error> {
        let (Applier { api, memory, .. }, id) = (self.applier, &target.id);
        let _lock = self.applier.lock(id).await;
        if is_new {
            match self.create(target, wanted, Some(NO_VERSION)).await {
                // Whatever the reason, it may concern an object that is there.
                Err(ApiError::Refused { .. }) => {}
                created => return Ok((created?, false)),
            }
        }
        let Some(live) = api.get(target).await? else { return Ok((self.create(target, wanted, None).await?, false)) };
        if let Some(reason) = live.annotation(SUSPEND) {
            return Ok((Converged::Suspended { reason: self.scrubber.scrub(reason) }, false));
        }
        if let Some(other) = self.claimant(id, &live).await? {
            return Ok((Converged::Contested(other), false));
        }
        let mut change = self.prepare(target, wanted, &live).await?;
        if let Some(refusal) = change.refusal {
            return Err(Error::Invalid(refusal));
        }
        let mut updated = self.update(target, &change, &live).await;
        if let Err(error) = &updated
            && change.adoption.is_none()
            && let Some(adoption) = self.adopt_rivals(target, error, &change.fitted.body, &live).await
        {
            change.adoption = Some(adoption);
            updated = self.update(target, &change, &live).await;
        }
        let updated = match updated {
            Ok(updated) => updated,
            Err(error) => {
                let fields = immutable_fields(&error, &change.fitted.body, &live).ok_or(error)?;
                self.may_recreate(target, wanted, &live, &fields).map_err(Error::Invalid)?;
                Some(self.recreate(target, wanted, &live).await?)
            }
        };
        let (Change { fitted, mut record, .. }, written) = (change, updated.is_some());
        fitted.reclaimed.iter().filter(|_| written).chain(&fitted.ceded).for_each(|field| record.count_round(field));
        let live = updated.unwrap_or(live);
        memory.keep(id, record, &fitted.body, &live);
        let established = !written && live.condition_at("Established", "True").is_some();
        Ok((self.converged(target, &live, written, &fitted.ceded), established))
    }

    async fn create(&self, target: &Target, wanted: &Wanted, version: Option<&str>) -> Result<Converged, ApiError> {
        let (Applier { api, memory, .. }, id, body) = (self.applier, &target.id, wanted.fresh());
        let mut sent = body.clone();
        put(&mut sent, &path(&["metadata", "resourceVersion"]), version.map(Into::into));
        let live = api.apply(target, &sent).await?;
        memory.keep(id, memory.recall(id, &live), &body, &live);
        Ok(self.converged(target, &live, true, &[]))
    }

    fn converged(&self, target: &Target, live: &Value, written: bool, ceded: &[Taken]) -> Converged {
        let warn = |Taken { manager, path, .. }: &Taken| {
            self.scrubber.scrub(&format!(
                "{}: {manager} keeps changing /{}, so Tender leaves it alone; remove the field from the manifest, or stop {manager}",
                target.id,
                path.join("/")
            ))
        };
        Converged::Live {
            uid: live.uid().into(),
            observed: Observed::of(target, live, self.scrubber),
            written,
            warnings: ceded.iter().map(warn).collect(),
        }
    }

    async fn prepare(&self, target: &Target, wanted: &Wanted, live: &Value) -> Result<Change, Error> {
        let id = &target.id;
        let (record, owner) = (self.applier.memory.recall(id, live), Owner::of(id, live));
        // An object of ours whose owner annotation was removed has only drifted.
        let held = self.held.contains(id);
        let first = owner.as_ref().map_or(!held || !record.is_known(), |owner| owner == self.owner && !held);
        let foreign = first || owner.is_some_and(|owner| owner != *self.owner);
        let adoption = takeover::adopt(id, live, first);
        let base = adoption.as_ref().map_or(live, |(adopted, _)| adopted);
        let keep_replicas = self.keeps_replicas(target, &wanted.body, base).await?;
        let fitted = wanted.fit(base, first, keep_replicas, |field| record.has_ceded(field));
        let refusal = takeover::check_secret(id, &fitted.body, base).err().filter(|_| foreign);
        Ok(Change { fitted, record, adoption, refusal })
    }

    /// The object as written, or `None` if it needed no write. Each request holds only for the version that was read.
    async fn update(&self, target: &Target, change: &Change, live: &Value) -> Result<Option<Value>, ApiError> {
        if change.is_known_to_match(live) {
            return Ok(None);
        }
        let (api, Fitted { body, whole, .. }) = (&self.applier.api, &change.fitted);
        let differs = match api.apply_as(Run::Dry, target, &at_version(body, live)).await {
            Ok(result) if change.adoption.is_none() && essence(&result) == essence(live) => return Ok(None),
            Ok(result) => diff::content(&result) != diff::content(live),
            Err(error) if immutable_fields(&error, body, live).is_some() => return Err(error),
            // The fault may lie in a field that a replacement or a takeover removes.
            Err(error)
                if error.is(StatusCode::UNPROCESSABLE_ENTITY) && (whole.is_some() || change.adoption.is_some()) =>
            {
                true
            }
            Err(error) => return Err(error),
        };
        let mut live = live.clone();
        if let Some((_, patch)) = &change.adoption {
            live = api.merge(target, patch).await?;
        }
        if let Some(whole) = whole.as_ref().filter(|_| differs) {
            live = self.replace(Run::Real, target, whole, &live).await?.unwrap_or(live);
            if let Some((_, patch)) = takeover::adopt(&target.id, &live, false) {
                live = api.merge(target, &patch).await?;
            }
        }
        api.apply(target, &at_version(body, &live)).await.map(Some)
    }

    /// `None` if it would drop an immutable field that the cluster set, such as a claim's volume. An apply keeps that.
    async fn replace(&self, run: Run, target: &Target, body: &Value, live: &Value) -> Result<Option<Value>, ApiError> {
        match self.applier.api.replace(run, target, &replacement(body, live), takeover::REPLACER).await {
            Err(error) if immutable_fields(&error, body, live).is_some() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Whether the number of replicas is an autoscaler's, or would fall to 1 because the manifest no longer has one.
    async fn keeps_replicas(&self, target: &Target, body: &Value, live: &Value) -> Result<bool, ApiError> {
        let (id, wanted) = (&target.id, body.number("/spec/replicas"));
        let Some(found) = live.number("/spec/replicas") else { return Ok(false) };
        let scales = |entry: &Value| entry["subresource"] == "scale" && !is_person(entry.text("/manager"));
        let is_workload = id.group == "apps" || id.is("", "ReplicationController");
        if managed::entries(live).iter().any(scales) || (wanted.is_none() && is_workload) {
            return Ok(true);
        }
        let ours = managed::ours(live)["f:spec"].get("f:replicas").is_some();
        if (ours && wanted == Some(found)) || (!ours && wanted.is_none()) || id.namespace.is_empty() {
            return Ok(false);
        }
        let autoscalers = Target::built_in("autoscaling", "HorizontalPodAutoscaler", &id.namespace, "").collection();
        let autoscalers = match self.applier.api.read(&autoscalers).await {
            Err(error) if error.is(StatusCode::FORBIDDEN) => return Ok(false),
            answer => answer?,
        };
        let mut targets = autoscalers.list("/items").iter().map(|it| &it["spec"]["scaleTargetRef"]);
        Ok(targets.any(|it| it["kind"] == *id.kind && it["name"] == *id.name))
    }

    /// The other service that the object must be left to.
    async fn claimant(&self, id: &ObjectId, live: &Value) -> Result<Option<Owner>, Error> {
        let other = Owner::of(id, live).filter(|other| other != self.owner && !self.options.take_owned);
        let Some(other) = other else { return Ok(None) };
        Ok(self.is_claimed_by(&other, id).await?.then_some(other))
    }

    /// Only a yes is remembered: an object is taken on nothing but a fresh read.
    async fn is_claimed_by(&self, other: &Owner, id: &ObjectId) -> Result<bool, Error> {
        let mut claimed = self.claimed.lock().await;
        let listed = claimed.entry(other.inventory().id).or_default();
        if !listed.contains(id) {
            let entries = Ledger::load(&self.applier.api, other).await?.inventory.entries;
            *listed = entries.into_iter().map(|entry| entry.target.id).collect();
        }
        Ok(listed.contains(id))
    }

    async fn await_established(&self, target: &Target) -> Result<(), String> {
        let describe = |error: ApiError| self.scrubber.describe(&target.id, &error);
        for pause in SETTLING {
            let crd = self.applier.api.get(target).await.map_err(describe)?.unwrap_or_default();
            if let Some(refusal) = crd.condition_at("NamesAccepted", "False") {
                return Err(format!("its names are not accepted: {}", self.scrubber.scrub(refusal.text("/message"))));
            }
            if crd.condition_at("Established", "True").is_some() {
                return Ok(());
            }
            sleep(Duration::from_millis(pause)).await;
        }
        Err("the API server has not established it".into())
    }
}

/// The manifest that would give us exactly the fields that we hold, with the values that they have.
fn last_applied(live: &Value) -> Option<Value> {
    let entry =
        managed::entries(live).iter().find(|it| managed::is_ours(it) && it["apiVersion"] == live["apiVersion"])?;
    let mut set = json!({"f:apiVersion": {}, "f:kind": {}, "f:metadata": {"f:name": {}, "f:namespace": {}}});
    managed::unite(&mut set, &entry["fieldsV1"]);
    Some(managed::project(&set, live))
}

/// An object's content and who owns it, but not since when.
fn essence(object: &Value) -> (Value, HashSet<String>) {
    let owner =
        |entry: &Value| json!(["manager", "operation", "subresource", "fieldsV1"].map(|it| &entry[it])).to_string();
    let mut content = object.clone();
    put(&mut content, &path(&["metadata", "managedFields"]), None);
    (content, managed::entries(object).iter().map(owner).collect())
}

fn at_version(body: &Value, live: &Value) -> Value {
    let mut body = body.clone();
    put(&mut body, &path(&["metadata", "resourceVersion"]), Some(live.text("/metadata/resourceVersion").into()));
    body
}

/// Dropping finalizers or owners would skip a controller's clean-up, so a replacement repeats them.
fn replacement(body: &Value, live: &Value) -> Value {
    let mut whole = at_version(body, live);
    for field in ["finalizers", "ownerReferences"].into_iter().filter(|field| body["metadata"][field].is_null()) {
        put(&mut whole, &path(&["metadata", field]), live["metadata"].get(field).cloned());
    }
    whole
}
