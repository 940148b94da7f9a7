//! Losing NATS's disk, and coming back from a backup.

use std::fs;

use tender_proto::run::Phase::{Lost, Successful};
use tender_proto::status::PlacementState::{Healthy, Held};
use tender_tests::{Installation, Kubernetes, Program, Signal};

use crate::assert_has;
use crate::fixtures::services::{Namespace, config_map, global_service};
use crate::fixtures::{audit, cluster, from_git, secret, terraform};

const CONTROL_PLANE: [&str; 4] = ["api", "gateway", "scheduler", "expander"];
const APP: &str = "globalservice/app";

fn as_operator(tender: &Installation, command: &str, file: &str) -> Program {
    tender.command(command).arg(tender.path(file)).env("TENDER_CONFIG", tender.path("tender.toml"))
}

fn stop_control_plane(tender: &mut Installation) {
    CONTROL_PLANE.iter().for_each(|service| tender.signal(service, Signal::TERM));
    CONTROL_PLANE.iter().for_each(|service| tender.await_exit(service));
}

#[test]
fn a_restore_redeploys_nothing_and_holds_what_the_backup_does_not_know() {
    require!(Kubernetes::TOOLS, &["terraform"]);
    let (namespace, (mut tender, stacks)) = (Namespace::new("restored"), terraform::install(&[]));
    let site = |handle: &str, region| cluster(handle, "tier: edge", region);
    let service = |name| {
        let source = format!("configurationRef: {{name: login}}, {}", from_git("steps", name));
        global_service(name, "tier: edge", "restored", &source)
    };
    let app = config_map("app", "{{ cluster.metadata.region }}-{{ configuration.password }}");
    stacks.repo.commit(&[("app/a.yaml.liquid", &app), ("late/a.yaml.liquid", &config_map("late", "new"))]);
    tender.apply(&[site("ahead", "north"), site("level", "north"), secret("login", "password: quince")].concat());
    for handle in ["ahead", "level"] {
        tender.add_worker(handle, &namespace.kubernetes);
    }
    let (net, gated, busy) = (stacks.stack("net"), stacks.stack("gated"), stacks.stack("busy"));
    let hold = busy.hold("apply");
    tender.apply(&[service("app"), net.terraform(""), gated.manifest(), busy.manifest_with("steps", "")].concat());
    tender.wait(APP, "ready");
    net.becomes(&tender, "successful");
    gated.becomes(&tender, "pending-approval");
    busy.reaches("plan apply");
    tender.mark_trail();
    let (state, log, trail, head) =
        (net.state(&tender), net.log(&tender), tender.events(), tender.tender("audit verify"));

    as_operator(&tender, "backup", "saved").run();
    assert!(!String::from_utf8_lossy(&fs::read(tender.path("saved")).unwrap()).contains("quince"));
    assert_has(&as_operator(&tender, "restore", "saved").fails(1), &["restore into an empty one"]);

    // What the backup does not know.
    hold.release();
    busy.becomes(&tender, "successful");
    tender.apply(&(site("ahead", "south") + &service("late")));
    [APP, "globalservice/late"].iter().for_each(|service| tender.wait(service, "ready"));
    let (deployed, lost) = (namespace.versions(), tender.events());

    // The services come up on the empty disk first, and the workers hear that they have no tasks.
    stop_control_plane(&mut tender);
    tender.kill("nats");
    fs::remove_dir_all(tender.path("jetstream")).unwrap();
    tender.restart_unawaited("nats");
    tender.restart_together(&CONTROL_PLANE);
    assert_has(&as_operator(&tender, "backup", "saved").fails(1), &["no resources"]);
    assert_has(&as_operator(&tender, "restore", "saved").fails(1), &["stop every service"]);
    stop_control_plane(&mut tender);
    as_operator(&tender, "restore", "saved").run();
    tender.restart_unawaited("nats");
    tender.restart_together(&CONTROL_PLANE);

    tender.row_becomes(APP, "level", Healthy);
    assert_has(&tender.row_becomes(APP, "ahead", Held).message.unwrap(), &["ahead of the backup"]);
    ["ahead", "level"].iter().for_each(|handle| tender.await_heartbeats(handle));
    assert_eq!((net.state(&tender), net.log(&tender), &namespace.versions()), (state, log, &deployed));
    assert_eq!(tender.events()[..trail.len()], trail);
    tender.tender(&format!("audit verify --head {}", head.split_whitespace().last().unwrap()));
    for (stack, phase, ledger) in [(&net, Successful, "apply"), (&gated, Lost, "plan"), (&busy, Lost, "plan apply")] {
        assert_eq!((stack.phases(&tender), stack.ledger()), (vec![phase], ledger.into()));
    }
    tender.fails(1, "approve stack/gated --yes");

    // A worker that starts now knows only its inventory.
    tender.restart("worker-ahead");
    tender.await_heartbeats("ahead");
    tender.wait(APP, "pending-approval");
    assert_eq!(namespace.versions(), deployed);
    tender.apply(&service("late"));
    tender.wait("globalservice/late", "ready");
    assert_has(&tender.says(&format!("approve {APP} --yes")), &["1 cluster: ahead", "ahead-app", "prune"]);
    tender.wait(APP, "ready");
    namespace.becomes(&["ahead-app=north-quince", "ahead-late=new", "level-app=north-quince", "level-late=new"]);
    assert_eq!(namespace.versions()["level-app"], deployed["level-app"]);

    // The stack has no gate of its own.
    tender.tender("run stack/busy");
    busy.approve(&tender);
    hold.release();
    busy.becomes(&tender, "successful");
    audit::assert_unbroken(&tender);
    assert!(tender.events().iter().all(|event| lost.iter().all(|old| old.id != event.id || old.time == event.time)));
    tender.tender("audit verify");
    tender.assert_all_running();
}
