//! After a restore a cluster may have more than its task says, and any change could take that back.

use tender_proto::{
    ids::ResourceKey,
    status::PlacementState,
    task::{Action, ServiceState, Task},
};

use super::{
    claimant::{Claimant, TaskWrite},
    look::Look,
    placement::{Verdict, because},
    rolling::{Proposal, Restored},
};
use crate::core::may_be_lost_work;

const UNHEARD: &str = "the installation was restored, and the cluster has not said yet what it has";
const AHEAD: &str = "the cluster may be ahead of the backup that was restored; `tender approve` lets Tender change it";
const LEAVING: &str = "the cluster may be ahead of the backup that was restored, so nothing is removed; apply the \
    resource as it was and approve, or delete it with --detach";

impl Look<'_, '_> {
    /// Ends a look, and gives the standing of the owner whose change is held.
    pub fn heed_restore<'c>(
        &mut self,
        claimant_of: impl Fn(&ResourceKey) -> Option<&'c Claimant>,
    ) -> Option<(ResourceKey, Verdict)> {
        let restored = self.context.settings.restored?;
        let planned = self.proposal.as_ref().map(|proposal| &proposal.write).or(self.write.as_ref());
        let stored = self.placement.task.as_ref();
        let change = planned.filter(|write| Some(write.task.revision) != stored.map(|task| task.revision)).cloned();
        let doubted = match stored.filter(|task| matches!(task.action, Action::Apply | Action::Remove)) {
            Some(task) if task.revision.epoch >= self.context.settings.epoch => return None,
            Some(task) => match self.is_in_step(task) {
                Some(true) => return None,
                Some(false) => task.clone(),
                None => return self.withhold(change?.task, UNHEARD),
            },
            None if stored.is_some_and(|task| task.revision.epoch >= self.context.settings.epoch) => return None,
            // The cluster may have got the service after the backup, and at a later revision.
            None => {
                let task = change.as_ref().map(|write| &write.task).filter(|task| task.action == Action::Apply)?;
                let is_from_backup = self.context.catalog.live(&task.owner)?.resource.created < restored;
                let rollout = claimant_of(&task.owner)?.rolling.record().and_then(|record| record.current());
                let mut times = rollout.map(|it| it.started).into_iter().chain([self.cluster.resource.created]);
                (is_from_backup && times.all(|time| may_be_lost_work(time, restored))).then(|| task.clone())?
            }
        };
        let write = change.or_else(|| self.say_again(doubted))?;
        let owner = self.context.catalog.live(&write.task.owner).map(|entry| &entry.resource);
        let deletion = owner.and_then(|owner| owner.deletion.as_ref());
        let is_named =
            owner.and_then(|owner| self.context.catalog.service_name(owner)).is_some_and(|it| it == self.service);
        match write.task.action {
            // Neither writes an object.
            Action::Detach | Action::Done => None,
            // That person has spoken since the restore.
            _ if deletion.is_some_and(|deletion| deletion.requested > restored) => {
                self.write.get_or_insert(write);
                None
            }
            // No rollout is there to ask for an approval.
            _ if deletion.is_some() || !is_named => self.withhold(write.task, LEAVING),
            _ if write.task.held => {
                self.withhold(write.task, "it is suspended, and may be ahead of the restored backup")
            }
            _ => {
                let (owner, queued) = (write.task.owner.clone(), self.proposal.take());
                let restored = Some(if queued.is_some() { Restored::InTurn } else { Restored::AtOnce });
                let empties = queued.is_some_and(|proposal| proposal.empties);
                (self.write, self.proposal) = (None, Some(Proposal { write, meanwhile: None, empties, restored }));
                self.currency.current = false;
                Some((owner, because(PlacementState::Held, AHEAD)))
            }
        }
    }

    /// A worker names an applied revision, or gets past failing, only if its inventory is no newer than the task.
    fn is_in_step(&self, task: &Task) -> Option<bool> {
        let report = self.placement.report.as_ref().filter(|report| report.revision >= task.revision)?;
        Some(report.revision == task.revision && (report.state != ServiceState::Failed || report.applied.is_some()))
    }

    /// Only a revision of the new epoch outranks what the cluster has.
    fn say_again(&self, task: Task) -> Option<TaskWrite> {
        let is_wanted = task.action == Action::Remove || (self.currency.current && !self.currency.awaited);
        let is_free = self.context.catalog.links.brake(self.cluster.handle, &task.owner, self.context.now).is_none();
        let verb = Some(if task.action == Action::Remove { "removed" } else { "assigned" });
        let task = Task { revision: self.next_revision(), lease: self.context.lease, ..task };
        (is_wanted && is_free).then_some(TaskWrite { task, previous: self.placement.sequence, verb })
    }

    fn withhold(&mut self, task: Task, why: &str) -> Option<(ResourceKey, Verdict)> {
        (self.write, self.proposal) = (None, None);
        Some((task.owner, because(PlacementState::Waiting, why)))
    }
}
