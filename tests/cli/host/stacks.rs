//! Stacks of code without frame pointers, and of code that a runtime generates.

use std::path::{Path, PathBuf};

use super::works;
use crate::support::{Sandbox, Trace, assert_spun, build, is_root};

pub const CUT: &str = "[cut stack]";
const OPTIMISED: &str = "-O2 -fomit-frame-pointer";

pub fn record(options: &str, program: &Path, words: &str) -> (Trace, String) {
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper(&format!("-g {options} -o t")).arg(program).words(words);
    let summary =
        vesper.env("OMP_NUM_THREADS", "2").env("OMP_WAIT_POLICY", "passive").succeed().stderr;
    (sandbox.trace(), summary)
}

/// How many stacks have these functions in this order.
pub fn count(trace: &Trace, functions: &[&str]) -> usize {
    let has_all = |stack: &&Vec<&str>| {
        let mut names = stack.iter();
        functions.iter().all(|function| names.any(|name| name == function))
    };
    trace.stacks().iter().filter(has_all).count()
}

/// Checks that 99% reach from where a thread starts to the sample, and that the others say so.
#[track_caller]
fn assert_whole(trace: &Trace) {
    let (stacks, cut) = (trace.stacks(), count(trace, &[CUT]));
    assert!(stacks.len() > 200 && cut * 100 <= stacks.len(), "{cut} of {}", stacks.len());
    assert_eq!(trace.property("CUT_STACKS"), cut.to_string());
    // During the exec, a stack has only the kernel's frames.
    let is_start = |name: &str| {
        ["_start", "clone", "thread_start", "ld-linux", "libc.so", "_dl_", "entry_SYSCALL"]
            .iter()
            .any(|start| name.contains(start))
    };
    assert_eq!(stacks.iter().find(|stack| stack[1] != CUT && !is_start(stack[1])), None);
}

pub fn frames(flags: &str) -> PathBuf {
    build::program("tests/programs/frames.c", &format!("{OPTIMISED} {flags}"))
}

#[test]
fn c_through_the_library_a_signal_and_an_aligned_frame() {
    for flags in ["", "-static", "-fno-asynchronous-unwind-tables"] {
        let (trace, _) = record("--unwind dwarf", &frames(flags), "");
        assert_whole(&trace);
        assert_spun(
            count(&trace, &["main", "handler", "leaf", "inlined"]) as f64,
            100.0,
            20.0,
            997.0,
        );
        assert_spun(
            count(&trace, &["main", "aligned", "leaf", "inlined"]) as f64,
            100.0,
            20.0,
            997.0,
        );
        assert!(count(&trace, &["sorts", "compare"]) > 20 && count(&trace, &["sorts"]) > 430);
    }
}

#[test]
fn cpp_and_rust() {
    for (source, flags, function) in [
        ("containers.cpp", "-O2 -pthread", "index_words()"),
        ("containers.rs", "", "containers::index_words"),
    ] {
        let (trace, _) =
            record("", &build::program(&format!("tests/programs/{source}"), flags), "");
        assert_whole(&trace);
        assert!(count(&trace, &[function]) * 100 > trace.stacks().len() * 95);
    }
}

#[test]
fn fortran_with_openmp() {
    skip_unless!(works("gfortran --version"), "gfortran");
    let (sandbox, source) =
        (Sandbox::new(), std::path::absolute("tests/programs/heat.f90").unwrap());
    let compile =
        "gfortran -g -O2 -fopenmp -fno-inline -std=f2018 -Wall -Wextra -Werror $0 -o heat";
    sandbox.shell(compile).arg(source).succeed();
    let (trace, _) = record("", &sandbox.path("heat"), "");
    assert_whole(&trace);
    assert!(count(&trace, &["rod::relax._omp_fn.0"]) > 850);
    assert!(count(&trace, &["main", "rod::relax", "GOMP_parallel", "rod::relax._omp_fn.0"]) > 300);
}

#[test]
fn a_stack_that_does_not_fit_is_marked_and_counted() {
    let (trace, summary) = record("--stack-size 16K", &frames(""), "large");
    let cut = count(&trace, &[CUT, "large", "leaf"]);
    assert!(cut > 80 && count(&trace, &["main", "large", "leaf"]) == 0);
    // A sample during the exec has no stack to unwind.
    let unwound: f64 = trace.property("UNWOUND_STACKS").parse().unwrap();
    crate::support::assert_near(unwound, trace.stacks().len() as f64, 5.0);
    let share = 100.0 * count(&trace, &[CUT]) as f64 / unwound;
    assert!(
        summary.contains(&format!("{share:.1}% cut"))
            && summary.contains("did not fit --stack-size")
    );
    let (trace, _) = record("--stack-size 63K", &frames(""), "large");
    assert!(count(&trace, &["_start", "main", "large", "leaf"]) > 80);
}

#[test]
fn an_ordinary_user_gets_them_in_at_most_60_bytes_each() {
    let sandbox = Sandbox::new();
    sandbox.install(&build::program("examples/split.c", OPTIMISED), "split");
    sandbox.shell_as_user("$VESPER -g -F 2000 --no-process-recording -o t ./split 1.5").succeed();
    let trace = sandbox.trace();
    assert_whole(&trace);
    let size = sandbox.shell("find t -type f -exec cat {} + | wc -c").succeed().stdout;
    assert!(size.trim().parse::<usize>().unwrap() <= 60 * trace.stacks().len());
}

#[test]
fn generated_code_has_the_name_that_it_had_at_the_time() {
    let program = build::program("tests/programs/generates.c", "-fno-stack-protector");
    let assert_named = |trace: Trace| {
        for name in ["compiled 1", "compiled 2"] {
            assert_spun(trace.samples_in("generates", name) as f64, 200.0, 35.0, 997.0);
        }
    };
    assert_named(record("", &program, "").0);
    assert!(record("--no-python", &program, "").0.samples_in("", "[anonymous memory]") > 330);
    skip_unless!(is_root(), "root");
    // The program may be below /tmp itself, so it is opened before the mount hides it.
    let contained = "--mount --pid --fork sh -c 'exec <\"$0\" && mount -t tmpfs none /tmp && \
        cat >/tmp/generates && chmod +x /tmp/generates && exec /tmp/generates </dev/null'";
    assert_named(record("", "unshare".as_ref(), &format!("{contained} {program:?}")).0);
    // A map that an earlier process of the same pid left names nothing.
    let stale = "'echo 0 ffffffffffff stale >/tmp/perf-$$.map; sleep 0.2; exec $0 silently'";
    let (trace, _) = record("", "sh".as_ref(), &format!("-c {stale} {program:?}"));
    assert!(trace.samples_in("", "[anonymous memory]") > 330 && trace.hits("", "stale") == 0);
}
