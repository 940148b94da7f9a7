//! The applier and the lease against a real API server.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tender_proto::{
    marks::SUSPEND,
    task::{
        Bundle,
        ServiceState::{self, Failed, Healthy, Progressing, Removed},
        SyncOptions, Task,
    },
};
use tender_tests::{Kubernetes, tools};

use super::*;
use crate::{
    KubernetesAccess,
    kubernetes::{Elector, Fields, Target},
    tasks::tests::task,
};

struct Lab {
    applier: Applier,
    api: Api,
    namespace: &'static str,
    options: SyncOptions,
    _server: Arc<Kubernetes>,
}

/// A summary, with the warnings on one line.
struct Seen {
    state: ServiceState,
    message: String,
    warnings: String,
}

#[track_caller]
fn expect(state: ServiceState, done: Result<Outcome, Error>) -> Seen {
    let outcome = done.unwrap_or_else(Outcome::failed);
    let summary = outcome.summary(&mut Waits::default());
    let message = summary.objects.into_iter().map(|it| it.message).chain([summary.message]).flatten();
    let message = message.collect::<Vec<_>>().join("; ");
    let seen = Seen { state: summary.state, message, warnings: outcome.warnings.join("; ") };
    assert_eq!(seen.state, state, "{}", seen.message);
    seen
}

impl Lab {
    async fn start(namespace: &'static str) -> Option<Self> {
        if !tools::require(Kubernetes::TOOLS) {
            return None;
        }
        let server = Kubernetes::shared();
        let api = Api::new(&KubernetesAccess::Kubeconfig(server.kubeconfig())).await.unwrap();
        let applier = Applier::new(api.clone(), Arc::new(Discovery::new(api.clone())), namespace, "tender");
        let options = SyncOptions { create_namespace: true, ..SyncOptions::default() };
        Some(Self { applier, api, namespace, options, _server: server })
    }

    fn bundle(&self, objects: &[Value]) -> Bundle {
        Bundle {
            namespace: self.namespace.into(),
            options: self.options.clone(),
            objects: objects.into(),
            sensitive: Vec::new(),
        }
    }

    async fn apply(&self, service: &str, counter: u64, objects: &[Value]) -> Result<Outcome, Error> {
        self.applier.apply(&task(service, counter), self.bundle(objects)).await
    }

    async fn remove(&self, service: &str, counter: u64) -> Result<Outcome, Error> {
        self.applier.remove(&task(service, counter)).await
    }

    fn map(&self, name: &str) -> Target {
        Target::built_in("", "ConfigMap", self.namespace, name)
    }

    async fn live(&self, name: &str) -> Option<Value> {
        self.api.get(&self.map(name)).await.unwrap()
    }

    async fn has<const N: usize>(&self, names: [&str; N]) -> [bool; N] {
        let found = futures::future::join_all(names.map(|name| self.live(name))).await;
        std::array::from_fn(|index| found[index].is_some())
    }

    async fn namespace_is_terminating(&self) -> bool {
        self.api.get(&Target::namespace(self.namespace)).await.unwrap().unwrap().is_terminating()
    }
}

macro_rules! lab {
    ($namespace:literal) => {
        match Lab::start($namespace).await {
            Some(lab) => lab,
            None => return,
        }
    };
}

fn map(name: &str) -> Value {
    annotated(name, json!({}))
}

fn annotated(name: &str, annotations: Value) -> Value {
    let metadata = json!({"name": name, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "1"}})
}

fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

fn crd(group: &str, version: &str) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let versions = ["v1", "v2"]
        .map(|name| json!({"name": name, "served": name == version, "storage": name == "v1", "schema": schema}));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("widgets.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions},
    })
}

fn widget(group: &str, name: &str) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": "Widget", "metadata": {"name": name}})
}

#[tokio::test]
async fn one_pass_installs_a_crd_before_its_objects_and_removal_keeps_it() {
    let mut lab = lab!("crd");
    lab.options.create_namespace = false;
    let group = "order.example.com";
    expect(Healthy, lab.apply("a", 1, &[widget(group, "ours"), crd(group, "v1"), namespace("crd")]).await);
    let hello = lab.applier.discovery.survey().await.unwrap();
    assert!(hello.api_versions.contains(&"apps/v1/Deployment".into()) && hello.api_versions.is_sorted());
    let at = |name| Target::built_in(group, "Widget", "crd", name);
    lab.api.create(&at("theirs"), &widget(group, "theirs")).await.unwrap();

    let seen = expect(Removed, lab.remove("a", 2).await);
    assert!(seen.warnings.contains("widgets.order.example.com is kept"), "{}", seen.warnings);
    assert!(lab.api.get(&at("ours")).await.unwrap().is_none());
    assert!(lab.api.get(&at("theirs")).await.unwrap().is_some());
    assert!(!lab.namespace_is_terminating().await);
}

#[tokio::test]
async fn an_object_is_pruned_at_whichever_version_is_served_now() {
    let lab = lab!("moved");
    let group = "moved.example.com";
    expect(Healthy, lab.apply("crds", 1, &[crd(group, "v1")]).await);
    expect(Healthy, lab.apply("a", 1, &[crd(group, "v1"), widget(group, "w")]).await);
    expect(Healthy, lab.apply("crds", 2, &[crd(group, "v2")]).await);
    let old = Target::built_in(group, "Widget", "moved", "w");
    let new = Target { version: "v2".into(), ..old.clone() };
    let moved = async {
        while lab.api.get(&old).await.is_ok() {}
        while lab.applier.discovery.relocate(group, "Widget").await.unwrap().is_none_or(|it| it.0 != "v2") {}
    };
    tokio::time::timeout(Duration::from_mins(3), moved).await.unwrap();
    assert!(lab.api.get(&new).await.unwrap().is_some());
    expect(Removed, lab.remove("a", 2).await);
    assert!(lab.api.get(&new).await.unwrap().is_none());
}

#[tokio::test]
async fn a_shared_namespace_goes_only_with_its_last_service() {
    let mut lab = lab!("shared");
    lab.options.delete_namespace = true;
    expect(Healthy, lab.apply("a", 1, &[namespace("shared"), map("a")]).await);
    let seen = expect(Healthy, lab.apply("b", 1, &[namespace("shared"), map("b")]).await);
    assert!(seen.warnings.contains("Namespace shared belongs to the service a"), "{}", seen.warnings);

    assert!(expect(Removed, lab.remove("a", 2).await).warnings.contains("another service uses it"));
    assert_eq!(lab.has(["a", "b"]).await, [false, true]);
    assert!(!lab.namespace_is_terminating().await);
    // No controller finishes the namespace here.
    expect(Progressing, lab.remove("b", 2).await);
    assert!(lab.namespace_is_terminating().await);
}

#[tokio::test]
async fn pruning_spares_copies_replacements_and_what_asks_to_be_kept() {
    let mut lab = lab!("copies");
    lab.options.delete_namespace = true;
    let helm = annotated("helm", json!({"helm.sh/resource-policy": "keep"}));
    let argo = annotated("argo", json!({"argocd.argoproj.io/sync-options": "Prune=false"}));
    expect(Healthy, lab.apply("a", 1, &[map("stays"), map("goes"), map("replaced"), helm, argo]).await);
    let original = lab.live("replaced").await.unwrap();
    lab.api.delete(&lab.map("replaced"), original.uid()).await.unwrap();
    for name in ["replaced", "copy"] {
        lab.api.create(&lab.map(name), &annotated(name, original["metadata"]["annotations"].clone())).await.unwrap();
    }

    assert!(expect(Healthy, lab.apply("a", 2, &[map("stays")]).await).warnings.contains("copies/helm is kept"));
    assert_eq!(lab.has(["goes", "replaced", "copy", "helm", "argo"]).await, [false, true, true, true, true]);
    assert!(expect(Removed, lab.remove("a", 3).await).warnings.contains("holds an object that was kept"));
    assert!(!lab.namespace_is_terminating().await);
}

#[tokio::test]
async fn what_a_killed_pass_wrote_is_pruned_later() {
    let lab = lab!("killed");
    let wave =
        |number: usize| annotated(&format!("m{number}"), json!({"argocd.argoproj.io/sync-wave": number.to_string()}));
    let objects: Vec<_> = (0..200).map(wave).collect();
    tokio::select! {
        _ = lab.apply("a", 1, &objects) => panic!("the pass was to be cut off"),
        () = async { while lab.live("m1").await.is_none() {} } => {}
    }
    // The inventory lists this name too, but the object is a stranger's copy.
    let marks = lab.live("m0").await.unwrap()["metadata"]["annotations"].clone();
    lab.api.create(&lab.map("m199"), &annotated("m199", marks)).await.unwrap();

    expect(Healthy, lab.apply("a", 2, &[map("new")]).await);
    assert_eq!(lab.has(["m0", "m1", "m199", "new"]).await, [false, false, true, true]);
}

#[tokio::test]
async fn a_brake_stops_a_pass_that_is_under_way() {
    let lab = lab!("braked");
    let wave =
        |number: usize| annotated(&format!("m{number}"), json!({"argocd.argoproj.io/sync-wave": number.to_string()}));
    let objects: Vec<_> = (0..2000).map(wave).collect();
    let brake = async {
        while lab.live("m1").await.is_none() {}
        let patch = json!({"metadata": {"annotations": {SUSPEND: "incident"}}});
        lab.api.merge(&Target::namespace("braked"), &patch).await.unwrap();
    };
    assert!(matches!(tokio::join!(lab.apply("a", 1, &objects), brake).0, Err(Error::Braked(_))));
    assert_eq!(lab.has(["m1999"]).await, [false]);
}

#[tokio::test]
async fn a_small_pass_hears_of_a_brake_from_its_watch() {
    let lab = lab!("overheard");
    expect(Healthy, lab.apply("a", 1, &[map("first")]).await);
    let holders = [Target::namespace("overheard")];
    let (follower, held_up) = (lab.applier.follow(&holders, [].iter()), lab.applier.lock(&lab.map("first").id).await);
    let objects = [map("first"), annotated("later", json!({"argocd.argoproj.io/sync-wave": "9"}))];
    let brake = async {
        while lab.applier.open(&task("a", 1)).await.is_ok() {}
        lab.api.merge(&holders[0], &json!({"metadata": {"annotations": {SUSPEND: "incident"}}})).await.unwrap();
        while !follower.has_heard_brake(&holders) {
            tokio::task::yield_now().await;
        }
        drop(held_up);
    };
    assert!(matches!(tokio::join!(lab.apply("a", 2, &objects), brake).0, Err(Error::Braked(_))));
    assert_eq!(lab.has(["later"]).await, [false]);
}

#[tokio::test]
async fn a_stale_failed_or_empty_revision_deletes_nothing() {
    let lab = lab!("stale");
    expect(Healthy, lab.apply("a", 5, &[map("old")]).await);
    assert!(matches!(lab.apply("a", 4, &[map("stale")]).await, Err(Error::Stale(_))));
    assert!(matches!(lab.remove("a", 4).await, Err(Error::Stale(_))));
    expect(Failed, lab.apply("a", 6, &[]).await);
    let seen = expect(Failed, lab.apply("a", 7, &[map("new"), widget("absent.example.com", "w")]).await);
    assert!(seen.message.contains("no kind Widget"), "{}", seen.message);
    assert_eq!(lab.has(["old", "stale", "new"]).await, [true, false, true]);

    expect(Removed, lab.remove("a", 8).await);
    assert!(matches!(lab.apply("a", 7, &[map("new")]).await, Err(Error::Stale(_))));
    assert_eq!(lab.has(["old", "new"]).await, [false, false]);
}

#[tokio::test]
async fn a_skipped_kind_blocks_nothing_and_a_slip_in_its_group_prunes_nothing() {
    let mut lab = lab!("skipping");
    lab.options.skip_kinds = vec!["Widget".into(), "ConfigMap".into()];
    expect(Healthy, lab.apply("a", 1, &[map("old"), map("mistyped")]).await);
    let mut mistyped = map("mistyped");
    mistyped["apiVersion"] = json!("core/v1");
    let seen = expect(Healthy, lab.apply("a", 2, &[map("new"), mistyped, widget("absent.example.com", "w")]).await);
    assert!(seen.warnings.contains("skipped") && seen.warnings.contains("Widget"), "{}", seen.warnings);
    assert_eq!(lab.has(["old", "mistyped", "new"]).await, [false, true, true]);
}

#[tokio::test]
async fn an_object_changes_hands_only_when_its_service_lets_go() {
    let lab = lab!("hands");
    expect(Healthy, lab.apply("a", 1, &[map("x"), map("y")]).await);
    assert!(expect(Failed, lab.apply("b", 1, &[map("x")]).await).message.contains("belongs to the service a"));
    expect(Removed, lab.remove("b", 2).await);
    assert_eq!(lab.has(["x"]).await, [true]);

    expect(Removed, lab.applier.detach(&task("a", 2)).await);
    expect(Healthy, lab.apply("b", 3, &[map("x")]).await);
    // A worker that missed the detach learns of it from the next task.
    let later = Task { detached_at: task("b", 4).revision, ..task("b", 5) };
    expect(Healthy, lab.applier.apply(&later, lab.bundle(&[map("z")])).await);
    expect(Removed, lab.remove("a", 3).await);
    assert_eq!(lab.has(["x", "y", "z"]).await, [true, true, true]);
}

#[tokio::test]
async fn what_was_detached_is_a_takeover_however_often_it_is_tried() {
    let lab = lab!("again");
    let objects = |value: &str| {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": {"password": value}});
        let mut forced = annotated("forced", json!({"argocd.argoproj.io/sync-options": "Force=true"}));
        (forced["immutable"], forced["data"]["a"]) = (true.into(), value.into());
        [secret, forced]
    };
    expect(Healthy, lab.apply("a", 1, &objects("first")).await);
    expect(Removed, lab.applier.detach(&task("a", 2)).await);
    for counter in [3, 3, 4] {
        let message = expect(Failed, lab.apply("a", counter, &objects("second")).await).message;
        assert!(message.contains("values of password") && message.contains("never recreates"), "{message}");
    }
    expect(Healthy, lab.apply("a", 5, &objects("first")).await);
    expect(Healthy, lab.apply("a", 6, &objects("second")).await);
}

#[tokio::test]
async fn hooks_run_again_only_for_another_bundle_or_after_a_removal() {
    let lab = lab!("rerun");
    let objects = [map("x"), annotated("hook", json!({"helm.sh/hook": "pre-install,pre-upgrade"}))];
    let run = async |counter, bundle: &str| {
        let rendered = json!({"bundle": bundle.repeat(64), "objects": 2, "key": "0".repeat(64), "warnings": []});
        let task = Task { rendered: Some(serde_json::from_value(rendered).unwrap()), ..task("a", counter) };
        expect(Healthy, lab.applier.apply(&task, lab.bundle(&objects)).await);
        lab.live("hook").await.unwrap().uid().to_owned()
    };
    let first = run(1, "a").await;
    assert_eq!(run(2, "a").await, first);
    let second = run(3, "b").await;
    assert_ne!(second, first);
    expect(Removed, lab.remove("a", 4).await);
    assert_ne!(run(5, "b").await, second);
}

#[tokio::test]
async fn a_brake_stops_deletions_between_waves() {
    let lab = lab!("halted");
    let wave =
        |number: usize| annotated(&format!("m{number}"), json!({"argocd.argoproj.io/sync-wave": number.to_string()}));
    expect(Healthy, lab.apply("a", 1, &(0..100).map(wave).collect::<Vec<_>>()).await);
    let brake = async |reason: Value| {
        let patch = json!({"metadata": {"annotations": {SUSPEND: reason}}});
        lab.api.merge(&Target::namespace("halted"), &patch).await.unwrap();
    };
    let soon = async {
        while lab.live("m99").await.is_some() {}
        brake("incident".into()).await;
    };
    assert!(matches!(tokio::join!(lab.remove("a", 2), soon).0, Err(Error::Braked(_))));
    assert_eq!(lab.has(["m0"]).await, [true]);
    brake(Value::Null).await;
    expect(Removed, lab.remove("a", 2).await);
    assert_eq!(lab.has(["m0"]).await, [false]);
}

#[tokio::test]
async fn a_removal_waits_for_finalizers() {
    let lab = lab!("finalizers");
    expect(Healthy, lab.apply("a", 1, &[map("x")]).await);
    lab.api.merge(&lab.map("x"), &json!({"metadata": {"finalizers": ["example.com/hold"]}})).await.unwrap();
    assert!(expect(Progressing, lab.remove("a", 2).await).message.contains("example.com/hold"));
    expect(Progressing, lab.remove("a", 2).await);
    lab.api.merge(&lab.map("x"), &json!({"metadata": {"finalizers": null}})).await.unwrap();
    expect(Removed, lab.remove("a", 2).await);
}

#[tokio::test]
async fn errors_quote_no_secret() {
    let lab = lab!("secrets");
    let values = json!({"password": "Hunter 2!", "pin": 987654});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "stringData": values});
    let mut leaky = map("leaky");
    leaky["metadata"]["labels"] = json!({"a": "Hunter 2!"});
    let message = expect(Failed, lab.apply("a", 1, &[secret, leaky]).await).message;
    assert!(message.contains("<hidden>") && message.contains("may quote the Secret"), "{message}");
    assert!(!message.contains("Hunter") && !message.contains("987654"), "{message}");
}

#[tokio::test]
async fn the_lease_passes_on_expiry_or_release_and_its_old_holder_cannot_write() {
    let lab = lab!("lease");
    let elector = |worker, duration| Elector::new(lab.api.clone(), "leases", "lease", worker, duration);
    let (mut paused, mut standby) = (elector("one", Duration::from_secs(2)), elector("two", Duration::from_hours(1)));
    let first = paused.acquire().await;
    let second = standby.acquire().await;
    assert!(!first.lasts() && second.lasts());
    let late = Applier::new(lab.api.during(first.clone()), lab.applier.discovery.clone(), "lease", "tender");
    let seen = expect(Failed, late.apply(&task("a", 1), lab.bundle(&[map("x")])).await);
    assert!(seen.message.contains("no longer holds"), "{}", seen.message);
    assert_eq!(lab.has(["x"]).await, [false]);

    paused.hold(&first).await;
    standby.release(&second).await;
    paused.acquire().await;
    assert!(!first.lasts() && !second.lasts());
}
