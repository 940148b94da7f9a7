//! A person decides on runs, and watches them.

use tender_proto::run::Phase::{Cancelled, PendingApproval, Successful};
use tender_tests::{Chromium, Dev, Key, eventually_eq};

use super::{Console, HOSTILE, ours};
use crate::assert_has;
use crate::fixtures::stacks::Stacks;
use crate::fixtures::terraform::MODULE;
use crate::fixtures::{cluster, from_git, resource, secret};

const PASSWORD: &str = "quince-7f3a9c-marmalade";

#[test]
fn a_person_approves_a_run_and_watches_its_log_arrive() {
    require!(Chromium::TOOLS, &["terraform"]);
    let mut tender = Dev::with(&[("mgmt", None)], &["--set", "trace_url=http://127.0.0.1:16686/trace/{trace_id}"]);
    assert_has(&tender.log(), &[&format!("{}/console", tender.api_url())]);
    let (stacks, console) = (Stacks::new(&tender, "mgmt"), Console::of(&tender));
    approve_and_watch(&mut tender, &stacks, &console);
    read_a_long_log(&tender, &console);
    decide_on_plans(&tender, &stacks, &console);
    decide_on_a_global_stack(&tender, &console);

    console.visit("/stacks");
    assert_has(&console.text("main"), &["default/script", "default/network", "default/nodes"]);
    console.inspect("stacks");
    console.visit("/audit");
    console.inspect("audit");
    let newest = console.each("tbody tr", "it.id");
    console.follow("#earlier a");
    let number = |id: &String| id.trim_start_matches("event-").parse::<u64>().unwrap();
    assert_eq!((newest.len(), number(&console.each("tbody tr", "it.id")[0]) + 1), (50, number(&newest[49])));

    console.visit("/audit?kind=stak");
    console.shows("#trail", "no event has the kind");
    console.visit("/audit?type=run.approved&resource=script");
    let approved = tender.events().into_iter().find(|event| event.event_type == "dev.tender.run.approved").unwrap();
    assert_has(&console.text("tbody"), &["script-1", "admin"]);
    assert_eq!(
        console.each("a.trace", "it.href"),
        [format!("http://127.0.0.1:16686/trace/{}", approved.traceparent.id())]
    );
}

fn approve_and_watch(tender: &mut Dev, stacks: &Stacks, console: &Console) {
    let stack = stacks.stack("script");
    let hold = stack.hold("apply");
    console.visit("/inbox");
    console.shows("#entries", "Nothing waits");
    let environment = "{name: PASSWORD, secretKeyRef: {name: keys, key: password}}";
    let manifest = stack.manifest_of("CUSTOM", environment, "stackDefinitionRef: {name: steps}, approval: true");
    tender.apply(&(secret("keys", &format!("password: {PASSWORD}")) + &manifest));
    assert_has(&console.shows("#gate", "Approve run script-1?"), &["plan begins at v1", "Then APPLY"]);
    assert_eq!((console.text("#waiting"), stack.ledger()), ("1".into(), "plan".into()));

    console.eval("document.querySelector('#approve button').focus()");
    console.leave(|| console.press(Key::Enter));
    console.shows("#receipt", "Run script-1 approved");
    console.shows("#log", "apply begins at v1");
    console.eval("window.unreloaded = true; document.querySelector('#events').focus()");
    hold.send("\x1b[1;32mgreen\x1b[0m \x1b]0;title\x07\x1b[2Jplain é");
    console.shows("#log", "> green plain é");
    assert_eq!(
        console.each("#log .c2.bold", "it.textContent + getComputedStyle(it).color"),
        ["greenrgb(92, 207, 139)"]
    );
    hold.send(HOSTILE);
    hold.send(&format!("the password is {PASSWORD}."));
    assert_has(&console.shows("#log", "the password is"), &[HOSTILE]);
    console.inspect("run");

    // The page and the log go on where they were, in the same session.
    tender.stop();
    console.shows("#connection", "Reconnecting");
    tender.restart();
    hold.release();
    console.shows("#heading", "successful");
    let log = console.shows("#log[data-state=ended]", "apply ends");
    assert_eq!(log.matches("apply begins").count(), 1, "{log}");
    assert_eq!(console.eval("return window.unreloaded && document.activeElement.id"), "events");
    assert!(!console.source().contains(PASSWORD) && !console.source().contains(&tender.token()));
    assert_eq!(tender.runs("script")[0].approved_by.as_deref(), Some("admin"));
}

fn read_a_long_log(tender: &Dev, console: &Console) {
    let stack = |name: &str, lines: u32| {
        let steps = format!(
            "steps: [{{stage: PLAN, cmd: seq, args: ['{lines}']}}, {{stage: APPLY, cmd: 'true', args: [\"a\\u202eb\"]}}]"
        );
        let source = from_git("steps", "infra");
        let spec =
            format!("type: CUSTOM, cluster: mgmt, approval: true, {source}, stackDefinitionRef: {{name: {name}}}");
        resource("StackDefinition", name, &steps) + &resource("InfrastructureStack", name, &spec)
    };
    console.visit("/inbox");
    console.shows("#entries", "Nothing waits");
    tender.apply(&stack("loud", 500_000));
    assert_has(&console.shows("#gate aside", "Approve run loud-1?"), &["a\u{fffd}b"]);
    let beginning = console.each("#gate pre", "it.textContent.slice(0, 300)").concat();
    assert_has(&beginning, &["1\n2\n3\n4\n"]);
    console.shows("#gate .evidence .notice", "only its beginning is here");
    let download = "return fetch(document.querySelector('#gate .evidence a').href).then(answer => answer.text())";
    assert!(console.eval(download).as_str().unwrap().contains("\n499999\n500000\n"));

    // One that arrives later, and is listed first, leaves the open one as it is.
    tender.apply(&stack("early", 1));
    console.shows("#entries li:first-child", "early-1");
    assert_has(&console.text("#entries [aria-current]"), &["loud-1"]);
    assert_eq!(console.each("#gate button", "it.matches(':disabled')"), ["false", "false"]);
    console.follow("#approve button");
    console.visit("/inbox");
    console.shows("#gate", "Approve run early-1?");
    console.follow("#reject button");

    tender.wait("stack/loud", "successful");
    console.visit("/run?kind=stack&namespace=default&name=loud&run=loud-1");
    let shown = console.shows("#log[data-state=ended]", "\n499999\n500000\n");
    assert!(shown.len() <= 1 << 20, "{}", shown.len());
    assert_eq!(console.each("#log", "it.matches('.trimmed, :has(.cut)')"), ["true"]);
    let download = "return fetch(document.querySelector('#output a').href).then(answer => answer.text())";
    assert!(console.eval(download) == tender.tender("logs stack/loud"));
}

fn decide_on_plans(tender: &Dev, stacks: &Stacks, console: &Console) {
    let stack = stacks.stack("network");
    stacks.repo.commit(&[("terraform/main.tf", MODULE), ("terraform/step", "")]);
    let manifest = |size: u8| {
        stack
            .terraform(&format!("approval: true, variables: {{size: {size}}}"))
            .replace("folder: infra", "folder: terraform")
    };
    tender.apply(&manifest(1));
    console.visit("/inbox");
    assert_has(&console.shows("#gate", "Approve run network-1?"), &["2 to add", "size-1"]);
    assert_has(&console.text("#gate .added"), &["+ resource \"terraform_data\" \"server\""]);
    console.inspect("inbox-plan");

    // A newer plan turns the buttons off, and the one that was being read stays.
    tender.apply(&manifest(2));
    console.shows("#entries", "network-2");
    assert_has(&console.shows("#gate", "This has changed"), &["size-1"]);
    assert_eq!(console.each("#gate button", "it.matches(':disabled')"), ["true", "true"]);
    console.approve_anyway();
    console.shows("h1", "Not done");
    assert_eq!(stack.phases(tender), [Cancelled, PendingApproval]);

    console.visit("/inbox");
    console.shows("#gate", "size-2");
    console.follow("#reject button");
    console.shows("#receipt", "Run network-2 rejected");
    assert_eq!(stack.phases(tender), [Cancelled, Cancelled]);

    let run_again = |name: &str| {
        tender.tender("run stack/network");
        console.follow("#heading a[href*='/stack?']");
        console.shows("#runs tbody tr:first-child", &format!("{name}\tpending approval"));
        console.follow("#runs a");
        console.shows("#gate", &format!("Approve run {name}?"));
    };
    run_again("network-3");
    console.follow("#cancel button");
    console.shows("#heading", "cancelled");
    run_again("network-4");
    console.inspect("run-gate");
    console.follow("#approve button");
    console.shows("#log", "Apply complete! Resources: 2 added");
    console.shows("#plan", "size-2");
    console.shows("#heading", "successful");
    console.inspect("run-done");
    console.follow("#heading a[href*='/stack?']");
    console.shows("#outputs", "size");
    console.inspect("stack");
}

fn decide_on_a_global_stack(tender: &Dev, console: &Console) {
    let steps = "steps: [{stage: PLAN, cmd: echo, args: [three nodes]}, {stage: APPLY, cmd: 'true'}], \
                 deleteSteps: [{stage: DESTROY, cmd: 'true'}]";
    let source = from_git("steps", "infra");
    let template =
        format!("type: CUSTOM, cluster: mgmt, approval: true, stackDefinitionRef: {{name: nodes}}, {source}");
    let global = ours(&resource("GlobalStack", "nodes", &format!("tags: {{tier: prod}}, template: {{{template}}}")));
    let clusters = ["east", "west"].map(|handle| cluster(handle, "tier: prod", "north")).concat();
    tender.apply(&(resource("StackDefinition", "nodes", steps) + &clusters + &global));
    tender.wait("globalstack/nodes", "pending-approval");
    console.visit("/inbox");
    assert_eq!(console.text("#entries a"), "default/nodes\nPlans for 2 clusters");
    assert_has(&console.text("#gate"), &["Apply on 2 clusters", "three nodes"]);
    console.follow("#approve button");
    console.shows("#heading", "ready");
    assert_eq!(tender.runs("nodes-east")[0].phase, Successful);

    tender.apply(&cluster("west", "tier: spare", "north"));
    tender.wait("globalstack/nodes", "pending-approval");
    console.shows("#gate", "Destroy on 1 cluster");
    console.inspect("global-stack");
    console.visit("/inbox");
    assert_eq!(console.text("#entries a"), "default/nodes\nDestroy runs on 1 cluster");
    console.follow("#approve .danger");
    eventually_eq(false, || tender.tender("get stacks").contains("nodes-west"));
}
