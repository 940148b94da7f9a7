//! Seeing the deletion of a stack through.

use tender_proto::run::{Phase, Prepared, Run, Trigger};

use super::{
    definition::Preparation,
    queue::{self, converges},
    turn::{Current, Turn},
};

const DETACH: &str = "`tender delete --detach` forgets it";

enum Ending {
    Destroy(Box<Preparation>),
    /// Something is there, and the inputs that destroy it cannot be had yet.
    Wait,
    Nothing,
}

impl Turn<'_> {
    /// Says whether nothing is left to do.
    pub fn wind_down(&mut self, current: Option<Current>, fetching: bool) -> bool {
        let generation = self.resource.generation;
        let detach =
            self.spec.detach == Some(true) || self.resource.deletion.as_ref().is_some_and(|asked| asked.detach);
        let follows = |run: &Run| !detach && run.generation == generation;
        let is_destroy = |run: &Run| follows(run) && converges(run) && run.trigger == Trigger::Deletion;
        // A custom run that is asked for now may be what mends a destroy that failed.
        let servable = current.is_some() || fetching;
        let is_repair = |run: &Run| follows(run) && !converges(run) && (servable || run.prepared.is_some());
        self.queue.supersede(queue::BEING_DELETED, |run| !is_destroy(run) && !is_repair(run));

        let reasons = (std::mem::take(&mut self.waiting), std::mem::take(&mut self.errors));
        let destroy = self.queue.newest(converges).filter(|run| is_destroy(run));
        if destroy.is_some_and(|run| run.phase == Phase::Successful) {
            return self.close("the stack has been destroyed");
        }
        let blocker = self.queue.main().next().filter(|run| !is_destroy(run));
        if let Some(run) = blocker {
            self.waiting.push(end_of(run));
            return false;
        }
        if let Some(run) = destroy.filter(|run| run.prepared.is_some() || run.phase.is_final()) {
            if run.phase.is_final() {
                let keeping = if run.mark.is_some() { "selecting its cluster again" } else { "`tender apply`" };
                let mend = format!("`tender run` tries again, {keeping} keeps the stack, {DETACH}");
                self.errors.push(format!("the destroy run {} did not succeed; {mend}", run.name()));
            }
            return false;
        }
        match if detach { Ending::Nothing } else { self.ending(current, fetching, destroy.is_some()) } {
            Ending::Destroy(teardown) => self.converge(*teardown, Trigger::Deletion),
            Ending::Wait => {
                (self.waiting, self.errors) = reasons;
                self.waiting.extend((!fetching).then(|| format!("the inputs to destroy what it made; {DETACH}")));
            }
            Ending::Nothing if !detach && self.may_have_done_more() => self.waiting.push(format!(
                "a person, since it may have made things that the restored backup lacks; `tender apply` keeps it, {DETACH}"
            )),
            Ending::Nothing => return self.close("there is nothing to destroy"),
        }
        false
    }

    /// `requested` if a person has asked for the destroy run.
    fn ending(&self, current: Option<Current>, fetching: bool, requested: bool) -> Ending {
        let applied = self.queue.newest(queue::has_applied).and_then(|run| run.prepared.as_ref());
        let listed = self.owns_resources();
        let needed = applied.map_or(listed && self.spec.manages_state(), |run| listed || !run.manages_state);
        if !needed {
            return Ending::Nothing;
        }
        // An edit that was never applied must not choose what is destroyed, unless a person asks for a run with it.
        let same =
            |one: &Prepared, other: &Prepared| one.cause == other.cause && one.manages_state == other.manages_state;
        let current = current.and_then(|current| current.definition.converge(current.snapshot).ok());
        // Even then, a run without the state that lists the resources would find nothing to destroy.
        let fits = |applied: &Prepared, now: &Prepared| {
            same(applied, now) || (requested && (now.manages_state || !applied.manages_state))
        };
        let current = current.filter(|now| applied.is_none_or(|applied| fits(applied, &now.prepared)));
        if self.is_marked_moving_in()
            || !self.refusals.is_empty()
            || (current.is_none() && (fetching || applied.is_none()))
        {
            return Ending::Wait;
        }
        let teardown = current.and_then(|current| Preparation::teardown(&current.prepared, current.blobs));
        let teardown = teardown.or_else(|| Preparation::teardown(applied?, Vec::new()));
        teardown.map_or(Ending::Nothing, |teardown| Ending::Destroy(teardown.into()))
    }

    /// Ends every run that only waits, and says whether none is left.
    fn close(&mut self, reason: &str) -> bool {
        self.queue.supersede(reason, |_| true);
        self.waiting.extend(self.queue.open().map(end_of));
        self.waiting.is_empty()
    }
}

fn end_of(run: &Run) -> String {
    format!("run {} to end; `tender cancel` stops it", run.name())
}
