//! The relay, which moves events from records' outboxes to the hash chain.
//!
//! Each append expects the stream's last sequence, so two relays cannot both succeed. One that starts reads the chain
//! to learn how many events of each record are in it already. A message that no relay wrote takes up its place in the
//! stream, but is neither believed nor linked to.

use std::{collections::HashMap, convert::Infallible, time::Duration};

use serde::de::IgnoredAny;
use tender_bus::{Entry, Expect, Stream, explain};
use tender_proto::{
    event::{CloudEvent, Event, Journal, Record},
    subjects,
    trace::Trace,
};

use crate::{
    Error, Store, Witness,
    witness::{RELAYED_RESOURCES, RELAYED_STATE, SEALED_HEADERS, is_in_place},
};

const INSPECTION_INTERVAL: Duration = Duration::from_secs(5);
pub(crate) const CUT_FOUND: &str = "cut-found";
pub(crate) const SETBACK_FOUND: &str = "setback-found";

#[derive(Clone, Copy, Default)]
struct Progress {
    resources: u64,
    state: u64,
}

impl Progress {
    fn after(entry: &Entry) -> Self {
        let read = |name| entry.header(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        Self { resources: read(RELAYED_RESOURCES), state: read(RELAYED_STATE) }
    }

    fn of(&mut self, stream: Stream) -> &mut u64 {
        if stream == Stream::Resources { &mut self.resources } else { &mut self.state }
    }
}

impl Store {
    /// Whether the chain has every event of the record that is current at `sequence`.
    pub(crate) async fn is_relayed(&self, stream: Stream, sequence: u64) -> Result<bool, Error> {
        let last = self.bus.last(Stream::Events, subjects::EVENTS).await?;
        let last = last.filter(|entry| self.sealed_event(entry).is_some_and(|event| is_in_place(&event, entry)));
        Ok(last.is_some_and(|entry| *Progress::after(&entry).of(stream) >= sequence))
    }
}

/// How events' ids name the record on this subject.
pub(crate) fn record_name(subject: &str) -> &str {
    subject.trim_start_matches("$KV.")
}

pub(crate) fn record_subject(name: &str) -> String {
    format!("$KV.{name}")
}

/// Runs until a write fails or the chain is cut. Starting it again loses and repeats nothing.
pub async fn relay(store: &Store) -> Result<Infallible, Error> {
    let mut chain = Chain::recover(store).await?;
    let mut resources = store.bus.watch(Stream::Resources, subjects::RESOURCES, chain.progress.resources);
    let mut state = store.bus.watch(Stream::State, subjects::STATE, chain.progress.state);
    let mut inspections = tokio::time::interval(INSPECTION_INTERVAL);
    inspections.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let (stream, batch) = tokio::select! {
            biased;
            _ = inspections.tick() => {
                chain.inspect().await?;
                continue;
            }
            batch = resources.next() => (Stream::Resources, batch),
            batch = state.next() => (Stream::State, batch),
        };
        for entry in batch.entries {
            chain.take_from(stream, &entry).await?;
        }
    }
}

/// A relay that dies after one record.
#[cfg(test)]
pub(crate) async fn relay_only(store: &Store, resource: &Entry) -> Result<(), Error> {
    Chain::recover(store).await?.take_from(Stream::Resources, resource).await
}

struct Chain<'a> {
    store: &'a Store,
    /// The stream's last sequence.
    length: u64,
    /// The sequence and the hash of the last genuine event.
    last: (u64, String),
    progress: Progress,
    /// By each record's subject, the number of its last event in the chain.
    counts: HashMap<String, u64>,
    /// The first forged message that has not been reported, and how many there are.
    forged: Option<(u64, u64)>,
}

impl<'a> Chain<'a> {
    async fn recover(store: &'a Store) -> Result<Self, Error> {
        let (last, progress, counts) = Default::default();
        let mut chain = Chain { store, length: 0, last, progress, counts, forged: None };
        let started = std::time::Instant::now();
        chain.read_on().await?;
        tracing::info!("the relay has read {} audit events in {:.1?}", chain.length, started.elapsed());
        Ok(chain)
    }

    /// Takes in what others have appended.
    async fn read_on(&mut self) -> Result<(), Error> {
        let end = self.store.bus.last_sequence(Stream::Events).await?;
        let mut watch = self.store.bus.watch(Stream::Events, subjects::EVENTS, self.length);
        // Forged messages before another relay's event are that relay's to report.
        let (mut witness, earlier) = (Witness::new(self.store), self.forged);
        while self.length < end {
            let batch = watch.next().await;
            for entry in &batch.entries {
                self.length = entry.sequence;
                let event = witness.genuine(entry).await?;
                if let Some((record, number)) = event.as_ref().and_then(CloudEvent::origin) {
                    self.counts.insert(record.into(), number);
                    (self.progress, self.forged) = (Progress::after(entry), earlier);
                    self.last = (entry.sequence, self.store.link(&entry.payload));
                } else {
                    self.forged.get_or_insert((entry.sequence, 0)).1 += 1;
                }
            }
            if batch.caught_up {
                self.length = self.length.max(end);
            }
        }
        Ok(())
    }

    /// Finds out what has become of the stream's end, and says whether others have appended to it.
    async fn catch_up(&mut self) -> Result<bool, Error> {
        let last = self.store.bus.last(Stream::Events, subjects::EVENTS).await?.map_or(0, |entry| entry.sequence);
        if last < self.last.0 {
            self.report(CUT_FOUND, last, format!("the chain had {} events, and was cut to {last}", self.last.0)).await;
            return Err(Error::Missing { subject: format!("event {}", self.last.0) });
        }
        let has_grown = last > self.length;
        if has_grown {
            self.read_on().await?;
        }
        Ok(has_grown)
    }

    async fn inspect(&mut self) -> Result<(), Error> {
        match self.catch_up().await {
            // Starting again would cost a reading of the whole chain.
            Err(error) if error.is_transient() => return Ok(()),
            caught_up => caught_up?,
        };
        if let Some((first, count)) = self.forged.take() {
            let message = format!("messages that Tender did not write: {count}, the first at {first}");
            self.report("forgery-found", first, message).await;
        }
        Ok(())
    }

    async fn report(&self, verb: &str, place: u64, message: String) {
        tracing::warn!("the audit trail was tampered with; {message}; run `tender audit verify`");
        let mut journal = Journal::new("scheduler", jiff::Timestamp::now(), Trace::start());
        journal.note_as("audit", "AuditTrail".into(), verb, place.to_string(), message);
        if let Err(error) = self.store.remark(&journal.events).await {
            tracing::warn!("cannot record that: {}", explain(&error));
        }
    }

    /// The next events of a record that was set back would pass for ones that are in the chain already.
    async fn notice_setback(&mut self, record: &str, count: u64) -> Result<(), Error> {
        let relayed = self.counts.get(record).copied().unwrap_or(0);
        // Another relay may only have been ahead of this one's watch.
        if count < relayed && self.store.event_count(record).await? < relayed {
            self.counts.remove(record);
            let message = format!("the record {record} had {relayed} events, and was set back to {count}");
            self.report(SETBACK_FOUND, self.length, message).await;
        }
        Ok(())
    }

    async fn take_from(&mut self, stream: Stream, entry: &Entry) -> Result<(), Error> {
        let record: Record<IgnoredAny> = self.store.unseal(&entry.subject, &entry.payload)?;
        let name = record_name(&entry.subject);
        self.notice_setback(name, record.event_count).await?;
        let first = (record.event_count + 1).saturating_sub(record.outbox.len() as u64);
        // A restore sets the records' counts back, and readers drop an id that they have seen.
        let epoch = self.store.restored.map(|_| format!("@{}", self.store.epoch)).unwrap_or_default();
        for (number, event) in (first..).zip(&record.outbox) {
            while number > self.counts.get(name).copied().unwrap_or(0) {
                let mut progress = self.progress;
                if number == record.event_count {
                    *progress.of(stream) = entry.sequence;
                }
                match self.append(event, format!("{name}{epoch}#{number}"), progress).await {
                    Ok(()) => drop(self.counts.insert(name.into(), number)),
                    Err(error) if error.is_conflict() && self.catch_up().await? => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(())
    }

    async fn append(&mut self, event: &Event, id: String, progress: Progress) -> Result<(), Error> {
        let subject = subjects::event(&event.kind, &event.verb);
        let mut open = serde_json::json!(CloudEvent::new(event, id, self.length + 1, self.last.1.clone())).to_string();
        open.pop();
        let (resources, state) = (progress.resources.to_string(), progress.state.to_string());
        let values = [event.trace.as_str(), "application/cloudevents+json", &resources, &state];
        let body = bytes::Bytes::from(self.store.seal_event(&subject, values, &open));
        let headers: Vec<_> = SEALED_HEADERS.into_iter().zip(values).collect();
        let (bus, expect) = (&self.store.bus, Expect::Stream(self.length));
        self.length = bus.store(Stream::Events, &subject, body.clone(), expect, None, &headers).await?;
        (self.last, self.progress) = ((self.length, self.store.link(&body)), progress);
        // On a subject of its own, since a subscriber to the stream's would also hear appends that were refused.
        // A reader that misses this sees the gap, and asks for a replay.
        let _ = bus.publish(&subjects::live_event(&event.kind, &event.verb), body, Some(&event.trace)).await;
        Ok(())
    }
}
