//! Too few descriptors, too little locked memory, and rings that overflow.

use nix::sys::signal::{Signal, kill};

use super::unruly;
use crate::support::{Sandbox, Trace, assert_near, build, freeze, is_root, paranoid_level};

#[test]
fn soft_limits_are_raised_for_the_recorder_alone() {
    let sandbox = Sandbox::new();
    let script = "ulimit -Sn 12 -Sl 0; $VESPER -g -o t bash -c 'ulimit -n; ulimit -l; $0 0.2' $0";
    let outcome = sandbox.shell(script).arg(build::split()).succeed();
    assert_eq!(outcome.stdout, "12\n0\n");
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(trace.samples_in("split", "spin_until") > 160);
}

#[test]
fn each_hard_limit_on_descriptors_gives_a_named_trace_or_is_refused_by_name() {
    let sandbox = Sandbox::new();
    let cpus = std::thread::available_parallelism().unwrap().get();
    let program = build::program("tests/programs/named.c", "");
    let record = |limit: &usize| {
        let script = format!("ulimit -n {limit}; exec $VESPER -g -E faults -o t $0");
        let outcome = sandbox.shell(&script).arg(&program).run();
        let has_run = outcome.status == Some(0);
        if !has_run {
            outcome.expect(125, "help: raise `ulimit -n`");
            assert!(!sandbox.path("t").exists());
        }
        has_run
    };
    (5..4 * cpus + 4096).find(record).unwrap();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(trace.samples_in("named", "named") > 160);
}

#[test]
fn more_libraries_than_descriptors_still_have_names() {
    let sandbox = Sandbox::new();
    let library = build::program("tests/programs/named.c", "-shared -fPIC");
    let cpus = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).unwrap().unwrap();
    let script = format!(
        "for n in $(seq 100); do cp $0 $n.so; all=$all:./$n.so; done; ulimit -n {}
        $VESPER -o t env LD_PRELOAD=$all $1 libraries $0",
        60 + cpus
    );
    let outcome = sandbox.shell(&script).arg(library).arg(build::awkward()).run();
    assert!(!outcome.expect(0, "").stderr.contains("named by offset"));
    assert!(sandbox.trace().samples_in("awkward", "named") > 160);
}

#[test]
fn rings_shrink_to_fit_locked_memory() {
    skip_unless!(paranoid_level() >= 0, "kernel.perf_event_paranoid from 0");
    let sandbox = Sandbox::new();
    sandbox.install(&build::split(), "split");
    let script = "ulimit -l 2048; $VESPER -m 65536 -o t ./split 0.2";
    sandbox.shell_as_user(script).run().expect(0, "locked memory (`ulimit -l`) is too low");
    let trace = sandbox.trace();
    assert!(trace.property("RING_BYTES").parse::<u64>().unwrap() < 65536 * 4096);
    assert!(trace.samples_in("split", "three_quarters") > 120);
}

#[test]
fn without_any_locked_memory_the_limit_is_named() {
    skip_unless!(is_root() && paranoid_level() >= 0, "root, and kernel.perf_event_paranoid from 0");
    let sandbox = Sandbox::new();
    sandbox.install(&Sandbox::binary(), "vesper");
    // Each recorder takes what those around it have left of the allowance of a user of its own.
    let nested: String = (0..40).map(|depth| format!("./vesper -q -o t{depth} ")).collect();
    let script = format!("ulimit -l 0; setpriv --reuid 65400 {nested} touch ran");
    sandbox.shell(&script).run().expect(125, "help: raise `ulimit -l`");
    assert!(!sandbox.path("ran").exists());
}

/// Records `unruly faults`, with the recorder stopped while it makes its 20,000 faults.
fn overflow(options: &str) -> (Trace, f64) {
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper(&format!("{options} --follow inherit -m 16 -o t"));
    let mut vesper = vesper.arg(unruly()).arg("faults").start();
    vesper.read_line();
    let recorder = vesper.recorder();
    freeze(recorder);
    vesper.write_line("");
    vesper.read_line();
    kill(recorder, Signal::SIGCONT).unwrap();
    vesper.finish().expect(7, " CPU)");
    let trace = sandbox.trace();
    let lost = trace.property("LOST_RECORDS").parse().unwrap();
    (trace, lost)
}

#[test]
fn samples_that_are_kept_and_lost_add_up() {
    for stacks in ["", "-g --stack-size 1K"] {
        let (trace, lost) = overflow(&format!("-e faults -c 1 --no-process-recording {stacks}"));
        let stacks = trace.stacks();
        let kept = stacks.iter().filter(|stack| stack.last() == Some(&"faults")).count();
        assert!(lost > 15_000.0);
        // A few faults come with the lines that it reads and writes, and its exit may be lost.
        assert_near(kept as f64 + lost, 20_010.0, 10.0);
    }
}

#[test]
fn spans_and_io_stay_in_order_across_a_loss() {
    skip_unless!(is_root(), "root");
    let (trace, lost) = overflow("-s all --posix-io --off-cpu --unwind fp -E faults");
    let calls = trace.spans("getppid").len() + trace.spans("write").len();
    assert!(calls > 0 && lost + 2.0 * calls as f64 >= 80_000.0, "{calls} calls, {lost} lost");
}
