//! Totals that are scaled up from a part of the launches, on a real GPU.

use serde_json::Value;

use super::gpu;
use super::host_calls::record;
use crate::support::{Outcome, Sandbox, assert_near, build, number, row};

/// The launches of `host_calls SECONDS` take 20 and 60 us, and a little more to start and end.
fn assert_estimates(outcome: &Outcome, report: &Value, tolerance: f64) {
    let rounds: f64 = outcome.stdout.trim().parse().unwrap();
    for (name, ns) in [("wide", 21e3), ("narrow", 61e3)] {
        let kernel = row(&report["kernels"], "name", name);
        assert!(number(&kernel["ns"]) < 0.7 * rounds * ns, "{kernel}");
        assert_near(number(&kernel["estimated_ns"]) / (rounds * ns), 1.0, tolerance);
    }
}

#[test]
fn probed_launches_give_the_totals_and_the_use_of_the_sms() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let (outcome, report) = record(&sandbox, "--cuda-sm", "2");
    assert_estimates(&outcome, &report, 0.04);
    let used = &sandbox.report("--sm")["gpus"][0];
    // Three quarters of the SMs are idle for three quarters of the kernels' time.
    assert_near(number(&used["small_grids"]) / (1.0 - number(&used["gaps"])), 0.5625, 0.03);
    assert_eq!(
        (&used["small_grid_kernels"][0]["name"], &used["other_processes"]),
        (&"narrow".into(), &0.0.into())
    );
}

#[test]
fn a_budget_leaves_time_unwatched_and_scales_the_totals() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let (outcome, report) = record(&Sandbox::new(), "--cuda --overhead 2%", "6");
    // There may be only one window, and up to 30% of it may fall before the first launch.
    assert_estimates(&outcome, &report, 0.3);
    assert!(number(&report["gpus"][0]["unknown_ns"]) > 2e9, "{}", report["gpus"]);
    outcome.expect(0, "of the program's time").expect(0, "GPU0 an estimated");
}

#[test]
fn the_turns_of_another_process_are_no_imbalance() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let other =
        sandbox.command(build::program("tests/programs/host_calls.cu", "")).arg("4").start();
    record(&sandbox, "--cuda-sm --cuda-sm-interval 50ms", "2");
    other.finish();
    let report = sandbox.report("--sm");
    let wide = row(&report["kernels"], "name", "wide");
    assert!(number(&report["gpus"][0]["other_processes"]) > 0.2, "{}", report["gpus"]);
    assert!(number(&wide["balance"]) > 0.9);
    assert_near(number(&wide["time_ns"]) / number(&wide["launches"]), 21e3, 3e3);
}
