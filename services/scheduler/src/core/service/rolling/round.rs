//! One decision about a claimant's rollout: which one is in force, and which proposals go ahead.

use std::collections::BTreeSet;

use bytes::Bytes;
use jiff::Timestamp;
use tender_proto::{
    resource::Resource,
    rollout::{ClusterState, Phase, Policy, Progress, Review, Rollout, WavePhase, WaveProgress},
    status::PlacementState,
    task::Task,
};

use super::members::EVERY_CLUSTER;
use crate::core::{
    Settings,
    catalog::Catalog,
    rollout::{
        Governance,
        history::{History, SCHEDULER},
        presence::Presences,
        waves::{self, Situation, Step},
    },
    service::{
        claimant::Claimant,
        placement::{Placement, Placements},
    },
};

pub struct Round<'a> {
    pub resource: &'a Resource,
    pub claimant: &'a Claimant,
    pub placements: &'a Placements,
    pub catalog: &'a Catalog,
    pub presences: &'a Presences,
    pub settings: &'a Settings,
    pub now: Timestamp,
    pub history: History,
    pub outcome: Outcome,
}

#[derive(Default)]
pub struct Outcome {
    /// The handles whose proposals are to be written.
    pub admitted: BTreeSet<String>,
    /// Those among them that take a slot.
    pub launched: Vec<String>,
    /// To be stored before the record.
    pub blobs: Vec<Bytes>,
    pub progress: Progress,
    pub review: Review,
    pub warnings: Vec<String>,
    pub due: Option<Timestamp>,
}

impl<'a> Round<'a> {
    pub fn decide(mut self) -> (History, Outcome) {
        let rolling = &self.claimant.rolling;
        self.follow_changes();
        self.obey();
        // The placements were looked at under the stored record, and say nothing of an undo that begins or ends.
        if self.undo_number() == rolling.undo().map(|undo| undo.number) {
            match &rolling.governance {
                Governance::Policy { policy, .. } if self.is_spreading() => self.go_by_waves(policy),
                governance => self.go_at_once(governance),
            }
        }
        self.guard();
        let Progress { waiting_for, waves, guarded, awaiting_approval, .. } =
            std::mem::take(&mut self.outcome.progress);
        let head = self.history.progress(&rolling.governance, rolling.controls());
        self.outcome.progress = Progress { waiting_for, waves, guarded, awaiting_approval, ..head };
        (self.history, self.outcome)
    }

    pub(super) fn current(&self) -> Option<&Rollout> {
        self.history.record.current()
    }

    pub(super) fn undo_number(&self) -> Option<u64> {
        self.current().filter(|rollout| rollout.is_undo()).map(|undo| undo.number)
    }

    pub(super) fn is_spreading(&self) -> bool {
        self.current().is_some_and(|rollout| rollout.is_open() && !rollout.is_undo())
    }

    fn is_halted(&self) -> bool {
        self.current().is_some_and(|rollout| rollout.phase == Phase::Halted)
    }

    fn is_paused(&self) -> bool {
        self.claimant.rolling.controls().is_some_and(|controls| controls.paused_by.is_some())
    }

    pub(super) fn deployed(&self) -> impl Iterator<Item = (&'a Placement, &'a Task)> + use<'a> {
        let (placements, owner) = (self.placements, &self.resource.key);
        let with_task = self.claimant.standings.keys().filter_map(|handle| {
            let placement = placements.get(handle)?;
            Some((&**placement, placement.applied()?))
        });
        with_task.filter(move |(_, task)| task.owner == *owner && !task.observe)
    }

    fn go_by_waves(&mut self, policy: &Policy) {
        let ((members, due), record) = (self.members(Some(policy)), &self.history.record);
        // A mistyped selector must not complete a rollout, and so make an unproven revision the good one.
        if members.is_empty() {
            return;
        }
        let (forgiven, halted) = (record.forgiven.clone(), self.is_halted());
        let (position, paused, now) = (record.position, self.is_paused(), self.now);
        let situation = Situation { policy, members: &members, position, forgiven: &forgiven, paused, halted, now };
        let mut step = situation.step();
        // Nor must one that leaves only some clusters: those that the guard holds may come back, and have their waves.
        let holds = self.claimant.standings.count(|it| it.leaves && it.state == PlacementState::Held) > 0;
        step.complete &= !holds;
        self.history.record.only_soaks = !holds && only_soaks(&step, self.history.record.only_soaks);
        if let Some(wave) = policy.waves.get(step.position.wave).filter(|_| !step.gated.is_empty()) {
            let subject = format!("wave {} of rollout {}", wave.name, self.current().map_or(0, |it| it.number));
            let changes = self.changes(step.gated.iter().map(|index| members[*index].handle));
            self.outcome.progress.awaiting_approval = u32::try_from(changes.len()).unwrap_or(u32::MAX);
            self.outcome.review = Review { subject, changes };
        }
        let failure = step.failed.first().and_then(|index| self.failure(members[*index].handle));
        if self.history.advance(&situation, &step, |_| failure.clone()) {
            step.admitted.clear();
            self.watch_causes();
            let target = self.history.record.fallback().filter(|_| policy.rollback).cloned();
            let reason = self.current().and_then(|rollout| rollout.message.clone()).unwrap_or_default();
            target.iter().for_each(|target| self.undo(target, SCHEDULER, reason.clone()));
        }
        let empty = step.waves.iter().rev().skip(1).filter(|wave| wave.counts.is_empty());
        self.outcome.warnings.extend(empty.map(|wave| format!("wave {} has no clusters, and is skipped", wave.name)));
        for member in step.admitted.iter().map(|index| &members[*index]) {
            self.outcome.admitted.insert(member.handle.into());
            self.outcome.launched.extend((member.state != ClusterState::Offline).then(|| member.handle.into()));
        }
        self.outcome.due = due.into_iter().chain(step.due).min();
        (self.outcome.progress.waves, self.outcome.progress.waiting_for) = (step.waves, step.waiting_for);
    }

    /// With no policy, under an undo, and when there is nothing to spread.
    fn go_at_once(&mut self, governance: &Governance) {
        let policy = governance.policy().filter(|_| self.undo_number().is_none());
        let (members, pending) = (policy.map(|_| self.members(policy).0).unwrap_or_default(), self.pending());
        let all = match policy {
            Some(_) => waves::tally(EVERY_CLUSTER, WavePhase::default(), members.iter()),
            None => self.tally_without_policy(&pending),
        };
        // A halt outlasts its policy, or one mistyped selector would send a broken change to the whole fleet.
        let halted = self.is_halted();
        match (governance, halted || self.is_paused()) {
            (Governance::None, false) => self.outcome.admitted.extend(pending.into_iter().map(String::from)),
            (_, true) if !pending.is_empty() => {
                self.outcome.progress.waiting_for = Some("`tender rollout resume`".into())
            }
            _ => {}
        }
        let done = all.counts.keys().all(|state| matches!(state, ClusterState::Healthy | ClusterState::Unchanged));
        if self.current().is_some_and(Rollout::is_open) && !halted && !all.counts.is_empty() && done {
            self.history.complete();
        }
        self.history.record.only_soaks = false;
        let phase = match self.current().map(|rollout| rollout.phase) {
            Some(Phase::Progressing) => WavePhase::Progressing,
            Some(Phase::Halted) => WavePhase::Halted,
            _ => WavePhase::Passed,
        };
        self.outcome.progress.waves = match policy {
            Some(policy) => {
                let waves = policy.waves.iter().zip(waves::divide(policy, &members));
                waves.map(|(wave, its)| waves::tally(&wave.name, phase, its.iter().map(|it| &members[*it]))).collect()
            }
            None => vec![WaveProgress { phase, ..all }],
        };
    }
}

/// Whether no cluster has anything left to get. The look at the source that finds the next change hides how they
/// stand, so it leaves the answer as it was.
fn only_soaks(step: &Step, before: bool) -> bool {
    let states = |first| step.waves.iter().skip(first).flat_map(|wave| wave.counts.keys().copied());
    let lapsed = states(0).any(|state| matches!(state, ClusterState::InFlight | ClusterState::Queued));
    let soaks = step.waves.get(step.position.wave).is_some_and(|wave| wave.phase == WavePhase::Soaking);
    let is_last =
        states(step.position.wave + 1).all(|state| matches!(state, ClusterState::Healthy | ClusterState::Unchanged));
    step.position.soaking_since.is_some() && !lapsed && (before || (soaks && is_last))
}
