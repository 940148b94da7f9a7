//! Telling the sweep of the bundles that are rendered and not yet in a task.

use std::time::Duration;

use jiff::Timestamp;
use tender_bus::explain;
use tender_proto::ids::Partition;
use tender_store::{Pins, Store};

use crate::core::Core;

const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Pinning {
    /// By the wall clock, as blobs' ages are.
    due: Option<Timestamp>,
}

impl Pinning {
    /// Also with `retention` off, since another scheduler may have it on.
    pub async fn renew_if_due(&mut self, store: &Store, core: &Core) {
        let (now, interval) = (Timestamp::now(), store.renewal_interval());
        let after = |delay| now.checked_add(delay).unwrap_or(Timestamp::MAX);
        if now < *self.due.get_or_insert(after(interval)) {
            return;
        }
        let writes = Partition::all().filter_map(|partition| {
            let (lease, mut pins) = (core.holds(partition)?, Pins::default());
            core.unassigned_bundles(partition).for_each(|bundle| pins.add(bundle));
            Some(store.pin(partition, lease, pins))
        });
        let failure = futures::future::join_all(writes.collect::<Vec<_>>()).await.into_iter().find_map(Result::err);
        failure.iter().for_each(|error| tracing::warn!("cannot pin the bundles that wait: {}", explain(error)));
        self.due = Some(after(if failure.is_some() { interval.min(LONGEST_RETRY) } else { interval }));
    }
}
