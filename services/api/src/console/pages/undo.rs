//! The question before an undo. Its button names both rollouts, so the API refuses it once another is in force.

use maud::html;
use tender_proto::{access::Role, api::UndoPreview};

use crate::{
    console::{
        gates::stale,
        layout::Page,
        links,
        visit::{Visit, rollout_route},
        widgets::{Action, age, badge, heading, source},
    },
    error::Error,
};

pub async fn page(visit: &Visit) -> Result<Page, Error> {
    let key = visit.key()?;
    let UndoPreview { from, to } = visit.get(&rollout_route(&key, "/undo", &[("to", visit.param("to"))])).await?;
    let (back, numbers) = (links::about(links::ROLLOUT, &key, &[]), [from.number, to.number].map(|it| it.to_string()));
    let fields = [("from", numbers[0].as_str()), ("to", &numbers[1])];
    let action = Action { key: &key, back: &back, fields: &fields, is_allowed: visit.may(Role::Operator, &key) };
    let title = format!("Undo {}", key.name);
    let content = html! {
        (heading(html! { a href=(links::FLEET) { "Fleet" } " / " a href=(back) { (key) } }, &title, html! {}, html! {}))
        section #question .card data-pin=(numbers.join("-")) {
            h2 { "Put rollout " (to.number) " back, on every cluster at once?" }
            table.list {
                @for (end, row) in [("From", &from), ("To", &to)] {
                    tr {
                        th scope="row" { (end) }
                        td { "rollout " (row.number) }
                        td { (badge(row.phase)) }
                        td { (source(&row.source)) }
                        td { (age(row.started)) " by " (row.actor) }
                    }
                }
            }
            @if !to.good {
                p.notice.odd {
                    span { "Rollout " (to.number) " never proved good. Each cluster gets what it had when that ended." }
                }
            }
            p.quiet { "It waits for no wave and no approval, and holds until the source changes or somebody ends it." }
            (stale(visit, "Another rollout has begun since this was shown."))
            fieldset.buttons {
                (action.button(visit, "undo", "Undo", "danger")) a.button href=(back) { "Keep it as it is" }
            }
        }
    };
    Ok(Page::new(links::FLEET, title, content))
}
