//! A job that stops every expander that takes it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tender_tests::{Kubernetes, eventually_eq, temp_dir, tools, write_files};

use crate::assert_has;
use crate::fixtures::fleet::Fleet;
use crate::fixtures::services::{CHART, config_map};

#[test]
fn a_job_that_kills_expanders_is_set_aside_and_shown_until_its_source_changes() {
    require!(Kubernetes::TOOLS);
    let (mut fleet, bin) = (Fleet::start("poisoned", &["poisoned"]), temp_dir());
    let deaths = bin.path().join("deaths");
    // As the kernel would, for want of memory.
    let helm = format!("#!/bin/sh\nkill -s KILL $PPID\necho >>'{}'\n", deaths.display());
    write_files(bin.path(), &[("helm", &helm), ("deaths", "")]);
    fs::set_permissions(bin.path().join("helm"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", bin.path().display(), tools::search_path().display());
    fleet.tender.replace("expander", "PATH", path);

    write_files(&fleet.repo.path().join("toxic"), &CHART);
    fleet.repo.commit(&[("plain/a.yaml.liquid", &config_map("plain", "v1"))]);
    fleet.tender.apply(&(fleet.service("toxic") + &fleet.service("plain")));
    let count = || fs::read(&deaths).unwrap().len();
    for death in 1..=4 {
        eventually_eq(death, count);
        fleet.tender.restart("expander");
    }
    assert_has(&fleet.failed("toxic"), &["expanders stopped four times"]);
    fleet.ready("plain");

    fleet.repo.remove("toxic");
    fleet.repo.commit(&[("toxic/a.yaml.liquid", &config_map("toxic", "mended"))]);
    fleet.namespace.becomes(&["poisoned-plain=v1", "poisoned-toxic=mended"]);
    assert_eq!(count(), 4);
    fleet.tender.assert_all_running();
}
