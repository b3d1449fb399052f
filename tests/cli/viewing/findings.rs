//! Each planted fault is the only finding, at its known cost, and its mended twin has none.

use serde_json::json;

use super::*;

fn planted(scenario: &str) -> Sandbox {
    made_by("tests/cli/viewing/make_faulty_traces.py", &[scenario])
}

/// Returns the report of the faulty run. `evidence` has some of the fields of the finding's.
#[track_caller]
fn assert_found(scenario: &str, id: &str, cost_ms: u64, evidence: Value) -> Value {
    let sandbox = planted(scenario);
    assert_eq!(json_of(&sandbox, &format!("{scenario}/mended"))["findings"], json!([]));
    let report = json_of(&sandbox, &format!("{scenario}/faulty"));
    assert_eq!(columns(&report["findings"], "id"), json!([[id]]), "{}", report["findings"]);
    let found = &report["findings"][0];
    assert!(
        found["cost_ns"].as_u64().unwrap().abs_diff(cost_ms * MS) <= cost_ms * MS / 10,
        "{found}"
    );
    for (key, value) in evidence.as_object().unwrap() {
        assert_eq!(&found["evidence"][key], value, "{found}");
    }
    report
}

/// The level and the members of the first row, and its efficiencies in per cent.
fn efficiency(report: &Value) -> Value {
    let row = &report["efficiency"][0];
    let percent = |key: &str| (100.0 * row[key].as_f64().unwrap()).round() as u64;
    json!([
        row["level"],
        row["members"],
        (["parallel", "load_balance", "communication"].map(percent))
    ])
}

#[test]
fn ranks_that_yield_in_mpi_wait_for_the_slowest() {
    let evidence = json!({"rank": 1, "function": "work", "file": "/src/app.c", "line": 7});
    let report = assert_found("slow_rank", "imbalance", 300, evidence);
    assert_eq!(
        columns(&report["kinds"], "kind ns"),
        json!([["compute", 2100 * MS], ["MPI", 900 * MS]])
    );
    assert_eq!(efficiency(&report), json!(["ranks", 3, [70, 70, 100]]));
}

#[test]
fn ranks_are_compared_within_their_launch() {
    for scenario in ["second_launch", "second_launch_on_cards"] {
        let report = assert_found(scenario, "imbalance", 300, json!({"rank": 1}));
        assert_has(report["findings"][0]["text"].as_str().unwrap(), &["2 ranks of launch 2"]);
        assert_eq!(columns(&report["efficiency"], "launch members"), json!([[2, 2], [1, 2]]));
        assert_eq!(columns(&report["trace"]["launches"], "number ranks"), json!([[1, 2], [2, 2]]));
    }
}

#[test]
fn imbalance_that_moves_is_found_although_the_totals_are_equal() {
    let report =
        assert_found("moving", "imbalance", 400, json!({"rank": null, "function": "work"}));
    assert_eq!(efficiency(&report), json!(["ranks", 2, [60, 100, 60]]));
}

#[test]
fn helpers_and_the_parent_of_a_pool_are_no_members() {
    let report = assert_found("slow_thread", "imbalance", 300, json!({"thread": "app (11)"}));
    assert_eq!(columns(&report["imbalance"], "members mean_ns"), json!([[2, 700 * MS]]));
    assert_eq!(efficiency(&report), json!(["threads", 2, [70, 70, 100]]));
}

#[test]
fn threads_that_feed_a_device_are_compared_only_if_they_share_work() {
    for scenario in ["threads_beside_gpu", "threads_beside_card"] {
        let sandbox = planted(scenario);
        let rows = |run: &str| {
            columns(&json_of(&sandbox, &format!("{scenario}/{run}"))["imbalance"], "mean_ns")
        };
        assert_eq!([rows("faulty"), rows("mended")], [json!([[600 * MS]]), json!([])]);
    }
}

#[test]
fn a_pool_of_processes_has_a_slow_worker() {
    for scenario in ["slow_worker", "slow_worker_on_cards"] {
        let evidence = json!({"process": "app (12)", "function": "work"});
        let report = assert_found(scenario, "imbalance", 700, evidence);
        assert_has(report["findings"][0]["text"].as_str().unwrap(), &["of 2 worker processes"]);
    }
}

#[test]
fn processes_that_do_not_share_out_one_piece_of_work_are_no_pool() {
    for scenario in ["unlike_children", "unrelated_processes", "consumer", "pipeline"] {
        assert_found(scenario, "imbalance", 700, json!({"process": "app (12)"}));
    }
}

#[test]
fn the_spinning_threads_of_a_library_are_no_members_of_another_pool() {
    let report = assert_found("library_with_openmp", "imbalance", 300, json!({}));
    assert_eq!(efficiency(&report), json!(["threads", 2, [70, 70, 100]]));
}

#[test]
fn the_idle_threads_of_openblas_are_no_team() {
    let report = assert_found("idle_blas_threads", "imbalance", 300, json!({"function": "work"}));
    assert_eq!(efficiency(&report), json!(["threads", 2, [70, 70, 100]]));
    assert_eq!(columns(&report["imbalance"], "members"), json!([[2]]));
}

#[test]
fn small_inlined_functions_count_as_their_caller() {
    let report = assert_found("inlined_operators", "imbalance", 300, json!({"function": "work"}));
    assert_has(report["findings"][0]["text"].as_str().unwrap(), &["mostly in work."]);
    assert_found("inlined_without_caller", "imbalance", 300, json!({"function": "work"}));
}

#[test]
fn a_serial_phase_is_not_called_imbalance() {
    assert_found("serial", "serial", 450, json!({"function": "assemble"}));
}

#[test]
fn busy_threads_share_a_core() {
    assert_found("shared_core", "shared-core", 500, json!({"thread": "app (10)"}));
}

#[test]
fn threads_that_are_not_bound_are_kept_waiting_by_other_work() {
    let report = assert_found("other_work", "oversubscribed", 500, json!({"thread": "app (10)"}));
    assert!(
        report["findings"][0]["text"].as_str().unwrap().ends_with("2 busy threads on CPUs 0-1.")
    );
}

#[test]
fn locks_name_their_caller() {
    assert_found("locks", "locks", 400, json!({"function": "update"}));
}

#[test]
fn io_counts_while_running_and_while_blocked() {
    assert_found("io", "io", 500, json!({"function": "save"}));
}

#[test]
fn io_names_the_call_and_the_remedy_that_suits_it() {
    let found =
        &assert_found("synced_writes", "io", 400, json!({"function": "save"}))["findings"][0];
    assert_has(found["text"].as_str().unwrap(), &["in fsync for save."]);
    assert_has(found["remedy"].as_str().unwrap(), &["to the disk less often"]);
}

#[test]
fn system_time_is_found_with_and_without_samples_of_the_kernel() {
    assert_found("system_time", "system-time", 400, json!({"function": "grow"}));
    assert_found("unsampled_kernel", "system-time", 400, json!({"function": null}));
    assert_found("unsampled_user_time", "system-time", 400, json!({"function": null}));
    assert_found("driver_start", "system-time", 400, json!({"function": "grow"}));
    assert_found("driver_start_in_python", "system-time", 400, json!({"function": "py::empty"}));
}

#[test]
fn a_thread_without_samples_of_time_is_named_and_not_taken_to_be_in_the_kernel() {
    for options in ["-e page-faults -c 1000000", "--no-instruction-sampling"] {
        let sandbox = Sandbox::new();
        let vesper = sandbox.vesper(&format!("--no-kernel {options} -o t"));
        vesper.arg(crate::support::build::split()).words("1 1").succeed();
        let report = json_of(&sandbox, "t");
        assert!(!report["findings"].to_string().contains("Linux kernel"), "{}", report["findings"]);
        assert_has(&report["undecided"].to_string(), &["need samples that measure time"]);
        let threads = report["processes"][0]["threads"].as_array().unwrap();
        let is_named = |row: &Value| row["thread"].as_str().unwrap().contains("split (");
        assert!(!threads.is_empty() && threads.iter().all(is_named), "{threads:?}");
    }
}

#[test]
fn python_threads_compete_for_the_gil() {
    assert_found("gil", "gil", 500, json!({"function": "py::count"}));
}

#[test]
fn a_starved_gpu_is_followed_to_the_worker_processes() {
    let evidence = json!({"function": "py::Slow.__getitem__", "device": "GPU0"});
    let report = assert_found("starved_by_workers", "gpu-starved", 570, evidence);
    assert_eq!(report["idle_gaps"][0]["cpu"][0]["name"], "py::Slow.__getitem__");
    assert_eq!(efficiency(&report), json!(["gpus", 1, [41, 100, 100]]));
}

#[test]
fn idle_time_is_not_blamed_on_the_program_for_the_agent_or_for_untimed_copies() {
    let sandbox = planted("read_out_by_agent");
    for (run, untimed) in [("faulty", 1), ("mended", 0)] {
        let trace = format!("read_out_by_agent/{run}");
        let report = json_of(&sandbox, &trace);
        assert_eq!(report["idle_gaps"][0]["cpu"][0]["name"], "[Vesper's agent]");
        assert_eq!(report["gpus"][0]["untimed_copies"], untimed);
        let text = sandbox.vesper(&format!("report {trace}")).succeed().stdout;
        assert_eq!(text.matches("copies and memsets: their time counts as idle").count(), untimed);
    }
}

#[test]
fn a_gpu_is_starved_by_gaps_that_recur_and_not_by_its_start() {
    let evidence = json!({"function": "mesh", "thread": "app (10)"});
    assert_found("starved_by_host", "gpu-starved", 570, evidence);
}

#[test]
fn a_process_that_runs_in_a_gpus_gaps_is_not_said_to_wait() {
    let report = assert_found("starved_in_cuda", "gpu-starved", 570, json!({"function": "solve"}));
    let [text, remedy] = ["text", "remedy"].map(|key| report["findings"][0][key].as_str().unwrap());
    assert_has(text, &["none of this program's work", "is in CUDA, called from solve."]);
    assert_has(remedy, &["Another program may have the GPU"]);
    assert_found("starved_by_several", "gpu-starved", 570, json!({"function": "mesh"}));
}

#[test]
fn short_gaps_are_due_to_launches_or_to_synchronisation() {
    assert_found("launch_bound", "launch-bound", 380, json!({"kernel": "gemm"}));
    assert_found("gpu_sync", "gpu-sync", 250, json!({"function": "residual", "line": 9}));
}

#[test]
fn pageable_copies_cost_the_time_in_which_no_kernel_runs() {
    assert_found("pageable", "pageable-copies", 500, json!({"function": "upload"}));
}

#[test]
fn ranks_share_a_gpu_or_load_theirs_unequally() {
    assert_found("shared_gpu", "shared-gpu", 500, json!({"device": "GPU0"}));
    let report = assert_found("slow_gpu", "imbalance", 300, json!({"device": "GPU1"}));
    assert_row(&columns(&report["efficiency"], "level load_balance"), json!(["gpus", 0.7]));
}

#[test]
fn a_slow_peer_with_a_low_clock_is_a_slow_node() {
    assert_found("hot_gpu", "slow-node", 300, json!({"device": "GPU1"}));
    assert_found("hot_node", "slow-node", 300, json!({"rank": 1}));
}

#[test]
fn a_small_grid_leaves_sms_idle() {
    assert_found("small_grid", "idle-sms", 750, json!({"kernel": "gemm"}));
}

#[test]
fn functions_on_a_ve_are_scalar_or_have_short_vectors() {
    let evidence = json!({"function": "filter", "device": "VE0"});
    assert_found("ve_scalar", "ve-scalar", 400, evidence.clone());
    assert_found("ve_short_vectors", "ve-short-vectors", 375, evidence);
}

#[test]
fn the_text_starts_with_the_findings_and_their_names_stay_text() {
    let sandbox = planted("slow_thread");
    let text = sandbox.vesper("report slow_thread/faulty").succeed().stdout;
    assert!(text.lines().nth(2).unwrap().starts_with("Findings"), "{text}");
    let parts = [
        "300 ms Thread app (11) computes 1.43 times as long as the mean of 2 threads",
        "where /src/app.c:7",
        "try Hand out the work",
        "efficiency 70.0% for 2 CPU threads of app (10) (load balance 70.0%, communication 100.0%)",
    ];
    assert_has(&text, &parts);
    assert_harmless(&text);
    assert!(!sandbox.vesper("report slow_thread/mended").succeed().stdout.contains("Findings"));
}
