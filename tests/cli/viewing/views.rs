//! The views of `report` that follow calls, split a profile, or show source lines.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::*;

#[test]
fn a_terminal_gets_tables_that_fit_and_a_pipe_gets_whole_names() {
    let sandbox = with_views(&["script"]);
    let piped = sandbox.vesper("report script").succeed().stdout;
    assert_has(&piped, &[&format!("{}+0x1234", "n".repeat(400))]);
    for view in ["", "--tree", "--by thread"] {
        let terminal =
            format!("script -qec 'stty rows 50 cols 60; $VESPER report script {view}' /dev/null");
        let text = sandbox.shell(&terminal).env("NO_COLOR", "1").succeed().stdout;
        assert!(text.lines().all(|line| line.chars().count() <= 60), "{text}");
        assert_has(&text, &["n...n", "n+0x1234", "py::helper"]);
    }
}

#[test]
fn functions_can_be_ranked_by_their_total() {
    let sandbox = with(&["job"]);
    let functions = &json_of(&sandbox, "job --sort total --top 2")["profiles"][0]["functions"];
    assert_eq!(columns(functions, "name total/samples"), json!([["main", 2000], ["solve", 900]]));
    let text = sandbox.vesper("report job").succeed().stdout;
    let table = text.split("\n\n").find(|table| table.starts_with("CPU functions")).unwrap();
    assert_eq!(table.lines().count(), 2 + 10, "{table}");
}

#[test]
fn the_tree_goes_down_from_the_outermost_functions() {
    let sandbox = with(&["job"]);
    let profiles = &json_of(&sandbox, "job --tree --top 2")["profiles"];
    let tree = |at: usize| columns(&profiles[at]["tree"], "depth name self/ns total/ns");
    assert_eq!(
        tree(0),
        json!([
            [0, "main", 0, 2000 * MS],
            [1, "progress", 600 * MS, 800 * MS],
            [2, "sched_yield", 200 * MS, 200 * MS],
            [1, "solve", 400 * MS, 700 * MS],
            [2, "solve", 300 * MS, 300 * MS],
            [0, "team_wait", MS, 801 * MS],
            [1, "futex_wait", 800 * MS, 800 * MS]
        ])
    );
    assert_eq!(tree(1), json!([[0, "axpy", 20 * MS, 20 * MS]]));
    let text = sandbox.vesper("report job --tree").succeed().stdout;
    let lines =
        ["2.00 s ├ main app", "800 ms │ ├ progress", "200 ms │ │ sched_yield", "└ team_start"];
    assert_has(&text, &lines);
    assert_harmless(&text);
}

#[test]
fn callers_go_up_from_a_function_or_a_kernel() {
    let sandbox = with(&["job"]);
    let tree = |name| {
        let view = json_of(&sandbox, &format!("job --callers {name}"));
        columns(&view["profiles"][0]["tree"], "depth name total/ns")
    };
    assert_eq!(
        tree("solve"),
        json!([
            [0, "solve", 900 * MS],
            [1, "main", 400 * MS],
            [1, "solve", 300 * MS],
            [2, "main", 300 * MS],
            [1, "team_start", 200 * MS]
        ])
    );
    assert_eq!(
        tree("gemm"),
        json!([[0, "gemm", 400 * MS], [1, "solve", 400 * MS], [2, "main", 400 * MS]])
    );
    sandbox.vesper("report job --callers sovle").run().expect(125, "did you mean `solve`?");
    sandbox.vesper("report job --callers team").run().expect(125, "  team_start\n  team_wait");
    let text = with_views(&["script"]).vesper("report script --callers helper").succeed().stdout;
    assert_has(&text, &["60.0% 60.0% 60.0 ms py::Model.step run.py:9"]);
}

#[test]
fn shares_in_every_view_go_by_the_weights() {
    let sandbox = with_odd(&["weighted"]);
    let first = |words| json_of(&sandbox, &format!("weighted {words}"))["profiles"][0].clone();
    assert_eq!(first("--tree")["tree"][1]["total"]["share"], 0.97);
    assert_eq!(first("--callers few")["tree"][1]["total"]["share"], 0.03);
    assert_eq!(first("--by thread")["functions"][0]["mean"]["events"], 50 * 97);
}

#[test]
fn a_profile_is_split_by_rank_thread_process_host_and_library() {
    let sandbox = with(&["job", "cpus"]);
    let by = |words| json_of(&sandbox, words)["profiles"].clone();
    let ranks = by("job --by rank");
    assert_eq!(
        columns(&ranks[0]["groups"], "name ns kinds/0/ns kinds/1/name kinds/1/ns hottest/name"),
        json!([
            ["rank 0", 2001 * MS, 800 * MS, "MPI", 200 * MS, "futex_wait"],
            ["rank 1", 1000 * MS, 400 * MS, "MPI", 600 * MS, "progress"]
        ])
    );
    let spread = "name least/name least/ns mean/ns greatest/name greatest/ns";
    let functions = columns(&ranks[0]["functions"], spread);
    assert_row(&functions, json!(["solve", "rank 1", 400 * MS, 450 * MS, "rank 0", 500 * MS]));
    assert_row(&functions, json!(["progress", "rank 0", 0, 300 * MS, "rank 1", 600 * MS]));
    assert_eq!(columns(&ranks[1]["groups"], "name ns"), json!([["rank 1", 20 * MS]]));
    let totals = columns(&by("job --by rank --sort total")[0]["functions"], spread);
    assert_row(&totals, json!(["progress", "rank 0", 200 * MS, 400 * MS, "rank 1", 600 * MS]));

    let groups = |words| columns(&by(words)[0]["groups"], "name samples");
    assert_eq!(groups("job --by thread --top 1"), json!([["solver (100)", 1000]]));
    assert_eq!(groups("job --by host"), json!([["node1", 3001]]));
    assert_eq!(groups("cpus --by process"), json!([["two (20)", 70], ["one (10)", 30]]));
    let libraries = by("job --by library");
    let libraries = columns(&libraries[0]["libraries"], "name self/ns total/ns greatest/ns");
    assert_row(&libraries, json!(["libmpi.so.40", 600 * MS, 800 * MS, 600 * MS]));

    let text = sandbox.vesper("report job --by rank").succeed().stdout;
    assert_has(&text, &["across 2 ranks", "400 ms 450 ms 500 ms rank 1 rank 0 solve"]);
    assert_harmless(&text);
    sandbox.vesper("report cpus --by rank").run().expect(125, "the trace has no ranks");
}

#[test]
fn source_lines_have_their_shares_and_their_text() {
    let sandbox = with_views(&["script", "one"]);
    std::fs::create_dir_all(sandbox.path("code/pkg")).unwrap();
    let source = "def step():\n\twork() # \x1b[2J\n3\n4\n5\n6\n7\n8\n    helper()\n";
    std::fs::write(sandbox.path("code/pkg/run.py"), source).unwrap();
    let view = json_of(&sandbox, "script --source step --source-root code --top 1");
    assert_eq!(
        columns(&view["profiles"][0]["files"][0]["lines"], "line text self/samples total/samples"),
        json!([[7, "7", 0, 0], [8, "8", 0, 0], [9, "    helper()", 0, 60]])
    );
    let text = sandbox.shell("cd code && $VESPER report ../script --source step").succeed().stdout;
    let lines = ["30.0% self, 90.0% total", "30.0% 30.0% 30.0 ms 2 work()", "4\n ...\n 7"];
    assert_has(&text, &lines);
    assert_has(&text, &["read from /"]);
    assert_harmless(&text);
    let no_lines = sandbox.vesper("report one --source solve").run();
    assert_has(&no_lines.stderr, &["compile it with -g", "jitdump"]);
    no_lines.expect(125, "no source lines for `solve`");
    let no_root = "report script --source step --source-root absent";
    sandbox.vesper(no_root).run().expect(125, "absent is not a directory");
}

#[test]
fn source_is_read_only_from_regular_files_under_the_root() {
    let sandbox = with_views(&["script"]);
    std::fs::create_dir_all(sandbox.path("code/pkg")).unwrap();
    std::fs::write(sandbox.path("outside"), "one\ntwo\n").unwrap();
    symlink(sandbox.path("outside"), sandbox.path("code/pkg/run.py")).unwrap();
    output(Command::new("mkfifo").arg(sandbox.path("code/run.py")));
    let view = json_of(&sandbox, "script --source step --source-root code");
    let file = &view["profiles"][0]["files"][0];
    assert_eq!(columns(&file["lines"], "line text"), json!([[2, null], [9, null]]));
    assert_has(file["not_read_because"].as_str().unwrap(), &["no such regular file under"]);
}

#[test]
fn counters_are_shared_among_the_functions_that_were_sampled() {
    let sandbox = with_views(&["counted"]);
    let text = sandbox.vesper("report counted").succeed().stdout;
    assert_has(
        &text,
        &[
            "CPU counters by function (estimates",
            "samples IPC cache-misses branch-misses/1k instr purity function",
            "100 3.00 1.0% 1.00 99.2% fast",
            "100 0.50 40.0% 10.0 99.2% slow",
            "10 9000 256 96.7% axpy",
            "10 50.0 4.00 96.7% gather",
        ],
    );
    let rows = &json_of(&sandbox, "counted --top 1")["function_counters"];
    assert_eq!(
        columns(rows, "class name mflops"),
        json!([["CPU", "fast", null], ["VE", "axpy", 9e3]])
    );
}

#[test]
fn a_snapshot_groups_the_ranks_by_where_they_are() {
    let sandbox = with_views(&["hung", "four"]);
    assert_eq!(
        columns(&json_of(&sandbox, "hung")["rank_positions"], "ranks odd call callers line"),
        json!([
            [[0, 1, 3, 4], false, "progress", ["exchange", "main"], null],
            [[2], true, "read", ["load", "main"], 7],
            [[5], true, "spin", [], null],
            [[6], true, null, [], null]
        ])
    );
    let text = sandbox.vesper("report hung").succeed().stdout;
    assert_has(&text, &["the odd ones are ranks 2,5-6", "4 0-1,3-4 progress exchange < main"]);
    assert_eq!(json_of(&sandbox, "four")["rank_positions"], json!([]));
}

#[test]
fn the_views_of_ranks_keep_launches_apart() {
    let sandbox = with_views(&["second-hung"]);
    assert_eq!(
        columns(&json_of(&sandbox, "second-hung")["rank_positions"], "launch ranks odd call"),
        json!([
            [2, [0, 1], false, "exchange"],
            [2, [2], true, "load"],
            [1, [0, 1, 2], false, null]
        ])
    );
    let text = sandbox.vesper("report second-hung").succeed().stdout;
    assert_has(&text, &["1: 3 ranks of app; 2: 3 ranks of app", "odd one is rank 2 of launch 2"]);
    // The second launch never runs `solve`, so it lowers neither its least time nor its mean.
    let by_rank = json_of(&sandbox, "second-hung --by rank");
    let functions = columns(&by_rank["profiles"][0]["functions"], "name least/ns mean/ns");
    assert_eq!(functions[0], json!(["solve", 3000 * MS, 3000 * MS]));
}

#[test]
fn options_that_would_have_no_effect_are_refused() {
    let sandbox = Sandbox::new();
    for (words, problem) in [
        ("--tree --by rank", "cannot be used with"),
        ("--tree --html page", "cannot be used with"),
        ("--tree --serve", "cannot be used with"),
        ("--tree --sort total", "cannot be used with"),
        ("--by user --sort total", "--sort ranks functions"),
        ("--source-root .", "needs --source"),
        ("--fail-if-slower 5%", "needs --diff"),
        ("--diff t --fail-if-slower nan", "like 5%"),
        ("--scaling t", "at least two traces"),
    ] {
        sandbox.vesper("report").words(words).run().expect(2, problem);
    }
}
