//! The rollout of a service or a GlobalStack, wave by wave.

use axum::http::StatusCode;
use maud::{Markup, html};
use tender_proto::{
    access::Role,
    api::{self, RolloutRow, Status},
    ids::ResourceKey,
    kinds::Kind,
    rollout::{Phase, Progress, WaveProgress},
};

use crate::{
    console::{
        diffs, gates,
        layout::Page,
        links,
        visit::{Visit, rollout_route},
        widgets::{
            Action, Toned, age, badge, bar, clusters, columns, facts, heading, id, notices, optional, prose, source,
            tally, words,
        },
    },
    error::Error,
    rollouts::so_far::RolloutChanges,
};

/// On more clusters, bundles are compared only on request, and again only as a wave's phase changes.
const COMPARED_UNASKED: u32 = 200;

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let key = visit.key()?;
    let history: api::Page<RolloutRow> = visit.get(&rollout_route(&key, "/history", &[])).await?;
    let status = visit.resource(&key, &[]).await?.status;
    let progress = status.rollout.clone().unwrap_or_default();
    let gate = match visit.approvals.iter().find(|waiting| waiting.resource == key) {
        Some(waiting) => gates::contain(gates::of_rollout(visit, &key, &status, waiting.destroys).await)?,
        None => gates::none(),
    };
    let changes = if key.kind.is_service() && progress.number > 0 {
        Some(changes(visit, &key, &status, &progress).await?)
    } else {
        None
    };
    let (section, parent) =
        if key.kind == Kind::GlobalStack { (links::STACKS, "Stacks") } else { (links::FLEET, "Fleet") };
    let current = history.items.iter().find(|row| row.number == progress.number);
    let state = html! { (badge(status.state)) @if progress.paused_by.is_some() { span.badge.held { "paused" } } };
    let above = html! { a href=(section) { (parent) } " / " (key) };
    let content = html! {
        (heading(above, &key.name, state, buttons(visit, &key, &progress)))
        @if let Some(message) = &progress.message {
            @let (tone, lead) = if progress.phase == Phase::Halted { ("bad", "") } else { ("idle", "Undone: ") };
            p #message class={ "notice " (tone) } {
                span { @if progress.restores.is_some() { (lead) } (prose(message)) }
            }
        }
        (notices(&status))
        (facts([
            ("Rollout", optional(current.map(|row| html! { (row.number) " " (badge(row.phase)) }))),
            ("Source", source(&progress.source)),
            ("Started", optional(current.map(|row| html! { (age(row.started)) " by " (row.actor) }))),
            ("Policy", html! { (progress.policy.as_deref().unwrap_or("None: all at once")) }),
            ("Clusters", tally(status.counts.clone())),
        ]))
        @if !progress.waves.is_empty() {
            section #waves { h2 { "Waves" } ol.waves { @for one in &progress.waves { (wave(&key, one)) } } }
        }
        (gate)
        (problems(&key, &status))
        @if let Some(changes) = changes { section #changes { h2 { "Changed so far" } (changes) } }
        (past(&key, &history.items))
    };
    Ok(Page::new(section, &key.name, content))
}

/// Each meaning of a resume is another form, so that a live update cannot change what a focused button does. The API
/// refuses one whose meaning has passed.
fn buttons(visit: &Visit, key: &ResourceKey, progress: &Progress) -> Markup {
    let action = Action { key, back: visit.address(), fields: &[], is_allowed: visit.may(Role::Operator, key) };
    let resume = match progress.phase {
        _ if progress.paused_by.is_some() => Some(("pause", "Resume")),
        _ if progress.restores.is_some() => Some(("undo", "End the undo")),
        Phase::Halted => Some(("halt", "Accept the failures and resume")),
        _ => None,
    };
    html! {
        @if let Some((hold, label)) = resume {
            @let number = progress.number.to_string();
            @let fields = [("expect", hold), ("number", &number)];
            div id=(id(&fields)) { (Action { fields: &fields, ..action }.button(visit, "resume", label, "primary")) }
        }
        @if progress.paused_by.is_none() { (action.button(visit, "pause", "Pause", "")) }
        @if key.kind.is_service() && progress.number > 1 {
            a #to-undo .button href=(links::about(links::UNDO, key, &[])) { "Undo…" }
        }
        a #events .button href=(links::trail(key)) { "Events" }
    }
}

fn wave(key: &ResourceKey, wave: &WaveProgress) -> Markup {
    html! {
        li.card id=(id(&("wave", &wave.name))) {
            header { h3 { (wave.name) } (badge(wave.phase)) }
            (bar(wave.counts.iter().map(|(state, count)| (state.tone(), *count))))
            @if let Some(end) = wave.soak_ends { p.quiet { "Its soak ends " (age(end)) } }
            @if wave.counts.is_empty() { p.quiet { "No cluster" } }
            @for (state, count) in &wave.counts {
                p { (tally([(*state, *count)])) }
                (clusters(key, wave.clusters.get(state).map_or(&[], Vec::as_slice), *count as usize))
            }
        }
    }
}

fn problems(key: &ResourceKey, status: &Status) -> Markup {
    html! {
        @if !status.problems.is_empty() {
            section #problems {
                h2 { "What clusters say" }
                ul.card.rows {
                    @for problem in &status.problems {
                        li id=(id(&(problem.state, &problem.message))) {
                            span { (tally([(problem.state, problem.count)])) }
                            div {
                                p.message { (prose(&problem.message)) }
                                (clusters(key, &problem.clusters, problem.count as usize))
                            }
                        }
                    }
                }
            }
        }
    }
}

async fn changes(visit: &Visit, key: &ResourceKey, status: &Status, progress: &Progress) -> Result<Markup, Error> {
    let is_small = status.counts.values().sum::<u32>() <= COMPARED_UNASKED;
    if !is_small && visit.param("compare").is_empty() {
        let address = links::about(links::ROLLOUT, key, &[("compare", "true")]);
        return Ok(html! { a.button href={ (address) "#changes" } { "Compare every cluster's bundles" } });
    }
    let making = async {
        Ok(match visit.get(&rollout_route(key, "/changes", &[])).await {
            Ok(RolloutChanges { groups }) if groups.is_empty() => {
                html! { p.card.empty { "No cluster has been given a change." } }
            }
            Ok(RolloutChanges { groups }) => diffs::groups(key, &groups),
            Err(error) if error.status() == StatusCode::NOT_FOUND => html! { p.card.empty { (error.message()) } },
            Err(error) => return Err(error),
        })
    };
    let phases: Vec<_> = progress.waves.iter().map(|wave| wave.phase).collect();
    visit
        .remember("changes", (progress.number, progress.phase, phases, is_small.then_some(&status.counts)), making)
        .await
}

fn past(key: &ResourceKey, history: &[RolloutRow]) -> Markup {
    html! {
        section #history {
            h2 { "History" }
            .card.scroller {
                table.list {
                    (columns(&["Rollout", "Phase", "Cause", "Source", "By", "Started", "Message", ""]))
                    tbody {
                        @for (at, row) in history.iter().rev().enumerate() {
                            tr id={ "rollout-" (row.number) } {
                                th scope="row" { (row.number) }
                                td { (badge(row.phase)) }
                                td { (words(row.cause)) @if let Some(number) = row.restores { ", to " (number) } }
                                td { (source(&row.source)) }
                                td { (row.actor) }
                                td { (age(row.started)) }
                                td { (prose(row.message.as_deref().unwrap_or_default())) }
                                td {
                                    @if at > 0 && key.kind.is_service() {
                                        @let to = row.number.to_string();
                                        a href=(links::about(links::UNDO, key, &[("to", &to)])) { "Put back…" }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}
