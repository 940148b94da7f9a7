//! A count of what this scheduler's partitions hold, for metrics. It reads statuses, so it costs no services × clusters.

use std::collections::BTreeMap;

use tender_proto::{
    ids::{Partition, ResourceKey},
    rollout::Progress,
    run::Run,
    status::PlacementState,
};

use super::Core;

#[derive(Default)]
pub struct Census<'a> {
    pub partitions: usize,
    pub deployments: BTreeMap<PlacementState, u32>,
    pub rollouts: Vec<(&'a ResourceKey, &'a Progress)>,
    pub open_runs: Vec<&'a Run>,
}

impl Core {
    pub fn census(&self) -> Census<'_> {
        let mut census = Census { partitions: self.leases.len(), ..Census::default() };
        let is_live =
            |owner: &ResourceKey, uid: &str| self.catalog.live(owner).is_some_and(|it| it.resource.uid == uid);
        let services = self.services.iter().filter(|(name, _)| self.holds(Partition::of_service(name)).is_some());
        for status in services.flat_map(|(_, service)| service.statuses()) {
            let name = self.catalog.live(&status.owner).and_then(|entry| self.catalog.service_name(&entry.resource));
            if is_live(&status.owner, &status.uid) && name.as_ref() == Some(&status.service) {
                status.counts.iter().for_each(|(state, count)| *census.deployments.entry(*state).or_default() += count);
                census.rollouts.push((&status.owner, &status.rollout));
            }
        }
        let is_held = |key: &ResourceKey| self.holds(Partition::of_stack(key)).is_some();
        let statuses = self.global_stacks.values().filter_map(|global| global.stored_status());
        let statuses = statuses.filter(|status| is_held(&status.owner) && is_live(&status.owner, &status.uid));
        census.rollouts.extend(statuses.map(|status| (&status.owner, &status.rollout)));
        let stacks = self.stacks.iter().filter(|(key, _)| is_held(key));
        census.open_runs.extend(stacks.flat_map(|(_, stack)| stack.open_runs()));
        census
    }

    pub fn handles(&self) -> impl Iterator<Item = &String> {
        self.catalog.handles()
    }
}
