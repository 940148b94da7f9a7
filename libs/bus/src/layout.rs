//! The streams, and how each is kept.

use std::time::Duration;

use async_nats::jetstream::stream::{Config, DiscardPolicy, Republish, RetentionPolicy, StorageType};
use tender_proto::{keys::HOLDER_LIFETIME, subjects};

use crate::{Bus, Error, unavailable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Resources,
    State,
    Tasks,
    Blobs,
    Logs,
    Events,
    Reports,
    Presence,
    Expansions,
    KeyHolders,
}

const BIRTHMARK: &str = "$born";
const LOG_AGE: Duration = Duration::from_secs(90 * 24 * 3600);
const LOG_BYTES: i64 = 4 << 30;
const EXPANSION_BYTES: i64 = 256 << 20;
/// A scheduler asks again after this long, so an older request has no reader.
const EXPANSION_AGE: Duration = Duration::from_secs(600);

impl Stream {
    const ALL: [Stream; 10] = {
        use Stream::*;
        [Resources, State, Tasks, Blobs, Logs, Events, Reports, Presence, Expansions, KeyHolders]
    };

    /// The stream that keeps this subject.
    pub fn of(subject: &str) -> Option<Stream> {
        let keeps = |stream: &Stream| subject.starts_with(stream.subjects().trim_end_matches(['>', '*']));
        Stream::ALL.into_iter().find(keeps)
    }

    pub(crate) fn name(self) -> &'static str {
        self.name_and_subjects().0
    }

    pub fn subjects(self) -> &'static str {
        self.name_and_subjects().1
    }

    fn name_and_subjects(self) -> (&'static str, &'static str) {
        match self {
            Stream::Resources => ("KV_tender_resources", subjects::RESOURCES),
            Stream::State => ("KV_tender_state", subjects::STATE),
            Stream::Tasks => ("tender_tasks", subjects::TASKS),
            Stream::Blobs => ("tender_blobs", subjects::BLOBS),
            Stream::Logs => ("tender_logs", subjects::LOGS),
            Stream::Events => ("tender_events", subjects::EVENTS),
            Stream::Reports => ("tender_reports", subjects::REPORTS),
            Stream::Presence => ("tender_presence", subjects::PRESENCES),
            Stream::Expansions => ("tender_expansions", subjects::EXPANSIONS),
            Stream::KeyHolders => ("tender_key_holders", subjects::KEY_HOLDERS),
        }
    }

    /// What its writers can say again stays off the disk, where each message costs a sync.
    pub(crate) fn in_memory(self) -> bool {
        matches!(self, Stream::Reports | Stream::Presence | Stream::Expansions)
    }

    /// On a cluster, a stream in memory holds a random message here, which is lost whenever all the others are.
    pub(crate) fn birthmark(self) -> String {
        self.subjects().replace(['>', '*'], BIRTHMARK)
    }

    fn config(self, replicas: usize) -> Config {
        // Direct gets stay off: a follower may answer them, and a read before a compare-and-set must be fresh.
        let base = Config {
            name: self.name().into(),
            subjects: vec![self.subjects().into()],
            storage: if self.in_memory() { StorageType::Memory } else { StorageType::File },
            num_replicas: replicas,
            discard: DiscardPolicy::New,
            ..Config::default()
        };
        let last_value = Config { max_messages_per_subject: 1, ..base.clone() };
        match self {
            Stream::Resources | Stream::State | Stream::Blobs | Stream::Reports | Stream::Presence => last_value,
            Stream::Tasks => {
                let (source, destination) = (subjects::TASKS.into(), subjects::NOTICES.into());
                Config { republish: Some(Republish { source, destination, headers_only: false }), ..last_value }
            }
            Stream::Logs => Config { max_age: LOG_AGE, max_bytes: LOG_BYTES, discard: DiscardPolicy::Old, ..base },
            // On disk, since a restart of NATS must not hide a process that still seals with an old key.
            Stream::KeyHolders => Config { max_age: HOLDER_LIFETIME, ..last_value },
            Stream::Events => Config { deny_delete: true, deny_purge: true, ..base },
            Stream::Expansions => Config {
                retention: RetentionPolicy::WorkQueue,
                max_bytes: EXPANSION_BYTES,
                max_age: EXPANSION_AGE,
                ..base
            },
        }
    }
}

impl Bus {
    /// Creates the streams that are missing, and leaves the others as their operator has tuned them.
    pub async fn create_streams(&self) -> Result<(), Error> {
        for stream in Stream::ALL {
            self.create(stream).await?;
        }
        Ok(())
    }

    /// Deletes every stream with all that it holds, and makes it anew. Both buckets begin at `first_sequence`.
    pub async fn renew_streams(&self, first_sequence: u64) -> Result<(), Error> {
        // The state bucket goes last, since it says that the others may be thrown away.
        for stream in Stream::ALL.into_iter().filter(|it| *it != Stream::State).chain([Stream::State]) {
            self.jetstream
                .delete_stream(stream.name())
                .await
                .map_err(unavailable("delete the stream", stream.name()))?;
            self.forget_progress(stream);
            self.create(stream).await?;
            if matches!(stream, Stream::Resources | Stream::State) {
                // Not the stream's setting `first_seq`, with which NATS 2.10 empties it again at each start.
                let made = self.jetstream.get_stream_no_info(stream.name()).await;
                let made = made.map_err(unavailable("open", stream.name()))?;
                made.purge().sequence(first_sequence).await.map_err(unavailable("advance", stream.name()))?;
            }
        }
        Ok(())
    }

    /// A single server that restarts forgets the streams that it kept in memory. A cluster forgets only their messages.
    pub(crate) async fn revive(&self, stream: Stream) -> Result<(), Error> {
        if stream.in_memory() && self.cluster.is_none() { self.create(stream).await } else { Ok(()) }
    }

    async fn create(&self, stream: Stream) -> Result<(), Error> {
        let create = || async {
            let created = self.jetstream.get_or_create_stream(stream.config(self.replicas)).await;
            created.map(drop).map_err(unavailable("create the stream", stream.name()))
        };
        self.persist(stream, create).await
    }
}
