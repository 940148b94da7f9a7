//! The calls that workers and runners make to the gateway. Each may be repeated safely.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    artifact::Artifact,
    brake::Brake,
    ids::{BlobId, Digest, Hidden, Revision, RunId},
    run::{Plan, RunInputs, RunOutcome, RunnerId, RunnerSpec, RunnerState, StepVerdict},
    task::{Chunk, Report, Task},
    telemetry::{FetchTraces, SendSpans, SendTelemetry},
    terraform::{Outputs, StateLock, StateSummary},
    trace::Trace,
};

pub trait Call: Serialize + DeserializeOwned + Send + Sync {
    const VERB: &'static str;
    type Reply: Serialize + DeserializeOwned + Send;
}

/// The gateway's "no".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub message: String,
    /// The same call may succeed later.
    pub transient: bool,
}

impl Refusal {
    pub fn for_good(message: impl Into<String>) -> Self {
        Self { message: message.into(), transient: false }
    }

    pub fn for_now(message: impl Into<String>) -> Self {
        Self { message: message.into(), transient: true }
    }
}

macro_rules! calls {
    ($verbs:ident: $($call:ident $verb:literal -> $reply:ty;)*) => {
        const $verbs: &[&str] = &[$($verb),*];
        $(impl Call for $call {
            const VERB: &'static str = $verb;
            type Reply = $reply;
        })*
    };
}

pub fn is_verb(verb: &str) -> bool {
    [OF_A_JOIN_TOKEN, OF_A_WORKER, OF_A_RUNNER].iter().any(|verbs| verbs.contains(&verb))
}

calls! {
    OF_A_JOIN_TOKEN:
    Join "join" -> Permit;
}

calls! {
    OF_A_WORKER:
    Hello "hello" -> ();
    Heartbeat "heartbeat" -> HeartbeatReply;
    FetchTasks "tasks" -> Vec<Task>;
    FetchBundle "blob" -> Chunk;
    SendReports "report" -> ();
    Claim "claim" -> Option<Claimed>;
    Supervise "supervise" -> Supervision;
    Renew "renew" -> Permit;
    SendTelemetry "telemetry" -> ();
    FetchTraces "traces" -> BTreeMap<String, (Revision, Trace)>;
}

calls! {
    OF_A_RUNNER:
    Start "start" -> Assignment;
    FetchSource "blob" -> Chunk;
    RunnerPulse "pulse" -> Directive;
    BeginStep "begin" -> StepVerdict;
    EndStep "end" -> ();
    AppendLog "log" -> ();
    Finish "finish" -> ();
    PutPiece "put-piece" -> ();
    FetchPiece "piece" -> Bytes;
    SavePlan "plan" -> ();
    Park "park" -> bool;
    ReadState "state" -> Option<Artifact>;
    LockState "lock" -> Option<StateLock>;
    UnlockState "unlock" -> ();
    WriteState "put-state" -> ();
    RenewRunner "renew" -> Hidden;
    SendSpans "spans" -> ();
}

/// Spends the caller's token on a key that the worker has made. Only that key may ask again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Join {
    /// The public half.
    pub key: String,
    /// The key's signature of the token's public key.
    pub proof: Bytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renew {
    pub key: String,
}

/// Credentials, all but their private key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permit {
    pub jwt: Hidden,
    /// The certificates to trust for NATS, as PEM.
    pub authority: Option<String>,
}

/// The reply is a credentials file. It is refused once the run is no longer this runner's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RenewRunner {
    pub runner: RunnerId,
}

/// What the worker knows of its API server. Nothing is rendered for a cluster until it has said this once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    /// In Plural's spelling, such as `EKS`.
    pub distro: String,
    /// The cloud, as its nodes' provider ids name it: `aws`, `azure`, `gcp` and so on.
    pub provider: Option<String>,
    /// Sorted: each `group/version` and `group/version/Kind`, as Helm lists them.
    pub api_versions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub worker: String,
    /// Why this worker cannot do its job, such as an API server that does not answer.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeartbeatReply {
    /// To be compared with [`crate::task::tasks_digest`] of the worker's own.
    pub tasks: Digest,
    /// Changes when NATS has lost the reports, which the worker then sends again.
    pub reports_epoch: String,
    /// A run waits to be claimed.
    pub runs_waiting: bool,
    /// Those that concern this cluster. They hold until the next reply, or until they expire.
    pub brakes: Vec<Brake>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchTasks {}

/// Refused for good unless `blob` is the bundle of this cluster's newest task for `service`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchBundle {
    pub service: String,
    pub blob: BlobId,
    pub index: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SendReports {
    pub reports: Vec<Report>,
}

/// Takes the cluster's oldest waiting run, if it has one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub worker: String,
    /// New for each claim and kept across its retries, so that a lost reply does not strand the run.
    pub nonce: String,
    /// The executor's name, such as `process`.
    pub executor: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claimed {
    pub run: RunId,
    pub attempt: u32,
    /// A NATS credentials file that covers this run alone.
    pub credentials: Hidden,
    pub runner: RunnerSpec,
    pub trace: Trace,
}

/// What a worker sees of one of its runners. Sent every few seconds, and at once when the runner ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supervise {
    pub run: RunId,
    pub attempt: u32,
    pub state: RunnerState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Supervision {
    Keep,
    /// Keep it, but it waits at a gate, and takes no slot.
    Idle,
    /// The attempt is over: stop the runner if it still runs, and remove it.
    Remove,
}

/// Binds the attempt to this runner. Any second runner is refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub runner: RunnerId,
}

/// It has no `Debug`, since it holds secrets.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub inputs: RunInputs,
    /// Set when an earlier runner of this run was given up at a gate.
    pub resume: Option<Resume>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resume {
    /// What that runner parked, to be unpacked in place of the source.
    pub folders: Artifact,
    /// The first step that has not run.
    pub step: usize,
    pub plan: Option<Plan>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchSource {
    pub runner: RunnerId,
    pub index: u32,
}

/// Sent every two seconds, and on each message on the run's gate subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunnerPulse {
    pub runner: RunnerId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Directive {
    Continue,
    /// Interrupt the step, send the rest of the log, and finish as cancelled.
    Cancel,
}

/// A step may run only on the answer [`StepVerdict::Go`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BeginStep {
    pub runner: RunnerId,
    pub step: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EndStep {
    pub runner: RunnerId,
    pub step: usize,
    /// 128 plus the signal's number for a step that was killed; 127 for one that could not start.
    pub exit_code: i32,
}

/// The most that one [`AppendLog`] may carry.
pub const MAX_LOG_CHUNK: usize = 512 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppendLog {
    pub runner: RunnerId,
    /// Where `data` starts in this attempt's log. Readers use it to drop repeats.
    pub offset: u64,
    pub data: Bytes,
}

/// The runner's last call: the whole log must be stored first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    pub runner: RunnerId,
    pub outcome: RunOutcome,
    /// They replace the stack's outputs, if the run succeeded.
    pub outputs: Option<Outputs>,
}

/// The most that a parked run's folders may hold.
pub const MAX_PARKED_BYTES: u64 = 4 << 30;

/// Stores one piece of an [`Artifact`], compressed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PutPiece {
    pub runner: RunnerId,
    pub zstd: Bytes,
}

/// The reply is compressed. The caller checks it against its hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetchPiece {
    pub runner: RunnerId,
    pub hash: Digest,
}

/// Sent before the plan step's [`EndStep`], and after the pieces.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavePlan {
    pub runner: RunnerId,
    pub plan: Plan,
}

/// Sent after the pieces and the whole log. On true the runner ends without a [`Finish`]; on false it asks at its gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Park {
    pub runner: RunnerId,
    pub folders: Artifact,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadState {
    pub runner: RunnerId,
}

/// The reply is the lock that stands in the way, if there is one. A plan-only run is refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LockState {
    pub runner: RunnerId,
    pub id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnlockState {
    pub runner: RunnerId,
}

/// Sent after the pieces. It is refused, without ending the run, for a plan-only run or under another run's lock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteState {
    pub runner: RunnerId,
    pub content: Artifact,
    pub summary: StateSummary,
}

/// The control plane's question to any of a cluster's workers: one GET of its API server, for Helm's `lookup`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    /// With its query.
    pub path: String,
}

/// It has no `Debug`, since the body may be a Secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AskReply {
    pub status: u16,
    /// JSON, of at most [`MAX_ASK_BYTES`].
    pub body: Bytes,
}

pub const MAX_ASK_BYTES: usize = 7 << 20;
