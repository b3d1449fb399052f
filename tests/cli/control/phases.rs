//! A program with three phases gives exactly its second, by each way of choosing.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use super::*;
use crate::support::{assert_spun, can_run_all_cases, wait_until};

/// `start` and `stop` are called before and after the second phase, while the program waits.
#[track_caller]
fn second_phase(sandbox: &Sandbox, options: &str, start: impl Fn(), stop: impl Fn()) -> Trace {
    // With -A, the copies that other tests run are sampled too.
    let own = sandbox.install(&program(), "phases");
    let vesper = sandbox.vesper("-e cpu-clock -o t").words(options).arg(&own);
    let mut recording = vesper.start();
    assert_eq!(recording.read_line(), "first");
    start();
    recording.write_line("");
    assert_eq!(recording.read_line(), "second");
    stop();
    recording.finish().expect(0, "  paused  ");
    let trace = sandbox.trace();
    trace.assert_whole();
    let samples = |thread, phase| {
        trace.samples_where(thread, |leaf| leaf.name == phase && own == leaf.module)
    };
    assert_eq!([samples("", "first"), samples("", "third")], [0, 0]);
    assert_spun(samples("middle (", "second") as f64, 200.0, 40.0, 997.0);
    assert_nothing_in_pauses(&trace);
    assert!(!sandbox.path("t/vesper.control").exists());
    trace
}

/// The recorder looks at its clock and its file between any two requests.
fn let_the_recorder_notice(sandbox: &Sandbox) {
    ctl(sandbox, "mark");
    ctl(sandbox, "mark");
}

#[test]
fn by_ctl() {
    let ways = ["--follow inherit", "--follow filter -g", "-A"];
    for way in &ways[..if can_run_all_cases() { 3 } else { 1 }] {
        let sandbox = Sandbox::new();
        let options = format!("--start-paused {way}");
        let trace =
            second_phase(&sandbox, &options, || ctl(&sandbox, "start"), || ctl(&sandbox, "stop"));
        let [(on, off)] = stretches(&trace)[..] else { panic!("{:?}", stretches(&trace)) };
        let pauses = [[0, on - trace.start], [off - trace.start, trace.length]];
        assert_eq!(report(&sandbox, "t")["trace"]["pauses"], serde_json::json!(pauses));
    }
}

#[test]
fn by_a_file() {
    let sandbox = Sandbox::new();
    let start = || {
        fs::write(sandbox.path("go"), "").unwrap();
        let_the_recorder_notice(&sandbox);
    };
    let stop = || {
        fs::remove_file(sandbox.path("go")).unwrap();
        let_the_recorder_notice(&sandbox);
    };
    second_phase(&sandbox, "--start-on-file go --off-cpu", start, stop);
    fs::write(sandbox.path("go"), "").unwrap();
    sandbox.vesper("--start-on-file go true").run().expect(0, "go exists already");
}

#[test]
fn by_a_delay_and_a_duration() {
    let (sandbox, delay) = (Sandbox::new(), Duration::from_secs(3));
    let start = || {
        let first_ended = Instant::now();
        wait_until(|| first_ended.elapsed() >= delay);
    };
    let stop = || wait_until(|| sandbox.path("t/traces.otf2").exists());
    let trace = second_phase(&sandbox, "--delay 3 --duration 4s", start, stop);
    let [(on, off)] = stretches(&trace)[..] else { panic!("{:?}", stretches(&trace)) };
    assert!(on - trace.start >= 2_990_000_000 && off - on >= 4_000_000_000);
}

#[test]
fn by_a_window_that_opens_at_multiples_of_its_period() {
    let sandbox = Sandbox::new();
    let phase = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() % 6000;
    let wait_for = |range: std::ops::Range<u128>| wait_until(|| range.contains(&phase()));
    program();
    wait_for(3000..3500);
    let trace =
        second_phase(&sandbox, "--window 3s/6s", || wait_for(10..3000), || wait_for(3100..6000));
    let [(on, _)] = stretches(&trace)[..] else { panic!("{:?}", stretches(&trace)) };
    let late = (trace.date + (on - trace.start) + 1_000_000) % 6_000_000_000;
    assert!(late < 1_000_000_000, "{late}");
}

#[test]
fn a_running_recording_pauses_and_takes_a_spinning_thread_off_its_cpu() {
    let sandbox = Sandbox::new();
    let mut recording = sandbox.vesper("-o t").arg(program()).arg("hang").start();
    assert_eq!(recording.read_line(), "hung");
    ["stop", "stop", "start", "start", "stop"].iter().for_each(|action| ctl(&sandbox, action));
    recording.signal(nix::sys::signal::SIGTERM);
    recording.finish().expect(143, "");
    let trace = sandbox.trace();
    assert_eq!(trace.location("pauses").values("vesper::recording"), [1.0, 0.0, 1.0, 0.0]);
    assert!(trace.hits("", "livelock") > 50);
    assert_nothing_in_pauses(&trace);
}

#[test]
fn a_planned_pause_costs_the_program_no_samples() {
    let sandbox = Sandbox::new();
    sandbox.vesper("-g -e cpu-clock --start-paused -o t").arg(program()).succeed();
    // Sampled throughout, it would have 600. Those of its first moments are taken, and dropped.
    let taken = sandbox.trace().properties.remove("VESPER::UNWOUND_STACKS");
    assert!(taken.as_ref().is_none_or(|taken| taken.parse::<u32>().unwrap() < 400), "{taken:?}");
}

#[test]
fn a_start_that_never_comes_is_told_and_nonsense_is_refused() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.vesper("-o t --start-paused true").run();
    outcome.expect(0, "paused until `vesper ctl t start`").expect(0, "was never started");
    assert!(sandbox.trace().stacks().is_empty());
    sandbox.vesper("--delay 1 --start-paused true").run().expect(2, "cannot be used with");
    sandbox.vesper("--window 10min/10s true").run().expect(2, "less than PERIOD");
}
