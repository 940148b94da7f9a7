//! What the control plane records beside the resources.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    credential::Credential,
    expand::Snapshot,
    global_stack::GlobalStackStatus,
    ids::{BlobId, Digest, Partition, ResourceKey, RunId},
    membership::Membership,
    rollout::{Controls, Progress, Rollouts},
    run::{Run, RunnerSetting},
    subscription::SubscriptionStatus,
    task::Applied,
    terraform::{ManagedState, StackOutputs},
};

/// One entry of the state bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Installation(Installation),
    Lease(Lease),
    Cluster(ClusterFacts),
    Service(Box<ServiceStatus>),
    Stack(Box<StackStatus>),
    Run(Box<Run>),
    Terraform(Box<ManagedState>),
    Outputs(Box<StackOutputs>),
    Rollouts(Box<Rollouts>),
    Controls(Box<Controls>),
    GlobalStack(Box<GlobalStackStatus>),
    Subscription(Box<SubscriptionStatus>),
    /// When this record last carried an event that goes with no change, such as a refusal. It is also all that
    /// is left of a run that has expired.
    Remarks(Timestamp),
    Membership(Box<Membership>),
    Token(Box<Credential>),
    /// One person's, so that a sign-in adds no record and one write ends them all.
    Sessions(Vec<Credential>),
}

impl State {
    pub fn as_membership(&self) -> Option<&Membership> {
        if let State::Membership(membership) = self { Some(membership) } else { None }
    }

    pub fn as_run(&self) -> Option<&Run> {
        if let State::Run(run) = self { Some(run) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Installation {
    /// The time of its creation or its last restore in milliseconds, so that a later one outranks an earlier on a cluster.
    pub epoch: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored: Option<Timestamp>,
    /// The restore is under way, or was cut short.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub restoring: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub partition: Partition,
    pub holder: String,
    pub epoch: u64,
}

/// What a cluster's worker has found out about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterFacts {
    pub handle: String,
    pub version: String,
    pub distro: String,
    pub provider: Option<String>,
    pub api_versions: BlobId,
}

/// Kept in memory only, and rewritten by each heartbeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pub cluster: String,
    pub worker: String,
    pub seen: Timestamp,
    pub problem: Option<String>,
}

/// A sign of life, on [`crate::subjects::PULSES`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Pulse {
    Scheduler {
        name: String,
        leaving: bool,
    },
    Gateway,
    /// A webhook says that the repository with these URLs has changed.
    Pushed {
        urls: Vec<String>,
    },
    Runner {
        run: RunId,
        attempt: u32,
    },
}

/// Asks a partition's scheduler to answer once the stored statuses reflect the resources up to this sequence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SyncRequest {
    pub partition: Partition,
    pub resources: u64,
    /// Look at this resource's sources again first, so that its status cannot predate a push.
    pub refresh: Option<ResourceKey>,
    /// A service's resource and a cluster's handle. The answer is then an encoded [`Explanation`].
    pub explain: Option<(ResourceKey, String)>,
    /// The statuses must also reflect the state bucket up to this sequence.
    #[serde(default)]
    pub state: u64,
    /// A service's resource. The answer is then an encoded [`crate::rollout::Review`].
    #[serde(default)]
    pub review: Option<ResourceKey>,
}

/// How one service stands on one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// Why the resource does not want this cluster, such as the tag that it lacks.
    pub unselected: Option<String>,
    pub status: Option<PlacementStatus>,
    /// The render of the current inputs, even while a brake or a dependency keeps it from the cluster.
    pub bundle: Option<BlobId>,
    pub warnings: Vec<String>,
}

/// What a resource waits for while its source is looked at.
pub const FETCHING: &str = "an expander to fetch the source";

/// The last good snapshot of each source, by the digest of where it comes from.
pub type Snapshots = BTreeMap<Digest, Snapshot>;

/// How one resource's claim on one service name stands. Its size does not grow with the fleet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceStatus {
    pub service: String,
    pub owner: ResourceKey,
    pub uid: String,
    pub observed_generation: u64,
    pub snapshots: Snapshots,
    pub waiting: Vec<String>,
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
    pub counts: BTreeMap<PlacementState, u32>,
    /// Clusters that have the same message, the largest groups first.
    pub problems: Vec<ProblemGroup>,
    /// Some of the clusters, those in trouble first.
    pub clusters: Vec<PlacementStatus>,
    #[serde(default)]
    pub rollout: Progress,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProblemGroup {
    pub state: PlacementState,
    pub message: String,
    pub count: u32,
    /// The first few.
    pub clusters: Vec<String>,
}

impl ServiceStatus {
    pub fn is_ready(&self) -> bool {
        self.waiting.is_empty()
            && self.errors.is_empty()
            && self.counts.keys().all(|state| *state == PlacementState::Healthy)
    }
}

/// In order of how much attention each needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum PlacementState {
    Failed,
    /// The deletion guard holds its removal, or a stack's destroy run waits at its gate.
    Held,
    /// A stack's plan waits for `tender approve`.
    PendingApproval,
    Waiting,
    Removing,
    Rendering,
    /// A stack has no plan for its current inputs yet.
    Planning,
    Applying,
    /// A change waits for its turn in a rollout.
    Queued,
    Suspended,
    /// Observed only, and not as rendered.
    Differs,
    /// Observed only, and as rendered.
    Matches,
    Healthy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlacementStatus {
    pub cluster: String,
    pub state: PlacementState,
    pub wanted: Option<u64>,
    pub wanted_source: Option<String>,
    pub reported: Option<u64>,
    pub applied: Option<Applied>,
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StackStatus {
    pub stack: ResourceKey,
    pub uid: String,
    pub observed_generation: u64,
    pub snapshots: Snapshots,
    /// The run that stands for the observed generation. Absent while the stack waits for something.
    pub run: Option<RunId>,
    /// What the next run's runner would be like.
    pub runner: Vec<RunnerSetting>,
    /// When `cron` next starts a run.
    pub next_cron: Option<Timestamp>,
    pub waiting: Vec<String>,
    pub errors: Vec<String>,
}
