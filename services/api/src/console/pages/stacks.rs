//! All stacks, and one stack with its runs.

use maud::{Markup, html};
use tender_proto::{
    api::{self, Object, RunObject, RunStatus},
    ids::ResourceKey,
    kinds::Kind,
    outputs::as_text,
};

use crate::{
    console::{
        layout::Page,
        links,
        visit::Visit,
        widgets::{age, badge, columns, facts, heading, id, notices, optional, prose, source, tally, words},
    },
    error::Error,
};

const STACKS_PER_PAGE: &str = "100";
const LISTED_RUNS: usize = 100;

pub async fn list(visit: &Visit) -> Result<Page, Error> {
    let global: api::Page<Object> = visit.get("/v1/resources/globalstack").await?;
    let paging = [("limit", STACKS_PER_PAGE), ("continue", visit.param("continue"))];
    let stacks: api::Page<Object> = visit.get(&links::to("/v1/resources/stack", &paging)).await?;
    let key = |kind, it: &Object| ResourceKey::new(kind, &it.metadata.namespace, &it.metadata.name);
    let content = html! {
        (heading(html! {}, "Stacks", html! {}, html! {}))
        @if !global.items.is_empty() {
            section #global .card.scroller {
                table.list {
                    thead { tr { th { "Global stack" } th { "State" } th.wide { "Clusters" } } }
                    tbody {
                        @for (key, status) in global.items.iter().map(|it| (key(Kind::GlobalStack, it), &it.status)) {
                            tr id=(id(&key)) {
                                th scope="row" { a href=(links::about(links::ROLLOUT, &key, &[])) { (key.path()) } }
                                td { (badge(status.state)) }
                                td { (tally(status.counts.clone())) }
                            }
                        }
                    }
                }
            }
        }
        section #stacks .card.scroller {
            table.list {
                (columns(&["Stack", "State", "Newest run", "Plan", "Runs on", "Commit", "Started"]))
                tbody {
                    @for stack in &stacks.items {
                        @let (key, status) = (key(Kind::InfrastructureStack, stack), &stack.status);
                        tr id=(id(&key)) {
                            th scope="row" { a href=(links::about(links::STACK, &key, &[])) { (key.path()) } }
                            td { (badge(status.state)) }
                            @if let Some(run) = &status.run {
                                td { a href=(links::run(&key, run)) { (run.name) } }
                                td { (planned(run)) }
                                td { (optional(run.cluster.as_ref())) }
                                td { (commit(run)) }
                                td { (age(run.created)) }
                            } @else {
                                td colspan="5" { @for it in &status.conditions { (prose(&it.message)) } }
                            }
                        }
                    }
                }
            }
            @if stacks.items.is_empty() { p.empty { (prose("No stack is here. `tender apply` adds one.")) } }
        }
        @if let Some(next) = &stacks.next {
            a #more .button href=(links::to(links::STACKS, &[("continue", next)])) { "More stacks" }
        }
    };
    Ok(Page::new(links::STACKS, "Stacks", content))
}

pub async fn one(visit: &Visit) -> Result<Page, Error> {
    let key = visit.key()?;
    let Object { status, body, .. } = visit.resource(&key, &[]).await?;
    let runs: api::Page<RunObject> =
        visit.get(&links::to("/v1/runs", &[("namespace", &key.namespace), ("stack", &key.name)])).await?;
    let state = status.managed_state.as_ref();
    let trail = html! { a.button href=(links::trail(&key)) { "Events" } };
    let content = html! {
        (heading(html! { a href=(links::STACKS) { "Stacks" } " / " (key) }, &key.name, badge(status.state), trail))
        (notices(&status))
        (facts([
            ("Type", optional(body.get("spec").and_then(|spec| spec["type"].as_str()))),
            ("Source", source(&status.revisions.join(", "))),
            ("Project", optional(status.project.as_ref())),
            ("State", optional(state.map(|state| format!("version {}", state.version)))),
            ("Resources", optional(state.and_then(|state| state.resources))),
            ("Locked by", optional(state.and_then(|state| state.lock.as_ref()).map(|lock| &lock.run))),
            ("Next run by cron", optional(status.next_cron.map(age))),
        ]))
        section #runs {
            h2 { "Runs" }
            .card.scroller {
                table.list {
                    (columns(&["Run", "Phase", "Plan", "Trigger", "Commit", "Started", "Message"]))
                    tbody { @for run in runs.items.iter().rev().take(LISTED_RUNS) { (row(&key, &run.status)) } }
                }
                @if runs.items.is_empty() { p.empty { "It has had no run." } }
                @if runs.items.len() > LISTED_RUNS { p.empty { (prose("`tender get runs` lists earlier ones.")) } }
            }
        }
        @if !status.outputs.is_empty() {
            section #outputs {
                h2 { "Outputs" }
                .card.scroller {
                    table.list {
                        @for (name, value) in &status.outputs {
                            tr { th scope="row" { (name) } td { code { (as_text(value)) } } }
                        }
                    }
                }
            }
        }
    };
    Ok(Page::new(links::STACKS, &key.name, content))
}

fn row(stack: &ResourceKey, run: &RunStatus) -> Markup {
    html! {
        tr id=(id(&run.id)) {
            th scope="row" { a href=(links::run(stack, run)) { (run.name) } }
            td { (badge(run.phase)) }
            td { (planned(run)) }
            td { (trigger(run)) }
            td { (commit(run)) }
            td { (age(run.created)) }
            td { (prose(run.message.as_deref().unwrap_or_default())) }
        }
    }
}

pub fn trigger(run: &RunStatus) -> Markup {
    html! { (words(run.trigger)) @if run.plan_only { ", plan only" } ", by " (run.actor) }
}

pub fn commit(run: &RunStatus) -> Markup {
    source(run.commit.as_deref().unwrap_or_default())
}

pub fn planned(run: &RunStatus) -> Markup {
    optional(run.plan.as_ref().map(ToString::to_string))
}
