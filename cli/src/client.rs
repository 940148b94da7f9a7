//! The HTTP API, as the client commands use it.

use std::{num::NonZeroU32, time::Duration};

use anyhow::{Context, Result, anyhow};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header::RETRY_AFTER};
use serde::{Serialize, de::DeserializeOwned};
use tender_proto::{
    api::{List, Object, Page, Paging, Problem, RunObject, Selection, StateStatus},
    ids::Hidden,
    kinds::Kind,
    trace::{self, Trace},
};

use crate::settings::{Settings, required};

/// How long a follower keeps trying while the API is away, and any request while it is told to wait.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRY_DELAY: Duration = Duration::from_millis(250);
const PAGE_SIZE: u32 = 500;
/// Under any `header_timeout`. While a question waits for its answer, nothing notices that the API has hung up.
const REUSE_WITHIN: Duration = Duration::from_millis(500);

pub struct Client {
    http: reqwest::Client,
    url: String,
    token: Hidden,
}

/// The API or NATS is away, so trying again may help.
#[derive(Debug)]
pub struct Unavailable(String);

impl std::fmt::Display for Unavailable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self> {
        Self::with_token(settings, crate::saved_session::token(settings)?)
    }

    pub fn with_token(settings: &Settings, token: Hidden) -> Result<Self> {
        let url = required(&settings.api_url, "api_url")?.trim_end_matches('/').to_owned();
        let http = reqwest::Client::builder().connect_timeout(Duration::from_secs(10)).pool_idle_timeout(REUSE_WITHIN);
        let http = crate::transport::secure(http, &url, settings)?;
        Ok(Self { http: http.build()?, url, token })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        // A pipeline's trace gets the changes, and not each poll of a `wait`.
        let parent =
            std::env::var("TRACEPARENT").ok().and_then(|text| Trace::parse(&text)).filter(|_| !method.is_safe());
        let request = self.http.request(method, format!("{}/v1/{path}", self.url)).bearer_auth(&self.token.0);
        parent.into_iter().fold(request, |request, parent| request.header(trace::HEADER, parent.as_str()))
    }

    /// The API does nothing for a request that it answers with 429, so any may be sent again.
    pub async fn send_when_allowed(&self, mut request: RequestBuilder) -> Result<Response> {
        let mut waited = Duration::ZERO;
        loop {
            let again = request.try_clone();
            let response = request.send().await.map_err(|error| self.unreachable(&error))?;
            let delay = retry_after(&response).filter(|delay| waited.saturating_add(*delay) <= PATIENCE);
            let (Some(again), Some(delay)) = (again, delay) else { return Ok(response) };
            if waited.is_zero()
                && let Ok(Problem { error }) = response.json().await
            {
                eprintln!("warning: waiting for the API: {}", crate::output::printable(&error));
            }
            tokio::time::sleep(delay).await;
            (request, waited) = (again, waited + delay);
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.send_when_allowed(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = response.text().await.unwrap_or_default();
        let message = serde_json::from_str(&body).map_or(format!("{status}: {body}"), |problem: Problem| problem.error);
        Err(if status == StatusCode::SERVICE_UNAVAILABLE { Unavailable(message).into() } else { anyhow!(message) })
    }

    fn unreachable(&self, error: &reqwest::Error) -> anyhow::Error {
        if let Some(refusal) = crate::transport::refusal(&self.url, error) {
            return refusal;
        }
        let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        Unavailable(format!("cannot reach the API at {} ({cause}); check that it runs, and api_url", self.url)).into()
    }

    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let body = self.send(request).await?.bytes().await.map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&body).with_context(|| format!("{} does not answer as Tender's API does", self.url))
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.json(self.request(Method::POST, path).json(body)).await
    }

    /// Every page of a list.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<List<T>> {
        let (mut items, mut paging) = (Vec::new(), Paging { limit: NonZeroU32::new(PAGE_SIZE), after: None });
        loop {
            let page: Page<T> = self.json(self.request(Method::GET, path).query(query).query(&paging)).await?;
            items.extend(page.items);
            paging.after = page.next;
            if paging.after.is_none() {
                return Ok(List { items });
            }
        }
    }

    pub async fn resources(&self, kind: Kind, selection: &Selection) -> Result<List<Object>> {
        // By its name, HelmRepository means Plural's kind too.
        let word = if kind == Kind::HelmRepository { kind.name() } else { kind.token() };
        self.list(&format!("resources/{word}"), selection).await
    }

    pub async fn runs(&self, selection: &Selection) -> Result<List<RunObject>> {
        self.list("runs", selection).await
    }

    pub async fn states(&self, selection: &Selection) -> Result<List<StateStatus>> {
        self.list("states", selection).await
    }

    pub async fn download(&self, request: RequestBuilder, output: &mut impl std::io::Write) -> Result<()> {
        let mut response = self.send(request).await?;
        while let Some(bytes) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
            output.write_all(&bytes)?;
        }
        Ok(output.flush()?)
    }

    /// Streams a body to `consume`, which says where to go on if the stream has to be opened again.
    pub async fn tail(&self, path: &str, follow: bool, consume: &mut impl Consumer) -> Result<()> {
        let mut away = Duration::ZERO;
        loop {
            let attempt = async {
                let request = self.request(Method::GET, path).query(&consume.resume(follow));
                let mut response = self.send(request).await?;
                away = Duration::ZERO;
                while let Some(bytes) = response.chunk().await.map_err(|error| self.unreachable(&error))? {
                    consume.take(&bytes)?;
                }
                anyhow::Ok(())
            };
            match attempt.await {
                Err(error) if follow && error.is::<Unavailable>() && away < PATIENCE => away += RETRY_DELAY,
                ended => return ended,
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let header = response.headers().get(RETRY_AFTER).filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS)?;
    Some(Duration::from_secs(header.to_str().ok()?.parse::<u64>().ok()?.max(1)))
}

pub trait Consumer {
    fn take(&mut self, bytes: &[u8]) -> Result<()>;
    /// The query for what follows on from all that has been taken.
    fn resume(&mut self, follow: bool) -> impl Serialize;
}
