//! Records: one compare-and-set stores a change and its events.

use serde::{Serialize, de::DeserializeOwned};
use tender_bus::{Entry, Expect, Stream};
use tender_proto::{
    event::{Event, Journal, Record},
    resource::Resource,
    status::State,
};

use crate::{Error, Store};

/// An outbox of this size is worth the read that tells whether it can be emptied.
const FULL_OUTBOX: usize = 4;

/// A type that has a bucket of its own.
pub trait Table: Serialize + DeserializeOwned + Clone + PartialEq + Send + Sync + 'static {
    const STREAM: Stream;

    fn as_resource(&self) -> Option<&Resource> {
        None
    }

    /// Whether the record is there only for its events, so that nobody need keep it in memory.
    fn is_vacant(&self) -> bool {
        false
    }
}

impl Table for Resource {
    const STREAM: Stream = Stream::Resources;

    fn as_resource(&self) -> Option<&Resource> {
        Some(self)
    }
}

impl Table for State {
    const STREAM: Stream = Stream::State;

    fn is_vacant(&self) -> bool {
        matches!(self, State::Remarks(_))
    }
}

pub struct Stored<T> {
    pub value: T,
    pub version: Version,
}

/// What the next writer must know of a record. The default stands for one that does not exist.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub struct Version {
    pub sequence: u64,
    pub lease: u64,
    event_count: u64,
    pub(crate) outbox: Vec<Event>,
}

impl Store {
    pub fn open_record<T: Table>(&self, entry: &Entry) -> Result<Stored<T>, Error> {
        let Record { value, lease, event_count, outbox } = self.unseal(&entry.subject, &entry.payload)?;
        Ok(Stored { value, version: Version { sequence: entry.sequence, lease, event_count, outbox } })
    }

    pub async fn get<T: Table>(&self, subject: &str) -> Result<Option<Stored<T>>, Error> {
        self.bus.last(T::STREAM, subject).await?.map(|entry| self.open_record(&entry)).transpose()
    }

    /// Replaces exactly `previous`. A scheduler gives its lease's epoch, and is refused if the record has a higher one.
    pub async fn put<T: Table>(
        &self,
        subject: &str,
        previous: &Version,
        lease: Option<u64>,
        value: &T,
        events: &[Event],
    ) -> Result<Version, Error> {
        self.put_with_headers(subject, previous, lease, value, events, &[]).await
    }

    pub(crate) async fn put_with_headers<T: Table>(
        &self,
        subject: &str,
        previous: &Version,
        lease: Option<u64>,
        value: &T,
        events: &[Event],
        headers: &[(&'static str, &str)],
    ) -> Result<Version, Error> {
        let lease = lease.unwrap_or(previous.lease);
        if lease < previous.lease {
            return Err(Error::Fenced { subject: subject.into() });
        }
        let events = &self.attributed(events, value.as_resource()).await?[..];
        let (event_count, trace) =
            (previous.event_count + events.len() as u64, events.last().map(|event| &event.trace));
        let mut place = previous.sequence;
        loop {
            // Asked anew for each place, since the relay passes an earlier one without seeing the record.
            let relayed = previous.outbox.len() >= FULL_OUTBOX && self.is_relayed(T::STREAM, place).await?;
            let outbox = if relayed { events.to_vec() } else { [&previous.outbox, events].concat() };
            let record = Record { value, lease, event_count, outbox };
            let plain = crate::encode(subject, &record)?;
            match self.keep(T::STREAM, subject, &plain, Expect::Subject(place), trace, headers).await {
                // Being sealed anew is no conflict: one would leave a hole in an `apply` whose writer is dead.
                Err(conflict) if conflict.is_conflict() && place > 0 => {
                    place = self.resealed_at(T::STREAM, subject, place).await?.ok_or(conflict)?;
                }
                stored => return Ok(Version { sequence: stored?, lease, event_count, outbox: record.outbox }),
            }
        }
    }

    /// Reads, changes and writes, again if another writer came between. Nothing is written if `change` refuses or
    /// changes nothing.
    pub async fn update<T: Table, R, E>(
        &self,
        subject: &str,
        journal: Journal,
        mut change: impl FnMut(&mut Option<T>, &mut Journal) -> Result<R, E>,
    ) -> Result<Result<R, E>, Error> {
        loop {
            let (before, version) = self.get(subject).await?.map(|stored| (stored.value, stored.version)).unzip();
            let (mut after, mut journal) = (before.clone(), journal.clone());
            let result = change(&mut after, &mut journal);
            let Some(after) = after.filter(|after| result.is_ok() && before.as_ref() != Some(after)) else {
                return Ok(result);
            };
            match self.put(subject, &version.unwrap_or_default(), None, &after, &journal.events).await {
                Err(error) if error.is_conflict() => {}
                stored => return stored.map(|_| result),
            }
        }
    }
}
