//! Keeping a blob from the sweep until a record names it.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use jiff::Timestamp;
use tender_bus::{Expect, Stream};
use tender_proto::{ids::BlobId, subjects, task::Chunk};

use crate::{Error, Store, decode, sweep::ago};

const REMEMBERED_BLOBS: usize = 4096;

/// When the oldest chunk of some blobs was stored, so that a poll or a fleet of equal renders reads nothing.
#[derive(Default)]
pub(crate) struct Ages(Mutex<HashMap<BlobId, Timestamp>>);

impl Ages {
    fn lock(&self) -> MutexGuard<'_, HashMap<BlobId, Timestamp>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn remember(&self, id: &BlobId, stored: Timestamp) {
        let mut ages = self.lock();
        if ages.len() >= REMEMBERED_BLOBS {
            ages.clear();
        }
        ages.insert(id.clone(), stored);
    }
}

impl Store {
    /// A chunk that is older is stored again when it is put or renewed. The rest of the grace is the time to name it.
    pub fn renewal_interval(&self) -> Duration {
        self.blob_grace() / 4
    }

    pub(crate) fn is_young(&self, stored: Timestamp) -> bool {
        stored > ago(self.renewal_interval())
    }

    pub(crate) fn is_known_young(&self, id: &BlobId) -> bool {
        self.seat.ages.lock().get(id).is_some_and(|stored| self.is_young(*stored))
    }

    /// As good as putting the blob again, for whoever has only its id. If it gives false, the blob must be made anew.
    pub async fn renew_blob(&self, id: &BlobId) -> Result<bool, Error> {
        if self.is_known_young(id) {
            return Ok(true);
        }
        let mut oldest = Timestamp::now();
        for index in 0.. {
            let subject = subjects::blob_chunk(id, index);
            let Some(entry) = self.bus.last(Stream::Blobs, &subject).await? else { return Ok(false) };
            // A crash of NATS may bring a removed chunk back, under a key that is gone.
            let Ok(plain) = self.keys.open(&subject, &entry.payload) else { return Ok(false) };
            if self.is_young(entry.time) {
                oldest = oldest.min(entry.time);
            } else {
                self.keep(Stream::Blobs, &subject, &plain, Expect::Nothing, None, &[]).await?;
            }
            if index + 1 >= decode::<Chunk>(&subject, &plain)?.count {
                break;
            }
        }
        self.seat.ages.remember(id, oldest);
        Ok(true)
    }
}
