//! Every change that a run can undergo. A transition that is refused leaves the run as it was, and one that is
//! repeated changes nothing, so callers may retry after a lost reply.

use super::{
    Gate, Phase, Plan, Prepared, Purpose, Run, RunClaim, RunOutcome, RunnerId, RunnerState, Step, StepState,
    StepVerdict, Trigger,
};
use crate::{
    artifact::Artifact,
    event::Journal,
    global_stack::Mark,
    ids::{Digest, RunId},
    kinds::Stage,
    resource::Resource,
    rpc::{Claim, Refusal},
};

impl Run {
    pub fn new(stack: &Resource, number: u64, trigger: Trigger, journal: &mut Journal) -> Run {
        let run = Run {
            id: RunId::new(&stack.uid, number),
            stack: stack.key.clone(),
            stack_uid: stack.uid.clone(),
            generation: stack.generation,
            number,
            trigger,
            purpose: Purpose::Converge,
            actor: journal.actor.clone(),
            requested_by: None,
            trace: journal.trace.clone(),
            phase: Phase::Queued,
            message: None,
            prepared: None,
            steps: Vec::new(),
            attempt: 0,
            failed_starts: 0,
            claim: None,
            plan: None,
            parked: None,
            gate: None,
            turn: None,
            mark: Mark::of(stack),
            cancelled_by: None,
            rejected: false,
            auto_approved: false,
            warnings: Vec::new(),
            created: journal.now,
            finished: None,
        };
        run.note(journal, "queued", format!("trigger: {trigger:?}").to_lowercase());
        run
    }

    pub fn prepare(&mut self, prepared: Prepared, steps: Vec<Step>, journal: &mut Journal) {
        if self.phase == Phase::Queued && self.prepared.is_none() {
            let message = format!("{} steps on cluster {}", steps.len(), prepared.cluster);
            self.prepared = Some(prepared);
            self.steps = steps;
            self.note(journal, "prepared", message);
        }
    }

    /// Ends a run that can be given no inputs.
    pub fn fail_to_prepare(&mut self, reason: &str, journal: &mut Journal) {
        if self.phase == Phase::Queued && self.prepared.is_none() {
            self.end(Phase::Failed, Some(reason.into()), journal);
        }
    }

    /// Records that the run's schedule stands in for the stack's `approval`. It opens no gate that a step has.
    pub fn auto_approve(&mut self, journal: &mut Journal) {
        if self.phase == Phase::Queued && !std::mem::replace(&mut self.auto_approved, true) {
            self.note(journal, "auto-approved", "`cron.autoApprove` lifts the stack's `approval` for this run");
        }
    }

    /// Puts a gate before the first step that changes infrastructure, unless that step has begun.
    pub fn require_approval(&mut self, journal: &mut Journal) {
        let first = self.steps.iter_mut().find(|step| step.stage >= crate::kinds::Stage::Apply);
        if let Some(step) = first.filter(|step| !step.gated && step.state == StepState::Pending)
            && !self.phase.is_final()
        {
            step.gated = true;
            self.heed_gate();
            self.note(journal, "gated", "the stack now asks for approval");
        }
    }

    /// Gates the run whatever its stack says, with a warning. Any command of a custom run may change the state, so its
    /// gate comes before the first.
    pub fn hold(&mut self, warning: &str, journal: &mut Journal) {
        let custom = matches!(self.purpose, Purpose::Custom { .. });
        let first = self.steps.iter_mut().find(|step| custom || step.stage >= Stage::Apply);
        if let Some(step) = first.filter(|step| step.state == StepState::Pending)
            && !self.phase.is_final()
            && !self.warnings.iter().any(|known| known == warning)
        {
            step.gated = true;
            self.heed_gate();
            self.warnings.push(warning.into());
            self.note(journal, "gated", warning);
        }
    }

    /// A run that waited only for its turn may now need an approval too.
    fn heed_gate(&mut self) {
        if self.phase == Phase::PendingTurn && self.gate.as_ref().is_some_and(|gate| self.needs_approval(gate.step)) {
            self.phase = Phase::PendingApproval;
        }
    }

    fn needs_approval(&self, step: usize) -> bool {
        let approved = self.gate.as_ref().is_some_and(|gate| gate.step == step && gate.approved_by.is_some());
        !approved && self.steps.get(step).is_some_and(|step| step.gated)
    }

    /// Lets the cluster's workers claim the run.
    pub fn offer(&mut self, journal: &mut Journal) {
        if self.phase == Phase::Queued && self.prepared.is_some() {
            self.phase = Phase::Pending;
            self.note(journal, "offered", "");
        }
    }

    /// Whether the caller now holds the run.
    pub fn take(&mut self, claim: &Claim, journal: &mut Journal) -> bool {
        if self.phase != Phase::Pending {
            return !self.phase.is_final() && self.claim.as_ref().is_some_and(|held| held.nonce == claim.nonce);
        }
        let Claim { worker, nonce, executor } = claim.clone();
        for warning in self.prepared.iter().flat_map(|prepared| prepared.runner.ignored_by(&executor)) {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        self.note(journal, "claimed", format!("executor: {executor}"));
        self.phase = Phase::Running;
        self.attempt += 1;
        self.claim = Some(RunClaim { worker, nonce, executor, runner: None });
        true
    }

    pub fn start(&mut self, runner: &RunnerId, journal: &mut Journal) -> Result<(), Refusal> {
        if self.awaits_runner()
            && self.attempt == runner.attempt
            && let Some(claim) = &mut self.claim
        {
            claim.runner = Some(runner.nonce.clone());
            self.message = None;
            self.note(journal, "started", "");
        }
        self.admit(runner)
    }

    /// Claimed, but no harness has spoken yet, so no step can have run.
    pub fn awaits_runner(&self) -> bool {
        self.phase == Phase::Running && self.claim.as_ref().is_some_and(|claim| claim.runner.is_none())
    }

    fn belongs_to(&self, runner: &RunnerId) -> bool {
        let bound = self.claim.as_ref().and_then(|claim| claim.runner.as_ref());
        self.attempt == runner.attempt && bound == Some(&runner.nonce)
    }

    /// Refuses a finished run, and every runner but the one that started this attempt.
    pub fn admit(&self, runner: &RunnerId) -> Result<(), Refusal> {
        if self.phase.is_final() {
            Err(self.refuse("has ended"))
        } else if !self.belongs_to(runner) {
            Err(self.refuse("belongs to another runner"))
        } else {
            Ok(())
        }
    }

    pub fn begin_step(
        &mut self,
        runner: &RunnerId,
        index: usize,
        journal: &mut Journal,
    ) -> Result<StepVerdict, Refusal> {
        self.admit(runner)?;
        if self.steps.get(index).is_some_and(|step| step.state == StepState::Skipped) {
            return Ok(StepVerdict::Skip);
        }
        let next = self.steps.iter().enumerate().find(|(_, step)| !step.state.is_passed());
        let Some((_, step)) = next.filter(|(next, step)| *next == index && step.state != StepState::Failed) else {
            return Err(self.refuse(&format!("is not at step {index}")));
        };
        if self.cancelled_by.is_some() {
            return Ok(StepVerdict::Cancel);
        }
        if step.state == StepState::Running {
            return Ok(StepVerdict::Go);
        }
        let label = format!("{} ({})", step.name, step.stage);
        if self.needs_approval(index) {
            self.close_gate(index, Phase::PendingApproval, &label, journal);
            return Ok(StepVerdict::Wait);
        }
        if self.needs_turn_before(index) {
            self.close_gate(index, Phase::PendingTurn, &label, journal);
            return Ok(StepVerdict::AwaitTurn);
        }
        self.set_step(index, StepState::Running, None);
        self.note(journal, "step-started", label);
        Ok(StepVerdict::Go)
    }

    fn close_gate(&mut self, step: usize, phase: Phase, label: &str, journal: &mut Journal) {
        if self.phase == phase {
            return;
        }
        let digest = Digest::public(&(&self.id, &self.prepared, &self.plan, step));
        let verb = if phase == Phase::PendingTurn { "awaiting-turn" } else { "awaiting-approval" };
        self.note(journal, verb, format!("before {label}; digest {digest}"));
        self.gate = Some(Gate { step, digest, approved_by: None });
        self.phase = phase;
    }

    pub(super) fn leave_gate(&mut self) {
        self.phase = match () {
            () if self.awaits_turn() => Phase::PendingTurn,
            () if self.claim.is_some() => Phase::Running,
            () => Phase::Pending,
        };
    }

    /// Records the plan of the step that is running. A run has one plan, which never changes.
    pub fn save_plan(&mut self, runner: &RunnerId, plan: &Plan, journal: &mut Journal) -> Result<(), Refusal> {
        self.admit(runner)?;
        if let Some(saved) = &self.plan {
            return if saved == plan { Ok(()) } else { Err(self.refuse("already has a plan")) };
        }
        if !self.steps.iter().any(|step| step.state == StepState::Running && step.stage == Stage::Plan) {
            return Err(self.refuse("is not at a PLAN step"));
        }
        for step in self.steps.iter_mut().filter(|step| plan.empty && step.stage >= Stage::Apply) {
            step.state = StepState::Skipped;
        }
        self.note(journal, "planned", plan.counts.to_string());
        self.plan = Some(plan.clone());
        Ok(())
    }

    /// Gives up the runner of a run that waits at its gate. False if the run was approved meanwhile, and goes on.
    pub fn park(&mut self, runner: &RunnerId, folders: &Artifact, journal: &mut Journal) -> Result<bool, Refusal> {
        if self.parked.as_ref() == Some(folders) && !self.belongs_to(runner) {
            return Ok(true);
        }
        self.admit(runner)?;
        if !self.phase.is_at_gate() {
            return Ok(false);
        }
        (self.parked, self.claim) = (Some(folders.clone()), None);
        self.note(journal, "parked", format!("{} bytes", folders.size));
        Ok(true)
    }

    pub fn end_step(
        &mut self,
        runner: &RunnerId,
        index: usize,
        exit_code: i32,
        journal: &mut Journal,
    ) -> Result<(), Refusal> {
        self.admit(runner)?;
        let step = self.steps.get(index).filter(|step| step.state != StepState::Pending);
        let step = step.ok_or_else(|| self.refuse(&format!("has not begun step {index}")))?;
        if step.state == StepState::Running {
            self.note(journal, "step-ended", format!("{} ({}) exited with {exit_code}", step.name, step.stage));
            let state = if exit_code == 0 { StepState::Successful } else { StepState::Failed };
            self.set_step(index, state, Some(exit_code));
        }
        Ok(())
    }

    fn set_step(&mut self, index: usize, state: StepState, exit_code: Option<i32>) {
        if let Some(step) = self.steps.get_mut(index) {
            (step.state, step.exit_code) = (state, exit_code);
        }
    }

    pub fn finish(&mut self, runner: &RunnerId, outcome: &RunOutcome, journal: &mut Journal) -> Result<(), Refusal> {
        if self.phase.is_final() && self.belongs_to(runner) {
            return Ok(());
        }
        self.admit(runner)?;
        match outcome {
            RunOutcome::Successful if self.steps.iter().any(|step| !step.state.is_passed()) => {
                return Err(self.refuse("has steps that did not succeed"));
            }
            RunOutcome::Successful => self.end(Phase::Successful, None, journal),
            RunOutcome::Failed { reason } => self.end(Phase::Failed, Some(reason.clone()), journal),
            RunOutcome::Cancelled => {
                let message = self.cancelled_by.as_ref().map(|actor| format!("cancelled by {actor}"));
                self.end(Phase::Cancelled, message, journal);
            }
        }
        Ok(())
    }

    /// Takes in what the worker sees of the runner of `attempt`.
    pub fn observe_runner(&mut self, attempt: u32, state: &RunnerState, journal: &mut Journal) {
        // A harness that is told to end reports first, and only its executor knows who told it, and why.
        if let RunnerState::Exited { reason } = state
            && (self.attempt, self.message.as_deref()) == (attempt, Some(TERMINATED))
        {
            self.note(journal, "runner-ended", reason);
            self.message = Some(format!("{TERMINATED}: {reason}"));
        }
        if !self.is_held_by(attempt) {
            return;
        }
        match state {
            RunnerState::Delayed { reason } if self.awaits_runner() && self.message.as_ref() != Some(reason) => {
                self.note(journal, "delayed", reason);
                self.message = Some(reason.clone());
            }
            RunnerState::Alive | RunnerState::Delayed { .. } => {}
            RunnerState::CannotStart { reason } if self.awaits_runner() => {
                self.end(Phase::Failed, Some(format!("the runner could not start: {reason}")), journal);
            }
            RunnerState::Exited { reason } if self.awaits_runner() && self.failed_starts + 1 >= MAX_FAILED_STARTS => {
                self.end(Phase::Failed, Some(format!("the runner ended before it began: {reason}")), journal);
            }
            RunnerState::CannotStart { reason } | RunnerState::Exited { reason } => self.lose_runner(reason, journal),
        }
    }

    /// Whether the run has a use for the runner of `attempt`.
    pub fn is_held_by(&self, attempt: u32) -> bool {
        self.attempt == attempt && self.claim.is_some() && !self.phase.is_final()
    }

    /// A run whose harness never spoke goes back to the workers. Any other is lost, and never starts again.
    pub fn lose_runner(&mut self, reason: &str, journal: &mut Journal) {
        if self.awaits_runner() {
            (self.phase, self.claim) = (Phase::Pending, None);
            self.failed_starts += 1;
            self.note(journal, "offered", format!("no runner began: {reason}"));
        } else if self.is_held_by(self.attempt) {
            let running = self.steps.iter().find(|step| step.state == StepState::Running);
            let during = running.map(|step| format!(" during {} ({})", step.name, step.stage)).unwrap_or_default();
            let message = format!("the runner was lost{during}: {reason}; check what it did, then start a new run");
            self.end(Phase::Lost, Some(message), journal);
        }
    }

    /// For a run that a backup has found unfinished, even one that had not begun.
    pub fn lose_to_restore(&mut self, journal: &mut Journal) {
        if !self.phase.is_final() {
            let message = "it was unfinished in the backup that was restored; check what it did, then start a new run";
            self.end(Phase::Lost, Some(message.into()), journal);
        }
    }

    pub fn approve(&mut self, digest: &Digest, journal: &mut Journal) -> Result<(), Refusal> {
        self.check_gate(digest)?;
        if let Some(gate) = &mut self.gate {
            gate.approved_by = Some(journal.actor.clone());
        }
        self.leave_gate();
        self.note(journal, "approved", format!("digest {digest}"));
        Ok(())
    }

    pub fn reject(&mut self, digest: &Digest, journal: &mut Journal) -> Result<(), Refusal> {
        self.check_gate(digest)?;
        self.rejected = true;
        self.note(journal, "rejected", format!("digest {digest}"));
        self.end(Phase::Cancelled, Some(format!("rejected by {}", journal.actor)), journal);
        Ok(())
    }

    fn check_gate(&self, digest: &Digest) -> Result<(), Refusal> {
        // A wave may need the approval of a run that has no gate of its own.
        match self.gate.as_ref().filter(|gate| self.phase.is_at_gate() && gate.approved_by.is_none()) {
            Some(gate) if gate.digest == *digest => Ok(()),
            Some(_) => Err(self.refuse("waits with another plan than the one shown; look at it again")),
            None => Err(self.refuse("is not waiting for approval")),
        }
    }

    /// Ends the run at once if no step can be under way, and otherwise asks its runner to stop.
    pub fn cancel(&mut self, journal: &mut Journal) -> Result<(), Refusal> {
        if self.phase.is_final() {
            return Err(self.refuse("has already ended"));
        }
        if self.cancelled_by.is_none() {
            self.cancelled_by = Some(journal.actor.clone());
            if self.is_idle() {
                self.end(Phase::Cancelled, Some(format!("cancelled by {}", journal.actor)), journal);
            } else {
                self.note(journal, "cancelling", "");
            }
        }
        Ok(())
    }

    /// Ends the run, unless its steps are under way.
    pub fn supersede(&mut self, reason: &str, journal: &mut Journal) {
        if self.is_idle() {
            self.end(Phase::Cancelled, Some(reason.into()), journal);
        }
    }

    fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Pending) || self.phase.is_at_gate() || self.awaits_runner()
    }

    fn end(&mut self, phase: Phase, message: Option<String>, journal: &mut Journal) {
        self.note(journal, &format!("{phase:?}").to_lowercase(), message.clone().unwrap_or_default());
        (self.phase, self.message, self.finished) = (phase, message, Some(journal.now));
    }

    fn refuse(&self, why: &str) -> Refusal {
        Refusal::for_good(format!("run {} {why}", self.name()))
    }

    pub fn note(&self, journal: &mut Journal, verb: &str, message: impl Into<String>) {
        let resource = format!("StackRun {}/{}", self.stack.namespace, self.name());
        let commit = self.prepared.as_ref().map(|prepared| prepared.commit.clone());
        journal.note_as("run", resource, verb, commit.unwrap_or_else(|| self.generation.to_string()), message.into());
    }
}

/// The reason that a harness gives for failing on that signal.
const TERMINATED: &str = "the runner got SIGTERM";
/// How often a runner may end before its first word until the run fails.
const MAX_FAILED_STARTS: u32 = 3;
