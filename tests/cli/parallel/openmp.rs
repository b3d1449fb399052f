//! Parallel regions under GCC's and LLVM's runtimes, and Kokkos's kernels.

use serde_json::json;

use super::*;
use crate::processes::report;
use crate::support::assert_near;

fn check(compiler: &str, option: &str) {
    let (sandbox, source) = (Sandbox::new(), source("regions.c"));
    sandbox.shell(&format!("{compiler} -g -O1 -fopenmp {source:?} -o app")).succeed();
    let outcome = sandbox.vesper(&format!("{option} -o t ./app")).run().expect(0, "OpenMP spans");
    let (own, report) = (&numbers(&outcome.stdout)[0], report(&sandbox, "t"));
    sandbox.trace().assert_whole();
    let code = std::fs::read_to_string(&source).unwrap();
    let [uneven, locked, tasks] = ["uneven", "locked", "tasks"].map(|name| {
        let line = code.lines().position(|line| line.ends_with(&format!("/* {name} */"))).unwrap();
        let found = rows(&report["openmp"], &json!({"line": line + 1, "threads": 2}));
        assert_eq!(found.len(), 1, "{name} in {:#}", report["openmp"]);
        found[0]
    });
    assert_eq!((report["openmp"].as_array().unwrap().len(), &uneven["count"]), (3, &json!(3)));
    for (found, own) in [(&uneven["barrier_ns"], own[0]), (&locked["lock_ns"], own[1])] {
        assert_near(found.as_f64().unwrap(), own as f64, 0.1 * own as f64);
    }
    assert!(uneven["work_ns"].as_u64().unwrap() >= 300_000_000 && uneven["imbalance"].is_f64());
    assert!(tasks["tasks_ns"].as_u64().unwrap() >= 40_000_000 && tasks["imbalance"].is_null());
}

#[test]
fn with_libgomp() {
    check("gcc", "--openmp");
}

#[test]
fn the_wrappers_are_no_callers() {
    let (sandbox, source) = (Sandbox::new(), source("regions.c"));
    let script = format!("gcc -g -O1 -fopenmp {source:?} -o app && $VESPER -g --openmp -o t ./app");
    sandbox.shell(&script).succeed();
    let stacks = sandbox.vesper("export t -f folded -o -").succeed().stdout;
    let from_runtime = regex_lite::Regex::new(r"(?i)gomp[^;]*;main\._omp_fn\.1;").unwrap();
    assert!(from_runtime.is_match(&stacks), "{stacks}");
}

#[test]
fn with_ompt_and_the_option_of_lo2s() {
    let has_runtime = "echo 'int main(){}' | clang -fopenmp -x c - -o /dev/null";
    skip_unless!(crate::host::works(has_runtime), "LLVM's OpenMP runtime");
    check("clang", "--accel openmp");
}

#[test]
fn kokkos_gets_a_tool_that_asks_for_no_fences() {
    let sandbox = Sandbox::new();
    let script = format!("cc {:?} -o app && $VESPER --openmp -o t ./app", source("kernels.c"));
    assert_eq!(sandbox.shell(&script).succeed().stdout, "0\n");
    let spans = &report(&sandbox, "t")["spans"];
    for (name, count) in [("solve", 1), ("axpy", 3)] {
        let wanted = json!({"kind": "Kokkos range", "name": name, "count": count});
        assert_eq!(rows(spans, &wanted).len(), 1, "{spans:#}");
    }
}

#[test]
fn the_real_kokkos_fences_for_another_tool_and_not_for_vesper() {
    let include = "/usr/include/trilinos";
    skip_unless!(std::fs::exists(format!("{include}/Kokkos_Core.hpp")).unwrap(), "Kokkos");
    let (sandbox, source) = (Sandbox::new(), source("fences.cpp"));
    let script = format!(
        "c++ -I{include} {source:?} -ltrilinos_kokkoscore -o app
        printf 'void kokkosp_%s_parallel_reduce() {{}}' begin end | cc -shared -x c - -o tool.so
        KOKKOS_PROFILE_LIBRARY=./tool.so ./app
        $VESPER --openmp -o t sh -c 'KOKKOS_PROFILE_LIBRARY=$KOKKOS_TOOLS_LIBS exec ./app'"
    );
    assert_eq!(numbers(&sandbox.shell(&script).succeed().stdout), [[135, 6], [135, 0]]);
    let spans = &report(&sandbox, "t")["spans"];
    for (name, count) in [("solve", 1), ("add", 3)] {
        assert_eq!(rows(spans, &json!({"name": name, "count": count})).len(), 1, "{spans:#}");
    }
}
