//! A run from its source to its outcome.

use std::{
    fs::File,
    io::Write,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use tender_proto::{
    rpc::{EndStep, FetchSource, Finish, Resume},
    run::{HarnessSettings, RunInputs, RunOutcome, StepCommand},
    task::CHUNK_BYTES,
    telemetry::SpanRecord,
    terraform::Outputs,
};
use tokio::{sync::watch, task::spawn_blocking};

use crate::{
    artifact, environment,
    gate::Turn,
    link::Link,
    log::Log,
    parking,
    step::{End, StepRunner, Stop},
    terraform::{Backend, Tool, Writes},
    workspace::Workspace,
};

pub struct Stages<'a> {
    pub settings: &'a HarnessSettings,
    pub inputs: &'a RunInputs,
    pub resume: Option<&'a Resume>,
    pub dir: &'a Path,
    pub link: &'a Link,
    pub log: &'a Log,
    pub stop: &'a watch::Sender<Option<Stop>>,
    pub writes: &'a Writes,
    pub backend: Option<Arc<Backend>>,
    /// Set while it waits for a step's turn, and for good if the run ends there.
    pub is_idle: AtomicBool,
}

/// What the steps run in and with.
struct Site<'a> {
    workspace: Workspace,
    runner: StepRunner,
    tool: Option<Tool<'a>>,
}

enum Ending {
    Passed(Option<Outputs>),
    Stopped(Stop),
    Parked,
}

impl Stages<'_> {
    /// An error means that the gateway could not be told the outcome.
    pub async fn run(&self) -> Result<()> {
        let ending = match self.prepare().await {
            Ok(mut site) => {
                let ending = self.run_steps(&mut site).await;
                site.runner.close();
                ending?
            }
            Err(error) => Ending::Stopped(error.into()),
        };
        self.writes.settled().await;
        let (outcome, outputs) = match ending {
            Ending::Parked => return Ok(()),
            Ending::Passed(outputs) => (RunOutcome::Successful, outputs),
            Ending::Stopped(Stop::Cancel) => {
                self.log.note("Cancelled");
                (RunOutcome::Cancelled, None)
            }
            Ending::Stopped(Stop::Failure(reason)) => {
                self.log.note(&format!("Failed: {reason}"));
                (RunOutcome::Failed { reason: self.log.mask(&reason) }, None)
            }
        };
        self.link.while_wanted(self.log.flush()).await?;
        self.link.ask(&Finish { runner: self.link.runner(), outcome, outputs }).await
    }

    async fn prepare(&self) -> Result<Site<'_>> {
        let workspace = Workspace::create(self.dir, self.settings.isolated)?;
        self.fill(workspace.clone()).await?;
        self.inputs.files.iter().try_for_each(|file| workspace.write(file))?;
        let workdir = workspace.workdir(&self.inputs.workdir)?;
        let tool = self.inputs.terraform.as_ref().map(|terraform| Tool::prepare(self, terraform, &workdir));
        let runner = StepRunner {
            records: self.dir.join("steps"),
            workdir,
            environment: environment::prepare(self, workspace.home())?,
            trace: self.settings.trace.clone(),
            time_limit: self.inputs.step_timeout,
            grace: self.inputs.grace,
            log: self.log.clone(),
            stop: self.stop.subscribe(),
            writes: self.writes.clone(),
            spawned: 0,
            started: Vec::new(),
        };
        Ok(Site { workspace, runner, tool: tool.transpose()? })
    }

    async fn fill(&self, workspace: Workspace) -> Result<()> {
        if let Some(resume) = self.resume {
            let unpacked =
                artifact::download(self.link, &resume.folders, move |tar| Ok(parking::unpack(&workspace, tar)?));
            return unpacked.await.context("cannot restore the folders of the run's earlier runner");
        }
        let tar = self.dir.join("source.tar");
        self.fetch_source(&tar).await.context("cannot fetch the stack's folder")?;
        // A large source must not hold up the pulses.
        spawn_blocking(move || workspace.unpack(&tar)).await?
    }

    async fn fetch_source(&self, tar: &Path) -> Result<()> {
        let mut file = File::create(tar)?;
        for index in 0..u32::MAX {
            let chunk = self.link.ask(&FetchSource { runner: self.link.runner(), index }).await?;
            file.write_all(&zstd::bulk::decompress(&chunk.zstd, CHUNK_BYTES)?)?;
            if index + 1 >= chunk.count {
                break;
            }
        }
        Ok(())
    }

    async fn run_steps(&self, site: &mut Site<'_>) -> Result<Ending> {
        let first = self.resume.map_or(0, |resume| resume.step);
        for (index, step) in self.inputs.steps.iter().enumerate().skip(first) {
            // Whoever approves must be able to read all that came before.
            self.link.while_wanted(self.log.flush()).await?;
            if let Some(tool) = &mut site.tool {
                tool.get_ready(step).await;
            }
            self.is_idle.store(true, Ordering::Relaxed);
            let mut spans = Vec::new();
            let turn = self.await_turn(index, step, &site.workspace, &mut spans).await?;
            self.is_idle.store(!matches!(turn, Turn::Go | Turn::Skip), Ordering::Relaxed);
            match turn {
                Turn::Go => {}
                Turn::Skip => {
                    self.log.note(&format!("Skipping {} {}: the plan is empty", step.stage, step.name));
                    continue;
                }
                Turn::Stop(stop) => return Ok(Ending::Stopped(stop)),
                Turn::Parked => return Ok(Ending::Parked),
            }
            self.log.note(&format!("{} {}: {}", step.stage, step.name, self.command_line(step)));
            let mut span = self.span(step.stage.to_string(), step);
            site.runner.trace = span.trace.clone();
            let End { exit_code, stop } = match &mut site.tool {
                Some(tool) => tool.run(step, &mut site.runner).await,
                None => site.runner.run(step).await,
            };
            self.link.ask(&EndStep { runner: self.link.runner(), step: index, exit_code }).await?;
            span.failed = exit_code != 0 || stop.is_some();
            span.attributes.insert("process.exit.code".into(), exit_code.to_string());
            spans.push(span.ended());
            self.link.send_spans(spans).await;
            if let Some(stop) = stop {
                return Ok(Ending::Stopped(stop));
            }
        }
        Ok(match &site.tool {
            Some(tool) => tool.outputs(&mut site.runner).await.map_or_else(Ending::Stopped, Ending::Passed),
            None => Ending::Passed(None),
        })
    }

    pub fn span(&self, name: String, step: &StepCommand) -> SpanRecord {
        let attributes = [("tender.step".into(), self.log.mask(&step.name))].into();
        SpanRecord { attributes, ..SpanRecord::begin(&self.settings.trace, name) }
    }

    /// One line, however long a script is. It is masked first, since a cut could break a secret up.
    fn command_line(&self, step: &StepCommand) -> String {
        const LONGEST: usize = 200;
        let words: Vec<_> = [&step.cmd].into_iter().chain(&step.args).map(String::as_str).collect();
        let masked = self.log.mask(&words.join(" "));
        let line = masked.split_whitespace().collect::<Vec<_>>().join(" ");
        if line.chars().count() > LONGEST { line.chars().take(LONGEST).chain(['…']).collect() } else { line }
    }
}
