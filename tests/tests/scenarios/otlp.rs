//! What an OpenTelemetry collector receives. Workers and runners are never told where it is.

use std::collections::BTreeSet;

use serde_json::Value;
use tender_tests::{Collector, GitRepo, Installation, Kubernetes, Signal, Span, eventually};

use crate::fixtures::bus::join;
use crate::fixtures::services::{Namespace, config_map, global_service};
use crate::fixtures::stacks::Stacks;
use crate::fixtures::{cluster, from_git, repository, resource, secret};

const CONTROL_PLANE: [&str; 4] = ["api", "scheduler", "expander", "gateway"];
const PIPELINE: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const MARKER: &str = "marker-of-a-secret";

fn exporting_to(url: &str, more: &[(&str, &str)]) -> Installation {
    let mut tender = Installation::start();
    let variables = [&[("OTEL_EXPORTER_OTLP_ENDPOINT", url), ("OTEL_BSP_SCHEDULE_DELAY", "100")], more].concat();
    CONTROL_PLANE.iter().for_each(|service| tender.replace_with(service, &variables));
    eventually("the API", || tender.command("get clusters").try_run(""));
    tender
}

/// Waits until the trace has a span for each `service: name`, one root, and no span whose parent is missing.
#[track_caller]
fn connected(collector: &Collector, trace: &str, wanted: &[&str]) -> Vec<Span> {
    eventually(&format!("the trace {trace}"), || {
        let spans: Vec<_> = collector.spans().into_iter().filter(|span| span.trace == trace).collect();
        let names: BTreeSet<_> = spans.iter().map(|span| format!("{}: {}", span.service, span.name)).collect();
        let tops: Vec<_> = spans.iter().filter(|span| spans.iter().all(|other| other.id != span.parent)).collect();
        match wanted.iter().find(|name| !names.contains(**name)) {
            Some(missing) => Err(format!("no {missing} among {names:#?}")),
            None if tops.len() != 1 => Err(format!("these have no parent: {tops:#?}")),
            None => Ok(spans),
        }
    })
}

#[track_caller]
fn first(collector: &Collector, what: &str, test: impl Fn(&Span) -> bool) -> Span {
    eventually(what, || collector.spans().into_iter().find(&test).ok_or("there is no such span".into()))
}

fn has(span: &Span, key: &str, value: &str) -> bool {
    span.attributes.get(key).is_some_and(|found| found == value)
}

#[test]
fn one_trace_runs_from_an_apply_or_a_commit_to_each_object_and_step() {
    require!(Kubernetes::TOOLS);
    let (namespace, collector, repo) = (Namespace::new("traced"), Collector::http(), GitRepo::init());
    let mut tender = exporting_to(&collector.url(), &[]);
    let named = config_map("{{ configuration.key }}", "1");
    repo.commit(&[("app/app.yaml.liquid", &config_map("app", "1")), ("app/named.yaml.liquid", &named)]);
    tender.apply(&(repository("sources", &repo) + &cluster("traced", "tier: edge", "north")));
    tender.apply(&secret("values", &format!("key: {MARKER}")));
    tender.add_worker("traced", &namespace.kubernetes);
    tender.add_stack_worker("mgmt");
    tender.wait("cluster/traced", "ready");
    let stacks = Stacks::new(&tender, "mgmt");
    let steps =
        "steps: [{stage: PLAN, cmd: /bin/sh, args: [-c, 'echo $TRACEPARENT']}, {stage: APPLY, cmd: /bin/false}]";
    tender.apply(&resource("StackDefinition", "telling", steps));

    let (stack, source) = (stacks.stack("net"), from_git("sources", "app") + ", configurationRef: {name: values}");
    let both =
        global_service("app", "tier: edge", "traced", &source) + &stack.manifest_with("telling", "approval: true");
    tender.command("apply -f -").env("TRACEPARENT", PIPELINE).try_run(&both).unwrap();
    stack.approve(&tender);
    let trace = &PIPELINE[3..35];
    let wanted = [
        "tender-api: POST /v1/apply",
        "tender-scheduler: send tender.expand",
        "tender-expander: fetch",
        "tender-expander: render",
        "tender-scheduler: send tender.task",
        "tender-worker: apply ConfigMap",
        "tender-gateway: tender.rpc/report",
        "tender-worker: process tender.run",
        "tender-harness: PLAN",
        "tender-harness: wait for approval",
        "tender-harness: APPLY",
        "tender-gateway: tender.rpc/finish",
    ];
    let spans = connected(&collector, trace, &wanted);
    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap();
    assert_eq!(named("POST /v1/apply").parent, PIPELINE[36..52]);
    let (sent, processed) = (named("send tender.task"), named("process tender.task"));
    assert_eq!((sent.kind, processed.kind, &processed.parent), ("SPAN_KIND_PRODUCER", "SPAN_KIND_CONSUMER", &sent.id));
    assert!(has(processed, "messaging.system", "nats") && has(processed, "tender.cluster", "traced"));
    assert!(has(processed, "messaging.destination.name", "tender.task.traced.service.app"));
    assert_eq!((named("PLAN").failed, named("APPLY").failed), (false, true));
    assert!(stack.log(&tender).contains(&format!("00-{trace}-{}-01", named("PLAN").id)));
    assert_eq!(first(&collector, "the approval", |span| span.name.ends_with("/approve")).links, [trace]);

    tender.wait("globalservice/app", "ready");
    repo.remove("app/named.yaml.liquid");
    let commit = first(&collector, "the commit", |span| span.name == "source changed");
    connected(&collector, &commit.trace, &["tender-expander: render", "tender-worker: prune ConfigMap"]);

    tender.wait("globalservice/app", "ready");
    tender.tender("rollout undo globalservice/app --yes");
    let undo = first(&collector, "the undo", |span| span.name == "steer rollout");
    assert_eq!(undo.links, [commit.trace.as_str()]);
    connected(&collector, &undo.trace, &["tender-worker: apply ConfigMap"]);
    tender.wait("globalservice/app", "ready");
    let objects = tender.tender("get globalservice/app --cluster traced -o json");
    assert!(objects.contains("traced-app") && !objects.contains(MARKER), "{objects}");

    // A worker that was away finds its task's trace, which its notice had.
    tender.kill("worker-traced");
    repo.commit(&[("app/app.yaml.liquid", &config_map("app", "2"))]);
    let later = first(&collector, "the next task", |span| {
        span.name == "send tender.task" && ![trace, &commit.trace, &undo.trace].contains(&span.trace.as_str())
    });
    tender.restart("worker-traced");
    connected(&collector, &later.trace, &["tender-scheduler: source changed", "tender-worker: apply ConfigMap"]);

    let all = collector.spans();
    assert_eq!(all.iter().filter(|span| span.name == "source changed").count(), 2, "an idle poll leaves no span");
    assert!(!all.iter().any(|span| span.name.starts_with("GET")));
    assert!(!format!("{all:?}").contains(MARKER));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_wide_fan_out_becomes_linked_traces_over_grpc() {
    require!();
    let (collector, repo) = (Collector::grpc(), GitRepo::init());
    let more = [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_RESOURCE_ATTRIBUTES", "team=platform")];
    let tender = exporting_to(&collector.url(), &more);
    repo.commit(&[("app/app.yaml.liquid", &config_map("app", "1"))]);
    let handles: Vec<_> = (0..40).map(|number| format!("wide-{number}")).collect();
    let clusters: String = handles.iter().map(|handle| cluster(handle, "tier: edge", "north")).collect();
    tender.apply(&(repository("sources", &repo) + &clusters));
    for handle in &handles {
        join(&tender, handle).await;
    }
    let service = global_service("app", "tier: edge", "wide", &from_git("sources", "app"));
    tender.command("apply -f -").env("TRACEPARENT", PIPELINE).try_run(&service).unwrap();

    let (trace, is_task) = (&PIPELINE[3..35], |span: &Span| span.name == "send tender.task");
    let tasks = eventually("every task's span", || {
        let tasks: Vec<_> = collector.spans().into_iter().filter(is_task).collect();
        if tasks.len() == 40 { Ok(tasks) } else { Err(format!("{} so far", tasks.len())) }
    });
    let (inside, linked): (Vec<_>, Vec<_>) = tasks.iter().partition(|span| span.trace == trace);
    assert_eq!((inside.len(), linked.iter().map(|span| &span.trace).collect::<BTreeSet<_>>().len()), (32, 8));
    for span in linked {
        assert!(span.parent.is_empty() && span.links == [trace] && has(span, "tender.cause", trace), "{span:?}");
        assert!(has(span, "team", "platform"));
    }
}

#[test]
fn a_collector_that_hangs_holds_up_no_run_and_no_exit_and_logs_name_the_trace() {
    require!();
    let hanging = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let more = [
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "2"),
        ("TENDER_LOG_FORMAT", "json"),
        ("TENDER_LOG", "warn,tender=debug"),
    ];
    let mut tender = exporting_to(&format!("http://{}", hanging.local_addr().unwrap()), &more);
    tender.add_stack_worker("mgmt");
    let stacks = Stacks::new(&tender, "mgmt");
    let stack = stacks.stack("net");
    tender.command("apply -f -").env("TRACEPARENT", PIPELINE).try_run(&stack.manifest()).unwrap();
    stack.approve(&tender);
    stack.becomes(&tender, "successful");
    hanging.set_nonblocking(true).unwrap();
    let _held = eventually("an exporter to call", || hanging.accept().map_err(|error| error.to_string()));

    for service in CONTROL_PLANE {
        tender.signal(service, Signal::TERM);
        tender.await_exit(service);
    }
    let lines: Vec<Value> = tender.log("api").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["span"]["trace_id"] == PIPELINE[3..35]), "{lines:#?}");
}
