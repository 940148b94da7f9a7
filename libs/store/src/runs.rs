//! Changing one run, or one stack's managed state.

use tender_bus::Stream;
use tender_proto::{
    event::Journal,
    ids::{ResourceKey, RunId},
    rpc::Refusal,
    run::Run,
    status::State,
    subjects,
    terraform::ManagedState,
    trace::Trace,
};

use crate::{Error, Store, Stored, Version};

impl Store {
    pub async fn managed_state(&self, stack: &ResourceKey) -> Result<(ManagedState, Version), Error> {
        let subject = subjects::managed_state(stack);
        match self.get(&subject).await?.map(|stored| (stored.value, stored.version)) {
            Some((State::Terraform(state), version)) => Ok((*state, version)),
            Some(_) => Err(Error::Missing { subject }),
            None => Ok((ManagedState::empty(stack.clone()), Version::default())),
        }
    }

    /// Applies one change by compare-and-set. It is stored only if it has an event, as every real change does.
    pub async fn update_managed_state<R>(
        &self,
        stack: &ResourceKey,
        journal: Journal,
        mut change: impl FnMut(&mut ManagedState, &mut Journal) -> Result<R, Refusal>,
    ) -> Result<Result<R, Refusal>, Error> {
        loop {
            let ((mut state, version), mut journal) = (self.managed_state(stack).await?, journal.clone());
            let result = change(&mut state, &mut journal);
            if result.is_err() || journal.events.is_empty() {
                return Ok(result);
            }
            let state = State::Terraform(Box::new(state));
            match self.put(&subjects::managed_state(stack), &version, None, &state, &journal.events).await {
                Err(error) if error.is_conflict() => {}
                stored => return stored.map(|_| result),
            }
        }
    }

    /// Removes the log of a run that has ended, and all of its record but the count of its events.
    ///
    /// The subject keeps that stub. It stops the number from being used again, and lets `verify` tell expiry from
    /// tampering. And when a subject's last message is removed, NATS 2.10 brings an earlier one back after a crash,
    /// which here could be a run that waits to be claimed.
    pub async fn expire_run(&self, id: &RunId) -> Result<(), Error> {
        let subject = subjects::run(id);
        let Some(Stored { value: State::Run(run), mut version }) = self.get(&subject).await? else { return Ok(()) };
        if !run.phase.is_final() {
            return Ok(());
        }
        // The log goes first, since nothing else would lead to it.
        if let Some(cluster) = run.cluster() {
            self.remove_log(cluster, id).await?;
        }
        if self.is_relayed(Stream::State, version.sequence).await? {
            version.outbox.clear();
        }
        let mut journal = Journal::new("scheduler", jiff::Timestamp::now(), run.trace.clone());
        run.note(&mut journal, "expired", "");
        self.put(&subject, &version, None, &State::Remarks(journal.now), &journal.events).await.map(drop)
    }

    /// Applies one transition by compare-and-set, as `actor` and within the run's own trace.
    pub async fn update_run<R>(
        &self,
        id: &RunId,
        actor: &str,
        mut transition: impl FnMut(&mut Run, &mut Journal) -> Result<R, Refusal>,
    ) -> Result<Result<R, Refusal>, Error> {
        let journal = Journal::new(actor, jiff::Timestamp::now(), Trace::start());
        self.update(&subjects::run(id), journal, |state, journal| match state {
            Some(State::Run(run)) => {
                journal.trace = run.trace.clone();
                tender_telemetry::link_to(&run.trace);
                transition(run, journal)
            }
            _ => Err(Refusal::for_good(format!("there is no run {id}"))),
        })
        .await
    }
}
