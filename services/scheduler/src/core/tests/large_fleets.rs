use serde_json::json;
use tender_proto::{expand::Job, rollout::ClusterState, status::PlacementState};

use super::world::{Mail, World};
use crate::core::service::RENDERS_AT_ONCE;

const CLUSTERS: usize = RENDERS_AT_ONCE + 100;

fn large_fleet() -> World {
    let mut world = World::fleet();
    (2..CLUSTERS).for_each(|number| world.cluster(&format!("c{number:04}"), "prod", json!({})));
    world.settle();
    world
}

fn queued_renders(world: &World) -> usize {
    let size = |mail: &Mail| match mail {
        Mail::Request(request) if let Job::Render(render) = &request.job => render.targets.len(),
        _ => 0,
    };
    world.mail.iter().map(size).sum()
}

#[test]
fn a_large_fleet_is_rendered_a_window_at_a_time_and_each_cluster_once() {
    let mut world = large_fleet();
    let (owner, mut most) = (world.global("dns", json!({})), 0);
    while world.step() {
        most = most.max(queued_renders(&world));
    }
    world.pass(2);
    assert_eq!(most, RENDERS_AT_ONCE);
    assert_eq!((world.effects.renders.len(), world.effects.tasks.len()), (CLUSTERS, CLUSTERS));
    assert!(world.status("dns", &owner).is_ready());
}

#[test]
fn a_status_counts_every_cluster_and_lists_those_in_trouble_first() {
    let mut world = large_fleet();
    let owner = world.global("dns", json!({}));
    world.settle();
    world.pass(2);
    world.workers_up = false;
    world.cluster("z", "prod", json!({}));
    world.pass(2);

    let (status, rest) = (world.status("dns", &owner), CLUSTERS as u32);
    assert_eq!(status.counts, [(PlacementState::Applying, 1), (PlacementState::Healthy, rest)].into());
    let listed: Vec<_> = status.clusters.iter().map(|row| row.cluster.as_str()).collect();
    assert_eq!((&listed[..4], listed.len()), (&["z", "a", "b", "c0002"][..], 100));
    assert_eq!(status.rollout.waves[0].counts, [(ClusterState::InFlight, 1), (ClusterState::Healthy, rest)].into());
}
