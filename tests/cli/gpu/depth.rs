//! Callers, stalls, metrics, other profilers and sudden ends, on a real GPU.

use std::collections::BTreeMap;
use std::path::{PathBuf, absolute};

use serde_json::Value;

use super::gpu;
use crate::cuda::origins::launch_path;
use crate::support::{Sandbox, Vesper, assert_near, build};

fn depth(sandbox: &Sandbox, options: &str, mode: &str) -> Vesper {
    let vesper = sandbox.vesper(&format!("--cuda --force -o t {options} --"));
    vesper.arg(build::program("tests/programs/depth.cu", "")).arg(mode)
}

fn train() -> PathBuf {
    absolute("tests/programs/train.py").unwrap()
}

#[test]
fn work_has_its_call_its_stack_and_its_range() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    for options in ["-g", "-g --cuda-api", "-g --cuda-api --cuda-sm"] {
        let sandbox = Sandbox::new();
        depth(&sandbox, &format!("--cuda-counters off {options}"), "callers").succeed();
        let trace = sandbox.trace();
        trace.assert_whole();
        let (calls, outer) = (trace.locations("CUDA calls of thread"), trace.spans("outer")[0]);
        for (name, count, caller, call) in [
            ("first", 1, "one_caller", "cudaLaunchKernel"),
            ("second", 6, "graph_caller", "cudaGraphLaunch"),
            ("memset", 1, "main", "cudaMemset"),
        ] {
            let work = trace.spans(name).into_iter();
            let work: Vec<_> =
                work.filter(|span| !span.attributes.contains_key("cuda::blocks")).collect();
            assert_eq!(work.len(), count, "{name}");
            for span in work {
                let path = launch_path(&trace, span);
                assert!(path[1] == "_start" && path.contains(&caller), "{path:?}");
                if let Some(thread) = calls.first().filter(|_| options.contains("api")) {
                    let id = span.attributes["cuda::correlation"];
                    let found = thread
                        .spans
                        .iter()
                        .find(|call| call.attributes["cuda::correlation"] == id)
                        .unwrap();
                    assert_eq!(trace.contexts[found.context].name, call);
                    assert!(
                        outer.start < found.start
                            && found.start < span.start
                            && found.end < outer.end
                    );
                }
            }
        }
        let launches = trace.spans("cudaGraphLaunch").len();
        assert_eq!((calls.len(), launches), (1, if options.contains("api") { 2 } else { 0 }));
    }
}

#[test]
fn a_capture_range_gives_exactly_its_phase() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    depth(&sandbox, "--capture-range solve --cuda-counters pm", "phases").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    let grids: Vec<_> =
        trace.spans("spin").iter().map(|span| span.attributes["cuda::grid_x"]).collect();
    assert_eq!(grids, [2; 20]);
    let solve = trace.spans("solve")[0];
    let readings = &trace.location("metrics for GPU0").metrics["cuda::sm_active"];
    assert!(readings.iter().all(|(time, _)| (solve.start..=solve.end).contains(time)));
    assert_near(readings.len() as f64, (solve.end - solve.start) as f64 / 1e6, 2.0);
}

#[test]
fn pytorchs_kernels_hang_below_their_python_functions() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    sandbox.vesper("--cuda -g -F 50 --cuda-counters off -o t python3").arg(train()).succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    let spans = trace.locations("GPU0 stream").into_iter().flat_map(|stream| &stream.spans);
    let paths: Vec<_> = spans.map(|span| launch_path(&trace, span)).collect();
    let with = |name| paths.iter().filter(|path| path.contains(&name)).count();
    eprintln!(
        "{} stacks, {} cut, {} in train",
        paths.len(),
        with("[cut stack]"),
        with("py::train")
    );
    assert!(
        with("[cut stack]") == 0 && with("py::Conv2d.forward") >= 30 && with("py::train") > 300
    );
}

#[test]
fn memory_bound_and_compute_bound_kernels_stall_differently_on_their_own_lines() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let outcome = depth(&sandbox, "--cuda-pc-sampling", "stalls").run().expect(0, "comes from GPM");
    let trace = sandbox.trace();
    trace.assert_whole();
    let lines = outcome.stdout.split_whitespace().map(|line| line.parse::<u32>().unwrap());
    for (kernel, line, stall) in ["chase", "crunch"].into_iter().zip(lines).map(|(kernel, line)| {
        (kernel, line, if kernel == "chase" { "stall: long scoreboard" } else { "stall: wait" })
    }) {
        let (mut places, span) = (BTreeMap::<_, u64>::new(), trace.spans(kernel)[0]);
        let (mut times, samples) = (Vec::new(), &trace.location("GPU0 PC samples").samples);
        for sample in samples.iter().filter(|sample| trace.path(sample.context).contains(&kernel)) {
            let leaf = &trace.contexts[sample.context];
            *places.entry((trace.contexts[leaf.parent.unwrap()].line, &*leaf.name)).or_default() +=
                sample.weight;
            times.push(sample.time);
        }
        times.dedup();
        let late = *times.last().unwrap() as i64 - span.end as i64;
        eprintln!(
            "{kernel}: {} ns, {} readouts, last {late} ns late, {places:?}",
            span.end - span.start,
            times.len()
        );
        assert_eq!(places.iter().max_by_key(|place| place.1).unwrap().0, &(line, stall));
        assert!(times.len() > 5 && times[0] > span.start);
    }
    eprintln!("{}", sandbox.vesper("report t").succeed().stdout);
}

#[test]
fn any_metric_can_be_added_unless_it_needs_two_passes() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let list = sandbox.vesper("--list-cuda-metrics").succeed().stdout;
    assert!(
        list.lines().any(|line| line.starts_with("sm__ctas_launched.{avg,max,min,sum}")),
        "{list:.2000}"
    );
    depth(&sandbox, "--cuda-metric sm__ctas_launched.sum", "stalls").succeed();
    let blocks = sandbox.trace().location("metrics for GPU0").values("cuda::sm__ctas_launched.sum");
    // The driver runs a few blocks of its own.
    assert_near(blocks.iter().sum(), f64::from((1 << 18) + 2 * 528), 2000.0);
    depth(&sandbox, "--cuda-metric sm__throughput.avg.pct_of_peak_sustained_elapsed", "stalls")
        .run()
        .expect(125, "passes");
    depth(&sandbox, "--cuda-metric sm__typo.sum", "stalls")
        .run()
        .expect(125, "cannot sample sm__typo.sum");
}

#[test]
fn a_cupti_profiler_of_the_programs_own_is_unharmed() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let program = build::program("tests/programs/own_profiler.cu", "-lcupti");
    for (when, ours) in [("before", 0..=0), ("quietly", 0..=0), ("after", 1..=1), ("busy", 0..=1)] {
        let sandbox = Sandbox::new();
        let outcome = sandbox
            .vesper("--cuda -o t")
            .arg(&program)
            .arg(when)
            .run()
            .expect(0, "detached from CUPTI");
        let callbacks = if when == "quietly" { 0 } else { 10 };
        assert_eq!(outcome.stdout, format!("5 kernels, 5 on time, {callbacks} callbacks\n"));
        let trace = sandbox.trace();
        assert!(ours.contains(&trace.spans("early").len()) && trace.spans("late").is_empty());
        assert_eq!(trace.location("GPU0 not recorded").spans.len(), 1);
    }
}

#[test]
fn torch_profiler_gets_what_it_gets_without_vesper() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let start = |words: &'static str| {
        let sandbox = Sandbox::new();
        let commands = [sandbox.command("python3"), sandbox.vesper("--cuda -o t python3")];
        (commands.map(|command| command.arg(train()).words(words).start()), sandbox, words)
    };
    for ([bare, recorded], sandbox, words) in ["profile", "late profile"].map(start) {
        assert_eq!(recorded.finish().expect(0, "detached from CUPTI").stdout, bare.finish().stdout);
        assert_eq!(sandbox.trace().locations("GPU0 stream").is_empty(), words == "profile");
    }
}

#[test]
fn no_end_of_a_process_loses_more_than_200_ms_or_repeats_work() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    for (way, status, is_sudden) in [
        ("_exit", 0, true),
        ("abort", 134, true),
        ("kill", 137, true),
        ("exec", 0, true),
        ("reset", 0, false),
        ("fork", 0, false),
    ] {
        let sandbox = Sandbox::new();
        let told = if is_sudden { "did not exit in order" } else { "" };
        depth(&sandbox, "--cuda-counters off --cuda-api -g", way).run().expect(status, told);
        let trace = sandbox.trace();
        let grids: Vec<_> =
            trace.spans("spin").iter().map(|span| span.attributes["cuda::grid_x"]).collect();
        eprintln!("{way}: {} kernels", grids.len());
        assert!(
            grids.iter().copied().eq(1..=grids.len() as u64)
                && grids.len() >= if is_sudden { 60 } else { 200 }
        );
        assert_eq!(trace.spans("GPU work not recorded").len(), usize::from(is_sudden));
        assert_eq!(trace.spans("first").len(), usize::from(!is_sudden || way == "exec"));
    }
}

#[test]
fn two_recorders_share_a_gpu_and_a_dead_one_holds_nothing_up() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandboxes = [Sandbox::new(), Sandbox::new(), Sandbox::new()];
    let [first, second, doomed] =
        sandboxes.each_ref().map(|sandbox| depth(sandbox, "", "reset").start());
    sandboxes[2].wait_for_spool();
    nix::sys::signal::kill(doomed.recorder(), nix::sys::signal::SIGKILL).unwrap();
    for run in [first, second] {
        run.finish().expect(0, "201 kernels");
    }
    assert!(doomed.finish().status.is_some());
}

#[test]
fn a_process_without_the_agent_is_noticed_and_listed_on_its_gpu() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper("--cuda -o t env -u CUDA_INJECTION64_PATH").arg(super::launches());
    vesper.words("spin 1 1500").run().expect(0, "uses a GPU without Vesper's agent");
    let trace = sandbox.trace();
    let properties = &trace.nodes.iter().find(|node| node.class == "gpu").unwrap().properties;
    eprintln!("{properties:?}");
    assert!(properties.keys().any(|name| name.starts_with("CUDA::PROCESS_")));
}

#[test]
fn torchruns_workers_are_ranks_with_their_own_kernels() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let torchrun = "python3 -m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1";
    sandbox.vesper(&format!("--cuda -F 50 -o t {torchrun}")).arg(train()).succeed();
    let kernels = |filter: &str| {
        let report =
            sandbox.vesper(&format!("report t --json --top 1000 {filter}")).succeed().stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        report["kernels"]
            .as_array()
            .unwrap()
            .iter()
            .map(|k| k["launches"].as_u64().unwrap())
            .sum::<u64>()
    };
    let counts = ["--rank 0", "--rank 1", ""].map(kernels);
    assert!(counts[0] > 1000 && counts == [counts[0], counts[0], 2 * counts[0]], "{counts:?}");
}
