//! Time that is not sampled, and its causes.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use crate::support::{Sandbox, Trace, assert_spun, build, is_root};

fn seconds(trace: &Trace, property: &str) -> f64 {
    trace.property(property).parse::<f64>().unwrap() / 1e9
}

#[test]
fn time_in_the_kernel_is_measured_and_not_blamed_on_short_threads() {
    let sandbox = Sandbox::new();
    // Each takes 0.2 s. The time that Vesper's earlier children took is not the command's.
    let script = "$0 in-kernel; \
        exec $VESPER --no-kernel --follow inherit -o t sh -c \"$0 in-kernel; $0 in-kernel\"";
    let said = sandbox.shell(script).arg(build::awkward()).succeed().stderr;
    assert!(said.contains("s in the kernel: --no-kernel") && !said.contains("ended before"));
    let trace = sandbox.trace();
    assert_spun(seconds(&trace, "UNSAMPLED_KERNEL_NANOSECONDS"), 0.38, 0.08, 1.0);
    assert!(seconds(&trace, "UNSAMPLED_NANOSECONDS") < 0.004);
    assert_eq!(trace.property("KERNEL_NOT_SAMPLED_BECAUSE"), "--no-kernel was given");
}

#[test]
fn the_kernel_time_from_before_an_attach_does_not_count() {
    let sandbox = Sandbox::new();
    let script = "$0 in-kernel; echo; read line; $0 in-kernel; sleep 0.5";
    let mut target = sandbox.shell(script).arg(build::awkward()).start();
    target.read_line();
    let vesper = sandbox.vesper(&format!("--no-kernel -o t -p {}", target.pid())).start();
    sandbox.wait_for_spool();
    target.write_line("");
    vesper.finish().expect(0, "s in the kernel");
    assert_spun(seconds(&sandbox.trace(), "UNSAMPLED_KERNEL_NANOSECONDS"), 0.18, 0.07, 1.0);
}

#[test]
fn a_program_that_loses_its_events_is_named_with_the_cause() {
    skip_unless!(is_root(), "root");
    for (mode, cause) in [(0o711, "may not read"), (0o4755, "setuid"), (0o755, "")] {
        let sandbox = Sandbox::new();
        let program = sandbox.install(&build::split(), "guarded");
        chown(&program, Some(65533), None).unwrap();
        set_permissions(&program, Permissions::from_mode(mode)).unwrap();
        let script = "$VESPER --follow inherit -o t sh -c './guarded 0.3; true'";
        let said = sandbox.shell_as_user(script).run().expect(0, cause).stderr;
        assert_eq!(said.contains("is not recorded, nor is what it starts"), mode != 0o755);
        assert_eq!(sandbox.trace().property("COMPLETE") == "true", mode == 0o755);

        sandbox.vesper("--force --follow filter --as-user nobody -o t ./guarded 0.3").succeed();
        let trace = sandbox.trace();
        trace.assert_whole();
        assert_spun(trace.samples_in("guarded", "three_quarters") as f64, 225.0, 50.0, 997.0);
    }
}
