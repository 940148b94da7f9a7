//! Each service's options, from the settings.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tender_api::TlsListener;
use tender_bus::{Bus, auth::Issuer, explain};
use tender_health::Health;
use tender_proto::rollout::Guard;
use tender_seal::Keyring;
use tender_store::Store;
use tender_worker::runs;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{joining, lifecycle};
use crate::{
    args::Executor,
    settings::{Settings, read, required},
};

const SHORTEST_TOKEN: usize = 16;
const SHORTEST_SAFE_GRACE: Duration = Duration::from_hours(1);

pub async fn connect(settings: &Settings, name: &str) -> Result<Bus> {
    let credentials = read(required(&settings.nats_credentials, "nats_credentials")?)?;
    let bus = Bus::connect(required(&settings.nats_url, "nats_url")?, &credentials, name, None).await?;
    check_confinement(&bus, settings)?;
    Ok(bus.with_replicas(settings.nats_replicas.unwrap_or(1)))
}

fn blob_grace(settings: &Settings) -> Result<Duration> {
    let grace = settings.blob_grace.unwrap_or(tender_store::DEFAULT_BLOB_GRACE);
    ensure!(grace.as_secs() >= 1, "the setting blob_grace must be at least 1s; `retention = false` keeps all blobs");
    if grace < SHORTEST_SAFE_GRACE {
        tracing::warn!(
            "blob_grace is under 1h, so a slow plan or a busy service may lose a blob; use that only in tests"
        );
    }
    Ok(grace)
}

/// Waits for NATS and JetStream, so that services can be started in any order.
pub async fn open_store(settings: &Settings, name: &str) -> Result<Store> {
    required(&settings.nats_credentials, "nats_credentials")?;
    let keys_file = required(&settings.keys_file, "keys_file")?;
    let keyring = || Keyring::read(keys_file);
    keyring()?;
    let grace = blob_grace(settings)?;
    let bus = connect(settings, name).await?;
    let holder =
        format!("{name} on {}, process {}", rustix::system::uname().nodename().to_string_lossy(), std::process::id());
    loop {
        match Store::open_as(bus.clone(), keyring()?, &holder).await {
            Err(error) if error.is_transient() => tracing::warn!("waiting for JetStream: {}", explain(&error)),
            opened => return Ok(opened.inspect(|store| store.set_blob_grace(grace))?),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// Workers and runners do not check: it would stop no thief of their credentials, and could cost a run its state.
fn check_confinement(bus: &Bus, settings: &Settings) -> Result<()> {
    let Some(version) = bus.unconfining_release() else { return Ok(()) };
    let flaw = format!(
        "NATS is {version}, whose message tracing lets any worker or runner overwrite any record (CVE-2026-33249); \
         install 2.11.15, 2.12.6 or a later release"
    );
    ensure!(settings.allow_unsafe_nats, "{flaw}, or accept that with --set allow_unsafe_nats=true");
    tracing::warn!("{flaw}");
    Ok(())
}

/// Does the work while the store follows changes of the keys.
pub async fn holding(store: &Store, work: impl Future<Output = Result<()>>) -> Result<()> {
    // A task of its own, so that a long round of deciding does not hold it up.
    let follower = store.clone();
    let mut following = JoinSet::new();
    following.spawn(async move { follower.follow_installation().await });
    let result = tokio::select! {
        result = work => result,
        Some(Ok(replaced)) = following.join_next() => Err(replaced.into()),
    };
    following.shutdown().await;
    store.check_out().await;
    result
}

fn issuer(settings: &Settings) -> Result<Issuer> {
    let file = required(&settings.issuer_file, "issuer_file")?;
    let issuer = Issuer::from_seed(&read(file)?).with_context(|| file.display().to_string())?;
    let own_credentials = read(required(&settings.nats_credentials, "nats_credentials")?)?;
    Ok(issuer.with_authority(tender_bus::tls::authority_of(&own_credentials)))
}

pub async fn api(
    store: Store,
    listener: TcpListener,
    settings: &Settings,
    health: Health,
    stop: CancellationToken,
) -> Result<()> {
    let token = settings.token.clone();
    let is_long = token.as_ref().is_none_or(|token| token.0.len() >= SHORTEST_TOKEN);
    ensure!(is_long, "the setting token must have at least {SHORTEST_TOKEN} characters");
    let tender_scheduler::Options { max_state_bytes, offline_after, .. } = scheduler_options(settings)?;
    let webhook_secret = settings.webhook_secret.clone();
    let options = tender_api::Options {
        limits: api_limits(settings)?,
        token,
        oidc: super::sign_in::options(settings)?,
        webhook_secret,
        console: tender_api::ConsoleOptions {
            url: settings.console_url.clone(),
            trace_url: settings.trace_url.clone(),
        },
        separate_approver: settings.separate_approver,
        issuer: issuer(settings)?,
        joining: joining::for_api(settings)?,
        max_state_bytes,
        offline_after,
        health,
        drain_delay: lifecycle::drain_delay(settings)?,
    };
    let expiries = super::expiry::watch(store.clone(), settings);
    let serve = async {
        match super::https::certificate(settings, listener.local_addr()?)? {
            Some(certificate) => tender_api::run(store, TlsListener::new(listener, certificate), options, stop).await,
            None => tender_api::run(store, listener, options, stop).await,
        }
    };
    tokio::select! {
        result = serve => result,
        never = expiries => match never {},
    }
}

fn api_limits(settings: &Settings) -> Result<tender_api::Limits> {
    let defaults = tender_api::Limits::default();
    let limits = tender_api::Limits {
        max_request_bytes: settings.max_request_bytes.unwrap_or(defaults.max_request_bytes),
        max_apply_bytes: settings.max_apply_bytes.unwrap_or(defaults.max_apply_bytes),
        max_webhook_bytes: settings.max_webhook_bytes.unwrap_or(defaults.max_webhook_bytes),
        header_timeout: settings.header_timeout.unwrap_or(defaults.header_timeout),
        body_timeout: settings.body_timeout.unwrap_or(defaults.body_timeout),
        max_streams_per_actor: settings.max_streams_per_actor.unwrap_or(defaults.max_streams_per_actor),
        rate_per_actor: settings.rate_per_actor.unwrap_or(defaults.rate_per_actor),
        rate_per_address: settings.rate_per_address.unwrap_or(defaults.rate_per_address),
    };
    for (name, timeout) in [("header_timeout", limits.header_timeout), ("body_timeout", limits.body_timeout)] {
        ensure!((1..=3600).contains(&timeout.as_secs()), "the setting {name} must be from 1s to 1h");
    }
    Ok(limits)
}

fn scheduler_options(settings: &Settings) -> Result<tender_scheduler::Options> {
    let defaults = tender_scheduler::Options::default();
    let options = tender_scheduler::Options {
        poll_interval: settings.poll_interval.unwrap_or(defaults.poll_interval),
        lease_timeout: settings.lease_timeout.unwrap_or(defaults.lease_timeout),
        runner_timeout: settings.runner_timeout.unwrap_or(defaults.runner_timeout),
        step_timeout: settings.step_timeout.unwrap_or(defaults.step_timeout),
        step_grace: settings.step_grace.unwrap_or(defaults.step_grace),
        max_log_bytes: settings.max_log_bytes.unwrap_or(defaults.max_log_bytes),
        gate_timeout: settings.gate_timeout.unwrap_or(defaults.gate_timeout),
        max_state_bytes: settings.max_state_bytes.unwrap_or(defaults.max_state_bytes),
        strict: settings.strict,
        offline_after: settings.offline_after.unwrap_or(defaults.offline_after),
        guard: Guard {
            enabled: settings.deletion_guard.unwrap_or(defaults.guard.enabled),
            min_clusters: settings.deletion_guard_min_clusters.unwrap_or(defaults.guard.min_clusters),
            percent: settings.deletion_guard_percent.unwrap_or(defaults.guard.percent),
            window: settings.deletion_guard_window.unwrap_or(defaults.guard.window),
        },
        retention: settings.retention.unwrap_or(defaults.retention),
        keep_runs: settings.keep_runs.unwrap_or(defaults.keep_runs),
    };
    ensure!(options.offline_after.as_secs() >= 1, "the setting offline_after must be at least 1s");
    ensure!(options.keep_runs >= 1, "the setting keep_runs must be at least 1; `retention = false` keeps all");
    ensure!(options.guard.percent <= 100, "the setting deletion_guard_percent must be from 0 to 100");
    ensure!((1..=3600).contains(&options.lease_timeout.as_secs()), "the setting lease_timeout must be from 1s to 1h");
    ensure!(options.runner_timeout.as_secs() >= 10, "the setting runner_timeout must be at least 10s");
    Ok(options)
}

pub async fn scheduler(store: Store, settings: &Settings, health: Health, stop: CancellationToken) -> Result<()> {
    tender_scheduler::run(store, scheduler_options(settings)?, health, stop).await
}

pub async fn gateway(store: Store, settings: &Settings, health: Health, stop: CancellationToken) -> Result<()> {
    let tender_scheduler::Options { max_log_bytes, max_state_bytes, .. } = scheduler_options(settings)?;
    let issuer = issuer(settings)?;
    let Some(revoker) = stop.run_until_cancelled(joining::revoker(settings, &issuer)).await else { return Ok(()) };
    let options = tender_gateway::Options {
        revoker: revoker?,
        issuer,
        credentials_ttl: joining::credentials_ttl(settings)?,
        runner_credentials_ttl: joining::runner_credentials_ttl(settings)?,
        max_log_bytes,
        max_state_bytes,
    };
    tender_gateway::run(store, options, health, stop).await
}

fn limits(settings: &Settings) -> tender_expander::Limits {
    let defaults = tender_expander::Limits::default();
    tender_expander::Limits {
        template_output: settings.max_template_bytes.unwrap_or(defaults.template_output),
        bundle: settings.max_bundle_bytes.unwrap_or(defaults.bundle),
        source: settings.max_source_bytes.unwrap_or(defaults.source),
    }
}

pub async fn expander(store: Store, settings: &Settings, health: Health, stop: CancellationToken) -> Result<()> {
    let options = tender_expander::Options {
        cache_dir: required(&settings.cache_dir, "cache_dir")?.clone(),
        concurrency: settings
            .concurrency
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from)),
        git: "git".into(),
        helm: "helm".into(),
        kustomize: "kustomize".into(),
        allow_local_repositories: settings.allow_local_repositories,
        limits: limits(settings),
    };
    tender_expander::run(store, options, health, stop).await
}

pub async fn worker(settings: &Settings, health: Health, stop: CancellationToken) -> Result<()> {
    let kubernetes = settings.kubernetes();
    let namespace = settings.worker_namespace.clone().unwrap_or_else(|| "tender-system".into());
    let runs = settings.executor.map(|executor| run_options(executor, settings)).transpose()?;
    let (vault, token) = (joining::vault(settings, kubernetes.as_ref(), &namespace).await?, joining::token(settings)?);
    health.unready("waiting to join");
    let enrol = tender_worker::enrol(&vault, token.as_ref(), settings.nats_url.as_deref());
    let Some(member) = stop.run_until_cancelled(enrol).await.transpose()? else { return Ok(()) };
    let options = tender_worker::Options {
        nats_url: member.nats_url,
        credentials: member.credentials,
        vault: Some(vault),
        cluster: member.cluster,
        kubernetes,
        namespace,
        lease_duration: settings.worker_lease.unwrap_or(Duration::from_secs(15)),
        heartbeat: settings.heartbeat.unwrap_or(Duration::from_secs(10)),
        max_bundle_bytes: limits(settings).bundle,
        runs,
        stacks_only: settings.stacks_only,
        health,
        time_to_finish: lifecycle::time_to_finish(settings)?,
    };
    tender_worker::run(options, stop).await
}

fn run_options(executor: Executor, settings: &Settings) -> Result<runs::Options> {
    let this_program = std::env::current_exe().context("cannot find the tender program")?;
    let executor = match executor {
        Executor::Process => runs::ExecutorOptions::Process {
            harness: this_program,
            args: vec!["harness".into()],
            runs_dir: required(&settings.runs_dir, "runs_dir")?.clone(),
        },
        Executor::Docker => runs::ExecutorOptions::Docker {
            harness: settings.harness.clone().unwrap_or_else(|| this_program.with_file_name("tender-harness")),
            host: settings.docker_host.clone().or_else(|| std::env::var("DOCKER_HOST").ok()),
            network: settings.docker_network.clone(),
        },
        Executor::Kubernetes => {
            let image =
                required(&settings.harness_image, "harness_image").context("docs/pods.md says how to build one")?;
            let placement = runs::Placement {
                namespaces: settings.runner_namespaces.iter().flat_map(|words| words.split()).collect(),
                service_account: settings.runner_service_account.clone(),
            };
            runs::ExecutorOptions::Kubernetes { harness_image: image.clone(), placement }
        }
    };
    Ok(runs::Options { executor, max_runs: settings.max_runs.unwrap_or(8), nats_url: settings.runner_nats_url.clone() })
}
