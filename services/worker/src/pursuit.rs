//! The work on one task: a pass, and then following the cluster until another is due.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use jiff::Timestamp;
use tender_proto::{
    scrub::Scrubber,
    subjects,
    task::{APPLY_CAPABILITY, Action, Applied, Bundle, HOLD_CAPABILITY, OBSERVE_CAPABILITY, ServiceState, Task},
    trace::Trace,
};
use tender_telemetry::{Service, Span};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    apply::{Error, Outcome, Waits},
    bundles::Packed,
    kubernetes::ObjectId,
    link::Brakes,
    pace::{Backoff, jittered},
    reports,
    services::{Orders, Services},
    tasks::Assignment,
};

const CAPABILITIES: [&str; 3] = [APPLY_CAPABILITY, HOLD_CAPABILITY, OBSERVE_CAPABILITY];
const AWAITING_TASK: &str = "it changed while it was suspended, and waits for its next revision";
/// A whole pass is only a safety net behind the watches.
const RESYNC: Duration = Duration::from_mins(10);
const COMPARE: Duration = Duration::from_secs(30);
const LONGEST_RETRY: Duration = Duration::from_mins(1);
/// How often to see whether patience has run out, or a suspended object is free again.
const TICK: Duration = Duration::from_secs(5);
/// Lets a burst of changes be read once.
const DEBOUNCE: Duration = Duration::from_millis(100);
const TRACED_PASSES: u8 = 3;
const LONGEST_REPAIR_PAUSE: Duration = Duration::from_secs(30);

/// Its methods give `None` once a newer task supersedes it, or nothing is left to do.
pub(crate) struct Pursuit<'a> {
    services: &'a Services,
    assignment: &'a Assignment,
    orders: Orders,
    brakes: Brakes,
    /// The control plane's brake at the time of the last pass.
    held: Option<String>,
    packed: Option<Packed>,
    applied: Option<Applied>,
    waits: Waits,
    retries: Backoff,
    repairs: Repairs,
    /// How many more passes belong to the task's trace, which must end some time.
    traced_passes: u8,
    /// That of the last pass, for its reports.
    trace: Option<Trace>,
}

impl<'a> Pursuit<'a> {
    pub fn new(services: &'a Services, assignment: &'a Assignment, orders: Orders) -> Self {
        Self {
            services,
            assignment,
            orders,
            brakes: services.brakes.clone(),
            held: None,
            packed: None,
            applied: None,
            waits: Waits::default(),
            retries: Backoff::up_to(LONGEST_RETRY),
            repairs: Repairs::default(),
            traced_passes: TRACED_PASSES,
            trace: assignment.trace.clone(),
        }
    }

    /// `last` is the service's last outcome, which keeps the watches open until the next one follows them.
    pub async fn run(mut self, last: &mut Option<Outcome>) -> Option<()> {
        if let Some(refusal) = refusal(&self.assignment.task) {
            let outcome = self.failure(refusal).await;
            self.report(&outcome);
            return None;
        }
        let mut brakes = self.brakes.clone();
        unless_superseded(&self.orders, async { brakes.wait_for(Option::is_some).await.is_ok() })
            .await?
            .then_some(())?;
        loop {
            let outcome = self.pass().await?;
            self.follow(last.insert(outcome)).await?;
        }
    }

    /// Reports, repairs drift and lets hooks go on, until a whole pass is due.
    async fn follow(&mut self, outcome: &mut Outcome) -> Option<()> {
        if !outcome.unfinished {
            self.retries = Backoff::up_to(LONGEST_RETRY);
        }
        let mut until = Instant::now() + jittered(if self.assignment.task.observe { COMPARE } else { RESYNC });
        let mut retrying = false;
        loop {
            let state = self.report(outcome);
            if state == ServiceState::Removed {
                return None;
            }
            if outcome.unfinished && !std::mem::replace(&mut retrying, true) {
                until = until.min(Instant::now() + self.retries.pause());
            }
            let tick = (state != ServiceState::Healthy).then(|| Instant::now() + TICK);
            let wake = [tick, self.repairs.next(), self.next_expiry()].into_iter().flatten().fold(until, Ord::min);
            let brakes = &mut self.brakes;
            let woken = async {
                tokio::select! {
                    () = outcome.follower.has_news() => sleep(DEBOUNCE).await,
                    () = sleep_until(wake) => {}
                    Ok(()) = brakes.changed() => {}
                }
            };
            unless_superseded(&self.orders, woken).await?;
            if Instant::now() >= until || self.brake() != self.held || !self.react(outcome).await? {
                return Some(());
            }
        }
    }

    /// Whether the news could be dealt with short of a whole pass.
    async fn react(&mut self, outcome: &mut Outcome) -> Option<bool> {
        let (services, task) = (self.services, &self.assignment.task);
        let findings = unless_superseded(&self.orders, services.applier.look(outcome)).await?;
        if findings.brakes_moved || outcome.is_suspended() {
            return Some(!findings.brakes_moved);
        }
        let due = self.repairs.take_due(findings.changed, Instant::now());
        if due.is_empty() && !findings.hooks_can_go_on {
            return Some(true);
        }
        let _turn = unless_superseded(&self.orders, services.turn()).await?;
        if !outcome.can_repair(&due) || self.brake().is_some() {
            return Some(false);
        }
        let Ok(Some(bundle)) = self.unpack() else { return Some(false) };
        // What went wrong, a whole pass either mends or reports.
        Some(services.applier.repair(task, bundle, &due, outcome).await.is_ok())
    }

    async fn pass(&mut self) -> Option<Outcome> {
        let Assignment { task, trace } = self.assignment;
        let span = match trace {
            Some(trace) if self.traced_passes > 0 => Span::process(Service::Worker, "tender.task", trace),
            _ => Span::unrecorded(trace.clone().unwrap_or_else(Trace::start).unsampled()),
        };
        self.traced_passes = self.traced_passes.saturating_sub(1);
        self.trace = trace.as_ref().map(|_| span.trace().clone());
        let span = span.on(|| subjects::service_task(&task.cluster, &task.service));
        let span = span.with_text("tender.cluster", || task.cluster.clone());
        let span = span.with_text("tender.service", || task.service.clone());
        let span = span.with_text("tender.revision", || task.revision.counter.to_string());
        let outcome = span.run(self.carry_out()).await?;
        if outcome.has_failed() {
            span.fail();
        }
        Some(outcome)
    }

    /// A pass that has begun to write is finished, so that none of its requests lands during the next.
    async fn carry_out(&mut self) -> Option<Outcome> {
        let (services, Assignment { task, trace }) = (self.services, self.assignment);
        self.held = self.brake();
        if let Some(rendered) = task.rendered.as_ref().filter(|_| task.action == Action::Apply && self.packed.is_none())
        {
            let limit = services.max_bundle_bytes;
            let fetch = Packed::fetch(&services.gateway, &task.service, rendered, limit, trace.as_ref());
            match unless_superseded(&self.orders, fetch).await? {
                Ok(packed) => self.packed = Some(packed),
                Err(reason) => return Some(self.failure(reason).await),
            }
        }
        let _turn = unless_superseded(&self.orders, services.turn()).await?;
        self.held = self.brake();
        self.repairs.pending.clear();
        let bundle = match self.unpack() {
            Ok(bundle) => bundle,
            Err(reason) => return Some(self.failure(reason).await),
        };
        let (applier, began) = (&services.applier, Instant::now());
        let sensitive = bundle.as_ref().map(|bundle| bundle.sensitive.clone()).unwrap_or_default();
        let done = match (task.action, bundle, self.held.clone()) {
            (Action::Detach, ..) => applier.detach(task).await,
            // An observed service deletes nothing.
            (Action::Remove, ..) if task.observe => applier.detach(task).await,
            (_, bundle, Some(reason)) => applier.stand_still(task, bundle.as_ref(), reason).await,
            (Action::Remove, ..) => applier.remove(task).await,
            (_, Some(bundle), _) if task.observe => applier.observe(task, bundle).await,
            (_, Some(bundle), _) => applier.apply(task, bundle).await,
            (_, None, _) => return Some(self.failure("the task names no bundle").await),
        };
        services.courier.note_pass(done.as_ref().is_ok_and(|outcome| !outcome.has_failed()), began.elapsed());
        Some(match done {
            Ok(outcome) => outcome,
            // The next pass begins by finding that brake.
            Err(Error::Braked(reason)) => Outcome::interrupted(reason, self.applied.clone()),
            Err(error) => self.failure(Scrubber::default().and(&sensitive).scrub(&error.to_string())).await,
        })
    }

    fn unpack(&mut self) -> Result<Option<Bundle>, String> {
        self.packed.as_ref().map(Packed::unpack).transpose().inspect_err(|_| self.packed = None)
    }

    async fn failure(&self, reason: impl ToString) -> Outcome {
        let mut outcome = Outcome::failed(reason);
        outcome.applied = match &self.applied {
            Some(applied) => Some(applied.clone()),
            None => self.services.applier.last_applied(&self.assignment.task).await,
        };
        outcome
    }

    /// The control plane's reason to stand still. Observing writes nothing, so it goes on.
    fn brake(&self) -> Option<String> {
        let (task, now, brakes) = (&self.assignment.task, Timestamp::now(), self.brakes.borrow());
        let brake = brakes.iter().flatten().find(|brake| brake.stops(&task.cluster, &task.owner, now));
        brake.filter(|_| !task.observe).map(ToString::to_string).or_else(|| task.held.then(|| AWAITING_TASK.into()))
    }

    fn next_expiry(&self) -> Option<Instant> {
        self.held.as_ref()?;
        let (now, brakes) = (Timestamp::now(), self.brakes.borrow());
        let left =
            brakes.iter().flatten().filter_map(|brake| Duration::try_from(now.duration_until(brake.until?)).ok());
        left.min().map(|left| Instant::now() + left.min(RESYNC))
    }

    fn report(&mut self, outcome: &Outcome) -> ServiceState {
        let task = &self.assignment.task;
        let warnings: Vec<_> =
            outcome.follower.warning().into_iter().chain(outcome.warnings.iter().map(|it| outcome.hide(it))).collect();
        self.applied.clone_from(&outcome.applied);
        let mut report = reports::report(task, outcome.summary(&mut self.waits), &warnings);
        report.applied.clone_from(&outcome.applied);
        let (state, message) = (report.state, report.message.clone());
        // Past its term a worker fails for reasons that are not the service's.
        if self.services.term.lasts() && self.services.outbox.put(report, self.trace.as_ref()) {
            tracing::info!(reason = message, "{state:?}");
        }
        if state == ServiceState::Healthy {
            (self.traced_passes, self.trace) = (0, self.trace.as_ref().map(Trace::unsampled));
        }
        state
    }
}

async fn unless_superseded<T>(orders: &Orders, work: impl Future<Output = T>) -> Option<T> {
    let mut orders = orders.clone();
    tokio::select! {
        biased;
        _ = orders.changed() => None,
        done = work => Some(done),
    }
}

/// When each changed object is repaired, so that a fight with another controller stays slow.
#[derive(Default)]
struct Repairs {
    pending: HashSet<ObjectId>,
    /// Objects that were repaired lately, and the earliest time for the next repair.
    recent: HashMap<ObjectId, (Instant, Backoff)>,
}

impl Repairs {
    fn take_due(&mut self, changed: Vec<ObjectId>, now: Instant) -> HashSet<ObjectId> {
        self.pending.extend(changed);
        self.recent.retain(|_, (earliest, _)| now < *earliest + LONGEST_REPAIR_PAUSE);
        let is_due = |id: &ObjectId| self.recent.get(id).is_none_or(|(earliest, _)| *earliest <= now);
        let due: HashSet<_> = self.pending.extract_if(is_due).collect();
        for id in &due {
            let (earliest, backoff) =
                self.recent.entry(id.clone()).or_insert((now, Backoff::up_to(LONGEST_REPAIR_PAUSE)));
            *earliest = now + backoff.pause();
        }
        due
    }

    fn next(&self) -> Option<Instant> {
        self.pending.iter().filter_map(|id| Some(self.recent.get(id)?.0)).min()
    }
}

fn refusal(task: &Task) -> Option<String> {
    if let Some(need) = task.needs.iter().find(|need| !CAPABILITIES.contains(&need.as_str())) {
        return Some(format!("this worker lacks the capability {need}; upgrade the worker"));
    }
    (task.action == Action::Unknown).then(|| "this worker does not know the task's action; upgrade the worker".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{kubernetes::Target, tasks::tests::task};

    #[test]
    fn a_task_from_a_newer_control_plane_is_refused() {
        let needing = |need: &str| Task { needs: vec![need.into()], ..task("dns", 1) };
        assert_eq!(refusal(&needing(APPLY_CAPABILITY)), None);
        assert_eq!(refusal(&needing(OBSERVE_CAPABILITY)), None);
        assert_eq!(refusal(&needing(HOLD_CAPABILITY)), None);
        assert!(refusal(&needing("hooks/1")).unwrap().contains("hooks/1"));
        assert!(refusal(&Task { action: Action::Unknown, ..task("dns", 1) }).unwrap().contains("action"));
    }

    #[test]
    fn an_object_that_keeps_changing_is_repaired_ever_more_slowly_and_holds_up_no_other() {
        let [busy, quiet] = ["busy", "quiet"].map(|name| Target::namespace(name).id);
        let (mut repairs, start) = (Repairs::default(), Instant::now());
        let at = |tenths: u32| start + Duration::from_millis(100) * tenths;
        let repaired = (0..600).filter(|tenths| !repairs.take_due(vec![busy.clone()], at(*tenths)).is_empty()).count();
        assert!((6..=10).contains(&repaired), "{repaired}");
        assert!(repairs.take_due(vec![busy.clone(), quiet.clone()], at(600)).contains(&quiet));

        repairs.take_due(Vec::new(), at(1000));
        assert!(repairs.take_due(vec![busy.clone()], at(2000)).contains(&busy));
        assert!(repairs.take_due(vec![busy.clone()], at(2010)).contains(&busy), "a quiet spell ends the back-off");
    }
}
