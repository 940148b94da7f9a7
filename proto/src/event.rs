//! Audit events, and the record that stores a change together with its events.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{ids::ResourceKey, kinds::Kind, trace::Trace};

/// One stored value. NATS has no multi-key write, so a change's events ride in the same message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record<T> {
    pub value: T,
    /// The highest lease epoch of any scheduler that has written this record.
    pub lease: u64,
    /// How many events this record has ever had. The last of `outbox` has this number.
    pub event_count: u64,
    /// The newest events, from the first that the relay may not have seen.
    pub outbox: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// A kind's token, or `run`.
    pub kind: String,
    pub verb: String,
    pub resource: String,
    pub actor: String,
    pub revision: String,
    pub message: String,
    pub time: Timestamp,
    pub trace: Trace,
    /// Whose viewers may read it. The store fills it in for the events of resources and runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// How many alike refusals it stands for, if they were folded together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl Event {
    /// The resource that it is about, or whose run it is about.
    pub fn owner(&self) -> Option<ResourceKey> {
        let (_, path) = self.resource.split_once(' ')?;
        let (kind, path) = match self.kind.as_str() {
            "run" => (Kind::InfrastructureStack, path.rsplit_once('-')?.0),
            token => (Kind::from_token(token)?, path),
        };
        let (namespace, name) = if kind.namespaced() { path.split_once('/')? } else { ("", path) };
        Some(ResourceKey::new(kind, namespace, name))
    }
}

/// Collects the events of one change.
#[derive(Clone, Debug)]
pub struct Journal {
    pub actor: String,
    pub now: Timestamp,
    pub trace: Trace,
    pub events: Vec<Event>,
}

impl Journal {
    pub fn new(actor: impl Into<String>, now: Timestamp, trace: Trace) -> Self {
        Self { actor: actor.into(), now, trace, events: Vec::new() }
    }

    pub fn note(&mut self, resource: &ResourceKey, verb: &str, revision: impl ToString, message: impl Into<String>) {
        self.note_as(resource.kind.token(), resource.to_string(), verb, revision.to_string(), message.into());
    }

    /// For something that is no resource, such as a run or a token.
    pub fn note_as(&mut self, kind: &str, resource: String, verb: &str, revision: String, message: String) {
        self.events.push(Event {
            kind: kind.into(),
            verb: verb.into(),
            resource,
            actor: self.actor.clone(),
            revision,
            message,
            time: self.now,
            trace: self.trace.clone(),
            project: None,
            count: None,
        });
    }
}

/// An event as outsiders read it: CloudEvents 1.0 in JSON, with our extension attributes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CloudEvent {
    pub specversion: String,
    /// The record's subject and the event's number in that record.
    pub id: String,
    pub source: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub subject: String,
    pub time: Timestamp,
    pub traceparent: Trace,
    /// The event's place in the chain, from 1.
    pub sequence: String,
    /// The keyed hash of the previous event's bytes; empty for the first.
    pub previous: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    pub data: CloudEventData,
    /// The keyed hash of the rest of the event, and of its NATS subject and headers.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub seal: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CloudEventData {
    pub actor: String,
    pub revision: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl CloudEvent {
    /// The record that carried it, and its number there. After a restore the id has `@` and the epoch between them.
    pub fn origin(&self) -> Option<(&str, u64)> {
        let (record, number) = self.id.rsplit_once('#')?;
        Some((record.split('@').next()?, number.parse().ok()?))
    }

    pub fn new(event: &Event, id: String, sequence: u64, previous: String) -> Self {
        Self {
            specversion: "1.0".into(),
            id,
            source: "tender".into(),
            event_type: format!("dev.tender.{}.{}", event.kind, event.verb),
            subject: event.resource.clone(),
            time: event.time,
            traceparent: event.trace.clone(),
            sequence: sequence.to_string(),
            previous,
            project: event.project.clone(),
            seal: String::new(),
            data: CloudEventData {
                actor: event.actor.clone(),
                revision: event.revision.clone(),
                message: event.message.clone(),
                count: event.count,
            },
        }
    }
}
