//! `tender backup` and `tender restore`. They need the key file, so they talk to NATS themselves.

use std::{
    fs::File,
    io::{BufReader, BufWriter},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use tempfile::NamedTempFile;
use tender_seal::Keyring;

use super::{keys::ACTOR, lifecycle::stop_on_signal, services};
use crate::settings::{Settings, required};

const SETTINGS: &str = "this takes the services' settings: --config DIR/tender.toml, or DIR/dev.toml for `tender dev`";
const NO_NATS: &str = "NATS does not answer; check that it runs, and nats_url";
const TIME_TO_CONNECT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct BackupArgs {
    /// It is replaced only once the new backup is whole; - is standard output
    file: PathBuf,
    /// How long the whole backup may take
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub async fn backup(BackupArgs { file, timeout }: BackupArgs, settings: Settings) -> Result<()> {
    required(&settings.keys_file, "keys_file").context(SETTINGS)?;
    let opened = tokio::time::timeout(TIME_TO_CONNECT, services::open_store(&settings, "backup")).await;
    let (store, stop) = (opened.ok().context(NO_NATS)??, stop_on_signal()?);
    // Blobs are copied last, so no sweep may take one that the records still named.
    store.set_blob_grace(store.blob_grace().max(timeout));
    let write = async {
        store.check_in().await?;
        // A NATS that has lost its data answers like any other, and must not cost the last good backup.
        let stored = store.bus().last_sequence(tender_bus::Stream::Resources).await?;
        anyhow::ensure!(stored > 0, "NATS holds no resources; if it has lost them, use `tender restore`");
        if file == Path::new("-") {
            return Ok(store.back_up(BufWriter::new(std::io::stdout())).await?);
        }
        if let Ok(earlier) = file.metadata() {
            anyhow::ensure!(earlier.is_file(), "it is not a plain file; name another, or - for standard output");
            if earlier.len() > 0 {
                store.check_replaceable(BufReader::new(File::open(&file)?)).context("it would replace this file")?;
            }
        }
        let folder = std::path::absolute(&file)?.with_file_name("");
        let draft = NamedTempFile::new_in(&folder)?;
        let summary = store.back_up(BufWriter::new(draft.as_file())).await?;
        draft.as_file().sync_all()?;
        draft.persist(&file)?;
        File::open(folder)?.sync_all()?;
        anyhow::Ok(summary)
    };
    let work = async {
        let ended = stop.run_until_cancelled(tokio::time::timeout(timeout, write)).await.context("stopped")?;
        eprintln!("Saved {}", ended.ok().context("it took longer than --timeout")??);
        Ok(())
    };
    services::holding(&store, work).await.with_context(|| format!("cannot back up to {}", file.display()))
}

pub async fn restore(file: &Path, settings: Settings) -> Result<()> {
    let keys = Keyring::read(required(&settings.keys_file, "keys_file").context(SETTINGS)?)?;
    anyhow::ensure!(
        file != Path::new("-"),
        "a backup is read twice, so it cannot come from standard input; save it first"
    );
    let content = File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
    let bus = tokio::time::timeout(TIME_TO_CONNECT, services::connect(&settings, "restore")).await;
    let restored = tender_store::backup::restore(bus.ok().context(NO_NATS)??, keys, ACTOR, BufReader::new(content));
    eprintln!("Restored {}", restored.await.with_context(|| format!("cannot restore {}", file.display()))?);
    eprintln!("Start the services. Tokens and clusters that were revoked since then work again, so revoke them anew.");
    Ok(())
}
