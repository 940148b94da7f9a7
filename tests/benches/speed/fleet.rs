//! One API server that stands for every cluster. Each has a namespace there, named after it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use futures::future::join_all;
use reqwest::Method;
use serde_json::Value;

use crate::meter::{Meter, Peak};
use crate::server::{RUNTIME, Server};
use crate::workload::{self, KINDS, holds};

pub const PATIENCE: Duration = Duration::from_secs(600);

pub struct Fleet {
    pub server: Server,
    pub clusters: Vec<String>,
}

pub struct Rollout {
    /// Until every object was right.
    pub wall: Duration,
    /// Of the control plane, until it called the rollout complete.
    pub peak_bytes: u64,
}

impl Fleet {
    pub fn start(size: usize) -> Self {
        let (server, clusters) = (Server::start(), (0..size).map(|number| format!("c{number:04}")).collect::<Vec<_>>());
        server.create_namespaces(&clusters);
        Self { server, clusters }
    }

    /// Times what `order` sets off, and prints it. `settle` waits until the tool itself says that it is done.
    pub fn roll_out(
        &self,
        what: &str,
        (service, release): (&str, &str),
        meter: &Meter,
        order: impl FnOnce(),
        settle: impl FnOnce(),
    ) -> Rollout {
        let requests = self.server.requests();
        let watches = (0..KINDS.len()).map(|kind| RUNTIME.spawn(self.watch(kind, service, release)));
        let watches: Vec<_> = watches.collect();
        meter.await_quiet();
        let (peak, before, start) = (Peak::follow(meter.control_plane()), meter.read(), Instant::now());
        order();
        let ends = RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, join_all(watches)).await });
        let end = ends.expect("every object becomes right").into_iter().map(Result::unwrap).max().unwrap();
        let (wall, cpu) = (end - start, meter.since(&before));
        settle();
        let (settled, peak_bytes) = (start.elapsed(), peak.end());
        let mut requests = self.server.requests_since(&requests);
        requests.retain(|(_, resource), _| !["leases", ""].contains(&resource.as_str()));
        let each = requests.values().sum::<u64>() as f64 / self.clusters.len() as f64;
        self.check(service, release);
        println!("  {what}: {wall:.2?}, and {settled:.2?} until it says so; peak RSS {} MiB", peak_bytes >> 20);
        println!("    {each:.1} requests a cluster; {cpu}");
        Rollout { wall, peak_bytes }
    }

    /// Every cluster has the service's five objects as they should be, and there are no others.
    pub fn check(&self, service: &str, release: &str) {
        for (kind, (_, plural)) in KINDS.iter().enumerate() {
            let mut wanted = self.wanted(kind, service, release);
            for mut live in self.server.list(&selection(kind, service)) {
                let wanted = wanted.remove(namespace(&live)).unwrap_or_else(|| panic!("unwanted: {live}"));
                // A list's items lack these.
                (live["apiVersion"], live["kind"]) = (wanted["apiVersion"].clone(), wanted["kind"].clone());
                assert!(holds(&live, &wanted), "{live} should be {wanted}");
            }
            assert!(wanted.is_empty(), "{service} lacks {plural} on {:?}", wanted.keys());
        }
    }

    /// Ends when each cluster's object of this kind has been seen to be right, and says when that was.
    fn watch(&self, kind: usize, service: &str, release: &str) -> impl Future<Output = Instant> + use<> {
        let request = self.server.request(Method::GET, &format!("{}&watch=true", selection(kind, service)));
        let open = move || request.try_clone().unwrap().query(&[("resourceVersion", "0")]).send();
        let mut response = RUNTIME.block_on(async { open().await }).unwrap().error_for_status().unwrap();
        let (mut wanted, mut unread) = (self.wanted(kind, service, release), Vec::new());
        async move {
            while !wanted.is_empty() {
                match response.chunk().await.unwrap() {
                    Some(chunk) => unread.extend(chunk),
                    // A busy server ends a watch that falls behind. The next one begins with every object.
                    None => (response, unread) = (open().await.unwrap().error_for_status().unwrap(), Vec::new()),
                }
                while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    let event: Value = serde_json::from_slice(unread.drain(..=end).as_slice()).unwrap();
                    assert!(event["type"] == "ADDED" || event["type"] == "MODIFIED", "{event}");
                    let live = &event["object"];
                    if wanted.get(namespace(live)).is_some_and(|wanted| holds(live, wanted)) {
                        wanted.remove(namespace(live));
                    }
                }
            }
            Instant::now()
        }
    }

    /// By cluster.
    pub fn wanted(&self, kind: usize, service: &str, release: &str) -> HashMap<String, Value> {
        let object = |cluster| workload::objects(service, cluster, &workload::region(cluster), release)[kind].take();
        self.clusters.iter().map(|cluster| (cluster.clone(), object(cluster))).collect()
    }
}

fn selection(kind: usize, service: &str) -> String {
    let (root, plural) = KINDS[kind];
    format!("{root}/{plural}?labelSelector=service%3D{service}")
}

fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap()
}
