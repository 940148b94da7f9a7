//! Reading all that a stream holds, once.

use tender_bus::{Entry, Stream, Watch};

use crate::{Error, Store};

impl Store {
    /// Visits every subject's newest message, and perhaps earlier ones before it. It waits while NATS is away.
    pub async fn read_all(
        &self,
        stream: Stream,
        filter: &str,
        visit: impl FnMut(&Entry) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.read_watch(self.bus.watch(stream, filter, 0), stream, filter, visit).await
    }

    pub(crate) async fn read_watch(
        &self,
        mut watch: Watch,
        stream: Stream,
        filter: &str,
        mut visit: impl FnMut(&Entry) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (end, mut read) = (self.bus.last_sequence(stream).await?, 0);
        loop {
            let batch = watch.next().await;
            for entry in &batch.entries {
                visit(entry)?;
                read = entry.sequence;
            }
            if batch.caught_up && self.has_read(stream, filter, read, end).await? {
                return Ok(());
            }
            // A sweep waits for nobody, and others wait for this thread.
            tokio::task::yield_now().await;
        }
    }

    /// A replica that lags says that it has caught up, so the leader has the last word.
    pub(crate) async fn has_read(&self, stream: Stream, filter: &str, read: u64, end: u64) -> Result<bool, Error> {
        Ok(read >= end || self.bus.next_on(stream, filter, read).await?.is_none())
    }
}
