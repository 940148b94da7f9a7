//! Doing the work that is due, and doing it again when its decision was not stored.

use std::time::Duration;

use jiff::Timestamp;
use tender_proto::kinds::Kind;

use super::{Context, Core, Decision, Service, StackWrite, Work, after, service, service::Neighbours};

const RETRY_DELAY: Duration = Duration::from_millis(250);

impl Core {
    /// The next decisions include every status that is waiting to be written.
    pub fn flush_statuses(&mut self) {
        for service in self.services.values_mut() {
            service.flush_statuses(&mut self.agenda);
        }
    }

    pub fn decide(&mut self, now: Timestamp) -> Vec<Decision> {
        let mut decisions = Vec::new();
        self.agenda.advance(now);
        while let Some(work) = self.agenda.pop() {
            let partition = work.partition();
            let Some(lease) = self.holds(partition) else { continue };
            let mut context = Context {
                settings: &self.settings,
                catalog: &self.catalog,
                presences: &self.presences,
                now,
                partition,
                lease,
                paced: self.paced,
                agenda: &mut self.agenda,
                dependents: &mut self.dependents,
                tickets: &mut self.tickets,
                decisions: &mut decisions,
            };
            match work {
                Work::Claim { service: name, owner } | Work::Vary { service: name, owner } => {
                    service(&mut self.services, &name).claim(&owner, &mut context)
                }
                Work::Place { service: name, cluster } => {
                    // Taken out for the moment, so that it can read the others.
                    let mut placed = self.services.remove(&name).unwrap_or_else(|| Service::new(&name));
                    let names = self.names_by_cluster.get(&cluster);
                    placed.place(
                        &cluster,
                        self.cluster_causes.get(&cluster),
                        &Neighbours { catalog: &self.catalog, services: &self.services, names },
                        &mut context,
                    );
                    self.services.insert(name, placed);
                }
                Work::Conclude { service: name, owner } => {
                    service(&mut self.services, &name).conclude(&owner, &mut context);
                }
                Work::Stack(key) => {
                    self.stacks.entry(key.clone()).or_default().decide(&key, &self.hearing, &mut context)
                }
                Work::GlobalStack(key) => self.global_stacks.entry(key.clone()).or_default().read(&key, &mut context),
                Work::FanOut { owner, cluster } => {
                    let global = self.global_stacks.entry(owner.clone()).or_default();
                    global.look(&owner, &cluster, self.cluster_causes.get(&cluster), &self.stacks, &mut context);
                }
                Work::Roll(key) => {
                    self.global_stacks.entry(key.clone()).or_default().conclude(&key, &self.stacks, &mut context);
                }
            }
        }
        self.cluster_causes.clear();
        decisions
    }

    /// The decision was not stored, or not all of it, so the work behind it is done again shortly.
    pub fn failed(&mut self, decision: &Decision, now: Timestamp) {
        let soon = after(now, RETRY_DELAY);
        match decision {
            Decision::Expand { request, .. } => match &request.ticket.service {
                Some(name) => service(&mut self.services, name).unsent(request, soon, &mut self.agenda),
                None if request.ticket.owner.kind == Kind::GlobalStack => {
                    self.global_stacks.entry(request.ticket.owner.clone()).or_default().refresh();
                    self.agenda.at(soon, Work::GlobalStack(request.ticket.owner.clone()));
                }
                None => {
                    self.stacks.entry(request.ticket.owner.clone()).or_default().restart();
                    self.agenda.at(soon, Work::Stack(request.ticket.owner.clone()));
                }
            },
            Decision::Service(write) => {
                service(&mut self.services, &write.status.service).unwritten(write, soon, &mut self.agenda);
            }
            Decision::Load(load) => service(&mut self.services, &load.service).unloaded(load, soon, &mut self.agenda),
            Decision::Bury { key, service: Some(name), .. } => self.agenda.at(soon, Work::conclude(name, key)),
            Decision::GlobalStack(write) => self.agenda.at(soon, Work::Roll(write.status.owner.clone())),
            Decision::Bury { key, .. } if key.kind == Kind::GlobalStack => {
                self.agenda.at(soon, Work::Roll(key.clone()))
            }
            Decision::Bury { key, .. } | Decision::Stack(StackWrite { stack: key, .. }) => {
                self.agenda.at(soon, Work::Stack(key.clone()));
            }
        }
    }
}
