//! What processes cost, read from `/proc`.

use std::fs;
use std::iter::Sum;
use std::time::Duration;

/// `/proc` counts in these on every Linux.
const TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time so far, with that of children that have ended.
    pub cpu: Duration,
    pub rss_bytes: u64,
}

impl Usage {
    /// Of a process and its descendants. One that has ended counts as nothing.
    pub fn of(process: u32) -> Usage {
        let Some(own) = Usage::alone(process) else { return Usage::default() };
        let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
        let children: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        let children = children.split_whitespace().filter_map(|id| id.parse().ok()).map(Usage::of);
        // Until it has started its program, a child shows its parent's memory.
        children.filter(|child| child.rss_bytes != own.rss_bytes).chain([own]).sum()
    }

    fn alone(process: u32) -> Option<Usage> {
        let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        let ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(4);
        let cpu = TICK * ticks.filter_map(|count| count.parse::<u32>().ok()).sum::<u32>();
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
        Some(Usage { cpu, rss_bytes: kibibytes.and_then(|it| it.parse::<u64>().ok()).unwrap_or(0) << 10 })
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Usage>>(all: I) -> Usage {
        all.fold(Usage::default(), |a, b| Usage { cpu: a.cpu + b.cpu, rss_bytes: a.rss_bytes + b.rss_bytes })
    }
}
