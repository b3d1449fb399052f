//! `--capture-range` and `--capture-profiler-api`: records only while some process asks for it.

use rustc_hash::FxHashSet;

use crate::clock::Time;
use crate::event::{ActivityId, Pid};
use crate::spool::Sink;

/// How a process asks.
#[derive(PartialEq)]
pub enum Trigger {
    /// It has an NVTX range of this name open.
    Range(String),
    /// It has called `cudaProfilerStart`, and not yet `cudaProfilerStop`.
    ProfilerApi,
}

pub struct CaptureRange {
    trigger: Trigger,
    /// The range's name, as each process has defined it.
    activities: FxHashSet<ActivityId>,
    /// The processes that have started the profiler.
    profiled: FxHashSet<Pid>,
    open: usize,
    has_begun: bool,
}

impl CaptureRange {
    pub fn new(trigger: Trigger) -> Self {
        let (activities, profiled) = Default::default();
        Self { trigger, activities, profiled, open: 0, has_begun: false }
    }

    /// A range of a domain is named `DOMAIN: NAME`. It also matches `NAME` alone.
    pub fn note_name(&mut self, activity: ActivityId, name: &str) {
        if let Trigger::Range(wanted) = &self.trigger
            && name.strip_suffix(wanted).is_some_and(|it| it.is_empty() || it.ends_with(": "))
        {
            self.activities.insert(activity);
        }
    }

    pub fn note_range(&mut self, activity: ActivityId, time: Time, is_start: bool, sink: &Sink) {
        if self.activities.contains(&activity) {
            self.switch(time, is_start, sink);
        }
    }

    /// These calls do not nest: one stop ends any number of starts.
    pub fn note_profiler(&mut self, pid: Pid, time: Time, is_start: bool, sink: &Sink) {
        if self.trigger == Trigger::ProfilerApi
            && if is_start { self.profiled.insert(pid) } else { self.profiled.remove(&pid) }
        {
            self.switch(time, is_start, sink);
        }
    }

    fn switch(&mut self, time: Time, is_start: bool, sink: &Sink) {
        self.open = if is_start { self.open + 1 } else { self.open.saturating_sub(1) };
        self.has_begun = true;
        sink.schedule().switch_at(time, self.open > 0);
    }

    pub fn finish(&self, sink: &mut Sink) {
        match &self.trigger {
            _ if self.has_begun => {}
            Trigger::Range(name) => sink.notice(format_args!(
                "no NVTX range was named {name}, so no range started the recording"
            )),
            Trigger::ProfilerApi => {
                sink.notice("no process called cudaProfilerStart, so nothing started the recording")
            }
        }
    }
}
