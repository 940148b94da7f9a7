//! The HTTP API: resources in, status out, and people's decisions on runs. It also serves the console.

mod access;
mod apply;
mod approvals;
mod audit;
mod authentication;
mod changes;
mod clusters;
mod connections;
mod console;
mod delete;
mod diffs;
mod error;
mod events;
mod fleet;
mod global_stacks;
mod limits;
mod mirror;
mod oidc;
mod openapi;
mod ownership;
mod paging;
mod placements;
mod plan;
mod probes;
mod refusals;
mod resources;
mod rollouts;
mod routes;
mod run_requests;
mod runs;
mod sessions;
mod states;
mod status;
mod subscriptions;
mod telemetry;
mod tls;
mod tokens;
mod visitor;
mod webhooks;

use std::{sync::Arc, time::Duration};

use axum::{extract::State, middleware::map_response_with_state};
use futures::future::join3;
use tender_bus::auth::Issuer;
use tender_health::Health;
use tender_proto::{ids::Hidden, resource::Resource};
use tender_store::Store;
use tokio_util::sync::CancellationToken;

pub use crate::{
    clusters::Joining,
    console::ConsoleOptions,
    limits::Limits,
    oidc::OidcOptions,
    routes::document,
    tls::{Certificate, TlsListener},
};
use crate::{mirror::Mirror, visitor::Visitor};

pub struct Options {
    /// The first admin's.
    pub token: Option<Hidden>,
    /// Without it, nobody signs in.
    pub oidc: Option<OidcOptions>,
    /// Without one, webhooks are refused.
    pub webhook_secret: Option<Hidden>,
    pub console: ConsoleOptions,
    pub issuer: Issuer,
    pub joining: Joining,
    pub limits: Limits,
    pub max_state_bytes: u64,
    /// Nobody may approve what they had a part in.
    pub separate_approver: bool,
    /// How long a worker may be silent before its cluster counts as offline.
    pub offline_after: Duration,
    pub health: Health,
    /// How long it goes on taking requests once it is unready, until load balancers have noticed.
    pub drain_delay: Duration,
}

struct Api {
    store: Store,
    /// Hashes compare in constant time.
    token: Option<blake3::Hash>,
    provider: Option<oidc::Provider>,
    webhook_secret: Option<Hidden>,
    issuer: Issuer,
    joining: Joining,
    limits: Limits,
    max_state_bytes: u64,
    separate_approver: bool,
    offline_after: Duration,
    health: Health,
    /// Cancelled when the delay is over.
    closing: CancellationToken,
    refusals: refusals::Refusals,
    resources: Mirror<Resource>,
    state: Mirror<tender_proto::status::State>,
    fleet: fleet::Index,
    pending_runs: approvals::PendingRuns,
}

type Shared = State<Arc<Api>>;

pub async fn run(
    store: Store,
    listener: impl axum::serve::Listener<Addr = std::net::SocketAddr>,
    options: Options,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let api = Arc::new(Api {
        token: options.token.map(|token| blake3::hash(token.0.as_bytes())),
        provider: options.oidc.map(oidc::Provider::new).transpose()?,
        webhook_secret: options.webhook_secret,
        issuer: options.issuer,
        joining: options.joining,
        limits: options.limits,
        max_state_bytes: options.max_state_bytes,
        separate_approver: options.separate_approver,
        offline_after: options.offline_after,
        health: options.health,
        closing: CancellationToken::new(),
        refusals: refusals::Refusals::default(),
        resources: Mirror::new(store.clone()),
        state: Mirror::new(store.clone()),
        fleet: fleet::Index::default(),
        pending_runs: approvals::PendingRuns::default(),
        store,
    });
    let routes = console::beside(routes::router(&api), &api, options.console)?;
    let routes = routes.layer(map_response_with_state(stop.clone(), probes::discourage_reuse));
    let routes = routes.layer(axum::middleware::from_fn(telemetry::observe));
    tracing::info!("the API listens on {}", listener.local_addr()?);
    let drained = CancellationToken::new();
    let serve = async {
        connections::serve(listener, routes, api.limits.header_timeout, &api.closing).await;
        drained.cancel();
    };
    let close = async {
        stop.run_until_cancelled(api.become_ready()).await;
        stop.cancelled().await;
        tokio::time::sleep(options.drain_delay).await;
        api.closing.cancel();
    };
    let record_refusals = async {
        // Those so far are stored first, in case the draining is cut short.
        api.refusals.write_until(&api.store, &stop).await;
        api.refusals.write_until(&api.store, &drained).await;
    };
    tokio::select! {
        Err(error) = api.resources.follow() => Err(error.into()),
        Err(error) = api.state.follow() => Err(error.into()),
        Err(error) = audit::replay::serve(&api.store) => Err(error),
        _ = join3(serve, close, record_refusals) => Ok(()),
    }
}
