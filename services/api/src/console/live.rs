//! A page's address gives the page, or to an `EventSource` each new version of it.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use axum::{
    body::{Body, BodyDataStream},
    http::{StatusCode, header},
    response::{IntoResponse, Response},
    routing::{MethodRouter, get},
};
use futures::{Stream, StreamExt, future::BoxFuture, stream};
use serde_json::{Value, json};
use tender_proto::api::{self, Holder};
use tokio::time::Instant;

use super::{
    Console,
    cookies::Session,
    layout::{self, Page, Shown},
    sign_in,
    visit::Visit,
};
use crate::{approvals::Approval, error::Error, events::EVENT_STREAM};

pub type Render = for<'a> fn(&'a Visit) -> BoxFuture<'a, Result<Page, Error>>;

/// A page rests this many times as long as it took to make, so that a costly one cannot keep the API busy.
const REST: u32 = 4;
/// Through a longer rest it goes on reading nudges, so that it ends when they do.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
const LONGEST_BACKOFF: Duration = Duration::from_mins(10);
/// Then the browser asks again, and so shows that it still has its cookie.
const LONGEST_STREAM: Duration = Duration::from_mins(3);
const RENEW: &str = "event: renew\ndata:\n\n";
const SIGNED_OUT: &str = "event: signed-out\ndata:\n\n";
pub const QUIET: &str = ":\n\n";

pub(super) fn page(render: Render) -> MethodRouter<Arc<Console>> {
    get(async move |mut visit: Visit| {
        if visit.header(header::ACCEPT) == Some(EVENT_STREAM) {
            return follow(visit, render).await;
        }
        match show(&mut visit, render).await {
            Ok(shown) => layout::whole(&visit, &shown),
            Err(error) if error.status() == StatusCode::UNAUTHORIZED => sign_in::leave(visit.address()),
            Err(error) => layout::refusal(&visit, &error),
        }
    })
}

/// What is not there, or not allowed, is a page like any other, since that may change.
async fn show(visit: &mut Visit, render: Render) -> Result<Shown, Error> {
    visit.identity = visit.get::<Holder>("/v1/whoami").await?.identity;
    visit.approvals = visit.get::<api::Page<Approval>>("/v1/approvals").await?.items;
    match render(visit).await {
        Ok(page) => Ok(Shown { page, status: StatusCode::OK }),
        Err(error) if matches!(error.status().as_u16(), 401 | 429 | 500..) => Err(error),
        Err(error) => Ok(Shown { page: layout::trouble(visit, &error), status: error.status() }),
    }
}

/// It lasts as long as the API's stream of changes does, which counts against the visitor's limit and ends with their
/// access. After any failure the browser keeps what it has, and comes back.
async fn follow(visit: Visit, render: Render) -> Response {
    let nudges = match visit.stream("/v1/changes").await {
        Ok(nudges) => nudges,
        Err(error) if error.status() == StatusCode::UNAUTHORIZED => return events(stream::iter([SIGNED_OUT.into()])),
        Err(error) => return layout::refusal(&visit, &error),
    };
    let follower =
        Follower { visit, render, nudges, sent: Vec::new(), rested: Instant::now(), backoff: Duration::ZERO };
    events(stream::unfold(follower, Follower::next))
}

pub fn events(messages: impl Stream<Item = String> + Send + 'static) -> Response {
    let messages = until(Instant::now() + LONGEST_STREAM, messages);
    ([(header::CONTENT_TYPE, EVENT_STREAM)], Body::from_stream(messages.map(Ok::<_, Infallible>))).into_response()
}

/// One that ends sooner has failed, so the browser is not asked to come back at once.
fn until(end: Instant, messages: impl Stream<Item = String>) -> impl Stream<Item = String> {
    let renewal = stream::iter([RENEW.to_owned()]).filter(move |_| std::future::ready(Instant::now() >= end));
    messages.take_until(tokio::time::sleep_until(end)).chain(renewal)
}

struct Follower {
    visit: Visit,
    render: Render,
    nudges: BodyDataStream,
    sent: Vec<blake3::Hash>,
    rested: Instant,
    backoff: Duration,
}

impl Follower {
    async fn next(mut self) -> Option<(String, Self)> {
        tokio::time::sleep_until(self.rested.min(Instant::now() + LONGEST_SLEEP)).await;
        self.nudges.next().await?.ok()?;
        self.visit.cookie::<Session>()?;
        let started = Instant::now();
        if started < self.rested {
            return Some((QUIET.into(), self));
        }
        let shown = show(&mut self.visit, self.render).await.ok()?;
        let update = difference(&mut self.sent, &layout::body(&self.visit, &shown.page).0);
        // A refusal is an event, and so a change, which would bring the next refusal at once.
        let longer = (self.backoff * 2).clamp(LONGEST_SLEEP, LONGEST_BACKOFF);
        self.backoff = if shown.status.is_success() { Duration::ZERO } else { longer };
        self.rested = Instant::now() + self.backoff.max(started.elapsed() * REST);
        Some((update.map_or(QUIET.into(), |pieces| format!("data: {pieces}\n\n")), self))
    }
}

/// The page in pieces, if it has changed. A piece that was in the last message is given as its place there.
fn difference(sent: &mut Vec<blake3::Hash>, page: &str) -> Option<Value> {
    let starts = page.match_indices('<').map(|(at, _)| at);
    let starts =
        starts.filter(|at| ["<tr", "<li", "<section", "</section"].iter().any(|tag| page[*at..].starts_with(tag)));
    let cuts: Vec<_> = [0].into_iter().chain(starts).chain([page.len()]).collect();
    let pieces: Vec<_> = cuts.windows(2).map(|cut| &page[cut[0]..cut[1]]).collect();
    let before = std::mem::replace(sent, pieces.iter().map(|piece| blake3::hash(piece.as_bytes())).collect());
    let places: HashMap<_, usize> = before.iter().zip(0..).collect();
    let piece = |(text, hash)| places.get(hash).map_or_else(|| json!(text), |place| json!(place));
    (before != *sent).then(|| pieces.into_iter().zip(sent.iter()).map(piece).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_stream_that_has_had_its_time_is_renewed() {
        assert_eq!(until(Instant::now(), stream::pending()).collect::<Vec<_>>().await, [RENEW]);
        let short = until(Instant::now() + LONGEST_STREAM, stream::iter([QUIET.into()]));
        assert_eq!(short.collect::<Vec<_>>().await, [QUIET]);
    }

    #[test]
    fn only_what_has_changed_is_sent_again() {
        let mut sent = Vec::new();
        assert_eq!(difference(&mut sent, "é<tr>a<tr>b"), Some(json!(["é", "<tr>a", "<tr>b"])));
        assert_eq!(difference(&mut sent, "é<tr>a<tr>b"), None);
        assert_eq!(difference(&mut sent, "é<tr>c<tr>a"), Some(json!([0, "<tr>c", 1])));
    }
}
