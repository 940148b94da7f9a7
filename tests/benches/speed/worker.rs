//! What one worker costs, with many services and nothing to do.

use std::time::Duration;
use std::{fs, thread};

use tender_proto::status::PlacementState;
use tender_tests::Usage;

use crate::fleet::Fleet;
use crate::report::verdict;
use crate::tender::{await_all, global_service, install};
use crate::workload::{self, KINDS};

const SERVICES: usize = 50;
const OBJECTS: usize = 20;

pub fn measure(idle: Duration) {
    println!("\nOne worker, with {SERVICES} services of {OBJECTS} objects");
    let services: Vec<_> = (0..SERVICES).map(|number| format!("s{number}")).collect();
    let folder = |service: &String| {
        let copy = |number| workload::objects(&format!("{service}-{number}"), service, "region", "r1");
        workload::one_file_each(service, "yaml", &(0..OBJECTS / KINDS.len()).flat_map(copy).collect::<Vec<_>>())
    };
    let (fleet, repo) = (Fleet::start(1), workload::repository(&services.iter().flat_map(folder).collect()));
    let (server, mut tender) = (&fleet.server, install(&fleet, &repo));
    server.create_namespaces(&services);
    tender.apply(&services.iter().map(|name| global_service(name, name, name, "templated: true")).collect::<String>());
    services.iter().for_each(|service| await_all(&tender, service, PlacementState::Healthy, 1));
    let live = KINDS.map(|(root, plural)| server.list(&format!("{root}/{plural}?labelSelector=service")).len());
    assert_eq!(live.iter().sum::<usize>(), SERVICES * OBJECTS);

    let worker = tender.process_ids("worker")[0];
    let (requests, before) = (server.requests(), Usage::of(worker));
    thread::sleep(idle);
    let (after, mut writes) = (Usage::of(worker), server.requests_since(&requests));
    tender.assert_all_running();
    writes.retain(|(verb, _), _| !["GET", "LIST", "WATCH"].contains(&verb.as_str()));
    let renewals = writes.remove(&("PUT".into(), "leases".into())).expect("the worker renews its Lease");
    let (peak, share) = (peak_bytes(worker) as f64 / 1e6, 100.0 * (after.cpu - before.cpu).div_duration_f64(idle));
    let resting = after.rss_bytes as f64 / 1e6;
    verdict("Peak RSS", &format!("{peak:.1} MB, and {resting:.1} MB at the end"), "under 40 MB", peak < 40.0);
    verdict(&format!("CPU in {idle:?} of idleness"), &format!("{share:.2}% of a core"), "under 1%", share < 1.0);
    let found =
        format!("{} {writes:?}; {renewals} renewals of its Lease and the server's own", writes.values().sum::<u64>());
    verdict("Writes meanwhile", &found, "none but the Lease", writes.is_empty());
}

fn peak_bytes(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.unwrap().parse::<u64>().unwrap() << 10
}
