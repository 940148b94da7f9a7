//! Blobs: named by keyed hash, compressed, sealed, and never changed.

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use tender_bus::{Expect, Stream};
use tender_proto::{
    ids::BlobId,
    subjects,
    task::{CHUNK_BYTES, Chunk},
};

use crate::{Error, Store, decode, encode};

pub const MAX_BLOB_BYTES: usize = 1 << 30;

impl Store {
    /// The key that names blobs.
    pub fn blob_key(&self) -> [u8; 32] {
        self.keys.hashing_key("blob")
    }

    pub fn blob_id(&self, content: &[u8]) -> BlobId {
        BlobId::of(&self.blob_key(), content)
    }

    /// A record must name the blob soon, or it is swept.
    pub async fn put_blob(&self, content: &[u8]) -> Result<BlobId, Error> {
        if content.len() > MAX_BLOB_BYTES {
            return Err(Error::TooLarge { size: content.len(), limit: MAX_BLOB_BYTES });
        }
        let id = self.blob_id(content);
        let pieces: Vec<_> = if content.is_empty() { vec![content] } else { content.chunks(CHUNK_BYTES).collect() };
        let count = pieces.len() as u32;
        if self.is_known_young(&id) || (count > 1 && self.renew_blob(&id).await?) {
            return Ok(id);
        }
        let mut oldest = Timestamp::now();
        // The first chunk goes last, since earlier versions take a blob that has it for whole.
        for (index, piece) in (0..count).zip(pieces).rev() {
            let chunk = Chunk { count, zstd: zstd::bulk::compress(piece, 3).map_err(Error::Compress)?.into() };
            oldest = oldest.min(self.put_chunk(&id, index, &chunk).await?);
        }
        self.seat.ages.remember(&id, oldest);
        Ok(id)
    }

    pub(crate) async fn has_blob(&self, id: &BlobId) -> Result<bool, Error> {
        Ok(self.bus.has(Stream::Blobs, &subjects::blob_chunk(id, 0)).await?)
    }

    /// Gives the earliest time at which it can have been stored. One that is there and old is stored again.
    pub(crate) async fn put_chunk(&self, id: &BlobId, index: u32, chunk: &Chunk) -> Result<Timestamp, Error> {
        let (subject, now) = (subjects::blob_chunk(id, index), Timestamp::now());
        let plain = encode(&subject, chunk)?;
        match self.keep(Stream::Blobs, &subject, &plain, Expect::Subject(0), None, &[]).await {
            Err(error) if error.is_conflict() => {}
            stored => return stored.map(|_| now),
        }
        match self.bus.last(Stream::Blobs, &subject).await? {
            Some(entry) if self.is_young(entry.time) => Ok(entry.time),
            _ => self.keep(Stream::Blobs, &subject, &plain, Expect::Nothing, None, &[]).await.map(|_| now),
        }
    }

    pub async fn blob_chunk(&self, id: &BlobId, index: u32) -> Result<Chunk, Error> {
        let subject = subjects::blob_chunk(id, index);
        match self.bus.last(Stream::Blobs, &subject).await? {
            Some(entry) => self.unseal(&subject, &entry.payload),
            None => Err(Error::Missing { subject }),
        }
    }

    /// The whole content, checked against its name.
    pub async fn blob(&self, id: &BlobId) -> Result<Vec<u8>, Error> {
        let damaged = || Error::Missing { subject: format!("blob {id}") };
        let mut content = Vec::new();
        for index in 0.. {
            let chunk = self.blob_chunk(id, index).await?;
            content.extend(zstd::bulk::decompress(&chunk.zstd, CHUNK_BYTES).map_err(|_| damaged())?);
            if index + 1 >= chunk.count {
                break;
            }
        }
        if self.blob_id(&content) == *id { Ok(content) } else { Err(damaged()) }
    }

    /// Stores a value's encoded form as a blob.
    pub async fn put_encoded<T: Serialize>(&self, value: &T) -> Result<BlobId, Error> {
        self.put_blob(&encode("a blob", value)?).await
    }

    pub async fn decoded<T: DeserializeOwned>(&self, id: &BlobId) -> Result<T, Error> {
        decode(&format!("blob {id}"), &self.blob(id).await?)
    }
}
