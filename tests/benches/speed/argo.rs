//! Argo CD in core mode, tuned for this work.

use std::fs;
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;

use data_encoding::BASE64;
use serde_json::{Value, json};
use tender_tests::{GitRepo, Process, Program, eventually, eventually_within, temp_dir};

use crate::fleet::{Fleet, PATIENCE, Rollout};
use crate::meter::Meter;
use crate::server::Server;
use crate::workload;

const API: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd";
const KINDS: [&str; 3] = ["application", "applicationset", "appproject"];
/// Each with a port that it listens on once it has started.
const ROLES: [(&str, u16, &str); 3] = [
    ("repo-server", 8081, "--redis=127.0.0.1:6379 --parallelismlimit=8 --disable-tls"),
    (
        "application-controller",
        8082,
        "--redis=127.0.0.1:6379 --repo-server=127.0.0.1:8081 --repo-server-plaintext --commit-server=127.0.0.1:8086 \
         --status-processors=50 --operation-processors=25 --kubectl-parallelism-limit=50 --enable-k8s-event=none",
    ),
    (
        "applicationset-controller",
        8085,
        "--argocd-repo-server=127.0.0.1:8081 --repo-server-plaintext --metrics-addr=127.0.0.1:8085 \
         --probe-addr=127.0.0.1:8087 --webhook-addr=127.0.0.1:7000",
    ),
];

pub struct Results {
    pub first: Rollout,
    pub update: Rollout,
    pub second: Rollout,
}

/// In the order of [`KINDS`].
pub fn read_crds(folder: &Path) -> Vec<String> {
    let read = |kind| {
        let file = folder.join(format!("{kind}-crd.yaml"));
        let mend = "name the folder manifests/crds of Argo CD's source";
        fs::read_to_string(&file).unwrap_or_else(|error| panic!("cannot read {}: {error}; {mend}", file.display()))
    };
    KINDS.map(read).into()
}

pub fn measure(crds: &[String], size: usize) -> Results {
    // A server of its own keeps Argo CD's large CRDs out of the OpenAPI document that it loads for each cluster.
    let (hub, fleet, repo, dir) =
        (Server::start(), Fleet::start(size), workload::repository(&workload::chart()), temp_dir());
    install(&hub, crds);
    register(&hub, &fleet);
    let processes = start(&hub, dir.path());
    let meter = Meter {
        control_plane: vec![("Argo CD", processes.iter().map(Process::id).collect())],
        others: vec![("Kubernetes", [&hub, &fleet.server].map(|server| server.kubernetes.process_ids()).concat())],
    };
    let roll_out = |what, service, release| {
        let set = application_set(&repo, service, release).to_string();
        let order = || hub.apply([(format!("{API}/applicationsets/{service}"), set)]);
        fleet.roll_out(what, (service, release), &meter, order, || await_synced(&hub, size, service, release))
    };
    Results {
        first: roll_out("Argo CD, first rollout", "one", "r1"),
        update: roll_out("Argo CD, update", "one", "r2"),
        second: roll_out("Argo CD, second service", "two", "r1"),
    }
}

fn install(hub: &Server, crds: &[String]) {
    for (kind, crd) in KINDS.iter().zip(crds) {
        let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{kind}s.argoproj.io");
        hub.apply([(path, crd.clone())]);
        eventually("a CRD to be served", || hub.try_get(&format!("{API}/{kind}s")));
    }
    hub.create_namespaces(&["argocd"]);
    let kinds = ["ConfigMap", "ServiceAccount", "Service", "Secret", "Role"];
    let settings = json!({
        "resource.inclusions": json!([{"apiGroups": ["", "rbac.authorization.k8s.io"], "kinds": kinds}]).to_string(),
        "resource.customizations.ignoreResourceUpdates.all": "jsonPointers: [/status]",
    });
    let project = json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "AppProject",
        "metadata": {"name": "default"},
        "spec": {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]},
    });
    let labels = json!({"app.kubernetes.io/part-of": "argocd"});
    let key = json!({"server.secretkey": format!("{:x}", fastrand::u128(..))});
    hub.apply([
        own_object("ConfigMap", "argocd-cm", &labels, settings),
        own_object("Secret", "argocd-secret", &labels, key),
        (format!("{API}/appprojects/default"), project.to_string()),
    ]);
}

/// Argo CD tells clusters apart by their addresses. Each is confined to its namespace.
fn register(hub: &Server, fleet: &Fleet) {
    let Server { url, token, authority, .. } = &fleet.server;
    let tls = json!({"caData": BASE64.encode(authority), "serverName": "localhost"});
    let config = json!({"bearerToken": token, "tlsClientConfig": tls}).to_string();
    hub.apply(fleet.clusters.iter().zip(1..).map(|(name, number)| {
        let address = Ipv4Addr::from_bits(Ipv4Addr::LOCALHOST.to_bits() + number);
        let server = url.replace("127.0.0.1", &address.to_string());
        let labels =
            json!({"argocd.argoproj.io/secret-type": "cluster", "fleet": "prod", "region": workload::region(name)});
        let data =
            json!({"name": name, "server": server, "namespaces": name, "clusterResources": "false", "config": config});
        own_object("Secret", name, &labels, data)
    }));
}

fn own_object(kind: &str, name: &str, labels: &Value, data: Value) -> (String, String) {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": labels}, field: data});
    (format!("/api/v1/namespaces/argocd/{}s/{name}", kind.to_lowercase()), object.to_string())
}

fn start(hub: &Server, dir: &Path) -> Vec<Process> {
    hub.kubernetes.kubectl(&["config", "set-context", "--current", "--namespace=argocd"]);
    let listening = |name: &str, program: Program, port: u16| {
        let mut process = program.spawn(name);
        process.wait_until(name, || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).map_err(|error| error.to_string()));
        process
    };
    let redis = Program::tool("redis-server").args(["--bind", "127.0.0.1", "--save", "", "--appendonly", "no"]);
    let mut processes = vec![listening("redis", redis, 6379)];
    let folders = ["APP_CONF_PATH", "TLS_DATA_PATH", "SSH_DATA_PATH", "PLUGINSOCKFILEPATH"];
    let argocd = (folders.iter())
        .fold(Program::tool("argocd"), |program, name| program.env(&format!("ARGOCD_{name}"), dir))
        .env("TMPDIR", dir)
        .env("KUBECONFIG", hub.kubernetes.kubeconfig())
        .env("ARGOCD_ASK_PASS_SOCK", dir.join("askpass.sock"))
        .env("ARGOCD_FAKE_IN_CLUSTER", "true")
        .env("ARGOCD_GPG_ENABLED", "false")
        .env("ARGOCD_K8S_CLIENT_QPS", "500")
        .env("ARGOCD_K8S_CLIENT_BURST", "1000")
        .arg("--loglevel=warn");
    for (role, port, flags) in ROLES {
        let program = argocd.clone().env("ARGOCD_BINARY_NAME", format!("argocd-{role}"));
        processes.push(listening(role, program.args(flags.split_whitespace()), port));
    }
    processes
}

fn application_set(repo: &GitRepo, service: &str, release: &str) -> Value {
    let values = [("release", release), ("cluster", "{{.name}}"), ("region", "{{.metadata.labels.region}}")];
    let helm = json!({"releaseName": service, "parameters": values.map(|(name, value)| json!({"name": name, "value": value}))});
    let application = json!({
        "project": "default",
        "source": {"repoURL": repo.url(), "targetRevision": "refs/heads/main", "path": "chart", "helm": helm},
        "destination": {"server": "{{.server}}", "namespace": "{{.name}}"},
        "syncPolicy": {
            "automated": {"prune": true, "selfHeal": true},
            "syncOptions": ["ServerSideApply=true", "Validate=false", "ApplyOutOfSyncOnly=true"],
        },
    });
    let metadata = json!({"name": format!("{service}-{{{{.name}}}}"), "labels": {"service": service}});
    json!({
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": service},
        "spec": {
            "goTemplate": true,
            "generators": [{"clusters": {"selector": {"matchLabels": {"fleet": "prod"}}}}],
            "template": {"metadata": metadata, "spec": application},
        },
    })
}

fn await_synced(hub: &Server, size: usize, service: &str, release: &str) {
    let is_synced = |application: &&Value| {
        let status = &application["status"];
        status["sync"]["status"] == "Synced"
            && status["sync"]["comparedTo"]["source"]["helm"]["parameters"][0]["value"] == release
            && status["health"]["status"] == "Healthy"
            && application["operation"].is_null()
    };
    eventually_within(PATIENCE, "every Application to be synced", || {
        let applications = hub.list(&format!("{API}/applications?labelSelector=service%3D{service}"));
        let synced = applications.iter().filter(is_synced).count();
        if synced == size { Ok(()) } else { Err(format!("{synced} are")) }
    });
}
