//! `--cuda`, against stand-ins for the driver, CUPTI and NVML.

mod host_calls;
mod isolation;
pub mod metrics;
pub mod origins;

use std::path::Path;

use nix::sys::signal::{Signal, kill};

use crate::support::card::Card;
use crate::support::daemon::State;
use crate::support::{Sandbox, Vesper, assert_near, build, freeze, is_root, wait_until};

/// Has a command use the stand-ins of one CUDA release, and find `cuda_program`.
pub fn with_cuda(vesper: Vesper, major: u32) -> Vesper {
    let directory = build::cuda_stand_ins(major);
    let vesper = vesper.env("VESPER_CUPTI", directory.join(format!("libcupti.so.{major}")));
    vesper
        .env("PATH", format!("{}:/usr/bin:/bin", directory.display()))
        .env("LD_LIBRARY_PATH", directory)
}

pub fn vesper(sandbox: &Sandbox, words: &str) -> Vesper {
    with_cuda(sandbox.vesper(&format!("--cuda -o t {words}")), 13)
}

#[test]
fn kernels_copies_and_memsets_of_cuda_12_and_13() {
    for major in [12, 13] {
        let sandbox = Sandbox::new();
        let outcome =
            with_cuda(sandbox.vesper("--cuda -o t cuda_program clustered transfers 3"), major)
                .run();
        let outcome = outcome.expect(0, "4 kernels, 1 copy, 1 memset");
        let trace = sandbox.trace();
        trace.assert_whole();
        let kernel = trace.spans("void axpy<float>(float*)")[0];
        assert_eq!(
            (kernel.start.to_string(), kernel.end - kernel.start),
            (outcome.stdout.trim().into(), 500)
        );
        let shape: Vec<_> = kernel
            .attributes
            .iter()
            .map(|(name, value)| format!("{}={value}", &name[6..]))
            .collect();
        let expected = "block_x=32 block_y=8 block_z=1 cluster_x=2 cluster_y=1 cluster_z=1 dynamic_shared_memory=1024 \
                        grid_x=4 grid_y=3 grid_z=2 registers=40 static_shared_memory=256";
        assert_eq!(shape.join(" "), expected);
        assert!(!trace.spans("plain")[0].attributes.contains_key("cuda::cluster_x"));
        assert_eq!(trace.spans("memcpy DtoH")[0].attributes["cuda::bytes"], 5_000_000_000);
        assert_eq!(trace.spans("memcpy DtoH")[0].attributes["cuda::pageable"], 1);
        assert_eq!(trace.spans("memset")[0].attributes["cuda::bytes"], 64);
        let stream = trace.location("GPU0 stream 9");
        assert_eq!((stream.spans.len(), stream.creator.as_deref()), (2, Some("cuda_program")));
        assert_eq!(
            std::fs::read_dir(sandbox.path(".")).unwrap().count(),
            1,
            "the agent is left behind"
        );
    }
}

#[test]
fn children_are_recorded_on_the_gpus_that_they_really_use() {
    let sandbox = Sandbox::new();
    let script = "cuda_program 5 fork 1 & CUDA_VISIBLE_DEVICES=0 cuda_program 3; wait";
    vesper(&sandbox, "sh -c").arg(script).env("CUDA_VISIBLE_DEVICES", "1").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert_eq!(
        ["GPU0 stream 7", "GPU1 stream 7"].map(|name| trace.location(name).spans.len()),
        [3, 6]
    );
    trace.location("metrics for GPU0").assert_constant("cuda::sm_active", 0.25);
    trace.location("metrics for GPU1").assert_constant("cuda::sm_active", 0.75);
}

#[test]
fn spans_are_put_in_order_overlaps_get_a_lane_and_bad_times_are_counted() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "-q cuda_program disorder bad-times").run().expect(0, "3 records (3 CUDA)");
    let trace = sandbox.trace();
    let names = |lane| {
        trace
            .location(lane)
            .spans
            .iter()
            .map(|span| trace.path(span.context)[0])
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (names("GPU0 stream 7"), names("GPU0 stream 7 #2")),
        (vec!["first", "third"], vec!["overlapping"])
    );
}

#[test]
fn a_kernel_that_starts_long_before_its_predecessor_is_lost_unless_it_is_in_a_graph() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "-q cuda_program nap early-start").run().expect(0, "1 record (1 CUDA)");
    assert_eq!(
        crate::viewing::columns(&sandbox.report("")["kernels"], "name"),
        serde_json::json!([["branch"], ["before"], ["after"]])
    );
}

#[test]
fn a_full_ring_is_counted_and_never_blocks_the_program() {
    let sandbox = Sandbox::new();
    let mut running = vesper(&sandbox, "cuda_program wait 500000 wait").start();
    running.read_line();
    let recorder = running.recorder();
    freeze(recorder);
    running.write_line("");
    running.read_line();
    kill(recorder, Signal::SIGCONT).unwrap();
    let summary = running.finish().expect(0, " CUDA)").stderr.replace(',', "");
    let before = |word| {
        summary
            .split(word)
            .next()
            .unwrap()
            .rsplit([' ', '('])
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    assert!(before(" CUDA)") > 0);
    assert_eq!(before(" kernels") + before(" CUDA)"), 500_000);
}

#[test]
fn a_process_that_is_killed_or_scribbles_keeps_what_it_had_sent() {
    for (end, status, reason) in [
        ("kill", 137, "did not exit in order"),
        ("scribble nap", 0, "overwrote the agent's memory"),
    ] {
        let sandbox = Sandbox::new();
        vesper(&sandbox, &format!("cuda_program 10 nap nap {end}")).run().expect(status, reason);
        let trace = sandbox.trace();
        assert_eq!((trace.spans("plain").len(), trace.property("COMPLETE")), (10, "false"));
    }
}

#[test]
fn the_program_outlives_the_recording() {
    let sandbox = Sandbox::new();
    let mut running =
        vesper(&sandbox, "--duration 1 sh -c 'cuda_program 7 wait 500000 && cuda_program 1'")
            .start();
    running.read_line();
    wait_until(|| sandbox.path("t/traces.otf2").exists());
    running.finish().expect(0, "7 kernels");
    sandbox.trace().assert_whole();
}

#[test]
fn counters_and_sensors_come_at_the_interval_and_need_no_command() {
    for (interval, nanoseconds) in [("", 1_000_000), ("--cuda-readout-interval 250us", 250_000)] {
        let sandbox = Sandbox::new();
        let target = sandbox.command("cat").start();
        let outcome =
            vesper(&sandbox, &format!("{interval} --duration 0.5 -p {}", target.pid())).run();
        outcome
            .expect(0, "GPU0 comes from PM sampling\n")
            .expect(0, "GPU1 cannot sample cuda::pcie_write");
        let trace = sandbox.trace();
        trace.assert_whole();
        let (counters, sensors) =
            (trace.location("metrics for GPU0"), trace.location("sensors for GPU1"));
        counters.assert_constant("cuda::memory_read", 2e9);
        let times: Vec<_> =
            counters.metrics["cuda::sm_active"].iter().map(|reading| reading.0).collect();
        assert!(times.len() as u64 >= 490_000_000 / nanoseconds && counters.metrics.len() == 10);
        times
            .windows(2)
            .for_each(|pair| assert_near((pair[1] - pair[0]) as f64, nanoseconds as f64, 1e5));
        for (name, value) in [
            ("power", 150),
            ("sm_clock", 1980),
            ("memory_clock", 2619),
            ("temperature", 41),
            ("memory_used", 4096),
        ] {
            sensors.assert_constant(&format!("cuda::{name}"), value.into());
        }
        let energy = &sensors.metrics["cuda::energy"];
        let (time, joules) = energy.last().unwrap();
        assert_near(*joules, 150e-9 * (time - energy[0].0) as f64, 10.0);
    }
}

#[test]
fn counters_fall_back_or_are_chosen() {
    let (pm, gpm) = ("STAND_IN_PM_FORBIDDEN", "STAND_IN_NO_GPM");
    for (choice, missing, notice, metric) in [
        (
            "auto",
            &[pm][..],
            "from GPM (PM sampling: the driver reserves",
            Some(("cuda::sm_active", 0.4)),
        ),
        ("auto", &[pm, gpm], "from NVML's utilisation (PM", Some(("cuda::gpu_utilization", 0.9))),
        ("gpm", &[], "from GPM\n", Some(("cuda::pcie_read", 2_097_152.0))),
        ("nvml", &[], "from NVML's utilisation\n", Some(("cuda::memory_utilization", 0.1))),
        ("off", &[], "", None),
    ] {
        let sandbox = Sandbox::new();
        let command = vesper(&sandbox, &format!("--cuda-counters {choice} cuda_program nap 1"));
        missing
            .iter()
            .fold(command, |command, name| command.env(name, "1"))
            .run()
            .expect(0, notice);
        let trace = sandbox.trace();
        trace.assert_whole();
        match metric {
            Some((name, value)) => trace.location("metrics for GPU0").assert_constant(name, value),
            None => assert!(trace.locations("metrics for").is_empty()),
        }
    }
    vesper(&Sandbox::new(), "--cuda-counters pm true")
        .env(pm, "1")
        .run()
        .expect(125, "Users=0\nhelp:");
}

#[test]
fn cupti_is_found_in_a_toolkit_or_a_wheel_and_missed_aloud() {
    skip_unless!(!Path::new("/usr/local/cuda").exists(), "a machine without a CUDA toolkit");
    for (variable, directory, result) in [
        ("CUDA_HOME", "extras/CUPTI/lib64", "2 kernels"),
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cuda_cupti/lib", "2 kernels"),
        ("UNKNOWN", "lib", "is missing: libcupti was not found"),
    ] {
        let sandbox = Sandbox::new();
        let script = format!(
            "mkdir -p driver root/{directory}; cp $0/libcupti* root/{directory}; cp $0/libcuda* $0/libnv* driver
             LD_LIBRARY_PATH=$PWD/driver {variable}=$PWD/root $VESPER --cuda -o t $0/cuda_program 2"
        );
        sandbox.shell(&script).arg(build::cuda_stand_ins(12)).run().expect(0, result);
    }
}

#[test]
fn an_unknown_cupti_or_another_injection_is_left_alone() {
    for (name, value, reason) in [
        ("STAND_IN_CUPTI_VERSION", "140000", "CUPTI version 140000 are unknown"),
        ("CUDA_INJECTION64_PATH", "/opt/other.so", "names /opt/other.so already"),
    ] {
        let sandbox = Sandbox::new();
        let outcome = vesper(&sandbox, &format!("sh -c 'cuda_program 5; echo ${name}'"))
            .env(name, value)
            .run();
        assert_eq!(outcome.expect(0, reason).stdout.trim(), value);
        let trace = sandbox.trace();
        assert_eq!((trace.spans("plain").len(), trace.property("COMPLETE")), (0, "false"));
    }
}

#[test]
fn the_agent_avoids_a_noexec_directory_and_follows_a_time_namespace() {
    skip_unless!(
        is_root() && Path::new("/proc/self/timens_offsets").exists(),
        "root and time namespaces"
    );
    let sandbox = Sandbox::new();
    let script = "mkdir tmp; mount -t tmpfs -o noexec none tmp &&
        TMPDIR=$PWD/tmp $VESPER --cuda -o t unshare -T --monotonic 9000 --fork cuda_program 4 nap";
    let command =
        sandbox.command("unshare").words("-m bash -c").arg(script).env("VESPER", Sandbox::binary());
    with_cuda(command, 13).run().expect(0, "4 kernels");
    sandbox.trace().assert_whole();
}

#[test]
fn all_three_sources_share_one_trace() {
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let command = vesper(&sandbox, "--nec -- sh -c 'cuda_program 9; $0 0.3'").arg(build::split());
    command.env("VESPER_NEC_ROOT", sandbox.path("nec")).succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(
        trace.samples_in("split", "three_quarters") > 100
            && trace.hits(&card.location(tid), "hot") > 5
    );
    assert_eq!(trace.spans("plain").len(), 9);
}

#[test]
fn without_a_driver_the_command_is_not_started() {
    skip_unless!(!Path::new("/dev/nvidiactl").exists(), "a machine without a GPU");
    let sandbox = Sandbox::new();
    sandbox.vesper("--cuda -o t touch ran").run().expect(125, "no working NVIDIA driver");
    assert!(!sandbox.path("ran").exists() && !sandbox.path("t").exists());
}
