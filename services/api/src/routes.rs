//! Every route. Each is added with `api_route`, which also puts it in the OpenAPI document.

use std::sync::Arc;

use aide::axum::{
    ApiRouter,
    routing::{get_with, post_with},
};
use axum::{
    Extension, Router,
    extract::DefaultBodyLimit,
    middleware::{self, from_fn_with_state},
};

use crate::{
    Api, apply, approvals, authentication, changes, clusters, delete,
    error::{self, Error},
    events, fleet, global_stacks,
    limits::{
        bodies,
        rates::{self, Rates},
        streams::{self, Streams},
    },
    openapi::{self, BYTES, Document, FORM, JSON, NDJSON, TEXT, about, about_raw, taking},
    placements, plan, resources, rollouts, run_requests, runs, states, webhooks,
};

/// These need a token, and their handlers get a `Visitor`.
fn authenticated() -> ApiRouter<Arc<Api>> {
    ApiRouter::new()
        .merge(resource_routes())
        .merge(run_routes())
        .merge(state_routes())
        .merge(global_stacks::routes())
        .merge(rollouts::routes())
        .merge(crate::audit::routes())
        .merge(crate::tokens::routes())
        .merge(crate::sessions::routes())
        .merge(clusters::routes())
        .merge(overview_routes())
        .api_route(
            "/v1/events",
            get_with(
                events::list,
                about_raw("listEvents", "Read or follow the events", &[NDJSON, events::EVENT_STREAM]),
            ),
        )
}

/// Anyone may call these, so each handler that gives or changes anything checks a secret of its own.
fn public() -> ApiRouter<Arc<Api>> {
    ApiRouter::new()
        .merge(crate::oidc::routes())
        .api_route(
            "/v1/webhooks/git",
            post_with(webhooks::git, |operation| {
                operation
                    .with(about_raw("notifyPush", "Take a push from GitHub or GitLab", &[TEXT]))
                    .with(taking("The host's event, signed with the setting webhook_secret.", &[JSON, FORM]))
                    .response_with::<202, String, _>(|answer| answer.description("The repository will be fetched."))
            }),
        )
        .api_route("/v1/openapi.json", get_with(openapi::serve, about_raw("getOpenApi", "Give this document", &[JSON])))
        .merge(crate::probes::routes())
}

/// A request meets the layers from the last to the first.
pub fn router(api: &Arc<Api>) -> Router {
    let (rates, streams) =
        (Arc::new(Rates::new(&api.limits)), Arc::new(Streams::new(api.limits.max_streams_per_actor)));
    let authenticated = authenticated()
        .fallback(async || Error::no_route())
        .layer(from_fn_with_state(api.clone(), bodies::limit))
        .layer(from_fn_with_state(streams, streams::limit))
        .layer(from_fn_with_state(rates.clone(), rates::by_actor))
        .layer(middleware::from_fn(crate::refusals::name_visitor))
        .layer(from_fn_with_state(api.clone(), authentication::authenticate))
        .layer(from_fn_with_state(rates.clone(), rates::of_failures));
    let public = public()
        .route_layer(from_fn_with_state(api.clone(), bodies::limit))
        .route_layer(from_fn_with_state(rates, rates::by_address));
    let (router, document) = openapi::finish(authenticated, public);
    router
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::from_fn(openapi::only_documented))
        .layer(Extension(Document(Arc::new(document))))
        .layer(middleware::map_response(error::reshape))
        .layer(from_fn_with_state(api.clone(), crate::refusals::record))
        .with_state(api.clone())
}

/// The OpenAPI document.
pub fn document() -> serde_json::Value {
    openapi::finish(authenticated(), public()).1
}

fn overview_routes() -> ApiRouter<Arc<Api>> {
    let following = about_raw("followChanges", "Hear when anything may have changed", &[events::EVENT_STREAM]);
    ApiRouter::new()
        .api_route("/v1/fleet", get_with(fleet::map, about("getFleet", "Count services by clusters")))
        .api_route("/v1/approvals", get_with(approvals::list, about("listApprovals", "List what waits for approval")))
        .api_route("/v1/changes", get_with(changes::follow, following))
}

fn resource_routes() -> ApiRouter<Arc<Api>> {
    ApiRouter::new()
        .api_route("/v1/apply", post_with(apply::apply, about("apply", "Check and store manifests")))
        .api_route(
            "/v1/apply/owned",
            post_with(
                crate::ownership::apply_owned,
                about("applyOwned", "Store or release what Kubernetes objects own"),
            ),
        )
        .api_route("/v1/plan", post_with(plan::plan, about("plan", "Show what an apply would change")))
        .api_route(
            "/v1/resources/{kind}",
            get_with(resources::list, about("listResources", "List resources with their status"))
                .delete_with(delete::delete, about("deleteResource", "Delete or detach a resource")),
        )
        .api_route(
            "/v1/render/{kind}",
            get_with(placements::render, about("render", "Show what a cluster gets of a service")),
        )
}

fn run_routes() -> ApiRouter<Arc<Api>> {
    ApiRouter::new()
        .api_route(
            "/v1/runs",
            get_with(runs::list, about("listRuns", "List runs"))
                .post_with(run_requests::request, about("requestRun", "Ask for a run of a stack")),
        )
        .api_route("/v1/runs/{id}/approve", post_with(runs::approve, about("approveRun", "Open a run's gate")))
        .api_route("/v1/runs/{id}/reject", post_with(runs::reject, about("rejectRun", "End a run at its gate")))
        .api_route("/v1/runs/{id}/cancel", post_with(runs::cancel, about("cancelRun", "Cancel a run")))
        .api_route(
            "/v1/runs/{id}/log",
            get_with(runs::log, about_raw("getRunLog", "Read or follow a run's log", &[BYTES])),
        )
        .api_route("/v1/runs/{id}/plan", get_with(runs::plan, about_raw("getRunPlan", "Read a run's plan", &[BYTES])))
}

fn state_routes() -> ApiRouter<Arc<Api>> {
    ApiRouter::new()
        .api_route("/v1/states", get_with(states::list, about("listStates", "List managed Terraform states")))
        .api_route(
            "/v1/states/content",
            get_with(states::pull, about_raw("pullState", "Read a stack's state", &[BYTES])).post_with(
                states::push,
                |operation| {
                    operation
                        .with(about("pushState", "Replace a stack's state"))
                        .with(taking("A state file.", &[BYTES]))
                },
            ),
        )
        .api_route("/v1/states/unlock", post_with(states::unlock, about("unlockState", "Release an orphaned lock")))
}
