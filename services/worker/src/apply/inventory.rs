//! What a service has put on a cluster, kept there in a ConfigMap.

use std::collections::{BTreeSet, HashMap};

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tender_proto::{
    codec,
    ids::{BlobId, Digest, Revision},
    marks::SUSPEND,
    task::Applied,
};

use super::{
    Error,
    directives::{Phase, Wave},
    ownership::Owner,
    plan::Planned,
};
use crate::kubernetes::{Api, Fields, ObjectId, Target};

const MAX_UNPACKED: usize = 64 << 20;
pub(super) const LABEL: &str = "fleet.tender.dev/inventory";

/// A stored format: fields are never renamed, and new ones need a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Inventory {
    /// The highest revision that a worker has begun.
    pub revision: Revision,
    /// Every object of that revision has been applied.
    pub applied: bool,
    pub entries: Vec<Entry>,
    pub home: Option<Home>,
    /// What this revision left in place instead of deleting it, and why.
    pub kept: Vec<String>,
    /// Namespaces in which an object was left in place. Deleting one would delete that object after all.
    pub shelters: BTreeSet<String>,
    /// The last revision that was applied whole.
    #[serde(default)]
    pub last_applied: Option<Applied>,
    #[serde(default)]
    pub hooks: HookProgress,
    #[serde(default)]
    pub jobs: Vec<MadeJob>,
    /// The bundle of that revision. `None` after a removal or a detach.
    #[serde(default)]
    pub bundle: Option<BlobId>,
}

/// How far the hooks of [`Inventory::revision`] have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct HookProgress {
    /// Whether the revision is an install and not an upgrade, once that is known.
    pub install: Option<bool>,
    pub runs: Vec<HookRun>,
    /// The revision became healthy and its hooks succeeded, so no later trouble is a failed sync.
    pub complete: bool,
}

/// It is on record before the hook is created.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HookRun {
    pub phase: Phase,
    pub id: ObjectId,
    /// From the hook's creation until its delete policy has been followed.
    pub uid: Option<String>,
    pub end: Option<HookEnd>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum HookEnd {
    Succeeded,
    Failed(String),
}

/// An ordinary Job that removes itself, and is not made again while its spec has this digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct MadeJob {
    pub id: ObjectId,
    pub digest: Digest,
    pub failure: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub target: Target,
    pub wave: Wave,
    /// `None` until an apply is known to have succeeded.
    pub uid: Option<String>,
    /// It may have been there before it was listed, and no apply is known to have succeeded. So it is still a takeover,
    /// even if it bears this service's mark from before a detach.
    #[serde(default)]
    pub unclaimed: bool,
}

/// The service's own namespace. A removal has no bundle to learn it from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Home {
    pub name: String,
    pub uid: Option<String>,
    pub delete: bool,
}

impl Inventory {
    /// Forgets every object.
    pub fn detach(&mut self) {
        self.shelters.extend(self.entries.drain(..).map(|entry| entry.target.id.namespace));
        *self = Self { revision: self.revision, shelters: std::mem::take(&mut self.shelters), ..Self::default() };
    }

    /// Lists an object that is about to be created.
    pub fn enlist(&mut self, Planned { target, wave, .. }: &Planned) {
        match self.entries.iter_mut().find(|entry| entry.target.id == target.id) {
            Some(entry) => entry.uid = None,
            None => self.entries.push(Entry { target: target.clone(), wave: *wave, uid: None, unclaimed: true }),
        }
    }

    pub fn set_uids(&mut self, mut uids: HashMap<ObjectId, Option<String>>) {
        for entry in &mut self.entries {
            if let Some(uid) = uids.remove(&entry.target.id) {
                entry.unclaimed &= uid.is_none();
                entry.uid = uid;
            }
        }
    }

    pub fn uses_namespace(&self, name: &str) -> bool {
        let mut ids = self.entries.iter().map(|entry| &entry.target.id);
        self.home.as_ref().is_some_and(|home| home.name == name)
            || ids.any(|id| id.namespace == name || (id.is_namespace() && id.name == name))
    }

    /// The inventories of every service of every handle on this API server, each with its ConfigMap.
    pub async fn all(api: &Api) -> Result<Vec<(Target, Inventory)>, Error> {
        let list = api.read(&format!("/api/v1/configmaps?labelSelector={LABEL}")).await?;
        let read = |record: &Value| {
            let (namespace, name) = (record.text("/metadata/namespace"), record.text("/metadata/name"));
            Ok((Target::built_in("", "ConfigMap", namespace, name), Self::unpack(record)?))
        };
        list.list("/items").iter().map(read).collect()
    }

    fn pack(&self) -> Result<String, Error> {
        let packed = codec::encode(self).ok().and_then(|bytes| zstd::bulk::compress(&bytes, 0).ok());
        Ok(BASE64.encode(&packed.ok_or_else(|| Error::Invalid("cannot encode the inventory".into()))?))
    }

    fn unpack(record: &Value) -> Result<Self, Error> {
        let unreadable = |cause: String| {
            let (namespace, name) = (record.text("/metadata/namespace"), record.text("/metadata/name"));
            Error::Invalid(format!("cannot read the inventory in ConfigMap {namespace}/{name}: {cause}"))
        };
        let packed = BASE64.decode(record.text("/binaryData/inventory").as_bytes()).ok();
        let bytes = packed.and_then(|packed| zstd::bulk::decompress(&packed, MAX_UNPACKED).ok());
        let bytes = bytes.ok_or_else(|| unreadable("it is damaged; delete it to start a new one".into()))?;
        codec::decode(&bytes).map_err(|error| unreadable(error.to_string()))
    }
}

/// An inventory, and the version of it that the cluster has.
pub(super) struct Ledger {
    pub inventory: Inventory,
    owner: Owner,
    stored: Inventory,
    resource_version: String,
    /// Other people's, such as a brake.
    annotations: Value,
}

impl Ledger {
    pub async fn load(api: &Api, owner: &Owner) -> Result<Self, Error> {
        let record = api.get(&owner.inventory()).await?;
        let stored = record.as_ref().map(Inventory::unpack).transpose()?.unwrap_or_default();
        let record = record.unwrap_or_default();
        let resource_version = record.text("/metadata/resourceVersion").into();
        let annotations = record["metadata"]["annotations"].clone();
        Ok(Self { inventory: stored.clone(), owner: owner.clone(), stored, resource_version, annotations })
    }

    /// As it was when the inventory was loaded.
    pub fn brake(&self) -> Option<&str> {
        self.annotations[SUSPEND].as_str()
    }

    pub fn is_stored(&self) -> bool {
        !self.resource_version.is_empty()
    }

    /// Fails if another writer came between.
    pub async fn save(&mut self, api: &Api) -> Result<(), Error> {
        if self.inventory == self.stored {
            return Ok(());
        }
        let target = self.owner.inventory();
        let record = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": target.id.name,
                "resourceVersion": self.resource_version,
                "labels": {LABEL: "true"},
                "annotations": self.annotations,
            },
            "data": {"cluster": self.owner.cluster, "service": self.owner.service},
            "binaryData": {"inventory": self.inventory.pack()?},
        });
        let written = api.store(&target, &record).await;
        let written = written.map_err(|error| Error::Unsaved(target.id.to_string(), error))?;
        self.resource_version = written.text("/metadata/resourceVersion").into();
        self.stored = self.inventory.clone();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apply::directives;

    #[test]
    fn twenty_thousand_objects_fit_in_a_config_map() {
        let mut random = fastrand::Rng::with_seed(1);
        let entry = |index| {
            let target = Target::built_in("apps", "Deployment", "shop", &format!("storefront-worker-{index}"));
            let wave = directives::role(&target.id, &Value::Null, &mut Vec::new()).unwrap().unwrap().0;
            Entry { target, wave, uid: Some(format!("{:032x}", random.u128(..))), unclaimed: false }
        };
        let inventory = Inventory { entries: (0..20_000).map(entry).collect(), ..Inventory::default() };
        let packed = inventory.pack().unwrap();
        assert!(packed.len() / 4 * 3 < 1 << 20, "{}", packed.len());
        assert!(Inventory::unpack(&json!({"binaryData": {"inventory": packed}})).unwrap() == inventory);
        assert!(Inventory::unpack(&json!({})).is_err());
    }
}
