//! Gated runs of one stack on each cluster. A stack is named after its cluster.

use serde_json::{Value, json};
use tender_proto::api::RunStatus;
use tender_tests::GitRepo;

use super::{Desk, resource};
use crate::chaos::history::{APPLY_STEP, Fact};
use crate::chaos::site::{HANDLES, Site};

pub(super) fn sources() -> GitRepo {
    let repo = GitRepo::init();
    repo.commit(&[("infra/apply", APPLY_STEP)]);
    repo
}

pub fn stack(name: &str, handle: &str, approval: bool, site: &Site) -> Value {
    let spec = json!({
        "type": "CUSTOM", "cluster": handle, "approval": approval, "stackDefinitionRef": {"name": "steps"},
        "repositoryRef": {"name": "stacks"}, "git": {"ref": "main", "folder": "infra"},
        "environment": [{"name": "HISTORY", "value": site.history.path}],
    });
    resource("InfrastructureStack", name, spec)
}

pub(super) fn manifests(repo: &GitRepo, site: &Site) -> Vec<Value> {
    let steps = json!([
        {"stage": "PLAN", "cmd": "echo", "args": ["planning"]},
        {"stage": "APPLY", "cmd": "/bin/sh", "args": ["./apply"]},
    ]);
    let shared = [
        resource("GitRepository", "stacks", json!({"url": repo.url()})),
        resource("StackDefinition", "steps", json!({"steps": steps})),
    ];
    shared.into_iter().chain(HANDLES.map(|handle| stack(handle, handle, true, site))).collect()
}

pub(super) fn run(desk: &Desk) -> Option<()> {
    let mut ended = 0;
    loop {
        // A request that got no answer may yet make a run, so the newest one is followed, whichever that is.
        ended = desk.insist(|| {
            let stacks = desk.api.resources(&format!("stack?name={}", desk.name))?;
            let run = stacks.into_iter().find_map(|stack| stack.status.run).ok_or("there is no run")?;
            let number: u32 = run.name.rsplit('-').next().unwrap().parse().unwrap();
            match run.phase.is_final() {
                true if number > ended => return Ok(number),
                true => request(desk)?,
                false => decide(desk, &run, !number.is_multiple_of(4))?,
            }
            Err(format!("{} is {:?}: {:?}", run.name, run.phase, run.message))
        })?;
        desk.finished();
        if desk.is_ending() {
            return Some(());
        }
    }
}

fn request(desk: &Desk) -> Result<(), String> {
    let run = desk.api.post("runs", &json!({"namespace": "default", "stack": desk.name}))?;
    desk.history.record(Fact::RunRequested(run["status"]["id"].as_str().unwrap().into()));
    Ok(())
}

fn decide(desk: &Desk, run: &RunStatus, approves: bool) -> Result<(), String> {
    let Some(digest) = &run.approval_digest else { return Ok(()) };
    let (id, decision) = (run.id.0.clone(), json!({"digest": digest}));
    if approves {
        desk.history.record(Fact::ApprovingRun(id.clone()));
        desk.api.post(&format!("runs/{id}/approve"), &decision)?;
        desk.history.record(Fact::RunApproved(id));
    } else {
        desk.api.post(&format!("runs/{id}/reject"), &decision)?;
        desk.history.record(Fact::RunRejected(id));
    }
    Ok(())
}
