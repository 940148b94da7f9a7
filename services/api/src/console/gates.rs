//! What waits for approval, beside the buttons that decide on exactly that.
//!
//! A gate's `data-pin` is the digest that its buttons send. The script never changes a pinned element. When the pin on
//! the server differs, it turns the buttons off and says so.

use axum::http::StatusCode;
use maud::{Markup, html};
use tender_proto::{
    access::Role,
    api::{RunStatus, Status},
    diff::PendingChanges,
    global_stack::PendingPlans,
    ids::{Digest, ResourceKey},
    kinds::Kind,
    run::{StepState, Trigger},
};

use super::{
    ansi::in_order,
    diffs, links,
    visit::{Visit, rollout_route},
    widgets::{Action, counted, prose},
};
use crate::error::Error;

struct Gate<'a> {
    key: &'a ResourceKey,
    digest: &'a Digest,
    /// Which run, or which of a GlobalStack's runs.
    field: (&'a str, &'a str),
    destroys: bool,
    subject: &'a str,
    back: &'a str,
}

pub fn none() -> Markup {
    html! { section #gate {} }
}

/// A gate that cannot be made says why, and leaves the rest of its page. What is about the visitor is the page's to say.
pub fn contain(gate: Result<Markup, Error>) -> Result<Markup, Error> {
    gate.or_else(|error| match error.status().as_u16() {
        401 | 403 | 429 => Err(error),
        _ => Ok(html! {
            section #gate {
                p.failure.notice.bad { span { "This cannot be decided now: " (prose(error.message())) } }
            }
        }),
    })
}

pub async fn of_run(visit: &Visit, stack: &ResourceKey, run: &RunStatus) -> Result<Markup, Error> {
    let Some(digest) = &run.approval_digest else { return Ok(none()) };
    let making = async {
        let (id, subject) = (run.id.0.as_str(), format!("run {}", run.name));
        let evidence = match run.plan {
            Some(_) => diffs::plan(visit, id).await?,
            None => diffs::printed(visit, id).await?,
        };
        let details = html! {
            @if let Some(plan) = &run.plan { p { b { (plan) } } }
            @for warning in &run.warnings { p.notice.odd { span { (prose(warning)) } } }
            @for step in run.steps.iter().filter(|step| step.state == StepState::Pending) {
                p.quiet { "Then " (step.stage) " " (step.name) ": " code { (in_order(&step.command)) } }
            }
        };
        let (destroys, back) = (run.trigger == Trigger::Deletion, links::run(stack, run));
        let gate = Gate { key: stack, digest, field: ("id", id), destroys, subject: &subject, back: &back };
        Ok(gate.show(visit, evidence, details))
    };
    visit.remember("gate", digest, making).await
}

/// Of a service or a GlobalStack. For the latter, `destroy` chooses between its plans and its destroy runs.
pub async fn of_rollout(visit: &Visit, key: &ResourceKey, status: &Status, destroy: bool) -> Result<Markup, Error> {
    let back = links::about(links::ROLLOUT, key, &[]);
    let gate = match key.kind {
        Kind::GlobalStack => of_plans(visit, key, status, destroy, &back).await,
        _ => of_changes(visit, key, &back).await,
    };
    // It has stopped waiting since the list was read.
    gate.or_else(|error| if error.status() == StatusCode::CONFLICT { Ok(none()) } else { Err(error) })
}

async fn of_changes(visit: &Visit, key: &ResourceKey, back: &str) -> Result<Markup, Error> {
    let brief: PendingChanges = visit.get(&rollout_route(key, "/approval", &[("brief", "true")])).await?;
    let making = async {
        let PendingChanges { subject, digest, groups } = visit.get(&rollout_route(key, "/approval", &[])).await?;
        let clusters = groups.iter().map(|group| group.clusters.len()).sum();
        let details = html! {
            p { b { (counted(clusters, "cluster")) ", " (counted(groups.len(), "distinct diff")) } }
            p.quiet { "Unapproved, this goes nowhere. To be rid of it, revert the edit or undo the rollout." }
        };
        let gate = Gate { key, digest: &digest, field: ("", ""), destroys: false, subject: &subject, back };
        Ok(gate.show(visit, diffs::groups(key, &groups), details))
    };
    visit.remember("gate", (key, brief.digest), making).await
}

async fn of_plans(
    visit: &Visit,
    key: &ResourceKey,
    status: &Status,
    destroy: bool,
    back: &str,
) -> Result<Markup, Error> {
    let making = async {
        let field = ("destroy", if destroy { "true" } else { "false" });
        let PendingPlans { subject, digest, groups, others } =
            visit.get(&links::about("/v1/global-stacks/plans", key, &[field])).await?;
        let clusters = groups.iter().map(|group| group.clusters.len()).sum();
        let details = html! {
            p { b { (counted(clusters, "cluster")) ", " (counted(groups.len(), "distinct plan")) } }
            @if others > 0 { p.quiet { "The inbox has a separate decision on " (counted(others, "other run")) "." } }
        };
        let gate = Gate { key, digest: &digest, field, destroys: destroy, subject: &subject, back };
        Ok(gate.show(visit, diffs::plan_groups(key, &groups), details))
    };
    visit.remember("gate", (key, destroy, status), making).await
}

impl Gate<'_> {
    fn show(&self, visit: &Visit, evidence: Markup, details: Markup) -> Markup {
        let Self { key, digest, field, destroys, subject, back } = *self;
        let is_allowed = visit.may(Role::Approver, key);
        let action = Action { key, back, fields: &[("digest", &digest.0), field], is_allowed };
        let (approve, class) = if destroys { ("Approve destroying", "danger") } else { ("Approve", "primary") };
        html! {
            section #gate data-pin=(digest) {
                .evidence { (evidence) }
                aside.card {
                    p.above { (key) }
                    h2 { "Approve " (subject) "?" }
                    @if destroys { p.notice.bad { span { "This destroys what the stack has made." } } }
                    (details)
                    (stale(visit, "This has changed, or has been decided, since it was shown."))
                    fieldset.buttons {
                        (action.button(visit, "approve", approve, class))
                        @if key.kind.is_stack() {
                            (action.button(visit, "reject", "Reject", ""))
                        } @else {
                            // The API has no rejection of a service's change.
                            a.button href=(links::about(links::UNDO, key, &[])) { "Undo instead…" }
                        }
                    }
                    @if !is_allowed { p.quiet { "Deciding needs the role approver." } }
                    p.quiet.digest { "Digest " code { (digest) } }
                }
            }
        }
    }
}

/// For a pinned element. It is hidden until the script finds that out of date.
pub fn stale(visit: &Visit, why: &str) -> Markup {
    html! {
        div role="alert" { p.stale.notice.wait hidden { span { (why) " " a href=(visit.address()) { "Look again" } } } }
    }
}
