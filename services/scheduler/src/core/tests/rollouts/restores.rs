//! Clusters that are in step with a restored backup, ahead of it, or silent.

use serde_json::json;
use tender_proto::{kinds::Kind, status::PlacementState};

use super::{Fleet, canary, outcome};

/// Takes a backup, lets `meanwhile` happen, and restores it. Each worker that is online then says what it has.
fn restored(mut fleet: Fleet, meanwhile: impl FnOnce(&mut Fleet)) -> Fleet {
    let world = &fleet.world;
    let backup = (world.resources.clone(), world.records.clone(), world.tasks.clone());
    meanwhile(&mut fleet);
    let world = &mut fleet.world;
    (world.resources, world.records, world.tasks) = backup;
    world.reports.clear();
    world.mail.clear();
    world.now += std::time::Duration::from_secs(1);
    world.restored = Some(world.now);
    world.effects = Default::default();
    world.restart();
    let online = fleet.running.values().filter(|task| !fleet.offline.contains(&task.cluster));
    for task in online.cloned().collect::<Vec<_>>() {
        fleet.tell(&task, outcome(&task));
    }
    fleet.settle();
    fleet
}

fn held(fleet: &Fleet) -> String {
    fleet.review().changes.into_iter().map(|change| change.cluster).collect()
}

fn running(fleet: &Fleet) -> String {
    fleet.running.values().map(|task| task.source.as_str()).collect()
}

#[test]
fn clusters_that_are_in_step_get_nothing_again_and_later_changes_flow() {
    let mut fleet = restored(Fleet::of("abc"), |_| {});
    assert_eq!((&fleet.world.effects, fleet.status().is_ready()), (&Default::default(), true));
    fleet.push("2");
    assert_eq!(running(&fleet), "222");
}

#[test]
fn a_cluster_that_is_ahead_is_held_across_a_restart_until_it_is_approved() {
    let mut fleet = restored(Fleet::of("abc"), |fleet| fleet.clusters("b", "prod", json!({"later": true})));
    fleet.restart();
    assert_eq!((held(&fleet).as_str(), fleet.world.effects.tasks.len()), ("b", 0));
    assert_eq!((fleet.progress().awaiting_approval, fleet.progress().guarded), (1, 0));
    assert!(fleet.waiting_for().contains("restore") && !fleet.status().is_ready());
    let ahead = fleet.running["b"].revision;
    fleet.approve();
    assert!(fleet.running["b"].revision > ahead && fleet.status().is_ready());
    assert_eq!(fleet.world.effects.tasks, ["b/dns"]);
}

#[test]
fn a_new_commit_reaches_only_the_clusters_that_are_in_step() {
    let mut fleet = restored(Fleet::of("abc"), |fleet| fleet.clusters("b", "prod", json!({"later": true})));
    fleet.push("2");
    assert_eq!((running(&fleet).as_str(), held(&fleet).as_str()), ("212", "b"));
    fleet.approve();
    assert_eq!((running(&fleet).as_str(), fleet.status().is_ready()), ("222", true));
}

#[test]
fn a_silent_cluster_gets_no_change_until_it_has_spoken() {
    let mut fleet = restored(Fleet::of("ab"), |fleet| fleet.set_offline("b"));
    fleet.push("2");
    assert_eq!(fleet.commits(), "2 1");
    let kept = fleet.running["b"].clone();
    fleet.tell(&kept, outcome(&kept));
    fleet.set_offline("");
    assert_eq!(running(&fleet), "22");
}

#[test]
fn a_removal_from_a_cluster_that_is_ahead_needs_approval_even_without_the_guard() {
    let fleet = Fleet::of("abcd").under(json!({"deletionGuard": {"enabled": false}}));
    let mut fleet = restored(fleet, |fleet| fleet.clusters("b", "prod", json!({"later": true})));
    fleet.clusters("bc", "dev", json!({}));
    assert_eq!((fleet.commits().as_str(), held(&fleet).as_str(), fleet.progress().guarded), ("1 1 - 1", "b", 1));
    fleet.approve();
    assert_eq!(fleet.commits(), "1 - - 1");
}

#[test]
fn a_deletion_that_the_backup_had_begun_removes_nothing_from_a_cluster_that_is_ahead() {
    let mut fleet = Fleet::of("ab");
    let resource = fleet.world.resources[&fleet.owner].0.clone();
    fleet.world.delete(&fleet.owner, false);
    fleet.world.mail.clear();
    let fleet = restored(fleet, |fleet| {
        fleet.world.put_resource(resource);
        fleet.push("2");
    });
    assert_eq!((running(&fleet).as_str(), fleet.world.effects.tasks.len()), ("22", 0));
    assert_eq!(fleet.status().counts, [(PlacementState::Waiting, 2)].into());
}

#[test]
fn held_clusters_still_go_in_waves_once_they_are_approved() {
    let mut fleet = restored(Fleet::of("abc").under(canary(json!({}))), |fleet| fleet.push("2"));
    fleet.push("3");
    fleet.set_slow("a");
    assert_eq!(held(&fleet), "abc");
    fleet.approve();
    assert_eq!(fleet.commits(), "3 1 1");
    fleet.set_slow("");
    assert_eq!((running(&fleet).as_str(), fleet.status().is_ready()), ("333", true));
}

#[test]
fn a_suspended_cluster_that_is_ahead_is_not_taken_back() {
    let mut fleet = restored(Fleet::of("a"), |fleet| fleet.clusters("a", "prod", json!({"later": true})));
    let brake = fleet.world.apply(Kind::Suspension, "incident", json!({"reason": "incident", "cluster": "a"}));
    fleet.push("2");
    fleet.world.delete(&brake, false);
    fleet.settle();
    assert_eq!((fleet.world.effects.tasks.len(), held(&fleet).as_str()), (0, "a"));
}

#[test]
fn a_cluster_that_comes_back_in_the_week_after_is_held_and_a_later_one_is_not() {
    let mut fleet = restored(Fleet::of("a"), |_| {});
    fleet.clusters("b", "prod", json!({}));
    assert_eq!((fleet.commits().as_str(), held(&fleet).as_str()), ("1 -", "b"));
    fleet.world.now += std::time::Duration::from_secs(8 * 24 * 3600);
    fleet.clusters("c", "prod", json!({}));
    fleet.restart();
    assert_eq!((fleet.commits().as_str(), held(&fleet).as_str()), ("1 - 1", "b"));
    fleet.approve();
    assert_eq!(fleet.commits(), "1 1 1");
}
