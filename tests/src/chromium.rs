//! A real browser, driven through chromedriver.

use std::path::Path;
use std::{env, fs};

use fantoccini::actions::{InputSource, KeyAction, KeyActions};
pub use fantoccini::key::Key;
use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use reqwest::Url;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::remotes::listening;
use crate::{Port, Process, Program, deadline, eventually, eventually_has, temp_dir, tools};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/chromium.sh");
const FLAGS: &[&str] = &[
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    // Its sandbox does not start as root, which it is in its namespace.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--window-size=1440,1140",
];

/// An element is named by a CSS selector.
#[derive(Debug)]
pub struct Chromium {
    client: fantoccini::Client,
    runtime: Runtime,
    _driver: Process,
    _port: Port,
    _files: TempDir,
}

impl Chromium {
    pub const TOOLS: &[&str] = &["chromium", "chromedriver", "unshare", "ip", "socat"];

    /// It has a network of its own, and reaches only the servers on loopback that have these URLs.
    pub fn start(servers: &[&str]) -> Self {
        let (port, files, runtime) = (Port::reserve(), temp_dir(), Runtime::new().expect("start a runtime"));
        let ports = servers.iter().map(|url| Url::parse(url).ok().and_then(|url| url.port()).expect(url).to_string());
        let driver = Program::new("/bin/sh").args([SCRIPT, &port.to_string()]).args(ports);
        let driver = listening(driver.env("TMPDIR", files.path()), "chromedriver", &port);
        let capabilities = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": {"binary": tools::path("chromium"), "args": FLAGS},
            "timeouts": {"pageLoad": deadline().as_millis(), "script": deadline().as_millis()},
        });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(serde_json::from_value(capabilities).expect("an object"));
        let client = runtime.block_on(builder.connect(&format!("http://{}", port.address()))).expect("start Chromium");
        Self { client, runtime, _driver: driver, _port: port, _files: files }
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).expect(url);
    }

    pub fn url(&self) -> String {
        self.runtime.block_on(self.client.current_url()).expect("read the address").into()
    }

    /// What the body of a function returns. It is tried again if the page is replaced meanwhile.
    #[track_caller]
    pub fn eval(&self, script: &str) -> Value {
        let run = || self.runtime.block_on(self.client.execute(script, Vec::new()));
        eventually(script, || run().map_err(|error| error.to_string()))
    }

    /// What a person sees in all such elements, a line for each.
    #[track_caller]
    pub fn text(&self, selector: &str) -> String {
        self.each(selector, "it.checkVisibility() ? it.innerText : ''").join("\n")
    }

    /// An expression of `it`, for all such elements.
    #[track_caller]
    pub fn each(&self, selector: &str, expression: &str) -> Vec<String> {
        let script =
            format!("return [...document.querySelectorAll({})].map(it => String({expression}))", json!(selector));
        serde_json::from_value(self.eval(&script)).expect("a list of texts")
    }

    /// Waits until such elements show `part`, and gives all that they show.
    #[track_caller]
    pub fn shows(&self, selector: &str, part: &str) -> String {
        eventually_has(part, || match self.text(selector) {
            text if text.is_empty() => format!("no {selector} at {}", self.url()),
            text => text,
        })
    }

    /// Waits for the element, and clicks it.
    #[track_caller]
    pub fn click(&self, selector: &str) {
        let click = async || self.client.find(Locator::Css(selector)).await?.click().await;
        eventually(selector, || {
            self.runtime.block_on(click()).map_err(|error| format!("{error}\n{}", self.text("body")))
        });
    }

    /// [`Chromium::click`], and waits for the page that it leads to.
    #[track_caller]
    pub fn follow(&self, selector: &str) {
        self.leave(|| self.click(selector));
    }

    /// Does `act`, and waits until another page has loaded.
    #[track_caller]
    pub fn leave(&self, act: impl FnOnce()) {
        self.eval("window.left = true");
        act();
        crate::eventually_eq(true, || self.eval("return !window.left && document.readyState === 'complete'"));
    }

    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        let fill = async { self.client.find(Locator::Css(selector)).await?.send_keys(text).await };
        self.runtime.block_on(fill).expect(selector);
    }

    /// On whatever has the focus.
    #[track_caller]
    pub fn press(&self, key: Key) {
        let value = key.into();
        let stroke = KeyActions::new("keyboard".into()).then(KeyAction::Down { value }).then(KeyAction::Up { value });
        self.runtime.block_on(self.client.perform_actions(stroke)).expect("press a key");
    }

    /// As in a `Set-Cookie` header, even if no script can read it.
    pub fn cookie(&self, name: &str) -> Option<String> {
        let cookies = self.runtime.block_on(self.client.get_all_cookies()).expect("read the cookies");
        cookies.iter().find(|cookie| cookie.name() == name).map(ToString::to_string)
    }

    /// Saves what the window shows, if `TENDER_SCREENSHOTS` names a folder.
    pub fn screenshot(&self, name: &str) {
        let Some(folder) = env::var_os("TENDER_SCREENSHOTS") else { return };
        let picture = self.runtime.block_on(self.client.screenshot()).expect("take a screenshot");
        fs::write(Path::new(&folder).join(format!("{name}.png")), picture).expect("save the screenshot");
    }
}
