//! The text of `report --sm`.

use super::layout::{elided, width, wrapped};
use super::table;
use crate::analysis::sm::{Blamed, Kernel, Sm, SmReport, SmUse, percent};
use crate::message::{counted, printable};

pub const KERNELS_SHOWN: usize = 10;

pub fn to_text(report: &SmReport) -> String {
    let traced: u64 = report.kernels.iter().map(|it| it.launches + it.interrupted_launches).sum();
    let mut lines = vec![format!(
        "SMs were watched for {} in {}: {} traced, {} not. Probes can stretch a kernel.",
        time(report.watched_ns),
        counted(report.windows, "window"),
        counted(traced, "launch"),
        report.untraced_launches
    )];
    lines.extend(
        (report.lost_records > 0)
            .then(|| format!("The trace lost {}.", counted(report.lost_records, "record"))),
    );
    let width = width();
    let mut out: String = lines.iter().map(|line| wrapped("", line, width)).collect();
    for gpu in &report.gpus {
        out += &format!(
            "\nSM time of {}, estimated for {} in use\n",
            printable(&gpu.gpu),
            time(gpu.ns)
        );
        for (label, text) in use_rows(gpu) {
            out += &wrapped(&format!("  {label:<11} "), &printable(&text), width);
        }
    }
    for kernel in report.kernels.iter().take(KERNELS_SHOWN) {
        out += &format!("\n{}\n", elided(&printable(&kernel.short_name), width));
        out += &wrapped("  ", &format!("{}.", kernel.verdict), width);
        for (label, text) in rows(kernel) {
            out += &wrapped(&format!("  {label:<11} "), &printable(&text), width);
        }
    }
    if let Some(more @ 1..) = report.kernels.len().checked_sub(KERNELS_SHOWN) {
        out += &format!("\n--json has {more} more, and the figures of each SM.\n");
    }
    out
}

fn use_rows(gpu: &SmUse) -> Vec<(&'static str, String)> {
    let share = |share| table::share(share).0;
    let blamed = |all: f64, kernels: &[Blamed]| {
        let kernels = kernels.iter().filter(|kernel| kernel.share >= 0.001).take(3);
        let kernels =
            kernels.map(|kernel| format!("{} in {}", share(kernel.share), kernel.short_name));
        match Vec::from_iter(kernels).join(", ") {
            kernels if kernels.is_empty() => share(all),
            kernels => format!("{}: {kernels}", share(all)),
        }
    };
    let unknown = match gpu.unestimated_launches {
        0 => String::new(),
        count => format!(", or one of {} that have no estimate", counted(count, "launch")),
    };
    let mut rows = vec![
        ("busy", share(gpu.busy)),
        ("small grids", blamed(gpu.small_grids, &gpu.small_grid_kernels)),
        ("tails", blamed(gpu.tails, &gpu.tail_kernels)),
        ("gaps", format!("{}: no kernel ran{unknown}", share(gpu.gaps))),
    ];
    let others = format!("{}: another process had the GPU", share(gpu.other_processes));
    rows.extend((gpu.other_processes > 0.0).then_some(("shared", others)));
    rows
}

/// "1 to 2", or the one value where both read the same.
fn range(least: String, greatest: String) -> String {
    if least == greatest { greatest } else { format!("{least} to {greatest}") }
}

fn rows(kernel: &Kernel) -> Vec<(&'static str, String)> {
    let shape = |[x, y, z]: [u64; 3]| format!("{x}×{y}×{z}");
    let mut launches =
        format!("{} on {}, {} in all", kernel.launches, kernel.gpu, time(kernel.time_ns));
    if kernel.inferred_launches > 0 {
        launches += &format!("; the ends of {} are estimates", kernel.inferred_launches);
    }
    if kernel.untraced_launches > 0 {
        let (more, all) = (kernel.untraced_launches, time(kernel.estimated_ns));
        launches += &format!("; an estimated {all} with the {more} that were not traced");
    }
    if kernel.interrupted_launches > 0 {
        let (more, lost) = (kernel.interrupted_launches, time(kernel.other_process_ns));
        launches +=
            &format!("; left out are {more} in which another process had the GPU for {lost}");
    }
    let fit = kernel.blocks_per_sm.map_or(String::new(), |fit| format!(", {fit} to an SM"));
    let span = |value: fn(&Sm) -> u64| {
        let values = || {
            kernel
                .sms
                .iter()
                .map(value)
                .chain((kernel.usable_sms > kernel.sms.len() as u64).then_some(0))
        };
        (values().min().unwrap_or(0), values().max().unwrap_or(0))
    };
    let (blocks, busy, cores) = (span(|sm| sm.blocks), span(|sm| sm.busy_ns), &kernel.sub_cores);
    let mut rows = vec![
        ("launches", launches),
        ("shape", format!("{} blocks of {} threads{fit}", shape(kernel.grid), shape(kernel.block))),
        (
            "each SM",
            format!(
                "{} block{}, busy for {}; balance {}",
                range(blocks.0.to_string(), blocks.1.to_string()),
                if blocks == (1, 1) { "" } else { "s" },
                range(time(busy.0), time(busy.1)),
                percent(kernel.balance)
            ),
        ),
    ];
    let tallest = kernel.busy_histogram.iter().copied().max().unwrap_or(0).max(1);
    for (tenth, &count) in kernel.busy_histogram.iter().enumerate().filter(|(_, count)| **count > 0)
    {
        let bar = "█".repeat((count as f64 * 30.0 / tallest as f64).ceil() as usize);
        let range = format!("{}-{}%", tenth * 10, tenth * 10 + 10);
        rows.push(("", format!("{range:>7} busy  {bar} {}", counted(count, "SM"))));
    }
    rows.push((
        "tail",
        format!(
            "{} of SM time is idle at the end ({})",
            time(kernel.tail_ns),
            percent(kernel.tail_share)
        ),
    ));
    let warps = cores.warps.map(|count| count.to_string()).join(", ");
    rows.push((
        "sub-cores",
        format!("{warps} warps (inferred); round-robin gives {:.1} each", cores.round_robin_warps),
    ));
    rows.push(("idle lanes", percent(kernel.idle_lane_share)));
    if let Some(counts) = &kernel.clusters_by_gpc {
        let counts: Vec<_> =
            counts.iter().map(|(gpc, count)| format!("GPC {gpc}: {count:.0}")).collect();
        rows.push(("clusters", counts.join(", ")));
    }
    rows.extend(
        kernel
            .remote_accesses
            .map(|count| ("remote", counted(count, "access") + " to distributed shared memory")),
    );
    rows
}

fn time(nanoseconds: u64) -> String {
    table::time(nanoseconds).0
}
