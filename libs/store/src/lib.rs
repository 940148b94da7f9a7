//! What the control plane keeps in NATS: records, tasks, blobs, logs and events.
//!
//! Records, blobs and logs are sealed whole, so no field has to be known as secret to be safe at rest.

mod artifacts;
mod attribution;
pub mod backup;
mod blobs;
mod chain;
mod changeset;
mod holders;
mod logs;
mod memberships;
mod parcels;
mod reading;
mod records;
mod remarks;
mod renewal;
mod reseal;
mod runs;
mod sweep;
mod tasks;
#[cfg(test)]
mod tests;
mod verify;
mod witness;

use std::sync::Arc;

pub use blobs::MAX_BLOB_BYTES;
use bytes::Bytes;
pub use chain::relay;
pub use changeset::{Change, ResourceWatch};
pub use logs::LogReader;
pub use records::{Stored, Table, Version};
pub use reseal::{Resealed, Sealed, written_at};
use serde::{Serialize, de::DeserializeOwned};
pub use sweep::{DEFAULT_BLOB_GRACE, Pins, Sweep, Swept};
use tender_bus::Bus;
use tender_proto::{
    codec,
    event::Journal,
    status::{Installation, State},
    subjects,
    trace::Trace,
};
use tender_seal::Keyring;
pub use verify::Head;
pub use witness::{EventWatch, Witness};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bus(#[from] tender_bus::Error),
    #[error(transparent)]
    Seal(#[from] tender_seal::Error),
    #[error("cannot read or write {subject}")]
    Codec { subject: String, source: codec::Error },
    #[error("{subject} was written under a newer lease")]
    Fenced { subject: String },
    #[error("{subject} is missing or damaged")]
    Missing { subject: String },
    #[error("{size} bytes are more than the limit of {limit} for one blob")]
    TooLarge { size: usize, limit: usize },
    #[error("too many audit events wait for the relay; check that a scheduler runs")]
    Backlog,
    #[error("{subject} grows too fast to be sealed anew; try again when its run has ended")]
    Busy { subject: String },
    #[error("a restore is under way; if it was cut short, run `tender restore` again")]
    Restoring,
    #[error("NATS now holds another installation, or a restored one; start this service again")]
    Replaced,
    #[error("this process was away for so long that blobs which it counts on may have been swept; start it again")]
    Overslept,
    #[error("{holder} is from before retention, and counts on every blob; upgrade it")]
    Outdated { holder: String },
    #[error("cannot compress or decompress a blob")]
    Compress(#[source] std::io::Error),
}

impl Error {
    pub fn is_conflict(&self) -> bool {
        matches!(self, Error::Bus(tender_bus::Error::Conflict { .. }))
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Error::Bus(_) | Error::Backlog | Error::Restoring)
    }
}

#[derive(Clone)]
pub struct Store {
    bus: Bus,
    keys: Arc<Keyring>,
    seat: Arc<holders::Seat>,
    epoch: u64,
    restored: Option<jiff::Timestamp>,
}

impl Store {
    /// Makes the streams and the installation's record if they are missing. It fails if the keys are another's.
    pub async fn open(bus: Bus, keys: Keyring) -> Result<Store, Error> {
        Self::open_as(bus, keys, "tender").await
    }

    /// `name` is how `tender keys` lists this process.
    pub async fn open_as(bus: Bus, keys: Keyring, name: &str) -> Result<Store, Error> {
        bus.create_streams().await?;
        let store =
            Store { bus, keys: Arc::new(keys), seat: Arc::new(holders::Seat::new(name)), epoch: 0, restored: None };
        let now = jiff::Timestamp::now();
        let found = store.update(subjects::INSTALLATION, Journal::new("", now, Trace::start()), |state, _| {
            let new = Installation { epoch: now.as_millisecond().unsigned_abs(), ..Installation::default() };
            match state.get_or_insert(State::Installation(new)) {
                State::Installation(Installation { restoring: true, .. }) => Err(Error::Restoring),
                State::Installation(installation) => Ok((installation.epoch, installation.restored)),
                _ => Err(Error::Missing { subject: subjects::INSTALLATION.into() }),
            }
        });
        let (epoch, restored) = found.await??;
        let store = Store { epoch, restored, ..store };
        store.check_in().await?;
        Ok(store)
    }

    pub fn bus(&self) -> &Bus {
        &self.bus
    }

    pub fn keys(&self) -> &Keyring {
        &self.keys
    }

    /// The first half of every revision.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// When the installation was last restored from a backup.
    pub fn restored(&self) -> Option<jiff::Timestamp> {
        self.restored
    }

    /// Encodes and seals a value that is to be sent on `subject`.
    pub fn seal<T: Serialize>(&self, subject: &str, value: &T) -> Result<Bytes, Error> {
        Ok(self.keys.seal(subject, &encode(subject, value)?)?)
    }

    pub fn unseal<T: DeserializeOwned>(&self, subject: &str, sealed: &[u8]) -> Result<T, Error> {
        decode(subject, &self.keys.open(subject, sealed)?)
    }
}

pub fn encode<T: Serialize>(subject: &str, value: &T) -> Result<Bytes, Error> {
    codec::encode(value).map_err(|source| Error::Codec { subject: subject.into(), source })
}

pub fn decode<T: DeserializeOwned>(subject: &str, bytes: &[u8]) -> Result<T, Error> {
    codec::decode(bytes).map_err(|source| Error::Codec { subject: subject.into(), source })
}
