//! Settings, from a file, then `TENDER_*` variables, then flags. `docs/installing.md` describes each.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    num::NonZeroU32,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use config::{Config, Environment, File, FileFormat, Source};
use serde::{Deserialize, de::IgnoredAny};
use tender_kubernetes::KubernetesAccess;
use tender_proto::ids::Hidden;

use crate::{Usage, args::Executor};

/// Settings that a command's own flags may give.
pub type Flags = Vec<(&'static str, Option<String>)>;

/// A list, or one text that holds several, as a variable does.
#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a text, or a list of texts")]
pub enum Words {
    Text(String),
    List(Vec<String>),
}

impl Words {
    pub fn split(&self) -> Vec<String> {
        match self {
            Words::Text(text) => text.replace(',', " ").split_whitespace().map(String::from).collect(),
            Words::List(words) => words.clone(),
        }
    }
}

/// An absent value takes the default of the service that reads it.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub api_url: Option<String>,
    pub token: Option<Hidden>,
    pub ca_file: Option<PathBuf>,
    pub listen: Option<SocketAddr>,
    pub tls_cert_file: Option<PathBuf>,
    pub tls_key_file: Option<PathBuf>,
    pub allow_plain_http: bool,
    pub webhook_secret: Option<Hidden>,
    pub separate_approver: bool,
    pub console_url: Option<String>,
    pub trace_url: Option<String>,

    pub oidc_issuer: Option<String>,
    pub oidc_client_id: Option<String>,
    pub oidc_client_secret: Option<Hidden>,
    pub oidc_scopes: Option<Words>,
    pub oidc_groups_claim: Option<String>,
    pub oidc_ca: Option<PathBuf>,
    pub oidc_trust_email: bool,
    #[serde(with = "humantime_serde")]
    pub session_lifetime: Option<Duration>,

    pub health_listen: Option<SocketAddr>,
    #[serde(with = "humantime_serde")]
    pub drain_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub drain_delay: Option<Duration>,

    pub nats_url: Option<String>,
    pub nats_listen: Option<SocketAddr>,
    pub nats_credentials: Option<PathBuf>,
    pub nats_replicas: Option<usize>,
    pub allow_unsafe_nats: bool,
    pub keys_file: Option<PathBuf>,
    pub issuer_file: Option<PathBuf>,

    pub revoker_file: Option<PathBuf>,
    pub worker_nats_url: Option<String>,
    #[serde(with = "humantime_serde")]
    pub credentials_ttl: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub runner_credentials_ttl: Option<Duration>,
    pub join_token: Option<Hidden>,
    pub join_token_file: Option<PathBuf>,
    pub credentials_secret: Option<String>,

    #[serde(with = "humantime_serde")]
    pub poll_interval: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub lease_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub runner_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub step_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub step_grace: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub gate_timeout: Option<Duration>,
    pub strict: bool,
    #[serde(with = "humantime_serde")]
    pub offline_after: Option<Duration>,
    pub deletion_guard: Option<bool>,
    pub deletion_guard_min_clusters: Option<u32>,
    pub deletion_guard_percent: Option<u32>,
    #[serde(with = "humantime_serde")]
    pub deletion_guard_window: Option<Duration>,
    pub retention: Option<bool>,
    pub keep_runs: Option<usize>,
    #[serde(with = "humantime_serde")]
    pub blob_grace: Option<Duration>,

    pub cache_dir: Option<PathBuf>,
    pub concurrency: Option<usize>,
    pub allow_local_repositories: bool,

    pub kubeconfig: Option<PathBuf>,
    pub in_cluster: bool,
    pub worker_namespace: Option<String>,
    #[serde(with = "humantime_serde")]
    pub worker_lease: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub heartbeat: Option<Duration>,
    pub executor: Option<Executor>,
    pub runs_dir: Option<PathBuf>,
    pub max_runs: Option<usize>,
    pub runner_nats_url: Option<String>,
    pub harness: Option<PathBuf>,
    pub harness_image: Option<String>,
    pub runner_namespaces: Option<Words>,
    pub runner_service_account: Option<String>,
    pub stacks_only: bool,
    pub docker_host: Option<String>,
    pub docker_network: Option<String>,

    pub operator_namespace: Option<String>,
    pub operator_settings_namespace: Option<String>,
    pub operator_projects: Option<Words>,
    pub operator_cluster: Option<String>,
    #[serde(with = "humantime_serde")]
    pub operator_lease: Option<Duration>,

    pub max_request_bytes: Option<u64>,
    pub max_apply_bytes: Option<u64>,
    pub max_webhook_bytes: Option<u64>,
    #[serde(with = "humantime_serde")]
    pub header_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub body_timeout: Option<Duration>,
    pub max_streams_per_actor: Option<NonZeroU32>,
    pub rate_per_actor: Option<NonZeroU32>,
    pub rate_per_address: Option<NonZeroU32>,

    pub max_template_bytes: Option<usize>,
    pub max_bundle_bytes: Option<usize>,
    pub max_source_bytes: Option<usize>,
    pub max_log_bytes: Option<u64>,
    pub max_state_bytes: Option<u64>,
}

impl Settings {
    pub fn kubernetes(&self) -> Option<KubernetesAccess> {
        let in_cluster = self.in_cluster.then_some(KubernetesAccess::InCluster);
        self.kubeconfig.clone().map(KubernetesAccess::Kubeconfig).or(in_cluster)
    }

    pub fn load(file: Option<&Path>, overrides: &[String], flags: Flags) -> Result<Self> {
        let text = file.map(read).transpose()?.unwrap_or_default();
        let from_file = File::from_str(&text, FileFormat::Toml);
        // The parser's message quotes the line, which may hold the token.
        let mut named = from_file.collect().ok().with_context(|| {
            format!("{} is not valid TOML; compare it with docs/installing.md", file.unwrap_or(Path::new("")).display())
        })?;
        let mut layers = Config::builder().add_source(from_file).add_source(Environment::with_prefix("TENDER"));
        for pair in overrides {
            let (key, value) = pair.split_once('=').ok_or_else(|| Usage("--set takes KEY=VALUE".into()))?;
            named.insert(key.into(), value.into());
            layers = layers.set_override(key, value)?;
        }
        for (key, value) in flags {
            layers = layers.set_override_option(key, value)?;
        }
        warn_of_unknown(named.into_keys());
        layers.build()?.try_deserialize().context("a setting is not valid; see docs/installing.md")
    }
}

/// Variables are left out, since `TENDER_` also begins some that are no settings.
fn warn_of_unknown(keys: impl Iterator<Item = String>) {
    #[derive(Deserialize)]
    struct Leftovers {
        #[serde(flatten)]
        _known: Settings,
        #[serde(flatten)]
        unknown: BTreeMap<String, IgnoredAny>,
    }
    for key in keys {
        // A known key is either taken or refused for its value.
        let probe = serde_json::from_value::<Leftovers>(serde_json::json!({ &key: null }));
        if probe.is_ok_and(|leftovers| !leftovers.unknown.is_empty()) {
            eprintln!("warning: there is no setting {key}; see docs/installing.md");
        }
    }
}

pub fn required<'a, T>(value: &'a Option<T>, key: &str) -> Result<&'a T> {
    let variable = format!("TENDER_{}", key.to_uppercase());
    value
        .as_ref()
        .with_context(|| format!("the setting {key} is missing; set TENDER_CONFIG to a settings file, or {variable}"))
}

pub fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}
