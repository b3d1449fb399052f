//! Says what made a run slow, what that cost, and what to try.
//!
//! A false alarm is a fault, so a rule gives nothing where the trace cannot decide.
//! `docs/findings.md` has the rules and their thresholds.

mod deadlock;
mod gil;
mod gpu_starved;
mod gpu_sync;
mod idle_sms;
mod imbalance;
mod io;
mod late_partner;
mod launch_bound;
mod locks;
mod loss;
mod memory_growth;
mod oversubscribed;
mod pageable_copies;
mod parallel_region;
mod run;
mod serial;
mod shared_core;
mod shared_gpu;
mod slow_node;
mod system_time;
mod throttled;
mod undecided;
mod vector_engine;

use std::cmp::Reverse;

use anyhow::Result;
pub use run::Run;
pub use undecided::all as undecided;

use super::model::Finding;

/// The dearest first.
pub fn all(run: &Run<'_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::from_iter(
        throttled::find(run)
            .or_else(|| shared_core::find(run))
            .or_else(|| oversubscribed::find(run)),
    );
    // Threads that lack a CPU wait for each other, whatever the program does.
    let has_cpus = findings.is_empty();
    let losses = if has_cpus { loss::of_teams(run, run.teams) } else { Vec::new() };
    let from_waits = |find: fn(&Run<'_>) -> Option<Finding>| has_cpus.then(|| find(run)).flatten();
    let serial = serial::find(run, &losses);
    // Serial work makes the others wait too.
    let unless_serial = |find| from_waits(find).filter(|_| serial.is_none());
    let uneven =
        slow_node::of_ranks(run, &losses).or_else(|| imbalance::between_ranks(run, &losses));
    let [late_sender, late_receiver] = [late_partner::late_sender, late_partner::late_receiver]
        .map(|find| from_waits(find).map(|late| late_partner::beside(late, uneven.as_ref())));
    let others = [
        uneven.or_else(|| unless_serial(late_partner::at_collectives)),
        imbalance::between_threads(run, &losses)
            .or_else(|| unless_serial(parallel_region::imbalance)),
        from_waits(imbalance::between_processes),
        slow_node::of_gpus(run).or_else(|| imbalance::between_gpus(run)),
        serial,
        late_sender,
        late_receiver,
        deadlock::find(run),
        shared_gpu::find(run),
        gpu_starved::find(run),
        launch_bound::find(run),
        gpu_sync::find(run),
        pageable_copies::find(run),
        idle_sms::find(run)?,
        vector_engine::scalar(run),
        vector_engine::short_vectors(run),
        gil::find(run),
        locks::find(run).or_else(|| from_waits(parallel_region::locks)),
        io::find(run),
        system_time::find(run),
        memory_growth::find(run),
    ];
    findings.extend(others.into_iter().flatten());
    findings.sort_by_key(|finding| Reverse(finding.cost_ns));
    Ok(findings)
}
