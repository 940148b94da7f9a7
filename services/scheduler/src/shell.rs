//! The scheduler's one loop: read what is new, decide, store.
//!
//! Every scheduler reads everything and decides only for the partitions that it holds, so a takeover needs no reload.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::{Duration, Instant},
};

use anyhow::Context;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use jiff::Timestamp;
use tender_bus::{Batch, Entry, Message, Stream, Subscription, Watch, explain};
use tender_health::Health;
use tender_proto::{
    codec,
    ids::{self, Partition},
    status::{Presence, Pulse, State, SyncRequest},
    subjects,
};
use tender_store::{Error, ResourceWatch, Store, Stored, Table, Version, written_at};
use tender_telemetry::{FanOut, metrics};
use tokio::{sync::watch, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Options,
    core::{Core, Decision, Event, Settings},
    gauges::{self, Gauges},
    leases::{self, Positions},
    members::{self, View},
    origins::{self, Origins},
    retention::{self, Pinning},
    unanswered::Unanswered,
    writer::{Writer, Written},
};

const DECISIONS_IN_FLIGHT: usize = 16;
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// Inputs that are ready are taken together, up to this many, so that a burst costs one round of writes.
const INPUTS_PER_ROUND: usize = 1024;
/// The scheduler that holds this partition also runs the audit relay, delivers to subscriptions, and sweeps.
const RELAY_PARTITION: Partition = Partition(0);
/// A question for another's partition is kept this long, in case the partition is changing hands.
const HAND_OVER: Duration = Duration::from_secs(2);

pub async fn run(store: Store, options: Options, health: Health, stop: CancellationToken) -> anyhow::Result<()> {
    let (bus, name) = (store.bus().clone(), ids::unique());
    let (view_sender, view) = watch::channel(None);
    let (relaying_sender, relaying) = watch::channel(None);
    let membership = members::follow(bus.clone(), name.clone(), options.lease_timeout, view_sender);
    let inputs = Inputs::open(&store, view.clone()).await?;
    let members = view.clone();
    health.require(move || members.borrow().is_none().then(|| "listening for the other schedulers".into()));
    health.unready("reading what is stored");
    let settings = Settings {
        options,
        epoch: store.epoch(),
        restored: store.restored(),
        digest_key: store.keys().hashing_key("inputs"),
        blob_key: store.blob_key(),
    };
    let (unanswered, look_at_queue) = Unanswered::new(bus.clone());
    let shell = Shell {
        store: store.clone(),
        name: name.clone(),
        core: Core::new(settings.clone()),
        versions: HashMap::new(),
        read: Positions::default(),
        reports_read: false,
        stored_at_start: None,
        health,
        view,
        taken: BTreeMap::new(),
        syncs: Vec::new(),
        relaying: relaying_sender,
        gauges: Gauges::new(settings.options.offline_after),
        origins: Origins::default(),
        fan_out: FanOut::default(),
        pinning: Pinning::default(),
        unanswered,
    };
    // Membership has a task of its own, so that a long round of deciding is not taken for death.
    let (mut tasks, mut plans) = (JoinSet::new(), JoinSet::new());
    tasks.spawn(membership);
    tasks.spawn(look_at_queue);
    tasks.spawn(crate::subscriptions::serve(store.clone(), relaying.clone()));
    tasks.spawn(gauges::measure_expansions(bus.clone(), relaying.clone()));
    tasks.spawn(retention::serve(store.clone(), settings.options.clone(), relaying.clone()));
    tasks.spawn(relay(store.clone(), relaying));
    plans.spawn(crate::preview::serve(store.clone(), settings, stop.clone()));
    let result = tokio::select! {
        result = shell.run(inputs, &stop) => result,
        Some(ended) = tasks.join_next() => ended?,
        Some(failed @ (Err(_) | Ok(Err(_)))) = plans.join_next() => failed?,
    };
    tasks.shutdown().await;
    members::pulse(&bus, &name, true).await;
    while result.is_ok() && plans.join_next().await.is_some() {}
    bus.flush().await;
    result
}

async fn relay(store: Store, mut relaying: watch::Receiver<Option<u64>>) -> anyhow::Result<()> {
    loop {
        relaying.wait_for(Option::is_some).await?;
        tokio::select! {
            Err(error) = tender_store::relay(&store) => {
                if !error.is_conflict() {
                    tracing::warn!("audit events wait in their records: {}", explain(&error));
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            _ = relaying.changed() => {}
        }
    }
}

/// Everything that can cause work.
enum Input {
    Resources(Vec<Entry>),
    State(Batch),
    Tasks(Batch),
    Reports(Batch),
    Presences(Batch),
    Answer(Message),
    Pulse(Message),
    Sync(Message),
    Reconnected,
    Members,
}

struct Inputs {
    resources: ResourceWatch,
    state: Watch,
    tasks: Watch,
    reports: Watch,
    presences: Watch,
    answers: Subscription,
    pulses: Subscription,
    syncs: Subscription,
    reconnections: watch::Receiver<u64>,
    view: watch::Receiver<View>,
}

impl Inputs {
    async fn open(store: &Store, view: watch::Receiver<View>) -> Result<Self, Error> {
        let bus = store.bus();
        let watch = |stream: Stream| bus.watch(stream, stream.subjects(), 0);
        Ok(Self {
            resources: store.watch_resources(),
            state: watch(Stream::State),
            tasks: watch(Stream::Tasks),
            reports: watch(Stream::Reports),
            presences: watch(Stream::Presence),
            answers: bus.subscribe(subjects::RESULTS).await?,
            pulses: bus.subscribe(subjects::PULSES).await?,
            syncs: bus.subscribe(subjects::SYNCS).await?,
            reconnections: bus.reconnections(),
            view,
        })
    }

    async fn next(&mut self) -> Input {
        tokio::select! {
            entries = self.resources.next() => Input::Resources(entries),
            batch = self.state.next() => Input::State(batch),
            batch = self.tasks.next() => Input::Tasks(batch),
            batch = self.reports.next() => Input::Reports(batch),
            batch = self.presences.next() => Input::Presences(batch),
            Some(message) = self.answers.next() => Input::Answer(message),
            Some(message) = self.pulses.next() => Input::Pulse(message),
            Some(message) = self.syncs.next() => Input::Sync(message),
            Ok(()) = self.reconnections.changed() => Input::Reconnected,
            Ok(()) = self.view.changed() => Input::Members,
        }
    }
}

struct Shell {
    store: Store,
    name: String,
    core: Core,
    versions: HashMap<String, Version>,
    read: Positions,
    reports_read: bool,
    /// It is ready once it has read this far.
    stored_at_start: Option<Positions>,
    health: Health,
    view: watch::Receiver<View>,
    /// Leases that are ours, but not used until we have read all that their last holder can have written.
    taken: BTreeMap<Partition, (u64, Positions)>,
    syncs: Vec<(SyncRequest, String, Instant)>,
    /// The epoch of our lease on [`RELAY_PARTITION`].
    relaying: watch::Sender<Option<u64>>,
    gauges: Gauges,
    origins: Origins,
    fan_out: FanOut,
    pinning: Pinning,
    unanswered: Unanswered,
}

impl Shell {
    /// It stops only between rounds, so that what it has decided is stored.
    async fn run(mut self, mut inputs: Inputs, stop: &CancellationToken) -> anyhow::Result<()> {
        loop {
            let due =
                self.core.next_due().map(|due| due.duration_since(Timestamp::now()).try_into().unwrap_or_default());
            let first = tokio::time::timeout(due.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP), inputs.next());
            let Some(first) = stop.run_until_cancelled(first).await else { return Ok(()) };
            let ready = std::iter::from_fn(|| inputs.next().now_or_never()).take(INPUTS_PER_ROUND);
            let (began, mut taken) = (Instant::now(), 0);
            for input in first.ok().into_iter().chain(ready) {
                taken += 1;
                self.take_in(input)
                    .context("the scheduler stops, since it must not decide on part of what is stored")?;
            }
            if taken < INPUTS_PER_ROUND {
                self.ask_again_for_lost_jobs(began);
            }
            if let Err(error) = self.manage_leases().await {
                tracing::warn!("cannot take partitions: {}", explain(&error));
                tokio::time::sleep(LONGEST_SLEEP).await;
            }
            self.decide().await;
            self.pinning.renew_if_due(&self.store, &self.core).await;
            self.tell_readiness().await;
            self.gauges.measure_if_due(&self.core, self.core.holds(RELAY_PARTITION).is_some());
        }
    }

    fn ask_again_for_lost_jobs(&mut self, read_at: Instant) {
        for decision in self.unanswered.take_lost(read_at) {
            tracing::warn!("NATS has lost a job for the expanders, or its answer; asking again");
            self.core.failed(&decision, Timestamp::now());
        }
    }

    async fn tell_readiness(&mut self) {
        if self.stored_at_start.is_none() {
            self.stored_at_start = Positions::at_end(&self.store).await.ok();
        }
        if self.reports_read && self.stored_at_start.is_some_and(|end| self.read.reaches(&end)) {
            self.health.ready();
        }
    }

    fn observe(&mut self, event: Event) {
        self.core.observe(event, Timestamp::now());
    }

    fn take_in(&mut self, input: Input) -> Result<(), Error> {
        match input {
            Input::Resources(entries) => {
                for entry in entries {
                    let resource = Box::new(self.store.open_record(&entry)?.value);
                    self.observe(Event::Resource { resource, sequence: written_at(&entry) });
                    self.read.resources = entry.sequence;
                }
            }
            Input::State(batch) => {
                for entry in batch.entries {
                    self.read.state = entry.sequence;
                    if self.versions.get(&entry.subject).is_none_or(|known| known.sequence < written_at(&entry)) {
                        let stored = self.store.open_record(&entry)?;
                        if let (State::Controls(controls), Some(request)) = (&stored.value, entry.trace()) {
                            origins::trace_controls(&mut self.core, controls, &request);
                        }
                        self.observe_record(entry.subject, stored);
                    }
                }
            }
            Input::Tasks(batch) => {
                for entry in batch.entries {
                    let task = tender_store::decode(&entry.subject, &entry.payload)?;
                    self.observe(Event::Task { task, sequence: entry.sequence });
                    self.read.tasks = entry.sequence;
                }
            }
            Input::Reports(batch) => {
                self.reports_read |= batch.caught_up;
                for report in batch.entries.iter().filter_map(|entry| codec::decode(&entry.payload).ok()) {
                    self.observe(Event::Report(report));
                }
            }
            Input::Presences(batch) => {
                let presences = batch.entries.iter().filter_map(|entry| codec::decode::<Presence>(&entry.payload).ok());
                for presence in presences.filter(|presence| presence.problem.is_none()) {
                    self.gauges.observe_presence(&presence);
                    self.observe(Event::Heard(presence.cluster));
                }
            }
            Input::Answer(message) => match self.store.unseal::<Box<_>>(&message.subject, &message.payload) {
                Ok(answer) => {
                    self.unanswered.answered(&answer);
                    self.origins.observe_answer(&mut self.core, answer, message.trace);
                }
                Err(error) => tracing::warn!("dropping an expander's answer: {}", explain(&error)),
            },
            Input::Pulse(message) => match codec::decode(&message.payload) {
                Ok(Pulse::Pushed { urls }) => self.observe(Event::Pushed(urls)),
                Ok(Pulse::Gateway) => self.observe(Event::GatewayPulse),
                Ok(Pulse::Runner { run, attempt }) => self.observe(Event::RunnerPulse { run, attempt }),
                Ok(Pulse::Scheduler { .. }) | Err(_) => {}
            },
            Input::Sync(message) => {
                let asked = codec::decode(&message.payload).ok().zip(message.reply);
                self.syncs.extend(asked.map(|(request, reply)| (request, reply, Instant::now())));
            }
            Input::Reconnected => {
                self.unanswered.clear();
                self.observe(Event::Reconnected);
            }
            Input::Members => {}
        }
        Ok(())
    }

    fn observe_record(&mut self, subject: String, Stored { value, version }: Stored<State>) {
        if value.is_vacant() {
            return drop(self.versions.remove(&subject));
        }
        let sequence = version.sequence;
        let is_new = self.versions.insert(subject, version).is_none();
        match value {
            State::Cluster(facts) => self.observe(Event::Facts { facts, sequence }),
            State::Service(status) => self.observe(Event::ServiceStatus(status)),
            State::Stack(status) => self.observe(Event::StackStatus(status)),
            State::GlobalStack(status) => self.observe(Event::GlobalStackStatus(status)),
            State::Run(run) => {
                self.gauges.observe_run(&run, is_new, &self.core);
                self.observe(Event::Run(run));
            }
            State::Terraform(state) => self.observe(Event::Terraform(state)),
            State::Outputs(outputs) => self.observe(Event::Outputs { outputs, sequence }),
            State::Rollouts(record) => self.observe(Event::Rollouts(record)),
            State::Controls(controls) => self.observe(Event::Controls(controls)),
            State::Lease(lease) if self.lease(lease.partition).is_some_and(|ours| ours < lease.epoch) => {
                self.release(lease.partition);
            }
            _ => {}
        }
    }

    fn lease(&self, partition: Partition) -> Option<u64> {
        self.core.holds(partition).or(self.taken.get(&partition).map(|(epoch, _)| *epoch))
    }

    fn release(&mut self, partition: Partition) {
        tracing::debug!("leaving partition {}", partition.0);
        self.taken.remove(&partition);
        self.observe(Event::Lease { partition, epoch: None });
    }

    /// A partition that is another's by right is kept until that scheduler takes it.
    async fn manage_leases(&mut self) -> Result<(), Error> {
        let view = self.view.borrow().clone();
        let mut epochs = Vec::new();
        for partition in Partition::all() {
            match (&view, self.lease(partition)) {
                (None, Some(_)) => self.release(partition),
                (Some(members), None) if leases::rightful_holder(partition, members) == Some(&self.name) => {
                    epochs.push((partition, leases::take(&self.store, partition, &self.name).await?));
                }
                _ => {}
            }
        }
        if !epochs.is_empty() {
            tracing::info!("taking {} partitions", epochs.len());
            let end = Positions::at_end(&self.store).await?;
            self.taken.extend(epochs.into_iter().map(|(partition, epoch)| (partition, (epoch, end))));
        }
        let usable = self.taken.extract_if(.., |_, (_, end)| self.reports_read && self.read.reaches(end));
        for (partition, (epoch, _)) in usable.collect::<Vec<_>>() {
            self.observe(Event::Lease { partition, epoch: Some(epoch) });
        }
        let holds = self.core.holds(RELAY_PARTITION);
        self.relaying.send_if_modified(|relaying| std::mem::replace(relaying, holds) != holds);
        Ok(())
    }

    async fn decide(&mut self) {
        let is_ours = |request: &SyncRequest| self.core.holds(request.partition).is_some();
        let is_read =
            |request: &SyncRequest| request.resources <= self.read.resources && request.state <= self.read.state;
        self.syncs.retain(|(request, _, since)| is_ours(request) || since.elapsed() < HAND_OVER);
        let mut answerable: Vec<_> =
            self.syncs.extract_if(.., |(request, ..)| is_ours(request) && is_read(request)).collect();
        for key in answerable.iter_mut().filter_map(|(request, ..)| request.refresh.take()) {
            self.observe(Event::Refresh(key));
        }
        if !answerable.is_empty() {
            self.core.flush_statuses();
        }
        let (began, decisions) = (Instant::now(), self.core.decide(Timestamp::now()));
        let is_idle = decisions.is_empty();
        let stored = self.store_all(decisions).await;
        if !is_idle {
            metrics::ROUND_TIME.observe([], began.elapsed());
        }
        if stored {
            for (request, reply, _) in answerable {
                let explanation = request.explain.map(|(owner, cluster)| self.core.explain(&owner, &cluster));
                let review = || codec::encode(&self.core.review(&request.review?)).ok();
                let answer: Bytes =
                    explanation.and_then(|it| codec::encode(&it).ok()).or_else(review).unwrap_or_default();
                let _ = self.store.bus().publish(&reply, answer, None).await;
            }
        } else {
            self.syncs.extend(answerable);
        }
    }

    /// Whether we have read the newest resources, and the newest of the outputs that the removals rest on.
    async fn is_up_to_date(&self, decisions: &[Decision]) -> Result<bool, Error> {
        let bus = self.store.bus();
        let stacks: BTreeSet<_> = decisions.iter().flat_map(|decision| self.core.outputs_behind(decision)).collect();
        for subject in stacks.iter().map(subjects::outputs) {
            let newest = bus.last(Stream::State, &subject).await?.map(|entry| written_at(&entry));
            if newest > self.versions.get(&subject).map(|known| known.sequence) {
                return Ok(false);
            }
        }
        Ok(bus.last_sequence(Stream::Resources).await? == self.read.resources)
    }

    /// Whether every decision was stored.
    async fn store_all(&mut self, mut decisions: Vec<Decision>) -> bool {
        let mut failed = Vec::new();
        if decisions.iter().any(Decision::removes) && !self.is_up_to_date(&decisions).await.unwrap_or(false) {
            failed.extend(decisions.extract_if(.., |decision| decision.removes()));
        }
        let (store, versions, fan_out) = (&self.store, &self.versions, &self.fan_out);
        let writes = decisions.into_iter().map(async |decision| {
            let mut writer = Writer { store, versions, fan_out, written: Vec::new() };
            (writer.carry_out(&decision).await, writer.written, decision)
        });
        let outcomes: Vec<_> =
            stream::iter(writes.collect::<Vec<_>>()).buffer_unordered(DECISIONS_IN_FLIGHT).collect().await;
        for (outcome, written, decision) in outcomes {
            for written in written {
                match written {
                    Written::Record(subject, stored) => self.observe_record(subject, stored),
                    Written::Task(task, sequence) => self.observe(Event::Task { task, sequence }),
                    Written::Resource(resource, sequence) => self.observe(Event::Resource { resource, sequence }),
                    Written::Loaded(load, content) => self.observe(Event::Loaded { load, content }),
                }
            }
            let Err(error) = outcome else {
                self.unanswered.stored(decision);
                continue;
            };
            match &error {
                Error::Fenced { .. } => self.release(decision.partition()),
                _ if error.is_conflict() => tracing::debug!("{error}"),
                _ => tracing::warn!("{}; trying again", explain(&error)),
            }
            failed.push(decision);
        }
        failed.iter().for_each(|decision| self.core.failed(decision, Timestamp::now()));
        failed.is_empty()
    }
}
