//! A person signs in at a provider, and out again.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use reqwest::Url;
use serde_json::json;
use tender_tests::providers::{CLIENT_ID, ScriptedProvider, SigningKey};
use tender_tests::{Chromium, Dev};

use super::access::{cookie_of, send, trail_has};
use super::{Console, ours};
use crate::assert_has;
use crate::fixtures::{cluster, resource};

#[test]
fn a_person_signs_in_at_a_provider_and_their_session_ends_on_the_server() {
    require!(Chromium::TOOLS, ScriptedProvider::TOOLS);
    let (provider, key) = (ScriptedProvider::start(), SigningKey::new("only", 256));
    provider.script().keys = vec![key.jwk()];
    let (issuer, ca) = (format!("oidc_issuer={}", provider.issuer()), format!("oidc_ca={}", provider.ca().display()));
    let client = format!("oidc_client_id={CLIENT_ID}");
    let tender = Dev::with(&[], &["--tls", "--set", &issuer, "--set", &ca, "--set", &client]);
    let binding = ours(&resource("AccessBinding", "platform", "role: viewer, groups: [platform]"));
    tender.apply(&(cluster("edge", "", "north") + &binding));
    let console = Console::unsigned(&tender, &[&provider.issuer()]);
    // The provider's own page is the one part that is played here.
    let sign_in = |state: Option<&str>| {
        console.follow("#provider");
        let asked: BTreeMap<_, _> = Url::parse(&console.url()).unwrap().query_pairs().into_owned().collect();
        assert_eq!(asked["redirect_uri"], format!("{}/console/callback", console.origin));
        let claims = json!({
            "iss": provider.issuer(), "aud": CLIENT_ID, "sub": "1", "nonce": asked["nonce"], "groups": ["platform"],
            "exp": UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600, "email": "dev@example.com", "email_verified": true,
        });
        provider.script().grant = json!({"id_token": key.sign(&claims)});
        console.open(&format!("{}?code=once&state={}", asked["redirect_uri"], state.unwrap_or(&asked["state"])));
    };

    sign_in(Some("of-another-browser"));
    console.shows(".notice", "that of another sign-in");
    assert_eq!(console.cookie("tender_session"), None);

    console.open(&format!("{}/console/cluster?handle=edge", console.origin));
    sign_in(None);
    assert_eq!([console.text("#actor"), console.text("h1")], ["dev@example.com", "edge"]);
    assert_has(&console.cookie("tender_session").unwrap(), &["Secure", "HttpOnly"]);
    console.shows("#connection", "Live");
    tender.apply(&binding.replace("[platform]", "[others]"));
    console.shows("#trouble", "there is no cluster edge");
    tender.apply(&binding);
    console.shows("h1", "edge");

    console.visit("/audit?type=signed-in");
    console.shows("tbody", "dev@example.com");
    assert_eq!(console.each(".trace", "it.tagName + it.textContent.length"), ["CODE32"]);
    tender.tender("session revoke dev@example.com");
    console.shows("h1", "Sign in");

    sign_in(None);
    let copy = cookie_of(&console);
    let status = || send(&tender, "GET", "/console", &[("cookie", &copy)], "").status;
    assert_eq!(status(), 200);
    console.follow("#sign-out button");
    assert_eq!(status(), 303);
    trail_has(&tender, "--actor dev@example.com", "session.signed-out");
}
