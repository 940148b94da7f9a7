//! Each request's span and metrics.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request},
    http::{HeaderValue, Method},
    middleware::Next,
    response::Response,
};
use tender_proto::trace::{self, Trace};
use tender_telemetry::{Service, Span, metrics};

const METHODS: [Method; 6] = [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];

/// Puts the request's own span into its `traceparent`. A read starts no trace, since `wait` and the console poll.
pub async fn observe(mut request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map_or("none", MatchedPath::as_str).to_owned();
    let method = METHODS.iter().find(|known| *known == request.method()).map_or("OTHER", Method::as_str).to_owned();
    let parent = request.headers().get(trace::HEADER).and_then(|value| Trace::parse(value.to_str().ok()?));
    let span = if parent.is_none() && request.method().is_safe() {
        Span::unrecorded(Trace::start())
    } else {
        Span::serve(Service::Api, format!("{method} {route}"), parent.as_ref())
    };
    if let Ok(header) = HeaderValue::from_str(span.trace().as_str()) {
        request.headers_mut().insert(trace::HEADER, header);
    }
    let began = Instant::now();
    let answer = async {
        let response = next.run(request).await;
        tracing::debug!("{method} {route}: {}", response.status());
        response
    };
    let response = span.run(answer).await;
    let status = response.status();
    metrics::API_REQUESTS.count([&route, &method, status.as_str()]);
    metrics::API_TIME.observe([&route], began.elapsed());
    if status.is_server_error() {
        span.fail();
    }
    span.with("http.request.method", method)
        .with("http.route", route)
        .set("http.response.status_code", i64::from(status.as_u16()));
    response
}
