//! All that the checker reads.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde::Serialize;
use tender_proto::api::{List, RunObject, Summary};
use tender_proto::event::CloudEvent;
use tender_proto::run::Phase;

use super::clusters::{Object, Write};
use super::history::Entry;
use super::site::Site;

#[derive(Clone, Serialize)]
pub struct Evidence {
    pub history: Vec<Entry>,

    /// From the API server: its audit log, and its objects before the first fault and now.
    pub writes: Vec<Write>,
    pub first_objects: BTreeMap<String, Object>,
    pub objects: BTreeMap<String, Object>,

    /// From Tender's API.
    pub notes: BTreeSet<String>,
    pub runs: BTreeMap<String, Run>,
    pub services: BTreeMap<String, Summary>,
    pub events: Vec<Event>,
    /// Why `tender audit verify` failed.
    pub tampering: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    pub name: String,
    pub phase: Phase,
    pub approved: bool,
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Event {
    pub sequence: u64,
    /// The record that carried it, and its number there.
    pub origin: (String, u64),
    pub subject: String,
    /// Such as `run.approved`.
    pub kind: String,
    pub message: String,
}

impl Evidence {
    pub fn gather(site: &Site, first_objects: &BTreeMap<String, Object>) -> Result<Self, String> {
        let api = site.patient_api();
        let runs = api.get::<List<RunObject>>("runs")?.items.into_iter().map(|RunObject { status, .. }| {
            let approved = status.approved_by.is_some();
            (status.id.0, Run { name: status.name, phase: status.phase, approved, message: status.message })
        });
        let services = api.resources("globalservice")?.into_iter().map(|it| (it.metadata.name, it.status.state));
        Ok(Self {
            runs: runs.collect(),
            services: services.collect(),
            notes: api.resources("configmap")?.into_iter().map(|note| note.metadata.name).collect(),
            events: api.text(Method::GET, "events", None)?.lines().map(Event::read).collect(),
            tampering: site.command("audit verify").try_run("").err(),
            objects: site.clusters.server.objects()?,
            first_objects: first_objects.clone(),
            writes: site.clusters.writes(),
            history: site.history.read(),
        })
    }
}

impl Event {
    fn read(line: &str) -> Self {
        let event: CloudEvent = serde_json::from_str(line).expect(line);
        Self {
            sequence: event.sequence.parse().unwrap(),
            origin: event.origin().map(|(record, number)| (record.into(), number)).unwrap(),
            kind: event.event_type.trim_start_matches("dev.tender.").into(),
            subject: event.subject,
            message: event.data.message,
        }
    }
}
