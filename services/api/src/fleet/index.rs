//! The gist of every task, report and heartbeat. A service's own status names only a few of its clusters.

use std::{
    cell::LazyCell,
    collections::{HashMap, HashSet, VecDeque},
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use axum::http::StatusCode;
use futures::future::join3;
use serde::de::DeserializeOwned;
use tender_bus::{Bus, Stream};
use tender_proto::{
    ids::{ResourceKey, Revision},
    status::Presence,
    task::{Action, Report, ServiceState, Task},
};
use tokio::sync::watch;

use super::{
    Cell, Claim,
    columns::{Layout, MOST_SINGLE},
    tally::Counter,
};
use crate::{Api, error::Error};

const STREAMS: usize = 3;
const LOAD_TIMEOUT: Duration = Duration::from_secs(30);
/// For each service. Viewers who see the same clusters and resources share one.
const KEPT_TALLIES: usize = 16;

#[derive(Default)]
pub struct Index {
    services: Mutex<HashMap<String, Service>>,
    presences: Mutex<HashMap<String, Presence>>,
    started: OnceLock<()>,
    /// How many streams have been read to their end. It is also sent for each batch of tasks or reports.
    loaded: watch::Sender<usize>,
}

#[derive(Default)]
struct Service {
    placements: HashMap<String, Placement>,
    owners: HashSet<Arc<ResourceKey>>,
    sources: HashSet<Arc<String>>,
    /// Emptied by any change of a placement. The one that was used last is first.
    tallies: VecDeque<Kept>,
}

struct Kept {
    question: blake3::Hash,
    online: Vec<Cell>,
    /// The last answer, with the digest of the clusters that were offline.
    corrected: Option<(blake3::Hash, Vec<Cell>)>,
}

#[derive(Default)]
pub struct Placement {
    pub task: Option<(Arc<ResourceKey>, Revision, Action)>,
    pub report: Option<(Revision, ServiceState)>,
    /// Of the last revision that was applied whole.
    pub source: Option<Arc<String>>,
}

impl Api {
    /// The index is filled from the first call on, so a replica that nobody asks spends no memory on it.
    pub async fn load_fleet(self: &Arc<Self>) -> Result<(), Error> {
        self.fleet.started.get_or_init(|| {
            let api = self.clone();
            tokio::spawn(async move { api.closing.run_until_cancelled(api.fleet.follow(api.store.bus())).await });
        });
        let mut loaded = self.fleet.changes();
        let waited = tokio::time::timeout(LOAD_TIMEOUT, loaded.wait_for(|streams| *streams == STREAMS)).await.map(drop);
        waited.map_err(|_| Error::new(StatusCode::SERVICE_UNAVAILABLE, "the API is still reading the fleet; try again"))
    }
}

impl Index {
    pub fn changes(&self) -> watch::Receiver<usize> {
        self.loaded.subscribe()
    }

    pub fn presence(&self, cluster: &str) -> Option<Presence> {
        lock(&self.presences).get(cluster).cloned()
    }

    /// The clusters whose task for the service is this resource's.
    pub fn clusters_of(&self, service: &str, owner: &ResourceKey) -> Vec<String> {
        let services = lock(&self.services);
        let placements = services.get(service).into_iter().flat_map(|service| &service.placements);
        let owned = placements.filter(|(_, placement)| placement.task.as_ref().is_some_and(|task| *task.0 == *owner));
        owned.map(|(handle, _)| handle.clone()).collect()
    }

    /// Counts again only if the service has changed since anybody asked the same.
    pub(super) fn cells(&self, service: &str, claims: &[Claim], layout: &Layout) -> Vec<Cell> {
        let mut question = blake3::Hasher::new_keyed(layout.digest.as_bytes());
        for stored in claims.iter().filter_map(|claim| claim.stored.as_ref()) {
            question.update(&stored.version.sequence.to_le_bytes());
        }
        let mut services = lock(&self.services);
        let Service { placements, tallies, .. } = services.entry(service.into()).or_default();
        let (question, counter) = (question.finalize(), LazyCell::new(|| Counter::new(placements, claims)));
        // So few are soon counted, and every cluster's page would push out a tally that is worth keeping.
        if layout.places.len() <= MOST_SINGLE {
            return counter.with_offline(counter.count(layout), layout);
        }
        let known = tallies.iter().position(|kept| kept.question == question).and_then(|at| tallies.remove(at));
        let Kept { online, corrected, .. } =
            known.unwrap_or_else(|| Kept { question, online: counter.count(layout), corrected: None });
        let cells = match corrected {
            Some((offline, cells)) if offline == layout.offline_digest => cells,
            _ => counter.with_offline(online.clone(), layout),
        };
        tallies.truncate(KEPT_TALLIES - 1);
        tallies.push_front(Kept { question, online, corrected: Some((layout.offline_digest, cells.clone())) });
        cells
    }

    async fn follow(&self, bus: &Bus) {
        let hear = |presence: Presence| drop(lock(&self.presences).insert(presence.cluster.clone(), presence));
        join3(
            self.read(bus, Stream::Tasks, |task| self.take_task(task)),
            self.read(bus, Stream::Reports, |report| self.take_report(report)),
            self.read(bus, Stream::Presence, hear),
        )
        .await;
    }

    async fn read<T: DeserializeOwned>(&self, bus: &Bus, stream: Stream, take: impl Fn(T)) {
        let (mut watch, mut is_loaded) = (bus.watch(stream, stream.subjects(), 0), false);
        loop {
            let batch = watch.next().await;
            for entry in &batch.entries {
                match tender_store::decode(&entry.subject, &entry.payload) {
                    Ok(value) => take(value),
                    Err(error) => tracing::warn!("left off the fleet's map: {}", tender_bus::explain(&error)),
                }
            }
            let has_loaded = batch.caught_up && !std::mem::replace(&mut is_loaded, true);
            // Heartbeats never stop, and seldom change anything.
            if has_loaded || !matches!(stream, Stream::Presence) {
                self.loaded.send_modify(|streams| *streams += usize::from(has_loaded));
            }
        }
    }

    fn take_task(&self, Task { cluster, service, owner, revision, action, .. }: Task) {
        let mut services = lock(&self.services);
        let service = services.entry(service).or_default();
        service.tallies.clear();
        service.placements.entry(cluster).or_default().task =
            Some((intern(&mut service.owners, owner), revision, action));
    }

    fn take_report(&self, Report { cluster, service, revision, state, applied, .. }: Report) {
        let mut services = lock(&self.services);
        let service = services.entry(service).or_default();
        let placement = service.placements.entry(cluster).or_default();
        if placement.report.is_none_or(|(known, _)| known <= revision) {
            placement.report = Some((revision, state));
            placement.source = applied.map(|applied| intern(&mut service.sources, applied.source));
            service.tallies.clear();
        }
    }
}

/// Thousands of clusters have the same few values.
fn intern<T: Eq + Hash>(pool: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    if let Some(known) = pool.get(&value) {
        return known.clone();
    }
    if pool.len() == pool.capacity() {
        pool.retain(|known| Arc::strong_count(known) > 1);
    }
    let value = Arc::new(value);
    pool.insert(value.clone());
    value
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
