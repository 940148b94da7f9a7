//! Old runs and their blobs go, while all that waits for a person stays.

use std::collections::BTreeSet;

use tender_bus::Stream;
use tender_proto::subjects;
use tender_tests::{Installation, Kubernetes, eventually, eventually_eq};

use crate::assert_has;
use crate::fixtures::fleet::Fleet;
use crate::fixtures::rollouts::{canary, policy, progress_when};
use crate::fixtures::services::config_map;
use crate::fixtures::stacks::{Stack, Stacks};
use crate::fixtures::terraform::MODULE;
use crate::fixtures::{audit, bus, resource};

const APP: &str = "globalservice/app";
const SETTINGS: &[(&str, &str)] = &[("blob_grace", "5s"), ("keep_runs", "1"), ("gate_timeout", "1s")];
const CHORES: usize = 4;

/// The subjects of the blobs' chunks, without the sweep's own notes.
fn chunks(tender: &Installation) -> BTreeSet<String> {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut watch = bus::control_plane(tender).await.watch_headers(Stream::Blobs, subjects::BLOBS, 0);
        let mut found = BTreeSet::new();
        loop {
            let batch = watch.next().await;
            found.extend(batch.entries.into_iter().map(|entry| entry.subject).filter(|subject| subject.len() > 64));
            if batch.caught_up {
                return found;
            }
        }
    })
}

fn run_names(tender: &Installation, stack: &Stack) -> Vec<String> {
    tender.runs(&stack.name).into_iter().map(|run| run.name).collect()
}

#[test]
fn old_runs_and_blobs_go_and_everything_that_waits_still_works() {
    require!(Kubernetes::TOOLS, &["terraform"]);
    let mut fleet = Fleet::with("retain", &["retain-a", "retain-b"], SETTINGS);
    fleet.tender.add_stack_worker("mgmt");
    let stacks = Stacks::new(&fleet.tender, "mgmt");
    let (net, chore) = (stacks.stack("net"), stacks.stack("chore"));
    leave_a_rollout_and_a_run_at_their_gates(&fleet, &stacks, &net);

    let tender = &fleet.tender;
    let print = resource("StackDefinition", "print", "steps: [{stage: APPLY, cmd: cat, args: [task]}]");
    let commit = |number| stacks.repo.commit(&[("chores/task", &format!("chore number {number}"))]);
    commit(0);
    tender.apply(&(print + &chore.manifest_with("print", "").replace("folder: infra", "folder: chores")));
    chore.becomes(tender, "successful");
    let (before, mut made, mut commits) = (chunks(tender), BTreeSet::new(), Vec::new());
    for number in 1..=CHORES {
        commits.push(commit(number));
        chore.becomes(tender, "successful");
        made.extend(&chunks(tender) - &before);
    }
    assert_eq!(made.len(), CHORES);

    // These are younger than all else, so whatever else could be swept has been by then.
    eventually_eq(1, || chunks(tender).intersection(&made).count());
    assert!(chunks(tender).len() <= before.len());
    assert_eq!([run_names(tender, &chore), run_names(tender, &net)], [vec!["chore-5"], vec!["net-2", "net-3"]]);
    audit::has_exactly(tender, "StackRun default/chore-1", &["expired"]);

    // The expanders remember this commit's files, which are gone.
    stacks.repo.git(&["reset", "--hard", &commits[0]]);
    chore.becomes(tender, "successful");
    assert_has(&chore.log(tender), &["chore number 1"]);
    assert_eq!(run_names(tender, &chore).pop().unwrap(), "chore-6");

    net.approve(tender);
    finish_the_rollout_and_undo_it(&mut fleet);
    let tender = &fleet.tender;
    net.becomes(tender, "successful");
    assert_eq!(net.state(tender)["outputs"]["size"]["value"], 3);
    assert_has(&tender.tender("state pull stack/net --version 1"), &["lineage"]);
    tender.tender("audit verify");
    fleet.tender.assert_all_running();
}

fn leave_a_rollout_and_a_run_at_their_gates(fleet: &Fleet, stacks: &Stacks, net: &Stack) {
    let (tender, commit) =
        (&fleet.tender, |value| fleet.repo.commit(&[("app/a.yaml.liquid", &config_map("app", value))]));
    stacks.repo.commit(&[("infra/main.tf", MODULE)]);
    tender.apply(&net.terraform("variables: {size: 1}"));
    commit("v1");
    fleet.deploy("app");
    net.becomes(tender, "successful");

    tender.apply(&net.terraform("variables: {size: 2}"));
    tender.apply(&policy(&format!("waves: [{}, {{name: rest, approval: true}}]", canary("retain-a"))));
    commit("v2");
    progress_when(tender, APP, |it| it.number == 2 && it.awaiting_approval == 1);
    net.becomes(tender, "successful");

    tender.apply(&net.terraform("approval: true, variables: {size: 3}"));
    eventually("the run to be parked", || {
        let verbs = audit::verbs(tender, "StackRun default/net-3");
        verbs.contains(&"parked".into()).then_some(()).ok_or(format!("{verbs:?}"))
    });
}

fn finish_the_rollout_and_undo_it(fleet: &mut Fleet) {
    fleet.tender.apply(&Fleet::cluster("retain-c"));
    fleet.tender.add_worker("retain-c", &fleet.namespace.kubernetes);
    fleet.namespace.becomes(&["retain-a-app=v2", "retain-b-app=v1", "retain-c-app=v1"]);
    progress_when(&fleet.tender, APP, |it| it.awaiting_approval == 2);
    assert_has(&fleet.tender.says("approve globalservice/app --yes"), &["value: v1", "value: v2"]);
    fleet.namespace.becomes(&["retain-a-app=v2", "retain-b-app=v2", "retain-c-app=v2"]);
    fleet.ready("app");
    fleet.tender.tender("rollout undo globalservice/app --yes");
    fleet.namespace.becomes(&["retain-a-app=v1", "retain-b-app=v1", "retain-c-app=v1"]);
}
