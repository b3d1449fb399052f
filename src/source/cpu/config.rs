//! The options of the CPU source.

use std::path::PathBuf;

use serde::Serialize;

use super::{CounterConfig, SystemCalls};
use crate::event::Pid;
use crate::source::perf::NamedEvent;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Config {
    pub scope: Scope,
    pub follow: Follow,
    /// With [`Scope::System`], the only one to record.
    pub cgroup: Option<PathBuf>,
    pub sampling: Option<Sampling>,
    /// Whether the trace shows who was on which CPU.
    pub scheduling: bool,
    /// Whether time and events in the kernel count, where that is permitted.
    pub kernel: bool,
    pub unwind: Unwind,
    pub stack_size: u32,
    /// Whether to unwind past `stack_size`: with longer copies, and by inferring callers.
    pub exceeds_stack_size: bool,
    /// `false` has neither Python's frames nor perf maps read.
    pub python: Option<bool>,
    pub off_cpu: bool,
    pub system_calls: Option<SystemCalls>,
    pub posix_io: bool,
    pub counters: Option<CounterConfig>,
    pub ring_bytes: Option<usize>,
    /// The share of a thread's time that samples may take. The rate is lowered to fit.
    pub budget: Option<f64>,
    /// Whether other ranks on the node may need rings too.
    #[serde(skip)]
    pub is_one_of_many: bool,
}

impl Config {
    pub fn samples_stacks(&self) -> bool {
        self.sampling.as_ref().is_some_and(|sampling| sampling.stacks)
    }

    pub fn wants_stacks(&self) -> bool {
        self.samples_stacks() || self.off_cpu
    }

    pub(super) fn wants_calls(&self) -> bool {
        self.system_calls.is_some() || self.posix_io
    }

    pub(super) fn needs_maps(&self) -> bool {
        self.sampling.is_some() || self.off_cpu
    }

    pub(super) fn needs_switches(&self) -> bool {
        self.scheduling || self.off_cpu || self.counters.is_some()
    }

    /// How much of a stack the kernel copies, if it does not follow frame pointers itself.
    pub(super) fn stack_copy(&self) -> Option<u32> {
        (self.unwind != Unwind::Fp).then_some(self.stack_size)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[default]
    Command,
    Process(Pid),
    /// The processes of a job, whoever starts them.
    Members,
    System,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sampling {
    /// `None` takes cycles, or else the CPU clock.
    pub event: Option<NamedEvent>,
    pub rate: Rate,
    pub stacks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rate {
    Frequency(u64),
    Period(u64),
}

impl Rate {
    pub(super) fn apply(self, attr: &mut perf_event_open_sys::bindings::perf_event_attr) {
        let (Self::Frequency(value) | Self::Period(value)) = self;
        attr.__bindgen_anon_1.sample_period = value;
        attr.set_freq(matches!(self, Self::Frequency(_)).into());
    }
}

/// How the threads of a command or process are picked out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Follow {
    /// Filter for cycles and cpu-clock where that is permitted; inherit with DWARF stacks, --off-cpu,
    /// -s, --posix-io and all other events
    #[default]
    Auto,
    /// Sample whole CPUs and keep the followed threads; this sees short threads, but all tasks on a CPU share one period
    Filter,
    /// Give each thread events of its own; this leaves other processes alone
    Inherit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Unwind {
    /// By DWARF tables, and by the frame pointer where code has none
    #[default]
    Auto,
    /// By frame pointers, in the kernel; cheap, but wrong for code without them
    Fp,
    /// By DWARF tables alone
    Dwarf,
}
