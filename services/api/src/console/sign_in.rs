//! Trading a token, or a sign-in at the provider, for a cookie.

use std::time::Duration;

use axum::{
    http::{Method, StatusCode},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use jiff::Timestamp;
use maud::html;
use serde_json::{Value, json};
use tender_proto::{
    api::{Holder, SignInOffer, SignInOutcome, SignInRequest},
    ids::Hidden,
};

use super::{
    cookies::{self, Errand, Session},
    guards::Posted,
    layout, links,
    visit::{Visit, broken, json},
    widgets::{self, prose},
};
use crate::{authentication::bearer::Home, error::Error, oidc::ReturnTo};

/// A token may last for ever, and a browser should not hold it that long.
const TOKEN_LIFETIME: Duration = Duration::from_hours(12);

pub async fn form(visit: Visit) -> Response {
    show(&visit, None)
}

fn show(visit: &Visit, failure: Option<&Error>) -> Response {
    let next = [("next", links::inside(visit.param("next")))];
    let has_provider = visit.console.api.provider.is_some();
    let content = html! {
        h1 { "Sign in" }
        @if let Some(error) = failure { p.notice.bad role="alert" { span { (prose(error.message())) } } }
        @if has_provider {
            a #provider .button.primary href=(links::to(links::PROVIDER, &next)) {
                "Sign in with your identity provider"
            }
            p.or { "or" }
        }
        form method="post" action=(links::to(links::SIGN_IN, &next)) {
            (widgets::csrf(visit))
            label {
                "API token"
                input #token type="password" name="token" required autocomplete="off" autofocus[!has_provider];
            }
            button.primary[!has_provider] { "Sign in" }
        }
        p.quiet { (prose("`tender token create` makes a token. The first admin's is in `client.toml`.")) }
    };
    layout::alone(visit, "Sign in", failure.map_or(StatusCode::OK, Error::status), content)
}

pub async fn with_token(Posted { visit, token }: Posted) -> Response {
    let token = Hidden(token.0.trim().into());
    let signing_in = async {
        let _: Holder =
            json(visit.send(visit.request(Method::GET, "/v1/whoami", Some(&token)), String::new()).await?).await?;
        enter(&visit, token, TOKEN_LIFETIME, visit.param("next"))
    };
    signing_in.await.unwrap_or_else(|error| match error.status() {
        StatusCode::UNAUTHORIZED => show(
            &visit,
            Some(&Error::new(error.status(), "the token is wrong, or has ended; ask an admin for a new one")),
        ),
        _ => show(&visit, Some(&error)),
    })
}

pub async fn to_provider(visit: Visit) -> Response {
    let beginning = async {
        let unset = || Error::conflict("the console does not know its own address; ask an admin to set `console_url`");
        let callback = visit.console.url.as_ref().and_then(|url| url.join(links::CALLBACK).ok()).ok_or_else(unset)?;
        let request = visit.request(Method::POST, "/v1/sign-in", None).extension(ReturnTo(callback.into()));
        let offer: SignInOffer =
            json(visit.send(request, json!(SignInRequest::Loopback { port: 0 }).to_string()).await?).await?;
        let errand = Errand { ticket: offer.ticket, next: links::inside(visit.param("next")).into() };
        let cookie = visit.set_cookie(&errand, Duration::from_secs(offer.expires_in_seconds))?;
        Ok(([cookie], Redirect::to(&offer.url)).into_response())
    };
    beginning.await.unwrap_or_else(|error| show(&visit, Some(&error)))
}

pub async fn from_provider(visit: Visit) -> Response {
    let finishing = async {
        let unknown =
            || Error::invalid("this browser began no sign-in at this address, or too long ago; sign in again");
        let Errand { ticket, next } = visit.cookie().ok_or_else(unknown)?;
        let [state, code, error] =
            ["state", "code", "error"].map(|name| Some(visit.param(name)).filter(|it| !it.is_empty()));
        let proof = json!({"ticket": ticket, "state": state, "code": code, "error": error}).to_string();
        let outcome = json(visit.send(visit.request(Method::POST, "/v1/sign-in/finish", None), proof).await?).await?;
        let SignInOutcome::SignedIn(new) = outcome else { return Err(unknown()) };
        let left = new.holder.expires.map(|expires| expires.duration_since(Timestamp::now()).unsigned_abs());
        enter(&visit, new.token, left.unwrap_or(TOKEN_LIFETIME), &next)
    };
    finishing.await.unwrap_or_else(|error| show(&visit, Some(&error)))
}

fn enter(visit: &Visit, token: Hidden, lifetime: Duration, next: &str) -> Result<Response, Error> {
    let session = Session { token, csrf: tender_seal::random_token().map_err(broken)? };
    let cookies = AppendHeaders([visit.set_cookie(&session, lifetime)?, cookies::remove::<Errand>()]);
    Ok((cookies, Redirect::to(links::inside(next))).into_response())
}

/// A person's session ends. An API token is only forgotten, since a program may use it too.
pub async fn sign_out(Posted { visit, .. }: Posted) -> Response {
    let home = visit.session.as_ref().and_then(|session| Home::of(&session.token.0, visit.console.api.store.keys()));
    if matches!(home, Some(Home::Sessions { .. }))
        && let Err(error) = visit.post::<Value>("/v1/sign-out", Value::Null).await
        && error.status() != StatusCode::UNAUTHORIZED
    {
        return layout::refusal(&visit, &error);
    }
    leave("")
}

/// To the form, and from there to `next`.
pub fn leave(next: &str) -> Response {
    ([cookies::remove::<Session>()], Redirect::to(&links::to(links::SIGN_IN, &[("next", next)]))).into_response()
}
