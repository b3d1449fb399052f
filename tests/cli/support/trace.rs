//! A trace, as `tests/read_trace.py` tells it.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Trace {
    pub start: u64,
    pub length: u64,
    pub date: u64,
    pub properties: BTreeMap<String, String>,
    /// The period of each interrupt generator.
    pub generators: BTreeMap<String, u64>,
    pub units: BTreeMap<String, String>,
    pub nodes: Vec<Node>,
    pub contexts: Vec<Context>,
    pub locations: Vec<Location>,
    pub messages: Messages,
    /// These are kept apart, since a process has one only if it runs for long enough.
    #[serde(skip)]
    pub resource_usage: Vec<Location>,
}

/// MPI's messages, matched by their order.
#[derive(Deserialize)]
pub struct Messages {
    pub matched: u64,
    pub unmatched: u64,
    pub backwards: u64,
    pub launches: u64,
    /// The time since the trace's start, and the size, of each receive.
    pub received: Vec<(u64, u64)>,
}

#[derive(Deserialize)]
pub struct Node {
    pub name: String,
    pub class: String,
    pub parent: Option<String>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
pub struct Context {
    pub name: String,
    pub canonical: String,
    pub module: String,
    pub region: u32,
    pub paradigm: u32,
    pub file: String,
    pub line: u32,
    pub parent: Option<usize>,
}

#[derive(Deserialize)]
pub struct Location {
    pub name: String,
    pub is_accelerator: bool,
    pub group: String,
    /// Those of its group.
    pub properties: BTreeMap<String, String>,
    pub own_properties: BTreeMap<String, String>,
    pub host: String,
    pub creator: Option<String>,
    pub node: String,
    /// How many threads began on it.
    pub threads: usize,
    pub samples: Vec<Sample>,
    pub spans: Vec<Span>,
    pub metrics: BTreeMap<String, Vec<(u64, f64)>>,
    /// The attributes of its metrics.
    pub texts: BTreeMap<String, Vec<String>>,
    pub io: Vec<Transfer>,
}

#[derive(Debug, Deserialize)]
pub struct Transfer {
    pub handle: String,
    /// 0 reads, 1 writes and 2 flushes.
    pub mode: u8,
    pub asked: u64,
    pub is_issued: bool,
    pub moved: Option<u64>,
}

#[derive(Deserialize)]
pub struct Sample {
    pub time: u64,
    pub context: usize,
    /// How many samples it stands for.
    pub weight: u64,
    /// How many events it stands for, where that varies.
    pub period: Option<u64>,
}

#[derive(Debug, Deserialize)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub context: usize,
    pub attributes: BTreeMap<String, u64>,
}

impl Trace {
    /// Fails unless `otf2-print`, the Python reader and our own rules all accept the trace.
    pub fn read(directory: &Path) -> Self {
        let anchor = directory.join("traces.otf2");
        let output = |command: &mut Command| {
            let output = command.arg(&anchor).output().unwrap();
            let complaint = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success() && complaint.is_empty(), "{command:?}: {complaint}");
            String::from_utf8(output.stdout).unwrap()
        };
        let printed = output(Command::new("otf2-print").args(["-Werror", "--show-all"]));
        assert_eq!(printed.lines().find(|line| line.contains("INVALID <")), None);
        let python = super::python_environment().join("bin/python3");
        let json = output(Command::new(python).arg("tests/read_trace.py"));
        let mut trace: Self = serde_json::from_str(&json).unwrap();
        let is_usage = |location: &mut Location| location.name.starts_with("resource usage");
        trace.resource_usage = trace.locations.extract_if(.., is_usage).collect();
        trace
    }

    pub fn property(&self, name: &str) -> &str {
        &self.properties[&format!("VESPER::{name}")]
    }

    #[track_caller]
    pub fn assert_whole(&self) {
        let verdict = (self.property("COMPLETE"), self.property("LOST_RECORDS"));
        assert_eq!(verdict, ("true", "0"), "{:#?}", self.properties);
    }

    pub fn locations(&self, prefix: &str) -> Vec<&Location> {
        self.locations.iter().filter(|location| location.name.starts_with(prefix)).collect()
    }

    #[track_caller]
    pub fn location(&self, name: &str) -> &Location {
        let names = || self.locations.iter().map(|location| &location.name).collect::<Vec<_>>();
        let found = self.locations.iter().find(|location| location.name == name);
        found.unwrap_or_else(|| panic!("no {name:?} among {:?}", names()))
    }

    /// The names from the root down to a context.
    pub fn path(&self, context: usize) -> Vec<&str> {
        let ids = std::iter::successors(Some(context), |&id| self.contexts[id].parent);
        let mut names: Vec<_> = ids.map(|id| self.contexts[id].name.as_str()).collect();
        names.reverse();
        names
    }

    /// The path of each sample.
    pub fn stacks(&self) -> Vec<Vec<&str>> {
        let samples = self.locations.iter().flat_map(|location| &location.samples);
        samples.map(|sample| self.path(sample.context)).collect()
    }

    /// The innermost context of each sample of the threads whose names start with `thread`.
    pub fn leaves(&self, thread: &str) -> Vec<&Context> {
        let samples = self.locations.iter().flat_map(|location| &location.samples);
        let samples = samples.filter(|sample| self.path(sample.context)[0].starts_with(thread));
        samples.map(|sample| &self.contexts[sample.context]).collect()
    }

    /// How many samples of those threads hit `function`.
    pub fn hits(&self, thread: &str, function: &str) -> usize {
        self.leaves(thread).iter().filter(|leaf| leaf.name == function).count()
    }

    /// The same with the samples in the kernel between two hits, to compare with a known CPU time.
    /// On a busy machine, other programs' interrupts can take a fifth of that.
    pub fn samples_in(&self, thread: &str, function: &str) -> usize {
        self.samples_where(thread, |leaf| leaf.name == function)
    }

    /// The same for any choice of innermost contexts.
    pub fn samples_where(&self, thread: &str, is_wanted: impl Fn(&Context) -> bool) -> usize {
        let leaves = self.leaves(thread);
        let in_user_space = (0..leaves.len()).filter(|&index| leaves[index].module != "[kernel]");
        let in_user_space: Vec<_> = in_user_space.collect();
        let is_hit = |&index: &usize| is_wanted(leaves[index]);
        let pairs = in_user_space.windows(2).filter(|pair| pair.iter().all(is_hit));
        let interrupts: usize = pairs.map(|pair| pair[1] - pair[0] - 1).sum();
        leaves.iter().filter(|leaf| is_wanted(leaf)).count() + interrupts
    }

    /// The spans of this name, on any location.
    pub fn spans(&self, name: &str) -> Vec<&Span> {
        let spans = self.locations.iter().flat_map(|location| &location.spans);
        spans.filter(|span| self.contexts[span.context].name == name).collect()
    }
}

impl Location {
    #[track_caller]
    pub fn values(&self, metric: &str) -> Vec<f64> {
        assert!(self.metrics.contains_key(metric), "no {metric} among {:?}", self.metrics.keys());
        self.metrics[metric].iter().map(|reading| reading.1).collect()
    }

    /// Checks that the metric was read, and always had this value.
    #[track_caller]
    pub fn assert_constant(&self, metric: &str, expected: f64) {
        for value in self.values(metric) {
            assert!(
                (value - expected).abs() <= expected * 1e-6,
                "{metric} is {value}, not {expected}"
            );
        }
    }

    /// The nanoseconds that its spans cover.
    pub fn busy(&self) -> u64 {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }
}
