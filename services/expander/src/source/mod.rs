//! Finds what a source is now, and stores its files.

mod chart;
mod git;
mod http;
mod listing;
mod registry;
mod remote;
#[cfg(test)]
mod server_tests;
#[cfg(test)]
mod tests;
mod versions;

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use tender_proto::{
    expand::{Credentials, Snapshot, Source},
    ids::Digest,
};
use tokio::sync::Semaphore;
use url::Url;

use crate::{
    Context, archive,
    problem::{Problem, Result, blocking},
    render::ChartTraits,
    scrub::Scrubber,
    tree::{Budget, Tree},
};

/// How many repositories are asked at once. Requests that wait for the same repository take no share of it.
const MAX_FETCHES: usize = 64;
/// How many snapshots of one repository are remembered.
const MAX_SNAPSHOTS: usize = 1024;
const FORGET_AFTER: Duration = Duration::from_secs(3600);

pub struct Sources {
    context: Arc<Context>,
    fetches: Semaphore,
    clients: Result<http::Clients>,
    mirrors: Repositories<git::Mirror>,
    indexes: Repositories<chart::Known>,
}

impl Sources {
    pub fn new(context: Arc<Context>) -> Self {
        // Without root certificates there is no client, but git repositories still work.
        let clients = http::Clients::new(&Credentials::default());
        let (mirrors, indexes) = (Repositories::default(), Repositories::default());
        Self { context, fetches: Semaphore::new(MAX_FETCHES), clients, mirrors, indexes }
    }

    /// Uses only a look at the repository that started after `arrived`.
    pub async fn resolve(&self, source: &Source, arrived: Instant) -> Result<Snapshot, String> {
        let (Source::Git { url, credentials, .. } | Source::Chart { url, credentials, .. }) = source;
        let name = Digest::keyed(&self.context.render_key, &("repository", url, credentials));
        let login = Login::new(url, credentials);
        let resolved = match source {
            Source::Git { reference, folder, files, .. } => {
                let request = git::Request { url, login: &login, credentials, reference, folder, files, arrived };
                git::resolve(self, &name, &request).await
            }
            Source::Chart { chart, version, timeout, .. } => {
                let (version, timeout) = (version.as_deref().unwrap_or_default(), *timeout);
                let request = chart::Request { url, login: &login, credentials, chart, version, timeout, arrived };
                chart::resolve(self, &name, &request).await
            }
        };
        resolved.map_err(|problem| {
            let mut scrubber = Scrubber::default();
            let Credentials { password, private_key, passphrase, bearer_token, client_key, .. } = credentials;
            let secrets = [password, private_key, passphrase, bearer_token, client_key];
            secrets.into_iter().flatten().for_each(|secret| scrubber.hide(&secret.0));
            login.iter().for_each(|login| login.hide(&mut scrubber));
            scrubber.hide(&self.context.cache.root().to_string_lossy());
            scrubber.clean(&problem.message)
        })
    }

    /// A remembered snapshot, unless its files have been swept.
    async fn renewed(&self, remembered: Option<Snapshot>) -> Result<Option<Snapshot>> {
        let Some(snapshot) = remembered else { return Ok(None) };
        Ok(self.context.blobs.renew(&snapshot.files).await?.then_some(snapshot))
    }

    async fn store(&self, revision: String, read: impl FnOnce() -> Result<Tree> + Send + 'static) -> Result<Snapshot> {
        let limit = self.context.options.limits.source;
        let (tar, reads_api_versions) = blocking(move || {
            let tree = read()?;
            let mut budget = Budget::new(limit);
            let mut scan =
                || Ok::<_, Problem>(ChartTraits::of(&tree.flatten(&mut budget)?, &mut budget)?.reads_api_versions);
            let reads_api_versions = if tree.0.contains_key("Chart.yaml") {
                scan()?
            } else {
                // A stack's folder may hold a chart too, so what is wrong with it is for a render to say.
                tree.0.keys().any(|path| path.ends_with("/Chart.yaml")) && scan().unwrap_or(true)
            };
            Ok((archive::pack(&tree)?, reads_api_versions))
        })
        .await?;
        Ok(Snapshot { revision, files: self.context.blobs.put(&tar).await?, reads_api_versions })
    }
}

/// A user name and a password for HTTP.
struct Login {
    username: String,
    password: String,
}

impl Login {
    /// From the credentials, or else from the URL.
    fn new(url: &str, credentials: &Credentials) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "oci"))?;
        let choose = |given: &Option<tender_proto::ids::Hidden>, in_url: &str| match given {
            // A Secret that was made from a file ends in a newline.
            Some(given) => given.0.trim_end_matches(['\r', '\n']).to_owned(),
            None => percent_encoding::percent_decode_str(in_url).decode_utf8_lossy().into_owned(),
        };
        let username = choose(&credentials.username, url.username());
        let password = choose(&credentials.password, url.password().unwrap_or_default());
        (!username.is_empty() || !password.is_empty()).then_some(Self { username, password })
    }

    fn hide(&self, scrubber: &mut Scrubber) {
        // A user name is often a token.
        scrubber.hide(&self.username);
        scrubber.hide(&self.password);
        scrubber.hide(&format!("{}:{}", self.username, self.password));
    }
}

fn without_userinfo(mut url: Url) -> Url {
    // These fail only for a URL that can have no userinfo.
    let _ = (url.set_password(None), url.set_username(""));
    url
}

type Turns<T> = Arc<tokio::sync::Mutex<T>>;

/// What is known of each repository. Requests for one repository take turns.
#[derive(Default)]
struct Repositories<T>(Mutex<HashMap<Digest, (Instant, Turns<T>)>>);

impl<T: Default> Repositories<T> {
    fn get(&self, name: &Digest) -> Turns<T> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(name) {
            known.retain(|_, (used, state)| used.elapsed() < FORGET_AFTER || Arc::strong_count(state) > 1);
        }
        let (used, state) = known.entry(name.clone()).or_insert_with(|| (Instant::now(), Arc::default()));
        *used = Instant::now();
        state.clone()
    }
}

/// The last look at a repository. A failure is shared too, so a queue behind a hanging server waits only once.
struct LastLook<T>(Option<(Instant, Result<Arc<T>>)>);

impl<T> Default for LastLook<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> LastLook<T> {
    async fn since(&mut self, arrived: Instant, look: impl Future<Output = Result<T>>) -> Result<Arc<T>> {
        if let Some((_, seen)) = self.0.as_ref().filter(|(started, _)| *started > arrived) {
            return seen.clone();
        }
        let started = Instant::now();
        let seen = look.await.map(Arc::new);
        self.0 = Some((started, seen.clone()));
        seen
    }
}

/// The last look at each of several things in one repository.
struct LastLooks<K, T>(HashMap<K, LastLook<T>>);

impl<K, T> Default for LastLooks<K, T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, T> LastLooks<K, T> {
    fn of(&mut self, key: K) -> &mut LastLook<T> {
        // A look is of use only to the requests that wait at that moment, so forgetting costs little.
        if self.0.len() > MAX_SNAPSHOTS {
            self.0.clear();
        }
        self.0.entry(key).or_default()
    }
}
