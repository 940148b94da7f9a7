//! What a cluster's workers may ask.

use futures::future::try_join_all;
use jiff::Timestamp;
use tender_bus::{Expect, Stream};
use tender_proto::{
    event::Journal,
    ids::{ResourceKey, RunId},
    kinds::Kind,
    rpc::{
        Claim, Claimed, FetchBundle, FetchTasks, Heartbeat, HeartbeatReply, Hello, Refusal, SendReports, Supervise,
        Supervision,
    },
    run::{Phase, Run, RunnerState},
    status::{ClusterFacts, Presence, Pulse, State},
    subjects,
    task::{self, Action, Applied, Chunk, Report, Task},
    trace::Trace,
};

use crate::{Gateway, trouble};

/// Bounds on what a cluster can make the control plane keep.
const MAX_REPORT_BYTES: usize = 512 << 10;
const MAX_API_LIST_BYTES: usize = 1 << 20;
const MAX_NAME: usize = 128;
const MAX_REASON: usize = 4096;

pub struct Worker<'a> {
    pub gateway: &'a Gateway,
    pub cluster: &'a str,
    pub trace: Option<&'a Trace>,
}

impl Worker<'_> {
    pub fn actor(&self) -> String {
        format!("worker:{}", self.cluster)
    }

    pub async fn hello(&self, hello: Hello) -> Result<(), Refusal> {
        if hello.api_versions.iter().map(|name| name.len() + 1).sum::<usize>() > MAX_API_LIST_BYTES {
            return Err(Refusal::for_good("the cluster's API list is over the limit of 1 MiB"));
        }
        let store = &self.gateway.store;
        let facts = ClusterFacts {
            handle: self.cluster.into(),
            version: cut(&hello.version, MAX_NAME),
            distro: cut(&hello.distro, MAX_NAME),
            provider: hello.provider.as_deref().map(|provider| cut(provider, MAX_NAME)),
            api_versions: store.put_encoded(&hello.api_versions).await.map_err(trouble)?,
        };
        let journal = Journal::new(self.actor(), Timestamp::now(), self.trace.cloned().unwrap_or_else(Trace::start));
        let key = ResourceKey { kind: Kind::Cluster, namespace: String::new(), name: self.cluster.into() };
        let subject = subjects::cluster_facts(self.cluster);
        let updated = store.update(&subject, journal, |state, journal| {
            *state = Some(State::Cluster(facts.clone()));
            journal.note(&key, "described", &facts.version, format!("{} API names", hello.api_versions.len()));
            Ok(())
        });
        updated.await.map_err(trouble)?
    }

    pub async fn heartbeat(&self, heartbeat: Heartbeat) -> Result<HeartbeatReply, Refusal> {
        let presence = Presence {
            cluster: self.cluster.into(),
            worker: cut(&heartbeat.worker, MAX_NAME),
            seen: Timestamp::now(),
            problem: heartbeat.problem.map(|problem| cut(&problem, MAX_REASON)),
        };
        let subject = subjects::presence(self.cluster);
        let payload = tender_store::encode(&subject, &presence).map_err(trouble)?;
        let bus = self.gateway.store.bus();
        bus.store(Stream::Presence, &subject, payload, Expect::Nothing, None, &[]).await.map_err(trouble)?;
        let brakes = self.gateway.index.brakes(self.cluster);
        Ok(self.gateway.index.with(self.cluster, |index| HeartbeatReply {
            brakes,
            tasks: task::tasks_digest(index.tasks.values().map(Box::as_ref)),
            reports_epoch: self.gateway.reports_epoch.borrow().clone(),
            runs_waiting: index.runs.values().any(|run| run.phase == Phase::Pending),
        }))
    }

    pub async fn tasks(&self, _: FetchTasks) -> Result<Vec<Task>, Refusal> {
        let open = |task: &&Task| task.action != Action::Done;
        Ok(self
            .gateway
            .index
            .with(self.cluster, |index| index.tasks.values().map(Box::as_ref).filter(open).cloned().collect()))
    }

    /// Whether the cluster's task for `service` passes `test`. The index may lag, so a "no" is checked at the source.
    async fn has_task(&self, service: &str, test: impl Fn(&Task) -> bool) -> Result<bool, Refusal> {
        if self.gateway.index.with(self.cluster, |index| index.tasks.get(service).is_some_and(|task| test(task))) {
            return Ok(true);
        }
        let stored = self.gateway.store.task(self.cluster, &cut(service, 256)).await.map_err(trouble)?;
        Ok(stored.is_some_and(|(task, _)| task.service == service && test(&task)))
    }

    pub async fn bundle(&self, call: FetchBundle) -> Result<Chunk, Refusal> {
        let assigns = |task: &Task| task.rendered.as_ref().is_some_and(|rendered| rendered.bundle == call.blob);
        if !self.has_task(&call.service, assigns).await? {
            return Err(Refusal::for_good("that bundle is not assigned to this cluster"));
        }
        self.gateway.store.blob_chunk(&call.blob, call.index).await.map_err(trouble)
    }

    pub async fn reports(&self, call: SendReports) -> Result<(), Refusal> {
        let mut reports = call.reports.into_iter();
        while reports.len() > 0 {
            let _turn = self.gateway.report_turns.take(self.cluster, reports.len()).await?;
            try_join_all(reports.by_ref().take(crate::quota::REPORTS_PER_TURN).map(|report| self.report(report)))
                .await?;
        }
        Ok(())
    }

    /// A report on any revision but the newest changes nothing, unless it shows that a restore has lost that one.
    async fn report(&self, report: Report) -> Result<(), Refusal> {
        let predates_restore = report.revision.epoch < self.gateway.store.epoch();
        let counts =
            |task: &Task| task.revision == report.revision || (predates_restore && task.revision < report.revision);
        if !self.has_task(&report.service, counts).await? {
            return Ok(());
        }
        let message = report.message.as_deref().map(|message| cut(message, MAX_REASON));
        let warnings = report.warnings.iter().take(20).map(|warning| cut(warning, MAX_REASON)).collect();
        let applied = report.applied.map(|applied| Applied { source: cut(&applied.source, MAX_REASON), ..applied });
        let worker = cut(&report.worker, MAX_NAME);
        let mut report = Report { cluster: self.cluster.into(), worker, applied, message, warnings, ..report };
        let subject = subjects::report(self.cluster, &report.service);
        let mut payload = tender_store::encode(&subject, &report).map_err(trouble)?;
        if payload.len() > MAX_REPORT_BYTES {
            report.objects.clear();
            payload = tender_store::encode(&subject, &report).map_err(trouble)?;
        }
        let stored =
            self.gateway.store.bus().store(Stream::Reports, &subject, payload, Expect::Nothing, self.trace, &[]);
        stored.await.map(drop).map_err(trouble)
    }

    pub async fn claim(&self, claim: Claim) -> Result<Option<Claimed>, Refusal> {
        if [&claim.worker, &claim.nonce, &claim.executor].iter().any(|text| text.len() > MAX_NAME) {
            return Err(Refusal::for_good("a name in the claim is too long"));
        }
        let actor = self.actor();
        for id in self.claimable(&claim) {
            let taken = self.gateway.store.update_run(&id, &actor, |run, journal| {
                Ok(run.take(&claim, journal).then(|| (run.attempt, run.trace.clone(), run.prepared.clone())))
            });
            if let Some((attempt, trace, Some(prepared))) = taken.await.map_err(trouble)?? {
                let credentials = self.gateway.runner_credentials(self.cluster, &id).await?;
                return Ok(Some(Claimed { run: id, attempt, credentials, runner: prepared.runner, trace }));
            }
        }
        Ok(None)
    }

    /// The run that this very claim already holds, then those that wait, oldest first.
    fn claimable(&self, claim: &Claim) -> Vec<RunId> {
        let held = |run: &Run| run.claim.as_ref().is_some_and(|held| held.nonce == claim.nonce);
        self.gateway.index.with(self.cluster, |index| {
            let waits = |run: &Run| run.phase == Phase::Pending && !self.gateway.index.is_suspended(run);
            let mut runs: Vec<_> = index.runs.values().filter(|run| waits(run) || held(run)).collect();
            runs.sort_by_key(|run| (!held(run), run.created));
            runs.into_iter().map(|run| run.id.clone()).collect()
        })
    }

    pub async fn supervise(&self, call: Supervise) -> Result<Supervision, Refusal> {
        let state = match call.state {
            RunnerState::Alive => RunnerState::Alive,
            RunnerState::Delayed { reason } => RunnerState::Delayed { reason: cut(&reason, MAX_REASON) },
            RunnerState::CannotStart { reason } => RunnerState::CannotStart { reason: cut(&reason, MAX_REASON) },
            RunnerState::Exited { reason } => RunnerState::Exited { reason: cut(&reason, MAX_REASON) },
        };
        let (id, actor) = (RunId(cut(&call.run.0, MAX_NAME)), self.actor());
        let observed = self.gateway.store.update_run(&id, &actor, |run, journal| {
            if run.cluster() != Some(self.cluster) {
                return Err(Refusal::for_good(format!("there is no run {id}")));
            }
            run.observe_runner(call.attempt, &state, journal);
            let verdict = match run.phase {
                _ if !run.is_held_by(call.attempt) => Supervision::Remove,
                phase if phase.is_at_gate() => Supervision::Idle,
                _ => Supervision::Keep,
            };
            Ok((verdict, run.awaits_runner()))
        });
        let (verdict, starting) = observed.await.map_err(trouble)??;
        // Until the harness speaks, its worker vouches for it: an image may take long to pull.
        if verdict == Supervision::Keep && starting {
            self.gateway.pulse(&Pulse::Runner { run: id, attempt: call.attempt }).await;
        }
        Ok(verdict)
    }
}

pub fn cut(text: &str, limit: usize) -> String {
    text[..text.floor_char_boundary(limit)].into()
}
