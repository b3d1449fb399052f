//! Tells apart the ranks of different launches, such as two `mpirun`s of one script.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::archive::Archive;
use super::definitions::Properties;
use super::processes::Processes;
use crate::schema::ProcessProperty;

/// The number of a launch, if the trace has several, and a rank in it.
pub type LaunchRank = (Option<u32>, u32);

/// What follows the name of a rank, or of several, to say which launch is meant.
pub fn of_launch(launch: Option<u32>) -> String {
    launch.map_or(String::new(), |number| format!(" of launch {number}"))
}

/// Gives the processes their launches, and returns the launch of each location group.
///
/// A rank that was seen only on a VE card has a group, but is not among the processes.
pub(super) fn assign(trace: &Archive, processes: &mut Processes) -> Vec<Option<u32>> {
    let of_processes =
        processes.all.iter().map(|it| Some(Ranked::new(it.rank?, it.properties(trace))));
    let of_groups = trace.groups.iter().map(|group| {
        let rank = group.properties.get(ProcessProperty::Rank.name())?.parse().ok()?;
        Some(Ranked::new(rank, Some(&group.properties)))
    });
    let all: Vec<_> = of_processes.chain(of_groups).collect();
    let ranked: Vec<_> = all.iter().flatten().copied().collect();
    let mut numbers = number(&ranked).into_iter().flatten();
    let mut launches = all.iter().map(|ranked| ranked.and_then(|_| numbers.next()));
    processes.all.iter_mut().for_each(|process| process.launch = launches.next().flatten());
    launches.collect()
}

/// What the trace says of a process that has a rank.
#[derive(Clone, Copy)]
struct Ranked<'t> {
    rank: u32,
    job: Option<&'t str>,
    /// The value of `VESPER::LAUNCH`, which older traces lack.
    origin: Option<&'t str>,
}

impl<'t> Ranked<'t> {
    fn new(rank: u32, properties: Option<&'t Properties>) -> Self {
        let [job, origin] = [ProcessProperty::Job, ProcessProperty::Launch]
            .map(|name| Some(properties?.get(name.name())?.as_str()));
        Self { rank, job, origin }
    }
}

/// The launch of each process, counted from 1. It is `None` if there is only one launch.
///
/// Ranks of different origins, such as the daemons of two nodes, are of one launch if they are in
/// one job and no number occurs twice.
fn number(processes: &[Ranked<'_>]) -> Option<Vec<u32>> {
    let mut origins = IndexMap::<_, (Option<&str>, BTreeSet<u32>)>::new();
    for process in processes {
        let (job, ranks) = origins.entry(process.origin.or(process.job)).or_default();
        *job = job.or(process.job);
        ranks.insert(process.rank);
    }
    // By job and rank: the first of the job's launches that can take that rank.
    let (mut first_free, mut launches) = (FxHashMap::default(), IndexSet::new());
    let numbers = origins.values().map(|(job, ranks)| {
        let free = ranks.iter().filter_map(|&rank| first_free.get(&(job, rank)).copied());
        let within_job: u32 = free.max().unwrap_or(0);
        first_free.extend(ranks.iter().map(|&rank| ((job, rank), within_job + 1)));
        launches.insert_full((job, within_job)).0 as u32 + 1
    });
    let by_origin = FxHashMap::from_iter(origins.keys().zip(numbers));
    let of = |process: &Ranked<'_>| by_origin[&process.origin.or(process.job)];
    (launches.len() > 1).then(|| processes.iter().map(of).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a job, an origin and a rank, with `-` for one that is not known.
    fn launches(words: &str) -> Option<Vec<u32>> {
        let ranked = words.split(' ').map(|word| {
            let known = |at: usize| Some(&word[at..=at]).filter(|&letter| letter != "-");
            Ranked { job: known(0), origin: known(1), rank: word[2..].parse().unwrap() }
        });
        number(&Vec::from_iter(ranked))
    }

    #[test]
    fn ranks_are_of_one_launch_unless_a_number_recurs_or_their_jobs_differ() {
        assert_eq!(launches("ja0 ja0 ja1 -a2 jb3"), None);
        assert_eq!(launches("--0 --1 --0"), None);
        assert_eq!(launches("ja0 jb0 jb1 ja1 jb2"), Some(vec![1, 2, 2, 1, 2]));
        assert_eq!(launches("-a0 -b0 -c1 -d1"), Some(vec![1, 2, 1, 2]));
        assert_eq!(launches("ja0 kb1"), Some(vec![1, 2]));
        assert_eq!(launches("j-0 k-0 j-1"), Some(vec![1, 2, 1]));
    }
}
