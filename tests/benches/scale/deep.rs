//! Many services on fleets of several sizes, and daily work at each.

use std::thread;
use std::time::{Duration, Instant};

use crate::costs::{cpu, print_footprint};
use crate::fleet::Fleet;
use crate::{judge, median, restarts, sizes, timed};

const RETAGS: u32 = 9;
/// Long enough for the statuses that follow a change to be written.
const AFTERMATH: Duration = Duration::from_millis(400);
const IDLING: Duration = Duration::from_secs(3);

struct Figures {
    per_deployment: Duration,
    gibibytes: f64,
    retag: Duration,
    retag_cpu: Duration,
}

pub fn run() {
    let (fleets, services) = (sizes("TENDER_SCALE_FLEETS", "500,2000,4000"), sizes("TENDER_SCALE_SERVICES", "50")[0]);
    let largest = fleets[fleets.len() - 1];
    let all: Vec<_> = fleets.iter().map(|clusters| measure(*clusters, services, *clusters == largest)).collect();
    let (first, last, sizes) = (&all[0], &all[all.len() - 1], format!("at {largest} over that at {}", fleets[0]));
    judge(&format!("time per deployment {sizes}"), last.per_deployment.div_duration_f64(first.per_deployment), 1.5);
    judge(&format!("GiB of our services at {largest}"), last.gibibytes, 2.0);
    judge(&format!("time of a tag's change {sizes}"), last.retag.div_duration_f64(first.retag), 2.0);
    judge(
        &format!("schedulers' CPU for a tag's change {sizes}"),
        last.retag_cpu.div_duration_f64(first.retag_cpu),
        2.0,
    );
}

fn measure(clusters: usize, services: usize, with_restarts: bool) -> Figures {
    println!("{services} services on {clusters} clusters (Kubernetes API simulated)");
    let mut fleet = Fleet::start(clusters, services);
    let per_deployment = fleet.roll_out().div_f64(fleet.deployments() as f64);
    println!("  {per_deployment:.2?} per deployment");
    let (retag, retag_cpu) = retag(&mut fleet);
    for command in ["get globalservices", "get globalservice/service-00", "get cluster/edge-00000", "get clusters"] {
        let times = [(); 3].map(|()| timed(|| drop(fleet.tender.tender(command))));
        println!("  tender {command}: {:.0?}", median(&times));
    }
    let mut gibibytes = print_footprint(&mut fleet, "so far");
    if with_restarts {
        restarts::schedulers(&mut fleet);
        restarts::nats(&mut fleet);
        gibibytes = gibibytes.max(print_footprint(&mut fleet, "after the restarts"));
    }
    Figures { per_deployment, gibibytes, retag, retag_cpu }
}

/// The median time of a change, and its mean cost to the schedulers beyond what heartbeats cost them meanwhile.
fn retag(fleet: &mut Fleet) -> (Duration, Duration) {
    let (schedulers, renders) = (fleet.tender.process_ids("scheduler"), fleet.renders());
    thread::sleep(AFTERMATH);
    let idle_cpu = || {
        let at_start = cpu(&schedulers);
        thread::sleep(IDLING);
        cpu(&schedulers) - at_start
    };
    let (idle_before, at_start, began) = (idle_cpu(), cpu(&schedulers), Instant::now());
    let change = |_| {
        let took = fleet.retag();
        thread::sleep(AFTERMATH);
        took
    };
    let took = median(&(0..RETAGS).map(change).collect::<Vec<_>>());
    let (used, spells) = (cpu(&schedulers) - at_start, began.elapsed().div_duration_f64(IDLING));
    // The lower of the two, so that work which was still going on is not taken off.
    let idle = idle_before.min(idle_cpu()).mul_f64(spells);
    let cost = used.checked_sub(idle).expect("changes cost more than idling") / RETAGS;
    assert_eq!(fleet.renders() - renders, RETAGS as usize * fleet.services.len(), "other clusters were rendered too");
    fleet.check_values();
    println!("  one cluster's tag changes: applied after {took:.0?}, for {cost:.0?} of the schedulers' CPU");
    (took, cost)
}
