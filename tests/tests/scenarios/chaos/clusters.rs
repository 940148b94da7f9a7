//! The API server that the clusters share. It logs each write, and workers reach it through a front that can throttle.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tender_tests::{Kubernetes, Port, Proxy, background, temp_dir, write_files};
use tokio::task::JoinHandle;

use super::api::PATIENCE;

pub const NAMESPACE: &str = "chaos";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Object {
    pub uid: String,
    pub value: String,
}

/// A line of the API server's audit log.
#[derive(Clone, Debug, Serialize)]
pub struct Write {
    pub at: Timestamp,
    pub name: String,
    /// The resource version and the value that it left; absent for a deletion.
    pub left: Option<(u64, String)>,
}

pub struct Clusters {
    pub kubernetes: Kubernetes,
    pub server: Arc<Server>,
    /// Between the workers and the front.
    pub network: Proxy,
    front: JoinHandle<()>,
    _port: Port,
    dir: TempDir,
}

pub struct Server {
    http: reqwest::Client,
    url: String,
    token: String,
    pub throttles: AtomicBool,
}

impl Clusters {
    pub fn start() -> Self {
        let (dir, port) = (temp_dir(), Port::reserve());
        let rule = json!({
            "level": "RequestResponse",
            "namespaces": [NAMESPACE],
            "verbs": ["create", "update", "patch", "delete"],
            "resources": [{"resources": ["configmaps"]}],
            "omitStages": ["RequestReceived"],
        });
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [rule]});
        write_files(dir.path(), &[("policy", &policy.to_string())]);
        let at = dir.path().display();
        let kubernetes = Kubernetes::start_with(&[
            &format!("--audit-policy-file={at}/policy"),
            &format!("--audit-log-path={at}/audit"),
        ]);

        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(kubernetes.kubeconfig()).unwrap()).unwrap();
        let (server, network) = (Arc::new(Server::of(&kubeconfig)), Proxy::to(&port));
        kubeconfig["clusters"][0]["cluster"] = json!({"server": format!("http://{}", network.address())});
        write_files(dir.path(), &[("kubeconfig", &kubeconfig.to_string())]);
        let listener = background().block_on(tokio::net::TcpListener::bind(port.address())).unwrap();
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
        let router = Router::new().fallback(pass_on).with_state(server.clone());
        let front = background().spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { kubernetes, server, network, front, _port: port, dir }
    }

    pub fn workers_kubeconfig(&self) -> PathBuf {
        self.dir.path().join("kubeconfig")
    }

    /// A server that is killed may leave out its last writes, or cut a line short.
    pub fn writes(&self) -> Vec<Write> {
        let log = fs::read_to_string(self.dir.path().join("audit")).unwrap();
        let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let took_effect = |event: &Value| {
            event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300)
                && !text(event, "/requestURI").contains("dryRun")
        };
        let write = |event: Value| Write {
            at: text(&event, "/stageTimestamp").parse().unwrap(),
            name: text(&event, "/objectRef/name"),
            left: (event["verb"] != "delete").then(|| {
                let version = text(&event, "/responseObject/metadata/resourceVersion").parse().unwrap();
                (version, text(&event, "/responseObject/data/value"))
            }),
        };
        events.filter(took_effect).map(write).collect()
    }
}

impl Drop for Clusters {
    fn drop(&mut self) {
        self.front.abort();
    }
}

impl Server {
    fn of(kubeconfig: &Value) -> Self {
        let authority = fs::read(text(kubeconfig, "/clusters/0/cluster/certificate-authority")).unwrap();
        let authority = reqwest::Certificate::from_pem_bundle(&authority).unwrap();
        Self {
            http: reqwest::Client::builder().no_proxy().tls_certs_only(authority).build().unwrap(),
            url: text(kubeconfig, "/clusters/0/cluster/server"),
            token: text(kubeconfig, "/users/0/user/token"),
            throttles: false.into(),
        }
    }

    /// The ConfigMaps by name, asked past the front.
    pub fn objects(&self) -> Result<BTreeMap<String, Object>, String> {
        let request = self.http.get(format!("{}/api/v1/namespaces/{NAMESPACE}/configmaps", self.url));
        let request = request.bearer_auth(&self.token).timeout(PATIENCE);
        let list = background().block_on(async { request.send().await?.error_for_status()?.json::<Value>().await });
        let list = list.map_err(|error| error.to_string())?;
        let object = |item| Object { uid: text(item, "/metadata/uid"), value: text(item, "/data/value") };
        Ok(list["items"].as_array().unwrap().iter().map(|item| (text(item, "/metadata/name"), object(item))).collect())
    }
}

fn text(value: &Value, pointer: &str) -> String {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_else(|| panic!("no {pointer} in {value}")).into()
}

async fn pass_on(State(server): State<Arc<Server>>, request: Request) -> Response {
    if server.throttles.load(Ordering::Relaxed) {
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 429, "reason": "TooManyRequests",
            "message": "Too many requests, please try again later.",
        });
        return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")], Json(status)).into_response();
    }
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let Ok(body) = to_bytes(body, usize::MAX).await else { return StatusCode::BAD_REQUEST.into_response() };
    let request = server.http.request(head.method, format!("{}{}", server.url, head.uri));
    match request.headers(head.headers).body(body).send().await {
        Ok(answer) => {
            let mut headers = answer.headers().clone();
            headers.remove(header::TRANSFER_ENCODING);
            (answer.status(), headers, Body::from_stream(answer.bytes_stream())).into_response()
        }
        Err(_) => StatusCode::BAD_GATEWAY.into_response(),
    }
}
