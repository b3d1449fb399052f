//! The options and variables that scripts for lo2s use.

use std::os::unix::fs::MetadataExt;

use nix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_near, build, is_root};

fn config(words: &str) -> Value {
    let sandbox = Sandbox::new();
    let text = sandbox.vesper(&format!("--dump-config {words}")).succeed().stdout;
    assert_eq!(sandbox.path(".").read_dir().unwrap().count(), 0);
    serde_json::from_str(&text).unwrap()
}

#[test]
fn the_configuration_is_dumped_and_nothing_runs() {
    let dumped =
        config("-a --instruction-sampling -c 5000 --accel nec --nec-check-interval 2s touch ran");
    assert_eq!(dumped["command"], json!(["touch", "ran"]));
    assert_eq!(dumped["sources"]["cpu"]["sampling"]["rate"], json!({"period": 5000}));
    assert_eq!(dumped["sources"]["nec"]["check_interval"]["secs"], 2);
    let accelerators =
        |words| ["cuda", "nec"].map(|name| !config(words)["sources"][name].is_null());
    assert_eq!(
        ["", "--accel nvidia", "--accel nec,nvidia"].map(accelerators),
        [[false; 2], [true, false], [true; 2]]
    );
    assert_eq!(config("--no-kernel --kernel")["sources"]["cpu"]["kernel"], true);
}

#[test]
fn each_clock_stamps_the_trace() {
    let sandbox = Sandbox::new();
    let listed = sandbox.vesper("--list-clockids").succeed().stdout;
    let ids = [
        libc::CLOCK_MONOTONIC_RAW,
        libc::CLOCK_MONOTONIC,
        libc::CLOCK_BOOTTIME,
        libc::CLOCK_REALTIME,
        libc::CLOCK_TAI,
    ];
    assert_eq!(listed, "monotonic-raw\nmonotonic\nboottime\nrealtime\ntai\n");
    for (name, id) in listed.lines().zip(ids) {
        let now = || {
            std::time::Duration::from(clock_gettime(ClockId::from_raw(id)).unwrap()).as_nanos()
                as u64
        };
        let before = now();
        sandbox
            .vesper(&format!("--force -k {name} -e cpu-clock -o t"))
            .arg(build::split())
            .arg("0.1")
            .succeed();
        let (after, trace) = (now(), sandbox.trace());
        assert!(before < trace.start && trace.start + trace.length < after);
        assert!(trace.property("CLOCK") == name && trace.leaves("").len() > 80);
    }
}

#[test]
fn samples_switches_and_the_kernel_can_each_be_left_out() {
    let record = |options: &str| {
        let sandbox = Sandbox::new();
        sandbox.vesper(&format!("{options} -o t")).arg(build::awkward()).arg("in-kernel").succeed();
        let trace = sandbox.trace();
        let in_kernel = trace.leaves("").iter().filter(|leaf| leaf.module == "[kernel]").count();
        (trace.leaves("").len(), in_kernel, trace.locations[0].spans.len())
    };
    assert!(matches!(record("--no-instruction-sampling"), (0, 0, 1..)));
    assert!(matches!(record("--no-kernel"), (_, 0, 1..)));
    skip_unless!(is_root(), "root");
    assert!(matches!(record("--no-process-recording --kernel"), (150.., 150.., 0)));
}

#[test]
fn rings_have_the_pages_asked_for() {
    let sandbox = Sandbox::new();
    let mut vesper = sandbox.vesper("-m 4 -o t sh -c 'echo; cat'").start();
    vesper.read_line();
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", vesper.recorder())).unwrap();
    let ring = maps.lines().find(|line| line.ends_with("[perf_event]")).unwrap();
    let ends: Vec<_> =
        ring.split(['-', ' ']).take(2).map(|hex| u64::from_str_radix(hex, 16).unwrap()).collect();
    vesper.finish().expect(0, "");
    assert_near(
        (ends[1] - ends[0]) as f64,
        1.25 * sandbox.trace().property("RING_BYTES").parse::<f64>().unwrap(),
        0.0,
    );
    sandbox.vesper("-m 3 true").run().expect(2, "power of two");
}

#[test]
fn verbose_names_the_sources() {
    Sandbox::new().vesper("-v true").run().expect(0, "recording CPU into");
}

#[test]
fn the_command_and_the_trace_are_the_users() {
    let sandbox = Sandbox::new();
    sandbox.vesper("-U no-such-user true").run().expect(2, "no such user");
    sandbox.shell("unset SUDO_UID; $VESPER -u true").run().expect(2, "needs SUDO_UID");
    sandbox.shell_as_user("$VESPER -U root true").run().expect(125, "only root may");
    skip_unless!(is_root(), "root");
    sandbox.install(&build::split(), "split");
    for options in ["-U nobody -A", "-u --follow inherit"] {
        let vesper =
            sandbox.vesper(&format!("--force {options} -o t sh -c 'id -ru; id -G; ./split 0.2'"));
        let outcome = vesper.env("SUDO_UID", "65534").env("SUDO_GID", "65534").succeed();
        assert_eq!(outcome.stdout, "65534\n65534\n");
        assert!(sandbox.trace().samples_in("split (", "three_quarters") > 120);
        for path in ["t", "t/traces.otf2", "t/traces/0.evt"] {
            assert_eq!(sandbox.path(path).metadata().unwrap().uid(), 65534);
        }
    }
}

#[test]
fn variables_name_the_trace_and_a_link_to_it() {
    let sandbox = Sandbox::new();
    let target = |link| sandbox.path(link).read_link().unwrap();
    let lo2s =
        |words| sandbox.vesper(words).env("LO2S_OUTPUT_TRACE", "a").env("LO2S_OUTPUT_LINK", "last");
    lo2s("true").succeed();
    assert!(target("last").ends_with("a") && sandbox.path("last/traces.otf2").exists());
    lo2s("-o b true").succeed();
    lo2s("true").env("VESPER_OUTPUT_TRACE", "c").env("VESPER_OUTPUT_LINK", "ours").succeed();
    assert!(target("last").ends_with("b") && target("ours").ends_with("c"));
    std::fs::write(sandbox.path("notes"), "kept").unwrap();
    lo2s("-o d true").env("LO2S_OUTPUT_LINK", "notes").run().expect(0, "cannot make notes a link");
    assert_eq!(std::fs::read(sandbox.path("notes")).unwrap(), b"kept");
}

#[test]
fn plumbing_gets_a_notice_and_what_is_missing_an_error() {
    let plumbing = "-I 5 --tracepoint-read-interval 1 --block-io-read-interval 1 --posix-io-read-interval 1 \
        --ringbuf-read-interval 1 --ringbuf-size 9 --socket s --ld-library-path p --disassemble \
        --no-disassemble --no-ip true";
    assert_eq!(
        Sandbox::new().vesper(plumbing).succeed().stderr.matches("has no effect").count(),
        11
    );
    for words in ["--accel amd true", "-x knob true", "--list-knobs"] {
        Sandbox::new().vesper(words).run().expect(2, "not supported");
    }
}
