//! Real harm to the live system, which the checker must then find.

use std::collections::BTreeMap;
use std::fs;

use tender_bus::{Bus, Stream};
use tender_proto::ids::ResourceKey;
use tender_proto::kinds::Kind;
use tender_proto::subjects;
use tender_tests::{background, eventually, eventually_eq};

use super::checker::{Rule, check};
use super::clusters::{NAMESPACE, Object};
use super::evidence::Evidence;
use super::history::Fact;
use super::site::{HANDLES, Site};
use super::workload::{note_names, runs};

pub fn assert_caught(site: &mut Site, first_objects: &BTreeMap<String, Object>) {
    site.clusters.kubernetes.kubectl(&["delete", "configmap", "-n", NAMESPACE, "canary-open-keep"]);
    let (api, ungated) = (site.patient_api(), runs::stack("ungated", HANDLES[0], false, site));
    eventually("an apply", || api.apply(std::slice::from_ref(&ungated)));
    erase_a_note(site);

    // The worker puts the ConfigMap back, so the clusters end as they should. Whether the note's loss also counts
    // against the audit trail is for `tender audit verify` to say.
    eventually_eq(Ok::<_, String>(vec![Rule::NoWriteLost, Rule::NoneUnapproved, Rule::NothingWronglyDeleted]), || {
        let broken = check(&Evidence::gather(site, first_objects)?).into_keys();
        Ok(broken.filter(|rule| *rule != Rule::AuditUnbroken).collect())
    });
}

/// The APIs keep a copy of what they have read, so they are restarted.
fn erase_a_note(site: &mut Site) {
    let noted = site.history.read().into_iter().find_map(|entry| match entry.fact {
        Fact::Noted(number) => Some(note_names(number)),
        _ => None,
    });
    let subject = subjects::resource(&ResourceKey::new(Kind::ConfigMap, "default", &noted.unwrap()[0]));
    let (link, credentials) = (site.nats.link(), fs::read_to_string(site.path("control.creds")).unwrap());
    background().block_on(async {
        let bus = Bus::connect(&link.urls(), &credentials, "planter", None).await.unwrap();
        let entry = bus.last(Stream::Resources, &subject).await.unwrap().unwrap();
        bus.remove(Stream::Resources, entry.sequence).await.unwrap();
    });
    site.running("api").into_iter().for_each(|index| site.replicas[index].process.restart());
}
