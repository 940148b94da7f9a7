//! Which trace a resource's next decisions belong to.

use tender_proto::{global_stack::Mark, ids::ResourceKey, rollout::Controls, trace::Trace};

use super::Core;

impl Core {
    /// The trace of the newest change to a service, or else to a stack or a global stack.
    pub fn cause(&self, service: Option<&str>, owner: &ResourceKey) -> Option<&Trace> {
        match (service, self.global_stacks.get(owner)) {
            (Some(name), _) => self.services.get(name)?.cause(),
            (None, Some(global)) => global.cause(),
            (None, None) => self.stacks.get(owner)?.cause(),
        }
    }

    /// To be called before the controls are observed. An undo, a resume or a run is a change of its own, whereas an
    /// approval only lets the one under way go on.
    pub fn trace_orders(&mut self, controls: &Controls, trace: &Trace) {
        let is_ordered = |known: Option<&Controls>| {
            let (order, run) = known.map_or((&None, &None), |known| (&known.order, &known.run));
            (order, run) != (&controls.order, &controls.run)
        };
        match &controls.service {
            Some(name) => {
                let service = self.services.get_mut(name).filter(|it| is_ordered(it.controls(&controls.owner)));
                service.into_iter().for_each(|service| service.caused_by(trace));
            }
            None => {
                let global = self.global_stacks.get_mut(&controls.owner);
                let global = global.filter(|global| is_ordered(global.controls(&controls.uid)));
                global.into_iter().for_each(|global| global.caused_by(trace));
            }
        }
    }

    /// The GlobalStack that has made this stack, or else the resource itself.
    pub fn head_of(&self, owner: &ResourceKey) -> ResourceKey {
        let mark = self.catalog.entry(owner).and_then(|entry| Mark::of(&entry.resource));
        mark.map_or_else(|| owner.clone(), |mark| mark.parent)
    }
}
