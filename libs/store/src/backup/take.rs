//! Taking a backup while the installation works.
//!
//! The records are read as they all stood at one moment. The chain is cut where it would get ahead of them, and blobs
//! and logs come last, since each is stored before the record that names it.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use jiff::Timestamp;
use serde::de::IgnoredAny;
use tender_bus::{Entry, Stream, Watch};
use tender_proto::{
    backup::{Frame, Message, Summary},
    event::Record,
    status::State,
    subjects,
};

use super::{
    Error,
    file::{Reader, Writer},
};
use crate::{Store, chain::record_subject, witness::SEALED_HEADERS};

/// By subject.
type Entries = BTreeMap<String, Entry>;

impl Store {
    /// It holds the records and the tasks in memory, and streams the rest.
    pub async fn back_up(&self, file: impl Write) -> Result<Summary, Error> {
        let settled = self.bus.last_sequence(Stream::Events).await?;
        let (records, tasks) = self.read_one_moment().await?;
        let (mut file, mut summary) = (Writer::begin(file, &self.keys)?, Summary::default());
        (summary.taken, summary.records, summary.tasks) = (Timestamp::now(), records.len() as u64, tasks.len() as u64);
        let mut counts = BTreeMap::new();
        for entry in records.into_values() {
            let record: Record<IgnoredAny> = self.unseal(&entry.subject, &entry.payload)?;
            counts.insert(entry.subject.clone(), record.event_count);
            file.put(&frame(entry, &[]))?;
        }
        tasks.into_values().try_for_each(|entry| file.put(&frame(entry, &[])))?;

        let is_later = |entry: &Entry| {
            let event = self.sealed_event(entry).filter(|_| entry.sequence > settled);
            let origin = event.as_ref().and_then(|event| event.origin());
            origin.is_some_and(|(record, number)| number > counts.get(&record_subject(record)).copied().unwrap_or(0))
        };
        summary.events = self.copy(Stream::Events, &SEALED_HEADERS, is_later, &mut file).await?;
        summary.blobs = self.copy(Stream::Blobs, &[], |_| false, &mut file).await?;
        summary.logs = self.copy(Stream::Logs, &[], |_| false, &mut file).await?;
        for stream in [Stream::Resources, Stream::State] {
            summary.last_sequence = summary.last_sequence.max(self.bus.last_sequence(stream).await?);
        }
        self.check_awake().await?;
        file.put(&Frame::Summary(summary.clone()))?;
        file.end()?;
        Ok(summary)
    }

    /// Refuses to let a file be replaced that is no backup, or may be the only copy of an installation.
    pub fn check_replaceable(&self, file: impl Read) -> Result<(), Error> {
        let mut reader = Reader::begin(file, &self.keys)?;
        // A backup that is damaged is no loss.
        while let Ok(Some(frame)) = reader.next() {
            if let Frame::Message(Message { subject, payload, .. }) = frame
                && subject == subjects::INSTALLATION
            {
                let is_restored = self.restored.is_some();
                return match self.unseal::<Record<State>>(&subject, &payload).map(|record| record.value) {
                    Ok(State::Installation(saved)) if saved.epoch != self.epoch && !is_restored => Err(Error::Precious),
                    _ => Ok(()),
                };
            }
        }
        Ok(())
    }

    /// Resources change seldom, so the state bucket is read up to its end while they stand still.
    async fn read_one_moment(&self) -> Result<(Entries, Entries), Error> {
        let watch = |stream: Stream| (stream, self.bus.watch(stream, stream.subjects(), 0), 0);
        let (mut resource_watch, mut task_watch, mut state_watch) =
            (self.watch_resources(), watch(Stream::Tasks), watch(Stream::State));
        let (mut records, mut tasks, mut read) = (Entries::new(), Entries::new(), 0);
        loop {
            self.read_to_end(&mut task_watch, &mut tasks).await?;
            self.read_to_end(&mut state_watch, &mut records).await?;
            if self.bus.last_sequence(Stream::Resources).await? <= read {
                return Ok((records, tasks));
            }
            for entry in resource_watch.next().await {
                read = entry.sequence;
                records.insert(entry.subject.clone(), entry);
            }
        }
    }

    async fn read_to_end(
        &self,
        (stream, watch, read): &mut (Stream, Watch, u64),
        all: &mut Entries,
    ) -> Result<(), Error> {
        let (end, mut caught_up) = (self.bus.last_sequence(*stream).await?, true);
        while *read < end || !caught_up {
            let batch = watch.next().await;
            caught_up = batch.caught_up;
            for entry in batch.entries {
                *read = entry.sequence;
                all.insert(entry.subject.clone(), entry);
            }
        }
        Ok(())
    }

    /// Gives the number of messages before the first that `ends` it.
    async fn copy(
        &self,
        stream: Stream,
        headers: &[&'static str],
        ends: impl Fn(&Entry) -> bool,
        file: &mut Writer<impl Write>,
    ) -> Result<u64, Error> {
        let (mut watch, mut count, mut read) = (self.bus.watch(stream, stream.subjects(), 0), 0, 0);
        let end = self.bus.last_sequence(stream).await?;
        loop {
            // To the very end, since a change of keys moves blobs and logs there.
            let batch = watch.next().await;
            for entry in batch.entries {
                if ends(&entry) {
                    return Ok(count);
                }
                read = entry.sequence;
                file.put(&frame(entry, headers))?;
                count += 1;
            }
            if batch.caught_up && self.has_read(stream, stream.subjects(), read, end).await? {
                return Ok(count);
            }
        }
    }
}

fn frame(entry: Entry, kept: &[&'static str]) -> Frame {
    let headers = kept.iter().filter_map(|name| Some(((*name).into(), entry.header(name)?.into()))).collect();
    Frame::Message(Message { subject: entry.subject, sequence: entry.sequence, headers, payload: entry.payload })
}
