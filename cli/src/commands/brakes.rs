//! `suspend` and `resume`, which apply and delete Suspensions.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use reqwest::Method;
use serde_json::json;
use tender_proto::{
    api::{Changed, DeleteRequest, List, Object, Selection},
    kinds::{Kind, SuspensionSpec, SuspensionTarget},
    subjects::token,
};

use crate::{
    Usage,
    args::{Named, Scope},
    client::Client,
    output::{self, header, or_dash, printable},
    target::{Target, TargetKind},
};

pub async fn suspend(
    client: &Client,
    scope: Scope,
    namespace: Option<&str>,
    reason: String,
    lasting: Option<Duration>,
) -> Result<()> {
    let until =
        lasting.map(|lasting| Timestamp::now().checked_add(lasting)).transpose().context("--for is too long")?;
    let (cluster, target) = resolve(client, scope, namespace, true).await?;
    let spec = SuspensionSpec { cluster, target, reason, until: until.map(|until| format!("{until:.3}")) };
    let manifest = json!({
        "apiVersion": Kind::Suspension.api_version(),
        "kind": Kind::Suspension.name(),
        "metadata": {"name": name(&spec)},
        "spec": spec,
    });
    client.post::<List<Changed>>("apply", &List { items: vec![manifest] }).await?;
    let end = until.map_or("`tender resume`".into(), |until| format!("{until:.0}"));
    output::print(&format!("{} is suspended until {end}\n", label(&spec)))
}

pub async fn resume(client: &Client, scope: Scope, namespace: Option<&str>) -> Result<()> {
    let (cluster, target) = resolve(client, scope, namespace, false).await?;
    let wanted = SuspensionSpec { cluster, target, ..SuspensionSpec::default() };
    let (mut lifted, mut others) = (false, Vec::new());
    for object in client.resources(Kind::Suspension, &Selection::default()).await?.items {
        let spec = spec_of(&object);
        if name(&spec) == name(&wanted) {
            let own_name = printable(&object.metadata.name);
            let request = DeleteRequest { namespace: String::new(), name: object.metadata.name, detach: false };
            client.json::<Changed>(client.request(Method::DELETE, "resources/Suspension").query(&request)).await?;
            if own_name != name(&wanted) {
                eprintln!("Deleted suspension/{own_name}, which had the same scope: {}", printable(&spec.reason));
            }
            lifted = true;
        } else if !has_expired(&spec) {
            let namespace = spec.target.as_ref().and_then(|target| target.namespace.as_deref());
            let flag = namespace.filter(|name| *name != "default").map(|name| format!(" -n {}", printable(name)));
            others.push(label(&spec) + &flag.unwrap_or_default());
        }
    }
    if !others.is_empty() {
        eprintln!("Still suspended: {}", others.join("; "));
    }
    if !lifted {
        bail!("{} has no suspension of its own", label(&wanted));
    }
    output::print(&format!("{} is resumed\n", label(&wanted)))
}

/// The table of `tender get suspensions`.
pub fn rows(objects: &[Object]) -> Vec<Vec<String>> {
    let rows = objects.iter().map(|object| {
        let spec = spec_of(object);
        let state = if has_expired(&spec) { "Expired" } else { "Active" };
        vec![object.metadata.name.clone(), label(&spec), state.into(), or_dash(spec.until), spec.reason]
    });
    std::iter::once(header(&["NAME", "SCOPE", "STATE", "UNTIL", "REASON"])).chain(rows).collect()
}

fn spec_of(object: &Object) -> SuspensionSpec {
    object.body.get("spec").and_then(|spec| serde_json::from_value(spec.clone()).ok()).unwrap_or_default()
}

fn has_expired(spec: &SuspensionSpec) -> bool {
    spec.until.as_ref().and_then(|until| until.parse().ok()).is_some_and(|until: Timestamp| until <= Timestamp::now())
}

/// A brake on something misspelt would stop nothing, so `checked` wants it to exist.
async fn resolve(
    client: &Client,
    scope: Scope,
    namespace: Option<&str>,
    checked: bool,
) -> Result<(Option<String>, Option<SuspensionTarget>)> {
    if let Some(handle) = scope.cluster.as_ref().filter(|_| checked) {
        let clusters = client.resources(Kind::Cluster, &Selection::default()).await?.items;
        if !clusters.iter().any(|cluster| cluster.status.worker.as_ref().is_some_and(|worker| worker.handle == *handle))
        {
            bail!("no cluster has the handle {handle}; see `tender get clusters`");
        }
    }
    let Some(first) = scope.target else { return Ok((scope.cluster, None)) };
    let target = Target::parse(&Named { first, second: None }, namespace)?;
    let kind = match target.kind {
        TargetKind::Resource(Kind::Cluster) if scope.cluster.is_none() => {
            let worker = target.resource(client, Kind::Cluster).await?.status.worker;
            return Ok((Some(worker.context("the cluster has no handle")?.handle), None));
        }
        TargetKind::Resource(kind) if kind.is_service() || kind == Kind::InfrastructureStack => kind,
        TargetKind::Resource(Kind::GlobalStack) => Kind::GlobalStack,
        _ => bail!(Usage("give a service, a stack, a cluster, or --fleet".into())),
    };
    let target = target.pinned();
    if checked {
        target.resource(client, kind).await?;
    }
    Ok((
        scope.cluster,
        Some(SuspensionTarget { kind: kind.name().into(), name: target.name, namespace: target.namespace }),
    ))
}

/// The same for equal scopes, so that suspending again replaces the reason and the expiry.
fn name(spec: &SuspensionSpec) -> String {
    let target = spec.target.as_ref().map(|target| {
        let kind = Kind::from_cli(&target.kind).map_or("", Kind::token);
        format!("{kind}.{}.{}", token(target.namespace.as_deref().unwrap_or("default")), token(&target.name))
    });
    let parts: Vec<_> =
        target.into_iter().chain(spec.cluster.as_ref().map(|handle| format!("cluster.{}", token(handle)))).collect();
    if parts.is_empty() { "fleet".into() } else { parts.join(".") }
}

fn label(spec: &SuspensionSpec) -> String {
    let target = spec.target.as_ref().map(|target| format!("{}/{}", target.kind.to_lowercase(), target.name));
    printable(&match (target, &spec.cluster) {
        (Some(target), Some(cluster)) => format!("{target} on {cluster}"),
        (Some(target), None) => target,
        (None, Some(cluster)) => format!("cluster {cluster}"),
        (None, None) => "the fleet".into(),
    })
}
