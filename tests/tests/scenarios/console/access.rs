//! The console allows what the API allows, and nothing to another site.

use tender_proto::run::Phase::PendingApproval;
use tender_tests::{Answer, Chromium, Client, Dev, eventually_eq, eventually_has};

use super::Console;
use crate::assert_has;
use crate::fixtures::resource;
use crate::fixtures::stacks::Stacks;

const RUN: &str = "/run?kind=stack&namespace=default&name=till&run=till-1";

#[test]
fn roles_limits_and_revocations_hold_and_no_other_site_can_press_a_button() {
    require!(Chromium::TOOLS);
    let tender = Dev::with(&[("mgmt", None)], &["--set", "max_streams_per_actor=5"]);
    let stacks = Stacks::new(&tender, "mgmt");
    let stack = stacks.stack("till");
    let projects = ["shop", "bank"].map(|name| resource("Project", name, "")).concat();
    tender.apply(&(projects + &stack.manifest_with("steps", "approval: true, projectRef: {name: shop}")));
    stack.becomes(&tender, "pending-approval");
    let token = |name: &str, grant: &str| tender.tender(&format!("token create {name} {grant}")).trim().to_owned();

    let console = Console::unsigned(&tender, &[]);
    console.open(&format!("{}/console{RUN}", console.origin));
    console.inspect("sign-in");
    console.sign_in("not-a-token");
    console.shows(".notice", "the token is wrong");
    let approver = token("approver", "--role approver --project shop");
    console.sign_in(&approver);
    console.shows("#gate", "Approve run till-1?");
    let cookie = console.cookie("tender_session").unwrap();
    assert_has(&cookie, &["HttpOnly", "SameSite=Lax"]);
    assert!(!cookie.contains(&approver) && console.eval("return document.cookie") == "");
    let approval = console.action("#approve");
    refuse_forgeries(&tender, &console, &approval);

    // A sign-out in another window takes this one to the form too.
    console.eval("window.other = open(location.href, 'other', 'popup')");
    eventually_eq(true, || console.eval("return other.document.querySelector('#sign-out button') !== null"));
    console.leave(|| drop(console.eval("other.document.querySelector('#sign-out button').click()")));
    console.shows("h1", "Sign in");
    console.eval("open('', 'other').close()");
    assert_eq!(console.cookie("tender_session"), None);
    console.open(&format!("{}/console{RUN}", console.origin));

    let press = || console.refused(&approval);
    console.sign_in(&token("viewer", "--role viewer --project shop"));
    console.shows("#log", "plan ends");
    assert_eq!(console.each("main button", "it.disabled"), ["true"; 3]);
    assert_has(&press(), &["needs the role approver in the project shop"]);
    trail_has(&tender, "--actor token:viewer", "request.forbidden");

    // With no click, the page that was open gives way to the form.
    console.visit(RUN);
    tender.tender("token revoke viewer");
    console.sign_in(&token("banker", "--role admin --project bank"));
    console.shows("#trouble", "there is no run till-1");
    assert_has(&press(), &["there is no run"]);
    for page in ["", "/stacks", "/inbox", "/audit?kind=run"] {
        console.visit(page);
        assert!(!console.source().contains("till") && !console.source().contains("mgmt"), "{page}");
    }
    let log = format!("/console/text?id={}", tender.runs("till")[0].id);
    assert_eq!(send(&tender, "GET", &log, &[("cookie", &cookie_of(&console))], "").status, 404);

    let streams = "const open = () => fetch('/console', {headers: {accept: 'text/event-stream'}});
                   const hold = held => open().then(last => last.ok ? hold([last, ...held]) : last.text());
                   return hold([])";
    assert_has(console.eval(streams).as_str().unwrap(), &["max_streams_per_actor"]);
    assert_eq!(stack.phases(&tender), [PendingApproval]);
}

fn refuse_forgeries(tender: &Dev, console: &Console, approval: &str) {
    let (cookie, secret) = (cookie_of(console), console.each("#approve [name=csrf]", "it.value").concat());
    let (own, proof) = (("origin", console.origin.as_str()), format!("csrf={secret}"));
    for (from, body, why) in [
        (own, "", "not from this session"),
        (own, "csrf=guessed", "not from this session"),
        (("origin", "http://127.0.0.1:1"), &proof, "another site"),
        (("sec-fetch-site", "same-site"), &proof, "another site"),
        (("accept", "*/*"), &proof, "another site"),
    ] {
        let answer = send(tender, "POST", approval, &[("cookie", &cookie), from], body);
        assert!(answer.status == 403 && answer.body.contains(why), "{from:?} {body}: {answer:?}");
    }
    trail_has(tender, "--type request.forbidden", "another site");
    let signing_in = format!("token={}", tender.token());
    assert_eq!(send(tender, "POST", "/console/sign-in", &[("origin", "http://127.0.0.1:1")], &signing_in).status, 403);
    assert_eq!(send(tender, "GET", approval, &[("cookie", &cookie)], "").status, 405);
    assert_eq!(send(tender, "GET", "/v1/runs", &[("cookie", &cookie)], "").status, 401);

    let planting = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = true'}));
                    return window.ran ?? false";
    assert_eq!(console.eval(planting), false);
    let page = send(tender, "GET", "/console", &[("cookie", &cookie)], "");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert_has(policy, &["default-src 'none'", "frame-ancestors 'none'"]);
}

pub fn cookie_of(console: &Console) -> String {
    console.cookie("tender_session").unwrap().split(';').next().unwrap().into()
}

pub fn send(tender: &Client, method: &str, path: &str, headers: &[(&str, &str)], form: &str) -> Answer {
    let request = tender.request(method, path, None).header("content-type", "application/x-www-form-urlencoded");
    tender.send(
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).body(form.to_owned()),
    )
}

#[track_caller]
pub fn trail_has(tender: &Client, filter: &str, part: &str) {
    eventually_has(part, || tender.tender(&format!("events -o json {filter}")));
}
