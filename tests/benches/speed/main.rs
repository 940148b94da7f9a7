//! Tender beside Argo CD and bare server-side apply, on real API servers. docs/performance.md gives the method.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a wrong result should end the benchmark")]

mod argo;
mod fleet;
mod floor;
mod meter;
mod network;
mod report;
mod server;
mod tender;
mod worker;
mod workload;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// Runs those of speed::rollouts and speed::worker whose names contain this
    name: Option<String>,
    /// The folder with Argo CD's three *-crd.yaml files. Without it, Tender is measured alone.
    #[arg(long, env = "TENDER_BENCH_ARGO_CRDS")]
    argo_crds: Option<PathBuf>,
    /// The sizes of the fleet
    #[arg(long, env = "TENDER_BENCH_FLEETS", value_delimiter = ',', default_value = "100,300")]
    fleets: Vec<usize>,
    /// How long the idle worker is observed
    #[arg(long, env = "TENDER_BENCH_IDLE_SECONDS", default_value_t = 60)]
    idle_seconds: u64,
    /// `cargo bench` passes this, and `cargo test` does not
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    let [rollouts, worker] = ["speed::rollouts", "speed::worker"]
        .map(|name| args.bench && name.contains(args.name.as_deref().unwrap_or_default()));
    if !rollouts && !worker {
        return;
    }
    network::enter_private();
    if rollouts {
        let argo_crds = args.argo_crds.as_deref().map(argo::read_crds);
        if argo_crds.is_none() {
            println!("No --argo-crds was given, so Tender is measured alone.");
        }
        for &size in &args.fleets {
            println!("\n{size} clusters");
            let argo = argo_crds.as_deref().map(|crds| argo::measure(crds, size));
            let fleet = fleet::Fleet::start(size);
            let tender = tender::measure(&fleet);
            report::verdicts(size, argo.as_ref(), &tender, &floor::measure(&fleet));
        }
    }
    if worker {
        worker::measure(Duration::from_secs(args.idle_seconds));
    }
}
