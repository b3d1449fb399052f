//! Tables as raw columns, of which the Python module makes Arrow arrays without parsing.
//!
//! Their layout is printed as JSON. It is no public format: the module comes with this program.

mod files;

use std::hash::Hash;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use self::files::Columns;
use super::csv::{self, Table};
use crate::analysis::mpi;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Event, Location, Selection, Span, Stacks, Trace};

type Numbered<T> = IndexSet<T, FxBuildHasher>;
/// A location, and the process of an event where several share the location.
type Place = (usize, Option<u32>);

#[inline]
fn number<T: Hash + Eq>(all: &mut Numbered<T>, item: T) -> Option<u64> {
    Some(all.insert_full(item).0 as u64)
}

/// Without a table, it writes the samples, the spans and the metrics in one pass.
pub fn write(directory: &Path, table: Option<Table>, selection: &Selection<'_>) -> Result<()> {
    let layouts = match table {
        None => events(directory, selection)?,
        Some(Table::Messages) => json!({"messages": messages(directory, selection)?}),
        _ => bail!("give --table messages, or no table"),
    };
    Ok(writeln!(std::io::stdout(), "{layouts}")?)
}

fn events(directory: &Path, selection: &Selection<'_>) -> Result<Value> {
    let (trace, mut stacks) = (selection.trace, Stacks::new(selection.trace));
    let mut samples = Samples::create(directory)?;
    let mut spans = Spans::create(directory, trace)?;
    let mut metrics = Rows::create(directory, "metrics", "time_ns metric:lookup value:float")?;
    for (index, location) in selection.iter() {
        let is_mixed = selection.is_mixed(location);
        selection.read(index, |time, event| {
            let place = || (index, is_mixed.then(|| trace.owner(location, time, &event)).flatten());
            match event {
                Event::Sample { .. } if location.kind.runs_code() => {
                    samples.add(place(), time, event, &mut stacks)
                }
                Event::Leave(span) if location.kind != TrackKind::Warps => {
                    spans.add(place(), location, &span, &stacks)
                }
                Event::Metric { metric, value, .. } => {
                    let (place, word) = (metrics.place(place()), value.to_bits().wrapping_sub(1));
                    metrics.columns.row([place, Some(time), Some(metric.into()), Some(word)])
                }
                _ => Ok(()),
            }
        })?;
    }
    let names = trace.metrics.iter().map(|it| json!([it.name, it.unit]));
    metrics.columns.look_up(2, "metric unit", names);
    Ok(json!({
        "samples": samples.finish(&stacks)?,
        "spans": spans.finish(trace)?,
        "metrics": metrics.finish(trace)?,
    }))
}

/// A table whose first column is the place.
struct Rows {
    columns: Columns,
    places: Numbered<Place>,
}

impl Rows {
    fn create(directory: &Path, name: &str, words: &str) -> Result<Self> {
        let columns = Columns::create(directory.join(name), &format!("place:lookup {words}"))?;
        Ok(Self { columns, places: Numbered::default() })
    }

    #[inline]
    fn place(&mut self, place: Place) -> Option<u64> {
        match self.places.last() {
            Some(&last) if last == place => Some(self.places.len() as u64 - 1),
            _ => number(&mut self.places, place),
        }
    }

    fn finish(mut self, trace: &Trace) -> Result<Value> {
        let describe = |(index, process): Place| {
            let location = &trace.locations[index];
            let host = trace.nodes.get(location.host as usize).map(|host| &host.name);
            let (rank, pid) = trace
                .process(process)
                .map_or((location.rank, location.pid), |it| (it.rank, it.pid));
            json!([host, rank, pid, location.device.as_deref().unwrap_or("CPU"), location.name])
        };
        let places = self.places.into_iter().map(describe);
        self.columns.look_up(0, "host rank pid device location", places);
        self.columns.finish()
    }
}

struct Samples {
    rows: Rows,
    stacks: Numbered<u32>,
}

impl Samples {
    fn create(directory: &Path) -> Result<Self> {
        let words = "time_ns weight stack:lookup event:lookup period";
        Ok(Self { rows: Rows::create(directory, "samples", words)?, stacks: Numbered::default() })
    }

    #[inline]
    fn add(
        &mut self,
        place: Place,
        time: u64,
        event: Event<'_>,
        stacks: &mut Stacks<'_>,
    ) -> Result<()> {
        let Event::Sample { context, generator, weight, .. } = event else { return Ok(()) };
        let period = stacks.cost(time, event).and_then(|cost| cost.events);
        let generator = stacks.trace.generators.get(generator as usize).map(|_| generator.into());
        let (place, stack) = (self.rows.place(place), number(&mut self.stacks, context));
        self.rows.columns.row([place, Some(time), Some(weight), stack, generator, period])
    }

    fn finish(mut self, stacks: &Stacks<'_>) -> Result<Value> {
        let (trace, columns) = (stacks.trace, &mut self.rows.columns);
        let describe = |stack: u32| {
            let frame = stacks.frames[stack as usize];
            let (region, line) = (trace.region(frame.region), trace.lines.get(frame.line as usize));
            let (file, line) = line.map(|line| (&line.file, line.number)).unzip();
            let (thread, names) = (stacks.thread_name(stack), csv::joined_names(stacks, stack));
            json!([thread, region.name, region.module, file, line, names])
        };
        let fields = "thread function binary file line stack";
        columns.look_up(3, fields, self.stacks.into_iter().map(describe));
        columns.look_up(4, "event", trace.generators.iter().map(|it| json!([it.name])));
        self.rows.finish(trace)
    }
}

struct Spans {
    rows: Rows,
    /// Each with the name of its API, if it is a call.
    kinds: Numbered<(Option<&'static str>, &'static str)>,
    regions: Numbered<u32>,
    /// For each attribute that has occurred: its column, and its texts.
    attributes: Vec<Option<(usize, Numbered<u64>)>>,
    launch_only: u32,
}

impl Spans {
    fn create(directory: &Path, trace: &Trace) -> Result<Self> {
        let words = "start_ns duration_ns depth kind:lookup name:lookup";
        Ok(Self {
            rows: Rows::create(directory, "spans", words)?,
            kinds: Numbered::default(),
            regions: Numbered::default(),
            attributes: vec![None; trace.attributes.len()],
            launch_only: trace.attribute(AttributeName::LaunchOnly),
        })
    }

    fn add(
        &mut self,
        place: Place,
        location: &Location,
        span: &Span<'_>,
        stacks: &Stacks<'_>,
    ) -> Result<()> {
        let (trace, place, columns) =
            (stacks.trace, self.rows.place(place), &mut self.rows.columns);
        for &(id, value) in span.attributes.0 {
            let (attribute, slot) =
                (&trace.attributes[id as usize], &mut self.attributes[id as usize]);
            if slot.is_none() && (attribute.is_number || attribute.is_text) {
                let kind = if attribute.is_text { "lookup" } else { "unsigned" };
                *slot = Some((columns.add(&attribute.name, kind)?, Numbered::default()));
            }
            if let Some((column, texts)) = slot {
                let word = if attribute.is_text { number(texts, value) } else { Some(value) };
                columns.set(*column, word)?;
            }
        }
        let is_timed = span.attributes.get(self.launch_only) != Some(1);
        let ns = is_timed.then(|| span.end - span.start);
        let api = location.api.filter(|_| !trace.is_unmeasured(span.region)).map(|api| api.name());
        let kind = number(&mut self.kinds, (api, csv::kind(stacks, location, span)));
        let name = number(&mut self.regions, span.region);
        columns.row([place, Some(span.start), ns, Some(span.depth as u64), kind, name])
    }

    fn finish(mut self, trace: &Trace) -> Result<Value> {
        let columns = &mut self.rows.columns;
        let kind = |(api, kind): (Option<&str>, &str)| {
            json!([api.map_or(String::new(), |api| api.to_lowercase() + "_") + kind])
        };
        columns.look_up(4, "kind", self.kinds.into_iter().map(kind));
        let names = self.regions.into_iter().map(|region| json!([trace.region(region).name]));
        columns.look_up(5, "name", names);
        for (attribute, slot) in trace.attributes.iter().zip(self.attributes) {
            if let Some((column, texts)) = slot.filter(|_| attribute.is_text) {
                let texts = texts.into_iter().map(|text| json!(trace.text(text)));
                columns.look_up_texts(column, &attribute.name, texts.collect());
            }
        }
        self.rows.finish(trace)
    }
}

fn messages(directory: &Path, selection: &Selection<'_>) -> Result<Value> {
    let words = "sent_ns received_ns from to communicator tag bytes";
    let mut columns = Columns::create(directory.join("messages"), words)?;
    mpi::transmissions(selection, |it| {
        let [from, to] = [it.from, it.to].map(|rank| rank.map(u64::from));
        let (received, communicator, tag) =
            (it.receiver.map(|it| it.1), it.communicator.into(), it.tag.into());
        columns.row([
            Some(it.sent),
            received,
            from,
            to,
            Some(communicator),
            Some(tag),
            Some(it.bytes),
        ])
    })?;
    columns.finish()
}
