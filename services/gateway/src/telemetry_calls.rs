//! Passing on what workers and runners measure.

use std::collections::BTreeMap;

use tender_bus::Stream;
use tender_proto::{
    codec,
    ids::Revision,
    rpc::Refusal,
    subjects,
    task::{Report, Task},
    telemetry::{FetchTraces, MAX_SPANS, SendSpans, SendTelemetry},
    trace::Trace,
};
use tender_telemetry::{Service, metrics::APPLY_TIME, relay};

use crate::{
    runner_calls::Runner,
    trouble,
    worker_calls::{Worker, cut},
};

impl Worker<'_> {
    pub async fn telemetry(&self, SendTelemetry { spans, passes }: SendTelemetry) -> Result<(), Refusal> {
        passes.iter().take(MAX_SPANS).for_each(|pass| APPLY_TIME.observe_outcome(pass.succeeded, pass.took));
        relay(Service::Worker, self.cluster, spans);
        Ok(())
    }

    pub async fn traces(&self, call: FetchTraces) -> Result<BTreeMap<String, (Revision, Trace)>, Refusal> {
        let mut traces = BTreeMap::new();
        for service in call.services.iter().take(MAX_SPANS).filter(|_| tender_telemetry::exports()) {
            let service = cut(service, 256);
            traces.extend(self.unreported_trace(&service).await.map_err(trouble)?.map(|trace| (service, trace)));
        }
        Ok(traces)
    }

    /// A worker that restarts must not add to the traces of changes that were done long ago.
    async fn unreported_trace(&self, service: &str) -> Result<Option<(Revision, Trace)>, tender_store::Error> {
        let bus = self.gateway.store.bus();
        let Some(entry) = bus.last(Stream::Tasks, &subjects::service_task(self.cluster, service)).await? else {
            return Ok(None);
        };
        let Task { revision, .. } = tender_store::decode(&entry.subject, &entry.payload)?;
        let report = bus.last(Stream::Reports, &subjects::report(self.cluster, service)).await?;
        let reported = report.and_then(|entry| codec::decode::<Report>(&entry.payload).ok()).map(|it| it.revision);
        Ok(entry.trace().filter(|_| reported != Some(revision)).map(|trace| (revision, trace)))
    }
}

impl Runner<'_> {
    pub async fn spans(&self, SendSpans { runner, mut spans }: SendSpans) -> Result<(), Refusal> {
        let run = self.admit(&runner).await?;
        spans.retain(|span| span.trace.id() == run.trace.id());
        for span in &mut spans {
            span.attributes
                .extend([("tender.run".into(), run.name()), ("tender.resource".into(), run.stack.to_string())]);
        }
        relay(Service::Harness, self.cluster, spans);
        Ok(())
    }
}
