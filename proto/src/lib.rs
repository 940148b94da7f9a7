//! What Tender's services agree on: resource kinds, stored records, wire messages and subjects. No I/O, no async.
//!
//! Every type here that is serialised is a compatibility promise, pinned by the golden bytes in `golden.rs`.
//! New fields need `#[serde(default)]`, and a field is never renamed.

pub mod access;
pub mod api;
pub mod artifact;
pub mod backup;
pub mod belonging;
pub mod brake;
pub mod codec;
pub mod credential;
pub mod diff;
pub mod event;
pub mod expand;
pub mod global_stack;
#[cfg(test)]
mod golden;
pub mod ids;
pub mod keep;
pub mod keys;
pub mod kinds;
pub mod marks;
pub mod mask;
pub mod membership;
pub mod outputs;
pub mod ownership;
pub mod plan;
pub mod reach;
pub mod references;
pub mod resource;
pub mod rollout;
pub mod rpc;
pub mod run;
pub mod scrub;
pub mod status;
pub mod subjects;
pub mod subscription;
pub mod task;
pub mod telemetry;
pub mod terraform;
pub mod trace;
