//! Rollouts of one GlobalService, `dns`, over clusters whose workers can be away, slow, or given something broken.

mod causes;
mod gates;
mod guard;
mod halts;
mod offline;
mod restores;
mod simulation;
mod undo;
mod waves;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tender_proto::{
    ids::ResourceKey,
    kinds::Kind,
    rollout::{Controls, Instruction, Order, Phase, Progress, Review, Rollouts},
    status::{ClusterFacts, ServiceStatus, State},
    subjects,
    task::{Action, ServiceState, Task},
};

use super::{
    actors::report,
    fixtures::{URL, key, merged, sourced},
    world::{Effects, Mail, World},
};
use crate::core::Event;

const SERVICE: &str = "dns";
const HEARTBEAT_SECONDS: u64 = 25;

pub struct Fleet {
    pub world: World,
    pub owner: ResourceKey,
    pub handles: BTreeSet<String>,
    pub offline: BTreeSet<String>,
    /// Their workers are heard, but do not get on with their tasks.
    pub slow: BTreeSet<String>,
    /// By handle, the last task that the worker carried out.
    pub running: BTreeMap<String, Task>,
}

pub fn bundle_of(task: &Task) -> Option<&str> {
    task.rendered.as_ref().filter(|_| task.action == Action::Apply).map(|rendered| rendered.bundle.0.as_str())
}

/// A word in the commit, a value or the metadata decides. `picky` fails on `a`, `c`, `e` and so on.
fn outcome(task: &Task) -> ServiceState {
    let is_odd = task.cluster.bytes().next().is_some_and(|letter| letter % 2 == 1);
    match bundle_of(task) {
        _ if task.held => ServiceState::Suspended,
        None => ServiceState::Removed,
        Some(bundle) if bundle.contains("broken") || (is_odd && bundle.contains("picky")) => ServiceState::Failed,
        Some(bundle) if bundle.contains("stuck") => ServiceState::Progressing,
        Some(_) => ServiceState::Healthy,
    }
}

/// `fields` of a policy whose first wave is the clusters with `ring: canary`.
fn canary(fields: Value) -> Value {
    merged(json!({"waves": [{"name": "canary", "tags": {"ring": "canary"}}]}), fields)
}

/// A gate before the wave that follows the canary.
fn gated() -> Value {
    json!({"waves": [{"tags": {"ring": "canary"}}, {"name": "prod", "approval": true}]})
}

fn letters(handles: &str) -> BTreeSet<String> {
    handles.chars().map(String::from).collect()
}

impl Fleet {
    fn empty() -> Self {
        let mut world = World::new();
        world.workers_up = false;
        world.apply(Kind::GitRepository, "fleet", json!({"url": URL}));
        world.commits.insert(URL.into(), "1".into());
        let (owner, running) = (key(Kind::GlobalService, SERVICE), BTreeMap::new());
        Self { world, owner, handles: BTreeSet::new(), offline: BTreeSet::new(), slow: BTreeSet::new(), running }
    }

    /// Commit `1` is healthy on a cluster for each letter, and `a` is the canary. There is no policy.
    fn of(handles: &str) -> Self {
        let mut fleet = Self::empty();
        letters(handles).iter().for_each(|handle| fleet.put_cluster(handle, "prod", json!({})));
        fleet.service(json!({}));
        fleet
    }

    fn under(mut self, policy: Value) -> Self {
        self.put_policy(policy);
        self.settle();
        self
    }

    fn put_policy(&mut self, policy: Value) {
        self.world.apply(Kind::RolloutPolicy, "careful", merged(json!({"selector": {}}), policy));
    }

    fn put_cluster(&mut self, handle: &str, tier: &str, metadata: Value) {
        self.put_ringed(handle, tier, if handle.starts_with('a') { "canary" } else { "main" }, metadata);
    }

    fn put_ringed(&mut self, handle: &str, tier: &str, ring: &str, metadata: Value) {
        self.world.apply(Kind::Cluster, handle, json!({"tags": {"tier": tier, "ring": ring}, "metadata": metadata}));
        if self.handles.insert(handle.into()) {
            let (version, distro, api_versions) = ("v1.34.0".into(), "GENERIC".into(), Default::default());
            let facts = ClusterFacts { handle: handle.into(), version, distro, provider: None, api_versions };
            self.world.put_record(subjects::cluster_facts(handle), State::Cluster(facts));
        }
    }

    /// Joins or edits the clusters with these letters, in one apply.
    fn clusters(&mut self, handles: &str, tier: &str, metadata: Value) {
        letters(handles).iter().for_each(|handle| self.put_cluster(handle, tier, metadata.clone()));
        self.settle();
    }

    fn service(&mut self, fields: Value) {
        self.world.global(SERVICE, fields);
        self.settle();
    }

    /// Each ring follows the branch of its name.
    fn follow_branches(&mut self) {
        ["canary", "main"].into_iter().for_each(|ring| self.commit(ring, "1"));
        let template = sourced(json!({"git": {"ref": "{{ cluster.tags.ring }}", "folder": "."}}));
        self.service(json!({"template": template, "context": {"raw": {}}}));
    }

    fn commit(&mut self, branch: &str, commit: &str) {
        let place = if branch == "main" { URL.into() } else { format!("{URL}#{branch}") };
        self.world.commits.insert(place, commit.into());
        self.world.observe(Event::Pushed(vec![URL.into()]));
    }

    fn push(&mut self, commit: &str) {
        self.commit("main", commit);
        self.settle();
    }

    fn task(&self, handle: &str) -> Option<&Task> {
        self.world.tasks.get(&(handle.into(), SERVICE.into())).map(|(task, _)| task)
    }

    fn tell(&mut self, task: &Task, state: ServiceState) {
        let report = report(task, state, self.world.next_sequence() as i64);
        self.world.reports.insert((task.cluster.clone(), task.service.clone()), report.clone());
        self.world.mail.push(Mail::Event(Event::Report(report.into())));
    }

    /// The cluster's worker takes up its task, if that is new.
    fn work(&mut self, handle: &str) -> bool {
        let is_new = |task: &&Task| self.running.get(handle).is_none_or(|old| old.revision < task.revision);
        let Some(task) = self.task(handle).filter(is_new).cloned() else { return false };
        if task.action != Action::Done {
            self.tell(&task, outcome(&task));
        }
        self.running.insert(handle.into(), task);
        true
    }

    fn settle(&mut self) {
        let online: Vec<_> = self.handles.difference(&self.offline).cloned().collect();
        online.iter().for_each(|handle| self.world.observe(Event::Heard(handle.clone())));
        let working: Vec<_> = online.into_iter().filter(|handle| !self.slow.contains(handle)).collect();
        self.world.settle();
        while working.iter().filter(|handle| self.work(handle)).count() > 0 {
            self.world.settle();
        }
    }

    fn pass(&mut self, mut seconds: u64) {
        while seconds > 0 {
            let stride = seconds.min(HEARTBEAT_SECONDS);
            self.world.now += std::time::Duration::from_secs(stride);
            seconds -= stride;
            self.settle();
        }
    }

    fn restart(&mut self) {
        self.world.restart();
        self.settle();
    }

    fn set_slow(&mut self, handles: &str) {
        self.slow = letters(handles);
        self.settle();
    }

    /// For long enough to count. All others are back.
    fn set_offline(&mut self, handles: &str) {
        self.offline = letters(handles);
        self.settle();
        self.pass(61);
    }

    fn effects_of(&mut self, change: impl FnOnce(&mut Self)) -> Effects {
        self.world.effects = Effects::default();
        change(self);
        std::mem::take(&mut self.world.effects)
    }

    /// The commit in each cluster's task, or `-`.
    fn commits(&self) -> String {
        let commit = |handle: &String| self.task(handle).filter(|task| task.action == Action::Apply);
        self.handles.iter().map(|handle| commit(handle).map_or("-", |task| &task.source)).collect::<Vec<_>>().join(" ")
    }

    /// The handles of the clusters whose bundles hold the word.
    fn having(&self, word: &str) -> String {
        let has = |handle: &&String| self.task(handle).and_then(bundle_of).is_some_and(|bundle| bundle.contains(word));
        self.handles.iter().filter(has).cloned().collect()
    }

    fn status(&self) -> &ServiceStatus {
        self.world.status(SERVICE, &self.owner)
    }

    fn progress(&self) -> &Progress {
        &self.status().rollout
    }

    fn waiting_for(&self) -> &str {
        self.progress().waiting_for.as_deref().unwrap_or_default()
    }

    fn record(&self) -> Option<&Rollouts> {
        let (State::Rollouts(record), _) = self.world.records.get(&subjects::rollouts(&self.owner))? else { panic!() };
        Some(record)
    }

    fn controls(&self) -> Option<&Controls> {
        let (State::Controls(controls), _) = self.world.records.get(&subjects::controls(&self.owner))? else {
            panic!()
        };
        Some(controls)
    }

    fn phases(&self) -> Vec<Phase> {
        self.record().unwrap().history.iter().map(|rollout| rollout.phase).collect()
    }

    fn review(&self) -> Review {
        self.world.core.review(&self.owner)
    }

    /// As the API does it, which returns once the scheduler has read the change.
    fn control(&mut self, change: impl FnOnce(&mut Controls)) {
        let uid = &self.world.resources[&self.owner].0.uid;
        let mut controls = self.controls().cloned().unwrap_or_else(|| Controls::new(&self.owner, uid, Some(SERVICE)));
        change(&mut controls);
        let written = self.world.put_record(subjects::controls(&self.owner), State::Controls(controls.into()));
        self.world.deliver(written);
    }

    fn put_approval(&mut self, review: &Review) {
        let tokens = review.changes.iter().map(|change| (change.cluster.clone(), change.token.clone()));
        self.control(|controls| controls.approved.extend(tokens));
    }

    fn put_order(&mut self, action: Instruction) {
        let rollout = self.record().and_then(Rollouts::current).map_or(0, |rollout| rollout.number);
        self.control(|controls| {
            let number = controls.order.as_ref().map_or(1, |order| order.number + 1);
            controls.order = Some(Order { number, actor: "someone".into(), rollout, action });
        });
    }

    fn put_pause(&mut self, paused: bool) {
        self.control(|controls| controls.paused_by = paused.then(|| "someone".into()));
    }

    fn approve(&mut self) {
        self.put_approval(&self.review());
        self.settle();
    }

    fn pause(&mut self, paused: bool) {
        self.put_pause(paused);
        self.settle();
    }

    fn resume(&mut self) {
        self.put_order(Instruction::Resume);
        self.settle();
    }

    fn undo(&mut self) {
        self.put_order(Instruction::Undo { to: self.record().unwrap().fallback().unwrap().number });
        self.settle();
    }
}
