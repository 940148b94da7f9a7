//! Charts, from a repository's index or from an OCI registry.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde::Deserialize;
use sha2::{Digest as _, Sha256};
use tender_proto::{
    expand::{Credentials, Snapshot},
    ids::Digest,
};
use url::Url;

use super::{
    LastLook, LastLooks, Login, MAX_SNAPSHOTS, Sources,
    http::{self, Clients, Http, Pass, is_http, shown},
    registry::{self, Package, Registry},
    versions, without_userinfo,
};
use crate::{
    archive,
    cache::Recent,
    problem::{Problem, Result, blocking, refuse},
    tree::Budget,
};

const MAX_INDEX_BYTES: usize = 256 << 20;

pub struct Request<'a> {
    pub url: &'a str,
    pub login: &'a Option<Login>,
    pub credentials: &'a Credentials,
    pub chart: &'a str,
    pub version: &'a str,
    pub timeout: Option<Duration>,
    pub arrived: Instant,
}

pub struct Known {
    clients: Option<Clients>,
    index: LastLook<Index>,
    snapshots: Recent<Release, Snapshot>,
    /// A registry's answers, by the chart and the version wanted.
    packages: LastLooks<(String, String), Package>,
    /// By the package's digest.
    layers: Recent<String, Snapshot>,
}

impl Default for Known {
    fn default() -> Self {
        Self {
            clients: None,
            index: LastLook::default(),
            snapshots: Recent::new(MAX_SNAPSHOTS),
            packages: LastLooks::default(),
            layers: Recent::new(MAX_SNAPSHOTS),
        }
    }
}

/// Typed, so that a version keeps its spelling and the bulk of a large index is never held.
#[derive(Deserialize)]
struct Index {
    entries: Option<HashMap<String, Option<Vec<Release>>>>,
}

#[derive(Clone, PartialEq, Deserialize)]
struct Release {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

pub async fn resolve(sources: &Sources, name: &Digest, request: &Request<'_>) -> Result<Snapshot> {
    let registry = registry::address(request.url, request.credentials.plain_http);
    let is_registry = registry.is_some();
    let Some(mut base) = registry.or_else(|| Url::parse(request.url).ok().filter(is_http).map(without_userinfo)) else {
        refuse!("the chart repository's URL is not valid; write it as https://host/path or oci://host/path");
    };
    base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
    let known = sources.indexes.get(name);
    let known = &mut *known.lock().await;
    let snapshot = async {
        let repository = Repository::new(sources, request, &base, is_registry, known)?;
        if is_registry { repository.by_tags(known).await } else { repository.by_index(known).await }
    };
    let place = shown(&base);
    let place = if is_registry { place.replacen(base.scheme(), "oci", 1) } else { place };
    snapshot.await.map_err(|problem| problem.within(place))
}

struct Repository<'a> {
    sources: &'a Sources,
    request: &'a Request<'a>,
    base: &'a Url,
    http: Http<'a>,
    pass: Pass,
}

impl<'a> Repository<'a> {
    fn new(
        sources: &'a Sources,
        request: &'a Request<'a>,
        base: &'a Url,
        is_registry: bool,
        known: &mut Known,
    ) -> Result<Self> {
        let clients = match known.clients.clone() {
            Some(clients) => clients,
            None if Clients::are_special(request.credentials) => Clients::new(request.credentials)?,
            None => sources.clients.clone()?,
        };
        let clients = known.clients.insert(clients).clone();
        let authorization = match (&request.credentials.bearer_token, request.login) {
            (Some(token), _) => Some(http::bearer(&token.0)?),
            // A registry first says how it wants the password.
            (None, Some(login)) if !is_registry => Some(http::basic(login)?),
            _ => None,
        };
        let http = Http { clients, fetches: &sources.fetches, timeout: request.timeout };
        Ok(Self { sources, request, base, http, pass: Pass { origin: base.origin(), authorization, identifies: true } })
    }

    async fn by_tags(&self, known: &mut Known) -> Result<Snapshot> {
        let (chart, wanted) = (self.request.chart, self.request.version.trim());
        let mut registry = self.registry(self.base, &format!("{}{chart}", self.base.path()))?;
        let look = known.packages.of((chart.into(), wanted.into()));
        let package = look.since(self.request.arrived, registry.find(wanted)).await?;
        if let Some(snapshot) = self.sources.renewed(known.layers.get(&package.sha256)).await? {
            return Ok(Snapshot { revision: package.version.clone(), ..snapshot });
        }
        let pulled = self.pull(&mut registry, &package).await;
        let snapshot = pulled.map_err(|problem| problem.within(format!("chart {chart} {}", package.version)))?;
        known.layers.insert(package.sha256.clone(), snapshot.clone(), 1);
        Ok(snapshot)
    }

    async fn by_index(&self, known: &mut Known) -> Result<Snapshot> {
        let index = known.index.since(self.request.arrived, self.index()).await?;
        let release = index.choose(self.request.chart, self.request.version.trim())?;
        let remembered = self.sources.renewed(known.snapshots.get(release)).await?;
        if let Some(snapshot) = tender_telemetry::metrics::cached("source", remembered) {
            return Ok(snapshot);
        }
        let version = release.version.clone().unwrap_or_default();
        let place = format!("chart {} {version}", self.request.chart);
        let snapshot = self.fetch(release, version).await.map_err(|problem| problem.within(place))?;
        known.snapshots.insert(release.clone(), snapshot.clone(), 1);
        Ok(snapshot)
    }

    fn registry(&self, address: &Url, name: &str) -> Result<Registry<'_>> {
        Registry::new(&self.http, address, name, &self.pass, self.request.login.as_ref())
    }

    async fn index(&self) -> Result<Index> {
        let bytes = self.download("index.yaml", MAX_INDEX_BYTES).await?;
        let _turn = self.sources.context.workers.acquire().await;
        blocking(move || Index::parse(&bytes)).await
    }

    async fn fetch(&self, release: &Release, version: String) -> Result<Snapshot> {
        let Some(link) = release.urls.iter().flatten().next() else { refuse!("the index gives no URL for it") };
        if let Some(address) = registry::address(link, self.request.credentials.plain_http) {
            let (name, tag) = address.path().split_once(':').unwrap_or((address.path(), &version));
            let mut registry = self.registry(&address, name)?;
            let package = registry.find(&tag.replace('_', "+")).await?;
            return self.pull(&mut registry, &package).await;
        }
        let package = self.download(link, self.sources.context.options.limits.source).await?;
        self.store(version, package, release.digest.clone().filter(|digest| !digest.is_empty())).await
    }

    async fn pull(&self, registry: &mut Registry<'_>, package: &Package) -> Result<Snapshot> {
        let bytes = registry.download(package, self.sources.context.options.limits.source).await?;
        self.store(package.version.clone(), bytes, Some(package.sha256.clone())).await
    }

    async fn store(&self, version: String, package: Vec<u8>, digest: Option<String>) -> Result<Snapshot> {
        let limit = self.sources.context.options.limits.source;
        let _turn = self.sources.context.workers.acquire().await;
        let unpack = move || {
            let actual = data_encoding::HEXLOWER.encode(&Sha256::digest(&package));
            if digest.is_some_and(|digest| !digest.trim_start_matches("sha256:").eq_ignore_ascii_case(&actual)) {
                refuse!("the download does not match the digest that is published for it; publish the chart again");
            }
            let tree = archive::unpack_chart(&package, &mut Budget::new(limit))?;
            if !tree.0.contains_key("Chart.yaml") {
                refuse!("the package has no Chart.yaml; make it with `helm package`");
            }
            Ok(tree)
        };
        self.sources.store(version, unpack).await
    }

    async fn download(&self, link: &str, limit: usize) -> Result<Vec<u8>> {
        let Some(mut url) = self.base.join(link).ok().filter(is_http) else {
            refuse!("the index gives a URL that is neither HTTP nor OCI; rebuild the repository's index");
        };
        if url.origin() == self.base.origin() && url.query().is_none() {
            url.set_query(self.base.query());
        }
        self.http.get(&url, &self.pass, "*/*", limit).await?.into_body()
    }
}

impl Index {
    fn parse(bytes: &[u8]) -> Result<Self> {
        // The default budget is too small for a large index, whose download is bounded already.
        let options = serde_saphyr::options! { budget: None, with_snippet: false };
        serde_saphyr::from_slice_with_options(bytes, options)
            .map_err(|error| Problem::new(format!("index.yaml is not a chart index ({error}); check the URL")))
    }

    fn choose(&self, chart: &str, wanted: &str) -> Result<&Release> {
        let Some(releases) = self.entries.as_ref().and_then(|entries| entries.get(chart)?.as_ref()) else {
            refuse!("the repository has no chart {chart:?}; check `chart`");
        };
        versions::choose(chart, wanted, releases, |release| release.version.as_ref())
    }
}
