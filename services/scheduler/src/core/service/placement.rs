//! What one cluster should have under one service name.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use tender_proto::{
    expand::{Failure, TargetResult},
    ids::{Digest, ResourceKey, Revision},
    reach,
    resource::Resource,
    status::{PlacementState, PlacementStatus},
    task::{Action, Rendered, Report, ServiceState, Task},
    trace::Trace,
};

use super::{
    Service,
    dependencies::Neighbours,
    look::Look,
    rolling::Proposal,
    selector::{Choice, Selector},
    standings::{Given, Standing},
};
use crate::core::{Context, after, agenda::Work, catalog::Cluster};

const RENDER_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RENDER_RETRY: Duration = Duration::from_mins(5);

/// By handle. Boxed, since a tree's nodes are half empty.
pub type Placements = BTreeMap<String, Box<Placement>>;

#[derive(Default)]
pub struct Placement {
    pub task: Option<Task>,
    pub sequence: u64,
    /// Without its objects.
    pub report: Option<Report>,
    pub render: Option<(Digest, Render)>,
    /// How often in a row these inputs have failed to render.
    failures: u32,
    /// The newest revision that was reported healthy, and the newest that took the service off the cluster.
    healthy_at: Revision,
    left_at: Revision,
    /// Since when, as far as this scheduler has seen, this revision has been due to be healthy and is not.
    unwell: Option<(Revision, Timestamp)>,
    /// The claimants that have a standing here.
    involved: Vec<ResourceKey>,
}

pub enum Render {
    Asked { deadline: Timestamp },
    Failed { message: String, retry: Option<Timestamp> },
    Done(Rendered),
}

pub type Verdict = (PlacementState, Option<String>);

pub fn because(state: PlacementState, message: impl Into<String>) -> Verdict {
    (state, Some(message.into()))
}

/// A refusal is an error, since no time mends it.
pub fn awaiting(wanted: &str) -> Verdict {
    match reach::as_error(wanted) {
        Some(error) => because(PlacementState::Failed, error),
        None => because(PlacementState::Waiting, format!("waiting for {wanted}")),
    }
}

#[derive(Default)]
struct Judgement {
    verdicts: Vec<(ResourceKey, Verdict)>,
    /// The claimant in whose rollouts the cluster takes part, and whether it has what that one wants.
    rolls: Option<ResourceKey>,
    current: bool,
    /// The claimant whose removal from the cluster the deletion guard counts.
    leaves: Option<ResourceKey>,
}

impl Service {
    pub fn place(&mut self, handle: &str, cause: Option<&Trace>, neighbours: &Neighbours, context: &mut Context) {
        // A cluster that is not registered is left exactly as it is.
        let cluster = context.catalog.cluster(handle);
        self.choose_variants(handle, cluster, context);
        let involved = self.placements.get(handle).into_iter().flat_map(|placement| &placement.involved);
        for owner in involved {
            if let Some(claimant) = self.claimants.get_mut(owner) {
                claimant.rolling.proposals.remove(handle);
                claimant.window.leave(handle);
            }
        }
        let Judgement { verdicts, rolls, current, leaves } =
            cluster.map(|cluster| self.judge(cluster, neighbours, context)).unwrap_or_default();
        self.note_undecided(handle, &verdicts, context);
        let Some(placement) = self.placements.get_mut(handle) else { return };
        placement.time_health(verdicts.iter().any(|(_, (state, _))| *state == PlacementState::Suspended), context.now);
        let involved = verdicts.iter().map(|(owner, _)| owner.clone()).collect();
        let gone = std::mem::replace(&mut placement.involved, involved);
        let gone = gone.into_iter().filter(|owner| !placement.involved.contains(owner)).map(|owner| (owner, None));
        for (owner, verdict) in gone.chain(verdicts.into_iter().map(|(owner, verdict)| (owner, Some(verdict)))) {
            let claimant = self.claimants.entry(owner.clone()).or_default();
            let rolls = rolls.as_ref() == Some(&owner);
            let mut standing = verdict.map(|verdict| Standing {
                rolls,
                current: rolls && current,
                leaves: leaves.as_ref() == Some(&owner),
                ..placement.standing(handle, cluster, &owner, verdict)
            });
            standing
                .iter_mut()
                .for_each(|standing| standing.warnings.extend(claimant.variants.warnings(handle).cloned()));
            let standings = &mut claimant.standings;
            if standings.get(handle) != standing.as_ref() {
                self.cause = cause.cloned().or(self.cause.take());
                context.agenda.now(Work::conclude(&self.name, &owner));
                match standing {
                    Some(standing) => standings.insert(standing),
                    None => drop(standings.remove(handle)),
                }
            }
        }
    }

    fn choose_variants(&mut self, handle: &str, cluster: Option<Cluster>, context: &mut Context) {
        for owner in &self.global {
            let Some(claimant) = self.claimants.get_mut(owner).filter(|it| it.variants.is_templated()) else {
                continue;
            };
            let selected = cluster.filter(|cluster| claimant.intent.selector.selects(cluster) == Some(true));
            if claimant.variants.choose(handle, selected.and_then(|cluster| cluster.values(false)).as_ref()) {
                context.agenda.now(Work::Vary { service: self.name.clone(), owner: owner.clone() });
            }
        }
    }

    /// A cluster that may never be selected is no part of a service's health, but its status mentions it.
    fn note_undecided(&mut self, handle: &str, verdicts: &[(ResourceKey, Verdict)], context: &mut Context) {
        let cluster = context.catalog.cluster(handle);
        for owner in &self.global {
            let Some(claimant) = self.claimants.get_mut(owner) else { continue };
            let placed = verdicts.iter().any(|(placed, _)| placed == owner);
            let described = cluster.filter(|cluster| !placed && !cluster.resource.is_placeholder());
            let choice = described.map(|cluster| claimant.intent.selector.choose(&cluster));
            let wanted = if let Some(Choice::Undecided(wanted)) = &choice { Some(wanted) } else { None };
            if claimant.undecided.get(handle) != wanted {
                context.agenda.now(Work::conclude(&self.name, owner));
                match wanted {
                    Some(wanted) => claimant.undecided.insert(handle.into(), wanted.clone()),
                    None => claimant.undecided.remove(handle),
                };
            }
        }
    }

    fn judge(&mut self, cluster: Cluster, neighbours: &Neighbours, context: &mut Context) -> Judgement {
        let task = self.placements.get(cluster.handle).and_then(|placement| placement.task.as_ref());
        let open = task.filter(|task| task.action != Action::Done);
        let holder = open.filter(|task| task.action == Action::Apply).map(|task| &task.owner);
        let mut contenders = self.contenders(&cluster, holder, context.catalog);
        if contenders.is_empty() && open.is_none() {
            return Judgement::default();
        }
        let leaving = open.filter(|task| !contenders.contains(&task.owner)).cloned();
        let stranded = leaving.as_ref().and_then(|task| self.stranded(task, &cluster, context.catalog));
        if let Some(task) = leaving.as_ref().filter(|_| stranded.is_some()) {
            // Any other that wants the name goes on waiting, since to replace the service would prune it.
            contenders.sort_by_key(|heir| !self.may_evict(heir, &task.owner, &cluster, context.catalog));
        }
        let evicted = (leaving.as_ref().zip(contenders.first()))
            .is_some_and(|(task, heir)| self.may_evict(heir, &task.owner, &cluster, context.catalog));
        let placement = self.placements.entry(cluster.handle.into()).or_default();
        let (service, needs) = (&self.name, BTreeSet::new());
        let mut look = Look {
            service,
            cluster,
            placement,
            neighbours,
            context,
            needs,
            write: None,
            proposal: None,
            currency: Default::default(),
        };
        let (mut verdicts, mut rolls, mut leaves) = (Vec::new(), None, None);

        if let Some(task) = leaving {
            let (owner, applied) = (&task.owner, task.action == Action::Apply);
            let intent = self.claimants.get(owner).map(|claimant| claimant.intent.clone()).unwrap_or_default();
            let catalog = look.context.catalog;
            let heir = contenders.first().filter(|heir| catalog.relates(heir, owner, Resource::governs));
            let verdict = match intent.selector.choose(&cluster) {
                _ if stranded.is_some() && evicted => Some(because(PlacementState::Removing, "it is being taken over")),
                _ if stranded.is_some() => {
                    look.keep(&task, &intent);
                    Some((PlacementState::Failed, stranded))
                }
                Choice::Undecided(wanted) if applied || task.held => {
                    look.keep(&task, &intent);
                    let message = match intent.selector {
                        Selector::Unknown => "it stays until it is known whether this cluster is selected".into(),
                        _ => format!("it stays as it is, waiting for {wanted}"),
                    };
                    Some(because(PlacementState::Waiting, message))
                }
                _ => look.release(&task, &intent, heir),
            };
            leaves = look.currency.leaves.then(|| owner.clone());
            // The name is free for another only once its holder has let go, or is content to be replaced.
            let stays = verdict.as_ref().is_some_and(|(state, _)| *state != PlacementState::Removing);
            if stays || look.write.is_some() {
                let held = because(PlacementState::Waiting, format!("{owner} still has the service name here"));
                verdicts.extend(contenders.drain(..).map(|contender| (contender, held.clone())));
            }
            verdicts.extend(verdict.map(|verdict| (owner.clone(), verdict)));
        }
        if let Some((winner, losers)) = contenders.split_first() {
            let claimant = self.claimants.entry(winner.clone()).or_default();
            let verdict = look.deploy(winner, claimant);
            rolls = (!look.observes(&claimant.intent)).then(|| winner.clone());
            verdicts.push((winner.clone(), verdict));
            verdicts.extend(losers.iter().map(|loser| {
                let mend = match look.context.catalog.relates(loser, winner, Resource::governs) {
                    true => "give one of them another name, or set reparent",
                    false => "it is another project's, so choose another name",
                };
                let message = format!("{winner} has the service name {} here; {mend}", self.name);
                (loser.clone(), because(PlacementState::Failed, message))
            }));
        }
        look.hold_or_free();
        if let Some((owner, held)) = look.heed_restore(|owner| self.claimants.get(owner)) {
            verdicts.retain(|(other, _)| *other != owner);
            verdicts.push((owner, held));
        }
        let Look { needs, mut write, proposal, currency, .. } = look;
        if let Some(proposal) = proposal {
            context.agenda.now(Work::conclude(&self.name, &proposal.write.task.owner));
            let rolling = &mut self.claimants.entry(proposal.write.task.owner.clone()).or_default().rolling;
            rolling.urgent |= !rolling.is_governed() || write.is_some();
            rolling.proposals.insert(cluster.handle.into(), Proposal { meanwhile: write.take(), ..proposal });
        }
        context.depend(&Work::place(&self.name, cluster.handle), needs);
        if let Some(write) = write {
            context.agenda.now(Work::conclude(&self.name, &write.task.owner));
            self.claimants.entry(write.task.owner.clone()).or_default().to_write.insert(cluster.handle.into(), write);
        }
        Judgement { verdicts, rolls, current: currency.current, leaves }
    }
}

impl Placement {
    /// Whether the task is news.
    pub fn set_task(&mut self, task: Task, sequence: u64) -> bool {
        let newer = sequence > self.sequence;
        if task.action != Action::Apply {
            self.left_at = self.left_at.max(task.revision);
        }
        if newer {
            (self.task, self.sequence) = (Some(task), sequence);
        }
        newer
    }

    pub fn set_report(&mut self, report: Report) {
        if report.state == ServiceState::Healthy {
            self.healthy_at = self.healthy_at.max(report.revision);
        }
        if self.report.as_ref().is_none_or(|known| report.follows(known)) {
            self.report = Some(Report { objects: Vec::new(), ..report });
        }
    }

    /// Only the first answer to the open question counts, since a second render may differ in its random values.
    pub fn set_render(&mut self, answer: TargetResult, now: Timestamp) {
        if let Some((inputs, render @ Render::Asked { .. })) = &mut self.render
            && *inputs == answer.inputs
        {
            *render = match answer.result {
                Ok(rendered) => Render::Done(rendered),
                Err(Failure { message, transient }) => {
                    let pause = RENDER_RETRY.saturating_mul(2u32.saturating_pow(self.failures));
                    self.failures = self.failures.saturating_add(1);
                    Render::Failed { message, retry: transient.then(|| after(now, pause.min(LONGEST_RENDER_RETRY))) }
                }
            };
        }
    }

    pub fn ask_render(&mut self, inputs: &Digest, deadline: Timestamp) {
        if self.render.as_ref().is_none_or(|(asked, _)| asked != inputs) {
            self.failures = 0;
        }
        self.render = Some((inputs.clone(), Render::Asked { deadline }));
    }

    /// Starts the back-off again. Says whether a retry is now due.
    pub fn hurry_render(&mut self) -> bool {
        self.failures = 0;
        self.render.take_if(|(_, render)| matches!(render, Render::Failed { retry: Some(_), .. })).is_some()
    }

    /// A render that has come meanwhile, or one of other inputs, stays.
    pub fn give_up_asking(&mut self, inputs: &Digest) {
        self.render.take_if(|(asked, render)| asked == inputs && matches!(render, Render::Asked { .. }));
    }

    pub fn forget_render(&mut self) {
        self.render = None;
    }

    pub fn applied(&self) -> Option<&Task> {
        self.task.as_ref().filter(|task| task.action == Action::Apply)
    }

    /// The owner whose objects are here, until a worker has confirmed their removal.
    pub fn occupant(&self) -> Option<&ResourceKey> {
        let removed = self.current_report().is_some_and(|report| report.state == ServiceState::Removed);
        let present = |task: &&Task| task.action == Action::Apply || (task.action == Action::Remove && !removed);
        self.task.as_ref().filter(present).map(|task| &task.owner)
    }

    pub fn is_healthy(&self) -> bool {
        self.current_report().is_some_and(|report| report.state == ServiceState::Healthy)
    }

    /// It has a revision to apply that has never been reported healthy.
    pub fn is_unproven(&self) -> bool {
        self.applied().is_some_and(|task| self.healthy_at < task.revision)
    }

    pub fn unwell_since(&self) -> Option<Timestamp> {
        self.unwell.map(|(_, since)| since)
    }

    fn time_health(&mut self, suspended: bool, now: Timestamp) {
        let revision = self.applied().filter(|_| !suspended && !self.is_healthy()).map(|task| task.revision);
        self.unwell =
            revision.map(|revision| self.unwell.filter(|(timed, _)| *timed == revision).unwrap_or((revision, now)));
    }

    /// Since it last came to the cluster, as far as this scheduler has seen.
    pub fn was_healthy(&self) -> bool {
        self.healthy_at > self.left_at
    }

    pub fn rendered(&self, inputs: &Digest) -> Option<&Rendered> {
        match &self.render {
            Some((asked, Render::Done(rendered))) if asked == inputs => Some(rendered),
            _ => self.applied().filter(|task| task.inputs == *inputs)?.rendered.as_ref(),
        }
    }

    pub fn current_report(&self) -> Option<&Report> {
        self.report.as_ref().filter(|report| Some(report.revision) == self.task.as_ref().map(|task| task.revision))
    }

    pub fn health(&self) -> Verdict {
        let Some(report) = self.current_report() else { return (PlacementState::Applying, None) };
        let state = match report.state {
            ServiceState::Healthy => PlacementState::Healthy,
            ServiceState::Failed => PlacementState::Failed,
            ServiceState::Suspended => PlacementState::Suspended,
            ServiceState::Differs => PlacementState::Differs,
            ServiceState::Matches => PlacementState::Matches,
            ServiceState::Progressing | ServiceState::Removed => PlacementState::Applying,
        };
        (state, report.message.clone())
    }

    pub fn given(&self, cluster: Option<Cluster>, owner: &ResourceKey) -> Given {
        let rollout = self.applied().filter(|task| task.owner == *owner).map(|task| task.rollout);
        let unmet = rollout.is_none() && cluster.is_some_and(|cluster| cluster.facts.is_none());
        Given { rollout, health: self.health().0, unmet }
    }

    fn standing(&self, handle: &str, cluster: Option<Cluster>, owner: &ResourceKey, verdict: Verdict) -> Standing {
        let (state, message) = verdict;
        let task = self.task.as_ref().filter(|task| task.owner == *owner);
        let report = task.and(self.report.as_ref());
        let rendered = task.iter().flat_map(|task| &task.rendered).flat_map(|rendered| &rendered.warnings);
        let reported = task.and(self.current_report()).into_iter().flat_map(|report| &report.warnings);
        let rivals = task.iter().flat_map(|_| &self.involved).filter(|other| *other != owner);
        let rivals = rivals.map(|rival| format!("{rival} also claims this service name here"));
        Standing {
            status: PlacementStatus {
                cluster: handle.into(),
                state,
                wanted: task.map(|task| task.revision.counter),
                wanted_source: task.map(|task| task.source.clone()).filter(|source| !source.is_empty()),
                applied: report.and_then(|report| report.applied.clone()),
                reported: report.map(|report| report.revision.counter),
                message,
            },
            warnings: rivals.chain(rendered.chain(reported).cloned()).collect(),
            rolls: false,
            current: false,
            leaves: false,
            given: self.given(cluster, owner),
        }
    }
}
