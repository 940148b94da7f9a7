//! Nudges for a client that shows something and keeps it current.

use std::{convert::Infallible, time::Duration};

use aide::axum::IntoApiResponse;
use axum::{
    body::Body,
    extract::{Query, State},
    http::header,
};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Shared,
    error::Error,
    events::{EVENT_STREAM, KEEP_ALIVE},
};

const SHORTEST_GAP: Duration = Duration::from_millis(500);

#[derive(Deserialize, JsonSchema)]
pub struct Limit {
    /// End the answer after this many messages.
    limit: Option<usize>,
}

/// One comes at once, one soon after any change, and one now and then, since time alone puts a cluster offline. None
/// says what has changed.
pub async fn follow(State(api): Shared, Query(Limit { limit }): Query<Limit>) -> Result<impl IntoApiResponse, Error> {
    api.load_fleet().await?;
    let watches = (api.resources.changes(), api.state.changes(), api.fleet.changes());
    let later = stream::unfold((watches, false), async |((mut resources, mut state, mut fleet), had_changed)| {
        tokio::time::sleep(SHORTEST_GAP).await;
        // A change's events reach the trail a moment after it.
        let patience = if had_changed { SHORTEST_GAP } else { KEEP_ALIVE };
        let has_changed = tokio::select! {
            _ = resources.changed() => true,
            _ = state.changed() => true,
            _ = fleet.changed() => true,
            () = tokio::time::sleep(patience) => false,
        };
        resources.mark_unchanged();
        state.mark_unchanged();
        fleet.mark_unchanged();
        Some(((), ((resources, state, fleet), has_changed)))
    });
    let nudges = stream::iter([()])
        .chain(later)
        .take(limit.unwrap_or(usize::MAX))
        .map(|()| Ok::<_, Infallible>("data: look\n\n"));
    let headers = [(header::CONTENT_TYPE, EVENT_STREAM), (header::CACHE_CONTROL, "no-store")];
    Ok((headers, api.until_closing(Body::from_stream(nudges))))
}
