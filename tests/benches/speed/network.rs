//! Argo CD listens on fixed ports of every address, and needs an address for each cluster. So nothing else is reachable.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use tender_tests::{Program, tools};

const ENTERED: &str = "TENDER_BENCH_PRIVATE_NETWORK";

/// Starts this program again in a network namespace that has only loopback.
pub fn enter_private() {
    if env::var_os(ENTERED).is_none() {
        let mut unshare = Command::new(tools::path("unshare"));
        unshare.arg("--net").args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"));
        unshare.arg(env::current_exe().expect("find this program")).args(env::args_os().skip(1));
        // Any build happens now, while there is a network.
        panic!("cannot run unshare: {}", unshare.env("TENDER_BIN", tools::tender()).env(ENTERED, "1").exec());
    }
    let routes = fs::read_to_string("/proc/self/net/route").expect("read the routes");
    assert!(routes.lines().count() <= 1, "this network is not private; unset {ENTERED}");
    Program::tool("ip").args(["link", "set", "lo", "up"]).run();
}
