//! Every route that the API documents, tried by every kind of caller.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tender_proto::access::Role::{self, Admin, Approver, Operator, Viewer};
use tender_tests::Kubernetes;

use self::Need::{AnyAdmin, AnyOperator, Anyone, Listed, Over, SignedIn, Wide, Within};
use super::Member;
use super::site::{HANDLE, Site, state};

#[derive(Clone, Copy)]
enum Need {
    Anyone,
    SignedIn,
    /// Anyone who is signed in, but only a viewer of the project finds this text in the answer.
    Listed(&'static str),
    /// The role on a resource of the project. Others are told that it is not there.
    Over(Role),
    /// The role in the project.
    Within(Role),
    Wide(Role),
    /// An admin of any project.
    AnyAdmin,
    /// An operator of any project.
    AnyOperator,
}

/// The path, or only the query, and the body.
type Request = (String, Option<Value>);

/// The route, who may call it, the status that they get, and a request that works once.
struct Row(&'static str, Need, u16, fn(&Site) -> Request);

fn query(text: &str) -> Request {
    (text.into(), None)
}

fn body(json: Value) -> Request {
    (String::new(), Some(json))
}

fn named(name: &str) -> Request {
    body(json!({"namespace": "default", "name": name}))
}

fn at_gate(site: &Site, stack: &str, verb: &str) -> Request {
    let (run, decision) = site.waiting_run(stack);
    (format!("{run}/{verb}"), Some(decision))
}

const APP: &str = "?namespace=default&name=app";
const VAULT: &str = "?namespace=default&stack=vault&force=true";

const ROWS: &[Row] = &[
    Row("GET /healthz", Anyone, 200, |_| query("")),
    Row("GET /readyz", Anyone, 200, |_| query("")),
    Row("GET /v1/openapi.json", Anyone, 200, |_| query("")),
    // No token stands in for the signature.
    Row("POST /v1/webhooks/git", Anyone, 401, |_| body(json!({}))),
    // This installation has no identity provider.
    Row("POST /v1/sign-in", Anyone, 409, |_| body(json!({"flow": "device"}))),
    Row("POST /v1/sign-in/finish", Anyone, 409, |_| body(json!({"ticket": "none"}))),
    Row("GET /v1/whoami", SignedIn, 200, |_| query("")),
    // A token is no session.
    Row("POST /v1/sign-out", SignedIn, 409, |_| query("")),
    Row("GET /v1/sessions", Wide(Admin), 200, |_| query("")),
    Row("DELETE /v1/sessions", Wide(Admin), 404, |_| query("?person=nobody@example.com")),
    Row("GET /v1/tokens", AnyAdmin, 200, |_| query("")),
    Row("POST /v1/tokens", Within(Admin), 200, |site| {
        body(json!({"name": site.fresh("made"), "role": "viewer", "projects": ["shop"]}))
    }),
    Row("DELETE /v1/tokens/{name}", Within(Admin), 200, |site| query(&format!("/v1/tokens/{}", site.spare_token()))),
    Row("GET /v1/events", Listed("default/network"), 200, |_| query("")),
    Row("GET /v1/audit/verify", Wide(Viewer), 200, |_| query("")),
    Row("POST /v1/audit/credentials", Wide(Admin), 200, |_| body(json!({"seconds": 60}))),
    Row("POST /v1/clusters/join", Within(Admin), 200, |_| body(json!({"handle": "spare"}))),
    Row("POST /v1/cluster-credentials", Within(Admin), 200, |_| body(json!({"handle": "spare"}))),
    Row("POST /v1/clusters/revoke", Within(Admin), 200, |_| body(json!({"handle": "spare"}))),
    Row("GET /v1/resources/{kind}", Listed("gated"), 200, |_| query("")),
    Row("DELETE /v1/resources/{kind}", Over(Operator), 200, |site| {
        query(&format!("/v1/resources/secret?namespace=default&name={}", site.spare_secret()))
    }),
    Row("POST /v1/apply", Within(Operator), 200, |site| {
        let metadata = json!({"name": site.fresh("made"), "annotations": {"fleet.tender.dev/project": "shop"}});
        body(json!({"items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}]}))
    }),
    Row("POST /v1/apply/owned", AnyOperator, 200, |_| body(json!({}))),
    Row("POST /v1/plan", Over(Operator), 200, |_| {
        body(json!({"services": [{"kind": "GlobalService", "namespace": "default", "name": "app"}], "ref": "main"}))
    }),
    Row("GET /v1/render/{kind}", Over(Viewer), 200, |_| query(&format!("{APP}&cluster={HANDLE}"))),
    Row("GET /v1/rollouts/{kind}", Over(Viewer), 200, |_| query(APP)),
    Row("GET /v1/rollouts/{kind}/history", Over(Viewer), 200, |_| query(APP)),
    Row("GET /v1/rollouts/{kind}/changes", Over(Viewer), 200, |_| query(APP)),
    Row("POST /v1/rollouts/{kind}/pause", Over(Operator), 200, |_| named("app")),
    Row("POST /v1/rollouts/{kind}/resume", Over(Operator), 200, |site| {
        site.tender().tender("rollout pause globalservice/app");
        named("app")
    }),
    Row("GET /v1/rollouts/{kind}/undo", Over(Viewer), 200, |site| {
        site.release();
        query(APP)
    }),
    Row("POST /v1/rollouts/{kind}/undo", Over(Operator), 200, |site| {
        site.release();
        named("app")
    }),
    Row("GET /v1/rollouts/{kind}/approval", Over(Viewer), 200, |site| {
        site.waiting_wave();
        query("?namespace=default&name=gated")
    }),
    Row("POST /v1/rollouts/{kind}/approval", Over(Approver), 200, |site| {
        body(json!({"namespace": "default", "name": "gated", "digest": site.waiting_wave()}))
    }),
    Row("GET /v1/fleet", Listed("gated"), 200, |_| query("")),
    Row("GET /v1/approvals", Listed("network-1"), 200, |site| {
        site.waiting_run("network");
        query("")
    }),
    Row("GET /v1/changes", SignedIn, 200, |_| query("?limit=1")),
    Row("GET /v1/runs", Listed("network-1"), 200, |_| query("")),
    Row("GET /v1/runs/{id}/log", Over(Viewer), 200, |site| query(&at_gate(site, "network", "log").0)),
    Row("GET /v1/runs/{id}/plan", Over(Viewer), 200, |site| query(&at_gate(site, "network", "plan").0)),
    Row("POST /v1/runs/{id}/approve", Over(Approver), 200, |site| at_gate(site, "script", "approve")),
    Row("POST /v1/runs/{id}/reject", Over(Approver), 200, |site| at_gate(site, "script", "reject")),
    Row("POST /v1/runs/{id}/cancel", Over(Operator), 200, |site| at_gate(site, "script", "cancel")),
    Row("POST /v1/runs", Over(Operator), 200, |_| body(json!({"namespace": "default", "stack": "script"}))),
    Row("GET /v1/global-stacks/plans", Over(Viewer), 200, |_| query("?namespace=default&name=nodes")),
    Row("POST /v1/global-stacks/approve", Over(Approver), 200, |site| body(site.waiting_plans())),
    Row("POST /v1/global-stacks/reject", Over(Approver), 200, |site| body(site.waiting_plans())),
    Row("POST /v1/global-stacks/run", Over(Operator), 200, |_| named("nodes")),
    Row("GET /v1/states", Listed("vault"), 200, |_| query("")),
    Row("GET /v1/states/content", Over(Admin), 200, |_| query(VAULT)),
    Row("POST /v1/states/content", Over(Admin), 200, |_| (VAULT.into(), Some(state()))),
    // It is not locked.
    Row("POST /v1/states/unlock", Over(Admin), 409, |_| query(VAULT)),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Installation,
    Project,
    Elsewhere,
}

#[derive(Debug)]
struct Caller {
    name: String,
    token: Option<String>,
    grant: Option<(Role, Place)>,
}

impl Caller {
    /// The status of the refusal, if there is to be one.
    fn refusal(&self, need: Need) -> Option<u16> {
        let Some((role, place)) = self.grant else { return (!matches!(need, Anyone)).then_some(401) };
        let has = |needed| needed == Viewer || role == needed || role == Admin;
        let passes = match need {
            Anyone | SignedIn | Listed(_) => true,
            Over(_) if place == Place::Elsewhere => return Some(404),
            Over(needed) | Within(needed) => has(needed) && place != Place::Elsewhere,
            Wide(needed) => has(needed) && place == Place::Installation,
            AnyAdmin => role == Admin,
            AnyOperator => has(Operator),
        };
        (!passes).then_some(403)
    }
}

fn callers(site: &Site) -> Vec<Caller> {
    let mut callers = vec![
        Caller { name: "no token".into(), token: None, grant: None },
        Caller { name: "a wrong token".into(), token: Some(site.tender().token() + "x"), grant: None },
    ];
    for (place, project) in
        [(Place::Installation, None), (Place::Project, Some("shop")), (Place::Elsewhere, Some("bank"))]
    {
        for role in Role::ALL {
            let name = format!("{role}-of-{}", project.unwrap_or("all"));
            let token = Member::new(site.tender(), &name, role.name(), project.as_slice()).token;
            callers.push(Caller { name, token: Some(token), grant: Some((role, place)) });
        }
    }
    callers
}

fn documented_routes(site: &Site) -> BTreeSet<String> {
    let document = site.admin("GET", "/v1/openapi.json", None);
    let methods = |(path, item): (&String, &Value)| -> Vec<_> {
        let operations = item.as_object().unwrap().iter().filter(|(_, it)| it.get("responses").is_some());
        operations.map(|(method, _)| format!("{} {path}", method.to_uppercase())).collect()
    };
    document["paths"].as_object().unwrap().iter().flat_map(methods).collect()
}

#[test]
fn every_route_answers_each_role_as_the_table_says() {
    require!(Kubernetes::TOOLS, &["terraform"]);
    let site = Site::start();
    let (documented, listed) = (documented_routes(&site), ROWS.iter().map(|row| row.0.to_owned()).collect());
    let unmatched: Vec<_> = documented.symmetric_difference(&listed).collect();
    assert!(unmatched.is_empty(), "each route needs a row in ROWS, and each row a route: {unmatched:?}");

    let (mut callers, mut wrong) = (callers(&site), Vec::new());
    site.tender().mark_trail();
    for Row(route, need, success, prepare) in ROWS {
        let (method, template) = route.split_once(' ').unwrap();
        // Those who are refused go first, so the first success shows that they changed nothing.
        callers.sort_by_key(|caller| caller.refusal(*need).is_none());
        let mut request = None;
        for caller in &callers {
            let (target, body) = request.get_or_insert_with(|| prepare(&site));
            let base =
                if target.starts_with('/') { String::new() } else { template.replace("{kind}", "globalservice") };
            let answer = site.tender().call(method, &(base + target), caller.token.as_deref(), body.as_ref());
            let refusal = caller.refusal(*need);
            let is_shown_rightly = match (need, caller.grant) {
                (Listed(text), Some((_, place))) => answer.body.contains(text) == (place != Place::Elsewhere),
                _ => true,
            };
            if answer.status != refusal.unwrap_or(*success) || !is_shown_rightly {
                wrong.push(format!("{route} by {}: {} {:.300}", caller.name, answer.status, answer.body));
            }
            if refusal.is_none() && method != "GET" {
                request = None;
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
