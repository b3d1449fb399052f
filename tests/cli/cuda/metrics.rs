//! Choosing the metrics of whole GPUs, and who is on them.

use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

use super::{vesper, with_cuda};
use crate::support::{Sandbox, Vesper, assert_near, build, freeze, is_root};

/// Holds the recorder up for some seconds, during the run or at its end. `record` gets the options.
pub fn check_late_readouts(record: impl Fn(&Sandbox, &str) -> Vesper) {
    for (microseconds, seconds, is_at_end) in
        [(1000, 1, false), (100, 1, false), (100, 1, true), (100, 4, false)]
    {
        let sandbox = Sandbox::new();
        // Under `filter`, other programs' context switches would be among the lost records.
        let options = format!(
            "--follow inherit --cuda-metric-set sm --cuda-readout-interval {microseconds}us"
        );
        let mut running = record(&sandbox, &format!("{options} sh -c 'echo; read _'")).start();
        running.read_line();
        sleep(Duration::from_millis(300));
        let recorder = running.recorder();
        freeze(recorder);
        if is_at_end {
            running.write_line("");
        }
        sleep(Duration::from_secs(seconds));
        kill(recorder, Signal::SIGCONT).unwrap();
        if !is_at_end {
            sleep(Duration::from_secs(1));
            running.write_line("");
        }
        let falls_behind = microseconds == 100 && !is_at_end;
        running.finish().expect(0, if falls_behind { "fell behind" } else { "" });
        let trace = sandbox.trace();
        let readings = &trace.location("metrics for GPU0").metrics["cuda::sm_active"];
        let lost: f64 = trace.property("LOST_RECORDS").parse().unwrap();
        let lost = lost / trace.locations("metrics for GPU").len() as f64;
        let end = trace.start + trace.length;
        assert!(is_at_end || readings[readings.len() - 1].0 > end - 500_000_000);
        let seconds = (end - readings[0].0) as f64 / 1e9;
        eprintln!("{microseconds} µs: {} readouts and {lost} lost in {seconds} s", readings.len());
        assert_eq!(lost > 0.0, microseconds == 100);
        assert_near((readings.len() as f64 + lost) * f64::from(microseconds) / 1e6, seconds, 0.3);
    }
}

#[test]
fn a_late_recorder_keeps_or_counts_each_readout_and_goes_on() {
    check_late_readouts(vesper);
}

#[test]
fn no_readout_is_lost_while_the_driver_is_busy() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "sleep 2").env("STAND_IN_PM_WAIT_MS", "300").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(trace.location("metrics for GPU0").values("cuda::sm_active").len() >= 1990);
}

#[test]
fn no_readout_is_lost_where_a_shared_gpu_gives_more_of_them() {
    let sandbox = Sandbox::new();
    let recording = vesper(&sandbox, "sleep 4").env("STAND_IN_PM_SHARED", "1");
    recording.env("STAND_IN_PM_WAIT_MS", "400").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(trace.location("metrics for GPU0").values("cuda::sm_active").len() >= 9950);
}

#[test]
fn a_process_that_returns_to_a_gpu_is_listed_once() {
    let sandbox = Sandbox::new();
    let user = sandbox.command("cat").start();
    vesper(&sandbox, "sleep 1.7")
        .env("STAND_IN_GPU_PROCESS", user.pid().to_string())
        .env("STAND_IN_PROCESS_LEAVES", "1")
        .succeed();
    let trace = sandbox.trace();
    let [track] = trace.locations("metrics for GPU1 process")[..] else { panic!("not one track") };
    assert_eq!(track.values("cuda::process_memory"), [1_048_576.0, 0.0, 1_048_576.0]);
}

#[test]
fn metrics_are_added_listed_and_refused_by_name() {
    let sandbox = Sandbox::new();
    vesper(&sandbox, "--cuda-metric lts__t_sectors.sum --cuda-metric-set sm cuda_program nap")
        .succeed();
    let trace = sandbox.trace();
    let metrics = trace.location("metrics for GPU0");
    metrics.assert_constant("cuda::lts__t_sectors.sum", 7.0);
    metrics.assert_constant("cuda::sm_active", 0.25);
    assert_eq!((metrics.metrics.len(), &*trace.units["cuda::lts__t_sectors.sum"]), (2, "sector"));

    for (options, status, text) in [
        ("--cuda-metric slow__two.sum", 0, "GPU0 cannot sample cuda::sm_active, "),
        (
            "--cuda-metric lts__t_sectors.sum --cuda-metric slow__two.sum",
            125,
            "cannot sample slow__two.sum beside lts__t_sectors.sum: that needs 2 passes",
        ),
        ("--cuda-metric typo", 125, "cannot sample typo"),
        ("--cuda-metric a__b.sum --cuda-counters gpm", 2, "needs PM sampling"),
    ] {
        vesper(&sandbox, &format!("--force {options} true")).run().expect(status, text);
    }
    let list = with_cuda(sandbox.vesper("--list-cuda-metrics"), 13).succeed().stdout;
    assert!(
        list.starts_with("lts__t_sectors.{avg,sum}  Some sectors\n")
            && list.ends_with(".per_second\n")
    );
}

#[test]
fn a_whole_node_is_read_without_taking_the_counters_and_shows_who_is_on_which_gpu() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let user = sandbox.command("cat").start();
    let recording =
        vesper(&sandbox, "-a --duration 0.3").env("STAND_IN_GPU_PROCESS", user.pid().to_string());
    recording.run().expect(0, "GPU0 comes from GPM (`--cuda-counters pm` would take");
    let trace = sandbox.trace();
    let property = format!("CUDA::PROCESS_{}", user.pid());
    let users = trace
        .nodes
        .iter()
        .filter_map(|node| Some((&*node.name, &**node.properties.get(&property)?)));
    assert!(users.eq([("GPU1", "cat")]));
    let memory = trace.location(&format!("metrics for GPU1 process {}", user.pid()));
    memory.assert_constant("cuda::process_memory", 1_048_576.0);
}

#[test]
fn each_chip_gets_the_metrics_that_nvidias_own_library_has_for_it() {
    for (major, chip, count, metric, notice) in [
        (12, "GH100", 10, "memory_read_share", None),
        (13, "GH100", 10, "memory_read", None),
        (13, "GB100", 10, "pcie_read", None),
        (13, "GB202", 10, "memory_write", None),
        (13, "TU104", 9, "memory_read", Some("no counter for cuda::tensor_active")),
    ] {
        let sandbox = Sandbox::new();
        let wheel = if major == 12 { "cuda_cupti" } else { "cu13" };
        let library = build::wheels().join(format!("{wheel}/lib/libcupti.so.{major}"));
        // As in a wheel, CUPTI's helper lies beside it, where the loader does not look.
        let cupti = sandbox.path("libcupti.so");
        std::fs::copy(build::cuda_stand_ins(major).join(library.file_name().unwrap()), &cupti)
            .unwrap();
        let helper = "libnvperf_host.so";
        std::os::unix::fs::symlink(library.with_file_name(helper), sandbox.path(helper)).unwrap();
        let outcome = with_cuda(sandbox.vesper("--cuda --cuda-counters pm -o t sleep 0.1"), major)
            .env("VESPER_CUPTI", cupti)
            .env("STAND_IN_PM_CHIP", chip)
            .env("STAND_IN_PM_LIBRARY", library)
            .run()
            .expect(0, notice.unwrap_or_default());
        let trace = sandbox.trace();
        let metrics = &trace.location("metrics for GPU0").metrics;
        assert_eq!(metrics.len(), count, "{chip}: {}", outcome.stderr);
        assert!(metrics.contains_key(&format!("cuda::{metric}")), "{chip}");
    }
}

#[test]
fn a_metric_without_values_costs_neither_the_others_nor_the_gpus_activity() {
    for (broken, notice, active) in
        [("dram__bytes_read", "no value for cuda::memory_read", 0.25), ("_", "from GPM", 0.4)]
    {
        let sandbox = Sandbox::new();
        let outcome = vesper(&sandbox, "sleep 1").env("STAND_IN_PM_NAN", broken).run();
        outcome.expect(0, notice).expect(0, "0 records");
        sandbox.trace().assert_whole();
        let report = sandbox.vesper("report t --json --device GPU0").succeed().stdout;
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        let metric =
            |name| report["metrics"].as_array().unwrap().iter().find(|m| m["name"] == name);
        let mean = metric("cuda::sm_active").unwrap()["mean"].as_f64().unwrap();
        crate::support::assert_near(mean, active, 1e-9);
        assert_eq!(metric("cuda::memory_read"), None);
    }
}
