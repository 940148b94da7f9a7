//! When a rollout begins and ends, and what it leaves behind for an undo and for clusters that join later.

use std::collections::BTreeSet;

use serde::Serialize;
use tender_proto::{
    codec,
    ids::{BlobId, Digest},
    rollout::{Cause, ClusterState, Instruction, Recipes, Release, Releases, Rollout},
    task::{Action, Task},
};

use super::Round;
use crate::core::{
    rollout::waves,
    service::variants::{Fields, Variant},
};

/// How the variants differ from those in the record. A greater one includes the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    Nothing,
    /// There is a new variant, for clusters that do not have the service yet.
    Joined,
    /// A cluster's values have moved it to a new variant.
    Moved,
    Source,
}

/// What the record holds of a variant: that it is known, and with which recipe.
fn marks(fields: &Fields, variant: &Variant) -> Option<[Digest; 2]> {
    let recipe = &variant.ready.as_ref()?.digest;
    Some([Digest::public(fields), Digest::public(&(fields, recipe))])
}

impl Round<'_> {
    /// Starts a rollout if there is something new to spread.
    pub(super) fn follow_changes(&mut self) {
        let rolling = &self.claimant.rolling;
        if self.claimant.standings.count(|footing| footing.rolls) == 0 {
            return;
        }
        let news = self.news();
        let idle = !self.is_spreading() && self.undo_number().is_none();
        let proposed = rolling.proposals.values().any(|proposal| proposal.write.task.action == Action::Apply);
        // A newcomer's variant may hold a commit that no wave has tried, so it must not become part of a good rollout.
        let needs_waves = rolling.is_governed() && (proposed || news == News::Joined);
        if news == News::Source {
            self.start(Cause::Source);
        } else if self.is_mended() || (idle && (news == News::Moved || needs_waves)) {
            self.start(Cause::Clusters);
        } else if news != News::Nothing {
            self.history.record.only_soaks = false;
            self.keep_recipes();
        } else if idle {
            self.adopt_selector();
        }
    }

    fn news(&self) -> News {
        let (variants, known) = (&self.claimant.variants, &self.history.record.recipes);
        let of_variant = |(fields, variant): (&Fields, &Variant)| {
            let [name, recipe] = marks(fields, variant)?;
            Some(match () {
                () if !known.contains(&variants.rule) => News::Source,
                () if known.contains(&recipe) => News::Nothing,
                () if known.contains(&name) => News::Source,
                () if variant.clusters.iter().any(|handle| self.is_placed(handle)) => News::Moved,
                () => News::Joined,
            })
        };
        variants.all.iter().filter_map(of_variant).max().unwrap_or(News::Nothing)
    }

    fn is_placed(&self, handle: &str) -> bool {
        self.placements.get(handle).is_some_and(|placement| placement.applied().is_some())
    }

    fn is_mended(&self) -> bool {
        let watched = &self.history.record.watched;
        !watched.is_empty()
            && (self.current().is_some_and(|rollout| rollout.selector != self.claimant.rolling.selector)
                || watched.iter().any(|(handle, old)| self.values_digest(handle).is_some_and(|new| new != *old)))
    }

    fn values_digest(&self, handle: &str) -> Option<Digest> {
        Some(Digest::keyed(&self.settings.digest_key, &self.catalog.cluster(handle)?.values(false)?))
    }

    /// An edit of the selector that leaves nothing to spread is no rollout, yet later joiners come in under it.
    fn adopt_selector(&mut self) {
        let (selector, mut standings) = (&self.claimant.rolling.selector, self.claimant.standings.iter());
        if self.current().is_some_and(|rollout| rollout.selector != *selector)
            && standings.all(|(handle, standing)| !standing.rolls || self.is_placed(handle))
            && let Some(rollout) = self.history.record.history.last_mut()
        {
            rollout.selector = selector.clone();
        }
    }

    fn start(&mut self, cause: Cause) {
        self.judge_undo();
        self.keep_releases();
        let ready = self.claimant.variants.all.values().filter_map(|variant| variant.ready.as_ref());
        let sources: BTreeSet<_> = ready.map(|ready| ready.source.as_str()).collect();
        let selector = self.claimant.rolling.selector.clone();
        self.history.start(self.resource, cause, waves::listed(sources.into_iter()), selector);
        if cause == Cause::Source {
            self.history.record.recipes = [self.claimant.variants.rule.clone()].into();
        }
        self.keep_recipes();
    }

    /// An undo counts as good while it is in force. One to a rollout that was not must earn that before it gives way.
    fn judge_undo(&mut self) {
        let record = &self.history.record;
        let Some(undo) = self.current().filter(|it| it.is_undo() && it.is_open()) else { return };
        if record.numbered(record.origin(undo)).is_none_or(|origin| origin.good) {
            return;
        }
        let given = self.deployed().filter(|(_, task)| task.rollout == undo.number);
        let (unproven, proven): (Vec<_>, Vec<_>) = given.partition(|(placement, _)| placement.is_unproven());
        self.history.record.history.last_mut().into_iter().for_each(|undo| undo.good = proven.len() > unproven.len());
    }

    fn keep(&mut self, value: &impl Serialize) -> Option<BlobId> {
        let blob = codec::encode(value).ok()?;
        let id = BlobId::of(&self.settings.blob_key, &blob);
        self.outcome.blobs.push(blob);
        Some(id)
    }

    /// An undo keeps the recipes that it puts back, and only notes the current ones, to see when they change.
    fn keep_recipes(&mut self) {
        let variants = self.claimant.variants.all.iter();
        self.history.record.recipes.extend(variants.clone().filter_map(|(fields, it)| marks(fields, it)).flatten());
        if self.undo_number().is_some() {
            return;
        }
        let recipes: Recipes = variants
            .filter_map(|(fields, variant)| Some((fields.clone(), variant.ready.as_ref()?.0.clone())))
            .collect();
        let id = self.keep(&recipes);
        if let Some(rollout) = self.history.record.history.last_mut() {
            rollout.recipes = id;
        }
    }

    /// For the rollout in force, which is about to give way.
    fn keep_releases(&mut self) {
        let Some(number) = self.current().filter(|it| it.releases.is_none()).map(|it| it.number) else { return };
        let release = |(_, task): (_, &Task)| {
            let (inputs, source) = (task.inputs.clone(), task.source.clone());
            Some((task.cluster.clone(), Release { rendered: task.rendered.clone()?, inputs, source }))
        };
        let releases: Releases = self.deployed().filter_map(release).collect();
        // Without a policy nothing is excused, and one dead cluster must not leave an undo with nowhere to go.
        let proven = self.deployed().filter(|(placement, task)| task.rollout == number && !placement.is_unproven());
        let mostly_proven = !self.claimant.rolling.is_governed() && proven.count() * 2 > releases.len();
        // The whole fleet is healthy on one that only soaks, and a canary's failure must not take them all further back.
        let good = mostly_proven || self.history.record.only_soaks;
        let id = self.keep(&releases);
        if let Some(rollout) = self.history.record.history.last_mut() {
            (rollout.releases, rollout.good) = (id, rollout.good || good);
        }
    }

    pub(super) fn obey(&mut self) {
        let rolling = &self.claimant.rolling;
        let Some(order) = self.history.take_order(rolling.controls()) else { return };
        match order.action {
            Instruction::Undo { to } => {
                let target = self.history.record.numbered(to).filter(|target| target.releases.is_some()).cloned();
                if let Some(target) = target {
                    self.undo(&target, &order.actor, format!("{} asked", order.actor));
                }
            }
            Instruction::Resume if self.undo_number().is_some() => self.end_undo(),
            Instruction::Resume => {
                let (members, _) = self.members(rolling.governance.policy());
                self.history.resume(members.iter().filter(|it| it.state == ClusterState::Failed).map(|it| it.handle));
            }
        }
    }

    /// The source may be out of reach, so the next look at it must count as news whatever it finds.
    fn end_undo(&mut self) {
        self.start(Cause::Source);
        if self.claimant.variants.all.values().all(|variant| variant.ready.is_none()) {
            self.history.record.recipes.clear();
        }
    }

    pub(super) fn undo(&mut self, target: &Rollout, actor: &str, reason: String) {
        self.watch_causes();
        // An undo that goes further back takes back a source too, and no cluster's values may bring that out again.
        let record = &mut self.history.record;
        let is_one_step = record.fallback().is_some_and(|fallback| fallback.number == target.number);
        if !is_one_step || record.current().is_some_and(Rollout::is_undo) {
            record.watched.clear();
        }
        self.keep_releases();
        self.history.undo(self.resource, target, self.claimant.rolling.selector.clone(), actor, reason);
    }

    /// A rollout that clusters' values caused has no source that could change, so a mend of those values ends its halt.
    pub(super) fn watch_causes(&mut self) {
        if self.current().is_some_and(|rollout| rollout.cause == Cause::Clusters) {
            let (members, _) = self.members(None);
            let touched = members.iter().filter(|member| member.state != ClusterState::Unchanged);
            self.history.record.watched =
                touched.filter_map(|member| Some((member.handle.into(), self.values_digest(member.handle)?))).collect();
        }
    }
}
