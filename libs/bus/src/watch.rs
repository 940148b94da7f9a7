//! Following a stream from its start, in order and without gaps, across reconnections.
//!
//! A cluster puts the consumer on any of the stream's servers. That one may be behind the leader, or dead.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use futures::{FutureExt, StreamExt, TryFutureExt};
use tokio::{sync::mpsc, task::JoinHandle, time::timeout};

use crate::{
    Bus, Entry, Error, Stream, cluster::ASK_AGAIN_AFTER, connection::REQUEST_TIMEOUT, explain, pacing::backoff,
    streams::stored_at, unavailable,
};

const PULL_MESSAGES: usize = 1024;
/// Above the largest message, and far below what makes NATS cut off a slow reader.
const PULL_BYTES: usize = 16 << 20;

pub struct Batch {
    pub entries: Vec<Entry>,
    /// Nothing was left to read after these entries. Only then is all that has been read a state that once existed:
    /// before, an overwritten key may be missing or old while later writes to other keys are present.
    pub caught_up: bool,
}

/// Ends when it is dropped.
pub struct Watch {
    batches: mpsc::Receiver<Batch>,
    task: JoinHandle<()>,
}

impl Bus {
    /// Gives every message on `filter` after sequence `after`, then new ones. It reports being caught up even on an
    /// empty stream, and retries for ever. A stream in memory may be given again from its start.
    pub fn watch(&self, stream: Stream, filter: &str, after: u64) -> Watch {
        self.start_watch(stream, filter, after, false)
    }

    /// [`Bus::watch`], with every payload left empty.
    pub fn watch_headers(&self, stream: Stream, filter: &str, after: u64) -> Watch {
        self.start_watch(stream, filter, after, true)
    }

    fn start_watch(&self, stream: Stream, filter: &str, after: u64, headers_only: bool) -> Watch {
        let (sender, batches) = mpsc::channel(2);
        let reader = Reader {
            bus: self.clone(),
            stream,
            filter: filter.into(),
            headers_only,
            position: after,
            goal: 0,
            failures: 0,
            sender,
        };
        Watch { batches, task: tokio::spawn(reader.run()) }
    }
}

impl Watch {
    /// Cancel-safe.
    pub async fn next(&mut self) -> Batch {
        match self.batches.recv().await {
            Some(batch) => batch,
            // The reader ends only while the runtime shuts down.
            None => std::future::pending().await,
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Reader {
    bus: Bus,
    stream: Stream,
    filter: String,
    headers_only: bool,
    /// The sequence of the last message handed on.
    position: u64,
    /// It has not caught up before it has come this far, where the leader was when the consumer was made.
    goal: u64,
    /// Since it was last caught up.
    failures: usize,
    sender: mpsc::Sender<Batch>,
}

impl Reader {
    async fn run(mut self) {
        loop {
            let mut reconnections = self.bus.reconnections();
            if self.stream.in_memory() {
                self.position = 0;
            }
            tokio::select! {
                Err(error) = self.follow() => {
                    tracing::debug!("watching {} again: {}", self.filter, explain(&error));
                    self.failures += 1;
                    tokio::time::sleep(backoff(self.failures)).await;
                }
                _ = reconnections.changed() => {}
            }
        }
    }

    async fn consumer(&self) -> Result<PullConsumer, Error> {
        self.bus.revive(self.stream).await?;
        let config = pull::Config {
            filter_subject: if self.filter == self.stream.subjects() { String::new() } else { self.filter.clone() },
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.position + 1 },
            ack_policy: AckPolicy::None,
            headers_only: self.headers_only,
            inactive_threshold: Duration::from_secs(30),
            num_replicas: 1,
            memory_storage: true,
            ..pull::Config::default()
        };
        let create = || self.bus.jetstream.create_consumer_on_stream(config.clone(), self.stream.name());
        self.bus.persist(self.stream, || create().map_err(unavailable("watch", &self.filter))).await
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, Error> {
        let in_cluster = self.bus.cluster.is_some();
        if in_cluster {
            self.goal = self.bus.last(self.stream, &self.filter).await?.map_or(0, |entry| entry.sequence);
        }
        let mut consumer = self.consumer().await?;
        let mut caught_up = consumer.cached_info().num_pending == 0 && self.position >= self.goal;
        let (mut delivered, mut lacking) = (0, None);
        if caught_up {
            self.hand_on(Vec::new(), true).await;
        }
        loop {
            let before = delivered;
            let clean = self.pull(&consumer, &mut delivered, &mut caught_up).await?;
            // Silence may mean that the consumer is gone, or that what was pending has been overwritten.
            if delivered == before || !clean {
                let info = timeout(if in_cluster { ASK_AGAIN_AFTER } else { REQUEST_TIMEOUT }, consumer.info()).await;
                let info = info.map_err(unavailable("watch", &self.filter))?;
                let info = info.map_err(unavailable("watch", &self.filter))?;
                if info.delivered.consumer_sequence != delivered {
                    return Err(unavailable("watch", &self.filter)("a message was lost on the way"));
                }
                if in_cluster {
                    self.compare_with_leader(&mut lacking).await?;
                }
                if !caught_up && info.num_pending == 0 && self.position >= self.goal {
                    caught_up = true;
                    self.hand_on(Vec::new(), true).await;
                }
            }
        }
    }

    /// Fails if the consumer has not moved since the last call, at which the leader had more already.
    async fn compare_with_leader(&mut self, lacking: &mut Option<u64>) -> Result<(), Error> {
        if self.stream.in_memory() && self.bus.last_sequence(self.stream).await? < self.position {
            return Err(unavailable("watch", &self.filter)("the stream has begun anew"));
        }
        if self.bus.next_on(self.stream, &self.filter, self.position).await?.is_none() {
            (self.goal, *lacking) = (0, None);
        } else if lacking.replace(self.position) == Some(self.position) {
            return Err(unavailable("watch", &self.filter)("its server is behind the leader"));
        }
        Ok(())
    }

    /// Hands on what one pull request brings, and says whether it ended without a complaint from the server.
    async fn pull(
        &mut self,
        consumer: &PullConsumer,
        delivered: &mut u64,
        caught_up: &mut bool,
    ) -> Result<bool, Error> {
        let in_cluster = self.bus.cluster.is_some();
        let patience = Duration::from_secs(if !*caught_up {
            1
        } else if in_cluster {
            3
        } else {
            5
        });
        let silence = patience + if in_cluster { Duration::from_secs(1) } else { REQUEST_TIMEOUT };
        let request = consumer.batch().max_messages(PULL_MESSAGES).max_bytes(PULL_BYTES).expires(patience);
        let mut messages = request.messages().await.map_err(unavailable("watch", &self.filter))?;
        let mut entries = Vec::new();
        loop {
            let next = match messages.next().now_or_never() {
                Some(next) => next,
                None => {
                    if !entries.is_empty() {
                        self.hand_on(std::mem::take(&mut entries), *caught_up).await;
                    }
                    timeout(silence, messages.next()).await.unwrap_or(None)
                }
            };
            let Some(Ok(message)) = next else {
                if !entries.is_empty() {
                    self.hand_on(entries, *caught_up).await;
                }
                return Ok(next.is_none());
            };
            let info = message.info().map_err(unavailable("watch", &self.filter))?;
            if info.consumer_sequence != *delivered + 1 {
                return Err(unavailable("watch", &self.filter)("a message was lost on the way"));
            }
            let (sequence, time) = (info.stream_sequence, stored_at(info.published));
            *delivered = info.consumer_sequence;
            // A server that is behind starts at its own end, wherever it was asked to.
            if in_cluster && sequence <= self.position {
                continue;
            }
            *caught_up = info.pending == 0 && sequence >= self.goal;
            let async_nats::Message { subject, payload, headers, .. } = message.message;
            entries.push(Entry { subject: subject.into_string(), sequence, payload, time, headers });
        }
    }

    async fn hand_on(&mut self, mut entries: Vec<Entry>, caught_up: bool) {
        let position = entries.last().map_or(self.position, |entry| entry.sequence);
        if self.stream.in_memory() {
            let birthmark = self.stream.birthmark();
            entries.retain(|entry| entry.subject != birthmark);
        }
        if caught_up {
            self.failures = 0;
        }
        let _ = self.sender.send(Batch { entries, caught_up }).await;
        self.position = position;
    }
}
