//! A store with compare-and-set, a clock, and a network that can be unreliable.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;
use tender_proto::{
    event,
    expand::Request,
    ids::{BlobId, Partition, ResourceKey},
    resource::Resource,
    status::State,
    subjects,
    task::{Report, Task},
};

use crate::{
    Options,
    core::{Core, Decision, Event, RolloutsWrite, Settings, after},
};

const BLOB_KEY: [u8; 32] = [2; 32];
/// Timers that are this near are part of settling. Polls are not.
const SHORT_WAIT: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub enum Mail {
    Event(Event),
    Record(String, State, u64),
    Request(Box<Request>),
}

/// What the scheduler has caused: each render and task is given as `cluster/service`.
#[derive(Debug, Default, PartialEq)]
pub struct Effects {
    pub renders: Vec<String>,
    pub tasks: Vec<String>,
}

pub struct World {
    pub core: Core,
    pub now: Timestamp,
    /// It counts from the next restart.
    pub restored: Option<Timestamp>,
    /// While set, mail is reordered, repeated and delayed, answers get lost, and writes fail.
    pub chaos: Option<fastrand::Rng>,
    /// Makes one write fail, after this many more have been stored.
    pub fail_after: Option<usize>,
    pub workers_up: bool,
    /// By URL, or `URL#REF` for a ref other than `main`, the newest commit. A repository that is not here cannot be reached.
    pub commits: BTreeMap<String, String>,
    pub effects: Effects,
    pub mail: Vec<Mail>,
    pub lease: u64,
    pub resources: BTreeMap<ResourceKey, (Resource, u64)>,
    pub records: BTreeMap<String, (State, u64)>,
    /// By cluster, then service.
    pub tasks: BTreeMap<(String, String), (Task, u64)>,
    pub reports: BTreeMap<(String, String), Report>,
    pub blobs: BTreeMap<BlobId, Bytes>,
    /// Those that were stored with a status.
    pub events: Vec<event::Event>,
    /// The sequence of each record as the scheduler knows it.
    known: BTreeMap<String, u64>,
    sequence: u64,
}

fn new_core(restored: Option<Timestamp>) -> Core {
    let epoch = 7 + u64::from(restored.is_some());
    Core::new(Settings { options: Options::default(), epoch, restored, digest_key: [1; 32], blob_key: BLOB_KEY })
}

impl World {
    pub fn new() -> Self {
        let mut world = Self {
            core: new_core(None),
            restored: None,
            now: Timestamp::UNIX_EPOCH,
            chaos: None,
            fail_after: None,
            workers_up: true,
            commits: BTreeMap::new(),
            effects: Effects::default(),
            mail: Vec::new(),
            lease: 0,
            resources: BTreeMap::new(),
            records: BTreeMap::new(),
            tasks: BTreeMap::new(),
            reports: BTreeMap::new(),
            blobs: BTreeMap::new(),
            events: Vec::new(),
            known: BTreeMap::new(),
            sequence: 0,
        };
        world.restart();
        world
    }

    /// A new scheduler reads all that is stored, then takes every partition. Old mail still arrives.
    pub fn restart(&mut self) {
        (self.core, self.known, self.lease) = (new_core(self.restored), BTreeMap::new(), self.lease + 1);
        let resources = self.resources.values().cloned();
        let events = (resources.map(|(resource, sequence)| Event::Resource { resource: resource.into(), sequence }))
            .chain(self.tasks.values().cloned().map(|(task, sequence)| Event::Task { task: task.into(), sequence }))
            .chain(self.reports.values().map(|report| Event::Report(report.clone().into())));
        let records = self.records.clone().into_iter().map(|(subject, (state, at))| Mail::Record(subject, state, at));
        let mut stored: Vec<_> = events.map(Mail::Event).chain(records).collect();
        self.chaos.iter_mut().for_each(|rng| rng.shuffle(&mut stored));
        stored.into_iter().for_each(|mail| self.deliver(mail));
        Partition::all().for_each(|partition| self.observe(Event::Lease { partition, epoch: Some(self.lease) }));
    }

    pub fn observe(&mut self, event: Event) {
        self.core.observe(event, self.now);
    }

    pub fn chance(&mut self, percent: u8) -> bool {
        self.chaos.as_mut().is_some_and(|rng| rng.u8(..100) < percent)
    }

    /// One round of the scheduler's loop. Says whether anything is still under way.
    pub fn step(&mut self) -> bool {
        let mut arrived = std::mem::take(&mut self.mail);
        self.chaos.iter_mut().for_each(|rng| rng.shuffle(&mut arrived));
        for mail in arrived {
            let delayed = self.chance(40);
            if delayed || self.chance(20) {
                self.mail.push(mail.clone());
            }
            if !delayed {
                self.deliver(mail);
            }
        }
        let decisions = self.core.decide(self.now);
        for decision in &decisions {
            if self.carry_out(decision).is_none() {
                self.core.failed(decision, self.now);
            }
        }
        !decisions.is_empty() || !self.mail.is_empty()
    }

    pub fn settle(&mut self) {
        for _ in 0..1000 {
            if !self.step() {
                let Some(due) = self.core.next_due().filter(|due| *due <= after(self.now, SHORT_WAIT)) else { return };
                self.now = self.now.max(due);
            }
        }
        panic!("the scheduler never comes to rest");
    }

    pub fn pass(&mut self, seconds: u64) {
        self.now = after(self.now, Duration::from_secs(seconds));
        self.settle();
    }

    /// Settles, and gives what `change` alone caused.
    pub fn effects_of(&mut self, change: impl FnOnce(&mut Self)) -> Effects {
        self.settle();
        self.effects = Effects::default();
        change(self);
        self.settle();
        std::mem::take(&mut self.effects)
    }

    pub fn next_sequence(&mut self) -> u64 {
        self.sequence += 1;
        self.sequence
    }

    pub fn put_resource(&mut self, resource: Resource) {
        let sequence = self.next_sequence();
        self.resources.insert(resource.key.clone(), (resource.clone(), sequence));
        self.mail.push(Mail::Event(Event::Resource { resource: resource.into(), sequence }));
    }

    pub fn put_record(&mut self, subject: String, state: State) -> Mail {
        let sequence = self.next_sequence();
        self.records.insert(subject.clone(), (state.clone(), sequence));
        let mail = Mail::Record(subject, state, sequence);
        self.mail.push(mail.clone());
        mail
    }

    pub fn deliver(&mut self, mail: Mail) {
        match mail {
            Mail::Event(event) => self.observe(event),
            Mail::Request(request) => self.expand(*request),
            Mail::Record(subject, _, sequence) if self.known.get(&subject) >= Some(&sequence) => {}
            Mail::Record(subject, state, sequence) => {
                self.known.insert(subject, sequence);
                match state {
                    State::Cluster(facts) => self.observe(Event::Facts { facts, sequence }),
                    State::Service(status) => self.observe(Event::ServiceStatus(status)),
                    State::Stack(status) => self.observe(Event::StackStatus(status)),
                    State::GlobalStack(status) => self.observe(Event::GlobalStackStatus(status)),
                    State::Run(run) => self.observe(Event::Run(run)),
                    State::Terraform(state) => self.observe(Event::Terraform(state)),
                    State::Outputs(outputs) => self.observe(Event::Outputs { outputs, sequence }),
                    State::Rollouts(record) => self.observe(Event::Rollouts(record)),
                    State::Controls(controls) => self.observe(Event::Controls(controls)),
                    _ => {}
                }
            }
        }
    }

    /// As the real writer does it. Absent if any part failed.
    fn carry_out(&mut self, decision: &Decision) -> Option<()> {
        match decision {
            Decision::Expand { request, .. } => {
                self.attempt()?;
                self.mail.push(Mail::Request(request.clone().into()));
            }
            Decision::Load(load) => {
                self.attempt()?;
                self.observe(Event::Loaded { load: load.clone(), content: self.blobs[&load.blob].to_vec() });
            }
            Decision::Service(write) => {
                if let Some(RolloutsWrite { blobs, record, .. }) = &write.rollouts {
                    self.blobs.extend(blobs.iter().map(|blob| (BlobId::of(&BLOB_KEY, blob), blob.clone())));
                    self.swap_record(subjects::rollouts(&record.owner), State::Rollouts(record.clone()))?;
                }
                let subject = subjects::service_status(&write.status.service, &write.status.owner);
                self.swap_record(subject, State::Service(write.status.clone().into()))?;
                self.events.extend(write.events.clone());
                let failures = write.tasks.iter().filter(|(task, previous)| self.swap_task(task, *previous).is_none());
                (failures.count() == 0).then_some(())?;
            }
            Decision::Stack(write) => {
                self.blobs.extend(write.blobs.iter().map(|blob| (BlobId::of(&BLOB_KEY, blob), blob.clone())));
                for (run, _) in &write.runs {
                    self.swap_record(subjects::run(&run.id), State::Run(run.clone().into()))?;
                    self.check_one_run_at_a_time(&run.stack);
                }
                if let Some(status) = write.status.clone() {
                    self.swap_record(subjects::stack_status(&write.stack), State::Stack(status.into()))?;
                    self.events.extend(write.events.clone());
                }
            }
            Decision::GlobalStack(write) => {
                if let Some(RolloutsWrite { record, .. }) = &write.rollouts {
                    self.swap_record(subjects::rollouts(&record.owner), State::Rollouts(record.clone()))?;
                }
                let subject = subjects::stack_status(&write.status.owner);
                self.swap_record(subject, State::GlobalStack(write.status.clone().into()))?;
                self.events.extend(write.events.clone());
                let turns = write.turns.iter().map(|(run, _)| (subjects::run(&run.id), State::Run(run.clone().into())));
                let mut outcomes: Vec<_> = turns.map(|(subject, run)| self.swap_record(subject, run)).collect();
                outcomes
                    .extend(write.stacks.iter().map(|change| self.swap_resource(&change.resource, change.previous)));
                outcomes.into_iter().collect::<Option<()>>()?;
            }
            Decision::Bury { key, generation, .. } => {
                self.attempt()?;
                let mut resource = self.resources[key].0.clone();
                if resource.generation == *generation && !resource.is_tombstone() {
                    resource.deletion.as_mut().expect("only what is being deleted is buried").finished = true;
                    self.put_resource(resource);
                }
            }
        }
        Some(())
    }

    fn attempt(&mut self) -> Option<()> {
        let planned = self.fail_after == Some(0);
        self.fail_after = self.fail_after.and_then(|left| left.checked_sub(1));
        (!planned && !self.chance(10)).then_some(())
    }

    /// A write whose acknowledgement is lost has failed for its writer, though it is stored.
    fn acknowledge(&mut self, written: Mail) -> Option<()> {
        (!self.chance(10)).then(|| self.deliver(written))
    }

    fn swap_record(&mut self, subject: String, state: State) -> Option<()> {
        self.attempt()?;
        (self.records.get(&subject).map(|(_, sequence)| sequence) == self.known.get(&subject)).then_some(())?;
        let written = self.put_record(subject, state);
        self.acknowledge(written)
    }

    fn swap_resource(&mut self, resource: &Resource, previous: u64) -> Option<()> {
        self.attempt()?;
        (self.resources.get(&resource.key).map_or(0, |(_, sequence)| *sequence) == previous).then_some(())?;
        self.put_resource(resource.clone());
        self.acknowledge(self.mail.last()?.clone())
    }

    fn swap_task(&mut self, task: &Task, previous: u64) -> Option<()> {
        self.attempt()?;
        let place = (task.cluster.clone(), task.service.clone());
        let old = self.tasks.get(&place);
        (old.map_or(0, |(_, sequence)| *sequence) == previous).then_some(())?;
        if let Some((old, _)) = old {
            let order =
                |task: &Task| (task.action, task.held, task.rendered.as_ref().map(|rendered| rendered.bundle.clone()));
            let repeats = task.revision == old.revision && order(task) == order(old);
            assert!(task.revision > old.revision || repeats, "{task:?} does not outrank {old:?}");
        }
        let sequence = self.next_sequence();
        self.tasks.insert(place, (task.clone(), sequence));
        self.effects.tasks.push(format!("{}/{}", task.cluster, task.service));
        let written = Mail::Event(Event::Task { task: task.clone().into(), sequence });
        self.mail.push(written.clone());
        self.work_on(task);
        self.acknowledge(written)
    }
}
