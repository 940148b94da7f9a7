//! Keeps a trace readable however many clusters it reaches: past a few, each branch is a trace of its own.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use tender_proto::trace::Trace;

use crate::{Service, Span};

/// A trace that is forgotten only gets some more branches.
const REMEMBERED_TRACES: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Branch {
    /// A job for an expander, which may name 32 clusters.
    Job,
    Task,
    Run,
}

impl Branch {
    fn family_and_limit(self) -> (&'static str, u32) {
        match self {
            Branch::Job => ("tender.expand", 8),
            Branch::Task => ("tender.task", 32),
            Branch::Run => ("tender.run", 16),
        }
    }
}

#[derive(Default)]
pub struct FanOut(Mutex<HashMap<(String, Branch), u32>>);

impl FanOut {
    /// The scheduler's span for sending one thing that `cause` has led to.
    pub fn send(&self, branch: Branch, cause: &Trace) -> Span {
        let (family, limit) = branch.family_and_limit();
        if !crate::exports() || !cause.is_sampled() {
            // A step may have a collector of its own. A worker would only send spans that nobody wants.
            return Span::unrecorded(if branch == Branch::Run { cause.clone() } else { cause.unsampled() });
        }
        if self.count(branch, cause) <= limit {
            Span::send(Service::Scheduler, family, Some(cause))
        } else {
            Span::send(Service::Scheduler, family, None).caused_by(cause)
        }
    }

    fn count(&self, branch: Branch, cause: &Trace) -> u32 {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if counts.len() >= REMEMBERED_TRACES {
            counts.clear();
        }
        let count = counts.entry((cause.id().into(), branch)).or_default();
        *count = count.saturating_add(1);
        *count
    }
}
