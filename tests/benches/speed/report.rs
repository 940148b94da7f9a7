//! The results beside their targets. A miss is printed, and is no failure.

use std::time::Duration;

use crate::fleet::Rollout;
use crate::{argo, tender};

pub fn verdicts(clusters: usize, argo: Option<&argo::Results>, tender: &tender::Results, floor: &[Duration]) {
    let (liquid, floor) = (median(tender.liquid.iter().map(|rollout| rollout.wall)), median(floor.iter().copied()));
    let ratio = liquid.div_duration_f64(floor);
    let found = format!("{liquid:.2?} against {floor:.2?}, {ratio:.2} times as long");
    verdict("Liquid and bare server-side apply", &found, "at most 3", ratio <= 3.0);
    let runs = tender.helm_runs_for_equal_inputs;
    verdict("helm runs for equal inputs", &runs.to_string(), "one for each of the two expanders", runs <= 2);
    let Some(argo) = argo else { return };

    for (what, ours, theirs, target) in [
        ("Helm, first rollout", tender.first.wall, argo.first.wall, 5.0),
        ("Helm, update", tender.update.wall, argo.update.wall, 4.0),
        ("Liquid and Argo CD's second service", liquid, argo.second.wall, 10.0),
    ] {
        let ratio = theirs.div_duration_f64(ours);
        let found = format!("{ours:.2?} against {theirs:.2?}, {ratio:.2} times as fast");
        verdict(what, &found, &format!("at least {target}"), ratio >= target);
    }
    let ours = peak_mebibytes([&tender.first, &tender.update].into_iter().chain(&tender.liquid));
    let theirs = peak_mebibytes([&argo.first, &argo.update, &argo.second]);
    let found = format!("{ours} MiB against {theirs} MiB, 1/{:.1}", theirs as f64 / ours as f64);
    match clusters >= 300 {
        true => verdict("Peak RSS of the control plane", &found, "at most 1/15", ours * 15 <= theirs),
        false => println!("         Peak RSS of the control plane: {found} (the target is for 300 clusters)"),
    }
}

pub fn verdict(what: &str, found: &str, target: &str, is_met: bool) {
    println!("  {:6} {what}: {found} (target: {target})", if is_met { "met" } else { "MISSED" });
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2]
}

fn peak_mebibytes<'a>(rollouts: impl IntoIterator<Item = &'a Rollout>) -> u64 {
    rollouts.into_iter().map(|rollout| rollout.peak_bytes >> 20).max().unwrap_or_default()
}
