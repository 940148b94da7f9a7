//! A file system that a test can fill.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Process, Program, temp_dir, tools};

const BALLAST: &str = "ballast";

/// A tmpfs in a mount namespace of its own, so that nothing stays mounted however the test ends.
#[derive(Debug)]
pub struct SmallDisk {
    holder: Process,
    dir: TempDir,
}

impl SmallDisk {
    pub fn mount(megabytes: u32) -> Self {
        let dir = temp_dir();
        let script = format!(r#"mount -t tmpfs -o size={megabytes}m lab "$0" && echo mounted && exec sleep infinity"#);
        let unshare = Program::tool("unshare").args(["--map-root-user", "--mount", "/bin/sh", "-c", &script]);
        let mut holder = unshare.arg(dir.path()).spawn("tmpfs");
        let is_mounted = |log: String| if log == "mounted\n" { Ok(()) } else { Err(log) };
        crate::eventually("a tmpfs", || is_mounted(holder.log()).inspect_err(|_| holder.assert_running()));
        Self { holder, dir }
    }

    /// Where a [`SmallDisk::tool`] finds it.
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// One of the lab's tools, in the namespace.
    pub fn tool(&self, name: &str) -> Program {
        let enter = ["--user", "--mount", "--preserve-credentials", "--target", &self.holder.id().to_string()];
        Program::tool("nsenter").args(enter).arg(tools::path(name))
    }

    pub fn fill(&self) {
        let mut ballast = File::create(self.seen_from_here().join(BALLAST)).expect("create the ballast");
        let ended = io::copy(&mut io::repeat(0).take(1 << 30), &mut ballast);
        assert_eq!(ended.map_err(|error| error.kind()), Err(ErrorKind::StorageFull));
    }

    pub fn free(&self) {
        fs::remove_file(self.seen_from_here().join(BALLAST)).expect("remove the ballast");
    }

    /// Where the test finds it.
    pub fn seen_from_here(&self) -> PathBuf {
        format!("/proc/{}/root{}", self.holder.id(), self.path().display()).into()
    }

    /// Removes every folder.
    pub fn wipe(&self) {
        for entry in fs::read_dir(self.seen_from_here()).expect("list the tmpfs").flatten() {
            fs::remove_dir_all(entry.path()).expect("remove a folder");
        }
    }
}
