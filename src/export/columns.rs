//! One table as raw columns, of which the Python module makes Arrow arrays without parsing.
//!
//! Each column is a file of 64-bit words. A word is a float, or else a value plus 1, or 0 for none.
//! The layout is printed as JSON. It is no public format: the module comes with this program.

use std::fs::File;
use std::hash::Hash;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};

use super::csv::{self, Table};
use crate::analysis::mpi;
use crate::schema::{AttributeName, TrackKind};
use crate::trace::read::{Event, Location, Selection, Stacks};

struct Column {
    /// Its `name`, its `kind`, and for the kind `lookup` the `fields` that its values index.
    layout: Value,
    out: BufWriter<File>,
    rows: u64,
}

struct Columns {
    stem: PathBuf,
    all: Vec<Column>,
    rows: u64,
}

impl Columns {
    /// Each word is a name, with a kind after `:` unless that is `number`.
    fn create(stem: PathBuf, words: &str) -> Result<Self> {
        let mut this = Self { stem, all: Vec::new(), rows: 0 };
        for word in words.split(' ') {
            let (name, kind) = word.split_once(':').unwrap_or((word, "number"));
            this.add(name, kind)?;
        }
        Ok(this)
    }

    fn add(&mut self, name: &str, kind: &str) -> Result<usize> {
        let file = File::create_new(self.stem.with_extension(self.all.len().to_string()))?;
        let layout = json!({"name": name, "kind": kind, "fields": []});
        self.all.push(Column { layout, out: BufWriter::with_capacity(1 << 16, file), rows: 0 });
        Ok(self.all.len() - 1)
    }

    #[inline]
    fn set(&mut self, column: usize, value: Option<u64>) -> Result<()> {
        let Column { out, rows, .. } = &mut self.all[column];
        if *rows <= self.rows {
            (*rows..self.rows).try_for_each(|_| out.write_all(&[0; 8]))?;
            out.write_all(&value.map_or(0, |value| value.wrapping_add(1)).to_ne_bytes())?;
            *rows = self.rows + 1;
        }
        Ok(())
    }

    /// Ends a row with the values of the first columns.
    #[inline]
    fn row<const N: usize>(&mut self, values: [Option<u64>; N]) -> Result<()> {
        values.into_iter().enumerate().try_for_each(|(column, value)| self.set(column, value))?;
        self.rows += 1;
        Ok(())
    }

    /// `entries` has an array of the `fields` for each value of the column.
    fn look_up(&mut self, column: usize, fields: &str, entries: impl Iterator<Item = Value>) {
        let entries = Vec::from_iter(entries);
        let field = |(at, name)| {
            json!([name, Vec::from_iter(entries.iter().map(|entry: &Value| &entry[at]))])
        };
        self.all[column].layout["fields"] = fields.split(' ').enumerate().map(field).collect();
    }

    fn finish(self) -> Result<Value> {
        let mut layouts = Vec::new();
        for column in self.all {
            column.out.into_inner()?.set_len(8 * self.rows)?;
            layouts.push(column.layout);
        }
        Ok(json!({"rows": self.rows, "columns": layouts}))
    }
}

type Numbered<T> = IndexSet<T, FxBuildHasher>;

#[inline]
fn number<T: Hash + Eq>(all: &mut Numbered<T>, item: T) -> Option<u64> {
    Some(all.insert_full(item).0 as u64)
}

pub fn write(directory: &Path, table: Option<Table>, selection: &Selection<'_>) -> Result<()> {
    let create = |name: &str, words| Columns::create(directory.join(name), words);
    let columns = match table {
        Some(Table::Samples) => samples(
            create("samples", "place:lookup time_ns weight stack:lookup event:lookup period")?,
            selection,
        ),
        Some(Table::Spans) => spans(
            create("spans", "place:lookup start_ns duration_ns depth kind:lookup name:lookup")?,
            selection,
        ),
        Some(Table::Metrics) => {
            metrics(create("metrics", "place:lookup time_ns metric:lookup value:float")?, selection)
        }
        Some(Table::Messages) => messages(
            create("messages", "sent_ns received_ns from to communicator tag bytes")?,
            selection,
        ),
        _ => bail!("give --table samples, spans, metrics or messages"),
    };
    Ok(writeln!(std::io::stdout(), "{}", columns?.finish()?)?)
}

/// Visits the events of the wanted locations, each with the value of the first column.
fn read(
    columns: &mut Columns,
    selection: &Selection<'_>,
    is_wanted: fn(TrackKind) -> bool,
    mut visit: impl FnMut(&mut Columns, (&Location, Option<u64>), u64, Event<'_>) -> Result<()>,
) -> Result<()> {
    let (trace, mut places) = (selection.trace, Numbered::default());
    for (index, location) in selection.iter().filter(|(_, location)| is_wanted(location.kind)) {
        let (own, is_mixed) = (number(&mut places, (index, None)), selection.is_mixed(location));
        selection.read(index, |time, event| {
            let place = if is_mixed {
                number(&mut places, (index, trace.owner(location, time, &event)))
            } else {
                own
            };
            visit(columns, (location, place), time, event)
        })?;
    }
    let describe = |(index, process): (usize, Option<u32>)| {
        let location = &trace.locations[index];
        let host = trace.nodes.get(location.host as usize).map(|host| &host.name);
        let (rank, pid) =
            trace.process(process).map_or((location.rank, location.pid), |it| (it.rank, it.pid));
        json!([host, rank, pid, location.device.as_deref().unwrap_or("CPU"), location.name])
    };
    columns.look_up(0, "host rank pid device location", places.into_iter().map(describe));
    Ok(())
}

fn samples(mut columns: Columns, selection: &Selection<'_>) -> Result<Columns> {
    let (trace, mut stacks, mut seen) =
        (selection.trace, Stacks::new(selection.trace), Numbered::default());
    read(&mut columns, selection, TrackKind::runs_code, |columns, (_, place), time, event| {
        let Event::Sample { context, generator, weight, .. } = event else { return Ok(()) };
        let period = stacks.cost(time, event).and_then(|cost| cost.events);
        let generator = trace.generators.get(generator as usize).map(|_| generator.into());
        columns.row([
            place,
            Some(time),
            Some(weight),
            number(&mut seen, context),
            generator,
            period,
        ])
    })?;
    let describe = |stack: u32| {
        let frame = stacks.frames[stack as usize];
        let (region, line) = (trace.region(frame.region), trace.lines.get(frame.line as usize));
        let (file, line) = line.map(|line| (&line.file, line.number)).unzip();
        json!([
            stacks.thread_name(stack),
            region.name,
            region.module,
            file,
            line,
            csv::joined_names(&stacks, stack)
        ])
    };
    columns.look_up(3, "thread function binary file line stack", seen.into_iter().map(describe));
    columns.look_up(4, "event", trace.generators.iter().map(|it| json!([it.name])));
    Ok(columns)
}

fn spans(mut columns: Columns, selection: &Selection<'_>) -> Result<Columns> {
    let (trace, stacks) = (selection.trace, Stacks::new(selection.trace));
    let (mut kinds, mut regions) = (Numbered::default(), Numbered::default());
    // For each attribute that has occurred: its column, and its texts.
    let mut attributes = vec![None::<(usize, Numbered<u64>)>; trace.attributes.len()];
    let launch_only = trace.attribute(AttributeName::LaunchOnly);
    read(
        &mut columns,
        selection,
        |kind| kind != TrackKind::Warps,
        |columns, (location, place), _, event| {
            let Event::Leave(span) = event else { return Ok(()) };
            for &(id, value) in span.attributes.0 {
                let (attribute, slot) =
                    (&trace.attributes[id as usize], &mut attributes[id as usize]);
                if slot.is_none() && (attribute.is_number || attribute.is_text) {
                    let kind = if attribute.is_text { "lookup" } else { "unsigned" };
                    *slot = Some((columns.add(&attribute.name, kind)?, Numbered::default()));
                }
                if let Some((column, texts)) = slot {
                    columns.set(
                        *column,
                        if attribute.is_text { number(texts, value) } else { Some(value) },
                    )?;
                }
            }
            let ns =
                Some(span.end - span.start).filter(|_| span.attributes.get(launch_only) != Some(1));
            let api =
                location.api.filter(|_| !trace.is_unmeasured(span.region)).map(|api| api.name());
            let kind = number(&mut kinds, (api, csv::kind(&stacks, location, &span)));
            columns.row([
                place,
                Some(span.start),
                ns,
                Some(span.depth as u64),
                kind,
                number(&mut regions, span.region),
            ])
        },
    )?;
    let kind = |(api, kind): (Option<&str>, &str)| {
        api.map_or(String::new(), |api| api.to_lowercase() + "_") + kind
    };
    columns.look_up(4, "kind", kinds.into_iter().map(|it| json!([kind(it)])));
    columns.look_up(
        5,
        "name",
        regions.into_iter().map(|region| json!([trace.region(region).name])),
    );
    for (attribute, slot) in trace.attributes.iter().zip(attributes).filter(|(it, _)| it.is_text) {
        if let Some((column, texts)) = slot {
            let texts = Vec::from_iter(texts.into_iter().map(|text| trace.text(text)));
            columns.all[column].layout["fields"] = json!([[attribute.name, texts]]);
        }
    }
    Ok(columns)
}

fn metrics(mut columns: Columns, selection: &Selection<'_>) -> Result<Columns> {
    read(
        &mut columns,
        selection,
        |_| true,
        |columns, (_, place), time, event| {
            let Event::Metric { metric, value, .. } = event else { return Ok(()) };
            columns.row([
                place,
                Some(time),
                Some(metric.into()),
                Some(value.to_bits().wrapping_sub(1)),
            ])
        },
    )?;
    columns.look_up(
        2,
        "metric unit",
        selection.trace.metrics.iter().map(|it| json!([it.name, it.unit])),
    );
    Ok(columns)
}

fn messages(mut columns: Columns, selection: &Selection<'_>) -> Result<Columns> {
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
    Ok(columns)
}
