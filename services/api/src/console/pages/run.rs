//! One run: its stages, its gate, its plan and its log.

use maud::{Markup, html};
use tender_proto::{
    access::Role,
    api::{self, RunObject, RunStatus, StepStatus},
    ids::ResourceKey,
};

use super::stacks::{commit, planned, trigger};
use crate::{
    console::{
        ansi::in_order,
        diffs, gates,
        layout::Page,
        links,
        visit::Visit,
        widgets::{Action, Toned, age, badge, facts, heading, optional, prose},
    },
    error::Error,
};

pub async fn find(visit: &Visit, stack: &ResourceKey, name: &str) -> Result<RunStatus, Error> {
    let address = links::to("/v1/runs", &[("namespace", &stack.namespace), ("stack", &stack.name), ("name", name)]);
    let runs: api::Page<RunObject> = visit.get(&address).await?;
    let found = runs.items.into_iter().map(|run| run.status).find(|run| run.name == name);
    found.ok_or_else(|| Error::not_found(format!("there is no run {name}")))
}

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let stack = visit.key()?;
    let run = find(visit, &stack, visit.param("run")).await?;
    let (id, gate) = (run.id.0.as_str(), gates::contain(gates::of_run(visit, &stack, &run).await)?);
    let plan = match run.plan.as_ref().filter(|_| run.approval_digest.is_none()) {
        Some(plan) => Some(visit.remember("plan", (id, plan), diffs::plan(visit, id)).await?),
        None => None,
    };
    let above = html! {
        a href=(links::STACKS) { "Stacks" } " / " a href=(links::about(links::STACK, &stack, &[])) { (stack.path()) }
    };
    let is_allowed = visit.may(Role::Operator, &stack);
    let action = Action { key: &stack, back: visit.address(), fields: &[("id", id)], is_allowed };
    let path = format!("{}/{}", stack.namespace, run.name);
    let buttons = html! {
        @if !run.phase.is_final() {
            (action.button(visit, "cancel", "Cancel the run", ""))
        }
        a #events .button href=(links::to(links::AUDIT, &[("resource", &path)])) { "Events" }
    };
    let content = html! {
        (heading(above, &run.name, badge(run.phase), buttons))
        #notices {
            @if let Some(message) = &run.message {
                p class={ "notice " (run.phase.tone()) } { span { (prose(message)) } }
            }
            @for warning in &run.warnings { p.notice.odd { span { "Warning: " (prose(warning)) } } }
        }
        (facts([
            ("Trigger", trigger(&run)),
            ("Commit", commit(&run)),
            ("Runs on", optional(run.cluster.as_ref())),
            ("Started", age(run.created)),
            ("Finished", optional(run.finished.map(age))),
            ("Approved by", optional(run.approved_by.as_ref())),
            ("Plan", planned(&run)),
        ]))
        section #stages { h2 { "Stages" } ol.waves { @for one in &run.steps { (step(one)) } } }
        (gate)
        section #output {
            header { h2 { "Log" } a href=(links::to(links::TEXT, &[("id", id)])) { "Download" } }
            pre #log .log tabindex="0" role="log" aria-live="off" aria-label="Log"
                data-own data-log=(links::to(links::LOG, &[("id", id)])) {}
        }
        @if let Some(plan) = plan { section #plan { h2 { "Plan" } (plan) } }
    };
    Ok(Page::new(links::STACKS, &run.name, content))
}

fn step(step: &StepStatus) -> Markup {
    html! {
        li.card {
            header { h3 { (step.stage) " " span.quiet { (step.name) } } (badge(step.state)) }
            code { (in_order(&step.command)) }
            @if step.needs_approval { p.quiet { "Behind a gate" } }
            @if let Some(code) = step.exit_code.filter(|code| *code != 0) { p { "Exit code " (code) } }
        }
    }
}
