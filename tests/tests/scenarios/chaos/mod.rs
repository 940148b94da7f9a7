//! Seeded faults under rollouts and runs, on three NATS nodes. `docs/faults.md` says what is done and checked.

mod api;
mod checker;
mod clusters;
mod evidence;
mod faults;
mod history;
mod planted;
mod replicated_nats;
mod schedule;
mod site;
mod summary;
mod workload;

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;
use std::{env, fs};

use fastrand::Rng;
use tender_tests::{Kubernetes, NatsCluster, eventually};

use self::evidence::Evidence;
use self::history::Fact;
use self::schedule::Episode;
use self::site::Site;
use self::workload::Workload;

const DEFAULT_SEED: u64 = 1;

#[test]
fn nothing_is_lost_doubled_or_let_through() {
    require!(Kubernetes::TOOLS, NatsCluster::TOOLS);
    let seed = env::var("TENDER_CHAOS_SEED").map_or(DEFAULT_SEED, |text| text.parse().expect("a seed is a number"));
    let count = env::var("TENDER_CHAOS_FAULTS").map_or(schedule::KINDS, |text| text.parse().expect("a number"));
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("chaos-{seed}"));
    let _hint =
        Hint(format!("`scripts/chaos {count} {seed}` repeats these faults; the logs are in {}", kept.display()));

    let mut site = Site::start(kept);
    let mut workload = Workload::start(&site);
    workload.await_progress(1, "before any fault");
    let first_objects = eventually("the objects", || site.clusters.server.objects());
    let (mut rng, mut choices) = (Rng::with_seed(seed), Rng::with_seed(!seed));
    for (episode, number) in schedule::episodes(&mut rng, count).iter().zip(1..) {
        eprintln!("seed {seed}, episode {number}");
        play(episode, &mut site, &workload, &mut choices.fork());
    }
    workload.finish();
    site.await_removals();

    // What is broken for good stays broken, so waiting lets off only what has yet to settle.
    let evidence = eventually("every rule to hold", || {
        site.note_crashes();
        let evidence = Evidence::gather(&site, &first_objects)?;
        fs::write(site.kept.join("evidence.json"), serde_json::to_vec(&evidence).unwrap()).unwrap();
        let broken = checker::check(&evidence);
        if broken.is_empty() { Ok(evidence) } else { Err(format!("{broken:#?}")) }
    });
    eprintln!("seed {seed}: {}", summary::of(&evidence));
    planted::assert_caught(&mut site, &first_objects);
}

/// The sleeps are the faults' own timing, and wait for nothing.
fn play(episode: &Episode, site: &mut Site, workload: &Workload, rng: &mut Rng) {
    let (leader, mut healings) = (faults::leader(site, rng), Vec::new());
    for fault in &episode.faults {
        sleep(Duration::from_millis(rng.u64(..700)));
        healings.push(faults::inflict(*fault, leader, site, rng));
    }
    if let Some(time) = episode.lasts {
        sleep(time);
    } else {
        workload.await_progress(2, "while the faults last");
        site.history.record(Fact::Endured);
    }
    rng.shuffle(&mut healings);
    for heal in healings {
        sleep(Duration::from_millis(rng.u64(..300)));
        heal(site);
    }
    site.history.record(Fact::Healed);
    site.note_crashes();
    workload.await_progress(1, "after the faults");
    site.history.record(Fact::Recovered);
    site.await_nats();
}

/// Is printed last if the test fails.
struct Hint(String);

impl Drop for Hint {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}
