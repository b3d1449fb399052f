//! Traces that hold the ranks of several launches.

use serde_json::{Value, json};

use super::{rank, with_worker};
use crate::support::{Sandbox, assert_near};
use crate::viewing::{assert_has, columns};

/// The ranks of the first launch compute for 400 and 100 ms, and those of the second for 100 and
/// 400 ms. Added up, they would look balanced.
fn assert_kept_apart(sandbox: &Sandbox) {
    let report = sandbox.report("");
    assert_eq!(columns(&report["trace"]["launches"], "number ranks"), json!([[1, 2], [2, 2]]));
    let mut rows = report["imbalance"].as_array().unwrap().clone();
    rows.sort_by_key(|row| row["launch"].as_u64());
    rows.iter().for_each(|row| assert_near(row["imbalance"].as_f64().unwrap(), 0.6, 0.15));
    assert_eq!(
        columns(&Value::from(rows), "launch slowest"),
        json!([[1, "rank 0"], [2, "rank 1"]])
    );

    let text = sandbox.vesper("report t --by rank").succeed().stdout;
    let ranks = ["rank 0 of launch 1", "rank 1 of launch 1", "rank 0 of launch 2"];
    assert_has(&text, &ranks);
}

#[test]
fn the_launches_of_one_script_are_kept_apart_even_if_they_run_at_once() {
    for separator in [";", "&"] {
        let sandbox = with_worker();
        let launch = |first, second| {
            format!("sh -c 'RANK=0 ./worker {first} & RANK=1 ./worker {second}; wait'")
        };
        let script = format!("{} {separator} {}; wait", launch(400, 100), launch(100, 400));
        // The pause keeps the order of the two launches.
        let script = script.replace("& sh", "& sleep 0.2; sh");
        sandbox.vesper("-o t -- sh -c").arg(script).succeed();
        assert_kept_apart(&sandbox);
    }
}

#[test]
fn merged_jobs_are_kept_apart_even_if_their_variables_are_equal() {
    let sandbox = with_worker();
    for (job, work) in [("a", [400, 100]), ("b", [100, 400])] {
        for (number, work) in (0..).zip(work) {
            rank(&sandbox, number, 2, &format!("-o {job} ./worker {work}")).succeed();
        }
        let report = sandbox.vesper(&format!("report {job} --by rank")).succeed().stdout;
        assert!(!report.contains("launch"), "{report}");
    }
    sandbox.vesper("merge a b -o t").succeed();
    assert_kept_apart(&sandbox);
}

#[test]
fn ranks_that_were_recorded_one_by_one_are_one_launch() {
    let sandbox = with_worker();
    for number in ["0", "1"] {
        sandbox.vesper(&format!("-o {number} ./worker 50")).env("RANK", number).succeed();
    }
    sandbox.vesper("merge 0 1 -o t").succeed();
    let report = sandbox.report("");
    assert_eq!(report["trace"]["launches"], json!([]));
    assert_eq!(columns(&report["imbalance"], "launch members"), json!([[null, 2]]));
}
