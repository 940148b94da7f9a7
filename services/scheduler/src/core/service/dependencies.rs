//! The order among the services of one cluster. Every scheduler knows all tasks and reports, whoever holds them.

use std::collections::{BTreeMap, BTreeSet};

use tender_proto::{ids::ResourceKey, resource::Resource, status::PlacementState, task::Task};

use super::{
    Service,
    intent::Intent,
    placement::{Placement, Verdict, awaiting, because},
};
use crate::core::{
    catalog::{Catalog, Cluster, Entry, Need},
    references::References,
};

/// The other services, as one placement sees them.
pub struct Neighbours<'a> {
    pub catalog: &'a Catalog,
    pub services: &'a BTreeMap<String, Service>,
    /// The names that have ever had a task on the cluster.
    pub names: Option<&'a BTreeSet<String>>,
}

impl<'a> Neighbours<'a> {
    pub(super) fn placement(&self, service: &str, cluster: &str) -> Option<&'a Placement> {
        self.services.get(service)?.placements.get(cluster).map(Box::as_ref)
    }

    /// Why a new revision must wait: a service that it depends on is here, and is out of the owner's reach.
    pub fn refuse_apply(
        &self,
        owner: &ResourceKey,
        dependencies: &[String],
        cluster: &str,
        needs: &mut BTreeSet<Need>,
    ) -> Option<Verdict> {
        let reach = self.catalog.entry(owner)?.resource.reach();
        dependencies.iter().find_map(|name| {
            let other = &self.placement(name, cluster)?.applied()?.owner;
            let refusal = reach.check(&self.catalog.entry(other)?.resource, format!("the service {name}")).err()?;
            needs.insert(Need::Resource(other.clone()));
            needs.insert(Need::Placement { service: name.clone(), cluster: cluster.into() });
            Some(awaiting(&refusal))
        })
    }

    /// Why a new revision must wait. `first` is whether nothing of the service is applied here yet.
    pub fn hold_apply(
        &self,
        service: &str,
        dependencies: &[String],
        cluster: &Cluster,
        first: bool,
        needs: &mut BTreeSet<Need>,
    ) -> Option<Verdict> {
        let (name, lack) = dependencies.iter().find_map(|name| {
            let placement = self.placement(name, cluster.handle).filter(|placement| placement.applied().is_some());
            let lack = match placement {
                None => "is not on this cluster",
                Some(placement) if placement.is_healthy() || (!first && placement.was_healthy()) => return None,
                Some(placement) if placement.applied().is_some_and(|task| task.observe) => "is only observed here",
                Some(_) => "is not healthy here yet",
            };
            Some((name, lack))
        })?;
        needs.insert(Need::Placement { service: name.clone(), cluster: cluster.handle.into() });
        Some(match self.cycle(service, cluster, needs) {
            Some(cycle) => {
                let message = format!("`dependencies` form a cycle: {}; take one of them out", cycle.join(" -> "));
                because(PlacementState::Failed, message)
            }
            None => because(PlacementState::Waiting, format!("waiting for the service {name}, which {lack}")),
        })
    }

    fn cycle(&self, service: &str, cluster: &Cluster, needs: &mut BTreeSet<Need>) -> Option<Vec<String>> {
        let links = &self.catalog.links;
        let anywhere = reach(service, |name| links.dependencies(name).map(|(next, _)| next.clone()).collect());
        needs.extend(anywhere.keys().cloned().map(Need::Service));
        // Thousands of resources may share a name, so they are looked through only if there can be a cycle at all.
        anywhere.get(service)?;
        let applies = |owner: &ResourceKey| {
            [owner].into_iter().chain(links.copies(owner)).any(|owner| self.selects(owner, cluster))
        };
        let here = reach(service, |name| {
            let edges = links.dependencies(name).filter(|(_, owners)| owners.iter().any(applies));
            edges.map(|(next, _)| next.clone()).collect()
        });
        let mut path = vec![service.to_owned(), here.get(service)?.clone()];
        while let Some(previous) = path.last().filter(|last| *last != service).and_then(|last| here.get(last)) {
            path.push(previous.clone());
        }
        path.reverse();
        Some(path)
    }

    fn selects(&self, owner: &ResourceKey, cluster: &Cluster) -> bool {
        let read =
            |entry: &Entry| Intent::read(entry, self.catalog, &mut References::new(self.catalog, &entry.resource));
        let intent = self.catalog.entry(owner).and_then(read);
        intent.is_some_and(|intent| intent.selector.selects(cluster) == Some(true))
    }

    /// Why a removal must wait. Services that depend on each other have no order, and do not hold each other.
    /// Nor does a service hold one that it may not use.
    pub fn hold_removal(
        &self,
        Task { service, owner, cluster, .. }: &Task,
        dependencies: &[String],
        needs: &mut BTreeSet<Need>,
    ) -> Option<Verdict> {
        let declared = |name: &str| -> Vec<String> {
            let owner = self.placement(name, cluster).and_then(Placement::occupant);
            owner.into_iter().flat_map(|owner| self.catalog.dependencies(owner)).cloned().collect()
        };
        let beneath = reach(service, |name| if name == service { dependencies.to_vec() } else { declared(name) });
        let mut others = self.names.into_iter().flatten().filter(|name| !beneath.contains_key(*name));
        let may_use = |name: &str| {
            let dependant = self.placement(name, cluster).and_then(Placement::occupant);
            dependant.is_some_and(|dependant| self.catalog.relates(dependant, owner, Resource::may_use))
        };
        let dependant = others.find(|name| declared(name).contains(service) && may_use(name))?;
        needs.insert(Need::Resource(owner.clone()));
        for name in beneath.keys().chain([dependant]) {
            needs.insert(Need::Service(name.clone()));
            needs.insert(Need::Placement { service: name.clone(), cluster: cluster.into() });
        }
        Some(because(PlacementState::Waiting, format!("it stays while the service {dependant} depends on it here")))
    }
}

/// Every name that `start` leads to, each with the name that led to it.
fn reach(start: &str, next: impl Fn(&str) -> Vec<String>) -> BTreeMap<String, String> {
    let (mut found, mut open) = (BTreeMap::new(), vec![start.to_owned()]);
    while let Some(name) = open.pop() {
        for following in next(&name) {
            found.entry(following).or_insert_with_key(|following: &String| {
                open.push(following.clone());
                name.clone()
            });
        }
    }
    found
}
