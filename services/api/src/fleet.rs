//! The fleet as a table of services by clusters, whose size does not grow with the number of clusters.

mod columns;
mod index;
mod tally;

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Query, State},
    http::StatusCode,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tender_proto::{
    ids::ResourceKey,
    kinds::Kind,
    rollout::Progress,
    status::{self, PlacementState, ProblemGroup, ServiceStatus},
    subjects,
};
use tender_store::Stored;

pub use self::{
    columns::{Column, Member},
    index::Index,
    tally::{Cell, Health},
};
use crate::{Api, Shared, Visitor, error::Error};

const MOST_ROWS: usize = 100;
const LISTED_OFFLINE: usize = 12;
const LISTED_OWNERS: usize = 5;
const LISTED_PROBLEMS: usize = 3;

/// Every filter that is set must match.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FleetQuery {
    /// Terms with commas between them: `KEY=VALUE`, `KEY!=VALUE`, `KEY` for any value, or `!KEY` for none.
    pub tags: String,
    /// A part of a cluster's handle.
    pub search: String,
    /// The first handle of a range.
    pub from: String,
    /// The last handle of a range.
    pub to: String,
    /// A part of a service's name.
    pub service: String,
    /// The tag whose values are the columns, if it is among the answer's `groupings`.
    pub by: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetMap {
    /// One for each cluster while there are few. Else one for each value of a tag, or for each range of handles.
    pub columns: Vec<Column>,
    pub grouped_by: Option<String>,
    /// The tags that divide these clusters into a few groups.
    pub groupings: Vec<String>,
    /// The first few clusters that have no working worker.
    pub offline: Vec<String>,
    /// By name. Of more than 100, those in trouble are kept.
    pub rows: Vec<FleetRow>,
    pub more_rows: usize,
}

/// One service name. All but `cells` is about the whole fleet, whatever the filters.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FleetRow {
    pub service: String,
    /// The first few resources that claim the name.
    pub owners: Vec<ResourceKey>,
    /// If only one resource claims it. Its waves are left out.
    pub rollout: Option<Progress>,
    pub errors: Vec<String>,
    pub problems: Vec<ProblemGroup>,
    /// One for each column.
    pub cells: Vec<Cell>,
}

/// A service's resource that the visitor may see.
pub struct Claim {
    pub owner: ResourceKey,
    stored: Option<Arc<Stored<status::State>>>,
}

impl Claim {
    pub fn status(&self) -> Option<&ServiceStatus> {
        if let status::State::Service(status) = &self.stored.as_ref()?.value { Some(status) } else { None }
    }
}

pub async fn map(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Query(query): Query<FleetQuery>,
) -> Result<Json<FleetMap>, Error> {
    tokio::try_join!(api.resources.catch_up(), api.state.catch_up(), api.load_fleet())?;
    let map = tokio::task::spawn_blocking(move || api.fleet_map(&visitor, &query)).await;
    map.map(Json).map_err(|error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot map: {error}")))
}

impl Api {
    /// By the name that the service has on clusters.
    pub fn claims(&self, visitor: &Visitor) -> BTreeMap<String, Vec<Claim>> {
        let (directory, mut claims) = (self.directory(), BTreeMap::<_, Vec<_>>::new());
        let services = Kind::ALL.into_iter().filter(|kind| kind.is_service()).flat_map(|kind| self.live_of_kind(kind));
        for found in services.filter(|found| directory.shows(visitor, &found.value)) {
            let resource = &found.value;
            let Some(name) = self.service_name(resource) else { continue };
            let is_own = |state: &status::State| matches!(state, status::State::Service(it) if it.uid == resource.uid);
            let stored = self.state.get(&subjects::service_status(&name, &resource.key));
            let stored = stored.filter(|stored| is_own(&stored.value));
            claims.entry(name).or_default().push(Claim { owner: resource.key.clone(), stored });
        }
        claims
    }

    fn fleet_map(&self, visitor: &Visitor, query: &FleetQuery) -> FleetMap {
        let claims = self.claims(visitor);
        let layout = columns::lay_out(self.members(visitor, &claims), query);
        let named = claims.iter().filter(|(name, _)| name.contains(&query.service));
        let mut rows: Vec<_> =
            named.map(|(name, claims)| row(name, claims, self.fleet.cells(name, claims, &layout))).collect();
        if query.tags.len() + query.search.len() + query.from.len() + query.to.len() > 0 {
            rows.retain(|row| row.cells.iter().any(|cell| !cell.health.is_empty()));
        }
        rows.sort_by_cached_key(|row| {
            (row.errors.is_empty(), row.cells.iter().filter_map(|cell| cell.worst()).min().unwrap_or(Health::Waiting))
        });
        let more_rows = rows.len().saturating_sub(MOST_ROWS);
        rows.truncate(MOST_ROWS);
        rows.sort_by(|one, other| one.service.cmp(&other.service));
        let columns::Layout { columns, grouped_by, groupings, mut offline, .. } = layout;
        offline.truncate(LISTED_OFFLINE);
        FleetMap { columns, grouped_by, groupings, offline, rows, more_rows }
    }
}

fn row(service: &str, claims: &[Claim], cells: Vec<Cell>) -> FleetRow {
    let statuses = || claims.iter().filter_map(Claim::status);
    let failures = statuses().flat_map(|status| &status.problems).filter(|it| it.state == PlacementState::Failed);
    let sole = statuses().next().filter(|_| claims.len() == 1);
    FleetRow {
        service: service.into(),
        owners: claims.iter().take(LISTED_OWNERS).map(|claim| claim.owner.clone()).collect(),
        rollout: sole.map(|status| Progress { waves: Vec::new(), ..status.rollout.clone() }),
        errors: statuses().flat_map(|status| &status.errors).take(LISTED_PROBLEMS).cloned().collect(),
        problems: failures.take(LISTED_PROBLEMS).cloned().collect(),
        cells,
    }
}
