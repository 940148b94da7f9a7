//! What the clients did and were told, and what steps did. All append to one file, so its order is the order of events.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fact {
    Fault(String),
    /// Every client has done a whole piece of work while the faults lasted.
    Endured,
    Healed,
    /// Every client has finished a piece of work since the healing.
    Recovered,
    /// This client has finished a piece of work.
    Finished(String),
    /// This node stayed behind after the healing.
    NatsRestarted(String),
    /// A process has ended although no fault ended it.
    Crashed(String),

    /// The API has acknowledged the apply of both halves of this note.
    Noted(u32),
    /// After that, an API has answered without it.
    NoteUnseen(u32),

    /// These come just before the deed.
    Committing(u32),
    ApprovingVersion(u32),
    DeletingService(String),
    ApprovingRun(String),

    /// The API has acknowledged these.
    RunRequested(String),
    RunApproved(String),
    RunRejected(String),

    /// The APPLY step of this run has begun. The step itself writes it.
    Applied(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub fact: Fact,
}

/// Appends [`Fact::Applied`] to `$HISTORY`, and then takes long enough for faults to hit it.
pub const APPLY_STEP: &str = r#"#!/bin/sh
printf '{"at":"%s","fact":{"Applied":"%s"}}\n' "$(date -u +%FT%T.%NZ)" "$TENDER_RUN_ID" >>"$HISTORY"
echo applying
sleep 1
"#;

pub struct History {
    pub path: PathBuf,
    file: File,
}

impl History {
    pub fn create(path: PathBuf) -> Self {
        Self { file: File::options().create_new(true).append(true).open(&path).unwrap(), path }
    }

    pub fn record(&self, fact: Fact) {
        let line = serde_json::to_string(&Entry { at: Timestamp::now(), fact }).unwrap() + "\n";
        (&self.file).write_all(line.as_bytes()).unwrap();
    }

    pub fn read(&self) -> Vec<Entry> {
        let text = fs::read_to_string(&self.path).unwrap();
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}
