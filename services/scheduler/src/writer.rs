//! Storing the core's decisions.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use tender_bus::{Expect, Stream};
use tender_proto::{
    event::{self, Journal},
    expand::Request,
    ids::ResourceKey,
    resource::Resource,
    status::State,
    subjects,
    task::{Action, Task},
    trace::Trace,
};
use tender_store::{Error, Store, Stored, Version};
use tender_telemetry::{Branch, FanOut, Span};

use crate::core::{Decision, GlobalStackWrite, Load, RolloutsWrite, ServiceWrite, StackChange, StackWrite};

const TASKS_IN_FLIGHT: usize = 64;

/// Something that is now stored, for the core to learn before its watch brings it.
pub enum Written {
    Record(String, Stored<State>),
    Task(Box<Task>, u64),
    Resource(Box<Resource>, u64),
    Loaded(Load, Vec<u8>),
}

pub struct Writer<'a> {
    pub store: &'a Store,
    /// The version of each record as the core knows it.
    pub versions: &'a HashMap<String, Version>,
    pub fan_out: &'a FanOut,
    pub written: Vec<Written>,
}

pub async fn expand(store: &Store, fan_out: &FanOut, request: &Request, cause: Option<&Trace>) -> Result<(), Error> {
    let subject = subjects::expand(request.ticket.partition);
    let span = cause.map(|cause| {
        let span = fan_out.send(Branch::Job, cause).on(|| subject.clone());
        span.with_text("tender.resource", || request.ticket.owner.to_string())
    });
    let (payload, trace) = (store.seal(&subject, request)?, span.as_ref().map(Span::trace));
    store.bus().store(Stream::Expansions, &subject, payload, Expect::Nothing, trace, &[]).await?;
    Ok(())
}

impl Writer<'_> {
    pub async fn carry_out(&mut self, decision: &Decision) -> Result<(), Error> {
        match decision {
            Decision::Expand { request, trace } => expand(self.store, self.fan_out, request, trace.as_ref()).await,
            Decision::Service(write) => self.service(write).await,
            Decision::Load(load) => {
                self.written.push(Written::Loaded(load.clone(), self.store.blob(&load.blob).await?));
                Ok(())
            }
            Decision::Stack(write) => self.stack(write).await,
            Decision::GlobalStack(write) => self.global_stack(write).await,
            Decision::Bury { key, generation, .. } => self.bury(key, *generation).await,
        }
    }

    async fn service(&mut self, write: &ServiceWrite) -> Result<(), Error> {
        self.rollouts(write.rollouts.as_ref(), write.lease).await?;
        let subject = subjects::service_status(&write.status.service, &write.status.owner);
        self.record(subject, write.lease, State::Service(Box::new(write.status.clone())), &write.events).await?;
        let (store, fan_out) = (self.store, self.fan_out);
        let puts = write.tasks.iter().map(async |(task, previous)| {
            let span = match task.action {
                Action::Done => Span::unrecorded(write.trace.unsampled()),
                _ => fan_out.send(Branch::Task, &write.trace),
            };
            let span = span.on(|| subjects::service_task(&task.cluster, &task.service));
            let span = span.with_text("tender.cluster", || task.cluster.clone());
            let span = span.with_text("tender.resource", || task.owner.to_string());
            let sequence = span.attempt(store.put_task(task, *previous, span.trace())).await?;
            Ok(Written::Task(Box::new(task.clone()), sequence))
        });
        self.together(puts.collect()).await
    }

    async fn rollouts(&mut self, write: Option<&RolloutsWrite>, lease: u64) -> Result<(), Error> {
        let Some(RolloutsWrite { blobs, record, events }) = write else { return Ok(()) };
        futures::future::try_join_all(blobs.iter().map(|blob| self.store.put_blob(blob))).await?;
        self.record(subjects::rollouts(&record.owner), lease, State::Rollouts(record.clone()), events).await
    }

    async fn global_stack(&mut self, write: &GlobalStackWrite) -> Result<(), Error> {
        self.rollouts(write.rollouts.as_ref(), write.lease).await?;
        let status = State::GlobalStack(Box::new(write.status.clone()));
        self.record(subjects::stack_status(&write.status.owner), write.lease, status, &write.events).await?;
        let (store, versions) = (self.store, self.versions);
        let turns = write.turns.iter().map(async |(run, events)| {
            let (subject, value) = (subjects::run(&run.id), State::Run(Box::new(run.clone())));
            let previous = versions.get(&subject).cloned().unwrap_or_default();
            let version = store.put(&subject, &previous, None, &value, events).await?;
            Ok(Written::Record(subject, Stored { value, version }))
        });
        let given = self.together(turns.collect()).await;
        let stacks = write.stacks.iter().map(async |StackChange { resource, previous, events }| {
            let subject = subjects::resource(&resource.key);
            let stored = store.get::<Resource>(&subject).await?;
            let inherited = stored.as_ref().is_some_and(|stored| stored.value.is_tombstone());
            let mut version = stored.map(|stored| stored.version).unwrap_or_default();
            // A tombstone may have the lease of another GlobalStack's partition.
            (version.sequence, version.lease) = (*previous, if inherited { 0 } else { version.lease });
            let version = store.put(&subject, &version, Some(write.lease), resource, events).await?;
            Ok(Written::Resource(Box::new(resource.clone()), version.sequence))
        });
        self.together(stacks.collect()).await.and(given)
    }

    /// One write that fails stops no other.
    async fn together(&mut self, puts: Vec<impl Future<Output = Result<Written, Error>>>) -> Result<(), Error> {
        let results: Vec<_> = stream::iter(puts).buffer_unordered(TASKS_IN_FLIGHT).collect().await;
        let mut outcome = Ok(());
        for result in results {
            match result {
                Ok(written) => self.written.push(written),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    async fn stack(&mut self, write: &StackWrite) -> Result<(), Error> {
        for blob in &write.blobs {
            self.store.put_blob(blob).await?;
        }
        for (run, events) in &write.runs {
            let (subject, mut run) = (subjects::run(&run.id), Box::new(run.clone()));
            let span = match self.versions.contains_key(&subject) {
                true => Span::unrecorded(run.trace.clone()),
                false => self.fan_out.send(Branch::Run, &run.trace).on(|| subject.clone()),
            };
            let span =
                span.with_text("tender.resource", || run.stack.to_string()).with_text("tender.run", || run.name());
            let cluster = run.mark.as_ref().map(|mark| mark.cluster.as_str()).or(run.cluster());
            let span = span.with_text("tender.cluster", || cluster.unwrap_or_default().into());
            run.trace = span.trace().clone();
            span.attempt(self.record(subject, write.lease, State::Run(run), events)).await?;
        }
        let Some(status) = write.status.clone() else { return Ok(()) };
        self.record(subjects::stack_status(&write.stack), write.lease, State::Stack(status.into()), &write.events).await
    }

    async fn record(
        &mut self,
        subject: String,
        lease: u64,
        value: State,
        events: &[event::Event],
    ) -> Result<(), Error> {
        let previous = self.versions.get(&subject).cloned().unwrap_or_default();
        let version = self.store.put(&subject, &previous, Some(lease), &value, events).await?;
        self.written.push(Written::Record(subject, Stored { value, version }));
        Ok(())
    }

    async fn bury(&self, key: &ResourceKey, generation: u64) -> Result<(), Error> {
        let (subject, journal) =
            (subjects::resource(key), Journal::new("scheduler", jiff::Timestamp::now(), Trace::start()));
        let buried = self.store.update(&subject, journal, |resource: &mut Option<Resource>, journal| {
            if let Some(resource) = resource.as_mut().filter(|resource| resource.generation == generation)
                && let Some(deletion) = resource.deletion.as_mut().filter(|deletion| !deletion.finished)
            {
                deletion.finished = true;
                journal.trace = resource.trace.clone();
                journal.note(key, "deleted", generation, "");
            }
            Ok(())
        });
        buried.await?
    }
}
