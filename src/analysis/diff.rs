//! What got slower or faster between two reports.

use std::collections::BTreeMap;

use serde::Serialize;

use super::model::{Header, Lost, Part, Profile, Report, VERSION};

#[derive(Serialize)]
pub struct Diff {
    pub version: u32,
    pub before: Side,
    pub after: Side,
    /// The greatest change first.
    pub slower: Vec<Change>,
    pub faster: Vec<Change>,
    /// What the traces have sampled by different events, or have not both timed in full.
    pub not_compared: Vec<String>,
    /// The length of the run, and the total time of each profile and of all kernels.
    pub totals: Vec<Change>,
    /// The share by which a total may grow, and the totals that have grown more, beyond the noise.
    pub fail_if_slower: Option<f64>,
    pub regressions: Vec<Change>,
}

#[derive(Serialize)]
pub struct Side {
    pub trace: Header,
    pub lost: Lost,
}

#[derive(Clone, Serialize)]
pub struct Change {
    pub what: String,
    pub name: String,
    /// `ns` or `samples`.
    pub unit: &'static str,
    pub before: u64,
    pub after: u64,
    /// Where both sides weigh their samples by this event, its counts decide what has changed.
    pub event: Option<String>,
    pub before_events: Option<u64>,
    pub after_events: Option<u64>,
    /// Whether chance could explain it: it is within two standard errors of the sample counts.
    pub within_noise: bool,
}

/// How the two sides of a row are compared.
#[derive(Clone, Copy)]
struct Measure<'a> {
    /// `None` if they cannot be.
    unit: Option<&'static str>,
    /// The event that both count, and what one of them weighs in the ranking.
    event: Option<(&'a str, f64)>,
}

#[derive(Clone, Copy, Default)]
struct Value {
    amount: u64,
    events: u64,
    /// Of the events if they are compared, and else of the amount.
    variance: f64,
}

/// Starting and ending processes makes the length of a run vary by about this much.
const LENGTH_NOISE_NS: u64 = 50_000_000;
/// Any total may change by this share of the run's length, without that being more than noise.
const TOTAL_NOISE: f64 = 0.01;

const TIME: Measure<'_> = Measure { unit: Some("ns"), event: None };

/// By what it is, its name and its binary's name. The binary's directory differs between builds.
#[derive(Default)]
struct Rows<'a>(BTreeMap<(String, &'a str, &'a str), (Measure<'a>, [Value; 2])>);

impl<'a> Rows<'a> {
    fn add(
        &mut self,
        side: usize,
        key: (String, &'a str, &'a str),
        measure: Measure<'a>,
        part: Part,
    ) {
        let (known, values) = self.0.entry(key).or_insert((measure, Default::default()));
        known.unit = known.unit.and(measure.unit);
        let amount = part.ns.filter(|_| measure.unit == TIME.unit).unwrap_or(part.samples);
        let value = &mut values[side];
        value.amount = value.amount.saturating_add(amount);
        value.events = value.events.saturating_add(part.events.unwrap_or(0));
        value.variance += match (measure.event, part.samples) {
            (Some(_), _) => part.variance,
            (None, 0) => 0.0,
            (None, samples) => (amount as f64).powi(2) / samples as f64,
        };
    }

    /// With `as_total`, all functions of a profile are one row.
    fn add_functions(&mut self, side: usize, reports: [&'a Report; 2], as_total: bool) {
        let (report, other) = (reports[side], reports[1 - side]);
        for profile in &report.profiles {
            let noun = if as_total { "total" } else { "function" };
            let mut what = format!("{} {noun}", profile.class.name());
            let mut peers = other.profiles.iter().filter(|peer| peer.class == profile.class);
            let has_peers = peers.clone().next().is_some();
            let is_one_of_several = [report, other].iter().any(|r| r.has_several(profile.class));
            if is_one_of_several {
                what += &format!(" by {}", profile.event.as_deref().unwrap_or("calls"));
            }
            let measure = match peers.find(|peer| !is_one_of_several || peer.event == profile.event)
            {
                None if has_peers => Measure { unit: None, event: None },
                peer => measure(profile, peer.unwrap_or(profile)),
            };
            for function in &profile.functions {
                let binary = function.binary.rsplit('/').next().unwrap_or_default();
                let (name, binary) = if as_total { ("", "") } else { (&*function.name, binary) };
                self.add(side, (what.clone(), name, binary), measure, function.own);
            }
        }
    }

    fn add_time(&mut self, side: usize, what: &str, name: &'a str, ns: u64, is_partial: bool) {
        let part = Part { share: 0.0, samples: 0, ns: Some(ns), events: None, variance: 0.0 };
        let measure = Measure { unit: TIME.unit.filter(|_| !is_partial), ..TIME };
        self.add(side, (what.into(), name, ""), measure, part);
    }

    fn add_times(&mut self, side: usize, report: &'a Report) {
        let mut add = |what: &str, name, ns, is_partial| {
            self.add_time(side, what, name, ns, is_partial);
        };
        report.kernels.iter().for_each(|k| add("kernel", &k.name, k.ns, k.is_partial()));
        report.copies.iter().for_each(|copy| add("copy", &copy.name, copy.ns, copy.is_partial()));
        report
            .gpus
            .iter()
            .for_each(|gpu| add("idle", &gpu.device, gpu.idle_ns, gpu.unknown_ns > 0));
        report.spans.iter().for_each(|span| add(&span.kind, &span.name, span.ns, false));
    }
}

/// Different events can be compared only as time, and only if both measure time.
fn measure<'a>(one: &'a Profile, other: &'a Profile) -> Measure<'a> {
    let (is_alike, ns) = (one.event == other.event, one.ns.zip(other.ns));
    let events = one.events.zip(other.events).filter(|_| is_alike);
    let unit = match ns {
        Some(_) => TIME.unit.filter(|_| is_alike || one.measures_time && other.measures_time),
        None => (events.is_some() || is_alike && one.ns == other.ns).then_some("samples"),
    };
    let sum = |(a, b): (u64, u64)| (a as f64 + b as f64).max(1.0);
    let amount = sum(ns.unwrap_or((one.samples, other.samples)));
    Measure { unit, event: one.event.as_deref().zip(events.map(|events| amount / sum(events))) }
}

impl Change {
    /// The two figures that decide it.
    pub fn figures(&self) -> (u64, u64) {
        self.before_events.zip(self.after_events).unwrap_or((self.before, self.after))
    }
}

/// Each comparable row with the size of its step, and the names of the other rows.
fn changes(rows: Rows<'_>) -> (Vec<(f64, Change)>, Vec<String>) {
    let (mut changes, mut not_compared) = (Vec::new(), Vec::new());
    for ((what, name, _), (Measure { unit, event }, [old, new])) in rows.0 {
        let Some(unit) = unit else {
            not_compared.push(format!("{what} {name}"));
            continue;
        };
        let step =
            event.map_or(old.amount.abs_diff(new.amount), |_| old.events.abs_diff(new.events));
        let change = Change {
            what,
            name: name.into(),
            unit,
            before: old.amount,
            after: new.amount,
            event: event.map(|event| event.0.into()),
            before_events: event.map(|_| old.events),
            after_events: event.map(|_| new.events),
            within_noise: step as f64 <= 2.0 * (old.variance + new.variance).sqrt(),
        };
        changes.push((step as f64 * event.map_or(1.0, |event| event.1), change));
    }
    (changes, not_compared)
}

fn totals(reports: [&Report; 2]) -> Vec<Change> {
    const LENGTH: &str = "length";
    let mut rows = Rows::default();
    let lengths = reports.map(|report| report.trace.to_ns - report.trace.from_ns);
    for (side, report) in reports.into_iter().enumerate() {
        rows.add_time(side, LENGTH, "", lengths[side], false);
        rows.add_functions(side, reports, true);
        for kernel in &report.kernels {
            rows.add_time(side, "kernel total", "", kernel.ns, kernel.is_partial());
        }
    }
    let totals = changes(rows).0.into_iter().map(|(step, mut change)| {
        let floor = if change.what == LENGTH { LENGTH_NOISE_NS as f64 } else { 0.0 };
        let noise = floor.max(TOTAL_NOISE * lengths[0] as f64);
        change.within_noise |= change.unit == "ns" && step <= noise;
        change
    });
    totals.collect()
}

pub fn between(before: &Report, after: &Report, top: usize, fail_if_slower: Option<f64>) -> Diff {
    let (mut rows, reports) = (Rows::default(), [before, after]);
    for (side, report) in reports.into_iter().enumerate() {
        rows.add_functions(side, reports, false);
        rows.add_times(side, report);
    }
    let (mut changes, not_compared) = changes(rows);
    changes.retain(|(_, change)| change.figures().0 != change.figures().1);
    changes.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (mut slower, mut faster): (Vec<_>, _) =
        changes.into_iter().map(|pair| pair.1).partition(|c| c.figures().1 > c.figures().0);
    slower.truncate(top);
    faster.truncate(top);
    let totals = totals(reports);
    let regressions = totals.iter().filter(|total| {
        let (old, new) = total.figures();
        let is_over = |limit: f64| new as f64 > old as f64 * (1.0 + limit);
        !total.within_noise && fail_if_slower.is_some_and(is_over)
    });
    let regressions = regressions.cloned().collect();
    let [before, after] = reports.map(|r| Side { trace: r.trace.clone(), lost: r.lost.clone() });
    Diff {
        version: VERSION,
        before,
        after,
        slower,
        faster,
        not_compared,
        totals,
        fail_if_slower,
        regressions,
    }
}
