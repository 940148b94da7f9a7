//! One service's row of the map.

use std::collections::{BTreeMap, HashMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tender_proto::{
    ids::ResourceKey,
    status::PlacementState,
    task::{Action, ServiceState},
};

use super::{Claim, columns::Layout, index::Placement};

/// In order of how much attention each needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum Health {
    Failed,
    /// The cluster has no working worker, so its last report may be out of date.
    Offline,
    Waiting,
    Progressing,
    Suspended,
    Differs,
    Healthy,
}

/// One service on the clusters of one column.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Cell {
    pub health: BTreeMap<Health, u32>,
    /// How many have applied each commit or chart version.
    pub sources: BTreeMap<String, u32>,
    /// If the column is one cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<ResourceKey>,
}

impl Cell {
    pub fn worst(&self) -> Option<Health> {
        self.health.keys().next().copied()
    }
}

impl From<PlacementState> for Health {
    fn from(state: PlacementState) -> Self {
        use PlacementState::*;
        match state {
            Failed => Health::Failed,
            Held | PendingApproval | Waiting | Queued => Health::Waiting,
            Removing | Rendering | Planning | Applying => Health::Progressing,
            Suspended => Health::Suspended,
            Differs => Health::Differs,
            Matches | Healthy => Health::Healthy,
        }
    }
}

impl Placement {
    /// By its worker's word.
    fn health(&self) -> Option<(&ResourceKey, Health)> {
        let (owner, wanted, action) = self.task.as_ref()?;
        let health = match self.report.filter(|(revision, _)| revision == wanted).map(|(_, state)| state) {
            _ if *action == Action::Done => return None,
            Some(ServiceState::Removed) => return None,
            Some(ServiceState::Healthy | ServiceState::Matches) => Health::Healthy,
            Some(ServiceState::Failed) => Health::Failed,
            Some(ServiceState::Suspended) => Health::Suspended,
            Some(ServiceState::Differs) => Health::Differs,
            Some(ServiceState::Progressing) | None => Health::Progressing,
        };
        Some((owner, health))
    }
}

/// What is known of one service, from its workers and from the scheduler.
pub struct Counter<'a> {
    placements: &'a HashMap<String, Placement>,
    shown: HashSet<&'a ResourceKey>,
    verdicts: HashMap<&'a String, (PlacementState, &'a ResourceKey)>,
}

impl<'a> Counter<'a> {
    pub fn new(placements: &'a HashMap<String, Placement>, claims: &'a [Claim]) -> Self {
        let statuses = || claims.iter().filter_map(Claim::status);
        let mut verdicts = HashMap::new();
        for (status, listed) in statuses().flat_map(|status| status.clusters.iter().map(move |it| (status, it))) {
            let verdict = verdicts.entry(&listed.cluster).or_insert((listed.state, &status.owner));
            *verdict = (*verdict).min((listed.state, &status.owner));
        }
        Self { placements, shown: statuses().map(|status| &status.owner).collect(), verdicts }
    }

    /// The owner, the health and the applied source on one cluster. The scheduler's verdict counts where a status lists
    /// the cluster, since only that knows of a render that failed.
    fn standing(&self, handle: &String) -> Option<(&ResourceKey, Health, Option<&String>)> {
        let placement = self.placements.get(handle);
        let reported = placement.and_then(Placement::health).filter(|(owner, _)| self.shown.contains(owner));
        let (owner, health) = match (self.verdicts.get(handle), reported) {
            // A change that waits its turn leaves the cluster as well as it was.
            (None | Some((PlacementState::Queued, _)), Some(reported)) => reported,
            (Some(&(state, owner)), _) => (owner, state.into()),
            (None, None) => return None,
        };
        Some((owner, health, reported.and(placement).and_then(|placement| placement.source.as_deref())))
    }

    /// As if every cluster were online.
    pub fn count(&self, layout: &Layout) -> Vec<Cell> {
        let unplaced = self.verdicts.keys().copied().filter(|handle| !self.placements.contains_key(*handle));
        let handles: Vec<_> = match layout.places.len() < self.placements.len() {
            true => layout.places.keys().collect(),
            false => self.placements.keys().chain(unplaced).collect(),
        };
        let mut cells = vec![Cell::default(); layout.columns.len()];
        for handle in handles {
            let Some(&column) = layout.places.get(handle) else { continue };
            let Some((owner, health, source)) = self.standing(handle) else { continue };
            let cell = &mut cells[column];
            *cell.health.entry(health).or_default() += 1;
            if let Some(source) = source {
                *cell.sources.entry(source.clone()).or_default() += 1;
            }
            cell.owner = layout.columns[column].cluster.as_ref().map(|_| owner.clone());
        }
        cells
    }

    /// Corrects a count, and looks only at the clusters that are offline.
    pub fn with_offline(&self, mut cells: Vec<Cell>, layout: &Layout) -> Vec<Cell> {
        for handle in &layout.offline {
            let Some((&column, (_, health, _))) = layout.places.get(handle).zip(self.standing(handle)) else {
                continue;
            };
            let counts = &mut cells[column].health;
            counts.entry(health).and_modify(|count| *count = count.saturating_sub(1));
            *counts.entry(health.min(Health::Offline)).or_default() += 1;
        }
        cells.iter_mut().for_each(|cell| cell.health.retain(|_, count| *count > 0));
        cells
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use tender_proto::{ids::Revision, kinds::Kind, status::State};
    use tender_store::{Stored, Version};

    use super::*;
    use crate::fleet::{FleetQuery, Member, columns::lay_out};

    #[test]
    fn a_verdict_outranks_a_report_and_another_projects_namesake_is_left_out() {
        let [ours, theirs] = ["shop", "bank"].map(|namespace| ResourceKey::new(Kind::GlobalService, namespace, "web"));
        let placed = |owner: &ResourceKey, counter| Placement {
            task: Some((Arc::new(owner.clone()), Revision { epoch: 0, counter }, Action::Apply)),
            report: Some((Revision::default(), ServiceState::Healthy)),
            source: Some(Arc::new(owner.namespace.clone())),
        };
        let placements = [("a", &ours, 0), ("b", &ours, 1), ("c", &ours, 0), ("d", &ours, 0), ("e", &theirs, 0)];
        let placements = placements.map(|(handle, owner, counter)| (handle.into(), placed(owner, counter))).into();
        let listed = [("c", "Failed"), ("d", "Queued"), ("f", "Queued")];
        let status = json!({
            "service": "web", "owner": ours, "uid": "", "observed_generation": 1, "snapshots": {}, "waiting": [],
            "errors": [], "warnings": [], "counts": {}, "problems": [],
            "clusters": listed.map(|(cluster, state)| json!({"cluster": cluster, "state": state})),
        });
        let value = State::Service(serde_json::from_value(status).unwrap());
        let claim = Claim { owner: ours, stored: Some(Arc::new(Stored { value, version: Version::default() })) };
        let layout = |offline: &str| {
            let member =
                |handle: char| Member { handle: handle.into(), offline: offline.contains(handle), ..Member::default() };
            lay_out("abcdef".chars().map(member).collect(), &FleetQuery::default())
        };
        let counter = Counter::new(&placements, std::slice::from_ref(&claim));
        let cells = counter.count(&layout(""));
        use Health::*;
        let found: Vec<_> = cells.iter().map(Cell::worst).collect();
        assert_eq!(found, [Some(Healthy), Some(Progressing), Some(Failed), Some(Healthy), None, Some(Waiting)]);
        assert!(cells.iter().all(|cell| !cell.sources.contains_key("bank")));

        assert_eq!(layout("ace").digest, layout("").digest);
        let cells = counter.with_offline(cells, &layout("ace"));
        let found = [0, 2, 3, 4].map(|at| Vec::from_iter(cells[at].health.clone()));
        assert_eq!(found, [vec![(Offline, 1)], vec![(Failed, 1)], vec![(Healthy, 1)], vec![]]);
    }
}
