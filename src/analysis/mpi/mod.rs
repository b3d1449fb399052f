//! Analyses MPI's calls and messages: totals, wait states, the critical path and hangs.
//!
//! One pass over each rank adds up its calls, and copies them into a `log`. The `replay` of that
//! log matches messages and collectives. It always covers the whole trace, since a message's place
//! in its channel depends on all before it. A filter only chooses what is counted.

mod calls;
mod chunks;
mod clock_shifts;
mod critical_path;
mod hang;
mod log;
mod matching;
mod partners;
mod recorded_time;
mod replay;
mod samples;
mod totals;
mod wait_states;

use std::collections::BTreeMap;

use anyhow::Result;

use self::calls::{Call, CallReader};
use self::critical_path::Edges;
use self::log::Log;
use self::recorded_time::{ALL_TIME, RecordedTime};
use self::replay::{Outcome, Replay};
use self::samples::Samples;
use self::totals::Totals;
use self::wait_states::{Wait, WaitStates};
use super::intervals::Interval;
use super::model::{Class, Efficiency, Level, Matching, Mpi};
use super::runtimes::Runtimes;
use crate::schema::{Api, ArchiveProperty, TrackKind, guess};
use crate::trace::read::{Selection, Stacks, Trace};

/// One message. Its ends are positions among the trace's locations.
pub struct Transmission {
    pub sender: usize,
    /// The start of the call that sent it.
    pub sent: u64,
    /// With the end of the call that completed the receive, if that was recorded.
    pub receiver: Option<(usize, u64)>,
    /// Ranks of the world.
    pub from: Option<u32>,
    pub to: Option<u32>,
    pub communicator: u32,
    pub tag: u32,
    pub bytes: u64,
}

/// Also gives the ranks' efficiency, if the calls of all ranks are selected.
pub fn analyse(
    selection: &Selection<'_>,
    stacks: &mut Stacks<'_>,
    runtimes: &mut Runtimes,
    pauses: &[Interval],
) -> Result<(Mpi, Option<Efficiency>)> {
    let trace = selection.trace;
    if !selection.iter().any(|(_, location)| calls::has_calls(trace, location)) {
        return Ok(Default::default());
    }
    let is_selected = |location: usize| selection.locations.binary_search(&location).is_ok();
    let rank_of = |process| trace.mpi.rank(process).unwrap_or(process);
    let mut totals = Totals::new(selection);
    let (mut log, reader) = read(trace, |location, process, call| {
        if is_selected(location) {
            totals.add(rank_of(process), call)
        }
    })?;
    let mut mpi = totals.finish(&reader);
    if !log.has_records {
        return Ok((mpi, None));
    }

    let (window, until) = (selection.window(), first_loss(trace)?);
    let time = RecordedTime::new((window.start, window.end), pauses);
    // Merging has aligned Vesper's own clocks. EZTrace starts that of each rank at zero.
    let shift = if trace.is_from_vesper() { 0 } else { align_ranks(trace, &mut log, &reader)? };
    let samples = Samples::read(&log, stacks, runtimes)?;
    let ranks = Vec::from_iter(log.streams.iter().map(|stream| rank_of(stream.process)));
    let selected = Vec::from_iter(log.streams.iter().map(|stream| is_selected(stream.location)));
    let (mut waits, mut edges) = (WaitStates::default(), Edges::default());
    let mut replay = Replay::new(trace, &log, &time, names(&reader));
    replay.run(until, |outcome| {
        let Outcome::Wait(kind, site, waiter, partner, until) = outcome else { return Ok(()) };
        let ns = time.between(waiter.time, until);
        if ns > 0 && selected[waiter.stream as usize] {
            waits.add(&Wait { kind, site, waiter, partner, ns }, &ranks, &samples, stacks);
        }
        edges.add((waiter.stream, partner.stream, until))
    })?;
    (mpi.wait_states, mpi.delays) = waits.finish(&reader, stacks);
    if window.end >= trace.length() {
        (mpi.blocked, mpi.cycle) = hang::find(trace, &log, &replay, &reader);
    }
    // A summary has nothing but the calls that never returned.
    let is_summary =
        trace.property(ArchiveProperty::Mpi).is_some_and(|mode| mode.contains("summary"));
    mpi.matching = Some(Matching { shifted_ns: shift, ..replay.matching }).filter(|_| !is_summary);
    let is_whole = !is_summary
        && replay.matching.until_ns.is_none()
        && replay.is_recorded.iter().chain(&selected).all(|&is_true| is_true);
    let Some((main, last, run)) = extent(trace, &log, &replay).filter(|_| is_whole) else {
        return Ok((mpi, None));
    };
    mpi.critical_path =
        Some(edges.finish((last, run), (&ranks, &main), &time, (&samples, stacks))?);
    Ok((mpi, efficiency(&replay, &main, &time, run)))
}

/// Visits the messages that the selected ranks sent in the selected time.
pub fn transmissions(
    selection: &Selection<'_>,
    mut visit: impl FnMut(&Transmission) -> Result<()>,
) -> Result<()> {
    let trace = selection.trace;
    let window = selection.filter.from..selection.filter.to.unwrap_or(u64::MAX);
    let (log, reader) = read(trace, |_, _, _| {})?;
    let mut replay = Replay::new(trace, &log, &ALL_TIME, names(&reader));
    replay.run(first_loss(trace)?, |outcome| {
        let Outcome::Message(flight, end) = outcome else { return Ok(()) };
        let location = |stream: u32| log.streams[stream as usize].location;
        let (send, channel) = (flight.send.unwrap_or_default(), flight.channel);
        let sender = location(send.stream);
        if !window.contains(&send.time) || selection.locations.binary_search(&sender).is_err() {
            return Ok(());
        }
        visit(&Transmission {
            sender,
            sent: send.time,
            receiver: end.map(|(stream, time)| (location(stream), time)),
            from: trace.mpi.rank(channel.from),
            to: trace.mpi.rank(channel.to),
            communicator: channel.communicator,
            tag: channel.tag,
            bytes: flight.bytes,
        })
    })
}

/// Nanoseconds to add to the times of each host, by its name, so that no message goes backwards.
pub fn host_shifts(trace: &Trace) -> Result<BTreeMap<String, i64>> {
    let (log, reader) = read(trace, |_, _, _| {})?;
    let host = |stream: u32| trace.locations[log.streams[stream as usize].location].host;
    let replay = Replay::new(trace, &log, &ALL_TIME, names(&reader));
    let shifts = clock_shifts::find(replay, first_loss(trace)?, host)?.into_iter();
    Ok(shifts
        .filter_map(|(host, ns)| Some((trace.nodes.get(host as usize)?.name.clone(), ns)))
        .collect())
}

/// Shifts the streams of each process likewise, and returns the greatest shift.
fn align_ranks(trace: &Trace, log: &mut Log, reader: &CallReader<'_>) -> Result<u64> {
    let replay = Replay::new(trace, log, &ALL_TIME, names(reader));
    let shifts =
        clock_shifts::find(replay, u64::MAX, |stream| log.streams[stream as usize].process)?;
    let least = shifts.values().copied().fold(0, i64::min);
    for stream in &mut log.streams {
        stream.shift = shifts.get(&stream.process).unwrap_or(&0).abs_diff(least);
    }
    Ok(log.streams.iter().map(|stream| stream.shift).max().unwrap_or(0))
}

/// Visits each call, with its location and its process.
fn read(
    trace: &Trace,
    mut visit: impl FnMut(usize, u32, &Call<'_>),
) -> Result<(Log, CallReader<'_>)> {
    let (mut log, mut reader) = (Log::default(), CallReader::new(trace));
    for (index, location) in trace.locations.iter().enumerate() {
        if let Some(process) = location.mpi_process.filter(|_| calls::has_calls(trace, location)) {
            let mut writer = log.writer(index, process);
            reader.read(index, |call| {
                visit(index, process, call);
                writer.add(call)
            })?;
            writer.finish()?;
        }
    }
    Ok((log, reader))
}

fn names<'t>(reader: &CallReader<'t>) -> impl Iterator<Item = &'t str> {
    (0..reader.sites.len() as u32).map(|site| reader.name(site))
}

/// When MPI's records were first lost.
fn first_loss(trace: &Trace) -> Result<u64> {
    let mut first = u64::MAX;
    for (index, location) in trace.locations.iter().enumerate() {
        if location.kind == TrackKind::LostRecords
            && guess::source_of_losses(&location.name) == Some(Api::Mpi.name())
        {
            trace.read(index, |time, _| {
                first = first.min(time);
                Ok(())
            })?;
        }
    }
    Ok(first)
}

/// The first stream of each process, the one of those that ends last, and the time from the end of
/// the first call to the start of the last. `None` unless the trace is of one launch.
fn extent(trace: &Trace, log: &Log, replay: &Replay<'_>) -> Option<(Vec<u32>, u32, Interval)> {
    let streams = log.streams.iter().enumerate().rev();
    let main = BTreeMap::from_iter(streams.map(|(index, stream)| (stream.process, index as u32)));
    main.keys().all(|&process| trace.mpi.rank(process) == Some(process)).then_some(())?;
    let main = Vec::from_iter(main.into_values());
    let thread = |stream: &u32| &replay.threads[*stream as usize];
    let start = main.iter().filter_map(|stream| thread(stream).first_end).min()?;
    let last = *main.iter().max_by_key(|stream| thread(stream).arrival.time)?;
    let end = thread(&last).arrival.time.max(start);
    (main.len() > 1).then_some((main, last, (start, end)))
}

/// POP's efficiencies, in which all time outside MPI is useful.
fn efficiency(
    replay: &Replay<'_>,
    main: &[u32],
    time: &RecordedTime,
    run: Interval,
) -> Option<Efficiency> {
    let threads = || main.iter().map(|&stream| &replay.threads[stream as usize]);
    let max = threads().map(|thread| thread.useful).max().filter(|&max| max > 0)? as f64;
    let mean = threads().map(|thread| thread.useful as f64).sum::<f64>() / main.len() as f64;
    let elapsed = max.max(time.between(run.0, run.1) as f64);
    let ideal = threads().map(|thread| thread.arrival.ideal).max()?;
    let ideal = (ideal.saturating_sub(time.between(0, run.0)) as f64).clamp(max, elapsed);
    Some(Efficiency {
        level: Level::Ranks,
        class: Class::Cpu,
        process: None,
        launch: None,
        members: main.len(),
        parallel: mean / elapsed,
        load_balance: mean / max,
        communication: max / elapsed,
        serialisation: Some(max / ideal),
        transfer: Some(ideal / elapsed),
        orchestration: None,
        running: None,
    })
}
