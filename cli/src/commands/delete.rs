//! `delete`.

use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::Method;
use tender_proto::{
    api::{ChangeResult, Changed, DeleteRequest, Selection, Summary},
    kinds::Kind,
};
use tokio::time::Instant;

use super::{diffs::counted, get::headline, manifests::line, wait::POLL_INTERVAL};
use crate::{
    Usage,
    client::Client,
    output::{self, printable},
    target::{Target, TargetKind},
};

/// A clean-up that takes longer goes on without the command.
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn delete(client: &Client, target: &Target, yes: bool, detach: bool) -> Result<()> {
    let TargetKind::Resource(kind) = target.kind else {
        bail!(Usage("runs are kept on record; `tender cancel` stops one".into()))
    };
    let Some(object) = target.find(client, kind, &target.selection()).await? else {
        bail!(target.absence(client).await?)
    };
    // Two kinds share the name HelmRepository.
    let is_its_kind = |other: &Kind| other.name() == object.kind && other.accepts_api_version(&object.api_version);
    let kind = Kind::ALL.into_iter().find(is_its_kind).unwrap_or(kind);
    let clusters = counted(object.status.counts.values().sum::<u32>() as usize, "cluster");
    let consequence = match kind {
        _ if detach && (kind.is_service() || kind.is_stack()) => Some("leave what it made".into()),
        _ if kind.is_service() => Some(format!("take it off {clusters}")),
        Kind::InfrastructureStack => Some("destroy what it built".into()),
        Kind::GlobalStack => Some(format!("destroy what it built on {clusters}")),
        _ => None,
    };
    if let Some(consequence) = consequence {
        output::confirm(
            &format!("Delete {target} in namespace {} and {consequence}?", object.metadata.namespace),
            yes,
        )?;
    }
    let request = DeleteRequest { namespace: object.metadata.namespace, name: object.metadata.name, detach };
    let changed: Changed =
        client.json(client.request(Method::DELETE, &format!("resources/{}", kind.token())).query(&request)).await?;

    let deadline = Instant::now() + PATIENCE;
    let selection = Selection { fresh: true, ..target.selection() };
    while changed.result == ChangeResult::Deleting
        && let Some(object) = target.find(client, kind, &selection).await?
    {
        if Instant::now() >= deadline || matches!(object.status.state, Summary::PendingApproval | Summary::Failed) {
            eprintln!(
                "{}\n`tender wait {target} --for deleted` waits for the end.",
                printable(&headline(&object.status))
            );
            return output::print(&line(kind.name(), &target.name, "deleting"));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    output::print(&line(kind.name(), &target.name, "deleted"))
}
