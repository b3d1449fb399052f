//! The viewer in a browser. Each test takes the same steps in the page and through the server.

use serde_json::json;

use super::server::Server;
use super::*;
use crate::support::card::Card;
use crate::support::daemon::State;

/// What a browser shows at each address: at first, and after each of `steps`.
#[track_caller]
fn browse(addresses: &[&str], steps: &[&str]) -> Vec<Vec<Value>> {
    let mut python = Command::new("timeout");
    python.args(["300", VIEWERS, "-B", "tests/cli/viewing/browser.py"]);
    let all: Vec<Vec<Value>> =
        serde_json::from_str(&output(python.args(addresses).arg("--").args(steps))).unwrap();
    for view in all.iter().flatten() {
        let faults = ["problems", "intruders", "overflows"].map(|part| &view[part]);
        assert_eq!(faults, [&json!([]), &json!(0), &json!(false)]);
    }
    assert!(all.iter().all(|views| views[0]["colors"].as_u64() > Some(4)), "a timeline is blank");
    all
}

fn write_page(sandbox: &Sandbox, words: &str) -> String {
    sandbox.vesper("report --html t.html").words(words).run().expect(0, "wrote t.html");
    sandbox.path("t.html").to_string_lossy().into()
}

/// What the page of a trace shows at first, and after each of `steps`.
#[track_caller]
pub fn shown(sandbox: &Sandbox, words: &str, steps: &[&str]) -> Vec<Value> {
    browse(&[&write_page(sandbox, words)], steps).remove(0)
}

/// The same through the server, after a check that the page agrees.
#[track_caller]
fn served(sandbox: &Sandbox, words: &str, steps: &[&str]) -> Vec<Value> {
    let server = Server::start(sandbox, words);
    let mut both = browse(&[&server.address, &write_page(sandbox, words)], steps);
    for (step, (served, page)) in both[0].iter().zip(&both[1]).enumerate() {
        // Only the server has the report's own tables for a selection.
        let is_of_whole = text(page, "pane").contains("--serve follows the selection");
        let parts = "title view selection lanes tip details alert tab total frames rows table";
        for part in parts.split(' ').filter(|part| *part != "table" || !is_of_whole) {
            assert_eq!(served[part], page[part], "{part} after {:?}", &steps[..step]);
        }
    }
    both.remove(0)
}

pub fn text<'a>(view: &'a Value, part: &str) -> &'a str {
    view[part].as_str().unwrap()
}

fn strings<'a>(view: &'a Value, part: &str) -> Vec<&'a str> {
    view[part].as_array().unwrap().iter().map(|one| one.as_str().unwrap()).collect()
}

/// Checks these columns of the table on the screen against the fields of the report's rows.
#[track_caller]
fn assert_same(view: &Value, shown: &str, rows: &Value, fields: &str) {
    let sorted = |rows: Value| {
        let cell = |cell: &Value| match cell.as_f64() {
            Some(number) => format!("{number:.6e}"),
            None => cell.as_str().unwrap().replace(NASTY, SPELLED),
        };
        let row = |row: &Value| Vec::from_iter(row.as_array().unwrap().iter().map(cell));
        let mut rows = Vec::from_iter(rows.as_array().unwrap().iter().map(row));
        rows.sort();
        rows
    };
    let expected = sorted(columns(rows, fields));
    assert!(!expected.is_empty());
    assert_eq!(sorted(columns(&view["table"], shown)), expected);
}

const FUNCTION_FIELDS: &str = "self/share total/share self/ns total/ns name";

#[test]
fn the_tables_of_a_selection_are_those_of_the_report() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let sandbox = with(&["job"]);
    let steps = [
        "time 150-650ms",
        "press 5",
        "button Kernels",
        "button Calls, ranges",
        "button Longest GPU idle",
        "button CPU functions",
        "track-filter other (200)",
        "button rank 1: other",
    ];
    let views = served(&sandbox, "job", &steps);
    let report = json_of(&sandbox, "job --from 150ms --to 650ms");
    assert_same(&views[2], "0 1 2 3 4", &report["profiles"][0]["functions"], FUNCTION_FIELDS);
    assert_same(&views[3], "0 1 3 5", &report["kernels"], "ns launches max_ns name");
    assert_same(&views[4], "0 1 5", &report["spans"], "ns count name");
    assert_same(&views[5], "0 1 2", &report["idle_gaps"], "ns start_ns device");
    let of_rank = json_of(&sandbox, "job --from 150ms --to 650ms --rank 1");
    assert_same(&views[8], "0 1 2 3 4", &of_rank["profiles"][0]["functions"], FUNCTION_FIELDS);
}

#[test]
fn a_kernel_leads_to_its_stack_its_call_and_back() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let steps = [
        "pick 0.2 GPU0 stream 7",
        "button Show in the flame graph",
        "button Go to its call",
        "back",
        "time 300-400ms",
        "pick 0.5 solver (100)",
        "reload event",
        "click #theme",
    ];
    let views = served(&with(&["job"]), "job", &steps);
    assert_eq!((text(&views[0], "title"), text(&views[0], "tab")), (SPELLED, "Overview"));
    assert_has(text(&views[0], "pane"), &["7 records (7 CPU)", "it was cut off"]);
    let facts = ["gemm", "0.100000000 s", "300 ms (300,000,000 ns)", "Launched from\nsolve"];
    assert_has(text(&views[1], "details"), &facts);
    assert_eq!(views[2]["frames"], json!(["all", "main", "solve", "gemm"]));
    assert_has(text(&views[3], "details"), &["cudaLaunchKernel", "0.098000000 s"]);
    assert_eq!(
        (&views[4]["view"], &views[4]["details"]),
        (&views[2]["view"], &views[2]["details"])
    );
    assert_has(text(&views[6], "details"), &[SPELLED, "app.c:20"]);
    for part in ["view", "details", "tab", "frames"] {
        assert_eq!(views[7][part], views[6][part]);
    }
    assert_ne!(views[8]["background"], views[7]["background"]);
}

#[test]
fn the_flame_graph_and_the_tree_follow_the_selection_and_the_search() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let steps = [
        "press 2",
        "time 450-550ms",
        "press +",
        "click .frame:text-is('load')",
        "button Show all",
        "search READ",
        "click label:has-text('Invert')",
        "press 3",
        "press n",
        "press Escape",
        "drag 0.25 0.75",
    ];
    let views = served(&with(&["job"]), "job", &steps);
    assert_has(text(&views[1], "total"), &["3.00 s in all, estimated from 3,001 samples"]);
    let all = ["all", "main", "team_wait", "load", "progress", "futex_wait", "read"];
    assert_eq!(strings(&views[2], "frames"), all);
    assert_has(text(&views[3], "view"), &["0.47000 s to 0.53000 s"]);
    assert_eq!(strings(&views[4], "frames"), ["all", "main", "load", "read"]);
    assert_has(text(&views[4], "details"), &["100 ms (33.3%), self 0 ns"]);
    assert_eq!(strings(&views[5], "frames"), all);
    assert_has(text(&views[6], "total"), &["33.3% matches"]);
    assert_eq!(strings(&views[7], "frames"), ["all", "read", "load", "main"]);
    assert_eq!(strings(&views[8], "rows"), ["33.3%|100 ms|33.3%|▸read libc.so.6"]);
    assert_has(text(&views[9], "details"), &["read", "0.450500000 s"]);
    assert_eq!(views[10]["details"], "");
    assert_has(text(&views[11], "selection"), &["(30.0 ms)"]);
}

#[test]
fn one_flame_graph_has_the_time_of_cpus_cards_and_kernels() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let steps = [
        "press 2",
        "choose CPU + VE + GPU kernels",
        "click .frame:text-is('solve')",
        "button Show all",
        "search axpy",
    ];
    let views = served(&with(&["job"]), "job", &steps);
    let total = ["3.93 s in all, partly estimated from samples, without 1 untimed launch"];
    assert_has(text(&views[2], "total"), &total);
    let frames = strings(&views[2], "frames");
    assert!(["load", "gemm", "stencil"].iter().all(|name| frames.contains(name)), "{frames:?}");
    assert_eq!(strings(&views[3], "frames"), ["all", "main", "solve", "gemm", "solve"]);
    assert_eq!(strings(&views[5], "frames"), ["all", "axpy"]);
}

#[test]
fn stacks_can_be_reshaped_and_an_event_leads_to_its_neighbours_and_its_longest() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let steps = [
        "time 450-550ms",
        "press 2",
        "search libc.so | nothing",
        "search",
        "click .frame:text-is('load')",
        "button Start stacks here",
        "button × from load",
        "button Merge into callers",
        "click .frame:text-is('team_wait')",
        "button Drop its stacks",
        "drag 0.9167 0.5",
        "button Clear",
        "press 5",
        "button Kernels",
        "click td:text-is('gemm')",
        "click aside button:text-is('Longest')",
        "press r",
        "press .",
        "press ,",
        "press q",
    ];
    let views = served(&with(&["job"]), "job", &steps);
    assert_eq!(strings(&views[3], "frames"), ["all", "main", "load", "read"]);
    assert_eq!(strings(&views[6], "frames"), ["all", "load", "read"]);
    assert_eq!(views[7]["frames"], views[4]["frames"]);
    assert_eq!(
        strings(&views[8], "frames"),
        ["all", "main", "team_wait", "progress", "read", "futex_wait"]
    );
    assert_eq!(strings(&views[10], "frames"), ["all", "main", "progress", "read"]);
    assert_has(text(&views[10], "total"), &["66.7% is shown"]);
    assert_has(text(&views[11], "selection"), &["0.45000 s to 0.50000 s"]);
    assert_has(text(&views[15], "details"), &["300 ms, of 2 events", "100 ms (100,000,000 ns)"]);
    assert_has(text(&views[16], "details"), &["300 ms (300,000,000 ns)"]);
    assert_has(text(&views[17], "selection"), &["0.1000 s to 0.4000 s"]);
    assert_ne!(views[18]["details"], views[17]["details"]);
    assert_eq!(views[19]["details"], views[17]["details"]);
    assert_eq!(views[20]["table"], json!([]));
}

#[test]
fn lanes_tell_what_ran_and_unwatched_sms_are_not_idle() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let expected = [
        ("point 0.2 GPU0 stream 7", "gemm\n300 ms from 0.100"),
        ("point 0.45 not timed", "untimed kernels may have run"),
        ("point 0.009 VE0 other (201)", "axpy"),
        ("point 0.45 nec::power", "90 W"),
        ("button SMs", ""),
        ("point 0.12 SM 0", "stencil"),
        ("point 0.65 SM 0", "SM 0\nidle"),
        ("point 0.4 SM 1", "SM 1\nnot watched"),
        ("point 0.65 SMs with a block", "1 at 0.6"),
        ("click [aria-label='Unfold SM 1']", ""),
        ("point 0.6 sub-core 0 (inferred)", "a warp in slot 0"),
        ("pick 0.6 sub-core 0 (inferred)", ""),
    ];
    let views = served(&with(&["job"]), "job", &expected.map(|step| step.0));
    for (view, (_, tip)) in views[1..].iter().zip(expected) {
        assert_has(text(view, "tip"), &[tip]);
    }
    assert_has(text(&views[12], "details"), &["7.00 µs (7,000 ns)", "lanes\n0x3"]);
}

#[test]
fn what_matters_comes_first_and_nothing_is_cut() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let steps = [
        "pick 0.5 GPU0 stream 7",
        "press ArrowDown",
        "track-filter idle (57)",
        "hover [data-lane='idle (57)']",
        "click [data-lane='idle (57)'] button:text-is('pin')",
        "track-filter",
        "hover [data-lane=GPU0]",
        "click [data-lane=GPU0] button:text-is('hide')",
        "press 5",
        "click th button:text-is('total')",
    ];
    let views = served(&with_viewer_traces(&["crowded"]), "crowded", &steps);
    let lanes = "GPU0|GPU0 stream 7|app (1)|app (1)|CUDA calls of thread 1";
    assert_has(
        &strings(&views[0], "lanes").join("|"),
        &[lanes, "resident_memory", "|100 idle threads"],
    );
    assert!(!views[0]["lanes"].to_string().contains("faults"));
    assert_has(text(&views[1], "details"), &[&"k".repeat(2000)]);
    assert_has(text(&views[2], "details"), &["track\napp (1)"]);
    assert_eq!(strings(&views[3], "lanes"), ["app (1)", "100 idle threads", "idle (57)"]);
    assert_eq!(strings(&views[8], "lanes")[..2], ["idle (57)", "app (1)"]);
    assert_eq!([9, 10].map(|at| &views[at]["table"][0][4]), ["wake", "outer"]);
}

#[test]
fn a_job_on_two_hosts_shows_its_ranks_and_messages() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let sandbox = with_viewer_traces(&["ring"]);
    let steps = [
        "button Ranks",
        "press 6",
        "time 0-125ms",
        "click tbody tr",
        "point 0.2667 rank 3 on node2",
        "button Go to its receive",
        "button Go to its send",
    ];
    let views = served(&sandbox, "ring", &steps);
    let ranks = ["rank 0 on node1", "rank 1 on node1", "rank 2 on node2", "rank 3 on node2"];
    assert_eq!(strings(&views[1], "lanes"), ranks);
    for (view, words) in [(&views[2], "ring"), (&views[3], "ring --to 125ms")] {
        let messages = &json_of(&sandbox, words)["mpi"]["messages"];
        assert_same(view, "0 1 2 3", messages, "bytes count from to");
    }
    assert_has(text(&views[4], "details"), &["A message is sent", "to rank\n0", "tag\n7"]);
    assert_has(text(&views[5], "tip"), &["from rank 3 to rank 0\n4.00 kB\nreceived 10.0 ms after"]);
    assert_has(text(&views[6], "details"), &["A message is received", "from rank\n3"]);
    assert_eq!(views[7]["details"], views[4]["details"]);
}

#[test]
fn a_real_gpu_shows_its_verdicts_and_each_sm() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let sandbox = recovered("spool-1-waves");
    let steps = ["press 6", "click .kernel:has-text('second wave') .link", "button Show its SMs"];
    let views = served(&sandbox, "t", &steps);
    for kernel in json_of(&sandbox, "t --sm")["kernels"].as_array().unwrap() {
        assert_has(text(&views[1], "pane"), &[kernel["verdict"].as_str().unwrap()]);
    }
    assert_has(text(&views[2], "details"), &["stay", "grid\n133 × 1 × 1"]);
    assert_has(&strings(&views[3], "lanes").join("|"), &["SMs with a block|GPC 0|SM "]);
}

#[test]
fn a_finding_leads_to_its_time_and_a_line_to_its_source() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let sandbox = with_views(&["script"]);
    std::fs::write(sandbox.path("run.py"), format!("def step():\n\t{NASTY}")).unwrap();
    let views = served(&sandbox, "script --source-root .", &["press 4", "click .source .link"]);
    let (first_half, _) = SPELLED.split_once(r"\n").unwrap();
    assert_eq!(views[1]["rows"][1], format!("30.0%|30.0%|2|    {first_half}"));
    assert_has(text(&views[2], "details"), &["py::Model.step", "run.py:2"]);
    assert_has(text(&shown(&sandbox, "script", &["press 4"])[1], "pane"), &["holds no source"]);

    let sandbox = made_by("tests/cli/viewing/make_faulty_traces.py", &["ve_scalar"]);
    let views = shown(&sandbox, "ve_scalar/faulty", &["button Show in the timeline"]);
    let finding = &json_of(&sandbox, "ve_scalar/faulty")["findings"][0];
    assert_has(text(&views[0], "pane"), &[finding["remedy"].as_str().unwrap()]);
    assert_has(text(&views[1], "details"), &["filter", "VE\n400 ms"]);
}

#[test]
fn a_ve_thread_is_shown_with_its_metrics_and_a_pause_without_any() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let sandbox = with(&["paused"]);
    let views = shown(&sandbox, "paused", &["point 0.5 GPU0 stream 7"]);
    assert_eq!(views[1]["tip"], "the recording was paused");

    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let recording = crate::nec::start(&sandbox, "--nec-readout-interval 1ms");
    card.wait_for_readouts(tid, 300);
    recording.finish().expect(0, " VE");
    let rate = format!("point 0.7 nec::mflops, {}", card.location(tid));
    let views = served(&sandbox, "t", &[&rate, "press 5", "button VE functions"]);
    assert_has(text(&views[1], "tip"), &["2.80 GFLOP/s"]);
    let report = json_of(&sandbox, "t --device ve");
    assert_same(&views[3], "0 1 2 3 4", &report["profiles"][0]["functions"], FUNCTION_FIELDS);
}

#[test]
fn filtered_and_foreign_traces_open() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let sandbox = Sandbox::new();
    add_real_gpu(&sandbox);
    let views = served(&sandbox, "gpu --from 200ms --to 250ms", &["point 0.5 cuda::sm_active"]);
    assert_has(text(&views[0], "view"), &["0.20000 s to 0.25000 s"]);
    assert_has(text(&views[1], "tip"), &["3.8%"]);
    skip_unless!(score_p().is_some(), "Score-P's traces in ../shared/traces");
    assert!(
        Command::new("cp").arg("-r").args([score_p().unwrap(), sandbox.path("p")]).status().is_ok()
    );
    let views = served(&sandbox, "p", &["time 100-210ms", "press 5"]);
    let report = json_of(&sandbox, "p --from 100ms --to 210ms");
    assert_same(&views[2], "0 1 2 3 4", &report["profiles"][0]["functions"], FUNCTION_FIELDS);
}

#[test]
fn a_page_that_cannot_hold_each_event_says_so_and_keeps_the_totals() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let sandbox = with_viewer_traces(&["heavy"]);
    let views = shown(&sandbox, "heavy", &["press 5", "time 100-201ms"]);
    assert_has(text(&views[0], "legend"), &["This page holds an overview"]);
    let fields = "ns launches max_ns name";
    assert_same(&views[1], "0 1 3 5", &json_of(&sandbox, "heavy")["kernels"], fields);
    // Its steps are 1 ms long.
    let report = json_of(&sandbox, "heavy --from 100ms --to 201ms");
    assert_same(&views[2], "0 1 3 5", &report["kernels"], fields);
}

#[test]
fn sort_and_top_set_the_first_rows_of_a_page() {
    skip_unless!(has_viewers(), "the viewers that scripts/test.sh installs");
    let views = shown(&with(&["job"]), "job --sort total --top 2", &["press 5"]);
    assert_eq!(columns(&views[1]["table"], "4"), json!([["main"], ["solve"]]));
}
