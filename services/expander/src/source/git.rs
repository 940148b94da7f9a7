//! Git repositories, each through a bare mirror in the cache.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use tempfile::TempDir;
use tender_proto::{
    expand::{Credentials, Snapshot},
    ids::Digest,
};
use tokio::process::Command;

use super::{
    LastLook, LastLooks, Login, MAX_SNAPSHOTS, Sources,
    listing::{self, Selection},
    remote::{Environment, Remote},
};
use crate::{
    cache::{self, Recent},
    problem::{Problem, Result, blocking, refuse},
    process,
};

const TIME_LIMIT: Duration = Duration::from_secs(240);
const MAX_LISTING_BYTES: usize = 256 << 20;
const NETWORK_VARIABLES: &[&str] = &[
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "GIT_SSL_CAINFO",
];
const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
];

pub struct Request<'a> {
    pub url: &'a str,
    pub login: &'a Option<Login>,
    pub credentials: &'a Credentials,
    pub reference: &'a str,
    pub folder: &'a str,
    pub files: &'a [String],
    pub arrived: Instant,
}

/// Commits by the full name of their branch or tag.
type Refs = HashMap<String, String>;

pub struct Mirror {
    refs: LastLook<Refs>,
    /// Commits that are asked for by a name outside the branches and tags.
    others: LastLooks<String, String>,
    snapshots: Recent<(String, Selection), Snapshot>,
}

impl Default for Mirror {
    fn default() -> Self {
        Self { refs: LastLook::default(), others: LastLooks::default(), snapshots: Recent::new(MAX_SNAPSHOTS) }
    }
}

pub async fn resolve(sources: &Sources, name: &Digest, request: &Request<'_>) -> Result<Snapshot> {
    let remote = Remote::parse(request.url, sources.context.options.allow_local_repositories)?;
    let reference = checked_reference(request.reference)?;
    let selection = Selection::new(request.folder, request.files)?;
    let mirror = sources.mirrors.get(name);
    let mut mirror = mirror.lock().await;
    let cache = &sources.context.cache;
    let home = cache.scratch()?;
    let login = remote.log_in(request.login, request.credentials, home.path(), &cache.root().join("known_hosts"))?;
    let git = Git { sources, remote, folder: cache.mirror(&name.0), home, login };
    let snapshot = async {
        if let Ok(snapshot) = git.snapshot(&mut mirror, reference, &selection, request.arrived).await? {
            return Ok(snapshot);
        }
        git.discard().await?;
        (mirror.refs, mirror.others) = Default::default();
        git.snapshot(&mut mirror, reference, &selection, request.arrived).await?.map_err(Problem::transient)
    };
    snapshot.await.map_err(|problem| problem.within(&git.remote.url))
}

fn checked_reference(reference: &str) -> Result<&str> {
    let is_syntax = |character: char| character.is_control() || " ~^:?*[\\".contains(character);
    if reference.starts_with('-')
        || reference.contains(is_syntax)
        || reference.contains("..")
        || reference.contains("@{")
    {
        refuse!("{reference:?} is not a valid ref; name a branch, a tag or a commit");
    }
    Ok(if reference.is_empty() { "HEAD" } else { reference })
}

/// The outcome of reading the mirror, with git's complaint if it is damaged.
type Intact<T> = Result<T, String>;

struct Git<'a> {
    sources: &'a Sources,
    remote: Remote,
    folder: PathBuf,
    home: TempDir,
    login: Environment,
}

impl Git<'_> {
    async fn snapshot(
        &self,
        mirror: &mut Mirror,
        reference: &str,
        selection: &Selection,
        arrived: Instant,
    ) -> Result<Intact<Snapshot>> {
        let refs = mirror.refs.since(arrived, self.update()).await?;
        let names = [format!("refs/heads/{reference}"), format!("refs/tags/{reference}"), reference.into()];
        let commit = match names.iter().find_map(|name| refs.get(name)) {
            Some(commit) => commit.clone(),
            None => mirror.others.of(reference.into()).since(arrived, self.find(reference)).await?.to_string(),
        };
        let key = (commit, selection.clone());
        let remembered = self.sources.renewed(mirror.snapshots.get(&key)).await?;
        if let Some(snapshot) = tender_telemetry::metrics::cached("source", remembered) {
            return Ok(Ok(snapshot));
        }
        let built = self.build(&key.0, selection).await.map_err(|problem| problem.within(format!("at {reference}")))?;
        if let Ok(snapshot) = &built {
            mirror.snapshots.insert(key, snapshot.clone(), 1);
        }
        Ok(built)
    }

    async fn update(&self) -> Result<Refs> {
        let _turn = self.sources.fetches.acquire().await;
        let failed = |complaint| Problem::new(format!("cannot fetch; check the URL and the credentials: {complaint}"));
        let existed = self.folder.exists();
        let complaint = match self.fetch_all().await? {
            Ok(refs) => return Ok(refs),
            Err(complaint) => complaint,
        };
        // If the remote answers, the fault is the mirror's: a stale lock, or a file that was half written.
        let probe = self.command(&self.home.path().join("none"), &["ls-remote", "--", &self.remote.url, "HEAD"]);
        if !existed || process::run(probe, b"", TIME_LIMIT, MAX_LISTING_BYTES).await?.is_err() {
            return Err(failed(complaint));
        }
        self.discard().await?;
        self.fetch_all().await?.map_err(failed)
    }

    async fn fetch_all(&self) -> Result<Result<Refs, String>> {
        if !self.folder.exists() {
            cache::create_private(&self.folder)?;
            self.run(&["init", "--quiet", "--bare", "--template="]).await?.map_err(Problem::transient)?;
        }
        if let Err(complaint) = self.fetch(&["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]).await? {
            return Ok(Err(complaint));
        }
        let listed = self.run(&["for-each-ref", "--format=%(refname) %(objectname) %(*objectname)"]).await?;
        let named = |line: &str| {
            let mut words = line.split_ascii_whitespace();
            Some((words.next()?.to_owned(), words.next_back()?.to_owned()))
        };
        Ok(listed.map(|text| text.lines().filter_map(named).collect()))
    }

    async fn fetch(&self, refspecs: &[&str]) -> Result<Result<String, String>> {
        let fetch = ["fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--", &self.remote.url];
        self.run(&[&fetch, refspecs].concat()).await
    }

    async fn find(&self, reference: &str) -> Result<String> {
        let is_hash = reference.len() >= 7 && reference.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_hash && let Some(commit) = self.peel(reference).await? {
            return Ok(commit);
        }
        // These lie outside the branches and tags, such as the head of a pull request.
        if is_hash || reference == "HEAD" || reference.starts_with("refs/") {
            let _turn = self.sources.fetches.acquire().await;
            if self.fetch(&[reference]).await?.is_ok()
                && let Some(commit) = self.peel("FETCH_HEAD").await?
            {
                return Ok(commit);
            }
        }
        refuse!("there is no branch, tag or commit {reference:?}; check `ref`, or push it")
    }

    async fn peel(&self, name: &str) -> Result<Option<String>> {
        let found = self.run(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]).await?;
        Ok(found.ok().map(|commit| commit.trim().to_owned()))
    }

    async fn build(&self, commit: &str, selection: &Selection) -> Result<Intact<Snapshot>> {
        let context = &self.sources.context;
        let limit = context.options.limits.source;
        let _turn = context.workers.acquire().await;
        let mut list = self.command(&self.folder, &["ls-tree", "-r", "-l", "-z", "--full-tree", commit, "--"]);
        list.args(selection.paths());
        let listing = match process::run(list, b"", TIME_LIMIT, MAX_LISTING_BYTES).await? {
            Ok(listing) => listing,
            Err(complaint) => return Ok(Err(complaint)),
        };
        let selection = selection.clone();
        let chosen = blocking(move || selection.choose(&listing, limit)).await?;
        let objects: String = chosen.iter().flat_map(|listed| [listed.object.as_str(), "\n"]).collect();
        let read = self.command(&self.folder, &["cat-file", "--batch", "--buffer"]);
        let batch = process::run(read, objects.as_bytes(), TIME_LIMIT, limit).await?;
        match blocking(move || Ok(batch.ok().and_then(|batch| listing::assemble(chosen, &batch.into())))).await? {
            Some(tree) => Ok(Ok(self.sources.store(commit.into(), || Ok(tree)).await?)),
            None => Ok(Err("git cannot read the commit's files; check the expander's disk".into())),
        }
    }

    async fn discard(&self) -> Result<()> {
        tracing::warn!("the mirror of {} is damaged, so it is fetched again", self.remote.url);
        let folder = self.folder.clone();
        blocking(move || Ok(cache::remove_folder(&folder)?)).await
    }

    async fn run(&self, arguments: &[&str]) -> Result<Result<String, String>> {
        let done = process::run(self.command(&self.folder, arguments), b"", TIME_LIMIT, MAX_LISTING_BYTES).await?;
        Ok(done.map(|output| String::from_utf8_lossy(&output).into()).map_err(|text| self.remote.anonymous(&text)))
    }

    fn command(&self, git_dir: &Path, arguments: &[&str]) -> Command {
        let mut command = process::command(&self.sources.context.options.git, NETWORK_VARIABLES);
        command.env("HOME", self.home.path()).env("GIT_DIR", git_dir).envs(self.login.iter().cloned()).envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_ALLOW_PROTOCOL", self.remote.protocols()),
        ]);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        command
    }
}
