//! Taking in events, and putting the work that each causes on the agenda.

use jiff::Timestamp;
use tender_proto::{
    brake::Brake,
    expand::Answer,
    global_stack::Mark,
    ids::{Partition, ResourceKey},
    kinds::Kind,
    resource::Resource,
    trace::Trace,
};

use super::{Core, Event, GlobalStack, Need, Work, service, sources};

impl Core {
    pub fn observe(&mut self, event: Event, now: Timestamp) {
        match event {
            Event::Resource { resource, sequence } => self.observe_resource(*resource, sequence),
            Event::Facts { facts, sequence } => {
                let handle = facts.handle.clone();
                if self.catalog.set_facts(facts, sequence) {
                    self.cluster_changed(&handle, None);
                }
            }
            Event::Task { task, sequence } => {
                let partition = Partition::of_service(&task.service);
                if self.holds(partition).is_some_and(|lease| lease < task.lease) {
                    self.leases.remove(&partition);
                }
                self.names_by_owner.entry(task.owner.clone()).or_default().insert(task.service.clone());
                self.names_by_cluster.entry(task.cluster.clone()).or_default().insert(task.service.clone());
                self.placement_changed(&task.service, &task.cluster);
                service(&mut self.services, &task.service).observe_task(*task, sequence, &mut self.agenda);
            }
            Event::Report(report) => {
                self.placement_changed(&report.service, &report.cluster);
                service(&mut self.services, &report.service).observe_report(*report, &mut self.agenda);
            }
            Event::Answer { answer, trace } => self.observe_answer(*answer, trace, now),
            Event::ServiceStatus(status) => service(&mut self.services, &status.service).observe_status(*status),
            Event::StackStatus(status) => {
                self.runs_changed(&status.stack);
                self.stacks.entry(status.stack.clone()).or_default().observe_status(*status);
            }
            Event::GlobalStackStatus(status) => {
                let global = self.global_stacks.entry(status.owner.clone()).or_default();
                global.observe_status(*status, &mut self.stacks, &mut self.agenda);
            }
            Event::Run(run) => {
                self.runs_changed(&run.stack);
                self.agenda.now(Work::Stack(run.stack.clone()));
                self.hearing.track(&run, now);
                self.stacks.entry(run.stack.clone()).or_default().observe_run(*run);
            }
            Event::Terraform(state) => {
                self.agenda.now(Work::Stack(state.stack.clone()));
                self.stacks.entry(state.stack.clone()).or_default().observe_state(&state);
            }
            Event::Outputs { outputs, sequence } => {
                let stack = outputs.stack.clone();
                if self.catalog.set_outputs(*outputs, sequence) {
                    let trace = self.catalog.entry(&stack).map(|entry| entry.resource.trace.clone());
                    trace.iter().for_each(|trace| self.outputs_changed(&stack, trace));
                }
            }
            Event::Rollouts(record) => {
                if let Some(name) = record.service.clone() {
                    service(&mut self.services, &name).observe_rollouts(*record, &mut self.agenda);
                } else {
                    self.global_stacks.entry(record.owner.clone()).or_default().observe_rollouts(*record);
                }
            }
            Event::Controls(controls) => {
                if let Some(name) = controls.service.clone() {
                    service(&mut self.services, &name).observe_controls(*controls, &mut self.agenda);
                } else {
                    self.global_stack(&controls.owner).observe_controls(*controls);
                }
            }
            Event::Loaded { load, content } => {
                service(&mut self.services, &load.service).observe_blob(load, &content, &mut self.agenda);
            }
            Event::Heard(handle) => {
                if self.presences.hear(&handle, now) {
                    self.dependents.remove(&Need::Return).into_iter().flatten().for_each(|work| self.agenda.now(work));
                }
            }
            Event::RunnerPulse { run, attempt } => self.hearing.runner(&run, attempt, now),
            Event::GatewayPulse => self.hearing.gateway(now),
            Event::Pushed(urls) => self.pushed(&urls),
            Event::Lease { partition, epoch: Some(epoch) } => {
                self.leases.insert(partition, epoch);
                self.presences.start_listening(now);
                self.restart(|candidate| candidate == partition);
            }
            Event::Lease { partition, epoch: None } => drop(self.leases.remove(&partition)),
            Event::Reconnected => {
                self.presences.start_listening(now);
                self.restart(|_| true);
            }
            Event::Refresh(key) => {
                if let Some(name) = self.catalog.live(&key).and_then(|entry| self.catalog.service_name(&entry.resource))
                {
                    service(&mut self.services, &name).refresh(&key, &mut self.agenda);
                } else if let Some(stack) = self.stacks.get_mut(&key) {
                    stack.restart();
                    self.agenda.now(Work::Stack(key));
                } else if key.kind == Kind::GlobalStack {
                    self.global_stack(&key).refresh();
                }
            }
        }
    }

    fn observe_resource(&mut self, resource: Resource, sequence: u64) {
        let (key, trace) = (resource.key.clone(), resource.trace.clone());
        let brakes = [self.catalog.entry(&key).and_then(|old| Brake::of(&old.resource)), Brake::of(&resource)];
        let context_name = resource.context_name().map(String::from);
        let mark = Mark::of(&resource);
        let Some(handles) = self.catalog.set_resource(resource, sequence) else { return };
        if let Some(Mark { parent, cluster, .. }) = mark {
            self.agenda.now(Work::fan_out(&parent, &cluster));
            self.global_stacks.entry(parent).or_default().observe_stack(cluster);
        } else if key.kind == Kind::GlobalStack {
            self.global_stack(&key).caused_by(&trace);
        }
        if let Some(name) = context_name {
            self.wake(&Need::Context(name), &trace);
        }
        for owner in self.catalog.links.copies(&key).chain([&key]).cloned().collect::<Vec<_>>() {
            self.enlist(owner, &trace);
        }
        brakes.iter().flatten().for_each(|brake| self.brake_changed(brake, &trace));
        if key.kind == Kind::InfrastructureStack {
            self.stacks.entry(key.clone()).or_default();
            self.agenda.now(Work::Stack(key.clone()));
            self.outputs_changed(&key, &trace);
        }
        self.wake(&Need::Kind(key.kind), &trace);
        self.wake(&Need::Resource(key), &trace);
        for handle in handles {
            self.wake(&Need::Handle(handle.clone()), &trace);
            self.cluster_changed(&handle, Some(&trace));
        }
    }

    /// It is read again afterwards.
    fn global_stack(&mut self, key: &ResourceKey) -> &mut GlobalStack {
        self.agenda.now(Work::GlobalStack(key.clone()));
        self.global_stacks.entry(key.clone()).or_default()
    }

    fn runs_changed(&mut self, stack: &ResourceKey) {
        self.dependents.remove(&Need::Runs(stack.clone())).into_iter().flatten().for_each(|work| self.agenda.now(work));
    }

    pub(super) fn enlist(&mut self, owner: ResourceKey, cause: &Trace) {
        let Some(name) = self.catalog.entry(&owner).and_then(|entry| self.catalog.service_name(&entry.resource)) else {
            return;
        };
        service(&mut self.services, &name).enlist(&owner, &mut self.agenda);
        let names = self.names_by_owner.entry(owner).or_default();
        names.insert(name);
        names.clone().into_iter().for_each(|name| self.wake(&Need::Service(name), cause));
    }

    fn brake_changed(&mut self, brake: &Brake, cause: &Trace) {
        let Some(owner) = &brake.target else {
            return self.services.values_mut().for_each(|it| it.brake_changed(brake, cause, &mut self.agenda));
        };
        for name in self.names_by_owner.get(owner).into_iter().flatten() {
            service(&mut self.services, name).brake_changed(brake, cause, &mut self.agenda);
        }
    }

    fn placement_changed(&mut self, service: &str, cluster: &str) {
        let need = Need::Placement { service: service.into(), cluster: cluster.into() };
        self.dependents.remove(&need).into_iter().flatten().for_each(|work| self.agenda.now(work));
    }

    fn outputs_changed(&mut self, stack: &ResourceKey, cause: &Trace) {
        self.wake(&Need::Outputs(stack.clone()), cause);
        for handle in self.catalog.update_readers(stack) {
            self.cluster_changed(&handle, Some(cause));
        }
    }

    fn wake(&mut self, need: &Need, cause: &Trace) {
        for work in self.dependents.remove(need).unwrap_or_default() {
            match &work {
                Work::Claim { service: name, .. } => service(&mut self.services, name).caused_by(cause),
                Work::Stack(key) => self.stacks.entry(key.clone()).or_default().caused_by(cause),
                Work::GlobalStack(key) => self.global_stacks.entry(key.clone()).or_default().caused_by(cause),
                _ => {}
            }
            self.agenda.now(work);
        }
    }

    fn cluster_changed(&mut self, handle: &str, cause: Option<&Trace>) {
        self.cluster_causes.extend(cause.map(|cause| (handle.into(), cause.clone())));
        for service in self.services.values_mut() {
            service.cluster_changed(handle, &mut self.agenda);
        }
        for key in self.global_stacks.keys() {
            self.agenda.now(Work::fan_out(key, handle));
        }
    }

    fn pushed(&mut self, urls: &[String]) {
        let repositories: Vec<_> = urls.iter().map(|url| sources::Repository::of(url)).collect();
        for service in self.services.values_mut() {
            service.pushed(&repositories, &mut self.agenda);
        }
        for (key, global) in &mut self.global_stacks {
            if global.pushed(&repositories) {
                self.agenda.now(Work::GlobalStack(key.clone()));
            }
        }
        for (key, stack) in &mut self.stacks {
            if stack.pushed(&repositories) {
                self.agenda.now(Work::Stack(key.clone()));
            }
        }
    }

    fn observe_answer(&mut self, answer: Answer, trace: Option<Trace>, now: Timestamp) {
        if self.holds(answer.ticket.partition) != Some(answer.ticket.lease) {
            return;
        }
        match answer.ticket.service.clone() {
            Some(name) => service(&mut self.services, &name).observe_answer(answer, trace, now, &mut self.agenda),
            None if answer.ticket.owner.kind == Kind::GlobalStack => {
                self.global_stack(&answer.ticket.owner).observe_answer(answer, trace, now);
            }
            None => {
                self.agenda.now(Work::Stack(answer.ticket.owner.clone()));
                self.stacks.entry(answer.ticket.owner.clone()).or_default().observe_answer(answer, trace, now);
            }
        }
    }

    /// Forgets what was asked of expanders, and looks at everything in those partitions again.
    fn restart(&mut self, chosen: impl Fn(Partition) -> bool) {
        for (_, service) in self.services.iter_mut().filter(|(name, _)| chosen(Partition::of_service(name))) {
            service.restart(&mut self.agenda);
        }
        for (key, global) in self.global_stacks.iter_mut().filter(|(key, _)| chosen(Partition::of_stack(key))) {
            global.restart();
            self.agenda.now(Work::GlobalStack(key.clone()));
        }
        for (key, stack) in self.stacks.iter_mut().filter(|(key, _)| chosen(Partition::of_stack(key))) {
            stack.restart();
            self.agenda.now(Work::Stack(key.clone()));
        }
    }
}
