//! Who used the processor, and how much memory.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

use tender_tests::Usage;

const SAMPLE_PERIOD: Duration = Duration::from_millis(100);
const QUIET_SPELL: Duration = Duration::from_millis(500);
const QUIET_TRIES: usize = 10;

/// Groups of processes, by name. Each process counts with its descendants.
pub struct Meter {
    pub control_plane: Vec<(&'static str, Vec<u32>)>,
    pub others: Vec<(&'static str, Vec<u32>)>,
}

/// The processor time of each group, and then of the whole machine.
pub struct Reading(Vec<Duration>, Duration);

impl Meter {
    pub fn control_plane(&self) -> Vec<u32> {
        self.control_plane.iter().flat_map(|(_, processes)| processes).copied().collect()
    }

    pub fn read(&self) -> Reading {
        Reading(self.groups().map(|(_, processes)| usage(processes).cpu).collect(), machine())
    }

    /// The rest of the machine is the benchmark itself, the kernel, and whatever else runs.
    pub fn since(&self, Reading(groups, whole): &Reading) -> String {
        let (whole, Reading(now, _)) = (machine() - *whole, self.read());
        let used: Vec<_> = now.iter().zip(groups).map(|(now, before)| now.saturating_sub(*before)).collect();
        let parts = self.groups().zip(&used).map(|((name, _), used)| format!("{name} {:.2}, ", used.as_secs_f64()));
        let rest = whole.saturating_sub(used.iter().sum()).as_secs_f64();
        format!("CPU seconds: {}the rest of the machine {rest:.2}", parts.collect::<String>())
    }

    /// Waits a few seconds at most for the machine to use under half a core.
    pub fn await_quiet(&self) {
        (0..QUIET_TRIES).any(|_| {
            let before = machine();
            thread::sleep(QUIET_SPELL);
            machine() - before < QUIET_SPELL / 2
        });
    }

    fn groups(&self) -> impl Iterator<Item = &(&'static str, Vec<u32>)> {
        self.control_plane.iter().chain(&self.others)
    }
}

fn usage(processes: &[u32]) -> Usage {
    processes.iter().copied().map(Usage::of).sum()
}

fn machine() -> Duration {
    let stat = fs::read_to_string("/proc/stat").expect("read /proc/stat");
    let ticks: Vec<u64> = stat.split_whitespace().skip(1).take(7).map(|count| count.parse().unwrap()).collect();
    let (idle, waiting) = (ticks[3], ticks[4]);
    Duration::from_millis(10 * (ticks.iter().sum::<u64>() - idle - waiting))
}

/// The highest sum of some processes' RSS, in which a shared page counts for each that has it.
pub struct Peak(mpsc::Sender<()>, thread::JoinHandle<u64>);

impl Peak {
    pub fn follow(processes: Vec<u32>) -> Self {
        let (stop, stopped) = mpsc::channel();
        let sample = move || {
            let mut peak = usage(&processes).rss_bytes;
            while stopped.recv_timeout(SAMPLE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(usage(&processes).rss_bytes);
            }
            peak
        };
        Self(stop, thread::spawn(sample))
    }

    pub fn end(self) -> u64 {
        drop(self.0);
        self.1.join().unwrap()
    }
}
