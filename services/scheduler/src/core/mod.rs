//! The scheduler's decisions, as a function of the events so far and the time.
//!
//! [`Core::observe`] takes in one event and puts the work that it causes on an agenda. [`Core::decide`] does the work
//! that is due. A decision counts only once the event of its being stored comes back, so the caller must store each,
//! or report it to [`Core::failed`], before it asks for more.

mod agenda;
mod catalog;
mod causes;
mod census;
mod decide;
mod decision;
mod event;
mod global_stack;
mod links;
mod observe;
pub mod preview;
mod references;
mod refusals;
mod rollout;
mod service;
mod sources;
mod stack;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use tender_proto::{
    global_stack::Mark,
    ids::{BlobId, Partition, ResourceKey},
    rollout::Review,
    status::Explanation,
    task::Action,
    trace::Trace,
};

use self::{
    agenda::{Agenda, Work},
    catalog::{Catalog, Need},
    global_stack::GlobalStack,
    rollout::presence::Presences,
    service::Service,
    stack::{Hearing, Stack},
};
pub use self::{
    decision::{Decision, GlobalStackWrite, Load, RolloutsWrite, ServiceWrite, StackChange, StackWrite},
    event::Event,
    stack::DECISIVE_RUNS,
};
use crate::Options;

#[derive(Clone)]
pub struct Settings {
    pub options: Options,
    /// The installation's epoch.
    pub epoch: u64,
    /// When it was last restored from a backup.
    pub restored: Option<Timestamp>,
    pub digest_key: [u8; 32],
    pub blob_key: [u8; 32],
}

pub struct Core {
    settings: Settings,
    catalog: Catalog,
    leases: BTreeMap<Partition, u64>,
    services: BTreeMap<String, Service>,
    /// The service names that each resource has claimed, and those that have had a task on each cluster.
    names_by_owner: BTreeMap<ResourceKey, BTreeSet<String>>,
    names_by_cluster: BTreeMap<String, BTreeSet<String>>,
    stacks: BTreeMap<ResourceKey, Stack>,
    global_stacks: BTreeMap<ResourceKey, GlobalStack>,
    /// Who read what. An entry that is out of date costs only a needless look.
    dependents: BTreeMap<Need, BTreeSet<Work>>,
    agenda: Agenda,
    hearing: Hearing,
    presences: Presences,
    /// By handle, since the last decision. It becomes the cause only of what it turns out to affect.
    cluster_causes: BTreeMap<String, Trace>,
    tickets: u64,
    /// Large rollouts wait for answers and for time to pass. A plan has no clock, and leaves requests unanswered.
    paced: bool,
}

/// What one piece of work may read and cause.
struct Context<'a> {
    settings: &'a Settings,
    catalog: &'a Catalog,
    presences: &'a Presences,
    now: Timestamp,
    partition: Partition,
    lease: u64,
    paced: bool,
    agenda: &'a mut Agenda,
    dependents: &'a mut BTreeMap<Need, BTreeSet<Work>>,
    tickets: &'a mut u64,
    decisions: &'a mut Vec<Decision>,
}

impl Core {
    pub fn new(settings: Settings) -> Self {
        Self {
            presences: Presences::new(settings.options.offline_after),
            settings,
            catalog: Catalog::default(),
            leases: BTreeMap::new(),
            services: BTreeMap::new(),
            names_by_owner: BTreeMap::new(),
            names_by_cluster: BTreeMap::new(),
            stacks: BTreeMap::new(),
            global_stacks: BTreeMap::new(),
            dependents: BTreeMap::new(),
            agenda: Agenda::default(),
            hearing: Hearing::default(),
            cluster_causes: BTreeMap::new(),
            tickets: 0,
            paced: true,
        }
    }

    pub fn holds(&self, partition: Partition) -> Option<u64> {
        self.leases.get(&partition).copied()
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.agenda.next_due()
    }

    /// As of the last [`Core::decide`], and only for a partition that this scheduler holds.
    pub fn explain(&self, owner: &ResourceKey, handle: &str) -> Explanation {
        let because = |why| Explanation { unselected: Some(why), ..Explanation::default() };
        let Some(cluster) = self.catalog.cluster(handle) else {
            return because(format!("no cluster with handle {handle} is registered"));
        };
        let name = self.catalog.live(owner).and_then(|entry| self.catalog.service_name(&entry.resource));
        let explanation = name.and_then(|name| self.services.get(&name)?.explain(owner, &cluster, &self.settings));
        explanation.unwrap_or_else(|| because(format!("there is no {owner}")))
    }

    /// What waits for an approval, as of the last [`Core::decide`].
    pub fn review(&self, owner: &ResourceKey) -> Review {
        if let Some(global) = self.global_stacks.get(owner) {
            return global.review();
        }
        let name = self.catalog.live(owner).and_then(|entry| self.catalog.service_name(&entry.resource));
        name.and_then(|name| self.services.get(&name)?.review(owner)).unwrap_or_default()
    }

    /// The bundles that are rendered for this partition's services, and that no task may name yet.
    pub fn unassigned_bundles(&self, partition: Partition) -> impl Iterator<Item = &BlobId> {
        let services = self.services.iter().filter(move |(name, _)| Partition::of_service(name) == partition);
        services.flat_map(|(_, service)| service.unassigned_bundles())
    }

    /// The stacks whose outputs describe the clusters that the decision takes something off.
    pub fn outputs_behind(&self, decision: &Decision) -> BTreeSet<ResourceKey> {
        let handles: Vec<_> = match decision {
            Decision::Service(write) => {
                let removals = write.tasks.iter().filter(|(task, _)| task.action == Action::Remove);
                removals.map(|(task, _)| task.cluster.clone()).collect()
            }
            Decision::GlobalStack(write) => write.deletions().filter_map(Mark::of).map(|mark| mark.cluster).collect(),
            _ => Vec::new(),
        };
        let clusters = handles.iter().filter_map(|handle| self.catalog.cluster(handle));
        clusters.flat_map(|cluster| tender_proto::outputs::stacks_read_by(cluster.resource)).collect()
    }
}

impl Context<'_> {
    fn depend(&mut self, work: &Work, needs: BTreeSet<Need>) {
        for need in needs {
            self.dependents.entry(need).or_default().insert(work.clone());
        }
    }
}

fn service<'a>(services: &'a mut BTreeMap<String, Service>, name: &str) -> &'a mut Service {
    services.entry(name.into()).or_insert_with(|| Service::new(name))
}

fn after(time: Timestamp, delay: Duration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// For this long after a restore, whatever is made may only be made again.
const RECOVERY: Duration = Duration::from_secs(7 * 24 * 3600);

/// Whether something that began at `time` may have had a past that the backup lacks.
fn may_be_lost_work(time: Timestamp, restored: Timestamp) -> bool {
    time < after(restored, RECOVERY)
}
