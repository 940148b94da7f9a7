//! What a cluster of servers needs, and a single server does not.
//!
//! While a stream elects a leader, requests get no answer at all. A leader that is cut off goes on answering reads for up
//! to 20 seconds, although another takes writes after 4. And a server that is cut off keeps its clients.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use async_nats::{ReconnectToServer, Server, jetstream::stream::Info};
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{
    Bus, Error, Stream,
    connection::REQUEST_TIMEOUT,
    explain,
    progress::{Mark, Progress, has_lost},
    unavailable,
};

pub(crate) const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);
/// Also the time that a new leader gets to take in what the last one had acknowledged.
const PAUSE: Duration = Duration::from_millis(250);
/// Together these are less than the 4 seconds for which a follower waits before it stands for election.
const FOLLOWER_SILENCE: Duration = Duration::from_millis(2500);
const LEADER_TRUST: Duration = Duration::from_secs(1);
/// The longest that an election takes.
const STREAM_PATIENCE: Duration = Duration::from_secs(9);
/// Longer than one call, so that a slow gateway does not make a fleet reconnect.
pub(crate) const GATEWAY_PATIENCE: Duration = Duration::from_secs(12);
const TRIES_TO_MOVE: usize = 8;
const LOOKS_BEFORE_ALARM: u32 = 20;

#[derive(Default)]
pub(crate) struct Cluster {
    leaders: Mutex<HashMap<&'static str, Leader>>,
    progress: Mutex<Progress>,
    silence: Mutex<Silence>,
    is_moving: AtomicBool,
}

impl Cluster {
    /// Left to itself, the client goes back to the server that has refused it least, however long ago the others did.
    pub fn next_server(&self, servers: &[Server]) -> Option<ReconnectToServer> {
        let server = fastrand::choice(servers).filter(|_| self.is_moving.swap(false, Ordering::Relaxed))?;
        Some(ReconnectToServer { addr: server.addr.clone(), delay: None })
    }
}

struct Leader {
    /// Absent if the stream was last seen without one.
    name: Option<String>,
    /// The count of reconnections at which it was seen. Another server may have another leader.
    connection: u64,
    trusted_until: Instant,
    /// The looks in a row at which it lacked messages. A new leader may do so for a moment.
    looks_short: u32,
}

#[derive(Default)]
struct Silence {
    /// The last answer, or the last move to another server.
    broken: Option<Instant>,
    since: Option<Instant>,
    moves: u32,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Bus {
    /// Repeats a request that does no harm twice, until one of the tries succeeds or its time is up.
    pub(crate) async fn persist<T, F>(&self, stream: Stream, ask: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        if self.cluster.is_none() {
            return ask().await;
        }
        let (began, mut tries, mut failure) = (Instant::now(), FuturesUnordered::new(), None);
        let asking = async {
            loop {
                tries.push(ask());
                match timeout(ASK_AGAIN_AFTER, tries.next()).await {
                    Ok(Some(Ok(answer))) => return answer,
                    Ok(Some(Err(error))) => failure = Some(error),
                    Ok(None) | Err(_) => continue,
                }
                sleep(PAUSE).await;
            }
        };
        let answer = timeout(REQUEST_TIMEOUT, asking).await;
        self.note_contact(answer.is_ok(), began, STREAM_PATIENCE);
        answer.map_err(|late| failure.unwrap_or_else(|| unavailable("reach the leader of", stream.name())(late)))
    }

    /// [`Bus::persist`] for a read, whose answer counts only if the stream has had one sound leader throughout.
    pub(crate) async fn read<T, F>(&self, stream: Stream, ask: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let read = || async {
            self.confirm_leader(stream).await?;
            let answer = ask().await?;
            self.confirm_leader(stream).await.map(|()| answer)
        };
        self.persist(stream, read).await
    }

    /// A write, which gives its sequence. It goes only to a leader that a read would believe.
    pub(crate) async fn write(
        &self,
        stream: Stream,
        send: impl Future<Output = Result<u64, Error>>,
    ) -> Result<u64, Error> {
        let Some(cluster) = self.cluster.as_ref().filter(|_| !stream.in_memory()) else { return send.await };
        // Key rotation counts on a write being over in this time.
        let deadline = Instant::now() + REQUEST_TIMEOUT;
        self.await_leader(stream).await?;
        if Instant::now() + REQUEST_TIMEOUT / 2 > deadline {
            return Err(unavailable("write to", stream.name())("it was between leaders for too long; try again"));
        }
        let before = lock(&cluster.progress).mark(stream);
        let sequence = timeout_at(deadline, send).await.map_err(unavailable("write to", stream.name()))??;
        let Some(before) = before else { return Ok(sequence) };
        // A leader that took over within the time of trust shows its loss by giving out a sequence again.
        if before.covers(sequence) {
            lock(&cluster.leaders).remove(stream.name());
            return Err(unavailable("write to", stream.name())("its new leader has lost messages; check every server"));
        }
        lock(&cluster.progress).advance(stream, before.at(sequence));
        Ok(sequence)
    }

    pub(crate) async fn await_leader(&self, stream: Stream) -> Result<(), Error> {
        if self.trusts_leader(stream) { Ok(()) } else { self.info(stream).await.map(drop) }
    }

    /// For a stream that this process has deleted.
    pub(crate) fn forget_progress(&self, stream: Stream) {
        if let Some(cluster) = &self.cluster {
            lock(&cluster.progress).forget(stream);
        }
    }

    async fn confirm_leader(&self, stream: Stream) -> Result<(), Error> {
        if self.trusts_leader(stream) { Ok(()) } else { self.leaders_info(stream).await.map(drop) }
    }

    fn trusts_leader(&self, stream: Stream) -> bool {
        let is_trusted =
            |leader: &Leader| leader.connection == self.connection() && Instant::now() < leader.trusted_until;
        self.cluster.as_ref().is_none_or(|cluster| lock(&cluster.leaders).get(stream.name()).is_some_and(is_trusted))
    }

    /// One try. It fails unless a majority follows the server that answers, and that one led at the last look too and
    /// has lost nothing.
    pub(crate) async fn leaders_info(&self, stream: Stream) -> Result<Info, Error> {
        let (asked, connection) = (Instant::now(), self.connection());
        let known = self.cluster.as_ref().and_then(|cluster| lock(&cluster.progress).mark(stream));
        let handle = self.jetstream.get_stream(stream.name()).await.map_err(unavailable("describe", stream.name()));
        let info = handle.map(|handle| handle.cached_info().clone());
        let Some(cluster) = &self.cluster else { return info };
        let name = info.as_ref().ok().and_then(sound_leader);
        let mut leaders = lock(&cluster.leaders);
        let is_known = leaders.get(stream.name()).is_none_or(|old| old.name == name && old.connection == connection);
        let is_settled = name.is_some() && is_known;
        let lost = info.as_ref().ok().zip(known).map_or(0, |(info, known)| Mark::of(info).short_of(known));
        let trusted_until = if is_settled && lost == 0 { asked + LEADER_TRUST } else { asked };
        let looks_before = leaders.get(stream.name()).map_or(0, |old| old.looks_short);
        let looks_short = if is_settled && lost > 0 { looks_before.saturating_add(1) } else { 0 };
        leaders.insert(stream.name(), Leader { name: name.clone(), connection, trusted_until, looks_short });
        match info {
            Ok(_) if !is_settled => {
                Err(unavailable("read", stream.name())("it is between leaders; check every server"))
            }
            Ok(_) if lost > 0 => {
                let error = has_lost(stream, &name.unwrap_or_default(), lost);
                // Most callers take an error for passing, and try again without a word.
                if looks_short == LOOKS_BEFORE_ALARM {
                    tracing::error!("{}", explain(&error));
                }
                Err(error)
            }
            info => info.inspect(|info| lock(&cluster.progress).advance(stream, Mark::of(info))),
        }
    }

    /// Tries another server once requests have failed for `patience`. That doubles for as long as no move helps.
    pub(crate) fn note_contact(&self, is_answered: bool, asked: Instant, patience: Duration) {
        let Some(cluster) = &self.cluster else { return };
        let (mut silence, now) = (lock(&cluster.silence), Instant::now());
        if is_answered {
            *silence = Silence { broken: Some(now), since: None, moves: 0 };
            return;
        }
        let since = silence.since.unwrap_or(asked.max(silence.broken.unwrap_or(asked)));
        silence.since = Some(since);
        if now >= since + patience * (1 << silence.moves.min(4)) && self.outage().is_none() {
            *silence = Silence { broken: Some(now), since: None, moves: silence.moves + 1 };
            tokio::spawn(self.clone().move_on(cluster.clone()));
        }
    }

    /// Only connecting tells which server an address leads to, so it may take several tries to reach another.
    async fn move_on(self, cluster: Arc<Cluster>) {
        let left = self.client.server_info();
        tracing::warn!("nothing answers through the NATS server {}; trying another", left.server_name);
        for _ in 0..TRIES_TO_MOVE {
            let mut reconnections = self.reconnections();
            cluster.is_moving.store(true, Ordering::Relaxed);
            let reconnect =
                async { self.client.force_reconnect().await.is_ok() && reconnections.changed().await.is_ok() };
            let is_back = timeout(REQUEST_TIMEOUT, reconnect).await.unwrap_or(false);
            if !is_back || self.client.server_info().server_id != left.server_id {
                break;
            }
        }
    }
}

/// Followers answer too while they know of no leader.
pub(crate) fn sound_leader(info: &Info) -> Option<String> {
    let group = info.cluster.as_ref()?;
    let follows = |silence: &Duration| !silence.is_zero() && *silence < FOLLOWER_SILENCE;
    let followers = group.replicas.iter().map(|peer| peer.active).filter(follows).count();
    group.leader.clone().filter(|name| !name.is_empty() && followers >= group.replicas.len().div_ceil(2))
}
