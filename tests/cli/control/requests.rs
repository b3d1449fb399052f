//! Marks, snapshots, who may ask for them, and what becomes of the spool.

use std::fs;

use nix::sys::signal::{SIGKILL, SIGTERM, kill};
use serde_json::json;

use super::*;
use crate::support::{is_root, wait_until};

#[test]
fn a_snapshot_shows_where_a_program_hangs_and_the_recording_goes_on() {
    let source = fs::read_to_string("tests/programs/phases.c").unwrap();
    let line = 1 + source.lines().position(|line| line.contains("It hangs here")).unwrap();
    let may_debug = is_root() || !fs::exists("/proc/sys/kernel/yama").unwrap();
    skip_unless!(may_debug, "the right to debug a process that is not a child");
    for options in ["", "--off-cpu"] {
        let sandbox = Sandbox::new();
        let mut recording =
            sandbox.vesper("-o t").words(options).arg(program()).arg("hang").start();
        assert_eq!(recording.read_line(), "hung");
        sandbox.vesper("ctl t snapshot").run().expect(0, "vesper report t/snapshot-1");
        let first = Trace::read(&sandbox.path("t/snapshot-1"));
        assert_eq!(
            first.property("INCOMPLETE_BECAUSE"),
            "it is a snapshot of a recording that went on"
        );
        let shown = report(&sandbox, "t/snapshot-1");
        assert_eq!(shown["profiles"][0]["functions"][0]["name"], "livelock");
        let wait = &shown["waits"][0];
        assert!(wait["call"].as_str().unwrap().contains("pthread_mutex_lock"), "{wait}");
        assert_eq!(json!([wait["callers"][0], wait["line"]]), json!(["deadlock", line]));
        let text = sandbox.vesper("report t/snapshot-1").succeed().stdout;
        assert!(text.contains(&format!("phases.c:{line}  deadlock")), "{text}");

        sandbox.vesper("ctl t snapshot -o t/snapshot-1").run().expect(125, "already holds a trace");
        sandbox.vesper("ctl t snapshot -o later").succeed();
        recording.signal(SIGTERM);
        recording.finish().expect(143, "");
        let (later, whole) = (Trace::read(&sandbox.path("later")), sandbox.trace());
        whole.assert_whole();
        let hits = [&first, &later, &whole].map(|trace| trace.hits("", "livelock"));
        assert!(hits[0] > 50 && hits[0] < hits[1] && hits[1] <= hits[2], "{hits:?}");
        assert_eq!(whole.locations("waits of").iter().filter(|l| l.name.contains('#')).count(), 0);
    }
}

#[test]
fn marks_keep_their_names_and_their_order_even_in_a_pause() {
    let sandbox = Sandbox::new();
    let script = "$VESPER -o t sh -c '$VESPER ctl t mark \"step 1\" && $VESPER ctl t stop && \
                  $VESPER ctl t mark && $VESPER ctl t mark \"$(printf \"\\033[2J\")\"'";
    sandbox.shell(script).succeed();
    let (trace, shown) = (sandbox.trace(), report(&sandbox, "t"));
    let names: Vec<_> = shown["marks"].as_array().unwrap().iter().map(|m| &m["name"]).collect();
    assert_eq!(names, ["step 1", "mark", "\x1b[2J"]);
    assert_eq!(shown["marks"][0]["time_ns"], trace.spans("step 1")[0].start - trace.start);
    assert!(!sandbox.vesper("report t").succeed().stdout.contains('\x1b'));
}

#[test]
fn one_request_reaches_every_recording_below_a_directory() {
    let sandbox = Sandbox::new();
    let names = ["t/a", "t/node/b"];
    let recordings = names.map(|name| sandbox.vesper(&format!("-o {name} cat")).start());
    wait_until(|| names.iter().all(|name| sandbox.path(name).join("vesper.control").exists()));
    ctl(&sandbox, "mark both");
    recordings.into_iter().for_each(|recording| drop(recording.finish().expect(0, "")));
    assert_eq!(names.map(|name| Trace::read(&sandbox.path(name)).spans("both").len()), [1, 1]);
    sandbox.vesper("ctl t start").run().expect(125, "nothing is being recorded into t\nhelp: ");
    sandbox.vesper("ctl absent stop").run().expect(125, "not found\nhelp: ");
}

#[test]
fn only_the_owner_can_control_a_recording() {
    skip_unless!(is_root(), "root");
    for (options, status) in [("", 125), ("--as-user nobody", 0)] {
        let sandbox = Sandbox::new();
        let recording = sandbox.shell(&format!("umask 0; exec $VESPER -o t {options} cat")).start();
        sandbox.wait_for_spool();
        let refusal = if status == 0 { "" } else { "only its owner may" };
        sandbox.shell_as_user("$VESPER ctl t mark theirs").run().expect(status, refusal);
        ctl(&sandbox, "mark roots");
        recording.finish().expect(0, "");
        let trace = sandbox.trace();
        assert_eq!(
            ["theirs", "roots"].map(|name| trace.spans(name).len()),
            [(status == 0).into(), 1]
        );
    }
}

#[test]
fn a_killed_recorder_does_not_answer_and_its_pause_is_recovered() {
    let sandbox = Sandbox::new();
    let recording = sandbox.vesper("-o t cat").start();
    sandbox.wait_for_spool();
    ctl(&sandbox, "stop");
    ctl(&sandbox, "snapshot");
    kill(recording.recorder(), SIGKILL).unwrap();
    recording.finish().expect(0, "");
    sandbox.vesper("ctl t start").run().expect(125, "does not answer\nhelp: if it was killed");
    sandbox.vesper("recover t").succeed();
    assert_eq!(sandbox.trace().location("pauses").values("vesper::recording"), [1.0, 0.0]);
    assert!(!sandbox.path("t/vesper.control").exists());
}

#[test]
fn no_convert_leaves_a_whole_spool() {
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper("--no-convert -e cpu-clock -o t").arg(program());
    vesper.run().expect(0, "run `vesper recover t` to convert it");
    assert_eq!(fs::read_dir(sandbox.path("t")).unwrap().count(), 1);
    sandbox.vesper("recover t").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(["first", "second", "third"].iter().all(|phase| trace.samples_in("", phase) > 150));
}

#[test]
fn a_disk_that_will_not_last_is_foreseen_unless_the_recording_ends_first() {
    skip_unless!(is_root(), "root");
    let script = "mkdir small; mount -t tmpfs -o size=20m none small || exit
        $VESPER -e cpu-clock --duration 9 -o small/short timeout 9 $0 hang 2>short &
        $VESPER -e cpu-clock -o small/long timeout 9 $0 hang; wait";
    let sandbox = Sandbox::new();
    let shell = sandbox.command("unshare").words("-m bash -c").arg(script).arg(program());
    let said = shell.env("VESPER", Sandbox::binary()).succeed().stderr;
    assert_eq!(said.matches("may fill its disk").count(), 1, "{said}");
    let short = fs::read_to_string(sandbox.path("short")).unwrap();
    assert!(short.contains("recorded") && !short.contains("may fill"), "{short}");
}

#[test]
fn a_rank_foresees_what_all_ranks_will_write() {
    skip_unless!(is_root(), "root");
    // A rank writes some MiB in that time.
    let script = "mkdir small; mount -t tmpfs -o size=1g none small || exit
        export OMPI_COMM_WORLD_RANK=0 SLURM_JOB_END_TIME=$(($(date +%s) + 300))
        for size in 2 10000; do
            OMPI_COMM_WORLD_SIZE=$size $VESPER job -e cpu-clock -o small/$size timeout 9 $0 hang &
        done; wait";
    let sandbox = Sandbox::new();
    let shell = sandbox.command("unshare").words("-m bash -c").arg(script).arg(program());
    let outcome = shell.env("VESPER", Sandbox::binary()).run();
    let said = outcome.expect(0, "free for 10000 spools like this one and the trace;").stderr;
    assert_eq!(said.matches("may fill its disk").count(), 1, "{said}");
}
