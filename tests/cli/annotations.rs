//! `vesper.h`, the Fortran module and the Python module.

use std::path::{PathBuf, absolute};

use crate::support::{
    Sandbox, Trace, Vesper, assert_near, build, is_root, number, python_environment,
};

fn python() -> PathBuf {
    python_environment().join("bin/python3")
}

fn with_module(command: Vesper) -> Vesper {
    let path = format!("{}:/usr/bin:/bin", Sandbox::binary().parent().unwrap().display());
    command
        .env("PYTHONPATH", absolute("python").unwrap())
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("PATH", path)
}

/// Runs the command without Vesper, and then with it, in an empty environment below a shell.
fn check(sandbox: &Sandbox, command: &str) -> Trace {
    with_module(sandbox.shell(command)).succeed();
    let script = format!(
        "$VESPER --force --start-paused -o t env -i PYTHONPATH=$PYTHONPATH sh -c '{command} && true'"
    );
    with_module(sandbox.shell(&script)).succeed();
    let (trace, report) = (sandbox.trace(), sandbox.report(""));
    trace.assert_whole();
    let inner = trace.spans("inner")[0];
    assert!(
        trace.path(inner.context).ends_with(&["step", "inner"])
            && inner.end - inner.start >= 190_000_000
    );
    assert_eq!(
        (&report["marks"][0]["name"], &report["spans"][0]["kind"]),
        (&"done".into(), &"Vesper range".into())
    );
    assert_eq!(trace.contexts[inner.context].paradigm, otf2_sys::OTF2_PARADIGM_USER);
    let pauses = &report["trace"]["pauses"];
    assert_near(
        number(&pauses[1][0]) - number(&pauses[0][1]),
        (inner.end - inner.start) as f64,
        5e7,
    );
    trace
}

#[test]
fn c_and_cpp_need_only_the_header() {
    for flags in ["-Wall -Wextra -Werror", "-x c++ -Wall -Werror -fno-exceptions"] {
        let (sandbox, source) = (Sandbox::new(), absolute("tests/programs/annotated.c").unwrap());
        sandbox.command("cc").words(&format!("-g -O1 -o annotated {flags}")).arg(source).succeed();
        let trace = check(&sandbox, "./annotated");
        let [inside, outside] = ["inside", "outside"].map(|name| {
            trace.leaves("annotated").iter().filter(|leaf| leaf.name.starts_with(name)).count()
        });
        assert!(inside > 100 && outside < 30, "{inside} and {outside}");
    }
    let strict = "cc -std=c99 -Wall -Werror -fsyntax-only -x c \"$0\"";
    Sandbox::new().shell(strict).arg(absolute("agents/cuda/include/vesper.h").unwrap()).succeed();
}

#[test]
fn fortran_needs_only_the_module() {
    let sandbox = Sandbox::new();
    skip_unless!(sandbox.shell("command -v gfortran").run().status == Some(0), "gfortran");
    let sources = ["agents/cuda/include/vesper.f90", "tests/programs/annotated.f90"]
        .map(|it| absolute(it).unwrap());
    let compiler =
        sandbox.command("gfortran").words("-std=f2008 -Wall -Wextra -Werror -o annotated");
    compiler.arg(&sources[0]).arg(&sources[1]).succeed();
    check(&sandbox, "./annotated");
}

#[test]
fn python_has_a_context_manager_and_a_decorator() {
    let script = absolute("tests/programs/annotated.py").unwrap();
    check(&Sandbox::new(), &format!("{} -B {}", python().display(), script.display()));
}

#[test]
fn another_user_s_command_is_heard() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.install(&build::program("tests/programs/annotated.c", ""), "annotated");
    sandbox.vesper("-U nobody -o t ./annotated").succeed();
    assert_eq!(sandbox.trace().spans("inner").len(), 1);
}

#[test]
fn a_program_never_waits_for_a_full_pipe_and_the_trace_says_so() {
    let sandbox = Sandbox::new();
    let script = "import vesper_profiler as v\nprint(flush=True); input()\nfor _ in range(50000): v.mark('x')\nprint('done')";
    let mut recording =
        with_module(sandbox.vesper("-o t")).arg(python()).arg("-uc").arg(script).start();
    recording.read_line();
    crate::support::freeze(recording.recorder());
    recording.write_line("");
    assert_eq!(recording.read_line(), "done");
    nix::sys::signal::kill(recording.recorder(), nix::sys::signal::SIGCONT).unwrap();
    recording.finish().expect(0, "came too fast");
}

#[test]
fn past_the_limit_on_threads_the_trace_says_so() {
    let sandbox = Sandbox::new();
    // Each record begins a range in another thread. All of them fit into the pipe.
    let script = "import os, struct
pipe = os.open(f'/dev/shm/vesper-annotations-{os.getpid()}', os.O_WRONLY)
for tid in range(1, 16400): os.write(pipe, struct.pack('=Q4I', 0, 1, tid, 0, 0))";
    let recording = sandbox.vesper("--no-convert -o t").arg(python()).arg("-c").arg(script);
    recording.run().expect(0, "came from too many threads");
}

#[test]
fn the_module_s_tables_equal_the_csv_export() {
    let sandbox = Sandbox::new();
    crate::cuda::vesper(&sandbox, "-g sh -c 'host_program step nccl; cuda_program 9 nap'")
        .succeed();
    let script = "\"$0\" \"$1\" slow_rank .";
    let maker = absolute("tests/cli/viewing/make_faulty_traces.py").unwrap();
    with_module(sandbox.shell(script)).arg(python()).arg(maker).succeed();
    for (trace, expected) in [("t", "messages 0"), ("faulty", "findings imbalance")] {
        sandbox.vesper(&format!("export {trace} --format csv -o {trace}-csv")).succeed();
        assert!(compare_tables(&sandbox, trace).contains(expected));
    }
}

/// Returns the number of rows of each table. The CSV files must be in `TRACE-csv`.
pub fn compare_tables(sandbox: &Sandbox, trace: &str) -> String {
    let compare = with_module(sandbox.command(python()))
        .arg(absolute("tests/cli/viewing/compare_tables.py").unwrap());
    compare.words(&format!("{trace} {trace}-csv")).succeed().stdout
}
