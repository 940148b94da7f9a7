//! Finding the chunks that nothing names. Whatever cannot be read or understood ends the search.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::de::IgnoredAny;
use tender_bus::{Entry, Stream};
use tender_proto::{
    event::Record,
    ids::{BlobId, Digest, Partition, ResourceKey},
    status::State,
    subjects,
    task::CHUNK_BYTES,
};

use super::{
    before,
    names::{Name, OVERLAP, Stem, names_in},
};
use crate::{Error, Store, changeset::CONTINUES, decode};

/// What is named so far.
struct Marks<'a> {
    store: &'a Store,
    named: Vec<Stem>,
    /// Blobs that may name others, each with the stack whose record has led to it.
    leads: BTreeSet<(BlobId, Option<ResourceKey>)>,
    /// A runner uploads pieces before it names them, and may be held up between the two for any time.
    busy_since: Timestamp,
}

struct Listed {
    stem: Stem,
    sequence: u64,
    is_needed: bool,
}

impl Store {
    /// The sequences, in order, of those that are older than `grace`.
    pub(super) async fn unnamed_chunks(&self, grace: Duration) -> Result<Vec<u64>, Error> {
        let mut marks = Marks { store: self, named: Vec::new(), leads: BTreeSet::new(), busy_since: Timestamp::now() };
        // In the order in which a bundle's id moves on, so that it cannot slip between two readings.
        for partition in Partition::all() {
            marks.named.extend(self.pins(partition).await?.0.pins.0);
        }
        self.read_all(Stream::Tasks, subjects::TASKS, |entry| marks.take_task(entry)).await?;
        self.read_all(Stream::State, subjects::STATE, |entry| marks.take_state(entry)).await?;
        self.read_all(Stream::Resources, subjects::RESOURCES, |entry| marks.take_resource(entry)).await?;

        let (mut chunks, mut followed) = (self.list(before(marks.busy_since, grace)).await?, BTreeSet::new());
        loop {
            for stem in marks.named.drain(..) {
                let first = chunks.partition_point(|chunk| chunk.stem < stem);
                chunks[first..].iter_mut().take_while(|it| it.stem == stem).for_each(|chunk| chunk.is_needed = true);
            }
            let Some(lead) = marks.leads.pop_first() else { break };
            let is_blob =
                Stem::of(&lead.0.0).is_some_and(|stem| chunks.binary_search_by_key(&stem, |it| it.stem).is_ok());
            if is_blob && followed.insert(lead.clone()) {
                marks.follow(&lead.0, lead.1.as_ref()).await?;
            }
        }
        let mut unnamed: Vec<_> = chunks.iter().filter(|chunk| !chunk.is_needed).map(|chunk| chunk.sequence).collect();
        unnamed.sort_unstable();
        Ok(unnamed)
    }

    /// By stem. A subject that holds no id is no chunk, and is left out.
    async fn list(&self, horizon: Timestamp) -> Result<Vec<Listed>, Error> {
        let (mut chunks, watch) = (Vec::new(), self.bus.watch_headers(Stream::Blobs, subjects::BLOBS, 0));
        let listed = self.read_watch(watch, Stream::Blobs, subjects::BLOBS, |entry| {
            let stem = entry.subject.rsplit('.').nth(1).and_then(Stem::of);
            chunks.extend(stem.map(|stem| Listed { stem, sequence: entry.sequence, is_needed: entry.time >= horizon }));
            Ok(())
        });
        listed.await?;
        chunks.sort_unstable_by_key(|chunk| chunk.stem);
        Ok(chunks)
    }
}

impl Marks<'_> {
    fn search(&mut self, bytes: &[u8], stack: Option<&ResourceKey>) {
        for Name { id, leads_on } in names_in(bytes) {
            self.named.extend(Stem::of(id));
            self.named.extend(stack.and_then(|stack| Stem::of(&self.store.piece_id(stack, &Digest(id.into())).0)));
            if leads_on {
                self.leads.insert((BlobId(id.into()), stack.cloned()));
            }
        }
    }

    fn take_task(&mut self, entry: &Entry) -> Result<(), Error> {
        // Another format may spell ids otherwise.
        decode::<IgnoredAny>(&entry.subject, &entry.payload)?;
        self.search(&entry.payload, None);
        Ok(())
    }

    fn take_resource(&mut self, entry: &Entry) -> Result<(), Error> {
        let plain = self.store.keys.open(&entry.subject, &entry.payload)?;
        decode::<IgnoredAny>(&entry.subject, &plain)?;
        self.search(&plain, None);
        // Any later reader may have to finish that `apply`.
        self.named.extend(entry.header(CONTINUES).and_then(Stem::of));
        Ok(())
    }

    fn take_state(&mut self, entry: &Entry) -> Result<(), Error> {
        let plain = self.store.keys.open(&entry.subject, &entry.payload)?;
        // A piece's id follows from its stack, so a record of an unknown sort cannot be passed over.
        let stack = match decode::<Record<State>>(&entry.subject, &plain)?.value {
            State::Run(run) => {
                if run.claim.is_some() && !run.phase.is_final() {
                    self.busy_since = self.busy_since.min(run.created);
                }
                Some(run.stack)
            }
            State::Terraform(state) => Some(state.stack),
            State::Stack(status) => Some(status.stack),
            State::Outputs(outputs) => Some(outputs.stack),
            _ => None,
        };
        self.search(&plain, stack.as_ref());
        Ok(())
    }

    async fn follow(&mut self, id: &BlobId, stack: Option<&ResourceKey>) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for index in 0.. {
            let chunk = self.store.blob_chunk(id, index).await?;
            bytes.drain(..bytes.len().saturating_sub(OVERLAP));
            bytes.extend(zstd::bulk::decompress(&chunk.zstd, CHUNK_BYTES).map_err(Error::Compress)?);
            self.search(&bytes, stack);
            if index + 1 >= chunk.count {
                break;
            }
        }
        Ok(())
    }
}
