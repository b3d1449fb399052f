//! Whose each process is: its rank, its user and its batch job.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::cuda::with_cuda;
use crate::support::{Running, Sandbox, Vesper, assert_spun, build, is_root};

/// `VESPER::NAME` of the group of each thread whose name starts with `prefix`.
fn properties(sandbox: &Sandbox, prefix: &str, name: &str) -> Vec<Option<String>> {
    let trace = sandbox.trace();
    let threads = trace.locations(prefix).into_iter();
    threads.map(|thread| thread.properties.get(&format!("VESPER::{name}")).cloned()).collect()
}

fn numbers(ranks: &[u32]) -> Vec<Option<String>> {
    ranks.iter().map(|rank| Some(rank.to_string())).collect()
}

pub fn report(sandbox: &Sandbox, words: &str) -> Value {
    serde_json::from_str(&sandbox.vesper(&format!("report --json {words}")).succeed().stdout)
        .unwrap()
}

/// Like torchrun: two workers, of which the second works three times as long, each with a loader
/// that has cleared its environment.
pub fn workers(sandbox: &Sandbox, variable: &str) -> String {
    let program = build::program("tests/programs/worker.c", "");
    let [worker, loader] = ["worker", "loader"].map(|name| sandbox.install(&program, name));
    let start = |rank, ms| format!("{variable}={rank} {worker:?} {ms} {loader:?}");
    format!("sh -c '{}; {}'", start(0, 300), start(1, 900))
}

#[test]
fn workers_are_ranks_with_their_loaders_under_them() {
    let sandbox = Sandbox::new();
    let record = sandbox.vesper(&format!("-o t -- {}", workers(&sandbox, "RANK")));
    // The launcher is itself a task of Slurm's, which must not make it part of rank 0.
    record.env("SLURM_PROCID", "0").env("SLURM_STEP_ID", "0").succeed();
    assert_eq!(properties(&sandbox, "worker", "RANK"), numbers(&[0, 1]));
    assert_eq!(properties(&sandbox, "loader", "RANK"), numbers(&[0, 1]));
    assert_eq!(properties(&sandbox, "sh", "RANK"), [None]);
    let trace = sandbox.trace();
    let mut loaders = trace.nodes.iter().filter(|node| node.name.starts_with("loader"));
    assert!(loaders.all(|node| node.parent.as_ref().unwrap().starts_with("worker")));
    let imbalance = &report(&sandbox, "t")["imbalance"][0];
    assert_eq!((&imbalance["members"], &imbalance["slowest"]), (&2.into(), &"rank 1".into()));
}

#[test]
fn rank_env_names_the_variable() {
    let sandbox = Sandbox::new();
    let command = workers(&sandbox, "SHARD");
    sandbox.vesper(&format!("-o t --rank-env SHARD -- {command}")).env("RANK", "7").succeed();
    assert_eq!(properties(&sandbox, "worker", "RANK"), numbers(&[0, 1]));
}

#[test]
fn a_table_names_the_rank_and_the_process_where_a_location_is_a_cpus() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    sandbox.vesper(&format!("-A -o t --rank-env PART -- {}", workers(&sandbox, "PART"))).succeed();
    for table in ["samples", "spans"] {
        let export = format!("export t -f csv --table {table} --rank 1 -o -");
        let text = sandbox.vesper(&export).succeed().stdout;
        let rows: Vec<_> = text.lines().skip(1).map(|row| Vec::from_iter(row.split(','))).collect();
        assert!(
            !rows.is_empty() && rows.iter().all(|row| row[1] == "1" && !row[2].is_empty()),
            "{text}"
        );
    }
}

#[test]
fn a_process_has_its_user_its_cgroup_and_its_job() {
    let sandbox = Sandbox::new();
    let script = format!("$VESPER -o t -- {}", workers(&sandbox, "SLURM_JOB_ID"));
    let user = sandbox.shell_as_user(&format!("{script}; id -un")).succeed().stdout;
    assert_eq!(user == "nobody\n", is_root());
    assert_eq!(properties(&sandbox, "loader", "USER"), vec![Some(user.trim().into()); 2]);
    assert_eq!(properties(&sandbox, "loader", "JOB"), numbers(&[0, 1]));
    let cgroup = properties(&sandbox, "worker", "CGROUP").remove(0).unwrap();
    assert!(
        std::fs::read_to_string("/proc/self/cgroup").unwrap().contains(&format!(":{cgroup}\n"))
    );
}

/// Two jobs that wait for a line: 7001 is root's and works for 0.3 s, 7002 is nobody's and for 0.9 s.
fn two_jobs(sandbox: &Sandbox) -> [Running; 2] {
    sandbox.install(&build::program("tests/programs/worker.c", ""), "worker");
    let script = |ms| format!("echo; read line; ./worker {ms}; echo; read line; exit 0");
    let shells = [(sandbox.shell(&script(300)), 7001), (sandbox.shell_as_user(&script(900)), 7002)];
    shells.map(|(shell, id)| {
        // Tests that run at the same time must not share a job.
        let mut job = shell.env("SLURM_JOB_ID", format!("{id}{}", job_suffix(sandbox))).start();
        job.read_line();
        job
    })
}

fn job_suffix(sandbox: &Sandbox) -> String {
    sandbox.path("").file_name().unwrap().to_str().unwrap().into()
}

fn record_jobs(sandbox: &Sandbox, jobs: &mut [Running], recorder: Vesper) {
    let recorder = recorder.start();
    sandbox.wait_for_spool();
    for job in jobs {
        job.write_line("");
        job.read_line();
    }
    recorder.signal(Signal::SIGINT);
    recorder.finish().expect(0, "");
}

#[test]
fn report_tells_a_nodes_use_by_user_and_by_job() {
    skip_unless!(is_root(), "root");
    let sandbox = Sandbox::new();
    let mut jobs = two_jobs(&sandbox);
    let recorder = with_cuda(sandbox.vesper("-a --cuda -o t"), 13);
    let recorder = recorder.env("STAND_IN_GPU_PROCESS", jobs[1].pid().to_string());
    record_jobs(&sandbox, &mut jobs, recorder);
    let by_job = report(&sandbox, "t --by job");
    for (id, user, seconds, gpus) in
        [(7001, "root", 0.3, &[][..]), (7002, "nobody", 0.9, &["GPU1"])]
    {
        let name = format!("{id}{}", job_suffix(&sandbox));
        let row =
            by_job["owners"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
        assert_eq!(
            (&row["users"], &row["processes"], &row["devices"]),
            (&json!([user]), &json!(2), &json!(gpus))
        );
        assert_spun(row["cpu_ns"].as_f64().unwrap() / 1e9, seconds, seconds / 3.0, 1.0);
    }
    let text =
        sandbox.vesper(&format!("report t --by user --process {}", jobs[1].pid())).succeed().stdout;
    assert!(text.contains("nobody  GPU1") && !text.contains(" root"), "{text}");
    let old = std::path::absolute("tests/fixtures/trace-1-gpu").unwrap();
    sandbox.vesper("report --by user").arg(old).run().expect(125, "does not say whose");
}

#[test]
fn job_limits_a_recording_to_that_jobs_processes() {
    skip_unless!(is_root(), "root");
    for options in ["", "-A", "as its user"] {
        let sandbox = Sandbox::new();
        let mut jobs = two_jobs(&sandbox);
        let words = format!("--job 7002{} -o t", job_suffix(&sandbox));
        let recorder = match options {
            "as its user" => sandbox.shell_as_user(&format!("exec $VESPER {words}")),
            _ => sandbox.vesper(&format!("{words} {options}")),
        };
        record_jobs(&sandbox, &mut jobs, recorder);
        let trace = sandbox.trace();
        assert_spun(trace.samples_in("worker", "compute") as f64, 900.0, 200.0, 997.0);
        assert_eq!(trace.locations("samples for cpu").is_empty(), options != "-A");
        let owners = &report(&sandbox, "t --by user")["owners"];
        assert_eq!((&owners[0]["name"], &owners[1]), (&json!("nobody"), &Value::Null), "{options}");
    }
    Sandbox::new().vesper("--job none --duration 0.1").run().expect(0, "no process of job none");
}
