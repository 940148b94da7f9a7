//! Each limit at its default, from just below and from past it, under a cap on memory and time.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use tender_tests::{Installation, Kubernetes, Program, Usage, temp_dir, tools, write_files};

use crate::assert_has;
use crate::fixtures::services::{Namespace, global_service};
use crate::fixtures::stacks::Stacks;
use crate::fixtures::{cluster, flagged, from_git, resource, terraform};

const MIB: usize = 1 << 20;
const COMMAND_MEMORY: usize = 1024 * MIB;
const SERVICE_MEMORY: usize = 4096 * MIB;
const TIME: Duration = Duration::from_secs(120);
const SERVICES: [&str; 4] = ["api", "gateway", "scheduler", "expander"];

/// Prints how long `work` takes, and the most that any one of the processes holds meanwhile.
fn measure<T>(case: &str, processes: &[u32], work: impl FnOnce() -> T) -> T {
    let (began, is_done) = (Instant::now(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let peak = scope.spawn(|| {
            let mut peak = 0;
            while !is_done.load(Ordering::Relaxed) && began.elapsed() < TIME {
                peak = processes.iter().map(|id| Usage::of(*id).rss_bytes).fold(peak, u64::max);
                std::thread::sleep(Duration::from_millis(5));
            }
            peak >> 20
        });
        let (result, took) = (work(), began.elapsed());
        is_done.store(true, Ordering::Relaxed);
        println!("{case}: {took:.2?}, {} MiB", peak.join().unwrap());
        assert!(took < TIME, "{case} is over the cap on time");
        result
    })
}

/// The command's last argument is a file with this text. `refusal` is a part of its error, if it must fail.
fn offline(case: &str, command: &[&str], text: &str, refusal: Option<&str>) {
    let folder = temp_dir();
    let file = folder.path().join("input.yaml");
    fs::write(&file, text).unwrap();
    let capped = Program::tool("prlimit").arg(format!("--data={COMMAND_MEMORY}")).arg(tools::tender());
    let mut process = capped.args(command).arg(file).spawn(case);
    let status = measure(case, &[process.id()], || process.wait());
    assert_eq!(status.code(), Some(refusal.is_some().into()), "{case}");
    refusal.iter().for_each(|part| assert_has(&process.log(), &[part]));
}

fn config_map(number: usize, data: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{number}}}\ndata: {{{data}}}\n")
}

#[test]
#[ignore = "a benchmark"]
fn of_files_and_templates() {
    require!(&["prlimit"]);
    let validate = |case, text: &str, refusal| offline(case, &["validate", "-f"], text, refusal);
    let keys = |count: usize| (0..count).map(|key| format!("k{key:07}: v, ")).collect::<String>();
    validate("A resource of 200,000 keys, under 3 MiB", &config_map(0, &keys(200_000)), None);
    validate("A resource of 60 MiB", &config_map(0, &keys(60 * MIB / 13)), Some("3 MiB"));
    let small = |count| (0..count).map(|number| config_map(number, &keys(70))).collect::<String>();
    validate("A file of 65,000 resources, under 64 MiB", &small(65_000), None);
    validate("A file of 70,000 resources", &small(70_000), Some("64 MiB"));
    let nested = |depth| resource("Cluster", "a", &format!("metadata: {}1{}", "{a: ".repeat(depth), "}".repeat(depth)));
    validate("120 levels", &nested(120), None);
    validate("A million levels", &nested(1_000_000), Some("128 levels"));
    let doubled = (1..40).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}], ", level - 1));
    let aliases = format!("metadata: {{a0: &a0 x, {}}}", doubled.collect::<String>());
    validate("Aliases that double 39 times", &resource("Cluster", "a", &aliases), Some("alias"));

    let template = |case, text: &str, refusal| offline(case, &["template"], text, refusal);
    let lines = |count| format!("{{% for i in (1..{count}) %}}{}\n{{% endfor %}}", "x".repeat(1023));
    template("A template's output of 32 MiB", &lines(32 << 10), None);
    template("A template's output of 1 TiB", &lines(1 << 30), Some("larger than"));
    template("A loop of 10^15 turns", "{% for i in (1..1000000000000000) %}{% endfor %}", Some("steps"));
}

/// Caps each process of the control plane, and gives their ids. Children inherit the cap.
fn cap(tender: &mut Installation) -> Vec<u32> {
    let processes: Vec<_> = SERVICES.iter().flat_map(|service| tender.process_ids(service)).collect();
    let limit = Some(SERVICE_MEMORY as u64);
    for id in &processes {
        prlimit(Pid::from_raw(*id as i32), Resource::Data, Rlimit { current: limit, maximum: limit }).unwrap();
    }
    processes
}

#[test]
#[ignore = "a benchmark"]
fn of_sources_and_bundles() {
    require!(Kubernetes::TOOLS);
    let (namespace, mut tender) = (Namespace::new("limits"), Installation::as_shipped());
    let repo = Stacks::new(&tender, "limits").repo;
    tender.apply(&cluster("limits", "tier: edge", "north"));
    tender.add_worker("limits", &namespace.kubernetes);
    let mut case = |case, name: &str, files: Vec<(String, &str)>, refusal: Option<&str>| {
        repo.commit(&files.iter().map(|(path, text)| (path.as_str(), *text)).collect::<Vec<_>>());
        files.iter().for_each(|(path, _)| fs::remove_file(repo.path().join(path)).unwrap());
        // So that no case inherits the memory of the one before.
        tender.restart_together(&SERVICES);
        let (processes, target) = (cap(&mut tender), format!("globalservice/{name}"));
        measure(case, &processes, || {
            let service = global_service(name, "tier: edge", "limits", &from_git("steps", name));
            tender.apply(&flagged(&service, "observe-only"));
            tender.wait(&target, if refusal.is_some() { "failed" } else { "observed" });
        });
        refusal.iter().for_each(|part| assert_has(&tender.describe(&target), &[part]));
        tender.tender(&format!("delete {target} --yes --detach"));
        tender.assert_all_running();
    };

    let (ballast, object) = (super::noise(32 * MIB - 200), config_map(0, "a: b"));
    let source = |name: &str, files| {
        let ballast = (0..files).map(|number| (format!("{name}/{number}.txt"), ballast.as_str()));
        ballast.chain([(format!("{name}/a.yaml"), object.as_str())]).collect()
    };
    case("A source of 992 MiB", "large", source("large", 31), None);
    case("A source of 1056 MiB", "huge", source("huge", 33), Some("limit of"));

    let value = format!("a: {}", "x".repeat(MIB / 2));
    let objects: Vec<_> = (0..300).map(|number| config_map(number, &value)).collect();
    let bundle = |name: &str, count| (0..count).map(|it| (format!("{name}/{it}.yaml"), objects[it].as_str())).collect();
    case("A bundle of 125 MiB", "full", bundle("full", 250), None);
    case("A bundle of 150 MiB", "over", bundle("over", 300), Some("limit of"));
}

#[test]
#[ignore = "a benchmark"]
fn of_states_and_logs() {
    require!();
    let (mut tender, stacks) = Stacks::install(super::DEFAULTS);
    let (net, loud, processes) = (stacks.stack("net"), stacks.stack("loud"), cap(&mut tender));
    tender.apply(&flagged(&net.terraform(""), "moving-in").replace("cluster: mgmt", "cluster: mgmt, approval: true"));
    let push = |mebibytes: usize| {
        let value = super::noise(mebibytes * MIB).replace('\n', " ");
        let state = format!(r#"{{"version":4,"serial":1,"lineage":"a","resources":[],"ballast":"{value}"}}"#);
        fs::write(net.file("tfstate"), state).unwrap();
        tender.command("state push stack/net").arg(net.file("tfstate"))
    };
    let refused = push(257);
    assert_has(&measure("A state of 257 MiB", &processes, || refused.fails(1)), &["max_state_bytes"]);
    let accepted = push(255);
    measure("A state of 255 MiB", &processes, || accepted.run());
    assert!(tender.tender("state pull stack/net") == fs::read_to_string(net.file("tfstate")).unwrap());
    tender.tender("delete stack/net --yes --detach");

    let print = format!("{{stage: APPLY, cmd: sh, args: [-c, 'yes 0123456789 | head -c {}']}}", 1024 * MIB);
    measure("A log of 1 GiB", &processes, || {
        tender.apply(
            &(resource("StackDefinition", "loud", &format!("steps: [{print}]")) + &loud.manifest_with("loud", "")),
        );
        loud.becomes(&tender, "successful");
    });
    let log = loud.log(&tender);
    assert!(log.len().abs_diff(256 * MIB) < MIB, "{}", log.len());
    assert_has(&log[log.len() - 1000..], &["cut"]);
    tender.assert_all_running();
}

#[test]
#[ignore = "a benchmark"]
fn of_plans() {
    require!(&["terraform"]);
    let ((mut tender, stacks), bin) = (terraform::install(super::DEFAULTS), temp_dir());
    // A plan is a zip archive, which is read from its end.
    let padding = format!(
        "#!/bin/sh\n'{}' \"$@\" || exit\n[ \"$1\" = plan ] || exit 0\n\
         head -c \"$PADDING\" /dev/urandom | cat - terraform.tfplan >padded && mv padded terraform.tfplan\n",
        tools::path("terraform").display()
    );
    write_files(bin.path(), &[("terraform", &padding)]);
    let processes = cap(&mut tender);
    let run = |mebibytes: usize, end| {
        let (stack, bin, bytes) = (stacks.stack(&format!("plan{mebibytes}")), bin.path().display(), mebibytes * MIB);
        let environment = format!("{{name: PATH, value: '{bin}:/usr/bin:/bin'}}, {{name: PADDING, value: '{bytes}'}}");
        measure(&format!("A plan of {mebibytes} MiB"), &processes, || {
            tender.apply(&stack.manifest_of("TERRAFORM", &environment, "manageState: true"));
            stack.becomes(&tender, end);
        });
        stack
    };
    let (refused, applied) = (run(257, "failed"), run(255, "successful"));
    assert_has(&tender.describe(&refused.target), &["max_state_bytes"]);
    assert_eq!((refused.ledger(), applied.ledger()), (String::new(), "apply".into()));
    tender.assert_all_running();
}
