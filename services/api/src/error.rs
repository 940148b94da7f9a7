//! Answers that are not a success.

use std::time::Duration;

use axum::{
    Json,
    body::to_bytes,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use tender_bus::explain;
use tender_proto::{api::Problem, rpc::Refusal};

/// A rejection may quote the request.
const MAX_REJECTION_BYTES: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Error {
    status: StatusCode,
    message: String,
    retry_after: Option<Duration>,
    withheld: Option<Withheld>,
}

/// On a 404 that stands for a refusal, so that this is on record as one.
#[derive(Clone, Copy, Debug)]
pub struct Withheld;

impl Error {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), retry_after: None, withheld: None }
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    /// The visitor cannot tell whether it `exists`.
    pub fn unseen(message: String, exists: bool) -> Self {
        Self { withheld: exists.then_some(Withheld), ..Self::not_found(message) }
    }

    pub fn no_route() -> Self {
        Self::not_found("this API has no such route; /v1/openapi.json lists them")
    }

    /// Nothing has been done, so the same request may be sent again.
    pub fn too_many(message: impl Into<String>, retry_after: Duration) -> Self {
        Self { retry_after: Some(retry_after), ..Self::new(StatusCode::TOO_MANY_REQUESTS, message) }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    /// With one more line.
    pub fn and(self, line: &str) -> Self {
        Self { message: format!("{}\n{line}", self.message), ..self }
    }

    /// The request is sound, but the state does not allow it.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }
}

impl From<tender_store::Error> for Error {
    fn from(error: tender_store::Error) -> Self {
        tracing::warn!("{}", explain(&error));
        let status =
            if error.is_transient() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self::new(status, explain(&error))
    }
}

impl From<tender_bus::Error> for Error {
    fn from(error: tender_bus::Error) -> Self {
        tender_store::Error::from(error).into()
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::conflict(refusal.message)
    }
}

/// The document gives every operation the same error answers.
impl aide::OperationOutput for Error {
    type Inner = Problem;
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let seconds = self.retry_after.map(|wait| wait.as_millis().div_ceil(1000).max(1));
        let retry_after = seconds.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        let reason = axum::Extension(crate::refusals::Reason(self.message.clone()));
        (self.status, retry_after, self.withheld.map(axum::Extension), reason, Json(Problem { error: self.message }))
            .into_response()
    }
}

/// Gives axum's own rejections, which are plain text, the shape of every other error.
pub async fn reshape(response: Response) -> Response {
    let status = response.status();
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || status.as_u16() < 400 {
        return response;
    }
    let text = to_bytes(response.into_body(), MAX_REJECTION_BYTES).await.unwrap_or_default();
    let message = if text.is_empty() { status.to_string() } else { String::from_utf8_lossy(&text).into_owned() };
    Error::new(status, message).into_response()
}
