//! What the host asks of a real GPU: memory, waits, ranges and messages.

use serde_json::Value;

use super::gpu;
use crate::support::{Outcome, Sandbox, assert_near, build, number, row};

const MIB: u64 = 1 << 20;

/// Records a mode of `host_calls.cu`, and reports it.
pub fn record(sandbox: &Sandbox, options: &str, mode: &str) -> (Outcome, Value) {
    let vesper = sandbox.vesper(&format!("--force -o t --cuda-counters off {options} --"));
    let outcome =
        vesper.arg(build::program("tests/programs/host_calls.cu", "")).arg(mode).succeed();
    (outcome, sandbox.report(""))
}

#[test]
fn the_peak_of_memory_has_its_holders_and_managed_memory_its_migrations() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    for options in ["--cuda-memory", "--cuda-memory --cuda-api"] {
        let (outcome, report) = record(&Sandbox::new(), options, "memory");
        assert_eq!(outcome.stdout, "32768\n");
        let [device, managed, pinned] =
            ["GPU0", "managed", "pinned"].map(|name| row(&report["gpu_memory"], "memory", name));
        let peaks = [device, managed, pinned].map(|memory| memory["peak_bytes"].clone());
        assert_eq!(peaks, [340 * MIB, 64 * MIB, 3 * MIB], "{}", report["gpu_memory"]);
        assert_eq!(device["unfreed_bytes"], 20 * MIB);
        let holders = device["held_at_peak"].as_array().unwrap();
        let held = |name: &str| {
            let own = holders.iter().filter(|holder| holder["callers"][0] == name);
            own.map(|holder| number(&holder["bytes"]) as u64 / MIB).sum::<u64>()
        };
        assert_eq!(["hold_large", "hold_small"].map(held), [300, 40], "{holders:?}");
        for direction in ["migration HtoD", "migration DtoH"] {
            assert_eq!(row(&report["copies"], "name", direction)["bytes"], 64 * MIB);
        }
        assert!(
            number(&row(&report["metrics"], "name", "cuda::gpu_page_faults")["increase"]) > 0.0
        );
    }
}

#[test]
fn waits_have_their_callers_and_copies_tell_pageable_memory() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    for options in ["--cuda", "--cuda-api", "--cuda-sm"] {
        let (_, report) = record(&Sandbox::new(), options, "waits");
        let waits = &report["synchronisations"];
        for (index, (caller, count, ns)) in
            [("wait_long", 1, 1e8), ("wait_short", 5, 5e7)].into_iter().enumerate()
        {
            assert_eq!(
                (&waits[index]["callers"][0], &waits[index]["count"]),
                (&caller.into(), &count.into()),
                "{waits}"
            );
            assert_near(number(&waits[index]["ns"]), ns, 0.05 * ns);
        }
        let copies = row(&report["copies"], "name", "memcpy HtoD");
        assert!(
            options == "--cuda-sm" || copies["count"] == 3 && copies["pageable"] == 1,
            "{copies}"
        );
    }
}

#[test]
fn the_profiler_api_starts_and_stops_the_recording() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    for options in
        ["--capture-profiler-api", "--capture-profiler-api --cuda-sm --cuda-sm-interval 0"]
    {
        let (_, report) = record(&Sandbox::new(), options, "profiler");
        assert_eq!(report["kernels"][0]["launches"], 5, "{options}");
        assert_near(number(&report["kernels"][0]["ns"]), 5e6, 1e5);
    }
}

#[test]
fn ranges_have_the_gpu_time_that_they_launched_and_their_payloads() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let (_, report) = record(&sandbox, "--cuda", "ranges");
    for (name, all, own) in [("step", 48e6, 8e6), ("solve", 40e6, 40e6)] {
        let range = row(&report["gpu_ranges"], "name", name);
        assert_near(number(&range["ns"]), all, 2e5);
        assert_near(number(&range["estimated_self_ns"]), own, 2e5);
    }
    let trace = sandbox.trace();
    let payloads = trace.spans("step").into_iter().map(|span| span.attributes["nvtx::payload"]);
    assert_eq!(Vec::from_iter(payloads), [0, 1, 2, 3]);
    let table = sandbox.vesper("export t --format csv --table spans -o -").succeed().stdout;
    assert_eq!(table.matches(",physics").count(), 4);
}

#[test]
fn occupancy_is_what_the_driver_says() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let (outcome, report) = record(&Sandbox::new(), "--cuda", "occupancy");
    let limits = ["blocks", "warps", "shared_memory", "shared_memory", "registers", "registers"];
    for ((values, blocks), limit) in super::pairs(&outcome).into_iter().zip(limits) {
        let found =
            &row(&report["kernels"], "short_name", &format!("hoard [{values}]"))["occupancy"];
        assert_eq!(
            (&found["blocks_per_sm"], &found["limited_by"]),
            (&blocks.into(), &limit.into())
        );
    }
}

#[test]
fn pytorch_s_operators_become_ranges_and_nccl_s_calls_have_their_work() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let (sandbox, script) = (Sandbox::new(), std::path::absolute("tests/programs/operators.py"));
    sandbox.vesper("--cuda -o t --cuda-counters off python3").arg(script.unwrap()).succeed();
    let report = sandbox.report("");
    let product = row(&report["gpu_ranges"], "name", "aten::mm");
    assert_near(number(&product["ns"]) / number(&report["kernels"][0]["ns"]), 1.0, 0.01);
    assert_eq!(row(&report["gpu_ranges"], "name", "aten::relu")["launches"], 5);
    let gathers = row(&report["nccl"], "operation", "ncclAllGather");
    assert_eq!((&gathers["calls"], &gathers["bytes"]), (&3.into(), &(3 * 64 * MIB).into()));
    assert!(
        gathers["communicator"].is_string() && number(&gathers["bytes_per_second"]) > 1e11,
        "{gathers}"
    );
}
