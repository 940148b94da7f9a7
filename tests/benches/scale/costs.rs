//! Where the time, the memory and the disk go.

use std::fs;
use std::time::Duration;

use tender_bus::Stream;
use tender_tests::Usage;
use walkdir::WalkDir;

use crate::fleet::Fleet;

const SERVICES: [&str; 4] = ["scheduler", "expander", "gateway", "api"];
/// Each of their messages is a disk sync.
const ON_DISK: [Stream; 4] = [Stream::Blobs, Stream::Tasks, Stream::State, Stream::Events];
const MIB: u64 = 1 << 20;

/// Totals so far.
pub struct Costs {
    cpu: Vec<(&'static str, Duration)>,
    stored: [u64; 4],
}

impl Costs {
    pub fn of(fleet: &mut Fleet) -> Self {
        let own = ["nats"].into_iter().chain(SERVICES).map(|name| (name, cpu(&fleet.tender.process_ids(name))));
        let mut times: Vec<_> = own.collect();
        times.push(("workers", cpu(&fleet.workers.process_ids())));
        Self { cpu: times, stored: ON_DISK.map(|stream| fleet.stored(stream)) }
    }

    pub fn since(&self, before: &Costs) -> String {
        let cpu = self.cpu.iter().zip(&before.cpu);
        let cpu: Vec<_> =
            cpu.map(|((name, now), (_, then))| format!("{name} {:.1}", (*now - *then).as_secs_f64())).collect();
        let stored = ON_DISK.iter().zip(self.stored).zip(before.stored);
        let stored: Vec<_> = stored.map(|((stream, now), then)| format!("{stream:?} {}", now - then)).collect();
        format!("CPU seconds: {}; stored: {}", cpu.join(", "), stored.join(", "))
    }
}

pub fn cpu(processes: &[u32]) -> Duration {
    processes.iter().map(|id| Usage::of(*id).cpu).sum()
}

/// Prints each process's peak memory, and gives the sum for our services in GiB. The peaks need not have coincided.
pub fn print_footprint(fleet: &mut Fleet, when: &str) -> f64 {
    let mut peaks = |name| fleet.tender.process_ids(name).into_iter().map(peak_bytes).collect::<Vec<_>>();
    let (services, nats) = (SERVICES.map(|name| (name, peaks(name))), peaks("nats")[0]);
    let total: u64 = services.iter().flat_map(|(_, peaks)| peaks).sum();
    let each = services.map(|(name, peaks)| {
        let peaks: Vec<_> = peaks.iter().map(|peak| (peak / MIB).to_string()).collect();
        format!("{name} {}", peaks.join(" + "))
    });
    let files = WalkDir::new(fleet.tender.path("jetstream")).into_iter().flatten();
    let disk: u64 = files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    let (each, total_mib, nats, disk) = (each.join(", "), total / MIB, nats / MIB, disk / MIB);
    println!("  peak MiB {when}: our services {total_mib} ({each}), NATS {nats}; on disk {disk}");
    total as f64 / (1024 * MIB) as f64
}

fn peak_bytes(process: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kibibytes.unwrap().parse::<u64>().unwrap() << 10
}
