//! Who may do what.

mod bindings;
mod clusters;
mod gates;
mod projects;
mod races;
mod routes;
mod site;

use serde_json::json;
use tender_tests::{Client, Program};

use crate::assert_has;
use crate::fixtures::{ours, resource};

/// Someone with a token of their own.
struct Member<'a> {
    tender: &'a Client,
    token: String,
}

impl<'a> Member<'a> {
    /// With no project, the role holds in the whole installation.
    #[track_caller]
    fn new(tender: &'a Client, name: &str, role: &str, projects: &[&str]) -> Self {
        let request = json!({"name": name, "role": role, "projects": projects});
        let made = tender.call("POST", "/v1/tokens", Some(&tender.token()), Some(&request));
        Self { tender, token: made.json()["token"].as_str().expect(&made.body).into() }
    }

    fn command(&self, command: &str) -> Program {
        self.tender.command(command).env("TENDER_TOKEN", &self.token)
    }

    #[track_caller]
    fn does(&self, command: &str) -> String {
        self.command(command).run()
    }

    #[track_caller]
    fn cannot(&self, command: &str, why: &str) {
        assert_has(&self.command(command).fails(1), &[why]);
    }

    #[track_caller]
    fn applies(&self, yaml: &str) -> String {
        self.command("apply -f -").try_run(yaml).unwrap_or_else(|reason| panic!("{reason}\n{yaml}"))
    }

    #[track_caller]
    fn cannot_apply(&self, yaml: &str, why: &str) {
        assert_has(&self.command("apply -f -").try_run(yaml).expect_err(yaml), &[why]);
    }
}

fn projects() -> String {
    resource("Project", "shop", "") + &resource("Project", "bank", "")
}

/// Gives every document one more of Tender's annotations.
fn with(documents: &str, annotation: &str, value: &str) -> String {
    let entry = format!("\nmetadata: {{annotations: {{fleet.tender.dev/{annotation}: '{value}'");
    match documents.contains("\nmetadata: {annotations: {") {
        true => documents.replace("\nmetadata: {annotations: {", &format!("{entry}, ")),
        false => documents.replace("\nmetadata: {", &format!("{entry}}}, ")),
    }
}

fn in_shop(documents: &str) -> String {
    with(documents, "project", "shop")
}
