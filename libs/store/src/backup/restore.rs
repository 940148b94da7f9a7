//! Bringing a backup back.
//!
//! The installation's record goes first, with a new epoch and a mark that keeps every service from starting. The mark
//! comes off last, so a restore that is cut short is never taken for an installation, and can be run again.

use std::{
    io::{Read, Seek},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use tender_bus::{Bus, Expect, Stream};
use tender_proto::{
    backup::{Frame, Message, Summary},
    event::{Journal, Record},
    status::{Installation, State},
    subjects,
    trace::Trace,
};
use tender_seal::{Keyring, key_of};

use super::{Error, file::Reader};
use crate::{Store, holders::Seat, witness::SEALED_HEADERS};

const WRITES_IN_FLIGHT: usize = 16;
/// A service that has outlived its NATS sees the new epoch within a second, and ends.
const TIME_TO_NOTICE: Duration = Duration::from_secs(2);
const NAME: &str = "restore";

/// The whole file is checked before anything is written.
pub async fn restore(bus: Bus, keys: Keyring, actor: &str, mut file: impl Read + Seek) -> Result<Summary, Error> {
    let (summary, mut record) = check(&mut file, &keys)?;
    let State::Installation(old) = &record.value else { return Err(Error::Damaged) };
    let mut journal = Journal::new(actor, Timestamp::now(), Trace::start());
    let epoch = journal.now.as_millisecond().unsigned_abs().max(old.epoch + 1);
    let restored = Installation { epoch, restored: Some(journal.now), restoring: false };
    let store = Store { bus, keys: Arc::new(keys), seat: Arc::new(Seat::new(NAME)), epoch, restored: None };

    store.make_room(summary.last_sequence).await?;
    record.value = State::Installation(Installation { restoring: true, ..restored.clone() });
    let marked = store.seal(subjects::INSTALLATION, &record)?;
    store.bus.store(Stream::State, subjects::INSTALLATION, marked, Expect::Subject(0), None, &[]).await?;
    tokio::time::sleep(TIME_TO_NOTICE).await;
    store.refuse_company().await?;

    file.rewind()?;
    store.copy_back(Reader::begin(file, &store.keys)?, &journal).await?;
    journal.note_as("installation", "Installation".into(), "restored", epoch.to_string(), summary.to_string());
    let finished = store.update(subjects::INSTALLATION, journal, |state, _| {
        *state = Some(State::Installation(restored.clone()));
        Ok::<_, Error>(())
    });
    finished.await??;
    store.check_out().await;
    Ok(summary)
}

/// Gives the summary and the installation's record, whose key becomes the current one.
fn check(file: impl Read, keys: &Keyring) -> Result<(Summary, Record<State>), Error> {
    let (mut reader, mut summary, mut installation, mut unopened) = (Reader::begin(file, keys)?, None, None, None);
    while let Some(frame) = reader.next()? {
        match frame {
            Frame::Message(message) if message.subject == subjects::INSTALLATION => installation = Some(message),
            // A log may keep a piece that a change of keys has replaced, and that nobody reads.
            Frame::Message(Message { subject, payload, .. }) if needs_key(&subject) => {
                unopened = unopened.or(keys.open(&subject, &payload).err());
            }
            Frame::Summary(found) => summary = Some(found),
            _ => {}
        }
    }
    let (summary, Message { subject, payload, .. }) = summary.zip(installation).ok_or(Error::Damaged)?;
    let record = crate::decode(&subject, &keys.open(&subject, &payload)?)?;
    keys.seal_with(&key_of(&subject, &payload)?)?;
    unopened.map_or(Ok((summary, record)), |error| Err(error.into()))
}

fn needs_key(subject: &str) -> bool {
    matches!(Stream::of(subject), Some(Stream::Resources | Stream::State | Stream::Blobs))
}

impl Store {
    /// What a service makes when it starts on an empty NATS may go, and so may a restore that was cut short.
    async fn make_room(&self, last_sequence: u64) -> Result<(), Error> {
        self.bus.create_streams().await?;
        let found = self.get::<State>(subjects::INSTALLATION).await?.map(|stored| stored.value);
        let is_unfinished = matches!(found, Some(State::Installation(Installation { restoring: true, .. })));
        if !is_unfinished && self.bus.last_sequence(Stream::Resources).await? > 0 {
            return Err(Error::Occupied);
        }
        if found.is_some() {
            self.refuse_company().await?;
        }
        // Events say, under their seals, how far the relay had read each bucket.
        Ok(self.bus.renew_streams(last_sequence + 1).await?)
    }

    async fn refuse_company(&self) -> Result<(), Error> {
        let other = self.key_holders().await?.into_iter().find(|holder| holder.name != NAME);
        other.map_or(Ok(()), |holder| Err(Error::InUse(holder.name)))
    }

    async fn copy_back(&self, mut reader: Reader<impl Read>, journal: &Journal) -> Result<(), Error> {
        let (mut writes, mut events) = (FuturesUnordered::new(), 0);
        while let Some(frame) = reader.next()? {
            let Frame::Message(message) = frame else { continue };
            let stream = Stream::of(&message.subject).ok_or(Error::Damaged)?;
            if matches!(stream, Stream::Events | Stream::Logs) {
                // A write that nothing polls would run out of time.
                std::mem::take(&mut writes).try_collect::<()>().await?;
            }
            match stream {
                _ if message.subject == subjects::INSTALLATION => {}
                Stream::Events => events = self.put_event(message, events).await?,
                Stream::Logs if self.keys.open(&message.subject, &message.payload).is_err() => {}
                Stream::Logs => self.put_back(stream, message, journal).await?,
                _ => writes.push(self.put_back(stream, message, journal)),
            }
            if writes.len() >= WRITES_IN_FLIGHT {
                writes.next().await.transpose()?;
            }
        }
        writes.try_collect().await
    }

    /// An event is genuine only at its own sequence, so a place that was emptied is filled. Gives that sequence.
    async fn put_event(
        &self,
        Message { subject, sequence, headers, payload }: Message,
        mut last: u64,
    ) -> Result<u64, Error> {
        while last + 1 < sequence {
            last = self.bus.store(Stream::Events, &subject, Bytes::new(), Expect::Stream(last), None, &[]).await?;
        }
        let headers: Vec<_> =
            SEALED_HEADERS.into_iter().filter_map(|name| Some((name, &**headers.get(name)?))).collect();
        Ok(self.bus.store(Stream::Events, &subject, payload, Expect::Stream(last), None, &headers).await?)
    }

    async fn put_back(&self, stream: Stream, message: Message, journal: &Journal) -> Result<(), Error> {
        let Message { subject, mut payload, .. } = message;
        if stream == Stream::State {
            let (mut record, mut journal) = (self.unseal::<Record<State>>(&subject, &payload)?, journal.clone());
            forget_what_was_under_way(&mut record.value, &mut journal);
            if !journal.events.is_empty() {
                record.event_count += journal.events.len() as u64;
                record.outbox.extend(journal.events);
                payload = self.seal(&subject, &record)?;
            }
        }
        self.bus.store(stream, &subject, payload, Expect::Nothing, None, &[]).await?;
        Ok(())
    }
}

/// Whatever a run or an approval was about to do, it may have done since.
fn forget_what_was_under_way(state: &mut State, journal: &mut Journal) {
    match state {
        State::Run(run) => run.lose_to_restore(journal),
        State::Controls(controls) if !controls.approved.is_empty() => {
            controls.approved.clear();
            journal.note(&controls.owner, "approvals-voided", "", "the installation was restored from a backup");
        }
        _ => {}
    }
}
