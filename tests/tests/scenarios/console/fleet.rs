//! A person finds their way around a fleet that is too large for a column each.

use std::env;
use std::time::{Duration, Instant};

use serde_json::json;
use tender_tests::{Chromium, GitRepo, Installation, Key, eventually_eq};

use super::access::{cookie_of, send};
use super::stand_ins::StandIns;
use super::{Console, HOSTILE};
use crate::assert_has;
use crate::fixtures::rollouts::{policy, progress_when};
use crate::fixtures::services::global_service;
use crate::fixtures::{cluster, from_git, repository};

const REGIONS: [&str; 8] =
    ["ap-east", "ap-south", "ca-central", "eu-north", "eu-west", "sa-east", "us-east", "us-west"];
/// Each service, and the tags that it selects.
const SERVICES: [(&str, &str); 9] = [
    ("cert-manager", ""),
    ("checkout", "env: prod"),
    ("external-dns", "env: staging"),
    ("feature-flags", "env: staging"),
    ("gpu-operator", "region: us-west"),
    ("ingress", ""),
    ("log-shipper", "env: prod"),
    ("residency-proxy", "region: eu-west"),
    ("storefront", ""),
];
const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  replicas: 3
  template:
    spec:
      containers:
        - {name: NAME, image: 'registry.example.com/NAME:VERSION'}
";

fn fault(cluster: &str, service: Option<&str>) -> Option<String> {
    match (cluster, service) {
        ("sa-east-03", None) => Some("its API server does not answer".into()),
        ("eu-west-02" | "eu-west-05" | "us-east-04", Some("checkout")) => Some(
            "Deployment apps/checkout: 0 of 3 replicas are available: container checkout is in CrashLoopBackOff".into(),
        ),
        ("odd", Some(_)) => Some(HOSTILE.into()),
        _ => None,
    }
}

struct Site {
    _stand_ins: StandIns,
    tender: Installation,
    repo: GitRepo,
}

impl Site {
    /// The first cluster of each region is for staging.
    fn start(per_region: usize, services: &[(&str, &str)], pause: Duration) -> Self {
        let (tender, repo) = (Installation::with(&[("offline_after", "24h")]), GitRepo::init());
        let (mut handles, mut files) = (Vec::new(), repository("sources", &repo));
        for (region, number) in REGIONS.into_iter().flat_map(|region| (1..=per_region).map(move |it| (region, it))) {
            let (handle, env) = (format!("{region}-{number:02}"), if number == 1 { "staging" } else { "prod" });
            files += &cluster(&handle, &format!("region: {region}, env: {env}"), region);
            handles.push(handle);
        }
        tender.apply(&files);
        let site = Self { _stand_ins: StandIns::start(&tender, &handles, fault, pause), tender, repo };
        services.iter().for_each(|(name, _)| site.release(name, "1.8.2"));
        let service = |(name, tags): &(&str, &str)| global_service(name, tags, "apps", &from_git("sources", name));
        site.tender.apply(&services.iter().map(service).collect::<String>());
        site
    }

    fn release(&self, name: &str, version: &str) {
        self.repo
            .commit(&[(&format!("{name}/app.yaml"), &DEPLOYMENT.replace("NAME", name).replace("VERSION", version))]);
    }
}

fn totals(console: &Console) -> Vec<String> {
    console.each("#totals dd", "it.textContent")
}

#[test]
fn the_map_leads_from_the_whole_fleet_to_one_object() {
    require!(Chromium::TOOLS);
    // More clusters than a service's status lists.
    let site = Site::start(13, &SERVICES, Duration::from_millis(500));
    let console = Console::of(&site.tender);
    // Of 546 placements, 3 have failed and 5 are on the cluster that is offline.
    eventually_eq(["104", "9", "538", "3", "1"], || totals(&console)[..5].to_vec());
    assert_eq!(console.each(".column a", "it.textContent"), REGIONS);
    watch_a_wave(&site, &console);

    console.visit("");
    assert_has(&console.text("#attention"), &["CrashLoopBackOff", "eu-west-05", "1 cluster offline", "sa-east-03"]);
    console.inspect("fleet");
    console.follow(".map a[title='checkout on eu-west: 2 failed, 10 healthy']");
    console.follow("a[aria-label='Remove the filter service checkout']");
    assert_eq!(console.each(".column", "it.textContent").len(), 13);
    console.inspect("fleet-region");
    console.eval("document.querySelector('.map a[title^=\"cert-manager on eu-west-01\"]').focus()");
    console.press(Key::Right);
    console.press(Key::Down);
    console.leave(|| console.press(Key::Enter));
    assert_eq!(console.text("h1"), "checkout on eu-west-02");
    assert_has(&console.text("#objects tbody tr:first-child"), &["failed", "Deployment", "CrashLoopBackOff"]);
    console.inspect("service");
    console.follow("#heading a[href*='/cluster?']");
    console.inspect("cluster");

    console.visit("");
    console.fill("[name=tags]", "env=staging, region");
    console.follow("#filters button");
    assert_eq!(console.each(".column a", "it.textContent"), REGIONS.map(|region| format!("{region}-01")));
    assert!(!console.text(".map").contains("checkout"));
    console.click("#theme");
    console.visit("");
    assert_eq!(console.each("html", "it.dataset.theme"), ["dark"]);
    keep_names_as_text(&site, &console);
}

fn watch_a_wave(site: &Site, console: &Console) {
    let waves = "waves: [{name: staging, tags: {env: staging}}, {name: asia, tags: {region: ap-east}}, \
                 {name: production, approval: true}]";
    site.tender.apply(&policy(waves).replace("selector: {}", "selector: {names: [storefront]}"));
    console.follow(".switch a:last-child");
    console.fill("[name=search]", "half-typed");
    site.release("storefront", "1.9.0");
    progress_when(&site.tender, "globalservice/storefront", |it| it.awaiting_approval == 84);
    assert_has(&console.shows(".map tr:last-child", "×20"), &["×84", "pending approval"]);
    assert_eq!(console.eval("return document.activeElement.value"), "half-typed");
    assert_eq!(console.each(".map a[title='storefront on us-east: 1 at A, 12 at B']", "it.textContent"), ["A B"]);
    console.inspect("fleet-revisions");
    console.follow(".map tbody tr:last-child th a");
    assert_has(&console.shows("#gate", "Change on 84 clusters"), &["storefront:1.9.0"]);
    console.shows("#changes", "Change on 20 clusters");
    console.inspect("rollout");
    console.visit("/inbox");
    console.inspect("inbox");
}

fn keep_names_as_text(site: &Site, console: &Console) {
    site.tender.apply(&cluster("odd", &format!("env: {0}, {0}: yes-1", json!(HOSTILE)), "north"));
    let _odd = StandIns::start(&site.tender, &["odd".into()], fault, Duration::from_millis(500));
    console.visit("?by=env");
    console.shows("#attention", HOSTILE);
    console.inspect("hostile");
    console.follow(".column a");
    assert_eq!(console.text(".column"), "odd");
    console.follow(".column a");
    console.shows("#facts", &format!("env={HOSTILE}"));
    console.follow("#services tbody th a");
    console.shows("#objects", HOSTILE);
    console.inspect("hostile");
    let query: String = percent_encoding::utf8_percent_encode(HOSTILE, percent_encoding::NON_ALPHANUMERIC).collect();
    console.visit(&format!("/cluster?handle={query}"));
    console.shows("#trouble", HOSTILE);
    console.inspect("hostile");
}

#[test]
#[ignore = "a benchmark"]
fn the_map_of_a_large_fleet() {
    require!(Chromium::TOOLS);
    let clusters: usize = env::var("TENDER_BENCH_CLUSTERS").map_or(5000, |text| text.parse().unwrap());
    let services = [("cert-manager", ""), ("ingress", ""), ("storefront", "")];
    let site = Site::start(clusters / REGIONS.len(), &services, Duration::from_secs(20));
    services.iter().for_each(|(name, _)| site.tender.wait(&format!("globalservice/{name}"), "ready"));
    let Site { tender, _stand_ins, .. } = site;
    drop(_stand_ins);
    let started = Instant::now();
    let console = Console::of(&tender);
    println!("{:?} to start the browser, sign in and read the fleet: {:?}", started.elapsed(), totals(&console));
    assert_eq!(totals(&console)[2].replace(',', ""), ((clusters - 1) * services.len()).to_string());
    console.inspect("large-fleet");
    let cookie = cookie_of(&console);
    drop(console);
    for page in ["/console", "/console?colour=revision", "/console?tags=region%3Deu-west,env%3Dprod"] {
        let fetch = |_| {
            let started = Instant::now();
            let answer = send(&tender, "GET", page, &[("cookie", &cookie)], "");
            assert_eq!(answer.status, 200);
            (started.elapsed(), answer.body.len())
        };
        let mut samples: Vec<_> = (0..21).map(fetch).collect();
        samples.sort();
        println!("{page}: {} bytes, median {:?}, slowest {:?}", samples[10].1, samples[10].0, samples[20].0);
    }
}
