//! Single objects against a real API server, with real Helm and kubectl as the other tools.

use std::sync::Arc;

use tender_proto::{marks::MANAGED, task::Normalizer};
use tender_tests::{Kubernetes, Program, temp_dir, tools, write_files};

use super::*;
use crate::{
    KubernetesAccess,
    apply::{directives, inventory::Entry},
    kubernetes::{Api, Change as Event, Discovery},
};

struct Lab {
    applier: Applier,
    namespace: &'static str,
    options: SyncOptions,
    sensitive: Vec<Hidden>,
    server: Arc<Kubernetes>,
}

impl Lab {
    async fn start(namespace: &'static str, server: fn() -> Arc<Kubernetes>) -> Option<Self> {
        if !tools::require(&[Kubernetes::TOOLS, &["helm"]].concat()) {
            return None;
        }
        let server = server();
        let api = Api::new(&KubernetesAccess::Kubeconfig(server.kubeconfig())).await.unwrap();
        api.create_namespace(&json!({"name": namespace})).await.unwrap();
        let applier = Applier::new(api.clone(), Arc::new(Discovery::new(api)), namespace, "tender");
        Some(Self { applier, namespace, options: SyncOptions::default(), sensitive: Vec::new(), server })
    }

    fn restart(&mut self) {
        self.applier.memory = Memory::default();
    }

    fn owner(&self) -> Owner {
        Owner { cluster: self.namespace.into(), service: "web".into(), inventory_namespace: "tender".into() }
    }

    fn target(&self, body: &Value) -> Target {
        let (group, kind) = (body.text("/apiVersion").rsplit_once('/').unwrap_or_default().0, body.text("/kind"));
        let namespace = if group.ends_with(".k8s.io") { "" } else { self.namespace };
        Target::built_in(group, kind, namespace, body.text("/metadata/name"))
    }

    fn plan(&self, body: &Value) -> Planned {
        let (target, mut body) = (self.target(body), body.clone());
        if !target.id.namespace.is_empty() {
            body["metadata"]["namespace"] = self.namespace.into();
        }
        let mut annotations = body["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        self.owner().mark(&target.id, &mut annotations);
        body["metadata"]["annotations"] = annotations.into();
        body["metadata"]["labels"][MANAGED] = "true".into();
        let wave = directives::role(&target.id, &json!({}), &mut Vec::new()).unwrap().unwrap().0;
        Planned { target, wave, body }
    }

    async fn try_converge(&self, body: &Value) -> Result<Converged, String> {
        let (owner, scrubber) = (self.owner(), Scrubber::of(std::slice::from_ref(body)));
        let held = [self.target(body).id].into();
        Pass::new(&self.applier, &owner, &scrubber, &self.options, &self.sensitive, &held)
            .converge(&self.plan(body))
            .await
    }

    async fn refusal(&self, body: &Value) -> String {
        let before = self.live(body).await;
        let refusal = self.try_converge(body).await.err().unwrap();
        assert_eq!(self.live(body).await, before);
        refusal
    }

    /// Whether it was written, which the object's version must confirm.
    async fn converge(&self, body: &Value) -> bool {
        let before = self.live(body).await;
        let Converged::Live { written, .. } = self.try_converge(body).await.unwrap() else { panic!("left alone") };
        assert_eq!(written, self.live(body).await != before, "{body}");
        written
    }

    async fn compare(&self, body: &Value) -> Option<String> {
        let (owner, scrubber, before) = (self.owner(), Scrubber::default().and(&self.sensitive), self.live(body).await);
        let held = [self.target(body).id].into();
        let pass = Pass::new(&self.applier, &owner, &scrubber, &self.options, &self.sensitive, &held);
        let diff = pass.compare(&self.plan(body)).await.unwrap();
        assert_eq!(self.live(body).await, before);
        diff
    }

    async fn live(&self, body: &Value) -> Value {
        self.applier.api.get(&self.target(body)).await.ok().flatten().unwrap_or_default()
    }

    /// A merge patch by another field manager.
    async fn meddle(&self, manager: &str, body: &Value, subresource: &str, patch: Value) {
        let path = format!("{}{subresource}?fieldManager={manager}", self.target(body).path());
        self.applier.api.write(http::Method::PATCH, &path, "application/merge-patch+json", &patch).await.unwrap();
    }

    fn kubectl(&self, words: &str, input: &Value) {
        let kubectl = Program::tool("kubectl").env("KUBECONFIG", self.server.kubeconfig());
        kubectl.args(["-n", self.namespace]).args(words.split(' ')).try_run(&input.to_string()).unwrap();
    }

    /// How many applies of Deployments and Secrets the server has counted: real ones, and dry runs.
    async fn applies(&self) -> [u64; 2] {
        let (_, metrics) = self.applier.api.get_raw("/metrics", 64 << 20).await.unwrap();
        let metrics = String::from_utf8_lossy(&metrics);
        ["dry_run=\"\"", "dry_run=\"All\""].map(|run| {
            let lines =
                metrics.lines().filter(|line| line.starts_with("apiserver_request_total{") && line.contains(run));
            let lines = lines.filter(|line| line.contains("\"deployments\"") || line.contains("\"secrets\""));
            let lines = lines.filter(|line| line.contains("verb=\"APPLY\""));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
        })
    }
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    rest["metadata"]["name"] = name.into();
    rest
}

fn deployment(name: &str) -> Value {
    let env = json!([{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]);
    let container = json!({"name": "main", "image": "web:1", "env": env, "ports": [{"containerPort": 80}]});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", "Deployment", name, json!({"spec": spec}))
}

fn with(mut body: Value, pointer: &str, value: Option<Value>) -> Value {
    put(&mut body, &pointer.split(' ').map(String::from).collect::<Vec<_>>(), value);
    body
}

fn annotated(body: Value, name: &str, value: &str) -> Value {
    with(body, &format!("metadata annotations {name}"), Some(value.into()))
}

const MAIN: &str = "spec template spec containers 0";

#[tokio::test]
async fn an_unchanged_object_is_not_written_even_after_a_restart() {
    // A server of its own, since the requests are counted.
    let Some(mut lab) = Lab::start("unchanged", || Arc::new(Kubernetes::start())).await else { return };
    let plain = deployment("plain");
    let rounded = with(deployment("rounded"), &format!("{MAIN} resources limits cpu"), Some("0.5".into()));
    let secret = object("v1", "Secret", "key", json!({"stringData": {"a": "one", "b": "two"}}));
    for expected in [true, false] {
        for body in [&plain, &rounded, &secret] {
            assert_eq!(lab.converge(body).await, expected);
        }
    }
    assert_eq!(lab.applies().await, [3, 0]);
    lab.restart();
    lab.meddle("controller", &plain, "", json!({"metadata": {"annotations": {"revision": "1"}}})).await;
    for body in [&plain, &rounded, &secret] {
        assert!(!lab.converge(body).await);
    }
    assert_eq!(lab.applies().await, [3, 1], "only the quantity needs a dry run");

    let (api, kind) = (&lab.applier.api, lab.target(&secret));
    let (listed, version) = api.list_metadata(&kind, lab.namespace, "").await.unwrap();
    assert!(listed.len() == 1 && listed[0].get("data").is_none());
    let mut events = api.watch_metadata(&kind, lab.namespace, "", &version).await.unwrap();
    assert!(lab.converge(&with(secret.clone(), "stringData b", None)).await);
    assert_eq!(lab.live(&secret).await["data"], json!({"a": "b25l"}));
    let event = futures::StreamExt::next(&mut events).await.unwrap().unwrap();
    assert!(matches!(event, Event::Written(it) if it["metadata"]["name"] == "key" && it.get("data").is_none()));
    assert!(matches!(api.get_raw(&kind.path(), 10).await, Err(ApiError::TooLarge(10))));

    lab.kubectl("annotate secret key fleet.tender.dev/suspend=incident", &Value::Null);
    assert!(matches!(lab.try_converge(&secret).await, Ok(Converged::Suspended { reason }) if reason == "incident"));
    assert_eq!(lab.live(&secret).await["data"], json!({"a": "b25l"}));
}

#[tokio::test]
async fn an_object_that_is_taken_for_new_is_created_in_one_request_and_never_overwritten() {
    // A server of its own, since the requests are counted.
    let Some(lab) = Lab::start("unread", || Arc::new(Kubernetes::start())).await else { return };
    let (owner, scrubber, held) = (lab.owner(), Scrubber::default(), HashSet::new());
    let pass = Pass::new(&lab.applier, &owner, &scrubber, &lab.options, &lab.sensitive, &held);
    let body = deployment("web");
    assert!(matches!(pass.converge_new(&lab.plan(&body)).await, Ok(Converged::Live { written: true, .. })));
    assert_eq!(lab.applies().await, [1, 0]);
    assert!(!lab.converge(&body).await);

    lab.kubectl("annotate deployment web fleet.tender.dev/suspend=incident", &Value::Null);
    let (before, changed) = (lab.live(&body).await, with(body.clone(), "spec replicas", Some(5.into())));
    assert!(matches!(pass.converge_new(&lab.plan(&changed)).await, Ok(Converged::Suspended { .. })));
    assert_eq!(lab.live(&body).await, before);
}

#[tokio::test]
async fn replicas_are_left_to_an_autoscaler_and_to_no_one_else() {
    let Some(lab) = Lab::start("replicas", Kubernetes::shared).await else { return };
    let replicas = async |body: &Value| {
        lab.converge(body).await;
        lab.live(body).await.number("/spec/replicas").unwrap()
    };
    let web = deployment("web");
    lab.converge(&web).await;
    lab.kubectl("scale deployment web --replicas=5", &Value::Null);
    assert_eq!(replicas(&web).await, 2);
    assert_eq!(replicas(&with(web.clone(), "spec replicas", None)).await, 2);
    lab.meddle("keda", &web, "/scale", json!({"spec": {"replicas": 7}})).await;
    assert!(!lab.converge(&web).await);
    assert_eq!(replicas(&with(web, "spec replicas", Some(3.into()))).await, 7);

    let api = deployment("api");
    lab.converge(&api).await;
    lab.kubectl("autoscale deployment api --max=9", &Value::Null);
    assert_eq!(replicas(&with(api.clone(), "spec replicas", Some(3.into()))).await, 2);
    lab.kubectl("scale deployment api --replicas=5", &Value::Null);
    assert_eq!(replicas(&api).await, 5);
}

#[tokio::test]
async fn controllers_keep_their_fields_until_the_manifest_changes_them() {
    let Some(mut lab) = Lab::start("controllers", Kubernetes::shared).await else { return };
    let hook = |bundle: &str| {
        let config = json!({"caBundle": bundle, "service": {"namespace": "controllers", "name": "hook"}});
        let hook = json!({"name": "a.example.com", "clientConfig": config, "sideEffects": "None", "admissionReviewVersions": ["v1"]});
        object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "injected",
            json!({"webhooks": [hook]}),
        )
    };
    let selectors = json!({"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]});
    let role = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        "sum",
        json!({"aggregationRule": selectors, "rules": []}),
    );
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let empty = object("v1", "Secret", "tls", json!({"data": {"cert": ""}}));
    for (body, filled) in [(hook("Cg=="), hook("bmV3")), (role, rules), (empty, json!({"data": {"cert": "bmV3"}}))] {
        lab.converge(&body).await;
        lab.meddle("injector", &body, "", filled).await;
        lab.restart();
        assert!(!lab.converge(&body).await, "{body}");
    }
    assert!(lab.converge(&hook("b3du")).await);
    assert_eq!(lab.live(&hook("")).await.text("/webhooks/0/clientConfig/caBundle"), "b3du");

    let map = |value: &str| object("v1", "ConfigMap", "fought", json!({"data": {"a": value}}));
    lab.converge(&map("ours")).await;
    for (manager, undone) in [("kubectl-edit", [true; 4]), ("operator", [true, true, true, false])] {
        for undone in undone {
            lab.meddle(manager, &map(""), "", map("theirs")).await;
            assert_eq!(lab.converge(&map("ours")).await, undone);
        }
    }
    let Ok(Converged::Live { warnings, .. }) = lab.try_converge(&map("ours")).await else { panic!("not live") };
    assert!(warnings.concat().contains("operator keeps changing /data/a"));
    assert!(lab.converge(&map("newer")).await);

    let ignored = annotated(map("ignored"), "deployments.plural.sh/ignore-fields", "/data/a");
    lab.converge(&ignored).await;
    assert_eq!(lab.live(&ignored).await["data"]["a"], "newer", "a field that we held is not reset");
    lab.meddle("kubectl-edit", &ignored, "", map("by hand")).await;
    assert!(!lab.converge(&ignored).await);
    let json_pointers = vec!["/spec/template/spec/containers/0/image".into()];
    lab.options.normalizers = vec![Normalizer { backfill: true, json_pointers, ..Normalizer::default() }];
    assert!(lab.converge(&deployment("web")).await);
    lab.kubectl("set image deployment/web main=web:2", &Value::Null);
    assert!(!lab.converge(&deployment("web")).await);
}

#[tokio::test]
async fn replacing_and_recreating_happen_only_where_asked() {
    let Some(lab) = Lab::start("options", Kubernetes::shared).await else { return };
    let opted = |body, options| annotated(body, "argocd.argoproj.io/sync-options", options);
    let job = |image: &str| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
        object("batch/v1", "Job", "migrate", json!({"spec": {"template": {"spec": pod}}}))
    };
    lab.converge(&job("a")).await;
    let (first, refusal) = (lab.live(&job("")).await, lab.refusal(&job("b")).await);
    assert!(refusal.starts_with("spec.template is immutable") && refusal.contains("Force=true"), "{refusal}");
    assert!(lab.refusal(&opted(job(""), "Force=true")).await.contains("image"), "an invalid successor deletes nothing");
    let forced = opted(job("b"), "Replace=true, force=TRUE");
    assert!(lab.compare(&forced).await.unwrap().contains("deleted and created again"));
    assert!(lab.converge(&forced).await && !lab.converge(&forced).await);
    assert_ne!(lab.live(&forced).await.uid(), first.uid());
    lab.kubectl("annotate job migrate helm.sh/resource-policy=keep", &Value::Null);
    assert!(lab.refusal(&opted(job("c"), "Force=true")).await.contains("helm.sh/resource-policy forbids"));

    let claim = |class: &str| {
        let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}))
    };
    lab.converge(&claim("slow")).await;
    let refusal = lab.refusal(&claim("fast")).await;
    assert!(refusal.starts_with("spec.storageClassName is immutable"), "{refusal}");
    assert!(lab.refusal(&opted(claim("fast"), "Force=true")).await.contains("never recreates this kind"));
    lab.meddle("binder", &claim(""), "", json!({"spec": {"volumeName": "disk"}})).await;
    let labelled = with(opted(claim("slow"), "Replace=true,Force=true"), "metadata labels a", Some("b".into()));
    assert!(!lab.compare(&labelled).await.unwrap().contains("deleted"));
    assert!(lab.converge(&labelled).await);
    assert_eq!(lab.live(&labelled).await["spec"]["volumeName"], "disk", "what can change in place is not recreated");

    let crd = |scope: &str| {
        let versions =
            json!([{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]);
        let spec = json!({"group": "forced.example.com", "scope": scope, "names": {"kind": "Gear", "plural": "gears"}, "versions": versions});
        opted(
            object(
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                "gears.forced.example.com",
                json!({"spec": spec}),
            ),
            "Force=true",
        )
    };
    lab.converge(&crd("Cluster")).await;
    assert!(lab.refusal(&crd("Namespaced")).await.contains("never recreates this kind"));
    let theirs = |image| with(opted(job(image), "Force=true"), "metadata name", Some("theirs".into()));
    lab.kubectl("apply -f-", &theirs("a"));
    assert!(lab.refusal(&theirs("b")).await.contains("a takeover never recreates"));

    let map = |data| opted(object("v1", "ConfigMap", "whole", json!({"data": data})), "Replace=true");
    lab.converge(&map(json!({"a": "1"}))).await;
    lab.meddle("other", &map(Value::Null), "", json!({"data": {"stray": "1"}})).await;
    for data in [json!({"a": "2", "b": "2"}), json!({"a": "2"})] {
        assert!(lab.converge(&map(data.clone())).await && !lab.converge(&map(data.clone())).await);
        assert_eq!(lab.live(&map(Value::Null)).await["data"], data);
    }
}

#[tokio::test]
async fn what_other_tools_installed_is_taken_over_in_place() {
    let Some(lab) = Lab::start("takeover", Kubernetes::shared).await else { return };
    let (dir, secret) =
        (temp_dir(), |value: &str| object("v1", "Secret", "login", json!({"stringData": {"password": value}})));
    let random = secret("{{ randAlphaNum 20 }}").to_string();
    let chart = "apiVersion: v2\nname: web\nversion: 1.0.0";
    let web = deployment("helm").to_string();
    write_files(dir.path(), &[("c/Chart.yaml", chart), ("c/templates/a.yaml", &web), ("c/templates/b.yaml", &random)]);
    let helm = Program::tool("helm").env("KUBECONFIG", lab.server.kubeconfig()).env("HOME", dir.path());
    helm.args(["install", "web", "./c", "-n", lab.namespace]).dir(dir.path()).run();
    for (name, how, mark) in [
        ("kubectl", "", "argocd.argoproj.io/tracking-id"),
        ("argo", " --field-manager=argocd-controller", "argocd.argoproj.io/tracking-id"),
        ("argo-ssa", " --server-side --field-manager=argocd-controller", "argocd.argoproj.io/tracking-id"),
        ("helm4", " --server-side --field-manager=helm", "config.k8s.io/tracking-identifier"),
        ("plural", " --server-side --field-manager=application/apply-patch", "config.k8s.io/owning-inventory"),
    ] {
        lab.kubectl(&format!("apply -f-{how}"), &annotated(deployment(name), mark, "old"));
    }
    for name in ["helm", "kubectl", "argo", "argo-ssa", "helm4", "plural"] {
        let (same, fewer) = (deployment(name), with(deployment(name), &format!("{MAIN} env 1"), None));
        lab.meddle("mesh", &same, "", json!({"metadata": {"labels": {"mesh": "on"}}})).await;
        assert_eq!(lab.compare(&same).await, None);
        let diff = lab.compare(&fewer).await.unwrap();
        let changed: Vec<_> = diff.lines().skip(2).filter(|line| line.starts_with(['+', '-'])).collect();
        assert!(changed.len() == 2 && changed[0].ends_with("name: B"), "{diff}");

        let before = lab.live(&same).await;
        assert!(lab.converge(&same).await && !lab.converge(&same).await);
        let after = lab.live(&same).await;
        assert_eq!((after.uid(), &after["spec"]), (before.uid(), &before["spec"]));
        assert_eq!(with(after["metadata"]["labels"].clone(), MANAGED, None), before["metadata"]["labels"]);
        assert_eq!(after["metadata"]["annotations"].as_object().unwrap().len(), if name == "helm" { 3 } else { 1 });
        assert!(lab.converge(&fewer).await);
        assert_eq!(lab.live(&same).await.list("/spec/template/spec/containers/0/env").len(), 1, "{name}");
    }

    let (old, new) = (lab.live(&secret("")).await, secret("another-random"));
    let refusal = lab.refusal(&new).await;
    assert!(refusal.contains("values of password") && refusal.contains("takeover=overwrite"), "{refusal}");
    let diff = lab.compare(&new).await.unwrap();
    assert!(
        diff.contains("old value") && !diff.contains(old.text("/data/password")) && !diff.contains("YW5v"),
        "{diff}"
    );
    let uid = old.uid();
    let kept = annotated(
        with(new.clone(), "metadata name", Some("kept".into())),
        "deployments.plural.sh/backfill-fields",
        "/data",
    );
    lab.kubectl("apply -f-", &with(secret("one"), "metadata name", Some("kept".into())));
    assert!(lab.converge(&kept).await && !lab.converge(&kept).await);
    assert_eq!(lab.live(&kept).await["data"], json!({"password": "b25l"}));
    lab.kubectl("annotate secret login fleet.tender.dev/takeover=overwrite", &Value::Null);
    assert!(lab.converge(&new).await);
    let live = lab.live(&new).await;
    assert_eq!((live.uid(), live.text("/data/password")), (uid, "YW5vdGhlci1yYW5kb20="));

    let service = object("v1", "Service", "web", json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}));
    lab.kubectl("apply -f-", &service);
    let before = lab.live(&service).await;
    assert_eq!(lab.compare(&service).await, None);
    assert!(lab.converge(&service).await && !lab.converge(&service).await);
    assert_eq!(lab.live(&service).await["spec"], before["spec"], "its address and node port stay");
}

#[tokio::test]
async fn a_swapped_member_of_a_union_is_diffed_and_replaced() {
    let Some(lab) = Lab::start("unions", Kubernetes::shared).await else { return };
    lab.kubectl("apply -f- --field-manager=helm", &deployment("web"));
    let from = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "a"}}});
    let web = with(deployment("web"), &format!("{MAIN} env 0"), Some(from));
    let probed = |probe| with(web.clone(), &format!("{MAIN} readinessProbe"), Some(probe));
    let web = probed(json!({"httpGet": {"port": 80}}));
    let diff = lab.compare(&web).await.unwrap();
    let shows = |sign, text| diff.lines().any(|line| line.starts_with(sign) && line.contains(text));
    assert!(shows('+', "valueFrom:") && shows('-', "value:"), "{diff}");
    assert!(lab.converge(&web).await);

    for (name, handler) in [("tcpSocket", json!({"port": 80})), ("exec", json!({"command": ["true"]}))] {
        let probe = json!({"httpGet": null, name: handler, "initialDelaySeconds": 7});
        let patch =
            json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "readinessProbe": probe}]}}}});
        lab.kubectl(&format!("patch deployment web -p {patch}"), &Value::Null);
        assert!(lab.compare(&web).await.unwrap().contains("httpGet"));
        lab.refusal(&probed(json!({"httpGet": {"port": 0}}))).await;
        assert!(lab.converge(&web).await && !lab.converge(&web).await);
        let probe = &lab.live(&web).await["spec"]["template"]["spec"]["containers"][0]["readinessProbe"];
        assert!(
            probe[name].is_null() && probe["httpGet"]["port"] == 80 && probe["initialDelaySeconds"] == 7,
            "{probe}"
        );
    }
}

#[tokio::test]
async fn a_diff_shows_what_is_missing_and_hides_old_and_new_secrets() {
    let Some(mut lab) = Lab::start("diffs", Kubernetes::shared).await else { return };
    let web = |token: &str| with(deployment("web"), &format!("{MAIN} env 0 value"), Some(token.into()));
    lab.converge(&web("old-token")).await;
    lab.sensitive = vec![Hidden("new-token".into())];
    let diff = lab.compare(&with(web("new-token"), "spec replicas", Some(3.into()))).await.unwrap();
    assert!(diff.contains("+  replicas: 3") && !diff.contains("-token") && !diff.contains("tender"), "{diff}");

    lab.namespace = "absent";
    for body in [web("new-token"), object("example.com/v1", "Widget", "w", json!({}))] {
        let diff = lab.compare(&body).await.unwrap();
        assert!(diff.contains("+kind: ") && !diff.contains("-token"), "{diff}");
    }
}

#[tokio::test]
async fn another_services_object_is_taken_only_when_ownership_is_not_required() {
    let Some(mut lab) = Lab::start("owned", Kubernetes::shared).await else { return };
    let map = object("v1", "ConfigMap", "shared", json!({"data": {"a": "1"}}));
    let (first, Planned { target, wave, .. }) = (Owner { service: "first".into(), ..lab.owner() }, lab.plan(&map));
    let mut marks = serde_json::Map::new();
    first.mark(&target.id, &mut marks);
    lab.applier.api.apply(&target, &with(map.clone(), "metadata annotations", Some(marks.into()))).await.unwrap();
    let mut ledger = Ledger::load(&lab.applier.api, &first).await.unwrap();
    ledger.inventory.entries.push(Entry { target: target.clone(), wave, uid: None, unclaimed: false });
    ledger.save(&lab.applier.api).await.unwrap();

    assert!(matches!(lab.try_converge(&map).await, Ok(Converged::Contested(other)) if other == first));
    lab.options.take_owned = true;
    assert!(lab.converge(&map).await);
    assert_eq!(Owner::of(&target.id, &lab.live(&map).await), Some(lab.owner()));
}
