//! `docker-compose.yml`, as docs/compose.md uses it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tender_proto::run::Phase;
use tender_tests::{Compose, Image, eventually, eventually_eq, eventually_has};

use crate::assert_has;

const NETWORK: &str = include_str!("../../../examples/stacks/network.yaml");
const STOREFRONT: &str = "globalservice/storefront";
const SCALED: &str = "--scale expander=3 --scale worker-mgmt=2 --scale worker-edge-eu=2";

#[test]
fn the_compose_file_gives_a_fleet_that_scales_and_outlives_its_containers() {
    require!(Compose::TOOLS, &["terraform"]);
    let Some(site) = Compose::prepare() else { return };
    site.up("");
    only_loopback_is_listened_on(&site);
    let busybox = Image::busybox();
    site.docker.load(&busybox);
    each_container_has_only_its_own_secrets(&site, &busybox);

    site.compose("run --rm -T cli apply -f examples/demo/manifests/storefront.yaml");
    site.wait(STOREFRONT, "ready");
    assert_eq!([currency(&site, "edge-eu"), currency(&site, "edge-jp")], ["EUR", "JPY"]);
    apply_network(&site);
    site.wait("stack/network", "pending-approval");
    site.tender("approve stack/network --yes");
    site.wait("stack/network", "successful");
    assert_has(&site.tender("logs stack/network"), &["Resources: 2 added"]);
    spans_reach_a_collector_that_comes_later(&site, &busybox);

    site.compose("restart");
    site.up(SCALED);
    prometheus_finds_every_replica(&site);
    // Only the worker that was added is left to apply this.
    site.docker.run(&["stop", &format!("{}-worker-edge-eu-1", site.docker.handle)]);
    set_currency(&site, "edge-eu", "CHF");

    let before = (site.token(), site.events(), storefront_uid(&site));
    eventually_eq(0, || site.docker.runners().len());
    site.compose("--profile observability down");
    assert_eq!(site.compose("ps --all --quiet").trim(), "");
    site.up("");
    let after = (site.token(), site.events(), storefront_uid(&site));
    assert_eq!((&before.0, &before.2), (&after.0, &after.2));
    assert!(before.1.iter().map(|event| &event.id).eq(after.1.iter().map(|event| &event.id).take(before.1.len())));
    site.tender("audit verify");
    site.wait(STOREFRONT, "ready");
    assert_eq!(currency(&site, "edge-eu"), "CHF", "a start must not undo what the user applied");
    set_currency(&site, "edge-jp", "USD");
    site.tender("run stack/network");
    site.wait("stack/network", "successful");
    assert_eq!(site.runs("network").iter().map(|run| run.phase).collect::<Vec<_>>(), [Phase::Successful; 2]);
    assert_has(&site.tender("logs stack/network"), &["No changes"]);

    // Only the cluster's controllers can finish this.
    site.kubectl("edge-jp", "create namespace brief").run();
    site.kubectl("edge-jp", "delete namespace brief --wait=false").run();
    eventually_eq("", || site.kubectl("edge-jp", "get namespace brief --ignore-not-found").run());

    lost_keys_are_not_replaced(&site);
}

fn service(container: &Value) -> &str {
    container["Config"]["Labels"]["com.docker.compose.service"].as_str().unwrap()
}

/// It reads the file, so that it covers the profiles too.
fn only_loopback_is_listened_on(site: &Compose) {
    let file: Value = serde_json::from_str(&site.compose("--profile * config --format json")).unwrap();
    let services = file["services"].as_object().unwrap().values();
    let ports: Vec<_> = services.filter_map(|service| service["ports"].as_array()).flatten().collect();
    assert_eq!(ports.len(), 7);
    assert!(ports.iter().all(|port| port["host_ip"] == "127.0.0.1"), "{ports:?}");
}

fn each_container_has_only_its_own_secrets(site: &Compose, busybox: &Image) {
    let cluster = "accounts.key kubeconfig server.crt server.key tokens.csv";
    let (control, worker) = ("control.creds keys.toml", "join.token worker.creds worker.creds.key");
    let edge_worker = format!("host.kubeconfig kubeconfig {worker}");
    let wanted = BTreeMap::from([
        ("nats", "accounts jetstream nats.conf nats.crt nats.key trust.conf"),
        ("api", "account.seed api.token control.creds keys.toml token.toml"),
        ("gateway", "account.seed control.creds keys.toml revoker.creds"),
        ("scheduler", control),
        ("expander", "control.creds keys.toml demo examples"),
        ("worker-mgmt", worker),
        ("worker-edge-eu", &edge_worker),
        ("worker-edge-jp", &edge_worker),
        ("edge-eu", cluster),
        ("edge-jp", cluster),
        ("controllers-edge-eu", cluster),
        ("controllers-edge-jp", cluster),
        ("etcd", "member"),
    ]);
    for container in site.containers().iter().filter(|container| !["setup", "join"].contains(&service(container))) {
        let volumes = container["Mounts"].as_array().unwrap().iter().filter(|mount| mount["Type"] == "volume");
        let mut list = vec!["run", "--rm", "--network=none", "--volumes-from", container["Id"].as_str().unwrap()];
        list.extend([&busybox.name, "ls", "-A"]);
        list.extend(volumes.map(|mount| mount["Destination"].as_str().unwrap()));
        let listing = site.docker.run(&list);
        let found: BTreeSet<_> = listing.split_whitespace().filter(|name| !name.starts_with('/')).collect();
        assert_eq!(found, wanted[service(container)].split(' ').collect(), "{}", service(container));
    }
}

/// The lab has no collector, so this only listens in its place. With a runner's label, it is removed in any case.
fn spans_reach_a_collector_that_comes_later(site: &Compose, busybox: &Image) {
    let project = &site.docker.handle;
    let flags = format!("--network={project}_default --network-alias=collector -l fleet.tender.dev/cluster={project}");
    let mut run = vec!["run", "--detach", "--interactive"];
    run.extend(flags.split(' ').chain([&busybox.name, "nc", "-l", "-p", "4318"]));
    let listener = site.docker.run(&run);
    eventually_has("POST /v1/traces", || {
        site.mark_trail();
        site.docker.run(&["logs", &listener])
    });
    site.docker.run(&["rm", "--force", &listener]);
}

fn prometheus_finds_every_replica(site: &Compose) {
    site.compose("up --detach --no-build --pull never prometheus");
    let prometheus = site.prometheus();
    eventually("Prometheus to find every replica", || {
        let counts = prometheus.query("count by (job) (tender_build_info)")?;
        let count = |series: &Value| format!("{}={}", series["metric"]["job"], series["value"][1]).replace('"', "");
        let mut found: Vec<_> = counts.iter().map(count).collect();
        found.sort();
        let wanted = "tender-api=1 tender-expander=3 tender-gateway=1 tender-scheduler=1 tender-worker=5";
        (found.join(" ") == wanted).then_some(()).ok_or(format!("found {found:?}"))
    });
}

fn apply_network(site: &Compose) {
    let terraform = Image::of_tools(&["terraform"]);
    site.docker.load(&terraform);
    let here = format!("cluster: {}\n  configuration: {{image: '{}'}}", site.docker.handle, terraform.name);
    site.program("run --rm -T cli apply -f -").try_run(&NETWORK.replace("cluster: mgmt", &here)).unwrap();
}

fn storefront(site: &Compose, cluster: &str, field: &str) -> String {
    site.kubectl(cluster, &format!("-n shop get configmap storefront -o jsonpath={{{field}}}")).run()
}

fn currency(site: &Compose, cluster: &str) -> String {
    storefront(site, cluster, ".data.currency")
}

fn storefront_uid(site: &Compose) -> String {
    storefront(site, "edge-jp", ".metadata.uid")
}

fn set_currency(site: &Compose, cluster: &str, wanted: &str) {
    let spec =
        format!("handle: {cluster}, tags: {{tier: edge}}, metadata: {{domain: example.com, currency: {wanted}}}");
    site.apply(&crate::fixtures::resource("Cluster", cluster, &spec));
    eventually_eq(wanted, || currency(site, cluster));
}

fn lost_keys_are_not_replaced(site: &Compose) {
    site.compose("rm --force setup");
    site.docker.run(&["volume", "rm", &format!("{}_installation", site.docker.handle)]);
    assert_has(&site.program("run --rm -T setup").fails(1), &["has lost its keys"]);
}
