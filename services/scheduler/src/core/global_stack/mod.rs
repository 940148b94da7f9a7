//! One GlobalStack: the stack that each cluster should have, and whose run may apply next.
//!
//! Reading the resource gives an `intent`. A look at one cluster compares it with that cluster's stack and runs, and
//! gives a `standing`. The conclusion takes the rollout a step further, and stores what all of that has found.

mod conclude;
mod intent;
mod look;
mod rolling;
mod standing;
mod template;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tender_proto::{
    expand::{Answer, Outcome},
    global_stack::{GlobalStackStatus, stack_for},
    ids::ResourceKey,
    rollout::{Controls, Review, Rollouts},
    trace::Trace,
};

pub use self::intent::selector;
use self::{intent::Intent, standing::Standing};
use super::{
    agenda::{Agenda, Work},
    rollout::Governance,
    sources::{Repository, Sources},
    stack::Stack,
};

pub type Stacks = BTreeMap<ResourceKey, Stack>;

#[derive(Default)]
pub struct GlobalStack {
    /// Absent until the resource has been read under the present lease.
    intent: Option<Intent>,
    governance: Governance,
    waiting: Vec<String>,
    sources: Sources,
    /// The generation and the request for a run, since which the source has been looked at.
    refreshed: (u64, u64),
    /// The handles of the clusters that have had a stack, registered or not.
    served: BTreeSet<String>,
    standings: BTreeMap<String, Standing>,
    stored: Option<GlobalStackStatus>,
    rollouts: Option<Rollouts>,
    controls: Option<Controls>,
    /// As of the last conclusion.
    review: Review,
    cause: Option<Trace>,
}

impl GlobalStack {
    pub fn cause(&self) -> Option<&Trace> {
        self.cause.as_ref()
    }

    pub fn stored_status(&self) -> Option<&GlobalStackStatus> {
        self.stored.as_ref()
    }

    pub fn caused_by(&mut self, trace: &Trace) {
        self.cause = Some(trace.clone());
    }

    pub fn restart(&mut self) {
        self.intent = None;
        self.refresh();
    }

    pub fn refresh(&mut self) {
        self.sources.refresh();
    }

    pub fn pushed(&mut self, repositories: &[Repository]) -> bool {
        self.sources.pushed(repositories)
    }

    pub fn review(&self) -> Review {
        self.review.clone()
    }

    pub fn observe_stack(&mut self, handle: String) {
        self.served.insert(handle);
    }

    pub fn observe_rollouts(&mut self, record: Rollouts) {
        self.rollouts = Some(record);
    }

    pub fn observe_controls(&mut self, controls: Controls) {
        self.controls = Some(controls);
    }

    /// The stacks may be another scheduler's, so it is by this record that they learn of a commit.
    pub fn observe_status(&mut self, status: GlobalStackStatus, stacks: &mut Stacks, agenda: &mut Agenda) {
        if self.stored.as_ref().is_none_or(|old| old.snapshots != status.snapshots) {
            for key in self.served.iter().map(|handle| stack_for(&status.owner, handle)) {
                if stacks.get_mut(&key).is_some_and(|stack| stack.catch_up_with(&status.snapshots)) {
                    agenda.now(Work::Stack(key));
                }
            }
        }
        self.stored = Some(status);
    }

    pub fn observe_answer(&mut self, answer: Answer, trace: Option<Trace>, now: Timestamp) {
        let Outcome::Resolved(result) = answer.outcome else { return };
        if self.sources.answer(answer.ticket.number, result, now) {
            self.cause = trace.or(self.cause.take());
        }
    }

    pub fn controls(&self, uid: &str) -> Option<&Controls> {
        self.controls.as_ref().filter(|controls| controls.uid == uid)
    }
}
