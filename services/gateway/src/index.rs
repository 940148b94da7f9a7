//! Each cluster's tasks and open runs, and the brakes, kept from watches so that a heartbeat reads nothing.
//!
//! It may lag. That costs only time, since tasks carry revisions and a claim is a compare-and-set.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::{Mutex, PoisonError},
};

use bytes::Bytes;
use tender_bus::Stream;
use tender_proto::{
    brake::Brake,
    ids::RunId,
    kinds::Kind,
    resource::Resource,
    run::{Phase, Run},
    status::State,
    subjects,
    task::Task,
};
use tender_store::{Error, Store};
use tokio::sync::watch;

/// Far above what parking and every state write of a large run need. It only stops a runner from filling NATS.
const MAX_UPLOAD_BYTES: u64 = 32 << 30;

#[derive(Default)]
pub struct ClusterIndex {
    /// Boxed, since a tree's nodes are half empty.
    pub tasks: BTreeMap<String, Box<Task>>,
    pub runs: BTreeMap<RunId, Run>,
    /// The bytes that each open run has stored through this gateway.
    uploaded: BTreeMap<RunId, u64>,
}

#[derive(Default)]
pub struct Index {
    clusters: Mutex<HashMap<String, ClusterIndex>>,
    /// By their Suspension's subject.
    brakes: Mutex<BTreeMap<String, Brake>>,
    /// Whether the tasks, the runs and the brakes have each been read to their end once.
    loaded: watch::Sender<(bool, bool, bool)>,
}

impl Index {
    pub fn with<T>(&self, cluster: &str, read: impl FnOnce(&mut ClusterIndex) -> T) -> T {
        read(self.clusters.lock().unwrap_or_else(PoisonError::into_inner).entry(cluster.into()).or_default())
    }

    /// Whether the run may store this many more bytes.
    pub fn charge(&self, cluster: &str, run: &RunId, bytes: usize) -> bool {
        self.with(cluster, |index| {
            let uploaded = index.uploaded.entry(run.clone()).or_default();
            *uploaded += bytes as u64;
            *uploaded <= MAX_UPLOAD_BYTES
        })
    }

    pub fn brakes(&self, cluster: &str) -> Vec<Brake> {
        let (brakes, now) = (self.brakes.lock().unwrap_or_else(PoisonError::into_inner), jiff::Timestamp::now());
        brakes.values().filter(|brake| brake.concerns(cluster, now)).cloned().collect()
    }

    /// A plan-only run changes nothing, so no brake stops it.
    pub fn is_suspended(&self, run: &Run) -> bool {
        let (brakes, now) = (self.brakes.lock().unwrap_or_else(PoisonError::into_inner), jiff::Timestamp::now());
        !run.is_plan_only() && brakes.values().any(|brake| brake.stops_run(run, now))
    }

    /// Gives the clusters that the old or the new brake concerns.
    fn set_brake(&self, subject: String, new: Option<Brake>) -> Vec<String> {
        let old = {
            let mut brakes = self.brakes.lock().unwrap_or_else(PoisonError::into_inner);
            match new.clone() {
                Some(brake) => brakes.insert(subject, brake),
                None => brakes.remove(&subject),
            }
        };
        let concerned =
            |cluster: &&String| old.iter().chain(&new).any(|brake| brake.concerns(cluster, jiff::Timestamp::MIN));
        self.clusters.lock().unwrap_or_else(PoisonError::into_inner).keys().filter(concerned).cloned().collect()
    }

    pub async fn loaded(&self) {
        let _ = self.loaded.subscribe().wait_for(|loaded| *loaded == (true, true, true)).await;
    }

    pub async fn follow(&self, store: &Store) -> Result<Infallible, Error> {
        let mut tasks = store.bus().watch(Stream::Tasks, subjects::TASKS, 0);
        let mut runs = store.bus().watch(Stream::State, subjects::RUNS, 0);
        let mut brakes = store.bus().watch(Stream::Resources, &(subjects::resources_of(Kind::Suspension) + ">"), 0);
        loop {
            tokio::select! {
                batch = brakes.next() => {
                    for entry in batch.entries {
                        let brake = Brake::of(&store.open_record::<Resource>(&entry)?.value);
                        for cluster in self.set_brake(entry.subject, brake).into_iter().filter(|_| self.loaded.borrow().2) {
                            // The next heartbeat makes up for a lost notice.
                            let _ = store.bus().publish(&subjects::brake_notice(&cluster), Bytes::new(), None).await;
                        }
                    }
                    self.loaded.send_modify(|loaded| loaded.2 |= batch.caught_up);
                }
                batch = tasks.next() => {
                    for entry in batch.entries {
                        let task: Box<Task> = tender_store::decode(&entry.subject, &entry.payload)?;
                        self.with(&task.cluster.clone(), |cluster| cluster.tasks.insert(task.service.clone(), task));
                    }
                    self.loaded.send_modify(|loaded| loaded.0 |= batch.caught_up);
                }
                batch = runs.next() => {
                    for entry in batch.entries {
                        if let State::Run(run) = store.open_record(&entry)?.value {
                            self.observe(store, *run).await?;
                        }
                    }
                    self.loaded.send_modify(|loaded| loaded.1 |= batch.caught_up);
                }
            }
        }
    }

    /// Each gateway announces a change after its own index has it, so whichever gateway is asked last knows of it.
    async fn observe(&self, store: &Store, run: Run) -> Result<(), Error> {
        let Some(cluster) = run.cluster() else { return Ok(()) };
        let before = self.with(cluster, |index| match run.phase.is_final() {
            true => {
                index.uploaded.remove(&run.id);
                index.runs.remove(&run.id)
            }
            false => index.runs.insert(run.id.clone(), run.clone()),
        });
        let concerns_runner = |before: &Run| {
            run.phase.is_final()
                || before.cancelled_by != run.cancelled_by
                || (&before.gate, before.turn) != (&run.gate, run.turn)
        };
        let reached_gate = run.phase.is_at_gate() && before.as_ref().is_some_and(|old| old.phase != run.phase);
        let (subject, payload) = if run.phase == Phase::Pending || reached_gate {
            (subjects::run_notice(cluster, &run.id), tender_store::encode("a run's notice", &run.id)?)
        } else if before.as_ref().is_some_and(concerns_runner) {
            (subjects::gate(cluster, &run.id), Bytes::new())
        } else {
            return Ok(());
        };
        // Heartbeats and pulses make up for a lost notice.
        let _ = store.bus().publish(&subject, payload, Some(&run.trace)).await;
        Ok(())
    }
}
