//! The process executor's runners, which leave their worker's process group on purpose.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

/// Harnesses go first, so that none starts another step. A pid is still its holder's only while the lock is held.
const REAPER: &str = r#"
trap '' HUP INT TERM
read -r _
for lock in "$1"/*/harness.lock "$1"/*/steps/*.lock; do
  flock --shared --nonblock --conflict-exit-code 99 3 3<"$lock"
  [ $? = 99 ] || continue
  group=$(cat "${lock%.lock}.pid") && [ "$group" -gt 1 ] && kill -s KILL -- "-$group"
  flock --shared --wait 5 3 3<"$lock"
done
"#;

/// A folder of runners. They and their steps are killed when this is dropped, or the test is killed.
#[derive(Debug)]
pub struct Runners {
    dir: PathBuf,
    reaper: Child,
}

impl Runners {
    pub fn watch(dir: PathBuf) -> Self {
        let mut reaper = Command::new("/bin/sh");
        reaper.args(["-c", REAPER, "reaper"]).arg(&dir).process_group(0);
        let reaper = reaper.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Self { dir, reaper: reaper.expect("start /bin/sh") }
    }

    /// The runners that have not been removed yet.
    pub fn folders(&self) -> Vec<PathBuf> {
        fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
    }

    /// The harnesses that hold their locks, and so still have the pids that are recorded.
    pub fn live_harnesses(&self) -> Vec<Pid> {
        self.live_harnesses_in(self.folders())
    }

    pub fn live_harness(&self, run_id: &str) -> Option<Pid> {
        self.live_harnesses_in(self.folder_of(run_id)).pop()
    }

    fn folder_of(&self, run_id: &str) -> Option<PathBuf> {
        self.folders().into_iter().find(|dir| dir.to_string_lossy().contains(&format!(".{run_id}.")))
    }

    fn live_harnesses_in(&self, folders: impl IntoIterator<Item = PathBuf>) -> Vec<Pid> {
        let live = |folder: PathBuf| {
            let pid = Pid::from_raw(fs::read_to_string(folder.join("harness.pid")).ok()?.parse().ok()?)?;
            let lock = fs::File::open(folder.join("harness.lock")).ok()?;
            matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)).then_some(pid)
        };
        folders.into_iter().filter_map(live).collect()
    }

    /// SIGKILL for the run's harness alone.
    #[track_caller]
    pub fn kill_harness(&self, run_id: &str) {
        self.signal_harness(run_id, Signal::KILL);
    }

    #[track_caller]
    pub fn signal_harness(&self, run_id: &str, signal: Signal) {
        kill_process(self.harness_pid(run_id), signal).expect("signal the harness");
    }

    #[track_caller]
    pub fn harness_pid(&self, run_id: &str) -> Pid {
        eventually("the harness's pid", || {
            let text = self.folder_of(run_id).and_then(|folder| fs::read_to_string(folder.join("harness.pid")).ok());
            text.and_then(|text| Pid::from_raw(text.parse().ok()?)).ok_or("it is not recorded".into())
        })
    }
}

impl Drop for Runners {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.reaper.wait();
    }
}
