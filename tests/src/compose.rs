//! The repository's `docker-compose.yml`, under a project name and ports of its own, with stand-ins for its images.

use std::fs;
use std::ops::Deref;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Client, Docker, Image, Port, Program, Prometheus, deadline, temp_dir, tools};

const PORTS: [&str; 5] = ["TENDER_PORT", "NATS_PORT", "EDGE_EU_PORT", "EDGE_JP_PORT", "PROMETHEUS_PORT"];
const KUBERNETES: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "etcd"];

/// It dereferences to a [`Client`] on the host. The cluster `mgmt` has the handle of `docker`.
#[derive(Debug)]
pub struct Compose {
    pub docker: Docker,
    program: Program,
    client: Client,
    ports: [Port; 5],
    dir: TempDir,
}

impl Compose {
    /// What to [`require`](tools::require) first.
    pub const TOOLS: &[&str] = &[
        "docker-compose",
        "etcd",
        "kube-apiserver",
        "kube-controller-manager",
        "kubectl",
        "helm",
        "kustomize",
        "openssl",
        "prometheus",
        "promtool",
    ];

    /// Loads the images, and starts nothing. `None` if the test cannot run.
    pub fn prepare() -> Option<Self> {
        let docker = Docker::connect()?;
        let Some(socket) = Docker::host().strip_prefix("unix://").map(String::from) else {
            tools::skip("Compose mounts the checkout, so DOCKER_HOST must be this machine's socket");
            return None;
        };
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        // Without this, the checkout's `.env` would be read.
        let mut program = Program::tool("docker-compose").arg("--env-file=/dev/null");
        program = program.args(["--file=docker-compose.yml", "--project-name", &docker.handle]).dir(root);
        program = program.env("DOCKER_HOST", Docker::host()).env("DOCKER_SOCKET", socket);
        program = program.env("MGMT_HANDLE", &docker.handle);
        let load = |image: Image| {
            docker.load(&image);
            image.name
        };
        program = program.env("TENDER_IMAGE", load(Image::tender_for_compose())).env("NATS_IMAGE", load(Image::nats()));
        program = program.env("PROMETHEUS_IMAGE", load(Image::prometheus()));
        let kubernetes = load(Image::of_tools(&KUBERNETES));
        for variable in ["KUBE_APISERVER_IMAGE", "KUBE_CONTROLLER_MANAGER_IMAGE", "ETCD_IMAGE"] {
            program = program.env(variable, &kubernetes);
        }
        let ports = PORTS.map(|_| Port::reserve());
        program = PORTS.iter().zip(&ports).fold(program, |program, (name, port)| program.env(name, port.to_string()));
        let dir = temp_dir();
        Some(Self { docker, program, client: Client::new(dir.path().join("client.toml")), ports, dir })
    }

    /// `docker compose`, with arguments that are split at spaces.
    pub fn program(&self, command: &str) -> Program {
        self.program.clone().args(command.split_whitespace())
    }

    /// Its stdout. It must succeed.
    #[track_caller]
    pub fn compose(&self, command: &str) -> String {
        self.program(command).run()
    }

    /// Waits until every service is healthy, and takes the token as the manual says.
    #[track_caller]
    pub fn up(&self, flags: &str) {
        self.compose(&format!("up --wait --wait-timeout {} --no-build --pull never {flags}", deadline().as_secs()));
        let (address, token) = (self.address("TENDER_PORT"), self.compose("exec -T api cat /secrets/api.token"));
        let settings = format!("api_url = 'http://{address}'\ntoken = '{}'\n", token.trim());
        fs::write(&self.client.config, settings).expect("write client.toml");
    }

    /// kubectl on the host, for one of the clusters.
    #[track_caller]
    pub fn kubectl(&self, cluster: &str, command: &str) -> Program {
        let file = self.dir.path().join(cluster);
        if !file.exists() {
            let kubeconfig = self.compose(&format!("exec -T worker-{cluster} cat /secrets/host.kubeconfig"));
            fs::write(&file, kubeconfig).expect("write a kubeconfig");
        }
        Program::tool("kubectl").args(command.split_whitespace()).env("KUBECONFIG", file)
    }

    /// `docker inspect` of every container of the project, running or not.
    #[track_caller]
    pub fn containers(&self) -> Vec<Value> {
        let ids = self.compose("ps --all --quiet");
        let command: Vec<_> = ["inspect"].into_iter().chain(ids.lines()).collect();
        serde_json::from_str(&self.docker.run(&command)).expect("docker prints JSON")
    }

    pub fn prometheus(&self) -> Prometheus {
        Prometheus::at(&self.address("PROMETHEUS_PORT"))
    }

    /// Where the port that this variable sets is published.
    pub fn address(&self, variable: &str) -> String {
        self.ports[PORTS.iter().position(|name| *name == variable).expect("a port's variable")].address()
    }
}

impl Deref for Compose {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Compose {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for command in ["ps --all", "logs --tail 15"] {
                eprintln!("{}", self.program(command).try_run("").unwrap_or_else(|why| why));
            }
        }
    }
}
