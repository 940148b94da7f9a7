//! One step of a rollout: which clusters may go next, and whether it must halt. Services and stacks share it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tender_proto::{
    kinds::OfflineRule,
    rollout::{ClusterState, Policy, Position, Wave, WavePhase, WaveProgress},
};

use crate::core::after;

pub const LISTED_CLUSTERS: usize = 10;

pub struct Member<'a> {
    pub handle: &'a str,
    /// Absent while they are not known.
    pub tags: Option<&'a BTreeMap<String, String>>,
    pub state: ClusterState,
    /// A change is ready for it, even if it is offline.
    pub pending: bool,
    /// Someone has approved exactly that change.
    pub approved: bool,
    /// It takes a slot, for this rollout's change or for an earlier one's.
    pub busy: bool,
    /// It has been given something since the last good rollout, or is away and may be owed something.
    pub changed: bool,
}

pub struct Situation<'a> {
    pub policy: &'a Policy,
    /// In the order of their handles.
    pub members: &'a [Member<'a>],
    pub position: Position,
    pub forgiven: &'a BTreeSet<String>,
    pub paused: bool,
    pub halted: bool,
    pub now: Timestamp,
}

#[derive(Default)]
pub struct Step {
    pub position: Position,
    /// Members, by index, whose change may be made now.
    pub admitted: Vec<usize>,
    /// Those whose change waits for an approval. They are all of the wave at `position`.
    pub gated: Vec<usize>,
    /// The failures that count. If `halts`, there are more than the budget.
    pub failed: Vec<usize>,
    pub halts: bool,
    pub complete: bool,
    pub waiting_for: Option<String>,
    /// When to look again, if nothing happens before.
    pub due: Option<Timestamp>,
    pub waves: Vec<WaveProgress>,
}

/// Each wave's members, by index.
pub fn divide(policy: &Policy, members: &[Member]) -> Vec<Vec<usize>> {
    let mut left: Vec<_> = (0..members.len()).collect();
    let take = |wave: &Wave| {
        let has_tags = |index: &mut usize| {
            wave.tags.iter().all(|(name, value)| members[*index].tags.and_then(|tags| tags.get(name)) == Some(value))
        };
        let size = wave.size.map_or(usize::MAX, |size| size.rounded_up(members.len()));
        left.extract_if(.., has_tags).take(size).collect()
    };
    policy.waves.iter().map(take).collect()
}

impl Member<'_> {
    /// It may yet fail, or turn out to need its wave again.
    fn is_unsettled(&self) -> bool {
        matches!(self.state, ClusterState::Preparing | ClusterState::InFlight)
    }
}

impl Situation<'_> {
    pub fn step(&self) -> Step {
        let waves = divide(self.policy, self.members);
        let mut step = Step { position: self.rewound(&waves), ..Step::default() };
        let mut phase = WavePhase::Progressing;
        loop {
            step.failed = self.failures(&waves, step.position.wave);
            step.halts = step.failed.len() > self.policy.failure_budget.rounded_down(self.members.len());
            let Some(wave) = waves.get(step.position.wave) else { break };
            if self.halted || step.halts {
                (phase, step.position.soaking_since) = (WavePhase::Halted, None);
                break;
            }
            let earlier = waves.iter().take(step.position.wave).flatten().copied();
            let unsettled: Vec<_> = earlier.filter(|index| self.members[*index].is_unsettled()).collect();
            if !unsettled.is_empty() {
                step.waiting_for = Some(self.awaiting("an earlier wave to settle, on", &unsettled));
                phase = WavePhase::Progressing;
                break;
            }
            phase = self.work_on(&self.policy.waves[step.position.wave], wave, &mut step);
            if phase != WavePhase::Passed {
                break;
            }
            step.position = Position { wave: step.position.wave + 1, soaking_since: None };
        }
        // A cluster may come back after the last wave has passed.
        let settled = !self.members.iter().any(Member::is_unsettled);
        step.complete = step.position.wave >= waves.len() && settled && !self.halted && !step.halts;
        step.waves = self.describe(&waves, step.position, phase);
        step
    }

    /// A wave that has passed is taken up again if one of its clusters has something new to get, or its proof is gone.
    fn rewound(&self, waves: &[Vec<usize>]) -> Position {
        let reopens = |wave: &Vec<usize>| {
            let any = |test: &dyn Fn(&Member) -> bool| wave.iter().any(|index| test(&self.members[*index]));
            let proven = any(&|it| it.state == ClusterState::Healthy || self.forgiven.contains(it.handle));
            any(&|it| it.pending) || (!proven && any(&|it| it.state == ClusterState::Failed))
        };
        match waves.iter().take(self.position.wave).position(reopens) {
            Some(wave) => Position { wave, soaking_since: None },
            None => Position { wave: self.position.wave.min(waves.len()), ..self.position },
        }
    }

    /// A render that fails in a later wave has harmed nothing, and counts only when that wave is reached.
    fn failures(&self, waves: &[Vec<usize>], current: usize) -> Vec<usize> {
        let placed = waves.iter().enumerate().flat_map(|(wave, members)| members.iter().map(move |it| (wave, *it)));
        let counts = |(wave, index): &(usize, usize)| {
            let member = &self.members[*index];
            member.state == ClusterState::Failed
                && (member.changed || *wave <= current)
                && !self.forgiven.contains(member.handle)
        };
        placed.filter(counts).map(|(_, index)| index).collect()
    }

    fn work_on(&self, wave: &Wave, indexes: &[usize], step: &mut Step) -> WavePhase {
        let those = |test: &dyn Fn(&Member) -> bool| -> Vec<usize> {
            indexes.iter().copied().filter(|index| test(&self.members[*index])).collect()
        };
        let in_state = |state| those(&|member| member.state == state);
        let soaking_since = step.position.soaking_since.take();
        let (preparing, offline) = (in_state(ClusterState::Preparing), in_state(ClusterState::Offline));
        let unapproved = those(&|member| wave.approval && member.pending && !member.approved);
        if !unapproved.is_empty() && preparing.is_empty() {
            step.gated = unapproved;
            step.waiting_for = Some(format!("`tender approve`, for wave {}", wave.name));
        }
        let cleared = those(&|it| it.pending && it.state != ClusterState::Offline && (it.approved || !wave.approval));
        let obstacle = self.obstacle(step);
        if obstacle.is_none() {
            self.admit(&cleared, step);
        }
        if !step.gated.is_empty() {
            return WavePhase::PendingApproval;
        }
        let (in_flight, healthy) = (in_state(ClusterState::InFlight), in_state(ClusterState::Healthy));
        let accepted = those(&|member| member.state == ClusterState::Failed && self.forgiven.contains(member.handle));
        let untouched = those(&|it| it.pending || it.changed || it.state == ClusterState::Failed).is_empty();
        let is_last = step.position.wave + 1 == self.policy.waves.len();
        // Nothing follows the last wave, so the health of earlier ones is proof enough for it.
        let vouched = is_last && self.members.iter().any(|member| member.state == ClusterState::Healthy);
        step.waiting_for = match () {
            () if !cleared.is_empty() => obstacle.clone().or(Some(self.awaiting("their turn on", &cleared))),
            () if !in_flight.is_empty() => Some(self.awaiting("health on", &in_flight)),
            () if !preparing.is_empty() => Some(self.awaiting("the change to be ready for", &preparing)),
            () if !offline.is_empty() && self.policy.offline == OfflineRule::Wait => {
                Some(self.awaiting("the return of offline or suspended", &offline))
            }
            () if untouched && (is_last || offline.len() < indexes.len().max(1)) => return WavePhase::Passed,
            () if healthy.is_empty() && accepted.is_empty() && !vouched => Some(self.lacking_proof(wave, &offline)),
            () => None,
        };
        if step.waiting_for.is_some() {
            // A look at the source that finds nothing new must not start the soak again.
            step.position.soaking_since =
                soaking_since.filter(|_| cleared.is_empty() && in_flight.is_empty() && !preparing.is_empty());
            return WavePhase::Progressing;
        }
        let since = soaking_since.unwrap_or(self.now);
        step.position.soaking_since = Some(since);
        if let Some(end) = Some(after(since, wave.soak)).filter(|end| self.now < *end) {
            (step.due, step.waiting_for) = (Some(end), Some(format!("wave {} to soak, until {end:.0}", wave.name)));
            return WavePhase::Soaking;
        }
        // A cluster that was skipped finds this revision on its return, and no older one.
        let skipped = those(&|member| member.pending);
        if !skipped.is_empty() && obstacle.is_some() {
            step.waiting_for = obstacle;
            return WavePhase::Progressing;
        }
        step.admitted.extend(skipped);
        WavePhase::Passed
    }

    fn lacking_proof(&self, wave: &Wave, offline: &[usize]) -> String {
        match offline {
            [] => format!("a healthy cluster in wave {}; `tender rollout resume` goes on without one", wave.name),
            offline => format!("a healthy cluster in wave {}; offline: {}", wave.name, self.names(offline)),
        }
    }

    /// What keeps any change from starting now.
    fn obstacle(&self, step: &mut Step) -> Option<String> {
        if self.paused {
            return Some("`tender rollout resume`".into());
        }
        step.due = self.policy.closed_until(self.now);
        step.due.map(|opens| format!("the window that opens at {opens:.0}"))
    }

    fn admit(&self, cleared: &[usize], step: &mut Step) {
        let limit = self.policy.max_in_flight.map_or(usize::MAX, |limit| limit.rounded_up(self.members.len()));
        // Skipped clusters that return can take it past the limit, and then not even a replacement may start.
        let Some(free) = limit.checked_sub(self.members.iter().filter(|member| member.busy).count()) else { return };
        let (replaced, fresh): (Vec<usize>, Vec<_>) = cleared.iter().partition(|index| self.members[**index].busy);
        step.admitted.extend(replaced.into_iter().chain(fresh.into_iter().take(free)));
    }

    fn awaiting(&self, what: &str, indexes: &[usize]) -> String {
        format!("{what} {}", self.names(indexes))
    }

    pub fn names(&self, indexes: &[usize]) -> String {
        listed(indexes.iter().map(|index| self.members[*index].handle))
    }

    fn describe(&self, waves: &[Vec<usize>], position: Position, phase: WavePhase) -> Vec<WaveProgress> {
        let described = self.policy.waves.iter().zip(waves).enumerate().map(|(number, (wave, indexes))| {
            let phase = match number.cmp(&position.wave) {
                std::cmp::Ordering::Less => WavePhase::Passed,
                std::cmp::Ordering::Equal => phase,
                std::cmp::Ordering::Greater => WavePhase::Queued,
            };
            let soaking_since = position.soaking_since.filter(|_| phase == WavePhase::Soaking);
            let progress = tally(&wave.name, phase, indexes.iter().map(|index| &self.members[*index]));
            WaveProgress { soak_ends: soaking_since.map(|since| after(since, wave.soak)), ..progress }
        });
        described.collect()
    }
}

pub fn tally<'a>(name: &str, phase: WavePhase, members: impl Iterator<Item = &'a Member<'a>>) -> WaveProgress {
    let mut progress = WaveProgress { name: name.into(), phase, ..WaveProgress::default() };
    for member in members {
        *progress.counts.entry(member.state).or_default() += 1;
        let listed = progress.clusters.entry(member.state).or_default();
        listed.extend((listed.len() < LISTED_CLUSTERS).then(|| member.handle.into()));
    }
    progress
}

/// The first few handles, and how many more there are.
pub fn listed<'a>(mut handles: impl Iterator<Item = &'a str>) -> String {
    let first = handles.by_ref().take(LISTED_CLUSTERS).collect::<Vec<_>>().join(", ");
    match handles.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
