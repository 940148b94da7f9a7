//! How a claimant stands on each cluster. Clusters that stand alike are grouped, so that a status and a rollout's
//! counts cost no look at the whole fleet.

use std::collections::{BTreeMap, BTreeSet};

use tender_proto::status::{PlacementState, PlacementStatus};

#[derive(PartialEq)]
pub struct Standing {
    pub status: PlacementStatus,
    pub warnings: Vec<String>,
    /// The cluster takes part in the claimant's rollouts: it is selected, and not only observed.
    pub rolls: bool,
    /// Its task has the bundle that is wanted there.
    pub current: bool,
    /// It is no longer selected, and its removal is yet to be written.
    pub leaves: bool,
    pub given: Given,
}

/// What a rollout needs to know of the cluster's stored task.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Given {
    /// Of the claimant's task, if it has one to apply here.
    pub rollout: Option<u64>,
    pub health: PlacementState,
    /// It has no such task, and no worker has said hello.
    pub unmet: bool,
}

/// What the clusters of one group have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Footing {
    pub state: PlacementState,
    pub explained: bool,
    pub warned: bool,
    pub rolls: bool,
    pub current: bool,
    pub leaves: bool,
    pub given: Given,
}

impl Standing {
    pub fn footing(&self) -> Footing {
        let Self { ref status, rolls, current, leaves, given, .. } = *self;
        let (explained, warned) = (status.message.is_some(), !self.warnings.is_empty());
        Footing { state: status.state, explained, warned, rolls, current, leaves, given }
    }
}

#[derive(Default)]
pub struct Standings {
    /// Boxed, since a tree's nodes are half empty.
    by_handle: BTreeMap<String, Box<Standing>>,
    /// None is empty.
    groups: BTreeMap<Footing, BTreeSet<String>>,
}

impl Standings {
    pub fn get(&self, handle: &str) -> Option<&Standing> {
        self.by_handle.get(handle).map(Box::as_ref)
    }

    pub fn is_empty(&self) -> bool {
        self.by_handle.is_empty()
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.by_handle.keys()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Standing)> {
        self.by_handle.iter().map(|(handle, standing)| (handle, &**standing))
    }

    pub fn groups(&self) -> impl Iterator<Item = (&Footing, &BTreeSet<String>)> {
        self.groups.iter()
    }

    pub fn count(&self, test: impl Fn(&Footing) -> bool) -> usize {
        self.groups().filter(|(footing, _)| test(footing)).map(|(_, handles)| handles.len()).sum()
    }

    /// In the order of their handles.
    pub fn first(&self, limit: usize, test: impl Fn(&Footing) -> bool) -> impl Iterator<Item = &Standing> {
        let groups = self.groups().filter(|(footing, _)| test(footing));
        let mut handles: Vec<_> = groups.flat_map(|(_, handles)| handles.iter().take(limit)).collect();
        handles.sort();
        handles.into_iter().take(limit).filter_map(|handle| self.get(handle))
    }

    pub fn insert(&mut self, standing: Standing) {
        let (handle, footing) = (standing.status.cluster.clone(), standing.footing());
        let old = self.by_handle.insert(handle.clone(), Box::new(standing));
        old.iter().for_each(|old| self.ungroup(old));
        self.groups.entry(footing).or_default().insert(handle);
    }

    pub fn remove(&mut self, handle: &str) -> Option<Standing> {
        let old = self.by_handle.remove(handle)?;
        self.ungroup(&old);
        Some(*old)
    }

    fn ungroup(&mut self, standing: &Standing) {
        let footing = standing.footing();
        if let Some(group) = self.groups.get_mut(&footing)
            && group.remove(&standing.status.cluster)
            && group.is_empty()
        {
            self.groups.remove(&footing);
        }
    }
}
