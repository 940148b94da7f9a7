//! What workers and runners measure, on its way to the gateway. Any of it may be lost.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{run::RunnerId, trace::Trace};

/// The most spans, and the most passes, that the gateway takes from one call.
pub const MAX_SPANS: usize = 256;

/// A span that has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SpanRecord {
    pub trace: Trace,
    pub parent: Trace,
    pub name: String,
    /// It deals with a message that its parent sent.
    pub consumes: bool,
    pub start: Timestamp,
    pub end: Timestamp,
    pub attributes: BTreeMap<String, String>,
    pub failed: bool,
}

impl SpanRecord {
    pub fn begin(parent: &Trace, name: String) -> Self {
        let (trace, parent, now, attributes) = (parent.child(), parent.clone(), Timestamp::now(), BTreeMap::new());
        Self { trace, parent, name, consumes: false, start: now, end: now, attributes, failed: false }
    }

    pub fn ended(self) -> Self {
        Self { end: Timestamp::now(), ..self }
    }
}

/// One pass over one service.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PassTime {
    pub took: Duration,
    pub succeeded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SendTelemetry {
    pub spans: Vec<SpanRecord>,
    pub passes: Vec<PassTime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SendSpans {
    pub runner: RunnerId,
    pub spans: Vec<SpanRecord>,
}

/// For tasks that were fetched, since only a notice has a header. The reply leaves out those that have a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchTraces {
    pub services: Vec<String>,
}
