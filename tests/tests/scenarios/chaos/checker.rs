//! What must hold after any faults.

mod doctored;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tender_proto::api::Summary;
use tender_proto::run::Phase;

use super::evidence::Evidence;
use super::history::Fact;
use super::workload::rollouts::{GATED, LASTING_SERVICES, label, objects_at};
use super::workload::{CLIENTS, note_names};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    NoWriteLost,
    NoApplyTwice,
    NoneUnapproved,
    NothingWronglyDeleted,
    NoStepBack,
    AuditUnbroken,
    Converged,
    NoCrash,
    Progress,
}

/// Each rule that is broken, with how.
pub fn check(evidence: &Evidence) -> BTreeMap<Rule, Vec<String>> {
    let findings = [
        (Rule::NoWriteLost, lost_writes(evidence)),
        (Rule::NoApplyTwice, repeated_applies(evidence)),
        (Rule::NoneUnapproved, [unapproved_applies(evidence), unapproved_versions(evidence)].concat()),
        (Rule::NothingWronglyDeleted, wrong_deletions(evidence)),
        (Rule::NoStepBack, steps_back(evidence)),
        (Rule::AuditUnbroken, [breaks_in_the_chain(evidence), deeds_off_the_record(evidence)].concat()),
        (Rule::Converged, divergences(evidence)),
        (Rule::NoCrash, crashes(evidence)),
        (Rule::Progress, standstills(evidence)),
    ];
    findings.into_iter().filter(|(_, found)| !found.is_empty()).collect()
}

impl Evidence {
    pub fn facts(&self) -> impl DoubleEndedIterator<Item = &Fact> {
        self.history.iter().map(|entry| &entry.fact)
    }

    fn had_happened(&self, by: Timestamp, fits: impl Fn(&Fact) -> bool) -> bool {
        self.history.iter().any(|entry| entry.at <= by && fits(&entry.fact))
    }

    /// How often each run's APPLY step has begun.
    pub fn applies(&self) -> BTreeMap<&String, usize> {
        tally(self.facts().filter_map(|fact| if let Fact::Applied(run) = fact { Some(run) } else { None }))
    }
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn lost_writes(evidence: &Evidence) -> Vec<String> {
    let is_kept = |fact: &&Fact| match fact {
        Fact::Noted(number) => note_names(*number).iter().all(|name| evidence.notes.contains(name)),
        Fact::NoteUnseen(_) => false,
        Fact::RunRequested(run) | Fact::Applied(run) => evidence.runs.contains_key(run),
        Fact::RunApproved(run) => evidence.runs.get(run).is_some_and(|run| run.approved),
        Fact::RunRejected(run) => evidence.runs.get(run).is_some_and(|run| run.phase == Phase::Cancelled),
        _ => true,
    };
    let halves = tally(evidence.notes.iter().filter_map(|name| Some(name.rsplit_once('-')?.0)));
    let torn = halves.into_iter().filter(|(_, count)| *count != 2).map(|(note, _)| format!("{note} is half there"));
    evidence.facts().filter(|fact| !is_kept(fact)).map(|fact| format!("{fact:?}")).chain(torn).collect()
}

fn repeated_applies(evidence: &Evidence) -> Vec<String> {
    let repeated = evidence.applies().into_iter().filter(|(_, count)| *count > 1);
    repeated.map(|(run, count)| format!("{run} applied {count} times")).collect()
}

fn unapproved_applies(evidence: &Evidence) -> Vec<String> {
    let (mut approved, mut found) = (BTreeSet::new(), Vec::new());
    for fact in evidence.facts() {
        match fact {
            Fact::ApprovingRun(run) => drop(approved.insert(run)),
            Fact::Applied(run) if !approved.contains(run) => found.push(format!("{run} applied before any approval")),
            _ => {}
        }
    }
    found
}

fn unapproved_versions(evidence: &Evidence) -> Vec<String> {
    let unapproved = evidence.writes.iter().filter(|write| write.name.starts_with(GATED)).filter(|write| {
        let Some((_, value)) = write.left.as_ref().filter(|(_, value)| value != "kept") else { return false };
        !evidence.had_happened(write.at, |fact| matches!(fact, Fact::ApprovingVersion(it) if label(*it) == *value))
    });
    unapproved.map(|write| format!("{write:?}")).collect()
}

fn wrong_deletions(evidence: &Evidence) -> Vec<String> {
    let deletions = evidence.writes.iter().filter(|write| write.left.is_none());
    let wrong = deletions.filter(|write| {
        let version = write.name.rsplit_once("-only-").and_then(|(_, version)| version.parse::<u32>().ok());
        let is_replaced_by = |newer: &u32| version.is_some_and(|version| version < *newer);
        !evidence.had_happened(write.at, |fact| match fact {
            Fact::Committing(newer) => is_replaced_by(newer) && !write.name.starts_with(GATED),
            Fact::ApprovingVersion(newer) => is_replaced_by(newer),
            Fact::DeletingService(service) => write.name.contains(&format!("-{service}-")),
            _ => false,
        })
    });
    let lasting = evidence.first_objects.iter().filter(|(name, _)| name.ends_with("-app") || name.ends_with("-keep"));
    let replaced = lasting.filter(|(name, first)| evidence.objects.get(*name).is_none_or(|now| now.uid != first.uid));
    let replaced = replaced.map(|(name, _)| format!("{name} is not the object that it was"));
    wrong.map(|write| format!("{write:?}")).chain(replaced).collect()
}

fn steps_back(evidence: &Evidence) -> Vec<String> {
    let left = evidence.writes.iter().filter_map(|write| Some((&write.name, write.left.as_ref()?)));
    let in_order: Vec<_> = left.collect::<BTreeSet<_>>().into_iter().collect();
    let back = in_order.array_windows().filter(|[(name, (_, old)), (same, (_, new))]| name == same && new < old);
    back.map(|pair| format!("{pair:?}")).collect()
}

fn breaks_in_the_chain(evidence: &Evidence) -> Vec<String> {
    let mut found: Vec<_> = evidence.tampering.iter().cloned().collect();
    let (mut last, mut numbers) = (0, BTreeMap::new());
    for event in &evidence.events {
        let (record, number) = &event.origin;
        let follows = std::mem::replace(&mut last, event.sequence) + 1 == event.sequence;
        let follows_in_its_record = numbers.insert(record, *number).unwrap_or(0) + 1 == *number;
        // The relay raises these when it believes that the trail was tampered with.
        let is_alarm = event.kind.starts_with("audit.");
        if !follows || !follows_in_its_record || is_alarm {
            found.push(format!("{event:?}"));
        }
    }
    found
}

fn deeds_off_the_record(evidence: &Evidence) -> Vec<String> {
    let relevant = evidence.events.iter().filter(|it| it.kind != "run.step-started" || it.message.contains("APPLY"));
    let counts = tally(relevant.map(|event| (event.subject.rsplit('/').next().unwrap(), event.kind.as_str())));
    let is_once = |name: &str, kind: &str| counts.get(&(name, kind)) == Some(&1);
    let run_has = |id, kind| evidence.runs.get(id).is_none_or(|run| is_once(&run.name, kind));
    let is_recorded = |fact| match fact {
        &Fact::Noted(number) => note_names(number).iter().all(|name| is_once(name, "configmap.created")),
        Fact::RunRequested(run) => run_has(run, "run.queued"),
        Fact::RunApproved(run) => run_has(run, "run.approved"),
        Fact::RunRejected(run) => run_has(run, "run.rejected"),
        Fact::Applied(run) => run_has(run, "run.step-started"),
        _ => true,
    };
    evidence.facts().filter(|fact| !is_recorded(*fact)).map(|fact| format!("not exactly one event: {fact:?}")).collect()
}

fn divergences(evidence: &Evidence) -> Vec<String> {
    let newest = evidence.facts().rev().find_map(|fact| if let Fact::Committing(it) = fact { Some(*it) } else { None });
    let wanted = BTreeSet::from_iter(objects_at(newest.unwrap_or(1)));
    let held = evidence.objects.iter().map(|(name, object)| (name.clone(), object.value.clone())).collect();
    let mut found: Vec<_> = wanted.symmetric_difference(&held).map(|it| format!("missing or stray: {it:?}")).collect();
    if evidence.services != LASTING_SERVICES.map(|name| (name.to_owned(), Summary::Ready)).into() {
        found.push(format!("the services are {:?}", evidence.services));
    }
    let applies = evidence.applies();
    for (id, run) in &evidence.runs {
        // No step fails, so a run that has failed was given up for no reason.
        let is_settled = match run.phase {
            Phase::Successful => applies.contains_key(id),
            Phase::Cancelled => !applies.contains_key(id),
            phase => phase == Phase::Lost,
        };
        found.extend((!is_settled).then(|| format!("{run:?}, with {:?} applies", applies.get(id))));
    }
    found
}

fn crashes(evidence: &Evidence) -> Vec<String> {
    evidence.facts().filter(|fact| matches!(fact, Fact::Crashed(_))).map(|fact| format!("{fact:?}")).collect()
}

/// A system that does nothing breaks no other rule.
fn standstills(evidence: &Evidence) -> Vec<String> {
    let facts: Vec<_> = evidence.facts().skip_while(|fact| !matches!(fact, Fact::Fault(_))).collect();
    let mut found = Vec::new();
    for (episode, after) in facts.split(|fact| **fact == Fact::Healed).enumerate().skip(1) {
        let calm: Vec<_> = after.iter().take_while(|fact| !matches!(fact, Fact::Fault(_))).copied().collect();
        let idle = CLIENTS.into_iter().filter(|client| !calm.contains(&&Fact::Finished((*client).into())));
        found.extend(idle.map(|client| format!("{client} finished nothing after episode {episode}")));
    }
    let deeds = [
        ("note", facts.iter().any(|fact| matches!(fact, Fact::Noted(_)))),
        ("approval of a version", facts.iter().any(|fact| matches!(fact, Fact::ApprovingVersion(_)))),
        ("APPLY", facts.iter().any(|fact| matches!(fact, Fact::Applied(_)))),
        ("deletion in the API server's log", evidence.writes.iter().any(|write| write.left.is_none())),
    ];
    found.extend(deeds.into_iter().filter(|(_, done)| !done).map(|(deed, _)| format!("there was no {deed}")));
    found
}
