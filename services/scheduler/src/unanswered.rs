//! Jobs that have left the expanders' queue, and whose answers have not come.
//!
//! The queue is in memory and answers are not kept, so a cluster of NATS servers can lose either while the scheduler's own
//! connection holds. The core would ask again only after minutes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use tender_bus::{Bus, Stream};
use tender_proto::expand::{Answer, Job, Outcome};
use tokio::sync::watch;

use crate::core::Decision;

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// An expander answers before it takes the job off the queue, but the two may travel by different routes.
const TIME_TO_ARRIVE: Duration = Duration::from_secs(2);

struct Sent {
    decision: Decision,
    /// The clusters of a render that have no result yet.
    awaited: BTreeSet<String>,
    stored: Instant,
    /// When the queue was first known to be without it.
    gone: Option<Instant>,
}

pub struct Unanswered {
    /// By their tickets' partition, lease and number.
    jobs: BTreeMap<(u8, u64, u64), Sent>,
    /// When the queue was last empty.
    emptied: watch::Receiver<Option<Instant>>,
}

impl Unanswered {
    /// Also gives the task that looks at the queue.
    pub fn new(bus: Bus) -> (Self, impl Future<Output = anyhow::Result<()>>) {
        let (sender, emptied) = watch::channel(None);
        let look = async move {
            loop {
                let asked = Instant::now();
                if matches!(bus.backlog(Stream::Expansions).await, Ok((0, _))) {
                    sender.send_replace(Some(asked));
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
        };
        (Self { jobs: BTreeMap::new(), emptied }, look)
    }

    /// Takes any decision that has been stored.
    pub fn stored(&mut self, decision: Decision) {
        let Decision::Expand { request, .. } = &decision else { return };
        let awaited = match &request.job {
            Job::Resolve(_) => BTreeSet::new(),
            Job::Render(render) => render.targets.iter().map(|target| target.cluster.handle.clone()).collect(),
        };
        let key = (request.ticket.partition.0, request.ticket.lease, request.ticket.number);
        self.jobs.insert(key, Sent { decision, awaited, stored: Instant::now(), gone: None });
    }

    pub fn answered(&mut self, Answer { ticket, outcome }: &Answer) {
        let key = (ticket.partition.0, ticket.lease, ticket.number);
        let Some(job) = self.jobs.get_mut(&key) else { return };
        if let Outcome::Rendered(results) = outcome {
            results.iter().for_each(|result| _ = job.awaited.remove(&result.cluster));
        }
        if job.awaited.is_empty() {
            self.jobs.remove(&key);
        }
    }

    /// For when the core asks everything again.
    pub fn clear(&mut self) {
        self.jobs.clear();
    }

    /// Every answer that has arrived by `now` must have been taken in.
    pub fn take_lost(&mut self, now: Instant) -> Vec<Decision> {
        let emptied = *self.emptied.borrow();
        let lost = self.jobs.extract_if(.., |_, job| {
            emptied.is_some_and(|emptied| job.stored < emptied) && now >= *job.gone.get_or_insert(now) + TIME_TO_ARRIVE
        });
        lost.map(|(_, job)| job.decision).collect()
    }
}

#[cfg(test)]
mod tests {
    use tender_proto::{
        expand::{Request, Source, Ticket},
        ids::{Partition, ResourceKey},
        kinds::Kind,
    };

    use super::*;

    fn ticket(number: u64) -> Ticket {
        let owner = ResourceKey::new(Kind::InfrastructureStack, "default", "network");
        Ticket { partition: Partition(3), lease: 1, number, owner, service: None }
    }

    fn job(number: u64) -> Decision {
        let (url, reference, folder, files, credentials) = Default::default();
        let job = Job::Resolve(Source::Git { url, reference, folder, files, credentials });
        Decision::Expand { request: Request { ticket: ticket(number), job }, trace: None }
    }

    #[test]
    fn a_job_is_lost_only_once_the_queue_is_without_it_and_its_answer_is_overdue() {
        let (start, (queue, emptied)) = (Instant::now(), watch::channel(Some(Instant::now())));
        let (mut unanswered, at) = (Unanswered { jobs: BTreeMap::new(), emptied }, |s| start + Duration::from_secs(s));
        unanswered.stored(job(1));
        unanswered.stored(job(2));
        assert!(unanswered.take_lost(at(100)).is_empty() && unanswered.take_lost(at(200)).is_empty());

        queue.send_replace(Some(at(300)));
        assert!(unanswered.take_lost(at(301)).is_empty());
        unanswered.answered(&Answer { ticket: ticket(1), outcome: Outcome::Resolved(Err("no such branch".into())) });
        let lost = unanswered.take_lost(at(303));
        assert!(matches!(&lost[..], [Decision::Expand { request, .. }] if request.ticket == ticket(2)));
        assert!(unanswered.take_lost(at(400)).is_empty());
    }
}
