//! `oversubscribed`: busy threads wait for a CPU, because there are too few.

use std::collections::BTreeMap;

use super::run::{Run, finding, greatest, percent};
use crate::analysis::intervals::hull;
use crate::analysis::model::Finding;
use crate::analysis::thread::Thread;
use crate::message::counted;

/// The part of their time that the threads must wait. The recorder itself takes less.
const LEAST_SHARE: f64 = 0.2;
/// On a host with no free CPU, the recorder's start can keep each thread waiting this long.
const RECORDER_START_NS: f64 = 4e8;

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let mut groups = BTreeMap::<(u32, &str), Vec<&Thread>>::new();
    for thread in run.threads_that_want_a_cpu() {
        let allowed = thread.usage.as_ref().map_or("", |usage| &usage.allowed_cpus);
        groups.entry((thread.host, allowed)).or_default().push(thread);
    }
    let waited = |threads: &[&Thread]| threads.iter().filter_map(|t| t.runnable).sum::<f64>();
    let costs = groups.iter().map(|group| (group, waited(group.1) / group.1.len() as f64));
    let ((&(host, allowed), threads), cost) = greatest(costs).filter(|g| run.matters(g.1))?;
    let wanted: f64 = threads.iter().map(|thread| thread.wanted_cpu()).sum();
    let (share, cpus) = (waited(threads) / wanted, threads[0].allowed_cpus().len());
    let who = counted(threads.len() as u64, "busy thread");
    let list = format!("{} {allowed}", if cpus == 1 { "CPU" } else { "CPUs" });
    let list = run.selection.on_host_node(host, &list);
    let life = hull(threads.iter().map(|thread| thread.life));
    // The threads of the program would wait this much if they had the CPUs to themselves.
    let all = run.threads.iter().filter(|thread| thread.host == host).map(Thread::wanted_cpu);
    let count = (all.sum::<f64>() / run.recorded(life)).max(threads.len() as f64);
    let is_own = share <= 1.0 - cpus as f64 / count + LEAST_SHARE;
    let (text, remedy) = if threads.len() > cpus && is_own {
        (
            format!("{who} share {list}, and wait for a CPU for {} of their time.", percent(share)),
            "Start fewer threads (OMP_NUM_THREADS, OPENBLAS_NUM_THREADS), or ask for more CPUs \
             (srun's --cpus-per-task).",
        )
    } else if cost < RECORDER_START_NS {
        return None;
    } else {
        let share = percent(share);
        (
            format!("Waiting for a CPU takes {share} of the time of {who} on {list}."),
            "Other programs, or the recorder, may be using those CPUs: `top` shows that. If one \
             is idle, bind the threads (OMP_PROC_BIND, mpirun's --bind-to).",
        )
    };
    let evidence = run.place_in(threads[0], None).during(life);
    (share >= LEAST_SHARE).then(|| finding("oversubscribed", cost, text, remedy, evidence))
}
