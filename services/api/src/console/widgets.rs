//! Small parts that many pages have.

use std::fmt::Debug;

use jiff::Timestamp;
use maud::{Markup, html};
use tender_proto::{
    api::{Status, Summary},
    ids::{Digest, ResourceKey},
    rollout::{self, ClusterState, WavePhase},
    run::{self, StepState},
    status::PlacementState,
    task::ServiceState,
};

use super::{
    ansi::in_order,
    links::{self, Pairs},
    visit::Visit,
};
use crate::fleet::Health;

pub const LISTED_CLUSTERS: usize = 12;

/// A state's class in the style sheet, which gives it both a colour and a shape.
pub trait Toned: Debug + Copy {
    fn tone(self) -> &'static str;
}

macro_rules! tones {
    ($($state:ty { $($($variant:ident)|+ => $tone:literal),+ })+) => {
        $(impl Toned for $state {
            fn tone(self) -> &'static str {
                match self { $($(Self::$variant)|+ => $tone),+ }
            }
        })+
    };
}

tones! {
    Health { Failed => "bad", Offline => "off", Waiting => "wait", Progressing => "busy", Suspended => "held",
        Differs => "odd", Healthy => "good" }
    Summary { Failed => "bad", Waiting | PendingApproval => "wait", Progressing | Deleting => "busy",
        Suspended => "held", Ready | Observed => "good" }
    ServiceState { Failed => "bad", Progressing => "busy", Suspended => "held", Differs => "odd", Removed => "idle",
        Healthy | Matches => "good" }
    ClusterState { Failed => "bad", Offline => "off", InFlight | Preparing => "busy", Queued | Unchanged => "idle",
        Healthy => "good" }
    WavePhase { Halted => "bad", PendingApproval => "wait", Progressing | Soaking => "busy", Queued => "idle",
        Passed => "good" }
    rollout::Phase { Halted => "bad", Progressing => "busy", Superseded | Undone => "idle", Complete => "good" }
    run::Phase { Failed | Lost => "bad", PendingApproval => "wait", Running => "busy", Cancelled => "off",
        Queued | Pending | PendingTurn => "idle", Successful => "good" }
    StepState { Failed => "bad", Running => "busy", Pending => "idle", Skipped => "off", Successful => "good" }
}

impl Toned for PlacementState {
    fn tone(self) -> &'static str {
        Health::from(self).tone()
    }
}

/// `PendingApproval` as `pending approval`.
pub fn words(state: impl Debug) -> String {
    let spaced = |letter: char| letter.is_uppercase().then_some(' ').into_iter().chain(letter.to_lowercase());
    format!("{state:?}").chars().flat_map(spaced).skip(1).collect()
}

pub fn badge(state: impl Toned) -> Markup {
    html! { span class={ "badge " (state.tone()) } { (words(state)) } }
}

pub fn tally<T: Toned>(counts: impl IntoIterator<Item = (T, u32)>) -> Markup {
    html! {
        @for (state, count) in counts {
            span class={ "count " (state.tone()) } { (number(count)) " " (words(state)) } " "
        }
    }
}

/// A picture of counts that are also given as text. The policy allows no inline style, so its widths are SVG's.
pub fn bar<'a>(parts: impl IntoIterator<Item = (&'a str, u32)>) -> Markup {
    let parts: Vec<_> = parts.into_iter().collect();
    // One failure among thousands is still seen.
    let least = parts.iter().map(|(_, count)| count).sum::<u32>() / 25;
    let mut end = 0;
    let mut place = |(class, count): (_, u32)| {
        let start = end;
        end += count.max(least);
        html! { rect class=(class) x=(start) width=(end - start) height="1" {} }
    };
    let rects: Vec<_> = parts.into_iter().map(&mut place).collect();
    html! {
        svg.bar viewBox={ "0 0 " (end.max(1)) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for rect in rects { (rect) }
        }
    }
}

pub fn number(count: impl ToString) -> String {
    let mut text = count.to_string();
    (1..text.len()).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// The script turns it into an age, so that a page does not change with the clock.
pub fn age(time: Timestamp) -> Markup {
    html! { time.age datetime=(format!("{time:.0}")) title=(format!("{time:.0}")) { (time.strftime("%F %T UTC")) } }
}

/// With each commit cut short.
pub fn source(text: &str) -> Markup {
    let short = |word: &str| {
        let is_commit = word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_commit { word[..8].to_owned() } else { word.to_owned() }
    };
    let one = |one: &str| one.split(' ').map(short).collect::<Vec<_>>().join(" ");
    html! { @if !text.is_empty() { code title=(text) { (text.split(", ").map(one).collect::<Vec<_>>().join(", ")) } } }
}

/// Messages put commands between backticks.
pub fn prose(text: &str) -> Markup {
    let text = in_order(text);
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (at, part) in text.split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } }
        } @else { (text) }
    }
}

/// For an element that a live update must tell from its siblings.
pub fn id(name: &impl serde::Serialize) -> String {
    format!("i{}", &Digest::public(name).0[..12])
}

pub fn heading(above: Markup, title: &str, beside: Markup, buttons: Markup) -> Markup {
    html! {
        header #heading {
            div { p.above { (above) } .title { h1 { (title) } (beside) } }
            .buttons { (buttons) }
        }
    }
}

/// Those that are empty are left out.
pub fn facts<const N: usize>(facts: [(&str, Markup); N]) -> Markup {
    html! {
        dl #facts .card {
            @for (name, value) in facts { @if !value.0.is_empty() { div { dt { (name) } dd { (value) } } } }
        }
    }
}

pub fn columns(names: &[&str]) -> Markup {
    html! { thead { tr { @for name in names { th scope="col" { (name) } } } } }
}

pub fn optional(value: Option<impl maud::Render>) -> Markup {
    html! { @if let Some(value) = value { (value) } }
}

pub fn notices(status: &Status) -> Markup {
    let kinds = [
        ("bad", "Error: ", &status.errors),
        ("wait", "Waiting for ", &status.waiting_for),
        ("held", "Suspended: ", &status.suspensions),
        ("odd", "Warning: ", &status.warnings),
    ];
    html! {
        #notices {
            @for (tone, lead, texts) in kinds {
                @for text in texts { p class={ "notice " (tone) } { span { (lead) (prose(text)) } } }
            }
        }
    }
}

/// Links to what the resource has on some clusters, of `total`.
pub fn clusters(key: &ResourceKey, handles: &[String], total: usize) -> Markup {
    chips(handles, total, |handle| links::on_cluster(key, handle))
}

pub fn chips(handles: &[String], total: usize, address: impl Fn(&str) -> String) -> Markup {
    let listed = &handles[..handles.len().min(LISTED_CLUSTERS)];
    html! {
        span.chips {
            @for handle in listed { a href=(address(handle)) { (handle) } " " }
            @if total > listed.len() { span.quiet { "and " (number(total - listed.len())) " more" } }
        }
    }
}

pub fn csrf(visit: &Visit) -> Markup {
    html! { @if let Some(session) = &visit.session { input type="hidden" name="csrf" value=(session.csrf); } }
}

/// A button that does `verb` to a resource, and then leads to the page `back`.
pub struct Action<'a> {
    pub key: &'a ResourceKey,
    pub back: &'a str,
    pub fields: Pairs<'a>,
    pub is_allowed: bool,
}

impl Action<'_> {
    pub fn button(&self, visit: &Visit, verb: &str, label: &str, class: &str) -> Markup {
        let address = links::about(links::ACT, self.key, &[&[("do", verb), ("back", self.back)], self.fields].concat());
        let why_not = (!self.is_allowed).then_some("You lack the role for this");
        html! {
            form id=(verb) method="post" action=(address) {
                (csrf(visit))
                button class=(class) disabled[!self.is_allowed] title=[why_not] {
                    (label)
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_states_and_messages_read_well() {
        assert_eq!([0, 999, 1000, 1234567].map(number), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(words(Summary::PendingApproval), "pending approval");
        assert_eq!(prose("run `<a>` <b>").0, "run <code>&lt;a&gt;</code> &lt;b&gt;");
        assert_eq!(prose("a\u{202e}b").0, "a\u{fffd}b");
    }
}
