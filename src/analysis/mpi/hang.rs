//! Finds for whom the calls wait that had not returned when the trace ended, and any cycle.

use std::collections::{BTreeMap, BTreeSet};

use super::calls::CallReader;
use super::log::{Log, Step};
use super::matching::Pattern;
use super::replay::Replay;
use crate::analysis::model::Blocked;
use crate::trace::read::{MpiRecord, NONE, Trace};

/// A recording can end in the midst of any call, so only longer ones count.
const SHORTEST_NS: u64 = 500_000_000;

/// Whether it is a send, the other process, and the tag. The last two are [`NONE`] for a wildcard.
type Awaited = (bool, u32, u32);

/// The calls, by rank, and the ranks of one cycle.
pub fn find(
    trace: &Trace,
    log: &Log,
    replay: &Replay<'_>,
    reader: &CallReader<'_>,
) -> (Vec<Blocked>, Vec<u32>) {
    let is_stuck = |stream: usize| {
        let thread = &replay.threads[stream];
        thread.has_started
            && thread.cursor.call.is_unfinished
            && thread.cursor.call.length >= SHORTEST_NS
    };
    let stuck = Vec::from_iter((0..log.streams.len()).filter(|&stream| is_stuck(stream)));
    let mut awaited = BTreeMap::<u32, Vec<Awaited>>::new();
    for &stream in &stuck {
        let own = log.streams[stream].process;
        // The processes of one launch follow each other.
        let first = own - trace.mpi.rank(own).unwrap_or(0).min(own);
        for step in &replay.threads[stream].cursor.steps {
            if let Step::Record(MpiRecord::Awaits { is_send, rank, tag }) = *step {
                awaited.entry(own).or_default().push((is_send, first.saturating_add(rank), tag));
            }
        }
    }
    let sent = replay.messages.flights.values().filter(|it| it.send.is_some() && it.post.is_none());
    let sent = BTreeSet::from_iter(sent.map(|it| (it.channel.to, it.channel.from, it.channel.tag)));
    let (mut blocked, mut edges) = (Vec::new(), BTreeMap::new());
    for &stream in &stuck {
        let (own, call) = (log.streams[stream].process, replay.threads[stream].cursor.call);
        let (peers, is_certain) = match replay.collective(stream) {
            Some(_) => (absent_members(trace, replay, stream, own), true),
            None => peers(own, &awaited, &sent),
        };
        let site = reader.describe(call.site);
        let needs_all = peers.len() < 2 || !["MPI_Waitany", "MPI_Waitsome"].contains(&&*site.call);
        // Another thread of the rank could yet do what the others wait for.
        let mut threads = log.streams.iter().enumerate().filter(|(_, it)| it.process == own);
        let waits_for = peers.iter().filter_map(|&peer| trace.mpi.rank(peer)).collect();
        if is_certain && needs_all && threads.all(|(stream, _)| is_stuck(stream)) {
            edges.insert(own, peers);
        }
        let rank = trace.mpi.rank(own).unwrap_or(own);
        blocked.push(Blocked { rank, site, since_ns: call.start, ns: call.length, waits_for });
    }
    blocked.sort_by_key(|call| call.rank);
    (blocked, cycle(edges).into_iter().filter_map(|process| trace.mpi.rank(process)).collect())
}

/// Those whom a collective needs, and who have not entered it.
fn absent_members(trace: &Trace, replay: &Replay<'_>, stream: usize, own: u32) -> BTreeSet<u32> {
    let Some(collective) = replay.collective(stream) else { return BTreeSet::new() };
    let id = collective.communicator;
    let members = trace.mpi.communicators.get(id as usize).map(|it| &it.members.processes);
    let is_absent = |member: &u32| {
        replay.is_recorded[*member as usize]
            && replay.collectives.count(id, *member) < replay.collectives.count(id, own)
    };
    let absent = BTreeSet::from_iter(members.into_iter().flatten().copied().filter(is_absent));
    let root = collective.root.filter(|root| absent.contains(root));
    root.filter(|_| Pattern::of(&collective) == Pattern::AllForRoot)
        .map_or(absent, |root| [root].into())
}

/// The peers of a call's open transfers, and whether it is certain that it needs them. `sent` has
/// the receiver, the sender and the tag of the messages that nobody has received.
fn peers(
    own: u32,
    awaited: &BTreeMap<u32, Vec<Awaited>>,
    sent: &BTreeSet<(u32, u32, u32)>,
) -> (BTreeSet<u32>, bool) {
    let fits = |wanted: u32, actual: u32| wanted == NONE || wanted == actual;
    let of = |process: u32| awaited.get(&process).into_iter().flatten().copied();
    let is_open_receive = |&(is_send, peer, tag): &Awaited| {
        let mut arrived = sent.range((own, 0, 0)..=(own, NONE, NONE));
        !is_send && !arrived.any(|message| fits(peer, message.1) && fits(tag, message.2))
    };
    let is_open_send = |&(is_send, peer, tag): &Awaited| {
        let is_expected = of(peer).any(|it| !it.0 && fits(it.1, own) && fits(it.2, tag));
        is_send && sent.contains(&(peer, own, tag)) && !is_expected
    };
    // A send that nobody has received may well be complete, so receives come first.
    let mut peers = BTreeSet::from_iter(of(own).filter(is_open_receive).map(|it| it.1));
    if peers.is_empty() {
        peers.extend(of(own).filter(is_open_send).map(|it| it.1));
        let is_certain = peers.len() < 2;
        return (peers, is_certain);
    }
    peers.remove(&NONE);
    (peers, true)
}

fn cycle(mut edges: BTreeMap<u32, BTreeSet<u32>>) -> Vec<u32> {
    // Follows edges, and drops each process from which none leads on.
    let mut path = Vec::new();
    while let Some(from) = path.last().copied().or(edges.keys().next().copied()) {
        path.extend(path.is_empty().then_some(from));
        match edges.get_mut(&from).and_then(BTreeSet::pop_first) {
            Some(to) if !edges.contains_key(&to) => {}
            Some(to) => match path.iter().position(|&earlier| earlier == to) {
                Some(start) => return path.split_off(start),
                None => path.push(to),
            },
            None => _ = (edges.remove(&from), path.pop()),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_found_exactly_where_there_is_one() {
        let mut rng = fastrand::Rng::with_seed(20);
        for _ in 0..2000 {
            let mut targets = || BTreeSet::from_iter((0..rng.usize(..3)).map(|_| rng.u32(..12)));
            let edges = BTreeMap::from_iter((0..8).map(|from| (from, targets())));
            let mut left = edges.clone();
            for _ in 0..8 {
                let before = left.clone();
                left.retain(|_, targets| targets.iter().any(|to| before.contains_key(to)));
            }
            let found = cycle(edges.clone());
            assert_eq!(found.is_empty(), left.is_empty());
            let next = found.iter().cycle().skip(1);
            assert!(found.iter().zip(next).all(|(from, to)| edges[from].contains(to)));
        }
    }
}
