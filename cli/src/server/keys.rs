//! `tender keys`: rotating the key that seals what is stored. It needs the key file, so it talks to NATS itself.

use std::{
    fs::{self, File},
    io::Write,
    iter::once,
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use tender_bus::explain;
use tender_proto::{event::Journal, keys::Holder, trace::Trace};
use tender_seal::KeyFile;
use tender_store::Store;
use tokio::time::Instant;

use super::{lifecycle::stop_on_signal, services};
use crate::{
    args::Format,
    output,
    settings::{Settings, required},
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// Whoever has the key file needs no token, and so has no name.
pub const ACTOR: &str = "key-holder";

#[derive(Args)]
pub struct KeysArgs {
    #[command(subcommand)]
    command: KeysCommand,
    /// How long to wait for NATS, and for every service to follow
    #[arg(long, global = true, default_value = "3m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

#[derive(Subcommand)]
enum KeysCommand {
    /// List the keys, what is sealed with each, and the processes that hold them
    Status {
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Add, use, reseal and retire; or finish a rotation that was begun
    Rotate,
    /// Add a key to the key file, and print its id
    Add,
    /// Seal with a key from now on, once every service has it
    Use {
        /// [default: the key that was added last]
        id: Option<String>,
    },
    /// Seal all that is stored with the current key
    Reseal,
    /// Take a key out of the key file, unless something needs it
    Retire { id: String },
}

struct Rotation {
    store: Store,
    file: PathBuf,
    timeout: Duration,
    trace: Trace,
}

pub async fn run(KeysArgs { command, timeout }: KeysArgs, settings: Settings) -> Result<()> {
    let mend = "`tender keys` takes the services' settings: --config DIR/tender.toml, or DIR/dev.toml for `tender dev`";
    let file = required(&settings.keys_file, "keys_file").context(mend)?;
    let file = file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
    let opened = tokio::time::timeout(timeout.max(QUIET_WAIT), services::open_store(&settings, "keys")).await;
    let store = opened.ok().context("NATS does not answer; check that it runs, and nats_url")??;
    let (rotation, stop) = (Rotation { store: store.clone(), file, timeout, trace: Trace::start() }, stop_on_signal()?);
    let work = async {
        match command {
            KeysCommand::Status { output } => rotation.status(output).await,
            KeysCommand::Rotate => rotation.rotate().await,
            KeysCommand::Add => output::print(&(rotation.add().await? + "\n")),
            KeysCommand::Use { id } => rotation.make_current(id).await,
            KeysCommand::Reseal => rotation.reseal().await,
            KeysCommand::Retire { id } => rotation.retire(&id).await,
        }
    };
    services::holding(&store, async { stop.run_until_cancelled(work).await.context("stopped; run it again to go on")? })
        .await
}

impl Rotation {
    async fn status(&self, format: Option<Format>) -> Result<()> {
        let (mut usage, holders) = (self.store.key_usage().await?, self.store.key_holders().await?);
        let (known, current) = (self.store.keys().ids(), self.store.keys().current());
        known.iter().for_each(|id| _ = usage.entry(id.clone()).or_default());
        let state = |id: &String| match (*id == current, known.contains(id)) {
            (true, _) => "current",
            (false, true) => "held",
            (false, false) => "missing",
        };
        if let Some(format) = format {
            let keys =
                usage.iter().map(|(id, sealed)| serde_json::json!({"id": id, "state": state(id), "sealed": sealed}));
            return output::print_as(
                format,
                &serde_json::json!({"items": keys.collect::<Vec<_>>(), "holders": holders}),
            );
        }
        let keys = usage.iter().map(|(id, sealed)| vec![id.clone(), state(id).into(), sealed.to_string()]);
        let keys = output::table(once(output::header(&["KEY", "STATE", "SEALS"])).chain(keys))?;
        let holders = holders.into_iter().map(|it| vec![it.name, it.seals_with, Vec::from_iter(it.known).join(" ")]);
        let holders = output::table(once(output::header(&["PROCESS", "SEALS WITH", "HOLDS"])).chain(holders))?;
        output::print(&format!("{keys}\n{holders}"))
    }

    async fn rotate(&self) -> Result<()> {
        let file = KeyFile::read(&self.file)?;
        let id = if file.ids().count() == 1 {
            self.add().await?
        } else {
            eprintln!("Finishing the rotation to key {}, which was begun earlier.", file.newest());
            file.newest().into()
        };
        self.make_current(Some(id.clone())).await?;
        self.reseal().await?;
        for old in file.ids().filter(|old| **old != id) {
            self.retire(old).await?;
        }
        Ok(())
    }

    async fn add(&self) -> Result<String> {
        let (_lock, mut file) = self.lock_and_read()?;
        let id = file.add()?;
        self.replace(&file, &self.journal("added", &id, "")).await?;
        eprintln!("Added key {id} to {}. Back that file up, and give it to every service.", self.file.display());
        Ok(id)
    }

    async fn make_current(&self, id: Option<String>) -> Result<()> {
        let file = KeyFile::read(&self.file)?;
        let id = id.unwrap_or_else(|| file.newest().into());
        self.must_have(&file, &id)?;
        let mend = "give each the new key file, which it reads as it runs";
        self.await_holders(&format!("have key {id}"), mend, |holder| holder.known.contains(&id)).await?;
        let journal = self.journal("activated", &id, &format!("in place of key {}", self.store.keys().current()));
        let changed = self.store.make_key_current(&id, &journal).await?;
        self.await_agreement().await?;
        eprintln!("Every service {} seals with key {id}.", if changed { "now" } else { "already" });
        Ok(())
    }

    async fn reseal(&self) -> Result<()> {
        let id = self.await_agreement().await?;
        // First, so that a crash leaves no resealing without an event.
        self.store.remark(&self.journal("resealing", &id, "").events).await?;
        let resealed = self.store.reseal().await.context("resealing stopped; run it again to go on")?;
        eprintln!("Sealed with key {id}: {}.", resealed.done);
        if !resealed.left.is_empty() {
            let some: Vec<_> = resealed.left.iter().take(10).map(|error| explain(error)).collect();
            bail!("{} could not be sealed anew:\n  {}", resealed.left.len(), some.join("\n  "));
        }
        Ok(self.store.remark(&self.journal("resealed", &id, &resealed.done.to_string()).events).await?)
    }

    async fn retire(&self, id: &str) -> Result<()> {
        let (_lock, mut file) = self.lock_and_read()?;
        self.must_have(&file, id)?;
        let current = self.await_agreement().await?;
        let line = file.remove(id, &current).with_context(|| format!("key {id} is current; `use` another first"))?;
        let deadline = Instant::now() + self.timeout;
        while let Some(sealed) = self.store.key_usage().await?.remove(id) {
            ensure!(sealed.records + sealed.blobs + sealed.logs == 0, "key {id} still seals {sealed}; `reseal` first");
            ensure!(Instant::now() < deadline, "key {id} still seals {} jobs; wait for an expander", sealed.jobs);
            tokio::time::sleep(QUIET_WAIT).await;
        }
        ensure!(self.await_agreement().await? == current, "another key became current meanwhile; run it again");
        let attic = self.file.with_added_extension("retired");
        let put_away = || {
            let mut attic = File::options().create(true).append(true).mode(0o600).open(&attic)?;
            attic.write_all(line.as_bytes()).and_then(|()| attic.sync_all())
        };
        put_away().with_context(|| format!("cannot write {}", attic.display()))?;
        self.replace(&file, &self.journal("retired", id, "")).await?;
        eprintln!("Moved key {id} to {}. Keep it for as long as older backups of NATS.", attic.display());
        Ok(())
    }

    fn must_have(&self, file: &KeyFile, id: &str) -> Result<()> {
        let ids: Vec<_> = file.ids().map(String::as_str).collect();
        ensure!(ids.contains(&id), "{} has no key {id}; it has {}", self.file.display(), ids.join(", "));
        Ok(())
    }

    /// Gives the current key once every process seals with it.
    async fn await_agreement(&self) -> Result<String> {
        self.store.check_in().await?;
        let id = self.store.keys().current();
        self.await_holders(&format!("seal with key {id}"), "see their logs", |holder| holder.seals_with == id).await?;
        Ok(id)
    }

    async fn await_holders(&self, to: &str, mend: &str, is_ready: impl Fn(&Holder) -> bool) -> Result<()> {
        let (started, mut told) = (Instant::now(), String::new());
        self.store.keys().reload()?;
        self.store.check_in().await?;
        loop {
            let holders = self.store.key_holders().await?;
            let behind: Vec<_> = holders.iter().filter(|it| !is_ready(it)).map(|it| it.name.as_str()).collect();
            let behind = output::printable(&behind.join(", "));
            if holders.iter().all(&is_ready) {
                return Ok(());
            }
            ensure!(started.elapsed() < self.timeout, "these do not {to} yet: {behind}; {mend}, and run it again");
            if started.elapsed() > QUIET_WAIT && behind != told {
                eprintln!("Waiting for these to {to}: {behind}");
                told = behind;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    fn journal(&self, verb: &str, id: &str, message: &str) -> Journal {
        let mut journal = Journal::new(ACTOR, jiff::Timestamp::now(), self.trace.child());
        journal.note_as("key", format!("Key/{id}"), verb, id.into(), message.into());
        journal
    }

    fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new("/"))
    }

    /// The lock is the folder's, since the file is replaced.
    fn lock_and_read(&self) -> Result<(File, KeyFile)> {
        let lock = File::open(self.folder()).with_context(|| format!("cannot open {}", self.folder().display()))?;
        ensure!(lock.try_lock().is_ok(), "another `tender keys` is changing {}; wait for it", self.file.display());
        Ok((lock, KeyFile::read(&self.file)?))
    }

    /// The event comes between writing the new file and putting it in place. A crash may then repeat it, but not lose it.
    async fn replace(&self, file: &KeyFile, journal: &Journal) -> Result<()> {
        let failed = || {
            format!("cannot write {}; if it is mounted, work on a copy with --set keys_file=COPY", self.file.display())
        };
        let write = || {
            let (old, mut new) = (fs::metadata(&self.file)?, tempfile::NamedTempFile::new_in(self.folder())?);
            std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
            new.as_file().set_permissions(old.permissions())?;
            new.write_all(file.text()?.as_bytes())?;
            new.as_file().sync_all()?;
            anyhow::Ok(new)
        };
        let new = write().with_context(failed)?;
        self.store.remark(&journal.events).await?;
        new.persist(&self.file).with_context(failed)?;
        File::open(self.folder()).and_then(|folder| folder.sync_all()).with_context(failed)
    }
}
