//! Backups of a store that is being written, and restores that must be refused.

use std::{io::Cursor, time::Duration};

use tender_bus::Stream;
use tender_proto::{
    ids::Digest,
    resource::Resource,
    rollout::Controls,
    status::{Installation, State},
    subjects,
};
use tender_seal::Keyring;

use super::{Lab, events, journal, new_keys, resource, tampering::start_relay, temp_dir, within};
use crate::{
    Store, Version,
    backup::{Error, restore},
};

const COUNTER: &str = "$KV.tender_state.counter";
const COUNTS_PER_GENERATION: u64 = 20;

fn subject(name: &str) -> String {
    subjects::resource(&resource(name, 0).key)
}

/// For ever raises a resource's generation, and then counts on in a record of the other bucket.
async fn keep_writing(store: Store) {
    let (mut resource_version, mut counter_version) = Default::default();
    for generation in 1.. {
        let (value, news) = (resource("first", generation), events("first", [generation]));
        resource_version = store.put(&subject("first"), &resource_version, None, &value, &news).await.unwrap();
        for count in (generation - 1) * COUNTS_PER_GENERATION + 1..=generation * COUNTS_PER_GENERATION {
            let (value, news) =
                (State::Installation(Installation { epoch: count, ..Default::default() }), events("counter", [count]));
            counter_version = store.put(COUNTER, &counter_version, None, &value, &news).await.unwrap();
        }
    }
}

async fn count(store: &Store) -> u64 {
    match store.get(COUNTER).await.unwrap().map(|stored| stored.value) {
        Some(State::Installation(counter)) => counter.epoch,
        _ => 0,
    }
}

async fn generation(store: &Store, name: &str) -> u64 {
    store.get::<Resource>(&subject(name)).await.unwrap().map_or(0, |stored| stored.value.generation)
}

/// A source with something in it, a NATS on which only a service has started and stopped, and their key file.
async fn two_labs() -> Option<(Lab, Lab, String)> {
    let keys = Keyring::generate().unwrap();
    let start = || Lab::with(temp_dir(), Keyring::parse(&keys).unwrap());
    let (source, target) = (start().await?, start().await?);
    target.store.check_out().await;
    source.store.put(&subject("kept"), &Version::default(), None, &resource("kept", 1), &[]).await.unwrap();
    Some((source, target, keys))
}

async fn backup_of(store: &Store) -> Vec<u8> {
    let mut file = Vec::new();
    within(store.back_up(&mut file)).await.unwrap();
    file
}

async fn restore_into(target: &Lab, keys: Keyring, file: &[u8]) -> Result<(), Error> {
    within(restore(target.store.bus().clone(), keys, "someone", Cursor::new(file))).await.map(drop)
}

#[tokio::test]
async fn a_backup_under_writes_is_one_moment_and_its_chain_goes_on_whole() {
    let Some((source, mut target, keys)) = two_labs().await else { return };
    let (keys, mut busy) = (|| Keyring::parse(&keys).unwrap(), start_relay(&source.store));
    busy.spawn(keep_writing(source.store.clone()));
    within(async { while count(&source.store).await < 30 {} }).await;
    let file = backup_of(&source.store).await;
    busy.shutdown().await;

    restore_into(&target, keys(), &file).await.unwrap();
    target.nats.restart();
    let store = within(async {
        loop {
            if let Ok(store) = Store::open(target.store.bus().clone(), keys()).await {
                break store;
            }
        }
    })
    .await;
    assert!(store.epoch() > source.store.epoch() && store.restored().is_some());
    let (first, second) = (generation(&store, "first").await, count(&store).await);
    assert!(
        second >= 30 && [second.div_ceil(COUNTS_PER_GENERATION), second / COUNTS_PER_GENERATION + 1].contains(&first),
        "{first} and {second}"
    );

    let _relay = start_relay(&store);
    let stored = store.get::<Resource>(&subject("first")).await.unwrap().unwrap();
    store.put(&subject("first"), &stored.version, None, &stored.value, &events("first", [0])).await.unwrap();
    let verified = store.verify(None, Duration::from_secs(60)).await.unwrap();
    assert_eq!(verified.findings, Vec::<String>::new());
    // The restore has an event too.
    assert_eq!(store.bus().last_sequence(Stream::Events).await.unwrap(), first + second + 2);
    assert!(matches!(within(target.store.follow_installation()).await, crate::Error::Replaced));
}

#[tokio::test]
async fn a_restore_voids_approvals_and_keeps_a_pause() {
    let Some((source, target, keys)) = two_labs().await else { return };
    let (owner, keys) = (resource("gated", 1).key, || Keyring::parse(&keys).unwrap());
    let (subject, paused_by) = (subjects::controls(&owner), Some("someone".into()));
    let (uid, approved, service, order, run, ordered_by) = Default::default();
    let paused = Controls { owner, uid, service, paused_by, approved, order, run, ordered_by };
    let approved = Controls { approved: [("edge".into(), Digest::public(&"a change"))].into(), ..paused.clone() };
    source.store.put(&subject, &Version::default(), None, &State::Controls(approved.into()), &[]).await.unwrap();

    restore_into(&target, keys(), &backup_of(&source.store).await).await.unwrap();
    let store = Store::open(target.store.bus().clone(), keys()).await.unwrap();
    assert_eq!(store.get::<State>(&subject).await.unwrap().unwrap().value, State::Controls(paused.into()));
}

#[tokio::test]
async fn a_restore_refuses_what_would_lose_data_and_can_follow_one_that_was_cut_short() {
    let Some((source, target, keys)) = two_labs().await else { return };
    let (keys, file) = (|| Keyring::parse(&keys).unwrap(), backup_of(&source.store).await);
    source.store.check_replaceable(&file[..]).unwrap();
    assert!(matches!(target.store.check_replaceable(&file[..]), Err(Error::Precious)));
    assert!(matches!(source.store.check_replaceable(&b"a file of keys, say"[..]), Err(Error::Foreign)));
    assert!(matches!(restore_into(&source, keys(), &file).await, Err(Error::Occupied)));
    assert!(matches!(restore_into(&target, new_keys(), &file).await, Err(Error::Unauthentic)));
    assert!(matches!(restore_into(&target, keys(), &file[..file.len() - 1]).await, Err(Error::Damaged)));
    assert!(matches!(restore_into(&target, keys(), b"").await, Err(Error::Foreign)));
    let service = Store::open_as(target.store.bus().clone(), keys(), "a gateway").await.unwrap();
    assert!(matches!(restore_into(&target, keys(), &file).await, Err(Error::InUse(name)) if name == "a gateway"));

    service.put(&subject("first"), &Version::default(), None, &resource("first", 1), &[]).await.unwrap();
    let cut_short = service.update(subjects::INSTALLATION, journal(), |state, _| {
        *state = Some(State::Installation(Installation { epoch: service.epoch(), restored: None, restoring: true }));
        Ok::<_, Error>(())
    });
    cut_short.await.unwrap().unwrap();
    service.check_out().await;
    let open = || Store::open(target.store.bus().clone(), keys());
    assert!(matches!(open().await, Err(crate::Error::Restoring)));
    restore_into(&target, keys(), &file).await.unwrap();
    let store = open().await.unwrap();
    assert_eq!((generation(&store, "kept").await, generation(&store, "first").await), (1, 0));
}
