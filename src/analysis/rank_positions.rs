//! Groups the ranks by where they were when the trace ended, to show where a job hangs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;

use super::model::RankPosition;
use super::runtimes::{Runtime, Runtimes};
use super::waits::Place;
use crate::schema::names::BLOCKED;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Event, LaunchRank, Selection, Stacks};

/// How much of the trace's end counts. The ranks answer a snapshot at slightly different times.
const RECENT_NS: u64 = 2_000_000_000;

/// The main thread of a process, or a thread on a VE.
#[derive(Default)]
struct Thread {
    samples: u64,
    /// The recent samples by stack, and the time of the last.
    recent: BTreeMap<u32, u64>,
    last_sample: u64,
    /// The end and the stack of its last recent wait.
    wait: Option<(u64, Option<u32>)>,
}

/// The threads of one rank, by whether they are on a device, and by their ids.
type Threads = BTreeMap<(bool, Option<u32>), Thread>;

/// The latest launch first, and in it the largest group. It is empty unless the recording had not
/// ended, and has several ranks.
pub fn analyse(
    selection: &Selection<'_>,
    stacks: &Stacks<'_>,
    runtimes: &mut Runtimes,
) -> Result<Vec<RankPosition>> {
    let ranks = selection.iter().filter_map(|(_, l)| selection.trace.rank_of(l, None));
    let mut ranks = BTreeMap::from_iter(ranks.map(|rank| (rank, Threads::new())));
    let is_unfinished = |reason: &String| reason.contains("snapshot") || reason.contains("cut off");
    if ranks.len() < 2 || !selection.incomplete.iter().any(is_unfinished) {
        return Ok(Vec::new());
    }
    read_threads(selection, stacks, &mut ranks)?;
    let mut groups = BTreeMap::<(Option<u32>, Option<Place<'_>>), Vec<u32>>::new();
    let mut largest = BTreeMap::<Option<u32>, usize>::new();
    for ((launch, rank), threads) in ranks {
        // While a VE thread runs, the host's thread only waits for it. Of several processes, the
        // busiest is the program, and the others are scripts that started it.
        let thread = threads.into_iter().max_by_key(|&((is_on_device, _), ref thread)| {
            (is_on_device && !thread.recent.is_empty(), !is_on_device, thread.samples)
        });
        let place = thread.and_then(|(_, thread)| position(&thread, stacks, runtimes));
        let (group, largest) =
            (groups.entry((launch, place)).or_default(), largest.entry(launch).or_default());
        group.push(rank);
        *largest = group.len().max(*largest);
    }
    let positions = groups.into_iter().map(|((launch, place), ranks)| {
        let line = place.as_ref().and_then(|place| place.line);
        RankPosition {
            odd: 2 * ranks.len() <= largest[&launch],
            ranks,
            launch,
            call: place.as_ref().map(|place| place.call.into()),
            callers: place.iter().flat_map(|place| &place.callers).map(|&c| c.into()).collect(),
            file: line.map(|line| line.0.into()),
            line: line.map(|line| line.1),
        }
    });
    let mut positions: Vec<_> = positions.collect();
    positions.sort_by_key(|it| (Reverse((it.launch, it.ranks.len())), it.ranks[0]));
    Ok(positions)
}

fn read_threads(
    selection: &Selection<'_>,
    stacks: &Stacks<'_>,
    ranks: &mut BTreeMap<LaunchRank, Threads>,
) -> Result<()> {
    let (trace, since) = (selection.trace, selection.window().end.saturating_sub(RECENT_NS));
    let wait_stack = trace.attribute(AttributeName::WaitStack);
    for (index, location) in selection.iter() {
        let is_on_device = location.kind == TrackKind::DeviceThread;
        let is_waits = location.kind == TrackKind::Waits;
        if !(is_on_device
            || is_waits
            || matches!(location.kind, TrackKind::Thread | TrackKind::Cpu))
        {
            continue;
        }
        selection.read(index, |time, event| {
            let tid = match event {
                Event::Sample { context, .. } => stacks.ids(context).1,
                Event::Leave(span) if is_waits && trace.region(span.region).name == BLOCKED => {
                    span.thread.and_then(|thread| trace.tid(thread))
                }
                _ => return Ok(()),
            };
            let (tid, process) = (tid.or(location.tid), trace.owner(location, time, &event));
            let rank = trace.rank_of(location, process);
            let Some(process) = trace.process(process) else { return Ok(()) };
            let Some(rank) = rank.filter(|_| is_on_device || tid == process.pid) else {
                return Ok(());
            };
            let thread = ranks.entry(rank).or_default().entry((is_on_device, tid)).or_default();
            match event {
                Event::Sample { context, weight, .. } => {
                    thread.samples += weight;
                    thread.last_sample = thread.last_sample.max(time);
                    if time >= since {
                        *thread.recent.entry(context).or_default() += weight;
                    }
                }
                Event::Leave(span) if span.end >= since => {
                    let stack = span.attributes.get(wait_stack).map(|stack| stack as u32);
                    thread.wait = thread.wait.max(Some((span.end, stack)));
                }
                _ => {}
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Where the thread is blocked, or else where most of its recent samples are.
fn position<'t>(
    thread: &Thread,
    stacks: &Stacks<'t>,
    runtimes: &mut Runtimes,
) -> Option<Place<'t>> {
    let mut place_of = |stack: u32| {
        let place = Place::of(stacks, runtimes, stack)?;
        // Without the program's frames, all of a runtime's inner functions are one place.
        Some(match runtimes.of_stack(stacks, stack) {
            Runtime::Compute => Place { inferred: false, ..place },
            _ if place.is_in_program => Place { inferred: false, ..place },
            runtime => Place::named(runtime.name()),
        })
    };
    if let Some((_, stack)) = thread.wait.filter(|wait| wait.0 >= thread.last_sample) {
        return stack.and_then(place_of).or(Some(Place::named(BLOCKED)));
    }
    let mut places = BTreeMap::<Place<'t>, u64>::new();
    for (&stack, &samples) in &thread.recent {
        if let Some(place) = place_of(stack) {
            *places.entry(place).or_default() += samples;
        }
    }
    places.into_iter().max_by_key(|(_, samples)| *samples).map(|(place, _)| place)
}
