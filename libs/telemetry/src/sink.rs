//! Where this process's spans go when they end. Nothing here waits: a span that finds no room is dropped.

use std::{sync::OnceLock, time::Duration};

use opentelemetry::Context;
use opentelemetry_sdk::{
    error::OTelSdkResult,
    trace::{BatchSpanProcessor, Span, SpanData, SpanProcessor},
};

use crate::{carried::Waiting, span::DISCARDED};

/// A collector that is away delays an exit by this much.
const TIME_TO_FLUSH: Duration = Duration::from_secs(1);

pub(crate) static SINK: OnceLock<Sink> = OnceLock::new();

#[derive(Debug)]
pub(crate) enum Sink {
    Collector(BatchSpanProcessor),
    Gateway(Waiting),
}

impl Sink {
    pub fn install(self) -> &'static Sink {
        SINK.get_or_init(|| self)
    }
}

/// Whether this process has a collector.
pub fn exports() -> bool {
    matches!(SINK.get(), Some(Sink::Collector(_)))
}

/// Gives the collector the last spans. It blocks, and needs the runtime to be up.
pub fn flush() {
    if let Some(Sink::Collector(batches)) = SINK.get() {
        let _ = batches.shutdown_with_timeout(TIME_TO_FLUSH);
    }
}

impl SpanProcessor for &'static Sink {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if !span.span_context.is_sampled() || span.attributes.iter().any(|it| it.key.as_str() == DISCARDED) {
            return;
        }
        match self {
            Sink::Collector(batches) => batches.on_end(span),
            Sink::Gateway(waiting) => waiting.add(span),
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}
