//! Commits that roll out to two services, one of them gated; and services that come and go.

use std::collections::BTreeMap;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tender_proto::api::{RolloutOutcome, RolloutStatus};
use tender_tests::GitRepo;

use super::{Desk, resource};
use crate::chaos::clusters::NAMESPACE;
use crate::chaos::history::Fact;
use crate::chaos::site::HANDLES;

pub const LASTING_SERVICES: [&str; 2] = ["open", "gated"];
/// How the names begin of the objects that only an approval may change.
pub const GATED: &str = "production-gated-";

pub fn label(version: u32) -> String {
    format!("v{version:05}")
}

/// What the clusters hold once this version is everywhere. Each version changes `app`, adds its `only`, and prunes the
/// one before.
pub fn objects_at(version: u32) -> BTreeMap<String, String> {
    let label = label(version);
    let prefixes = HANDLES.into_iter().flat_map(|handle| LASTING_SERVICES.map(|name| format!("{handle}-{name}")));
    let objects = |prefix| {
        [("app".into(), &*label), ("keep".into(), "kept"), (format!("only-{version}"), &label)]
            .map(|(name, value): (String, &str)| (format!("{prefix}-{name}"), value.to_owned()))
    };
    prefixes.flat_map(objects).collect()
}

fn template(name: &str, value: &str) -> String {
    let name = format!("{{{{ cluster.handle }}}}-{{{{ service.name }}}}-{name}");
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  value: {value}\n")
}

fn commit(repo: &GitRepo, version: u32) {
    let objects = [("app", &*label(version)), ("keep", "kept"), (&format!("only-{version}"), &label(version))];
    let objects = objects.map(|(name, value)| template(name, value)).concat();
    repo.commit(&[("lasting/all.yaml.liquid", &objects), ("passing/all.yaml.liquid", &template("guest", "here"))]);
}

pub(super) fn sources() -> GitRepo {
    let repo = GitRepo::init();
    commit(&repo, 1);
    repo
}

fn service(name: &str, folder: &str) -> Value {
    let template = json!({"namespace": NAMESPACE, "repositoryRef": {"name": "services"}, "git": {"ref": "main", "folder": folder}});
    resource("GlobalService", name, json!({"template": template}))
}

pub(super) fn manifests(repo: &GitRepo) -> Vec<Value> {
    let waves = json!([{"name": "canary", "tags": {"wave": "canary"}}, {"name": "production", "approval": true}]);
    vec![
        resource("GitRepository", "services", json!({"url": repo.url()})),
        resource("RolloutPolicy", "careful", json!({"selector": {"names": ["gated"]}, "waves": waves})),
        service("open", "lasting"),
        service("gated", "lasting"),
    ]
}

/// Every third version gets no approval, and must never reach the gated cluster.
pub(super) fn roll_out(desk: &Desk, repo: &GitRepo) -> Option<()> {
    desk.history.record(Fact::Committing(1));
    for version in 1.. {
        desk.insist(|| has_arrived(desk, version, |name| !name.starts_with(GATED)))?;
        let is_approved = version % 3 != 0;
        if is_approved {
            desk.insist(|| {
                has_arrived(desk, version, |_| true).or_else(|lacking| approve(desk, version).and(Err(lacking)))
            })?;
        }
        desk.finished();
        if is_approved && desk.is_ending() {
            desk.insist(|| complete(desk))?;
            break;
        }
        desk.history.record(Fact::Committing(version + 1));
        commit(repo, version + 1);
        // Once only, as a webhook would. The scheduler's own polls make up for one that is lost.
        for name in LASTING_SERVICES {
            desk.insist(|| desk.api.resources(&format!("globalservice?name={name}&fresh=true&refresh=true")))?;
        }
    }
    Some(())
}

fn has_arrived(desk: &Desk, version: u32, matters: impl Fn(&str) -> bool) -> Result<(), String> {
    let found = desk.kubernetes.objects()?;
    let mut lacking = objects_at(version);
    lacking.retain(|name, value| matters(name) && found.get(name).is_none_or(|object| object.value != *value));
    if lacking.is_empty() { Ok(()) } else { Err(format!("the clusters lack {lacking:?}")) }
}

fn approve(desk: &Desk, version: u32) -> Result<(), String> {
    let shown = desk.api.get("rollouts/globalservice/approval?namespace=default&name=gated");
    let shown: Value = shown.or_else(|reason| complete(desk).and(Err(reason)))?;
    if !shown["groups"].to_string().contains(&label(version)) {
        return Err(format!("version {version} does not wait for approval: {shown}"));
    }
    desk.history.record(Fact::ApprovingVersion(version));
    let approval = json!({"namespace": "default", "name": "gated", "digest": shown["digest"]});
    desk.api.post("rollouts/globalservice/approval", &approval).map(drop)
}

/// A cluster whose API server is away fails, and that halts the rollout until someone resumes it.
fn complete(desk: &Desk) -> Result<(), String> {
    let status: RolloutStatus = desk.api.get("rollouts/globalservice?namespace=default&name=gated")?;
    if status.outcome == Some(RolloutOutcome::Halted) {
        desk.api.post("rollouts/globalservice/resume", &json!({"namespace": "default", "name": "gated"}))?;
    }
    if status.outcome == Some(RolloutOutcome::Complete) { Ok(()) } else { Err(format!("{status:?}")) }
}

pub(super) fn come_and_go(desk: &Desk) -> Option<()> {
    // An apply that got no answer may land after the deletion, and bring its service back.
    let mut doubtful = Vec::new();
    for name in (1..).map(|number| format!("passing{number}")).take_while(|_| !desk.is_ending()) {
        desk.insist(|| desk.api.apply(&[service(&name, "passing")]).inspect_err(|_| doubtful.push(name.clone())))?;
        desk.insist(|| is_on(desk, &name, HANDLES.len()))?;
        desk.history.record(Fact::DeletingService(name.clone()));
        desk.insist(|| delete(desk, &name))?;
        desk.insist(|| match doubtful.contains(&name) {
            true => is_on(desk, &name, 0).or_else(|reason| delete(desk, &name).and(Err(reason))),
            false => is_on(desk, &name, 0),
        })?;
        desk.finished();
    }
    doubtful.iter().try_for_each(|name| desk.insist(|| delete(desk, name)))
}

fn is_on(desk: &Desk, service: &str, clusters: usize) -> Result<(), String> {
    match desk.kubernetes.objects()?.keys().filter(|name| name.contains(&format!("-{service}-"))).count() {
        count if count == clusters => Ok(()),
        count => Err(format!("{service} is on {count} clusters, not on {clusters}")),
    }
}

fn delete(desk: &Desk, name: &str) -> Result<(), String> {
    match desk.api.exchange(Method::DELETE, &format!("resources/globalservice?namespace=default&name={name}"), None)? {
        (StatusCode::OK | StatusCode::NOT_FOUND, _) => Ok(()),
        refusal => Err(format!("{refusal:?}")),
    }
}
