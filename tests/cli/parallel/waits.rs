//! Planted waits and a deadlock, in each language and under each library.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;

use super::*;
use crate::processes::report;
use crate::support::{assert_near, wait_until};

/// The kind of each phase's wait, its calls, and the function that is planted before it.
const PHASES: [(&str, &str, &str); 3] = [
    ("late_sender", "MPI_Recv MPI_Mprobe", "slow_send"),
    ("late_receiver", "MPI_Wait", "slow_receive"),
    ("collective", "MPI_Allreduce", "slow_step"),
];

/// One run has the waits, and then hangs until its launcher is told to end it.
fn check(name: &str, flags: &str, caller: &str) {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    // The two older bindings of Fortran call the same symbols, so each tries one library.
    let (all, only) = (libraries(), ["=77", "=90"].iter().position(|it| flags.ends_with(it)));
    for mpi in only.map_or(&all[..], |index| std::slice::from_ref(&all[index % all.len()])) {
        let sandbox = mpi.build(name, flags);
        let stacks = if name.ends_with("py") { "-g -F 300" } else { "" };
        let script = format!("exec $VESPER --mpi {stacks} -o t -- $MPIEXEC -n 2 ./app deadlock");
        let mut running = mpi.shell(&sandbox, &script).start();
        let mut lines = numbers(&[(); 8].map(|()| running.read_line()).join("\n"));
        assert_eq!(lines.len(), 8, "{}", running.finish().stderr);
        lines.sort();
        wait_until(|| {
            std::thread::sleep(Duration::from_millis(600));
            sandbox.shell("rm -rf now; $VESPER ctl t snapshot -o now").succeed();
            report(&sandbox, "now")["mpi"]["cycle"] == json!([0, 1])
        });
        running.signal(Signal::SIGTERM);
        running.finish();

        let report = report(&sandbox, "t");
        assert_waits(&report["mpi"]["wait_states"], &lines, caller);
        for (rank, call) in [(0, "MPI_Recv"), (1, "MPI_Barrier")] {
            let wanted =
                json!({"rank": rank, "call": call, "caller": caller, "waits_for": [1 - rank]});
            assert_eq!(rows(&report["mpi"]["blocked"], &wanted).len(), 1, "{:#}", report["mpi"]);
        }
        assert_eq!(rows(&report["findings"], &json!({"id": "deadlock"})).len(), 1);
        let messages = sandbox.trace().messages;
        assert_eq!((messages.matched, messages.unmatched, messages.backwards), (8, 0, 0));
    }
}

/// `lines` has the rank, the step and its arrival in each phase.
fn assert_waits(states: &Value, lines: &[Vec<u64>], caller: &str) {
    let (mut named, is_python) = (0, caller.starts_with("py::"));
    for (phase, (kind, calls, function)) in PHASES.into_iter().enumerate() {
        for rank in [[1].as_slice(), &[0], &[0, 1]][phase] {
            let arrival = |rank: usize, step: usize| lines[4 * rank + step][2 + phase];
            let waited = |step| arrival(1 - rank, step).saturating_sub(arrival(*rank, step));
            let expected = (0..4).map(waited).sum::<u64>() as f64;
            let wanted =
                json!({"kind": kind, "rank": rank, "caused_by_rank": 1 - rank, "caller": caller});
            let mut found = rows(states, &wanted);
            found.retain(|row| calls.split(' ').any(|call| row["call"] == call));
            // A rank can lose its CPU between reading the clock and calling.
            assert_near(sum(&found, "ns") as f64, expected, 0.1 * expected + 5e6);
            let cause = found[0]["caused_by_function"].as_str();
            let cause = cause.filter(|&name| !is_python || name != caller);
            assert!(cause.is_none_or(|name| name.contains(function)), "{states:#}");
            named += usize::from(cause.is_some());
        }
    }
    // On a busy machine, a rank may be late for want of a CPU, which no function is blamed for.
    // Python's frames are then also read too late, so that samples go to the caller.
    assert!(named >= if is_python { 1 } else { 2 }, "{states:#}");
}

#[test]
fn in_c() {
    check("waits.c", "", "main");
}

#[test]
fn in_fortran_with_the_include_file() {
    check("waits.F90", "-DBINDING=77", "MAIN__");
}

#[test]
fn in_fortran_with_the_module() {
    check("waits.F90", "-DBINDING=90", "MAIN__");
}

#[test]
fn in_fortran_2008() {
    check("waits.F90", "-DBINDING=8", "MAIN__");
}

#[test]
fn in_python() {
    check("waits.py", "", "py::main");
}

#[test]
fn a_wait_for_a_non_blocking_collective_is_charged_to_the_last_rank() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    for mpi in libraries() {
        let sandbox = mpi.build("overlap.c", "");
        let outcome = mpi.shell(&sandbox, "$MPIEXEC -n 2 $VESPER job --mpi -o t ./app").succeed();
        let (mut lines, mpi) = (numbers(&outcome.stdout), &report(&sandbox, "t")["mpi"]);
        lines.sort();
        assert_eq!([lines[0][2], lines[1][2]], [2, 2]);
        let wanted =
            json!({"kind": "collective", "call": "MPI_Wait", "rank": 0, "caused_by_rank": 1});
        let (found, expected) =
            (rows(&mpi["wait_states"], &wanted), (lines[1][1] - lines[0][1]) as f64);
        assert_near(sum(&found, "ns") as f64, expected, 0.1 * expected);
        let bytes = |call: &str| sum(&rows(&mpi["calls"], &json!({"call": call})), "bytes");
        assert_eq!(["MPI_Ibcast", "MPI_Iallreduce", "MPI_Wait"].map(bytes), [8, 16, 0]);
        sandbox.trace().assert_whole();
    }
}
