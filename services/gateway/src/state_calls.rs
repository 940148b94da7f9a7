//! What a harness may ask about plans, parked folders, managed state and outputs.

use bytes::Bytes;
use jiff::Timestamp;
use tender_proto::{
    artifact::Artifact,
    event::Journal,
    rpc::{
        FetchPiece, LockState, MAX_PARKED_BYTES, Park, PutPiece, ReadState, Refusal, SavePlan, UnlockState, WriteState,
    },
    run::{Purpose, Run, RunnerId},
    status::State,
    subjects,
    task::CHUNK_BYTES,
    terraform::{ManagedState, Outputs, StackOutputs, StateLock, Writer},
};

use crate::{runner_calls::Runner, trouble, worker_calls::cut};

const MAX_OUTPUTS_BYTES: usize = 3 << 20;

impl Runner<'_> {
    pub async fn put_piece(&self, call: PutPiece) -> Result<(), Refusal> {
        let run = self.admit(&call.runner).await?;
        if call.zstd.len() > 2 * CHUNK_BYTES || !self.gateway.index.charge(self.cluster, self.run, call.zstd.len()) {
            return Err(Refusal::for_good(format!("run {} has stored more than one run may", run.name())));
        }
        self.gateway.store.put_piece(&run.stack, call.zstd).await.map_err(trouble)
    }

    pub async fn piece(&self, call: FetchPiece) -> Result<Bytes, Refusal> {
        let run = self.admit(&call.runner).await?;
        self.gateway.store.compressed_piece(&run.stack, &call.hash).await.map_err(trouble)
    }

    async fn check(&self, run: &Run, what: &str, artifact: &Artifact) -> Result<(), Refusal> {
        let limit = self.gateway.options.max_state_bytes;
        if !artifact.fits(limit) {
            return Err(Refusal::for_good(format!("the {what} is over the limit max_state_bytes, {limit} bytes")));
        }
        self.gateway.store.check_artifact(&run.stack, artifact).await.map_err(trouble)
    }

    pub async fn save_plan(&self, SavePlan { runner, plan }: SavePlan) -> Result<(), Refusal> {
        let run = self.admit(&runner).await?;
        tokio::try_join!(self.check(&run, "plan", &plan.file), self.check(&run, "plan's diff", &plan.diff))?;
        self.update(|run, journal| run.save_plan(&runner, &plan, journal)).await
    }

    pub async fn park(&self, Park { runner, folders }: Park) -> Result<bool, Refusal> {
        if !folders.fits(MAX_PARKED_BYTES) {
            return Err(Refusal::for_good("the runner's folders are too large to keep"));
        }
        self.update(|run, journal| run.park(&runner, &folders, journal)).await
    }

    /// The run, if it may use the stack's state so.
    async fn state_user(&self, runner: &RunnerId, writes: bool) -> Result<Run, Refusal> {
        let run = self.admit(runner).await?;
        if !run.prepared.as_ref().is_some_and(|prepared| prepared.manages_state) {
            Err(Refusal::for_good(format!("{} does not have `manageState`", run.stack)))
        } else if writes && run.is_plan_only() {
            Err(Refusal::for_good(format!("run {} is plan-only, so the state is read-only", run.name())))
        } else {
            Ok(run)
        }
    }

    async fn update_state<R>(
        &self,
        run: &Run,
        change: impl FnMut(&mut ManagedState, &mut Journal) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        self.gateway.store.update_managed_state(&run.stack, self.journal(run), change).await.map_err(trouble)?
    }

    fn journal(&self, run: &Run) -> Journal {
        Journal::new(self.actor(), Timestamp::now(), run.trace.clone())
    }

    pub async fn read_state(&self, call: ReadState) -> Result<Option<Artifact>, Refusal> {
        let run = self.state_user(&call.runner, false).await?;
        self.update_state(&run, |state, _| Ok(state.current().map(|version| version.content.clone()))).await
    }

    pub async fn lock_state(&self, call: LockState) -> Result<Option<StateLock>, Refusal> {
        let run = self.state_user(&call.runner, true).await?;
        let lock =
            StateLock { id: cut(&call.id, 128), run: run.id.clone(), run_name: run.name(), created: Timestamp::now() };
        self.update_state(&run, |state, journal| Ok(state.take_lock(&lock, journal))).await
    }

    pub async fn unlock_state(&self, call: UnlockState) -> Result<(), Refusal> {
        let run = self.state_user(&call.runner, true).await?;
        self.update_state(&run, |state, journal| {
            state.release_lock(&run.id, journal);
            Ok(())
        })
        .await
    }

    /// The run is admitted after the state is read, and the write replaces exactly what was read. So a write that was
    /// held up while its run was lost and its lock released cannot land.
    pub async fn write_state(&self, WriteState { runner, content, mut summary }: WriteState) -> Result<(), Refusal> {
        let (store, run) = (&self.gateway.store, self.state_user(&runner, true).await?);
        self.check(&run, "state", &content).await?;
        summary.lineage = cut(&summary.lineage, 128);
        loop {
            let (mut state, version) = store.managed_state(&run.stack).await.map_err(trouble)?;
            let mut journal = self.journal(&self.admit(&runner).await?);
            state.write(&content, &summary, Writer::Run(&run), &mut journal)?;
            if journal.events.is_empty() {
                return Ok(());
            }
            let (subject, state) = (subjects::managed_state(&run.stack), State::Terraform(Box::new(state)));
            match store.put(&subject, &version, None, &state, &journal.events).await {
                Err(error) if error.is_conflict() => {}
                stored => return stored.map(drop).map_err(trouble),
            }
        }
    }

    /// Stored before the run ends, so that whoever sees it succeed finds its outputs.
    pub async fn store_outputs(&self, runner: &RunnerId, outputs: Outputs) -> Result<(), Refusal> {
        let entitled =
            |run: &Run| run.purpose == Purpose::Converge && run.steps.iter().all(|step| step.state.is_passed());
        let run = self.update(|run, _| Ok((run.admit(runner).is_ok() && entitled(run)).then(|| run.clone()))).await?;
        let Some(run) = run else { return Ok(()) };
        let subject = subjects::outputs(&run.stack);
        if tender_store::encode(&subject, &outputs).map_err(trouble)?.len() > MAX_OUTPUTS_BYTES {
            return Err(Refusal::for_good("the outputs are over the limit of 3 MiB"));
        }
        let new = StackOutputs { stack: run.stack.clone(), stack_uid: run.stack_uid.clone(), run: run.number, outputs };
        let updated = self.gateway.store.update(&subject, self.journal(&run), |state, journal| {
            let stands = |old: &StackOutputs| {
                old.stack_uid == new.stack_uid && (old.run >= new.run || old.outputs == new.outputs)
            };
            if !matches!(state, Some(State::Outputs(old)) if stands(old)) {
                let count = new.outputs.plain.len() + new.outputs.secret.len();
                journal.note(&run.stack, "outputs-changed", run.number, format!("{count} outputs"));
                *state = Some(State::Outputs(Box::new(new.clone())));
            }
            Ok(())
        });
        updated.await.map_err(trouble)?
    }
}
