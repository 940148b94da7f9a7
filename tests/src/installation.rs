//! Tender as it is deployed: NATS and each service as a process of its own.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::path::PathBuf;

use tempfile::TempDir;

use crate::{Client, Kubernetes, Port, Process, Program, Runners, Signal, eventually, temp_dir, tools};

/// Short periods, so that a takeover costs a test little time.
const SETTINGS: &[(&str, &str)] = &[
    ("allow_local_repositories", "true"),
    ("poll_interval", "1s"),
    ("lease_timeout", "2s"),
    ("worker_lease", "3s"),
    ("heartbeat", "500ms"),
    ("step_grace", "5s"),
];

/// `tender` with the lab's settings, and then the given ones.
pub(crate) fn server(settings: &[(&str, &str)]) -> Program {
    let set =
        |program: Program, (name, value): &(&str, &str)| program.env(&format!("TENDER_{}", name.to_uppercase()), value);
    SETTINGS.iter().chain(settings).fold(Program::new(tools::tender()), set)
}

/// It dereferences to its [`Client`].
///
/// Processes are named `nats`, `api-1`, `scheduler-2`, `worker-HANDLE-1` and so on. A name without its last parts, such
/// as `scheduler` or `worker-HANDLE`, means all that it begins.
#[derive(Debug)]
pub struct Installation {
    // Dropped in this order: no worker may launch a runner after the runners are killed.
    processes: BTreeMap<String, Process>,
    pub runners: Runners,
    client: Client,
    server: Program,
    nats: Port,
    nats_host: Ipv4Addr,
    api: Port,
    dir: TempDir,
}

impl Installation {
    /// What to [`require`](tools::require) first.
    pub const TOOLS: &[&str] = &["nats-server", "git", "flock"];

    /// An API, a gateway, two schedulers and two expanders, with no worker yet.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// [`Installation::start`], with these settings for every service.
    pub fn with(settings: &[(&str, &str)]) -> Self {
        Self::at(Ipv4Addr::LOCALHOST, settings)
    }

    /// With none of the lab's short periods, so that a benchmark measures what users get.
    pub fn as_shipped() -> Self {
        let server = Program::new(tools::tender()).env("TENDER_ALLOW_LOCAL_REPOSITORIES", "true");
        Self::serving(Ipv4Addr::LOCALHOST, server)
    }

    /// [`Installation::with`], with NATS on another of the machine's addresses, such as one that pods reach.
    pub fn at(nats_host: Ipv4Addr, settings: &[(&str, &str)]) -> Self {
        Self::serving(nats_host, server(settings))
    }

    fn serving(nats_host: Ipv4Addr, server: Program) -> Self {
        let (dir, nats, api) = (temp_dir(), Port::reserve(), Port::reserve());
        let init = Program::new(tools::tender()).arg("init").arg(dir.path());
        init.args(["--nats-listen", &format!("{nats_host}:{nats}"), "--listen", &api.address()]).run();
        let path = |name| dir.path().join(name);
        let nats_server = Program::tool("nats-server").arg("-c").arg(path("nats.conf")).spawn("nats");
        let mut installation = Self {
            processes: BTreeMap::from([("nats".into(), nats_server)]),
            runners: Runners::watch(path("runs")),
            client: Client::new(path("client.toml")),
            server,
            nats,
            nats_host,
            api,
            dir,
        };
        for service in ["api", "gateway", "scheduler", "scheduler", "expander", "expander"] {
            installation.add(service);
        }
        installation.wait_for_api();
        installation
    }

    /// Starts one more replica of a service of the control plane. The client talks only to the first API.
    pub fn add(&mut self, service: &str) {
        let name = self.next_name(service);
        let listen = if name == "api-1" { self.api.address() } else { "127.0.0.1:0".into() };
        let program = self.server.clone().arg(service).env("TENDER_CONFIG", self.path("tender.toml"));
        let program = program.env("TENDER_LISTEN", listen).env("TENDER_CACHE_DIR", self.path("cache").join(&name));
        self.processes.insert(name.clone(), program.spawn(&name));
    }

    /// Puts one replica with this variable in the place of a service's replicas.
    pub fn replace(&mut self, service: &str, variable: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.replace_with(service, &[(variable, value)]);
    }

    /// [`Installation::replace`], with several variables.
    pub fn replace_with(&mut self, service: &str, variables: &[(&str, impl AsRef<std::ffi::OsStr>)]) {
        self.processes.retain(|name, _| !name.starts_with(service));
        self.add_with(service, variables);
    }

    /// [`Installation::add`], with these variables.
    pub fn add_with(&mut self, service: &str, variables: &[(&str, impl AsRef<std::ffi::OsStr>)]) {
        let special = variables.iter().fold(self.server.clone(), |server, (name, value)| server.env(name, value));
        let usual = std::mem::replace(&mut self.server, special);
        self.add(service);
        self.server = usual;
    }

    /// Starts a worker that applies services, and runs no stacks.
    pub fn add_worker(&mut self, handle: &str, kubernetes: &Kubernetes) {
        self.add_worker_with(handle, &["--kubeconfig", &kubernetes.kubeconfig().to_string_lossy()]);
    }

    /// Starts a worker that runs stacks, and has no Kubernetes.
    pub fn add_stack_worker(&mut self, handle: &str) {
        self.add_worker_with(handle, &["--executor", "process"]);
    }

    /// A worker gets its cluster's credentials and nothing else of the installation.
    pub fn add_worker_with(&mut self, handle: &str, flags: &[&str]) {
        let name = self.next_name(&format!("worker-{handle}"));
        let credentials = self.path(&format!("{name}.creds"));
        fs::write(&credentials, self.credentials(handle)).expect("write a worker's credentials");
        let program = self.server.clone().args(["worker", "--nats-url", &self.nats_url()]).args(flags);
        let program = program.arg("--nats-credentials").arg(credentials).arg("--runs-dir").arg(self.path("runs"));
        self.processes.insert(name.clone(), program.spawn(&name));
    }

    pub fn credentials(&self, handle: &str) -> String {
        self.tender(&format!("cluster credentials {handle}"))
    }

    /// SIGKILL.
    #[track_caller]
    pub fn kill(&mut self, name: &str) {
        for process in self.named(name) {
            process.assert_running();
            process.kill();
        }
    }

    /// Kills those that still run, starts them again, and waits until the API answers.
    #[track_caller]
    pub fn restart(&mut self, name: &str) {
        self.restart_together(&[name]);
    }

    /// [`Installation::restart`], after which the API need not answer.
    #[track_caller]
    pub fn restart_unawaited(&mut self, name: &str) {
        self.named(name).into_iter().for_each(Process::restart);
    }

    /// [`Installation::restart`], for processes of several names.
    #[track_caller]
    pub fn restart_together(&mut self, names: &[&str]) {
        for name in names {
            self.restart_unawaited(name);
        }
        self.wait_for_api();
    }

    #[track_caller]
    pub fn signal(&mut self, name: &str, signal: Signal) {
        for process in self.named(name) {
            process.signal(signal);
        }
    }

    /// Waits for them to end by themselves, which they must with 0.
    #[track_caller]
    pub fn await_exit(&mut self, name: &str) {
        for process in self.named(name) {
            assert_eq!(process.wait().code(), Some(0), "{name}");
        }
    }

    #[track_caller]
    pub fn log(&mut self, name: &str) -> String {
        self.named(name).iter().map(|process| process.log()).collect()
    }

    /// A service that gave up could otherwise hide behind its replica.
    #[track_caller]
    pub fn assert_all_running(&mut self) {
        for process in self.processes.values_mut() {
            process.assert_running();
        }
    }

    /// For [`Usage`](crate::Usage).
    #[track_caller]
    pub fn process_ids(&mut self, name: &str) -> Vec<u32> {
        self.named(name).iter().map(|process| process.id()).collect()
    }

    pub fn api_url(&self) -> String {
        format!("https://{}", self.api.address())
    }

    pub fn nats_url(&self) -> String {
        format!("tls://{}:{}", self.nats_host, self.nats)
    }

    /// A file in the folder that `tender init` made.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    #[track_caller]
    fn wait_for_api(&self) {
        eventually("the API", || self.command("get clusters").try_run(""));
    }

    fn next_name(&self, stem: &str) -> String {
        (1..).map(|number| format!("{stem}-{number}")).find(|name| !self.processes.contains_key(name)).unwrap()
    }

    #[track_caller]
    fn named(&mut self, name: &str) -> Vec<&mut Process> {
        let begins = |full: &str| full.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
        let found: Vec<_> = self.processes.iter_mut().filter(|(full, _)| begins(full)).map(|(_, one)| one).collect();
        assert!(!found.is_empty(), "no process is named {name}");
        found
    }
}

impl Deref for Installation {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
