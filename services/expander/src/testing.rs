//! An expander without NATS, for tests.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use futures::future::BoxFuture;
use tempfile::TempDir;
use tender_proto::ids::{BlobId, Digest};
use tender_tests::tools;

use crate::{Context, Limits, Options, blobs::Blobs, problem::Result};

#[derive(Default)]
pub struct Memory {
    blobs: Mutex<HashMap<BlobId, Vec<u8>>>,
    writes: Mutex<usize>,
}

impl Memory {
    pub fn writes(&self) -> usize {
        *self.writes.lock().unwrap()
    }

    pub fn read(&self, id: &BlobId) -> Vec<u8> {
        self.blobs.lock().unwrap()[id].clone()
    }

    pub fn write(&self, content: &[u8]) -> BlobId {
        let id = BlobId(Digest::public(&content).0);
        self.blobs.lock().unwrap().insert(id.clone(), content.into());
        id
    }
}

impl Blobs for Memory {
    fn put<'a>(&'a self, content: &'a [u8]) -> BoxFuture<'a, Result<BlobId>> {
        *self.writes.lock().unwrap() += 1;
        Box::pin(async { Ok(self.write(content)) })
    }

    fn get<'a>(&'a self, id: &'a BlobId) -> BoxFuture<'a, Result<Vec<u8>>> {
        Box::pin(async { Ok(self.read(id)) })
    }

    fn renew<'a>(&'a self, id: &'a BlobId) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async { Ok(self.blobs.lock().unwrap().contains_key(id)) })
    }
}

pub struct Rig {
    pub context: Arc<Context>,
    pub blobs: Arc<Memory>,
    pub cache: TempDir,
}

impl Rig {
    pub fn new() -> Self {
        #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let cache = tender_tests::temp_dir();
        let options = Options {
            cache_dir: cache.path().into(),
            concurrency: 2,
            git: tools::find("git").unwrap_or_default(),
            helm: tools::find("helm").unwrap_or_default(),
            kustomize: tools::find("kustomize").unwrap_or_default(),
            allow_local_repositories: true,
            limits: Limits { source: 1 << 20, ..Limits::default() },
        };
        let blobs = Arc::new(Memory::default());
        Self { context: Context::new(options, blobs.clone(), [1; 32]).unwrap(), blobs, cache }
    }
}

/// Writes the names as they are, even those that the `tar` crate would refuse.
pub fn tgz(files: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}
