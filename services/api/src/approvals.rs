//! Everything that waits for `tender approve`.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{Extension, Json, extract::State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tender_proto::{
    api::Page,
    ids::ResourceKey,
    kinds::Kind,
    run::{Phase, Purpose, Trigger},
    status::{self, PlacementState},
    subjects,
};
use tender_store::Stored;

use crate::{Api, Shared, Visitor, error::Error, mirror::Mirror, paging::Pager};

/// What one approval would cover.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// A stack, a GlobalStack or a service.
    pub resource: ResourceKey,
    /// For a stack: the name of its run.
    pub run: Option<String>,
    /// Destroy runs, or removals that the deletion guard holds.
    pub destroys: bool,
    pub clusters: u32,
}

type Records = Vec<Arc<Stored<status::State>>>;

/// The runs that wait, as of a sequence of the mirror. Finding them passes every run, so all callers share the result.
#[derive(Default)]
pub struct PendingRuns(Mutex<(u64, Records)>);

impl PendingRuns {
    /// The mirror must have reached `sequence`.
    fn as_of(&self, sequence: u64, state: &Mirror<status::State>) -> Records {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.0 < sequence {
            let mut runs = state.with_prefix(subjects::RUNS.trim_end_matches('>'));
            runs.retain(|stored| stored.value.as_run().is_some_and(|run| run.phase == Phase::PendingApproval));
            runs.shrink_to_fit();
            *known = (sequence, runs);
        }
        known.1.clone()
    }
}

pub async fn list(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    pager: Pager,
) -> Result<Json<Page<Approval>>, Error> {
    let (_, sequence) = tokio::try_join!(api.resources.catch_up(), api.state.catch_up())?;
    let mut waiting = api.waiting_global_stacks(&visitor);
    waiting.extend(api.waiting_stacks(&visitor, sequence, &waiting));
    for claim in api.claims(&visitor).into_values().flatten() {
        if let Some(rollout) = claim.status().map(|status| &status.rollout).filter(|it| it.awaiting_approval > 0) {
            let (resource, clusters) = (claim.owner.clone(), rollout.awaiting_approval);
            waiting.push(Approval { resource, run: None, destroys: rollout.guarded > 0, clusters });
        }
    }
    pager.page(waiting, |it| (it.resource.clone(), it.run.clone(), it.destroys)).map(Json)
}

impl Api {
    /// No decision covers both plans and destroy runs, so each has an entry.
    fn waiting_global_stacks(&self, visitor: &Visitor) -> Vec<Approval> {
        let (directory, mut waiting) = (self.directory(), Vec::new());
        for found in self.live_of_kind(Kind::GlobalStack).iter().filter(|it| directory.shows(visitor, &it.value)) {
            let stored = self.state.get(&subjects::stack_status(&found.value.key));
            let Some(status::State::GlobalStack(known)) = stored.as_ref().map(|stored| &stored.value) else { continue };
            let held = known.counts.get(&PlacementState::Held).copied().unwrap_or(0);
            for (destroys, clusters) in [(false, known.rollout.awaiting_approval.saturating_sub(held)), (true, held)] {
                if clusters > 0 && known.uid == found.value.uid {
                    waiting.push(Approval { resource: known.owner.clone(), run: None, destroys, clusters });
                }
            }
        }
        waiting
    }

    /// A run that one of `covered` stands for is left out.
    fn waiting_stacks(&self, visitor: &Visitor, sequence: u64, covered: &[Approval]) -> Vec<Approval> {
        let (directory, stored) = (self.directory(), self.pending_runs.as_of(sequence, &self.state));
        let covered: BTreeSet<_> = covered.iter().map(|it| (&it.resource, it.destroys)).collect();
        let runs = stored.iter().filter_map(|stored| stored.value.as_run());
        let entries = runs.filter_map(|run| {
            let stack = directory.live(&run.stack).filter(|stack| stack.value.uid == run.stack_uid)?;
            let destroys = run.trigger == Trigger::Deletion;
            let parent = self.parent_of(&run.stack).filter(|_| run.purpose == Purpose::Converge);
            let is_covered = parent.is_some_and(|parent| covered.contains(&(&parent, destroys)));
            let entry = Approval { resource: run.stack.clone(), run: Some(run.name()), destroys, clusters: 1 };
            (!is_covered && directory.shows(visitor, &stack.value)).then_some(entry)
        });
        entries.collect()
    }
}
