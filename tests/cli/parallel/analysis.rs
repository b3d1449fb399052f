//! The analysis and the exports of messages, on traces whose answers are known.

use serde_json::json;

use super::*;
use crate::processes::report;
use crate::support::assert_near;
use crate::viewing::{MS, assert_has, columns, has_viewers, made_by, score_p, view};

const WAITS: &str = "kind call rank ns caused_by_rank caused_by_function";

fn with(scenario: &str) -> Sandbox {
    made_by("tests/cli/parallel/make_trace.py", &[scenario])
}

#[test]
fn a_wait_that_is_passed_on_is_charged_to_its_origin() {
    let sandbox = with("chain");
    let all = report(&sandbox, "chain");
    let expected = json!([
        ["late_sender", "MPI_Recv", 2, 1010 * MS, 0, "produce"],
        ["late_sender", "MPI_Recv", 1, 1000 * MS, 0, "produce"],
    ]);
    assert_eq!(columns(&all["mpi"]["wait_states"], WAITS), expected);
    let finding = rows(&all["findings"], &json!({"id": "late-sender"}))[0];
    assert_eq!(finding["cost_ns"], 670 * MS);
    assert_eq!(columns(&json!([finding["evidence"]]), "rank function"), json!([[0, "produce"]]));
    let path = &all["mpi"]["critical_path"];
    assert_eq!(
        columns(&path["ranks"], "rank ns"),
        json!([[0, 1000 * MS], [1, 10 * MS], [2, 10 * MS]])
    );

    let part = report(&sandbox, "chain --rank 2 --from 400ms --to 900ms");
    assert_eq!(columns(&part["mpi"]["wait_states"], "rank ns"), json!([[2, 500 * MS]]));
    let text = sandbox.vesper("report chain").succeed().stdout;
    assert_has(
        &text,
        &["Rank 0 is late", "2 messages with 2.00 kB", "Bytes between ranks", "1.02 kB 2"],
    );
}

#[test]
fn a_send_waits_only_until_its_receive_is_posted() {
    let report = report(&with("receiver"), "receiver");
    let expected = json!([["late_receiver", "MPI_Send", 0, 900 * MS, 1, "tidy"]]);
    assert_eq!(columns(&report["mpi"]["wait_states"], WAITS), expected);
    assert_eq!(rows(&report["findings"], &json!({"id": "late-receiver"})).len(), 1);
}

#[test]
fn an_imbalance_that_moves_is_serialisation_and_lies_on_the_critical_path() {
    let report = report(&with("moving"), "moving");
    let efficiency = rows(&report["efficiency"], &json!({"level": "ranks"}))[0];
    for (name, value) in
        [("parallel", 0.4), ("load_balance", 1.0), ("serialisation", 0.5), ("transfer", 0.8)]
    {
        assert_near(efficiency[name].as_f64().unwrap(), value, 1e-6);
    }
    let functions = &report["mpi"]["critical_path"]["functions"];
    assert_near(functions[0]["ns"].as_f64().unwrap(), 1.2e9, 1e3);
    assert_near(functions[0]["mean_ns"].as_f64().unwrap(), 0.6e9, 1e3);
    let wanted =
        json!({"kind": "collective", "count": 10, "ns": 300 * MS, "caused_by_function": "solve"});
    assert_eq!(rows(&report["mpi"]["wait_states"], &wanted).len(), 6);
    assert_eq!(columns(&report["findings"], "id"), json!([["imbalance"]]));
}

#[test]
fn a_wait_for_a_rank_with_more_work_gets_the_remedy_for_that() {
    let findings = &report(&with("uneven"), "uneven")["findings"];
    let remedy = rows(findings, &json!({"id": "late-sender"}))[0]["remedy"].as_str().unwrap();
    assert_has(remedy, &["follows from the imbalance. Divide the work"]);
}

#[test]
fn receives_match_in_the_order_of_their_posting_and_a_broadcast_waits_for_its_root() {
    let report = report(&with("order"), "order");
    let expected = json!([
        ["late_sender", "MPI_Wait", 1, 300 * MS, 0, "produce"],
        ["collective", "MPI_Bcast", 1, 100 * MS, 0, "produce"],
    ]);
    assert_eq!(columns(&report["mpi"]["wait_states"], WAITS), expected);
}

#[test]
fn non_blocking_collectives_match_in_the_order_of_their_starts() {
    let report = report(&with("overlap"), "overlap");
    let expected = json!([
        ["collective", "MPI_Wait", 0, 450 * MS, 2, "produce"],
        ["collective", "MPI_Wait", 1, 400 * MS, 2, "produce"],
    ]);
    assert_eq!(columns(&report["mpi"]["wait_states"], WAITS), expected);
}

#[test]
fn the_clocks_of_another_tools_ranks_are_aligned() {
    let mpi = &report(&with("skewed"), "skewed")["mpi"];
    assert_near(mpi["matching"]["shifted_ns"].as_f64().unwrap(), 4e8, 2e6);
    let wait = rows(&mpi["wait_states"], &json!({"kind": "late_sender", "rank": 1}))[0];
    assert_near(wait["ns"].as_f64().unwrap(), 3e8, 3e6);
}

#[test]
fn waiting_for_a_device_is_not_compute() {
    let kinds = &report(&with("devices"), "devices")["kinds"];
    assert_eq!(columns(kinds, "kind ns"), json!([["CUDA", 400 * MS], ["HIP or OpenCL", 300 * MS]]));
}

#[test]
fn messages_are_rows_in_csv_and_arrows_in_perfetto() {
    let sandbox = with("chain");
    let table = sandbox.vesper("export chain --table messages -o -").succeed().stdout;
    let expected = "sent_ns,received_ns,from,to,communicator,tag,bytes\n\
                    1000000000,1010000000,0,1,0,0,1000\n1010000000,1020000000,1,2,0,0,1000\n";
    assert_eq!(table, expected);
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    sandbox.vesper("export chain -o t.pftrace").succeed();
    let arrows = "select a.ts as sent, b.ts as received, a.track_id != b.track_id as apart from flow \
                  join slice a on slice_out = a.id join slice b on slice_in = b.id order by 1";
    let expected = json!([[[1000 * MS, 1010 * MS, 1], [1010 * MS, 1020 * MS, 1]]]);
    assert_eq!(view("perfetto", &sandbox.path("t.pftrace"), &[arrows]), expected);
}

#[test]
fn score_ps_messages_are_those_that_otf2_print_shows() {
    skip_unless!(score_p().is_some(), "Score-P's traces in ../shared/traces");
    let (sandbox, trace) = (Sandbox::new(), score_p().unwrap());
    let printed = sandbox.command("otf2-print").arg(trace.join("traces.otf2")).succeed().stdout;
    let sends = printed.lines().filter(|line| line.starts_with("MPI_SEND"));
    let sizes: Vec<u64> = sends.map(|it| it.rsplit(' ').next().unwrap().parse().unwrap()).collect();
    let mpi = &report(&sandbox, trace.to_str().unwrap())["mpi"];
    assert_eq!(sum(&rows(&mpi["messages"], &json!({})), "bytes"), sizes.iter().sum::<u64>());
    assert_eq!(mpi["matching"]["matched"], sizes.len());
    assert!(
        !rows(&mpi["calls"], &json!({"call": "MPI_Send", "caller": "int main(int, char**)"}))
            .is_empty()
    );
}
