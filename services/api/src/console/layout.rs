//! What every page has around its content.

use axum::{
    Extension,
    http::StatusCode,
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use super::{
    cookies::{self, Receipt},
    links,
    visit::Visit,
    widgets::{csrf, number, prose},
};
use crate::{error::Error, refusals::Relayed};

pub struct Page {
    pub title: String,
    /// The address of its part of the navigation.
    pub section: &'static str,
    /// The address to follow, if its own could come to mean something else.
    pub pinned_to: Option<String>,
    pub content: Markup,
}

pub struct Shown {
    pub page: Page,
    pub status: StatusCode,
}

impl Page {
    pub fn new(section: &'static str, title: impl Into<String>, content: Markup) -> Self {
        Self { title: title.into(), section, pinned_to: None, content }
    }
}

pub fn whole(visit: &Visit, Shown { page, status }: &Shown) -> Response {
    let receipt = visit.cookie::<Receipt>();
    let content = html! {
        a.skip href="#main" { "Skip to the content" }
        #page data-live=(page.pinned_to.as_deref().unwrap_or(visit.address())) { (body(visit, page)) }
        @if let Some(Receipt(text)) = &receipt {
            p #receipt .notice.good role="status" { span { (prose(text)) } button #dismiss type="button" { "Dismiss" } }
        }
    };
    (receipt.map(|_| [cookies::remove::<Receipt>()]), document(visit, &page.title, *status, content)).into_response()
}

/// The part that is kept current.
pub fn body(visit: &Visit, page: &Page) -> Markup {
    let sections =
        [(links::FLEET, "Fleet"), (links::STACKS, "Stacks"), (links::INBOX, "Inbox"), (links::AUDIT, "Audit")];
    html! {
        header #top {
            (brand())
            nav aria-label="Sections" {
                @for (address, name) in sections {
                    a href=(address) aria-current=[(address == page.section).then_some("page")] {
                        (name)
                        @if address == links::INBOX && !visit.approvals.is_empty() {
                            " " span #waiting { (number(visit.approvals.len())) }
                        }
                    }
                }
            }
            span #connection role="status" data-own {}
            button #theme type="button" title="Switch between light and dark" { "Theme" }
            span #actor { (visit.identity.actor) }
            form #sign-out method="post" action=(links::SIGN_OUT) { (csrf(visit)) button { "Sign out" } }
        }
        main #main data-pinned-to=[&page.pinned_to] { (page.content) }
    }
}

/// A page with no navigation.
pub fn alone(visit: &Visit, title: &str, status: StatusCode, content: Markup) -> Response {
    document(visit, title, status, html! { main.alone { (brand()) .card { (content) } } })
}

pub fn trouble(visit: &Visit, error: &Error) -> Page {
    let title = match error.status().as_u16() {
        404 => "Not found",
        401 | 403 => "Not allowed",
        429 | 500.. => "Try again",
        _ => "Not done",
    };
    let content = html! {
        h1 { (title) }
        p #trouble .notice.bad role="alert" { span { (prose(error.message())) } }
        a.button href=(links::inside(visit.param("back"))) { "Go back" }
    };
    Page::new("", title, content)
}

pub fn refusal(visit: &Visit, error: &Error) -> Response {
    let Page { title, content, .. } = trouble(visit, error);
    alone(visit, &title, error.status(), content)
}

fn brand() -> Markup {
    html! { a.brand href=(links::FLEET) { img src="/console/assets/icon.svg" alt="" width="24" height="24"; "Tender" } }
}

fn document(visit: &Visit, title: &str, status: StatusCode, content: Markup) -> Response {
    let theme = cookies::plain(&visit.headers, "tender_theme").filter(|theme| ["light", "dark"].contains(theme));
    let document = html! {
        (DOCTYPE)
        html lang="en" data-theme=[theme] {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Tender" }
                link rel="icon" href="/console/assets/icon.svg";
                link rel="stylesheet" href="/console/assets/console.css";
                script type="module" src="/console/assets/console.js" {}
            }
            body { (content) }
        }
    };
    (status, Extension(Relayed), Html(document.0)).into_response()
}
