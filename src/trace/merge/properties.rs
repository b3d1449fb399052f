//! The archive properties of a merged trace, and its summary.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};

use super::clocks::Clocks;
use crate::machine::ranges;
use crate::message::counted;
use crate::schema::{ArchiveProperty, Cost, Merging, StackCounts};
use crate::trace::read::{MergeInput, Properties};
use crate::trace::totals::Totals;

/// An anchor file holds 256 KiB, so a list of texts is cut to this many, and to this many bytes.
const MAX_LINES: usize = 20;
const MAX_LEN: usize = 4 << 10;
/// Node-wide sources start and stop this close to the ranks, in nanoseconds, if all goes well.
const EDGE_TOLERANCE: u64 = 100_000_000;

fn host(input: &MergeInput) -> &str {
    input.property(ArchiveProperty::Host).unwrap_or_default()
}

fn rank(input: &MergeInput) -> Option<u32> {
    input.property(ArchiveProperty::Rank)?.parse().ok()
}

/// Orders hosts by their lowest rank. A host's ranks come in order, and then its other inputs.
pub fn sort(inputs: &mut [MergeInput]) {
    let place = |input: &MergeInput| rank(input).unwrap_or(u32::MAX);
    inputs.sort_by_key(place);
    let hosts: IndexSet<String> = inputs.iter().map(|input| host(input).into()).collect();
    inputs.sort_by_cached_key(|input| hosts.get_index_of(host(input)));
}

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    let mut len = 0;
    let kept = lines.iter().take(MAX_LINES).take_while(|line| {
        let has_room = len < MAX_LEN;
        len += line.len();
        has_room
    });
    let (kept, all) = (kept.count(), lines.len());
    lines.truncate(kept);
    lines.extend((kept < all).then(|| format!("and {} more", all - kept)));
    lines
}

/// Each distinct line of a property, with the ranks or hosts that have it in front.
fn lines_with_origin(inputs: &[MergeInput], name: ArchiveProperty) -> Vec<String> {
    let mut lines = IndexMap::<&str, (BTreeSet<u32>, IndexSet<&str>)>::new();
    for input in inputs {
        for line in input.property(name).unwrap_or_default().lines() {
            let (ranks, hosts) = lines.entry(line).or_default();
            match rank(input) {
                Some(rank) => _ = ranks.insert(rank),
                // The lines of a merged trace say whose they are already.
                None if input.is_merged() => {}
                None => _ = hosts.insert(host(input)),
            }
        }
    }
    let lines = lines.into_iter().map(|(line, (ranks, hosts))| {
        let word = if ranks.len() > 1 { "ranks" } else { "rank" };
        let ranks = (!ranks.is_empty()).then(|| format!("{word} {}", ranges(&ranks)));
        let hosts = shortened(hosts.into_iter().map(Into::into).collect());
        let whose = Vec::from_iter(ranks.into_iter().chain(hosts)).join(", ");
        if whose.is_empty() { line.into() } else { format!("{whose}: {line}") }
    });
    lines.collect()
}

/// The times at which ranks ran on a host, but none of them recorded its node-wide sources.
fn gaps(inputs: &[MergeInput], clocks: &Clocks<'_>) -> Vec<String> {
    let (mut owned, mut running) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, (u64, u64)>::new());
    for (index, input) in inputs.iter().enumerate() {
        let (start, end) = clocks.extent(index);
        if let Some(part) = input.property(ArchiveProperty::Part) {
            owned.entry((host(input), part)).or_default().push((start, end));
        } else if rank(input).is_some() {
            let all = running.entry(host(input)).or_insert((start, end));
            *all = (all.0.min(start), all.1.max(end));
        }
    }
    let seconds = |time: u64| time.saturating_sub(clocks.total_extent().0) as f64 / 1e9;
    let mut lines = Vec::new();
    for ((host, part), mut spans) in owned {
        let Some(&(start, end)) = running.get(host) else { continue };
        spans.sort_unstable();
        let starts = spans.iter().map(|span| (span.0, 0)).chain([(end, EDGE_TOLERANCE)]);
        let ends =
            [(start, EDGE_TOLERANCE)].into_iter().chain(spans.iter().map(|span| (span.1, 0)));
        for ((from, before), (to, after)) in ends.zip(starts) {
            if to.saturating_sub(from) > before + after {
                let (from, to) = (seconds(from), seconds(to));
                lines
                    .push(format!("{host}: no rank recorded {part} from {from:.3} s to {to:.3} s"));
            }
        }
    }
    lines
}

/// Counts are summed, and of shares the greatest is kept. Any other property has each of its distinct values on a line.
fn common(inputs: &[MergeInput]) -> Properties {
    let mut values = BTreeMap::<&str, Vec<&str>>::new();
    for (name, value) in inputs.iter().flat_map(|input| &input.properties) {
        values.entry(name).or_default().push(value);
    }
    let merged = values.into_iter().filter_map(|(name, values)| {
        // The first release merged some counts into one line for each input.
        let lines = values.iter().flat_map(|value| value.lines());
        let value = match ArchiveProperty::find(name).map(ArchiveProperty::merging) {
            Some(Merging::Omit) => return None,
            Some(Merging::Sum) => {
                lines.filter_map(|line| line.parse().ok()).fold(0, u64::saturating_add).to_string()
            }
            Some(Merging::Max) => {
                lines.filter_map(|line| line.parse().ok()).fold(0.0, f64::max).to_string()
            }
            Some(Merging::Lines) | None => {
                shortened(IndexSet::<_>::from_iter(lines).into_iter().map(Into::into).collect())
                    .join("\n")
            }
        };
        Some((name.into(), value))
    });
    merged.collect()
}

pub fn combine(
    inputs: &[MergeInput],
    clocks: &Clocks<'_>,
    missing: &[String],
) -> (Properties, Totals) {
    let (mut properties, mut totals) = (common(inputs), Totals::default());
    totals.incomplete = shortened(
        [missing, &lines_with_origin(inputs, ArchiveProperty::IncompleteBecause)].concat(),
    );
    let gaps = shortened(gaps(inputs, clocks));
    let notices =
        [&gaps[..], &shortened(lines_with_origin(inputs, ArchiveProperty::Notices))].concat();
    properties.extend(clocks.properties());
    let own = [
        (ArchiveProperty::MergedFrom, inputs.len().to_string()),
        (ArchiveProperty::Complete, totals.incomplete.is_empty().to_string()),
        (ArchiveProperty::IncompleteBecause, totals.incomplete.join("\n")),
        (ArchiveProperty::Notices, notices.join("\n")),
    ];
    properties.extend(own.map(|(name, value)| (name.name().into(), value)));
    if !gaps.is_empty() {
        properties.insert(ArchiveProperty::Gaps.name().into(), gaps.join("\n"));
    }

    let (start, end) = clocks.total_extent();
    totals.nanoseconds = end.saturating_sub(start);
    totals.locations = inputs.iter().map(|input| input.events.len()).sum();
    let number = |name: ArchiveProperty| {
        properties.get(name.name()).and_then(|count| count.parse::<u64>().ok())
    };
    let lost = number(ArchiveProperty::LostRecords);
    totals.lost.extend(lost.filter(|&count| count > 0).map(|count| ("in all".into(), count)));
    let ranks: BTreeSet<_> = inputs.iter().filter_map(rank).collect();
    let hosts: IndexSet<_> = inputs.iter().flat_map(|input| host(input).lines()).collect();
    let (count, noun) =
        if ranks.is_empty() { (inputs.len(), "trace") } else { (ranks.len(), "rank") };
    let what =
        format!("{} on {}", counted(count as u64, noun), counted(hosts.len() as u64, "node"));
    let agreement = match clocks.error() {
        Some(0) => "one for all".into(),
        Some(error) => format!("agree within {:.3} ms", error as f64 / 1e6),
        None => "their error is not known: a host's real time was not synchronised".into(),
    };
    totals.remarks = vec![("merged".into(), what), ("clocks".into(), agreement)];
    if let Some(stacks) = StackCounts::read(number) {
        totals.remarks.push(("stacks".into(), stacks.to_string()));
    }
    totals.remarks.extend(Cost::read(&properties).map(|cost| ("cost".into(), cost.to_string())));
    if let Some(events) =
        properties.get(ArchiveProperty::SamplingEvent.name()).filter(|names| names.contains('\n'))
    {
        let events = events.replace('\n', ", ");
        totals.remarks.push(("events".into(), format!("{events}; reports keep them apart")));
    }
    totals.remarks.extend(gaps.into_iter().map(|gap| ("gap".into(), gap)));
    (properties, totals)
}
