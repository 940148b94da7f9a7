//! What a pass over a service found.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde_json::Value;
use tender_proto::task::{Applied, ObjectReport, ServiceState};
use tokio::time::Instant;

use super::{
    health::{self, Health},
    pods::{self, PodTroubles},
    scrub::Scrubber,
};
use crate::{
    kubernetes::{Fields, ObjectId, Target},
    watches::Follower,
};

#[derive(Default)]
pub(crate) struct Outcome {
    pub(super) objects: Vec<Observed>,
    pub(super) hooks: Vec<Observed>,
    pub(super) awaits: Awaits,
    pub(super) pods: PodTroubles,
    /// The pre hooks are over, and the revision's objects have been applied or tried.
    pub(super) synced: bool,
    pub(super) scrubber: Arc<Scrubber>,
    /// A failure of the service as a whole.
    pub(super) problem: Option<String>,
    pub(super) removed: bool,
    pub(super) observing: bool,
    /// Why nothing may be written.
    pub(super) suspended: Option<String>,
    /// What the brake holders said when they were last read.
    pub(super) annotated: Option<String>,
    /// The objects whose annotation would suspend the whole service.
    pub(super) brake_holders: Vec<Target>,
    pub follower: Follower,
    pub applied: Option<Applied>,
    pub warnings: Vec<String>,
    /// Another pass has work to do.
    pub unfinished: bool,
}

/// What keeps the revision's remaining hooks from going on.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Awaits {
    #[default]
    Nothing,
    Hook,
    /// The objects' health, which was last this.
    Health(ServiceState),
}

pub(super) struct Observed {
    pub target: Target,
    pub health: Health,
    /// The health is that of the live object, and not of an attempt to write it.
    pub live: bool,
    /// The resource version that was read, or empty if there was no object.
    pub version: String,
    /// A hash of all that could be drift, so of neither status nor bookkeeping.
    pub shape: u64,
    pub diff: Option<String>,
    /// Selects the pods that may know why it is not healthy.
    pub pod_selector: Option<String>,
}

impl Observed {
    pub fn of(target: &Target, live: &Value, scrubber: &Scrubber) -> Self {
        let mut health = health::assess(live);
        health.message = health.message.map(|message| scrubber.scrub(&message));
        let version = live.text("/metadata/resourceVersion").into();
        let pod_selector = pods::selector(&target.id, live, health.state);
        Self { target: target.clone(), health, live: true, version, shape: shape(live), diff: None, pod_selector }
    }

    pub fn absent(target: &Target, health: Health) -> Self {
        Self { live: true, ..Self::troubled(target, health) }
    }

    pub fn troubled(target: &Target, health: Health) -> Self {
        Self {
            target: target.clone(),
            health,
            live: false,
            version: String::new(),
            shape: 0,
            diff: None,
            pod_selector: None,
        }
    }

    pub fn saying(target: &Target, state: ServiceState, message: Option<String>) -> Self {
        Self::troubled(target, Health { state, message, patience: None })
    }

    pub fn suspended(target: &Target, reason: &str) -> Self {
        Self::saying(target, ServiceState::Suspended, Some(format!("is suspended by its annotation: {reason}")))
    }
}

fn shape(live: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (object, noise) in [
        (live, ["status", "metadata"].as_slice()),
        (&live["metadata"], &["resourceVersion", "managedFields", "generation"]),
    ] {
        let fields = object.as_object().into_iter().flatten();
        fields.filter(|(name, _)| !noise.contains(&name.as_str())).for_each(|field| field.hash(&mut hasher));
    }
    hasher.finish()
}

/// Since when each object has been progressing. It outlives passes, so applying again does not restart the clock.
#[derive(Default)]
pub(crate) struct Waits(HashMap<ObjectId, Instant>);

pub(crate) struct Summary {
    pub state: ServiceState,
    pub message: Option<String>,
    /// Trouble first.
    pub objects: Vec<ObjectReport>,
}

impl Outcome {
    pub fn failed(problem: impl ToString) -> Self {
        Self { problem: Some(problem.to_string()), unfinished: true, ..Self::default() }
    }

    pub fn interrupted(reason: String, applied: Option<Applied>) -> Self {
        Self { suspended: Some(reason), applied, unfinished: true, ..Self::default() }
    }

    /// The worst state among the revision's ordinary objects.
    pub(super) fn health(&self) -> ServiceState {
        let states = self.objects.iter().filter(|object| object.live).map(|object| object.health.state);
        states.min_by_key(|state| rank(*state)).unwrap_or(ServiceState::Healthy)
    }

    pub fn has_failed(&self) -> bool {
        let mut all = self.objects.iter().chain(&self.hooks);
        self.problem.is_some() || all.any(|object| object.health.state == ServiceState::Failed)
    }

    pub(super) fn has_suspended_object(&self) -> bool {
        self.objects.iter().any(|object| object.health.state == ServiceState::Suspended)
    }

    /// A template may have put a secret into an object's name.
    pub fn hide(&self, text: &str) -> String {
        self.scrubber.scrub(text)
    }

    pub fn summary(&self, waits: &mut Waits) -> Summary {
        let before = std::mem::take(&mut waits.0);
        let (mut objects, hide) = (Vec::new(), |text: &str| self.hide(text));
        for Observed { target, health, diff, pod_selector, .. } in self.hooks.iter().chain(&self.objects) {
            let (mut state, mut message) = (health.state, health.message.clone());
            if let Some(patience) = health.patience {
                let since = before.get(&target.id).copied().unwrap_or_else(Instant::now);
                waits.0.insert(target.id.clone(), since);
                if since.elapsed() >= patience {
                    state = ServiceState::Failed;
                    message = message.map(|message| format!("{message}, after {} minutes", patience.as_secs() / 60));
                }
            }
            if let Some(trouble) = pod_selector.as_ref().and(self.pods.by_workload.get(&target.id)) {
                message = message.map(|message| format!("{message}; {trouble}"));
            }
            let (ObjectId { kind, namespace, name, .. }, api_version) = (target.id.clone(), target.api_version());
            let (namespace, name, message) = (hide(&namespace), hide(&name), message.as_deref().map(hide));
            let report = ObjectReport { api_version, kind, namespace, name, state, message, diff: diff.clone() };
            objects.push((&target.id, report));
        }
        objects.sort_by_key(|(_, it)| rank(it.state));
        let (state, message) = match (&self.suspended, &self.problem, objects.first()) {
            (Some(reason), ..) => (ServiceState::Suspended, Some(reason.clone())),
            (_, Some(problem), _) => (ServiceState::Failed, Some(problem.clone())),
            (.., Some((id, worst))) if rank(worst.state) < rank(ServiceState::Healthy) => {
                (worst.state, Some(format!("{id}: {}", worst.message.as_deref().unwrap_or_default())))
            }
            _ if self.removed => (ServiceState::Removed, None),
            _ if self.observing => (ServiceState::Matches, None),
            _ => (ServiceState::Healthy, None),
        };
        let message = message.as_deref().map(hide);
        Summary { state, message, objects: objects.into_iter().map(|(_, report)| report).collect() }
    }
}

fn rank(state: ServiceState) -> u8 {
    match state {
        ServiceState::Failed => 0,
        ServiceState::Suspended => 1,
        ServiceState::Progressing | ServiceState::Differs => 2,
        ServiceState::Healthy | ServiceState::Matches | ServiceState::Removed => 3,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_change_of_status_is_no_drift() {
        let object = |version: &str, ready, replicas, label: &str| {
            let metadata = json!({"resourceVersion": version, "managedFields": [version], "labels": {"a": label}});
            shape(&json!({"metadata": metadata, "spec": {"replicas": replicas}, "status": {"ready": ready}}))
        };
        assert_eq!(object("1", 0, 2, "x"), object("2", 1, 2, "x"));
        assert_ne!(object("1", 0, 2, "x"), object("1", 0, 3, "x"));
        assert_ne!(object("1", 0, 2, "x"), object("1", 0, 2, "y"));
    }
}
