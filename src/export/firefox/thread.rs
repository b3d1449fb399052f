//! The samples and markers of one thread.

use std::fmt::Write as _;
use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::columns::Columns;
use super::json::{milliseconds, without_end};
use super::stacks::Tables;
use crate::analysis::weights::Weights;
use crate::message::printable;
use crate::schema::{DeviceKind, TrackKind};
use crate::trace::read::{Event, Location, LocationThread, Selection, Stacks, Trace};

pub const CATEGORIES: [(&str, &str); 4] =
    [("Other", "grey"), ("CPU", "blue"), ("VE", "orange"), ("GPU", "green")];
/// The phases of a marker.
const INSTANT: u8 = 0;
const INTERVAL: u8 = 1;

pub struct ThreadWriter<'t> {
    trace: &'t Trace,
    location: &'t Location,
    /// An index into [`CATEGORIES`].
    category: usize,
    /// The name of each attribute that is a number, as JSON.
    keys: Vec<Option<String>>,
    tables: Tables<'t>,
    samples: Columns<3>,
    weight_type: &'static str,
    markers: Columns<6>,
    /// The data of the marker being added.
    data: String,
}

impl<'t> ThreadWriter<'t> {
    pub fn new(trace: &'t Trace, location: &'t Location) -> Self {
        let category = match location.device_kind {
            Some(DeviceKind::Other) => 0,
            None => 1,
            Some(DeviceKind::VectorEngine) => 2,
            Some(DeviceKind::Gpu) => 3,
        };
        let keys = trace
            .attributes
            .iter()
            .map(|a| (a.is_number || a.is_text).then(|| json!(a.name).to_string()));
        Self {
            trace,
            location,
            category,
            keys: keys.collect(),
            tables: Tables::default(),
            samples: Columns::new(["time", "stack", "weight"]),
            weight_type: "samples",
            markers: Columns::new(["name", "startTime", "endTime", "phase", "category", "data"]),
            data: String::new(),
        }
    }

    pub fn add(
        &mut self,
        stacks: &mut Stacks<'_>,
        weights: &Weights,
        time: u64,
        event: Event<'_>,
    ) -> Result<()> {
        if let Some(cost) =
            self.location.kind.runs_code().then(|| stacks.cost(time, event)).flatten()
        {
            let mut weight =
                weights.of(cost.sampling_event, cost.samples, cost.events.unwrap_or(0));
            if cost.start < cost.end {
                (weight, self.weight_type) = (milliseconds(cost.end - cost.start), "tracing-ms");
            }
            let stack = self.tables.stack(stacks, cost.stack);
            self.samples.push([&milliseconds(cost.start), &stack, &weight])?;
        }
        self.add_marker(time, event)
    }

    fn add_marker(&mut self, time: u64, event: Event<'_>) -> Result<()> {
        let (trace, data) = (self.trace, &mut self.data);
        data.clear();
        let (name, start, phase) = match event {
            Event::Leave(span) => {
                *data += r#"{"type":"Span""#;
                for &(id, value) in span.attributes.0 {
                    match &self.keys[id as usize] {
                        Some(key) if trace.attributes[id as usize].is_text => {
                            write!(data, ",{key}:{}", json!(trace.text(value)))?
                        }
                        Some(key) => write!(data, ",{key}:{value}")?,
                        None => {}
                    }
                }
                (trace.region(span.region).name.as_str(), span.start, INTERVAL)
            }
            Event::Metric { metric, value, .. } => {
                let metric = &trace.metrics[metric as usize];
                let schema = if metric.is_cpu_number() { "State" } else { "Metric" };
                write!(data, r#"{{"type":"{schema}","value":{value}"#)?;
                (metric.name.as_str(), time, INSTANT)
            }
            Event::Io { bytes, .. } => {
                write!(data, r#"{{"type":"State","value":{bytes}"#)?;
                ("I/O complete", time, INSTANT)
            }
            Event::Enter(_) | Event::Sample { .. } | Event::Mpi(_) => return Ok(()),
        };
        *data += "}";
        let (name, start, end) =
            (self.tables.string(name), milliseconds(start), milliseconds(time));
        self.markers.push([&name, &start, &end, &phase, &self.category, data])
    }

    /// `number` counts the threads of the profile.
    pub fn write(
        self,
        out: &mut dyn Write,
        selection: &Selection<'_>,
        thread: &LocationThread,
        number: usize,
    ) -> Result<()> {
        let location = self.location;
        let tid = thread.tid.filter(|_| location.kind == TrackKind::Thread);
        let pid = self.trace.process(thread.process).map_or(location.pid, |process| process.pid);
        let groups = self.trace.groups.len() as u32;
        let process = match (self.trace.process(thread.process), thread.process) {
            (Some(process), Some(index)) => process.group().unwrap_or(groups + index),
            _ => location.process,
        };
        let about = json!({
            "name": printable(&thread.name),
            "processName": printable(&selection.name_of(location, thread.process)),
            "processType": "default",
            // Ids must differ, which those of several hosts or of a VE thread and its host's do
            // not.
            "pid": format!("{}.{process}", pid.unwrap_or(0)),
            "tid": format!("{}.{number}", tid.unwrap_or(0)),
            "isMainThread": tid.is_some() && tid == pid, "showMarkersInTimeline": true,
            "processStartupTime": 0, "processShutdownTime": null, "pausedRanges": [],
            "registerTime": 0, "unregisterTime": null,
        });
        let tables = without_end(&self.tables.finish(self.trace, self.category));
        write!(out, "{},{},", without_end(&about), &tables[1..])?;
        write!(out, r#""samples":{{"weightType":"{}","#, self.weight_type)?;
        self.samples.write(out)?;
        write!(out, r#"}},"markers":{{"#)?;
        self.markers.write(out)?;
        Ok(write!(out, "}}}}")?)
    }
}
