//! The table of services by clusters.

use std::collections::BTreeMap;

use maud::{Markup, html};
use tender_proto::rollout::{Phase, Progress};

use crate::{
    console::{
        links,
        widgets::{Toned, badge, bar, counted, id, number, source, words},
    },
    fleet::{Cell, Column, FleetMap, FleetQuery, FleetRow, Health, Member},
};

/// The letter and the class of each of a row's revisions. The last stands for all the rest.
const REVISIONS: [(&str, &str); 5] = [("A", "r0"), ("B", "r1"), ("C", "r2"), ("D", "r3"), ("E", "r4")];

const MOST_LEVEL_HEADERS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Colouring {
    Health,
    Revision,
}

impl Colouring {
    pub fn word(self) -> &'static str {
        if self == Colouring::Revision { "revision" } else { "" }
    }
}

pub fn address(path: &str, query: &FleetQuery, colouring: Colouring) -> String {
    let FleetQuery { tags, search, from, to, service, by } = query;
    let pairs = [("tags", tags), ("search", search), ("from", from), ("to", to), ("service", service), ("by", by)];
    links::to(path, &[&pairs.map(|(name, value)| (name, value.as_str()))[..], &[("colour", colouring.word())]].concat())
}

pub fn table(fleet: &FleetMap, colouring: Colouring) -> Markup {
    use Health::*;
    let is_single = fleet.columns.iter().all(|column| column.cluster.is_some());
    html! {
        #scroller .scroller {
            table.map.single[is_single].upright[is_single && fleet.columns.len() > MOST_LEVEL_HEADERS] {
                thead {
                    tr {
                        th scope="col" { "Service" }
                        @for column in &fleet.columns { (header(column, colouring)) }
                        th scope="col" { @if colouring == Colouring::Revision { "Revisions" } @else { "Healthy" } }
                        th scope="col" { "Rollout" }
                    }
                }
                tbody { @for service in &fleet.rows { (row(service, &fleet.columns, colouring)) } }
            }
        }
        @if fleet.rows.is_empty() { p.empty { "No service is on these clusters." } }
        footer #legend {
            @if colouring == Colouring::Revision {
                span {
                    "A is the revision that a service is going to, or the commonest if several resources have its name."
                }
            } @else {
                @for health in [Healthy, Progressing, Waiting, Failed, Offline, Suspended, Differs] {
                    span class={ "count " (health.tone()) } { (words(health)) }
                }
            }
            span.quiet {
                @if let Some(tag) = &fleet.grouped_by { "Columns are by " b { (tag) } ". " }
                @if !is_single && colouring == Colouring::Health { "A cell counts its worst state. " }
                @if fleet.more_rows > 0 { "Filter by name for " (counted(fleet.more_rows, "more service")) ". " }
                "Arrow keys move between cells."
            }
        }
    }
}

fn header(column: &Column, colouring: Colouring) -> Markup {
    html! {
        th.column id=(id(&("column", &column.label))) scope="col" {
            @match &column.cluster {
                Some(Member { handle, offline, .. }) => {
                    a.count[*offline].off[*offline] href=(links::cluster(handle)) title=(handle) { (handle) }
                }
                None => {
                    a href=(address(links::FLEET, &column.query, colouring)) title=(column.label) { (column.label) }
                    small { (counted(column.clusters, "cluster")) }
                }
            }
        }
    }
}

fn row(row: &FleetRow, columns: &[Column], colouring: Colouring) -> Markup {
    let revisions = (colouring == Colouring::Revision).then(|| Revisions::of(row));
    let health = || row.cells.iter().flat_map(|cell| &cell.health);
    let healthy: u32 = health().filter(|(it, _)| **it == Health::Healthy).map(|(_, count)| count).sum();
    let first = row.cells.iter().position(|cell| !cell.health.is_empty());
    html! {
        tr id=(id(&row.service)) {
            th scope="row" {
                @match &row.owners[..] {
                    [owner] => a href=(links::about(links::ROLLOUT, owner, &[])) { (row.service) },
                    _ => (row.service),
                }
            }
            @for (at, (one, column)) in row.cells.iter().zip(columns).enumerate() {
                td.cell { (cell(row, one, column, revisions.as_ref(), first == Some(at))) }
            }
            td.sum {
                @if let Some(revisions) = &revisions {
                    (revisions.legend())
                } @else {
                    (number(healthy)) span.quiet { " of " (number(health().map(|(_, count)| count).sum::<u32>())) }
                }
            }
            td {
                @if !row.errors.is_empty() {
                    span.badge.bad { "error" }
                } @else if let Some(it) = &row.rollout {
                    (standing(it))
                }
            }
        }
    }
}

pub fn standing(rollout: &Progress) -> Markup {
    html! {
        @if rollout.awaiting_approval > 0 { span.badge.wait { "pending approval" } }
        @else if rollout.paused_by.is_some() { span.badge.held { "paused" } }
        @else if rollout.number > 0 && rollout.phase != Phase::Complete { (badge(rollout.phase)) }
        @else { span.quiet { (source(&rollout.source)) } }
    }
}

/// The Tab key stops at one cell in each row.
fn cell(row: &FleetRow, cell: &Cell, column: &Column, revisions: Option<&Revisions>, is_stop: bool) -> Markup {
    let Some((&worst, &count)) = cell.health.first_key_value() else { return html! {} };
    let colouring = if revisions.is_some() { Colouring::Revision } else { Colouring::Health };
    let target = match (&cell.owner, &column.cluster) {
        (Some(owner), Some(cluster)) => links::on_cluster(owner, &cluster.handle),
        _ => address(links::FLEET, &FleetQuery { service: row.service.clone(), ..column.query.clone() }, colouring),
    };
    let is_single = column.cluster.is_some();
    let (class, text, parts): (_, _, Vec<_>) = match revisions.map(|revisions| revisions.in_cell(cell)) {
        Some(found) => (
            found.keys().next_back().map_or("idle", |at| REVISIONS[*at].1),
            found.keys().map(|at| REVISIONS[*at].0).collect::<Vec<_>>().join(" "),
            found.iter().map(|(at, count)| (REVISIONS[*at].1, *count, format!("at {}", REVISIONS[*at].0))).collect(),
        ),
        None => (
            worst.tone(),
            if is_single { String::new() } else { number(count) },
            cell.health.iter().map(|(health, count)| (health.tone(), *count, words(health))).collect(),
        ),
    };
    let said = parts.iter().map(|(_, count, name)| if is_single { name.clone() } else { format!("{count} {name}") });
    let said = if parts.is_empty() { "nothing applied".into() } else { said.collect::<Vec<_>>().join(", ") };
    let label = format!("{} on {}: {said}", row.service, column.label);
    html! {
        a class=(class) href=(target) title=(label) aria-label=(label) tabindex=[(!is_stop).then_some(-1)] {
            (text)
            @if parts.len() > 1 { (bar(parts.iter().map(|(class, count, _)| (*class, *count)))) }
        }
    }
}

/// A row's sources and how many clusters have each, with the wanted one first. Several owners have no wanted one.
struct Revisions<'a>(Vec<(&'a str, u32)>);

impl<'a> Revisions<'a> {
    fn of(row: &'a FleetRow) -> Self {
        let wanted = row.rollout.as_ref().map(|rollout| rollout.source.as_str()).filter(|source| !source.is_empty());
        let mut counts: BTreeMap<_, _> = wanted.map(|source| (source, 0)).into_iter().collect();
        for (source, count) in row.cells.iter().flat_map(|cell| &cell.sources) {
            *counts.entry(source.as_str()).or_default() += count;
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(source, count)| (Some(*source) != wanted, std::cmp::Reverse(*count)));
        Self(counts)
    }

    fn in_cell(&self, cell: &Cell) -> BTreeMap<usize, u32> {
        let mut found = BTreeMap::new();
        for (source, count) in &cell.sources {
            let at = self.0.iter().take(REVISIONS.len()).position(|(known, _)| known == source);
            *found.entry(at.unwrap_or(REVISIONS.len() - 1)).or_default() += count;
        }
        found
    }

    fn legend(&self) -> Markup {
        html! {
            @for ((text, count), (letter, class)) in self.0.iter().zip(REVISIONS) {
                span.revision {
                    b class=(class) { (letter) } " " (source(text)) span.quiet { " ×" (number(count)) }
                } " "
            }
            @if self.0.len() > REVISIONS.len() { span.quiet { "and " (self.0.len() - REVISIONS.len()) " more as E" } }
        }
    }
}
