//! A run's log, of which a browser gets the end and then what follows, however long it is.

use std::time::Duration;

use axum::{
    body::{Body, BodyDataStream},
    http::header,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use maud::{Markup, html};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{
    ansi::Painter,
    layout, links,
    live::{QUIET, events},
    visit::{Visit, run_route},
    widgets::number,
};
use crate::events::KEEP_ALIVE;

/// Of all that comes within `GATHERING`, only this much of the end is sent.
const KEPT_BYTES: usize = 256 << 10;
const GATHERING: Duration = Duration::from_secs(1);
const LULL: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Tail {
    painter: Painter,
    bytes: Vec<u8>,
    dropped: usize,
}

impl Tail {
    fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend(chunk);
        if let Some(excess) = self.bytes.len().checked_sub(KEPT_BYTES).filter(|excess| *excess > 0) {
            let line = self.bytes[excess..].iter().take(KEPT_BYTES / 2).position(|byte| *byte == b'\n');
            self.dropped += self.bytes.drain(..excess + line.map_or(0, |end| end + 1)).len();
            self.painter = Painter::default();
        }
    }

    fn take(&mut self) -> Markup {
        let dropped = std::mem::take(&mut self.dropped);
        html! {
            @if dropped > 0 { span.cut { (number(dropped)) " bytes are left out here. The download has them." } }
            (self.painter.paint(&std::mem::take(&mut self.bytes)))
        }
    }
}

/// A message's id is how many bytes it reaches, which is the `skip` to come back with.
pub async fn follow(visit: Visit) -> Response {
    let read = visit.param("skip").parse().unwrap_or(0);
    let address = links::to(&run_route(visit.param("id"), "log"), &[("follow", "true"), ("skip", &read.to_string())]);
    match visit.stream(&address).await {
        Ok(chunks) => events(stream::unfold(Some(Follower { chunks, read, tail: Tail::default() }), Follower::next)),
        Err(error) => layout::refusal(&visit, &error),
    }
}

struct Follower {
    chunks: BodyDataStream,
    read: u64,
    tail: Tail,
}

impl Follower {
    async fn next(follower: Option<Self>) -> Option<(String, Option<Self>)> {
        let (mut this, mut first) = (follower?, None::<Instant>);
        let has_ended = loop {
            match timeout(if first.is_some() { LULL } else { KEEP_ALIVE }, this.chunks.next()).await {
                Ok(Some(chunk)) => {
                    let chunk = chunk.ok()?;
                    this.read = this.read.saturating_add(chunk.len() as u64);
                    this.tail.push(&chunk);
                }
                Ok(None) => break true,
                Err(_) if first.is_none() => return Some((QUIET.into(), Some(this))),
                Err(_) => break false,
            }
            if first.get_or_insert_with(Instant::now).elapsed() >= GATHERING {
                break false;
            }
        };
        let end = if has_ended { "event: end\ndata:\n\n" } else { "" };
        let message = format!("id: {}\ndata: {}\n\n{end}", this.read, json!(this.tail.take().0));
        Some((message, (!has_ended).then_some(this)))
    }
}

/// A whole log or plan, as a file.
pub async fn download(visit: Visit) -> Response {
    let part = if visit.param("part") == "plan" { "plan" } else { "log" };
    let file = format!("attachment; filename=\"{part}.txt\"");
    let headers = [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::CONTENT_DISPOSITION, &file)];
    match visit.stream(&run_route(visit.param("id"), part)).await {
        Ok(chunks) => (headers, Body::from_stream(chunks)).into_response(),
        Err(error) => layout::refusal(&visit, &error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_256_mib_only_the_last_lines_are_held_and_the_rest_is_counted() {
        let (mut tail, chunk) = (Tail::default(), "0123456789abcde\n".repeat(1 << 16));
        for _ in 0..256 {
            tail.push(chunk.as_bytes());
            assert!(tail.bytes.len() <= KEPT_BYTES);
        }
        tail.push(b"last");
        assert_eq!(tail.dropped + tail.bytes.len(), (256 << 20) + 4);
        let shown = tail.take().0;
        assert!(shown.contains("The download has them.</span>0123") && shown.ends_with("cde\nlast"));
        assert_eq!(tail.take().0, "");
    }
}
