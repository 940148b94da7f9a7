//! Reading the objects that the watches have news of.

use std::collections::HashSet;

use tender_proto::{marks::SUSPEND, task::ServiceState};

use super::{
    Applier, Outcome,
    health::Health,
    inventory,
    outcome::{Awaits, Observed},
};
use crate::{
    kubernetes::{Fields, ObjectId, Target},
    pace::concurrently,
    watches::{Follower, Heard},
};

const MANAGED_SELECTOR: &str = "fleet.tender.dev/managed=true";

#[derive(Default)]
pub(crate) struct Findings {
    /// Objects that changed in more than their status.
    pub changed: Vec<ObjectId>,
    pub brakes_moved: bool,
    pub hooks_can_go_on: bool,
}

impl Applier {
    pub(super) fn follow<'a>(&self, holders: &'a [Target], objects: impl Iterator<Item = &'a Target>) -> Follower {
        let mut follower = Follower::default();
        self.also_follow(&mut follower, holders, objects);
        follower
    }

    pub(super) fn also_follow<'a>(
        &self,
        follower: &mut Follower,
        holders: &'a [Target],
        objects: impl Iterator<Item = &'a Target>,
    ) {
        // A namespace that no service manages may hold a brake.
        let labelled = |selector| move |it: &'a Target| (it, if it.id.is_namespace() { "" } else { selector });
        let holders = holders.iter().map(labelled(inventory::LABEL));
        self.watches.follow(follower, holders.chain(objects.map(labelled(MANAGED_SELECTOR))));
    }

    /// Brings the outcome's health up to date. It only reads.
    pub async fn look(&self, outcome: &mut Outcome) -> Findings {
        let (news, mut findings) = (outcome.follower.take_news(), Findings::default());
        let mut of_holders = outcome.brake_holders.iter().filter_map(|holder| news.get(&holder.id));
        if of_holders.any(|heard| !heard.is_free || outcome.annotated.is_some()) {
            let read = self.read_brakes(&outcome.brake_holders).await;
            findings.brakes_moved = !read.is_ok_and(|annotated| annotated == outcome.annotated);
        }
        let moved = |object: &&mut Observed| {
            // A suspended object may lack the label, and so be beyond the watches.
            object.health.state == ServiceState::Suspended
                || news
                    .get(&object.target.id)
                    .is_some_and(|Heard { version, .. }| version.is_empty() || *version != object.version)
        };
        let scrubber = &outcome.scrubber;
        let read = async |object: &mut Observed| {
            let (target, was) = (object.target.clone(), object.health.state);
            let changed = match self.api.get(&target).await {
                Ok(Some(live)) if was == ServiceState::Suspended => live.annotation(SUSPEND).is_none(),
                _ if !object.live => true,
                Ok(Some(live)) => {
                    let before = std::mem::replace(object, Observed::of(&target, &live, scrubber));
                    // A Job's failure goes on record, since the Job may remove itself.
                    before.shape != object.shape || (is_job(&target) && object.health.state == ServiceState::Failed)
                }
                Ok(None) if object.version.is_empty() => false,
                Ok(None) => {
                    let over = is_job(&target) && was != ServiceState::Progressing;
                    let health = if over { object.health.clone() } else { Health::progressing("is missing") };
                    *object = Observed::absent(&target, health);
                    true
                }
                Err(_) => true,
            };
            changed.then_some(target.id)
        };
        let mut reads = Vec::new();
        for object in outcome.objects.iter_mut().filter(moved) {
            reads.push(read(object));
        }
        findings.changed = concurrently(reads).await.into_iter().flatten().collect();
        self.read_pod_troubles(outcome).await;
        findings.hooks_can_go_on = match outcome.awaits {
            Awaits::Nothing => false,
            Awaits::Hook => outcome.hooks.last().is_some_and(|hook| news.contains_key(&hook.target.id)),
            Awaits::Health(last) => last != outcome.health(),
        };
        findings
    }
}

impl Outcome {
    pub fn is_suspended(&self) -> bool {
        self.suspended.is_some()
    }

    /// Whether [`Applier::repair`] can see to these objects. If not, it takes a whole pass.
    pub fn can_repair(&self, ids: &HashSet<ObjectId>) -> bool {
        self.synced && self.objects.iter().all(|object| object.live || !ids.contains(&object.target.id))
    }
}

fn is_job(target: &Target) -> bool {
    target.id.is("batch", "Job")
}
