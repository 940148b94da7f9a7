//! Exporting spans over OTLP, as the standard `OTEL_*` variables say.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, bail};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, WithHttpConfig, WithTonicConfig, tonic_types::transport::ClientTlsConfig,
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{BatchSpanProcessor, SpanData, SpanExporter},
};
use tokio::sync::Mutex;

use crate::span::SERVICE;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variable for traces, or else the one for every signal.
fn exporter_setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

pub fn is_disabled() -> bool {
    variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
        || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value.eq_ignore_ascii_case("none"))
}

pub fn is_wanted() -> bool {
    match variable("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
        None => exporter_setting("ENDPOINT").is_some(),
    }
}

pub fn open() -> anyhow::Result<BatchSpanProcessor> {
    let builder = opentelemetry_otlp::SpanExporter::builder();
    let has_tls = exporter_setting("ENDPOINT").is_some_and(|url| url.starts_with("https:"));
    let exporter = match (exporter_setting("PROTOCOL").as_deref().unwrap_or("http/protobuf"), has_tls) {
        // By itself this exporter trusts no authority at all.
        ("grpc", true) => builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_enabled_roots()).build(),
        ("http/protobuf", false) => builder.with_http().with_http_client(plain_client()?).build(),
        ("grpc" | "http/protobuf", _) => builder.build(),
        (other, _) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL is {other:?}; set it to http/protobuf or grpc"),
    };
    // The exporter's own words would quote the endpoint, with any password in it.
    let mend = "check that OTEL_EXPORTER_OTLP_ENDPOINT is a URL, that any compression is gzip, and the system's roots";
    let exporter = exporter.ok().with_context(|| format!("cannot export traces; {mend}"))?;
    Ok(BatchSpanProcessor::builder(ByService(Mutex::new(exporter))).build())
}

/// The exporter's own client would refuse a system that has no certificate authorities.
fn plain_client() -> anyhow::Result<reqwest::blocking::Client> {
    let timeout = exporter_setting("TIMEOUT").and_then(|millis| millis.parse().ok()).map(Duration::from_millis);
    let timeout = timeout.unwrap_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT);
    let build = || reqwest::blocking::Client::builder().timeout(timeout).tls_certs_only([]).build();
    tokio::task::block_in_place(build).context("cannot make a client for the collector")
}

/// Gives each service's spans a resource of their own.
#[derive(Debug)]
struct ByService(Mutex<opentelemetry_otlp::SpanExporter>);

impl SpanExporter for ByService {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for mut span in batch {
            let service = span.attributes.extract_if(.., |it| it.key.as_str() == SERVICE).next();
            let is_relayed = span.span_context.is_remote();
            groups
                .entry((service.map(|it| it.value.to_string()).unwrap_or_default(), is_relayed))
                .or_default()
                .push(span);
        }
        let mut exporter = self.0.lock().await;
        for ((service, is_relayed), spans) in groups {
            exporter.set_resource(&resource(service, is_relayed));
            exporter.export(spans).await?;
        }
        Ok(())
    }
}

/// The environment describes this process, and not the workers and runners whose spans it passes on.
fn resource(service: String, is_relayed: bool) -> Resource {
    if is_relayed {
        return Resource::builder_empty().with_service_name(service).build();
    }
    let own = Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    if is_named { own.build() } else { own.with_service_name(service).build() }
}
