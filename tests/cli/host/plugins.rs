//! Score-P's metric plugins.

use crate::support::{Outcome, Sandbox, build, is_root, row};

fn record(sandbox: &Sandbox, flags: &str, metrics: &str) -> Outcome {
    let library =
        build::program("tests/stand-ins/metric_plugin.c", &format!("-shared -fPIC {flags}"));
    sandbox.install(&library, "libmeter.so");
    let vesper = sandbox.vesper("--force -o t sleep 0.6").env("LD_LIBRARY_PATH", sandbox.path(""));
    vesper.env("LO2S_METRIC_PLUGINS", "meter").env("LO2S_METRIC_METER", metrics).succeed()
}

#[test]
fn a_plugin_is_polled_without_privilege_or_asked_at_the_end() {
    let sandbox = Sandbox::new();
    record(&sandbox, "", "uid");
    sandbox.trace().assert_whole();
    let uid = if is_root() { 65534 } else { nix::unistd::getuid().as_raw() };
    let report = sandbox.report("");
    let metric = row(&report["metrics"], "name", "uid");
    assert_eq!((&metric["mean"], &metric["unit"]), (&(10.0 * f64::from(uid)).into(), &"W".into()));

    record(&sandbox, "-DCOLLECTS", "power");
    let report = sandbox.report("");
    let metric = row(&report["metrics"], "name", "power");
    assert_eq!((&metric["readings"], &metric["max"]), (&3.into(), &20.0.into()));
}

#[test]
fn a_crash_or_a_missing_plugin_costs_only_its_metrics() {
    let sandbox = Sandbox::new();
    record(&sandbox, "", "crash").expect(0, "SIGABRT");
    assert!(!sandbox.trace().locations("sleep (").is_empty());
    let missing = sandbox.vesper("-o u true").env("LO2S_METRIC_PLUGINS", "absent");
    missing.env("LO2S_METRIC_ABSENT", "x").run().expect(0, "libabsent.so");
}
