//! The spans for what reaches a scheduler by another way than an edit: a commit, and a person's word on a rollout.

use std::collections::HashMap;

use jiff::Timestamp;
use tender_proto::{
    expand::{Answer, Outcome},
    ids::{Partition, ResourceKey},
    rollout::Controls,
    trace::Trace,
};
use tender_telemetry::{Service, Span};

use crate::core::{Core, Event};

/// A GlobalStack's stacks poll each for itself, and share the trace of whichever finds a commit first.
#[derive(Default)]
pub struct Origins(HashMap<ResourceKey, (String, Trace)>);

impl Origins {
    /// A poll that finds new files is where a commit's trace starts. Any other leaves none.
    pub fn observe_answer(&mut self, core: &mut Core, answer: Box<Answer>, trace: Option<Trace>) {
        let (None, Outcome::Resolved(Ok(snapshot))) = (&trace, &answer.outcome) else {
            return core.observe(Event::Answer { answer, trace }, Timestamp::now());
        };
        let (ticket, head, revision) =
            (answer.ticket.clone(), core.head_of(&answer.ticket.owner), snapshot.revision.clone());
        let span = match self.0.get(&head).filter(|(known, _)| *known == revision) {
            Some((_, trace)) => Span::unrecorded(trace.clone()),
            None => Span::start(Service::Scheduler, "source changed", None),
        };
        let span = span.with_text("tender.resource", || head.to_string());
        let span = span.with_text("vcs.ref.head.revision", || revision.clone());
        core.observe(Event::Answer { answer, trace: Some(span.trace().clone()) }, Timestamp::now());
        if core.cause(ticket.service.as_deref(), &ticket.owner) == Some(span.trace()) {
            self.0.insert(head, (revision, span.trace().clone()));
        } else {
            span.discard();
        }
    }
}

/// Links the request that changed the controls to the trace of the rollout that it concerns.
pub fn trace_controls(core: &mut Core, controls: &Controls, request: &Trace) {
    let service = controls.service.as_deref();
    if core.holds(service.map_or_else(|| Partition::of_stack(&controls.owner), Partition::of_service)).is_some() {
        let span = Span::start(Service::Scheduler, "steer rollout", Some(request));
        let span = span.with_text("tender.resource", || controls.owner.to_string());
        let span = core.cause(service, &controls.owner).into_iter().fold(span, Span::caused_by);
        core.trace_orders(controls, span.trace());
    }
}
