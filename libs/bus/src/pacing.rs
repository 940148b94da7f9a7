//! When a client tries again.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

/// A server that is down refuses at once. One that takes this long to fail a client may be swamped.
const SLOW_FAILURE: Duration = Duration::from_secs(5);
const SPREAD_PER_ROUND: Duration = Duration::from_secs(15);
const MOST_ROUNDS: usize = 2;

/// Jittered, so that a fleet does not come back all at once.
pub(crate) fn backoff(attempts: usize) -> Duration {
    let ceiling = (25 * ((1 << attempts.min(7)) - 1)).min(2000);
    Duration::from_millis(fastrand::u64(ceiling / 2..=ceiling))
}

/// How long to wait before connecting, by the failures so far. The control plane is a few clients, which the fleet waits for.
pub(crate) fn pauses(is_of_fleet: bool, servers: usize) -> impl Fn(usize) -> Duration {
    let pacing = Pacing::among(servers);
    move |failures| if is_of_fleet { pacing.pause(failures, Instant::now()) } else { backoff(failures) }
}

/// Spreads a fleet's handshakes out once they time out, since they would otherwise all time out together again.
struct Pacing {
    servers: usize,
    /// When the last try began, and how many in a row before it have failed slowly.
    last: Mutex<(Instant, usize)>,
}

impl Pacing {
    fn among(servers: usize) -> Self {
        Self { servers: servers.max(1), last: Mutex::new((Instant::now(), 0)) }
    }

    /// The pause after this many failures in a row. Each server gets its try first, since one may only be cut off.
    fn pause(&self, failures: usize, now: Instant) -> Duration {
        let (began, slow) = &mut *self.last.lock().unwrap_or_else(PoisonError::into_inner);
        *slow = if failures > 0 && now.saturating_duration_since(*began) >= SLOW_FAILURE { *slow + 1 } else { 0 };
        let rounds = (*slow / self.servers).min(MOST_ROUNDS);
        let pause = backoff(failures) + SPREAD_PER_ROUND.mul_f64(rounds as f64 * fastrand::f64());
        *began = now + pause;
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The longest pause that any of a fleet makes after tries that took this many seconds each.
    fn longest_pause(servers: usize, tries: &[u64]) -> u64 {
        let last_pause = |_| {
            let (pacing, mut now) = (Pacing::among(servers), Instant::now());
            let mut pause = pacing.pause(0, now);
            for (failures, seconds) in (1..).zip(tries) {
                now += pause + Duration::from_secs(*seconds);
                pause = pacing.pause(failures, now);
            }
            pause.as_secs()
        };
        fastrand::seed(1);
        (0..1000).map(last_pause).max().unwrap()
    }

    #[test]
    fn a_fleet_spreads_out_only_when_every_server_is_slow_to_fail() {
        assert!(longest_pause(1, &[0; 20]) <= 2);
        assert!((14..=15).contains(&longest_pause(1, &[10])));
        assert!((29..=32).contains(&longest_pause(1, &[10; 20])));
        assert!(longest_pause(1, &[10, 10, 0]) <= 2);
        assert!(longest_pause(3, &[10, 10]) <= 2);
        assert!(longest_pause(3, &[10, 10, 10]) >= 14);
    }
}
