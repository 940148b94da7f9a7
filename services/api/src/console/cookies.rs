//! What the browser keeps for us. It is sealed, so any replica can read it, and no script or other server can.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use data_encoding::BASE64URL_NOPAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tender_proto::ids::Hidden;

use super::{links, visit::Visit};
use crate::error::Error;

pub type SetCookie = (HeaderName, String);

pub trait Cookie: Serialize + DeserializeOwned {
    const NAME: &str;
}

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub token: Hidden,
    /// What each of its forms must repeat.
    pub csrf: String,
}

/// A sign-in that is under way at the provider.
#[derive(Serialize, Deserialize)]
pub struct Errand {
    pub ticket: Hidden,
    pub next: String,
}

/// What an action did, for the page that follows it.
#[derive(Serialize, Deserialize)]
pub struct Receipt(pub String);

impl Cookie for Session {
    const NAME: &str = "tender_session";
}

impl Cookie for Errand {
    const NAME: &str = "tender_sign_in";
}

impl Cookie for Receipt {
    const NAME: &str = "tender_receipt";
}

pub fn plain<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let pairs = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    pairs.flat_map(|line| line.split(';')).find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

pub fn remove<C: Cookie>() -> SetCookie {
    (header::SET_COOKIE, format!("{}=; Path={}; Max-Age=0", C::NAME, links::FLEET))
}

impl Visit {
    pub fn cookie<C: Cookie>(&self) -> Option<C> {
        let sealed = BASE64URL_NOPAD.decode(plain(&self.headers, C::NAME)?.as_bytes()).ok()?;
        let (expires, value): (Timestamp, C) = self.console.api.store.unseal(C::NAME, &sealed).ok()?;
        (Timestamp::now() < expires).then_some(value)
    }

    /// `Lax` lets a link from elsewhere, and the provider's redirect, arrive with it.
    pub fn set_cookie<C: Cookie>(&self, value: &C, lifetime: Duration) -> Result<SetCookie, Error> {
        let expires = Timestamp::now().checked_add(lifetime).unwrap_or(Timestamp::MAX);
        let sealed = BASE64URL_NOPAD.encode(&self.console.api.store.seal(C::NAME, &(expires, value))?);
        // Behind a proxy, only the browser knows whether it speaks HTTPS.
        let own = self.header(header::ORIGIN).or(self.console.url.as_ref().map(|url| url.as_str()));
        let secure = if own.is_some_and(|url| url.starts_with("https:")) { "; Secure" } else { "" };
        let (name, path, seconds) = (C::NAME, links::FLEET, lifetime.as_secs());
        Ok((
            header::SET_COOKIE,
            format!("{name}={sealed}; Path={path}; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
        ))
    }
}
