//! A trace directory that runs out of room, is read-only or vanishes.

use super::assert_incomplete;
use crate::host::in_own_mounts;
use crate::support::{Sandbox, Trace, assert_near, assert_spun, build, is_root, wait_until};

#[test]
fn a_full_disk_is_named_in_the_trace() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let script = "mkdir small; mount -t tmpfs -o size=64k none small || exit
        $VESPER -e cpu-clock -F 10000 -o small/t sh -c \"$0 1.5; exit 5\"; status=$?; cp -r small/t t; exit $status";
    let outcome = in_own_mounts(&sandbox, script).arg(build::split()).run();
    outcome.expect(5, "No space left on device").expect(5, "`vesper recover small/t`");
    sandbox.vesper("recover t").succeed();
    let trace = sandbox.trace();
    assert_incomplete(&trace, "No space left on device");
    assert!(trace.samples_in("split", "three_quarters") > 1000);
}

#[test]
fn a_limit_on_file_size_signals_nobody() {
    let sandbox = Sandbox::new();
    let script = "ulimit -f 48; $VESPER -e cpu-clock -F 10000 -o t sh -c \"$0 1; exit 5\"";
    let outcome = sandbox.shell(script).arg(build::split()).run();
    let outcome = outcome.expect(5, "File too large");
    // The trace of a spool that fits may fit too.
    if !sandbox.path("t/traces.otf2").exists() {
        outcome.expect(5, "`vesper recover t`");
        sandbox.vesper("recover t").succeed();
    }
    let trace = sandbox.trace();
    assert_incomplete(&trace, "File too large");
    assert!(trace.samples_in("split", "three_quarters") > 1000);
}

#[test]
fn a_read_only_directory_stops_the_start_or_keeps_the_spool() {
    let sandbox = Sandbox::new();
    sandbox.install(&build::split(), "split");
    let refused = sandbox.shell_as_user("mkdir -m 555 t; $VESPER -o t touch ran").run();
    refused.expect(125, "Permission denied (os error 13)\nhelp:");
    assert!(!sandbox.path("ran").exists());
    let script = "chmod u+w t; $VESPER -o t sh -c './split 0.2; chmod a-w t; exit 5'";
    sandbox.shell_as_user(script).run().expect(5, "the recorded data is kept");
    sandbox.shell_as_user("chmod u+w t; $VESPER recover t").succeed();
    sandbox.trace().assert_whole();
}

#[test]
fn a_directory_that_is_deleted_or_moved_costs_nothing() {
    for (mishap, notice, place) in [
        ("rm -r t", "a copy was made in t", "t"),
        ("mv t u", "t was moved to", "u"),
        ("rm -r t; touch t", "a copy was made in /", "vesper_trace_*"),
        ("rm -r t; $VESPER -o t true", "a copy was made in /", "vesper_trace_*"),
    ] {
        let sandbox = Sandbox::new();
        let script = format!("$VESPER -o t sh -c './split 0.2; {mishap}; ./split 0.2; exit 5'");
        sandbox.install(&build::split(), "split");
        sandbox.shell(&script).run().expect(5, notice);
        let place = sandbox.shell(&format!("echo {place}")).succeed().stdout;
        let trace = Trace::read(&sandbox.path(place.trim()));
        trace.assert_whole();
        assert_spun(trace.samples_in("split", "three_quarters") as f64, 300.0, 40.0, 997.0);
    }
}

#[test]
fn at_the_largest_size_recording_stops_and_the_command_goes_on() {
    let switches = format!("while :; do echo | {:?} switches 1000; done", build::awkward());
    for (options, load) in [("-F 10000", "exec $0 1000"), ("--off-cpu --unwind fp", &switches)] {
        let sandbox = Sandbox::new();
        let script = format!("({load}) >/dev/null & read line; kill $!; exit 5");
        let vesper = sandbox.vesper(&format!("-e cpu-clock {options} --max-size 400K -o t sh -c"));
        let vesper = vesper.arg(script).arg(build::split()).start();
        wait_until(|| sandbox.path("t/traces.otf2").exists());
        vesper.finish().expect(5, "reached --max-size");
        assert_incomplete(&sandbox.trace(), "reached --max-size");
        let size = sandbox.shell("find t -type f -exec cat {} + | wc -c").succeed().stdout;
        assert_near(size.trim().parse().unwrap(), 400.0 * 1024.0, 130e3);
    }
}
