//! The pieces of artifacts. Each is a blob of one chunk, named by its stack and its hash.

use bytes::Bytes;
use tender_proto::{
    artifact::Artifact,
    ids::{BlobId, Digest, ResourceKey},
    task::{CHUNK_BYTES, Chunk},
};

use crate::{Error, Store};

impl Store {
    pub(crate) fn piece_id(&self, stack: &ResourceKey, hash: &Digest) -> BlobId {
        BlobId(self.keys.hash("piece", format!("{}\n{hash}", stack.path()).as_bytes()))
    }

    /// The name comes from the content, so a runner cannot store anything under another piece's.
    pub async fn put_piece(&self, stack: &ResourceKey, zstd: Bytes) -> Result<(), Error> {
        let hash = Artifact::hash(&zstd::bulk::decompress(&zstd, CHUNK_BYTES).map_err(Error::Compress)?);
        self.put_chunk(&self.piece_id(stack, &hash), 0, &Chunk { count: 1, zstd }).await.map(drop)
    }

    pub async fn compressed_piece(&self, stack: &ResourceKey, hash: &Digest) -> Result<Bytes, Error> {
        Ok(self.blob_chunk(&self.piece_id(stack, hash), 0).await?.zstd)
    }

    /// Checked against its hash.
    pub async fn piece(&self, stack: &ResourceKey, hash: &Digest) -> Result<Bytes, Error> {
        let content = zstd::bulk::decompress(&self.compressed_piece(stack, hash).await?, CHUNK_BYTES).ok();
        let content = content.filter(|content| Artifact::hash(content) == *hash);
        content.map(Bytes::from).ok_or_else(|| Error::Missing { subject: format!("a piece of {stack}") })
    }

    /// Fails unless every piece is stored, so that nothing on record ever lacks a part.
    pub async fn check_artifact(&self, stack: &ResourceKey, artifact: &Artifact) -> Result<(), Error> {
        for some in artifact.pieces.chunks(16) {
            let ids: Vec<_> = some.iter().map(|hash| self.piece_id(stack, hash)).collect();
            if futures::future::try_join_all(ids.iter().map(|id| self.has_blob(id))).await?.contains(&false) {
                return Err(Error::Missing { subject: format!("a piece of {stack}") });
            }
        }
        Ok(())
    }

    pub async fn put_artifact(&self, stack: &ResourceKey, content: &[u8]) -> Result<Artifact, Error> {
        let mut artifact = Artifact::default();
        for piece in content.chunks(CHUNK_BYTES) {
            self.put_piece(stack, zstd::bulk::compress(piece, 3).map_err(Error::Compress)?.into()).await?;
            artifact.push(piece);
        }
        Ok(artifact)
    }
}
