//! `wait`.

use std::{io::IsTerminal, time::Duration};

use anyhow::{Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use tender_proto::{
    api::{RunStatus, Selection, Status, Summary},
    run::{Phase, StepState},
};

use super::get::{headline, progress};
use crate::{
    Usage,
    args::{Goal, spelling},
    client::{Client, Unavailable},
    output::{self, printable, word},
    target::{GLOBAL_STACK, STACK, Target, TargetKind},
};

pub const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How the target stands at one look.
#[derive(Default)]
struct Look {
    reached: bool,
    /// The goal cannot be reached without a new run.
    hopeless: bool,
    done: (u64, u64),
    summary: String,
}

pub async fn wait(client: &Client, target: &Target, goal: Goal, timeout: Duration) -> Result<()> {
    let has_gates = target.kind.is_service() || [STACK, GLOBAL_STACK, TargetKind::Run].contains(&target.kind);
    if (goal == Goal::PendingApproval && !has_gates) || (goal == Goal::Deleted && target.kind == TargetKind::Run) {
        bail!(Usage(format!("a {} is never {}", target.kind.name(), spelling(goal))));
    }
    let mut display = Display::new(target)?;
    let mut refresh = goal != Goal::Deleted;
    let deadline =
        tokio::time::Instant::now().checked_add(timeout).ok_or_else(|| Usage("--timeout is too long".into()))?;
    let outcome = loop {
        // Even the shortest time-out gets one whole look.
        let allowed = deadline.saturating_duration_since(tokio::time::Instant::now()).max(Duration::from_secs(5));
        let look = match tokio::time::timeout(allowed, look(client, target, goal, &mut refresh)).await {
            Ok(Ok(look)) => look,
            Ok(Err(error)) if error.is::<Unavailable>() => Look { summary: error.to_string(), ..Look::default() },
            Ok(Err(error)) => break Err(error),
            Err(_) => Look { summary: "the API does not answer".into(), ..Look::default() },
        };
        display.show(&look);
        if look.reached {
            break Ok(());
        } else if look.hopeless {
            break Err(anyhow!("{target} will not be {}: {}", spelling(goal), look.summary));
        } else if tokio::time::Instant::now() >= deadline {
            let waited = humantime::format_duration(timeout);
            break Err(anyhow!("timed out after {waited}: {target} is not {}: {}", spelling(goal), look.summary));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    };
    display.bar.abandon();
    outcome?;
    output::print(&format!("{} is {}\n", printable(&target.to_string()), spelling(goal)))
}

/// The first look has the sources fetched again, so `git push; tender wait` waits for that push.
async fn look(client: &Client, target: &Target, goal: Goal, refresh: &mut bool) -> Result<Look> {
    let TargetKind::Resource(kind) = target.kind else {
        return Ok(look_at_run(&target.run(client).await?.status, goal));
    };
    let selection = Selection { fresh: true, refresh: *refresh, ..target.selection() };
    let status = match target.find(client, kind, &selection).await? {
        Some(object) => object.status,
        None if goal == Goal::Deleted => {
            return Ok(Look { reached: true, summary: "Deleted".into(), ..Look::default() });
        }
        None => bail!(target.absence(client).await?),
    };
    if status.stale {
        return Ok(Look { summary: "no scheduler answers".into(), ..Look::default() });
    }
    *refresh = false;
    Ok(look_at_resource(&status, goal))
}

fn look_at_resource(status: &Status, goal: Goal) -> Look {
    let reached = match goal {
        Goal::Ready | Goal::Successful => status.state == Summary::Ready,
        Goal::PendingApproval => {
            status.state == Summary::PendingApproval
                || (status.state == Summary::Failed
                    && status.rollout.as_ref().is_some_and(|it| it.awaiting_approval > 0))
        }
        Goal::Failed => status.state == Summary::Failed,
        Goal::Observed => status.state == Summary::Observed,
        Goal::Deleted => false,
    };
    let (healthy, all) = progress(status);
    let summary = [word(&status.state), headline(status)].join(": ").trim_end_matches(": ").to_owned();
    let Some(run) = &status.run else {
        return Look { reached, hopeless: false, done: (healthy.into(), all.into()), summary };
    };
    let mut of_run = look_at_run(run, goal);
    if let Some(suspension) = status.suspensions.first() {
        of_run.summary = format!("{}; {suspension}", of_run.summary);
    }
    if status.waiting_for.is_empty() && status.errors.is_empty() && goal != Goal::Deleted {
        Look { reached, ..of_run }
    } else {
        // The fetch that this command asks for must not hide a run that is under way.
        let summary = if run.phase.is_final() { summary } else { format!("{}; {summary}", of_run.summary) };
        Look { reached, hopeless: false, summary, ..of_run }
    }
}

fn look_at_run(run: &RunStatus, goal: Goal) -> Look {
    let reached = match goal {
        Goal::Ready | Goal::Successful => run.phase == Phase::Successful,
        Goal::PendingApproval => run.phase == Phase::PendingApproval,
        Goal::Failed => run.phase.is_final() && run.phase != Phase::Successful,
        Goal::Deleted | Goal::Observed => false,
    };
    let running = run.steps.iter().find(|step| step.state == StepState::Running).map(|step| step.stage.to_string());
    let detail = run.message.clone().or(running).map(|detail| format!(": {detail}")).unwrap_or_default();
    let finished = run.steps.iter().filter(|step| step.state.is_passed()).count();
    Look {
        reached,
        hopeless: run.phase.is_final(),
        done: (finished as u64, run.steps.len() as u64),
        summary: format!("run {} is {}{detail}", run.name, word(&run.phase)),
    }
}

/// A bar on a terminal, and elsewhere a line for each change.
struct Display {
    bar: ProgressBar,
    last_line: String,
}

impl Display {
    fn new(target: &Target) -> Result<Self> {
        let style = ProgressStyle::with_template("{prefix:.bold} [{bar:20.green}] {pos}/{len} {wide_msg}")?;
        let bar =
            ProgressBar::new(0).with_style(style.progress_chars("=> ")).with_prefix(printable(&target.to_string()));
        Ok(Self { bar, last_line: String::new() })
    }

    fn show(&mut self, Look { done: (done, all), summary, .. }: &Look) {
        let summary = printable(summary).replace('\n', " ");
        let line = format!("{} {done}/{all} {summary}", self.bar.prefix());
        if !std::io::stderr().is_terminal() && line != self.last_line {
            eprintln!("{line}");
        }
        self.last_line = line;
        self.bar.set_length((*all).max(1));
        self.bar.set_position(*done);
        self.bar.set_message(summary);
    }
}
