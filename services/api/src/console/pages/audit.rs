//! The audit trail, the newest first.

use std::collections::VecDeque;

use axum::http::StatusCode;
use futures::StreamExt;
use maud::{Markup, html};
use tender_bus::Stream;
use tender_proto::event::CloudEvent;

use crate::{
    console::{
        TRACE_ID,
        layout::Page,
        links,
        visit::{Visit, broken},
        widgets::{columns, heading, number, prose, source},
    },
    error::Error,
};

const FILTERS: [(&str, &str, &str); 4] = [
    ("kind", "Kind", "run"),
    ("type", "Event", "approved"),
    ("resource", "Resource", "infra/network"),
    ("actor", "Actor", ""),
];
const EVENTS_PER_PAGE: usize = 50;
/// The trail reads only forwards, so a page looks back over stretches of these lengths until it is full.
const STRETCHES: [u64; 3] = [100, 1_000, 10_000];
const MESSAGE_BYTES: usize = 300;

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let last = visit.console.api.store.bus().last_sequence(Stream::Events).await?;
    let until = visit.param("until").parse().unwrap_or(last).min(last);
    let events = match visit.remember("events", until, table(visit, until)).await {
        Err(error) if error.status() == StatusCode::UNPROCESSABLE_ENTITY => html! { p.empty { (error.message()) } },
        events => events?,
    };
    let content = html! {
        (heading(html! {}, "Audit trail", html! {}, html! {}))
        section #trail .card {
            form #filters .filters action=(links::AUDIT) role="search" {
                @for (name, label, example) in FILTERS {
                    label { (label) input name=(name) value=(visit.param(name)) placeholder=(example); }
                }
                button { "Filter" }
            }
            (events)
        }
    };
    Ok(Page::new(links::AUDIT, "Audit trail", content))
}

fn filtered(visit: &Visit, path: &str, more: links::Pairs) -> String {
    links::to(path, &[&FILTERS.map(|(name, ..)| (name, visit.param(name).trim())), more].concat())
}

async fn table(visit: &Visit, mut until: u64) -> Result<Markup, Error> {
    let mut events = Vec::new();
    for stretch in STRETCHES {
        let after = until.saturating_sub(stretch);
        events.extend(last_between(visit, after, until, EVENTS_PER_PAGE - events.len()).await?.into_iter().rev());
        until = after;
        if let Some(oldest) = events.get(EVENTS_PER_PAGE - 1) {
            until = oldest.sequence.parse::<u64>().map_or(after, |sequence| sequence.saturating_sub(1));
        }
        if until == 0 || events.len() == EVENTS_PER_PAGE {
            break;
        }
    }
    Ok(html! {
        #scroller .scroller {
            table.list {
                (columns(&["Time (UTC)", "Event", "Resource", "Actor", "Revision", "Message", "Trace"]))
                tbody { @for event in &events { (row(event, visit.console.trace_url.as_deref())) } }
            }
        }
        @if events.is_empty() { p.empty { "No event matches" @if until > 0 { " in this stretch of the trail" } "." } }
        @if until > 0 {
            p #earlier .empty {
                a.button href=(filtered(visit, links::AUDIT, &[("until", &until.to_string())])) { "Earlier events" }
            }
        }
    })
}

async fn last_between(visit: &Visit, after: u64, until: u64, most: usize) -> Result<VecDeque<CloudEvent>, Error> {
    let address = filtered(visit, "/v1/events", &[("after", &after.to_string()), ("until", &until.to_string())]);
    let (mut chunks, mut events, mut unread) = (visit.stream(&address).await?, VecDeque::new(), Vec::new());
    while let Some(chunk) = chunks.next().await {
        unread.extend(chunk.map_err(broken)?);
        let whole = unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        for event in serde_json::Deserializer::from_slice(unread.drain(..whole).as_slice()).into_iter() {
            events.push_back(event.map_err(broken)?);
        }
        events.drain(..events.len().saturating_sub(most));
    }
    Ok(events)
}

fn row(event: &CloudEvent, trace_url: Option<&str>) -> Markup {
    let (CloudEvent { data, subject, .. }, trace) = (event, event.traceparent.id());
    let (start, rest) = data.message.split_at(data.message.floor_char_boundary(MESSAGE_BYTES));
    let is_refusal = event.event_type.starts_with("dev.tender.request.");
    // The event's type has the kind already.
    let name = subject.split_once(' ').filter(|_| !is_refusal).map_or(subject.as_str(), |(_, name)| name);
    html! {
        tr id={ "event-" (event.sequence) } {
            td.tight {
                time datetime=(event.time) title={ "Event " (event.sequence) } { (event.time.strftime("%F %T")) }
            }
            td.tight { b.count[is_refusal].bad[is_refusal] { (event.event_type.trim_start_matches("dev.tender.")) } }
            td.resource { a href=(links::to(links::AUDIT, &[("resource", subject)])) title=(subject) { (name) } }
            td { (data.actor) }
            td { (source(&data.revision)) }
            td.message {
                (prose(start))
                @if !rest.is_empty() { details { summary { "More" } (rest) } }
                @if let Some(count) = data.count { " (" (number(count)) " times)" }
            }
            td.tight {
                @match trace_url.filter(|_| trace.bytes().all(|byte| byte.is_ascii_hexdigit())) {
                    Some(url) => a.trace href=(url.replace(TRACE_ID, trace)) rel="noreferrer" title=(trace) {
                        code { (trace.get(..8).unwrap_or(trace)) }
                    },
                    None => code.trace { (trace) },
                }
            }
        }
    }
}
