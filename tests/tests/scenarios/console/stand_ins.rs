//! Many clusters, whose workers are stand-ins that speak to the gateway and apply nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use serde_json::json;
use tender_bus::GatewayClient;
use tender_proto::rpc::{FetchTasks, Heartbeat, Hello, SendReports};
use tender_proto::task::{Applied, ObjectReport, Report, ServiceState, Task};
use tender_tests::Installation;
use tokio::runtime::Runtime;

use crate::fixtures::bus::worker;

const AT_ONCE: usize = 16;

/// What goes wrong with a service on a cluster, or with no service, on the whole cluster.
pub type Fault = fn(cluster: &str, service: Option<&str>) -> Option<String>;

/// They stop when this is dropped.
pub struct StandIns {
    _runtime: Runtime,
}

struct StandIn {
    handle: String,
    gateway: GatewayClient,
    reported: BTreeMap<String, u64>,
}

impl StandIns {
    /// Each looks at its tasks, and then all rest for `pause`. The installation's `offline_after` must be long.
    pub fn start(tender: &Installation, handles: &[String], fault: Fault, pause: Duration) -> Self {
        let (runtime, http, token) = (Runtime::new().unwrap(), tender.http(), tender.token());
        let join = async |handle: &String| {
            let request = http.post(tender.api_url() + "/v1/cluster-credentials").bearer_auth(&token);
            let answer: BTreeMap<String, String> =
                request.json(&json!({"handle": handle})).send().await.unwrap().json().await.unwrap();
            let gateway =
                GatewayClient::connect(&tender.nats_url(), &answer["credentials"], worker(handle)).await.unwrap();
            let api_versions = vec!["v1".into(), "apps/v1".into()];
            let hello = Hello { version: "1.33.4".into(), distro: "EKS".into(), provider: None, api_versions };
            gateway.insist(&hello, None).await.unwrap();
            gateway.insist(&Heartbeat { worker: "stand-in".into(), problem: fault(handle, None) }, None).await.unwrap();
            StandIn { handle: handle.clone(), gateway, reported: BTreeMap::new() }
        };
        let mut all: Vec<_> = runtime.block_on(stream::iter(handles).map(join).buffered(AT_ONCE).collect());
        runtime.spawn(async move {
            loop {
                for some in all.chunks_mut(AT_ONCE) {
                    futures::future::join_all(some.iter_mut().map(|one| one.look(fault)).collect::<Vec<_>>()).await;
                }
                tokio::time::sleep(pause).await;
            }
        });
        Self { _runtime: runtime }
    }
}

impl StandIn {
    async fn look(&mut self, fault: Fault) {
        let mut tasks = self.gateway.insist(&FetchTasks {}, None).await.unwrap();
        tasks.retain(|task| {
            self.reported.insert(task.service.clone(), task.revision.counter) != Some(task.revision.counter)
        });
        let reports: Vec<_> =
            tasks.into_iter().map(|task| report(fault(&self.handle, Some(&task.service)), task)).collect();
        if !reports.is_empty() {
            self.gateway.insist(&SendReports { reports }, None).await.unwrap();
        }
    }
}

fn report(fault: Option<String>, Task { cluster, service, revision, source, .. }: Task) -> Report {
    let state = |message: &Option<_>| if message.is_some() { ServiceState::Failed } else { ServiceState::Healthy };
    let object = |(api_version, kind, message): (&str, &str, Option<String>)| ObjectReport {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: "apps".into(),
        name: service.clone(),
        state: state(&message),
        message,
        diff: None,
    };
    let objects = [("v1", "ConfigMap", None), ("v1", "Service", None), ("apps/v1", "Deployment", fault.clone())];
    Report {
        objects: objects.map(object).into(),
        cluster,
        service,
        revision,
        worker: "stand-in".into(),
        observed: 1,
        applied: Some(Applied { revision, source }),
        state: state(&fault),
        message: fault,
        warnings: Vec::new(),
    }
}
