//! One stack: when it needs a run, and when it may be buried.

mod child;
mod definition;
mod deletion;
mod hearing;
mod image;
mod inputs;
mod previews;
mod queue;
mod runner;
mod schedule;
mod state;
mod steps;
mod turn;

use std::collections::BTreeMap;

use jiff::Timestamp;
use tender_proto::{
    expand::{Answer, Outcome, Snapshot},
    ids::ResourceKey,
    kinds::Spec,
    run::Run,
    status::StackStatus,
    terraform::ManagedState,
    trace::Trace,
};

pub use self::{definition::Definition, hearing::Hearing};
use self::{
    previews::Previews,
    queue::Queue,
    schedule::Schedule,
    state::StateFacts,
    turn::{Current, Turn},
};
use super::{
    Context, Decision, StackWrite,
    agenda::Work,
    refusals,
    sources::{Asker, Repository, Sources},
};

/// Of the runs that have ended, decisions read only the newest of each of these sorts.
pub const DECISIVE_RUNS: [fn(&Run) -> bool; 8] = [
    |_| true,
    queue::converges,
    queue::is_baseline,
    queue::has_applied,
    queue::is_refused,
    queue::is_scheduled,
    queue::is_asked_for,
    queue::has_succeeded,
];

#[derive(Default)]
pub struct Stack {
    /// By the stack's uid, then by number. Of the runs that have ended, only those that later decisions read.
    runs: BTreeMap<String, BTreeMap<u64, Run>>,
    sources: Sources,
    previews: Previews,
    /// The generation, the newest run that a person asked for and the tick, since which the source has been looked at.
    refreshed: (u64, u64, Option<Timestamp>),
    state: StateFacts,
    stored: Option<StackStatus>,
    cause: Option<Trace>,
}

impl Stack {
    pub fn cause(&self) -> Option<&Trace> {
        self.cause.as_ref()
    }

    pub fn open_runs(&self) -> impl Iterator<Item = &Run> {
        self.runs.values().flat_map(BTreeMap::values).filter(|run| !run.phase.is_final())
    }

    pub fn caused_by(&mut self, trace: &Trace) {
        self.cause = Some(trace.clone());
    }

    pub fn restart(&mut self) {
        self.sources.refresh();
        self.previews.restart();
    }

    /// Whether the stack polls one of these.
    pub fn pushed(&mut self, repositories: &[Repository]) -> bool {
        self.sources.pushed(repositories)
    }

    pub fn observe_status(&mut self, status: StackStatus) {
        self.stored = Some(status);
    }

    pub fn observe_state(&mut self, state: &ManagedState) {
        self.state = StateFacts::of(state);
    }

    pub fn observe_run(&mut self, run: Run) {
        let runs = self.runs.entry(run.stack_uid.clone()).or_default();
        runs.insert(run.number, run);
        let newest = |test: fn(&Run) -> bool| runs.values().rfind(|run| test(run)).map(|run| run.number);
        let kept = DECISIVE_RUNS.map(newest);
        runs.retain(|number, run| !run.phase.is_final() || kept.contains(&Some(*number)));
    }

    pub fn observe_answer(&mut self, answer: Answer, trace: Option<Trace>, now: Timestamp) {
        let Outcome::Resolved(result) = answer.outcome else { return };
        self.previews.answer(answer.ticket.number, &result, now);
        if self.sources.answer(answer.ticket.number, result, now) {
            self.cause = trace.or(self.cause.take());
        }
    }

    pub fn decide(&mut self, key: &ResourceKey, hearing: &Hearing, context: &mut Context) {
        let Some(entry) = context.catalog.live(key) else { return };
        let (resource, Some(Spec::InfrastructureStack(spec))) = (&entry.resource, &entry.spec) else { return };
        let mut turn = Turn {
            resource,
            spec,
            state: self.state.clone(),
            restored: context.settings.restored,
            predecessor: self.predecessor(&resource.uid).filter(|_| spec.manages_state()).cloned(),
            trace: self.cause.clone().unwrap_or_else(|| resource.trace.clone()),
            queue: Queue::new(self.runs.get(&resource.uid).into_iter().flat_map(BTreeMap::values), context.now),
            blobs: Vec::new(),
            waiting: Vec::new(),
            errors: Vec::new(),
            refusals: Vec::new(),
        };
        turn.lose_silent_runners(hearing, context);
        turn.enforce_approval();
        let definition = turn.read_definition(context);
        let schedule = self.schedule(&mut turn, context.now);
        let snapshot = self.look(definition.as_ref(), schedule.as_ref(), &mut turn, context);
        if turn.is_moving_in() {
            turn.await_state();
        }
        let usable = definition.as_ref().filter(|_| !turn.is_moving_in());
        let current = usable.zip(snapshot.as_ref()).map(|(definition, snapshot)| Current { definition, snapshot });
        self.previews.serve(usable, &mut turn, context);
        if let Some(current) = current {
            turn.serve_custom_runs(current);
        }
        let mut buried = false;
        if resource.deletion.is_some() {
            buried = turn.wind_down(current, self.sources.waiting().is_some());
        } else {
            turn.keep_up(current);
        }
        let next_cron = schedule.and_then(|schedule| schedule.keep(current, &mut turn, context));
        turn.hold_doubtful_runs();
        turn.queue.advance();

        turn.errors.splice(..0, turn.refusals);
        let settled = turn.waiting.is_empty() && turn.errors.is_empty();
        let status = StackStatus {
            stack: key.clone(),
            uid: resource.uid.clone(),
            observed_generation: resource.generation,
            snapshots: self.sources.snapshots(),
            run: turn.queue.newest(queue::converges).filter(|_| settled).map(|run| run.id.clone()),
            runner: definition.map(|definition| definition.runner.settings).unwrap_or_default(),
            next_cron,
            waiting: turn.waiting,
            errors: turn.errors,
        };
        let stored = self.stored.as_ref().filter(|stored| stored.uid == resource.uid);
        let (stored, found) = (stored.map(|it| refusals::among(&it.errors, &[])), refusals::among(&status.errors, &[]));
        let events = context.refusal_events(resource, stored, found, &turn.trace);
        let (runs, status) = (turn.queue.into_changes(), Some(status).filter(|new| self.stored.as_ref() != Some(new)));
        if buried && runs.is_empty() {
            context.decisions.push(Decision::Bury { key: key.clone(), generation: resource.generation, service: None });
        } else if !runs.is_empty() || status.is_some() {
            let write =
                StackWrite { lease: context.lease, stack: key.clone(), blobs: turn.blobs, runs, status, events };
            context.decisions.push(Decision::Stack(write));
        }
    }

    fn predecessor(&self, uid: &str) -> Option<&Run> {
        let owner = self.state.owner.as_ref().filter(|owner| *owner != uid)?;
        self.runs.get(owner)?.values().rfind(|run| queue::has_applied(run))
    }

    /// Absent too while the stack is moving in or being deleted.
    fn schedule<'a>(&self, turn: &mut Turn<'a>, now: Timestamp) -> Option<Schedule<'a>> {
        let planned = self.stored.as_ref().filter(|stored| stored.uid == turn.resource.uid);
        let schedule = Schedule::read(turn, planned.and_then(|stored| stored.next_cron), now);
        let schedule = schedule.map_err(|error| turn.errors.push(error)).ok()?;
        schedule.filter(|_| turn.resource.deletion.is_none() && !turn.is_moving_in())
    }

    /// The stack's own source. Absent unless it was seen after the last edit or request.
    fn look(
        &mut self,
        definition: Option<&Definition>,
        schedule: Option<&Schedule>,
        turn: &mut Turn,
        context: &mut Context,
    ) -> Option<Snapshot> {
        let key = &turn.resource.key;
        let requested = turn.queue.main().rfind(|run| run.prepared.is_none());
        let requested = requested.map_or(self.refreshed.1, |run| run.number);
        let tick = schedule.and_then(Schedule::needs_look).or(self.refreshed.2);
        if std::mem::replace(&mut self.refreshed, (turn.resource.generation, requested, tick)) != self.refreshed {
            self.sources.refresh();
        }
        self.sources.track(definition.iter().map(|definition| &definition.source), None, false);
        let definition = definition?;
        let asker = Asker { owner: key, service: None, cause: &turn.trace };
        self.sources.poll(definition.interval, &asker, &Work::Stack(key.clone()), context);
        turn.waiting.extend(self.sources.waiting());
        turn.errors.extend(self.sources.errors());
        self.sources.get(&definition.source).filter(|poll| !poll.stale && poll.error.is_none())?.snapshot.clone()
    }
}
