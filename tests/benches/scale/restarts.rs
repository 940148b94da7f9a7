//! Killing the schedulers, or NATS, under a fleet that is up to date.

use tender_bus::Stream;

use crate::fleet::Fleet;
use crate::{timed, until};

pub fn schedulers(fleet: &mut Fleet) {
    without_effect(fleet, |fleet| {
        let took = timed(|| {
            fleet.tender.restart_unawaited("scheduler");
            await_schedulers(fleet);
        });
        format!("both schedulers killed: they answer for every service after {took:.1?}")
    });
}

/// Heartbeats and reports are kept in memory, so whatever NATS has of them afterwards has been said again.
pub fn nats(fleet: &mut Fleet) {
    without_effect(fleet, |fleet| {
        let back = timed(|| {
            fleet.tender.restart_unawaited("nats");
            until("workers that are back", fleet.clusters.len(), || fleet.held(Stream::Presence));
        });
        let rest = timed(|| {
            until("reports", fleet.deployments(), || fleet.held(Stream::Reports));
            await_schedulers(fleet);
        });
        format!("NATS killed: every worker is back after {back:.1?}, and every report after {:.1?}", back + rest)
    });
}

fn await_schedulers(fleet: &Fleet) {
    for name in &fleet.services {
        let answered =
            || fleet.api.services(&format!("name={name}&fresh=true")).iter().filter(|it| !it.status.stale).count();
        until("answers of a scheduler", 1, answered);
    }
    until("healthy deployments", fleet.deployments(), || fleet.healthy());
}

/// A change follows the fault through the same queues, so nothing that the fault caused can still be on its way.
fn without_effect(fleet: &mut Fleet, fault: impl FnOnce(&mut Fleet) -> String) {
    let counts = |fleet: &mut Fleet| [fleet.renders(), fleet.stored(Stream::Tasks) as usize, fleet.workers.applies()];
    let expected = counts(fleet).map(|count| count + fleet.services.len());
    let told = fault(fleet);
    fleet.retag();
    assert_eq!(counts(fleet), expected, "renders, tasks and applies after: {told}");
    fleet.check_values();
    println!("  {told}; nothing was rendered, assigned or applied again");
}
