//! Who asked for GPU work, and why it stalls.

use std::path::Path;

use super::vesper;
use crate::support::{Sandbox, Span, Trace, is_root};

/// The names from a span's launching thread down to the call.
pub fn launch_path<'a>(trace: &'a Trace, span: &Span) -> Vec<&'a str> {
    trace.path(span.attributes["cuda::launch_stack"] as usize)
}

fn assert_stacks(sandbox: &Sandbox) {
    let trace = sandbox.trace();
    trace.assert_whole();
    let kernels = trace.spans("of_main");
    let path = launch_path(&trace, kernels[2]);
    assert!(path[0].starts_with("cuda_program (") && path[1] == "_start", "{path:?}");
    assert!(path.ends_with(&["main", "obey", "launches", "launch"]), "{path:?}");
    let other = launch_path(&trace, trace.spans("of_worker")[0]);
    assert!(other.ends_with(&["worker", "launch"]) && other[0] != path[0], "{other:?}");
    assert!(trace.locations.iter().any(|thread| thread.name == other[0]), "{other:?}");
}

#[test]
fn with_stacks_a_kernel_hangs_below_the_code_that_launched_it() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "-g cuda_program launches").succeed();
    assert_stacks(&sandbox);
    assert!(sandbox.trace().spans("cuLaunchKernel").is_empty());
    let folded = sandbox.vesper("export t --format folded --device gpu -o -").succeed().stdout;
    assert!(folded.contains(";main;obey;launches;launch;of_main"), "{folded}");

    vesper(&sandbox, "--force cuda_program launches").succeed();
    assert_eq!(sandbox.trace().spans("of_main")[0].attributes.get("cuda::launch_stack"), None);
}

/// The path of the first kernel of each `launch()` in python_launches.py.
fn python_launches(options: &str, python: &Path) -> Vec<Vec<String>> {
    let sandbox = Sandbox::new();
    sandbox.install(Path::new("tests/programs/python_launches.py"), "launches.py");
    vesper(&sandbox, options).arg(python).words("launches.py libcuda_program.so").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    let path = |span| launch_path(&trace, span).into_iter().map(String::from).collect();
    trace.spans("of_main").into_iter().step_by(3).map(path).collect()
}

fn check_python_launches(python: &Path) {
    let paths = python_launches("-g", python);
    let functions = |path: &Vec<String>| {
        let names = path.iter().filter_map(|name| name.strip_prefix("py::")?.rsplit('.').next());
        names.collect::<Vec<_>>().join(" ")
    };
    let functions: Vec<_> = paths.iter().map(functions).collect();
    let expected = ["__init__", "<lambda>", "<module> first", "<module> again"];
    assert_eq!(functions[..4], expected.map(|calls| format!("<module> train {calls} launch")));
    assert_eq!(functions[5], "_bootstrap _bootstrap_inner run launch");
    assert!(paths[4][1] == "[cut stack]" && functions[4].ends_with("descend descend launch"));

    let native = &paths[0][paths[0].iter().position(|name| name == "py::launch").unwrap()..];
    assert!(paths[0][1] == "_start" && native.contains(&"ffi_call".into()), "{:?}", paths[0]);
    assert!(!paths[0].iter().any(|name| name.starts_with("_PyEval")), "{:?}", paths[0]);
}

#[test]
fn a_kernel_hangs_below_the_python_functions_that_launched_it() {
    let python = Path::new("/usr/bin/python3");
    check_python_launches(python);
    let native = python_launches("-g --no-python", python).concat();
    assert!(native.contains(&"_PyEval_EvalFrameDefault".into()));
    assert!(!native.iter().any(|name| name.starts_with("py::")));
}

#[test]
fn launches_have_python_frames_in_each_version() {
    let versions = std::fs::read_dir("target/pythons");
    skip_unless!(versions.is_ok(), "Python from conda-forge");
    for version in versions.unwrap() {
        let python = version.unwrap().path().join("bin/python3");
        check_python_launches(&std::path::absolute(python).unwrap());
    }
}

#[test]
fn threads_in_a_pid_namespace_keep_our_ids() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    vesper(&sandbox, "--cuda-api unshare -pf --mount-proc cuda_program +range launches nap")
        .succeed();
    let trace = sandbox.trace();
    let thread = &trace.locations("cuda_program (")[0].name;
    let tid = thread.trim_start_matches("cuda_program (").trim_end_matches(')');
    assert_eq!(trace.location(&format!("CUDA calls of thread {tid}")).spans.len(), 4);
}

#[test]
fn outermost_calls_are_on_their_threads_and_linked_to_their_work() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "--cuda-api -g cuda_program launches").succeed();
    assert_stacks(&sandbox);
    let trace = sandbox.trace();
    let threads = trace.locations("CUDA calls of thread ");
    let names =
        |spans: &[Span]| spans.iter().map(|s| trace.path(s.context).concat()).collect::<Vec<_>>();
    let launch = "cudaLaunchKernel";
    assert_eq!(names(&threads[0].spans), [launch, launch, launch, "cuCtxSynchronize"]);
    assert_eq!(names(&threads[1].spans), [launch]);
    for (call, kernel) in threads[0].spans.iter().zip(trace.spans("of_main")) {
        assert_eq!(call.attributes["cuda::correlation"], kernel.attributes["cuda::correlation"]);
        assert!((call.start..=call.end).contains(&kernel.start));
    }
}

#[test]
fn nvtx_ranges_nest_even_before_cuda_starts_and_in_a_child() {
    let sandbox = Sandbox::new();
    let outcome = vesper(&sandbox, "cuda_program first ranges 1 fork").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(outcome.stdout.starts_with("1\n"));
    let path = |name| trace.path(trace.spans(name)[0].context);
    assert!(path("mark").ends_with(&["solver: stép", "inner", "mark"]), "{:?}", path("mark"));
    assert!(trace.spans("across")[0].end <= trace.spans("outer")[0].end);
    assert_eq!(trace.spans("open")[0].attributes["cuda::unfinished"], 1);
    let holder = |name| {
        let has = |span: &Span| trace.contexts[span.context].name == name;
        &trace.locations.iter().find(|location| location.spans.iter().any(has)).unwrap().name
    };
    assert!(
        holder("in child").starts_with("NVTX ranges of thread ")
            && holder("in child") != holder("open")
    );

    let other =
        vesper(&sandbox, "--force cuda_program ranges").env("NVTX_INJECTION64_PATH", "/other.so");
    other.run().expect(0, "NVTX ranges are not recorded");
    assert!(sandbox.trace().spans("outer").is_empty());
}

/// All tests have the same stand-in GPU, on which one process at a time can take PC samples.
static PC_SAMPLING: std::sync::Mutex<()> = std::sync::Mutex::new(());

#[test]
fn pc_samples_have_lines_and_stalls_and_leave_the_metrics_to_gpm() {
    let _alone = PC_SAMPLING.lock();
    let sandbox = Sandbox::new();
    let outcome = vesper(&sandbox, "--cuda-pc-sampling cuda_program context nap nap").run();
    outcome.expect(0, "comes from GPM (PM sampling: PC sampling has the counters)");
    sandbox.trace().assert_whole();
    let report = sandbox.vesper("report t --json").succeed().stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let gpu = report["profiles"].as_array().unwrap().iter().find(|p| p["class"] == "GPU").unwrap();
    let rows = |table: &str, key: &str| {
        let rows = gpu[table].as_array().unwrap().iter();
        rows.map(|row| format!("{} {}", row[key], row["samples"])).collect::<Vec<_>>()
    };
    assert_eq!(rows("stalls", "name"), ["\"long scoreboard\" 1200", "\"selected\" 300"]);
    assert_eq!(rows("lines", "line"), ["10 1200", "11 300"]);
    assert_eq!(
        (&gpu["lines"][0]["file"], &gpu["functions"][0]["name"]),
        (&"/src/chase.cu".into(), &"chase(int*)".into())
    );

    let taken = vesper(&sandbox, "--force --cuda-pc-sampling cuda_program context 2");
    taken
        .env("STAND_IN_PC_TAKEN", "1")
        .run()
        .expect(0, "another program may hold the GPU's counters");
    let one = format!("cuda_program context 2{}", " nap".repeat(10));
    let both = format!("--force --cuda-pc-sampling sh -c '{one} & {one}; wait'");
    let both = vesper(&sandbox, &both).run();
    assert_eq!(both.stderr.matches("incomplete").count(), 1);
    both.expect(0, "only one process on a GPU").expect(0, "4 kernels").expect(0, "1,500 GPU");
    for other in ["--cuda-sm", "--cuda-counters pm", "--cuda-metric a__b.sum"] {
        vesper(&sandbox, &format!("--cuda-pc-sampling {other} true"))
            .run()
            .expect(2, "--cuda-pc-sampling");
    }
}

#[test]
fn a_pc_sample_without_a_name_is_kept_and_does_not_crash_cupti() {
    let _alone = PC_SAMPLING.lock();
    let sandbox = Sandbox::new();
    let record = |options: &str| {
        let words = format!("--force --cuda-pc-sampling {options} cuda_program context nap nap");
        vesper(&sandbox, &words).env("STAND_IN_PC_NAMELESS", "1").run()
    };
    record("").expect(0, "1,500 GPU");
    sandbox.trace().assert_whole();
    let report = sandbox.report("--device gpu");
    assert_eq!(
        crate::viewing::columns(&report["profiles"][0]["functions"], "name self/samples"),
        serde_json::json!([["chase(int*)", 1200], ["[unknown]", 300]])
    );
    record("--no-cupti-hooks").expect(139, "PC sampling can crash the program");
}

#[test]
fn pc_samples_are_read_by_the_layout_of_each_release() {
    let _alone = PC_SAMPLING.lock();
    for version in ["18", "21", "22"] {
        let sandbox = Sandbox::new();
        let recording = vesper(&sandbox, "--cuda-pc-sampling cuda_program context nap nap");
        recording.env("STAND_IN_CUPTI_VERSION", version).succeed();
        let trace = sandbox.trace();
        let samples = &trace.location("GPU0 PC samples").samples;
        assert_eq!(samples.iter().map(|sample| sample.weight).sum::<u64>(), 1500);
    }
}

#[test]
fn a_capture_range_gives_exactly_its_phase() {
    let sandbox = Sandbox::new();
    let phases = "1 +warm nap pop +solve 20 nap +solve pop 3 pop nap 400 +solve 1 pop 7";
    vesper(&sandbox, &format!("--capture-range solve cuda_program {phases}")).succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert_eq!((trace.spans("plain").len(), trace.spans("warm").len()), (24, 0));
    let is_inside =
        |time| trace.spans("solve").iter().any(|span| (span.start..=span.end).contains(time));
    let readings = &trace.location("metrics for GPU0").metrics["cuda::sm_active"];
    assert!(readings.len() >= 290 && readings.iter().all(|(time, _)| is_inside(time)));

    vesper(&sandbox, "--force --capture-range typo cuda_program +a 1")
        .run()
        .expect(0, "no NVTX range was named typo");
    vesper(&sandbox, "--capture-range a --delay 1 true").run().expect(2, "--delay");
}
