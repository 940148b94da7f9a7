//! Diffs and plans, coloured by the sign that each line already has.

use futures::StreamExt;
use maud::{Markup, html};
use tender_proto::{
    diff::{DiffGroup, Effect, ObjectDiff},
    global_stack::PlanGroup,
    ids::ResourceKey,
};

use super::{
    ansi::{Painter, in_order},
    links,
    visit::{Visit, broken, run_route},
    widgets::{LISTED_CLUSTERS, clusters, counted, prose},
};
use crate::error::Error;

/// Of one page. What is past it is named as missing.
const SHOWN_BYTES: usize = 1 << 20;
/// What the markup around one text counts as.
const FRAME_BYTES: usize = 512;
const OPEN_OBJECTS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Signs {
    /// In a line's first column.
    Unified,
    /// After its indentation, as Terraform has them.
    Indented,
}

pub fn lines(text: &str, signs: Signs) -> Markup {
    let class = |line: &str| match if signs == Signs::Indented { line.trim_start() } else { line }.as_bytes() {
        [b'-', b'/', b'+', ..] | [b'+', b'/', b'-', ..] if signs == Signs::Indented => Some("removed"),
        [b'+', ..] => Some("added"),
        [b'-', ..] => Some("removed"),
        [b'~', ..] => Some("changed"),
        [b'@' | b'#', ..] => Some("place"),
        _ => None,
    };
    html! {
        pre.diff tabindex="0" {
            @for line in text.split_inclusive('\n') {
                span class=[class(line)] { (in_order(line)) }
            }
        }
    }
}

struct Budget {
    left: usize,
    is_overdrawn: bool,
}

impl Budget {
    fn new() -> Self {
        Self { left: SHOWN_BYTES, is_overdrawn: false }
    }

    /// As much of the text as there is room for.
    fn spend<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let part = self.left.checked_sub(FRAME_BYTES).map(|room| &text[..text.floor_char_boundary(room)]);
        self.left = self.left.saturating_sub(FRAME_BYTES + text.len());
        self.is_overdrawn |= part != Some(text);
        part
    }

    /// The warning comes first, where nobody can approve without passing it.
    fn finish(self, shown: Markup, elsewhere: Markup) -> Markup {
        html! {
            @if self.is_overdrawn {
                p.notice.bad { span { "This is too long for one page, and only its beginning is here. " (elsewhere) } }
            }
            (shown)
        }
    }
}

pub fn groups(key: &ResourceKey, groups: &[DiffGroup]) -> Markup {
    let mut budget = Budget::new();
    let verb = |effect| match effect {
        Effect::Add => "Add to",
        Effect::Change => "Change on",
        Effect::Remove => "Remove from",
    };
    let shown = html! {
        @for group in groups {
            @if budget.spend("").is_some() {
                .group {
                    (title(key, verb(group.effect), &group.clusters))
                    @if group.objects.is_empty() { p.quiet { "No object differs." } }
                    @for object in &group.objects {
                        @if let Some(text) = budget.spend(&object.diff) {
                            details open[group.objects.len() <= OPEN_OBJECTS] {
                                (summary(object)) (lines(text, Signs::Unified))
                            }
                        }
                    }
                }
            }
        }
    };
    budget.finish(shown, prose("`tender approve` shows all that waits."))
}

fn title(key: &ResourceKey, verb: &str, handles: &[String]) -> Markup {
    html! {
        header { h3 { (verb) " " (counted(handles.len(), "cluster")) } (clusters(key, handles, handles.len())) }
        @if handles.len() > LISTED_CLUSTERS {
            details.handles { summary { "All of these clusters" } p { (handles.join(", ")) } }
        }
    }
}

fn summary(ObjectDiff { kind, namespace, name, effect, kept, .. }: &ObjectDiff) -> Markup {
    html! {
        summary {
            (kind) " " b { @if !namespace.is_empty() { (namespace) "/" } (name) } " "
            @match (effect, kept) {
                (_, Some(why)) => { "leaves the service but is kept: " (why) }
                (Effect::Add, _) => "is added",
                (Effect::Change, _) => "changes",
                (Effect::Remove, _) => "is deleted",
            }
        }
    }
}

/// A group's text is a plan, or else what the steps printed.
pub fn plan_groups(key: &ResourceKey, groups: &[PlanGroup]) -> Markup {
    let mut budget = Budget::new();
    let shown = html! {
        @for group in groups {
            @if let Some(text) = budget.spend(&group.text) {
                .group {
                    (title(key, if group.destroys { "Destroy on" } else { "Apply on" }, &group.clusters))
                    @if text.contains('\x1b') {
                        pre.log tabindex="0" { (Painter::default().paint(text.as_bytes())) }
                    } @else { (lines(text, Signs::Indented)) }
                }
            }
        }
    };
    budget.finish(shown, prose("`tender approve` shows all of it."))
}

pub async fn plan(visit: &Visit, id: &str) -> Result<Markup, Error> {
    beginning(visit, id, "plan", |text| lines(text, Signs::Indented)).await
}

/// The plan of a run that has none but its log.
pub async fn printed(visit: &Visit, id: &str) -> Result<Markup, Error> {
    let show = |text: &str| {
        html! {
            header { h3 { "What its steps have printed" } }
            pre.log tabindex="0" { (Painter::default().paint(text.as_bytes())) }
        }
    };
    beginning(visit, id, "log", show).await
}

async fn beginning(visit: &Visit, id: &str, part: &str, show: impl Fn(&str) -> Markup) -> Result<Markup, Error> {
    let (mut chunks, mut bytes) = (visit.stream(&run_route(id, part)).await?, Vec::new());
    while bytes.len() <= SHOWN_BYTES
        && let Some(chunk) = chunks.next().await
    {
        bytes.extend(chunk.map_err(broken)?);
    }
    let (text, mut budget) = (String::from_utf8_lossy(&bytes), Budget::new());
    let shown = show(budget.spend(&text).unwrap_or_default().trim_matches('\n'));
    let whole = html! { a href=(links::to(links::TEXT, &[("id", id), ("part", part)])) { "Download all of it." } };
    Ok(budget.finish(html! { .group { (shown) } }, whole))
}

#[cfg(test)]
mod tests {
    use tender_proto::kinds::Kind;

    use super::*;

    #[test]
    fn what_does_not_fit_is_said_to_be_missing() {
        let key = ResourceKey::new(Kind::GlobalStack, "infra", "dns");
        let group = |bytes| PlanGroup { clusters: vec!["a".into()], destroys: false, text: "é".repeat(bytes / 2) };
        assert!(!plan_groups(&key, &[group(1000), group(1000)]).0.contains("too long"));
        for groups in [vec![group(3 * SHOWN_BYTES)], vec![group(10); 5000]] {
            let shown = plan_groups(&key, &groups).0;
            assert!(shown.find("too long").is_some_and(|at| at < 100) && shown.len() < 2 * SHOWN_BYTES);
        }
    }
}
