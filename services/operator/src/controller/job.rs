//! One job, as a child process.

use std::{
    future::pending,
    io,
    path::Path,
    pin::pin,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use serde_json::Value;
use tender_kubernetes::{ObjectId, Term};
use tender_telemetry::metrics::CONTROLLER_TIME;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    process::{Child, Command},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    guard::Guard,
    history::{Event, Outcome},
    options::{Options, PREFIX},
    tail::Tail,
};

const LONGEST_LINE: u64 = 16 * 1024;
/// The exit code of `tender variant run` when it has run nothing, since its arguments were wrong.
const REFUSED: i32 = 2;
/// A daemon that left the job's group may hold its output open for ever.
const LAST_OUTPUT: Duration = Duration::from_secs(5);

pub struct Job<'a> {
    pub program: &'a Path,
    pub options: &'a Options,
    pub object: &'a ObjectId,
    pub event: Event,
    pub spec: &'a Value,
}

pub struct Ending {
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    pub log: Tail,
}

impl Ending {
    pub fn abrupt(outcome: Outcome, mut log: Tail, why: &str) -> Self {
        log.note(why);
        Self { outcome, exit_code: None, log }
    }

    pub fn is_refusal(&self) -> bool {
        self.exit_code == Some(REFUSED)
    }
}

impl Job<'_> {
    /// Returns only when nothing is left of the job's process group.
    pub async fn run(&self, term: &Term, abort: &CancellationToken) -> Ending {
        let mut log = Tail::default();
        if self.spec.is_null() {
            let why = "the object has no spec; give it the job's options, or `spec: {}` to run with their defaults";
            return Ending { exit_code: Some(REFUSED), ..Ending::abrupt(Outcome::Failed, log, why) };
        }
        let (guard, child, output) = match self.start() {
            Ok(started) => started,
            Err(error) => return Ending::abrupt(Outcome::Failed, log, &format!("cannot start the job: {error}")),
        };
        let began = Instant::now();
        let ended = {
            let mut reading = pin!(self.read(output, &mut log));
            let mut supervising = pin!(self.supervise(guard, child, term, abort));
            tokio::select! {
                () = &mut reading => supervising.await,
                ended = &mut supervising => {
                    let _ = timeout(LAST_OUTPUT, reading).await;
                    ended
                }
            }
        };
        CONTROLLER_TIME.observe_outcome(ended.as_ref().is_ok_and(|status| status.success()), began.elapsed());
        match ended {
            Ok(status) if status.success() => Ending { outcome: Outcome::Succeeded, exit_code: Some(0), log },
            Ok(status) if status.code().is_some() => Ending { outcome: Outcome::Failed, exit_code: status.code(), log },
            Ok(status) => Ending::abrupt(Outcome::Failed, log, &format!("the job ended with {status}")),
            Err((outcome, why)) => Ending::abrupt(outcome, log, &why),
        }
    }

    fn start(&self) -> io::Result<(Guard, Child, pipe::Receiver)> {
        let guard = Guard::start(self.program, self.options.grace())?;
        let group = guard.group().ok_or_else(|| io::Error::other("its guard has ended"))?;
        // One pipe for both streams keeps their order.
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = Command::new(self.program);
        command
            .args(["variant", "run", "--group-signals", "--dir"])
            .arg(&self.options.dir)
            .args(["--options-file", "-"]);
        command.args(self.options.words(self.event)).process_group(group.as_raw_nonzero().get());
        // With one of these, a `variant` that the job calls would become a controller.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with(PREFIX)) {
            command.env_remove(name);
        }
        let child = command.stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        Ok((guard, child, output))
    }

    async fn read(&self, output: pipe::Receiver, log: &mut Tail) {
        let (mut output, mut line) = (BufReader::new(output), Vec::new());
        while (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut line).await.is_ok_and(|count| count > 0) {
            log.push(&line);
            tracing::info!("{} | {}", self.object, String::from_utf8_lossy(&line).trim_end());
            line.clear();
        }
    }

    async fn supervise(
        &self,
        mut guard: Guard,
        mut child: Child,
        term: &Term,
        abort: &CancellationToken,
    ) -> Result<ExitStatus, (Outcome, String)> {
        // The job does nothing until it has its options, so it never works unguarded.
        let is_guarded = guard.pulse(term).await;
        let work = async {
            if let Some(mut input) = child.stdin.take() {
                // A job that does not read it says why itself.
                let _ = input.write_all(self.spec.to_string().as_bytes()).await;
            }
            child.wait().await
        };
        let overdue = async {
            match self.options.job_timeout {
                Some(limit) => sleep(limit).await,
                None => pending().await,
            }
        };
        let ended = tokio::select! {
            biased;
            status = work, if is_guarded => status.map_err(|error| (Outcome::Failed, format!("cannot wait for the job: {error}"))),
            () = overdue => Err((Outcome::Failed, format!("stopped: the job outlasted {PREFIX}JOB_TIMEOUT"))),
            () = abort.cancelled() => Err((Outcome::Interrupted, "stopped: its controller had to stop".into())),
            () = guard.vouch(term) => Err((Outcome::Interrupted, "stopped: its controller lost hold of it".into())),
        };
        // The tools that it ran may outlive it, and need the time to save their state.
        if !ended.as_ref().is_ok_and(|status| status.code().is_some() && term.lasts()) {
            guard.let_go();
            sleep(self.options.grace()).await;
        }
        guard.kill_group().await;
        let _ = child.kill().await;
        ended
    }
}
