//! Following many objects, whole or by their metadata.

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, stream::BoxStream};
use http::{StatusCode, header::ACCEPT};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::{Api, ApiError, Fields, Target, api::parse};

const LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const WATCH: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const WHOLE: &str = "application/json";
const PAGE: usize = 500;
const SAMPLE: usize = 100;
const WATCH_SECONDS: u64 = 240;

type Changes = BoxStream<'static, Result<Change, ApiError>>;

/// From a watch of metadata, each holds an object with only its `metadata`.
#[derive(Debug)]
pub enum Change {
    Written(Value),
    Deleted(Value),
    /// Only `metadata.resourceVersion` is set.
    Bookmark(Value),
}

impl Api {
    /// The objects of `kind`'s kind, and the version to watch from. An empty `namespace` means all.
    pub async fn list_metadata(
        &self,
        kind: &Target,
        namespace: &str,
        selector: &str,
    ) -> Result<(Vec<Value>, String), ApiError> {
        self.list_at(&selection(kind, namespace, selector), LIST).await
    }

    /// As [`Self::list_metadata`]. An empty namespace or name in `pattern` means all.
    pub async fn list_metadata_like(&self, pattern: &Target, selector: &str) -> Result<(Vec<Value>, String), ApiError> {
        self.list_at(&like(pattern, selector), LIST).await
    }

    /// Whole objects, and the version to watch from. An empty namespace or name in `target` means all.
    pub async fn list_whole(&self, target: &Target) -> Result<(Vec<Value>, String), ApiError> {
        self.list_at(&by_name(target), WHOLE).await
    }

    async fn list_at(&self, path: &str, format: &str) -> Result<(Vec<Value>, String), ApiError> {
        let (mut items, mut next) = (Vec::new(), String::new());
        loop {
            let page = self.read_as(&format!("{path}&limit={PAGE}&continue={}", escape(&next)), format).await?;
            items.extend_from_slice(page.list("/items"));
            next = page.text("/metadata/continue").into();
            if next.is_empty() {
                return Ok((items, page.text("/metadata/resourceVersion").into()));
            }
        }
    }

    /// A list of the first few objects, whole.
    pub async fn list_some(&self, kind: &Target, namespace: &str, selector: &str) -> Result<Value, ApiError> {
        self.read(&format!("{}&limit={SAMPLE}", selection(kind, namespace, selector))).await
    }

    /// Ends after a few minutes: watch again from the last version seen. After `410 Gone`, list again.
    pub async fn watch_metadata(
        &self,
        kind: &Target,
        namespace: &str,
        selector: &str,
        version: &str,
    ) -> Result<Changes, ApiError> {
        self.watch_at(&selection(kind, namespace, selector), WATCH, version).await
    }

    /// As [`Self::watch_metadata`], for what [`Self::list_metadata_like`] gives.
    pub async fn watch_metadata_like(
        &self,
        pattern: &Target,
        selector: &str,
        version: &str,
    ) -> Result<Changes, ApiError> {
        self.watch_at(&like(pattern, selector), WATCH, version).await
    }

    /// As [`Self::watch_metadata`], for what [`Self::list_whole`] gives.
    pub async fn watch_whole(&self, target: &Target, version: &str) -> Result<Changes, ApiError> {
        self.watch_at(&by_name(target), WHOLE, version).await
    }

    async fn watch_at(&self, path: &str, format: &str, version: &str) -> Result<Changes, ApiError> {
        let path = format!(
            "{path}&watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={}",
            escape(version)
        );
        let body = self.open(http::Request::get(path).header(ACCEPT, format)).await?;
        let lines = http_body_util::BodyDataStream::new(body).map_err(std::io::Error::other).into_async_read().lines();
        // A connection that died in silence would otherwise never end.
        let overdue = tokio::time::sleep(std::time::Duration::from_secs(WATCH_SECONDS + 15));
        let changes = lines.map(|line| change(&line.map_err(|error| ApiError::unanswered(&error))?));
        Ok(changes.take_until(overdue).boxed())
    }
}

fn change(line: &str) -> Result<Change, ApiError> {
    let mut event = parse(line.as_bytes())?;
    let object = event["object"].take();
    match event.text("/type") {
        "ADDED" | "MODIFIED" => Ok(Change::Written(object)),
        "DELETED" => Ok(Change::Deleted(object)),
        "BOOKMARK" => Ok(Change::Bookmark(object)),
        _ => {
            let code = object.number("/code").and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
            Err(ApiError::Refused { code: code.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), status: object })
        }
    }
}

fn selection(kind: &Target, namespace: &str, selector: &str) -> String {
    let mut kind = kind.clone();
    kind.id.namespace = namespace.into();
    format!("{}?labelSelector={}", kind.collection(), escape(selector))
}

fn like(pattern: &Target, selector: &str) -> String {
    format!("{}&labelSelector={}", by_name(pattern), escape(selector))
}

fn by_name(target: &Target) -> String {
    let selector = if target.id.name.is_empty() { String::new() } else { format!("metadata.name={}", target.id.name) };
    format!("{}?fieldSelector={}", target.collection(), escape(&selector))
}

fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}
