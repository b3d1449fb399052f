//! CUDA graphs on a real GPU.

use super::gpu;
use crate::support::{Sandbox, Vesper, build};

fn graphs(sandbox: &Sandbox, options: &str, mode: &str) -> Vesper {
    let vesper = sandbox.vesper(&format!("--force -o t --cuda-counters off {options} --"));
    vesper.arg(build::program("tests/programs/graphs.cu", "")).words(mode)
}

#[test]
fn each_copy_and_kernel_of_updated_graphs_is_recorded() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    assert_eq!(graphs(&sandbox, "--cuda", "copies 1000").succeed().stdout, "16000\n");
    let trace = sandbox.trace();
    trace.assert_whole();
    assert_eq!(["count", "memcpy DtoD"].map(|name| trace.spans(name).len()), [16_000, 20_000]);
}

#[test]
fn each_run_of_a_conditional_node_is_recorded_or_said_to_be_missing() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    for (options, runs, told) in
        [("--cuda", 300, ""), ("--cuda -g", 300, ""), ("--cuda-sm", 0, "conditional graph nodes")]
    {
        assert_eq!(graphs(&sandbox, options, "loop").run().expect(0, told).stdout, "303\n");
        let trace = sandbox.trace();
        assert_eq!(["count", "body"].map(|name| trace.spans(name).len()), [3, runs]);
        assert_eq!(trace.property("COMPLETE"), (runs > 0).to_string());
    }
}

#[test]
fn a_whole_graph_is_one_span_for_each_launch() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let outcome = graphs(&sandbox, "--cuda-graphs whole", "copies 100").succeed();
    assert_eq!(outcome.expect(0, "800 graphs").stdout, "1600\n");
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(trace.spans("count").is_empty());
}
