//! An API server, and a client of it that costs little.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::sync::LazyLock;

use futures::{StreamExt, stream};
use reqwest::{Certificate, Method, RequestBuilder, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tender_tests::Kubernetes;
use tokio::runtime::Runtime;

const CONNECTIONS: usize = 16;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("start a runtime"));

/// Requests that have been answered, by verb and resource.
pub type Requests = BTreeMap<(String, String), u64>;

pub struct Server {
    pub kubernetes: Kubernetes,
    pub url: String,
    pub token: String,
    pub authority: Vec<u8>,
    http: reqwest::Client,
}

impl Server {
    /// It answers at every address of the private network.
    pub fn start() -> Self {
        let kubernetes = Kubernetes::syncing_at(Ipv4Addr::UNSPECIFIED);
        let config: Value = serde_json::from_slice(&fs::read(kubernetes.kubeconfig()).unwrap()).unwrap();
        let text = |pointer| config.pointer(pointer).and_then(Value::as_str).unwrap().to_owned();
        let authority = fs::read(text("/clusters/0/cluster/certificate-authority")).unwrap();
        #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let roots = Certificate::from_pem_bundle(&authority).unwrap();
        let http = reqwest::Client::builder().no_proxy().http1_only().tls_certs_only(roots).build().unwrap();
        Self {
            kubernetes,
            url: text("/clusters/0/cluster/server"),
            token: text("/users/0/user/token"),
            authority,
            http,
        }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub fn try_get(&self, path: &str) -> Result<String, String> {
        RUNTIME.block_on(answer(self.request(Method::GET, path)))
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        let mut list: Value = serde_json::from_str(&self.try_get(path).unwrap()).unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Server-side apply of each manifest at its path.
    pub fn apply(&self, manifests: impl IntoIterator<Item = (String, String)>) {
        let apply = async |(path, manifest): (String, String)| {
            let request = self.request(Method::PATCH, &format!("{path}?fieldManager=benchmark&force=true"));
            answer(request.header(CONTENT_TYPE, "application/apply-patch+yaml").body(manifest)).await.unwrap();
        };
        RUNTIME.block_on(stream::iter(manifests).for_each_concurrent(CONNECTIONS, apply));
    }

    pub fn create_namespaces(&self, names: &[impl AsRef<str>]) {
        self.apply(names.iter().map(AsRef::as_ref).map(|name| {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            (format!("/api/v1/namespaces/{name}"), namespace.to_string())
        }));
    }

    /// By the server's own count.
    pub fn requests(&self) -> Requests {
        let mut requests = Requests::new();
        for line in self.try_get("/metrics").unwrap().lines() {
            let Some(line) = line.strip_prefix("apiserver_request_total{") else { continue };
            let label = |name: &str| line.split_once(&format!(",{name}=\"")).unwrap().1.split('"').next().unwrap();
            let count: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
            *requests.entry((label("verb").into(), label("resource").into())).or_default() += count as u64;
        }
        requests
    }

    pub fn requests_since(&self, before: &Requests) -> Requests {
        let mut requests = self.requests();
        requests.retain(|key, count| {
            *count -= before.get(key).unwrap_or(&0);
            *count > 0
        });
        requests
    }
}

async fn answer(request: RequestBuilder) -> Result<String, String> {
    let response = request.send().await.map_err(|error| format!("{error:?}"))?;
    let (status, url) = (response.status(), response.url().clone());
    let body = response.text().await.map_err(|error| format!("{error:?}"))?;
    if status.is_success() { Ok(body) } else { Err(format!("{url} answered {status}: {body}")) }
}
