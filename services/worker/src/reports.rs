//! The newest report on each service, sent when it changes and until the gateway has it.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tender_bus::{CallError, GatewayClient};
use tender_proto::{
    codec,
    rpc::SendReports,
    task::{Report, Task},
    trace::Trace,
};
use tokio::{sync::Notify, time::sleep};

use crate::{apply::Summary, pace::Backoff};

const MAX_OBJECTS: usize = 200;
const MAX_WARNINGS: usize = 20;
const MAX_MESSAGE: usize = 1024;
const MAX_DIFF: usize = 16 << 10;
/// For all of a report's diffs.
const MAX_DIFFS: usize = 256 << 10;
/// A batch is closed once it has this many bytes.
const BATCH_BYTES: usize = 512 << 10;
/// How long a report waits for others to share its call.
const GATHER: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

pub(crate) struct Outbox {
    worker: String,
    state: Mutex<State>,
    news: Notify,
    sending: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    newest: BTreeMap<String, Report>,
    unsent: BTreeMap<String, Option<Trace>>,
    epoch: Option<String>,
    clock: i64,
}

/// A report of bounded size.
pub(crate) fn report(task: &Task, summary: Summary, warnings: &[String]) -> Report {
    let Summary { state, message, mut objects } = summary;
    let mut said: Vec<_> = warnings.iter().take(MAX_WARNINGS).cloned().map(cut).collect();
    if warnings.len() > MAX_WARNINGS {
        said.push(format!("and {} more warnings", warnings.len() - MAX_WARNINGS));
    }
    objects.truncate(MAX_OBJECTS);
    let share = MAX_DIFF.min(MAX_DIFFS / objects.iter().filter(|object| object.diff.is_some()).count().max(1));
    for object in &mut objects {
        object.diff = object.diff.take().map(|diff| cut_to(diff, share));
        let names = [&mut object.api_version, &mut object.kind, &mut object.namespace, &mut object.name];
        for text in names.into_iter().chain(&mut object.message) {
            *text = cut(std::mem::take(text));
        }
    }
    let (cluster, service, revision) = (task.cluster.clone(), task.service.clone(), task.revision);
    Report {
        cluster,
        service,
        revision,
        worker: String::new(),
        observed: 0,
        applied: None,
        state,
        message: message.map(cut),
        warnings: said,
        objects,
    }
}

pub(crate) fn cut(text: String) -> String {
    cut_to(text, MAX_MESSAGE)
}

fn cut_to(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - '…'.len_utf8()));
        text.push('…');
    }
    text
}

impl Outbox {
    pub fn new(worker: &str) -> Self {
        Self { worker: worker.into(), state: Mutex::default(), news: Notify::new(), sending: Default::default() }
    }

    /// Whether the report says anything new.
    pub fn put(&self, mut report: Report, trace: Option<&Trace>) -> bool {
        report.worker.clone_from(&self.worker);
        let mut state = self.state();
        if let Some(last) = state.newest.get(&report.service) {
            report.observed = last.observed;
            if *last == report {
                return false;
            }
        }
        state.clock = jiff::Timestamp::now().as_microsecond().max(state.clock + 1);
        report.observed = state.clock;
        state.unsent.insert(report.service.clone(), trace.cloned());
        state.newest.insert(report.service.clone(), report);
        self.news.notify_one();
        true
    }

    pub fn forget(&self, service: &str) {
        self.state().newest.remove(service);
    }

    /// For when another worker speaks for the cluster.
    pub fn clear(&self) {
        self.state().newest.clear();
    }

    /// Sends everything again if the control plane may have lost it, and says whether that is so.
    pub fn note_epoch(&self, epoch: String) -> bool {
        let mut state = self.state();
        let is_new = state.epoch.as_ref() != Some(&epoch);
        if is_new {
            state.epoch = Some(epoch);
            let services: Vec<_> = state.newest.keys().cloned().collect();
            for service in services {
                state.unsent.entry(service).or_default();
            }
            self.news.notify_one();
        }
        is_new
    }

    pub async fn deliver(&self, gateway: &GatewayClient) {
        loop {
            self.news.notified().await;
            sleep(GATHER).await;
            self.send_all(gateway).await;
        }
    }

    /// Ends when the gateway has every report, those in a call under way too.
    pub async fn send_all(&self, gateway: &GatewayClient) {
        let _sending = self.sending.lock().await;
        let mut backoff = Backoff::up_to(LONGEST_RETRY);
        while let Some((batch, trace)) = self.next_batch() {
            match gateway.call(&batch, trace.as_ref()).await {
                Ok(()) => {}
                Err(CallError::Refused(refusal)) if !refusal.transient => {
                    tracing::warn!("the gateway refuses this worker's reports: {refusal}");
                }
                Err(_) => {
                    for report in batch.reports {
                        self.state().unsent.entry(report.service).or_insert_with(|| trace.clone());
                    }
                    sleep(backoff.pause()).await;
                }
            }
        }
    }

    /// A call has one trace, so only reports of one trace share it.
    fn next_batch(&self) -> Option<(SendReports, Option<Trace>)> {
        let State { newest, unsent, .. } = &mut *self.state();
        unsent.retain(|service, _| newest.contains_key(service));
        let trace = unsent.values().next()?.clone();
        let (mut reports, mut bytes) = (Vec::new(), 0);
        unsent.retain(|service, its_trace| {
            let fits = bytes < BATCH_BYTES && its_trace.as_ref().map(Trace::id) == trace.as_ref().map(Trace::id);
            if let Some(report) = newest.get(service).filter(|_| fits) {
                bytes += codec::encode(report).map_or(0, |encoded| encoded.len());
                reports.push(report.clone());
            }
            !fits
        });
        Some((SendReports { reports }, trace))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use tender_proto::task::ServiceState;

    use super::*;
    use crate::tasks::tests::task;

    fn saying(service: &str, message: &str) -> Report {
        let summary = Summary { state: ServiceState::Failed, message: Some(message.into()), objects: Vec::new() };
        report(&task(service, 1), summary, &[])
    }

    #[test]
    fn a_report_is_sent_when_it_changes_and_again_in_a_new_epoch() {
        let outbox = Outbox::new("worker");
        let sent = || outbox.next_batch().map_or(Vec::new(), |(batch, _)| batch.reports);
        outbox.note_epoch("a".into());
        assert!(outbox.put(saying("dns", "one"), None) && outbox.put(saying("web", "one"), None));
        let first = sent();
        assert_eq!(first.len(), 2);

        assert!(!outbox.put(saying("dns", "one"), None));
        outbox.note_epoch("a".into());
        assert_eq!(sent(), []);
        outbox.note_epoch("b".into());
        assert_eq!(sent(), first);

        outbox.put(saying("dns", "two"), None);
        assert!(sent()[0].observed > first[0].observed);
        outbox.note_epoch("c".into());
        outbox.clear();
        assert_eq!(sent(), []);
    }

    #[test]
    fn long_messages_are_cut_between_characters() {
        let message = saying("dns", &"é".repeat(MAX_MESSAGE)).message.unwrap();
        assert!(message.len() <= MAX_MESSAGE && message.ends_with("é…"));
    }
}
