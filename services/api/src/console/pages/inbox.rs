//! Everything that waits for approval. One entry is open at a time, so no arrival moves the button under a pointer.

use maud::{Markup, html};
use tender_proto::kinds::Kind;

use super::run;
use crate::{
    approvals::Approval,
    console::{
        gates,
        layout::Page,
        links,
        visit::Visit,
        widgets::{counted, heading, id, number},
    },
    error::Error,
};

const LISTED: usize = 200;

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let (waiting, wanted) = (&visit.approvals, visit.param("item"));
    let open = waiting.iter().find(|one| wanted.is_empty() || name(one) == wanted);
    let gate = match open {
        Some(open) => gates::contain(gate(visit, open).await)?,
        None => gates::none(),
    };
    let content = html! {
        (heading(html! {}, "Inbox", html! { span.quiet { (number(waiting.len())) " waiting" } }, html! {}))
        #inbox {
            nav #entries .card aria-label="What waits" {
                @if waiting.is_empty() { p.empty { "Nothing waits for approval." } }
                ul {
                    @for one in waiting.iter().take(LISTED) {
                        (entry(one, open.is_some_and(|open| std::ptr::eq(open, one))))
                    }
                }
                @if waiting.len() > LISTED {
                    p.empty { (number(waiting.len() - LISTED)) " more follow as these are decided." }
                }
            }
            (gate)
            @if open.is_none() && !waiting.is_empty() { p #gone .empty { "That one waits no longer. Choose another." } }
        }
    };
    Ok(Page { pinned_to: open.map(address), ..Page::new(links::INBOX, "Inbox", content) })
}

async fn gate(visit: &Visit, Approval { resource, run, destroys, .. }: &Approval) -> Result<Markup, Error> {
    match run {
        Some(name) => gates::of_run(visit, resource, &run::find(visit, resource, name).await?).await,
        None => gates::of_rollout(visit, resource, &visit.resource(resource, &[]).await?.status, *destroys).await,
    }
}

fn name(approval: &Approval) -> String {
    id(&(&approval.resource, &approval.run, approval.destroys))
}

fn address(approval: &Approval) -> String {
    links::to(links::INBOX, &[("item", &name(approval))])
}

fn entry(approval: &Approval, is_open: bool) -> Markup {
    let Approval { resource, run, destroys, clusters } = approval;
    let clusters = counted(*clusters as usize, "cluster");
    let what = match (run, resource.kind, destroys) {
        (Some(run), _, true) => format!("Destroy run {run}"),
        (Some(run), _, false) => format!("Run {run}"),
        (None, Kind::GlobalStack, true) => format!("Destroy runs on {clusters}"),
        (None, Kind::GlobalStack, false) => format!("Plans for {clusters}"),
        (None, _, true) => format!("Deletion guard, {clusters}"),
        (None, _, false) => format!("Wave of {clusters}"),
    };
    html! {
        li id=(name(approval)) {
            a href=(address(approval)) aria-current=[is_open.then_some("true")] {
                b { (resource.path()) }
                span class={ "count " (if *destroys { "bad" } else { "wait" }) } { (what) }
            }
        }
    }
}
