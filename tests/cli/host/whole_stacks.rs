//! Stacks that one copy of 16 KiB and DWARF tables do not take to their first frame.

use super::stacks::{CUT, count, frames, record};
use super::works;
use crate::support::{Sandbox, Trace, build};

const INFERRED: &str = "[inferred callers]";

fn large_frames() -> std::path::PathBuf {
    build::program("tests/programs/large_frames.c", "-O1 -fomit-frame-pointer")
}

#[track_caller]
fn assert_nearly_all(trace: &Trace, function: &str, callers: &[&str]) {
    let (all, found) = (count(trace, &[function]), count(trace, callers));
    assert!(all > 40 && found * 100 >= all * 95, "{found} of {all} have {callers:?}");
}

#[test]
fn copies_are_as_long_as_the_rings_allow() {
    skip_unless!(works("test $(getconf PAGESIZE) = 4096"), "pages of 4 KiB");
    // The frame has 40 kB.
    let (trace, _) = record("-F 500 -m 1024", &frames(""), "large");
    assert_nearly_all(&trace, "leaf", &["_start", "main", "large", "leaf"]);
    assert_eq!(count(&trace, &[INFERRED]), 0);
    let (trace, _) = record("-F 500 -m 512", &frames(""), "large");
    assert_eq!(count(&trace, &["main", "large"]), count(&trace, &["main", INFERRED, "large"]));
    assert_eq!(trace.property("CUT_STACKS"), count(&trace, &["large"]).to_string());
}

#[test]
fn callers_past_the_copy_are_inferred_marked_and_counted() {
    let sandbox = Sandbox::new();
    sandbox.install(&large_frames(), "p");
    let summary = sandbox.shell_as_user("$VESPER -g -F 300 -o t ./p phases").succeed().stderr;
    let trace = sandbox.trace();
    assert_nearly_all(&trace, "huge", &["_start", "main", INFERRED, "huge"]);
    // The samples of one round can get the next phase's caller.
    for caller in ["first", "second"] {
        let found = count(&trace, &["main", caller, INFERRED, "huge"]);
        assert!(found * 100 > count(&trace, &["huge"]) * 35, "{caller} has {found}");
    }
    let joined = count(&trace, &[INFERRED]);
    assert_eq!(trace.property("JOINED_STACKS"), joined.to_string());
    let report = sandbox.vesper("report t").succeed().stdout;
    assert!([summary, report].iter().all(|text| text.contains("have inferred outer frames")));
    let json = sandbox.vesper("report t --json").succeed().stdout;
    let lost = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["lost"];
    assert!(lost["joined_stacks"] == joined && lost["cut_stacks"] == count(&trace, &[CUT]));
}

#[test]
fn a_function_that_runs_later_in_the_same_place_is_not_made_a_caller() {
    skip_unless!(cfg!(target_arch = "x86_64"), "x86-64");
    let (trace, _) = record("-F 300", &large_frames(), "mixed");
    assert_eq!(count(&trace, &["unrelated", "huge"]), 0);
    assert!(count(&trace, &["main", "first", INFERRED, "huge"]) > 100);
}

#[test]
fn brief_calls_get_their_callers_from_a_later_call() {
    skip_unless!(cfg!(target_arch = "x86_64"), "x86-64");
    let (trace, _) = record("", &large_frames(), "brief");
    let all = count(&trace, &["brief"]);
    let found = count(&trace, &["_start", "main", "descend", INFERRED, "brief"]);
    assert!(all > 60 && found * 100 > all * 60, "{found} of {all}");
    assert_eq!(count(&trace, &[INFERRED]), found);
}

#[test]
fn a_function_that_moves_to_another_stack_gets_its_callers() {
    skip_unless!(cfg!(target_arch = "x86_64"), "x86-64");
    let (trace, _) = record("-F 300", &large_frames(), "switched");
    assert_nearly_all(&trace, "on_buffer", &["_start", "main", "switches", INFERRED, "on_buffer"]);
}

#[test]
fn nothing_is_inferred_with_a_fixed_size_or_with_tables_alone() {
    for options in ["--stack-size 63K", "--unwind dwarf"] {
        let (trace, _) = record(&format!("-F 100 {options}"), &large_frames(), "phases");
        assert_nearly_all(&trace, "huge", &[CUT, "huge"]);
        assert_eq!(count(&trace, &[INFERRED]), 0);
    }
}

#[test]
fn a_process_that_cannot_be_read_gets_the_callers_of_its_earlier_samples() {
    let sandbox = Sandbox::new();
    sandbox.install(&large_frames(), "p");
    sandbox.shell_as_user("$VESPER -g -F 300 -m 128 -o t ./p private").succeed();
    let trace = sandbox.trace();
    let joined = count(&trace, &["_start", "main", INFERRED, "outer", "inner"]);
    assert!(joined > 100 && joined * 10 > count(&trace, &["inner"]) * 9, "{joined}");
}

#[test]
fn generated_code_without_frame_pointers_has_its_callers() {
    skip_unless!(cfg!(target_arch = "x86_64"), "x86-64");
    let flags = "-O1 -fomit-frame-pointer -fno-stack-protector";
    let (trace, _) = record("-F 300", &build::program("tests/programs/generates.c", flags), "");
    assert_nearly_all(&trace, "compiled 1", &["_start", "main", "compiled 1"]);
    assert_eq!(count(&trace, &[CUT, "main"]) + count(&trace, &[INFERRED]), 0);
}

#[test]
fn go_stacks_begin_where_go_starts_them() {
    skip_unless!(works("go version"), "Go");
    let (sandbox, root) = (Sandbox::new(), std::path::absolute(".").unwrap());
    let script = "GOCACHE=$0/target/go-cache go build -o p -ldflags='-s -w' \
        $0/tests/programs/collects.go && $VESPER -g -F 500 --no-kernel -o t ./p";
    sandbox.shell(script).arg(root).succeed();
    let trace = sandbox.trace();
    assert!(count(&trace, &[CUT]) * 50 <= trace.stacks().len());
    assert_nearly_all(&trace, "main.grow", &["runtime.goexit", "main.work", "main.grow"]);
    assert!(count(&trace, &["runtime.systemstack", "runtime.gcDrain"]) > 0);
}
