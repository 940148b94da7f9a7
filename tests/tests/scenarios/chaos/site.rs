//! Tender on three NATS nodes, with two replicas of each service and two workers for each of two clusters.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use tender_tests::{Client, NatsCluster, NatsLink, Port, Process, Program, Runners, Signal, deadline, temp_dir, tools};

use super::api::{Addresses, Api};
use super::clusters::Clusters;
use super::history::{Fact, History};

pub const SERVICES: [&str; 5] = ["api", "gateway", "scheduler", "expander", "worker"];
/// The canary, and the cluster whose wave needs approval.
pub const HANDLES: [&str; 2] = ["canary", "production"];

/// Short periods, so that a brief fault outlasts them.
const SETTINGS: &[(&str, &str)] = &[
    ("TENDER_NATS_REPLICAS", "3"),
    ("TENDER_ALLOW_LOCAL_REPOSITORIES", "true"),
    ("TENDER_POLL_INTERVAL", "20s"),
    ("TENDER_LEASE_TIMEOUT", "3s"),
    ("TENDER_WORKER_LEASE", "10s"),
    ("TENDER_HEARTBEAT", "2s"),
    ("TENDER_RUNNER_TIMEOUT", "15s"),
    ("TENDER_GATE_TIMEOUT", "3s"),
    ("TENDER_DRAIN_DELAY", "1s"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Running,
    Killed,
    Removed,
}

pub struct Replica {
    pub name: String,
    /// A service, or `worker-HANDLE`. Replicas of one group stand in for each other.
    group: String,
    pub standing: Standing,
    pub process: Process,
    /// A worker's runners use it too, so it outlasts its replica.
    pub link: NatsLink,
    port: Port,
}

pub struct Site {
    // Dropped in this order: no worker may launch a runner after the runners are killed.
    pub replicas: Vec<Replica>,
    pub runners: Runners,
    pub nats: NatsCluster,
    pub clusters: Clusters,
    pub client: Client,
    pub addresses: Addresses,
    pub history: Arc<History>,
    /// Where the history and the logs stay after the run.
    pub kept: PathBuf,
    dir: TempDir,
}

impl Site {
    pub fn start(kept: PathBuf) -> Self {
        let (dir, _) = (temp_dir(), fs::remove_dir_all(&kept));
        fs::create_dir_all(&kept).unwrap();
        Program::new(tools::tender()).arg("init").arg(dir.path()).run();
        let mut site = Self {
            replicas: Vec::new(),
            runners: Runners::watch(dir.path().join("runs")),
            nats: NatsCluster::start(dir.path()),
            clusters: Clusters::start(),
            client: Client::new(dir.path().join("client.toml")),
            addresses: Addresses::default(),
            history: Arc::new(History::create(kept.join("history.jsonl"))),
            kept,
            dir,
        };
        for service in SERVICES.into_iter().filter(|service| *service != "worker") {
            site.add(service);
            site.add(service);
        }
        for handle in HANDLES {
            let ask = site.command(&format!("cluster credentials {handle}"));
            let credentials = site.replicas[0].process.wait_until("the API", || ask.try_run(""));
            fs::write(site.path(&format!("worker-{handle}.creds")), credentials).unwrap();
            site.add(&format!("worker-{handle}"));
            site.add(&format!("worker-{handle}"));
        }
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The command line, pointed at the oldest API.
    pub fn command(&self, command: &str) -> Program {
        self.client.command(command).env("TENDER_API_URL", format!("https://{}", self.addresses.read().unwrap()[0]))
    }

    pub fn patient_api(&self) -> Api {
        Api::new(&self.client, &self.addresses, deadline())
    }

    pub fn add(&mut self, group: &str) {
        let number = self.replicas.iter().filter(|replica| replica.group == group).count() + 1;
        let (name, link, port) = (format!("{group}-{number}"), self.nats.link(), Port::reserve());
        let tender = Program::new(tools::tender()).env("TENDER_NATS_URL", link.urls());
        let tender = SETTINGS.iter().fold(tender, |program, (name, value)| program.env(name, value));
        let tender = std::env::var("TENDER_LOG").into_iter().fold(tender, |it, filter| it.env("TENDER_LOG", filter));
        let program = if group.starts_with("worker") {
            let worker = tender.args(["worker", "--executor", "process", "--runs-dir"]).arg(self.path("runs"));
            let worker = worker.arg("--nats-credentials").arg(self.path(&format!("{group}.creds")));
            worker.arg("--kubeconfig").arg(self.clusters.workers_kubeconfig())
        } else {
            let service = tender.arg(group).env("TENDER_CONFIG", self.path("tender.toml"));
            service.env("TENDER_LISTEN", port.address()).env("TENDER_CACHE_DIR", self.path("cache").join(&name))
        };
        if group == "api" {
            self.addresses.write().unwrap().push(port.address());
        }
        let process = program.spawn(&name);
        self.replicas.push(Replica { name, group: group.into(), standing: Standing::Running, process, link, port });
    }

    /// SIGTERM, after which it must end by itself.
    pub fn remove(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        self.addresses.write().unwrap().retain(|address| *address != replica.port.address());
        replica.standing = Standing::Removed;
        replica.signal(Signal::TERM);
    }

    /// Oldest first.
    pub fn running(&self, group: &str) -> Vec<usize> {
        let fits = |replica: &Replica| replica.group == group && replica.standing == Standing::Running;
        (0..self.replicas.len()).filter(|index| fits(&self.replicas[*index])).collect()
    }

    /// Starts again what has ended by itself, so that the run can go on to find more.
    pub fn note_crashes(&mut self) {
        for replica in self.replicas.iter_mut().filter(|replica| replica.standing == Standing::Running) {
            if let Some(status) = replica.process.status() {
                self.history.record(Fact::Crashed(format!("{}: {status}", replica.name)));
                replica.process.restart();
            }
        }
    }

    pub fn await_removals(&mut self) {
        for replica in self.replicas.iter_mut().filter(|replica| replica.standing == Standing::Removed) {
            // One that has only just started has no handler for the signal yet.
            let status = replica.process.wait();
            if !status.success() && status.signal() != Some(Signal::TERM.as_raw()) {
                self.history.record(Fact::Crashed(format!("{}, on SIGTERM: {status}", replica.name)));
            }
        }
    }

    pub fn await_nats(&mut self) {
        self.nats.settle().into_iter().for_each(|node| self.history.record(Fact::NatsRestarted(node)));
    }
}

impl Replica {
    /// Does nothing to one that has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.process.status().is_none() {
            self.process.signal(signal);
        }
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let keep = |name: String, text: String| drop(fs::write(self.kept.join(name), text));
        for replica in &self.replicas {
            keep(format!("{}.log", replica.name), replica.process.log());
        }
        for (index, node) in self.nats.nodes.iter().enumerate() {
            keep(format!("nats-{}.log", index + 1), node.process.log());
            let report = self.nats.monitor(index, "jsz?consumers=true").unwrap_or_else(Into::into);
            keep(format!("nats-{}.json", index + 1), format!("{report:#}"));
        }
    }
}
