//! The workload: three objects of about 2 KiB together, with a value for each cluster.

use serde_json::{Value, json};

pub const TEMPLATE: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ configuration.name }}
  labels: {app.kubernetes.io/name: {{ configuration.name }}, app.kubernetes.io/part-of: platform}
data:
  value: "{{ configuration.name }} {{ configuration.round }} {{ cluster.metadata.value }} {{ cluster.tags.zone }}"
  server.toml: |
    cluster = "{{ cluster.handle }}"
    listen = "0.0.0.0:8080"
    upstream = "https://ingest.example.com/v2/{{ cluster.handle }}"
    timeouts = { connect = "2s", read = "30s", idle = "5m" }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ configuration.name }}
  labels: {app.kubernetes.io/name: {{ configuration.name }}, app.kubernetes.io/part-of: platform}
spec:
  selector: {app.kubernetes.io/name: {{ configuration.name }} }
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ configuration.name }}
  labels: {app.kubernetes.io/name: {{ configuration.name }}, app.kubernetes.io/part-of: platform}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: {{ configuration.name }} }
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ configuration.name }} }
    spec:
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault} }
      containers:
        - name: server
          image: registry.example.com/platform/{{ configuration.name }}:1.4.{{ configuration.round }}
          args: [--config, /etc/server/server.toml, --log-format, json]
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5}
          resources: {requests: {cpu: 50m, memory: 64Mi}, limits: {memory: 256Mi} }
          volumeMounts:
            - {name: settings, mountPath: /etc/server, readOnly: true}
      volumes:
        - {name: settings, configMap: {name: {{ configuration.name }} } }
"#;

#[derive(Clone)]
pub struct Cluster {
    pub handle: String,
    /// Random, so that a worker can have it only from Tender.
    value: u64,
    pub zone: usize,
}

impl Cluster {
    pub fn new(number: usize) -> Self {
        Self { handle: format!("edge-{number:05}"), value: fastrand::u64(..), zone: 0 }
    }

    pub fn manifest(&self) -> Value {
        let tags = json!({"tier": "edge", "zone": format!("z{}", self.zone)});
        let metadata = json!({"value": format!("v{:x}", self.value)});
        resource("Cluster", &self.handle, json!({"handle": self.handle, "tags": tags, "metadata": metadata}))
    }

    /// What the ConfigMap of [`TEMPLATE`] must hold here.
    pub fn expects(&self, service: &str, round: usize) -> String {
        format!("{service} {round} v{:x} z{}", self.value, self.zone)
    }
}

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "deployments.plural.sh/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn service(name: &str, round: usize) -> Value {
    let template = json!({
        "namespace": "apps",
        "repositoryRef": {"name": "sources"},
        "git": {"ref": "main", "folder": "app"},
        "configuration": {"name": name, "round": round.to_string()},
    });
    resource("GlobalService", name, json!({"tags": {"tier": "edge"}, "template": template}))
}
