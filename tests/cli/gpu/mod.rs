//! `--cuda` on a real GPU, Hopper or later, with nvcc and PyTorch.

mod depth;
mod estimates;
mod graphs;
mod host_calls;
mod sms;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::cuda::metrics::check_late_readouts;
use crate::support::card::Card;
use crate::support::daemon::State;
use crate::support::{Outcome, Sandbox, Span, Trace, assert_near, build};

/// The GPU, for one test at a time, since its counters see every process.
pub fn gpu() -> Option<MutexGuard<'static, ()>> {
    static GPU: Mutex<()> = Mutex::new(());
    Path::new("/dev/nvidiactl").exists().then(|| GPU.lock().unwrap_or_else(PoisonError::into_inner))
}

fn launches() -> PathBuf {
    build::program("tests/programs/launches.cu", "")
}

/// The pairs of numbers that `launches` prints.
fn pairs(outcome: &Outcome) -> Vec<(u64, u64)> {
    let pairs = outcome.stdout.lines().map(|line| line.split_once(' ').unwrap());
    pairs.map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap())).collect()
}

/// The readings of a GPU metric from within a span, leaving out `margin` nanoseconds at each end.
fn during(trace: &Trace, metric: &str, span: &Span, margin: u64) -> Vec<f64> {
    let readings = trace.location("metrics for GPU0").metrics[metric].iter();
    let inside =
        readings.filter(|(time, _)| (span.start + margin..span.end - margin).contains(time));
    inside.map(|reading| reading.1).collect()
}

/// Launches kernels in batches, with a synchronisation and a pause of some milliseconds after each.
fn assert_on_the_cpus_clock(count: u64, batch: u32, pause: u32) {
    let sandbox = Sandbox::new();
    let vesper = sandbox.vesper("--cuda -o t --cuda-counters gpm").arg(launches());
    let outcome = vesper.words(&format!("many {count} {batch} {pause}")).succeed();
    let (trace, mut times) = (sandbox.trace(), pairs(&outcome));
    trace.assert_whole();
    assert_eq!(times.pop().unwrap().0, 32 * count);
    let kernels = trace.spans("add_one(unsigned int*)");
    assert_eq!(kernels.len(), count as usize);
    let gaps = kernels.iter().zip(times).map(|(kernel, (launched, done))| {
        (kernel.start as i64 - launched as i64, done as i64 - kernel.end as i64)
    });
    let (after_launch, before_done) = gaps.reduce(|a, b| (a.0.min(b.0), a.1.min(b.1))).unwrap();
    eprintln!("closest: {after_launch} ns after a launch, {before_done} ns before a return");
    assert!(after_launch >= 0 && before_done >= 0);
}

#[test]
fn each_of_60000_kernels_lies_between_its_launch_and_its_synchronisation() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    assert_on_the_cpus_clock(60_000, 100, 0);
    assert_on_the_cpus_clock(5000, 1, 0);
}

#[test]
fn the_clocks_stay_aligned_for_minutes() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    assert_on_the_cpus_clock(1500, 1, 100);
}

#[test]
fn five_spinning_blocks_read_as_five_sms() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    for (counters, margin, least_readings) in [("pm", 2_000_000, 990), ("gpm", 320_000_000, 3)] {
        let sandbox = Sandbox::new();
        let outcome = sandbox
            .vesper("--cuda -o t --cuda-counters")
            .arg(counters)
            .arg(launches())
            .words("spin 5 1000")
            .succeed();
        let (trace, sms) = (sandbox.trace(), pairs(&outcome)[0].1 as f64);
        trace.assert_whole();
        let spin = trace.spans("spin(unsigned long long)")[0];
        assert_near((spin.end - spin.start) as f64, 1e9, 1e6);
        let active = during(&trace, "cuda::sm_active", spin, margin);
        assert!(active.len() >= least_readings, "{} readings", active.len());
        eprintln!("{counters}: {:.4?}", &active[..3]);
        active.iter().for_each(|share| assert_near(share * sms, 5.0, 0.15));
        if counters == "pm" {
            let middle = |metric| during(&trace, metric, spin, margin)[500];
            assert_near(middle("cuda::sm_active_max"), 1.0, 0.01);
            assert_near(middle("cuda::sm_active_min"), 0.0, 0.01);
            assert_near(middle("cuda::resident_warps") * sms, 5.0, 0.5);
            assert!(middle("cuda::instructions") > 1e6);
        }
        let sensors = trace.location("sensors for GPU0");
        assert!(sensors.values("cuda::power").iter().all(|watts| (20.0..1500.0).contains(watts)));
        assert_eq!(sensors.metrics.len(), 6);
    }
}

#[test]
fn a_late_recorder_keeps_or_counts_each_readout_and_goes_on() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    check_late_readouts(|sandbox, words| sandbox.vesper(&format!("--cuda -o t {words}")));
}

#[test]
fn one_trace_holds_cpu_gpu_and_ve() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let vesper = sandbox.vesper("--nec --cuda -o t --").env("VESPER_NEC_ROOT", sandbox.path("nec"));
    vesper.arg(launches()).arg("shapes").succeed();
    let trace = sandbox.trace();
    trace.assert_whole();
    assert!(trace.leaves("launches").len() > 10 && trace.hits(&card.location(tid), "hot") > 10);
    let shape = &trace.spans("clustered(unsigned int*)")[0].attributes;
    let names = [
        "grid_x",
        "grid_y",
        "grid_z",
        "block_x",
        "cluster_x",
        "static_shared_memory",
        "dynamic_shared_memory",
    ];
    assert_eq!(names.map(|name| shape[&format!("cuda::{name}")]), [4, 3, 2, 64, 2, 256, 1024]);
    let transfers = ["memcpy HtoD", "memcpy DtoD", "memcpy DtoH", "memset"];
    assert_eq!(
        transfers.map(|name| trace.spans(name)[0].attributes["cuda::bytes"]),
        [3 << 20, 2 << 20, 4, 4]
    );
    assert_eq!(trace.locations("GPU0 stream").len(), 2);
}

#[test]
fn a_process_that_vesper_did_not_start_shows_in_the_counters() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let sandbox = Sandbox::new();
    let program = sandbox.command(launches()).words("spin 5 6000").start();
    sandbox.vesper(&format!("--cuda -o t -p {}", program.pid())).succeed();
    let sms = pairs(&program.finish())[0].1 as f64;
    let active = sandbox.trace().location("metrics for GPU0").values("cuda::sm_active");
    assert_near(active[active.len() / 2] * sms, 5.0, 0.15);
}

#[test]
fn pytorch_trains_alike_and_each_of_its_kernels_is_recorded() {
    let gpu = gpu();
    skip_unless!(gpu.is_some(), "a GPU");
    let (sandbox, script) =
        (Sandbox::new(), std::path::absolute("tests/programs/train.py").unwrap());
    let bare = sandbox.command("python3").arg(&script).arg("profile").succeed().stdout;
    let (losses, kernels) = bare.trim_end().rsplit_once('\n').unwrap();
    let recorded = sandbox.vesper("--cuda -o t python3").arg(&script).succeed();
    assert_eq!(recorded.stdout.trim_end(), losses);
    let trace = sandbox.trace();
    trace.assert_whole();
    let spans = trace.locations("GPU0 stream").into_iter().flat_map(|stream| &stream.spans);
    assert_eq!(
        spans.filter(|span| span.attributes.contains_key("cuda::grid_x")).count().to_string(),
        kernels
    );
}
