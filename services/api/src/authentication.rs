//! From a request's token to its visitor.

pub mod bearer;
mod streams;

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    middleware::Next,
    response::Response,
};
use jiff::Timestamp;
use tender_proto::{
    access::{Grant, Identity, Role},
    credential::{Credential, Validity},
    status,
    trace::{self, Trace},
};

use self::bearer::{Home, credentials_in};
use crate::{Api, Shared, Visitor, error::Error};

/// The stored token that a request came with. Handlers get an `Option` of it, since the `token` setting has no record.
#[derive(Clone)]
pub struct Pass {
    pub home: Home,
    pub credential: Credential,
    /// Of the record, as it was read.
    sequence: u64,
}

impl Pass {
    pub fn is_api_token(&self) -> bool {
        matches!(self.home, Home::Token { .. })
    }
}

pub async fn authenticate(State(api): Shared, mut request: Request, next: Next) -> Result<Response, Error> {
    let pass = api.admit(token_in(request.headers()).ok_or_else(unknown)?).await?;
    let identity = pass.as_ref().map_or_else(first_admin, |pass| pass.credential.identity.clone());
    let identity = api.with_bound_roles(identity).await?;
    let trace = trace_of(request.headers());
    request.extensions_mut().insert(Visitor { identity: identity.clone(), trace });
    request.extensions_mut().insert(pass.clone());
    let response = next.run(request).await;
    Ok(match pass {
        Some(pass) => streams::guard(api, pass, identity, response),
        None => response,
    })
}

pub fn trace_of(headers: &HeaderMap) -> Trace {
    headers.get(trace::HEADER).and_then(|value| Trace::parse(value.to_str().ok()?)).unwrap_or_else(Trace::start)
}

fn token_in(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn first_admin() -> Identity {
    Identity { actor: "admin".into(), grants: vec![Grant { role: Role::Admin, project: None }], ..Identity::default() }
}

fn unknown() -> Error {
    let mend = "run `tender login`, or set TENDER_CONFIG to this installation's client.toml";
    Error::new(StatusCode::UNAUTHORIZED, format!("the token is missing or wrong; {mend}"))
}

impl Api {
    /// It reads the record from NATS and not from the mirror, so that no replica lags behind a revocation.
    async fn admit(&self, token: &str) -> Result<Option<Pass>, Error> {
        if self.token == Some(blake3::hash(token.as_bytes())) {
            return Ok(None);
        }
        let home = Home::of(token, self.store.keys()).ok_or_else(unknown)?;
        let stored = self.store.get::<status::State>(&home.subject()).await?.ok_or_else(unknown)?;
        let hash = bearer::hash(token, self.store.keys());
        let credential = credentials_in(&stored.value).iter().find(|held| held.hash == hash).ok_or_else(unknown)?;
        let ending = match credential.validity(Timestamp::now()) {
            Validity::Active => {
                return Ok(Some(Pass { home, credential: credential.clone(), sequence: stored.version.sequence }));
            }
            Validity::Expired => "has expired",
            Validity::Revoked => "was revoked",
        };
        let message = match home {
            Home::Token { name } => format!("the token {name} {ending}; ask an admin for a new one"),
            Home::Sessions { .. } => {
                format!("the session of {} {ending}; run `tender login`", credential.identity.actor)
            }
        };
        Err(Error::new(StatusCode::UNAUTHORIZED, message))
    }
}
