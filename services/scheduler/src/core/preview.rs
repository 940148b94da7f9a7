//! A plan: a scratch [`Core`] that decides on edited resources, and whose tasks are never stored.
//!
//! It knows no policy, guard, brake or dependency. Those say when a change goes out, and become notes.

mod branch;
mod notes;
mod scope;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tender_proto::{
    expand::{Answer, Job, Outcome, Request},
    ids::{Digest, Partition, ResourceKey},
    kinds::Kind,
    plan::{Forecast, Question, Remark, StackPlan},
    resource::Resource,
    rollout::Guard,
    status::State,
    task::Task,
};

use self::{notes::Notes, scope::Scope};
use super::{Core, Decision, Event, Settings, catalog::Catalog};

/// A takeover needs two rounds of tasks. The limit only keeps a fault from spinning.
const MAX_ROUNDS: usize = 16;

/// Of two versions of one thing, the later holds.
#[derive(Default)]
pub struct Stored {
    pub resources: Vec<Resource>,
    pub records: Vec<State>,
    pub tasks: Vec<Task>,
}

type Resources = BTreeMap<ResourceKey, Resource>;
/// By service name, and then by handle.
type Tasks = BTreeMap<String, BTreeMap<String, Task>>;

pub struct Preview {
    core: Core,
    /// It stands still, so nothing is polled or tried again.
    now: Timestamp,
    scope: Scope,
    deployed: Tasks,
    stacks: Vec<StackPlan>,
    /// The catalog as an apply would leave it, with all that the scratch core is not told.
    catalog: Catalog,
    records: Vec<State>,
    guard: Guard,
    branched: BTreeMap<ResourceKey, Remark>,
    sequence: u64,
    fetches: BTreeSet<u64>,
    /// Each a service name, a handle and the inputs.
    renders: BTreeSet<(String, String, Digest)>,
}

impl Preview {
    /// `lease` tells its requests to expanders from all others.
    pub fn new(
        mut settings: Settings,
        lease: u64,
        Stored { resources, records, tasks }: Stored,
        question: Question,
        now: Timestamp,
    ) -> Result<Self, String> {
        let keyed = |resource: Resource| (resource.key.clone(), resource);
        let mut resources: Resources = resources.into_iter().map(keyed).collect();
        let before = catalog(&resources, &records);
        resources.extend(question.resources.into_iter().map(keyed));
        let after = catalog(&resources, &records);
        let mut deployed = Tasks::new();
        for task in tasks {
            deployed.entry(task.service.clone()).or_default().insert(task.cluster.clone(), task);
        }
        let scope = Scope::of(&before, &after, &question.given, &deployed, &settings);
        let stacks = scope::stacks(&before, &after, &settings);
        let branched = question.branch.map(|branch| branch::switch(&mut resources, &after, &question.given, &branch));
        let branched = branched.transpose()?.unwrap_or_default();

        resources.retain(|key, _| !matches!(key.kind, Kind::Suspension | Kind::RolloutPolicy));
        for resource in resources.values_mut() {
            let template = template_at(resource.key.kind).and_then(|pointer| resource.spec.pointer_mut(pointer));
            template.and_then(|template| template.as_object_mut()?.remove("dependencies"));
        }
        let guard = settings.options.guard;
        (settings.options.guard.enabled, settings.restored) = (false, None);
        let mut core = Core::new(settings);
        (core.catalog, core.paced) = (catalog(&resources, &records), false);
        core.leases = Partition::all().map(|partition| (partition, lease)).collect();
        for resource in scope.services.keys().filter_map(|owner| resources.get(owner)) {
            core.enlist(resource.key.clone(), &resource.trace);
        }
        for task in deployed.values().flat_map(BTreeMap::values).filter(|it| scope.has(&it.service, &it.cluster)) {
            core.observe(Event::Task { task: task.clone().into(), sequence: 1 }, now);
        }
        let (sequence, fetches, renders) = (1, BTreeSet::new(), BTreeSet::new());
        Ok(Self {
            core,
            now,
            scope,
            deployed,
            stacks,
            catalog: after,
            records,
            guard,
            branched,
            sequence,
            fetches,
            renders,
        })
    }

    /// Gives what must be asked of the expanders.
    pub fn decide(&mut self) -> Vec<Request> {
        let mut requests = Vec::new();
        for _ in 0..MAX_ROUNDS {
            let start = self.sequence;
            for decision in self.core.decide(self.now) {
                match decision {
                    Decision::Expand { request, .. } => requests.extend(self.narrow(request)),
                    Decision::Service(write) => write.tasks.into_iter().for_each(|(task, _)| self.pretend(task)),
                    _ => {}
                }
            }
            if self.sequence == start {
                break;
            }
        }
        requests
    }

    fn pretend(&mut self, task: Task) {
        self.sequence += 1;
        self.core.observe(Event::Task { task: task.into(), sequence: self.sequence }, self.now);
    }

    /// Leaves out what is no part of the plan, and remembers what is to be answered.
    fn narrow(&mut self, mut request: Request) -> Option<Request> {
        let service = &self.scope.services.get(&request.ticket.owner)?.name;
        match &mut request.job {
            Job::Resolve(_) => drop(self.fetches.insert(request.ticket.number)),
            Job::Render(render) => {
                render.targets.retain(|target| self.scope.has(service, &target.cluster.handle));
                render.targets.first()?;
                let targets = render.targets.iter();
                self.renders.extend(targets.map(|it| (service.clone(), it.cluster.handle.clone(), it.inputs.clone())));
            }
        }
        Some(request)
    }

    pub fn observe(&mut self, answer: Answer) {
        self.fetches.remove(&answer.ticket.number);
        if let (Outcome::Rendered(results), Some(service)) = (&answer.outcome, &answer.ticket.service) {
            for result in results {
                self.renders.remove(&(service.clone(), result.cluster.clone(), result.inputs.clone()));
            }
        }
        self.core.observe(Event::Answer { answer: answer.into(), trace: None }, self.now);
    }

    /// As of the last [`Preview::decide`].
    pub fn is_done(&self) -> bool {
        self.fetches.is_empty() && self.renders.is_empty()
    }

    pub fn finish(self) -> Forecast {
        let (nothing, mut services) = (BTreeMap::new(), Vec::new());
        for (owner, part) in &self.scope.services {
            let Some(service) = self.core.services.get(&part.name) else { continue };
            let deployed = self.deployed.get(&part.name).unwrap_or(&nothing);
            let mut forecast = service.forecast(owner, &part.clusters, part.whole, deployed, &self.catalog);
            let Self { catalog, records, guard, now, .. } = &self;
            let notes = Notes { catalog, records, guard: *guard, now: *now, deployed, part };
            notes.add_to(&mut forecast, self.branched.get(owner));
            if part.given || !forecast.changes.is_empty() || forecast.findings != Default::default() {
                services.push(forecast);
            }
        }
        Forecast { services, stacks: self.stacks }
    }
}

/// Where a spec has its service's template.
fn template_at(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::GlobalService => Some("/template"),
        Kind::ServiceDeployment => Some(""),
        Kind::ManagedNamespace => Some("/service"),
        _ => None,
    }
}

fn catalog(resources: &Resources, records: &[State]) -> Catalog {
    let mut catalog = Catalog::default();
    resources.values().for_each(|resource| drop(catalog.set_resource(resource.clone(), 1)));
    for (sequence, record) in (1..).zip(records) {
        match record {
            State::Cluster(facts) => drop(catalog.set_facts(facts.clone(), sequence)),
            State::Outputs(outputs) => {
                catalog.set_outputs((**outputs).clone(), sequence);
                catalog.update_readers(&outputs.stack);
            }
            _ => {}
        }
    }
    catalog
}
