//! A person steers a rollout on real clusters.

use tender_tests::{Chromium, Client, Kubernetes, eventually_eq};

use super::Console;
use crate::assert_has;
use crate::fixtures::fleet::Fleet;
use crate::fixtures::rollouts::{canary, policy, progress, progress_when};
use crate::fixtures::services::config_map;

const APP: &str = "globalservice/app";
const ROLLOUT: &str = "/rollout?kind=globalservice&namespace=default&name=app";
const SECRET: &str =
    "---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {{ cluster.handle }}\nstringData: {password: swordfish-";

#[test]
fn a_person_approves_pauses_resumes_and_undoes_a_rollout_and_finds_an_error() {
    require!(Chromium::TOOLS, Kubernetes::TOOLS);
    let handles = ["view-a", "view-b", "view-canary"];
    let mut fleet = Fleet::with("view", &handles, &[("deletion_guard_min_clusters", "1")]);
    let Fleet { tender, repo, namespace, .. } = &fleet;
    let commit = |value: &str| {
        repo.commit(&[("app/app.yaml.liquid", &format!("{}{SECRET}{value}}}", config_map("app", value)))])
    };
    let has = |values: [&str; 3]| namespace.becomes(&[0, 1, 2].map(|at| format!("{}-app={}", handles[at], values[at])));
    commit("v1");
    fleet.deploy("app");
    tender.apply(&policy(&format!("waves: [{}, {{name: production, approval: true}}]", canary("view-canary"))));
    let console = Console::of(tender);
    console.inspect("small-fleet");

    commit("v2");
    progress_when(tender, APP, |it| it.awaiting_approval == 2);
    console.follow(".map tbody th a");
    let gate = console.shows("#gate", "wave production of rollout 2");
    assert_has(&gate, &["Change on 2 clusters", "-  value: v1", "+  value: v2", "password"]);
    assert_has(&console.shows("#changes", "Change on 1 cluster"), &["view-canary", "+  value: v2"]);
    assert!(!console.source().contains("swordfish"));

    // What was folded stays so through an update.
    console.click("#changes summary");
    tender.tender("rollout pause globalservice/app");
    console.shows("#heading", "paused");
    assert_eq!(console.each("#changes details", "it.open"), ["false", "true"]);
    console.follow("#resume button");

    // The diff that was shown stays, and approves no other.
    commit("v3");
    has(["v1", "v1", "v3"]);
    progress_when(tender, APP, |it| it.number == 3 && it.awaiting_approval == 2);
    assert_has(&console.shows("#gate", "This has changed"), &["value: v2"]);
    console.shows("#changes", "value: v3");
    console.approve_anyway();
    console.shows("#trouble", "other changes");

    console.visit(ROLLOUT);
    console.follow("#pause button");
    assert_eq!(progress(tender, APP).paused_by.as_deref(), Some("admin"));
    console.shows("#gate", "value: v3");
    console.follow("#approve button");
    console.shows("#receipt", "approved: wave production of rollout 3");
    console.follow("#resume button");
    has(["v3"; 3]);
    console.shows("#facts", "complete");

    console.follow("#to-undo");
    console.shows("#question", "Put rollout 1 back");
    console.inspect("undo");
    let undo = console.action("#undo");
    console.follow("#undo button");
    has(["v1"; 3]);
    console.shows("#resume", "End the undo");
    console.shows("#message:not(.bad)", "Undone: admin asked");
    refuse_stale_buttons(tender, &console, &undo);

    find_an_error(&fleet, &console);

    fleet.repo.remove("broken/bad.yaml.liquid");
    fleet.ready("broken");
    tender.apply(&fleet.service_with("broken", "handle: view-a", ""));
    progress_when(tender, "globalservice/broken", |it| it.guarded == 2);
    console.visit("/inbox");
    console.shows("#entries", "Deletion guard, 2 clusters");
    console.shows("#gate", "Remove from 2 clusters");

    // With no scheduler only the gate fails.
    fleet.tender.kill("scheduler");
    console.open(&format!("{}/console/inbox", console.origin));
    console.shows("#gate", "no scheduler answers");
    console.shows("#entries", "Deletion guard, 2 clusters");
    fleet.tender.restart("scheduler");
    console.visit("/inbox");
    console.follow("#approve button");
    eventually_eq(1, || fleet.namespace.values().iter().filter(|value| value.contains("-good=")).count());
    console.shows("#changes", "Remove from 2 clusters");

    report_no_deletion_for_a_detach(&fleet, &console);
}

/// An undo is in force.
fn refuse_stale_buttons(tender: &Client, console: &Console, undo: &str) {
    let before = progress(tender, APP);
    console.follow("#pause button");
    let resume = console.action("#resume");
    tender.tender("rollout resume globalservice/app");
    assert_has(&console.refused(&resume), &["a resume would now end an undo"]);
    console.visit(ROLLOUT);
    let of_another = console.action("#resume").replace(&format!("number={}", before.number), "number=2");
    for stale in [&of_another, undo] {
        console.visit(ROLLOUT);
        assert_has(&console.refused(stale), &["has overtaken rollout"]);
    }
    let after = progress(tender, APP);
    assert_eq!((after.number, after.restores), (before.number, Some(1)));
}

fn report_no_deletion_for_a_detach(fleet: &Fleet, console: &Console) {
    let commit = |value: &str| fleet.repo.commit(&[("left/left.yaml.liquid", &config_map("left", value))]);
    let holding = |value: &str| fleet.namespace.values().iter().filter(|it| it.ends_with(value)).count();
    let service =
        |tags: &str| fleet.service_with("left", tags, "").replace("template:", "cascade: {detach: true}, template:");
    commit("v1");
    fleet.tender.apply(&service("tier: edge"));
    fleet.ready("left");
    commit("v2");
    eventually_eq(3, || holding("-left=v2"));
    fleet.tender.apply(&service("tier: none"));
    eventually_eq(0, || fleet.tender.status("globalservice/left").counts.values().sum::<u32>());
    console.visit(&ROLLOUT.replace("name=app", "name=left"));
    let changes = console.shows("#changes", "Changed so far");
    assert_has(&changes, &["No cluster has been given a change"]);
    assert_eq!(holding("-left=v2"), 3);
}

fn find_an_error(fleet: &Fleet, console: &Console) {
    fleet.tender.tender("delete rolloutpolicy/careful --yes");
    let bad = config_map("Not_Valid", "1");
    fleet.repo.commit(&[("broken/good.yaml.liquid", &config_map("good", "1")), ("broken/bad.yaml.liquid", &bad)]);
    console.visit("");
    fleet.tender.apply(&fleet.service("broken"));
    console.follow(".map a[title='broken on view-b: failed']");
    assert_has(&console.shows("#objects tbody tr:first-child", "view-b-Not_Valid"), &["failed", "RFC 1123"]);
    console.follow("#heading a[href*='/cluster?']");
    assert_has(&console.text("main"), &["tier=edge", "app\thealthy", "broken\tfailed"]);
}
