//! What one thread did, in total and in slices of time.

use std::collections::BTreeMap;

use super::intervals::{Interval, hull};
use super::runtimes::Runtime;
use super::vectors::Vectors;
use crate::machine::parse_list;
use crate::trace::read::ThreadUsage;

/// Nanoseconds within one slice.
#[derive(Clone, Copy, Default)]
pub struct Slice {
    pub compute: f32,
    /// With the time in OpenMP and CUDA.
    pub outside_mpi: f32,
    pub on_cpu: f32,
}

/// A time, and the stack that has the greatest part of it.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub ns: f64,
    pub stack: u32,
    stack_ns: f64,
}

impl Spent {
    pub fn add(&mut self, stack: u32, ns: f64) {
        self.merge(Self { ns, stack, stack_ns: ns });
    }

    pub fn merge(&mut self, other: Self) {
        self.ns += other.ns;
        if (other.stack_ns, other.stack) > (self.stack_ns, self.stack) {
            (self.stack, self.stack_ns) = (other.stack, other.stack_ns);
        }
    }
}

/// Times are in nanoseconds.
#[derive(Default)]
pub struct Thread {
    pub name: String,
    pub process: String,
    pub rank: Option<u32>,
    pub launch: Option<u32>,
    pub host: u32,
    pub device: Option<String>,
    pub is_on_ve: bool,
    pub is_main: bool,
    /// Whether it belongs to the pool of a library, and did little but spin for work.
    pub is_idle_worker: bool,
    /// From its first event to its last.
    pub life: Interval,
    /// The time that one sample stands for. It is 0 for measured spans.
    pub period: f64,
    pub by_runtime: [f64; Runtime::ALL.len()],
    /// Compute time, by the region of the innermost function outside the kernel and the C library.
    pub functions: BTreeMap<u32, Spent>,
    /// By `Overhead`, running or blocked, and the part of them all in which it was blocked.
    pub overheads: [Spent; 3],
    pub blocked_in_overheads: f64,
    /// From its context switches, by CPU.
    pub on_cpus: BTreeMap<u32, u64>,
    /// Known only with `--off-cpu`.
    pub preempted: Option<u64>,
    /// The kernel's counts, and an estimate from them of how long it waited for a CPU.
    pub usage: Option<ThreadUsage>,
    pub runnable: Option<f64>,
    pub vectors: Vectors,
    /// Slice `n` starts at `n` times this.
    pub slice_ns: u64,
    pub first_slice: u64,
    pub slices: Vec<Slice>,
    /// Its recording and tid.
    pub id: (u32, Option<u32>),
    pub pid: Option<u32>,
    /// The pid of the process that started its process.
    pub parent: Option<u32>,
}

impl Thread {
    pub fn running(&self) -> f64 {
        self.by_runtime.iter().sum()
    }

    pub fn time_in(&self, runtime: Runtime) -> f64 {
        self.by_runtime[runtime as usize]
    }

    pub fn on_cpu(&self) -> f64 {
        self.on_cpus.values().sum::<u64>() as f64
    }

    pub fn waited_for_cpu(&self) -> Option<f64> {
        self.preempted.map(|ns| ns as f64).or(self.runnable)
    }

    /// The time in which it ran, or waited for a CPU.
    pub fn wanted_cpu(&self) -> f64 {
        self.running().max(self.on_cpu()) + self.runnable.unwrap_or(0.0)
    }

    /// Empty if they are not known.
    pub fn allowed_cpus(&self) -> Vec<u32> {
        let list = self.usage.as_ref().and_then(|usage| parse_list(&usage.allowed_cpus));
        list.unwrap_or_default()
    }

    /// The sum of one field over `count` slices from the one that starts at `start`.
    pub fn sum(&self, start: u64, count: u64, field: impl Fn(&Slice) -> f32) -> f64 {
        let index =
            |slice: u64| slice.saturating_sub(self.first_slice).min(self.slices.len() as u64);
        let first = start / self.slice_ns;
        let slices = &self.slices[index(first) as usize..index(first + count) as usize];
        slices.iter().map(|slice| f64::from(field(slice))).sum()
    }

    /// Spreads `ns` evenly over an interval, which may be an instant.
    #[inline(always)]
    pub fn spread(&mut self, (start, end): Interval, ns: f64, add: impl Fn(&mut Slice, f32)) {
        // Most lie within the newest slice, and need no division.
        let newest_end = (self.first_slice + self.slices.len() as u64) * self.slice_ns;
        match self.slices.last_mut() {
            Some(slice) if end < newest_end && start + self.slice_ns >= newest_end => {
                self.life = (self.life.0.min(start), self.life.1.max(end));
                add(slice, ns as f32);
            }
            _ => self.spread_widely((start, end), ns, add),
        }
    }

    fn spread_widely(&mut self, (start, end): Interval, ns: f64, add: impl Fn(&mut Slice, f32)) {
        if self.slices.is_empty() {
            (self.first_slice, self.life) = (start / self.slice_ns, (start, end));
        }
        self.life = hull([self.life, (start, end)]);
        let mut from = start;
        loop {
            let slice = from / self.slice_ns;
            let to = end.min((slice + 1).saturating_mul(self.slice_ns));
            let index = slice.saturating_sub(self.first_slice) as usize;
            if self.slices.len() <= index {
                self.slices.resize(index + 1, Slice::default());
            }
            let share = if start < end { (to - from) as f64 / (end - start) as f64 } else { 1.0 };
            add(&mut self.slices[index], (ns * share) as f32);
            if to >= end {
                return;
            }
            from = to;
        }
    }
}
