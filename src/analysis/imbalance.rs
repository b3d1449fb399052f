//! The load imbalance between threads and between ranks.
//!
//! Only compute time is compared. Those that finish early wait in a runtime, so total times are
//! equal.

use std::collections::{BTreeMap, BTreeSet};

use super::model::Imbalance;
use super::profile::{ProfileKey, Sum};
use super::runtimes::Runtime;
use crate::trace::read::{LaunchRank, Trace};

/// A thread that ran for less than this share of its process's busiest is a helper, not a worker.
const HELPER: f64 = 0.05;
/// A process whose busiest thread ran for less than this share of the busiest of all is a helper
/// too, such as a launcher's daemon.
const HELPER_PROCESS: f64 = 0.2;

#[derive(Default)]
pub struct Member {
    compute: Sum,
    all: Sum,
}

impl Member {
    pub fn add(&mut self, runtime: Runtime, sum: Sum) {
        self.all += sum;
        if runtime == Runtime::Compute {
            self.compute += sum;
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TeamKey {
    /// Whose threads are the members. If it is `None`, the ranks of `launch` are.
    process: Option<String>,
    launch: Option<u32>,
}

#[derive(Default)]
pub struct Workers {
    teams: BTreeMap<(TeamKey, ProfileKey), BTreeMap<String, Member>>,
}

impl Workers {
    pub fn thread(&mut self, key: ProfileKey, process: String, name: &str) -> &mut Member {
        let team = TeamKey { process: Some(process), launch: None };
        self.teams.entry((team, key)).or_default().entry(name.into()).or_default()
    }

    pub fn rank(&mut self, key: ProfileKey, (launch, rank): LaunchRank) -> &mut Member {
        let team = TeamKey { process: None, launch };
        self.teams.entry((team, key)).or_default().entry(format!("rank {rank}")).or_default()
    }

    /// Ranks first, and then the processes whose slowest thread exceeds their mean by the most.
    ///
    /// `outsiders` are the processes and names of the threads that do other work than their team.
    pub fn imbalance(self, trace: &Trace, outsiders: &BTreeSet<(&str, &str)>) -> Vec<Imbalance> {
        let busiest_of = |members: &BTreeMap<String, Member>| {
            members.values().map(|member| member.all.amount).fold(0.0, f64::max)
        };
        let (mut rows, mut busiest_of_all) = (Vec::new(), BTreeMap::<ProfileKey, f64>::new());
        for ((_, key), members) in self.teams.iter().filter(|(team, _)| team.0.process.is_some()) {
            let busiest = busiest_of_all.entry(*key).or_default();
            *busiest = busiest.max(busiest_of(members));
        }
        for ((TeamKey { process, launch }, (class, sampling_event)), mut members) in self.teams {
            if let Some(process) = &process {
                let busiest = busiest_of(&members);
                if busiest < HELPER_PROCESS * busiest_of_all[&(class, sampling_event)] {
                    continue;
                }
                members.retain(|name, member| {
                    member.all.amount >= HELPER * busiest
                        && !outsiders.contains(&(process.as_str(), name.as_str()))
                });
            }
            let mut mean: Sum = members.values().map(|member| member.compute).sum();
            mean.amount /= members.len() as f64;
            mean.time /= members.len() as f64;
            let slowest =
                members.iter().max_by(|a, b| a.1.compute.amount.total_cmp(&b.1.compute.amount));
            if let Some((name, Member { compute: max, .. })) = slowest
                && members.len() > 1
                && mean.amount > 0.0
            {
                let row = Imbalance {
                    class,
                    event: sampling_event.name(trace).map(Into::into),
                    measures_time: sampling_event.measures_time(trace),
                    process,
                    launch,
                    members: members.len(),
                    slowest: name.clone(),
                    imbalance: max.amount / mean.amount - 1.0,
                    max_ns: max.nanoseconds(),
                    mean_ns: mean.nanoseconds(),
                };
                // Time is what rows of different events have in common.
                let scale = if max.time > 0.0 { max.time / max.amount } else { 1.0 };
                rows.push(((max.amount - mean.amount) * scale, row));
            }
        }
        rows.sort_by(|a, b| {
            a.1.process.is_some().cmp(&b.1.process.is_some()).then(b.0.total_cmp(&a.0))
        });
        rows.into_iter().map(|(_, row)| row).collect()
    }
}
