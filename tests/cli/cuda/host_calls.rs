//! Memory, waits, ranges, NCCL and budgets, against the stand-ins.

use serde_json::{Value, json};

use super::vesper;
use crate::support::{Sandbox, assert_near, number, row};

/// Some fields of each row of a table.
fn columns(table: &Value, keys: &str) -> Value {
    let fields = |row: &Value| Value::from_iter(keys.split(' ').map(|key| row[key].clone()));
    table.as_array().unwrap().iter().map(fields).collect()
}

fn text(sandbox: &Sandbox, words: &str) -> String {
    sandbox.vesper(words).succeed().stdout
}

#[test]
fn the_peak_of_memory_has_its_holders() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "--cuda-memory host_program memory").succeed();
    sandbox.trace().assert_whole();
    let report = sandbox.report("");
    let memory =
        columns(&report["gpu_memory"], "memory peak_bytes allocations frees unfreed_bytes");
    assert_eq!(memory, json!([["managed", 8192, 1, 0, 8192], ["GPU0", 3400, 3, 1, 400]]));
    let holders = &report["gpu_memory"][1]["held_at_peak"];
    assert_eq!(columns(holders, "bytes allocations"), json!([[3000, 1], [400, 2]]));
    assert!(holders[0]["callers"].as_array().unwrap().contains(&"hold_large".into()), "{holders}");
    assert_eq!(columns(&report["copies"], "name bytes"), json!([["migration HtoD", 4096]]));
    let shown = text(&sandbox, "report t");
    assert!(shown.contains("7 groups on GPUs") && shown.contains("hold_small"), "{shown}");

    vesper(&sandbox, "--force host_program memory").succeed();
    assert_eq!(sandbox.report("")["gpu_memory"], json!([]));
}

#[test]
fn waits_have_their_callers_without_any_further_option() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "host_program wait_short wait_long wait_short").succeed();
    let waits = &sandbox.report("")["synchronisations"];
    assert_eq!(
        columns(waits, "call count"),
        json!([["cuCtxSynchronize", 1], ["cuCtxSynchronize", 2]])
    );
    assert!(waits[0]["callers"].as_array().unwrap().contains(&"wait_long".into()), "{waits}");
    assert!(number(&waits[0]["ns"]) >= 5e7);
    vesper(&sandbox, "--force cuda_program transfers").succeed();
    assert_eq!(row(&sandbox.report("")["copies"], "name", "memcpy DtoH")["pageable"], 1);
}

#[test]
fn ranges_have_their_gpu_time_and_their_texts_reach_each_export() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "host_program step kernel step").succeed();
    sandbox.trace().assert_whole();
    let ranges = columns(&sandbox.report("")["gpu_ranges"], "name launches ns estimated_self_ns");
    assert_eq!(ranges, json!([["step", 4, 2400, 400], ["aten::mm", 2, 2000, 2000]]));
    let table = text(&sandbox, "export t --table spans -o -");
    assert!(table.contains("'=physics") && table.contains(",0.25"), "{table}");
    for format in ["perfetto", "firefox"] {
        text(&sandbox, &format!("export t --format {format} -o {format}"));
        let bytes = std::fs::read(sandbox.path(format)).unwrap();
        assert!(String::from_utf8_lossy(&bytes).contains("=physics"), "{format}");
    }
}

#[test]
fn kernels_have_short_names_and_their_occupancy() {
    let sandbox = Sandbox::new();
    let recorded = vesper(&sandbox, "host_program step").run();
    recorded.expect(0, "83.3%  axpy [double]").expect(0, "GPU busy    GPU0");
    let kernels = &sandbox.report("")["kernels"];
    assert_eq!(
        columns(kernels, "name short_name ns estimated_ns"),
        json!([
            ["void axpy<double>(double*)", "axpy [double]", 1000, 1000],
            ["void axpy<float>(float*)", "axpy [float]", 200, 200]
        ])
    );
    let occupancy = &kernels[0]["occupancy"];
    assert_eq!(
        [&occupancy["theoretical"], &occupancy["limited_by"]],
        [&json!(0.75), &json!("registers")]
    );
    let has_whole = |words| text(&sandbox, words).contains("void axpy<float>(float*)");
    assert_eq!(["report t", "report t --full-names"].map(has_whole), [false, true]);
}

#[test]
fn nccl_s_calls_are_joined_to_their_kernels_on_each_rank() {
    let sandbox = Sandbox::new();
    let ranks =
        "CUDA_VISIBLE_DEVICES=0 host_program nccl & CUDA_VISIBLE_DEVICES=1 host_program nccl; wait";
    vesper(&sandbox, "sh -c").arg(ranks).succeed();
    sandbox.trace().assert_whole();
    let keys = "operation communicator calls bytes ns bytes_per_second overlap";
    assert_eq!(
        columns(&sandbox.report("")["nccl"], keys),
        json!([
            ["ncclAllReduce", "0000000000000abc", 2, 8_000_000, 2_000_000, 4e9, 0.25],
            ["ncclRecv+ncclSend", "0000000000000abc", 4, 8000, 4000, 2e9, 0.0]
        ])
    );
}

#[test]
fn the_profiler_api_starts_and_stops_the_recording() {
    let sandbox = Sandbox::new();
    let words = "kernel start kernel start kernel stop kernel start kernel stop kernel";
    vesper(&sandbox, &format!("--capture-profiler-api host_program {words}")).succeed();
    assert_eq!(sandbox.trace().spans("plain").len(), 3);
    let never = vesper(&sandbox, "--force --capture-profiler-api host_program kernel");
    never.run().expect(0, "no process called cudaProfilerStart");
}

#[test]
fn a_graph_is_one_span_only_on_request() {
    let sandbox = Sandbox::new();
    for (options, count) in [("", 0), ("--cuda-graphs whole", 1), ("--overhead 1%", 1)] {
        vesper(&sandbox, &format!("--force {options} host_program graph")).succeed();
        assert_eq!(sandbox.trace().spans("graph 2").len(), count, "{options}");
    }
}

#[test]
fn a_budget_marks_what_was_not_watched_and_scales_the_totals() {
    let sandbox = Sandbox::new();
    let outcome = vesper(&sandbox, "--cuda-counters off --overhead 1% host_program steady").run();
    outcome.expect(0, "is a fixed cost, which passes the budget of 1.0%").expect(0, "(estimated)");
    let report = sandbox.report("");
    let (kernel, gpu) = (&report["kernels"][0], &report["gpus"][0]);
    assert!(number(&kernel["ns"]) < 4e8 && number(&gpu["unknown_ns"]) > 2e9, "{kernel} {gpu}");
    assert_near(
        number(&kernel["estimated_ns"]),
        8e8,
        number(&kernel["estimated_error_ns"]).max(8e7),
    );
    assert_eq!(
        (&report["cost"]["budget"], &report["lost"]["complete"]),
        (&json!(0.01), &json!(true))
    );
    assert!(text(&sandbox, "report t").contains("Kernels, estimated"));
}

#[test]
fn the_time_after_a_process_has_ended_is_no_sample_of_its_work() {
    let sandbox = Sandbox::new();
    // It ends after two seconds, which is within its first pause.
    let words = "--cuda-counters off --overhead 1% sh -c 'host_program brief; sleep 1'";
    vesper(&sandbox, words).succeed();
    let kernel = &sandbox.report("")["kernels"][0];
    assert!(number(&kernel["ns"]) < 2e8, "{kernel}");
    assert_near(number(&kernel["estimated_ns"]), 4e8, 8e7);
}

#[test]
fn from_its_first_graph_on_a_process_is_watched_whatever_the_budget() {
    let sandbox = Sandbox::new();
    let words = "--cuda-counters off --overhead 1% host_program steady instantiate steady";
    vesper(&sandbox, words).succeed();
    let launches = number(&sandbox.report("")["kernels"][0]["launches"]);
    assert!((200_000.0..300_000.0).contains(&launches), "{launches}");
}
