//! Many stacks at once on a few real workers, which run real processes.

use std::fs;
use std::path::Path;
use std::time::Instant;

use serde_json::json;
use tender_proto::api::{List, RunObject, RunStatus};
use tender_proto::run::Phase;
use tender_tests::{GitRepo, Installation, temp_dir};

use crate::fleet::Api;
use crate::manifests::resource;
use crate::{judge, sizes, until};

const WORKERS: usize = 4;
/// A worker's default.
const RUNS_PER_WORKER: usize = 8;
/// The first stacks to finish ask for another run at once, which must wait behind everybody's first.
const GREEDY: usize = 10;
/// A step's parent is the harness, and that one's is the worker.
const STEP: &str = r#"read -r _ _ _ worker _ <"/proc/$PPID/stat"; echo "$STACK $1 $worker" >>"$LEDGER""#;

pub fn run() {
    let count = sizes("TENDER_SCALE_STACKS", "500")[0];
    println!("{count} stacks at once on {WORKERS} workers (nothing simulated)");
    let (mut tender, repo, desk) = (Installation::as_shipped(), GitRepo::init(), temp_dir());
    let (api, ledger) = (Api::of(&tender), desk.path().join("ledger"));
    (0..WORKERS).for_each(|_| tender.add_stack_worker("mgmt"));
    repo.commit(&[("infra/step", STEP)]);
    let steps = ["PLAN", "APPLY"].map(|stage| json!({"stage": stage, "cmd": "/bin/sh", "args": ["./step", stage]}));
    let definition = resource("StackDefinition", "steps", json!({"steps": steps}));
    api.apply(vec![resource("GitRepository", "sources", json!({"url": repo.url()})), definition]);
    let read = || fs::read_to_string(&ledger).unwrap_or_default();
    let begun = |stage: &str| -> Vec<String> {
        read().lines().filter_map(|line| Some(line.split_once(stage)?.0.trim().into())).collect()
    };
    let runs = || api.get::<List<RunObject>>("/v1/runs").items.into_iter().map(|run| run.status).collect::<Vec<_>>();

    let (names, began): (Vec<_>, _) = ((0..count).map(|number| format!("stack-{number:04}")).collect(), Instant::now());
    api.apply(names.iter().map(|name| stack(name, &ledger)).collect());
    until("applies", GREEDY.min(count), || begun("APPLY").len());
    let greedy: Vec<_> = begun("APPLY").into_iter().take(GREEDY).collect();
    greedy.iter().for_each(|name| drop(tender.tender(&format!("run stack/{name}"))));
    let mut expected = [names, greedy].concat();
    until("applies", expected.len(), || begun("APPLY").len());
    until("successful runs", expected.len(), || runs().iter().filter(|run| run.phase == Phase::Successful).count());
    println!("  {} runs of two steps in {:.1?}", expected.len(), began.elapsed());

    expected.sort();
    for stage in ["PLAN", "APPLY"] {
        let mut found = begun(stage);
        found.sort();
        assert_eq!(found, expected, "a {stage} step was lost or doubled");
    }
    assert_eq!(runs().len(), expected.len());
    tender.assert_all_running();
    let share = |worker: u32| read().matches(&format!(" APPLY {worker}\n")).count();
    let shares: Vec<_> = tender.process_ids("worker").into_iter().map(share).collect();
    println!("  none lost or doubled; runs per worker: {shares:?}");
    // Runs that were claimed in order may still begin in any order, as many as run at once.
    let limit = (WORKERS * RUNS_PER_WORKER) as f64;
    judge("places that a run gained on older runs, at most", most_overtaken(runs(), &begun("PLAN")) as f64, limit);
}

fn stack(name: &str, ledger: &Path) -> serde_json::Value {
    let spec = json!({
        "type": "CUSTOM",
        "cluster": "mgmt",
        "repositoryRef": {"name": "sources"},
        "git": {"ref": "main", "folder": "infra"},
        "stackDefinitionRef": {"name": "steps"},
        "environment": [{"name": "STACK", "value": name}, {"name": "LEDGER", "value": ledger}],
    });
    resource("InfrastructureStack", name, spec)
}

/// The largest number of older runs that one run began before. `begun` names the stack of each run, as they began.
fn most_overtaken(mut waiting: Vec<RunStatus>, begun: &[String]) -> usize {
    waiting.sort_by_key(|run| run.created);
    let overtake = |stack: &String| {
        let place = waiting.iter().position(|run| run.name.rsplit_once('-').unwrap().0 == stack).unwrap();
        let run = waiting.remove(place);
        waiting.iter().filter(|other| other.created < run.created).count()
    };
    begun.iter().map(overtake).max().unwrap_or(0)
}
