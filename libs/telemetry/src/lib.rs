//! Logs, traces and metrics.
//!
//! Only a [`Span`] is exported, and only with the attributes that it is given. Log lines and errors' texts never are,
//! since whoever reads traces has no role in Tender.

mod carried;
mod collector;
mod fan_out;
mod logs;
pub mod metrics;
mod sink;
mod span;

use anyhow::Context;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt, util::SubscriberInitExt};

use crate::sink::Sink;
pub use crate::{
    carried::{relay, take_spans},
    fan_out::{Branch, FanOut},
    logs::fatal,
    sink::{exports, flush},
    span::{Service, Span, link_to},
};

/// What the process is, as far as its spans go.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It makes no spans, whatever its environment says.
    Command,
    Server,
    /// Unless it has a collector of its own, its spans wait for [`take_spans`].
    Worker,
}

/// Call it once, within a Tokio runtime. Any but a command needs one with several threads.
pub fn install(role: Role) -> anyhow::Result<()> {
    let sink = match role {
        Role::Command => None,
        _ if collector::is_disabled() => None,
        _ if collector::is_wanted() => Some(Sink::Collector(collector::open()?)),
        Role::Server => None,
        Role::Worker => Some(Sink::Gateway(Default::default())),
    };
    let spans = sink.map(|sink| {
        let provider = SdkTracerProvider::builder().with_span_processor(sink.install()).build();
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("tender"));
        let layer = layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false);
        layer.with_filter(filter_fn(|it| it.target() == span::TARGET))
    });
    tracing_subscriber::registry().with(logs::layer()?).with(spans).try_init().context("cannot set up the log")
}

/// Whether this process is one that [`install`] has set up.
pub fn is_installed() -> bool {
    tracing::dispatcher::has_been_set()
}
