//! Threads, processes and CPUs that come and go at awkward moments.

use std::process::Command;

use nix::sys::signal::{Signal, killpg};

use super::{assert_incomplete, unruly};
use crate::host::in_own_mounts;
use crate::support::{Sandbox, assert_spun, build, is_root, wait_until};

#[test]
fn a_storm_of_50_000_threads_and_processes_fits_few_locations() {
    let sandbox = Sandbox::new();
    let summary = sandbox.vesper("-m 1024 -o t").arg(unruly()).arg("storm").run().expect(7, "");
    // The Python reader would take a minute.
    let printed =
        Command::new("otf2-print").arg("-Werror").arg(sandbox.path("t/traces.otf2")).output();
    let printed = printed.unwrap();
    let text = String::from_utf8_lossy(&printed.stdout);
    assert!(printed.status.success() && !text.contains("INVALID <"));
    let count = |record| text.lines().filter(|line| line.starts_with(record)).count();
    assert_eq!(count("THREAD_BEGIN"), count("THREAD_END"));
    assert_eq!(count("CALLING_CONTEXT_ENTER"), count("CALLING_CONTEXT_LEAVE"));
    assert!(count("THREAD_BEGIN") == 50_001 || !summary.stderr.contains("lost        0 records"));
    assert!(
        count("THREAD_BEGIN") > 10_000
            && sandbox.path("t/traces").read_dir().unwrap().count() < 1000
    );
}

/// Runs a script as the first process of a pid namespace, in which `reuse PROGRAM` gets pid 500.
fn in_own_pids(sandbox: &Sandbox, script: &str) {
    for name in ["first", "other"] {
        sandbox.install(&build::program("tests/programs/named.c", &format!("-DNAME={name}")), name);
    }
    let prelude = "reuse() { echo 499 >/proc/sys/kernel/ns_last_pid; $1; true; }; export -f reuse";
    let shell = sandbox.shell("exec unshare --pid --fork --mount-proc bash -c \"$0\"");
    shell.arg(format!("{prelude}\n{script}")).succeed();
}

#[test]
fn a_pid_that_is_used_again_is_another_thread_with_its_own_names() {
    skip_unless!(is_root(), "root");
    for follow in ["filter", "inherit"] {
        let sandbox = Sandbox::new();
        let script =
            format!("$VESPER --follow {follow} -o t bash -c 'reuse ./first; reuse ./other'");
        in_own_pids(&sandbox, &script);
        let trace = sandbox.trace();
        trace.assert_whole();
        for (thread, wrong) in [("first", "other"), ("other", "first")] {
            let name = format!("{thread} (500)");
            assert!(trace.samples_in(&name, thread) > 160 && trace.hits(&name, wrong) == 0);
        }
    }
}

#[test]
fn a_bystander_that_gets_the_pid_of_a_process_whose_exit_was_lost_is_not_followed() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    // The process ends while the recorder is stopped, and has by then filled its ring.
    let script = "mkfifo to from; exec 3<>to 4<>from
        hold() { echo >&4; read <&3; }; export -f hold
        echo '#!/bin/bash\nhold; exec ./first' >held; chmod +x held
        $VESPER --follow filter -F 5000 -m 4 -o t taskset -c 0 bash -c 'reuse ./held; hold' & read <&4
        until grep -qa held t/vesper.spool; do sleep 0.05; done
        recorder=$(grep -l vesper-recorder /proc/[0-9]*/comm | cut -d/ -f3)
        kill -STOP $recorder; echo >&3; read <&4; kill -CONT $recorder
        reuse ./other; echo >&3; wait";
    in_own_pids(&sandbox, script);
    let trace = sandbox.trace();
    assert!(trace.property("LOST_RECORDS") != "0" && trace.hits("first (500)", "first") > 0);
    assert!(trace.contexts.iter().all(|context| !context.name.starts_with("other")));
}

#[test]
fn a_target_that_exits_during_the_attach_gives_a_trace_or_a_plain_refusal() {
    let (sandbox, churn) = (Sandbox::new(), build::program("tests/programs/churn.c", ""));
    for round in 0..16 {
        let follow = ["auto", "inherit"][round % 2];
        let script = format!(
            "$0 threads {} 10 & $VESPER --force --follow {follow} -o t -p $!",
            1 + round * round
        );
        let outcome = sandbox.shell(&script).arg(&churn).run();
        if outcome.status == Some(0) {
            assert_eq!(sandbox.trace().property("LOST_RECORDS"), "0");
        } else {
            outcome.expect(125, "no such process is running");
        }
    }
}

#[test]
fn offline_cpus_are_passed_over_and_one_that_comes_online_is_reported() {
    skip_unless!(
        is_root() && std::thread::available_parallelism().unwrap().get() > 1,
        "root and two CPUs"
    );
    // Only Vesper sees this list.
    let record = |list: &str, options: &str, command: &str| {
        let sandbox = Sandbox::new();
        let script = format!(
            "echo {list} >online; mount --bind online /sys/devices/system/cpu/online
            $VESPER {options} -o t taskset -c 1 sh -c \"{command}\""
        );
        in_own_mounts(&sandbox, &script).arg(build::split()).succeed();
        sandbox.trace()
    };
    for (list, options) in [("1", ""), ("1", "-A -E faults")] {
        let trace = record(list, options, "$0 0.2");
        trace.assert_whole();
        assert!(trace.samples_in("split", "three_quarters") > 120);
        assert!(trace.locations("samples for cpu ").len() <= 1);
    }
    assert_incomplete(&record("0", "", "echo 0-1 >online"), "CPU 1 came online");
}

#[test]
fn a_command_that_stops_is_recorded_when_it_goes_on() {
    let sandbox = Sandbox::new();
    let mut vesper = sandbox.vesper("-o t sh -c 'echo $$; exec $0 stops'").arg(unruly()).start();
    let stat = format!("/proc/{}/stat", vesper.read_line());
    wait_until(|| std::fs::read_to_string(&stat).unwrap().contains(") T"));
    killpg(vesper.pid(), Signal::SIGCONT).unwrap();
    vesper.finish().expect(7, "");
    let trace = sandbox.trace();
    trace.assert_whole();
    assert_spun(trace.samples_in("unruly", "stops") as f64, 200.0, 40.0, 997.0);
}

#[test]
fn a_daemon_outlives_the_recording_which_says_so() {
    let sandbox = Sandbox::new();
    let mut vesper = sandbox.vesper("-o t").arg(unruly()).arg("daemonises").start();
    wait_until(|| sandbox.path("t/traces.otf2").exists());
    vesper.write_line("alive");
    assert_eq!(vesper.read_line(), "alive");
    vesper.finish().expect(7, "outlive the command, and are no longer recorded: unruly (");
    let trace = sandbox.trace();
    assert!(
        trace.property("NOTICES").contains("outlive") && trace.samples_in("", "daemonises") > 70
    );
}

#[test]
fn a_command_that_closes_all_its_descriptors_is_still_recorded() {
    let sandbox = Sandbox::new();
    sandbox.vesper("--follow inherit -o t").arg(unruly()).arg("closes").run().expect(7, "closes");
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(trace.samples_in("unruly", "closes") > 160);
}
