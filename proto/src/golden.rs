//! Pins every stored and wire format to the bytes in `golden/v1`, which never change.
//!
//! A new `#[serde(default)]` field needs one line in its sample, with the default as its value. A new type or variant
//! needs a new sample: `TENDER_PIN=1 cargo test -p tender-proto` writes the files that are missing, and no others.

mod authorship;
mod calls;
mod credentials;
mod keys;
mod membership;
mod plan;
mod rollouts;
pub(crate) mod samples;
mod subscriptions;

use std::{collections::BTreeMap, fs, path::Path};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    codec,
    event::CloudEvent,
    ids::{BlobId, Digest, Partition, ResourceKey, RunId},
    kinds::Kind,
    run::HarnessSettings,
    subjects::{self, Caller},
    task::{Action, ServiceState, tasks_digest},
};

/// Any MessagePack or JSON value.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Tree {
    Nil,
    Flag(bool),
    Number(i64),
    Text(String),
    List(Vec<Tree>),
    Map(BTreeMap<String, Tree>),
    Binary(Bytes),
}

impl Tree {
    /// Whether a reader of `old` finds all that it knows.
    fn covers(&self, old: &Tree) -> bool {
        match (self, old) {
            (Tree::Map(new), Tree::Map(old)) => {
                old.iter().all(|(name, old)| new.get(name).is_some_and(|new| new.covers(old)))
            }
            (Tree::List(new), Tree::List(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| new.covers(old))
            }
            _ => self == old,
        }
    }

    /// Only variants and the keys of the samples' own maps begin with a capital, so any other map is a struct.
    fn add_unknown_fields(&mut self) {
        match self {
            Tree::List(items) => items.iter_mut().for_each(Tree::add_unknown_fields),
            Tree::Map(fields) => {
                fields.values_mut().for_each(Tree::add_unknown_fields);
                // Serde's own `Duration` takes no other fields, and will never have any.
                if !fields.keys().any(|name| name.starts_with(char::is_uppercase) || name == "nanos") {
                    fields.insert("from_a_later_version".into(), Tree::List(vec![Tree::Number(1)]));
                }
            }
            _ => {}
        }
    }
}

fn pinned(file: &str, current: &[u8]) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("golden/v1").join(file);
    if !path.exists() && std::env::var_os("TENDER_PIN").is_some() {
        fs::write(&path, current).unwrap();
    }
    fs::read(&path).unwrap_or_else(|error| panic!("{file}: {error}; TENDER_PIN=1 pins a new sample"))
}

fn pin<T: Serialize + DeserializeOwned + PartialEq>(name: &str, sample: T) {
    let current = codec::encode(&sample).unwrap();
    let mut bytes = pinned(&format!("{name}.bin"), &current);
    let reads = |bytes: &[u8]| codec::decode::<T>(bytes).is_ok_and(|read| read == sample);
    assert!(reads(&bytes), "{name}: the pinned bytes no longer give the sample");

    let mut tree: Tree = codec::decode(&bytes).unwrap();
    assert!(codec::decode::<Tree>(&current).unwrap().covers(&tree), "{name}: a pinned field is no longer written");
    tree.add_unknown_fields();
    assert!(reads(&codec::encode(&tree).unwrap()), "{name}: an unknown field is not tolerated");

    bytes[0] = codec::FORMAT + 1;
    let refusal = codec::decode::<T>(&bytes).err().unwrap().to_string();
    assert!(refusal.ends_with("upgrade this Tender"), "{name}: {refusal}");
}

fn pin_json<T: Serialize + DeserializeOwned + PartialEq>(name: &str, sample: T) {
    let current = serde_json::to_vec_pretty(&sample).unwrap();
    let mut tree: Tree = serde_json::from_slice(&pinned(&format!("{name}.json"), &current)).unwrap();
    assert!(serde_json::from_slice::<Tree>(&current).unwrap().covers(&tree), "{name}: a pinned field has changed");
    tree.add_unknown_fields();
    assert!(serde_json::from_value::<T>(serde_json::json!(tree)).unwrap() == sample, "{name}");
}

#[test]
fn json_formats_are_pinned() {
    pin_json("cloud-event", CloudEvent::new(&samples::event(), "record#2".into(), 3, "hash".into()));
    let folded = crate::event::Event { project: Some("shop".into()), count: Some(7), ..samples::event() };
    let sealed = CloudEvent { seal: "seal".into(), ..CloudEvent::new(&folded, "record#2".into(), 3, "hash".into()) };
    pin("event-with-project", folded);
    pin_json("cloud-event-sealed", sealed);
    let settings = HarnessSettings {
        nats_url: "nats://nats.example".into(),
        credentials: samples::hidden(),
        cluster: "edge".into(),
        run: samples::run().id,
        attempt: 1,
        trace: samples::trace(),
        isolated: true,
    };
    pin_json("harness-settings", settings);
}

#[test]
fn a_backups_frames_are_pinned() {
    use crate::backup::{Frame, Message, Summary};

    let headers = [("Name".into(), "value".into())].into();
    let message = Message { subject: "subject".into(), sequence: 7, headers, payload: samples::binary() };
    let taken = samples::run().created;
    let summary = Summary { taken, last_sequence: 1, records: 2, tasks: 3, events: 4, blobs: 5, logs: 6 };
    pin("backup", vec![Frame::Message(message), Frame::Summary(summary), Frame::End { hash: "hash".into() }]);
}

#[test]
fn an_action_or_a_state_from_a_later_version_is_harmless() {
    let later = codec::encode(&"Later").unwrap();
    assert_eq!(codec::decode::<Action>(&later).unwrap(), Action::Unknown);
    assert_eq!(codec::decode::<ServiceState>(&later).unwrap(), ServiceState::Progressing);
}

#[test]
fn subjects_partitions_and_digests_are_pinned() {
    let (stack, run) = (ResourceKey::new(Kind::InfrastructureStack, "infra", "a.b"), RunId::new("uid", 2));
    let names = [
        ("Resource", subjects::resource(&stack)),
        ("ServiceStatus", subjects::service_status("dns", &samples::owner())),
        ("StackStatus", subjects::stack_status(&stack)),
        ("ManagedState", subjects::managed_state(&stack)),
        ("Outputs", subjects::outputs(&stack)),
        ("Piece", crate::artifact::Artifact::hash(b"content").0),
        ("Run", subjects::run(&run)),
        ("Facts", subjects::cluster_facts("é")),
        ("Lease", subjects::lease(Partition(3))),
        ("Task", subjects::service_task("*", ">")),
        ("Report", subjects::report("edge", "dns")),
        ("Blob", subjects::blob_chunk(&BlobId::of(&[1; 32], b"content"), 1)),
        ("Log", subjects::log("edge", &run)),
        ("Gate", subjects::gate("edge", &run)),
        ("Event", subjects::event("run", "step-started")),
        ("WorkerCall", Caller::Worker { cluster: "edge".into() }.call("hello")),
        ("RunnerCall", Caller::Runner { cluster: "edge".into(), run }.call("begin")),
        ("KindTokens", Kind::ALL.map(Kind::token)[..16].join(" ")),
        ("ServicePartitions", format!("{:?}", ["dns", "mesh", "shop"].map(|name| Partition::of_service(name).0))),
        ("StackPartition", Partition::of_stack(&stack).0.to_string()),
        ("Digest", Digest::keyed(&[1; 32], &("text", 1)).0),
        ("TasksDigest", tasks_digest([&samples::task()]).0),
    ];
    pin_json("names", BTreeMap::from(names.map(|(name, text)| (name.to_owned(), text))));
}
