//! The report's figures, its filters and its differences.

use serde_json::json;

use super::*;
use crate::support::assert_near;

#[test]
fn functions_lines_and_kinds_are_those_that_were_sampled() {
    let report = json_of(&with(&["job"]), "job");
    assert_eq!(report["version"], 1);
    let profiles = &report["profiles"];
    assert_eq!(
        columns(profiles, "class samples ns"),
        json!([["CPU", 3001, 3001 * MS], ["VE", 2, 20 * MS], ["GPU", 40, null]])
    );
    let functions = columns(&profiles[0]["functions"], "name self/samples total/samples");
    // `solve` calls itself, and counts once in its total.
    assert_eq!(functions[0], json!(["solve", 900, 900]));
    for row in [json!(["progress", 600, 800]), json!(["main", 0, 2000]), json!([NASTY, 100, 100])] {
        assert_row(&functions, row);
    }
    assert_eq!(
        columns(&profiles[0]["lines"], "line samples"),
        json!([[10, 700], [11, 200], [20, 100]])
    );
    assert_eq!(columns(&profiles[2]["functions"], "name self/samples"), json!([["stencil", 40]]));
    assert_eq!(
        columns(&profiles[2]["stalls"], "name share"),
        json!([["memory", 0.75], ["barrier", 0.25]])
    );
    // What MPI and OpenMP call in the C library is theirs; what OpenMP calls in the program is not.
    assert_eq!(
        columns(&report["kinds"], "class kind ns"),
        json!([
            ["CPU", "compute", 1200 * MS],
            ["CPU", "MPI", 800 * MS],
            ["CPU", "OpenMP", 801 * MS],
            ["CPU", "NCCL", 100 * MS],
            ["CPU", "CUDA", 100 * MS],
            ["VE", "compute", 20 * MS],
            ["GPU", "compute", 800 * MS],
            ["GPU", "NCCL", 100 * MS]
        ])
    );
    // Both ranks and both workers are on a CPU all the time. The helper thread is no worker.
    assert_eq!(
        columns(&report["imbalance"], "class members slowest max_ns mean_ns"),
        json!([
            ["CPU", 2, "rank 0", 800 * MS, 600 * MS],
            ["GPU", 2, "rank 0", 500 * MS, 400 * MS],
            ["CPU", 2, "solver (100)", 600 * MS, 400 * MS]
        ])
    );
    assert_eq!(report["imbalance"][2]["imbalance"], 0.5);
}

#[test]
fn kernels_count_once_and_untimed_launches_are_not_idle_time() {
    let report = json_of(&with(&["job"]), "job");
    let kernels = columns(&report["kernels"], "name launches untimed probed ns max_ns");
    assert_eq!(kernels[0], json!(["gemm", 2, 0, 0, 400 * MS, 300 * MS]));
    assert_eq!(kernels[1], json!(["stencil", 4, 1, 3, 300 * MS, 100 * MS]));
    assert_eq!(report["kernels"][1]["estimated_ns"], 400 * MS);
    assert_eq!(
        columns(&report["copies"], "count bytes bytes_per_second"),
        json!([[1, 200 * MS, 20e9]])
    );
    assert_eq!(
        columns(&report["gpus"], "device busy_ns idle_ns unknown_ns"),
        json!([["GPU0", 560 * MS, 330 * MS, 0], ["GPU1", 300 * MS, 200 * MS, 300 * MS]])
    );
    assert_eq!(
        columns(&report["idle_gaps"], "device start_ns ns cpu/0/name"),
        json!([
            ["GPU0", 400 * MS, 200 * MS, "load"],
            ["GPU1", 200 * MS, 100 * MS, "solve"],
            ["GPU1", 700 * MS, 100 * MS, "progress"],
            ["GPU0", 20 * MS, 80 * MS, "solve"],
            ["GPU0", 750 * MS, 50 * MS, "progress"]
        ])
    );
    let meanwhile = columns(&report["idle_gaps"][0]["cpu"], "name samples");
    assert_eq!(meanwhile, json!([["load", 200], ["team_wait", 200]]));
    assert_eq!(
        columns(&report["spans"], "kind count ns"),
        json!([["CUDA call", 2, 2 * MS], ["NVTX range", 1, 900 * MS], ["wait", 1, 999 * MS]])
    );
}

#[test]
fn the_text_has_every_part_and_drives_no_terminal() {
    let sandbox = with(&["job"]);
    let text = sandbox.vesper("report job/traces.otf2").succeed().stdout;
    assert_has(
        &text,
        &[
            SPELLED,
            "40.0% compute (1.20 s), 26.7% MPI (800 ms)",
            "3,001 samples; times are estimated",
            "30.0% 30.0% 900 ms solve app",
            "23.3% app.c:10 solve",
            "400 ms 2 - 200 ms 300 ms gemm",
            "probes may have stretched those with a *",
            "200 MB 20.0 GB/s memcpy HtoD",
            "200 ms 400 ms GPU0 50% load, 50% team_wait",
            "GPU1: 300 ms busy, 200 ms idle, 300 ms not known",
            // The rates are weighted by cycles, and the vector length by instructions.
            "700 160 VE0 other (201)",
            "GPU0: 250 J at 250 W (cuda::energy)",
            "VE0: 100 J at 100 W (estimated from nec::power)",
            "lost 7 records (7 CPU)",
            "incomplete it was cut off",
        ],
    );
    assert_harmless(&text);
    assert_harmless(&sandbox.vesper("report job --json").succeed().stdout);
    let short = sandbox.vesper("report job --top 1").succeed().stdout;
    assert!(text.contains("[kernel]") && !short.contains("[kernel]"), "{short}");
}

#[test]
fn filters_leave_only_their_part() {
    let sandbox = with(&["job", "cpus"]);
    let samples = |words| columns(&json_of(&sandbox, words)["profiles"], "class samples");
    assert_eq!(samples("job --rank 0"), json!([["CPU", 2001]]));
    assert_eq!(samples("job --process 200"), json!([["CPU", 1000], ["VE", 2], ["GPU", 40]]));
    assert_eq!(samples("job --process solver --from 0 --to 100ms"), json!([["CPU", 201]]));
    assert_eq!(samples("job --device cpu,VE0"), json!([["CPU", 3001], ["VE", 2]]));
    assert_eq!(samples("cpus --process two"), json!([["CPU", 70]]));
    assert_eq!(samples("cpus --process 10"), json!([["CPU", 30]]));
    assert_eq!(columns(&json_of(&sandbox, "job --rank 0")["energy"], "device"), json!([["GPU0"]]));

    let cut = json_of(&sandbox, "job --device GPU0 --from 15ms --to 0.65");
    assert_eq!(cut["profiles"], json!([]));
    assert_eq!(columns(&cut["kernels"], "name launches ns"), json!([["gemm", 2, 350 * MS]]));
    assert_eq!(columns(&cut["copies"], "ns bytes_per_second"), json!([[5 * MS, null]]));
    assert_eq!(cut["idle_gaps"][0]["cpu"][0]["name"], "load");
    assert_eq!(cut["energy"][0]["joules"], 125.0);
    let late = json_of(&sandbox, "job --device GPU1 --from 400ms");
    assert_eq!(columns(&late["gpus"], "idle_ns unknown_ns"), json!([[100 * MS, 200 * MS]]));

    sandbox.vesper("report job --rank 5").run().expect(125, "no rank 5\nhelp: give one like 0, 1");
    sandbox.vesper("report job --process x").run().expect(125, "like other, solver");
    sandbox.vesper("report job --device GPU7").run().expect(125, "like GPU0, GPU1, VE0, cpu");
    sandbox.vesper("report job --from 2").run().expect(125, "the trace is 1.000000 s long");
    sandbox.vesper("report job --from 2ms --to 1ms").run().expect(2, "must be later");
}

#[test]
fn a_pause_is_neither_idle_time_nor_energy_and_what_was_not_timed_has_no_time() {
    let sandbox = with(&["paused"]);
    let report = json_of(&sandbox, "paused");
    assert_eq!(report["trace"]["pauses"], json!([[400 * MS, 600 * MS]]));
    let use_of_gpu = columns(&report["gpus"], "busy_ns idle_ns unknown_ns");
    assert_eq!(use_of_gpu, json!([[650 * MS, 150 * MS, 200 * MS]]));
    assert_eq!(columns(&report["energy"], "joules watts"), json!([[80.0, 100.0]]));
    let copies = columns(&report["copies"], "untimed bytes_per_second");
    assert_eq!(copies, json!([[0, null], [1, null]]));
    let text = sandbox.vesper("report paused").succeed().stdout;
    assert_has(&text, &["paused 200 ms of that, in 1 pause", "- 1 1 memset"]);
}

#[test]
fn a_difference_tells_slower_from_faster_and_from_noise() {
    let sandbox = with(&["job", "changed"]);
    let diff = json_of(&sandbox, "changed --diff job");
    let fields = "name before after within_noise";
    assert_eq!(
        columns(&diff["slower"], fields),
        json!([
            ["solve", 900 * MS, 1000 * MS, false],
            ["GPU0", 330 * MS, 380 * MS, false],
            ["cuStreamSynchronize", 100 * MS, 101 * MS, true]
        ])
    );
    assert_eq!(columns(&diff["faster"], "name"), json!([["read"], ["gemm"], ["ncclAllReduce"]]));
    assert_eq!(diff["not_compared"], json!(["idle GPU1", "kernel stencil"]));
    let text = sandbox.vesper("report changed --diff job").succeed().stdout;
    assert_has(&text, &["+100 ms +11.1% 900 ms 1.00 s CPU function solve", "~-1.00 ms", "-12.5%"]);
    assert_eq!(json_of(&sandbox, "job --diff job")["slower"], json!([]));
}

#[test]
fn a_trace_from_a_real_gpu_fits_on_a_screen() {
    let sandbox = Sandbox::new();
    add_real_gpu(&sandbox);
    let terminal = "script -qec 'stty rows 50 cols 100; $VESPER report gpu' /dev/null";
    let text = sandbox.shell(terminal).env("NO_COLOR", "1").succeed().stdout;
    assert_has(&text, &["100 ms 1 100 ms 100 ms spin", "251 samples"]);
    assert!(text.lines().count() <= 70 && text.lines().all(|line| line.len() <= 100), "{text}");
}

#[test]
fn a_recording_leads_to_its_report() {
    let sandbox = Sandbox::new();
    let busy = "record -o t -- sh -c 'i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done'";
    sandbox.vesper(busy).run().expect(0, "vesper report t");
    let samples: usize = sandbox.trace().locations.iter().map(|l| l.samples.len()).sum();
    assert_eq!(json_of(&sandbox, "t")["profiles"][0]["samples"], samples);
}

#[test]
fn an_inlined_function_names_those_that_hold_it() {
    let sandbox = Sandbox::new();
    sandbox.vesper("-g -o t").arg(crate::support::build::split()).arg("0.8").succeed();
    let hottest = &json_of(&sandbox, "t")["profiles"][0]["functions"][0];
    assert_eq!(hottest["name"], "spin_until");
    let hosts = &hottest["inlined_into"];
    assert_eq!(columns(hosts, "name"), json!([["three_quarters"], ["one_quarter"]]));
    assert_near(hosts[0]["share"].as_f64().unwrap(), 0.75, 0.05);
    assert_has(
        &sandbox.vesper("report t").succeed().stdout,
        &["inlined into", "% three_quarters, "],
    );
}

#[test]
fn the_conventions_of_lo2s_are_understood() {
    let report = json_of(&with(&["lo2s"]), "lo2s");
    assert_eq!(report["trace"]["length_ns"], 9 * MS);
    let functions =
        columns(&report["profiles"][0]["functions"], "name binary self/samples self/ns");
    assert_eq!(functions, json!([["work", "/bin/app", 10, null]]));
    assert_eq!(report["lost"]["records"], json!(null));
}

#[test]
fn the_calls_of_score_p_take_what_otf2_print_says() {
    skip_unless!(score_p().is_some(), "Score-P's traces in ../shared/traces");
    let anchor = score_p().unwrap().join("traces.otf2");
    let mut ticks = 0;
    for line in output(Command::new("otf2-print").args(["-L", "1"]).arg(&anchor)).lines() {
        if let [kind, _, time, "Region:", "\"MPI_Recv\"", ..] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        {
            ticks += time.parse::<i64>().unwrap() * if kind == "ENTER" { -1 } else { 1 };
        }
    }
    let report = json_of(&Sandbox::new(), &format!("{} --rank 1", anchor.display()));
    let functions = report["profiles"][0]["functions"].as_array().unwrap();
    let receive = functions.iter().find(|function| function["name"] == "MPI_Recv").unwrap();
    assert_near(receive["self"]["ns"].as_f64().unwrap(), ticks as f64 / 2.095_191_439, 20.0);
    assert_eq!(columns(&report["kinds"], "kind"), json!([["compute"], ["MPI"]]));
    assert_eq!(columns(&report["metrics"], "readings"), json!([[42], [42], [42]]));
}

#[test]
fn five_thousand_locations_need_few_descriptors() {
    let sandbox = with(&["many"]);
    let script = "ulimit -n 1024 && $VESPER report many --html many.html && for format in perfetto \
        firefox pprof folded otf2-regions csv; do $VESPER export many -f $format -o $format || exit; \
        done && $VESPER report many && $VESPER report otf2-regions && wc -l folded";
    let text = sandbox.shell(script).succeed().stdout;
    assert_has(&text, &["10,000 samples", "5000 CPU threads", "5000 folded"]);
}

#[test]
fn a_report_is_the_same_on_one_cpu_as_on_several() {
    let sampled = (with(&["job"]), "job");
    let instrumented = (made_by("tests/cli/parallel/make_trace.py", &["moving"]), "moving");
    for (sandbox, trace) in [sampled, instrumented] {
        let first_cpu = "$(taskset -pc $$ | grep -o '[0-9]*$')";
        let alone = format!("taskset -c {first_cpu} $VESPER report --json {trace}");
        let several = sandbox.vesper(&format!("report --json {trace}")).succeed().stdout;
        assert_eq!(sandbox.shell(&alone).succeed().stdout, several);
    }
}
