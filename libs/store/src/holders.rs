//! Which key seals, and who knows of it.
//!
//! The current key is the one that the installation's own record is sealed with. So changing it is one write with its
//! event, and a process that lacks it cannot start. Each process says which keys it holds and seals with, and stores
//! nothing once that word is about to lapse. So every process that can still write is on the list.

use std::{
    sync::atomic::{AtomicI64, Ordering},
    time::Duration,
};

use bytes::Bytes;
use jiff::Timestamp;
use tender_bus::{Expect, Stream, explain};
use tender_proto::{event::Journal, ids, keys::Holder, status::State, subjects, trace::Trace};
use tokio::sync::{Mutex, RwLock};

use crate::{Error, Store, decode, encode};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const RENEW_AFTER_SECONDS: u64 = 10;
/// Short of `HOLDER_LIFETIME` by the time that a write may take.
const TRUST_FOR_SECONDS: u64 = 20;
const CHECK_IN_TIMEOUT: Duration = Duration::from_secs(10);

/// This process's place on the list.
pub(crate) struct Seat {
    name: String,
    subject: String,
    said: Mutex<Option<Holder>>,
    /// By the wall clock, which also counts the time that a machine sleeps.
    said_at: AtomicI64,
    /// Each write holds it, from sealing until NATS has answered.
    writing: RwLock<()>,
}

impl Seat {
    pub fn new(name: &str) -> Self {
        let (said, said_at, writing) = Default::default();
        Self { name: name.into(), subject: subjects::key_holder(&ids::unique()), said, said_at, writing }
    }

    fn age(&self) -> u64 {
        Timestamp::now().as_second().abs_diff(self.said_at.load(Ordering::Relaxed))
    }
}

impl Store {
    /// Seals and stores. Everything that is to last goes through here.
    pub(crate) async fn keep(
        &self,
        stream: Stream,
        subject: &str,
        plain: &[u8],
        expect: Expect,
        trace: Option<&Trace>,
        headers: &[(&'static str, &str)],
    ) -> Result<u64, Error> {
        if self.seat.age() >= TRUST_FOR_SECONDS {
            let late = |source| tender_bus::Error::Unavailable { action: "tell the current key".into(), source };
            tokio::time::timeout(CHECK_IN_TIMEOUT, self.check_in()).await.map_err(|error| late(error.into()))??;
        }
        let _writing = self.seat.writing.read().await;
        Ok(self.bus.store(stream, subject, self.keys.seal(subject, plain)?, expect, trace, headers).await?)
    }

    /// Says what this process holds, and then learns the current key. In the other order a whole rotation could pass
    /// between the two.
    pub async fn check_in(&self) -> Result<(), Error> {
        let mut said = self.seat.said.lock().await;
        loop {
            let (holder, now) = (self.as_holder(), Timestamp::now().as_second());
            let is_due = said.as_ref() != Some(&holder) || self.seat.age() >= RENEW_AFTER_SECONDS;
            if is_due {
                if said.as_ref().is_some_and(|said| said.seals_with != holder.seals_with) {
                    drop(self.seat.writing.write().await);
                }
                let payload = encode(&self.seat.subject, &holder)?;
                self.bus.store(Stream::KeyHolders, &self.seat.subject, payload, Expect::Nothing, None, &[]).await?;
                *said = Some(holder.clone());
            }
            match self.current_key().await?.filter(|current| *current != holder.seals_with) {
                Some(current) => self.keys.seal_with(&current)?,
                None if is_due => break self.seat.said_at.store(now, Ordering::Relaxed),
                None => break,
            }
        }
        Ok(())
    }

    fn as_holder(&self) -> Holder {
        Holder { name: self.seat.name.clone(), known: self.keys.ids(), seals_with: self.keys.current() }
    }

    /// Absent only while an installation is being made.
    async fn current_key(&self) -> Result<Option<String>, Error> {
        let Some(entry) = self.bus.last(Stream::State, subjects::INSTALLATION).await? else { return Ok(None) };
        let record = self.open_record::<State>(&entry)?.value;
        // An epoch of 0 stands for a store that is being opened.
        if matches!(record, State::Installation(found) if self.epoch != 0 && found.epoch != self.epoch) {
            return Err(Error::Replaced);
        }
        Ok(Some(tender_seal::key_of(&entry.subject, &entry.payload)?))
    }

    /// Takes up changes of the key file and of the current key. It ends only with [`Error::Replaced`], after which
    /// nothing that the process has read holds.
    pub async fn follow_keys(&self) -> Error {
        let mut record = self.bus.watch(Stream::State, subjects::INSTALLATION, 0);
        let (mut complaint, mut is_behind, mut reconnections) = (None, false, self.bus.reconnections());
        loop {
            is_behind |= reconnections.has_changed().unwrap_or(false);
            reconnections.mark_unchanged();
            is_behind |= tokio::time::timeout(LOOK_EVERY, record.next()).await.is_ok();
            let mut problem = self.keys.reload().err().map(|error| explain(&error));
            is_behind |= *self.seat.said.lock().await != Some(self.as_holder());
            if is_behind || self.seat.age() >= RENEW_AFTER_SECONDS {
                let failure = self.check_in().await.err();
                if let Some(Error::Replaced) = failure {
                    return Error::Replaced;
                }
                is_behind = failure.is_some();
                problem = problem.or(failure.filter(|error| !error.is_transient()).map(|error| explain(&error)));
            }
            if let Some(problem) = problem.as_ref().filter(|_| problem != complaint) {
                tracing::error!("going on with the keys as they were: {problem}");
            }
            complaint = problem;
        }
    }

    /// Spares a rotation the wait for a process that has ended.
    pub async fn check_out(&self) {
        self.seat.said_at.store(0, Ordering::Relaxed);
        let (subject, nothing) = (&self.seat.subject, Bytes::new());
        let farewell = self.bus.store(Stream::KeyHolders, subject, nothing, Expect::Nothing, None, &[]);
        let _ = tokio::time::timeout(Duration::from_secs(1), farewell).await;
    }

    /// Every process that may be reading or writing with the keys.
    pub async fn key_holders(&self) -> Result<Vec<Holder>, Error> {
        let (mut holders, mut next) = (std::collections::BTreeMap::new(), 1);
        while let Some(entry) = self.bus.first_from(Stream::KeyHolders, next).await? {
            let holder = (!entry.payload.is_empty()).then(|| decode(&entry.subject, &entry.payload)).transpose()?;
            holders.insert(entry.subject, holder);
            next = entry.sequence + 1;
        }
        Ok(holders.into_values().flatten().collect())
    }

    /// Every holder must know the key by now. Gives whether it was not current yet.
    pub async fn make_key_current(&self, id: &str, journal: &Journal) -> Result<bool, Error> {
        let subject = subjects::INSTALLATION;
        let changed = loop {
            let entry = self.bus.last(Stream::State, subject).await?;
            let entry = entry.ok_or_else(|| Error::Missing { subject: subject.into() })?;
            if tender_seal::key_of(subject, &entry.payload)? == id {
                break false;
            }
            let mut record: tender_proto::event::Record<State> = self.unseal(subject, &entry.payload)?;
            record.outbox.extend(journal.events.iter().cloned());
            record.event_count += journal.events.len() as u64;
            let payload = self.keys.seal_under(id, subject, &encode(subject, &record)?)?;
            let expect = Expect::Subject(entry.sequence);
            match self.bus.store(Stream::State, subject, payload, expect, Some(&journal.trace), &[]).await {
                Err(tender_bus::Error::Conflict { .. }) => {}
                stored => break stored.map(|_| true)?,
            }
        };
        self.check_in().await?;
        Ok(changed)
    }
}
