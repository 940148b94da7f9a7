//! The same objects, created by server-side apply and nothing else.

use std::time::{Duration, Instant};

use crate::fleet::Fleet;
use crate::meter::Meter;
use crate::tender::REPEATS;
use crate::workload::KINDS;

pub fn measure(fleet: &Fleet) -> Vec<Duration> {
    let meter =
        Meter { control_plane: Vec::new(), others: vec![("Kubernetes", fleet.server.kubernetes.process_ids())] };
    let create = |number| {
        let (service, mut manifests) = (format!("bare-{number}"), Vec::new());
        for (kind, (root, plural)) in KINDS.iter().enumerate() {
            for (cluster, object) in fleet.wanted(kind, &service, "r1") {
                manifests.push((format!("{root}/namespaces/{cluster}/{plural}/{service}"), object.to_string()));
            }
        }
        meter.await_quiet();
        let (before, start) = (meter.read(), Instant::now());
        fleet.server.apply(manifests);
        let (wall, cpu) = (start.elapsed(), meter.since(&before));
        fleet.check(&service, "r1");
        println!("  Bare server-side apply: {wall:.2?}\n    {cpu}");
        wall
    };
    (0..REPEATS).map(create).collect()
}
