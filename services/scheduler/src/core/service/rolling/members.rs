//! How each cluster of a service stands in its rollout.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tender_proto::{
    ids::Digest,
    kinds::OfflineRule,
    rollout::{Change, ClusterState, Policy, WaveProgress},
    status::PlacementState,
    task::{Action, Task},
};

use super::{Proposal, Round};
use crate::core::{
    after,
    rollout::waves::{self, LISTED_CLUSTERS, Member},
    service::standings::Footing,
};

/// The name of the only wave where there is no policy.
pub const EVERY_CLUSTER: &str = "all";

/// What decides a cluster's state, besides its footing.
#[derive(Clone, Copy, Default)]
struct Circumstances {
    changed: bool,
    pending: bool,
    silent: bool,
    /// It is not healthy within the policy's deadline.
    late: bool,
    /// With no source at hand nothing has been rendered, and the rollout under way is not to blame.
    sourceless: bool,
}

impl Circumstances {
    fn is_away(self, footing: &Footing) -> bool {
        footing.given.unmet || footing.state == PlacementState::Suspended || self.silent
    }

    fn has_failed(self, footing: &Footing) -> bool {
        (self.late && !self.is_away(footing)) || footing.given.health == PlacementState::Failed
    }

    fn state(self, footing: &Footing) -> ClusterState {
        match footing.state {
            _ if footing.current && !self.changed => ClusterState::Unchanged,
            _ if footing.current && self.has_failed(footing) => ClusterState::Failed,
            PlacementState::Rendering => ClusterState::Preparing,
            // Before a failed render, since a `lookup` fails for a cluster that is away.
            _ if self.is_away(footing) => ClusterState::Offline,
            PlacementState::Failed if !footing.current && !self.sourceless => ClusterState::Failed,
            _ if self.pending => ClusterState::Queued,
            _ if !footing.current => ClusterState::Preparing,
            _ if footing.given.health == PlacementState::Healthy => ClusterState::Healthy,
            _ => ClusterState::InFlight,
        }
    }
}

impl<'a> Round<'a> {
    /// In the order of their handles, with the time at which one may next change by itself.
    pub(super) fn members(&self, policy: Option<&Policy>) -> (Vec<Member<'a>>, Option<Timestamp>) {
        let (rolling, is_changed) = (&self.claimant.rolling, self.changed_since_good());
        let has_source = self.claimant.variants.all.values().any(|variant| variant.ready.is_some());
        let (mut members, mut due) = (Vec::new(), None::<Timestamp>);
        for (handle, standing) in self.claimant.standings.iter() {
            let (Some(placement), true) = (self.placements.get(handle), standing.rolls) else { continue };
            let cluster = self.catalog.cluster(handle);
            let footing = Footing { given: placement.given(cluster, &self.resource.key), ..standing.footing() };
            let proposal = rolling.proposals.get(handle);
            let approved = proposal.is_some_and(|proposal| self.has_approval(handle, proposal));
            let pending = proposal.is_some_and(|proposal| approved || !proposal.needs_approval());
            let offline_at = policy.map(|_| self.presences.offline_at(handle));
            let deadline = policy.zip(placement.unwell_since()).map(|(policy, since)| {
                after(since.max(self.presences.online_since(handle)), policy.progress_deadline())
            });
            let circumstances = Circumstances {
                changed: is_changed(&footing),
                pending,
                silent: offline_at.is_some_and(|time| time <= self.now),
                late: deadline.is_some_and(|deadline| deadline <= self.now),
                sourceless: !has_source && policy.is_some(),
            };
            let (state, away) = (circumstances.state(&footing), circumstances.is_away(&footing));
            let coming = offline_at.into_iter().chain(deadline).filter(|time| !away && self.now < *time);
            due = coming.chain(due).min();

            let skipped = away && policy.is_some_and(|policy| policy.offline == OfflineRule::Skip);
            let (changed, excused) = (circumstances.changed, circumstances.has_failed(&footing) || skipped);
            let busy = rolling.doubtful.contains_key(handle) || (changed && !excused && placement.is_unproven());
            let owed = state == ClusterState::Offline && !footing.given.unmet;
            let description = policy.and_then(|_| cluster?.description.as_ref().ok());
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

    /// The members for which a change is ready.
    pub(super) fn pending(&self) -> BTreeSet<&'a str> {
        let ready = self.claimant.rolling.proposals.iter().filter(|(handle, proposal)| {
            self.claimant.standings.get(handle).is_some_and(|standing| standing.rolls)
                && (!proposal.needs_approval() || self.has_approval(handle, proposal))
        });
        ready.map(|(handle, _)| handle.as_str()).collect()
    }

    /// With no policy nothing depends on the time, so clusters of one footing are counted together.
    pub(super) fn tally_without_policy(&self, pending: &BTreeSet<&str>) -> WaveProgress {
        let (standings, is_changed) = (&self.claimant.standings, self.changed_since_good());
        let state = |footing: &Footing, pending| {
            Circumstances { changed: is_changed(footing), pending, ..Circumstances::default() }.state(footing)
        };
        let mut all = WaveProgress { name: EVERY_CLUSTER.into(), ..WaveProgress::default() };
        for (footing, handles) in standings.groups().filter(|(footing, _)| footing.rolls) {
            let listed = handles.iter().filter(|handle| !pending.contains(handle.as_str())).take(LISTED_CLUSTERS);
            all.clusters.entry(state(footing, false)).or_default().extend(listed.cloned());
            *all.counts.entry(state(footing, false)).or_default() += handles.len() as u32;
        }
        for standing in pending.iter().filter_map(|handle| standings.get(handle)) {
            let footing = standing.footing();
            all.counts.entry(state(&footing, false)).and_modify(|count| *count -= 1);
            *all.counts.entry(state(&footing, true)).or_default() += 1;
            all.clusters.entry(state(&footing, true)).or_default().push(standing.status.cluster.clone());
        }
        all.counts.retain(|_, count| *count > 0);
        all.clusters.retain(|_, listed| {
            listed.sort();
            listed.truncate(LISTED_CLUSTERS);
            !listed.is_empty()
        });
        debug_assert_eq!(all, waves::tally(EVERY_CLUSTER, all.phase, self.members(None).0.iter()));
        all
    }

    /// Tells whether a cluster has been given something since the last good rollout.
    fn changed_since_good(&self) -> impl Fn(&Footing) -> bool + use<> {
        let record = &self.history.record;
        let good = record.history.iter().rev().skip(1).find(|rollout| rollout.good);
        // An undo may not have reached every cluster, so it vouches for nothing that came after its origin.
        let (good, origin) = good.map_or((0, 0), |good| (good.number, record.origin(good)));
        move |footing| footing.given.rollout.is_some_and(|rollout| rollout > origin && rollout != good)
    }

    fn has_approval(&self, handle: &str, proposal: &Proposal) -> bool {
        self.claimant.rolling.controls().is_some_and(|controls| controls.approved.contains_key(handle))
            && self.is_approved(&self.change(handle, proposal))
    }

    pub(super) fn changes<'h>(&self, handles: impl Iterator<Item = &'h str>) -> Vec<Change> {
        let proposals = &self.claimant.rolling.proposals;
        handles.filter_map(|handle| Some(self.change(handle, proposals.get(handle)?))).collect()
    }

    pub(super) fn change(&self, handle: &str, proposal: &Proposal) -> Change {
        let deployed = self.placements.get(handle).and_then(|it| it.applied()).filter(|task| !task.observe);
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
