//! The web console. It is a client of the API's own router, so it meets the same checks, limits and audit as any other.

mod actions;
mod ansi;
mod assets;
mod cookies;
mod diffs;
mod gates;
mod guards;
mod layout;
mod links;
mod live;
mod log;
mod pages;
mod sign_in;
mod visit;
mod widgets;

use std::sync::Arc;

use anyhow::{Context, ensure};
use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
    response::Redirect,
    routing::{get, post},
};
use futures::FutureExt;
use url::Url;

use self::{
    live::page,
    pages::{audit, cluster, fleet, inbox, placement, rollout, run, stacks, undo},
};
use crate::{Api, limits::bodies, refusals};

const TRACE_ID: &str = "{trace_id}";

#[derive(Default)]
pub struct ConsoleOptions {
    /// The API's address as browsers reach it. Without it, the console takes only tokens.
    pub url: Option<String>,
    /// Has `{trace_id}` in it.
    pub trace_url: Option<String>,
}

struct Console {
    api: Arc<Api>,
    /// The API's routes, with all their layers.
    routes: Router,
    url: Option<Url>,
    trace_url: Option<String>,
}

/// `routes`, and the console's.
pub fn beside(routes: Router, api: &Arc<Api>, options: ConsoleOptions) -> anyhow::Result<Router> {
    let url = options.check()?;
    let console = Console { api: api.clone(), routes: routes.clone(), url, trace_url: options.trace_url };
    let own = Router::new()
        .route("/", get(async || Redirect::to(links::FLEET)))
        .route("/console/", get(async || Redirect::to(links::FLEET)))
        .route(links::FLEET, page(|visit| fleet::page(visit).boxed()))
        .route(links::CLUSTER, page(|visit| cluster::page(visit).boxed()))
        .route(links::PLACEMENT, page(|visit| placement::page(visit).boxed()))
        .route(links::ROLLOUT, page(|visit| rollout::page(visit).boxed()))
        .route(links::UNDO, page(|visit| undo::page(visit).boxed()))
        .route(links::STACKS, page(|visit| stacks::list(visit).boxed()))
        .route(links::STACK, page(|visit| stacks::one(visit).boxed()))
        .route(links::RUN, page(|visit| run::page(visit).boxed()))
        .route(links::INBOX, page(|visit| inbox::page(visit).boxed()))
        .route(links::AUDIT, page(|visit| audit::page(visit).boxed()))
        .route(links::LOG, get(log::follow))
        .route(links::TEXT, get(log::download))
        .route(links::ACT, post(actions::act))
        .route(links::SIGN_IN, get(sign_in::form).post(sign_in::with_token))
        .route(links::PROVIDER, get(sign_in::to_provider))
        .route(links::CALLBACK, get(sign_in::from_provider))
        .route(links::SIGN_OUT, post(sign_in::sign_out))
        .route("/console/assets/{name}", get(assets::serve))
        .route_layer(from_fn_with_state(api.clone(), bodies::limit))
        .route_layer(from_fn_with_state(api.clone(), refusals::record))
        .route_layer(map_response(guards::confine));
    Ok(routes.merge(own.with_state(Arc::new(console))))
}

impl ConsoleOptions {
    fn check(&self) -> anyhow::Result<Option<Url>> {
        let web = |text: &str| Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        ensure!(
            self.trace_url.as_ref().is_none_or(|url| url.contains(TRACE_ID) && web(url).is_some()),
            "the setting trace_url must be an HTTP URL with {TRACE_ID} in it, such as \
             http://localhost:16686/trace/{TRACE_ID}"
        );
        let mend = "the setting console_url must be an HTTP URL with no path, such as https://tender.example.com";
        self.url.as_deref().map(|url| web(url).filter(|url| url.path() == "/").context(mend)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_web_addresses_are_taken_as_settings() {
        let trace = |url: &str| ConsoleOptions { trace_url: Some(url.into()), url: None }.check().is_ok();
        assert!(trace("http://localhost:16686/trace/{trace_id}"));
        assert!(!trace("http://localhost:16686/trace/") && !trace("javascript:go('{trace_id}')"));
        let own = |url: &str| ConsoleOptions { url: Some(url.into()), trace_url: None }.check().is_ok();
        assert!(own("https://tender.example.com") && !own("https://example.com/tender") && !own("tender"));
    }
}
