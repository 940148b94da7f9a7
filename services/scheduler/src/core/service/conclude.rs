//! Turning what a claimant's placements found into render requests, one write, and perhaps a burial.

use std::{collections::BTreeMap, time::Duration};

use tender_proto::{
    event::Journal,
    expand::{Job, Render},
    ids::ResourceKey,
    reach,
    resource::Resource,
    status::{PlacementState, ServiceStatus},
};

use super::{Service, claimant::Claimant, problems, rolling::Verdicts};
use crate::core::{Context, Decision, Load, ServiceWrite, after, agenda::Work, refusals, sources::Asker};

/// Small enough that several expanders share a rollout, and large enough that a chart is unpacked for many.
const CLUSTERS_PER_REQUEST: usize = 32;
/// Half of NATS's limit on a message is left for the recipe.
const METADATA_PER_REQUEST: usize = 1 << 20;
/// Each status costs a disk sync, and a rollout brings a report from every cluster.
const STATUS_INTERVAL: Duration = Duration::from_millis(100);
/// The interval grows by itself for this many clusters under way, up to a second.
const CLUSTERS_PER_INTERVAL: usize = 1000;
const LISTED_CLUSTERS: usize = 100;
const LISTED_WARNINGS: usize = 20;

impl Service {
    pub fn conclude(&mut self, owner: &ResourceKey, context: &mut Context) {
        let (Some(claimant), Some(entry)) = (self.claimants.get_mut(owner), context.catalog.entry(owner)) else {
            return;
        };
        let admitted = claimant.window.admit(CLUSTERS_PER_REQUEST);
        if !admitted.is_empty() {
            // They come first on the agenda, so this is still the only conclusion that writes.
            admitted.iter().for_each(|handle| context.agenda.now(Work::place(&self.name, handle)));
            return context.agenda.now(Work::conclude(&self.name, owner));
        }
        let resource = &entry.resource;
        let asker = Asker { owner, service: Some(&self.name), cause: self.cause.as_ref().unwrap_or(&resource.trace) };
        claimant.request_renders(&asker, context);

        for blob in std::mem::take(&mut claimant.rolling.to_load) {
            context.decisions.push(Decision::Load(Load { service: self.name.clone(), owner: owner.clone(), blob }));
        }

        let is_current =
            !resource.is_tombstone() && context.catalog.service_name(resource).as_ref() == Some(&self.name);
        let count = |state| claimant.standings.count(|footing| footing.state == state);
        let (rendering, applying) = (count(PlacementState::Rendering), count(PlacementState::Applying));
        // Tasks need a status and an event to go before them, so they gather while many more are coming.
        let gathers = context.paced && rendering > CLUSTERS_PER_REQUEST;
        let urgent = std::mem::take(&mut claimant.rolling.urgent) && !gathers;
        if claimant.to_write.is_empty() {
            if !is_current {
                return;
            }
            if resource.deletion.is_some() && claimant.standings.is_empty() && claimant.waiting.is_empty() {
                let (key, service) = (owner.clone(), Some(self.name.clone()));
                return context.decisions.push(Decision::Bury { key, generation: resource.generation, service });
            }
            let longer = STATUS_INTERVAL * ((rendering + applying) / CLUSTERS_PER_INTERVAL).min(9) as u32;
            let quiet_until = claimant.quiet_until.map(|time| after(time, longer));
            if let Some(time) = quiet_until.filter(|time| !urgent && context.now < *time) {
                return context.agenda.at(time, Work::conclude(&self.name, owner));
            }
        }
        let (mut rollouts, mut rollout) = (None, Verdicts::default());
        if is_current && resource.deletion.is_none() && claimant.observed.is_some() {
            (rollouts, rollout) = claimant.roll(&self.placements, resource, &asker, context);
        }
        let writes = std::mem::take(&mut claimant.to_write);
        let status = claimant.status(&self.name, resource, rollout);
        if writes.is_empty() && rollouts.is_none() && claimant.stored.as_ref() == Some(&status) {
            claimant.quiet_until = None;
            return;
        }
        let mut journal = Journal::new("scheduler", context.now, asker.cause.clone());
        let mut by_verb = BTreeMap::<_, Vec<_>>::new();
        for write in writes.values() {
            by_verb
                .entry((write.verb, &write.task.source))
                .or_default()
                .push(format!("{}@{}", write.task.cluster, write.task.revision.counter));
        }
        let stored = claimant.stored.as_ref().filter(|stored| stored.uid == resource.uid);
        let stored = stored.map(|stored| refusals::among(&stored.errors, &stored.problems));
        let found = refusals::among(&status.errors, &status.problems);
        journal.events.extend(context.refusal_events(resource, stored, found, asker.cause));
        for ((verb, source), clusters) in by_verb {
            if let Some(verb) = verb {
                journal.note(owner, verb, source, format!("service {} on {}", self.name, clusters.join(" ")));
            }
        }
        let quiet_until = after(context.now, STATUS_INTERVAL);
        claimant.quiet_until = Some(quiet_until);
        if is_current && resource.deletion.is_some() && claimant.standings.is_empty() {
            // These tasks put the burial off, and their being stored changes no standing.
            context.agenda.at(quiet_until, Work::conclude(&self.name, owner));
        }
        context.decisions.push(Decision::Service(Box::new(ServiceWrite {
            lease: context.lease,
            rollouts,
            status,
            events: journal.events,
            tasks: writes.into_values().map(|write| (write.task, write.previous)).collect(),
            trace: journal.trace,
        })));
    }
}

impl Claimant {
    fn request_renders(&mut self, asker: &Asker, context: &mut Context) {
        for (ready, targets) in std::mem::take(&mut self.to_render).into_values() {
            let mut targets = targets.into_iter().peekable();
            while targets.peek().is_some() {
                let (mut batch, mut metadata) = (Vec::new(), 0);
                while let Some(target) =
                    targets.next_if(|_| batch.len() < CLUSTERS_PER_REQUEST && metadata < METADATA_PER_REQUEST)
                {
                    metadata += target.cluster.metadata.to_string().len();
                    batch.push(target);
                }
                let render = Render { recipe: ready.recipe.clone(), targets: batch };
                context.ask(asker, Job::Render(Box::new(render)), Some(asker.cause.clone()));
            }
        }
    }

    fn status(&self, service: &str, resource: &Resource, rollout: Verdicts) -> ServiceStatus {
        let mut counts = BTreeMap::new();
        for (footing, handles) in self.standings.groups() {
            *counts.entry(footing.state).or_default() += handles.len() as u32;
        }
        let (mut clusters, mut troubled) = (Vec::new(), Vec::new());
        for state in counts.keys().copied() {
            let listed = self.standings.first(LISTED_CLUSTERS - clusters.len(), move |it| it.state == state);
            clusters.extend(listed.map(|standing| standing.status.clone()));
            let is_trouble = state != PlacementState::Healthy;
            let explained = self.standings.first(usize::MAX, move |it| is_trouble && it.state == state && it.explained);
            troubled.extend(explained.map(|standing| &standing.status));
        }
        let warnings = self.standings.first(LISTED_WARNINGS, |footing| footing.warned).flat_map(|standing| {
            standing.warnings.iter().map(|warning| format!("cluster {}: {warning}", standing.status.cluster))
        });
        let undecided = self.undecided.iter().take(LISTED_WARNINGS);
        let awaited = undecided.clone().map(|(_, wanted)| wanted.clone());
        let unplaced = self.intent.selector.wanted_cluster().into_iter().chain(awaited).filter(|_| clusters.is_empty());
        let warnings = warnings.chain(undecided.filter(|_| !clusters.is_empty()).map(|(cluster, wanted)| {
            format!("cluster {cluster}: it is not known whether it is selected; waiting for {wanted}")
        }));
        let mut waiting = self.waiting.clone();
        let refusals = reach::take_errors(&mut waiting);
        ServiceStatus {
            service: service.into(),
            owner: resource.key.clone(),
            uid: resource.uid.clone(),
            observed_generation: resource.generation,
            snapshots: self.sources.snapshots(),
            waiting: waiting.into_iter().chain(unplaced).collect(),
            errors: refusals.into_iter().chain(self.sources.errors()).chain(rollout.error).collect(),
            warnings: rollout.warnings.into_iter().chain(warnings).take(LISTED_WARNINGS).collect(),
            rollout: rollout.progress,
            counts,
            problems: problems::group(&troubled),
            clusters,
        }
    }
}
