//! One request of a browser, and the calls to the API that are made in its name.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{
    body::{Body, BodyDataStream, to_bytes},
    extract::{ConnectInfo, FromRequestParts, rejection::ExtensionRejection},
    http::{HeaderMap, Method, Request, StatusCode, Uri, header, header::AsHeaderName, request},
};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use maud::Markup;
use serde::{Serialize, de::DeserializeOwned};
use tender_proto::{
    access::{Identity, Role},
    api::{Object, Page, Problem},
    ids::{Digest, Hidden, ResourceKey},
    trace,
};

use super::{
    Console,
    cookies::Session,
    links::{self, Pairs},
};
use crate::{approvals::Approval, authentication::trace_of, error::Error, openapi::JSON, resources::kind_named};

pub struct Visit {
    pub(super) console: Arc<Console>,
    pub headers: HeaderMap,
    pub uri: Uri,
    pub session: Option<Session>,
    /// Nobody, until the API has said who it is.
    pub identity: Identity,
    /// Every page counts them.
    pub approvals: Vec<Approval>,
    peer: ConnectInfo<SocketAddr>,
    params: HashMap<String, String>,
    remembered: Mutex<HashMap<&'static str, (Digest, Markup)>>,
}

impl FromRequestParts<Arc<Console>> for Visit {
    type Rejection = ExtensionRejection;

    async fn from_request_parts(parts: &mut request::Parts, console: &Arc<Console>) -> Result<Self, Self::Rejection> {
        let query = parts.uri.query().unwrap_or_default().as_bytes();
        let mut visit = Visit {
            console: console.clone(),
            params: url::form_urlencoded::parse(query).into_owned().collect(),
            headers: parts.headers.clone(),
            uri: parts.uri.clone(),
            session: None,
            identity: Identity::default(),
            approvals: Vec::new(),
            peer: ConnectInfo::from_request_parts(parts, console).await?,
            remembered: Mutex::default(),
        };
        visit.session = visit.cookie();
        Ok(visit)
    }
}

impl Visit {
    /// Empty if it is absent.
    pub fn param(&self, name: &str) -> &str {
        self.params.get(name).map_or("", String::as_str)
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn address(&self) -> &str {
        self.uri.path_and_query().map_or(links::FLEET, |address| address.as_str())
    }

    /// The resource that the address names.
    pub fn key(&self) -> Result<ResourceKey, Error> {
        Ok(ResourceKey::new(kind_named(self.param("kind"))?, self.param("namespace"), self.param("name")))
    }

    /// Only for greying out a button. The API decides.
    pub fn may(&self, role: Role, key: &ResourceKey) -> bool {
        self.console.api.directory().allows_at(&self.identity, role, key)
    }

    pub fn request(&self, method: Method, address: &str, token: Option<&Hidden>) -> request::Builder {
        let request = Request::builder().method(method).uri(address).extension(self.peer);
        // So the events of an action name the trace that has the browser's request.
        let trace = trace_of(&self.headers);
        let request = request.header(header::CONTENT_TYPE, JSON).header(trace::HEADER, trace.as_str());
        token
            .into_iter()
            .fold(request, |request, token| request.header(header::AUTHORIZATION, format!("Bearer {}", token.0)))
    }

    pub async fn send(&self, request: request::Builder, body: String) -> Result<Body, Error> {
        let unfit = |_| Error::invalid("this holds characters that no name or token has; check it");
        let routes = TowerToHyperService::new(self.console.routes.clone());
        let Ok(answer) = routes.call(request.body(Body::from(body)).map_err(unfit)?).await;
        match answer.status() {
            status if status.is_success() => Ok(answer.into_body()),
            status => Err(Error::new(status, json::<Problem>(answer.into_body()).await?.error)),
        }
    }

    async fn call(&self, method: Method, address: &str, body: String) -> Result<Body, Error> {
        let session = self.session.as_ref().ok_or_else(|| Error::new(StatusCode::UNAUTHORIZED, "sign in first"))?;
        self.send(self.request(method, address, Some(&session.token)), body).await
    }

    pub async fn get<T: DeserializeOwned>(&self, address: &str) -> Result<T, Error> {
        json(self.call(Method::GET, address, String::new()).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, address: &str, body: serde_json::Value) -> Result<T, Error> {
        json(self.call(Method::POST, address, body.to_string()).await?).await
    }

    pub async fn stream(&self, address: &str) -> Result<BodyDataStream, Error> {
        Ok(self.call(Method::GET, address, String::new()).await?.into_data_stream())
    }

    pub async fn resource(&self, key: &ResourceKey, more: Pairs<'_>) -> Result<Object, Error> {
        let found: Page<Object> =
            self.get(&links::about(&format!("/v1/resources/{}", key.kind.token()), key, more)).await?;
        let is_it = |it: &Object| (&it.metadata.namespace, &it.metadata.name) == (&key.namespace, &key.name);
        found.items.into_iter().find(is_it).ok_or_else(|| Error::not_found(format!("there is no {key}")))
    }

    /// For a costly part of a live page, which is made again only when its `version` changes.
    pub async fn remember(
        &self,
        part: &'static str,
        version: impl Serialize,
        make: impl Future<Output = Result<Markup, Error>>,
    ) -> Result<Markup, Error> {
        let version = Digest::public(&version);
        let parts = || self.remembered.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, known)) = parts().get(part).filter(|(made, _)| *made == version) {
            return Ok(known.clone());
        }
        let made = make.await?;
        parts().insert(part, (version, made.clone()));
        Ok(made)
    }
}

pub async fn json<T: DeserializeOwned>(body: Body) -> Result<T, Error> {
    serde_json::from_slice(&to_bytes(body, usize::MAX).await.map_err(broken)?).map_err(broken)
}

pub fn broken(error: impl std::fmt::Display) -> Error {
    Error::new(StatusCode::BAD_GATEWAY, format!("the API's answer broke off: {error}; try again"))
}

/// The API's address of something about a run.
pub fn run_route(id: &str, part: &str) -> String {
    format!("/v1/runs/{}/{part}", url::form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>())
}

/// Likewise for a rollout. `part` is empty, or begins with a slash.
pub fn rollout_route(key: &ResourceKey, part: &str, more: Pairs) -> String {
    links::about(&format!("/v1/rollouts/{}{part}", key.kind.token()), key, more)
}
