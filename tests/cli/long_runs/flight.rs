//! `--keep-last` and `--snapshot-on`.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};

use crate::cuda::with_cuda;
use crate::support::card::Card;
use crate::support::daemon::State;
use crate::support::{Running, Sandbox, Trace, assert_near, build, wait_until};

fn stalls() -> PathBuf {
    build::program("tests/programs/stalls.c", "")
}

/// Returns once the program hangs, after about 40 turnovers.
fn until_stuck(sandbox: &Sandbox, options: &str) -> Running {
    let mut recording =
        sandbox.vesper(&format!("-o t {options}")).arg(stalls()).words("2 3").start();
    assert_eq!(recording.read_line(), "stuck");
    recording
}

/// The program and the C library were mapped long before the trace begins.
fn assert_only_the_end_is_kept(trace: &Trace) {
    assert!(trace.length < 3_000_000_000 && trace.property("DISCARDED_NS").len() >= 10);
    let stacks = trace.stacks();
    let count = |name| stacks.iter().filter(|stack| stack.contains(&name)).count();
    assert!(count("late") > 50 && count("early") == 0, "{} and {}", count("late"), count("early"));
    let late = stacks.iter().find(|stack| stack.contains(&"late")).unwrap();
    assert!(late[0].starts_with("stalls (") && late.contains(&"main"), "{late:?}");
}

fn wait_for_snapshot(sandbox: &Sandbox, name: &str) -> Trace {
    let path = sandbox.path(&format!("t/snapshot-{name}-1"));
    wait_until(|| path.join("traces.otf2").exists());
    Trace::read(&path)
}

#[test]
fn only_the_last_time_is_kept_with_its_names() {
    let sandbox = Sandbox::new();
    let recording = until_stuck(&sandbox, "-g --keep-last 1s");
    let segments = fs::read_dir(sandbox.path("t/vesper.spool.segments")).unwrap().count();
    assert!(segments <= 12, "{segments}");
    recording.finish().expect(3, "not kept");
    sandbox.trace().assert_whole();
    assert_only_the_end_is_kept(&sandbox.trace());
    assert!(!sandbox.path("t/vesper.spool.segments").exists());
}

#[test]
fn what_was_kept_survives_a_kill_of_the_recorder() {
    let sandbox = Sandbox::new();
    let recording = until_stuck(&sandbox, "-g --keep-last 2s");
    kill(recording.recorder(), Signal::SIGKILL).unwrap();
    assert_eq!(recording.finish().status, Some(3));
    sandbox.vesper("recover t").succeed();
    assert_only_the_end_is_kept(&sandbox.trace());
    assert_eq!(sandbox.trace().property("COMPLETE"), "false");
}

#[test]
fn a_size_bounds_the_spool() {
    let sandbox = Sandbox::new();
    let program = format!("cuda_program {} clustered", "5000 nap ".repeat(12));
    with_cuda(sandbox.vesper(&format!("--cuda --keep-last 1M -o t {program}")), 13).succeed();
    let report = sandbox.report("");
    let launches = |index: usize| report["kernels"][index]["launches"].as_u64().unwrap();
    assert!((1000..55_000).contains(&launches(0)) && launches(1) == 1, "{}", report["kernels"]);
}

#[test]
fn a_hang_leaves_a_snapshot_that_says_where() {
    let sandbox = Sandbox::new();
    let recording = until_stuck(&sandbox, "-g --keep-last 6s --snapshot-on no-progress=1s");
    let trace = wait_for_snapshot(&sandbox, "no-progress");
    assert!(trace.stacks().iter().any(|stack| stack.contains(&"late")));
    let report = sandbox.vesper("report t/snapshot-no-progress-1").succeed().stdout;
    assert!(report.contains("stuck < main"), "{report}");
    recording.finish().expect(3, "has made no progress for 1s");
    assert!(!sandbox.path("t/snapshot-no-progress-2").exists());
}

#[test]
fn silence_and_failure_are_triggers_too() {
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper("-o t --snapshot-on failure,no-output=1s").arg(stalls());
    let recording = vesper.words("0.2 0").start();
    wait_for_snapshot(&sandbox, "no-output");
    recording.finish().expect(3, "the command has failed");
    assert!(wait_for_snapshot(&sandbox, "failure").hits("stalls", "early") > 20);
    sandbox.vesper("-o u --snapshot-on failure true").succeed();
    assert!(!sandbox.path("u/snapshot-failure-1").exists());
    sandbox.vesper("--snapshot-on gpu-idle=5 true").run().expect(2, "needs --cuda");
}

#[test]
fn a_card_that_falls_idle_is_a_trigger() {
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let recording = crate::nec::start(&sandbox, "--keep-last 10s --snapshot-on ve-idle=1s");
    card.wait_for_readouts(tid, 250);
    assert!(!sandbox.path("t/snapshot-ve-idle-1").exists());
    card.with(tid, |thread| thread.state = State::Blocked);
    let (trace, name) = (wait_for_snapshot(&sandbox, "ve-idle"), card.location(tid));
    assert_near(
        trace.hits(&name, "hot") as f64 / trace.location(&name).samples.len() as f64,
        0.75,
        0.05,
    );
    recording.finish().expect(0, "VE0 has been idle");
}

#[test]
fn a_gpu_that_falls_idle_is_a_trigger() {
    let sandbox = Sandbox::new();
    let program = format!("cuda_program {} wait", "5 nap ".repeat(8));
    let words = format!("--cuda --cuda-counters nvml --snapshot-on gpu-idle=1s -o t {program}");
    let recording = with_cuda(sandbox.vesper(&words), 13).env("STAND_IN_IDLE", "1").start();
    assert_eq!(wait_for_snapshot(&sandbox, "gpu-idle").spans("plain").len(), 40);
    recording.finish().expect(0, "GPU0 has been idle");
}

#[test]
fn each_rank_of_a_job_keeps_its_end() {
    let sandbox = Sandbox::new();
    let rank = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_NTASKS=2 SLURM_PROCID=$rank SLURM_LOCALID=$rank \
                $VESPER job -g --keep-last 1s -o t -- \"$0\" 1.5 2 </dev/null";
    sandbox
        .shell(&format!("for rank in 0 1; do {rank} & done; wait; $VESPER merge t"))
        .arg(stalls())
        .succeed();
    let trace = sandbox.trace();
    assert_eq!(trace.locations("stalls (").len(), 2);
    assert!(trace.stacks().iter().all(|stack| !stack.contains(&"early")));
}
