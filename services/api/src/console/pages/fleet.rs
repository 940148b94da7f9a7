//! The first page: the map, its filters, and what needs attention.

use maud::{Markup, html};
use tender_proto::rollout::Phase;

use super::map::{self, Colouring};
use crate::{
    console::{
        layout::Page,
        links,
        visit::Visit,
        widgets::{chips, clusters, counted, heading, id, number, prose},
    },
    error::Error,
    fleet::{FleetMap, FleetQuery, FleetRow, Health},
};

const LISTED_SERVICES: usize = 10;

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let [tags, search, from, to, service, by] =
        ["tags", "search", "from", "to", "service", "by"].map(|name| visit.param(name).to_owned());
    let query = FleetQuery { tags, search, from, to, service, by };
    let fleet: FleetMap = visit.get(&map::address("/v1/fleet", &query, Colouring::Health)).await?;
    let colouring = if visit.param("colour") == "revision" { Colouring::Revision } else { Colouring::Health };
    let switch = html! {
        nav.switch aria-label="Colour by" {
            @for (choice, name) in [(Colouring::Health, "Health"), (Colouring::Revision, "Revision")] {
                @let current = (choice == colouring).then_some("true");
                a href=(map::address(links::FLEET, &query, choice)) aria-current=[current] { (name) }
            }
        }
    };
    let content = html! {
        (heading(html! {}, "Fleet", narrowings(&query, colouring), switch))
        (totals(&fleet, visit.approvals.len()))
        section #map .card {
            (filters(&fleet, &query, colouring))
            @if fleet.columns.is_empty() {
                p.empty { (prose("No cluster is here. Clear the filters, or add one with `tender cluster join`.")) }
            } @else { (map::table(&fleet, colouring)) }
        }
        (attention(&fleet))
    };
    Ok(Page::new(links::FLEET, "Fleet", content))
}

/// Each filter that is set, as a link that takes it away.
fn narrowings(query: &FleetQuery, colouring: Colouring) -> Markup {
    let without = |term| query.terms().filter(|other| *other != term).collect::<Vec<_>>().join(",");
    let mut all: Vec<_> =
        query.terms().map(|term| (term.to_owned(), FleetQuery { tags: without(term), ..query.clone() })).collect();
    let FleetQuery { search, from, to, service, .. } = query;
    let range = FleetQuery { from: String::new(), to: String::new(), ..query.clone() };
    all.extend((from.len() + to.len() > 0).then(|| (format!("{from} to {to}"), range)));
    let any_cluster = FleetQuery { search: String::new(), ..query.clone() };
    all.extend((!search.is_empty()).then(|| (format!("cluster {search}"), any_cluster)));
    let any_service = FleetQuery { service: String::new(), ..query.clone() };
    all.extend((!service.is_empty()).then(|| (format!("service {service}"), any_service)));
    html! {
        span.chips {
            @for (name, wider) in all {
                a href=(map::address(links::FLEET, &wider, colouring)) aria-label={ "Remove the filter " (name) } {
                    (name) " ×"
                }
            }
        }
    }
}

fn totals(fleet: &FleetMap, waiting: usize) -> Markup {
    let cells = || fleet.rows.iter().flat_map(|row| &row.cells).flat_map(|cell| &cell.health);
    let having = |health| cells().filter(|(it, _)| **it == health).map(|(_, count)| *count as usize).sum::<usize>();
    let is_open = |row: &&FleetRow| {
        row.rollout.as_ref().is_some_and(|it| it.number > 0 && matches!(it.phase, Phase::Progressing | Phase::Halted))
    };
    let totals = [
        ("Clusters", fleet.columns.iter().map(|column| column.clusters).sum(), ""),
        ("Services", fleet.rows.len() + fleet.more_rows, ""),
        ("Healthy", having(Health::Healthy), "good"),
        ("Failed", having(Health::Failed), "bad"),
        ("Clusters offline", fleet.columns.iter().map(|column| column.offline).sum(), "off"),
        ("Rollouts open", fleet.rows.iter().filter(is_open).count(), "busy"),
        ("To approve", waiting, "wait"),
    ];
    html! {
        dl #totals {
            @for (name, count, tone) in totals {
                .card {
                    dt { (name) }
                    dd class=[(count > 0 && !tone.is_empty()).then(|| format!("count {tone}"))] { (number(count)) }
                }
            }
        }
    }
}

fn filters(fleet: &FleetMap, query: &FleetQuery, colouring: Colouring) -> Markup {
    html! {
        form #filters .filters action=(links::FLEET) role="search" {
            label { "Tags" input name="tags" value=(query.tags) placeholder="env=prod, !canary"; }
            label { "Cluster" input name="search" value=(query.search); }
            label { "Service" input name="service" value=(query.service); }
            label {
                "Columns"
                select name="by" {
                    option value="" { "Automatic" }
                    @for tag in &fleet.groupings { option value=(tag) selected[*tag == query.by] { "By " (tag) } }
                }
            }
            @for (name, value) in [("from", query.from.as_str()), ("to", &query.to), ("colour", colouring.word())] {
                @if !value.is_empty() { input type="hidden" name=(name) value=(value); }
            }
            button { "Filter" }
        }
    }
}

fn attention(fleet: &FleetMap) -> Markup {
    let has_failed = |row: &&FleetRow| row.cells.iter().any(|cell| cell.worst() == Some(Health::Failed));
    let troubled = fleet.rows.iter().filter(|row| has_failed(row) || !row.errors.is_empty());
    let troubled: Vec<_> = troubled.take(LISTED_SERVICES).collect();
    let offline: usize = fleet.columns.iter().map(|column| column.offline).sum();
    html! {
        @if offline + troubled.len() > 0 {
            section #attention {
                h2 { "Needs attention" }
                ul.card.rows {
                    @for row in troubled {
                        li id=(id(&("trouble", &row.service))) {
                            span.count.bad {
                                a href=[row.owners.first().map(|owner| links::about(links::ROLLOUT, owner, &[]))] {
                                    b { (row.service) }
                                }
                            }
                            div {
                                @for error in &row.errors { p.message { (prose(error)) } }
                                @for problem in &row.problems {
                                    p.message { (prose(&problem.message)) }
                                    @match &row.owners[..] {
                                        [owner] => (clusters(owner, &problem.clusters, problem.count as usize)),
                                        _ => (chips(&problem.clusters, problem.count as usize, links::cluster)),
                                    }
                                }
                            }
                        }
                    }
                    @if offline > 0 {
                        li #offline {
                            span.count.off { b { (counted(offline, "cluster")) " offline" } }
                            (chips(&fleet.offline, offline, links::cluster))
                        }
                    }
                }
            }
        }
    }
}
