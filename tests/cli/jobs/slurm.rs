//! Jobs under a real Slurm of two nodes, which `tests/cluster.sh` starts.

use std::fs;
use std::path::absolute;

use super::{hits, names_in, places, ranks, with_worker};
use crate::processes::report;
use crate::support::build::{self, VeFile};
use crate::support::card::Card;
use crate::support::daemon::{State, Thread};
use crate::support::{Sandbox, Trace, Vesper, assert_near, is_root, wait_until};

const SECOND: u64 = 1_000_000_000;

/// A script on the cluster's login node. `$EXAMPLES` holds the example scripts.
pub fn cluster(sandbox: &Sandbox, script: &str) -> Vesper {
    std::os::unix::fs::symlink(Sandbox::binary(), sandbox.path("vesper")).unwrap();
    let path = format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", sandbox.path("").display());
    let shell =
        sandbox.command(absolute("tests/cluster.sh").unwrap()).words("bash -ec").arg(script);
    shell.env("PATH", path).env("EXAMPLES", absolute("packaging/jobs").unwrap())
}

fn with_mpi_program() -> Sandbox {
    let sandbox = Sandbox::new();
    let flags = ["compile", "link"]
        .map(|step| sandbox.shell(&format!("mpicc --showme:{step}")).succeed().stdout);
    sandbox.install(&build::program("tests/programs/uneven.c", &flags.join(" ")), "uneven");
    sandbox
}

/// Checks the trace of four ranks of `uneven`, which have printed `output`.
fn assert_uneven(sandbox: &Sandbox, path: &str, output: &str, hosts: [&str; 4]) {
    let trace = Trace::read(&sandbox.path(path));
    trace.assert_whole();
    let mut found = places(&trace, "uneven");
    found.dedup();
    let mut expected: Vec<_> = (0..).zip(hosts.map(String::from)).collect();
    expected.sort_by(|a, b| a.1.cmp(&b.1));
    assert_eq!(found, expected);
    let imbalance = &report(sandbox, path)["imbalance"][0];
    assert_eq!((&imbalance["members"], &imbalance["slowest"]), (&4.into(), &"rank 3".into()));
    assert_near(imbalance["imbalance"].as_f64().unwrap(), 4.0 / 2.5 - 1.0, 0.15);

    // The nodes' clocks are hours apart, yet no rank leaves the barrier before all have come.
    let error: u64 = trace.property("CLOCK_ERROR_NS").parse().unwrap();
    assert_eq!(report(sandbox, path)["trace"]["clock_error_ns"], error);
    assert!((1..SECOND / 1000).contains(&error) && trace.length < 600 * SECOND);
    let [before, after] = ["before_barrier", "after_barrier"]
        .map(|name| Vec::from_iter((0..4).map(|rank| hits(&trace, rank, name))));
    assert!(
        before.concat().iter().max().unwrap() <= &(after.concat().iter().min().unwrap() + error)
    );
    // And each rank's samples lie between the real times that it has read itself.
    let lines = output.lines().filter_map(|line| line.split(' ').map(|n| n.parse().ok()).collect());
    let lines: Vec<Vec<u64>> = lines.collect();
    assert_eq!(lines.len(), 4, "{output}");
    for line in lines {
        let samples = &before[line[0] as usize];
        assert_near(samples.len() as f64 / (line[0] + 1) as f64, 300.0, 75.0);
        let real = |time: &u64| trace.date + (time - trace.start);
        assert!(
            samples.iter().all(|time| (line[1] - error..=line[2] + error).contains(&real(time)))
        );
    }
}

#[test]
fn srun_gives_one_trace_that_shows_the_imbalance() {
    skip_unless!(is_root(), "root");
    let sandbox = with_mpi_program();
    let script = "srun --mpi=pmix -N2 --ntasks-per-node=2 -m cyclic vesper job -g -o t -- ./uneven";
    let output = cluster(&sandbox, script).run().expect(0, "4 ranks on 2 nodes").stdout;
    assert_uneven(&sandbox, "t", &output, ["n1", "n2", "n1", "n2"]);
    assert_eq!(names_in(sandbox.path("t")), ["traces", "traces.def", "traces.otf2"]);
}

#[test]
fn so_does_mpirun_in_sbatch() {
    skip_unless!(is_root(), "root");
    let sandbox = with_mpi_program();
    let script = "sbatch -N2 --ntasks-per-node=2 -o out --wrap \
                  'mpirun --bind-to none vesper job -g -o t -- ./uneven; touch over' >&2
                  await test -e over; cat out";
    let output = cluster(&sandbox, script).succeed().stdout;
    assert_uneven(&sandbox, "t", &output, ["n1", "n1", "n2", "n2"]);
}

#[test]
fn the_example_script_runs_and_neither_a_step_nor_a_requeue_overwrites() {
    skip_unless!(is_root(), "root");
    let sandbox = with_worker();
    let script = "sbatch $EXAMPLES/slurm.sh ./worker 20
        await grep -qs 'nothing to do' slurm-1.out
        salloc -N2 -n2 bash -c 'srun vesper job -o t ./worker 20; srun vesper job -o t true
            SLURM_RESTART_COUNT=1 srun vesper job -o t sleep 0'";
    cluster(&sandbox, script)
        .run()
        .expect(0, "t holds another run, so this one goes to t/job-2-step-1");
    for (path, program, count) in [
        ("trace-1", "worker", 4),
        ("t", "worker", 2),
        ("t/job-2-step-1-2-tasks", "true", 2),
        ("t/job-2-restart-1-step-2-2-tasks", "sleep", 2),
    ] {
        assert_eq!(ranks(&Trace::read(&sandbox.path(path)), program), Vec::from_iter(0..count));
    }
}

#[test]
fn scancel_of_the_job_or_of_its_step_costs_less_than_the_last_second() {
    skip_unless!(is_root(), "root");
    for target in ["1", "1.0"] {
        let sandbox = with_worker();
        // Each rank has computed for a while, and goes on until it is ended.
        let script = format!(
            "echo './worker 1200; touch ready.$SLURM_PROCID; exec ./worker 100000' >rank
            sbatch -N2 -n2 --wrap 'srun vesper job -o t sh rank'
            await test -e ready.0 -a -e ready.1
            date +%s%N >cancelled; scancel {target}
            is_over() {{ [ -z \"$(squeue -h)\" ]; }}; await is_over
            vesper merge t"
        );
        cluster(&sandbox, &script).run().expect(0, "2 ranks on 2 nodes");
        let cancelled: u64 =
            fs::read_to_string(sandbox.path("cancelled")).unwrap().trim().parse().unwrap();
        let trace = sandbox.trace();
        for rank in 0..2 {
            let last = hits(&trace, rank, "compute").into_iter().max().unwrap();
            assert!(trace.date + (last - trace.start) + SECOND > cancelled, "scancel {target}");
        }
    }
}

#[test]
fn a_rank_that_crashes_is_seen_to_and_costs_no_data() {
    skip_unless!(is_root(), "root");
    let sandbox = with_worker();
    let rank = "./worker 200; touch ready.$SLURM_PROCID; [ $SLURM_PROCID = 2 ] || exec sleep 1000
                await test -e ready.0 -a -e ready.1 -a -e ready.3; sleep 1; kill -SEGV $$";
    let script = "srun -N2 -n4 --kill-on-bad-exit vesper job -o t bash -c \"$RANK_SCRIPT\" || vesper merge t";
    cluster(&sandbox, script)
        .env("RANK_SCRIPT", rank)
        .run()
        .expect(0, "task 2: Exited with exit code 139");
    let trace = sandbox.trace();
    assert!((0..4).all(|rank| hits(&trace, rank, "compute").len() > 150));
}

#[test]
fn per_node_finds_the_jobs_programs_on_the_cards_and_reads_their_ranks() {
    skip_unless!(is_root(), "root");
    let (sandbox, program) = (with_worker(), VeFile::new(false));
    let nodes = [(); 2].map(|()| Sandbox::new());
    let cards = nodes.each_ref().map(|node| Card::new(node, 0, 0, 1));
    sandbox.install(&build::program("tests/stand-ins/ve_exec.c", ""), "ve_exec");
    let (address, offset) = program.code();
    // It stands in for NEC's mpirun: two ranks on each node, and a program of another job.
    let launch = format!(
        "start() {{ {{ echo map {address} {offset} {}; echo thread; await test -e enough; }} |
            MPIRANK=$1 ./ve_exec -- ./solver | sed -un 2p >tid.$2; }}
        SLURM_JOB_ID=99 start 0 other.$SLURM_NODEID &
        for rank in $((2 * SLURM_NODEID)) $((2 * SLURM_NODEID + 1)); do start $rank $rank & done
        MPIRANK=$((2 * SLURM_NODEID)) ./worker 600; wait",
        program.path.display()
    );
    fs::write(sandbox.path("launch"), launch).unwrap();
    // Each node has its own cards at one path.
    let prolog = format!(
        "#!/bin/sh\n[ $SLURMD_NODENAME = n1 ] && root={} || root={}\necho export VESPER_NEC_ROOT=$root",
        nodes[0].path("nec").display(),
        nodes[1].path("nec").display()
    );
    fs::write(sandbox.path("prolog"), prolog).unwrap();
    let script = "chmod +x prolog; export SLURM_TASK_PROLOG=$PWD/prolog
        sbatch $EXAMPLES/slurm-per-node.sh srun --overlap bash launch
        await grep -qs 'nothing to do' slurm-1.out; cat slurm-1.out >&2";
    let running = cluster(&sandbox, script).start();
    let adopt = |node: usize, name: String| {
        let tid =
            || fs::read_to_string(sandbox.path(&format!("tid.{name}"))).ok()?.trim().parse().ok();
        wait_until(|| tid().is_some());
        cards[node].adopt(tid().unwrap(), Thread::new(State::Running, &[program.address("hot")]));
        tid().unwrap()
    };
    let others = [0, 1].map(|node| adopt(node, format!("other.{node}")));
    for rank in 0..4 {
        cards[rank / 2].wait_for_readouts(adopt(rank / 2, rank.to_string()), 20);
    }
    fs::write(sandbox.path("enough"), "").unwrap();
    running.finish().expect(0, "on 2 nodes");

    assert!(cards.iter().zip(others).all(|(card, tid)| card.with(tid, |t| t.counter_reads == 0)));
    let trace = Trace::read(&sandbox.path("trace-1"));
    assert_eq!(places(&trace, "worker"), [(0, "n1".into()), (2, "n2".into())]);
    assert!(hits(&trace, 2, "compute").len() > 200);
    // The ranks of both nodes are of one launch.
    assert_eq!(report(&sandbox, "trace-1 --device ve")["imbalance"][0]["members"], 4);
    for rank in 0..4 {
        let report = report(&sandbox, &format!("trace-1 --rank {rank} --device ve"));
        assert_eq!(report["profiles"][0]["functions"][0]["name"], "hot");
        assert_eq!(report["trace"]["hosts"][0], ["n1", "n2"][rank / 2]);
    }
}
