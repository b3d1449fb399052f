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

/// The spool is of `host_calls memory`, `host_calls ranges` and `graphs copies 10` on an H200, with
/// `--cuda-memory --cuda-graphs whole`.
#[test]
fn a_spool_with_allocations_migrations_ranges_and_graphs_opens_whole() {
    const MIB: u64 = 1 << 20;
    let sandbox = recovered("spool-1-gpu-memory");
    sandbox.trace().assert_whole();
    let report = json_of(&sandbox, "t --top 100");
    let memory = columns(&report["gpu_memory"], "memory peak_bytes unfreed_bytes");
    assert_row(&memory, json!(["GPU0", 340 * MIB, 20 * MIB]));
    assert_row(&memory, json!(["managed", 64 * MIB, 0]));
    assert_row(&memory, json!(["pinned", 3 * MIB, 0]));
    assert_eq!(report["gpu_memory"][0]["held_at_peak"][0]["callers"][0], "hold_large");
    let copies = columns(&report["copies"], "name bytes pageable");
    assert_row(&copies, json!(["migration HtoD", 64 * MIB, 0]));
    assert_row(&copies, json!(["migration DtoH", 64 * MIB, 0]));
    assert_row(&copies, json!(["memcpy DtoH", 4, 1]));

    let milliseconds = |row: usize| report["gpu_ranges"][row]["ns"].as_u64().unwrap() / MS;
    assert_eq!([milliseconds(0), milliseconds(1)], [48, 40]);
    let kernels = report["kernels"].as_array().unwrap().iter();
    let graphs = kernels.filter(|kernel| kernel["name"].as_str().unwrap().starts_with("graph "));
    assert_eq!(graphs.map(|graph| graph["launches"].as_u64().unwrap()).sum::<u64>(), 80);
}
