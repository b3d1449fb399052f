//! The summary that is printed at the end of a recording.

use std::path::Path;

use indicatif::{HumanBytes, HumanCount};

use super::overview::{self, Overview};
use crate::analysis::model::{Finding, Gpu, Kernel};
use crate::event::ActivityKind;
use crate::message::{counted, printable, quoted};
use crate::trace::Totals;

/// Other readers hold a descriptor for each location, and the usual limit is 1024.
const MANY_LOCATIONS: usize = 1000;
const NAME_WIDTH: usize = 72;
/// How many functions each source gets, where several were sampled.
const HOTTEST_OF_SEVERAL: usize = 3;
const LONGEST_KERNELS: usize = 3;
const PARALLEL: [ActivityKind; 4] =
    [ActivityKind::MpiCall, ActivityKind::OpenMp, ActivityKind::KokkosRange, ActivityKind::Range];

pub fn text(totals: &Totals, directory: &Path) -> String {
    let mut lines = vec![format!(
        "vesper: recorded {:.2} s into {} ({})",
        totals.nanoseconds as f64 / 1e9,
        quoted(directory),
        HumanBytes(totals.bytes)
    )];
    let mut row = |label: &str, items: Vec<String>| {
        if !items.is_empty() {
            lines.push(format!("  {label:<11} {}", items.join(", ")));
        }
    };
    let by_source = |(name, &count): (&String, &u64)| format!("{} {name}", HumanCount(count));
    row("samples", totals.samples.iter().map(by_source).collect());
    let spans = |is_parallel: bool| {
        let spans = totals.spans.iter();
        let spans = spans.filter(move |(kind, _)| PARALLEL.contains(kind) == is_parallel);
        spans.map(|(&kind, &count)| counted(count, noun(kind)))
    };
    row("traced", spans(true).collect());
    let others = [(totals.part_spans, "span", " on SMs"), (totals.device_readouts, "readout", "")];
    let others = others.into_iter().filter(|(count, ..)| *count > 0);
    let others = others.map(|(count, thing, place)| counted(count, thing) + place);
    row("devices", spans(false).chain(others).collect());
    let mut lost = counted(totals.lost_records(), "record");
    if !totals.lost.is_empty() {
        let sources: Vec<_> = totals.lost.iter().map(by_source).collect();
        lost += &format!(" ({})", sources.join(", "));
    }
    row("lost", vec![lost]);
    for reason in &totals.incomplete {
        row("incomplete", vec![printable(reason)]);
    }
    for (label, text) in &totals.remarks {
        row(label, vec![printable(text)]);
    }
    let overview = Overview::read(totals, directory).unwrap_or_default();
    if let Some(Finding { id, text, cost_ns, .. }) = &overview.finding {
        let cost = cost_ns.map_or(String::new(), |ns| format!(", about {:.2} s", ns as f64 / 1e9));
        row("finding", vec![format!("{} [{id}{cost}]", printable(text))]);
    } else if !overview::is_searched(totals) {
        row("findings", vec!["not searched for in a trace this large; the report has them".into()]);
    }
    row("GPU busy", overview.busy());
    for (rank, kernel) in overview.longest_kernels().enumerate() {
        row(if rank == 0 { "longest" } else { "" }, vec![kernel]);
    }
    for profile in &totals.hottest {
        let (label, shown) = match totals.hottest.len() {
            1 => ("hottest".into(), usize::MAX),
            _ => (format!("hottest {}", printable(&profile.source)), HOTTEST_OF_SEVERAL),
        };
        for (rank, function) in profile.functions.iter().take(shown).enumerate() {
            let (share, name) = (100.0 * function.share, shortened(&function.name));
            let module = shortened(function.module.rsplit('/').next().unwrap_or_default());
            let line = format!("{share:5.1}%  {name}  ({module})");
            row(if rank == 0 { &label } else { "" }, vec![line]);
        }
    }
    if totals.locations > MANY_LOCATIONS {
        let (count, needed) = (totals.locations, totals.locations + 64);
        row("locations", vec![format!("{count}, so other OTF2 tools need `ulimit -n {needed}`")]);
    }
    row("next", vec![format!("vesper report {}", quoted(directory))]);
    lines.join("\n")
}

impl Overview {
    fn busy(&self) -> Vec<String> {
        let share = |gpu: &Gpu| {
            let about = if gpu.estimated_busy_ns > gpu.busy_ns { "an estimated " } else { "" };
            let least = if about.is_empty() && gpu.unknown_ns > gpu.in_use_ns() / 100 {
                "at least "
            } else {
                about
            };
            let (all, busy) = (gpu.in_use_ns().max(1) as f64, gpu.estimated_busy_ns as f64);
            let copies = if gpu.untimed_copies > 0 { ", without copies" } else { "" };
            format!(
                "{} {least}{:.0}% of {:.2} s in use{copies}",
                printable(&gpu.device),
                100.0 * busy / all,
                all / 1e9
            )
        };
        let until = self.until.map(|ns| format!("up to {:.1} s into the trace", ns as f64 / 1e9));
        self.gpus.iter().map(share).chain(until).collect()
    }

    fn longest_kernels(&self) -> impl Iterator<Item = String> {
        let ns = |kernel: &Kernel| kernel.estimate.estimated_ns as f64;
        let all: f64 = self.kernels.iter().map(ns).sum();
        let timed = self.kernels.iter().filter(|kernel| kernel.ns > 0).take(LONGEST_KERNELS);
        timed.map(move |kernel| {
            let estimated = if kernel.is_partial() { "  (estimated)" } else { "" };
            format!(
                "{:5.1}%  {}{estimated}",
                100.0 * ns(kernel) / all,
                shortened(&kernel.short_name)
            )
        })
    }
}

fn noun(kind: ActivityKind) -> &'static str {
    match kind {
        ActivityKind::Kernel => "kernel",
        ActivityKind::Graph => "graph",
        ActivityKind::Copy => "copy",
        ActivityKind::Memset => "memset",
        ActivityKind::CudaCall => "API call",
        ActivityKind::Annotation => "NVTX range",
        ActivityKind::Remark => "remark",
        ActivityKind::MpiCall => "MPI call",
        ActivityKind::OpenMp => "OpenMP span",
        ActivityKind::KokkosRange => "Kokkos range",
        ActivityKind::Range => "annotation",
    }
}

fn shortened(name: &str) -> String {
    let name = printable(name);
    match name.char_indices().nth(NAME_WIDTH) {
        Some((end, _)) => format!("{}...", &name[..end]),
        None => name,
    }
}
