//! Lays out a report as labelled lines and tables, for both the terminal and the page.

mod gpu;
mod parallel;

use std::collections::BTreeSet;

use super::table::*;
use super::{findings, function_counters, lost};
use crate::analysis::model::*;
use crate::machine::{parse_list, ranges};
use crate::message::counted;
use crate::schema::unit;
use crate::trace::read::of_launch;

/// Up to this many GPUs or energy counters get a line each, and more get a table.
const FEW: usize = 2;
const NAMED_LAUNCHES: usize = 5;

/// Labelled lines that say what was recorded, and which part of it is shown.
pub fn header_facts(header: &Header) -> Vec<(&'static str, String)> {
    let Header { hosts, date, creator, length_ns, from_ns, to_ns, filters, .. } = header;
    let mut run = vec![time(*length_ns).0];
    match &hosts[..] {
        [] => {}
        [host] => run.push(format!("on {host}")),
        _ => run.push(format!("on {} hosts", hosts.len())),
    }
    run.extend(date.iter().map(|date| format!("at {date}")));
    run.extend((!creator.is_empty()).then(|| format!("by {creator}")));
    let mut facts = vec![("recorded", run.join(" "))];
    if let pauses @ [_, ..] = &header.pauses[..] {
        let paused = time(pauses.iter().map(|(start, end)| end - start).sum()).0;
        let pauses = counted(pauses.len() as u64, "pause");
        facts.push(("paused", format!("{paused} of that, in {pauses}")));
    }
    match header.clock_error_ns {
        Some(0) => {}
        Some(error) => facts.push(("clocks", format!("agree within {}", time(error).0))),
        None => facts.push(("clocks", "their error is not known".into())),
    }
    facts.push(("launches", launches(&header.launches)));
    facts.push(("sampled by", header.events.join(", ")));
    let is_cut = to_ns - from_ns < *length_ns;
    let window = is_cut.then(|| format!("from {} to {}", time(*from_ns).0, time(*to_ns).0));
    facts.push(("only", Vec::from_iter(window.iter().chain(filters).cloned()).join(", ")));
    facts.retain(|fact| !fact.1.is_empty());
    facts
}

fn launches(all: &[Launch]) -> String {
    let named = all.iter().take(NAMED_LAUNCHES).map(|Launch { number, ranks, program }| {
        format!("{number}: {} of {program}", counted(*ranks as u64, "rank"))
    });
    let more = (all.len() > NAMED_LAUNCHES).then(|| format!("{} in all", all.len()));
    Vec::from_iter(named.chain(more)).join("; ")
}

/// Labelled lines about the whole run.
pub fn facts(report: &Report) -> Vec<(&'static str, String)> {
    let mut facts = header_facts(&report.trace);
    for kinds in report.kinds.chunk_by(|a, b| {
        (a.class, &a.event, a.part.events.is_some()) == (b.class, &b.event, b.part.events.is_some())
    }) {
        let KindShare { class, event, measures_time, part, .. } = &kinds[0];
        let event = event.as_deref().unwrap_or("calls");
        let is_time = part.events.is_none() || *measures_time && part.ns.is_some();
        let shares = kinds.iter().map(|KindShare { kind, part, .. }| {
            let amount = match (part.events.filter(|_| !is_time), part.ns) {
                (Some(events), _) => format!("{} {event}", count(events).0),
                (None, Some(ns)) => time(ns).0,
                (None, None) => counted(part.samples, "sample"),
            };
            format!("{} {kind} ({amount})", share(part.share).0)
        });
        let mut text = shares.collect::<Vec<_>>().join(", ");
        if is_time && *class != Class::Gpu && report.has_several(*class) {
            text += &format!(", by {event}");
        }
        let label = match class {
            Class::Cpu => "CPU time",
            Class::Ve => "VE time",
            Class::Gpu => "kernel time",
            Class::Accelerator => "device time",
        };
        facts.push((if is_time { label } else { "CPU events" }, text));
    }
    facts.extend(gpu::facts(report));
    facts.extend(findings::efficiency(&report.efficiency));
    facts.extend(parallel::facts(&report.mpi));
    facts.extend(report.undecided.iter().map(|text| ("undecided", text.clone())));
    for row in report.energy.iter().filter(|_| report.energy.len() <= FEW) {
        let [joules, watts, device, source] = energy(row).map(|cell| cell.0);
        facts.push(("energy", format!("{device}: {joules} at {watts} ({source})")));
    }
    facts.extend(report.cost.iter().map(|cost| ("cost", cost.to_string())));
    facts.extend(lost::facts(&report.lost));
    facts.retain(|fact| !fact.1.is_empty());
    facts
}

/// The tables that have rows. `is_long` adds those for which a screen has no room.
pub fn tables(report: &Report, is_long: bool) -> Vec<Table> {
    let mut tables = vec![parallel::hang(&report.mpi), rank_positions(&report.rank_positions)];
    tables.extend(report.profiles.iter().flat_map(|one| profile(report, one)));
    tables.extend(function_counters::tables(&report.function_counters));
    tables.extend(parallel::tables(report, is_long));
    tables.extend(gpu::tables(report));
    let spans =
        report.spans.iter().map(|s| [time(s.ns), count(s.count), text(&s.kind), text(&s.name)]);
    tables.push(Table::new("Calls, ranges and waits", "time,count,kind,name", spans));
    let waits = report.waits.iter().map(|wait| {
        let line = wait.file.as_ref().zip(wait.line).map(|(file, line)| place(file, line));
        let callers =
            if wait.inferred { "inferred: " } else { "" }.to_owned() + &wait.callers.join(" < ");
        let (line, callers) = (text(line.unwrap_or_default()), text(callers));
        [time(wait.ns), count(wait.count), text(&wait.call), line, callers]
    });
    tables.push(Table::new("Where threads were blocked", "time,count,in,at,called from", waits));
    let gil = report.gil.iter().map(|row| {
        let functions = if row.held_ns > row.waited_ns { &row.held_in } else { &row.waited_in };
        let thread = text(format!("{} of {}", row.thread, row.process));
        [time(row.held_ns), time(row.waited_ns), thread, text(shares(functions))]
    });
    let gil = Table::new("Python's GIL", "held,waited,thread,mostly in", gil);
    tables.push(gil.note(true, "while some thread waited for it; times are estimated"));
    let marks = report.marks.iter().map(|mark| [time(mark.time_ns), text(&mark.name)]);
    tables.push(Table::new("Marks", "at,mark", marks));
    let io = report.io.iter();
    let io =
        io.map(|io| [quantity(io.bytes as f64, "B"), count(io.operations), text(&io.location)]);
    tables.push(Table::new("I/O", "bytes,operations,where", io));
    let files = report.files.iter().map(|file| {
        let [read, written] = [file.read_bytes, file.written_bytes].map(|n| bytes(Some(n)));
        [time(file.ns), count(file.operations), read, written, text(&file.file)]
    });
    tables.push(Table::new("Files", "time,operations,read,written,file", files));
    tables.push(processes(&report.processes));
    let threads = report.ve_threads.iter().map(|thread| {
        let (mflops, length) = (maybe(thread.mflops, number), maybe(thread.vector_length, number));
        [mflops, length, maybe(thread.vector_operation_ratio, share), text(&thread.name)]
    });
    tables.push(Table::new("VE threads", "MFLOPS,vector length,vector operations,thread", threads));
    let imbalance = report.imbalance.iter().map(|row| {
        let (members, class) = (row.members, row.class.name());
        let between = match &row.process {
            Some(process) => format!("{members} {class} threads of {process}"),
            None => format!("{members} ranks{} on {class}s", of_launch(row.launch)),
        };
        let event =
            row.event.as_ref().filter(|_| report.has_several(row.class) || !row.measures_time);
        let between = event.map_or(between.clone(), |event| format!("{between}, by {event}"));
        let [max, mean] =
            [row.max_ns, row.mean_ns].map(|ns| maybe(ns.filter(|_| row.measures_time), time));
        [share(row.imbalance), max, mean, text(&row.slowest), text(between)]
    });
    let imbalance = Table::new("Imbalance", "over mean,max,mean,slowest,between", imbalance);
    tables.push(imbalance.note(true, "compute time alone"));
    let energy = report.energy.iter().filter(|_| report.energy.len() > FEW).map(energy);
    let energy = Table::new("Energy", "energy,mean,device,source", energy);
    tables.push(energy.note(true, "of whole devices, whoever used them"));
    let is_counter = |m: &&MetricSummary| {
        m.device.ends_with(Class::Cpu.name()) && m.increase.is_some() && m.unit != unit::JOULE
    };
    let metrics = report.metrics.iter().filter(|metric| is_long || is_counter(metric)).map(|m| {
        let is_scaled = m.unit.starts_with('M');
        let cell = |value| maybe(value, |v| if is_scaled { number(v) } else { quantity(v, "") });
        let unit =
            text(if matches!(m.unit.as_str(), unit::ONE | unit::COUNT) { "" } else { &m.unit });
        [cell(m.increase), cell(m.mean), cell(m.max), unit, text(&m.device), text(&m.name)]
    });
    let title = if is_long { "Metrics" } else { "Counters" };
    tables.push(Table::new(title, "increase,mean,max,unit,device,metric", metrics));
    let notices = report.lost.notices.iter().filter(|_| is_long).map(|notice| [text(notice)]);
    tables.push(Table::new("Notices", "while recording", notices));
    tables.retain(|table| !table.rows.is_empty());
    tables.into_iter().map(Table::without_empty_columns).collect()
}

/// Empty for 0.
fn bytes(bytes: Option<u64>) -> Cell {
    maybe(bytes.filter(|&bytes| bytes > 0), |bytes| quantity(bytes as f64, unit::BYTE))
}

fn processes(processes: &[ProcessUsage]) -> Table {
    let rows = processes.iter().map(|p| {
        let cpus = p.threads.iter().filter_map(|thread| parse_list(&thread.allowed_cpus));
        [
            time(p.user_ns),
            time(p.system_ns),
            time(p.runnable_ns),
            bytes(p.max_resident_bytes),
            count(p.minor_faults.saturating_add(p.major_faults)),
            bytes(p.read_bytes),
            bytes(p.written_bytes),
            text(ranges(&cpus.flatten().collect())),
            text(&p.process),
        ]
    });
    Table::new("Processes", "user,system,runnable,memory,faults,read,written,CPUs,process", rows)
        .note(true, "up to their last readings")
}

fn shares(parts: &[Named]) -> String {
    let parts =
        parts.iter().map(|named| format!("{:.0}% {}", named.part.share * 100.0, named.name));
    Vec::from_iter(parts).join(", ")
}

fn rank_positions(positions: &[RankPosition]) -> Table {
    let rows = positions.iter().map(|position| {
        let line = position.file.as_ref().zip(position.line).map(|(file, line)| place(file, line));
        [
            count(position.ranks.len() as u64),
            text(ranges(&position.ranks.iter().copied().collect()) + &of_launch(position.launch)),
            text(position.call.as_deref().unwrap_or("(ended, or not seen)")),
            text(line.unwrap_or_default()),
            text(position.callers.join(" < ")),
        ]
    });
    let launch = positions.iter().find(|it| it.odd).and_then(|it| it.launch);
    let odd = positions.iter().filter(|it| it.odd && it.launch == launch);
    let odd = BTreeSet::from_iter(odd.flat_map(|it| it.ranks.clone()));
    let subject = if odd.len() == 1 { "the odd one is rank" } else { "the odd ones are ranks" };
    Table::new("Where the ranks were at the end", "count,ranks,in,at,called from", rows)
        .note(!odd.is_empty(), format!("{subject} {}{}", ranges(&odd), of_launch(launch)))
}

pub fn place(file: &str, line: u32) -> String {
    format!("{}:{line}", file.rsplit('/').next().unwrap_or_default())
}

fn energy(row: &Energy) -> [Cell; 4] {
    let source = if row.estimated { "estimated from " } else { "" }.to_owned() + &row.metric;
    [
        quantity(row.joules, unit::JOULE),
        quantity(row.watts, unit::WATT),
        text(&row.device),
        text(source),
    ]
}

fn profile(report: &Report, profile: &Profile) -> [Table; 3] {
    let (class, samples) = (profile.class.name(), profile.samples);
    let event = profile.event.as_deref().map(|event| shortened(event, 60));
    let of_event = event.as_ref().filter(|_| report.has_several(profile.class));
    let of_event = of_event.map_or(String::new(), |event| format!(" by {event}"));
    let is_timed = profile.measures_time && profile.ns.is_some();
    let amount = |part: Part| part.ns.filter(|_| is_timed).map_or(count(part.samples), time);
    // A GPU's samples all have one period.
    let events = |events: Option<u64>| events.filter(|_| profile.class != Class::Gpu);
    let all_events = events(profile.events)
        .map(|all| format!("shares are of {} {}", count(all).0, event.unwrap_or_default()));
    let functions = profile.functions.iter().map(|f| {
        [
            share(f.own.share),
            share(f.total.share),
            amount(f.own),
            maybe(events(f.own.events).filter(|_| !is_timed), count),
            text(&f.name),
            binary(&f.binary),
            text(shares(&f.inlined_into)),
        ]
    });
    let lines = profile.lines.iter().map(|line| {
        [share(line.part.share), text(place(&line.file, line.line)), text(&line.function)]
    });
    let stalls = profile.stalls.iter().map(|stall| [share(stall.part.share), text(&stall.name)]);
    let columns = match is_timed {
        true => "self,total,self time,events,function,binary,inlined into",
        false => "self,total,samples,events,function,binary,inlined into",
    };
    [
        Table::new(format!("{class} functions{of_event}"), columns, functions)
            .note(samples > 0, counted(samples, "sample"))
            .note(samples > 0 && is_timed, "times are estimated from them")
            .note(all_events.is_some(), all_events.unwrap_or_default())
            .note(samples == 0, "from instrumented calls"),
        Table::new(format!("{class} lines{of_event}"), "self,line,function", lines),
        Table::new(format!("{class} stalls{of_event}"), "samples,reason", stalls),
    ]
}
