//! The alerts and dashboards of `observability/`, against a real Prometheus.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tender_tests::{Installation, Kubernetes, Program, Prometheus, eventually, eventually_eq, files_under};

use crate::assert_has;
use crate::fixtures::fleet::Fleet;
use crate::fixtures::services::CHART;
use crate::fixtures::stacks::Stacks;

const ALERTS: &str = include_str!("../../../observability/prometheus/alerts.yml");
/// A series of these begins with its first count, so one for failures is missing while all is well.
const BORN_OF_FAULTS: [&str; 2] = ["tender_api_requests_total", "tender_gateway_calls_total"];

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../observability").join(name)
}

#[test]
fn every_alert_is_valid_tested_and_explained() {
    require!(&["promtool"]);
    let promtool = |command: [&str; 2], name| Program::tool("promtool").args(command).arg(file(name)).run();
    let checked = promtool(["check", "config"], "prometheus/prometheus.yml");
    promtool(["test", "rules"], "prometheus/alerts.test.yml");
    let alerts: Vec<_> = ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert_has(&checked, &[&format!("SUCCESS: {} rules found", alerts.len())]);
    assert_has(&fs::read_to_string(file("prometheus/alerts.test.yml")).unwrap(), &alerts);
    assert_has(include_str!("../../../docs/operations.md"), &alerts);
}

#[test]
fn every_dashboard_and_alert_finds_data_in_a_working_installation() {
    require!(Kubernetes::TOOLS, &["helm", "prometheus", "promtool"]);
    let mut fleet = Fleet::with("observed", &["seen-1", "seen-2"], &[("health_listen", "127.0.0.1:0")]);
    fleet.tender.add_stack_worker("seen-mgmt");
    let targets = addresses(&mut fleet.tender, 9);
    let prometheus = Prometheus::start(&json!({
        "global": {"scrape_interval": "1s"},
        "scrape_configs": [{"job_name": "tender", "static_configs": [{"targets": targets}]}],
    }));
    // A rate needs a sample from before the work, of every replica and outcome.
    eventually_eq(Ok(9.0), || prometheus.sum("up"));
    for (timer, series) in [("render", 4.0), ("fetch", 4.0), ("apply", 2.0), ("run", 2.0)] {
        eventually_eq(Ok(series), || prometheus.sum(&format!("count(tender_{timer}_duration_seconds_count)")));
    }

    let chart = CHART.map(|(name, text)| (format!("beacon/{name}"), text));
    fleet.repo.commit(&chart.each_ref().map(|(name, text)| (name.as_str(), *text)));
    fleet.deploy("beacon");
    let (tender, stacks) = (&fleet.tender, Stacks::new(&fleet.tender, "seen-mgmt"));
    let (done, waiting) = (stacks.stack("done"), stacks.stack("waiting"));
    tender.apply(&(done.manifest() + &waiting.manifest() + &Fleet::cluster("unseen").replace("edge", "none")));
    done.approve(tender);
    done.becomes(tender, "successful");
    waiting.becomes(tender, "pending-approval");

    let panels = panels();
    for (title, query) in &panels {
        eventually(title, || {
            tender.tender("get clusters");
            prometheus.sum(query)
        });
    }
    // Two schedulers report, and each thing must count once.
    let counts = [
        ("Clusters online", 3.0),
        ("Clusters offline", 1.0),
        ("Healthy deployments", 2.0),
        ("Failed deployments", 0.0),
        ("Waiting for approval", 1.0),
        ("Successful", 1.0),
        ("Partitions", 16.0),
        ("Replicas", 9.0),
    ];
    for (title, count) in counts {
        let (_, query) = panels.iter().find(|(name, _)| name == title).unwrap();
        eventually_eq((title, Ok(count)), || (title, prometheus.sum(query).map(f64::round)));
    }
    for selector in selectors(ALERTS) {
        let known = BORN_OF_FAULTS.into_iter().find(|name| selector.starts_with(name)).unwrap_or(selector);
        eventually(selector, || prometheus.sum(known));
    }
}

fn addresses(tender: &mut Installation, count: usize) -> Vec<String> {
    eventually("every service to say where its metrics are", || {
        let logs = ["api", "gateway", "scheduler", "expander", "worker"].map(|name| tender.log(name)).concat();
        let lines = logs.lines().filter(|line| line.contains("health"));
        let found: Vec<_> = lines.filter_map(|line| Some(line.split_once("http://")?.1.trim().to_owned())).collect();
        if found.len() == count { Ok(found) } else { Err(logs) }
    })
}

/// Each panel's title with each of its PromQL queries, whose variables are filled in.
fn panels() -> Vec<(String, String)> {
    let sources = fs::read_to_string(file("grafana/datasources.yaml")).unwrap();
    let mut found = Vec::new();
    for (path, bytes) in files_under(&file("grafana/dashboards")) {
        let (dashboard, before): (Value, _) = (serde_json::from_slice(&bytes).unwrap(), found.len());
        for panel in dashboard["panels"].as_array().unwrap() {
            let (title, source) = (panel["title"].as_str().unwrap(), panel["datasource"]["uid"].as_str().unwrap());
            assert_has(&sources, &[&format!("uid: {source}\n")]);
            for target in panel["targets"].as_array().unwrap().iter().filter(|_| source == "prometheus") {
                let query = target["expr"].as_str().unwrap();
                found.push((title.into(), query.replace("$__rate_interval", "1h").replace("$__range", "1h")));
            }
        }
        assert!(found.len() > before, "{} asks Prometheus nothing", path.display());
    }
    found
}

/// Each metric's name, with its matchers.
fn selectors(rules: &str) -> impl Iterator<Item = &str> {
    rules.match_indices("tender_").map(|(start, _)| {
        let rest = &rules[start..];
        let name = rest.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap();
        &rest[..if rest[name..].starts_with('{') { rest.find('}').unwrap() + 1 } else { name }]
    })
}
