//! The sources that see a whole node, against stand-in cards and GPUs.

use super::{rank, ranks, wait_for_part, with_worker};
use crate::cuda::with_cuda;
use crate::processes::report;
use crate::support::card::Card;
use crate::support::daemon::State;
use crate::support::{Running, Sandbox, assert_near, assert_spun, is_root, wait_until};

const WAITS: &str = "-- sh -c 'echo; read line; exit 0'";

fn start_with_cards(sandbox: &Sandbox, number: u32, options: &str) -> Running {
    let job = rank(sandbox, number, 3, &format!("--nec {options} {WAITS}"));
    let mut running = job.env("VESPER_NEC_ROOT", sandbox.path("nec")).start();
    running.read_line();
    running
}

#[test]
fn one_rank_owns_the_cards_and_a_survivor_takes_over() {
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let [owner, others @ ..] = [1, 0, 2].map(|number| start_with_cards(&sandbox, number, ""));
    card.wait_for_readouts(tid, 10);
    assert_eq!(card.daemon.model().connections, 1);
    owner.finish().expect(0, "");
    card.wait_for_readouts(tid, 10);
    assert_eq!(card.daemon.model().connections, 2);
    others.into_iter().for_each(|running| _ = running.finish().expect(0, ""));

    let trace = sandbox.trace();
    let [before, after, ..] = trace.locations(&card.location(tid))[..] else {
        panic!("no takeover")
    };
    let gaps = trace.property("GAPS").lines().map(|line| {
        let seconds: Vec<f64> = line.split(' ').filter_map(|word| word.parse().ok()).collect();
        [seconds[0], seconds[1]].map(|seconds| trace.start + (seconds * 1e9) as u64)
    });
    let (last, first) = (before.samples.last().unwrap().time, after.samples[0].time);
    let (last, first) =
        (last.min(after.samples.last().unwrap().time), first.max(before.samples[0].time));
    assert!(gaps.into_iter().any(|[from, to]| last <= from + 1_000_000 && to <= first + 1_000_000));
    assert_eq!(trace.nodes.iter().filter(|node| node.name == "VE0").count(), 1);
}

#[test]
fn a_successor_goes_on_as_ctl_has_asked() {
    let sandbox = Sandbox::new();
    let mut card = Card::new(&sandbox, 0, 0, 1);
    let tid = card.spawn(State::Running);
    let [owner, _heir] = [0, 1].map(|number| start_with_cards(&sandbox, number, "--start-paused"));
    sandbox.vesper("ctl t start").succeed();
    owner.finish().expect(0, "");
    wait_for_part(&sandbox, "machine-1");
    let halts = || card.with(tid, |thread| thread.address_reads);
    let before = halts();
    wait_until(|| halts() > before);
}

#[test]
fn a_successor_does_not_get_the_duration_again() {
    for (option, start) in
        [("--start-paused", "$VESPER ctl t start"), ("--start-on-file go", ">go")]
    {
        let sandbox = Sandbox::new();
        let mut card = Card::new(&sandbox, 0, 0, 1);
        card.spawn(State::Running);
        let options = format!("{option} --duration 1");
        let ranks = [0, 1, 2].map(|number| start_with_cards(&sandbox, number, &options));
        sandbox.shell(start).succeed();
        // Each rank's own recorder ends, and so does the one for the node, or its stand-by.
        wait_until(|| {
            ranks
                .iter()
                .all(|rank| rank.live_children().all(|(_, name)| !name.starts_with("vesper")))
        });
        ranks.into_iter().for_each(|running| _ = running.finish().expect(0, ""));
        assert_eq!(card.daemon.model().connections, 1, "{option}");
    }
}

#[test]
fn another_jobs_threads_and_cards_are_left_alone_unless_asked_for() {
    for is_whole in [false, true] {
        let sandbox = Sandbox::new();
        let mut card = Card::new(&sandbox, 0, 0, 1);
        let tid = card.spawn(State::Running);
        let option = if is_whole { "--whole-node" } else { "" };
        let job = sandbox.vesper(&format!("job -o t --nec {option} sleep 0.5"));
        job.env("VESPER_NEC_ROOT", sandbox.path("nec")).env("SLURM_JOB_ID", "7").succeed();
        assert_eq!(card.with(tid, |thread| thread.counter_reads > 0), is_whole);
        assert_eq!(sandbox.trace().locations("metrics for VE0").len(), usize::from(is_whole));
    }
}

#[test]
fn each_rank_has_its_kernels_and_each_gpu_is_read_once() {
    for (visible, read) in [
        (["0,1"; 2], &["GPU0", "GPU1"][..]),
        (["0", "1"], &["GPU0", "GPU1"]),
        (["1"; 2], &["GPU1"]),
    ] {
        let sandbox = Sandbox::new();
        let all = [0, 1].map(|number| {
            let command =
                format!("--cuda -- sh -c 'cuda_program {} >&2; echo; read line; :'", 3 + number);
            let job = with_cuda(rank(&sandbox, number, 2, &command), 13);
            let mut running = job.env("CUDA_VISIBLE_DEVICES", visible[number as usize]).start();
            running.read_line();
            running
        });
        // The first owner ends last.
        all.into_iter().rev().for_each(|running| _ = running.finish().expect(0, ""));
        let trace = sandbox.trace();
        let streams = trace.locations("GPU").into_iter().filter(|l| l.name.contains("stream"));
        assert_eq!(Vec::from_iter(streams.clone().map(|stream| stream.spans.len())), [3, 4]);
        for (rank, stream) in streams.enumerate() {
            let property = |name| stream.own_properties[&format!("VESPER::{name}")].as_str();
            assert_eq!([property("KIND"), property("RANK")], ["stream", &rank.to_string()]);
            assert!(stream.name.starts_with(&format!("{} ", property("DEVICE"))));
        }
        let metrics =
            trace.locations("sensors for ").into_iter().map(|l| &l.name["sensors for ".len()..]);
        let mut metrics = Vec::from_iter(metrics);
        metrics.sort();
        assert_eq!(metrics, read);
        assert_eq!(trace.property("CUDA_COUNTERS_GPU1"), "gpm");
        assert_eq!(report(&sandbox, "t --rank 1")["kernels"][0]["launches"], 4);
    }
}

#[test]
fn all_cpus_show_only_the_job_and_count_each_sample_once() {
    skip_unless!(is_root(), "root");
    let sandbox = with_worker();
    sandbox.install(&sandbox.path("worker"), "stranger");
    let _stranger = sandbox.shell("exec ./stranger 100000").start();
    let mut all = [0, 1].map(|number| {
        let command = format!(
            "-A -- sh -c 'echo; read line; ./worker {}; echo; read line; :'",
            300 + 600 * number
        );
        let mut running =
            rank(&sandbox, number, 2, &command).env("SLURM_JOB_ID", "4000000001").start();
        running.read_line();
        running
    });
    for running in &mut all {
        running.write_line("");
        running.read_line();
    }
    all.into_iter().rev().for_each(|running| _ = running.finish().expect(0, ""));
    let trace = sandbox.trace();
    assert_eq!(ranks(&trace, "worker"), [0, 1]);
    assert_eq!(trace.locations("samples for cpu 0").len(), 1);
    assert_spun(trace.samples_in("worker", "compute") as f64, 1200.0, 300.0, 997.0);
    assert!(trace.leaves("stranger").is_empty());
    let imbalance = &report(&sandbox, "t")["imbalance"][0];
    assert_eq!(imbalance["slowest"], "rank 1");
    assert_near(
        report(&sandbox, "t --rank 0")["profiles"][0]["samples"].as_f64().unwrap(),
        300.0,
        150.0,
    );
}

#[test]
fn a_user_who_may_not_record_whole_cpus_still_gets_the_ranks_samples() {
    skip_unless!(crate::support::paranoid_level() > 0, "perf_event_paranoid above 0");
    let sandbox = with_worker();
    sandbox
        .shell_as_user("$VESPER job -A -o t ./worker 100")
        .run()
        .expect(0, "only its own threads");
    assert!(super::hits(&sandbox.trace(), 0, "compute").len() > 50);
}
