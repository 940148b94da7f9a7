//! Clients that never rest. Each has a thread, and does one piece of work after another through any fault.

mod notes;
pub mod rollouts;
pub mod runs;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};
use tender_tests::{GitRepo, eventually};

pub use self::notes::note_names;
use super::api::{Api, PATIENCE};
use super::clusters::Server;
use super::history::{Fact, History};
use super::site::{HANDLES, Site};

pub const CLIENTS: [&str; 5] = ["notes", "versions", "passing", HANDLES[0], HANDLES[1]];
/// Between two tries, and between two pieces of work. It keeps the load light.
const PACE: Duration = Duration::from_millis(500);

pub struct Workload {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<Option<()>>>,
    _stacks: GitRepo,
    _services: Arc<GitRepo>,
}

#[derive(Default)]
struct Shared {
    /// For each client, how many pieces it has finished, and why its last try failed.
    standings: Mutex<BTreeMap<&'static str, (u32, String)>>,
    ending: AtomicBool,
    abandoned: AtomicBool,
}

/// What one client works with.
struct Desk {
    name: &'static str,
    api: Api,
    kubernetes: Arc<Server>,
    history: Arc<History>,
    shared: Arc<Shared>,
}

impl Workload {
    pub fn start(site: &Site) -> Self {
        let (services, stacks, api) = (Arc::new(rollouts::sources()), runs::sources(), site.patient_api());
        let cluster = |handle| resource("Cluster", handle, json!({"handle": handle, "tags": {"wave": handle}}));
        let manifests = [HANDLES.map(cluster).into(), rollouts::manifests(&services), runs::manifests(&stacks, site)];
        eventually("the first apply", || api.apply(&manifests.concat()));

        let shared = Arc::new(Shared::default());
        shared.standings.lock().unwrap().extend(CLIENTS.map(|name| (name, Default::default())));
        let start = |name| {
            let (api, services) = (Api::new(&site.client, &site.addresses, PATIENCE), services.clone());
            let (kubernetes, history) = (site.clusters.server.clone(), site.history.clone());
            let desk = Desk { name, api, kubernetes, history, shared: shared.clone() };
            thread::spawn(move || match name {
                "notes" => notes::write(&desk),
                "versions" => rollouts::roll_out(&desk, &services),
                "passing" => rollouts::come_and_go(&desk),
                _ => runs::run(&desk),
            })
        };
        Self { threads: CLIENTS.map(start).into(), shared, _stacks: stacks, _services: services }
    }

    /// Waits until each client has finished this many more pieces of work. With two, one was begun after this call.
    #[track_caller]
    pub fn await_progress(&self, pieces: u32, when: &str) {
        let before = self.shared.standings.lock().unwrap().clone();
        eventually(&format!("progress {when}"), || {
            let now = self.shared.standings.lock().unwrap().clone();
            let stuck: Vec<_> = now.iter().filter(|(name, (count, _))| *count < before[*name].0 + pieces).collect();
            if stuck.is_empty() { Ok(()) } else { Err(format!("{stuck:#?}")) }
        });
    }

    /// Lets each client finish what it has begun.
    pub fn finish(&mut self) {
        self.shared.ending.store(true, Ordering::Relaxed);
        eventually("the clients to finish", || match self.threads.iter().all(JoinHandle::is_finished) {
            true => Ok(()),
            false => Err(format!("{:#?}", self.shared.standings.lock().unwrap())),
        });
        self.threads.drain(..).for_each(|thread| thread.join().unwrap().unwrap());
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        self.shared.abandoned.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl Desk {
    /// Tries until it succeeds. `None` means that the test has failed, and the client should go.
    fn insist<T>(&self, mut attempt: impl FnMut() -> Result<T, String>) -> Option<T> {
        while !self.shared.abandoned.load(Ordering::Relaxed) {
            match attempt() {
                Ok(value) => return Some(value),
                Err(reason) => self.shared.standings.lock().unwrap().entry(self.name).or_default().1 = reason,
            }
            thread::sleep(PACE);
        }
        None
    }

    fn finished(&self) {
        self.history.record(Fact::Finished(self.name.into()));
        self.shared.standings.lock().unwrap().entry(self.name).or_default().0 += 1;
        thread::sleep(PACE);
    }

    fn is_ending(&self) -> bool {
        self.shared.ending.load(Ordering::Relaxed)
    }
}

fn resource(kind: &str, name: &str, spec: Value) -> Value {
    let group = if kind == "RolloutPolicy" { "fleet.tender.dev" } else { "deployments.plural.sh" };
    json!({"apiVersion": format!("{group}/v1alpha1"), "kind": kind, "metadata": {"name": name}, "spec": spec})
}
