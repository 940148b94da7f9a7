//! One piece of work in a trace. Without an exporter it only gives log lines their trace's id.

use std::borrow::Cow;

use opentelemetry::{
    Context, KeyValue, SpanId, TraceFlags, TraceId, Value,
    trace::{SpanContext, Status, TraceContextExt},
};
use tender_proto::trace::Trace;
use tracing::{Instrument, field::display};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Of the `tracing` spans that are exported, and kept out of the log.
pub(crate) const TARGET: &str = "otel";
/// An attribute that becomes the resource's `service.name`, since one process may be several services.
pub(crate) const SERVICE: &str = "tender.service_name";
pub(crate) const DISCARDED: &str = "tender.discarded";

#[derive(Clone, Copy, Debug)]
pub enum Service {
    Api,
    Scheduler,
    Expander,
    Gateway,
    Worker,
    Harness,
}

impl Service {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Service::Api => "tender-api",
            Service::Scheduler => "tender-scheduler",
            Service::Expander => "tender-expander",
            Service::Gateway => "tender-gateway",
            Service::Worker => "tender-worker",
            Service::Harness => "tender-harness",
        }
    }
}

/// It ends when it is dropped.
pub struct Span {
    exported: tracing::Span,
    trace: Trace,
}

impl Span {
    /// With no parent, it starts a trace.
    pub fn start(service: Service, name: impl Into<Cow<'static, str>>, parent: Option<&Trace>) -> Self {
        Self::new(service, "internal", name.into(), parent)
    }

    /// For answering a request.
    pub fn serve(service: Service, name: impl Into<Cow<'static, str>>, parent: Option<&Trace>) -> Self {
        Self::new(service, "server", name.into(), parent)
    }

    /// For putting a message on the bus. `family` is the part of its subject that never varies.
    pub fn send(service: Service, family: &'static str, parent: Option<&Trace>) -> Self {
        Self::new(service, "producer", format!("send {family}").into(), parent).messaging("send", family)
    }

    /// For dealing with a message from the bus.
    pub fn process(service: Service, family: &'static str, parent: &Trace) -> Self {
        Self::new(service, "consumer", format!("process {family}").into(), Some(parent)).messaging("process", family)
    }

    /// A part of the span that the caller [runs](Span::run) in. Outside one that is exported, it is nothing.
    pub fn part(service: Service, name: impl FnOnce() -> String) -> Self {
        match Context::map_current(trace_of).filter(Trace::is_sampled) {
            Some(parent) => Self::start(service, name(), Some(&parent)),
            None => Self::unrecorded(Trace::start().unsampled()),
        }
    }

    /// It only passes the trace on.
    pub fn unrecorded(trace: Trace) -> Self {
        Self { exported: tracing::Span::none(), trace }
    }

    fn new(service: Service, kind: &str, name: Cow<'static, str>, parent: Option<&Trace>) -> Self {
        let exported = tracing::info_span!(target: TARGET, parent: None, "", otel.name = &*name, otel.kind = kind);
        let above = parent.map(|parent| Context::new().with_remote_span_context(context_of(parent)));
        // This fails only if nothing is exported.
        let _ = exported.set_parent(above.unwrap_or_default());
        let trace = trace_of(&exported.context()).or_else(|| parent.cloned()).unwrap_or_else(Trace::start);
        Self { exported, trace }.with(SERVICE, service.name())
    }

    fn messaging(self, operation: &'static str, family: &'static str) -> Self {
        self.with("messaging.system", "nats")
            .with("messaging.operation.name", operation)
            .with("messaging.operation.type", operation)
            .with("messaging.destination.template", family)
    }

    /// The message's subject, which is made only if the span is exported.
    pub fn on(self, subject: impl FnOnce() -> String) -> Self {
        self.with_text("messaging.destination.name", subject)
    }

    pub fn with(self, key: &'static str, value: impl Into<Value>) -> Self {
        self.set(key, value);
        self
    }

    pub fn with_text(self, key: &'static str, text: impl FnOnce() -> String) -> Self {
        if self.exported.is_disabled() { self } else { self.with(key, text()) }
    }

    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        self.exported.set_attribute(key, value);
    }

    /// For a span that starts a trace because of another.
    pub fn caused_by(self, cause: &Trace) -> Self {
        self.exported.add_link(context_of(cause));
        // Viewers follow a link only from this side, but can search for an attribute.
        self.with("tender.cause", cause.id().to_owned())
    }

    pub fn fail(&self) {
        self.exported.set_status(Status::error(""));
    }

    /// For work that turns out to have been nothing. It must have no children.
    pub fn discard(self) {
        self.set(DISCARDED, true);
    }

    /// What to pass on to whatever this causes.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    pub async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let (trace_id, span_id) = (display(self.trace.id()), display(self.trace.span_id()));
        // At the highest level, so that every line that is logged has the ids.
        let logged = tracing::error_span!("trace", trace_id, span_id);
        work.instrument(logged).instrument(self.exported.clone()).await
    }

    /// Runs the work, and fails if that does.
    pub async fn attempt<T, E>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        self.run(work).await.inspect_err(|_| self.fail())
    }
}

/// Links the span that the caller runs in to another trace, which it acts on.
pub fn link_to(other: &Trace) {
    Context::map_current(|current| {
        if trace_of(current).is_some_and(|own| own.id() != other.id()) {
            current.span().add_link(context_of(other), Vec::<KeyValue>::new());
        }
    });
}

pub(crate) fn context_of(trace: &Trace) -> SpanContext {
    let trace_id = TraceId::from_hex(trace.id()).unwrap_or(TraceId::INVALID);
    let span_id = SpanId::from_hex(trace.span_id()).unwrap_or(SpanId::INVALID);
    SpanContext::new(
        trace_id,
        span_id,
        TraceFlags::default().with_sampled(trace.is_sampled()),
        true,
        Default::default(),
    )
}

fn trace_of(context: &Context) -> Option<Trace> {
    let span = context.span();
    let own = Some(span.span_context()).filter(|own| own.is_valid())?;
    header(own.trace_id(), own.span_id(), own.is_sampled())
}

pub(crate) fn header(trace: TraceId, span: SpanId, sampled: bool) -> Option<Trace> {
    Trace::parse(&format!("00-{trace:032x}-{span:016x}-0{}", u8::from(sampled)))
}
