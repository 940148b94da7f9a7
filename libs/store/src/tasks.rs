//! Tasks. They are not sealed: NATS republishes them to workers, and they hold only digests.

use tender_bus::{Expect, Stream};
use tender_proto::{subjects, task::Task, trace::Trace};

use crate::{Error, Store, decode, encode};

impl Store {
    /// The task and its sequence.
    pub async fn task(&self, cluster: &str, service: &str) -> Result<Option<(Task, u64)>, Error> {
        let entry = self.bus.last(Stream::Tasks, &subjects::service_task(cluster, service)).await?;
        entry.map(|entry| Ok((decode(&entry.subject, &entry.payload)?, entry.sequence))).transpose()
    }

    /// Replaces exactly the task that has sequence `previous`, and gives the new one's.
    pub async fn put_task(&self, task: &Task, previous: u64, trace: &Trace) -> Result<u64, Error> {
        let subject = subjects::service_task(&task.cluster, &task.service);
        self.check_awake().await?;
        let payload = encode(&subject, task)?;
        Ok(self.bus.store(Stream::Tasks, &subject, payload, Expect::Subject(previous), Some(trace), &[]).await?)
    }
}
