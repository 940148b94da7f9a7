//! The store against a real NATS server.

mod backups;
mod events;
mod remarks;
mod retention;
mod rotation;
mod storage;
mod tampering;

use std::time::Duration;

use tender_bus::{Bus, auth};
use tender_proto::{
    event::{Event, Journal},
    ids::ResourceKey,
    kinds::Kind,
    resource::Resource,
    trace::Trace,
};
use tender_seal::Keyring;
use tender_tests::{Port, Process, Program, temp_dir, tools::require, write_files};

use crate::Store;

struct Lab {
    store: Store,
    nats: Process,
    _port: Port,
    _folder: tempfile::TempDir,
}

impl Lab {
    /// Absent if there is no `nats-server`.
    async fn start() -> Option<Self> {
        Self::with(temp_dir(), new_keys()).await
    }

    async fn with(folder: tempfile::TempDir, keys: Keyring) -> Option<Self> {
        require(&["nats-server"]).then_some(())?;
        let (port, identities) = (Port::reserve(), auth::Identities::generate().unwrap());
        let configuration = auth::server_configuration(&port.address(), folder.path(), "trust.conf");
        write_files(folder.path(), &[("nats.conf", &configuration), ("trust.conf", &identities.trust)]);
        let nats = Program::tool("nats-server").arg("-c").arg(folder.path().join("nats.conf")).spawn("nats");
        let bus = within(Bus::connect(&port.address(), &identities.control_credentials.0, "test", None)).await.unwrap();
        Some(Self { store: Store::open(bus, keys).await.unwrap(), nats, _port: port, _folder: folder })
    }
}

/// Only a failing test waits this long.
async fn within<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(180), work).await.expect("it never happened")
}

fn new_keys() -> Keyring {
    Keyring::parse(&Keyring::generate().unwrap()).unwrap()
}

fn journal() -> Journal {
    Journal::new("someone", jiff::Timestamp::now(), Trace::start())
}

fn resource(name: &str, generation: u64) -> Resource {
    Resource {
        key: ResourceKey::new(Kind::Secret, "default", name),
        uid: name.into(),
        generation,
        labels: Default::default(),
        annotations: Default::default(),
        spec: "a secret value".into(),
        warnings: Vec::new(),
        created: jiff::Timestamp::UNIX_EPOCH,
        changed_by: "someone".into(),
        confined_to: None,
        edits: Default::default(),
        ownership: None,
        trace: Trace::start(),
        deletion: None,
    }
}

fn events(name: &str, revisions: impl IntoIterator<Item = u64>) -> Vec<Event> {
    let (mut journal, key) = (journal(), resource(name, 0).key);
    revisions.into_iter().for_each(|revision| journal.note(&key, "applied", revision, name));
    journal.events
}
