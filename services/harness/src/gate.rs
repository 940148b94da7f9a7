//! Waiting for a step's turn, and giving up the runner when that takes long.

use anyhow::{Context, Result};
use tender_proto::{
    artifact::Artifact,
    rpc::{BeginStep, Park},
    run::{StepCommand, StepVerdict},
    telemetry::SpanRecord,
};
use tokio::time::{sleep, timeout};

use crate::{artifact, link::PATIENCE, parking, stages::Stages, step::Stop, workspace::Workspace};

pub enum Turn {
    Go,
    Skip,
    Stop(Stop),
    Parked,
}

enum Answer {
    Turn(Turn),
    /// With what it waits for.
    Gated(&'static str),
    Suspended,
}

impl Stages<'_> {
    pub async fn await_turn(
        &self,
        index: usize,
        step: &StepCommand,
        workspace: &Workspace,
        spans: &mut Vec<SpanRecord>,
    ) -> Result<Turn> {
        let mut answer = self.ask_turn(index).await?;
        if let Answer::Gated(what) = answer {
            self.log.note(&format!("Waiting for {what} before {} {}", step.stage, step.name));
            let span = self.span(format!("wait for {what}"), step);
            answer = self.wait_or_park(index, workspace).await?;
            spans.push(span.ended());
        }
        if matches!(answer, Answer::Suspended) {
            self.log
                .note(&format!("The stack is suspended, so {} {} waits for `tender resume`", step.stage, step.name));
        }
        loop {
            match answer {
                Answer::Turn(turn) => return Ok(turn),
                Answer::Gated(_) | Answer::Suspended => answer = self.ask_again(index).await?,
            }
        }
    }

    async fn wait_or_park(&self, index: usize, workspace: &Workspace) -> Result<Answer> {
        let packed = tokio::select! {
            biased;
            answer = self.pass_gate(index) => return answer,
            packed = self.pack_when_due(workspace) => packed,
        };
        match packed {
            Ok(folders) => {
                // Once the run is parked every other call is refused, so only this one's answer counts.
                let park = Park { runner: self.link.runner(), folders };
                match timeout(PATIENCE, self.link.insist(&park)).await.context("no gateway has answered for an hour")? {
                    Ok(true) => return Ok(Answer::Turn(Turn::Parked)),
                    Ok(false) => {}
                    Err(refusal) => self.log.note(&format!("This runner keeps waiting: {refusal}")),
                }
            }
            Err(error) => {
                self.log.note(&format!("This runner keeps waiting, as it cannot save its folders: {error:#}"))
            }
        }
        match self.ask_turn(index).await? {
            Answer::Gated(_) => self.pass_gate(index).await,
            answer => Ok(answer),
        }
    }

    async fn ask_turn(&self, index: usize) -> Result<Answer> {
        if let Some(stop) = self.stop.borrow().clone() {
            return Ok(Answer::Turn(Turn::Stop(stop)));
        }
        Ok(match self.link.ask(&BeginStep { runner: self.link.runner(), step: index }).await? {
            StepVerdict::Go => Answer::Turn(Turn::Go),
            StepVerdict::Skip => Answer::Turn(Turn::Skip),
            StepVerdict::Cancel => Answer::Turn(Turn::Stop(Stop::Cancel)),
            StepVerdict::Wait => Answer::Gated("approval"),
            StepVerdict::AwaitTurn => Answer::Gated("its turn in the rollout"),
            StepVerdict::Suspended => Answer::Suspended,
        })
    }

    async fn ask_again(&self, index: usize) -> Result<Answer> {
        let mut stop = self.stop.subscribe();
        tokio::select! {
            () = self.link.await_gate() => {}
            _ = stop.wait_for(Option::is_some) => {}
        }
        self.ask_turn(index).await
    }

    async fn pass_gate(&self, index: usize) -> Result<Answer> {
        loop {
            match self.ask_again(index).await? {
                Answer::Gated(_) => {}
                answer => return Ok(answer),
            }
        }
    }

    async fn pack_when_due(&self, workspace: &Workspace) -> Result<Artifact> {
        sleep(self.inputs.gate_timeout).await;
        let workspace = workspace.clone();
        let folders = artifact::upload(self.link, parking::LIMIT, move |tar| parking::pack(&workspace, tar)).await?;
        self.log.note("Giving up this runner. Once the run may go on, a new one carries on from here");
        self.log.flush().await;
        Ok(folders)
    }
}
