//! Everything that the core can decide.

use bytes::Bytes;
use tender_proto::{
    event,
    expand::Request,
    global_stack::GlobalStackStatus,
    ids::{BlobId, Partition, ResourceKey},
    kinds::Kind,
    resource::Resource,
    rollout::Rollouts,
    run::Run,
    status::{ServiceStatus, StackStatus},
    task::{Action, Task},
    trace::Trace,
};

pub enum Decision {
    /// A poll has no trace. One starts if its answer is news.
    Expand {
        request: Request,
        trace: Option<Trace>,
    },
    Service(Box<ServiceWrite>),
    Load(Load),
    Stack(StackWrite),
    GlobalStack(Box<GlobalStackWrite>),
    /// The clean-up is done, so the resource becomes a tombstone, unless it has changed since.
    Bury {
        key: ResourceKey,
        generation: u64,
        service: Option<String>,
    },
}

/// A blob that an earlier rollout has left, and the claimant that needs it.
#[derive(Clone)]
pub struct Load {
    pub service: String,
    pub owner: ResourceKey,
    pub blob: BlobId,
}

pub struct RolloutsWrite {
    pub blobs: Vec<Bytes>,
    pub record: Box<Rollouts>,
    pub events: Vec<event::Event>,
}

/// The tasks are stored last: the status carries their events, and meets a newer lease before they do.
pub struct ServiceWrite {
    pub lease: u64,
    pub rollouts: Option<RolloutsWrite>,
    pub status: ServiceStatus,
    pub events: Vec<event::Event>,
    /// Each with the sequence of the task that it replaces.
    pub tasks: Vec<(Task, u64)>,
    pub trace: Trace,
}

/// Stored in order, up to the first failure: a run may be offered only if the one before it has really ended.
pub struct StackWrite {
    pub lease: u64,
    pub stack: ResourceKey,
    pub blobs: Vec<Bytes>,
    pub runs: Vec<(Run, Vec<event::Event>)>,
    pub status: Option<StackStatus>,
    /// Stored with the status.
    pub events: Vec<event::Event>,
}

/// The status is stored before the stacks and the turns, and meets a newer lease before they do.
pub struct GlobalStackWrite {
    pub lease: u64,
    pub rollouts: Option<RolloutsWrite>,
    pub status: GlobalStackStatus,
    /// Stored with the status.
    pub events: Vec<event::Event>,
    pub stacks: Vec<StackChange>,
    /// These runs are in their stacks' partitions, so this lease says nothing about them.
    pub turns: Vec<(Run, Vec<event::Event>)>,
}

/// A new version of one of a GlobalStack's stacks.
#[derive(Clone, PartialEq)]
pub struct StackChange {
    pub resource: Resource,
    /// The sequence of the version that it replaces.
    pub previous: u64,
    pub events: Vec<event::Event>,
}

impl GlobalStackWrite {
    pub fn deletions(&self) -> impl Iterator<Item = &Resource> {
        self.stacks.iter().map(|change| &change.resource).filter(|stack| stack.deletion.is_some())
    }
}

impl Decision {
    pub fn partition(&self) -> Partition {
        match self {
            Decision::Expand { request, .. } => request.ticket.partition,
            Decision::Service(write) => Partition::of_service(&write.status.service),
            Decision::GlobalStack(write) => Partition::of_stack(&write.status.owner),
            Decision::Bury { service: Some(name), .. } | Decision::Load(Load { service: name, .. }) => {
                Partition::of_service(name)
            }
            Decision::Bury { key, .. } | Decision::Stack(StackWrite { stack: key, .. }) => Partition::of_stack(key),
        }
    }

    /// Whether it takes something off a cluster, and so must not rest on an old view of the resources.
    pub fn removes(&self) -> bool {
        match self {
            Decision::Service(write) => {
                write.tasks.iter().any(|(task, _)| task.action == Action::Remove || task.may_empty)
            }
            Decision::GlobalStack(write) => write.deletions().next().is_some(),
            // A stack that was written but not yet read would be left with no parent.
            Decision::Bury { key, .. } => key.kind == Kind::GlobalStack,
            _ => false,
        }
    }
}
