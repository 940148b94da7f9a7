//! One cluster, and every service on it.

use maud::{Markup, html};
use tender_proto::api::{Status, WorkerStatus};

use super::map::standing;
use crate::{
    console::{
        layout::Page,
        links,
        visit::Visit,
        widgets::{age, badge, columns, counted, facts, heading, id, notices, optional, source},
    },
    error::Error,
    fleet::{FleetMap, Health, Member},
};

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let handle = visit.param("handle");
    let fleet: FleetMap = visit.get(&links::to("/v1/fleet", &[("from", handle), ("to", handle)])).await?;
    let found = fleet.columns.first().and_then(|column| column.cluster.as_ref()).filter(|it| it.handle == handle);
    let cluster = found.ok_or_else(|| Error::not_found(format!("there is no cluster {handle}")))?;
    let status = match &cluster.resource {
        Some(key) => Some(visit.resource(key, &[]).await?.status),
        None => None,
    };
    let state = html! {
        @if cluster.offline { (badge(Health::Offline)) } @else if let Some(status) = &status { (badge(status.state)) }
    };
    let trail = html! { @if let Some(key) = &cluster.resource { a.button href=(links::trail(key)) { "Events" } } };
    let content = html! {
        (heading(html! { a href=(links::FLEET) { "Fleet" } " / Cluster" }, handle, state, trail))
        @if let Some(status) = &status { (notices(status)) (about(cluster, status)) }
        section #services {
            h2 { "Services" }
            .card.scroller {
                table.list {
                    (columns(&["Service", "State here", "Applied", "Resource", "Rollout"]))
                    tbody {
                        @for (row, cell) in fleet.rows.iter().filter_map(|row| Some((row, row.cells.first()?))) {
                            @if let (Some(owner), Some(health)) = (&cell.owner, cell.worst()) {
                                tr id=(id(&row.service)) {
                                    th scope="row" { a href=(links::on_cluster(owner, handle)) { (row.service) } }
                                    td { (badge(health)) }
                                    td { (optional(cell.sources.keys().next().map(|text| source(text)))) }
                                    td { a href=(links::about(links::ROLLOUT, owner, &[])) { (owner) } }
                                    td { (optional(row.rollout.as_ref().map(standing))) }
                                }
                            }
                        }
                    }
                }
                @if fleet.rows.is_empty() { p.empty { "No service is on this cluster." } }
                @if fleet.more_rows > 0 {
                    p.empty {
                        a href=(links::to(links::FLEET, &[("from", handle), ("to", handle)])) {
                            "Filter by name"
                        } " for " (counted(fleet.more_rows, "more service")) "."
                    }
                }
            }
        }
    };
    Ok(Page::new(links::FLEET, handle, content))
}

fn about(cluster: &Member, status: &Status) -> Markup {
    let of_worker = |read: fn(&WorkerStatus) -> Markup| optional(status.worker.as_ref().map(read));
    let tags = cluster.tags.iter().map(|(key, value)| format!("{key}={value}"));
    facts([
        ("Kubernetes", of_worker(|worker| optional(worker.version.as_ref()))),
        ("Distribution", of_worker(|worker| optional(worker.distro.as_ref()))),
        ("Provider", of_worker(|worker| optional(worker.provider.as_ref()))),
        ("Worker last seen", of_worker(|worker| optional(worker.last_seen.map(age)))),
        ("Credentials expire", of_worker(|worker| optional(worker.credentials_expire.map(age)))),
        ("Project", optional(status.project.as_ref())),
        (
            "Tags",
            html! {
                @if !cluster.tags.is_empty() {
                    span.chips {
                        @for tag in tags { a href=(links::to(links::FLEET, &[("tags", &tag)])) { (tag) } " " }
                    }
                }
            },
        ),
    ])
}
