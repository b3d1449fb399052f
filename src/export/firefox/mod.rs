//! The Firefox Profiler's processed format, in version 55, which later releases upgrade.
//!
//! Each thread, CPU and stream is one of its threads. Spans and metrics are markers.

mod columns;
mod json;
mod stacks;
mod thread;

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use self::json::milliseconds;
use self::thread::{CATEGORIES, ThreadWriter};
use crate::analysis::weights::Weights;
use crate::message::printable;
use crate::schema::{ArchiveProperty, TrackKind};
use crate::trace::read::{Selection, Stacks, ThreadSplitter};

const VISIBLE_THREADS: usize = 40;

pub fn write(out: &mut dyn Write, selection: &Selection<'_>) -> Result<()> {
    let (trace, weights) = (selection.trace, Weights::read(selection)?);
    let (mut stacks, mut count, mut visible) = (Stacks::new(trace), 0, Vec::new());
    write!(out, r#"{{"libs":[],"pages":[],"counters":[],"threads":["#)?;
    for (index, location) in selection.iter() {
        let mut splitter = ThreadSplitter::new(trace, location);
        let mut finish = |writer: ThreadWriter<'_>, thread| {
            write!(out, "{}", if count == 0 { "" } else { "," })?;
            if visible.len() < VISIBLE_THREADS
                && !matches!(location.kind, TrackKind::Sm | TrackKind::Warps)
            {
                visible.push(count);
            }
            count += 1;
            writer.write(out, selection, &thread, count - 1)
        };
        let mut writer = ThreadWriter::new(trace, location);
        selection.read(index, |time, event| {
            if let Some(thread) = splitter.advance(time, &event) {
                finish(std::mem::replace(&mut writer, ThreadWriter::new(trace, location)), thread)?;
            }
            writer.add(&mut stacks, &weights, time, event)
        })?;
        finish(writer, splitter.finish())?;
    }
    Ok(writeln!(out, r#"],"meta":{}}}"#, meta(selection, &visible))?)
}

/// `visible` are the numbers of the threads that are shown at first.
fn meta(selection: &Selection<'_>, visible: &[usize]) -> Value {
    let trace = selection.trace;
    let field = |key: &str, format: &str| json!({"key": key, "label": key, "format": format});
    let shown = trace.attributes.iter().filter(|a| a.is_number || a.is_text);
    let fields = shown.map(|a| field(&a.name, if a.is_text { "string" } else { "integer" }));
    let fields: Vec<_> = fields.collect();
    let (value, everywhere) = ([field("value", "decimal")], ["marker-chart", "marker-table"]);
    let period = trace.generators.iter().filter_map(|g| g.nanoseconds).reduce(f64::min);
    let window = selection.window();
    json!({
        "version": 24, "preprocessedProfileVersion": 55, "processType": 0, "symbolicated": true,
        "product": printable(trace.property(ArchiveProperty::CommandLine).unwrap_or(&trace.creator)),
        "startTime": milliseconds(trace.clock.date.unwrap_or(0)),
        "profilingStartTime": milliseconds(window.start), "profilingEndTime": milliseconds(window.end),
        "interval": period.unwrap_or(1e6) / 1e6,
        "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
        "initialVisibleThreads": visible,
        "categories": CATEGORIES.map(|(name, color)| {
            json!({"name": name, "color": color, "subcategories": ["Other"]})
        }),
        "markerSchema": [
            {"name": "Span", "display": ["marker-chart", "marker-table", "timeline-overview"], "fields": fields},
            {"name": "Metric", "display": ["marker-table"], "fields": value, "graphs": [{"key": "value", "type": "line"}]},
            {"name": "State", "display": everywhere, "fields": value},
        ],
    })
}
