//! One decision about one stack: which runs it needs, and what each is given.

use bytes::Bytes;
use tender_proto::{
    expand::Snapshot,
    global_stack::Mark,
    ids::BlobId,
    kinds::StackSpec,
    reach,
    resource::Resource,
    run::{Phase, Prepared, Purpose, RolloutTurn, Run, Trigger},
    trace::Trace,
};

use super::{
    Hearing, StateFacts,
    definition::{self, Definition, Preparation},
    queue::{self, Queue, converges},
};
use crate::core::{Context, agenda::Work, references::References};

/// How many earlier runs' secrets one run masks.
const MAX_EARLIER_INPUTS: usize = 16;

pub struct Turn<'a> {
    pub resource: &'a Resource,
    pub spec: &'a StackSpec,
    pub state: StateFacts,
    pub restored: Option<jiff::Timestamp>,
    /// The last run that applied, of the earlier stack whose state this one has found.
    pub predecessor: Option<Run>,
    pub trace: Trace,
    pub queue: Queue,
    pub blobs: Vec<Bytes>,
    pub waiting: Vec<String>,
    pub errors: Vec<String>,
    /// While there is one, no run begins, and nothing is destroyed.
    pub refusals: Vec<String>,
}

/// What a run that began now would be given.
#[derive(Clone, Copy)]
pub struct Current<'a> {
    pub definition: &'a Definition<'a>,
    pub snapshot: &'a Snapshot,
}

impl<'a> Turn<'a> {
    pub fn lose_silent_runners(&mut self, hearing: &Hearing, context: &mut Context) {
        let timeout = context.settings.options.runner_timeout;
        let deadline = |run: &Run| Some((run.number, hearing.deadline(&run.id, timeout, context.now)?));
        for (number, deadline) in self.queue.open().filter_map(deadline).collect::<Vec<_>>() {
            if deadline <= context.now {
                let reason = format!("nothing was heard from it for {}", humantime::format_duration(timeout));
                self.queue.change(number, |run, journal| run.lose_runner(&reason, journal));
            } else {
                context.agenda.at(deadline, Work::Stack(self.resource.key.clone()));
            }
        }
    }

    /// Turning `approval` on, or `autoApprove` off, also holds the runs that are open.
    pub fn enforce_approval(&mut self) {
        let lifts = self.spec.cron.as_ref().is_some_and(|cron| cron.auto_approve == Some(true));
        if self.spec.approval == Some(true) {
            self.queue.change_open(|run| !(lifts && run.auto_approved), Run::require_approval);
        }
    }

    pub fn read_definition(&mut self, context: &mut Context<'a>) -> Option<Definition<'a>> {
        let mut references = References::new(context.catalog, self.resource);
        let definition = Definition::read(self.spec, &mut references, context.settings);
        // A destroy run goes to where the stack has applied, whatever its spec says by now.
        let applied = self.queue.newest(queue::has_applied).filter(|_| self.resource.deletion.is_some());
        applied.and_then(Run::cluster).into_iter().for_each(|handle| references.admit_cluster(handle));
        self.refusals = reach::take_errors(&mut references.waiting);
        if let Some(refusal) = self.refusals.first().cloned() {
            self.fail_requests(&refusal);
            // They were given their inputs while it had access.
            self.queue.supersede(queue::LOST_ACCESS, |run| run.prepared.is_some());
        }
        self.waiting.extend(references.waiting);
        context.depend(&Work::Stack(self.resource.key.clone()), references.needs);
        if let Some(fault) = definition::fault(self.spec) {
            self.errors.push(fault.into());
            self.fail_requests(fault);
        }
        definition.filter(|_| self.refusals.is_empty())
    }

    /// The plan-only and custom runs that have no inputs yet. One that saw a later edit waits for it to arrive.
    pub fn requests(&self) -> Vec<Run> {
        let asked = self.queue.open().filter(|run| !converges(run) && run.prepared.is_none());
        asked.filter(|run| run.generation <= self.resource.generation).cloned().collect()
    }

    pub fn fail_requests(&mut self, reason: &str) {
        for run in self.requests() {
            self.answer(run.number, Err(reason.into()));
        }
    }

    pub fn serve_custom_runs(&mut self, current: Current) {
        for run in self.requests() {
            if let Purpose::Custom { steps, .. } = &run.purpose {
                self.answer(run.number, current.definition.custom(current.snapshot, steps));
            }
        }
    }

    /// Makes sure that the stack's newest run has the current inputs.
    pub fn keep_up(&mut self, current: Option<Current>) {
        let is_destroy = |run: &Run| converges(run) && run.trigger == Trigger::Deletion;
        self.queue.supersede("the stack is no longer being deleted", is_destroy);
        let Some(Current { definition, snapshot }) = current else { return };
        let baseline = self.queue.newest(queue::is_baseline);
        let answered = baseline.and_then(|run| run.turn).zip(Mark::of(self.resource));
        let asked = answered.is_some_and(|(turn, mark)| turn.request < mark.request);
        let (baseline, trigger) =
            (baseline.and_then(|run| run.prepared.as_ref()), if asked { Trigger::Manual } else { Trigger::Change });
        let same =
            |run: &Prepared| run.cause == definition.cause(snapshot) && run.manages_state == self.spec.manages_state();
        let outdated = !baseline.is_some_and(same);
        if outdated || asked || self.requested().is_some() {
            match definition.converge(snapshot) {
                Ok(preparation) => self.converge(preparation.gated(self.spec.approval == Some(true)), trigger),
                Err(error) => self.errors.push(error),
            }
        }
    }

    fn requested(&self) -> Option<u64> {
        self.queue.open().rfind(|run| converges(run)).filter(|run| run.prepared.is_none()).map(|run| run.number)
    }

    /// Gives the inputs to the run that a person asked for, or else to a new one with `trigger`.
    pub fn converge(&mut self, preparation: Preparation, trigger: Trigger) {
        let number = self.requested().unwrap_or_else(|| self.add(trigger));
        self.answer(number, Ok(preparation));
    }

    /// Gives the new run's number.
    pub fn add(&mut self, trigger: Trigger) -> u64 {
        let actor = self.spec.actor.as_ref().unwrap_or(&self.resource.changed_by);
        self.queue.add(self.resource, trigger, actor, &self.trace)
    }

    /// The inputs whose secrets may be in place by the time that a new run plans, newest first.
    fn earlier_inputs(&self, own: &BlobId) -> Vec<BlobId> {
        let applied = self.queue.newest(queue::has_applied);
        let mut found = Vec::new();
        for run in self.queue.main().rev().chain(applied).chain(&self.predecessor) {
            let Some(prepared) = &run.prepared else { continue };
            // Only an apply that succeeded has replaced all that came before it.
            let older = prepared.earlier_inputs.iter().filter(|_| run.has_applied() && run.phase != Phase::Successful);
            for inputs in [&prepared.inputs].into_iter().chain(older) {
                if inputs != own && !found.contains(inputs) {
                    found.push(inputs.clone());
                }
            }
        }
        found.truncate(MAX_EARLIER_INPUTS);
        found
    }

    /// Gives a run its inputs, or fails it with the reason why it can have none.
    pub fn answer(&mut self, number: u64, preparation: Result<Preparation, String>) {
        match preparation {
            Ok(Preparation { mut prepared, steps, blobs }) => {
                prepared.earlier_inputs = self.earlier_inputs(&prepared.inputs);
                // Held even without a policy, so that a policy or a pause that comes later catches the run too.
                let turn = Mark::of(self.resource).map(|mark| RolloutTurn { request: mark.request, given: None });
                self.queue.change(number, |run, journal| {
                    run.turn = turn.filter(|_| converges(run) && run.trigger != Trigger::Deletion);
                    run.prepare(prepared, steps, journal);
                });
                self.blobs.extend(blobs);
            }
            Err(reason) => self.queue.change(number, |run, journal| run.fail_to_prepare(&reason, journal)),
        }
    }
}
