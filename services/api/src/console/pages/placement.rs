//! One service on one cluster, down to each object.

use maud::{Markup, html};
use tender_proto::{
    api::{ClusterRow, Component},
    status::PlacementState,
    task::ServiceState,
};

use crate::{
    console::{
        diffs::{Signs, lines},
        layout::Page,
        links,
        visit::Visit,
        widgets::{Toned, age, badge, counted, facts, heading, id, notices, optional, prose, source},
    },
    error::Error,
};

const LISTED_OBJECTS: usize = 2000;

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let (key, handle) = (visit.key()?, visit.param("cluster"));
    if handle.is_empty() {
        return Err(Error::invalid("this address names no cluster; choose one on the fleet's map"));
    }
    let mut status = visit.resource(&key, &[("cluster", handle)]).await?.status;
    status.components.sort_by_key(|object| matches!(object.state, ServiceState::Healthy | ServiceState::Matches));
    let (row, title) = (status.clusters.first(), format!("{} on {handle}", key.name));
    let above =
        html! { a href=(links::FLEET) { "Fleet" } " / " a href=(links::cluster(handle)) { (handle) } " / " (key) };
    let buttons = html! {
        a.button href=(links::about(links::ROLLOUT, &key, &[])) { "Rollout" }
        a.button href=(links::trail(&key)) { "Events" }
    };
    let content = html! {
        (heading(above, &title, optional(row.map(|row| badge(row.state))), buttons))
        @if let Some(why) = &status.unselected {
            p #unselected .notice.idle { span { "It does not go here: " (prose(why)) } }
        }
        @if let Some(ClusterRow { state, message: Some(message), .. }) = row {
            p #message class={ "notice " (PlacementState::tone(*state)) } { span.message { (prose(message)) } }
        }
        (notices(&status))
        (optional(row.map(revisions)))
        section #objects {
            h2 { (counted(status.components.len(), "object")) }
            .card.scroller {
                table.list {
                    thead { tr { th { "State" } th { "Kind" } th { "Namespace" } th { "Name" } th.wide { "Message" } } }
                    tbody { @for one in status.components.iter().take(LISTED_OBJECTS) { (object(one)) } }
                }
                @if status.components.is_empty() { p.empty { "Its worker has reported no object." } }
                @if status.components.len() > LISTED_OBJECTS {
                    p.empty { (prose("`tender describe --cluster` lists the rest.")) }
                }
            }
        }
    };
    Ok(Page::new(links::FLEET, title, content))
}

fn revisions(row: &ClusterRow) -> Markup {
    let revision = |number: Option<u64>, text: &Option<String>| {
        html! {
            @if let Some(number) = number { "revision " (number) " " (source(text.as_deref().unwrap_or_default())) }
        }
    };
    facts([
        ("Wanted", revision(row.wanted_revision, &row.wanted_source)),
        ("Last reported", revision(row.reported_revision, &None)),
        ("Last applied whole", revision(row.applied_revision, &row.applied_source)),
        ("Worker last seen", optional(row.last_seen.map(age))),
    ])
}

fn object(Component { api_version, kind, namespace, name, state, message, diff }: &Component) -> Markup {
    html! {
        tr id=(id(&(api_version, kind, namespace, name))) {
            td { (badge(*state)) }
            td title=(api_version) { (kind) }
            td { (namespace) }
            th scope="row" { (name) }
            td {
                @if let Some(message) = message { p.message { (prose(message)) } }
                @if let Some(diff) = diff { details { summary { "How it differs" } (lines(diff, Signs::Unified)) } }
            }
        }
    }
}
