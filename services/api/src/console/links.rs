//! The console's addresses. Names travel in the query, where no text has a special meaning.

use tender_proto::{api::RunStatus, global_stack::stack_for, ids::ResourceKey, kinds::Kind};
use url::form_urlencoded::Serializer;

pub const FLEET: &str = "/console";
pub const CLUSTER: &str = "/console/cluster";
pub const PLACEMENT: &str = "/console/service";
pub const ROLLOUT: &str = "/console/rollout";
pub const UNDO: &str = "/console/undo";
pub const STACKS: &str = "/console/stacks";
pub const STACK: &str = "/console/stack";
pub const RUN: &str = "/console/run";
pub const LOG: &str = "/console/log";
pub const TEXT: &str = "/console/text";
pub const INBOX: &str = "/console/inbox";
pub const AUDIT: &str = "/console/audit";
pub const ACT: &str = "/console/act";
pub const SIGN_IN: &str = "/console/sign-in";
pub const PROVIDER: &str = "/console/provider";
pub const CALLBACK: &str = "/console/callback";
pub const SIGN_OUT: &str = "/console/sign-out";

pub type Pairs<'a> = &'a [(&'a str, &'a str)];

/// Empty values are left out.
pub fn to(path: &str, pairs: Pairs) -> String {
    let query = Serializer::new(String::new()).extend_pairs(pairs.iter().filter(|pair| !pair.1.is_empty())).finish();
    if query.is_empty() { path.into() } else { format!("{path}?{query}") }
}

pub fn about(path: &str, key: &ResourceKey, more: Pairs) -> String {
    to(path, &[&[("kind", key.kind.token()), ("namespace", &key.namespace), ("name", &key.name)], more].concat())
}

pub fn cluster(handle: &str) -> String {
    to(CLUSTER, &[("handle", handle)])
}

/// What a service or a GlobalStack has on one cluster.
pub fn on_cluster(key: &ResourceKey, handle: &str) -> String {
    match key.kind {
        Kind::GlobalStack => about(STACK, &stack_for(key, handle), &[]),
        _ => about(PLACEMENT, key, &[("cluster", handle)]),
    }
}

pub fn run(stack: &ResourceKey, run: &RunStatus) -> String {
    about(RUN, stack, &[("run", &run.name)])
}

pub fn trail(key: &ResourceKey) -> String {
    to(AUDIT, &[("resource", &key.path())])
}

/// Where to go after a sign-in or an action. Whatever is not one of the console's own addresses means its first page.
pub fn inside(address: &str) -> &str {
    let is_own = address.strip_prefix(FLEET).is_some_and(|rest| rest.starts_with(['/', '?']) && !rest.contains("/."));
    if is_own && address.bytes().all(|byte| byte.is_ascii_graphic()) { address } else { FLEET }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_value_and_no_redirect_leaves_the_console() {
        let address = cluster("a&b=c #\"/é");
        assert_eq!(inside(&address), "/console/cluster?handle=a%26b%3Dc+%23%22%2F%C3%A9");
        for other in ["", "//example.com", "https://example.com/console", "/consoles", "/console/../v1", "/console?\n"]
        {
            assert_eq!(inside(other), FLEET);
        }
    }
}
