//! Calls to whichever replica of Tender's API answers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tender_proto::api::{List, Object};
use tender_tests::{Client, background};

/// After this a client gives up on a call, which may still take effect.
pub const PATIENCE: Duration = Duration::from_secs(4);

/// The addresses of the replicas that have not been removed.
pub type Addresses = Arc<RwLock<Vec<String>>>;

pub struct Api {
    http: reqwest::Client,
    token: String,
    addresses: Addresses,
    turn: AtomicUsize,
    patience: Duration,
}

impl Api {
    pub fn new(client: &Client, addresses: &Addresses, patience: Duration) -> Self {
        Self { http: client.http(), token: client.token(), addresses: addresses.clone(), turn: 0.into(), patience }
    }

    /// Goes on to another replica, as it also does after a failure.
    pub fn switch(&self) {
        self.turn.fetch_add(1, Ordering::Relaxed);
    }

    pub fn exchange(&self, method: Method, path: &str, body: Option<&Value>) -> Result<(StatusCode, String), String> {
        let addresses = self.addresses.read().unwrap().clone();
        let url = format!("https://{}/v1/{path}", addresses[self.turn.load(Ordering::Relaxed) % addresses.len()]);
        let request = self.http.request(method, url).bearer_auth(&self.token).timeout(self.patience);
        let request = body.into_iter().fold(request, reqwest::RequestBuilder::json);
        let answer = background().block_on(async {
            let response = request.send().await?;
            reqwest::Result::Ok((response.status(), response.text().await?))
        });
        if !answer.as_ref().is_ok_and(|(status, _)| status.is_success()) {
            self.switch();
        }
        answer.map_err(|error| tender_bus::explain(&error))
    }

    pub fn text(&self, method: Method, path: &str, body: Option<&Value>) -> Result<String, String> {
        match self.exchange(method, path, body)? {
            (status, text) if status.is_success() => Ok(text),
            (status, text) => Err(format!("{path}: {status}: {text}")),
        }
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, String> {
        self.text(Method::GET, path, None).map(|text| serde_json::from_str(&text).expect(&text))
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value, String> {
        self.text(Method::POST, path, Some(body)).map(|text| serde_json::from_str(&text).expect(&text))
    }

    pub fn apply(&self, items: &[Value]) -> Result<(), String> {
        self.post("apply", &json!({"items": items})).map(drop)
    }

    /// `query` is a kind, and perhaps `?name=…`.
    pub fn resources(&self, query: &str) -> Result<Vec<Object>, String> {
        self.get::<List<Object>>(&format!("resources/{query}")).map(|list| list.items)
    }
}
