//! The frames of a backup file. Each is a length in four big-endian bytes, and then an encoded [`Frame`].

use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How the file begins.
pub const MAGIC: &[u8] = b"Tender backup\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "frame")]
pub enum Frame {
    Message(Message),
    Summary(Summary),
    /// The last: the keyed hash of every byte before it, since tasks are not sealed.
    End {
        hash: String,
    },
}

/// As NATS had it, and so still sealed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub subject: String,
    pub sequence: u64,
    /// Only those that an event's seal covers.
    pub headers: BTreeMap<String, String>,
    pub payload: Bytes,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// When the records were as the file has them.
    pub taken: Timestamp,
    /// No event names a sequence of either bucket beyond this.
    pub last_sequence: u64,
    pub records: u64,
    pub tasks: u64,
    pub events: u64,
    pub blobs: u64,
    pub logs: u64,
}

impl std::fmt::Display for Summary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Summary { taken, records, tasks, events, blobs, logs, .. } = self;
        write!(f, "{records} records, {tasks} tasks, {events} events, {blobs} pieces of blobs and {logs} of logs, ")?;
        write!(f, "as of {taken:.0}")
    }
}
