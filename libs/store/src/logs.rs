//! Runs' logs.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tender_bus::{Expect, Stream, Watch};
use tender_proto::{ids::RunId, subjects};

use crate::{Error, Store, encode};

/// Pieces are joined up to this size when a log is sealed anew, so that most logs take one write.
const JOINED_BYTES: usize = 1 << 20;
const COPY_ATTEMPTS: usize = 5;
/// On the last piece of a whole copy: the last sequence that it stands for. A NATS server that crashes may bring removed
/// messages back, when their key is gone.
pub(crate) const REPLACES: &str = "Tender-Replaces-Through";

#[derive(Serialize, Deserialize)]
pub(crate) struct Piece {
    pub attempt: u32,
    pub offset: u64,
    pub data: Bytes,
}

impl Piece {
    /// The part that lies beyond `end`, which it then moves.
    fn beyond(self, end: &mut (u32, u64)) -> Option<Piece> {
        let Piece { attempt, offset, data } = self;
        let own_end = (attempt, offset.saturating_add(data.len() as u64));
        (own_end > *end).then_some(())?;
        let seen = if attempt == end.0 { end.1.saturating_sub(offset) } else { 0 };
        *end = own_end;
        Some(Piece { attempt, offset: offset + seen, data: data.slice(seen as usize..) })
    }
}

/// A whole log, in few pieces.
#[derive(Default)]
struct Transcript {
    pieces: Vec<(u32, u64, Vec<u8>)>,
    end: (u32, u64),
}

impl Transcript {
    fn take(&mut self, piece: Piece) {
        let before = self.end;
        let Some(Piece { attempt, offset, data }) = piece.beyond(&mut self.end) else { return };
        match self.pieces.last_mut() {
            Some((.., bytes)) if before == (attempt, offset) && bytes.len() < JOINED_BYTES => bytes.extend(data),
            _ => self.pieces.push((attempt, offset, data.into())),
        }
    }
}

/// Gives each byte of a log once, however often its runner sent it.
pub struct LogReader {
    store: Store,
    subject: String,
    watch: Watch,
    sequence: u64,
    /// The attempt, and the offset in its log, up to which all has been given.
    end: (u32, u64),
    /// Why the piece after `sequence` did not open.
    stuck: Option<Error>,
}

impl Store {
    pub async fn append_log(
        &self,
        cluster: &str,
        run: &RunId,
        attempt: u32,
        offset: u64,
        data: Bytes,
    ) -> Result<(), Error> {
        let subject = subjects::log(cluster, run);
        let plain = encode(&subject, &Piece { attempt, offset, data })?;
        self.keep(Stream::Logs, &subject, &plain, Expect::Nothing, None, &[]).await.map(drop)
    }

    /// A stream's message cannot be changed in place. So this appends the whole log again, which readers skip as a
    /// repeat, and then removes all that is before the copy. Readers rely on the order, so a copy into which the runner
    /// has written does not count. Gives the number of pieces removed.
    pub(crate) async fn reseal_log(&self, subject: &str) -> Result<u64, Error> {
        let (mut copy, mut originals, mut read, mut replaced) = (Transcript::default(), Vec::new(), 0, 0);
        for _ in 0..COPY_ATTEMPTS {
            while let Some(entry) = self.bus.next_on(Stream::Logs, subject, read).await? {
                if entry.sequence > replaced {
                    match self.unseal(subject, &entry.payload) {
                        Ok(piece) => copy.take(piece),
                        Err(error) => replaced = self.replaced_beyond(subject, read).await?.ok_or(error)?,
                    }
                }
                read = entry.sequence;
                originals.push(read);
            }
            match self.append_copy(subject, &copy, read).await {
                Err(error) if error.is_conflict() => continue,
                appended => appended?,
            }
            // The newest first, so that what is left is always the log's beginning.
            for sequence in originals.iter().rev() {
                self.bus.remove(Stream::Logs, *sequence).await?;
            }
            return Ok(originals.len() as u64);
        }
        Err(Error::Busy { subject: subject.into() })
    }

    async fn append_copy(&self, subject: &str, copy: &Transcript, mut last: u64) -> Result<(), Error> {
        let through = last.to_string();
        for (number, (attempt, offset, bytes)) in (1..).zip(&copy.pieces) {
            let piece = Piece { attempt: *attempt, offset: *offset, data: Bytes::copy_from_slice(bytes) };
            let mark = (number == copy.pieces.len()).then_some((REPLACES, through.as_str()));
            let plain = encode(subject, &piece)?;
            last = self.keep(Stream::Logs, subject, &plain, Expect::Subject(last), None, mark.as_slice()).await?;
        }
        Ok(())
    }

    /// If a whole copy stands for the piece that follows `after`, the last sequence that it stands for.
    async fn replaced_beyond(&self, subject: &str, after: u64) -> Result<Option<u64>, Error> {
        let (mut read, mut first) = (after, None);
        while let Some(entry) = self.bus.next_on(Stream::Logs, subject, read).await? {
            let (first, through) = (*first.get_or_insert(entry.sequence), entry.header(REPLACES));
            if let Some(through) = through.and_then(|text| text.parse().ok()).filter(|through| *through >= first) {
                return Ok(Some(through));
            }
            read = entry.sequence;
        }
        Ok(None)
    }

    /// The oldest piece first: once a subject's newest is removed, NATS 2.10 may find no last message on it.
    pub(crate) async fn remove_log(&self, cluster: &str, run: &RunId) -> Result<(), Error> {
        let subject = subjects::log(cluster, run);
        while let Some(entry) = self.bus.next_on(Stream::Logs, &subject, 0).await? {
            self.bus.remove(Stream::Logs, entry.sequence).await?;
        }
        Ok(())
    }

    pub fn read_log(&self, cluster: &str, run: &RunId) -> LogReader {
        let subject = subjects::log(cluster, run);
        let watch = self.bus.watch(Stream::Logs, &subject, 0);
        LogReader { store: self.clone(), subject, watch, sequence: 0, end: (0, 0), stuck: None }
    }
}

impl LogReader {
    /// Waits for more of the log, which may turn out to be nothing new. Cancel-safe.
    pub async fn next(&mut self) -> Result<Bytes, Error> {
        if self.stuck.is_some() {
            let replaced = self.store.replaced_beyond(&self.subject, self.sequence).await?;
            if let Some(error) = self.stuck.take() {
                self.sequence = replaced.ok_or(error)?;
                self.watch = self.store.bus.watch(Stream::Logs, &self.subject, self.sequence);
            }
        }
        let mut bytes = Vec::new();
        for entry in self.watch.next().await.entries {
            let piece: Piece = match self.store.unseal(&entry.subject, &entry.payload) {
                Ok(piece) => piece,
                Err(error) => {
                    self.stuck = Some(error);
                    break;
                }
            };
            bytes.extend(piece.beyond(&mut self.end).map(|new| new.data).unwrap_or_default());
            self.sequence = entry.sequence;
        }
        Ok(bytes.into())
    }

    /// Whether all that is stored by now has been given.
    pub async fn is_at_end(&self) -> Result<bool, Error> {
        let last = self.store.bus.last(Stream::Logs, &self.subject).await?;
        Ok(last.is_none_or(|entry| entry.sequence <= self.sequence))
    }
}
