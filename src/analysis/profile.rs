//! Adds up the costs of stacks into functions, lines and runtimes.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;

use super::model::{Class, Function, KindShare, Line, Named, Part, Profile};
use super::runtimes::Runtime;
use crate::schema::names::STALL_PREFIX;
use crate::schema::{DeviceKind, TrackKind};
use crate::trace::read::{Cost, Location, NONE, SamplingEvent, Stacks, Trace};

#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub samples: u64,
    /// The weight, in the unit of the costs' sampling event.
    pub amount: f64,
    pub time: f64,
    /// Of the weights of single costs.
    squares: f64,
    lacks_time: bool,
    has_events: bool,
}

impl Sum {
    pub fn of_time(nanoseconds: u64) -> Self {
        Self { amount: nanoseconds as f64, time: nanoseconds as f64, ..Self::default() }
    }

    pub fn nanoseconds(self) -> Option<u64> {
        (!self.lacks_time).then_some(self.time.round() as u64)
    }

    pub fn part_of(self, whole: Self) -> Part {
        Part {
            share: if whole.amount > 0.0 { self.amount / whole.amount } else { 0.0 },
            samples: self.samples,
            ns: whole.nanoseconds().and(self.nanoseconds()),
            events: whole.has_events.then_some(self.amount as u64),
            variance: self.squares,
        }
    }

    /// The mean of `count` sums, of which this is the total.
    pub fn divided_by(self, count: usize) -> Self {
        let (amount, time) = (self.amount / count as f64, self.time / count as f64);
        Self { samples: (self.samples as f64 / count as f64).round() as u64, amount, time, ..self }
    }

    pub fn is_empty(self) -> bool {
        self.samples == 0 && self.amount == 0.0
    }
}

impl From<Cost> for Sum {
    #[inline(always)]
    fn from(cost: Cost) -> Self {
        let (samples, amount) = (cost.samples, cost.amount());
        Self {
            samples,
            amount,
            time: cost.nanoseconds.unwrap_or(0.0),
            squares: if samples > 1 { amount * amount / samples as f64 } else { amount * amount },
            lacks_time: cost.nanoseconds.is_none(),
            has_events: cost.events.is_some(),
        }
    }
}

impl AddAssign for Sum {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.amount += other.amount;
        self.time += other.time;
        self.squares += other.squares;
        self.lacks_time |= other.lacks_time;
        self.has_events |= other.has_events;
    }
}

impl std::iter::Sum for Sum {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut whole = Self::default();
        parts.for_each(|part| whole += part);
        whole
    }
}

impl Class {
    /// The class of the processor whose code a location shows, if it shows any.
    pub fn running(location: &Location) -> Option<Self> {
        use TrackKind::*;
        match location.kind {
            Thread | Cpu => Some(Self::Cpu),
            DeviceThread => Some(match location.device_kind {
                Some(DeviceKind::VectorEngine) => Self::Ve,
                Some(DeviceKind::Gpu | DeviceKind::Other) | None => Self::Accelerator,
            }),
            DeviceSamples => Some(Self::Gpu),
            Marks | Ranges | ApiCalls | Syscalls | Waits | Gil | Io | Stream | SmWindows | Sm
            | Warps | NotRecorded | Metrics | Pauses | LostRecords => None,
        }
    }
}

/// The cost by which functions are ranked.
#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Sort {
    #[default]
    #[value(name = "self")]
    Own,
    Total,
}

impl Sort {
    /// Orders pairs of a self and a total cost, the greatest first. The other cost breaks a tie.
    pub fn compare(self, a: (Part, Part), b: (Part, Part)) -> Ordering {
        let (own, total) = (b.0.share.total_cmp(&a.0.share), b.1.share.total_cmp(&a.1.share));
        match self {
            Self::Own => own.then(total),
            Self::Total => total.then(own),
        }
    }

    pub fn apply(self, functions: &mut [Function]) {
        functions.sort_by(|a, b| {
            self.compare((a.own, a.total), (b.own, b.total)).then_with(|| a.name.cmp(&b.name))
        });
    }
}

/// For each region, the first with the same name and binary. lo2s has a region for each line.
pub fn function_ids(trace: &Trace) -> Vec<usize> {
    let mut first = FxHashMap::default();
    let regions = (0..).zip(&trace.regions);
    regions.map(|(id, r)| *first.entry((&r.name, &r.module)).or_insert(id)).collect()
}

/// Each class of processor has one profile for each sampling event.
pub type ProfileKey = (Class, SamplingEvent);

/// A sum for each stack that was used. They lie close together, which suits the processor's cache.
#[derive(Default)]
pub struct Sums {
    /// For each stack, its position among those used, or [`NONE`].
    positions: Vec<u32>,
    used: Vec<(u32, Sum)>,
}

impl Sums {
    #[inline(always)]
    pub fn add(&mut self, stack: u32, sum: Sum) {
        let position = self.positions.get(stack as usize);
        match position.and_then(|&position| self.used.get_mut(position as usize)) {
            Some((_, known)) => *known += sum,
            None if sum.is_empty() => {}
            None => {
                self.positions.resize(self.positions.len().max(stack as usize + 1), NONE);
                self.positions[stack as usize] = self.used.len() as u32;
                self.used.push((stack, sum));
            }
        }
    }

    /// In the order of their first use.
    pub fn take(&mut self) -> Vec<(u32, Sum)> {
        self.used.iter().for_each(|&(stack, _)| self.positions[stack as usize] = NONE);
        std::mem::take(&mut self.used)
    }
}

/// The greatest first, and equal ones in the order of their keys.
pub fn ranked<K: Ord>(sums: impl IntoIterator<Item = (K, Sum)>) -> Vec<(K, Sum)> {
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| b.1.amount.total_cmp(&a.1.amount).then_with(|| a.0.cmp(&b.0)));
    sums
}

pub fn runtime_shares(
    trace: &Trace,
    (class, sampling_event): ProfileKey,
    sums: [Sum; Runtime::ALL.len()],
) -> impl Iterator<Item = KindShare> {
    let whole = sums.into_iter().sum();
    let used = Runtime::ALL.into_iter().zip(sums).filter(|(_, sum)| sum.amount > 0.0);
    used.map(move |(kind, sum)| KindShare {
        class,
        event: sampling_event.name(trace).map(Into::into),
        measures_time: sampling_event.measures_time(trace),
        kind: kind.name(),
        part: sum.part_of(whole),
    })
}

pub fn summarize(
    (class, sampling_event): ProfileKey,
    stacks: &Stacks<'_>,
    mut sums: Sums,
) -> Profile {
    let trace = stacks.trace;
    let function = function_ids(trace);
    // Own and total sums, and the last stack that added to the total, since functions recur.
    let mut functions = vec![(Sum::default(), Sum::default(), NONE); function.len()];
    let (mut lines, mut stalls) = (BTreeMap::<_, Sum>::new(), BTreeMap::<_, Sum>::new());
    let mut inlined_into = FxHashMap::<usize, BTreeMap<&str, Sum>>::default();
    let is_inlined = |id: u32| trace.contexts.get(id as usize).is_some_and(|c| c.is_inlined);
    let mut whole = Sum::default();
    for (stack, sum) in sums.take() {
        whole += sum;
        let mut is_innermost = true;
        for (id, frame) in stacks.code(stack) {
            let name = trace.region(frame.region).name.as_str();
            if let Some(reason) = name.strip_prefix(STALL_PREFIX).filter(|_| class == Class::Gpu) {
                *stalls.entry(reason).or_default() += sum;
                continue;
            }
            let (own, total, last) = &mut functions[function[frame.region as usize]];
            if std::mem::replace(last, stack) != stack {
                *total += sum;
            }
            if std::mem::take(&mut is_innermost) {
                *own += sum;
                let outer = stacks.code(id).find(|(outer, _)| !is_inlined(*outer));
                if let Some((_, outer)) = outer.filter(|_| is_inlined(id)) {
                    let inlined_into =
                        inlined_into.entry(function[frame.region as usize]).or_default();
                    *inlined_into.entry(&trace.region(outer.region).name).or_default() += sum;
                }
                if let Some(line) = trace.lines.get(frame.line as usize).filter(|l| l.number > 0) {
                    *lines.entry((&line.file, line.number, name)).or_default() += sum;
                }
            }
        }
    }
    let used = functions.into_iter().zip(&trace.regions).enumerate();
    let used = used.filter(|(_, (sums, _))| sums.2 != NONE);
    let mut functions: Vec<_> = used
        .map(|(id, ((own, total, _), region))| Function {
            name: region.name.clone(),
            binary: region.module.clone(),
            own: own.part_of(whole),
            total: total.part_of(whole),
            inlined_into: named(inlined_into.remove(&id).unwrap_or_default()),
        })
        .collect();
    Sort::Own.apply(&mut functions);
    let lines = ranked(lines).into_iter().map(|((file, line, function), sum)| Line {
        file: file.clone(),
        line,
        function: function.into(),
        part: sum.part_of(whole),
    });
    let Part { samples, ns, events, .. } = whole.part_of(whole);
    Profile {
        class,
        event: sampling_event.name(trace).map(Into::into),
        events,
        measures_time: sampling_event.measures_time(trace),
        samples,
        ns,
        functions,
        lines: lines.collect(),
        stalls: named(stalls),
    }
}

/// Ranks sums, each as a part of them all.
pub fn named(sums: BTreeMap<&str, Sum>) -> Vec<Named> {
    let whole = sums.values().copied().sum();
    let rows = ranked(sums).into_iter();
    rows.map(|(name, sum)| Named { name: name.into(), part: sum.part_of(whole) }).collect()
}
