//! Drift is repaired, unless a brake says to leave it.

use tender_proto::api::Summary;
use tender_proto::status::PlacementState::Suspended;
use tender_tests::{Kubernetes, eventually_eq, eventually_has};

use crate::assert_has;
use crate::fixtures::fleet::Fleet;
use crate::fixtures::ours;
use crate::fixtures::services::config_map;
use crate::fixtures::stacks::Stacks;

const HANDLES: [&str; 2] = ["brake-a", "brake-b"];
const SERVICES: [&str; 2] = ["one", "two"];
const OBJECTS: [&str; 4] = ["brake-a-one", "brake-a-two", "brake-b-one", "brake-b-two"];

fn commit(fleet: &Fleet, value: &str) {
    let (one, two) = (config_map("one", value), config_map("two", value));
    fleet.repo.commit(&[("one/app.yaml.liquid", &one), ("two/app.yaml.liquid", &two)]);
}

fn start(namespace: &'static str, handles: &[&str]) -> Fleet {
    let fleet = Fleet::start(namespace, handles);
    commit(&fleet, "v0");
    SERVICES.iter().for_each(|name| fleet.deploy(name));
    fleet
}

#[test]
fn a_suspension_holds_its_scope_and_nothing_else() {
    require!(Kubernetes::TOOLS);
    let mut fleet = start("brake", &HANDLES);
    let scopes: [(&str, &[&str]); 3] = [
        ("globalservice/one", &["brake-a-one", "brake-b-one"]),
        ("--cluster brake-a", &["brake-a-one", "brake-a-two"]),
        ("globalservice/two --cluster brake-b", &["brake-b-two"]),
    ];
    for (number, (scope, held)) in (1..).zip(scopes) {
        holds(&fleet, scope, held, &format!("v{number}"));
        fleet.tender.tender(&format!("resume {scope}"));
        fleet.namespace.becomes(&OBJECTS.map(|name| format!("{name}=v{number}")));
    }

    // Suspending again replaces the expiry, and nobody resumes.
    holds(&fleet, "--fleet", &OBJECTS, "v4");
    fleet.tender.tender("suspend --fleet --reason nearly-over --for 1s");
    fleet.namespace.becomes(&OBJECTS.map(|name| format!("{name}=v4")));
    SERVICES.iter().for_each(|name| fleet.ready(name));

    // A removal waits too.
    fleet.tender.tender("suspend --cluster brake-a --reason incident");
    let _deleting = fleet.tender.command("delete globalservice/one --yes").spawn("tender delete");
    fleet.namespace.becomes(&["brake-a-one=v4", "brake-a-two=v4", "brake-b-two=v4"]);
    fleet.tender.row_becomes("globalservice/one", "brake-a", Suspended);
    assert!(fleet.namespace.get("configmap", "brake-a-one").is_some());
    fleet.tender.tender("resume --cluster brake-a");
    fleet.tender.wait("globalservice/one", "deleted");
    assert_eq!(fleet.namespace.values(), ["brake-a-two=v4", "brake-b-two=v4"]);
    fleet.tender.assert_all_running();
}

/// Suspends a scope, edits every object by hand and commits `value`. Only the objects in `held` keep the edit.
fn holds(fleet: &Fleet, scope: &str, held: &[&str], value: &str) {
    let tender = &fleet.tender;
    tender.tender(&format!("suspend {scope} --reason incident --for 1h"));
    HANDLES.iter().for_each(|handle| tender.await_heartbeats(handle));
    OBJECTS.iter().for_each(|name| fleet.namespace.edit(name, "edited"));
    commit(fleet, value);
    for name in held {
        let (handle, service) = name.rsplit_once('-').unwrap();
        let target = format!("globalservice/{service}");
        eventually_has(value, || tender.tender(&format!("render {target} --cluster {handle}")));
        assert_has(&tender.row_becomes(&target, handle, Suspended).message.unwrap(), &["incident"]);
    }
    let wanted = OBJECTS.map(|name| format!("{name}={}", if held.contains(&name) { "edited" } else { value }));
    fleet.namespace.becomes(&wanted);
}

#[test]
fn drift_repair_and_the_annotation_need_no_control_plane() {
    require!(Kubernetes::TOOLS);
    let mut fleet = start("alone", &["alone"]);
    fleet.tender.kill("nats");
    let namespace = &fleet.namespace;
    namespace.edit("alone-one", "drifted");
    namespace.kubectl("delete configmap alone-two");
    namespace.becomes(&["alone-one=v0", "alone-two=v0"]);

    // The repair of the later edit shows that the worker has seen the earlier.
    namespace.kubectl("annotate configmap alone-one fleet.tender.dev/suspend=incident");
    namespace.edit("alone-one", "hotfix");
    namespace.edit("alone-two", "drifted");
    namespace.becomes(&["alone-one=hotfix", "alone-two=v0"]);

    // The fix outlasts a restart and a new revision.
    fleet.tender.restart_together(&["nats", "worker"]);
    commit(&fleet, "v1");
    let (tender, namespace) = (&fleet.tender, &fleet.namespace);
    fleet.ready("two");
    eventually_has("incident", || tender.describe("globalservice/one --cluster alone"));
    assert_eq!(namespace.values(), ["alone-one=hotfix", "alone-two=v1"]);
    namespace.kubectl("annotate configmap alone-one fleet.tender.dev/suspend-");
    namespace.becomes(&["alone-one=v1", "alone-two=v1"]);

    let inventories = namespace.kubernetes.kubectl(&["get", "configmaps", "-n", "alone-system", "-oname"]);
    let inventory = inventories.lines().find(|name| name.contains("-one-")).unwrap();
    let places = ["namespace/alone-system", "namespace/alone", inventory];
    for (number, place) in (2..).zip(places) {
        let annotate = |change: &str| namespace.kubernetes.kubectl(&["annotate", "-n", "alone-system", place, change]);
        annotate(&format!("fleet.tender.dev/suspend=freeze-{number}"));
        commit(&fleet, &format!("v{number}"));
        eventually_has(&format!("freeze-{number}"), || tender.describe("globalservice/one --cluster alone"));
        namespace.edit("alone-one", "hotfix");
        tender.await_heartbeats("alone");
        assert_eq!(namespace.values()[0], "alone-one=hotfix", "{place}");
        annotate("fleet.tender.dev/suspend-");
        namespace.becomes(&SERVICES.map(|name| format!("alone-{name}=v{number}")));
    }
    fleet.tender.assert_all_running();
}

#[test]
fn a_suspended_stack_neither_applies_nor_starts() {
    require!();
    let (mut tender, stacks) = Stacks::install(&[]);
    let (held, free) = (stacks.stack("held"), stacks.stack("free"));
    tender.apply(&(held.manifest() + &free.manifest()));
    held.becomes(&tender, "pending-approval");
    tender.tender("suspend stack/held --reason outage");
    held.approve(&tender);
    free.approve(&tender);
    free.becomes(&tender, "successful");
    assert_has(&tender.describe("stack/held"), &["Suspended:", "outage"]);
    assert_has(&tender.fails(1, "wait stack/held --for successful --timeout 5s"), &["held-1", "outage"]);
    assert_eq!(held.ledger(), "plan");
    tender.apply(&ours("Suspension", "year-end", "reason: audit, target: {kind: stack, name: held}"));
    assert_has(&tender.says("resume stack/held"), &["suspension/year-end", "audit"]);
    held.becomes(&tender, "successful");
    assert_eq!(held.ledger(), "plan apply");

    tender.tender("suspend --fleet --reason freeze");
    stacks.repo.commit(&[("infra/version", "v2")]);
    for stack in [&held, &free] {
        eventually_eq(Summary::Suspended, || tender.status(&stack.target).state);
        assert_eq!(stack.ledger(), "plan apply");
    }
    assert_has(&tender.fails(1, "resume stack/held"), &["Still suspended: the fleet"]);
    tender.tender("suspend --fleet --reason nearly-over --for 1s");
    held.reaches("plan apply plan");
    free.reaches("plan apply plan");
    tender.assert_all_running();
}
