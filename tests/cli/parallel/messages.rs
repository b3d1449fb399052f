//! Messages are those that the program counts, and survive merging, pauses, filters and a kill.

use std::collections::BTreeSet;

use serde_json::json;

use super::*;
use crate::jobs::cluster;
use crate::processes::report;
use crate::support::is_root;

/// From, to, count and bytes.
fn matrix(report: &Value) -> BTreeSet<Vec<u64>> {
    let row =
        |row: &Value| ["from", "to", "count", "bytes"].map(|key| row[key].as_u64().unwrap()).into();
    report["mpi"]["messages"].as_array().unwrap().iter().map(row).collect()
}

fn assert_calls(report: &Value) {
    let total = |call: &str, key| sum(&rows(&report["mpi"]["calls"], &json!({"call": call})), key);
    assert_eq!(total("MPI_Isend", "count"), 3 * 32);
    let sizes = [
        ("MPI_Bcast", 400),
        ("MPI_Gatherv", 8),
        ("MPI_Scatter", 8),
        ("MPI_Allgatherv", 24),
        ("MPI_Alltoall", 60),
        ("MPI_File_write_at_all", 1000),
        ("MPI_Put", 24),
    ];
    for (call, bytes) in sizes {
        assert_eq!(total(call, "bytes"), 3 * bytes, "{call}");
    }
    assert!(total("MPI_Test", "count") >= 1_000_000);
}

#[test]
fn every_kind_of_message_is_counted_and_matched() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    for mpi in libraries() {
        let sandbox = mpi.build("calls.c", "");
        let script = "$MPIEXEC -n 3 $VESPER job --mpi -o t ./app";
        let own = BTreeSet::from_iter(numbers(&mpi.shell(&sandbox, script).succeed().stdout));
        let (traced, trace) = (report(&sandbox, "t"), sandbox.trace());
        assert_eq!(matrix(&traced), own);
        assert_calls(&traced);
        let (count, found) = (own.iter().map(|row| row[2]).sum::<u64>(), &trace.messages);
        assert_eq!((found.matched, found.unmatched, found.backwards), (count, 0, 0));
        let matching = json!({"matched": count, "unmatched_sends": 0, "unmatched_receives": 0,
                              "backwards": 0, "shifted_ns": 0, "until_ns": null});
        assert_eq!(traced["mpi"]["matching"], matching);
        assert!(trace.locations.iter().all(|location| location.spans.len() < 20_000));

        mpi.shell(&sandbox, "$VESPER --mpi=summary -o s $MPIEXEC -n 3 ./app").succeed();
        let summary = report(&sandbox, "s");
        assert_eq!((matrix(&summary), &summary["mpi"]["matching"]), (own, &Value::Null));
        assert_calls(&summary);
        assert_eq!(crate::support::Trace::read(&sandbox.path("s")).messages.matched, 0);
    }
}

#[test]
fn threads_that_get_each_others_handles_keep_their_messages() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    let mpi = libraries().remove(0);
    let sandbox = mpi.build("threads.c", "-fopenmp");
    mpi.shell(&sandbox, "$MPIEXEC -n 2 $VESPER job --mpi --openmp -o t ./app").succeed();
    let (matching, found) = (&report(&sandbox, "t")["mpi"]["matching"], sandbox.trace().messages);
    assert_eq!((&matching["matched"], &matching["backwards"]), (&json!(600), &json!(0)));
    assert_eq!((found.matched, found.unmatched, found.backwards), (600, 0, 0));
}

#[test]
fn launches_stay_apart_in_one_recording_and_in_a_merge() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    let mpi = libraries().pop().unwrap();
    let sandbox = mpi.build("waits.c", "");
    let script = "$VESPER --mpi -o a sh -c '$MPIEXEC -n 2 ./app && $MPIEXEC -n 2 ./app' &&
        $VESPER --mpi -o b $MPIEXEC -n 2 ./app && $VESPER merge a b -o c && $VESPER merge c -o t";
    mpi.shell(&sandbox, script).succeed();
    let (report, found) = (report(&sandbox, "t"), sandbox.trace().messages);
    assert_eq!(matrix(&report), [vec![0, 1, 24, 96]].into());
    assert_eq!((found.matched, found.unmatched, found.launches), (24, 0, 3));
    let text = sandbox.vesper("report t").succeed().stdout;
    assert!(report["mpi"]["launches"] == 3 && text.contains("3, whose equal ranks are added up"));
}

/// The size of each message that has both ends. It tells which message a send is.
fn assert_order_survives(sandbox: &Sandbox, least: usize) {
    let table = sandbox.vesper("export t --table messages -o -").succeed().stdout;
    let rows = numbers(&table.replace(',', " "));
    assert!(rows.len() >= least, "{table}");
    let received = sandbox.trace().messages.received;
    for row in rows {
        assert!(received.contains(&(row[1], row[6])) && row[0] < row[1], "{row:?} in {received:?}");
    }
}

#[test]
fn a_pause_or_a_window_does_not_shift_the_matching() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    let mpi = libraries().pop().unwrap();
    let sandbox = mpi.build("stream.c", "");
    let script = "$VESPER --mpi --window 700ms/1s -o t $MPIEXEC -n 2 ./app";
    mpi.shell(&sandbox, script).succeed();
    assert_order_survives(&sandbox, 5);
    let whole = report(&sandbox, "t");
    assert!(whole["mpi"]["matching"]["unmatched_receives"].as_u64().unwrap() > 0);
    let count =
        |words| sum(&rows(&report(&sandbox, words)["mpi"]["messages"], &json!({})), "count");
    assert!(count("t") < 200);
    assert_eq!(count("t --to 1300ms") + count("t --from 1300ms"), count("t"));
    assert_eq!([count("t --rank 0"), count("t --rank 1")], [count("t"), 0]);
}

#[test]
fn ranks_that_are_not_recorded_keep_their_numbers() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    let mpi = libraries().pop().unwrap();
    let sandbox = mpi.build("calls.c", "");
    let script = "$MPIEXEC -n 3 $VESPER job --mpi --ranks 1-2 -o t ./app";
    let mut own = BTreeSet::from_iter(numbers(&mpi.shell(&sandbox, script).succeed().stdout));
    own.retain(|row| row[0] > 0);
    let report = report(&sandbox, "t");
    let between = own.iter().filter(|row| row[1] > 0).map(|row| row[2]).sum::<u64>();
    assert_eq!((matrix(&report), &report["mpi"]["matching"]["matched"]), (own, &between.into()));
    assert_eq!(sandbox.trace().messages.matched, between);
}

#[test]
fn a_job_that_is_killed_keeps_its_messages_and_shows_its_deadlock() {
    skip_unless!(has_mpi(), "Open MPI and MPICH");
    let mpi = libraries().pop().unwrap();
    let sandbox = mpi.build("waits.c", "");
    let rank = r#"$VESPER job --mpi -o t sh -c 'echo $$ >pid-$PPID; exec ./app deadlock' &
        until [ -e over ]; do sleep 0.1; done; kill -9 $! $(cat pid-$!)"#;
    let mut running = mpi.shell(&sandbox, r#"$MPIEXEC -n 2 sh -c "$0""#).arg(rank).start();
    (0..8).for_each(|_| _ = running.read_line());
    std::thread::sleep(std::time::Duration::from_secs(2));
    std::fs::write(sandbox.path("over"), "").unwrap();
    running.finish();
    crate::support::wait_until(|| sandbox.vesper("merge t").run().status == Some(0));
    let report = report(&sandbox, "t");
    assert_eq!(
        (matrix(&report), &report["mpi"]["cycle"]),
        ([vec![0, 1, 8, 32]].into(), &json!([0, 1]))
    );
}

#[test]
fn no_message_goes_backwards_between_nodes_even_if_a_clock_is_wrong() {
    skip_unless!(is_root() && has_mpi(), "root, Open MPI and MPICH");
    let sandbox = Mpi(String::new(), ".openmpi").build("waits.c", "");
    let script = "srun --mpi=pmix -N2 vesper job --mpi -o t ./app
        srun --mpi=pmix -N2 vesper job --mpi --no-convert -o parts ./app
        for rank in 0 1; do cp -rL parts/vesper.parts/rank-$rank $rank; vesper recover $rank; done";
    cluster(&sandbox, script).succeed();
    let found = sandbox.trace().messages;
    assert_eq!((found.matched, found.unmatched, found.backwards), (8, 0, 0));

    // The real time of the sender's host becomes 50 ms too late, and then too early.
    let anchor = std::fs::read(sandbox.path("0/traces.otf2")).unwrap();
    let readings =
        crate::support::Trace::read(&sandbox.path("0")).property("CLOCK_READINGS").to_owned();
    let at = anchor.windows(readings.len()).position(|it| it == readings.as_bytes()).unwrap();
    for error in [50_000_000, -50_000_000] {
        let shifted = regex_lite::Regex::new(r":(\d+)")
            .unwrap()
            .replace_all(&readings, |it: &regex_lite::Captures| {
                format!(":{}", it[1].parse::<i64>().unwrap() + error)
            });
        let wrong = [&anchor[..at], shifted.as_bytes(), &anchor[at + readings.len()..]].concat();
        std::fs::write(sandbox.path("0/traces.otf2"), wrong).unwrap();
        sandbox.vesper("merge 0 1 --force -o t").succeed();
        let trace = sandbox.trace();
        assert_eq!((trace.messages.matched, trace.messages.backwards), (8, 0));
        assert!(trace.property("CLOCK_ERROR_NS").parse::<u64>().unwrap() > 10_000_000);
    }
}
