//! A claimant's rollouts. A look at a placement only proposes a change; the conclusion lets it through or holds it.

mod aim;
mod changes;
mod members;
mod removals;
mod round;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use tender_proto::{
    event::Journal,
    ids::{BlobId, Digest},
    resource::Resource,
    rollout::{Controls, Progress, Review, Rollout, Rollouts},
    status::PlacementState,
    task::Action,
};

pub use self::aim::Aim;
use self::{
    aim::Kept,
    round::{Outcome, Round},
};
use super::{
    claimant::{Claimant, TaskWrite},
    placement::Placements,
};
use crate::core::{
    Context, RolloutsWrite, after,
    agenda::Work,
    catalog::Need,
    rollout::{
        Governance,
        history::{History, SCHEDULER},
    },
    sources::Asker,
};

/// A write that was stored without an acknowledgement has come back on the watch by then.
const LONGEST_DOUBT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Rolling {
    pub stored: Option<Rollouts>,
    pub controls: Option<Controls>,
    /// The resource's uid. A record with another is a predecessor's.
    pub uid: String,
    pub governance: Governance,
    pub selector: Digest,
    /// By handle. One stays until its placement is looked at again, since its write may fail.
    pub proposals: BTreeMap<String, Proposal>,
    /// There is a proposal that should not wait for the next status.
    pub urgent: bool,
    /// By handle, the sequence that an admitted task is to replace, and until when it takes a slot even if its write
    /// seems to have failed.
    pub doubtful: BTreeMap<String, (u64, Timestamp)>,
    /// By handle, the good rollout whose recipe does not render for this joiner.
    pub misfits: BTreeMap<String, u64>,
    pub kept: BTreeMap<BlobId, Kept>,
    pub to_load: BTreeSet<BlobId>,
    /// As of the last conclusion.
    pub review: Review,
}

pub struct Proposal {
    pub write: TaskWrite,
    /// To be written if the change has to wait.
    pub meanwhile: Option<TaskWrite>,
    /// It is a render with no objects, in the place of one that had some.
    pub empties: bool,
    /// The cluster may be ahead of a restored backup.
    pub restored: Option<Restored>,
}

/// When a change that a restore has held goes out, once it is approved.
#[derive(Clone, Copy, PartialEq)]
pub enum Restored {
    InTurn,
    /// It is no part of a wave.
    AtOnce,
}

impl Proposal {
    /// Whatever the policy says.
    pub fn needs_approval(&self) -> bool {
        self.empties || self.restored.is_some()
    }
}

/// What a rollout adds to the status.
#[derive(Default)]
pub struct Verdicts {
    pub progress: Progress,
    pub error: Option<String>,
    pub warnings: Vec<String>,
}

impl Claimant {
    /// Adds the proposals that may go ahead to `to_write`. Gives the record, if it has changed.
    pub fn roll(
        &mut self,
        placements: &Placements,
        resource: &Resource,
        asker: &Asker,
        context: &mut Context,
    ) -> (Option<RolloutsWrite>, Verdicts) {
        self.rolling.doubtful.retain(|handle, (sequence, until)| {
            context.now < *until && placements.get(handle).is_some_and(|placement| placement.sequence == *sequence)
        });
        let before = self.rolling.record().cloned();
        let before = before.unwrap_or_else(|| Rollouts::new(&resource.key, &resource.uid, asker.service));
        let Context { catalog, presences, settings, now, .. } = *context;
        let history = History { record: before.clone(), journal: Journal::new(SCHEDULER, now, asker.cause.clone()) };
        let outcome = Outcome::default();
        let (history, Outcome { admitted, launched, blobs, progress, review, warnings, due }) =
            Round { resource, claimant: self, placements, catalog, presences, settings, now, history, outcome }
                .decide();

        for (handle, proposal) in &self.rolling.proposals {
            if !admitted.contains(handle) {
                self.to_write.extend(proposal.meanwhile.clone().map(|write| (handle.clone(), write)));
                continue;
            }
            let mut write = proposal.write.clone();
            write.task.rollout = progress.number;
            if let Some(mut standing) = self.standings.remove(handle) {
                let removes = write.task.action == Action::Remove;
                standing.status.state = if removes { PlacementState::Removing } else { PlacementState::Applying };
                standing.status.message = None;
                self.standings.insert(standing);
            }
            self.to_write.insert(handle.clone(), write);
        }
        for handle in launched {
            let sequence = placements.get(&handle).map_or(0, |placement| placement.sequence);
            self.rolling.doubtful.insert(handle, (sequence, after(now, LONGEST_DOUBT)));
        }
        self.rolling.review = review;
        if self.rolling.is_governed() && history.record.current().is_some_and(Rollout::is_open) {
            let work = Work::conclude(asker.service.unwrap_or_default(), asker.owner);
            let doubts = self.rolling.doubtful.values().map(|(_, until)| *until);
            doubts.chain(due).min().into_iter().for_each(|due| context.agenda.at(due, work.clone()));
            context.depend(&work, [Need::Return].into());
        }
        let verdicts = Verdicts { progress, error: history.error(&self.rolling.governance), warnings };
        let History { record, journal } = history;
        ((record != before).then(|| RolloutsWrite { blobs, record: record.into(), events: journal.events }), verdicts)
    }
}

impl Rolling {
    pub fn record(&self) -> Option<&Rollouts> {
        self.stored.as_ref().filter(|record| record.uid == self.uid)
    }

    pub fn controls(&self) -> Option<&Controls> {
        self.controls.as_ref().filter(|controls| controls.uid == self.uid)
    }

    pub fn is_governed(&self) -> bool {
        self.governance != Governance::None
    }

    pub fn undo(&self) -> Option<&Rollout> {
        self.record()?.current().filter(|rollout| rollout.is_undo())
    }

    /// Whether a look at this cluster calls for a conclusion, even if its standing stays the same.
    pub fn needs_round(&self, handle: &str) -> bool {
        !self.to_load.is_empty() || self.record().is_some_and(|record| record.watched.contains_key(handle))
    }

    /// Whether what the clusters should get may have changed.
    pub fn set_record(&mut self, record: Rollouts) -> bool {
        let aim = |rolling: &Self| {
            let joins = rolling.record().filter(|_| rolling.is_governed()).map(|record| {
                (
                    record.current().map(|it| it.number),
                    record.last_good().map(|good| (good.number, good.recipes.clone(), good.selector.clone())),
                )
            });
            (rolling.undo().map(|undo| undo.number), joins)
        };
        let before = aim(self);
        let good = record.last_good();
        self.kept.retain(|id, _| good.is_some_and(|good| good.recipes.iter().chain(&good.releases).any(|it| it == id)));
        self.misfits.retain(|_, number| good.is_some_and(|good| good.number == *number));
        self.stored = Some(record);
        aim(self) != before
    }
}
