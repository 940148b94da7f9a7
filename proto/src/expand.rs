//! What a scheduler asks of an expander, and the answers. Both travel sealed, since requests hold secrets.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    ids::{BlobId, Digest, Hidden, Partition, ResourceKey},
    task::{Rendered, SyncOptions},
};

/// The failure of a job that has been set aside, since it seems to stop whoever takes it.
pub const SET_ASIDE: &str = "expanders stopped four times during this job; check their memory limit and their logs";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub ticket: Ticket,
    pub job: Job,
}

/// Comes back unchanged with the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    pub partition: Partition,
    pub lease: u64,
    /// Rises with each request under one lease, so a late answer is known as such.
    pub number: u64,
    pub owner: ResourceKey,
    /// Absent for a stack.
    pub service: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a job lives only until it is sent or done")]
pub enum Job {
    /// Find what the source is now, by a look that starts after the request arrives, and store its files.
    Resolve(Source),
    Render(Box<Render>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Git { url: String, reference: String, folder: String, files: Vec<String>, credentials: Credentials },
    Chart { url: String, chart: String, version: Option<String>, timeout: Option<Duration>, credentials: Credentials },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Credentials {
    pub username: Option<Hidden>,
    pub password: Option<Hidden>,
    pub private_key: Option<Hidden>,
    pub passphrase: Option<Hidden>,
    /// Sent in place of a user name and a password.
    pub bearer_token: Option<Hidden>,
    /// In PEM: an authority to trust beside the system's, and the client's own certificate and key.
    pub ca_certificate: Option<Hidden>,
    pub client_certificate: Option<Hidden>,
    pub client_key: Option<Hidden>,
    /// Speak plain HTTP to an OCI registry.
    pub plain_http: bool,
}

/// A source at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// The commit, or the chart's version.
    pub revision: String,
    /// A tar of the folder or the chart. Equal files give an equal blob, whatever the commit.
    pub files: BlobId,
    /// A chart here tests the cluster's API list, which is therefore one of its inputs.
    pub reads_api_versions: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Render {
    pub recipe: Recipe,
    pub targets: Vec<Target>,
}

/// All that a render depends on, but for the cluster.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    pub service: String,
    pub namespace: String,
    /// The service's git folder: manifests, a chart, or only values files for `chart`.
    pub folder: Option<BlobId>,
    /// A chart that comes from elsewhere than `folder`.
    pub chart: Option<BlobId>,
    /// More folders, each with the path in `folder`'s tree where it is placed.
    pub sources: Vec<(String, BlobId)>,
    pub renderers: Vec<RendererOptions>,
    pub kustomize: Option<KustomizeOptions>,
    /// Objects that need no source, such as a ManagedNamespace's own.
    pub objects: Vec<Value>,
    /// Present when the spec has a `helm` block.
    pub helm: Option<HelmOptions>,
    pub configuration: BTreeMap<String, Hidden>,
    /// By the context's name.
    pub contexts: BTreeMap<String, Value>,
    /// By the stack's name, then the output's.
    pub imports: BTreeMap<String, BTreeMap<String, Hidden>>,
    /// The values in `contexts` and `imports` that no message may show.
    pub sensitive: Vec<Value>,
    pub templated: bool,
    pub strict: bool,
    pub options: SyncOptions,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct HelmOptions {
    pub release: Option<String>,
    pub values_files: Vec<String>,
    /// Overrides `values_files`.
    pub values: Option<Value>,
    /// YAML texts from a Secret or a ConfigMap, each with a label for errors. They override `values`, in order.
    pub values_texts: Vec<(String, Hidden)>,
    pub ignore_hooks: bool,
    pub ignore_crds: bool,
    pub lua_script: Option<String>,
    pub lua_file: Option<String>,
    pub lua_folder: Option<String>,
    pub kustomize_postrender: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct KustomizeOptions {
    pub path: String,
    pub enable_helm: bool,
    pub envsubst: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RendererOptions {
    pub path: String,
    pub renderer: RendererKind,
    pub helm: Option<HelmOptions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RendererKind {
    Auto,
    Raw,
    Helm,
    Kustomize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub cluster: ClusterValues,
    pub inputs: Digest,
    /// What this cluster has now, to be returned if its `key` still holds.
    pub previous: Option<Rendered>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterValues {
    pub handle: String,
    pub name: String,
    pub management: bool,
    pub tags: BTreeMap<String, String>,
    pub metadata: Value,
    /// As the API server gives it, such as `v1.34.1-eks-1`.
    pub version: String,
    /// In Plural's spelling, such as `EKS`.
    pub distro: String,
    /// A blob that holds a `Vec<String>` of `group/version` and `group/version/Kind`. Set only if a chart reads it.
    pub api_versions: Option<BlobId>,
}

impl ClusterValues {
    /// `cluster` in templates, in both of Plural's spellings.
    pub fn binding(&self) -> Value {
        let version = json!(self.version.trim_start_matches('v'));
        let fields = [
            ("ID", json!(self.handle)),
            ("Self", json!(self.management)),
            ("Handle", json!(self.handle)),
            ("Name", json!(self.name)),
            ("Version", version.clone()),
            ("CurrentVersion", version.clone()),
            ("currentVersion", version),
            ("Tags", json!(self.tags)),
            ("Metadata", if self.metadata.is_null() { json!({}) } else { self.metadata.clone() }),
            ("Distro", json!(self.distro)),
        ];
        fields
            .into_iter()
            .flat_map(|(name, value)| [(name.to_lowercase(), value.clone()), (name.into(), value)])
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub ticket: Ticket,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Resolved(Result<Snapshot, String>),
    /// A render may be answered in several parts.
    Rendered(Vec<TargetResult>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetResult {
    pub cluster: String,
    pub inputs: Digest,
    pub result: Result<Rendered, Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    /// The same inputs may succeed later.
    pub transient: bool,
}
