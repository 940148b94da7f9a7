use std::{collections::BTreeMap, time::Duration};

use tender_bus::Stream;
use tender_proto::{
    event::{CloudEvent, Record},
    resource::Resource,
    status::{Installation, State},
    subjects,
};
use tokio::task::JoinSet;

use super::{Lab, events, resource, within};
use crate::{Store, Table, Version, relay};

const WRITES: u64 = 60;

/// Overwrites one record as fast as it can, with up to two events each time, and gives how many there were.
async fn overwrite<T: Table>(store: &Store, subject: &str, name: &str, value: T) -> u64 {
    let (mut version, mut count) = (Version::default(), 0);
    for write in 0..WRITES {
        let events = events(name, (count + 1..).take(write as usize % 3));
        count += events.len() as u64;
        version = store.put(subject, &version, None, &value, &events).await.unwrap();
    }
    count
}

/// Each life is drawn from a range that widens, so that even a busy machine gets to the end.
async fn unreliable_relay(store: Store, seed: u64) {
    let mut rng = fastrand::Rng::with_seed(seed);
    for longest in (10..).step_by(5) {
        if let Ok(Err(error)) = tokio::time::timeout(Duration::from_millis(rng.u64(..longest)), relay(&store)).await {
            assert!(error.is_conflict(), "{error}");
        }
    }
}

/// Reads the chain up to `length`, checks its hashes, and gives each record's revisions in order.
async fn read_chain(store: &Store, length: u64) -> BTreeMap<String, Vec<u64>> {
    let mut watch = store.bus().watch(Stream::Events, subjects::EVENTS, 0);
    let (mut revisions, mut previous, mut read) = (BTreeMap::<_, Vec<_>>::new(), String::new(), 0);
    while read < length {
        for entry in within(watch.next()).await.entries {
            let event: CloudEvent = serde_json::from_slice(&entry.payload).unwrap();
            read += 1;
            assert_eq!((event.sequence, event.previous), (read.to_string(), previous));
            previous = store.keys().hash("event", &entry.payload);
            revisions.entry(event.data.message).or_default().push(event.data.revision.parse().unwrap());
        }
    }
    revisions
}

#[tokio::test]
async fn two_relays_that_keep_dying_give_every_event_once_and_in_order() {
    let Some(lab) = Lab::start().await else { return };
    let (store, mut relays) = (&lab.store, JoinSet::new());
    (0..2).for_each(|seed| drop(relays.spawn(unreliable_relay(store.clone(), seed))));
    let [a, b] = ["a", "b"].map(|name| subjects::resource(&resource(name, 0).key));
    let c = subjects::cluster_facts("c");
    let counts: [u64; 3] = tokio::join!(
        overwrite(store, &a, "a", resource("a", 1)),
        overwrite(store, &b, "b", resource("b", 1)),
        overwrite(store, &c, "c", State::Installation(Installation::default())),
    )
    .into();
    let total = counts.iter().sum();
    let expected = ["a", "b", "c"].into_iter().zip(counts).map(|(name, count)| (name.into(), (1..=count).collect()));
    let mut expected: BTreeMap<String, Vec<u64>> = expected.collect();
    assert_eq!(read_chain(store, total).await, expected);

    // A repeat that came late would come before this one.
    let stored = store.get::<Resource>(&a).await.unwrap().unwrap();
    store.put(&a, &stored.version, None, &stored.value, &events("a", [0])).await.unwrap();
    expected.get_mut("a").unwrap().push(0);
    assert_eq!(read_chain(store, total + 1).await, expected);
    assert_eq!(outbox(store, &a).await, 1);
    assert!(relays.try_join_next().is_none(), "a relay failed");
}

async fn outbox(store: &Store, subject: &str) -> usize {
    let entry = store.bus().last(Stream::Resources, subject).await.unwrap().unwrap();
    store.unseal::<Record<Resource>>(subject, &entry.payload).unwrap().outbox.len()
}

#[tokio::test]
async fn an_outbox_keeps_everything_without_a_relay_and_stays_small_with_one() {
    let Some(lab) = Lab::start().await else { return };
    let (store, value, mut relays) = (&lab.store, resource("a", 1), JoinSet::new());
    let subject = subjects::resource(&value.key);
    let count = overwrite(store, &subject, "a", value.clone()).await;
    assert_eq!(outbox(store, &subject).await as u64, count);

    let relaying = store.clone();
    relays.spawn(async move { relay(&relaying).await });
    let mut version = store.get::<Resource>(&subject).await.unwrap().unwrap().version;
    for length in count..count + 12 {
        assert_eq!(read_chain(store, length).await["a"], Vec::from_iter(1..=length));
        version = store.put(&subject, &version, None, &value, &events("a", [length + 1])).await.unwrap();
        assert!(outbox(store, &subject).await <= 4);
    }
}
