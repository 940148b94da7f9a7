//! One service name across the fleet: the resources that claim it, and its placement on each cluster.

mod claimant;
mod conclude;
mod definition;
mod dependencies;
mod explain;
mod forecast;
mod intent;
mod look;
mod namespace;
mod outlook;
mod placement;
pub mod problems;
mod restored;
mod rivals;
mod rolling;
mod selector;
mod shared;
mod standings;
mod variants;
mod window;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tender_proto::{
    brake::Brake,
    expand::{Answer, Job, Outcome, Request},
    ids::{BlobId, ResourceKey},
    rollout::{Controls, Review, Rollouts},
    status::ServiceStatus,
    task::{Action, Report, Task},
    trace::Trace,
};

#[cfg(test)]
pub use self::window::RENDERS_AT_ONCE;
use self::{
    claimant::{Claimant, Touched},
    placement::{Placements, Render},
    rolling::Rolling,
};
pub use self::{
    dependencies::Neighbours,
    forecast::remarks,
    intent::project,
    outlook::Outlook,
    selector::{Choice, Rules, Selector, stranded},
};
use super::{
    Context, Load, ServiceWrite,
    agenda::{Agenda, Work},
};

pub struct Service {
    name: String,
    claimants: BTreeMap<ResourceKey, Claimant>,
    /// The claimants that may want any cluster, and those that want one. Thousands of ServiceDeployments may share a
    /// name, so a placement must not look through them all.
    global: BTreeSet<ResourceKey>,
    single: BTreeMap<String, BTreeSet<ResourceKey>>,
    placements: Placements,
    /// The trace of the newest change that concerns this service.
    cause: Option<Trace>,
}

impl Service {
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            claimants: BTreeMap::new(),
            global: BTreeSet::new(),
            single: BTreeMap::new(),
            placements: BTreeMap::new(),
            cause: None,
        }
    }

    pub fn enlist(&mut self, owner: &ResourceKey, agenda: &mut Agenda) {
        self.claimants.entry(owner.clone()).or_default();
        agenda.now(Work::claim(&self.name, owner));
    }

    pub fn refresh(&mut self, owner: &ResourceKey, agenda: &mut Agenda) {
        let claimant = self.claimants.entry(owner.clone()).or_default();
        claimant.sources.refresh();
        for handle in claimant.standings.keys() {
            if self.placements.get_mut(handle).is_some_and(|placement| placement.hurry_render()) {
                agenda.now(Work::place(&self.name, handle));
            }
        }
        agenda.now(Work::claim(&self.name, owner));
    }

    pub fn pushed(&mut self, repositories: &[super::sources::Repository], agenda: &mut Agenda) {
        for (owner, claimant) in &mut self.claimants {
            if claimant.sources.pushed(repositories) {
                agenda.now(Work::claim(&self.name, owner));
            }
        }
    }

    pub fn cause(&self) -> Option<&Trace> {
        self.cause.as_ref()
    }

    pub fn controls(&self, owner: &ResourceKey) -> Option<&Controls> {
        self.claimants.get(owner)?.rolling.controls()
    }

    pub fn statuses(&self) -> impl Iterator<Item = &ServiceStatus> {
        self.claimants.values().filter_map(|claimant| claimant.stored.as_ref())
    }

    pub fn unassigned_bundles(&self) -> impl Iterator<Item = &BlobId> {
        self.placements.values().filter_map(|placement| match &placement.render {
            Some((_, Render::Done(rendered))) => Some(&rendered.bundle),
            _ => None,
        })
    }

    pub fn caused_by(&mut self, trace: &Trace) {
        self.cause = Some(trace.clone());
    }

    pub fn cluster_changed(&mut self, handle: &str, agenda: &mut Agenda) {
        if !self.global.is_empty() || self.single.contains_key(handle) || self.placements.contains_key(handle) {
            agenda.now(Work::place(&self.name, handle));
        }
    }

    /// A brake came or went that covers this owner, or any, on this cluster, or all.
    pub fn brake_changed(&mut self, brake: &Brake, cause: &Trace, agenda: &mut Agenda) {
        let handles: Vec<_> = match (&brake.cluster, &brake.target) {
            (Some(handle), _) => self.placements.get_key_value(handle).map(|(handle, _)| handle).into_iter().collect(),
            (None, Some(owner)) => self.claimants.get(owner).into_iter().flat_map(|it| it.standings.keys()).collect(),
            (None, None) => self.placements.keys().collect(),
        };
        for handle in handles {
            self.cause = Some(cause.clone());
            agenda.now(Work::place(&self.name, handle));
        }
    }

    pub fn observe_task(&mut self, task: Task, sequence: u64, agenda: &mut Agenda) {
        if task.action != Action::Done && self.claimants.get(&task.owner).is_none_or(|known| known.observed.is_none()) {
            self.enlist(&task.owner, agenda);
        }
        let work = Work::place(&self.name, &task.cluster);
        if self.placements.entry(task.cluster.clone()).or_default().set_task(task, sequence) {
            agenda.now(work);
        }
    }

    pub fn observe_report(&mut self, report: Report, agenda: &mut Agenda) {
        agenda.now(Work::place(&self.name, &report.cluster));
        self.placements.entry(report.cluster.clone()).or_default().set_report(report);
    }

    pub fn observe_status(&mut self, status: ServiceStatus) {
        let claimant = self.claimants.entry(status.owner.clone()).or_default();
        claimant.stored = Some(status);
    }

    pub fn observe_rollouts(&mut self, record: Rollouts, agenda: &mut Agenda) {
        agenda.now(Work::conclude(&self.name, &record.owner));
        let claimant = self.claimants.entry(record.owner.clone()).or_default();
        if claimant.rolling.set_record(record) {
            claimant.standings.keys().for_each(|handle| agenda.now(Work::place(&self.name, handle)));
        }
    }

    pub fn observe_controls(&mut self, controls: Controls, agenda: &mut Agenda) {
        agenda.now(Work::conclude(&self.name, &controls.owner));
        let rolling = &mut self.claimants.entry(controls.owner.clone()).or_default().rolling;
        (rolling.controls, rolling.urgent) = (Some(controls), true);
    }

    pub fn observe_blob(&mut self, load: Load, content: &[u8], agenda: &mut Agenda) {
        let claimant = self.claimants.entry(load.owner).or_default();
        claimant.rolling.set_blob(load.blob, content);
        claimant.standings.keys().for_each(|handle| agenda.now(Work::place(&self.name, handle)));
    }

    pub fn unloaded(&mut self, load: &Load, retry: Timestamp, agenda: &mut Agenda) {
        let handles = self.claimants.get(&load.owner).into_iter().flat_map(|claimant| claimant.standings.keys());
        handles.for_each(|handle| agenda.at(retry, Work::place(&self.name, handle)));
    }

    /// Any part of it may have been stored all the same.
    pub fn unwritten(&mut self, write: &ServiceWrite, retry: Timestamp, agenda: &mut Agenda) {
        let claimant = self.claimants.entry(write.status.owner.clone()).or_default();
        claimant.quiet_until = Some(retry);
        agenda.at(retry, Work::conclude(&self.name, &write.status.owner));
        for (task, _) in &write.tasks {
            agenda.at(retry, Work::place(&self.name, &task.cluster));
        }
    }

    pub fn review(&self, owner: &ResourceKey) -> Option<Review> {
        Some(self.claimants.get(owner)?.rolling.review.clone())
    }

    pub fn observe_answer(&mut self, answer: Answer, trace: Option<Trace>, now: Timestamp, agenda: &mut Agenda) {
        match answer.outcome {
            Outcome::Resolved(result) => {
                let Some(claimant) = self.claimants.get_mut(&answer.ticket.owner) else { return };
                if claimant.sources.answer(answer.ticket.number, result, now) {
                    self.cause = trace.or(self.cause.take());
                    // One commit may change every variant, and a later wave's must not go out before the canary's.
                    if claimant.rolling.is_governed() && claimant.variants.all.len() > 1 {
                        claimant.sources.refresh_settled();
                    }
                }
                agenda.now(Work::claim(&self.name, &answer.ticket.owner));
            }
            Outcome::Rendered(results) => {
                for result in results {
                    agenda.now(Work::place(&self.name, &result.cluster));
                    if let Some(placement) = self.placements.get_mut(&result.cluster) {
                        placement.set_render(result, now);
                    }
                }
            }
        }
    }

    /// The request never reached the queue, or was lost there.
    pub fn unsent(&mut self, request: &Request, retry: Timestamp, agenda: &mut Agenda) {
        match &request.job {
            Job::Resolve(_) => {
                if let Some(claimant) = self.claimants.get_mut(&request.ticket.owner) {
                    claimant.sources.refresh();
                }
                agenda.at(retry, Work::claim(&self.name, &request.ticket.owner));
            }
            Job::Render(render) => {
                for target in &render.targets {
                    let handle = &target.cluster.handle;
                    self.placements.entry(handle.clone()).or_default().give_up_asking(&target.inputs);
                    agenda.at(retry, Work::place(&self.name, handle));
                }
            }
        }
    }

    pub fn restart(&mut self, agenda: &mut Agenda) {
        self.global.clear();
        self.single.clear();
        for (owner, claimant) in &mut self.claimants {
            let Rolling { stored, controls, doubtful, .. } = std::mem::take(&mut claimant.rolling);
            let rolling = Rolling { stored, controls, doubtful, ..Rolling::default() };
            *claimant = Claimant { stored: claimant.stored.take(), rolling, ..Claimant::default() };
            agenda.now(Work::claim(&self.name, owner));
        }
        for (cluster, placement) in &mut self.placements {
            placement.forget_render();
            agenda.now(Work::place(&self.name, cluster));
        }
    }

    pub fn flush_statuses(&mut self, agenda: &mut Agenda) {
        for (owner, claimant) in &mut self.claimants {
            if claimant.quiet_until.take().is_some() {
                agenda.now(Work::conclude(&self.name, owner));
            }
        }
    }

    pub fn claim(&mut self, owner: &ResourceKey, context: &mut Context) {
        let claimant = self.claimants.entry(owner.clone()).or_default();
        let before = claimant.intent.selector.clone();
        context.agenda.now(Work::conclude(&self.name, owner));
        if let Touched::Clusters(handles) = claimant.refresh(&self.name, owner, self.cause.as_ref(), context) {
            return handles.iter().for_each(|handle| context.agenda.now(Work::place(&self.name, handle)));
        }
        self.global.remove(owner);
        claimant.undecided.clear();
        if let Selector::One(handle) = &before {
            self.single.entry(handle.clone()).or_default().remove(owner);
        }
        let mut touched: Vec<&String> = claimant.standings.keys().collect();
        match &claimant.intent.selector {
            Selector::Matching(_) => {
                self.global.insert(owner.clone());
                touched.extend(context.catalog.handles());
            }
            Selector::One(handle) => {
                self.single.entry(handle.clone()).or_default().insert(owner.clone());
                touched.push(handle);
            }
            Selector::Unknown | Selector::Nothing => {}
        }
        for handle in touched {
            context.agenda.now(Work::place(&self.name, handle));
        }
    }
}
