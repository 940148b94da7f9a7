//! Which of several replicas leads. No clock but this process's own is trusted.

use std::time::Duration;

use http::StatusCode;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::pace::jittered;
use crate::{Api, ApiError, Fields, Target, record_name};

/// One unbroken spell of holding the lease. Once over, it never resumes.
#[derive(Clone)]
pub struct Term(watch::Sender<Instant>);

impl Term {
    pub fn lasts(&self) -> bool {
        Instant::now() < self.end()
    }

    /// How long it lasts if it is not renewed.
    pub fn remaining(&self) -> Duration {
        self.end().saturating_duration_since(Instant::now())
    }

    fn end(&self) -> Instant {
        *self.0.borrow()
    }
}

pub struct Elector {
    api: Api,
    target: Target,
    identity: String,
    duration: Duration,
    /// The record's version, and when this process first saw it.
    seen: Option<(String, Instant)>,
    /// The record as this process last wrote it. While it stands, a renewal needs no read.
    written: Option<Value>,
    problem: watch::Sender<Option<String>>,
}

impl Elector {
    /// Stands for the lease of the cluster with this handle.
    pub fn new(api: Api, namespace: &str, cluster: &str, identity: &str, duration: Duration) -> Self {
        Self::named(api, namespace, &record_name(&[cluster]), identity, duration)
    }

    /// Stands for the Lease `name`. No two processes may share an `identity`.
    pub fn named(api: Api, namespace: &str, name: &str, identity: &str, duration: Duration) -> Self {
        let target = Target::built_in("coordination.k8s.io", "Lease", namespace, name);
        Self {
            api,
            target,
            identity: identity.into(),
            duration,
            seen: None,
            written: None,
            problem: watch::Sender::new(None),
        }
    }

    /// Why the lease cannot be read or written.
    pub fn problem(&self) -> watch::Receiver<Option<String>> {
        self.problem.subscribe()
    }

    /// Waits, for as long as it takes, until the lease is this process's.
    pub async fn acquire(&mut self) -> Term {
        loop {
            if let Some(Some(end)) = self.attempt().await {
                return Term(watch::Sender::new(end));
            }
            sleep(self.pause().min(Duration::from_secs(2))).await;
        }
    }

    /// Renews the lease, and returns when the term is over.
    pub async fn hold(&mut self, term: &Term) {
        loop {
            let renewal = async {
                sleep(self.pause()).await;
                self.attempt().await
            };
            let renewed = tokio::select! {
                biased;
                () = sleep_until(term.end()) => return,
                renewed = renewal => renewed,
            };
            match renewed {
                Some(Some(end)) if term.lasts() => term.0.send_replace(end),
                Some(_) => break,
                None => continue,
            };
        }
        term.0.send_replace(Instant::now());
    }

    /// Lets a standby take over at once.
    pub async fn release(&self, term: &Term) {
        term.0.send_replace(Instant::now());
        let release = async {
            match self.api.get(&self.target).await? {
                Some(lease) if lease.text("/spec/holderIdentity") == self.identity => {
                    self.write(&lease, None).await.map(drop)
                }
                _ => Ok(()),
            }
        };
        if !matches!(timeout(Duration::from_secs(3), release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release {}; a standby takes over when it expires", self.target.id);
        }
    }

    fn pause(&self) -> Duration {
        jittered(self.duration / 5)
    }

    /// `None` if the server gave no verdict; otherwise how long this process may write, if at all.
    async fn attempt(&mut self) -> Option<Option<Instant>> {
        // A standby waits the whole duration, so the last third lets writes in flight land.
        let safe = self.duration / 3 * 2;
        let end = Instant::now() + safe;
        let claimed = timeout(safe, self.claim()).await;
        let claimed = claimed.unwrap_or_else(|_| Err(ApiError::Unanswered("the request timed out".into())));
        let problem = claimed.as_ref().err().map(|error| format!("cannot use {}: {error}", self.target.id));
        self.problem.send_if_modified(|known| std::mem::replace(known, problem.clone()) != problem);
        Some(claimed.ok()?.then_some(end))
    }

    async fn claim(&mut self) -> Result<bool, ApiError> {
        if let Some(ours) = self.written.take()
            && self.take(&ours).await?
        {
            return Ok(true);
        }
        let lease = self.api.get(&self.target).await?;
        Ok(self.is_free(lease.as_ref()) && self.take(&lease.unwrap_or_default()).await?)
    }

    /// Whether the record was still `previous`, and is now ours.
    async fn take(&mut self, previous: &Value) -> Result<bool, ApiError> {
        self.written = match self.write(previous, Some(&self.identity)).await {
            Err(error) if error.is(StatusCode::CONFLICT) => None,
            written => Some(written?),
        };
        Ok(self.written.is_some())
    }

    fn is_free(&mut self, lease: Option<&Value>) -> bool {
        let Some(lease) = lease else {
            // The holder of a lease that was deleted does not know it yet.
            return self.seen.as_ref().is_none_or(|(_, since)| since.elapsed() >= self.duration);
        };
        let holder = lease.text("/spec/holderIdentity");
        if holder.is_empty() || holder == self.identity {
            self.seen = None;
            return true;
        }
        let version = lease.text("/metadata/resourceVersion");
        self.seen.take_if(|(seen, _)| seen != version);
        let (_, since) = self.seen.get_or_insert_with(|| (version.into(), Instant::now()));
        let promised = lease.number("/spec/leaseDurationSeconds").and_then(|seconds| seconds.try_into().ok());
        since.elapsed() >= promised.map_or(self.duration, Duration::from_secs)
    }

    async fn write(&self, previous: &Value, holder: Option<&str>) -> Result<Value, ApiError> {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self.target.id.name, "resourceVersion": previous.text("/metadata/resourceVersion")},
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": self.duration.as_millis().div_ceil(1000),
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        });
        self.api.store(&self.target, &lease).await
    }
}
