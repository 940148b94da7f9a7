//! Which key seals, and who knows of it.
//!
//! The current key is the one that the installation's own record is sealed with. So changing it is one write with its
//! event, and a process that lacks it cannot start. Each process says which keys it holds and seals with, and stores
//! nothing once that word is about to lapse. So every process that can still write is on the list.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicI64, AtomicU64, Ordering},
    time::Duration,
};

use bytes::Bytes;
use jiff::Timestamp;
use tender_bus::{Expect, Stream, explain};
use tender_proto::{event::Journal, ids, keys::Holder, status::State, subjects, trace::Trace};
use tokio::sync::{Mutex, RwLock};

use crate::{DEFAULT_BLOB_GRACE, Error, Store, decode, encode, renewal::Ages};

const LOOK_EVERY: Duration = Duration::from_millis(500);
const RENEW_AFTER_SECONDS: u64 = 10;
/// Short of `HOLDER_LIFETIME` by the time that a write may take.
const TRUST_FOR_SECONDS: u64 = 20;
const CHECK_IN_TIMEOUT: Duration = Duration::from_secs(10);
/// Far above the time between two words of a process that is there.
const SHORTEST_ABSENCE: Duration = Duration::from_mins(1);

/// This process's place on the list.
pub(crate) struct Seat {
    name: String,
    subject: String,
    said: Mutex<Option<Holder>>,
    /// By the wall clock, which also counts the time that a machine sleeps.
    said_at: AtomicI64,
    /// Each write holds it, from sealing until NATS has answered.
    writing: RwLock<()>,
    blob_grace_millis: AtomicU64,
    pub ages: Ages,
}

impl Seat {
    pub fn new(name: &str) -> Self {
        let (said, said_at, writing, ages) = Default::default();
        let (subject, blob_grace_millis) = (subjects::key_holder(&ids::unique()), millis(DEFAULT_BLOB_GRACE).into());
        Self { name: name.into(), subject, said, said_at, writing, blob_grace_millis, ages }
    }

    #[cfg(test)]
    pub fn oversleep(&self, time: Duration) {
        self.said_at.fetch_sub(time.as_secs() as i64, Ordering::Relaxed);
    }

    fn age(&self) -> u64 {
        Timestamp::now().as_second().abs_diff(self.said_at.load(Ordering::Relaxed))
    }
}

fn millis(time: Duration) -> u64 {
    time.as_millis().try_into().unwrap_or(u64::MAX)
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
        self.renew_seat().await?;
        let _writing = self.seat.writing.read().await;
        Ok(self.bus.store(stream, subject, self.keys.seal(subject, plain)?, expect, trace, headers).await?)
    }

    pub(crate) async fn renew_seat(&self) -> Result<(), Error> {
        if self.seat.age() >= TRUST_FOR_SECONDS {
            let late = |source| tender_bus::Error::Unavailable { action: "tell the current key".into(), source };
            tokio::time::timeout(CHECK_IN_TIMEOUT, self.check_in()).await.map_err(|error| late(error.into()))??;
        }
        Ok(())
    }

    /// How long this process counts on a blob that nothing names. Sweeps hear of it with its next word.
    pub fn set_blob_grace(&self, grace: Duration) {
        self.seat.blob_grace_millis.store(millis(grace), Ordering::Relaxed);
    }

    pub fn blob_grace(&self) -> Duration {
        Duration::from_millis(self.seat.blob_grace_millis.load(Ordering::Relaxed))
    }

    /// Fails, and for good, if blobs were swept during a long absence of this process. Otherwise it costs nothing.
    pub async fn check_awake(&self) -> Result<(), Error> {
        let said_at = self.seat.said_at.load(Ordering::Relaxed);
        let was_away = said_at > 0 && self.seat.age() >= (self.blob_grace() / 2).max(SHORTEST_ABSENCE).as_secs();
        if was_away && self.last_swept().await?.is_some_and(|swept| swept.as_second() >= said_at) {
            return Err(Error::Overslept);
        }
        Ok(())
    }

    /// Says what this process holds, and then learns the current key. In the other order a whole rotation could pass
    /// between the two.
    pub async fn check_in(&self) -> Result<(), Error> {
        let mut said = self.seat.said.lock().await;
        self.check_awake().await?;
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
        let (name, blob_grace) = (self.seat.name.clone(), Some(self.blob_grace()));
        Holder { name, known: self.keys.ids(), seals_with: self.keys.current(), blob_grace }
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

    /// [`Store::follow_installation`], for a program that goes on whatever becomes of the installation.
    pub async fn follow_keys(&self) -> Infallible {
        tracing::error!("{}", explain(&self.follow_installation().await));
        std::future::pending().await
    }

    /// Takes up changes of the key file and of the current key. It ends only with [`Error::Replaced`] or
    /// [`Error::Overslept`], after which nothing that the process has read holds.
    pub async fn follow_installation(&self) -> Error {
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
                if let Some(end @ (Error::Replaced | Error::Overslept)) = failure {
                    return end;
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
