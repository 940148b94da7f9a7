//! Blobs that only a scheduler's memory names, such as the bundle of a change that waits for its approval.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tender_bus::{Expect, Stream};
use tender_proto::{
    ids::{BlobId, Partition},
    subjects,
};

use super::names::Stem;
use crate::{Error, Store, encode};

/// One partition's. They stand until its next holder replaces them, so they outlast a scheduler that is paused.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Pins(pub(super) BTreeSet<Stem>);

impl Pins {
    pub fn add(&mut self, id: &BlobId) {
        self.0.extend(Stem::of(&id.0));
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredPins {
    /// The installation's epoch, and the lease's.
    rank: (u64, u64),
    pub pins: Pins,
}

fn subject(partition: Partition) -> String {
    subjects::blob_chunk(&BlobId("pins".into()), partition.0.into())
}

impl Store {
    /// To be called once in each [`Store::renewal_interval`]. Under a lease that has been taken over it does nothing.
    pub async fn pin(&self, partition: Partition, lease: u64, pins: Pins) -> Result<(), Error> {
        let ((stored, place), rank) = (self.pins(partition).await?, (self.epoch, lease));
        // Equal pins are stored again under a new lease, or the earlier holder could still take them away.
        let stands = stored.pins == pins && (stored.rank == rank || pins.0.is_empty());
        if stored.rank <= rank && !stands {
            let subject = subject(partition);
            let plain = encode(&subject, &StoredPins { rank, pins })?;
            self.keep(Stream::Blobs, &subject, &plain, Expect::Subject(place), None, &[]).await?;
        }
        Ok(())
    }

    pub(super) async fn pins(&self, partition: Partition) -> Result<(StoredPins, u64), Error> {
        let Some(entry) = self.bus.last(Stream::Blobs, &subject(partition)).await? else {
            return Ok(Default::default());
        };
        Ok((self.unseal(&entry.subject, &entry.payload)?, entry.sequence))
    }
}
