//! What keeps other sites, and users' text, from acting through the console.

use std::sync::Arc;

use axum::{
    Form,
    extract::{FromRequest, FromRequestParts, Request},
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use tender_proto::ids::Hidden;

use super::{Console, layout, visit::Visit};
use crate::{
    error::Error,
    refusals::{Reason, Relayed},
};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn confine(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        // Else nginx holds back a live page's updates.
        ("x-accel-buffering", "no"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A form that one of the console's own pages has sent. With a session, it has that session's secret too.
pub struct Posted {
    pub visit: Visit,
    pub token: Hidden,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    csrf: String,
    token: Hidden,
}

impl FromRequest<Arc<Console>> for Posted {
    type Rejection = Response;

    async fn from_request(request: Request, console: &Arc<Console>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let visit = Visit::from_request_parts(&mut parts, console).await.map_err(IntoResponse::into_response)?;
        if !is_same_origin(&visit) {
            return Err(refuse(&visit, "this form comes from another site; use the console's own page"));
        }
        let form = Form::<Fields>::from_request(Request::from_parts(parts, body), console).await;
        let Form(Fields { csrf, token }) = form.map_err(IntoResponse::into_response)?;
        // Hashes compare in constant time.
        let is_proven = |secret: &str| blake3::hash(secret.as_bytes()) == blake3::hash(csrf.as_bytes());
        if visit.session.as_ref().is_some_and(|session| !is_proven(&session.csrf)) {
            return Err(refuse(&visit, "this form is not from this session; load the page again"));
        }
        Ok(Self { visit, token })
    }
}

/// Browsers send `Sec-Fetch-Site` only over HTTPS and on loopback.
fn is_same_origin(visit: &Visit) -> bool {
    match (visit.header("sec-fetch-site"), visit.header(header::ORIGIN).and_then(|origin| origin.split_once("://"))) {
        (Some(site), _) => site == "same-origin",
        (None, Some((_, host))) => Some(host) == visit.header(header::HOST),
        (None, None) => false,
    }
}

/// The API never sees this request, so it goes on record from here.
fn refuse(visit: &Visit, why: &str) -> Response {
    let mut response = layout::refusal(visit, &Error::new(StatusCode::FORBIDDEN, why));
    response.extensions_mut().remove::<Relayed>();
    response.extensions_mut().insert(Reason(why.into()));
    response
}
