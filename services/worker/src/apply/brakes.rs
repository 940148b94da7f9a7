//! The brakes that are set in the cluster itself, and a service's health while any brake holds.

use std::sync::Arc;

use http::StatusCode;
use tender_proto::{
    marks::SUSPEND,
    task::{Bundle, Task},
};

use super::{
    Applier, Error, Outcome,
    health::Health,
    inventory::{Inventory, Ledger},
    outcome::Observed,
    scrub::Scrubber,
};
use crate::{
    kubernetes::{ApiError, Fields, Target, is_path_segment},
    pace::concurrently,
};

impl Applier {
    /// The objects whose annotation suspends the whole service. The inventory is the last.
    pub(super) fn brake_holders(&self, task: &Task, inventory: &Inventory, namespace: Option<&str>) -> Vec<Target> {
        let home = inventory.home.as_ref().map(|home| home.name.as_str());
        let namespaces = [Some(self.namespace.as_str()), home, namespace].into_iter().flatten();
        let mut holders: Vec<_> = namespaces.filter(|name| is_path_segment(name)).map(Target::namespace).collect();
        holders.dedup();
        holders.push(self.owner(task).inventory());
        holders
    }

    /// Always asks the server, so that a fix made right after annotating stays.
    pub(super) async fn read_brakes(&self, holders: &[Target]) -> Result<Option<String>, ApiError> {
        let answers = concurrently(holders.iter().map(|holder| self.api.get(holder)).collect()).await;
        for (holder, answer) in holders.iter().zip(answers) {
            let live = match answer {
                // A worker that is confined to namespaces cannot read them.
                Err(error) if error.is(StatusCode::FORBIDDEN) && holder.id.is_namespace() => None,
                live => live?,
            };
            if let Some(reason) = live.as_ref().and_then(|live| live.annotation(SUSPEND)) {
                return Ok(Some(describe(holder, reason)));
            }
        }
        Ok(None)
    }

    /// As [`Self::read_brakes`], when the inventory has only just been read.
    pub(super) async fn read_brakes_beside(
        &self,
        ledger: &Ledger,
        holders: &[Target],
    ) -> Result<Option<String>, ApiError> {
        let Some((inventory, namespaces)) = holders.split_last() else { return Ok(None) };
        Ok(self.read_brakes(namespaces).await?.or_else(|| Some(describe(inventory, ledger.brake()?))))
    }

    pub(super) async fn heed_brakes(&self, holders: &[Target]) -> Result<(), Error> {
        self.read_brakes(holders).await?.map_or(Ok(()), |reason| Err(Error::Braked(reason)))
    }

    /// Writes nothing, and reads the health of what the inventory lists.
    pub async fn stand_still(&self, task: &Task, bundle: Option<&Bundle>, reason: String) -> Result<Outcome, Error> {
        let inventory = self.open(task).await?.inventory;
        let brake_holders = self.brake_holders(task, &inventory, bundle.map(|bundle| bundle.namespace.as_str()));
        let entries = inventory.entries.iter().filter(|entry| !entry.wave.is_hook());
        let targets: Vec<_> = entries.map(|entry| &entry.target).collect();
        let follower = self.follow(&brake_holders, targets.iter().copied());
        // Read after following, so that a brake that has just been lifted is not missed.
        let annotated = self.read_brakes(&brake_holders).await?;
        let scrubber = bundle.map(|it| Scrubber::of(&it.objects).and(&it.sensitive)).unwrap_or_default();

        let read = |target, scrubber| async move {
            match self.api.get(target).await {
                Ok(Some(live)) => Observed::of(target, &live, scrubber),
                Ok(None) => Observed::absent(target, Health::progressing("is missing")),
                Err(error) => Observed::absent(target, Health::progressing(scrubber.describe(&target.id, &error))),
            }
        };
        let objects = concurrently(targets.into_iter().map(|target| read(target, &scrubber)).collect()).await;
        Ok(Outcome {
            objects,
            scrubber: Arc::new(scrubber),
            suspended: Some(reason),
            annotated,
            brake_holders,
            follower,
            applied: inventory.last_applied,
            ..Outcome::default()
        })
    }

    /// As [`Self::stand_still`], for a brake that was read from the cluster.
    pub(super) async fn obey(&self, task: &Task, bundle: Option<&Bundle>, reason: String) -> Result<Outcome, Error> {
        let mut outcome = self.stand_still(task, bundle, reason.clone()).await?;
        outcome.unfinished = outcome.annotated != Some(reason);
        Ok(outcome)
    }
}

fn describe(holder: &Target, reason: &str) -> String {
    format!("{} is annotated {SUSPEND}: {reason}", holder.id)
}
