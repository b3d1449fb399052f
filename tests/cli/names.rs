//! Functions, files and lines.

use std::path::PathBuf;

use crate::support::{Sandbox, Trace, build, is_root};

/// The line of `named.c` on which it works.
const LINE: u32 = 10;

fn named(flags: &str) -> PathBuf {
    build::program("tests/programs/named.c", flags)
}

fn library(name: &str) -> PathBuf {
    named(&format!("-shared -fPIC -DNAME={name}"))
}

/// Checks that `function` has the samples of its 0.2 s, on its line, in one region.
#[track_caller]
fn assert_named(trace: &Trace, function: &str) {
    let leaves: Vec<_> =
        trace.leaves("").into_iter().filter(|leaf| leaf.name == function).collect();
    let on_line = leaves
        .iter()
        .filter(|leaf| leaf.file.ends_with("/tests/programs/named.c") && leaf.line == LINE);
    assert!((160..230).contains(&on_line.count()), "{function}: {leaves:?}");
    assert!(leaves.iter().all(|leaf| leaf.region == leaves[0].region));
}

#[test]
fn programs_of_each_linkage() {
    for flags in ["-fPIE -pie", "-fno-PIE -no-pie", "-static", "-gz", "-gdwarf-4"] {
        let sandbox = Sandbox::new();
        sandbox.vesper("-o t").arg(named(flags)).succeed();
        assert_named(&sandbox.trace(), "named");
    }
}

#[test]
fn libraries_that_follow_each_other_at_one_address() {
    let sandbox = Sandbox::new();
    sandbox
        .vesper("-o t")
        .arg(build::awkward())
        .arg("libraries")
        .arg(library("first"))
        .arg(library("other"))
        .succeed();
    let trace = sandbox.trace();
    assert_named(&trace, "first");
    assert_named(&trace, "other");
}

#[test]
fn a_library_that_is_deleted_before_it_runs() {
    let sandbox = Sandbox::new();
    sandbox.install(&build::awkward(), "awkward");
    sandbox.install(&library("doomed"), "lib.so");
    sandbox.shell_as_user("$VESPER -o t ./awkward deleted-library ./lib.so").succeed();
    assert_named(&sandbox.trace(), "doomed");
}

#[test]
fn a_program_that_is_overwritten_between_two_runs() {
    let sandbox = Sandbox::new();
    let script = "cp $0 p; ./p; cp $1 p; ./p";
    sandbox
        .vesper("-o t sh -c")
        .arg(script)
        .arg(named("-DNAME=first"))
        .arg(named("-DNAME=other"))
        .succeed();
    let trace = sandbox.trace();
    assert_named(&trace, "first");
    assert_named(&trace, "other");
}

#[test]
fn an_exec_from_a_second_thread() {
    for follow in ["auto", "inherit"] {
        let sandbox = Sandbox::new();
        sandbox
            .vesper("-o t --follow")
            .arg(follow)
            .arg(build::awkward())
            .arg("exec-from-thread")
            .arg(named(""))
            .succeed();
        let trace = sandbox.trace();
        assert!(
            trace.samples_in("awkward (", "before_exec") > 70 && trace.hits("named (", "named") > 0
        );
        assert_named(&trace, "named");
    }
}

#[test]
fn a_stripped_function_is_one_offset_until_its_debug_file_is_there() {
    let sandbox = Sandbox::new();
    let script =
        "objcopy --only-keep-debug $0 p.debug && objcopy -S --add-gnu-debuglink=p.debug $0 p";
    sandbox.shell(script).arg(named("")).succeed();
    sandbox.vesper("-o t ./p").succeed();
    assert_named(&sandbox.trace(), "named");

    sandbox.install(&named("-DNAME=wrong"), "p.debug");
    sandbox.vesper("--force -o t ./p").succeed();
    let symbols = sandbox.command("nm").arg(named("")).succeed().stdout;
    let address = symbols.lines().find_map(|line| line.strip_suffix(" t named")).unwrap();
    assert!(
        sandbox.trace().samples_in("p (", &format!("p+0x{}", address.trim_start_matches('0')))
            > 160
    );
}

#[test]
fn cpp_and_rust_are_demangled() {
    for (source, name, canonical) in [
        ("mangled.cpp", "physics::Solver<double>::step(double)", "_ZN7physics6SolverIdE4stepEd"),
        ("mangled.rs", "mangled::physics::step", "_"),
    ] {
        let sandbox = Sandbox::new();
        let program = build::program(&format!("tests/programs/{source}"), "");
        sandbox.vesper("-o t").arg(program).run().expect(0, name);
        let trace = sandbox.trace();
        let leaf = trace.leaves("mangled").into_iter().find(|leaf| leaf.name == name).unwrap();
        assert!(leaf.canonical.starts_with(canonical) && leaf.file.ends_with(source), "{leaf:?}");
    }
}

#[test]
fn kernel_functions_hang_below_their_callers() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.vesper("-g -o t").arg(build::awkward()).arg("in-kernel").succeed();
    let trace = sandbox.trace();
    let paths = trace.locations[0].samples.iter().map(|sample| trace.path(sample.context));
    let below_read = |path: &Vec<&str>| {
        path.iter().skip_while(|name| **name != "read").any(|name| *name == "vfs_read")
    };
    assert!(paths.filter(below_read).count() > 150);
    assert!(trace.leaves("awkward").iter().filter(|leaf| leaf.module == "[kernel]").count() > 150);
}

#[test]
fn hostile_names_stay_text() {
    let sandbox = Sandbox::new();
    sandbox.vesper("-o t").arg(build::awkward()).arg("hostile-name").succeed();
    assert_eq!(sandbox.trace().locations[0].group, "\u{fffd}\x1b[2J\"a\n");
    let outcome = sandbox.vesper("-o u").arg(sandbox.install(&named(""), "a\x1b[2J\nb")).run();
    assert!(!outcome.expect(0, r"(a\u{1b}[2J\nb)").stderr.contains('\x1b'));
}
