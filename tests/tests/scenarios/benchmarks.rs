//! The measurements of docs/performance.md, which `scripts/bench` runs. They check results, and only print times.

mod limits;
mod retention;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};
use std::{env, fs, thread};

use tender_proto::api::GateDecision;
use tender_tests::{Installation, deadline, eventually_eq};

use crate::fixtures::stacks::{Stack, Stacks, said, step};
use crate::fixtures::{resource, secret};

/// The lab's short periods would add work that an installation does not have.
const DEFAULTS: &[(&str, &str)] = &[("poll_interval", "1m"), ("heartbeat", "10s"), ("lease_timeout", "5s")];
const SECRET: &str = "quince-7f3a9c-marmalade";

fn size(variable: &str, default: usize) -> usize {
    env::var(variable).map_or(default, |text| text.parse().expect("a size is a whole number"))
}

#[test]
#[ignore = "a benchmark"]
fn from_approval_to_apply() {
    require!();
    let (tender, stacks) = Stacks::install(DEFAULTS);
    let steps = format!("steps: [{}, {{stage: APPLY, cmd: date, args: ['+> %s%N']}}]", step("PLAN"));
    let stack = stacks.stack("clock");
    tender.apply(&(resource("StackDefinition", "clock", &steps) + &stack.manifest_with("clock", "approval: true")));
    stack.approve(&tender);
    stack.becomes(&tender, "successful");

    let (runtime, http) = (tokio::runtime::Runtime::new().unwrap(), tender.http());
    measure("from the HTTP request", &tender, &stack, || {
        let run = tender.runs("clock").pop().unwrap();
        let request = http.post(format!("{}/v1/runs/{}/approve", tender.api_url(), run.id.0));
        let request = request.bearer_auth(tender.token()).json(&GateDecision { digest: run.approval_digest.unwrap() });
        let sent = SystemTime::now();
        runtime.block_on(async { request.send().await }).unwrap().error_for_status().unwrap();
        sent
    });
    measure("from starting `tender approve --yes`", &tender, &stack, || {
        let started = SystemTime::now();
        tender.tender("approve stack/clock --yes");
        started
    });
}

/// `approve` approves the waiting run, and says when it began to.
fn measure(what: &str, tender: &Installation, stack: &Stack, approve: impl Fn() -> SystemTime) {
    let one = |_| {
        tender.tender(&format!("run {}", stack.target));
        stack.becomes(tender, "pending-approval");
        let approved = approve();
        let log = tender.tender(&format!("logs {} --follow", stack.target));
        stack.becomes(tender, "successful");
        let applied = UNIX_EPOCH + Duration::from_nanos(said(&log).last().unwrap().parse().unwrap());
        applied.duration_since(approved).expect("the step began after its approval")
    };
    let mut times: Vec<_> = (0..size("TENDER_BENCH_APPROVALS", 30)).map(one).collect();
    times.sort();
    let rank = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    println!("To the first APPLY step {what}: median {:.1?}, p95 {:.1?}, of {}", rank(50), rank(95), times.len());
}

#[test]
#[ignore = "a benchmark"]
fn a_step_that_prints_a_great_deal() {
    require!();
    let (tender, stacks) = Stacks::install(DEFAULTS);
    let (stack, megabytes) = (stacks.stack("loud"), size("TENDER_BENCH_LOG_MB", 200));
    let text = noise(megabytes * 1_000_000);
    fs::write(stack.file("noise"), &text).unwrap();
    let print = r#"{stage: APPLY, cmd: sh, args: [-c, 'echo "<$TOKEN>"; cat "$DESK.noise"']}"#;
    let definition = resource("StackDefinition", "loud", &format!("steps: [{}, {print}]", step("PLAN")));
    let token = "{name: TOKEN, secretKeyRef: {name: login, key: token}}";
    let manifest = stack.manifest_of("CUSTOM", token, "stackDefinitionRef: {name: loud}");
    let plan = stack.hold("plan");
    tender.apply(&[secret("login", &format!("token: {SECRET}")), definition, manifest].concat());
    eventually_eq("plan", || stack.ledger());

    let harness = tender.runners.harness_pid(&tender.runs("loud")[0].id.0).as_raw_nonzero().get();
    let (start, mut peak) = (Instant::now(), None);
    plan.release();
    while let Some(so_far) = peak_kib(harness) {
        assert!(start.elapsed() < deadline(), "the harness has not ended");
        peak = Some(so_far);
        thread::sleep(Duration::from_millis(5));
    }
    let (took, peak) = (start.elapsed(), peak.expect("the harness was seen") * 1.024e-3);
    stack.becomes(&tender, "successful");

    let log = stack.log(&tender);
    let (mask, rest) = log.split_once("\n<").and_then(|(_, rest)| rest.split_once(">\n")).expect("the first line");
    assert_ne!(mask, SECRET);
    assert!(rest.starts_with(&text.replace(SECRET, mask)), "the log differs from what was printed");
    println!("A step that prints {megabytes} MB: the harness's peak RSS is {peak:.1} MB, and it takes {took:.2?}");
}

/// Numbered lines that compress badly. Every hundredth has the secret.
fn noise(bytes: usize) -> String {
    let (mut text, mut random, mut number) = (String::with_capacity(bytes + 200), fastrand::Rng::with_seed(1), 0);
    while text.len() < bytes {
        let word = if number % 100 == 0 { SECRET } else { "still creating" };
        text += &format!("{number} {word} {:032x} {:032x}\n", random.u128(..), random.u128(..));
        number += 1;
    }
    text
}

/// The kernel's high-water mark of a process's resident memory, until it ends.
fn peak_kib(pid: i32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?.parse().ok()
}
