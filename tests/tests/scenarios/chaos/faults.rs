//! Doing each fault to a site, and undoing it.

use std::sync::atomic::Ordering;

use fastrand::Rng;
use rustix::process::kill_process;
use tender_tests::{Flow, Signal, eventually};

use super::history::Fact;
use super::schedule::Fault;
use super::site::{HANDLES, SERVICES, Site, Standing};

/// Each has a leader of its own.
const BUSY_STREAMS: [&str; 5] =
    ["KV_tender_state", "KV_tender_resources", "tender_events", "tender_tasks", "tender_expansions"];

pub type Healing = Box<dyn FnOnce(&mut Site)>;

/// The node that leads one of the streams. It is looked up before an episode, whose faults may leave none.
pub fn leader(site: &Site, rng: &mut Rng) -> usize {
    let stream = rng.choice(BUSY_STREAMS).unwrap();
    eventually("a leader", || site.nats.leader(stream))
}

pub fn inflict(fault: Fault, leader: usize, site: &mut Site, rng: &mut Rng) -> Healing {
    let (follower, any_node) = ((leader + rng.usize(1..=2)) % 3, rng.usize(..3));
    let (victim, healing): (String, Healing) = match fault {
        Fault::Kill { service, all } => hit(site, rng, service, all, kill, revive),
        Fault::Pause(service) => {
            let signal = |signal| move |site: &mut Site, index: usize| site.replicas[index].signal(signal);
            hit(site, rng, service, false, signal(Signal::STOP), signal(Signal::CONT))
        }
        Fault::Disconnect(service, flow) => {
            let set = |flow| move |site: &mut Site, index: usize| site.replicas[index].link.set(flow);
            hit(site, rng, service, false, set(flow), set(Flow::Open))
        }
        Fault::Rescale => (rescale(site, rng), Box::new(|_| {})),
        Fault::KillRunner => signal_runner(site, Signal::KILL),
        Fault::PauseRunner => signal_runner(site, Signal::STOP),
        Fault::KillNatsFollower => kill_nodes(site, vec![follower]),
        Fault::KillNatsLeader => kill_nodes(site, vec![leader]),
        Fault::KillAllNats => kill_nodes(site, vec![0, 1, 2]),
        Fault::ReplaceNatsNode => {
            let killed = kill_nodes(site, vec![any_node]);
            site.nats.nodes[any_node].disk.wipe();
            killed
        }
        Fault::PauseNatsLeader => {
            site.nats.nodes[leader].signal(Signal::STOP);
            (node_name(leader), Box::new(move |site| site.nats.nodes[leader].signal(Signal::CONT)))
        }
        Fault::PartitionNatsLeader(flow) => {
            site.nats.partition(leader, flow);
            (node_name(leader), Box::new(move |site| site.nats.partition(leader, Flow::Open)))
        }
        Fault::FillNatsDisk => {
            site.nats.nodes[any_node].disk.fill();
            (node_name(any_node), Box::new(move |site| empty_disk(site, any_node)))
        }
        Fault::ThrottleKubernetes => {
            site.clusters.server.throttles.store(true, Ordering::Relaxed);
            ("the workers".into(), Box::new(|site| site.clusters.server.throttles.store(false, Ordering::Relaxed)))
        }
        Fault::KillKubernetes => {
            site.clusters.network.set(Flow::Cut);
            site.clusters.kubernetes.api_server().kill();
            ("kube-apiserver".into(), Box::new(restart_kubernetes))
        }
    };
    let told = format!("{fault:?} on {victim}");
    eprintln!("  {told}");
    site.history.record(Fact::Fault(told));
    healing
}

fn group_of(service: &str, rng: &mut Rng) -> String {
    if service == "worker" { format!("worker-{}", rng.choice(HANDLES).unwrap()) } else { service.into() }
}

fn hit(
    site: &mut Site,
    rng: &mut Rng,
    service: &str,
    all: bool,
    harm: impl Fn(&mut Site, usize),
    heal: impl Fn(&mut Site, usize) + 'static,
) -> (String, Healing) {
    let mut victims = site.running(&group_of(service, rng));
    rng.shuffle(&mut victims);
    victims.truncate(if all { usize::MAX } else { 1 });
    victims.iter().for_each(|index| harm(site, *index));
    let names: Vec<_> = victims.iter().map(|index| site.replicas[*index].name.as_str()).collect();
    (names.join(" and "), Box::new(move |site| victims.into_iter().for_each(|index| heal(site, index))))
}

fn kill(site: &mut Site, index: usize) {
    site.note_crashes();
    site.replicas[index].standing = Standing::Killed;
    site.replicas[index].process.kill();
}

fn revive(site: &mut Site, index: usize) {
    site.replicas[index].standing = Standing::Running;
    site.replicas[index].process.restart();
}

fn rescale(site: &mut Site, rng: &mut Rng) -> String {
    let groups = SERVICES.map(|service| group_of(service, rng));
    groups.iter().for_each(|group| site.add(group));
    let oldest = groups.map(|group| site.running(&group)[0]);
    oldest.into_iter().for_each(|index| site.remove(index));
    oldest.map(|index| site.replicas[index].name.as_str()).join(", ")
}

/// One whose APPLY has begun, since that is what must never be repeated.
fn signal_runner(site: &Site, signal: Signal) -> (String, Healing) {
    let earlier = site.history.read().len();
    let pid = eventually("a runner that applies", || {
        let mut harnesses = site.history.read().into_iter().skip(earlier).filter_map(|entry| match entry.fact {
            Fact::Applied(run) => site.runners.live_harness(&run),
            _ => None,
        });
        harnesses.find(|pid| kill_process(*pid, signal).is_ok()).ok_or("there is none".into())
    });
    let resume = move |site: &mut Site| {
        if site.runners.live_harnesses().contains(&pid) {
            let _ = kill_process(pid, Signal::CONT);
        }
    };
    (format!("the harness {}", pid.as_raw_nonzero()), Box::new(resume))
}

fn node_name(node: usize) -> String {
    format!("nats-{}", node + 1)
}

fn kill_nodes(site: &mut Site, nodes: Vec<usize>) -> (String, Healing) {
    nodes.iter().for_each(|node| site.nats.nodes[*node].process.kill());
    let names: Vec<_> = nodes.iter().copied().map(node_name).collect();
    let start = move |site: &mut Site| {
        for node in nodes {
            let process = &mut site.nats.nodes[node].process;
            if process.status().is_some() {
                process.restart();
            }
        }
    };
    (names.join(" and "), Box::new(start))
}

/// As `docs/faults.md` advises. Restarted on what it had stored, the node may stay behind unnoticed.
fn empty_disk(site: &mut Site, node: usize) {
    site.nats.nodes[node].process.kill();
    site.nats.nodes[node].disk.free();
    site.nats.nodes[node].disk.wipe();
    site.nats.nodes[node].process.restart();
}

fn restart_kubernetes(site: &mut Site) {
    site.clusters.kubernetes.api_server().restart();
    site.clusters.network.set(Flow::Open);
}
