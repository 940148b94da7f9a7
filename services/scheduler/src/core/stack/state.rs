//! Whether the state that a run would see is the one that knows what the stack has made.

use tender_proto::{
    resource::MOVING_IN,
    run::{Run, Trigger},
    terraform::{ManagedState, Push},
};

use super::{queue, steps, turn::Turn};
use crate::core::may_be_lost_work;

const INHERITED: &str = "this run needs approval: it began with the state of an earlier stack of this name, and its \
    plan may destroy what that stack left";
const ABANDONED: &str = "this run needs approval: `manageState` is off, so it does not see the resources in the state \
    that Tender keeps, and may make them again";

const RESTORED: &str = "this run needs approval: the installation was restored from a backup, which lacks whatever \
    later runs did";

/// What decisions read of the managed state.
#[derive(Clone, Default)]
pub struct StateFacts {
    pushed: Option<Push>,
    /// The uid of the stack for which it was last written, if it lists resources.
    pub owner: Option<String>,
}

impl StateFacts {
    pub fn of(state: &ManagedState) -> Self {
        let listing = state.current().filter(|_| state.lists_resources());
        Self { pushed: state.pushed.clone(), owner: listing.map(|version| version.stack_uid.clone()) }
    }
}

impl Turn<'_> {
    /// Whether the managed state lists resources, and they are this stack's own.
    pub fn owns_resources(&self) -> bool {
        self.state.owner.as_ref() == Some(&self.resource.uid)
    }

    /// The newest run that applied, if it did so without the managed state.
    fn applied_elsewhere(&self) -> Option<&Run> {
        let applied = self.queue.newest(queue::has_applied);
        applied.filter(|run| run.prepared.as_ref().is_some_and(|prepared| !prepared.manages_state))
    }

    fn is_pushed_after(&self, run: u64) -> bool {
        self.state.pushed.as_ref().is_some_and(|push| push.stack_uid == self.resource.uid && push.after_run >= run)
    }

    pub fn is_marked_moving_in(&self) -> bool {
        self.resource.flag(MOVING_IN) == Some(true) && !(self.spec.manages_state() && self.is_pushed_after(0))
    }

    /// By its annotation, or because `manageState` was turned on after it had applied.
    pub fn is_moving_in(&self) -> bool {
        let turned_on = self.applied_elsewhere().filter(|_| self.spec.manages_state());
        self.is_marked_moving_in() || turned_on.is_some_and(|run| !self.is_pushed_after(run.number))
    }

    /// Lets no run begin, since each would see an empty state and make everything again.
    pub fn await_state(&mut self) {
        let marked = self.is_marked_moving_in();
        let reason = if self.spec.manages_state() {
            let command = format!("`tender state push stack/{} FILE`", self.resource.key.name);
            let why = if marked { "it is moving in" } else { "it has applied without `manageState`" };
            self.waiting.push(format!("its state, since {why}: {command}"));
            format!("{}; {command} lets it run", queue::AWAITS_STATE)
        } else {
            let error =
                format!("{MOVING_IN} needs a Terraform state that Tender keeps; set `manageState`, or remove it");
            self.errors.push(error.clone());
            error
        };
        self.fail_requests(&reason);
        // Unless the stack is marked, its destroy run has the inputs that it applied, and so their backend.
        let put_off = |run: &Run| run.prepared.is_some() && (marked || run.trigger != Trigger::Deletion);
        self.queue.supersede(queue::AWAITS_STATE, put_off);
    }

    /// Why a run that does, or does not, use the managed state needs a person's approval.
    pub fn doubt(&self, manages_state: bool) -> Option<&'static str> {
        self.state.owner.as_ref()?;
        if manages_state {
            return (!self.owns_resources()).then_some(INHERITED);
        }
        let concerned = self.owns_resources() || steps::terraform_program(self.spec).is_some();
        (concerned && self.applied_elsewhere().is_none()).then_some(ABANDONED)
    }

    /// So it may have, until a run has applied since the restore, or found nothing to do.
    pub fn may_have_done_more(&self) -> bool {
        self.restored.is_some_and(|restored| {
            may_be_lost_work(self.resource.created, restored)
                && self.queue.newest(queue::has_applied).is_none_or(|run| run.created < restored)
        })
    }

    pub fn hold_doubtful_runs(&mut self) {
        let doubt = |manages_state| self.doubt(manages_state).or(self.may_have_done_more().then_some(RESTORED));
        let doubted = |run: &Run| Some((run.number, doubt(run.prepared.as_ref()?.manages_state)?));
        for (number, warning) in self.queue.main().filter_map(doubted).collect::<Vec<_>>() {
            self.queue.change(number, |run, journal| run.hold(warning, journal));
        }
    }
}
