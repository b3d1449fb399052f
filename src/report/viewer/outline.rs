//! What the viewer gets at its start: the tracks and their rows, and the names behind all ids.

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::summary::spell_out;
use crate::analysis::runtimes::Runtimes;
use crate::index::{Bar, EXTRA_ATTRIBUTES, Index, Measure, Row};
use crate::message::printable;
use crate::schema::{DeviceKind, MetricName, NodeProperty, TrackKind};
use crate::trace::read::{Frame, Location, NONE, Selection, Stacks, Trace};

#[derive(Serialize)]
pub struct Outline {
    from: u64,
    to: u64,
    top: usize,
    summary: Value,
    /// By location. One that a filter leaves out is null.
    tracks: Value,
    rows: Vec<RowOutline>,
    stacks: StackTables,
    names: Value,
}

#[derive(Serialize)]
struct RowOutline {
    #[serde(flatten)]
    row: Row,
    whole: Bar,
}

/// Each list of a table is one of its columns. -1 stands for no id.
#[derive(Serialize)]
pub struct StackTables {
    parents: Vec<i32>,
    regions: Vec<u32>,
    lines: Vec<i32>,
    /// The stack's runtime, or -1 where it stands for a thread.
    runtimes: Vec<i8>,
    inlined: Vec<u32>,
    /// By region: its name, its binary, and a word for what is special about it.
    functions: Vec<(String, u32, &'static str)>,
    /// By line: its file and its number.
    places: Vec<(u32, u32)>,
    paths: Vec<String>,
    measures: Vec<Measure>,
}

pub fn outline(selection: &Selection<'_>, index: &Index, summary: Value, top: usize) -> Outline {
    let (trace, window) = (selection.trace, selection.window());
    let mut tracks = vec![Value::Null; trace.locations.len()];
    selection.iter().for_each(|(id, location)| tracks[id] = track(selection, location));
    let metrics = trace.metrics.iter().map(|metric| {
        let is_prominent = metric.known.is_some_and(MetricName::is_prominent);
        json!({
            "name": metric.name,
            "unit": metric.unit,
            "is_prominent": is_prominent || metric.is_about_recording(),
        })
    });
    let attributes = trace.attributes.iter().map(|a| (a.name.as_str(), a.is_context, a.is_text));
    let extra = EXTRA_ATTRIBUTES.map(|name| (name, false, false));
    let texts =
        trace.texts.iter().map(|(id, text)| (id.to_string(), text.replace('\n', " > ").into()));
    let mut names = json!({
        "metrics": Vec::from_iter(metrics),
        "attributes": Vec::from_iter(attributes.chain(extra)),
        "texts": serde_json::Map::from_iter(texts),
        "handles": trace.handles,
        "communicators": Vec::from_iter(trace.mpi.communicators.iter().map(|c| &c.name)),
        "ranks": Vec::from_iter((0..trace.mpi.processes() as u32).map(|id| trace.mpi.rank(id))),
    });
    let mut tracks = Value::Array(tracks);
    [&mut names, &mut tracks].into_iter().for_each(spell_out);
    let rows =
        index.rows().map(|reader| RowOutline { row: reader.row.clone(), whole: reader.whole() });
    Outline {
        from: window.start,
        to: window.end,
        top,
        summary,
        tracks,
        rows: rows.collect(),
        stacks: stack_tables(trace, index),
        names,
    }
}

fn track(selection: &Selection<'_>, location: &Location) -> Value {
    let trace = selection.trace;
    let group = match location.kind {
        _ if location.device.is_some() => selection.device(location),
        TrackKind::Cpu => selection.on_host(location, "CPUs"),
        kind if kind.is_metrics() && location.pid.is_none() => {
            selection.on_host(location, "Machine")
        }
        _ => selection.process(location),
    };
    let gpc = || {
        let node = trace.nodes.get(trace.groups[location.group as usize].node as usize)?;
        let list = node.properties.get(NodeProperty::SmGpc.name())?;
        Some(Vec::from_iter(list.split(',').map(|gpc| gpc.trim().parse::<u32>().ok())))
    };
    let is_first_sm = || {
        let mut of_sms = selection.iter().map(|(_, l)| l).filter(|l| l.kind == TrackKind::Sm);
        of_sms.find(|other| other.group == location.group).is_some_and(|l| l.id == location.id)
    };
    json!({
        "name": location.name,
        "kind": location.kind.name(),
        "group": group,
        "process": selection.process(location),
        "host": trace.nodes.get(location.host as usize).map(|host| &host.name),
        "device": location.device_kind.map(|kind| match kind {
            DeviceKind::Gpu => "GPU",
            DeviceKind::VectorEngine => "VE",
            DeviceKind::Other => "accelerator",
        }),
        "rank": location.rank,
        "mpi_process": location.mpi_process,
        "tid": location.tid,
        "index": location.index,
        "gpcs": (location.kind == TrackKind::Sm && is_first_sm()).then(gpc),
    })
}

/// The trace's calling contexts, and after them the stacks that its index has added.
pub fn stacks<'t>(trace: &'t Trace, index: &Index) -> Stacks<'t> {
    let mut stacks = Stacks::new(trace);
    for &(parent, region) in &index.contents.frames {
        let thread = stacks.frames.get(parent as usize).map_or(NONE, |frame| frame.thread);
        stacks.frames.push(Frame { region, line: NONE, parent, thread });
    }
    stacks
}

/// The binaries and the source files that a trace names.
pub fn paths(trace: &Trace) -> IndexSet<&str> {
    let binaries = trace.regions.iter().map(|region| region.module.as_str());
    binaries.chain(trace.lines.iter().map(|line| line.file.as_str())).collect()
}

pub fn stack_tables(trace: &Trace, index: &Index) -> StackTables {
    let (stacks, paths) = (stacks(trace, index), paths(trace));
    let mut runtimes = Runtimes::new(&stacks);
    let path = |path: &str| paths.get_index_of(path).unwrap_or_default() as u32;
    let functions = (0..).zip(&trace.regions).map(|(id, region)| {
        let role = match () {
            () if trace.is_unmeasured(id) => "unmeasured",
            () if region.is_transfer() => "copy",
            () if runtimes.is_system(id) => "system",
            () => runtimes.of_region(id).name(),
        };
        (printable(&region.name), path(&region.module), role)
    });
    let functions = functions.collect();
    let runtime = |id| if stacks.is_code(id) { runtimes.of_stack(&stacks, id) as i8 } else { -1 };
    let inlined = (0..).zip(&trace.contexts).filter(|(_, context)| context.is_inlined);
    let measures = index.contents.measures.iter().map(|measure| Measure {
        event: measure.event.as_deref().map(printable),
        ..measure.clone()
    });
    StackTables {
        parents: stacks.frames.iter().map(|frame| frame.parent as i32).collect(),
        regions: stacks.frames.iter().map(|frame| frame.region).collect(),
        lines: stacks.frames.iter().map(|frame| frame.line as i32).collect(),
        runtimes: (0..stacks.frames.len() as u32).map(runtime).collect(),
        inlined: inlined.map(|(id, _)| id).collect(),
        functions,
        places: trace.lines.iter().map(|line| (path(&line.file), line.number)).collect(),
        paths: paths.iter().copied().map(printable).collect(),
        measures: measures.collect(),
    }
}
