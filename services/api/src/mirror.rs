//! A bucket's records in memory, so that a list costs no consumer and no reading.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use axum::http::StatusCode;
use tender_store::{Store, Stored, Table};
use tokio::sync::watch;

use crate::error::Error;

const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Mirror<T> {
    store: Store,
    records: RwLock<BTreeMap<String, Arc<Stored<T>>>>,
    position: watch::Sender<u64>,
}

impl<T: Table> Mirror<T> {
    pub fn new(store: Store) -> Self {
        Self { store, records: RwLock::default(), position: watch::Sender::new(0) }
    }

    pub async fn follow(&self) -> Result<Infallible, tender_store::Error> {
        let mut watch = self.store.bus().watch(T::STREAM, T::STREAM.subjects(), 0);
        let mut position = 0;
        loop {
            let batch = watch.next().await;
            for entry in batch.entries {
                let stored = Arc::new(self.store.open_record::<T>(&entry)?);
                let mut records = self.records.write().unwrap_or_else(PoisonError::into_inner);
                match stored.value.is_vacant() {
                    true => records.remove(&entry.subject),
                    false => records.insert(entry.subject, stored),
                };
                position = entry.sequence;
            }
            if batch.caught_up {
                self.position.send_replace(position);
            }
        }
    }

    /// Waits until every write that was acknowledged before the call is here, and gives the last one's sequence.
    pub async fn catch_up(&self) -> Result<u64, Error> {
        let end = self.store.bus().last_sequence(T::STREAM).await?;
        let mut position = self.position.subscribe();
        match tokio::time::timeout(CATCH_UP_TIMEOUT, position.wait_for(|position| *position >= end)).await {
            Ok(_) => Ok(end),
            Err(_) => Err(Error::new(StatusCode::SERVICE_UNAVAILABLE, "the API is still reading from NATS; try again")),
        }
    }

    pub fn changes(&self) -> watch::Receiver<u64> {
        self.position.subscribe()
    }

    pub fn get(&self, subject: &str) -> Option<Arc<Stored<T>>> {
        self.records.read().unwrap_or_else(PoisonError::into_inner).get(subject).cloned()
    }

    pub fn with_prefix(&self, prefix: &str) -> Vec<Arc<Stored<T>>> {
        let records = self.records.read().unwrap_or_else(PoisonError::into_inner);
        let matching = records.range(prefix.to_owned()..).take_while(|(subject, _)| subject.starts_with(prefix));
        matching.map(|(_, stored)| stored.clone()).collect()
    }
}
