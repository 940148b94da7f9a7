//! Sweeps beside writers, and runs that expire.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use tender_bus::{Expect, Stream};
use tender_proto::{
    event::Record,
    ids::{BlobId, Partition, ResourceKey},
    keys::Holder,
    kinds::Kind,
    resource::Resource,
    run::{Phase, Prepared, Run, RunClaim, Trigger},
    status::State,
    subjects,
    task::CHUNK_BYTES,
    terraform::{ManagedState, Push, Writer},
};

use super::{Lab, journal, resource, tampering::start_relay, within};
use crate::{Change, Error, Pins, Store, Sweep, Swept, Version, changeset::CONTINUES, encode};

/// No sweep runs unless a test asks for it, so nothing depends on being quicker than this.
const GRACE: Duration = Duration::from_millis(100);

async fn start() -> Option<Lab> {
    let lab = Lab::start().await?;
    lab.store.set_blob_grace(GRACE);
    lab.store.check_in().await.unwrap();
    Some(lab)
}

async fn due(store: &Store) -> Sweep {
    within(async {
        loop {
            match store.due_sweep().await.unwrap() {
                Some(sweep) => break sweep,
                None => tokio::time::sleep(GRACE / 4).await,
            }
        }
    })
    .await
}

/// After this, the next sweep removes what is stored and not named. It must be the store's first sweep.
async fn sweep_until_condemned(store: &Store) {
    store.set_blob_grace(Duration::from_hours(1));
    assert_eq!(due(store).await.run().await.unwrap(), Swept::default());
    store.set_blob_grace(GRACE);
    store.check_in().await.unwrap();
    let swept = due(store).await.run().await.unwrap();
    assert!(swept.removed == 0 && swept.condemned > 0, "{swept:?}");
}

/// Enough sweeps for whatever is stored and not named to grow old, be condemned, and go.
async fn sweep_all(store: &Store) {
    for _ in 0..3 {
        due(store).await.run().await.unwrap();
    }
}

async fn is_there(store: &Store, id: &BlobId) -> bool {
    match store.blob(id).await {
        Err(Error::Missing { .. }) => false,
        found => found.map(|_| true).unwrap(),
    }
}

async fn put(store: &Store, content: &str) -> BlobId {
    store.put_blob(content.as_bytes()).await.unwrap()
}

/// Stores a record of the state bucket as another version of Tender might write it.
async fn put_record(store: &Store, subject: &str, value: impl Serialize) {
    let record = store.seal(subject, &Record { value, lease: 0, event_count: 0, outbox: Vec::new() }).unwrap();
    store.bus().store(Stream::State, subject, record, Expect::Nothing, None, &[]).await.unwrap();
}

async fn put_task_naming(store: &Store, bundle: &BlobId) {
    let (subject, task) = (subjects::service_task("edge", "app"), json!({"rendered": {"bundle": bundle}}));
    let payload = encode(&subject, &task).unwrap();
    store.bus().store(Stream::Tasks, &subject, payload, Expect::Nothing, None, &[]).await.unwrap();
}

fn stack() -> ResourceKey {
    ResourceKey::new(Kind::InfrastructureStack, "default", "net")
}

async fn put_run(store: &Store, number: u64, change: impl FnOnce(&mut Run)) -> Result<Run, Error> {
    let mut journal = journal();
    let mut run = Run::new(&Resource { key: stack(), ..resource("uid", 1) }, number, Trigger::Manual, &mut journal);
    change(&mut run);
    let (subject, value) = (subjects::run(&run.id), State::Run(run.clone().into()));
    store.put(&subject, &Version::default(), None, &value, &journal.events).await.map(|_| run)
}

fn prepared(source: BlobId) -> Option<Prepared> {
    let (commit, inputs, earlier_inputs, cause, runner) = Default::default();
    let (cluster, manages_state, teardown) = ("edge".into(), false, None);
    Some(Prepared { cluster, commit, source, inputs, earlier_inputs, cause, runner, manages_state, teardown })
}

#[tokio::test]
async fn whatever_names_a_blob_keeps_it_and_the_rest_goes() {
    let Some(Lab { store, .. }) = &start().await else { return };
    let (in_task, pinned, unnamed) = (put(store, "task").await, put(store, "pinned").await, put(store, "no").await);
    let (nested, cut) = (put(store, "nested").await, put(store, "cut").await);
    put_task_naming(store, &in_task).await;
    let mut pins = Pins::default();
    pins.add(&pinned);
    store.pin(Partition(3), 2, pins).await.unwrap();
    store.pin(Partition(3), 1, Pins::default()).await.unwrap();

    // A field of a later version leads to a list, which names one blob across the end of its first chunk.
    let inner = store.put_encoded(&json!({"bundle": nested})).await.unwrap();
    let list = put(store, &format!("{}{cut} {inner}", " ".repeat(CHUNK_BYTES - 30))).await;
    let lease = json!({"Lease": {"partition": 1, "holder": "a", "epoch": 1, "later": list}});
    put_record(store, &subjects::lease(Partition(1)), lease).await;

    let (mut state, push) = (ManagedState::empty(stack()), Push { stack_uid: "uid".into(), after_run: 0 });
    for version in ["first state", "second state"] {
        let content = store.put_artifact(&stack(), version.as_bytes()).await.unwrap();
        state.write(&content, &Default::default(), Writer::Person(&push), &mut journal()).unwrap();
    }
    put_record(store, &subjects::managed_state(&stack()), State::Terraform(state.clone().into())).await;
    let parked = store.put_artifact(&stack(), b"parked").await.unwrap();
    put_run(store, 1, |run| run.parked = Some(parked.clone())).await.unwrap();
    let dropped = store.put_artifact(&stack(), b"a version that is no longer listed").await.unwrap();

    let creation = |name| Change { resource: resource(name, 1), previous: Version::default(), events: Vec::new() };
    let changes = ["first", "second"].map(creation);
    let half_written = store.put_encoded(&changes.as_slice()).await.unwrap();
    let (first, mark) = (&changes[0].resource, [(CONTINUES, half_written.0.as_str())]);
    store
        .put_with_headers(&subjects::resource(&first.key), &Version::default(), None, first, &[], &mark)
        .await
        .unwrap();

    sweep_all(store).await;
    for id in [&in_task, &pinned, &list, &cut, &inner, &nested] {
        assert!(is_there(store, id).await, "{id}");
    }
    for artifact in state.versions.iter().map(|version| &version.content).chain([&parked]) {
        store.check_artifact(&stack(), artifact).await.unwrap();
    }
    assert_eq!(within(store.watch_resources().next()).await.len(), 2);
    assert!(!is_there(store, &unnamed).await && store.check_artifact(&stack(), &dropped).await.is_err());

    store.pin(Partition(3), 3, Pins::default()).await.unwrap();
    sweep_all(store).await;
    assert!(!is_there(store, &pinned).await);
}

#[tokio::test]
async fn a_sweep_that_is_held_up_spares_what_was_put_or_renewed_meanwhile() {
    let Some(Lab { store, .. }) = &start().await else { return };
    let large = "x".repeat(2 * CHUNK_BYTES + 1);
    let (again, long, renewed) = (put(store, "again").await, put(store, &large).await, put(store, "renewed").await);
    let (piece, gone) = (store.put_artifact(&stack(), b"piece").await.unwrap(), put(store, "gone").await);
    sweep_until_condemned(store).await;
    let sentence = due(store).await.judge().await.unwrap();

    put(store, "again").await;
    put(store, &large).await;
    store.put_artifact(&stack(), b"piece").await.unwrap();
    assert!(store.renew_blob(&renewed).await.unwrap());
    sentence.carry_out().await.unwrap();
    for id in [&again, &long, &renewed] {
        assert!(is_there(store, id).await);
    }
    store.check_artifact(&stack(), &piece).await.unwrap();
    assert!(!store.renew_blob(&gone).await.unwrap());
}

#[tokio::test]
async fn a_blob_goes_only_at_the_second_sweep_that_finds_it_unnamed_and_only_one_of_two_sweeps_counts() {
    let Some(Lab { store, .. }) = &start().await else { return };
    let (first, second) = (put(store, "first").await, put(store, "second").await);
    put_task_naming(store, &first).await;
    sweep_until_condemned(store).await;
    put_task_naming(store, &second).await;
    let (sweep, rival) = (due(store).await, due(store).await);
    let swept = sweep.run().await.unwrap();
    assert_eq!((swept.removed, swept.condemned), (0, 1));
    assert!(rival.run().await.unwrap_err().is_conflict());

    // One that is killed before it removes anything leaves that to the next.
    drop(due(store).await.judge().await.unwrap());
    assert!(is_there(store, &first).await);
    assert_eq!(due(store).await.run().await.unwrap().removed, 1);
    assert_eq!((is_there(store, &first).await, is_there(store, &second).await), (false, true));
}

#[tokio::test]
async fn a_blob_that_is_half_removed_is_not_renewed_and_a_put_makes_it_whole() {
    let Some(Lab { store, .. }) = &start().await else { return };
    let large = "x".repeat(2 * CHUNK_BYTES + 1);
    let id = put(store, &large).await;
    sweep_until_condemned(store).await;
    let middle = store.bus().last(Stream::Blobs, &subjects::blob_chunk(&id, 1)).await.unwrap().unwrap();
    store.bus().remove(Stream::Blobs, middle.sequence).await.unwrap();
    assert!(!store.renew_blob(&id).await.unwrap());
    put(store, &large).await;
    assert!(is_there(store, &id).await);
}

#[tokio::test]
async fn nothing_goes_while_anything_cannot_be_read() {
    let Some(Lab { store, .. }) = &start().await else { return };
    let id = put(store, "unnamed").await;
    sweep_until_condemned(store).await;
    let (bus, subject) = (store.bus(), subjects::remarks(0));
    put_record(store, &subject, json!({"OfALaterVersion": {}})).await;
    assert!(matches!(due(store).await.run().await, Err(Error::Codec { .. })));
    bus.store(Stream::State, &subject, "not sealed".into(), Expect::Nothing, None, &[]).await.unwrap();
    assert!(matches!(due(store).await.run().await, Err(Error::Seal(_))));

    let list = put(store, &" ".repeat(CHUNK_BYTES + 1)).await;
    let end = bus.last(Stream::Blobs, &subjects::blob_chunk(&list, 1)).await.unwrap().unwrap();
    bus.remove(Stream::Blobs, end.sequence).await.unwrap();
    put_record(store, &subject, json!({"Installation": {"epoch": 1, "later": list}})).await;
    assert!(matches!(due(store).await.run().await, Err(Error::Missing { .. })));

    put_record(store, &subject, State::Remarks(journal().now)).await;
    let (task, later_format) = (subjects::service_task("edge", "app"), vec![2, 0x80].into());
    bus.store(Stream::Tasks, &task, later_format, Expect::Nothing, None, &[]).await.unwrap();
    assert!(matches!(due(store).await.run().await, Err(Error::Codec { .. })));
    assert!(is_there(store, &id).await);
}

#[tokio::test]
async fn a_sweep_waits_for_an_earlier_version_and_for_the_longest_grace() {
    let Some(Lab { store, .. }) = &start().await else { return };
    due(store).await.run().await.unwrap();
    due(store).await;
    let say = async |blob_grace| {
        let holder = Holder { name: "other".into(), known: [].into(), seals_with: String::new(), blob_grace };
        let (subject, word) = (subjects::key_holder("other"), encode("a holder", &holder).unwrap());
        store.bus().store(Stream::KeyHolders, &subject, word, Expect::Nothing, None, &[]).await.unwrap();
    };
    say(None).await;
    assert!(matches!(store.due_sweep().await, Err(Error::Outdated { holder }) if holder == "other"));
    say(Some(Duration::from_hours(1))).await;
    assert!(store.due_sweep().await.unwrap().is_none());
}

#[tokio::test]
async fn a_runner_may_take_any_time_to_name_its_pieces() {
    let Some(Lab { store, .. }) = &start().await else { return };
    let claim = RunClaim { worker: "w".into(), nonce: "n".into(), executor: "process".into(), runner: None };
    let run = put_run(store, 1, |run| (run.phase, run.claim) = (Phase::Running, Some(claim))).await.unwrap();
    let state = store.put_artifact(&stack(), b"state").await.unwrap();
    sweep_all(store).await;
    store.check_artifact(&stack(), &state).await.unwrap();

    put_record(store, &subjects::run(&run.id), State::Run(Run { phase: Phase::Lost, ..run }.into())).await;
    sweep_all(store).await;
    assert!(store.check_artifact(&stack(), &state).await.is_err());
}

#[tokio::test]
async fn a_process_that_was_away_during_a_sweep_writes_no_more() {
    let Some(Lab { store, .. }) = &start().await else { return };
    store.seat.oversleep(Duration::from_hours(1));
    put(store, "no sweep has run").await;

    due(store).await.run().await.unwrap();
    store.seat.oversleep(Duration::from_hours(1));
    assert!(matches!(put_run(store, 1, |_| {}).await, Err(Error::Overslept)));
    assert!(matches!(within(store.follow_installation()).await, Error::Overslept));
}

#[tokio::test]
async fn an_expired_run_leaves_a_whole_trail_and_a_number_that_stays_taken_even_after_a_crash() {
    let Some(mut lab) = start().await else { return };
    let (store, _relay) = (&lab.store.clone(), start_relay(&lab.store));
    let source = put(store, "source").await;
    let ended = put_run(store, 1, |run| (run.phase, run.prepared) = (Phase::Failed, prepared(source.clone())));
    let (ended, open) = (ended.await.unwrap(), put_run(store, 2, |run| run.prepared = prepared(BlobId::default())));
    let open = open.await.unwrap();
    for offset in 0..4 {
        for run in [&ended, &open] {
            store.append_log("edge", &run.id, 1, offset, "x".into()).await.unwrap();
        }
    }
    for run in [&ended, &open, &ended] {
        store.expire_run(&run.id).await.unwrap();
    }
    sweep_all(store).await;
    assert!(!is_there(store, &source).await);
    assert_eq!(store.bus().size(Stream::Logs).await.unwrap().0, 4);
    let verify = async || within(store.verify(None, Duration::from_secs(60))).await.unwrap();
    let verified = verify().await;
    assert_eq!((verified.events, verified.findings), (3, vec![]));

    lab.nats.restart();
    within(async { while store.bus().last_sequence(Stream::State).await.is_err() {} }).await;
    let stored = async |run: &Run| store.get::<State>(&subjects::run(&run.id)).await.unwrap().unwrap();
    assert!(stored(&ended).await.value.as_run().is_none() && stored(&open).await.value.as_run().is_some());
    assert!(put_run(store, 1, |_| {}).await.unwrap_err().is_conflict());

    store.bus().remove(Stream::State, stored(&ended).await.version.sequence).await.unwrap();
    assert!(verify().await.findings.concat().contains("removed or set back"));
}
