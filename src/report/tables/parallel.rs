//! The lines and tables about MPI and OpenMP.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::model::*;
use crate::machine::ranges;
use crate::message::counted;
use crate::report::table::*;

/// Up to this many ranks get a matrix, and more get a list of pairs.
const MATRIX_RANKS: usize = 8;
const LONG_MATRIX_RANKS: usize = 32;

fn at(file: &Option<String>, line: Option<u32>) -> Cell {
    text(file.as_ref().zip(line).map(|(file, line)| super::place(file, line)).unwrap_or_default())
}

fn name(name: &Option<String>) -> Cell {
    text(name.as_deref().unwrap_or_default())
}

fn rank(rank: u32) -> Cell {
    Cell(rank.to_string(), Some(rank.into()))
}

fn list(ranks: &[u32]) -> Cell {
    text(ranges(&ranks.iter().copied().collect()))
}

fn bytes(bytes: u64) -> Cell {
    super::bytes(Some(bytes))
}

pub fn facts(mpi: &Mpi) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    if mpi.launches > 1 {
        let how = "whose equal ranks are added up; --process or --host selects one";
        facts.push(("MPI runs", format!("{}, {how}", mpi.launches)));
    }
    if !mpi.messages.is_empty() {
        let count = mpi.messages.iter().map(|pair| pair.count).fold(0, u64::saturating_add);
        let all = quantity(mpi.messages.iter().map(|pair| pair.bytes as f64).sum(), "B").0;
        facts.push(("messages", format!("{} with {all}", counted(count, "message"))));
    }
    if let Some(matching) = mpi.matching {
        let counts = [
            (matching.unmatched_sends, "send", "without a receive"),
            (matching.unmatched_receives, "receive", "without a send"),
            (matching.backwards, "message", "backwards in time, since the hosts' clocks disagree"),
        ];
        let counts = counts.into_iter().filter(|row| row.0 > 0);
        let counts = counts.map(|(count, thing, how)| format!("{} {how}", counted(count, thing)));
        let stop = matching
            .until_ns
            .map(|ns| format!("records are missing, so waits are known only until {}", time(ns).0));
        let shift = (matching.shifted_ns > 0).then(|| {
            format!(
                "the ranks' clocks were moved by up to {} to agree",
                time(matching.shifted_ns).0
            )
        });
        facts.push(("matching", Vec::from_iter(counts.chain(stop).chain(shift)).join("; ")));
    }
    facts
}

pub fn hang(mpi: &Mpi) -> Table {
    // Ranks that wait at one place for the same ranks share a row.
    let mut groups = BTreeMap::<_, Vec<&Blocked>>::new();
    for call @ Blocked { site, waits_for, .. } in &mpi.blocked {
        groups.entry((&site.call, &site.caller, site.line, waits_for)).or_default().push(call);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_key(|calls| calls[0].rank);
    let rows = groups.iter().map(|calls| {
        let (Blocked { site, waits_for, .. }, ranks) = (calls[0], calls.iter().map(|it| it.rank));
        let (ranks, ns) = (list(&Vec::from_iter(ranks)), calls.iter().map(|call| call.ns).min());
        let place = at(&site.file, site.line);
        [maybe(ns, time), ranks, list(waits_for), text(&site.call), place, name(&site.caller)]
    });
    Table::new("Who waited for whom at the end", "waited,ranks,for ranks,in,at,called by", rows)
}

pub fn tables(report: &Report, is_long: bool) -> Vec<Table> {
    let mpi = &report.mpi;
    let delays = mpi.delays.iter().map(|delay @ Delay { site, .. }| {
        [
            time(delay.ns),
            text(delay.kind.name()),
            list(&delay.ranks),
            text(&site.call),
            at(&site.file, site.line),
            name(&site.caller),
            rank(delay.caused_by_rank),
            name(&delay.caused_by_function),
        ]
    });
    let calls = mpi.calls.iter().map(|total @ CallTotal { site, .. }| {
        [
            time(total.ns),
            count(total.count),
            bytes(total.bytes),
            count(total.ranks as u64),
            time(total.max_ns),
            rank(total.max_rank),
            text(&site.call),
            at(&site.file, site.line),
            name(&site.caller),
        ]
    });
    let sizes = mpi
        .sizes
        .iter()
        .map(|it| [quantity(it.up_to as f64, "B"), count(it.count), bytes(it.bytes)]);
    vec![
        Table::new("MPI waits", "time,kind,ranks,in,at,called by,for rank,which was in", delays)
            .note(true, "summed over ranks; the last column is estimated from samples"),
        Table::new("MPI calls", "time,count,bytes,ranks,most,on rank,call,at,called by", calls)
            .note(true, "summed over ranks"),
        critical_path(mpi.critical_path.as_ref()),
        traffic(&mpi.messages, is_long),
        Table::new("Message sizes", "up to,messages,bytes", sizes),
        regions(&report.openmp),
    ]
}

fn critical_path(path: Option<&CriticalPath>) -> Table {
    let rows = path.iter().flat_map(|path| &path.functions).map(|function| {
        let excess = function.ns.checked_sub(function.mean_ns).filter(|&ns| ns > 0);
        [time(function.ns), time(function.mean_ns), maybe(excess, time), text(&function.name)]
    });
    let table = Table::new("Critical path", "on the path,mean of ranks,excess,function", rows);
    let Some(CriticalPath { ns, ranks, .. }) = path else { return table };
    let ranks = ranks
        .iter()
        .take(3)
        .map(|it| format!("{} on rank {}", share(it.ns as f64 / *ns as f64).0, it.rank));
    table.note(true, format!("{}, {}", time(*ns).0, Vec::from_iter(ranks).join(", ")))
}

fn traffic(messages: &[Traffic], is_long: bool) -> Table {
    let ranks = BTreeSet::from_iter(messages.iter().flat_map(|pair| [pair.from, pair.to]));
    let (most_ranks, most_rows) =
        if is_long { (LONG_MATRIX_RANKS, 500) } else { (MATRIX_RANKS, 10) };
    if ranks.len() > most_ranks {
        let rows = messages.iter().take(most_rows);
        let rows = rows.map(|it| [bytes(it.bytes), count(it.count), rank(it.from), rank(it.to)]);
        return Table::new("Bytes between ranks", "bytes,messages,from,to", rows)
            .note(messages.len() > most_rows, format!("the largest of {} pairs", messages.len()));
    }
    let cells = BTreeMap::from_iter(messages.iter().map(|it| ((it.from, it.to), it.bytes as f64)));
    let rows = ranks.iter().map(|&from| {
        let cells = ranks.iter().map(|&to| maybe(cells.get(&(from, to)), |&it| quantity(it, "B")));
        [rank(from)].into_iter().chain(cells).collect()
    });
    let columns = ["from".into()].into_iter().chain(ranks.iter().map(|to| format!("to {to}")));
    Table::of_rows("Bytes between ranks", columns, rows.collect())
}

fn regions(regions: &[ParallelRegion]) -> Table {
    let rows = regions.iter().map(|region| {
        let [barriers, locks, tasks] = [region.barrier_ns, region.lock_ns, region.tasks_ns]
            .map(|ns| maybe((ns > 0).then_some(ns), time));
        [
            time(region.work_ns),
            barriers,
            locks,
            tasks,
            maybe(region.imbalance, share),
            count(region.count),
            count(region.threads as u64),
            at(&region.file, region.line),
            name(&region.function),
        ]
    });
    let columns = "work,barriers,locks,barriers with tasks,imbalance,count,threads,at,function";
    Table::new("OpenMP regions", columns, rows).note(true, "summed over threads")
}
