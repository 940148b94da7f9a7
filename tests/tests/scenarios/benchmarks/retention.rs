//! The figures of docs/retention.md. The workers of the service are stand-ins, which fetch bundles and apply nothing.

use std::time::Instant;

use tender_bus::{Bus, GatewayClient, Stream};
use tender_proto::rpc::{FetchBundle, SendReports};
use tender_proto::status::Pulse;
use tender_proto::task::{Applied, Report, ServiceState, Task};
use tender_proto::{codec, subjects};
use tender_tests::{Installation, eventually_eq};
use tokio::runtime::Runtime;

use super::size;
use crate::fixtures::services::{config_map, global_service};
use crate::fixtures::stacks::Stacks;
use crate::fixtures::{bus, cluster, from_git};

const CLUSTERS: usize = 3;
/// Each commit changes this many services, and as many stacks.
const WIDTH: usize = 8;
const KEPT_RUNS: usize = 25;
const STREAMS: [Stream; 6] =
    [Stream::Resources, Stream::Tasks, Stream::Blobs, Stream::Logs, Stream::State, Stream::Events];

#[test]
#[ignore = "a benchmark"]
fn the_store_over_thousands_of_revisions_and_runs() {
    require!();
    let keep_runs = KEPT_RUNS.to_string();
    let settings = [("keep_runs", &*keep_runs), ("blob_grace", "10s"), ("poll_interval", "1m")];
    let ((mut tender, stacks), runtime) = (Stacks::install(&settings), Runtime::new().unwrap());
    for handle in (0..CLUSTERS).map(|number| format!("edge-{number}")) {
        tender.apply(&cluster(&handle, "tier: edge", "north"));
        let client = runtime.block_on(bus::join(&tender, &handle));
        let notices = runtime.block_on(bus::listen(&client, &subjects::service_notices(&handle)));
        runtime.spawn(stand_in(client, notices));
    }
    let (control, began) = (runtime.block_on(bus::control_plane(&tender)), Instant::now());
    let ends = [subjects::live_event("run", "successful"), subjects::live_event("globalservice", "rollout-completed")];
    let mut ends = ends.map(|subject| runtime.block_on(bus::overhear(&control, &subject)));
    let push = codec::encode(&Pulse::Pushed { urls: vec![stacks.repo.url()] }).unwrap();
    let (commits, mut random) = (size("TENDER_BENCH_COMMITS", 250), fastrand::Rng::with_seed(1));
    println!("Revisions and runs; messages/kB of {STREAMS:?}; kB on disk");
    for number in 1..=commits {
        let value: String = std::iter::repeat_with(|| random.alphanumeric()).take(4096).collect();
        stacks.repo.commit(&[("app/a.yaml.liquid", &config_map("app", &value)), ("infra/version", &value)]);
        if number == 1 {
            tender.apply(&manifests(&stacks));
        }
        runtime.block_on(async {
            control.publish(subjects::PULSES, push.clone(), None).await.unwrap();
            for end in &mut ends {
                for _ in 0..WIDTH {
                    bus::next(end).await;
                }
            }
        });
        if number % 25 == 0 || number == commits {
            println!(
                "{} after {:.0?}: {}",
                number * WIDTH,
                began.elapsed(),
                runtime.block_on(sizes(&tender, &control))
            );
        }
    }
    // Runs expire, and their blobs grow old, are condemned and go.
    let sweeps = tender.log("scheduler").matches("swept in").count();
    eventually_eq(true, || tender.log("scheduler").matches("swept in").count() > sweeps + 4);
    println!("At rest: {}", runtime.block_on(sizes(&tender, &control)));
    let runs = tender.runs("net0");
    assert_eq!((runs.len(), &runs.last().unwrap().name), (commits.min(KEPT_RUNS), &format!("net0-{commits}")));
    assert_eq!(tender.status("globalservice/app0").rollout.unwrap().number, commits as u64);
    tender.tender("audit verify");
    let events = tender.events();
    let of_runs = events.iter().filter(|event| event.event_type.starts_with("dev.tender.run.")).count();
    println!("{} events, {of_runs} of them about runs", events.len());
    tender.assert_all_running();
}

fn manifests(stacks: &Stacks) -> String {
    let pair = |number| {
        let name = format!("app{number}");
        let service = global_service(&name, "tier: edge", &name, &from_git("steps", "app"));
        service + &stacks.stack(&format!("net{number}")).manifest_with("steps", "")
    };
    (0..WIDTH).map(pair).collect()
}

/// A bundle that is missing ends it, and the service is then never ready.
async fn stand_in(client: GatewayClient, mut notices: tender_bus::Subscription) {
    while let Some(notice) = notices.next().await {
        let Task { cluster, service, revision, rendered, source, .. } = codec::decode(&notice.payload).unwrap();
        let fetch = FetchBundle { service: service.clone(), blob: rendered.unwrap().bundle, index: 0 };
        client.insist(&fetch, None).await.unwrap();
        let (worker, message, warnings, objects) = Default::default();
        let (applied, state) = (Some(Applied { revision, source }), ServiceState::Healthy);
        let report =
            Report { cluster, service, revision, worker, observed: 0, applied, state, message, warnings, objects };
        client.insist(&SendReports { reports: vec![report] }, None).await.unwrap();
    }
}

async fn sizes(tender: &Installation, control: &Bus) -> String {
    let mut line = String::new();
    for stream in STREAMS {
        let (messages, bytes) = control.size(stream).await.unwrap();
        line += &format!("{messages}/{} ", bytes / 1000);
    }
    let files = walkdir::WalkDir::new(tender.path("jetstream")).into_iter().flatten();
    let on_disk: u64 = files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
    format!("{line}{}", on_disk / 1000)
}
