//! Finds the ranks and the threads that share out one piece of work.

use std::collections::{BTreeMap, BTreeSet};

use super::intervals::{Interval, hull};
use super::model::Level;
use super::runtimes::Runtime;
use super::thread::{Slice, Thread};

/// A thread has a part in a function if it has this share of the greatest thread's time there.
pub const PART: f64 = 0.05;

pub struct Team<'a> {
    pub level: Level,
    /// At least two, which all live at one time. A rank is represented by one of its threads.
    pub members: Vec<&'a Thread>,
    /// The other threads of the process, such as helpers and the idle parent of a pool.
    pub outsiders: Vec<&'a Thread>,
}

impl Team<'_> {
    pub fn life(&self) -> Interval {
        hull(self.members.iter().map(|member| member.life))
    }

    /// As in POP's hybrid model, a rank's time in OpenMP and CUDA is useful, and a thread's is not.
    pub fn useful(&self, member: &Thread) -> f64 {
        match self.level {
            Level::Ranks => {
                member.running() - member.time_in(Runtime::Mpi) - member.time_in(Runtime::Nccl)
            }
            _ => member.time_in(Runtime::Compute),
        }
    }

    pub fn useful_in(&self, slice: &Slice) -> f32 {
        if self.level == Level::Ranks { slice.outside_mpi } else { slice.compute }
    }
}

pub fn find(threads: &[Thread]) -> Vec<Team<'_>> {
    let (mut ranks, mut processes) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for thread in threads.iter().filter(|thread| !thread.is_idle_worker) {
        processes.entry((&thread.process, thread.is_on_ve)).or_default().push(thread);
        if let Some(rank) = thread.rank {
            ranks.entry((thread.launch, rank)).or_default().push(thread);
        }
    }
    let mut teams = Vec::new();
    let ranks: Vec<_> = ranks.into_values().filter_map(representative).collect();
    for launch in ranks.chunk_by(|a, b| a.launch == b.launch) {
        for is_on_ve in [false, true] {
            let members = launch.iter().copied().filter(|it| it.is_on_ve == is_on_ve).collect();
            teams.push(Team { level: Level::Ranks, members, outsiders: Vec::new() });
        }
    }
    let busiest = |threads: &[&Thread]| threads.iter().map(|t| t.running()).fold(0.0, f64::max);
    let of_all = processes.values().map(|threads| busiest(threads)).fold(0.0, f64::max);
    let working = processes.into_values().filter(|threads| busiest(threads) >= 0.2 * of_all);
    teams.extend(working.map(team_of_process));
    teams.retain(|team| {
        let (starts, ends) =
            (team.members.iter().map(|m| m.life.0), team.members.iter().map(|m| m.life.1));
        team.members.len() > 1 && starts.max() < ends.min()
    });
    teams
}

/// The process and the name of each thread that is not in its process's team.
///
/// In a run that uses devices, the CPU threads of a process without a team are all outsiders. They
/// take turns to feed a device, as PyTorch's threads for the forward and the backward pass do.
pub fn outsiders<'a>(
    teams: &[Team<'a>],
    threads: &'a [Thread],
    uses_gpus: bool,
) -> BTreeSet<(&'a str, &'a str)> {
    let identity = |thread: &'a Thread| (thread.process.as_str(), thread.name.as_str());
    let mut outsiders: BTreeSet<_> =
        teams.iter().flat_map(|team| team.outsiders.iter().copied()).map(identity).collect();
    outsiders.extend(threads.iter().filter(|thread| thread.is_idle_worker).map(identity));
    if uses_gpus || threads.iter().any(|thread| thread.is_on_ve) {
        let of_threads = teams.iter().filter(|team| team.level == Level::Threads);
        let members: BTreeSet<_> =
            of_threads.flat_map(|team| team.members.iter().copied()).map(identity).collect();
        let on_cpus = threads.iter().filter(|thread| !thread.is_on_ve).map(identity);
        outsiders.extend(on_cpus.filter(|thread| !members.contains(thread)));
    }
    outsiders
}

/// The thread that calls MPI, unless it is mostly idle. On a VE that is the first.
fn representative(mut threads: Vec<&Thread>) -> Option<&Thread> {
    if threads.iter().any(|thread| thread.is_on_ve) {
        threads.retain(|thread| thread.is_on_ve);
    }
    let busiest = threads.iter().copied().max_by(|a, b| a.running().total_cmp(&b.running()))?;
    let caller = threads.into_iter().find(|thread| {
        (thread.is_main || thread.is_on_ve)
            && thread.time_in(Runtime::Mpi) > 0.0
            && thread.running() >= 0.5 * busiest.running()
    });
    caller.or(Some(busiest))
}

/// The threads that run the function that is shared out most, and those that spin in OpenMP beside
/// them.
fn team_of_process(threads: Vec<&Thread>) -> Team<'_> {
    let mut functions = BTreeMap::<u32, (f64, f64)>::new();
    for (&region, spent) in threads.iter().flat_map(|thread| &thread.functions) {
        let (sum, max) = functions.entry(region).or_default();
        (*sum, *max) = (*sum + spent.ns, max.max(spent.ns));
    }
    let shared = functions.into_iter().map(|(region, (sum, max))| (sum - max, region, max));
    let shared = shared.max_by(|a, b| a.0.total_cmp(&b.0));
    let busiest = threads.iter().map(|thread| thread.running()).fold(0.0, f64::max);
    let has_part = |thread: &Thread| {
        shared.is_some_and(|(by_others, region, max)| {
            let ns = thread.functions.get(&region).map_or(0.0, |spent| spent.ns);
            by_others >= 0.02 * busiest && ns >= PART * max
        })
    };
    // Beside a pool of other threads, those that spin belong to a library's own OpenMP.
    let sharing = || threads.iter().filter(|thread| has_part(thread));
    let is_other_pool = sharing().count() > 1
        && sharing().all(|thread| !thread.is_main && thread.time_in(Runtime::OpenMp) == 0.0);
    let (members, outsiders) = threads.iter().partition(|thread| {
        let spins = !is_other_pool && thread.time_in(Runtime::OpenMp) >= PART * busiest;
        thread.running() >= PART * busiest && (has_part(thread) || spins)
    });
    Team { level: Level::Threads, members, outsiders }
}
