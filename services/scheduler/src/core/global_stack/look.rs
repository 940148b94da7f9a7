//! One cluster: what must become of its stack, and how that stack's runs stand.

use serde_json::{Value, json};
use tender_proto::{
    event::Journal,
    global_stack::{Mark, stack_for},
    ids::{Digest, ResourceKey},
    kinds::{Spec, StackSpec},
    reach::TRUSTS,
    resource::{Deletion, PLAN_SERVICE_ACCOUNT, PROJECT, Resource, SHARED_WITH, named_project},
    run::{Phase, Prepared, Run, Trigger},
    status::FETCHING,
    trace::Trace,
};

use super::{
    GlobalStack, Stacks,
    intent::Intent,
    standing::{Role, RunFacts, Standing, Trouble},
    template::Unrendered,
};
use crate::core::{
    Context, StackChange,
    agenda::Work,
    catalog::{Entry, Need},
    references::References,
    rollout::history::SCHEDULER,
    service::{Choice, Selector, stranded},
    stack::{Definition, Stack},
};

struct Look<'a, 'c> {
    parent: &'a Resource,
    intent: &'a Intent,
    handle: &'a str,
    cause: &'a Trace,
    /// Whatever is stored under the stack's name, even a tombstone.
    stored: Option<&'c Entry>,
    context: &'a mut Context<'c>,
}

impl GlobalStack {
    pub fn look(
        &mut self,
        key: &ResourceKey,
        handle: &str,
        change: Option<&Trace>,
        stacks: &Stacks,
        context: &mut Context,
    ) {
        let (Some(parent), Some(intent)) = (context.catalog.live(key), &self.intent) else { return };
        let (parent, stack) = (&parent.resource, stack_for(key, handle));
        context.depend(&Work::fan_out(key, handle), [Need::Resource(stack.clone()), Need::Runs(stack.clone())].into());
        let (cause, stored) = (change.or(self.cause.as_ref()).unwrap_or(&parent.trace), context.catalog.entry(&stack));
        let standing = Look { parent, intent, handle, cause, stored, context }.standing(stacks.get(&stack), stack);
        let old = self.standings.get(handle);
        if old == standing.as_ref() {
            return;
        }
        self.cause = change.cloned().or(self.cause.take());
        // The stack may have found a commit first, and then the others must not count as up to date.
        let files = standing.as_ref().and_then(|standing| standing.files.as_ref());
        let unseen = files.zip(intent.snapshot.as_ref()).is_some_and(|(files, seen)| *files != seen.files);
        if unseen && old.is_some_and(|old| old.files.as_ref() != files) && self.sources.waiting().is_none() {
            self.sources.refresh();
            context.agenda.now(Work::GlobalStack(key.clone()));
        }
        match standing {
            Some(standing) => self.standings.insert(handle.into(), standing),
            None => self.standings.remove(handle),
        };
        context.agenda.now(Work::Roll(key.clone()));
    }
}

impl<'c> Look<'_, 'c> {
    /// Absent for a cluster that has no stack and should have none.
    fn standing(&mut self, runs: Option<&Stack>, stack: ResourceKey) -> Option<Standing> {
        let live = self.stored.filter(|entry| !entry.resource.is_tombstone());
        let is_ours = |mark: Mark| mark.uid == self.parent.uid && mark.cluster == self.handle;
        let own = live.filter(|entry| Mark::of(&entry.resource).is_some_and(is_ours));
        let mut standing = Standing { exists: own.is_some(), ..Standing::new(stack, Role::Selected, self.handle) };
        let choice = self.choose();
        let stranded = own.zip(choice.as_ref()).and_then(|(own, choice)| self.stranded(&own.resource, choice));
        match choice {
            _ if stranded.is_some() => {
                (standing.role, standing.trouble) = (Role::Undecided, stranded.map(Trouble::Failed));
                let own = &own?.resource;
                standing.change = self.update(&standing.stack, Some(own), own.spec.clone(), Mark::of(own)?.request);
            }
            Some(Choice::Selected) if live.is_some() && own.is_none() => {
                let mend = "rename one of them, or list the cluster in `ignoreClusters`";
                let why = format!("{} is there already, and is not this GlobalStack's; {mend}", standing.stack);
                standing.trouble = Some(Trouble::Failed(why));
            }
            Some(Choice::Selected) if own.is_none() && self.follows_a_stranger() => {
                let why = format!("{} was another project's, and so is its state; choose another name", standing.stack);
                standing.trouble = Some(Trouble::Failed(why));
            }
            Some(Choice::Selected) => self.keep(own.map(|entry| &entry.resource), &mut standing),
            Some(Choice::Unselected(why)) => {
                (standing.role, standing.change) = (Role::Leaving, self.deletion(&own?.resource, &why));
            }
            Some(Choice::Undecided(what)) => {
                (standing.role, standing.trouble) = (Role::Undecided, Some(Trouble::Waiting(what)));
            }
            None => standing.role = own.map(|_| Role::Unregistered)?,
        }
        if let (Some(Entry { resource, spec: Some(Spec::InfrastructureStack(spec)), .. }), Some(runs)) = (own, runs) {
            self.read_runs(resource, spec, runs, &mut standing);
        }
        Some(standing)
    }

    /// Absent for a cluster that is not registered, unless a person has said that it is to have no stack.
    fn choose(&self) -> Option<Choice> {
        match (self.context.catalog.cluster(self.handle), &self.intent.selector) {
            (Some(cluster), selector) => Some(selector.choose(&cluster)),
            (None, Selector::Nothing) => Some(Choice::Unselected("it is being deleted".into())),
            (None, Selector::Matching(rules)) if rules.ignored.iter().any(|handle| handle == self.handle) => {
                Some(Choice::Unselected("`ignoreClusters` lists it".into()))
            }
            (None, _) => None,
        }
    }

    /// The error of a stack that must stay because the GlobalStack has lost its cluster. Detaching destroys nothing.
    fn stranded(&self, own: &Resource, choice: &Choice) -> Option<String> {
        let lets_go = own.deletion.is_some() || (self.parent.deletion.is_some() && self.detaches());
        stranded(self.parent, &self.context.catalog.cluster(self.handle)?, choice).filter(|_| !lets_go)
    }

    /// A state is kept under its stack's name, and outlives it.
    fn follows_a_stranger(&self) -> bool {
        let was_ours = |old: &Resource| Mark::of(old).is_some_and(|mark| mark.uid == self.parent.uid);
        self.stored.is_some_and(|old| !was_ours(&old.resource) && !self.parent.governs(&old.resource))
    }

    fn detaches(&self) -> bool {
        self.intent.template.detaches() || self.parent.deletion.as_ref().is_some_and(|deletion| deletion.detach)
    }

    /// A stack whose render fails keeps its spec, but its deletion is still called off.
    fn keep(&self, own: Option<&Resource>, standing: &mut Standing) {
        let Some(cluster) = self.context.catalog.cluster(self.handle) else { return };
        let (spec, request) = match self.intent.template.render(&cluster) {
            Ok((spec, warnings)) => {
                standing.warnings = warnings;
                (json!(spec), self.intent.request())
            }
            Err(unrendered) => {
                standing.trouble = Some(match unrendered {
                    Unrendered::Waiting(what) => Trouble::Waiting(what),
                    Unrendered::Failed(why) => Trouble::Failed(why),
                });
                let Some((own, mark)) = own.zip(own.and_then(Mark::of)) else { return };
                (own.spec.clone(), mark.request)
            }
        };
        standing.change = self.update(&standing.stack, own, spec, request);
    }

    fn update(&self, key: &ResourceKey, own: Option<&Resource>, spec: Value, request: u64) -> Option<StackChange> {
        let (parent, uid, cluster) = (self.parent.key.clone(), self.parent.uid.clone(), self.handle.into());
        let mut annotations = self.parent.annotations.clone();
        annotations.retain(|name, _| [PLAN_SERVICE_ACCOUNT, SHARED_WITH, TRUSTS].contains(&name.as_str()));
        let project = named_project(&self.parent.key, &self.parent.spec, &self.parent.annotations);
        annotations.extend(project.map(|project| (PROJECT.into(), project.into())));
        annotations.extend(Mark { parent, uid, cluster, request }.annotations());
        let wanted = (&spec, &annotations, &self.parent.confined_to);
        if own.is_some_and(|own| (&own.spec, &own.annotations, &own.confined_to) == wanted && own.deletion.is_none()) {
            return None;
        }
        let generation = self.stored.map_or(0, |entry| entry.resource.generation) + 1;
        let new_uid = || Digest::public(&(&self.parent.uid, self.handle, generation)).0.chars().take(16).collect();
        let asked =
            self.intent.order.as_ref().filter(|_| own.and_then(Mark::of).is_some_and(|it| it.request < request));
        let resource = Resource {
            key: key.clone(),
            uid: own.map_or_else(new_uid, |own| own.uid.clone()),
            generation,
            labels: Default::default(),
            annotations,
            spec,
            warnings: Vec::new(),
            created: own.map_or(self.context.now, |own| own.created),
            changed_by: asked.map_or(&self.parent.changed_by, |order| &order.actor).clone(),
            trace: self.cause.clone(),
            deletion: None,
            confined_to: self.parent.confined_to.clone(),
            edits: Default::default(),
            ownership: None,
        };
        Some(self.change(resource, if own.is_some() { "updated" } else { "created" }, "selects its cluster"))
    }

    fn deletion(&self, own: &Resource, why: &str) -> Option<StackChange> {
        // A stack that is leaving gets no new spec, so its own `detach` may be out of date.
        let detach = self.detaches();
        if own.deletion.as_ref().is_some_and(|asked| asked.detach || !detach) {
            return None;
        }
        let resource = Resource {
            generation: own.generation + 1,
            deletion: Some(Deletion { requested: self.context.now, detach, finished: false }),
            changed_by: self.parent.deletion.as_ref().map_or(SCHEDULER, |_| &self.parent.changed_by).into(),
            trace: self.cause.clone(),
            confined_to: self.parent.confined_to.clone(),
            ..own.clone()
        };
        let verb = if detach { "detaches" } else { "does not select" };
        Some(self.change(resource, "deleting", &format!("{verb} its cluster: {why}")))
    }

    fn change(&self, resource: Resource, verb: &str, why: &str) -> StackChange {
        let mut journal = Journal::new(SCHEDULER, self.context.now, self.cause.clone());
        journal.note(&resource.key, verb, resource.generation, format!("{} {why}", self.parent.key));
        StackChange { resource, previous: self.stored.map_or(0, |entry| entry.sequence), events: journal.events }
    }

    fn read_runs(&mut self, stack: &Resource, spec: &StackSpec, runs: &Stack, standing: &mut Standing) {
        let converging = || runs.converging(&stack.uid);
        let applying = converging().rfind(|run| !run.phase.is_final() && run.given_turn().is_some());
        let applied = converging().rfind(|run| run.has_applied() && run.phase == Phase::Successful);
        let newest = runs.newest_change(&stack.uid);
        standing.applying = applying.map(RunFacts::of);
        standing.held = converging().find(|run| run.phase == Phase::PendingTurn).map(|run| run.id.clone());
        standing.applied = applied.map(|run| RunFacts::of(run).applied(self.context.settings.epoch));
        standing.files = newest.and_then(|run| Some(run.prepared.as_ref()?.source.clone()));
        if let Some(runner) = newest.and_then(Run::cluster).or(spec.cluster.as_deref()) {
            standing.runner = runner.into();
        }
        let cause = self.cause_of(stack, spec);
        let asked = converging().rfind(|run| run.trigger == Trigger::Manual).map(|run| run.number);
        let attempt = (&cause, standing.change.as_ref().map_or(&stack.spec, |change| &change.resource.spec), asked);
        standing.attempt = Digest::keyed(&self.context.settings.digest_key, &attempt);

        let status = runs.status().filter(|it| (&it.uid, it.observed_generation) == (&stack.uid, stack.generation));
        let Some(status) = status.filter(|_| standing.change.is_none() && standing.trouble.is_none()) else { return };
        let waiting = status.waiting.iter().find(|what| *what != FETCHING).cloned().map(Trouble::Waiting);
        standing.trouble = status.errors.first().cloned().map(Trouble::Failed).or(waiting);
        standing.next_cron = status.next_cron;
        let is_current = |run: &&Run| {
            let same = |it: &Prepared| Some(&it.cause) == cause.as_ref() && it.manages_state == spec.manages_state();
            run.prepared.as_ref().is_some_and(same) && run.turn.is_some_and(|it| it.request >= self.intent.request())
        };
        let is_destroy = |run: &&Run| run.trigger == Trigger::Deletion && run.generation == stack.generation;
        let run = match standing.role {
            Role::Selected if standing.trouble.is_none() => newest.filter(is_current),
            Role::Leaving => converging().next_back().filter(is_destroy),
            _ => None,
        };
        standing.run = run.map(RunFacts::of);
    }

    /// What a run would be given that began now, with the commit that the GlobalStack sees.
    fn cause_of(&mut self, stack: &Resource, spec: &StackSpec) -> Option<Digest> {
        let mut references = References::new(self.context.catalog, stack);
        let definition = Definition::read(spec, &mut references, self.context.settings);
        self.context.depend(&Work::fan_out(&self.parent.key, self.handle), references.needs);
        Some(definition?.cause(self.intent.snapshot.as_ref()?))
    }
}
