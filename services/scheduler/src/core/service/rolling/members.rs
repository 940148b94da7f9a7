//! How each cluster of a service stands in its rollout.

use jiff::Timestamp;
use tender_proto::{
    ids::Digest,
    kinds::OfflineRule,
    rollout::{Change, ClusterState, Policy},
    status::PlacementState,
    task::{Action, Task},
};

use super::{Proposal, Round};
use crate::core::{after, rollout::waves::Member, service::placement::Placement};

impl<'a> Round<'a> {
    /// In the order of their handles, with the time at which one may next change by itself.
    pub(super) fn members(&self, policy: Option<&Policy>) -> (Vec<Member<'a>>, Option<Timestamp>) {
        let (record, rolling) = (&self.history.record, &self.claimant.rolling);
        let good = record.history.iter().rev().skip(1).find(|rollout| rollout.good);
        // An undo may not have reached every cluster, so it vouches for nothing that came after its origin.
        let (good, origin) = good.map_or((0, 0), |good| (good.number, record.origin(good)));
        // With no source at hand nothing has been rendered, and the rollout under way is not to blame.
        let has_source = self.claimant.variants.all.values().any(|variant| variant.ready.is_some());
        let (mut members, mut due) = (Vec::new(), None::<Timestamp>);
        for (handle, standing) in &self.claimant.standings {
            let (Some(placement), true) = (self.placements.get(handle), standing.rolls) else { continue };
            let proposal = rolling.proposals.get(handle);
            let approved = rolling.controls().is_some_and(|controls| controls.approved.contains_key(handle))
                && proposal.is_some_and(|proposal| self.is_approved(&self.change(handle, proposal)));
            let pending = proposal.is_some_and(|proposal| approved || !proposal.needs_approval());
            let task = placement.applied().filter(|task| task.owner == self.resource.key);
            let changed = task.is_some_and(|task| task.rollout > origin && task.rollout != good);

            let offline_at = policy.map(|_| self.presences.offline_at(handle));
            let unmet = task.is_none() && self.catalog.cluster(handle).is_some_and(|cluster| cluster.facts.is_none());
            let away = unmet
                || standing.status.state == PlacementState::Suspended
                || offline_at.is_some_and(|time| time <= self.now);
            let deadline = policy.zip(placement.unwell_since()).map(|(policy, since)| {
                after(since.max(self.presences.online_since(handle)), policy.progress_deadline())
            });
            let late = !away && deadline.is_some_and(|deadline| deadline <= self.now);
            let failed = late || placement.health().0 == PlacementState::Failed;
            let coming = offline_at.into_iter().chain(deadline).filter(|time| !away && self.now < *time);
            due = coming.chain(due).min();

            let state = match standing.status.state {
                _ if standing.current && !changed => ClusterState::Unchanged,
                _ if standing.current && failed => ClusterState::Failed,
                PlacementState::Rendering => ClusterState::Preparing,
                // Before a failed render, since a `lookup` fails for a cluster that is away.
                _ if away => ClusterState::Offline,
                PlacementState::Failed if !standing.current && (has_source || policy.is_none()) => ClusterState::Failed,
                _ if pending => ClusterState::Queued,
                _ if !standing.current => ClusterState::Preparing,
                _ if placement.is_healthy() => ClusterState::Healthy,
                _ => ClusterState::InFlight,
            };
            let excused = failed || (away && policy.is_some_and(|policy| policy.offline == OfflineRule::Skip));
            let busy = rolling.doubtful.contains_key(handle) || (changed && !excused && placement.is_unproven());
            let owed = state == ClusterState::Offline && !unmet;
            let description = policy.and_then(|_| self.catalog.cluster(handle)?.description.as_ref().ok());
            members.push(Member {
                handle,
                tags: description.map(|it| &it.tags),
                state,
                pending,
                approved,
                busy,
                changed: changed || owed,
            });
        }
        (members, due)
    }

    pub(super) fn changes<'h>(&self, handles: impl Iterator<Item = &'h str>) -> Vec<Change> {
        let proposals = &self.claimant.rolling.proposals;
        handles.filter_map(|handle| Some(self.change(handle, proposals.get(handle)?))).collect()
    }

    pub(super) fn change(&self, handle: &str, proposal: &Proposal) -> Change {
        let deployed = self.placements.get(handle).and_then(Placement::applied).filter(|task| !task.observe);
        let bundle = |task: &Task| task.rendered.as_ref().map(|rendered| rendered.bundle.clone());
        let (record, task) = (&self.history.record, &proposal.write.task);
        let to = bundle(task);
        // What such a cluster has is not known, and a diff from the backup's revision would hide what is taken back.
        let from = deployed.and_then(bundle).filter(|_| proposal.restored.is_none() || to.is_none());
        let occasion = match task.action {
            Action::Remove => (None, record.guarding_since),
            _ => (record.current().map(|rollout| rollout.number), None),
        };
        let token = Digest::public(&(&record.uid, handle, occasion, task.revision, &from, &to));
        Change { cluster: handle.into(), from, to, token }
    }

    pub(super) fn is_approved(&self, change: &Change) -> bool {
        self.claimant.rolling.controls().is_some_and(|it| it.approved.get(&change.cluster) == Some(&change.token))
    }

    pub(super) fn failure(&self, handle: &str) -> Option<String> {
        let status = &self.claimant.standings.get(handle)?.status;
        let detail = status.message.as_ref().map(|message| format!(" ({message})")).unwrap_or_default();
        match status.state {
            PlacementState::Failed => status.message.clone(),
            _ => Some(format!("not healthy within the progress deadline{detail}")),
        }
    }
}
