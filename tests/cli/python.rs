//! Python's own functions in samples and waits, on real interpreters.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

use crate::support::{Sandbox, Trace, assert_near, build, freeze, is_root};

const SYSTEM_PYTHON: &str = "/usr/bin/python3";
const INFERRED: &str = "[inferred callers]";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.install(Path::new("tests/programs/python_loads.py"), "loads.py");
    sandbox
}

fn record(options: &str, python: &Path, load: &str) -> (Sandbox, Trace) {
    let sandbox = sandbox();
    let command = sandbox.vesper(&format!("-e cpu-clock --no-kernel -o t {options}")).arg(python);
    command.arg("loads.py").words(load).succeed();
    let trace = sandbox.trace();
    (sandbox, trace)
}

/// Whether a path has these frames in this order, with or without others between them.
fn has(path: &[&str], frames: &[&str]) -> bool {
    let mut path = path.iter();
    frames.iter().all(|frame| path.any(|name| name == frame))
}

fn count(trace: &Trace, frames: &[&str]) -> usize {
    trace.stacks().iter().filter(|path| has(path, frames)).count()
}

fn line_of(text: &str) -> u32 {
    let source = std::fs::read_to_string("tests/programs/python_loads.py").unwrap();
    source.lines().position(|line| line.contains(text)).unwrap() as u32 + 1
}

fn check_interleaving(python: &Path) {
    let (_, trace) = record("-g --stack-size 63K", python, "native 0.3");
    let stacks = trace.stacks();
    let native = ["py::<module>", "py::native", "py::repeat", "py::compress", "deflate"];
    assert!(count(&trace, &native) > 150, "{stacks:?}");
    let callback = ["py::sort", "ffi_call", "py::compare", "py::spin"];
    assert!(count(&trace, &callback) > 150, "{stacks:?}");
    let spinning = stacks.iter().filter(|path| path.last() == Some(&"py::spin"));
    let plumbing = spinning.filter(|path| path.iter().any(|name| name.starts_with("_Py")));
    assert_eq!(plumbing.count(), 0);
}

/// One test for each interpreter that `scripts/setup-host.sh` installs.
macro_rules! versions {
    ($($name:ident $version:literal)*) => {$(
        #[test]
        fn $name() {
            let python = PathBuf::from(concat!("target/pythons/", $version, "/bin/python3"));
            skip_unless!(python.exists(), "Python from conda-forge");
            check_interleaving(&std::path::absolute(python).unwrap());
        }
    )*};
}

versions! {
    frames_interleave_in_3_8 "3.8"
    frames_interleave_in_3_10 "3.10"
    frames_interleave_in_3_12 "3.12"
    frames_interleave_in_3_14_free_threaded "3.14t"
    frames_interleave_in_3_15 "3.15"
}

#[test]
fn a_program_with_trampolines_shows_each_function_once() {
    let python = std::path::absolute("target/pythons/3.12/bin/python3").unwrap();
    skip_unless!(python.exists(), "Python from conda-forge");
    let sandbox = sandbox();
    let script = "echo $$; exec $0 -X perf loads.py forked";
    let pid = sandbox.vesper("-g -o t sh -c").arg(script).arg(python).succeed().stdout;
    std::fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
    let trace = sandbox.trace();
    assert!(count(&trace, &["_start", "py::<module>", "py::forked", "py::spin"]) > 250);
    assert_eq!(count(&trace, &["py::forked", "py::forked"]), 0);
}

#[test]
fn frames_interleave_in_the_systems_stripped_interpreter() {
    check_interleaving(SYSTEM_PYTHON.as_ref());
}

fn assert_split(trace: &Trace) {
    let hits = ["py::six", "py::three", "py::one"].map(|name| trace.hits("", name) as f64);
    let total: f64 = hits.iter().sum();
    assert!(total > 1500.0, "{hits:?}");
    for (hits, share) in hits.into_iter().zip([0.6, 0.3, 0.1]) {
        assert_near(hits / total, share, 0.07);
    }
}

#[test]
fn calls_of_20_microseconds_get_their_shares_with_no_option() {
    let (_, trace) = record("", SYSTEM_PYTHON.as_ref(), "split 2");
    assert_split(&trace);
    let leaves = trace.leaves("");
    let six = leaves.iter().find(|leaf| leaf.name == "py::six").unwrap();
    assert!(six.file.ends_with("loads.py") && six.line.abs_diff(line_of("def six") + 1) <= 1);
}

/// Records a load, and stops the recorder for a second in the middle.
fn record_with_stall(load: &str) -> Trace {
    let sandbox = sandbox();
    let script = format!("echo; exec {SYSTEM_PYTHON} loads.py {load}");
    let mut running = sandbox.vesper("-e cpu-clock --no-kernel -o t sh -c").arg(script).start();
    running.read_line();
    sleep(Duration::from_secs(1));
    freeze(running.recorder());
    sleep(Duration::from_secs(1));
    kill(running.recorder(), Signal::SIGCONT).unwrap();
    running.finish().expect(0, "");
    sandbox.trace()
}

#[test]
fn the_last_reading_before_a_stall_does_not_stand_for_all_of_it() {
    let trace = record_with_stall("split 3");
    assert_split(&trace);
    assert!(trace.hits("", "_PyEval_EvalFrameDefault") > 100);

    let trace = record_with_stall("gil 3");
    let spans = ["holds the GIL", "waits for the GIL"].map(|name| trace.spans(name)).concat();
    let longest = spans.iter().map(|span| span.end - span.start).max().unwrap();
    assert!(longest < 500_000_000, "{longest}");
}

#[test]
fn native_time_stays_native_and_only_doubtful_callers_are_marked() {
    let in_zlib = |trace: &Trace| {
        let leaves = trace.leaves("").into_iter().filter(|leaf| leaf.module.contains("libz."));
        let callers = leaves.map(|leaf| &trace.contexts[leaf.parent.unwrap()]);
        Vec::from_iter(callers.map(|caller| (caller.name.clone(), caller.line)))
    };
    let long = in_zlib(&record("", SYSTEM_PYTHON.as_ref(), "native").1);
    let call = ("py::compress".into(), line_of("the line of the native call"));
    assert!(long.iter().filter(|&caller| *caller == call).count() > 250, "{long:?}");

    let short = in_zlib(&record("", SYSTEM_PYTHON.as_ref(), "short_native 1").1);
    let wrong = short.iter().filter(|caller| caller.0 == "py::right").count();
    let marked = short.iter().filter(|caller| caller.0 == INFERRED).count();
    assert!(marked > 50 && wrong <= short.len() / 10, "{short:?}");
}

#[test]
fn no_python_leaves_the_interpreters_own_frames_and_no_option_changes_the_environment() {
    let (_, trace) = record("--no-python", SYSTEM_PYTHON.as_ref(), "forked");
    assert!(trace.hits("", "_PyEval_EvalFrameDefault") > 50);
    assert!(trace.contexts.iter().all(|context| !context.name.starts_with("py::")));
    let (_, trace) = record("--no-python --python", SYSTEM_PYTHON.as_ref(), "forked");
    assert!(trace.samples_in("", "py::spin") > 250);
    let outcome = Sandbox::new().vesper("-g --python sh -c 'echo $PYTHONPERFSUPPORT'").succeed();
    assert_eq!(outcome.stdout, "\n");
}

#[test]
fn an_ordinary_user_sees_forked_and_spawned_workers() {
    let sandbox = sandbox();
    sandbox.shell_as_user("$VESPER -g -o t /usr/bin/python3 loads.py workers").succeed();
    let trace = sandbox.trace();
    for worker in ["py::forked", "py::spawned"] {
        assert!(count(&trace, &[worker, "py::spin"]) > 250, "{:?}", trace.stacks());
    }
}

#[test]
fn a_rank_of_a_job_shows_its_functions_in_an_export() {
    let sandbox = sandbox();
    let job = sandbox.vesper("job -g -o t /usr/bin/python3 loads.py forked");
    job.env("PMI_RANK", "0").env("PMI_SIZE", "1").succeed();
    sandbox.vesper("export t -f folded -o stacks").succeed();
    let stacks = std::fs::read_to_string(sandbox.path("stacks")).unwrap();
    assert!(stacks.contains(";py::<module>;py::forked;py::repeat;py::spin "), "{stacks}");
}

#[test]
fn a_container_is_read_when_the_whole_machine_is_recorded() {
    skip_unless!(is_root(), "root");
    let unshare = "unshare --pid --fork --mount-proc /usr/bin/python3 loads.py workers 1";
    let sandbox = sandbox();
    sandbox.vesper(&format!("-A -F 499 -o t {unshare}")).succeed();
    let trace = sandbox.trace();
    let leaves = trace.leaves("python3");
    let own = sandbox.path("loads.py");
    let spins = leaves.iter().filter(|leaf| leaf.name == "py::spin" && own == leaf.file);
    assert!(spins.count() > 250);
}

#[test]
fn a_running_process_can_be_attached_to() {
    skip_unless!(is_root(), "root");
    let sandbox = sandbox();
    let mut python = sandbox.command(SYSTEM_PYTHON).words("loads.py attach").start();
    assert_eq!(python.read_line(), "ready");
    sandbox.vesper(&format!("-g --off-cpu --duration 1s -o t -p {}", python.pid())).succeed();
    let trace = sandbox.trace();
    assert!(count(&trace, &["py::hog", "py::spin"]) > 50);
    let waits = trace.spans("blocked");
    let stacks = waits.iter().filter_map(|wait| wait.attributes.get("vesper::stack"));
    assert!(stacks.into_iter().any(|&stack| has(&trace.path(stack as usize), &["py::listen"])));
}

/// The seconds of the spans of this name whose stack has this function.
fn seconds(trace: &Trace, span: &str, attribute: &str, function: &str) -> f64 {
    let spans = trace.spans(span).into_iter().filter(|span| {
        let path = span.attributes.get(attribute).map(|&stack| trace.path(stack as usize));
        path.is_some_and(|path| path.contains(&function) && !path.contains(&INFERRED))
    });
    spans.map(|span| (span.end - span.start) as f64 / 1e9).sum()
}

#[test]
fn a_wait_has_the_python_stack_that_blocked_with_or_without_the_kernels() {
    for shell in [Sandbox::shell, Sandbox::shell_as_user] {
        let sandbox = sandbox();
        shell(&sandbox, "$VESPER --off-cpu -o t /usr/bin/python3 loads.py waits 0.3").succeed();
        let trace = sandbox.trace();
        assert_near(seconds(&trace, "blocked", "vesper::stack", "py::nap"), 0.33, 0.04);
        assert!(trace.hits("", "py::nap") < 10);
        let report = sandbox.vesper("report t").succeed().stdout;
        let place = format!("loads.py:{}", line_of("def nap") + 1);
        assert!(report.lines().any(|line| line.contains(&place) && line.contains("py::nap < ")));
    }
}

#[test]
fn a_snapshot_shows_where_python_stands() {
    let sandbox = sandbox();
    let mut recording = sandbox.vesper("-o t /usr/bin/python3 loads.py listen").start();
    assert_eq!(recording.read_line(), "ready");
    let mut number = 0;
    crate::support::wait_until(|| {
        number += 1;
        sandbox.vesper(&format!("ctl t snapshot -o s{number}")).succeed();
        let trace = Trace::read(&sandbox.path(&format!("s{number}")));
        seconds(&trace, "blocked", "vesper::stack", "py::listen") > 0.0
            && seconds(&trace, "blocked", "vesper::stack", "py::<module>") > 0.0
    });
    recording.finish().expect(0, "");
}

#[test]
fn the_holder_of_the_gil_and_its_waiter_are_told_from_a_sleeper() {
    let (sandbox, trace) = record("", SYSTEM_PYTHON.as_ref(), "gil 1");
    let of = |span, function| seconds(&trace, span, "python::stack", function);
    // 41 waits of 20 ms. A busy machine stretches them, and leaves out those before which the
    // holder got no CPU to take the GIL back.
    let waited = of("waits for the GIL", "py::poll");
    assert!((0.5..2.0).contains(&waited), "{waited}");
    assert_near(of("holds the GIL", "py::spin") / waited, 1.0, 0.2);
    assert!(of("waits for the GIL", "py::Condition.wait") < 0.1);

    let json = sandbox.vesper("report --json t").succeed().stdout;
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    for (verb, function) in [("held", "py::spin"), ("waited", "py::poll")] {
        let ns = |row: &serde_json::Value| row[format!("{verb}_ns")].as_u64().unwrap();
        let first = report["gil"].as_array().unwrap().iter().max_by_key(|row| ns(row)).unwrap();
        assert_eq!(first[format!("{verb}_in")][0]["name"], function);
        assert_near(ns(first) as f64 / 1e9 / waited, 1.0, 0.2);
    }
    assert!(sandbox.vesper("report t").succeed().stdout.contains("Python's GIL"));
}

#[test]
fn a_stack_past_the_limit_is_marked_as_cut() {
    let (_, trace) = record("-g", SYSTEM_PYTHON.as_ref(), "deep 0.2");
    assert!(count(&trace, &["[cut stack]", "py::descend", "py::spin"]) > 100);
    assert_eq!(count(&trace, &["py::deep", "py::spin"]), 0);
}

#[test]
fn code_at_a_reused_address_gets_its_own_name() {
    let (_, trace) = record("", SYSTEM_PYTHON.as_ref(), "reuse 1");
    let [even, odd] = ["py::even", "py::odd"].map(|name| trace.hits("", name) as f64);
    assert_near(even / (even + odd), 0.5, 0.15);
}

#[test]
fn an_unknown_version_gets_one_notice_and_native_stacks() {
    let sandbox = Sandbox::new();
    sandbox.install(&build::program("tests/stand-ins/future_python.c", "-rdynamic"), "python3.99");
    let outcome = sandbox.vesper("-o t sh -c './python3.99; ./python3.99'").succeed();
    assert_eq!(outcome.stderr.matches("Python 3.99 gets only native stacks").count(), 1);
    assert!(sandbox.trace().samples_in("", "Py_Initialize") > 100);
}
