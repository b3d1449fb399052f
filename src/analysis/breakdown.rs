//! Splits each profile by rank, thread, process, host or library.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::model::{Named, Part};
use super::profile::{Sort, Sum, ranked};
use super::runtimes::Runtime;
use super::stack_costs::{Entry, Owner, StackCosts, View};
use crate::message::advice;
use crate::trace::read::{LaunchRank, of_launch};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Rank,
    Thread,
    Process,
    Host,
    Library,
}

#[derive(Serialize)]
pub struct Breakdown {
    pub by: Grouping,
    /// The number of groups, before any limit. By library, the groups are the ranks.
    pub members: usize,
    /// The most compute first. Runtimes spin, so the groups' totals are often equal.
    pub groups: Vec<Group>,
    pub functions: Vec<Spread>,
    pub libraries: Vec<Spread>,
}

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    #[serde(flatten)]
    pub part: Part,
    /// Compute, MPI and the other runtimes, each as a part of the group.
    pub kinds: Vec<Named>,
    /// The function with the greatest self cost, as a part of the group.
    pub hottest: Option<Named>,
}

/// A function or a library, and how its cost differs between the groups.
#[derive(Serialize)]
pub struct Spread {
    pub name: String,
    pub binary: String,
    #[serde(rename = "self")]
    pub own: Part,
    pub total: Part,
    /// Of the self cost, or of the total where that is what the rows are sorted by.
    pub least: Option<Named>,
    pub mean: Option<Part>,
    pub greatest: Option<Named>,
}

#[derive(Default)]
struct GroupSums<'t> {
    kinds: [Sum; Runtime::ALL.len()],
    own: BTreeMap<&'t str, Sum>,
}

/// The self and the total cost of a function or a library, in all and by group.
#[derive(Default)]
struct RowSums {
    all: [Sum; 2],
    by_group: FxHashMap<usize, [Sum; 2]>,
    /// The last entry that was added, since a stack can hold a function twice.
    last: Option<usize>,
}

impl Grouping {
    /// What the least, the mean and the greatest are taken across.
    pub fn member(self) -> &'static str {
        match self {
            Self::Rank | Self::Library => "rank",
            Self::Thread => "thread",
            Self::Process => "process",
            Self::Host => "host",
        }
    }

    fn group_of(self, owner: &Owner) -> Option<Member> {
        let name = match self {
            Self::Rank | Self::Library => return owner.rank.map(Member::rank),
            Self::Thread => &owner.thread,
            Self::Process => &owner.process,
            Self::Host => &owner.host,
        };
        Some(Member { name: name.clone(), launch: None })
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Member {
    name: String,
    launch: Option<u32>,
}

impl Member {
    fn rank((launch, rank): LaunchRank) -> Self {
        Self { name: format!("rank {rank}{}", of_launch(launch)), launch }
    }
}

pub fn analyse(
    costs: &StackCosts<'_, '_>,
    by: Grouping,
    sort: Sort,
    top: usize,
) -> Result<View<Breakdown>> {
    let ranks = costs.selection.iter().filter_map(|(_, l)| costs.selection.trace.rank_of(l, None));
    let ranks = BTreeSet::from_iter(ranks);
    ensure!(
        by != Grouping::Rank || !ranks.is_empty() || costs.owners.iter().any(|o| o.rank.is_some()),
        advice("the trace has no ranks", "use --by process, or record with `vesper job`")
    );
    let names: Vec<_> = costs.owners.iter().map(|owner| by.group_of(owner)).collect();
    costs.view(|entries, whole| {
        let mut groups = IndexMap::<Member, GroupSums<'_>>::new();
        // A rank that never ran on a CPU is the least of all, and must not vanish.
        let is_on_cpus = costs.owners[entries[0].owner].device.ends_with("CPU");
        if by.member() == "rank" && is_on_cpus {
            groups.extend(ranks.iter().map(|&rank| (Member::rank(rank), GroupSums::default())));
        }
        let rows = add_up(costs, by, entries, &names, &mut groups);
        let members: Vec<_> = groups.keys().collect();
        let mut rows: Vec<_> =
            rows.into_iter().map(|(key, sums)| spread(key, &sums, &members, sort, whole)).collect();
        rows.sort_by(|a, b| sort.compare((a.own, a.total), (b.own, b.total)));
        rows.truncate(top);
        let mut breakdown = Breakdown {
            by,
            members: members.len(),
            groups: Vec::new(),
            functions: Vec::new(),
            libraries: Vec::new(),
        };
        if by == Grouping::Library {
            breakdown.libraries = rows;
        } else {
            let compute = |sums: &GroupSums<'_>| sums.kinds[Runtime::Compute as usize].amount;
            groups.sort_by(|_, a, _, b| compute(b).total_cmp(&compute(a)));
            let groups = groups.into_iter().take(top).map(|(it, sums)| group(it.name, sums, whole));
            (breakdown.groups, breakdown.functions) = (groups.collect(), rows);
        }
        Some(breakdown)
    })
}

/// Fills `groups`, and returns the rows by their names and binaries.
fn add_up<'t>(
    costs: &StackCosts<'_, 't>,
    by: Grouping,
    entries: &[Entry],
    names: &[Option<Member>],
    groups: &mut IndexMap<Member, GroupSums<'t>>,
) -> BTreeMap<(&'t str, &'t str), RowSums> {
    let mut rows = FxHashMap::<_, RowSums>::default();
    for (number, entry) in entries.iter().enumerate() {
        let group = names[entry.owner].clone().map(|name| {
            let group = groups.entry(name);
            let index = group.index();
            group.or_default().kinds[entry.runtime as usize] += entry.sum;
            index
        });
        for (depth, call) in costs.calls(entry.stack).enumerate() {
            let region = costs.region(call.function);
            let name = if by == Grouping::Library { region.binary() } else { &region.name };
            let row = rows.entry((name, region.module.as_str())).or_default();
            if row.last.replace(number) == Some(number) {
                continue;
            }
            let own = if depth == 0 { entry.sum } else { Sum::default() };
            let of_group = group.map(|group| row.by_group.entry(group).or_default());
            for sums in of_group.into_iter().chain([&mut row.all]) {
                sums[0] += own;
                sums[1] += entry.sum;
            }
            if let Some(group) = group.filter(|_| depth == 0) {
                *groups[group].own.entry(name).or_default() += own;
            }
        }
    }
    rows.into_iter().collect()
}

/// Ranks count only if their launch runs the function.
fn spread(
    key: (&str, &str),
    sums: &RowSums,
    members: &[&Member],
    sort: Sort,
    whole: Sum,
) -> Spread {
    let which = usize::from(sort == Sort::Total);
    let of = |group: usize| sums.by_group.get(&group).map_or(Sum::default(), |sums| sums[which]);
    let order = |a: &usize, b: &usize| of(*a).amount.total_cmp(&of(*b).amount);
    let named =
        |group: usize| Named { name: members[group].name.clone(), part: of(group).part_of(whole) };
    let all: Sum = sums.by_group.values().map(|sums| sums[which]).sum();
    let launches = BTreeSet::from_iter(sums.by_group.keys().map(|&group| members[group].launch));
    let counts = |&group: &usize| launches.is_empty() || launches.contains(&members[group].launch);
    let compared = || (0..members.len()).filter(counts);
    Spread {
        name: key.0.into(),
        binary: key.1.into(),
        own: sums.all[0].part_of(whole),
        total: sums.all[1].part_of(whole),
        least: compared().min_by(order).map(named),
        mean: (!members.is_empty()).then(|| all.divided_by(compared().count()).part_of(whole)),
        greatest: compared().rev().max_by(order).map(named),
    }
}

fn group(name: String, sums: GroupSums<'_>, whole: Sum) -> Group {
    let all: Sum = sums.kinds.into_iter().sum();
    let named = |name: &str, sum: Sum| Named { name: name.into(), part: sum.part_of(all) };
    let kinds = Runtime::ALL.into_iter().zip(sums.kinds).filter(|(_, sum)| !sum.is_empty());
    Group {
        name,
        part: all.part_of(whole),
        kinds: kinds.map(|(kind, sum)| named(kind.name(), sum)).collect(),
        hottest: ranked(sums.own).first().map(|&(name, sum)| named(name, sum)),
    }
}
