//! Each kind's status as people see it, from what the scheduler and the workers have recorded.

use jiff::Timestamp;
use tender_bus::Stream;
use tender_proto::{
    api::{Condition, Status, Summary, WorkerStatus},
    brake::Brake,
    global_stack::Mark,
    ids::ResourceKey,
    kinds::{Kind, ObjectRef, Spec},
    membership::Cause,
    outputs,
    resource::Resource,
    rollout::Progress,
    run::{Phase, Run, Trigger},
    status::{PlacementState, Presence, Snapshots, State},
    subjects,
    terraform::Outputs,
};

use crate::{Api, error::Error, runs};

const SCHEDULER: &str = "a scheduler to look at it";

impl Api {
    /// `detailed` adds what costs a read for each cluster.
    pub async fn status(&self, resource: &Resource, detailed: bool) -> Result<Status, Error> {
        let mut status = match (self.service_name(resource).as_deref(), resource.handle()) {
            (Some(service), _) => self.service_status(resource, service, detailed).await?,
            (_, Some(handle)) => self.cluster_status(resource, handle).await?,
            _ if resource.key.kind == Kind::InfrastructureStack => self.stack_status(resource),
            _ if resource.key.kind == Kind::GlobalStack => self.global_stack_status(resource).await?,
            _ if resource.key.kind == Kind::EventSubscription => self.subscription_status(resource),
            _ => self.plain_status(resource),
        };
        for wanted in self.awaited_outputs(resource) {
            match tender_proto::reach::as_error(&wanted) {
                Some(error) => status.errors.push(error),
                None => status.waiting_for.push(wanted),
            }
            status.state = if status.errors.is_empty() { Summary::Waiting } else { Summary::Failed };
        }
        self.add_suspensions(resource, &mut status);
        if resource.key.kind == Kind::RolloutPolicy {
            self.add_selected(resource, &mut status);
        }
        status.warnings.splice(..0, status.rollout.iter().flat_map(standing_orders));
        status.warnings.splice(..0, resource.warnings.iter().cloned());
        status.ownership = resource.ownership.clone();
        status.warnings.splice(..0, crate::ownership::warning(resource));
        if resource.deletion.is_some() && !matches!(status.state, Summary::PendingApproval | Summary::Failed) {
            status.state = Summary::Deleting;
        }
        status.conditions = vec![Condition {
            condition_type: "Ready".into(),
            status: if status.state == Summary::Ready { "True" } else { "False" }.into(),
            reason: status.state,
            message: headline(&status),
        }];
        Ok(status)
    }

    /// Why the outputs that a Cluster or a ServiceContext names cannot be used, in the scheduler's words.
    fn awaited_outputs(&self, resource: &Resource) -> Vec<String> {
        let read = |annotation: &&str| outputs::read(resource, annotation, |key| self.outputs_for(resource, key));
        outputs::annotations(resource.key.kind).iter().filter_map(|annotation| read(annotation).err()).collect()
    }

    /// Those of the stack `key`, if `reader` may use them.
    pub fn outputs_for(&self, reader: &Resource, key: &ResourceKey) -> Result<Outputs, String> {
        let (stack, stored) = (self.resources.get(&subjects::resource(key)), self.state.get(&subjects::outputs(key)));
        let stored = match stored.as_ref().map(|stored| &stored.value) {
            Some(State::Outputs(stored)) => Some(&**stored),
            _ => None,
        };
        let stack = stack.as_ref().map(|stack| &stack.value).filter(|stack| !stack.is_tombstone());
        stack.map_or(Ok(()), |stack| reader.reach().check(stack, key))?;
        outputs::usable(key, stack, stored).cloned()
    }

    fn add_suspensions(&self, resource: &Resource, status: &mut Status) {
        let now = Timestamp::now();
        let own = resource.handle().or(status.run.as_ref().and_then(|run| run.cluster.as_deref()));
        let clusters: Vec<_> = own.into_iter().chain(status.clusters.iter().map(|row| row.cluster.as_str())).collect();
        let brakes = self.live_of_kind(Kind::Suspension).into_iter().filter_map(|stored| Brake::of(&stored.value));
        let mark = Mark::of(resource);
        let scopes = clusters.iter().map(|cluster| (*cluster, &resource.key));
        let scopes: Vec<_> = scopes.chain(mark.iter().map(|mark| (mark.cluster.as_str(), &mark.parent))).collect();
        let holding = brakes.filter(|brake| scopes.iter().any(|(cluster, key)| brake.stops(cluster, key, now)));
        status.suspensions = holding.map(|brake| brake.to_string()).collect();
        let unclaimed = status.run.as_ref().is_some_and(|run| run.phase == Phase::Pending);
        if unclaimed && !status.suspensions.is_empty() {
            (status.state, status.waiting_for) = (Summary::Suspended, vec!["`tender resume`".into()]);
        }
        if resource.key.kind == Kind::GlobalStack && status.state == Summary::Waiting && !status.suspensions.is_empty()
        {
            status.waiting_for.insert(0, "`tender resume`".into());
        }
        if Brake::of(resource).is_some_and(|brake| brake.until.is_some_and(|until| until <= now)) {
            status.warnings.push("it has expired, and stops nothing".into());
        }
    }

    pub async fn presence(&self, cluster: &str) -> Result<Option<Presence>, Error> {
        let entry = self.store.bus().last(Stream::Presence, &subjects::presence(cluster)).await?;
        Ok(entry.map(|entry| tender_store::decode(&entry.subject, &entry.payload)).transpose()?)
    }

    pub fn worker_problem(&self, cluster: &str, presence: Option<Presence>) -> Option<String> {
        let is_old = |seen| Timestamp::now().duration_since(seen).as_secs_f64() > self.offline_after.as_secs_f64();
        match presence {
            None => Some(format!("no worker of {cluster} is connected")),
            Some(presence) if is_old(presence.seen) => {
                Some(format!("the worker of {cluster} was last seen at {:.0}", presence.seen))
            }
            Some(presence) => presence.problem,
        }
    }

    async fn service_status(&self, resource: &Resource, service: &str, detailed: bool) -> Result<Status, Error> {
        let stored = self.state.get(&subjects::service_status(service, &resource.key));
        let Some(State::Service(known)) = stored.as_ref().map(|stored| &stored.value) else { return Ok(unseen(0)) };
        if (&known.uid, known.observed_generation) != (&resource.uid, resource.generation) {
            return Ok(unseen(known.observed_generation));
        }
        let has = |state| known.counts.contains_key(&state);
        let mut status = Status {
            observed_generation: known.observed_generation,
            state: match () {
                () if known.is_ready() => Summary::Ready,
                () if !known.errors.is_empty() => Summary::Failed,
                () if known.rollout.awaiting_approval > 0 => Summary::PendingApproval,
                () if has(PlacementState::Failed) => Summary::Failed,
                () if !known.waiting.is_empty() || has(PlacementState::Waiting) => Summary::Waiting,
                () if known.rollout.paused_by.is_some() && has(PlacementState::Queued) => Summary::Waiting,
                () if known.counts.keys().any(|state| *state < PlacementState::Suspended) => Summary::Progressing,
                () if has(PlacementState::Suspended) => Summary::Suspended,
                () => Summary::Observed,
            },
            waiting_for: known.waiting.iter().chain(&known.rollout.waiting_for).cloned().collect(),
            rollout: Some(known.rollout.clone()),
            errors: known.errors.clone(),
            warnings: known.warnings.clone(),
            revisions: revisions(&known.snapshots),
            counts: known.counts.clone(),
            problems: known.problems.clone(),
            ..Status::default()
        };
        for placement in &known.clusters {
            status.clusters.push(self.row(placement, detailed).await?);
        }
        if let ([row], true) = (&status.clusters[..], detailed) {
            status.components = self.components(service, row).await?;
        }
        Ok(status)
    }

    async fn cluster_status(&self, resource: &Resource, handle: &str) -> Result<Status, Error> {
        let presence = self.presence(handle).await?;
        let stored = self.state.get(&subjects::cluster_facts(handle));
        let facts = match stored.as_ref().map(|stored| &stored.value) {
            Some(State::Cluster(facts)) => Some(facts),
            _ => None,
        };
        // What an earlier Cluster with this handle had says nothing of this one.
        let keys = self.membership(handle);
        let revocation = keys.as_ref().and_then(|keys| keys.revocation.as_ref());
        let worker = WorkerStatus {
            credentials_expire: keys.as_ref().and_then(|keys| keys.expires()),
            revoked: revocation.filter(|revocation| revocation.cause == Cause::Ordered).map(|it| it.time),
            handle: handle.into(),
            version: facts.map(|facts| facts.version.clone()),
            distro: facts.map(|facts| facts.distro.clone()),
            provider: facts.and_then(|facts| facts.provider.clone()),
            last_seen: presence.as_ref().map(|presence| presence.seen),
        };
        let mut status = Status { worker: Some(worker), ..ready(resource) };
        let cut_off = revocation.map(|_| format!("{handle} has no credentials; run `tender cluster join {handle}`"));
        if let Some(problem) = cut_off.or_else(|| self.worker_problem(handle, presence)) {
            (status.state, status.waiting_for) = (Summary::Waiting, vec![format!("a working worker: {problem}")]);
        }
        Ok(status)
    }

    fn stack_status(&self, resource: &Resource) -> Status {
        // A destroy that was called off before it began says nothing of how the stack stands.
        let called_off =
            |run: &Run| resource.deletion.is_none() && run.trigger == Trigger::Deletion && !run.has_applied();
        let run = self.runs_of(resource).into_iter().rfind(|run| !run.is_plan_only() && !called_off(run));
        let stored = self.state.get(&subjects::stack_status(&resource.key));
        let mut status = match stored.as_ref().map(|stored| &stored.value) {
            Some(State::Stack(known))
                if (&known.uid, known.observed_generation) == (&resource.uid, resource.generation) =>
            {
                Status {
                    observed_generation: known.observed_generation,
                    waiting_for: known.waiting.clone(),
                    errors: known.errors.clone(),
                    revisions: revisions(&known.snapshots),
                    runner: known.runner.clone(),
                    next_cron: known.next_cron,
                    ..Status::default()
                }
            }
            Some(State::Stack(known)) => unseen(known.observed_generation),
            _ => unseen(0),
        };
        status.state = match run.as_ref().map(|run| run.phase) {
            _ if !status.errors.is_empty() => Summary::Failed,
            _ if !status.waiting_for.is_empty() => Summary::Waiting,
            Some(Phase::Successful) => Summary::Ready,
            Some(Phase::PendingApproval) => Summary::PendingApproval,
            Some(Phase::Failed | Phase::Cancelled | Phase::Lost) => Summary::Failed,
            Some(Phase::Running) => Summary::Progressing,
            Some(Phase::Queued | Phase::Pending | Phase::PendingTurn) | None => Summary::Waiting,
        };
        if let Some(run) = run {
            status.waiting_for.extend(runs::waiting_for(&run).filter(|_| status.waiting_for.is_empty()));
            status.warnings = run.warnings.clone();
            status.run = Some(runs::status(&run));
        }
        if let Some(State::Terraform(state)) =
            self.state.get(&subjects::managed_state(&resource.key)).as_deref().map(|stored| &stored.value)
        {
            status.managed_state = Some(self.state_status(state));
        }
        if let Some(State::Outputs(stored)) =
            self.state.get(&subjects::outputs(&resource.key)).as_deref().map(|stored| &stored.value)
            && stored.stack_uid == resource.uid
        {
            let hidden = stored.outputs.secret.keys().map(|name| (name.clone(), "<hidden>".into()));
            status.outputs = stored.outputs.plain.clone().into_iter().chain(hidden).collect();
        }
        status
    }

    /// A repository is fetched only for the services and stacks that use it, so its errors are theirs.
    fn plain_status(&self, resource: &Resource) -> Status {
        let secret = match resource.parse() {
            Ok(Spec::GitRepository(spec)) => spec.credentials_ref,
            Ok(Spec::HelmRepository(spec)) => spec.secret_ref,
            _ => None,
        };
        let namespace = if resource.key.namespace.is_empty() { "default" } else { &resource.key.namespace };
        let key = |secret: ObjectRef| ResourceKey::new(Kind::Secret, secret.namespace_or(namespace), &secret.name);
        match secret.map(key).filter(|key| self.existing(key).is_err()) {
            Some(key) => Status {
                state: Summary::Waiting,
                waiting_for: vec![format!("{key}, which does not exist")],
                ..ready(resource)
            },
            None => ready(resource),
        }
    }
}

fn ready(resource: &Resource) -> Status {
    Status { observed_generation: resource.generation, state: Summary::Ready, ..Status::default() }
}

pub fn unseen(observed_generation: u64) -> Status {
    Status { observed_generation, waiting_for: vec![SCHEDULER.into()], ..Status::default() }
}

pub fn revisions(snapshots: &Snapshots) -> Vec<String> {
    snapshots.values().map(|snapshot| snapshot.revision.clone()).collect()
}

/// A pause and an undo both leave a resource looking well while it does not follow its source.
fn standing_orders(progress: &Progress) -> impl Iterator<Item = String> {
    let paused = |actor| format!("{actor} has paused its rollouts; no change goes out until `tender rollout resume`");
    let undone = |number| {
        format!("an undo keeps it at rollout {number}, until the source changes or `tender rollout resume` ends it")
    };
    progress.paused_by.iter().map(paused).chain(progress.restores.map(undone))
}

/// The one thing that most needs saying.
fn headline(status: &Status) -> String {
    // That a rollout waits for a cluster says less than why that cluster has failed.
    let turn = status.rollout.as_ref().and_then(|rollout| rollout.waiting_for.as_ref());
    let telling = |what: &&String| status.state != Summary::Failed || Some(*what) != turn;
    let waiting = || status.waiting_for.first().filter(telling).map(|what| format!("waiting for {what}"));
    let troubled = status.clusters.iter().filter(|row| row.state != PlacementState::Healthy);
    let cluster = || troubled.clone().find_map(|row| Some(format!("{}: {}", row.cluster, row.message.as_ref()?)));
    let run = || status.run.as_ref()?.message.clone();
    status.errors.first().cloned().or_else(waiting).or_else(cluster).or_else(run).unwrap_or_default()
}
