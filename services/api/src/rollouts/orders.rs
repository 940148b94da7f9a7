//! Pause, resume and undo.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tender_proto::{
    access::Role,
    api::{RolloutReceipt, RolloutRequest, UndoPreview},
    kinds::Kind,
    rollout::{Cause, Controls, Instruction, Order, Phase, Rollout, Rollouts},
};

use super::progress::row;
use crate::{Shared, Visitor, access::READING, error::Error};

type Receipt = Result<Json<RolloutReceipt>, Error>;

pub async fn pause(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Path(kind): Path<String>,
    Json(request): Json<RolloutRequest>,
) -> Receipt {
    let resource = api.rolled_out(&kind, &request, &visitor, (Role::Operator, "pausing")).await?;
    let pausing = api.control(&resource, &visitor, |controls, journal| {
        if controls.paused_by.is_some() {
            return Ok("already paused");
        }
        controls.paused_by = Some(visitor.identity.actor.clone());
        journal.note(&resource.key, "paused", number_in_force(&api.rollouts_of(&resource)), "");
        Ok("paused")
    });
    Ok(Json(RolloutReceipt { result: pausing.await?.into(), warnings: Vec::new() }))
}

#[derive(Deserialize, JsonSchema)]
pub struct ResumeRequest {
    #[serde(flatten)]
    target: RolloutRequest,
    /// Refuse unless this is what the resume would end.
    expect: Option<Hold>,
    /// Refuse unless the rollout with this number is still the one in force.
    number: Option<u64>,
}

/// What a resume ends: the first of these that is in force.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Hold {
    Pause,
    Undo,
    Halt,
}

impl ResumeRequest {
    fn check(&self, controls: &Controls, record: &Rollouts) -> Result<(), Error> {
        if let Some(seen) = self.number.filter(|seen| *seen != number_in_force(record)) {
            return Err(unheeded(record, seen));
        }
        let (hold, now) = match record.current() {
            _ if controls.paused_by.is_some() => (Some(Hold::Pause), "end a pause"),
            Some(current) if current.is_undo() => (Some(Hold::Undo), "end an undo"),
            Some(current) if current.phase == Phase::Halted => (Some(Hold::Halt), "accept a halt's failures"),
            _ => (None, "find no pause, undo or halt"),
        };
        if self.expect.is_some() && self.expect != hold {
            let key = &record.owner;
            return Err(Error::conflict(format!(
                "{key} has changed, and a resume would now {now}, so this did nothing; look at it again"
            )));
        }
        Ok(())
    }
}

/// Ending a pause accepts no failure and ends no undo, so each of those takes a resume of its own.
pub async fn resume(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Path(kind): Path<String>,
    Json(request): Json<ResumeRequest>,
) -> Receipt {
    let resource = api.rolled_out(&kind, &request.target, &visitor, (Role::Operator, "resuming")).await?;
    let key = &resource.key;
    let resuming = api.control(&resource, &visitor, |controls, journal| {
        let record = api.rollouts_of(&resource);
        request.check(controls, &record)?;
        if controls.paused_by.take().is_some() {
            journal.note(key, "resumed", number_in_force(&record), "after a pause");
            return Ok(None);
        }
        let current = record.current().filter(|current| current.is_open() || current.is_undo());
        let idle = || Error::conflict(format!("{key} has nothing to resume: it is not paused, halted or undone"));
        let current = current.ok_or_else(idle)?;
        let how = if current.is_undo() { "ending the undo" } else { "accepting the present failures" };
        journal.note(key, "resumed", current.number, how);
        give(controls, &record, &visitor, Instruction::Resume);
        Ok(Some(current.clone()))
    });
    let (resumed, record) = (resuming.await?, api.rollouts_of(&resource));
    let now = number_in_force(&record);
    let result = match resumed {
        None => "resumed".into(),
        Some(undo) if undo.is_undo() && now == undo.number => return Err(unheeded(&record, undo.number)),
        Some(undo) if undo.is_undo() => format!("resumed: the undo is over, and rollout {now} tries the source again"),
        Some(rollout) if now != rollout.number => return Err(unheeded(&record, rollout.number)),
        Some(_) => format!("resumed: rollout {now} goes on, with its present failures accepted"),
    };
    let warning = record.current().and_then(|current| match current.phase {
        _ if current.is_undo() => Some("an undo is in force; another `tender rollout resume` ends it".into()),
        Phase::Halted => Some(format!("rollout {now} is halted; another `tender rollout resume` accepts its failures")),
        _ => None,
    });
    Ok(Json(RolloutReceipt { result, warnings: warning.into_iter().collect() }))
}

pub async fn preview_undo(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,

    Path(kind): Path<String>,
    Query(request): Query<RolloutRequest>,
) -> Result<Json<UndoPreview>, Error> {
    let record = api.rollouts_of(&api.rolled_out(&kind, &request, &visitor, READING).await?);
    let (from, to) = ends_of_undo(&record, &request)?;
    Ok(Json(UndoPreview { from: row(from), to: row(to) }))
}

pub async fn undo(
    State(api): Shared,
    Extension(visitor): Extension<Visitor>,
    Path(kind): Path<String>,
    Json(request): Json<RolloutRequest>,
) -> Receipt {
    let resource = api.rolled_out(&kind, &request, &visitor, (Role::Operator, "undoing a rollout of")).await?;
    let undoing = api.control(&resource, &visitor, |controls, journal| {
        let record = api.rollouts_of(&resource);
        let (from, to) = ends_of_undo(&record, &request)?;
        api.guard_undo(&visitor, &resource, to)?;
        journal.note(&resource.key, "undo-requested", from.number, format!("back to rollout {}", to.number));
        give(controls, &record, &visitor, Instruction::Undo { to: to.number });
        Ok((from.number, record.origin(to)))
    });
    let ((from, origin), record) = (undoing.await?, api.rollouts_of(&resource));
    let undo = record.numbered(from + 1).filter(|next| next.cause == Cause::Undo(origin));
    let undo = undo.ok_or_else(|| unheeded(&record, from))?;
    let result = format!("undone: rollout {} puts back rollout {origin}", undo.number);
    Ok(Json(RolloutReceipt { result, warnings: Vec::new() }))
}

/// The rollout in force, and the one to put back.
fn ends_of_undo<'a>(record: &'a Rollouts, request: &RolloutRequest) -> Result<(&'a Rollout, &'a Rollout), Error> {
    let key = &record.owner;
    if key.kind == Kind::GlobalStack {
        let mend = "revert the change in its source, and approve the plans that follow";
        return Err(Error::invalid(format!("{key} cannot be undone, since only a new plan is safe to apply; {mend}")));
    }
    let refuse = |why: String| Error::conflict(format!("{key} {why}; see `tender rollout history`"));
    let current = record.current().ok_or_else(|| Error::conflict(format!("{key} has had no rollout to undo")))?;
    if let Some(seen) = request.from.filter(|seen| *seen != current.number) {
        return Err(unheeded(record, seen));
    }
    let target = match request.to {
        None => record.fallback().ok_or_else(|| {
            refuse(format!("has nothing to go back to: no rollout before {} was good", record.origin(current)))
        })?,
        Some(number) => record.numbered(number).ok_or_else(|| refuse(format!("keeps no rollout {number}")))?,
    };
    if record.origin(target) == record.origin(current) {
        return Err(refuse(format!("has rollout {} in force already", target.number)));
    } else if target.releases.is_none() {
        return Err(refuse(format!("has no stored bundles of rollout {}", target.number)));
    }
    Ok((current, target))
}

fn give(controls: &mut Controls, record: &Rollouts, visitor: &Visitor, action: Instruction) {
    let number = controls.order.as_ref().map_or(0, |last| last.number).max(record.obeyed) + 1;
    controls.ordered_by.insert(visitor.identity.actor.clone(), jiff::Timestamp::now());
    controls.order =
        Some(Order { number, actor: visitor.identity.actor.clone(), rollout: number_in_force(record), action });
}

pub fn number_in_force(record: &Rollouts) -> u64 {
    record.current().map_or(0, |current| current.number)
}

/// For an order that was given under the rollout `seen`, and has had no effect.
fn unheeded(record: &Rollouts, seen: u64) -> Error {
    let what = match number_in_force(record) {
        now if now == seen => "the scheduler has not carried this out".into(),
        now => format!("rollout {now} has overtaken rollout {seen}, so this changed nothing"),
    };
    Error::conflict(format!("{}: {what}; see `tender rollout status`", record.owner))
}
