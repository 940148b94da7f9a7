//! `GET /healthz`, `GET /readyz` and `GET /metrics`, in plain HTTP.

use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
    serve::Listener,
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tender_telemetry::metrics;
use tokio::net::TcpListener;

use crate::Health;

const HEADER_TIMEOUT: Duration = Duration::from_secs(5);

/// Liveness asks no other server, since a restart would not mend that one.
pub fn routes(health: Health) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(async || ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::text())))
        .with_state(health)
}

async fn readiness(State(health): State<Health>) -> (StatusCode, String) {
    match health.why_unready() {
        None => (StatusCode::OK, "ok\n".into()),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}

/// `axum::serve` would let silent connections use up the service's file descriptors.
pub async fn serve(mut listener: TcpListener, routes: Router) -> Infallible {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        tokio::spawn(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes.clone())));
    }
}
