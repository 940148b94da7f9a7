//! The web console, in Chromium.

mod access;
mod fleet;
mod rollouts;
mod runs;
mod sign_in;
mod stand_ins;

use std::ops::Deref;

use serde_json::json;
use tender_tests::{Chromium, Client};

/// It would run, or make an element, if a page took it for markup.
const HOSTILE: &str = r#"<img src=x class=planted onerror=alert(1)>"'</script>&amp;"#;

/// A browser at one installation's console.
struct Console {
    browser: Chromium,
    origin: String,
}

impl Console {
    /// At the first page, as the first admin.
    fn of(tender: &Client) -> Self {
        let console = Self::unsigned(tender, &[]);
        console.sign_in(&tender.token());
        console
    }

    /// The browser also reaches the `others`.
    fn unsigned(tender: &Client, others: &[&str]) -> Self {
        let origin = tender.setting("api_url").unwrap();
        let console = Self { browser: Chromium::start(&[&[origin.as_str()], others].concat()), origin };
        console.open(&console.origin);
        console
    }

    #[track_caller]
    fn sign_in(&self, token: &str) {
        self.shows("h1", "Sign in");
        self.fill("#token", token);
        self.follow("form button");
    }

    /// `address` follows `/console`.
    #[track_caller]
    fn visit(&self, address: &str) {
        self.open(&format!("{}/console{address}", self.origin));
        self.shows("#connection", "Live");
    }

    /// Checks what holds for every page, and takes its picture in both themes.
    #[track_caller]
    fn inspect(&self, name: &str) {
        let foreign = ".planted, style, [style], [onerror], script:not([src^='/console/'])";
        assert_eq!(self.each(foreign, "it.outerHTML"), [""; 0], "{name}");
        let nameless = self.each("a, button", "it.textContent.trim() || it.ariaLabel ? '' : it.outerHTML").concat();
        assert_eq!(nameless, "", "{name}");
        assert_eq!(self.eval("return document.documentElement.scrollWidth <= innerWidth"), true, "{name} is too wide");
        let ground = |theme: &str| {
            self.eval(&format!("document.documentElement.dataset.theme = '{theme}'"));
            self.screenshot(&format!("{name}-{theme}"));
            self.each("body", "getComputedStyle(it).backgroundColor")
        };
        assert_ne!(ground("dark"), ground("light"), "{name}");
    }

    /// As a page would that has not heard of a change yet.
    fn approve_anyway(&self) {
        let script =
            "document.querySelector('#gate fieldset').disabled = false; document.querySelector('#approve').submit()";
        self.leave(|| drop(self.eval(script)));
    }

    /// Where the form posts to.
    fn action(&self, form: &str) -> String {
        self.each(form, "it.getAttribute('action')").concat()
    }

    /// Posts as a form of another page would, and gives the refusal.
    #[track_caller]
    fn refused(&self, action: &str) -> String {
        let script =
            format!("Object.assign(document.querySelector('#sign-out'), {{action: {}}}).submit()", json!(action));
        self.leave(|| drop(self.eval(&script)));
        self.text("#trouble")
    }

    fn source(&self) -> String {
        self.each("html", "it.outerHTML").concat()
    }
}

impl Deref for Console {
    type Target = Chromium;

    fn deref(&self) -> &Chromium {
        &self.browser
    }
}

fn ours(manifest: &str) -> String {
    manifest.replace("deployments.plural.sh", "fleet.tender.dev")
}
