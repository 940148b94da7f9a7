//! Each call to the gateway, with its verb and its replies.

use super::{pin, samples::*};
use crate::{
    brake::Brake,
    rpc::*,
    run::{RunOutcome, RunnerId, RunnerState, StepVerdict},
    telemetry::{FetchTraces, PassTime, SendSpans, SendTelemetry, SpanRecord},
};

/// The file is named by the verb, so that is pinned too.
pub(super) fn exchange<C: Call + PartialEq>(
    caller: &str,
    calls: impl IntoIterator<Item = C>,
    replies: impl IntoIterator<Item = C::Reply>,
) where
    C::Reply: PartialEq,
{
    let replies: Vec<_> = replies.into_iter().map(Ok).chain([Err(Refusal::for_now("why"))]).collect();
    pin(&format!("{caller}-{}", C::VERB), (Vec::from_iter(calls), replies));
}

#[test]
fn telemetry_is_pinned() {
    let span = SpanRecord {
        trace: trace(),
        parent: trace(),
        name: "process tender.task".into(),
        consumes: true,
        start: run().created,
        end: run().created,
        attributes: [("Key".into(), "value".into())].into(),
        failed: true,
    };
    let passes = vec![PassTime { took: std::time::Duration::from_millis(1500), succeeded: true }];
    exchange("worker", [SendTelemetry { spans: vec![span.clone()], passes }], [()]);
    let traces = [("Dns".into(), (task().revision, trace()))].into();
    exchange("worker", [FetchTraces { services: vec!["dns".into()] }], [traces]);
    exchange("runner", [SendSpans { runner: RunnerId { attempt: 1, nonce: "nonce".into() }, spans: vec![span] }], [()]);
}

#[test]
fn a_workers_calls_are_pinned() {
    let hello = Hello {
        version: "v1.34.1".into(),
        distro: "EKS".into(),
        provider: Some("aws".into()),
        api_versions: vec!["apps/v1".into()],
    };
    exchange("worker", [hello], [()]);
    let brake =
        Brake { cluster: Some("edge".into()), target: Some(owner()), reason: "why".into(), until: Some(run().created) };
    let reply =
        HeartbeatReply { brakes: vec![brake], tasks: digest(), reports_epoch: "epoch".into(), runs_waiting: true };
    exchange("worker", [Heartbeat { worker: "worker".into(), problem: Some("why".into()) }], [reply]);
    exchange("worker", [FetchTasks {}], [vec![task()]]);
    exchange("worker", [FetchBundle { service: "dns".into(), blob: blob(), index: 1 }], [chunk()]);
    exchange("worker", [SendReports { reports: vec![report()] }], [()]);
    let claim = Claim { worker: "worker".into(), nonce: "nonce".into(), executor: "process".into() };
    let claimed = Claimed { run: run().id, attempt: 1, credentials: hidden(), runner: runner_spec(), trace: trace() };
    exchange("worker", [claim], [Some(claimed), None]);
    pin("ask", (Ask { path: "/version".into() }, AskReply { status: 200, body: binary() }));
    let states = [
        RunnerState::Alive,
        RunnerState::Delayed { reason: "why".into() },
        RunnerState::CannotStart { reason: "why".into() },
        RunnerState::Exited { reason: "why".into() },
    ];
    let supervisions = states.map(|state| Supervise { run: run().id, attempt: 1, state });
    exchange("worker", supervisions, [Supervision::Keep, Supervision::Idle, Supervision::Remove]);
}

#[test]
fn a_runners_calls_are_pinned() {
    let runner = || RunnerId { attempt: 1, nonce: "nonce".into() };
    let resume = Some(Resume { folders: artifact(), step: 2, plan: Some(plan()) });
    exchange("runner", [Start { runner: runner() }], [Assignment { inputs: run_inputs(), resume }]);
    exchange("runner", [FetchSource { runner: runner(), index: 1 }], [chunk()]);
    exchange("runner", [RunnerPulse { runner: runner() }], [Directive::Continue, Directive::Cancel]);
    let verdicts = [StepVerdict::Go, StepVerdict::Wait, StepVerdict::Skip, StepVerdict::Suspended, StepVerdict::Cancel];
    exchange("runner", [BeginStep { runner: runner(), step: 1 }], verdicts);
    exchange("runner", [EndStep { runner: runner(), step: 1, exit_code: -1 }], [()]);
    exchange("runner", [AppendLog { runner: runner(), offset: 9, data: binary() }], [()]);
    let outcomes = [RunOutcome::Successful, RunOutcome::Failed { reason: "why".into() }, RunOutcome::Cancelled];
    exchange("runner", outcomes.map(|outcome| Finish { runner: runner(), outcome, outputs: Some(outputs()) }), [()]);
    exchange("runner", [PutPiece { runner: runner(), zstd: binary() }], [()]);
    exchange("runner", [FetchPiece { runner: runner(), hash: digest() }], [binary()]);
    exchange("runner", [SavePlan { runner: runner(), plan: plan() }], [()]);
    exchange("runner", [Park { runner: runner(), folders: artifact() }], [true]);
    exchange("runner", [ReadState { runner: runner() }], [Some(artifact()), None]);
    exchange("runner", [LockState { runner: runner(), id: "lock".into() }], [Some(state_lock()), None]);
    exchange("runner", [UnlockState { runner: runner() }], [()]);
    exchange("runner", [WriteState { runner: runner(), content: artifact(), summary: state_summary() }], [()]);
}
