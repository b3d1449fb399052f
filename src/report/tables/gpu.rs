//! The lines and tables of a report that are about GPUs.

use super::{FEW, bytes, place, shares};
use crate::analysis::model::*;
use crate::report::table::*;
use crate::schema::MetricName;

pub fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    for gpu in report.gpus.iter().filter(|_| report.gpus.len() <= FEW) {
        let [busy, idle, unknown, estimate] =
            [gpu.busy_ns, gpu.idle_ns, gpu.unknown_ns, gpu.estimated_busy_ns].map(|ns| time(ns).0);
        let mut text = format!("{}: {busy} busy, {idle} idle", gpu.device);
        text.extend((gpu.unknown_ns > 0).then(|| format!(", {unknown} not known")));
        let is_estimated = gpu.estimated_busy_ns > gpu.busy_ns;
        text.extend(is_estimated.then(|| format!("; an estimated {estimate} busy in all")));
        facts.push(("GPU use", text));
    }
    if report.gpus.iter().any(|gpu| gpu.untimed_copies > 0) {
        let text = "copies and memsets: their time counts as idle or as not known";
        facts.push(("not timed", format!("{text}; --cuda alone times them")));
    }
    let [on_gpus, on_cpus] = [MetricName::GpuPageFaults, MetricName::CpuPageFaults].map(|name| {
        let rows = report.metrics.iter().filter(|metric| metric.name == name.name());
        rows.filter_map(|metric| metric.increase).sum::<f64>() as u64
    });
    if on_gpus > 0 || on_cpus > 0 {
        let [on_gpus, on_cpus] = [on_gpus, on_cpus].map(|faults| count(faults).0);
        facts
            .push(("managed", format!("page faults: {on_gpus} groups on GPUs, {on_cpus} on CPUs")));
    }
    facts
}

pub fn tables(report: &Report) -> Vec<Table> {
    let gaps = report.idle_gaps.iter().map(|gap| {
        let doing = if gap.cpu.is_empty() { "no samples".into() } else { shares(&gap.cpu) };
        [time(gap.ns), time(gap.start_ns), text(&gap.device), text(doing)]
    });
    let mut tables = vec![
        gpus(&report.gpus),
        kernels(&report.kernels),
        occupancy(&report.kernels),
        ranges(&report.gpu_ranges),
        copies(&report.copies),
        nccl(&report.nccl),
        synchronisations(&report.synchronisations),
        Table::new("Longest GPU idle gaps", "idle,from,device,the CPUs were in", gaps),
    ];
    tables.extend(memory(&report.gpu_memory));
    tables
}

fn unless_zero(value: u64, cell: fn(u64) -> Cell) -> Cell {
    maybe((value > 0).then_some(value), cell)
}

/// The line and the callers.
fn site(Callers { callers, file, line }: &Callers) -> [Cell; 2] {
    let line = file.as_ref().zip(*line).map(|(file, line)| place(file, line));
    [text(line.unwrap_or_default()), text(callers.join(" < "))]
}

fn gpus(gpus: &[Gpu]) -> Table {
    let rows = gpus.iter().filter(|_| gpus.len() > FEW).map(|gpu| {
        let estimate = maybe(Some(gpu.estimated_busy_ns).filter(|&ns| ns > gpu.busy_ns), time);
        let unknown = unless_zero(gpu.unknown_ns, time);
        [time(gpu.busy_ns), time(gpu.idle_ns), unknown, estimate, text(&gpu.device)]
    });
    Table::new("GPUs", "busy,idle,not known,estimated busy,device", rows)
        .note(true, "from the first kernel or copy to the last")
}

fn kernels(kernels: &[Kernel]) -> Table {
    let is_only_probed = |it: &Kernel| it.probed > 0 && it.probed + it.untimed == it.launches;
    let rows = kernels.iter().map(|k| {
        let (timed, Estimate { estimated_ns, estimated_error_ns, .. }) =
            (k.launches - k.untimed, k.estimate);
        let mean = match k.untimed {
            0 => k.ns / timed.max(1),
            _ => estimated_ns / (k.launches - k.estimate.unestimated).max(1),
        };
        let [all, mean, max] =
            [estimated_ns, mean, k.max_ns].map(|ns| maybe((timed > 0).then_some(ns), time));
        let (error, untimed) =
            (unless_zero(estimated_error_ns, time), unless_zero(k.untimed, count));
        let name = text(if is_only_probed(k) {
            format!("* {}", k.short_name)
        } else {
            k.short_name.clone()
        });
        [all, error, count(k.launches), untimed, mean, max, name]
    });
    let is_estimated = kernels.iter().any(|kernel| kernel.estimate.estimated_ns != kernel.ns);
    let title = if is_estimated { "Kernels, estimated" } else { "Kernels" };
    let left_out: u64 = kernels.iter().map(|kernel| kernel.estimate.unestimated).sum();
    Table::new(title, "time,error,launches,untimed,mean,max,kernel", rows)
        .note(is_estimated, "times are scaled up from the launches that were timed")
        .note(left_out > 0, format!("times leave out {} untimed launches", count(left_out).0))
        .note(kernels.iter().any(is_only_probed), "probes may have stretched those with a *")
}

fn occupancy(kernels: &[Kernel]) -> Table {
    let rows = kernels.iter().filter_map(|kernel| {
        let it = kernel.occupancy.filter(|occupancy| occupancy.theoretical < 1.0)?;
        let limit = match it.limited_by {
            Limit::Warps | Limit::Blocks => "block size",
            Limit::Registers => "registers",
            Limit::SharedMemory => "shared memory",
        };
        let (shared, name) = (bytes(Some(it.shared_memory_bytes)), text(&kernel.short_name));
        Some([
            share(it.theoretical),
            text(limit),
            count(it.threads),
            count(it.registers),
            shared,
            name,
        ])
    });
    Table::new("Occupancy", "at most,limited by,threads,registers,shared,kernel", rows)
        .note(true, "theoretical, of the kernels that cannot fill an SM with warps")
}

fn ranges(ranges: &[RangeTime]) -> Table {
    let rows = ranges.iter().map(|range| {
        let own = unless_zero(range.estimated_self_ns, time);
        [unless_zero(range.estimated_ns, time), own, count(range.launches), text(&range.name)]
    });
    Table::new("GPU time of NVTX ranges", "time,outside inner ranges,launches,range", rows)
        .note(true, "of the work that was launched within them")
        .note(ranges.iter().any(|range| range.estimated_ns > range.ns), "times are estimated")
}

fn copies(copies: &[Transfer]) -> Table {
    let rows = copies.iter().map(|copy| {
        let rate = maybe(copy.bytes_per_second, |rate| quantity(rate, "B/s"));
        let bytes = maybe(copy.bytes_per_second, |_| quantity(copy.bytes as f64, "B"));
        let all = maybe((copy.untimed < copy.count).then_some(copy.estimate.estimated_ns), time);
        let [untimed, pageable] =
            [copy.untimed, copy.pageable].map(|some| unless_zero(some, count));
        [all, count(copy.count), untimed, pageable, bytes, rate, text(&copy.name)]
    });
    let is_estimated = copies.iter().any(|copy| copy.estimate.estimated_ns > copy.ns);
    Table::new("Copies", "time,count,untimed,pageable,bytes,bandwidth,kind", rows)
        .note(is_estimated, "times are estimated; the rest is of the copies that were seen")
}

fn nccl(calls: &[NcclCalls]) -> Table {
    let rows = calls.iter().map(|row| {
        let rate = maybe(row.bytes_per_second, |rate| quantity(rate, "B/s"));
        let communicator = text(row.communicator.as_deref().unwrap_or_default());
        let (ns, overlap) = (unless_zero(row.ns, time), maybe(row.overlap, share));
        [
            ns,
            count(row.calls),
            bytes(Some(row.bytes)),
            rate,
            overlap,
            communicator,
            text(&row.operation),
        ]
    });
    Table::new("NCCL", "GPU time,calls,bytes,bandwidth,overlap,communicator,operation", rows)
        .note(true, "the overlap is with kernels that compute")
}

fn synchronisations(calls: &[Synchronisation]) -> Table {
    let rows = calls.iter().map(|row| {
        let [line, callers] = site(&row.site);
        [time(row.ns), count(row.count), time(row.max_ns), text(&row.call), line, callers]
    });
    Table::new("Where the host waited for a GPU", "time,count,max,in,at,called from", rows)
        .note(calls.iter().any(|row| row.inferred), "callers are estimated from some of the calls")
}

fn memory(all: &[MemoryUse]) -> [Table; 2] {
    let rows = all.iter().map(|it| {
        let [peak, unfreed] = [it.peak_bytes, it.unfreed_bytes].map(|n| bytes(Some(n)));
        let [allocations, frees] = [it.allocations, it.frees].map(count);
        [
            peak,
            time(it.peak_at_ns),
            allocations,
            frees,
            unfreed,
            text(&it.memory),
            text(&it.process),
        ]
    });
    // Of each kind of memory, the process with the highest peak.
    let is_first =
        |(at, it): &(usize, &MemoryUse)| all[..*at].iter().all(|other| other.memory != it.memory);
    let holders = all.iter().enumerate().filter(is_first).flat_map(|(_, it)| {
        it.held_at_peak.iter().map(|holder| {
            let [line, callers] = site(&holder.site);
            [bytes(Some(holder.bytes)), count(holder.allocations), text(&it.memory), line, callers]
        })
    });
    [
        Table::new("CUDA memory", "peak,reached,allocations,frees,not freed,memory,process", rows),
        Table::new("Who held the peak", "bytes,allocations,memory,at,allocated by", holders),
    ]
}
