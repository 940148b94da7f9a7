//! Where sources and bundles are kept.

use futures::future::BoxFuture;
use tender_proto::ids::BlobId;
use tender_store::Store;

use crate::problem::Result;

pub trait Blobs: Send + Sync {
    fn put<'a>(&'a self, content: &'a [u8]) -> BoxFuture<'a, Result<BlobId>>;
    fn get<'a>(&'a self, id: &'a BlobId) -> BoxFuture<'a, Result<Vec<u8>>>;
    /// Whether the blob is still there. An id from a cache may be handed on only after this, since blobs are swept.
    fn renew<'a>(&'a self, id: &'a BlobId) -> BoxFuture<'a, Result<bool>>;
}

impl Blobs for Store {
    fn put<'a>(&'a self, content: &'a [u8]) -> BoxFuture<'a, Result<BlobId>> {
        Box::pin(async move { Ok(self.put_blob(content).await?) })
    }

    fn get<'a>(&'a self, id: &'a BlobId) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async move { Ok(self.blob(id).await?) })
    }

    fn renew<'a>(&'a self, id: &'a BlobId) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move { Ok(self.renew_blob(id).await?) })
    }
}
