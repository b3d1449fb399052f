//! Tables with one row for each event.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use rustc_hash::FxHashMap;

use super::format::Format;
use crate::analysis::mpi::{self, Transmission};
use crate::message::printable;
use crate::output;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Event, Location, Selection, Span, Stacks};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Table {
    Samples,
    Spans,
    Metrics,
    Warps,
    Io,
    Messages,
}

/// The attributes that are the columns of `warps`.
const WARP_COLUMNS: [AttributeName; 13] = {
    use AttributeName::*;
    [
        Duration,
        Launch,
        Sm,
        WarpSlot,
        SubCore,
        Lanes,
        BlockIndexX,
        BlockIndexY,
        BlockIndexZ,
        FirstThread,
        ClusterId,
        ClusterRank,
        RemoteAccesses,
    ]
};

impl Table {
    fn name(self) -> &'static str {
        ["samples", "spans", "metrics", "warps", "io", "messages"][self as usize]
    }
}

pub fn write(path: &Path, table: Option<Table>, selection: &Selection<'_>) -> Result<()> {
    let write = |path: &Path, table| output::write(path, |out| write_table(out, table, selection));
    let mut tables = Table::value_variants().iter().copied();
    if table.is_some() || output::is_standard(path) || Format::of_path(path) == Some(Format::Csv) {
        let by_name =
            tables.find(|table| path.file_prefix().is_some_and(|name| name == table.name()));
        return write(path, table.or(by_name).unwrap_or(Table::Samples));
    }
    std::fs::create_dir_all(path).map_err(|error| output::explain(path, error.into()))?;
    tables.try_for_each(|table| write(&path.join(table.name()).with_extension("csv"), table))
}

fn write_table(out: &mut dyn Write, table: Table, selection: &Selection<'_>) -> Result<()> {
    let trace = selection.trace;
    let attributes: Vec<(u32, &str)> = match table {
        Table::Warps => WARP_COLUMNS.map(|name| (trace.attribute(name), name.short_name())).into(),
        Table::Spans => {
            let is_of_other_table = |name| match name {
                AttributeName::Weight | AttributeName::Period => true,
                AttributeName::Launch => false,
                name => WARP_COLUMNS.contains(&name),
            };
            let all = (0..).zip(&trace.attributes);
            let own = all.filter(|(_, a)| a.is_number || a.is_text);
            let own = own.filter(|(_, a)| !a.known.is_some_and(is_of_other_table));
            own.map(|(id, attribute)| (id, attribute.name.as_str())).collect()
        }
        Table::Samples | Table::Metrics | Table::Io | Table::Messages => Vec::new(),
    };
    let columns = match table {
        Table::Samples => "time_ns,weight,thread,function,binary,file,line,stack,event,period",
        Table::Spans => "start_ns,duration_ns,depth,kind,name",
        Table::Metrics => "time_ns,metric,unit,value",
        Table::Warps => "start_ns",
        Table::Io => "start_ns,duration_ns,operation,bytes,file",
        Table::Messages => return write_messages(out, selection),
    };
    let more: String = attributes.iter().map(|(_, name)| format!(",{}", cell(name))).collect();
    writeln!(out, "host,rank,pid,device,location,{columns}{more}")?;

    let (mut stacks, launch_only) =
        (Stacks::new(trace), trace.attribute(AttributeName::LaunchOnly));
    let regions: Vec<_> = trace.regions.iter().map(|region| cell(&region.name)).collect();
    let events: Vec<_> = trace.generators.iter().map(|generator| cell(&generator.name)).collect();
    let metrics = trace.metrics.iter().map(|m| format!("{},{}", cell(&m.name), cell(&m.unit)));
    let metrics: Vec<_> = metrics.collect();
    let wanted = |location: &Location| match table {
        Table::Samples => location.kind.runs_code(),
        Table::Io => !trace.handles.is_empty(),
        _ => (table == Table::Warps) == (location.kind == TrackKind::Warps),
    };
    for (index, location) in selection.iter().filter(|(_, location)| wanted(location)) {
        let host = trace.nodes.get(location.host as usize).map_or("", |host| &host.name);
        let device = cell(location.device.as_deref().unwrap_or("CPU"));
        let place = |process: Option<u32>| {
            let process = trace.process(process);
            let (rank, pid) = process.map_or((location.rank, location.pid), |p| (p.rank, p.pid));
            format!(
                "{},{},{},{device},{}",
                cell(host),
                number(rank),
                number(pid),
                cell(&location.name)
            )
        };
        let api = location.api.map_or(String::new(), |api| api.name().to_lowercase() + "_");
        let (own, is_mixed) = (place(None), selection.is_mixed(location));
        let (mut places, mut described) = (FxHashMap::default(), FxHashMap::default());
        selection.read(index, |time, event| {
            let here = match is_mixed.then(|| trace.owner(location, time, &event)) {
                Some(process) => places.entry(process).or_insert_with(|| place(process)),
                None => &own,
            };
            let span = match (table, event) {
                (Table::Samples, Event::Sample { context, generator, weight, .. }) => {
                    let period = stacks.cost(time, event).and_then(|cost| cost.events);
                    let event = events.get(generator as usize).map_or("", String::as_str);
                    let stack =
                        described.entry(context).or_insert_with(|| describe(&stacks, context));
                    return Ok(writeln!(
                        out,
                        "{here},{time},{weight},{stack},{event},{}",
                        number(period)
                    )?);
                }
                (Table::Metrics, Event::Metric { metric, value, .. }) => {
                    let metric = &metrics[metric as usize];
                    return Ok(writeln!(out, "{here},{time},{metric},{value}")?);
                }
                (Table::Io, Event::Io { bytes, handle, begin, .. }) => {
                    let file = cell(trace.handles.get(handle as usize).map_or("", String::as_str));
                    let (start, mode) = begin.unzip();
                    let mode = mode.map_or("", |mode| ["read", "write", "flush"][mode as usize]);
                    let (start, ns) = (number(start), number(start.map(|start| time - start)));
                    return Ok(writeln!(out, "{here},{start},{ns},{mode},{bytes},{file}")?);
                }
                (Table::Spans | Table::Warps, Event::Leave(span)) => span,
                _ => return Ok(()),
            };
            write!(out, "{here},{}", span.start)?;
            if table == Table::Spans {
                let (kind, name) = (kind(&stacks, location, &span), &regions[span.region as usize]);
                match span.attributes.get(launch_only) {
                    Some(1) => out.write_all(b",")?,
                    _ => write!(out, ",{}", span.end - span.start)?,
                }
                let api = if trace.is_unmeasured(span.region) { "" } else { &api };
                write!(out, ",{},{api}{kind},{name}", span.depth)?;
            }
            for (id, _) in &attributes {
                match span.attributes.get(*id) {
                    Some(value) if trace.attributes[*id as usize].is_text => {
                        write!(out, ",{}", cell(trace.text(value)))?
                    }
                    Some(value) => write!(out, ",{value}")?,
                    None => out.write_all(b",")?,
                }
            }
            Ok(out.write_all(b"\n")?)
        })?;
    }
    Ok(())
}

fn write_messages(out: &mut dyn Write, selection: &Selection<'_>) -> Result<()> {
    writeln!(out, "sent_ns,received_ns,from,to,communicator,tag,bytes")?;
    mpi::transmissions(selection, |message| {
        let Transmission { sent, communicator, tag, bytes, .. } = message;
        let (from, to) = (number(message.from), number(message.to));
        let received = number(message.receiver.map(|(_, time)| time));
        Ok(writeln!(out, "{sent},{received},{from},{to},{communicator},{tag},{bytes}")?)
    })
}

/// The cells from `thread` to `stack`.
fn describe(stacks: &Stacks<'_>, stack: u32) -> String {
    let (trace, frame) = (stacks.trace, stacks.frames[stack as usize]);
    let (region, line) = (trace.region(frame.region), trace.lines.get(frame.line as usize));
    let (thread, file) = (stacks.thread_name(stack).unwrap_or(""), line.map_or("", |l| &l.file));
    let texts = [thread, &region.name, &region.module, file].map(cell).join(",");
    format!(
        "{texts},{},{}",
        number(line.map(|line| line.number)),
        cell(&joined_names(stacks, stack))
    )
}

/// Outermost first, with semicolons between them.
pub fn joined_names(stacks: &Stacks<'_>, stack: u32) -> String {
    let names =
        stacks.code(stack).map(|(_, f)| stacks.trace.region(f.region).name.replace(';', ":"));
    let mut names: Vec<_> = names.collect();
    names.reverse();
    names.join(";")
}

/// The `kind` of a span. That of a call or a range gets its API in front, as in `cuda_call`.
pub fn kind(stacks: &Stacks<'_>, location: &Location, span: &Span<'_>) -> &'static str {
    use TrackKind::*;
    let is_thread =
        stacks.trace.contexts.len() > span.context as usize && !stacks.is_code(span.context);
    match location.kind {
        _ if stacks.trace.is_unmeasured(span.region) => "not_recorded",
        Stream if stacks.trace.region(span.region).is_transfer() => "copy",
        Stream => "kernel",
        Sm => "sm",
        SmWindows => "sm_window",
        NotRecorded => "not_recorded",
        ApiCalls => "call",
        Ranges => "range",
        Syscalls => "syscall",
        Waits => "wait",
        Gil => "gil",
        Marks => "mark",
        Thread | Cpu | Io | DeviceThread | DeviceSamples | Warps | Metrics | Pauses
        | LostRecords => {
            if is_thread {
                "on_cpu"
            } else {
                "call"
            }
        }
    }
}

fn number(number: Option<impl ToString>) -> String {
    number.map_or(String::new(), |number| number.to_string())
}

/// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes
/// first. In some locales it starts a cell after each semicolon.
fn cell(text: &str) -> String {
    let guarded = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        format!("{}{}", if is_formula { "'" } else { "" }, part.replace('"', "\"\""))
    };
    let text = printable(text).split(';').map(guarded).collect::<Vec<_>>().join(";");
    if text.contains([',', '"', ';']) { format!("\"{text}\"") } else { text }
}
