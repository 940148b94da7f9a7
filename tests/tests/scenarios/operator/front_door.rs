//! Under Tender's own CRDs.

use serde_json::json;
use tender_proto::{ownership::FINALIZER, run::Phase};
use tender_tests::{ChartRepo, Installation, Kubernetes, Port, Program, Signal, eventually_eq, eventually_has};

use super::{Hub, annotated, stored};
use crate::assert_has;
use crate::fixtures::services::CHART;
use crate::fixtures::stacks::{Stacks, step};
use crate::fixtures::{cluster, ours, repository, resource, secret};

const VALUES: &str = "valuesFrom: {name: values}, valuesConfigMapRef: {name: tuning, key: values.yaml}";

fn values(region: &str) -> String {
    secret("values", &format!("values.yaml: 'region: {region}'"))
}

fn context(name: &str, secret: &str) -> String {
    resource("ServiceContext", name, &format!("secretRef: {{{secret}}}"))
}

fn readiness(port: &Port) -> String {
    let url = format!("http://{}/readyz", port.address());
    Program::tool("curl").args(["-s", "--noproxy", "*", "-w", " %{http_code}", &url]).try_run("").unwrap_or_default()
}

#[test]
fn kubectl_drives_a_service_with_what_it_names_and_each_resource_has_one_owner() {
    require!(Kubernetes::TOOLS, &["helm", "curl"]);
    let (hub, mut tender, charts, port) = (Hub::start(), Installation::start(), ChartRepo::start(), Port::reserve());
    charts.publish(&[CHART[0], CHART[1], CHART[3]]);
    tender.add_worker("edge", &hub.kubernetes);
    // CRDs may come after the operator.
    let mut operator = hub.operator(&tender, &port);
    eventually_has(" 200", || readiness(&port));
    hub.install_crds(&tender);

    let flux = resource("HelmRepository", "console", &format!("url: '{}', interval: 5m", charts.url()))
        .replace("deployments.plural.sh/v1alpha1", "source.toolkit.fluxcd.io/v1beta2");
    let tuning =
        "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: tuning}, data: {values.yaml: 'handle: edge'}}\n";
    let helm = format!("chart: beacon, version: 1.0.0, repository: {{namespace: default, name: console}}, {VALUES}");
    let service = |more: &str| {
        let template = format!("namespace: beacons, helm: {{{helm}}}, {more}");
        resource("GlobalService", "beacon", &format!("tags: {{fabric: edge}}, template: {{{template}}}"))
    };
    let unused = flux.replace("console", "unused") + &secret("unused", "key: hunter2-unused");
    hub.apply(&[&*cluster("edge", "fabric: edge", "north"), &flux, &unused, tuning, &values("hunter2")].concat());
    hub.apply(&service(""));
    hub.ready("globalservice/beacon");
    let deployed = || hub.kubectl("get configmap -n beacons -ojsonpath={.items[*].data.value}");
    assert_eq!(deployed(), "1.0.0 hunter2");
    assert_has(&hub.kubectl("get globalservices"), &["READY", "True", "1/1 healthy"]);
    let object = hub.get("globalservice/beacon");
    assert_eq!(object["status"]["observedGeneration"], object["metadata"]["generation"]);
    assert_eq!(object["metadata"]["finalizers"][0], FINALIZER);
    hub.event("1/1 healthy");

    // Only what is named is copied, and its changes are followed.
    assert_eq!(
        ["secrets", "configmaps", "helmrepositories"].map(|it| stored(&tender, it)),
        [["values"], ["tuning"], ["console"]]
    );
    hub.apply(&values("hunter3"));
    eventually_eq("1.0.0 hunter3", deployed);
    charts.publish(&[("Chart.yaml", "{apiVersion: v2, name: beacon, version: 2.0.0}"), CHART[1], CHART[3]]);
    hub.apply(&service("").replace("1.0.0", "2.0.0"));
    hub.ready("globalservice/beacon");
    assert_eq!(deployed(), "2.0.0 hunter3");
    hub.kubectl("delete secret values");
    hub.says("globalservice/beacon", "Secret default/values is gone from Kubernetes");
    assert_eq!(stored(&tender, "secrets"), ["values"]);

    // Each owner is told of the other.
    assert_has(&tender.command("apply -f -").try_run(&service("")).unwrap_err(), &["belongs to kubectl"]);
    assert_has(&tender.fails(1, "delete globalservice/beacon --yes"), &["belongs to kubectl"]);
    tender.apply(&resource("ServiceContext", "shared", "configuration: {a: b}"));
    hub.apply(&context("shared", "name: unused"));
    hub.says("servicecontext/shared", "belongs to Tender's API");
    assert_eq!(stored(&tender, "secrets"), ["values"]);
    hub.kubectl("delete servicecontext/shared");
    tender.apply(&annotated(&resource("ServiceContext", "shared", "configuration: {a: b}"), "hand-over: kubectl"));
    assert_eq!(tender.get("context/shared").metadata.generation, 1);
    hub.apply(&resource("ServiceContext", "shared", "configuration: {a: c}"));
    hub.ready("servicecontext/shared");
    hub.kubectl("annotate servicecontext/shared fleet.tender.dev/hand-over=api");
    hub.says("servicecontext/shared", "Released");
    hub.kubectl("delete servicecontext/shared");
    assert_eq!(tender.get("context/shared").body["spec"]["configuration"]["a"], "c");
    tender.tender("delete context/shared --yes");

    // An object's namespace says how far it is trusted.
    let settings = resource("DeploymentSettings", "global", "stacks: {jobSpec: {serviceAccount: stacks}}");
    hub.apply(
        &(secret("keys", "key: hunter2-keys") + &settings)
            .replace("metadata: {", "metadata: {namespace: tender-system, "),
    );
    hub.apply(
        &[settings, context("prying", "name: keys, namespace: tender-system"), resource("Project", "shop", "")]
            .concat(),
    );
    hub.apply(&ours("AccessBinding", "staff", "role: viewer, groups: [staff]"));
    hub.kubectl("create namespace shop");
    let tenants = [cluster("own", "", "south"), context("reaching", "name: unused, namespace: default")];
    hub.apply_with(&["-n", "shop"], &(tenants.concat() + &context("till", "name: till") + &secret("till", "a: b")));
    hub.ready("deploymentsettings/global -n tender-system");
    hub.ready("accessbinding/staff");
    hub.ready("servicecontext/till -n shop");
    hub.says("deploymentsettings/global", "only from the namespace tender-system");
    hub.says("servicecontext/prying", "in the operator's namespace");
    hub.says("cluster/own -n shop", "admin");
    let till = tender.status("context/till -n shop");
    assert_eq!((till.project.as_deref(), till.confined), (Some("shop"), true));
    assert_eq!(stored(&tender, "deploymentsettings"), ["global"]);
    assert_eq!(stored(&tender, "secrets"), ["values", "till"]);

    // A refused change leaves the last good one, and no deletion rests on it.
    hub.apply(&annotated(&service("protect: true"), "detatch: 'true'"));
    hub.says("globalservice/beacon", "did you mean `fleet.tender.dev/detach`");
    hub.kubectl("delete cluster/edge globalservice/beacon --wait=false");
    hub.says("globalservice/beacon", "mend that first");
    hub.kubectl("annotate globalservice/beacon fleet.tender.dev/detatch-");
    hub.says("globalservice/beacon", "protect: true");
    hub.says("cluster/edge", "GlobalService default/beacon, which needs it");
    assert_ne!(deployed(), "");
    hub.apply(&service(""));
    hub.gone("globalservice/beacon cluster/edge");
    assert_eq!(deployed(), "");
    eventually_eq(["till"], || stored(&tender, "secrets"));
    assert!(stored(&tender, "helmrepositories").is_empty());

    let told = [
        hub.kubectl("get tender,events -A -oyaml"),
        operator.log(),
        tender.tender("events"),
        tender.tender("get secrets -o yaml"),
    ];
    assert!(!told.concat().contains("hunter"), "{told:?}");
    assert!(!operator.log().contains("forbidden"), "{}", operator.log());
    tender.kill("api");
    eventually_has(" 503", || readiness(&port));
    operator.signal(Signal::TERM);
    assert!(operator.wait().success());
}

#[test]
fn a_stack_is_destroyed_only_when_its_object_asks_whatever_the_operator_missed() {
    require!(Kubernetes::TOOLS, &["helm", "curl"]);
    let (hub, (tender, stacks), ports) = (Hub::start(), Stacks::install(&[]), [Port::reserve(), Port::reserve()]);
    hub.install_crds(&tender);
    let mut first = hub.operator(&tender, &ports[0]);
    let [gated, changed, kept, vanished, last, orphaning] =
        ["gated", "changed", "kept", "vanished", "last", "orphaning"].map(|it| stacks.stack(it));
    let steps = format!("steps: [{}], deleteSteps: [{}]", step("APPLY"), step("DESTROY"));
    let own = resource("StackDefinition", "own", &steps) + &repository("own", &stacks.repo) + &secret("token", "a: b");
    let environment = "{name: TOKEN, secretKeyRef: {name: token, key: a}}";
    let manifest = gated.manifest_of("CUSTOM", environment, "stackDefinitionRef: {name: own}, approval: true");
    hub.apply(&(own + &manifest.replace("{name: steps}", "{name: own}")));
    hub.apply(&[&changed, &kept, &vanished, &last, &orphaning].map(|stack| stack.manifest_with("steps", "")).concat());
    hub.says("stack/gated", "PendingApproval");
    gated.approve(&tender);
    hub.ready("stacks --all");
    assert_eq!(last.ledger(), "plan apply");

    // A standby is ready, and takes over from a leader that drains.
    let mut second = hub.operator(&tender, &ports[1]);
    eventually_has(" 200", || readiness(&ports[1]));
    assert!(!second.log().contains("leading"));
    first.signal(Signal::TERM);
    assert!(first.wait().success());
    eventually_has("leading", || second.log());

    // The manual's way to undo a deletion.
    hub.kubectl("delete stack/last --wait=false");
    hub.says("stack/last", "PendingApproval");
    hub.says("stack/last", "to keep it after all");
    hub.kubectl("annotate stack/last fleet.tender.dev/hand-over=api");
    hub.gone("stack/last");
    hub.apply(&last.manifest_with("steps", ""));
    hub.ready("stack/last");
    assert!(!last.phases(&tender).contains(&Phase::PendingApproval));

    // The test plays the garbage collector, which takes its finalizer off at once.
    hub.kubectl("delete stack/orphaning --cascade=orphan --wait=false");
    // Its place depends on whether the operator was quicker.
    let collected = ["/metadata/finalizers/1", "/metadata/finalizers/0"].into_iter().any(|path| {
        let patch = json!([{"op": "test", "path": path, "value": "orphan"}, {"op": "remove", "path": path}]);
        hub.kubernetes.try_kubectl(&["patch", "stack/orphaning", "--type=json", &format!("-p={patch}")]).is_ok()
    });
    assert!(collected);
    hub.gone("stack/orphaning");
    assert!(!stored(&tender, "stacks").contains(&orphaning.name));
    assert_eq!(orphaning.ledger(), "plan apply");

    // All that the destroy needs outlasts it, in whatever order it was deleted.
    hub.kubectl("delete secret/token gitrepository/own stackdefinition/own stack/gated --wait=false");
    hub.says("stackdefinition/own", "which needs it");
    hub.says("stack/gated", "PendingApproval");
    gated.approve(&tender);
    hub.gone("stack/gated stackdefinition/own gitrepository/own");
    assert_eq!(gated.ledger(), "apply destroy");
    eventually_eq(0, || stored(&tender, "secrets").len());

    second.signal(Signal::TERM);
    assert!(second.wait().success());
    hub.apply(&changed.manifest_of("CUSTOM", "{name: MORE, value: x}", "stackDefinitionRef: {name: steps}"));
    hub.apply(&kept.manifest_with("steps", "detach: true"));
    hub.kubectl(r#"patch stack/vanished --type=merge -p {"metadata":{"finalizers":null}}"#);
    hub.kubectl("delete stack/kept stack/vanished --wait=false");

    // A list that fails changes nothing.
    let role = "clusterrole/tender-operator.tender-system";
    let set_verbs = |verbs| {
        hub.kubectl(&format!(
            r#"patch {role} --type=json -p [{{"op":"replace","path":"/rules/0/verbs","value":{verbs}}}]"#
        ))
    };
    set_verbs(r#"["get","patch"]"#);
    let may_list = "auth can-i list stacks --as system:serviceaccount:tender-system:tender-operator";
    eventually_eq(true, || hub.kubernetes.try_kubectl(&may_list.split(' ').collect::<Vec<_>>()).is_err());
    let third = hub.operator(&tender, &ports[0]);
    hub.apply(&ours("RolloutPolicy", "witness", "selector: {matchLabels: {a: b}}"));
    hub.ready("rolloutpolicy/witness");
    assert_has(&third.log(), &["cannot follow /apis/deployments.plural.sh/v1alpha1/infrastructurestacks"]);
    assert_eq!(stored(&tender, "stacks"), ["changed", "kept", "last", "vanished"]);
    assert!(tender.status("stack/vanished").warnings.is_empty());

    set_verbs(r#"["get","list","watch","patch"]"#);
    hub.ready("stack/changed");
    assert_eq!(changed.ledger(), "plan apply plan apply");
    hub.gone("stack/kept");
    eventually_has("it is an orphan", || tender.describe("stack/vanished"));

    // Nor is the loss of the CRD, which empties the list, an order to destroy.
    hub.kubectl("delete crd infrastructurestacks.deployments.plural.sh --timeout=60s");
    hub.install_crds(&tender);
    hub.apply(&last.manifest_with("steps", ""));
    hub.ready("stack/last");
    assert_eq!(stored(&tender, "stacks"), ["changed", "last", "vanished"]);
    assert_eq!([&kept, &vanished, &last].map(|stack| stack.ledger()), ["plan apply"; 3]);
    assert_eq!(changed.ledger(), "plan apply plan apply");
}
