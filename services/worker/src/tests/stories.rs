//! Hooks, drift, brakes and observing. No controller runs here, so the tests end Jobs themselves.

use http::Method;
use serde_json::Value;
use tender_proto::{
    rpc::Ask,
    task::ServiceState::{Differs, Failed, Healthy, Matches, Progressing, Removed, Suspended},
};
use tokio::task::JoinHandle;

use super::*;
use crate::kubernetes::{Fields, Target, record_name};

const SUSPEND: &str = "fleet.tender.dev/suspend";
const PATIENCE: Duration = Duration::from_mins(1);

struct Story {
    gateway: Gateway,
    api: Api,
    namespace: &'static str,
    worker: Option<(JoinHandle<anyhow::Result<()>>, CancellationToken)>,
    /// The worker's.
    kubeconfig: PathBuf,
    cluster: Arc<Kubernetes>,
}

impl Story {
    async fn start(namespace: &'static str) -> Option<Self> {
        if !tools::require(&[Kubernetes::TOOLS, &["nats-server"]].concat()) {
            return None;
        }
        let (cluster, gateway) = (Kubernetes::shared(), Gateway::start(namespace).await);
        let api = Api::new(&KubernetesAccess::Kubeconfig(cluster.kubeconfig())).await.unwrap();
        Some(Self { gateway, api, namespace, worker: None, kubeconfig: cluster.kubeconfig(), cluster })
    }

    /// Starts a worker, after stopping any earlier one.
    async fn restart(&mut self) {
        if let Some((worker, stop)) = self.worker.take() {
            stop.cancel();
            worker.await.unwrap().unwrap();
        }
        let options = options(&self.gateway.url, &self.gateway.credentials, Some(self.kubeconfig.clone()));
        let (options, stop) = (Options { namespace: self.worker_namespace(), ..options }, CancellationToken::new());
        self.worker = Some((tokio::spawn(run(options, stop.clone())), stop));
    }

    fn worker_namespace(&self) -> String {
        format!("{}-worker", self.namespace)
    }

    fn publish(&mut self, counter: u64, objects: &[Value]) {
        self.gateway.bundle.objects = objects.into();
        self.gateway.tasks = vec![self.gateway.task(counter)];
    }

    fn order(&mut self, counter: u64, action: Action) {
        self.gateway.tasks = vec![Task { action, ..task("dns", counter) }];
    }

    /// The next report on the newest task with this state, and this text in its message.
    async fn report(&mut self, state: ServiceState, text: &str) -> Report {
        let (revision, mut last) = (self.gateway.tasks[0].revision, None);
        let wanted = self.gateway.serve_until(|gateway| {
            let report = gateway.report.take()?;
            last = Some(report.clone());
            let says = report.message.as_deref().unwrap_or_default().contains(text);
            (report.revision == revision && report.state == state && says).then_some(report)
        });
        let report = tokio::time::timeout(PATIENCE, wanted).await;
        report.unwrap_or_else(|_| panic!("no {state:?} report with {text:?}; the last was {last:#?}"))
    }

    fn map(&self, name: &str) -> Target {
        Target::built_in("", "ConfigMap", self.namespace, name)
    }

    fn job(&self, name: &str) -> Target {
        Target::built_in("batch", "Job", self.namespace, name)
    }

    fn inventory(&self) -> Target {
        Target::built_in("", "ConfigMap", &self.worker_namespace(), &record_name(&["edge", "dns"]))
    }

    async fn get(&self, target: Target) -> Value {
        self.api.get(&target).await.unwrap().unwrap_or_default()
    }

    /// The gateway answers nothing meanwhile.
    async fn until(&self, target: Target, done: impl Fn(&Value) -> bool) {
        let wait = async {
            while !done(&self.get(target.clone()).await) {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("{} did not change", target.id));
    }

    async fn patch(&self, target: Target, patch: Value) {
        let path = format!("{}?fieldManager=kubectl-patch", target.path());
        self.api.write(Method::PATCH, &path, "application/merge-patch+json", &patch).await.unwrap();
    }

    async fn annotate(&self, target: Target, reason: Option<&str>) {
        self.patch(target, json!({"metadata": {"annotations": {SUSPEND: reason}}})).await;
    }

    async fn delete(&self, target: Target) {
        self.api.delete(&target, self.get(target.clone()).await.uid()).await.unwrap();
    }

    async fn end_job(&self, name: &str, succeeded: bool) {
        let time = "2026-01-01T00:00:00Z";
        let kinds = if succeeded { ["SuccessCriteriaMet", "Complete"] } else { ["FailureTarget", "Failed"] };
        let conditions = kinds.map(|kind| json!({"type": kind, "status": "True", "message": "it ended"}));
        let status = json!({"conditions": conditions, "startTime": time, "completionTime": succeeded.then_some(time)});
        let path = format!("{}/status", self.job(name).path());
        self.api.write(Method::PATCH, &path, "application/merge-patch+json", &json!({"status": status})).await.unwrap();
    }
}

fn map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": value}})
}

fn job(name: &str, annotations: Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "annotations": annotations}, "spec": spec})
}

fn chart(value: &str) -> [Value; 7] {
    let policy = "helm.sh/hook-delete-policy";
    [
        map("settings", value),
        job("work", json!({})),
        job("a-second", json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "5", policy: "hook-succeeded"})),
        job("b-first", json!({"helm.sh/hook": "pre-install,pre-upgrade"})),
        job("migrate", json!({"helm.sh/hook": "pre-upgrade", policy: "hook-failed"})),
        job("after", json!({"helm.sh/hook": "post-install"})),
        job("alarm", json!({"deployment.plural.sh/sync-hook": "sync-fail"})),
    ]
}

#[tokio::test]
async fn each_hook_runs_once_in_its_phase() {
    let Some(mut story) = Story::start("hooks").await else { return };
    story.restart().await;
    story.publish(1, &chart("1"));
    story.report(Progressing, "b-first").await;
    let first = story.get(story.job("b-first")).await;
    assert!(first["spec"]["ttlSecondsAfterFinished"].is_null() && story.get(story.job("a-second")).await.is_null());
    story.restart().await;
    story.end_job("b-first", true).await;
    story.report(Progressing, "a-second").await;
    assert!(story.get(story.map("settings")).await.is_null());
    story.end_job("a-second", true).await;

    story.report(Progressing, "hooks/work").await;
    assert!(story.get(story.job("after")).await.is_null());
    let work = story.get(story.job("work")).await;
    assert_eq!(work["metadata"]["labels"]["fleet.tender.dev/managed"], "true");
    assert!(!work["spec"]["template"].to_string().contains("tender"));
    story.end_job("work", true).await;
    story.report(Progressing, "after: post-sync").await;
    story.end_job("after", true).await;
    assert_eq!(story.report(Healthy, "").await.applied.unwrap().source, "commit 1");

    // As their TTL would.
    story.delete(story.job("work")).await;
    story.delete(story.job("after")).await;
    story.restart().await;
    story.report(Healthy, "").await;
    for name in ["work", "after", "a-second", "migrate", "alarm"] {
        assert!(story.get(story.job(name)).await.is_null(), "{name}");
    }
    let kept = story.get(story.job("b-first")).await;
    assert!(kept.uid() == first.uid() && kept["spec"]["ttlSecondsAfterFinished"] == 0);

    story.publish(2, &chart("2"));
    story.report(Progressing, "b-first: pre-sync hook: has not").await;
    assert_ne!(story.get(story.job("b-first")).await.uid(), first.uid());
    story.end_job("b-first", true).await;
    story.report(Progressing, "migrate").await;
    story.end_job("migrate", false).await;
    assert_eq!(story.report(Failed, "pre-sync hook failed").await.applied.unwrap().source, "commit 1");
    assert_eq!(story.get(story.map("settings")).await["data"]["a"], "1");
    assert!(story.get(story.job("migrate")).await.is_null());

    story.publish(3, &[map("Not a name", "3"), chart("3")[6].clone()]);
    story.report(Failed, "Not a name").await;
    assert!(!story.get(story.job("alarm")).await.is_null());
    story.order(4, Action::Remove);
    story.report(Removed, "").await;
    assert!(story.get(story.job("alarm")).await.is_null() && story.get(story.job("b-first")).await.is_null());
}

#[tokio::test]
async fn a_takeover_from_helm_is_an_upgrade_and_replaces_only_old_hooks() {
    let Some(mut story) = Story::start("helmed").await else { return };
    story.restart().await;
    story.api.create_namespace(&json!({"name": "helmed"})).await.unwrap();
    let mut installed = map("settings", "1");
    installed["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "dns"});
    story.api.create(&story.map("settings"), &installed).await.unwrap();
    story.api.create(&story.job("b-first"), &chart("1")[3]).await.unwrap();
    let stranger = story.api.create(&story.job("migrate"), &job("migrate", json!({}))).await.unwrap();
    story.publish(1, &chart("1"));
    story.report(Progressing, "b-first: pre-sync hook: has not").await;
    story.end_job("b-first", true).await;
    story.report(Failed, "migrate: pre-sync hook: an object that is no hook").await;
    assert_eq!(story.get(story.job("migrate")).await.uid(), stranger.uid());
}

#[tokio::test]
async fn drift_is_repaired_unless_a_brake_holds() {
    let Some(mut story) = Story::start("drift").await else { return };
    story.restart().await;
    let (x, fix) = (story.map("x"), json!({"data": {"a": "fix"}}));
    story.publish(1, &[map("x", "1")]);
    story.report(Healthy, "").await;
    story.patch(x.clone(), fix.clone()).await;
    story.until(x.clone(), |live| live["data"]["a"] == "1").await;
    story.patch(x.clone(), json!({"metadata": {"labels": null}})).await;
    story.until(x.clone(), |live| !live["metadata"]["labels"].is_null()).await;
    story.delete(x.clone()).await;
    story.until(x.clone(), |live| !live.is_null()).await;

    let namespaces = [Target::namespace("drift"), Target::namespace(&story.worker_namespace())];
    for holder in namespaces.into_iter().chain([story.inventory(), x.clone()]) {
        story.annotate(holder.clone(), Some("incident")).await;
        story.patch(x.clone(), fix.clone()).await;
        assert_eq!(story.report(Suspended, "incident").await.objects.len(), 1);
        assert_eq!(story.get(x.clone()).await["data"]["a"], "fix", "{}", holder.id);
        story.annotate(holder, None).await;
        story.report(Healthy, "").await;
        assert_eq!(story.get(x.clone()).await["data"]["a"], "1");
    }

    story.gateway.brakes = vec![Brake { cluster: None, target: None, reason: "freeze".into(), until: None }];
    story.report(Suspended, "freeze").await;
    story.publish(2, &[map("x", "2")]);
    story.restart().await;
    let report = story.report(Suspended, "freeze").await;
    assert_eq!((report.objects[0].state, report.applied.unwrap().revision.counter), (Healthy, 1));
    assert_eq!(story.get(x.clone()).await["data"]["a"], "1");
    story.gateway.brakes[0].until = Some(jiff::Timestamp::now() + Duration::from_secs(1));
    story.report(Healthy, "").await;

    // A held task needs no brake.
    story.order(3, Action::Remove);
    story.gateway.tasks[0].held = true;
    let report = story.report(Suspended, "next revision").await;
    assert_eq!((report.objects[0].state, report.applied.unwrap().revision.counter), (Healthy, 2));

    story.annotate(x.clone(), Some("evidence")).await;
    story.order(4, Action::Remove);
    story.report(Suspended, "evidence").await;
    story.annotate(story.inventory(), Some("later")).await;
    story.order(5, Action::Detach);
    story.report(Removed, "").await;
    assert_eq!(story.get(story.inventory()).await.annotation(SUSPEND), Some("later"));
    assert_eq!(story.get(x).await["data"]["a"], "2");
}

#[tokio::test]
async fn observing_and_lookups_write_nothing() {
    let Some(mut story) = Story::start("observed").await else { return };
    story.restart().await;
    story.api.create_namespace(&json!({"name": "observed"})).await.unwrap();
    let before = story.api.create(&story.map("x"), &map("x", "old")).await.unwrap();
    story.publish(1, &[map("x", "new"), chart("")[3].clone()]);
    story.gateway.tasks[0].observe = true;
    assert!(story.report(Differs, "").await.objects[0].diff.as_ref().unwrap().contains("new"));
    story.publish(2, &[map("x", "old")]);
    story.gateway.tasks[0].observe = true;
    story.report(Matches, "").await;
    story.order(3, Action::Detach);
    story.report(Removed, "").await;
    assert_eq!(story.get(story.map("x")).await, before);
    assert!(story.get(story.inventory()).await.is_null() && story.get(story.job("b-first")).await.is_null());

    let ask = async |path: String| story.gateway.bus.ask("edge", &Ask { path }).await.unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&ask(story.map("x").path()).await.body).unwrap(), before);
    assert_eq!(ask(story.map("y").path()).await.status, 404);
    assert_eq!(ask("/api/v1/configmaps?watch=1".into()).await.status, 403);

    story.publish(4, &[map("x", "old"), map("y", "1")]);
    story.report(Healthy, "").await;
    story.publish(5, &[map("x", "old")]);
    story.gateway.tasks[0].observe = true;
    story.report(Differs, "y: would be pruned").await;
    assert!(!story.get(story.map("y")).await.is_null());
}

#[tokio::test]
async fn a_worker_that_may_not_watch_polls_and_says_so() {
    let Some(mut story) = Story::start("confined").await else { return };
    let others = ["confined-a", "confined-b", "confined-c"];
    for namespace in ["confined", "confined-worker"].into_iter().chain(others) {
        story.api.create_namespace(&json!({"name": namespace})).await.unwrap();
        let grant =
            ["create", "rolebinding", "worker", "--clusterrole=cluster-admin", "--user=confined", "-n", namespace];
        story.cluster.kubectl(&grant);
    }
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&story.kubeconfig).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = "confined".into();
    let dir = temp_dir();
    story.kubeconfig = dir.path().join("kubeconfig");
    fs::write(&story.kubeconfig, kubeconfig.to_string()).unwrap();
    story.restart().await;

    story.publish(1, &[map("x", "1")]);
    while !story.report(Healthy, "").await.warnings.concat().contains("may not watch namespaces,") {}

    // In this many namespaces, ConfigMaps take a watch across the cluster.
    let elsewhere = |namespace: &str| {
        let mut object = map("x", "1");
        object["metadata"]["namespace"] = namespace.into();
        object
    };
    story.publish(2, &[&[map("x", "1")], others.map(elsewhere).as_slice()].concat());
    while !story.report(Healthy, "").await.warnings.concat().contains("may not watch configmaps") {}
    story.patch(story.map("x"), json!({"data": {"a": "drift"}})).await;
    story.until(story.map("x"), |live| live["data"]["a"] == "1").await;
}
