//! `tender controller`: Variant jobs as a Kubernetes controller.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use tender_operator::controller::{self, Options};

use crate::{
    server::lifecycle,
    settings::{Flags, Settings},
};

#[derive(Args)]
#[command(after_help = "Set VARIANT_CONTROLLER_NAME, VARIANT_CONTROLLER_JOB_ON_APPLY and \
    VARIANT_CONTROLLER_JOB_ON_DESTROY. docs/controller.md lists the other variables.")]
pub struct ControllerArgs {
    /// Access to the cluster. Without it: the files in KUBECONFIG, or else the pod's service account
    #[arg(long, value_name = "FILE", conflicts_with = "in_cluster")]
    kubeconfig: Option<String>,
    /// Use the pod's service account
    #[arg(long)]
    in_cluster: bool,
    /// Watch over one job, with this grace; started by the controller
    #[arg(long, hide = true, value_name = "MILLISECONDS")]
    guard: Option<u64>,
}

pub async fn run(args: ControllerArgs, settings: impl FnOnce(Flags) -> Result<Settings>) -> Result<()> {
    if let Some(grace) = args.guard {
        return controller::guard(Duration::from_millis(grace)).await;
    }
    let settings =
        settings(vec![("kubeconfig", args.kubeconfig), ("in_cluster", args.in_cluster.then(|| "true".into()))])?;
    let access = settings.kubernetes();
    lifecycle::run("controller", &settings, async |health, stop| {
        let options = Options::from_variables(std::env::vars_os())?;
        controller::run(options, access, lifecycle::drain_timeout(&settings)?, health, stop).await
    })
    .await
}
