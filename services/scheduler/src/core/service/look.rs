//! One look at one placement: the task that it needs next, if nothing holds that back.

use std::{collections::BTreeSet, sync::Arc};

use tender_proto::{
    expand::Target,
    ids::{Digest, ResourceKey, Revision},
    reach,
    resource::OBSERVE_ONLY,
    status::PlacementState,
    task::{APPLY_CAPABILITY, Action, HOLD_CAPABILITY, OBSERVE_CAPABILITY, Rendered, ServiceState, Task},
};

use super::{
    claimant::{Claimant, Ready, TaskWrite},
    dependencies::Neighbours,
    intent::{Intent, Release},
    placement::{Placement, Render, Verdict, because},
    rolling::{Aim, Proposal},
    selector::Selector,
    variants::Fetch,
};
use crate::core::{
    Context, after,
    agenda::Work,
    catalog::{Cluster, Need},
    sources::ANSWER_TIMEOUT,
};

const EMPTY_RENDER: &str = "the source renders no objects, so what is deployed stays; `tender approve` removes it";
const GUARDED: &str = "it is no longer selected, and the deletion guard keeps it; `tender approve` removes it";

pub struct Look<'a, 'b> {
    pub service: &'a str,
    pub cluster: Cluster<'a>,
    pub placement: &'a mut Placement,
    pub neighbours: &'a Neighbours<'a>,
    pub context: &'a mut Context<'b>,
    pub needs: BTreeSet<Need>,
    pub write: Option<TaskWrite>,
    /// A task that the rollout or the deletion guard has yet to let through.
    pub proposal: Option<Proposal>,
    pub currency: Currency,
}

/// What a look has found out about the stored task.
#[derive(Default)]
pub struct Currency {
    /// It is not what would be written now, or may not be.
    outdated: bool,
    /// A fetch or a render is under way that may replace it.
    pub awaited: bool,
    /// It has the bundle that is wanted.
    pub current: bool,
    /// It is to be removed, and the deletion guard must count that.
    pub leaves: bool,
}

/// A task that the cluster does not have.
struct Next {
    task: Task,
    /// It needs its turn in a rollout.
    queues: bool,
    empties: bool,
}

impl Look<'_, '_> {
    fn work(&self) -> Work {
        Work::place(self.service, self.cluster.handle)
    }

    pub fn observes(&self, intent: &Intent) -> bool {
        intent.observe || self.cluster.resource.flag(OBSERVE_ONLY) == Some(true)
    }

    /// The standing under a brake, whose expiry brings another look.
    fn brake(&mut self, owner: &ResourceKey) -> Option<Verdict> {
        let brake = self.context.catalog.links.brake(self.cluster.handle, owner, self.context.now)?;
        if let Some(until) = brake.until {
            self.context.agenda.at(until, Work::place(self.service, self.cluster.handle));
        }
        Some(because(PlacementState::Suspended, brake.to_string()))
    }

    /// For a task whose owner no longer wants this cluster. Gives the owner's standing, if it still has one.
    pub fn release(&mut self, task: &Task, intent: &Intent, heir: Option<&ResourceKey>) -> Option<Verdict> {
        let observed = task.observe || self.observes(intent);
        let release = if observed && intent.release != Release::Abandon { Release::Detach } else { intent.release };
        let report = self.placement.current_report().map(|report| (report.state, report.message.clone()));
        let (state, message) = report.unzip();
        if matches!(task.action, Action::Remove | Action::Detach)
            && heir.is_none()
            && state == Some(ServiceState::Removed)
        {
            self.rewrite(task, Action::Done, task.observe, None);
            // The owner is not buried before this is stored.
            return (task.action == Action::Remove).then_some((PlacementState::Removing, None));
        }
        if !matches!(task.action, Action::Apply | Action::Remove) {
            return None;
        }
        self.currency.outdated = match task.action {
            Action::Remove => release != Release::Remove || heir.is_some(),
            _ => release != Release::Refuse,
        };
        // A removal that is held has to be decided afresh.
        let action = if task.held { Action::Apply } else { task.action };
        self.currency.leaves = (action, release, heir) == (Action::Apply, Release::Remove, None)
            && matches!(intent.selector, Selector::Matching(_));
        if release != Release::Abandon
            && let Some(suspended) = self.brake(&task.owner)
        {
            return Some(suspended);
        }
        Some(match (action, release, heir) {
            (_, Release::Detach | Release::Abandon, _) => {
                self.rewrite(task, Action::Detach, observed, Some("detached"));
                (PlacementState::Removing, None)
            }
            (Action::Apply, Release::Refuse, _) => {
                because(PlacementState::Failed, "it is no longer wanted here, but `protect` keeps it")
            }
            (Action::Apply, Release::Remove, None) => {
                let held = self.neighbours.hold_removal(task, &intent.dependencies, &mut self.needs);
                held.or_else(|| self.await_successor(intent)).unwrap_or_else(|| {
                    self.rewrite(task, Action::Remove, false, Some("removed"));
                    if !self.currency.leaves {
                        return (PlacementState::Removing, None);
                    }
                    self.propose(false);
                    because(PlacementState::Held, GUARDED)
                })
            }
            (Action::Apply, Release::Remove, Some(heir)) => {
                because(PlacementState::Removing, format!("it stays until {heir} takes it over"))
            }
            _ if state == Some(ServiceState::Suspended) => (PlacementState::Suspended, message.flatten()),
            _ => (PlacementState::Removing, message.flatten()),
        })
    }

    /// A renamed service leaves each cluster only when the waves bring the new name there.
    fn await_successor(&mut self, intent: &Intent) -> Option<Verdict> {
        let (name, selector) = intent.successor.as_ref()?;
        self.needs.insert(Need::Placement { service: name.clone(), cluster: self.cluster.handle.into() });
        let arrived = self.neighbours.placement(name, self.cluster.handle).and_then(Placement::applied).is_some();
        (!arrived && selector.selects(&self.cluster) != Some(false))
            .then(|| because(PlacementState::Waiting, format!("it stays until the rollout of {name} gets here")))
    }

    /// For a task that stays as it is. Observe-only takes effect even while there is no render to go with it.
    pub fn keep(&mut self, task: &Task, intent: &Intent) {
        if task.action == Action::Apply && !task.observe && self.observes(intent) {
            self.currency.outdated = true;
            if self.brake(&task.owner).is_none() {
                self.rewrite(task, Action::Apply, true, Some("assigned"));
            }
        }
    }

    /// Ends a look. A worker may hear that a brake has gone before it gets the next task, so an outdated task is held.
    pub fn hold_or_free(&mut self) {
        let removed = self.placement.current_report().is_some_and(|report| report.state == ServiceState::Removed);
        let writes = |task: &&Task| matches!(task.action, Action::Apply | Action::Remove) && !task.observe && !removed;
        let Some(old) = self.placement.task.as_ref().filter(writes).filter(|_| self.write.is_none()) else { return };
        let braked = self.context.catalog.links.brake(self.cluster.handle, &old.owner, self.context.now).is_some();
        let held = match braked {
            true => old.held || self.currency.outdated,
            // Only `release` lets a removal go on.
            false => old.held && (old.action == Action::Remove || self.currency.awaited),
        };
        if held != old.held {
            let needs = capabilities(false).into_iter().chain(held.then(|| HOLD_CAPABILITY.into())).collect();
            let task = Task { revision: self.next_revision(), held, needs, lease: self.context.lease, ..old.clone() };
            self.write = Some(TaskWrite { task, previous: self.placement.sequence, verb: None });
        }
    }

    fn rewrite(&mut self, old: &Task, action: Action, observe: bool, verb: Option<&'static str>) {
        let (revision, lease) = (self.next_revision(), self.context.lease);
        let detached_at = if action == Action::Detach { revision } else { old.detached_at };
        let (rendered, source) = match action {
            Action::Apply => (old.rendered.clone(), old.source.clone()),
            _ => Default::default(),
        };
        let needs = capabilities(observe);
        let task =
            Task { revision, action, rendered, source, observe, held: false, needs, detached_at, lease, ..old.clone() };
        self.write = Some(TaskWrite { task, previous: self.placement.sequence, verb });
    }

    fn propose(&mut self, empties: bool) {
        self.proposal = self.write.take().map(|write| Proposal { write, meanwhile: None, empties, restored: None });
    }

    pub fn next_revision(&self) -> Revision {
        let last = self.placement.task.as_ref().map(|task| task.revision).unwrap_or_default();
        Revision { epoch: self.context.settings.epoch.max(last.epoch), counter: last.counter + 1 }
    }

    pub fn deploy(&mut self, owner: &ResourceKey, claimant: &mut Claimant) -> Verdict {
        let holder = self.placement.applied().map(|task| task.owner.clone());
        let brake = self.brake(owner).or_else(|| self.brake(&holder?));
        let observe = self.observes(&claimant.intent);
        let next = self.render(owner, claimant, observe);
        let (fetch, rendering) =
            (claimant.variants.fetch(self.cluster.handle), matches!(next, Err((PlacementState::Rendering, _))));
        let stored = self.placement.applied().map(|task| task.revision);
        let replaced = matches!(&next, Ok(Some(next)) if Some(next.task.revision) != stored);
        self.currency.current = next.is_ok() && !replaced;
        self.currency.outdated |= stored.is_none() || replaced || rendering || fetch == Fetch::AfterEdit;
        self.currency.awaited = rendering || fetch != Fetch::Idle;
        let verdict = match next {
            Ok(_) if brake.is_some() => brake,
            Ok(Some(next)) => Some(self.assign(next, &claimant.intent)),
            Ok(None) => None,
            Err(verdict) => Some(verdict),
        };
        if let Some(task) =
            self.placement.applied().filter(|task| task.owner == *owner && self.write.is_none()).cloned()
        {
            self.keep(&task, &claimant.intent);
        }
        verdict.unwrap_or_else(|| self.placement.health())
    }

    /// The task that is wanted, unless the cluster has it. The error is the standing until there is a render.
    fn render(&mut self, owner: &ResourceKey, claimant: &mut Claimant, observe: bool) -> Result<Option<Next>, Verdict> {
        let (handle, joins) = (self.cluster.handle, self.placement.applied().is_none());
        if claimant.variants.is_templated() && self.cluster.values(false).is_none() {
            return Err(self.unknown_cluster());
        }
        // What earlier rollouts have left holds the values that are now refused.
        if claimant.waiting.iter().any(|wanted| reach::as_error(wanted).is_some()) {
            return Err((PlacementState::Waiting, None));
        }
        let aim = if observe { Ok(Aim::Current) } else { claimant.rolling.aim(handle, joins, &claimant.variants) };
        if claimant.rolling.needs_round(handle) {
            self.context.agenda.now(Work::conclude(self.service, owner));
        }
        let (next, rollout) = match aim? {
            Aim::Current => {
                let ready = claimant.variants.ready(handle)?.clone();
                return self.render_recipe(owner, &ready, claimant, observe);
            }
            Aim::Recipe(ready, rollout) => match self.render_recipe(owner, &ready, claimant, false) {
                Err((PlacementState::Failed, _)) if claimant.rolling.misfit(handle, rollout) => {
                    return self.render(owner, claimant, observe);
                }
                next => (next?, rollout),
            },
            Aim::Release(release, rollout) => {
                let has_it = |task: &Task| {
                    task.owner == *owner
                        && !task.observe
                        && task.rendered.as_ref().is_some_and(|rendered| rendered.bundle == release.rendered.bundle)
                };
                if self.placement.applied().is_some_and(has_it) {
                    return Ok(None);
                }
                let task = self.task(owner, &release.source, release.inputs, release.rendered, false);
                (Some(Next { task, queues: false, empties: false }), rollout)
            }
        };
        match next {
            Some(Next { empties: true, .. }) => {
                Err(because(PlacementState::Failed, "the earlier revision is empty here"))
            }
            next => Ok(next.map(|next| Next { task: Task { rollout, ..next.task }, queues: false, ..next })),
        }
    }

    fn unknown_cluster(&self) -> Verdict {
        match self.cluster.description {
            Err(wanted) => because(PlacementState::Waiting, format!("waiting for {wanted}")),
            Ok(_) => because(PlacementState::Waiting, "no worker with access to this cluster has connected yet"),
        }
    }

    fn render_recipe(
        &mut self,
        owner: &ResourceKey,
        ready: &Arc<Ready>,
        claimant: &mut Claimant,
        observe: bool,
    ) -> Result<Option<Next>, Verdict> {
        let values = self.cluster.values(ready.reads_api_versions).ok_or_else(|| self.unknown_cluster())?;
        let inputs = ready.inputs(&values, self.context.settings);
        let current = self.placement.applied().filter(|task| task.inputs == inputs && task.owner == *owner);
        if let Some(task) = current {
            let switched = task.rendered.clone().filter(|_| task.observe != observe);
            self.placement.forget_render();
            return Ok(switched.map(|rendered| self.next(owner, ready, inputs, rendered, observe)));
        }
        let (now, work) = (self.context.now, self.work());
        match self.placement.render.as_ref().filter(|(asked, _)| *asked == inputs).map(|(_, render)| render) {
            Some(Render::Done(rendered)) => Ok(Some(self.next(owner, ready, inputs, rendered.clone(), observe))),
            Some(Render::Failed { message, retry }) if retry.is_none_or(|retry| now < retry) => {
                retry.iter().for_each(|retry| self.context.agenda.at(*retry, work.clone()));
                Err(because(PlacementState::Failed, message))
            }
            Some(Render::Asked { deadline }) if now < *deadline => {
                claimant.window.stay(self.cluster.handle);
                self.context.agenda.at(*deadline, work);
                Err((PlacementState::Rendering, None))
            }
            _ if self.context.paced && !claimant.window.enter(self.cluster.handle) => {
                Err((PlacementState::Rendering, None))
            }
            _ => {
                let deadline = after(now, ANSWER_TIMEOUT);
                let previous = self.placement.applied().and_then(|task| task.rendered.clone());
                self.placement.ask_render(&inputs, deadline);
                let batch = claimant.to_render.entry(ready.digest.clone()).or_insert((ready.clone(), Vec::new()));
                batch.1.push(Target { cluster: values, inputs, previous });
                self.context.agenda.at(deadline, work);
                self.context.agenda.now(Work::conclude(self.service, owner));
                Err((PlacementState::Rendering, None))
            }
        }
    }

    fn next(&self, owner: &ResourceKey, ready: &Ready, inputs: Digest, rendered: Rendered, observe: bool) -> Next {
        let deployed = self.placement.applied();
        let previous = deployed.and_then(|task| task.rendered.as_ref());
        let recipe = &ready.recipe;
        let has_source = recipe.folder.is_some() || recipe.chart.is_some() || !recipe.sources.is_empty();
        let sourceless = if has_source { recipe.objects.len() } else { 0 };
        let is_empty = |rendered: &Rendered| rendered.objects as usize <= sourceless;
        // An observed task says nothing of what was applied before it.
        let may_prune = deployed.is_some_and(|task| task.observe) || previous.is_some_and(|old| !is_empty(old));
        let empties = !observe && may_prune && is_empty(&rendered);
        // A worker that was away may not have seen the task that was approved.
        let may_empty = empties || (is_empty(&rendered) && deployed.is_some_and(|task| task.may_empty));
        let task = Task { may_empty, ..self.task(owner, &ready.source, inputs, rendered, observe) };
        Next { task, queues: !observe, empties }
    }

    /// New inputs that give the same bundle keep the revision, so the cluster is not troubled.
    fn task(&self, owner: &ResourceKey, source: &str, inputs: Digest, rendered: Rendered, observe: bool) -> Task {
        let deployed = self.placement.applied();
        let previous = deployed.and_then(|task| task.rendered.as_ref());
        let same_bundle = previous.is_some_and(|previous| previous.bundle == rendered.bundle);
        let same = deployed.filter(|task| same_bundle && task.observe == observe && !task.held);
        Task {
            cluster: self.cluster.handle.into(),
            service: self.service.into(),
            revision: same.map_or_else(|| self.next_revision(), |task| task.revision),
            action: Action::Apply,
            rendered: Some(rendered),
            detached_at: self.placement.task.as_ref().map(|task| task.detached_at).unwrap_or_default(),
            needs: capabilities(observe),
            owner: owner.clone(),
            source: same.map_or(source, |task| &task.source).into(),
            observe,
            held: false,
            inputs,
            lease: self.context.lease,
            rollout: same.filter(|task| task.owner == *owner).map_or(0, |task| task.rollout),
            may_empty: false,
        }
    }

    fn assign(&mut self, Next { task, queues, empties }: Next, intent: &Intent) -> Verdict {
        let deployed = self.placement.applied();
        let same = deployed.filter(|old| old.revision == task.revision);
        if same.is_none() && !task.observe {
            let (first, needs) = (deployed.is_none_or(|old| old.observe), &mut self.needs);
            let Self { neighbours, service, cluster, .. } = *self;
            let refused = neighbours.refuse_apply(&task.owner, &intent.dependencies, cluster.handle, needs);
            if let Some(held) =
                refused.or_else(|| neighbours.hold_apply(service, &intent.dependencies, &cluster, first, needs))
            {
                return held;
            }
        }
        let verb = same.is_none_or(|old| old.owner != task.owner).then_some("assigned");
        let queues = queues && same.is_none();
        self.write = Some(TaskWrite { task, previous: self.placement.sequence, verb });
        if !queues {
            return (PlacementState::Applying, None);
        }
        self.propose(empties);
        if empties { because(PlacementState::Held, EMPTY_RENDER) } else { (PlacementState::Queued, None) }
    }
}

fn capabilities(observe: bool) -> Vec<String> {
    [APPLY_CAPABILITY].into_iter().chain(observe.then_some(OBSERVE_CAPABILITY)).map(String::from).collect()
}
