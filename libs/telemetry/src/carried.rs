//! Spans that reach the collector through a gateway, since workers and runners may have no other route.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
    time::SystemTime,
};

use opentelemetry::{
    InstrumentationScope, KeyValue,
    trace::{SpanKind, Status},
};
use opentelemetry_sdk::trace::{SpanData, SpanProcessor};
use tender_proto::telemetry::{MAX_SPANS, SpanRecord};

use crate::{
    Service,
    sink::{SINK, Sink},
    span::{SERVICE, context_of, header},
};

const MAX_WAITING: usize = 8 * MAX_SPANS;
const MAX_ATTRIBUTES: usize = 16;
const MAX_TEXT: usize = 512;
const CLUSTER: &str = "tender.cluster";

#[derive(Debug, Default)]
pub(crate) struct Waiting(Mutex<VecDeque<SpanRecord>>);

impl Waiting {
    /// The oldest go first: children end before their parents, which matter more.
    pub fn add(&self, span: SpanData) {
        let mut spans = self.spans();
        if spans.len() == MAX_WAITING {
            spans.pop_front();
        }
        spans.extend(record(span));
    }

    fn spans(&self) -> MutexGuard<'_, VecDeque<SpanRecord>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// As many of a worker's ended spans as fit one call.
pub fn take_spans() -> Vec<SpanRecord> {
    let Some(Sink::Gateway(waiting)) = SINK.get() else { return Vec::new() };
    let mut spans = waiting.spans();
    let count = spans.len().min(MAX_SPANS);
    spans.drain(..count).collect()
}

/// Exports what a caller has sent, as that service's and that cluster's whatever it says itself.
pub fn relay(service: Service, cluster: &str, spans: Vec<SpanRecord>) {
    if let Some(Sink::Collector(batches)) = SINK.get() {
        let sampled = spans.into_iter().take(MAX_SPANS).filter(|span| span.trace.is_sampled());
        sampled.for_each(|span| batches.on_end(data(service, cluster, span)));
    }
}

fn record(span: SpanData) -> Option<SpanRecord> {
    let trace_id = span.span_context.trace_id();
    Some(SpanRecord {
        trace: header(trace_id, span.span_context.span_id(), true)?,
        parent: header(trace_id, span.parent_span_id, true)?,
        name: span.name.into(),
        consumes: span.span_kind == SpanKind::Consumer,
        start: span.start_time.try_into().ok()?,
        end: span.end_time.try_into().ok()?,
        attributes: span.attributes.into_iter().map(|it| (it.key.into(), it.value.to_string())).collect(),
        failed: matches!(span.status, Status::Error { .. }),
    })
}

fn data(service: Service, cluster: &str, span: SpanRecord) -> SpanData {
    let cut = |text: &str| text[..text.floor_char_boundary(MAX_TEXT)].to_owned();
    let said = span.attributes.iter().filter(|(key, _)| ![SERVICE, CLUSTER].contains(&key.as_str()));
    let said = said.take(MAX_ATTRIBUTES).map(|(key, value)| KeyValue::new(cut(key), cut(value)));
    let known = [KeyValue::new(SERVICE, service.name()), KeyValue::new(CLUSTER, cluster.to_owned())];
    SpanData {
        span_context: context_of(&span.trace),
        parent_span_id: context_of(&span.parent).span_id(),
        parent_span_is_remote: span.consumes,
        span_kind: if span.consumes { SpanKind::Consumer } else { SpanKind::Internal },
        name: cut(&span.name).into(),
        start_time: SystemTime::from(span.start),
        end_time: SystemTime::from(span.end.max(span.start)),
        attributes: said.chain(known).collect(),
        dropped_attributes_count: 0,
        events: Default::default(),
        links: Default::default(),
        status: if span.failed { Status::error("") } else { Status::Unset },
        instrumentation_scope: InstrumentationScope::builder("tender").build(),
    }
}

#[cfg(test)]
mod tests {
    use tender_proto::trace::Trace;

    use super::*;

    #[test]
    fn a_cluster_can_neither_pass_for_another_nor_send_a_span_of_any_size() {
        let mut span = SpanRecord::begin(&Trace::start(), "é".repeat(MAX_TEXT));
        span.attributes.extend((0..100).map(|number| (format!("z{number}"), "x".repeat(5000))));
        span.attributes.extend([(SERVICE.into(), "tender-api".into()), (CLUSTER.into(), "prod".into())]);
        let relayed = record(data(Service::Worker, "edge", span.clone())).unwrap();
        assert_eq!((&*relayed.attributes[SERVICE], &*relayed.attributes[CLUSTER]), ("tender-worker", "edge"));
        assert_eq!(relayed.attributes.len(), MAX_ATTRIBUTES + 2);
        assert!(relayed.attributes.values().chain([&relayed.name]).all(|text| text.len() <= MAX_TEXT));
        assert_eq!((relayed.trace, relayed.parent), (span.trace, span.parent));
    }
}
