//! `vesper job` and `vesper merge`.

mod launchers;
mod launches;
mod merge;
mod merged;
mod nodes;
mod ranks;
mod slurm;

use std::fs;
use std::path::PathBuf;

pub use self::slurm::cluster;
use crate::support::{Sandbox, Trace, Vesper, build, wait_until};

/// `vesper job -o t`, as Open MPI would start one of `size` ranks.
fn rank(sandbox: &Sandbox, rank: u32, size: u32, words: &str) -> Vesper {
    let job = sandbox.vesper(&format!("job -o t {words}"));
    job.env("OMPI_COMM_WORLD_RANK", rank.to_string()).env("OMPI_COMM_WORLD_SIZE", size.to_string())
}

/// Puts `./worker MILLISECONDS` into the sandbox.
fn with_worker() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.install(&build::program("tests/programs/worker.c", ""), "worker");
    sandbox
}

/// The rank and the host of each thread whose name starts with `prefix`, in the trace's order.
fn places(trace: &Trace, prefix: &str) -> Vec<(u32, String)> {
    let threads = trace.locations(prefix).into_iter();
    threads.map(|l| (l.properties["VESPER::RANK"].parse().unwrap(), l.host.clone())).collect()
}

fn ranks(trace: &Trace, prefix: &str) -> Vec<u32> {
    places(trace, prefix).into_iter().map(|place| place.0).collect()
}

/// The times of a rank's samples in a function.
fn hits(trace: &Trace, rank: u32, function: &str) -> Vec<u64> {
    let is_its =
        |l: &&crate::support::Location| l.properties.get("VESPER::RANK") == Some(&rank.to_string());
    let samples = trace.locations.iter().filter(is_its).flat_map(|location| &location.samples);
    let hits = samples.filter(|sample| trace.contexts[sample.context].name == function);
    hits.map(|sample| sample.time).collect()
}

fn names_in(path: PathBuf) -> Vec<String> {
    let entries = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = entries.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

/// Waits until a part of the job in `t` is being recorded.
fn wait_for_part(sandbox: &Sandbox, part: &str) {
    let spool = sandbox.path(&format!("t/vesper.parts/{part}/vesper.spool"));
    wait_until(|| fs::metadata(&spool).is_ok_and(|spool| spool.len() > 100));
}
