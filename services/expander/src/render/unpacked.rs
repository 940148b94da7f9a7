//! Sources, unpacked once and kept for the next jobs.

use std::{
    fs,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
};

use bytes::Bytes;
use tempfile::TempDir;
use tender_proto::ids::{BlobId, Digest};
use tender_telemetry::metrics::cached;
use tokio::sync::OnceCell;

use super::ChartTraits;
use crate::{
    Context, archive,
    cache::Recent,
    problem::{Problem, Result, blocking, refuse},
    tree::{Budget, Files},
};

const CACHE_BYTES: usize = 256 << 20;
/// Bounds the number of sources that are kept, however small.
const MIN_WEIGHT: usize = 1 << 20;

pub struct Unpacked {
    pub id: BlobId,
    pub files: Files,
    traits: OnceLock<Result<ChartTraits>>,
    on_disk: OnceCell<TempDir>,
}

type Slot = Arc<OnceCell<Arc<Unpacked>>>;

pub struct Unpacker {
    context: Arc<Context>,
    recent: Mutex<Recent<BlobId, Slot>>,
}

impl Unpacker {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, recent: Mutex::new(Recent::new(CACHE_BYTES)) }
    }

    pub async fn get(&self, id: Option<&BlobId>) -> Result<Option<Arc<Unpacked>>> {
        let Some(id) = id else { return Ok(None) };
        let slot = {
            let mut recent = self.recent();
            cached("files", recent.get(id)).unwrap_or_else(|| {
                let slot = Slot::default();
                discard(recent.insert(id.clone(), slot.clone(), MIN_WEIGHT));
                slot
            })
        };
        let unpacked = slot.get_or_try_init(|| self.load(id.clone())).await?.clone();
        let size: usize = unpacked.files.iter().map(|(path, content)| path.len() + content.len()).sum();
        discard(self.recent().insert(id.clone(), slot, size.max(MIN_WEIGHT)));
        Ok(Some(unpacked))
    }

    async fn load(&self, id: BlobId) -> Result<Arc<Unpacked>> {
        let tar = self.context.blobs.get(&id).await?;
        let limit = self.context.options.limits.source;
        let files = blocking(move || archive::unpack(&tar, &mut Budget::new(limit))?.flatten(&mut Budget::new(limit)));
        Ok(Arc::new(Unpacked { id, files: files.await?, traits: OnceLock::new(), on_disk: OnceCell::new() }))
    }

    fn recent(&self) -> MutexGuard<'_, Recent<BlobId, Slot>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Dropping a source removes its folder.
fn discard(evicted: Vec<Slot>) {
    if !evicted.is_empty() {
        tokio::task::spawn_blocking(move || drop(evicted));
    }
}

impl Unpacked {
    pub fn of(files: Files) -> Arc<Self> {
        let id = BlobId(Digest::public(&files).0);
        Arc::new(Self { id, files, traits: OnceLock::new(), on_disk: OnceCell::new() })
    }

    /// A folder as a source of its own, whose id does not change with the files around it.
    pub fn part(&self, folder: &str) -> Arc<Self> {
        Self::of(under(&self.files, folder).map(|(path, content)| (path.to_owned(), content.clone())).collect())
    }

    pub fn text(&self, path: &str) -> Option<Result<&str>> {
        let text = str::from_utf8(self.files.get(path)?);
        let text = text.map_err(|_| Problem::new(format!("{path} is not UTF-8 text; save it as UTF-8")));
        Some(text.map(|text| text.trim_start_matches('\u{feff}')))
    }

    pub fn traits(&self, limit: usize) -> Result<ChartTraits> {
        self.traits.get_or_init(|| ChartTraits::of(&self.files, &mut Budget::new(limit))).clone()
    }

    /// A folder with these files. It has no symlinks, so a tool that walks it stays inside.
    pub async fn folder(self: &Arc<Self>, context: &Arc<Context>) -> Result<&Path> {
        let (source, context) = (self.clone(), context.clone());
        Ok(self.on_disk.get_or_try_init(|| blocking(move || write(&source.files, &context))).await?.path())
    }
}

pub fn write(files: &Files, context: &Context) -> Result<TempDir> {
    let folder = context.cache.scratch()?;
    for (path, content) in files {
        let file = folder.path().join(path);
        fs::create_dir_all(file.parent().unwrap_or(folder.path()))?;
        fs::write(file, content)?;
    }
    Ok(folder)
}

pub fn check_folders(files: &Files) -> Result<()> {
    match files.keys().find(|path| under(files, path).next().is_some()) {
        Some(path) => refuse!("{path:?} is both a file and a folder; rename one of them"),
        None => Ok(()),
    }
}

/// The files below a folder, by their paths within it.
pub fn under<'a>(files: &'a Files, folder: &str) -> impl Iterator<Item = (&'a str, &'a Bytes)> + use<'a> {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    files.range(prefix.clone()..).map_while(move |(path, content)| Some((path.strip_prefix(&prefix)?, content)))
}

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Where `path` leads from `folder`. It may climb, but never out of the tree.
pub fn join(folder: &str, path: &str) -> Result<String> {
    let leaves = || Problem::new(format!("the path {path:?} leaves the source; use a relative path within it"));
    if path.starts_with('/') {
        return Err(leaves());
    }
    let mut reached = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(reached.pop().ok_or_else(leaves)?),
            name => reached.push(name),
        }
    }
    Ok(reached.join("/"))
}
