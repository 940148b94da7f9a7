//! The deletion guard's part of a round.

use tender_proto::{
    rollout::{Guard, Review},
    task::Action,
};

use super::{Proposal, Restored, Round};
use crate::core::{
    rollout::{Governance, guard, waves},
    service::selector::Selector,
};

const AFTER_RESTORE: &str =
    "the changes that are held since the restore, which replace and prune whatever clusters got after the backup";

impl Round<'_> {
    /// Lets removals through, or holds them together with the renders that came back empty and what a restore holds.
    pub(super) fn guard(&mut self) {
        if self.claimant.intent.selector != Selector::Unknown {
            self.count_removals();
        }
        let proposals = self.claimant.rolling.proposals.iter();
        let is_removal = |proposal: &Proposal| proposal.write.task.action == Action::Remove;
        let removals = proposals.clone().filter(|(_, proposal)| is_removal(proposal) && proposal.restored.is_none());
        let guarding = self.history.record.guarding_since.is_some();
        let (passing, mut held): (Vec<_>, Vec<_>) = (self.changes(removals.map(|(handle, _)| &**handle)).into_iter())
            .partition(|change| !guarding || self.is_approved(change));
        self.outcome.admitted.extend(passing.into_iter().map(|change| change.cluster));
        let (mut is_after_restore, mut harmless) = (false, 0);
        for (handle, proposal) in proposals.filter(|(_, proposal)| proposal.needs_approval()) {
            let change = self.change(handle, proposal);
            if !self.is_approved(&change) {
                is_after_restore |= proposal.restored.is_some();
                harmless += usize::from(!is_removal(proposal) && !proposal.empties);
                held.push(change);
            } else if is_removal(proposal) || proposal.restored == Some(Restored::AtOnce) {
                self.outcome.admitted.insert(change.cluster);
            }
        }
        if held.is_empty() {
            return;
        }
        let clusters = waves::listed(held.iter().map(|change| change.cluster.as_str()));
        let progress = &mut self.outcome.progress;
        let (subject, why) = match is_after_restore {
            true => (AFTER_RESTORE, "a restore holds changes to"),
            false => ("the removals that the deletion guard holds", "the deletion guard holds its removal from"),
        };
        progress.waiting_for = Some(format!("`tender approve`, since {why} {clusters}"));
        let count = |changes: usize| u32::try_from(changes).unwrap_or(u32::MAX);
        progress.guarded = count(held.len() - harmless);
        progress.awaiting_approval = progress.awaiting_approval.saturating_add(count(held.len()));
        self.outcome.review = Review { subject: subject.into(), changes: held };
    }

    /// Removals that a brake or a dependant puts off count too, or they would slip through one by one.
    fn count_removals(&mut self) {
        let (claimant, installation) = (self.claimant, self.settings.options.guard);
        let limits = match &claimant.rolling.governance {
            Governance::None => installation,
            Governance::Policy { policy, .. } => policy.guard(installation),
            Governance::Unclear(_) => Guard { enabled: true, min_clusters: 1, percent: 0, ..installation },
        };
        let leaving = claimant.standings.first(usize::MAX, |footing| footing.leaves);
        let leaving: Vec<_> = leaving.map(|standing| standing.status.cluster.as_str()).collect();
        let mut present = 0;
        if !leaving.is_empty() {
            for (_, task) in self.deployed() {
                self.history.record.removed.remove(&task.cluster);
                present += 1;
            }
        }
        guard::judge(&mut self.history.record, limits, &leaving, present, &mut self.history.journal);
        for put_off in leaving.into_iter().filter(|handle| !claimant.rolling.proposals.contains_key(*handle)) {
            self.history.record.removed.remove(put_off);
        }
    }
}
