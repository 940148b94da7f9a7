//! The measurements of docs/scale.md. Everything is real but the Kubernetes API, which is simulated.
//!
//! A wrong result ends the run. A missed target is only printed.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a broken benchmark should stop")]

mod bare;
mod costs;
mod deep;
mod fleet;
mod manifests;
mod restarts;
mod stacks;
mod wide;
mod workers;

use std::time::{Duration, Instant};
use std::{env, thread};

use tender_tests::deadline;

const BENCHMARKS: [(&str, fn()); 3] = [("wide", wide::run), ("deep", deep::run), ("stacks", stacks::run)];

fn main() {
    #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    if let Some(socket) = env::var_os(workers::SOCKET) {
        return workers::serve(socket.as_ref());
    }
    // `cargo test --all-targets` starts this too, without the flag.
    if !env::args().any(|argument| argument == "--bench") {
        return;
    }
    let chosen: Vec<_> = env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    for name in &chosen {
        assert!(names.contains(&name.as_str()), "there is no benchmark {name}; choose among {names:?}");
    }
    for (name, run) in BENCHMARKS {
        if chosen.is_empty() || chosen.iter().any(|it| it == name) {
            run();
        }
    }
}

/// The numbers in a variable, with commas between them.
fn sizes(variable: &str, default: &str) -> Vec<usize> {
    let text = env::var(variable).unwrap_or_else(|_| default.into());
    let size = |word: &str| word.trim().parse().ok().filter(|size| *size > 0);
    text.split(',').map(|word| size(word).unwrap_or_else(|| panic!("{variable} takes numbers above 0"))).collect()
}

/// Polls a count often enough to time it. It gives up only when the count stands still for the lab's deadline.
#[track_caller]
fn until(what: &str, wanted: usize, mut count: impl FnMut() -> usize) {
    let (began, mut last) = (Instant::now(), (0, Instant::now()));
    loop {
        let found = count();
        if found >= wanted {
            return;
        }
        if found != last.0 {
            last = (found, Instant::now());
        }
        assert!(last.1.elapsed() < deadline(), "stuck at {found} of {wanted} {what}");
        thread::sleep((began.elapsed() / 100).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

fn timed(work: impl FnOnce()) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn median(times: &[Duration]) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort();
    sorted[sorted.len() / 2]
}

fn judge(what: &str, found: f64, limit: f64) {
    println!("{} {what}: {found:.2}, against at most {limit}", if found <= limit { "MET   " } else { "MISSED" });
}
