//! Receives OTLP, over HTTP or gRPC, and keeps the spans.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use axum::{Router, body::Bytes, routing::post};
use data_encoding::HEXLOWER;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value::Value};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use prost::Message;
use tokio::sync::oneshot;
use tonic::transport::{Server, server::TcpIncoming};

use crate::chart_repo::serve;

/// Ids are in hexadecimal.
#[derive(Clone, Debug)]
pub struct Span {
    pub service: String,
    pub name: String,
    pub kind: &'static str,
    pub trace: String,
    pub id: String,
    /// Empty for a root.
    pub parent: String,
    /// The traces that it links to.
    pub links: Vec<String>,
    /// Its own, and its resource's.
    pub attributes: BTreeMap<String, String>,
    pub failed: bool,
}

/// It listens on loopback until it is dropped.
pub struct Collector {
    address: SocketAddr,
    spans: Spans,
    _stop_on_drop: oneshot::Sender<()>,
}

#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<Span>>>);

impl Collector {
    pub fn http() -> Self {
        Self::start(|listener, spans, stopped| {
            let take = async move |body: Bytes| spans.add(ExportTraceServiceRequest::decode(body).expect("OTLP"));
            serve(listener, Router::new().route("/v1/traces", post(take)), stopped);
        })
    }

    pub fn grpc() -> Self {
        Self::start(|listener, spans, stopped| {
            listener.set_nonblocking(true).unwrap();
            let served = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener).unwrap());
                let stopped = async { drop(stopped.await) };
                Server::builder().serve_with_incoming_shutdown(TraceServiceServer::new(spans), incoming, stopped).await
            });
            served.expect("serve gRPC");
        })
    }

    fn start(serve: impl FnOnce(TcpListener, Spans, oneshot::Receiver<()>) + Send + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let (address, spans, (stop, stopped)) = (listener.local_addr().unwrap(), Spans::default(), oneshot::channel());
        let shared = spans.clone();
        thread::spawn(move || serve(listener, shared, stopped));
        Self { address, spans, _stop_on_drop: stop }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn spans(&self) -> Vec<Span> {
        self.spans.0.lock().unwrap().clone()
    }
}

#[tonic::async_trait]
impl TraceService for Spans {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        self.add(request.into_inner());
        Ok(tonic::Response::new(ExportTraceServiceResponse::default()))
    }
}

impl Spans {
    fn add(&self, request: ExportTraceServiceRequest) {
        for group in request.resource_spans {
            let resource: BTreeMap<_, _> = group.resource.expect("a resource").attributes.iter().map(text).collect();
            let spans = group.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
                service: resource["service.name"].clone(),
                name: span.name.clone(),
                kind: span.kind().as_str_name(),
                trace: HEXLOWER.encode(&span.trace_id),
                id: HEXLOWER.encode(&span.span_id),
                parent: HEXLOWER.encode(&span.parent_span_id),
                links: span.links.iter().map(|link| HEXLOWER.encode(&link.trace_id)).collect(),
                attributes: span.attributes.iter().map(text).chain(resource.clone()).collect(),
                failed: span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error),
            });
            self.0.lock().unwrap().extend(spans);
        }
    }
}

fn text(attribute: &KeyValue) -> (String, String) {
    let value = match attribute.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => text.clone(),
        Some(Value::IntValue(number)) => number.to_string(),
        other => format!("{other:?}"),
    };
    (attribute.key.clone(), value)
}
