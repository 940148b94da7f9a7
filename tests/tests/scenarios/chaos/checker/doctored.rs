//! Each rule against a sound history that has been doctored.

use super::*;
use crate::chaos::clusters::{Object, Write};
use crate::chaos::evidence::{Event, Run};
use crate::chaos::history::Entry;

const APP: &str = "production-gated-app";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn write(second: i64, name: &str, version: Option<u32>) -> Write {
    Write { at: at(second), name: name.into(), left: version.map(|version| (second.unsigned_abs(), label(version))) }
}

fn sound() -> Evidence {
    let run = || "one".to_owned();
    let facts = [
        (10, Fact::Committing(1)),
        (20, Fact::ApprovingVersion(1)),
        (30, Fact::Fault("Pause".into())),
        (40, Fact::Noted(1)),
        (50, Fact::Committing(2)),
        (60, Fact::ApprovingVersion(2)),
        (70, Fact::RunRequested(run())),
        (71, Fact::ApprovingRun(run())),
        (72, Fact::Applied(run())),
        (73, Fact::RunApproved(run())),
        (74, Fact::RunRejected("two".into())),
        (80, Fact::DeletingService("passing1".into())),
        (90, Fact::Healed),
    ];
    let facts = facts.into_iter().chain(CLIENTS.map(|client| (100, Fact::Finished(client.into()))));
    let events = [
        ("note-1-first", 1, "configmap.created"),
        ("note-1-second", 1, "configmap.created"),
        ("net-1", 1, "run.queued"),
        ("net-1", 2, "run.approved"),
        ("net-1", 3, "run.step-started"),
        ("net-2", 1, "run.rejected"),
        ("open", 1, "globalservice.rollout-started"),
        ("open", 2, "globalservice.rollout-completed"),
    ];
    let event = |((name, number, kind), sequence): ((&str, u64, &str), u64)| Event {
        sequence,
        origin: (name.into(), number),
        subject: format!("Kind default/{name}"),
        kind: kind.into(),
        message: "apply (APPLY)".into(),
    };
    let objects =
        |version| objects_at(version).into_iter().map(|(name, value)| (name.clone(), Object { uid: name, value }));
    let ended = |name: &str, phase, approved| Run { name: name.into(), phase, approved, message: None };
    Evidence {
        history: facts.map(|(second, fact)| Entry { at: at(second), fact }).collect(),
        writes: vec![
            write(21, APP, Some(1)),
            write(51, "canary-gated-only-1", None),
            write(61, APP, Some(2)),
            write(62, "production-gated-only-1", None),
            write(81, "canary-passing1-guest", None),
        ],
        first_objects: objects(1).collect(),
        objects: objects(2).collect(),
        notes: note_names(1).into(),
        runs: [
            (run(), ended("net-1", Phase::Successful, true)),
            ("two".into(), ended("net-2", Phase::Cancelled, false)),
        ]
        .into(),
        services: LASTING_SERVICES.map(|name| (name.into(), Summary::Ready)).into(),
        events: events.into_iter().zip(1..).map(event).collect(),
        tampering: None,
    }
}

impl Evidence {
    fn add(&mut self, fact: Fact) {
        self.history.push(Entry { at: at(200), fact });
    }

    fn run(&mut self, id: &str) -> &mut Run {
        self.runs.get_mut(id).unwrap()
    }
}

#[test]
fn each_rule_catches_what_it_is_for_and_nothing_else() {
    use Rule::*;
    type Doctoring = fn(&mut Evidence);
    assert_eq!(check(&sound()), BTreeMap::new());
    let cases: &[(Rule, Doctoring)] = &[
        (NoWriteLost, |it| it.notes.clear()),
        (NoWriteLost, |it| it.notes.extend(["note-2-first".into()])),
        (NoWriteLost, |it| it.add(Fact::NoteUnseen(1))),
        (NoWriteLost, |it| it.add(Fact::RunRequested("three".into()))),
        (NoWriteLost, |it| it.run("one").approved = false),
        (NoWriteLost, |it| it.run("two").phase = Phase::Lost),
        (NoApplyTwice, |it| it.add(Fact::Applied("one".into()))),
        (NoneUnapproved, |it| it.history.swap(7, 8)),
        (NoneUnapproved, |it| it.writes[2].at = at(55)),
        (NoneUnapproved, |it| it.writes.push(write(99, "production-gated-only-3", Some(3)))),
        (NothingWronglyDeleted, |it| it.writes.push(write(99, "canary-open-keep", None))),
        (NothingWronglyDeleted, |it| it.writes.push(write(99, "canary-open-only-2", None))),
        (NothingWronglyDeleted, |it| it.writes[3].at = at(55)),
        (NothingWronglyDeleted, |it| it.writes[4].at = at(79)),
        (NothingWronglyDeleted, |it| it.objects.get_mut(APP).unwrap().uid = "another".into()),
        (NoStepBack, |it| it.writes.push(write(99, APP, Some(1)))),
        (AuditUnbroken, |it| it.events[7].sequence += 1),
        (AuditUnbroken, |it| it.events[7].origin.1 += 1),
        (AuditUnbroken, |it| it.events[7].origin.1 -= 1),
        (AuditUnbroken, |it| it.events[7].kind = "audit.cut-found".into()),
        (AuditUnbroken, |it| it.events[0].kind = "configmap.updated".into()),
        (AuditUnbroken, |it| it.events[3].kind = "run.parked".into()),
        (AuditUnbroken, |it| it.events[4].message = "plan (PLAN)".into()),
        (AuditUnbroken, |it| it.tampering = Some("event 3 was changed".into())),
        (Converged, |it| it.objects.get_mut(APP).unwrap().value = label(1)),
        (Converged, |it| it.objects.extend(it.first_objects.clone().pop_last())),
        (Converged, |it| it.services.extend([("open".into(), Summary::Progressing)])),
        (Converged, |it| it.run("one").phase = Phase::Running),
        (Converged, |it| it.run("one").phase = Phase::Failed),
        (Converged, |it| it.run("one").phase = Phase::Cancelled),
        (NoCrash, |it| it.add(Fact::Crashed("gateway-1".into()))),
        (Progress, |it| drop(it.history.pop())),
        (Progress, |it| it.history.retain(|entry| !matches!(entry.fact, Fact::Noted(_)))),
        (Progress, |it| it.history.retain(|entry| !matches!(entry.fact, Fact::Fault(_)))),
        (Progress, |it| it.writes.clear()),
    ];
    for (case, (rule, doctor)) in cases.iter().enumerate() {
        let mut evidence = sound();
        doctor(&mut evidence);
        let broken = check(&evidence);
        assert_eq!(Vec::from_iter(broken.keys()), [rule], "case {case}: {broken:?}");
    }
}
