//! Deleting what an inventory lists. An entry leaves the inventory only on a definite answer.

use std::cmp::Reverse;

use serde_json::Value;
use tender_proto::{marks::SUSPEND, task::Task};
use tender_telemetry::{Service, Span};

use super::{
    Applier, Error, Outcome, directives, fleet,
    health::Health,
    inventory::{Entry, Inventory},
    outcome::Observed,
};
use crate::{
    kubernetes::{ApiError, Fields, ObjectId, Target},
    pace::concurrently,
};

pub(super) enum Fate {
    /// Deleted, or not the object that this service made.
    Gone,
    Kept(String),
    /// It waits for these finalizers.
    Terminating(String),
    Suspended(String),
    Unserved,
}

impl Applier {
    /// Entries that are not done with go back into `inventory`, also when a brake stops it.
    pub(super) async fn prune(
        &self,
        task: &Task,
        mut doomed: Vec<Entry>,
        inventory: &mut Inventory,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        doomed.sort_by_key(|entry| Reverse(entry.wave));
        let waves: Vec<_> = doomed.chunk_by(|a, b| a.wave == b.wave).collect();
        let (mut held_up, mut brakes) = (false, Ok(()));
        for wave in waves {
            if !held_up {
                brakes = self.heed_brakes(&outcome.brake_holders).await;
                held_up = brakes.is_err();
            }
            if held_up {
                inventory.entries.extend_from_slice(wave);
                continue;
            }
            // Its name may hold a secret that only an earlier bundle knew, so its span has none.
            let span = |entry: &Entry| Span::part(Service::Worker, || format!("prune {}", entry.target.id.kind));
            let dispose = async |entry: &Entry| span(entry).attempt(self.dispose(task, entry)).await;
            let fates = concurrently(wave.iter().map(dispose).collect()).await;
            for (entry, fate) in wave.iter().zip(fates) {
                if !settle(&entry.target, fate, inventory, outcome) {
                    inventory.entries.push(entry.clone());
                    // Its operator may be in an earlier wave, and must live to finalize it.
                    held_up |= is_custom(&entry.target.id);
                }
            }
        }
        brakes
    }

    async fn dispose(&self, task: &Task, entry: &Entry) -> Result<Fate, ApiError> {
        match self.dispose_at(task, &entry.target, entry.uid.as_deref()).await {
            Err(error) if error.is_unserved() => {}
            fate => return fate,
        }
        let id = &entry.target.id;
        if let Some((version, resource)) = self.discovery.relocate(&id.group, &id.kind).await? {
            let moved = Target { id: id.clone(), version, plural: resource.plural };
            return self.dispose_at(task, &moved, entry.uid.as_deref()).await;
        }
        // Objects go with their CRD, but outlast one that merely serves no version.
        let name = format!("{}.{}", entry.target.plural, id.group);
        let crd =
            self.api.get(&Target::built_in("apiextensions.k8s.io", "CustomResourceDefinition", "", &name)).await?;
        Ok(if crd.is_some() { Fate::Unserved } else { Fate::Gone })
    }

    async fn dispose_at(&self, task: &Task, target: &Target, uid: Option<&str>) -> Result<Fate, ApiError> {
        let _lock = self.lock(&target.id).await;
        let Some(live) = self.api.get(target).await? else { return Ok(Fate::Gone) };
        if !self.owner(task).made(&target.id, uid, &live) {
            Ok(Fate::Gone)
        } else if target.id.is_foundation() {
            Ok(Fate::Kept("deleting it would delete other objects".into()))
        } else if let Some(reason) = fleet::is_vital(task, &target.id, &live) {
            Ok(Fate::Kept(reason.into()))
        } else {
            self.delete(target, &live).await
        }
    }

    /// Deletes exactly this object, unless it asks to be kept.
    pub(super) async fn delete(&self, target: &Target, live: &Value) -> Result<Fate, ApiError> {
        if live.is_terminating() {
            return Ok(terminating(live));
        }
        if let Some(reason) = live.annotation(SUSPEND) {
            return Ok(Fate::Suspended(reason.into()));
        }
        if let Some(annotation) = directives::keeper(live) {
            return Ok(Fate::Kept(format!("its annotation {annotation} says so")));
        }
        self.destroy(target, live).await
    }

    pub(super) async fn destroy(&self, target: &Target, live: &Value) -> Result<Fate, ApiError> {
        match self.api.delete(target, live.uid()).await {
            Ok(answer) if answer.text("/kind") == "Status" && answer.text("/status") == "Success" => Ok(Fate::Gone),
            Err(error) if error.is_absent() => Ok(Fate::Gone),
            Err(error) => Err(error),
            Ok(_) => {
                let remains = self.api.get(target).await?.filter(|now| now.uid() == live.uid());
                Ok(remains.as_ref().map_or(Fate::Gone, terminating))
            }
        }
    }
}

/// Records an object's fate, and says whether the inventory may forget it.
pub(super) fn settle(
    target: &Target,
    fate: Result<Fate, ApiError>,
    inventory: &mut Inventory,
    outcome: &mut Outcome,
) -> bool {
    let health = match fate {
        Ok(Fate::Gone) => return true,
        Ok(Fate::Kept(reason)) => {
            inventory.kept.push(format!("{} is kept: {reason}", target.id));
            inventory.shelters.extend(Some(target.id.namespace.clone()).filter(|name| !name.is_empty()));
            return true;
        }
        Ok(Fate::Terminating(finalizers)) if finalizers.is_empty() => Health::progressing("is being deleted"),
        Ok(Fate::Terminating(finalizers)) => {
            Health::progressing(format!("is being deleted; it waits for {finalizers}"))
        }
        Ok(Fate::Suspended(reason)) => Observed::suspended(target, &reason).health,
        Ok(Fate::Unserved) => Health::failed("cannot be deleted while its CRD serves no version"),
        Err(error) => Health::failed(format!("cannot be deleted: {}", outcome.scrubber.describe(&target.id, &error))),
    };
    outcome.objects.push(Observed::troubled(target, health));
    outcome.unfinished = true;
    false
}

fn terminating(live: &Value) -> Fate {
    Fate::Terminating(live.finalizers().collect::<Vec<_>>().join(", "))
}

fn is_custom(id: &ObjectId) -> bool {
    id.group.contains('.') && !id.group.ends_with(".k8s.io")
}
