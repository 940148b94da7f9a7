//! Sign-in with OpenID Connect. The API is the provider's client, and trades what it learns for a session.
//!
//! A sign-in is [`Provider::begin`] and [`Api::finish_sign_in`], joined by a sealed ticket, so any replica can finish it.
//! The routes here pass the ticket in JSON; the console keeps it in a cookie.

mod flows;
mod id_token;
mod person;
mod provider;
mod signatures;

use std::{sync::Arc, time::Duration};

use aide::axum::{ApiRouter, routing::post_with};
use axum::{
    Extension, Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use data_encoding::BASE64URL_NOPAD;
use tender_proto::{
    api::{SignInOffer, SignInOutcome, SignInProof, SignInRequest},
    ids::Hidden,
    trace::Trace,
};

use self::flows::{Progress, Ticket, Way};
pub use self::provider::Provider;
use crate::{Api, Shared, authentication::trace_of, error::Error, openapi::about};

const TICKET_CONTEXT: &str = "sign-in ticket";

pub struct OidcOptions {
    pub issuer: String,
    pub client_id: String,
    /// Absent for a public client.
    pub client_secret: Option<Hidden>,
    pub scopes: Vec<String>,
    pub groups_claim: String,
    /// PEM. It replaces the system's authorities.
    pub ca: Option<String>,
    /// Take an email address that comes with no `email_verified` at all.
    pub trust_email: bool,
    pub session_lifetime: Duration,
}

/// Where the provider sends the browser. It is an extension of the console's own request, so no caller can choose it.
#[derive(Clone)]
pub struct ReturnTo(pub String);

/// Why a sign-in did not go through. No text in it holds a code, a token or a secret.
#[derive(Debug)]
pub enum Failure {
    /// Trying again may help.
    Away(String),
    Refused(String),
}

impl Failure {
    fn into_error(self, refused: StatusCode) -> Error {
        match self {
            Failure::Away(why) => {
                tracing::warn!("{why}");
                Error::new(StatusCode::SERVICE_UNAVAILABLE, why)
            }
            Failure::Refused(why) => Error::new(refused, format!("the sign-in failed: {why}")),
        }
    }
}

pub fn routes() -> ApiRouter<Arc<Api>> {
    ApiRouter::new()
        .api_route("/v1/sign-in", post_with(begin, about("beginSignIn", "Begin a sign-in at the identity provider")))
        .api_route("/v1/sign-in/finish", post_with(finish, about("finishSignIn", "Trade a sign-in for a session")))
}

async fn begin(
    State(api): Shared,
    return_to: Option<Extension<ReturnTo>>,
    Json(request): Json<SignInRequest>,
) -> Result<Json<SignInOffer>, Error> {
    let way = match (return_to, request) {
        (Some(Extension(ReturnTo(url))), _) => Way::Redirect(url),
        (None, SignInRequest::Loopback { port }) => Way::Redirect(format!("http://127.0.0.1:{port}/callback")),
        (None, SignInRequest::Device) => Way::Device,
    };
    let (ticket, offer) =
        api.provider()?.begin(way).await.map_err(|failure| failure.into_error(StatusCode::BAD_GATEWAY))?;
    let ticket = Hidden(BASE64URL_NOPAD.encode(&api.store.seal(TICKET_CONTEXT, &ticket)?));
    Ok(Json(SignInOffer { ticket, ..offer }))
}

async fn finish(
    State(api): Shared,
    headers: HeaderMap,
    Json(proof): Json<SignInProof>,
) -> Result<Json<SignInOutcome>, Error> {
    api.finish_sign_in(proof, trace_of(&headers)).await.map(Json)
}

impl Api {
    fn provider(&self) -> Result<&Provider, Error> {
        let mend = "use an API token, or ask an admin to set oidc_issuer";
        self.provider.as_ref().ok_or_else(|| Error::conflict(format!("this installation has no sign-in; {mend}")))
    }

    async fn finish_sign_in(&self, proof: SignInProof, trace: Trace) -> Result<SignInOutcome, Error> {
        let provider = self.provider()?;
        let sealed = BASE64URL_NOPAD.decode(proof.ticket.0.as_bytes()).ok();
        let ticket: Option<Ticket> = sealed.and_then(|sealed| self.store.unseal(TICKET_CONTEXT, &sealed).ok());
        let progress = match ticket {
            Some(ticket) => provider.finish(ticket, proof.callback).await,
            None => Err(Failure::Refused("its ticket is not this installation's; sign in again".into())),
        };
        // As a 401 it becomes an event, with its reason, and a flood of them is only counted.
        Ok(match progress.map_err(|failure| failure.into_error(StatusCode::UNAUTHORIZED))? {
            Progress::Known(identity) => {
                SignInOutcome::SignedIn(self.open_session(identity, provider.options.session_lifetime, trace).await?)
            }
            Progress::Pending => SignInOutcome::Pending,
            Progress::SlowDown => SignInOutcome::SlowDown,
        })
    }
}
