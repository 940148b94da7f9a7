//! Carries this worker's spans and the times of its passes to the gateway, since nothing can dial in to ask for them.

use std::{
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tender_bus::{GatewayClient, explain};
use tender_proto::telemetry::{MAX_SPANS, PassTime, SendTelemetry};
use tender_telemetry::metrics::WORKER_APPLY_TIME;

use crate::pace::jittered;

const PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(crate) struct Courier(Mutex<Vec<PassTime>>);

impl Courier {
    pub fn note_pass(&self, succeeded: bool, took: Duration) {
        WORKER_APPLY_TIME.observe_outcome(succeeded, took);
        let mut passes = self.passes();
        if passes.len() < MAX_SPANS && tender_telemetry::is_installed() {
            passes.push(PassTime { took, succeeded });
        }
    }

    pub async fn deliver(&self, gateway: &GatewayClient) -> Infallible {
        WORKER_APPLY_TIME.declare_outcomes();
        loop {
            tokio::time::sleep(jittered(PERIOD)).await;
            self.send_all(gateway).await;
        }
    }

    /// Nothing is sent twice, so what one call loses stays lost.
    pub async fn send_all(&self, gateway: &GatewayClient) {
        loop {
            let call = SendTelemetry { spans: tender_telemetry::take_spans(), passes: self.passes().split_off(0) };
            if call.spans.is_empty() && call.passes.is_empty() {
                return;
            }
            if let Err(error) = gateway.call(&call, None).await {
                return tracing::debug!("telemetry: {}", explain(&error));
            }
        }
    }

    fn passes(&self) -> MutexGuard<'_, Vec<PassTime>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
