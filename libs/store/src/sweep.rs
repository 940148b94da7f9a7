//! Removing the blobs that nothing names.
//!
//! A sweep condemns each chunk that is older than the grace and that nothing names. The next one, at least a grace
//! later, removes the very same message if still nothing names it. That is safe because everyone else keeps three rules:
//!
//! 1. An id is written down only if a record has just named it, or its blob has just been put or renewed. Either
//!    stores an old chunk again, under another sequence.
//! 2. A scheduler that holds an id for longer pins it.
//! 3. A process that was away during a sweep ends, since what it had in hand may be gone.
//!
//! So a sweep may be killed, paused for any time, or run beside another.

mod mark;
mod names;
mod pins;

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tender_bus::{Expect, Stream};
use tender_proto::{ids::BlobId, subjects};

pub use self::pins::Pins;
use crate::{Error, Store, encode};

pub const DEFAULT_BLOB_GRACE: Duration = Duration::from_hours(6);
/// Fits one message. The rest wait for the next sweep.
const MAX_CONDEMNED: usize = 750_000;
/// Each costs a disk sync, for which rollouts wait too.
const REMOVALS_IN_FLIGHT: usize = 4;

/// What the last sweep left for the next. It is kept among the blobs, where no earlier version stumbles over it.
#[derive(Serialize, Deserialize)]
struct Ledger {
    /// A restore changes the epoch, and every sequence with it.
    epoch: u64,
    ended: Timestamp,
    /// Sequences, in order.
    condemned: Vec<u64>,
}

fn ledger_subject() -> String {
    subjects::blob_chunk(&BlobId("sweep".into()), 0)
}

/// A sweep whose time has come.
pub struct Sweep {
    store: Store,
    grace: Duration,
    previous: Option<Ledger>,
    /// The sequence of the ledger that it replaces.
    place: u64,
}

/// Numbers of chunks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Swept {
    pub removed: usize,
    pub condemned: usize,
}

impl Store {
    /// The grace is the longest that any process of the control plane counts on.
    pub async fn due_sweep(&self) -> Result<Option<Sweep>, Error> {
        let (previous, place) = self.ledger().await?;
        let previous = previous.filter(|ledger| ledger.epoch == self.epoch);
        let is_due = |grace| previous.as_ref().is_none_or(|ledger| ledger.ended <= ago(grace));
        let mut grace = self.blob_grace();
        if !is_due(grace) {
            return Ok(None);
        }
        for holder in self.key_holders().await? {
            grace = grace.max(holder.blob_grace.ok_or(Error::Outdated { holder: holder.name })?);
        }
        Ok(is_due(grace).then(|| Sweep { store: self.clone(), grace, previous, place }))
    }

    pub(crate) async fn last_swept(&self) -> Result<Option<Timestamp>, Error> {
        Ok(self.ledger().await?.0.map(|ledger| ledger.ended))
    }

    async fn ledger(&self) -> Result<(Option<Ledger>, u64), Error> {
        let Some(entry) = self.bus.last(Stream::Blobs, &ledger_subject()).await? else { return Ok((None, 0)) };
        Ok((Some(self.unseal(&entry.subject, &entry.payload)?), entry.sequence))
    }
}

impl Sweep {
    /// Since an upgrade or a restore. It removes nothing.
    pub fn is_first(&self) -> bool {
        self.previous.is_none()
    }

    /// Nothing that is younger may go.
    pub fn horizon(&self) -> Timestamp {
        ago(self.grace)
    }

    /// Nothing is removed unless everything has been read. A conflict means that another sweep came first.
    pub async fn run(self) -> Result<Swept, Error> {
        self.judge().await?.carry_out().await
    }

    pub(crate) async fn judge(self) -> Result<Sentence, Error> {
        let Self { store, grace, previous, place } = self;
        let mut condemned = store.unnamed_chunks(grace).await?;
        condemned.truncate(MAX_CONDEMNED);
        let earlier = previous.map(|ledger| ledger.condemned).unwrap_or_default();
        let doomed: Vec<_> = condemned.iter().copied().filter(|it| earlier.binary_search(it).is_ok()).collect();
        let swept = Swept { removed: doomed.len(), condemned: condemned.len() - doomed.len() };
        // The doomed stay on the ledger, in case this sweep is cut short.
        let (subject, ledger) = (ledger_subject(), Ledger { epoch: store.epoch, ended: Timestamp::now(), condemned });
        store.keep(Stream::Blobs, &subject, &encode(&subject, &ledger)?, Expect::Subject(place), None, &[]).await?;
        Ok(Sentence { store, doomed, swept })
    }
}

/// It stays right for ever, since whoever needs one of these chunks again stores it under another sequence.
pub(crate) struct Sentence {
    store: Store,
    doomed: Vec<u64>,
    swept: Swept,
}

impl Sentence {
    pub async fn carry_out(self) -> Result<Swept, Error> {
        let Self { store, doomed, swept } = &self;
        let removals = stream::iter(doomed.clone()).map(|sequence| async move {
            // After a restore, the sequence is another chunk's.
            store.renew_seat().await?;
            Ok::<_, Error>(store.bus.remove(Stream::Blobs, sequence).await?)
        });
        removals.buffer_unordered(REMOVALS_IN_FLIGHT).try_collect::<()>().await?;
        Ok(*swept)
    }
}

pub(crate) fn ago(time: Duration) -> Timestamp {
    before(Timestamp::now(), time)
}

fn before(moment: Timestamp, time: Duration) -> Timestamp {
    moment.checked_sub(time).unwrap_or(Timestamp::MIN)
}
