//! A real Kubernetes API server.

use std::fs::{self, File};
use std::io::Read;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Port, Process, Program, temp_dir, write_files};

/// Socket files in the working folder. etcd wants their names to look like `host:port`.
const ETCD_CLIENT_URL: &str = "unix://etcd:1";
const ETCD_PEER_URL: &str = "unix://etcd:2";

/// An API server and its etcd.
///
/// There is no controller manager or kubelet: no pod runs, nothing is garbage-collected, and a deleted namespace stays
/// `Terminating`.
#[derive(Debug)]
pub struct Kubernetes {
    api_server: Process,
    etcd: Process,
    _port: Port,
    dir: TempDir,
}

impl Kubernetes {
    /// What to [`require`](crate::tools::require) first.
    pub const TOOLS: &[&str] = &["etcd", "kube-apiserver", "kubectl"];

    /// Starts a server for one test, and waits until it is ready.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// [`Kubernetes::start`], with more flags for the API server.
    pub fn start_with(flags: &[&str]) -> Self {
        Self::with(etcd().arg("--unsafe-no-fsync"), Ipv4Addr::LOCALHOST, flags)
    }

    /// For a benchmark: its etcd syncs to disk. Give another address than loopback only in a private network.
    pub fn syncing_at(address: Ipv4Addr) -> Self {
        Self::with(etcd(), address, &[])
    }

    fn with(etcd: Program, address: Ipv4Addr, flags: &[&str]) -> Self {
        let (dir, port) = (temp_dir(), Port::reserve());
        write_credentials(dir.path(), &port);
        let etcd = etcd.dir(dir.path()).spawn("etcd");
        let api_server = api_server(address, &port).args(flags).dir(dir.path()).spawn("kube-apiserver");
        let mut kubernetes = Self { api_server, etcd, _port: port, dir };
        kubernetes.wait_until_ready();
        kubernetes
    }

    /// One server for the tests that are running now; it stops when the last is done. Each needs its own namespaces.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Kubernetes>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        shared.upgrade().unwrap_or_else(|| {
            let kubernetes = Arc::new(Self::start());
            *shared = Arc::downgrade(&kubernetes);
            kubernetes
        })
    }

    /// An administrator's kubeconfig, which verifies the server's certificate.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("kubeconfig")
    }

    /// The server's process, for a test that pauses or restarts a server of its own.
    pub fn api_server(&mut self) -> &mut Process {
        &mut self.api_server
    }

    /// Of the server and its etcd, for [`Usage`](crate::Usage).
    pub fn process_ids(&self) -> Vec<u32> {
        vec![self.api_server.id(), self.etcd.id()]
    }

    pub fn wait_until_ready(&mut self) {
        // The system namespaces are created a moment after the server calls itself ready.
        for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
            let probe = self.kubectl_program(&["get", "--raw", path]);
            self.api_server.wait_until("the API server", || probe.try_run(""));
        }
    }

    /// kubectl's stdout. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        self.kubectl_program(args).run()
    }

    /// kubectl's stdout, or why it failed.
    pub fn try_kubectl(&self, args: &[&str]) -> Result<String, String> {
        self.kubectl_program(args).try_run("")
    }

    /// An object, or `None` if the server says that there is none. A cluster-scoped kind ignores `namespace`.
    #[track_caller]
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        let json = self.kubectl(&[
            "get",
            kind,
            name,
            "-n",
            namespace,
            "-ojson",
            "--ignore-not-found",
            "--show-managed-fields",
        ]);
        (!json.trim().is_empty()).then(|| serde_json::from_str(&json).expect("kubectl prints JSON"))
    }

    /// Applies manifests on the server's side, as the field manager `kubectl`.
    #[track_caller]
    pub fn apply(&self, yaml: &str) {
        if let Err(reason) = self.kubectl_program(&["apply", "--server-side", "--force-conflicts", "-f-"]).try_run(yaml)
        {
            panic!("{reason}");
        }
    }

    fn kubectl_program(&self, args: &[&str]) -> Program {
        Program::tool("kubectl").arg("--request-timeout=60s").args(args).env("KUBECONFIG", self.kubeconfig())
    }
}

fn write_credentials(dir: &Path, port: &Port) {
    let mut random = [0; 16];
    File::open("/dev/urandom").and_then(|mut source| source.read_exact(&mut random)).expect("get random bytes");
    let token = format!("{:032x}", u128::from_le_bytes(random));
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "clusters": [{"name": "lab", "cluster": {
            "server": format!("https://{}", port.address()),
            "certificate-authority": dir.join("certs/apiserver.crt"),
        }}],
    });
    write_files(dir, &[("tokens.csv", &format!("{token},admin,admin,system:masters\n"))]);
    fs::write(dir.join("kubeconfig"), kubeconfig.to_string()).expect("write the kubeconfig");
}

fn etcd() -> Program {
    Program::tool("etcd")
        .arg("--data-dir=etcd")
        .args(["--listen-client-urls", ETCD_CLIENT_URL, "--advertise-client-urls", ETCD_CLIENT_URL])
        .args(["--listen-peer-urls", ETCD_PEER_URL, "--initial-advertise-peer-urls", ETCD_PEER_URL])
        .arg(format!("--initial-cluster=default={ETCD_PEER_URL}"))
}

fn api_server(address: Ipv4Addr, port: &Port) -> Program {
    Program::tool("kube-apiserver").args([
        &format!("--etcd-servers={ETCD_CLIENT_URL}"),
        &format!("--secure-port={port}"),
        &format!("--bind-address={address}"),
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        // The server makes its own certificate, and that key signs service-account tokens too.
        "--cert-dir=certs",
        "--service-account-key-file=certs/apiserver.key",
        "--service-account-signing-key-file=certs/apiserver.key",
        "--service-account-issuer=https://kubernetes.default.svc",
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools;

    #[test]
    fn a_shared_server_stores_objects_and_goes_with_its_last_user() {
        if !tools::require(Kubernetes::TOOLS) {
            return;
        }
        let (first, second) = (Kubernetes::shared(), Kubernetes::shared());
        assert_eq!(second.get("configmap", "default", "greeting"), None);
        first.apply("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: greeting}\ndata: {text: hello}");
        assert_eq!(second.get("configmap", "default", "greeting").unwrap()["data"]["text"], "hello");
        assert_eq!(second.get("namespace", "", "default").unwrap()["status"]["phase"], "Active");

        let kubeconfig = first.kubeconfig();
        drop((first, second));
        assert!(!kubeconfig.exists());
    }
}
