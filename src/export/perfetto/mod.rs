//! Perfetto's protobuf. Its importer sorts by time, so one location is written after another.

mod proto;
mod sequence;
mod tracks;

use std::collections::hash_map::Entry;
use std::io::Write;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::analysis::{mpi, weights};
use crate::message::{advice, notice};
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Cost, Event, Location, Selection, Span, Stacks, Trace};
use proto::*;
use sequence::{Sequence, iid};
use tracks::Tracks;

/// Perfetto's samples have no weight, so each is written as often as it counts.
const HEAVIEST_SAMPLE: u64 = 1 << 24;

pub fn write(out: &mut dyn Write, selection: &Selection<'_>) -> Result<()> {
    let (trace, mut stacks) = (selection.trace, Stacks::new(selection.trace));
    let (periods_vary, mut has_periods) = (weights::periods_vary(trace), false);
    let mut tracks = Tracks::new(Sequence::new(out, trace)?, selection);
    let correlation = trace.attribute(AttributeName::Correlation);
    // The track of each location that has messages.
    let mut message_tracks = FxHashMap::default();
    for (index, location) in selection.iter() {
        let mut cpu = location.index.filter(|_| location.kind == TrackKind::Cpu);
        let (mut span_tracks, mut counters) = (FxHashMap::default(), FxHashMap::default());
        let is_mixed = selection.is_mixed(location) && !location.is_shared;
        selection.read(index, |time, event| {
            // Each process that had the location gets a track of its own.
            let owner = is_mixed.then(|| trace.owner(location, time, &event)).flatten();
            let cost = matches!(event, Event::Sample { .. }).then(|| stacks.cost(time, event));
            let mut track_of = |tracks: &mut Tracks<'_, '_>, context| match span_tracks.entry(owner)
            {
                _ if location.kind == TrackKind::Thread => {
                    Ok(tracks.thread(location, &stacks, context)?.track)
                }
                Entry::Occupied(track) => Ok(*track.get()),
                Entry::Vacant(slot) => {
                    tracks.spans(location, owner).map(|track| *slot.insert(track))
                }
            };
            let none = TrackEvent::default();
            let event = match event {
                Event::Sample { context, weight, .. } => {
                    let problem = || format!("a sample stands for {weight}, too many for Perfetto");
                    ensure!(weight <= HEAVIEST_SAMPLE, advice(problem(), "export to pprof"));
                    let thread = tracks.thread(location, &stacks, context)?;
                    let sample =
                        |_| tracks.sequence.sample(time, &stacks, context, thread.ids, cpu);
                    (0..weight).try_for_each(sample)?;
                    let cost = cost.flatten().filter(|_| periods_vary && location.kind.is_on_cpu());
                    let Some(Cost { events: Some(events), sampling_event, .. }) = cost else {
                        return Ok(());
                    };
                    has_periods = true;
                    let track_uuid = tracks.periods(thread, sampling_event)?;
                    TrackEvent {
                        kind: COUNTER,
                        track_uuid,
                        double_counter_value: Some(events as f64),
                        ..none
                    }
                }
                Event::Enter(span) => {
                    let track_uuid = track_of(&mut tracks, span.context)?;
                    TrackEvent { track_uuid, ..begin(trace, location, &span, correlation) }
                }
                Event::Leave(span) => {
                    let track_uuid = track_of(&mut tracks, span.context)?;
                    TrackEvent { kind: SLICE_END, track_uuid, ..none }
                }
                Event::Metric { metric, value, .. } => {
                    if trace.metrics[metric as usize].is_cpu_number() {
                        cpu = (0.0..65536.0).contains(&value).then_some(value as u32);
                    }
                    let track_uuid = match counters.entry((metric, owner)) {
                        Entry::Occupied(track) => *track.get(),
                        Entry::Vacant(slot) => {
                            *slot.insert(tracks.counter(location, owner, metric)?)
                        }
                    };
                    TrackEvent {
                        kind: COUNTER,
                        track_uuid,
                        double_counter_value: Some(value),
                        ..none
                    }
                }
                Event::Mpi(_) => {
                    message_tracks.insert(index, track_of(&mut tracks, crate::trace::read::NONE)?);
                    return Ok(());
                }
                Event::Io { bytes, .. } => {
                    let (name, uint_value) = ("bytes".into(), Some(bytes));
                    TrackEvent {
                        kind: INSTANT,
                        track_uuid: track_of(&mut tracks, crate::trace::read::NONE)?,
                        name: "I/O complete".into(),
                        debug_annotations: vec![DebugAnnotation {
                            name,
                            uint_value,
                            ..Default::default()
                        }],
                        ..none
                    }
                }
            };
            tracks.sequence.event(time, event)
        })?;
    }
    if !message_tracks.is_empty() {
        write_messages(&mut tracks.sequence, selection, &message_tracks)?;
    }
    if has_periods {
        notice("Perfetto counts all samples alike: their periods are in a counter of each thread");
    }
    Ok(())
}

/// Each message is an arrow from one instant to another.
fn write_messages(
    sequence: &mut Sequence<'_>,
    selection: &Selection<'_>,
    tracks: &FxHashMap<usize, u64>,
) -> Result<()> {
    // These ids are apart from those of the arrows to kernels.
    let mut flow = 1 << 63;
    mpi::transmissions(selection, |message| {
        flow += 1;
        let received = message.receiver.filter(|&(_, time)| time <= selection.window().end);
        let ends = [("send", Some((message.sender, message.sent))), ("receive", received)];
        for (name, (location, time)) in
            ends.into_iter().filter_map(|(name, end)| Some((name, end?)))
        {
            let Some(&track_uuid) = tracks.get(&location) else { continue };
            let values = [
                ("from", message.from.map(u64::from)),
                ("to", message.to.map(u64::from)),
                ("tag", Some(message.tag.into())),
                ("bytes", Some(message.bytes)),
            ];
            let annotation = |(name, uint_value): (&str, _)| DebugAnnotation {
                name: name.into(),
                uint_value,
                ..Default::default()
            };
            let (name, flow_id) = (name.into(), Some(flow));
            let debug_annotations = values.map(annotation).into();
            let instant = TrackEvent {
                kind: INSTANT,
                track_uuid,
                name,
                flow_id,
                debug_annotations,
                ..Default::default()
            };
            sequence.event(time, instant)?;
        }
        Ok(())
    })
}

fn begin(trace: &Trace, location: &Location, span: &Span<'_>, correlation: u32) -> TrackEvent {
    let annotation = |&(id, value): &(u32, u64)| {
        let attribute = &trace.attributes[id as usize];
        (attribute.is_number || attribute.is_text).then(|| DebugAnnotation {
            name_iid: iid(id),
            uint_value: attribute.is_number.then_some(value),
            string_value: attribute.is_text.then(|| trace.text(value).into()),
            name: String::new(),
        })
    };
    // Perfetto draws an arrow from each slice to the next with the same id.
    let has_arrows = matches!(location.kind, TrackKind::ApiCalls | TrackKind::Stream);
    let flow = span.attributes.get(correlation).filter(|_| has_arrows);
    TrackEvent {
        kind: SLICE_BEGIN,
        name_iid: iid(span.region),
        debug_annotations: span.attributes.0.iter().filter_map(annotation).collect(),
        flow_id: flow.map(|number| (iid(location.process) << 40) ^ number),
        ..Default::default()
    }
}
