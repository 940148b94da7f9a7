//! Which runs expire. A run that has ended never changes, so an old reading can only keep too many.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use tender_bus::Stream;
use tender_proto::{
    ids::{ResourceKey, RunId},
    run::{Phase, Purpose, Run, Trigger},
    status::State,
    subjects,
};
use tender_store::{Error, Store};

use crate::core::DECISIVE_RUNS;

/// The API reads the newest run of each of these sorts: for a stack's status, a state's push, and `separate_approver`.
const CONSULTED_RUNS: [fn(&Run) -> bool; 4] = [
    |run| !run.is_plan_only(),
    |run| !run.is_plan_only() && (run.trigger != Trigger::Deletion || run.has_applied()),
    Run::has_applied,
    |run| run.purpose == Purpose::Converge && run.phase == Phase::Successful,
];

/// Empty plans count as applied, and would push out the run that explains what is there.
const LAST_CHANGE: fn(&Run) -> bool = |run| run.has_applied() && !run.plan.as_ref().is_some_and(|plan| plan.empty);

/// Gives how many have expired.
pub async fn expire(store: &Store, keep: usize, horizon: Timestamp) -> Result<usize, Error> {
    let mut history = History::default();
    let read = store.read_all(Stream::State, subjects::STATE, |entry| {
        history.take(&store.open_record(entry)?.value);
        Ok(())
    });
    read.await?;
    let surplus = history.surplus(keep, horizon);
    for id in &surplus {
        store.expire_run(id).await?;
    }
    Ok(surplus.len())
}

#[derive(Default)]
struct History {
    /// By stack, whatever its uid, when each run was made and when it ended.
    ended: BTreeMap<ResourceKey, BTreeMap<(Timestamp, RunId), Timestamp>>,
    /// By a stack's uid and a sort, the number and id of the newest such run that has ended.
    newest: HashMap<(String, usize), (u64, RunId)>,
    /// `tender state unlock` must see that the lock's run has ended.
    locking: BTreeSet<RunId>,
}

impl History {
    fn take(&mut self, state: &State) {
        match state {
            State::Terraform(state) => self.locking.extend(state.lock.as_ref().map(|lock| lock.run.clone())),
            State::Run(run) => {
                let Some(finished) = run.finished.filter(|_| run.phase.is_final()) else { return };
                self.ended.entry(run.stack.clone()).or_default().insert((run.created, run.id.clone()), finished);
                let sorts = DECISIVE_RUNS.iter().chain(&CONSULTED_RUNS).chain([&LAST_CHANGE]);
                for (sort, _) in sorts.enumerate().filter(|(_, is)| is(run)) {
                    let newest = self.newest.entry((run.stack_uid.clone(), sort)).or_default();
                    *newest = (run.number, run.id.clone()).max(newest.clone());
                }
            }
            _ => {}
        }
    }

    fn surplus(self, keep: usize, horizon: Timestamp) -> Vec<RunId> {
        let needed: BTreeSet<_> = self.newest.into_values().map(|(_, id)| id).chain(self.locking).collect();
        let older = self.ended.into_values().flat_map(|runs| runs.into_iter().rev().skip(keep).rev());
        older.filter(|((_, id), ended)| *ended < horizon && !needed.contains(id)).map(|((_, id), _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use tender_proto::{
        event::Journal,
        kinds::{Kind, Stage},
        resource::Resource,
        run::{Plan, Step, StepState},
        terraform::{ManagedState, StateLock},
        trace::Trace,
    };

    use super::*;

    fn second(number: u64) -> Timestamp {
        Timestamp::from_second(number as i64).unwrap()
    }

    /// It was made and ended at the second of its number, and has applied if it succeeded.
    fn run(uid: &str, number: u64, phase: Phase) -> Run {
        let stack = Resource {
            key: ResourceKey::new(Kind::InfrastructureStack, "default", "net"),
            uid: uid.into(),
            generation: 1,
            labels: Default::default(),
            annotations: Default::default(),
            spec: Default::default(),
            warnings: Vec::new(),
            created: second(0),
            changed_by: "someone".into(),
            confined_to: None,
            edits: Default::default(),
            ownership: None,
            trace: Trace::start(),
            deletion: None,
        };
        let state = if phase == Phase::Successful { StepState::Successful } else { StepState::Pending };
        let (name, command) = Default::default();
        let steps = vec![Step { name, command, stage: Stage::Apply, gated: false, state, exit_code: None }];
        let new = Run::new(&stack, number, Trigger::Change, &mut Journal::new("", second(number), Trace::start()));
        Run { phase, steps, finished: phase.is_final().then(|| second(number)), ..new }
    }

    fn surplus(runs: impl IntoIterator<Item = Run>, other: &[State], keep: usize, horizon: u64) -> Vec<String> {
        let mut history = History::default();
        runs.into_iter().for_each(|run| history.take(&State::Run(run.into())));
        other.iter().for_each(|state| history.take(state));
        history.surplus(keep, second(horizon)).into_iter().map(|id| id.0).collect()
    }

    #[test]
    fn the_newest_runs_stay_and_so_do_those_that_have_only_just_ended() {
        let runs = || (1..=12).map(|number| run("a", number, Phase::Successful));
        assert_eq!(surplus(runs(), &[], 9, 99), ["a-1", "a-2", "a-3"]);
        assert_eq!(surplus(runs(), &[], 1, 3), ["a-1", "a-2"]);
    }

    #[test]
    fn a_run_stays_however_old_if_it_is_open_applied_last_or_holds_the_lock() {
        use Phase::*;
        let phases = [Successful, Successful, PendingApproval, Lost, Failed, Failed, Failed];
        let runs: Vec<_> = (1..).zip(phases).map(|(number, phase)| run("a", number, phase)).collect();
        let lock = StateLock { id: "1".into(), run: runs[3].id.clone(), run_name: "net-4".into(), created: second(4) };
        let state = ManagedState { lock: Some(lock), ..ManagedState::empty(runs[3].stack.clone()) };
        assert_eq!(surplus(runs, &[State::Terraform(state.into())], 1, 99), ["a-1", "a-5", "a-6"]);
    }

    #[test]
    fn the_last_run_that_changed_something_outlasts_empty_plans() {
        let (counts, file, diff, bound_to) = Default::default();
        let nothing = Plan { empty: true, counts, file, diff, bound_to };
        let planned =
            |number| Run { plan: (number > 2).then(|| nothing.clone()), ..run("a", number, Phase::Successful) };
        assert_eq!(surplus((1..=5).map(planned), &[], 1, 99), ["a-1", "a-3", "a-4"]);
    }

    #[test]
    fn an_earlier_stack_of_the_name_keeps_what_its_successor_reads() {
        let earlier = [run("a", 1, Phase::Successful), run("a", 2, Phase::Successful), run("a", 3, Phase::Failed)];
        let later = (4..=5).map(|number| run("b", number, Phase::Failed));
        assert_eq!(surplus(earlier.into_iter().chain(later), &[], 2, 99), ["a-1"]);
    }
}
