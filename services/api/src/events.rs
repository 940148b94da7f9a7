//! The audit trail, as lines of JSON or as server-sent events.

use std::{convert::Infallible, num::NonZeroU64, time::Duration};

use aide::axum::IntoApiResponse;
use axum::{
    Extension,
    body::Body,
    extract::{Query, State},
    http::{HeaderMap, header},
};
use futures::stream;
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use tender_bus::{Entry, Stream};
use tender_proto::{
    access::{Identity, Role},
    api::EventQuery,
    event::CloudEvent,
};
use tender_store::EventWatch;
use tokio::time::Instant;

use crate::{Shared, Visitor, error::Error, openapi::NDJSON};

pub const EVENT_STREAM: &str = "text/event-stream";
/// Below the idle timeouts of common proxies.
pub const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// How far an event's own time may be ahead of the time at which NATS stored it.
const CLOCK_GAP: SignedDuration = SignedDuration::from_mins(5);

#[derive(Deserialize, JsonSchema)]
pub struct EventLimit {
    /// End the answer after this many events. For the next page, give the last one's `sequence` as `after`.
    limit: Option<NonZeroU64>,
    /// End the answer at the event with this `sequence`.
    until: Option<u64>,
}

pub async fn list(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Query(query): Query<EventQuery>,
    Query(EventLimit { limit, until }): Query<EventLimit>,
    headers: HeaderMap,
) -> Result<impl IntoApiResponse, Error> {
    if visitor.identity.grants.is_empty() {
        visitor.require(Role::Viewer, None, "reading events")?;
    }
    query.check().map_err(Error::invalid)?;
    let accepted = headers.get_all(header::ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let server_sent = accepted.into_iter().any(|types| types.to_ascii_lowercase().contains(EVENT_STREAM));
    let (mut after, mut skip) = match last_event_id(&headers)? {
        Some(last) => (last, 0),
        None => (query.after.unwrap_or(0), query.skip.unwrap_or(0)),
    };
    let bus = api.store.bus();
    let end = bus.last_sequence(Stream::Events).await?;
    if after > end {
        return Err(Error::invalid(format!("there is no event {after} to go on from, since the trail ends at {end}")));
    }
    if let Some(since) = query.since.and_then(|since| since.checked_sub(CLOCK_GAP).ok()) {
        after = after.max(bus.sequence_before(Stream::Events, since).await?);
    }
    // Where every event is given, counting them needs no reading.
    if !query.has_filter() && visitor.identity.has(Role::Viewer, None) {
        after = after.saturating_add(std::mem::take(&mut skip));
    }
    let watch = api.store.watch_events(after);
    let left = limit.map_or(u64::MAX, NonZeroU64::get);
    let is_endless = query.follow || server_sent;
    let (identity, until) = (visitor.identity, until.unwrap_or(u64::MAX));
    let feed = Feed { watch, identity, query, skip, left, until, server_sent, quiet_until: Instant::now() };
    let chunks = stream::unfold(Some(feed), async |feed| {
        let mut feed = feed?;
        let (chunk, goes_on) = feed.next().await;
        Some((Ok::<_, Infallible>(chunk), goes_on.then_some(feed)))
    });
    let content_type = if server_sent { EVENT_STREAM } else { NDJSON };
    let body = Body::from_stream(chunks);
    let body = if is_endless { api.until_closing(body) } else { body };
    Ok(([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-store")], body))
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>, Error> {
    let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) else { return Ok(None) };
    let sequence = id.to_str().ok().and_then(|id| id.parse().ok());
    sequence.map(Some).ok_or_else(|| Error::invalid("Last-Event-ID must be the `id` of an event, which is a number"))
}

struct Feed {
    watch: EventWatch,
    identity: Identity,
    query: EventQuery,
    skip: u64,
    /// How many more events may be given.
    left: u64,
    until: u64,
    server_sent: bool,
    quiet_until: Instant,
}

impl Feed {
    /// The next bytes, and whether more will come.
    async fn next(&mut self) -> (Vec<u8>, bool) {
        let batch = tokio::select! {
            biased;
            () = tokio::time::sleep_until(self.quiet_until), if self.server_sent => {
                self.quiet_until = Instant::now() + KEEP_ALIVE;
                return (b": keep-alive\n\n".to_vec(), true);
            }
            batch = self.watch.next() => batch,
        };
        let mut chunk = Vec::new();
        for entry in batch.entries.iter().take_while(|entry| entry.sequence <= self.until) {
            if !self.shows(entry) {
                continue;
            } else if self.skip > 0 {
                self.skip -= 1;
                continue;
            } else if self.server_sent {
                chunk.extend([format!("id: {}\ndata: ", entry.sequence).as_bytes(), &entry.payload, b"\n\n"].concat());
            } else {
                chunk.extend(entry.payload.iter().chain(b"\n"));
            }
            self.left -= 1;
            if self.left == 0 {
                return (chunk, false);
            }
        }
        let is_past = batch.entries.last().is_some_and(|last| last.sequence >= self.until);
        (chunk, !is_past && (self.query.follow || self.server_sent || !batch.caught_up))
    }

    fn shows(&self, entry: &Entry) -> bool {
        serde_json::from_slice::<CloudEvent>(&entry.payload)
            .is_ok_and(|event| self.identity.has(Role::Viewer, event.project.as_deref()) && self.query.matches(&event))
    }
}
