//! Following a stream from its start, in order and without gaps, across reconnections.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use futures::{FutureExt, StreamExt};
use tokio::{sync::mpsc, task::JoinHandle};

use crate::{Bus, Entry, Error, Stream, connection::backoff, explain, streams::stored_at, unavailable};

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
        let reader = Reader { bus: self.clone(), stream, filter: filter.into(), headers_only, position: after, sender };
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
    sender: mpsc::Sender<Batch>,
}

impl Reader {
    async fn run(mut self) {
        for failures in 1.. {
            let mut reconnections = self.bus.reconnections();
            if self.stream.in_memory() {
                self.position = 0;
            }
            tokio::select! {
                Err(error) = self.follow() => {
                    tracing::debug!("watching {} again: {}", self.filter, explain(&error));
                    tokio::time::sleep(backoff(failures)).await;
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
        let consumer = self.bus.jetstream.create_consumer_on_stream(config, self.stream.name()).await;
        consumer.map_err(unavailable("watch", &self.filter))
    }

    async fn follow(&mut self) -> Result<std::convert::Infallible, Error> {
        let mut consumer = self.consumer().await?;
        let (mut delivered, mut caught_up) = (0, consumer.cached_info().num_pending == 0);
        if caught_up {
            self.hand_on(Vec::new(), true).await;
        }
        loop {
            let before = delivered;
            let clean = self.pull(&consumer, &mut delivered, &mut caught_up).await?;
            // Silence may mean that the consumer is gone, or that what was pending has been overwritten.
            if delivered == before || !clean {
                let info = consumer.info().await.map_err(unavailable("watch", &self.filter))?;
                if info.delivered.consumer_sequence != delivered {
                    return Err(unavailable("watch", &self.filter)("a message was lost on the way"));
                }
                if !caught_up && info.num_pending == 0 {
                    caught_up = true;
                    self.hand_on(Vec::new(), true).await;
                }
            }
        }
    }

    /// Hands on what one pull request brings, and says whether it ended without a complaint from the server.
    async fn pull(
        &mut self,
        consumer: &PullConsumer,
        delivered: &mut u64,
        caught_up: &mut bool,
    ) -> Result<bool, Error> {
        let patience = Duration::from_secs(if *caught_up { 5 } else { 1 });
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
                    messages.next().await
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
            (*delivered, *caught_up) = (info.consumer_sequence, info.pending == 0);
            let async_nats::Message { subject, payload, headers, .. } = message.message;
            entries.push(Entry { subject: subject.into_string(), sequence, payload, time, headers });
        }
    }

    async fn hand_on(&mut self, entries: Vec<Entry>, caught_up: bool) {
        let position = entries.last().map_or(self.position, |entry| entry.sequence);
        let _ = self.sender.send(Batch { entries, caught_up }).await;
        self.position = position;
    }
}
