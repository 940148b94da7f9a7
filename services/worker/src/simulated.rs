//! A worker whose Kubernetes API is simulated, so that one process can be thousands of clusters in a benchmark.
//!
//! All that goes over NATS is the real worker's code. Every bundle applies at once, and is healthy.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, anyhow};
use futures::{StreamExt, stream::FuturesUnordered};
use serde_json::Value;
use tender_bus::GatewayClient;
use tender_health::Health;
use tender_proto::{
    ids,
    rpc::Hello,
    subjects::{self, Caller},
    task::{Applied, Bundle, ObjectReport, Report, ServiceState, Task},
};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    apply::Summary,
    bundles::Packed,
    courier::Courier,
    hello,
    link::Link,
    reports::{self, Outbox},
    tasks::{Assignment, Tasks},
};

pub struct Simulated {
    pub nats_url: String,
    pub credentials: String,
    pub cluster: String,
    pub heartbeat: Duration,
    /// What the API server would say of itself.
    pub hello: Hello,
    /// Cancelled once a gateway has taken the hello.
    pub greeted: CancellationToken,
}

impl Simulated {
    /// Calls `apply` once for each revision of each service. It ends on a task with no bundle, such as a removal.
    pub async fn run(self, apply: impl Fn(&Task, &Bundle)) -> anyhow::Result<()> {
        let Self { nats_url, credentials, cluster, heartbeat, hello, greeted } = self;
        let caller = Caller::Worker { cluster: cluster.clone() };
        let gateway = GatewayClient::connect(&nats_url, &credentials, caller).await?;
        let _lookups = gateway.bus().share(&subjects::ask(&cluster), "workers").await?;
        let (name, courier, never) = (ids::unique(), Courier::default(), Notify::new());
        let ((problem, problems), (tasks, known_tasks)) = (watch::channel(None), watch::channel(Tasks::default()));
        let outbox = Arc::new(Outbox::new(&name));
        let link = Link {
            gateway: gateway.clone(),
            cluster,
            worker: name,
            period: heartbeat,
            problems: vec![problems],
            tasks,
            brakes: watch::Sender::new(None),
            outbox: outbox.clone(),
            runs_waiting: Arc::default(),
            health: Health::default(),
        };
        let survey = || std::future::ready(Ok(hello.clone()));
        let passes = Passes { gateway: &gateway, outbox: &outbox, courier: &courier, apply };
        tokio::select! {
            ended = link.run() => ended,
            ended = passes.follow(known_tasks) => ended,
            () = hello::repeat(&gateway, survey, &never, problem, greeted) => Ok(()),
            () = outbox.deliver(&gateway) => Ok(()),
            never = courier.deliver(&gateway) => match never {},
        }
    }
}

struct Passes<'a, F> {
    gateway: &'a GatewayClient,
    outbox: &'a Outbox,
    courier: &'a Courier,
    apply: F,
}

impl<F: Fn(&Task, &Bundle)> Passes<'_, F> {
    async fn follow(&self, mut tasks: watch::Receiver<Tasks>) -> anyhow::Result<()> {
        let (mut begun, mut passes) = (BTreeMap::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                changed = tasks.changed() => {
                    changed?;
                    for assignment @ Assignment { task, .. } in tasks.borrow_and_update().open() {
                        if begun.get(&task.service) != Some(&task.revision) {
                            begun.insert(task.service.clone(), task.revision);
                            passes.push(self.pass(assignment.clone()));
                        }
                    }
                }
                Some(passed) = passes.next() => passed?,
            }
        }
    }

    async fn pass(&self, Assignment { task, trace }: Assignment) -> anyhow::Result<()> {
        let rendered = task.rendered.as_ref().with_context(|| format!("the task of {} has no bundle", task.service))?;
        let packed = Packed::fetch(self.gateway, &task.service, rendered, usize::MAX, trace.as_ref()).await;
        let bundle = packed.and_then(|packed| packed.unpack()).map_err(|reason| anyhow!(reason))?;
        (self.apply)(&task, &bundle);
        self.courier.note_pass(true, Duration::ZERO);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let objects = bundle.objects.iter().map(|object| ObjectReport {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: bundle.namespace.clone(),
            name: text(&object["metadata"]["name"]),
            state: ServiceState::Healthy,
            message: None,
            diff: None,
        });
        let summary = Summary { state: ServiceState::Healthy, message: None, objects: objects.collect() };
        let applied = Some(Applied { revision: task.revision, source: task.source.clone() });
        self.outbox.put(Report { applied, ..reports::report(&task, summary, &[]) }, trace.as_ref());
        Ok(())
    }
}
