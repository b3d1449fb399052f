//! The records that the second release added to format 1 of the spool keep their meaning.
//!
//! The answers are those that the recorded programs printed, or that their sources give.

use serde_json::json;

use super::*;

/// The spool is of `calls.c`, `regions.c` and `waits.c` of `tests/programs/parallel`, one after
/// another, with `--mpi --openmp -e page-faults -F 100`. The last was ended in its deadlock.
#[test]
fn a_spool_with_messages_regions_periods_and_resource_usage_opens_whole() {
    let sandbox = recovered("spool-1-mpi");
    sandbox.trace().assert_whole();
    let report = json_of(&sandbox, "t");
    let mpi = &report["mpi"];
    let messages = columns(&mpi["messages"], "from to count bytes");
    assert_row(&messages, json!([2, 0, 39, 3_600_648]));
    assert_row(&messages, json!([1, 2, 38, 3_600_588]));
    assert_eq!(mpi["matching"]["matched"], 137 + 8);
    let blocked = columns(&mpi["blocked"], "rank call waits_for");
    assert_eq!(blocked, json!([[0, "MPI_Recv", [1]], [1, "MPI_Barrier", [0]]]));

    let milliseconds = |row: usize, key: &str| report["openmp"][row][key].as_u64().unwrap() / MS;
    assert_eq!([milliseconds(0, "lock_ns"), milliseconds(1, "barrier_ns")], [150, 180]);

    // These two have no other source than that release's report.
    assert_eq!(columns(&report["profiles"], "samples events"), json!([[113, 342_737]]));
    let threads = columns(&report["processes"][0]["threads"], "allowed_cpus user_ns system_ns");
    assert_row(&threads, json!(["0", 3120 * MS, 20 * MS]));
}
