//! One service on very many clusters, beside bare JetStream.

use crate::costs::print_footprint;
use crate::fleet::Fleet;
use crate::{bare, judge, median, restarts, sizes};

/// The first creates, and the others replace.
pub const ROUNDS: usize = 3;

pub fn run() {
    for clusters in sizes("TENDER_SCALE_WIDE", "10000") {
        println!("1 service on {clusters} clusters (Kubernetes API simulated)");
        let [on_disk, in_memory] = bare::measure(clusters);
        let mut fleet = Fleet::start(clusters, 1);
        print_footprint(&mut fleet, "with no service");
        let took = median(&[(); ROUNDS].map(|()| fleet.roll_out()));
        print_footprint(&mut fleet, "after the rollouts");
        judge("times bare JetStream with reports on disk", took.div_duration_f64(on_disk), 3.0);
        judge("times bare JetStream with reports in memory", took.div_duration_f64(in_memory), 3.0);
        restarts::nats(&mut fleet);
    }
}
