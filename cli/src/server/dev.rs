//! `tender dev`: every service in one process, with the same NATS authorization and sealing as anywhere else.

use std::{collections::BTreeMap, fs::File, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tender_health::Health;
use tender_proto::ids::Hidden;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    certificates::{API, AUTHORITY},
    hosts::{self, Host},
    installation::{CLIENT_SETTINGS, CONTROL_CREDENTIALS, ISSUER, Installation, KEYS},
    joining, lifecycle,
    nats::{self, Nats},
    readiness, services,
};
use crate::{
    Usage,
    args::{Dev, Executor},
    settings::{Settings, read, required},
};

const MEMORY: &str = "dev.json";
/// What `tender keys` needs.
const KEYS_SETTINGS: &str = "dev.toml";
const POLL_INTERVAL: Duration = Duration::from_secs(2);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// What the services are told, which leaves a worker time to release its lease.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// What the next start on this folder carries on with.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    nats: Option<SocketAddr>,
    api: Option<SocketAddr>,
    /// Each handle's kubeconfig.
    clusters: BTreeMap<String, Option<PathBuf>>,
}

pub async fn run(args: &Dev, settings: Settings) -> Result<()> {
    lifecycle::run("dev", &settings, async |health, stop| work(args, settings.clone(), health, stop).await).await
}

async fn work(args: &Dev, settings: Settings, health: Health, stop: CancellationToken) -> Result<()> {
    let clusters = clusters(args)?;
    check_addresses(args, &settings)?;
    let installation = Installation::at(&args.data_dir)?;
    let _lock = prepare(&installation)?;
    installation.issue_certificates(names(args, &settings))?;
    let mut memory: Memory =
        read(&installation.path(MEMORY)).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    if !clusters.is_empty() {
        memory.clusters = clusters;
    }
    let listener = match settings.listen {
        Some(address) => std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?,
        None => nats::listen(memory.api)?,
    };
    listener.set_nonblocking(true)?;
    let (api, mut nats) =
        (listener.local_addr()?, Nats::start(&installation, settings.nats_listen, memory.nats).await?);
    (memory.nats, memory.api) = (Some(nats.address).filter(|address| address.ip().is_loopback()), Some(api));
    installation.write(MEMORY, &serde_json::to_string_pretty(&memory)?)?;

    let settings = local_settings(&installation, nats.address, api, args, settings)?;
    let api_url = required(&settings.api_url, "api_url")?;
    let nats_url = ("nats_url", required(&settings.nats_url, "nats_url")?.clone());
    let files = [("nats_credentials", CONTROL_CREDENTIALS), ("keys_file", KEYS)];
    let [credentials, keys] = files.map(|(setting, name)| (setting, installation.text(name)));
    installation.write_settings(KEYS_SETTINGS, [nats_url, credentials, keys])?;
    let mut tasks = JoinSet::new();
    let serve = async {
        start(&settings, TcpListener::from_std(listener)?, &memory, &mut tasks, &health, &stop).await?;
        installation.configure_clients(api_url)?;
        health.ready();
        announce(&installation, api_url, &memory);
        tasks.join_next().await.transpose()?.unwrap_or(Ok(()))
    };
    let failure = async {
        let error = nats.failure().await;
        // Ctrl-C reaches the child too, perhaps first.
        tokio::time::sleep(Duration::from_millis(200)).await;
        error
    };
    let result = tokio::select! {
        biased;
        () = stop.cancelled() => Ok(()),
        error = failure => Err(error),
        result = serve => result,
    };
    stop.cancel();
    let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, tasks.join_all()).await;
    nats.stop().await;
    result
}

fn check_addresses(args: &Dev, settings: &Settings) -> Result<()> {
    if settings.tls_cert_file.is_some() || settings.tls_key_file.is_some() {
        bail!(Usage("`tender dev` serves only its own certificate; use --tls, and leave tls_cert_file unset".into()));
    }
    let is_exposed = settings.listen.is_some_and(|address| !address.ip().is_loopback());
    if is_exposed && !args.tls && !settings.allow_plain_http {
        bail!(Usage("without --tls, `tender dev` listens only on loopback, such as 127.0.0.1:7420".into()));
    }
    if settings.executor == Some(Executor::Kubernetes) && settings.runner_nats_url.is_none() {
        let Some(listen) = settings.nats_listen else {
            bail!(Usage(
                "pods cannot reach NATS on loopback; add --set nats_listen=ADDRESS:PORT with one that they can".into()
            ));
        };
        if hosts::from_afar(listen, &args.host).is_none() {
            bail!(Usage(format!("pods cannot dial {listen}; add --host NAME with a name or address that they can")));
        }
    }
    Ok(())
}

/// All that the flags and settings say about how this machine is dialled.
fn names(args: &Dev, settings: &Settings) -> Vec<Host> {
    let addresses = [settings.listen, settings.nats_listen].into_iter().flatten().filter_map(Host::of);
    let urls = [&settings.runner_nats_url, &settings.worker_nats_url].into_iter().flatten();
    let dialled = urls.flat_map(|urls| urls.split(',')).filter_map(Host::in_url);
    args.host.iter().cloned().chain(addresses).chain(dialled).collect()
}

fn clusters(args: &Dev) -> Result<BTreeMap<String, Option<PathBuf>>> {
    let mut clusters = BTreeMap::new();
    for given in &args.cluster {
        let (handle, kubeconfig) =
            given.split_once('=').map_or((given.as_str(), None), |(handle, file)| (handle, Some(file)));
        let kubeconfig = kubeconfig.map(|file| {
            std::fs::canonicalize(file)
                .with_context(|| format!("cannot find {file}, the kubeconfig of cluster {handle}"))
        });
        if handle.is_empty() || clusters.insert(handle.to_owned(), kubeconfig.transpose()?).is_some() {
            bail!(Usage(format!("--cluster {given}: each cluster needs a handle of its own")));
        }
    }
    Ok(clusters)
}

/// Gives the lock that keeps a second `tender dev` off the folder.
fn prepare(installation: &Installation) -> Result<File> {
    let lock = File::create(installation.path("dev.lock"))?;
    if lock.try_lock().is_err() {
        bail!("another `tender dev` runs on {}; stop it, or use another --data-dir", installation.path("").display());
    }
    // The file's presence says that this start is ready.
    let _ = std::fs::remove_file(installation.path(CLIENT_SETTINGS));
    if !installation.has_keys() {
        installation.make_identities()?;
        installation.make_authority()?;
        installation.finish()?;
    } else if !installation.has_authority() {
        installation.make_authority()?;
    }
    joining::add_revoker(installation)?;
    Ok(lock)
}

fn local_settings(
    installation: &Installation,
    nats: SocketAddr,
    api: SocketAddr,
    args: &Dev,
    given: Settings,
) -> Result<Settings> {
    let own = |name| args.tls.then(|| installation.path(name));
    let api_url = format!("{}://{}", if args.tls { "https" } else { "http" }, hosts::from_here(api));
    let nats_from_afar = hosts::from_afar(nats, &args.host).map(|address| format!("tls://{address}"));
    let for_pods = nats_from_afar.clone().filter(|_| given.executor == Some(Executor::Kubernetes));
    Ok(Settings {
        console_url: given.console_url.clone().or(Some(api_url.clone())),
        api_url: Some(api_url),
        ca_file: Some(installation.path(AUTHORITY)),
        tls_cert_file: own(API[0]),
        tls_key_file: own(API[1]),
        token: Some(Hidden(installation.token()?)),
        nats_url: Some(format!("tls://{}", hosts::from_here(nats))),
        worker_nats_url: given.worker_nats_url.clone().or(nats_from_afar),
        runner_nats_url: given.runner_nats_url.clone().or(for_pods),
        nats_credentials: Some(installation.path(CONTROL_CREDENTIALS)),
        nats_replicas: None,
        keys_file: Some(installation.path(KEYS)),
        issuer_file: Some(installation.path(ISSUER)),
        revoker_file: Some(installation.path(joining::REVOKER)),
        cache_dir: Some(installation.path("cache")),
        runs_dir: Some(installation.path("runs")),
        allow_local_repositories: true,
        in_cluster: false,
        drain_timeout: Some(DRAIN_TIMEOUT),
        // There is no other replica to go to.
        drain_delay: Some(Duration::ZERO),
        poll_interval: given.poll_interval.or(Some(POLL_INTERVAL)),
        // NATS listens on loopback, which only the host's own network reaches.
        docker_network: given.docker_network.clone().or(Some("host".into())),
        executor: given.executor.or(Some(Executor::Process)),
        ..given
    })
}

async fn start(
    settings: &Settings,
    listener: TcpListener,
    memory: &Memory,
    tasks: &mut JoinSet<Result<()>>,
    health: &Health,
    stop: &CancellationToken,
) -> Result<()> {
    let store = services::open_store(settings, "dev").await?;
    readiness::require_nats(health, store.bus());
    let (holder, stopped) = (store.clone(), stop.clone().cancelled_owned());
    tasks.spawn(async move {
        services::holding(&holder, async {
            stopped.await;
            Ok(())
        })
        .await
    });
    let own = |name| (store.clone(), settings.clone(), health.part(name), stop.clone());
    let [api, scheduler, expander, gateway] = ["api", "scheduler", "expander", "gateway"].map(own);
    tasks.spawn(async move { services::api(api.0, listener, &api.1, api.2, api.3).await });
    tasks.spawn(async move { services::scheduler(scheduler.0, &scheduler.1, scheduler.2, scheduler.3).await });
    tasks.spawn(async move { services::expander(expander.0, &expander.1, expander.2, expander.3).await });
    tasks.spawn(async move { services::gateway(gateway.0, &gateway.1, gateway.2, gateway.3).await });
    for (handle, kubeconfig) in &memory.clusters {
        let context = format!("cluster {handle}");
        let settings = Settings { kubeconfig: kubeconfig.clone(), ..settings.clone() };
        let worker = joining::dev_worker(settings, handle.clone(), stop.clone()).await.context(context.clone())?;
        tasks.spawn(async move { worker.await.context(context) });
    }
    Ok(())
}

fn announce(installation: &Installation, api_url: &str, memory: &Memory) {
    eprintln!("Tender is ready at {api_url}. In another terminal:");
    eprintln!("  export TENDER_CONFIG={}", installation.path(CLIENT_SETTINGS).display());
    eprintln!("The console is at {api_url}/console. Sign in with the token in that file.");
    if memory.clusters.is_empty() {
        eprintln!(
            "It has no worker yet. `--cluster HANDLE=KUBECONFIG` adds a cluster, and `--cluster HANDLE` one for stacks alone."
        );
    }
}
