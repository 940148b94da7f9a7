//! Every refusal becomes an event: of a token, a role, a signature, a safeguard or a rate.

mod tally;

use std::{
    net::SocketAddr,
    sync::{Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use axum::{
    Extension,
    extract::{ConnectInfo, MatchedPath, Request, State},
    http::{Method, StatusCode, Uri, header},
    middleware::Next,
    response::Response,
};
use futures::future::join;
use jiff::Timestamp;
use tender_proto::event::Journal;
use tender_store::Store;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::tally::Tallies;
use crate::{Shared, Visitor, authentication::trace_of};

const ANONYMOUS: &str = "anonymous";
/// How many alike refusals get an event each, before the rest are counted.
const SINGLY_IF_ANONYMOUS: u64 = 5;
const SINGLY_IF_KNOWN: u64 = 20;
const MAX_TEXT_BYTES: usize = 512;
/// Anything shorter is no token, and would blot out ordinary words.
const SHORTEST_SECRET: usize = 8;
const EVENTS_PER_WRITE: usize = 64;
const TICK: Duration = Duration::from_secs(1);
const RETRY_DELAY: Duration = Duration::from_secs(5);
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Why a request was refused. An [`Error`](crate::error::Error) leaves it on its response.
#[derive(Clone)]
pub struct Reason(pub String);

/// On an answer that passes on a refusal which is on record already.
#[derive(Clone)]
pub struct Relayed;

/// Known visitors have a lane of their own, so that nothing from strangers can delay or displace their refusals.
#[derive(Default)]
pub struct Refusals {
    anonymous: Lane,
    known: Lane,
}

#[derive(Default)]
struct Lane {
    tallies: Mutex<Tallies>,
    added: Notify,
}

/// Goes inside authentication, and tells [`record`] who it was.
pub async fn name_visitor(Extension(visitor): Extension<Visitor>, request: Request, next: Next) -> Response {
    let mut response = next.run(request).await;
    response.extensions_mut().insert(visitor);
    response
}

/// Goes outside everything that can refuse.
pub async fn record(State(api): Shared, request: Request, next: Next) -> Response {
    let (method, uri, trace) = (request.method().clone(), request.uri().clone(), trace_of(request.headers()));
    let route = request.extensions().get::<MatchedPath>().cloned();
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.0.ip());
    let authorization = request.headers().get(header::AUTHORIZATION).cloned();
    let response = next.run(request).await;
    let verb = match response.status() {
        _ if response.extensions().get::<Relayed>().is_some() => return response,
        StatusCode::UNAUTHORIZED => "unauthenticated",
        StatusCode::FORBIDDEN => "forbidden",
        StatusCode::NOT_FOUND if response.extensions().get::<crate::error::Withheld>().is_some() => "forbidden",
        StatusCode::CONFLICT => "refused",
        StatusCode::TOO_MANY_REQUESTS => "throttled",
        _ => return response,
    };
    let token = authorization.as_ref().and_then(|value| value.to_str().ok()?.split_whitespace().next_back());
    let clean = |text: &str| {
        let token = token.filter(|token| token.len() >= SHORTEST_SECRET);
        let text = token.map_or_else(|| text.to_owned(), |token| text.replace(token, "[token]"));
        text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned()
    };
    let reason = clean(response.extensions().get::<Reason>().map_or("", |reason| &reason.0));
    let (visitor, refusals) = (response.extensions().get::<Visitor>(), &api.refusals);
    let mut journal = visitor.map_or_else(|| Journal::new(ANONYMOUS, Timestamp::now(), trace), Visitor::journal);
    let (lane, singly) =
        if visitor.is_some() { (&refusals.known, SINGLY_IF_KNOWN) } else { (&refusals.anonymous, SINGLY_IF_ANONYMOUS) };
    // A stranger's path may hold anything, a token too, so only our own name for the route is kept.
    let route = route.as_ref().map(MatchedPath::as_str);
    let target = route.filter(|_| visitor.is_some()).map(|_| clean(&target(&uri)));
    let route = route.unwrap_or("(no route)");
    let resource = format!("{} {}", known(&method), target.as_deref().unwrap_or(route));
    let from = peer.map(|peer| format!(" (from {peer})")).unwrap_or_default();
    journal.note_as("request", resource, verb, "0".into(), format!("{reason}{from}"));
    for event in journal.events {
        lane.tallies().add(route, &reason, event, singly, Instant::now());
    }
    lane.added.notify_one();
    response
}

fn known(method: &Method) -> &str {
    let name = method.as_str();
    if ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"].contains(&name) { name } else { "OTHER" }
}

/// The path, and of the query only what names a resource.
fn target(uri: &Uri) -> String {
    let names_resource = |pair: &&str| ["namespace=", "name=", "cluster="].iter().any(|key| pair.starts_with(key));
    let pairs: Vec<_> = uri.query().unwrap_or_default().split('&').filter(names_resource).collect();
    if pairs.is_empty() { uri.path().into() } else { format!("{}?{}", uri.path(), pairs.join("&")) }
}

impl Refusals {
    /// Ends after `stop`, once what has only been counted so far is stored too.
    pub async fn write_until(&self, store: &Store, stop: &CancellationToken) {
        let lanes = join(self.anonymous.write_until(store, true, stop), self.known.write_until(store, false, stop));
        let too_late = async {
            stop.cancelled().await;
            tokio::time::sleep(STOP_PATIENCE).await;
        };
        tokio::select! {
            _ = lanes => {}
            () = too_late => tracing::warn!("some refusals could not be recorded"),
        }
    }
}

impl Lane {
    fn tallies(&self) -> MutexGuard<'_, Tallies> {
        self.tallies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While a write fails nothing more is taken from the tallies, so further refusals are only counted.
    async fn write_until(&self, store: &Store, sparingly: bool, stop: &CancellationToken) {
        loop {
            let woken = stop.run_until_cancelled(tokio::time::timeout(TICK, self.added.notified())).await;
            let events = self.tallies().take(woken.is_some().then(Instant::now));
            for events in events.chunks(EVENTS_PER_WRITE) {
                while let Err(error) =
                    if sparingly { store.remark_sparingly(events).await } else { store.remark(events).await }
                {
                    tracing::warn!("refusals are counted, and not yet recorded: {}", tender_bus::explain(&error));
                    tokio::time::sleep(RETRY_DELAY).await;
                }
            }
            if woken.is_none() {
                return;
            }
            // A flood would wake this once for each request.
            tokio::time::sleep(TICK / 20).await;
        }
    }
}
