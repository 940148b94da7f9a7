//! The expanders' work queue.

use std::time::Duration;

use async_nats::jetstream::{
    self, AckKind,
    consumer::{PullConsumer, pull},
};
use bytes::Bytes;
use futures::{StreamExt, TryFutureExt};
use tender_proto::trace::Trace;
use tokio::time::timeout;

use crate::{Bus, Error, Stream, connection::trace_of, explain, pacing::backoff, unavailable};

const CONSUMER: &str = "expanders";
const PULL_TIME: Duration = Duration::from_secs(10);
/// A pull is lost without a word when the server that holds it dies.
const PULL_TIME_IN_CLUSTER: Duration = Duration::from_secs(3);
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);
/// How soon the job of an expander that died goes to another.
const ACK_WAIT: Duration = Duration::from_secs(10);

pub struct Queue {
    bus: Bus,
    consumer: Option<PullConsumer>,
    /// Where the consumer stood after the last pull, if that was empty and it was astray.
    astray_at: Option<u64>,
}

pub struct Delivery(jetstream::Message);

impl Bus {
    pub fn expansions(&self) -> Queue {
        Queue { bus: self.clone(), consumer: None, astray_at: None }
    }
}

impl Queue {
    /// Waits for one job, and takes no more, since a job's timer runs while it waits.
    pub async fn next(&mut self) -> Delivery {
        let mut failures = 0;
        loop {
            let mut reconnections = self.bus.reconnections();
            tokio::select! {
                pulled = self.pull() => match pulled {
                    Ok(Some(delivery)) => return delivery,
                    Ok(None) => {}
                    Err(error) => {
                        tracing::debug!("{}", explain(&error));
                        failures += 1;
                        tokio::time::sleep(backoff(failures)).await;
                    }
                },
                _ = reconnections.changed() => {}
            }
        }
    }

    /// The consumer is kept only if the pull is answered, since silence may mean that it is gone.
    async fn pull(&mut self) -> Result<Option<Delivery>, Error> {
        let name = Stream::Expansions.name();
        let consumer = match self.consumer.take() {
            Some(consumer) => consumer,
            None => {
                self.bus.revive(Stream::Expansions).await?;
                let durable_name = Some(CONSUMER.into());
                let config =
                    pull::Config { durable_name, ack_wait: ACK_WAIT, max_ack_pending: -1, ..pull::Config::default() };
                let create = || self.bus.jetstream.create_consumer_on_stream(config.clone(), name);
                self.bus.persist(Stream::Expansions, || create().map_err(unavailable("join", name))).await?
            }
        };
        let time = if self.bus.cluster.is_some() { PULL_TIME_IN_CLUSTER } else { PULL_TIME };
        let request = consumer.batch().max_messages(1).expires(time);
        let mut messages = request.messages().await.map_err(unavailable("pull from", name))?;
        let Ok(answer) = timeout(time + TIME_TO_ANSWER, messages.next()).await else { return Ok(None) };
        let message = answer.transpose().map_err(unavailable("pull from", name))?;
        if message.is_some() || self.bus.cluster.is_none() {
            self.astray_at = None;
        } else if self.is_stranded(&consumer).await? {
            tracing::warn!("NATS hands out no more jobs since it lost their queue; joining the queue anew");
            let deleted = self.bus.jetstream.delete_consumer_from_stream(CONSUMER, name).await;
            return deleted.map(|_| None).map_err(unavailable("leave", name));
        }
        self.consumer = Some(consumer);
        Ok(message.map(Delivery))
    }

    /// When two servers restart, the stream may begin anew while the third keeps the consumer. That then skips every
    /// job up to its old position, or reads a copy of the stream that gets none.
    async fn is_stranded(&mut self, consumer: &PullConsumer) -> Result<bool, Error> {
        let info = timeout(TIME_TO_ANSWER, consumer.get_info()).await.map_err(unavailable("describe", CONSUMER))?;
        let info = info.map_err(unavailable("describe", CONSUMER))?;
        let (position, stream) = (info.delivered.stream_sequence, self.bus.info(Stream::Expansions).await?.state);
        let is_astray = is_astray((position, info.num_ack_pending as u64), (stream.last_sequence, stream.messages));
        let is_stranded = is_astray && self.astray_at == Some(position);
        self.astray_at = (is_astray && !is_stranded).then_some(position);
        Ok(is_stranded)
    }
}

/// After a pull that brought nothing. A sound consumer may stand before the end, if later jobs are done.
fn is_astray((position, handed_out): (u64, u64), (end, held): (u64, u64)) -> bool {
    position > end || held > handed_out
}

impl Delivery {
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    pub fn payload(&self) -> &Bytes {
        &self.0.payload
    }

    pub fn trace(&self) -> Option<Trace> {
        trace_of(self.0.headers.as_ref())
    }

    /// How many times the job has been handed out, this time included.
    pub fn attempt(&self) -> i64 {
        self.0.info().map_or(1, |info| info.delivered)
    }

    /// Lets another expander have the job at once. If this is lost, it has it a few seconds later.
    pub async fn hand_back(&self) {
        let _ = self.0.ack_with(AckKind::Nak(None)).await;
    }

    /// Keeps the job from going to another expander while `work` runs, then takes it off the queue.
    pub async fn complete_with<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            // A lost acknowledgement only means that the job is done twice.
            match timeout(ACK_WAIT / 4, &mut work).await {
                Ok(done) => {
                    let _ = self.0.ack().await;
                    return done;
                }
                Err(_) => drop(self.0.ack_with(AckKind::Progress).await),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_consumer_is_astray_only_if_it_skips_jobs() {
        for (case, consumer, stream, expected) in [
            ("idle", (39, 0), (39, 0), false),
            ("made anew while job 4 goes on, and 5 to 7 are done", (4, 1), (7, 1), false),
            ("ahead of a new stream", (39, 0), (2, 0), true),
            ("on a copy that gets nothing", (39, 0), (40, 1), true),
            ("overtaken by a new stream, whose first jobs it has skipped", (50, 0), (50, 20), true),
        ] {
            assert_eq!(super::is_astray(consumer, stream), expected, "{case}");
        }
    }
}
