//! Runs steps, each in a process group of its own. It knows nothing of the gateway.

mod group;
mod memory;
mod output;
#[cfg(test)]
mod tests;

use std::{ffi::OsString, future::pending, io::PipeWriter, path::PathBuf, process::Command, time::Duration};

use anyhow::{Context, Result, anyhow};
use tender_proto::{run::StepCommand, trace::Trace};
use tokio::{sync::watch, time::sleep};

use self::{group::Group, memory::MemoryWatch, output::Output};
use crate::{SETTINGS_VARIABLE, log::Log, terraform::Writes};

const COULD_NOT_START: i32 = 127;

/// Why a run goes no further.
#[derive(Clone, Debug, PartialEq)]
pub enum Stop {
    Cancel,
    Failure(String),
}

impl Stop {
    /// The first cause stands.
    pub fn raise(self, stop: &watch::Sender<Option<Stop>>) {
        stop.send_if_modified(|stop| stop.is_none() && stop.replace(self).is_none());
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Failure(format!("{error:#}"))
    }
}

#[derive(Debug, PartialEq)]
pub struct End {
    pub exit_code: i32,
    pub stop: Option<Stop>,
}

pub struct StepRunner {
    /// The folder where the executor finds each step's process group.
    pub records: PathBuf,
    pub workdir: PathBuf,
    /// Added to the harness's own. Of two with one name, the later counts.
    pub environment: Vec<(OsString, OsString)>,
    /// The span of the step that runs.
    pub trace: Trace,
    pub time_limit: Duration,
    pub grace: Duration,
    pub log: Log,
    pub stop: watch::Receiver<Option<Stop>>,
    pub writes: Writes,
    pub spawned: usize,
    /// What a step leaves in the background may live, and write to the log, until the run ends.
    pub started: Vec<Started>,
}

/// Dropping it kills the processes, and then takes the last of their output.
pub struct Started {
    group: Group,
    output: Output,
}

impl StepRunner {
    pub async fn run(&mut self, step: &StepCommand) -> End {
        let (end, started) = self.supervise(step, None).await;
        self.started.extend(started);
        end
    }

    /// Runs a command of the harness's own, and keeps its standard output out of the log.
    pub async fn capture(&mut self, command: &StepCommand, stdout: PipeWriter) -> Result<(), Stop> {
        let (end, _killed) = self.supervise(command, Some(stdout)).await;
        end.stop.map_or(Ok(()), Err)
    }

    /// Kills what the steps have left running.
    pub fn close(self) {
        drop(self.started);
    }

    async fn supervise(&mut self, step: &StepCommand, stdout: Option<PipeWriter>) -> (End, Option<Started>) {
        let unstarted = |stop| (End { exit_code: COULD_NOT_START, stop: Some(stop) }, None);
        if let Some(stop) = self.stop.borrow().clone() {
            return unstarted(stop);
        }
        let failure = |what: String| Stop::Failure(format!("step {} ({}) {what}", step.name, step.stage));
        let memory = MemoryWatch::start();
        let mut started = match self.start(step, stdout) {
            Ok(started) => started,
            Err(error) => return unstarted(failure(format!("could not start {:?}: {error}", step.cmd))),
        };
        let exit = tokio::select! {
            biased;
            code = started.group.exit_code() => Ok(code),
            stop = raised(&mut self.stop) => Err(stop),
            () = sleep(self.time_limit) => Err(failure(format!("ran past its time limit of {:?}", self.time_limit))),
        };
        let end = match exit {
            Ok(0) => End { exit_code: 0, stop: None },
            Ok(code) => End { exit_code: code, stop: Some(failure(memory.explain(code))) },
            Err(stop) => {
                End { exit_code: started.group.interrupt(self.writes.outlast(self.grace)).await, stop: Some(stop) }
            }
        };
        started.output.drain();
        (end, Some(started))
    }

    fn start(&mut self, step: &StepCommand, stdout: Option<PipeWriter>) -> Result<Started> {
        let dir = self.workdir.join(step.dir.trim_start_matches('/'));
        let dir = dir.canonicalize().ok().filter(|dir| dir.is_dir());
        let dir = dir.with_context(|| format!("there is no folder {:?} in the working directory", step.dir))?;
        let (output, writer) = Output::open(self.log.clone())?;
        let mut command = Command::new(&step.cmd);
        command.args(&step.args).current_dir(&dir).envs(self.environment.iter().cloned());
        command.env("PWD", &dir).env("TRACEPARENT", self.trace.as_str()).env_remove(SETTINGS_VARIABLE);
        command.stdout(stdout.map_or_else(|| writer.try_clone(), Ok)?).stderr(writer);
        let group = Group::spawn(command, &self.records, self.spawned)
            .map_err(|error| anyhow!("{error}; check that the runner has this program, and that it is executable"))?;
        self.spawned += 1;
        Ok(Started { group, output })
    }
}

async fn raised(stop: &mut watch::Receiver<Option<Stop>>) -> Stop {
    let raised = stop.wait_for(Option::is_some).await.ok().and_then(|stop| stop.clone());
    match raised {
        Some(stop) => stop,
        None => pending().await,
    }
}
