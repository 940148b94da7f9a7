use std::{fs::File, path::Path};

use tempfile::{TempDir, tempdir};
use tender_proto::kinds::Stage;
use tokio::signal::unix::{SignalKind, signal};

use super::*;
use crate::{log::tests::uploaded, tests::until};

const LONG: Duration = Duration::from_secs(600);

fn runner(dir: &TempDir) -> (StepRunner, watch::Sender<Option<Stop>>) {
    // As the harness does, in case the tests were started with SIGINT ignored.
    drop(signal(SignalKind::interrupt()).unwrap());
    let (raise, stop) = watch::channel(None);
    let runner = StepRunner {
        records: dir.path().join("steps"),
        workdir: dir.path().into(),
        environment: vec![("GREETING".into(), "hello".into())],
        trace: Trace::start(),
        time_limit: LONG,
        grace: LONG,
        log: Log::create(&dir.path().join("log"), &["hunter2".into()], 1 << 20).unwrap(),
        stop,
        writes: Writes::default(),
        spawned: 0,
        started: Vec::new(),
    };
    (runner, raise)
}

fn shell(script: &str) -> StepCommand {
    crate::tests::shell(Stage::Plan, script)
}

fn failed(exit_code: i32, reason: &str) -> End {
    End { exit_code, stop: Some(Stop::Failure(reason.into())) }
}

/// Cancels the step once it has made the file `ready`.
async fn cancel(dir: &Path, runner: &mut StepRunner, raise: watch::Sender<Option<Stop>>, script: &str) -> End {
    let cancel = async {
        until(|| dir.join("ready").exists()).await;
        Stop::Cancel.raise(&raise);
    };
    let step = shell(script);
    tokio::join!(runner.run(&step), cancel).0
}

#[tokio::test]
async fn output_keeps_its_order_and_bytes_and_loses_its_secrets() {
    let dir = tempdir().unwrap();
    let (mut runner, _raise) = runner(&dir);
    let script = r"echo $GREETING; cat; printf '\377\033[1mhun' >&2; printf 'ter2 '; printf hunt >&2; exit 3";
    assert_eq!(runner.run(&shell(script)).await, failed(3, "step it (PLAN) exited with code 3"));
    let log = runner.log.clone();
    runner.close();
    assert_eq!(uploaded(&log).await, b"hello\n\xff\x1b[1m***** hunt");
}

#[tokio::test]
async fn a_step_that_cannot_start_or_is_killed_says_so() {
    let dir = tempdir().unwrap();
    let (mut runner, _raise) = runner(&dir);
    let end = runner.run(&StepCommand { cmd: "echo $GREETING".into(), ..shell("") }).await;
    assert!(matches!(end, End { exit_code: 127, stop: Some(Stop::Failure(why)) } if why.contains("could not start")));
    let end = runner.run(&shell("kill -9 $$")).await;
    assert!(matches!(end, End { exit_code: 137, stop: Some(Stop::Failure(why)) } if why.contains("memory")));
    let end = runner.run(&StepCommand { dir: "absent".into(), ..shell("") }).await;
    assert!(matches!(end.stop, Some(Stop::Failure(why)) if why.contains("no folder \"absent\"")));
}

#[tokio::test]
async fn a_background_process_holds_up_nothing_and_lives_until_the_run_ends() {
    let dir = tempdir().unwrap();
    let (mut runner, _raise) = runner(&dir);
    assert_eq!(runner.run(&shell("yes & echo $! >pid")).await.stop, None);
    assert_eq!(runner.run(&shell("kill -0 $(cat pid)")).await.stop, None);
    let lock = File::open(dir.path().join("steps/0.lock")).unwrap();
    assert!(lock.try_lock().is_err());
    runner.close();
    until(|| lock.try_lock().is_ok()).await;
}

#[tokio::test]
async fn a_cancelled_tool_may_save_its_state_after_its_wrapper_has_gone() {
    let dir = tempdir().unwrap();
    let (mut runner, raise) = runner(&dir);
    runner.grace = Duration::from_secs(5);
    let tool = r#"trap "kill -9 $PPID; sleep 0.2; echo >saved; exit" INT; echo >ready; while :; do sleep 0.05; done"#;
    let end = cancel(dir.path(), &mut runner, raise, &format!("trap : INT; sh -c '{tool}'; :")).await;
    assert_eq!(end, End { exit_code: 137, stop: Some(Stop::Cancel) });
    assert!(dir.path().join("saved").exists());
    assert_eq!(runner.run(&shell("echo >next")).await, End { exit_code: 127, stop: Some(Stop::Cancel) });
    assert!(!dir.path().join("next").exists());
}

#[tokio::test]
async fn a_step_that_ignores_the_interrupt_is_killed_after_the_grace() {
    let dir = tempdir().unwrap();
    let (mut runner, raise) = runner(&dir);
    runner.grace = Duration::from_millis(50);
    let end = cancel(dir.path(), &mut runner, raise, "trap '' INT; sleep 600 & echo >ready; wait").await;
    assert_eq!(end, End { exit_code: 137, stop: Some(Stop::Cancel) });
    let lock = File::open(dir.path().join("steps/0.lock")).unwrap();
    until(|| lock.try_lock().is_ok()).await;
}

#[tokio::test]
async fn a_step_past_its_time_limit_is_interrupted() {
    let dir = tempdir().unwrap();
    let (mut runner, _raise) = runner(&dir);
    runner.time_limit = Duration::from_millis(50);
    let end = runner.run(&StepCommand { cmd: "sleep".into(), args: vec!["600".into()], ..shell("") }).await;
    assert_eq!(end, failed(130, "step it (PLAN) ran past its time limit of 50ms"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn terragrunt_is_not_interrupted_while_its_tool_saves() {
    let dir = tempdir().unwrap();
    let (mut runner, raise) = runner(&dir);
    std::os::unix::fs::symlink("/bin/sh", dir.path().join("terragrunt")).unwrap();
    let save = "sleep 0.2; grep -q ^State:.S /proc/$PPID/status && echo >saved; exit";
    let tool = format!("trap '{save}' INT; echo >ready; while :; do sleep 0.05; done");
    std::fs::write(dir.path().join("tool"), tool).unwrap();
    let end = cancel(dir.path(), &mut runner, raise, "exec ./terragrunt -c 'sh tool; while :; do :; done'").await;
    assert_eq!(end, End { exit_code: 130, stop: Some(Stop::Cancel) });
    assert!(dir.path().join("saved").exists());
}
