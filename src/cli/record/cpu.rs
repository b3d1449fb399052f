//! The options for CPUs and their threads.

use std::path::PathBuf;

use clap::{Args, value_parser};

use super::counters::CounterArguments;
use crate::source::cpu::{self, Follow, Rate, Sampling, Scope, SystemCalls, Unwind};
use crate::source::perf::NamedEvent;
use crate::symbols::CAN_UNWIND;

/// A record's length has 16 bits, and must leave room for the kernel's part of the stack.
const MAX_STACK_SIZE: u32 = 63 << 10;

#[derive(Args)]
#[command(next_help_heading = "CPUs")]
pub struct CpuArguments {
    /// The event that triggers samples [default: cycles, else cpu-clock]
    #[arg(short, long)]
    event: Option<NamedEvent>,
    /// Samples per second [default: 997]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u64).range(1..=1_000_000))]
    frequency: Option<u64>,
    /// Take a sample every COUNT events; for cpu-clock, every COUNT nanoseconds
    #[arg(short, long, conflicts_with = "frequency", value_parser = value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
    /// Record call stacks. As in perf, `--call-graph dwarf` and `--call-graph fp` also choose how
    /// they are unwound
    #[arg(short = 'g', long)]
    call_graph: bool,
    /// How call stacks are unwound [default: auto]
    #[arg(long, value_enum, value_name = "HOW")]
    unwind: Option<Unwind>,
    /// Copy this many bytes of stack with each sample, up to 63K, and infer no callers beyond them [default: 16K to 63K, as the ring buffers allow]
    #[arg(long, value_name = "BYTES", value_parser = stack_size)]
    stack_size: Option<u32>,
    /// Record the time that threads spend waiting off a CPU, with the call stack of each wait
    #[arg(long)]
    off_cpu: bool,
    /// Record a system call, by its name or number, or `all`; may be repeated
    #[arg(short, long, value_name = "NAME", value_delimiter = ',')]
    syscall: Vec<String>,
    /// Record each read, write and flush of a file descriptor, with its number of bytes
    #[arg(long)]
    posix_io: bool,
    /// How the threads of COMMAND or PID are followed
    #[arg(long, value_enum, value_name = "HOW", default_value = "auto", conflicts_with_all = ["all_cpus", "all_cpus_sampling"])]
    follow: Follow,
    /// With -a or -A, record only this cgroup and those below it
    #[arg(long, value_name = "NAME")]
    cgroup: Option<PathBuf>,
    /// Take samples (the default, except with -a)
    #[arg(long, overrides_with = "no_instruction_sampling")]
    instruction_sampling: bool,
    /// Take no samples
    #[arg(long)]
    no_instruction_sampling: bool,
    /// Record which thread runs on which CPU (the default)
    #[arg(long, overrides_with = "no_process_recording")]
    process_recording: bool,
    /// Do not record which thread runs on which CPU
    #[arg(long)]
    no_process_recording: bool,
    /// Also sample and count in the kernel, where permitted (the default)
    #[arg(long, overrides_with = "no_kernel")]
    kernel: bool,
    /// Sample and count only in user space
    #[arg(long)]
    no_kernel: bool,
    /// Show Python's functions in place of the interpreter's, which is the default
    #[arg(long, overrides_with = "no_python")]
    python: bool,
    /// Show the interpreter's own functions, and read no perf map files
    #[arg(long)]
    no_python: bool,

    #[command(flatten)]
    counters: CounterArguments,
}

impl CpuArguments {
    pub fn has_rate(&self) -> bool {
        self.frequency.or(self.count).is_some()
    }

    pub fn into_config(
        self,
        scope: Scope,
        samples_by_default: bool,
        ring_bytes: Option<usize>,
    ) -> Result<cpu::Config, String> {
        let rate = self.count.map(Rate::Period).or(self.frequency.map(Rate::Frequency));
        let with_samples =
            self.instruction_sampling || samples_by_default && !self.no_instruction_sampling;
        if !with_samples && (self.event.is_some() || rate.is_some() || self.call_graph) {
            return Err(match samples_by_default {
                true => {
                    "-e, -F, -c and -g need samples: drop them, or drop --no-instruction-sampling"
                }
                false => "-a takes no samples, so -e, -F, -c and -g need -A instead",
            }
            .into());
        }
        if (self.unwind.is_some() || self.stack_size.is_some()) && !self.call_graph && !self.off_cpu
        {
            return Err(
                "--unwind and --stack-size apply to call stacks, so they need -g or --off-cpu"
                    .into(),
            );
        }
        if self.cgroup.is_some() && scope != Scope::System {
            return Err("--cgroup needs -a or -A".into());
        }
        let unwind = match self.unwind.unwrap_or_default() {
            Unwind::Dwarf if !CAN_UNWIND => {
                return Err("`--unwind dwarf` needs x86-64 or aarch64".into());
            }
            Unwind::Auto if !CAN_UNWIND => Unwind::Fp,
            unwind => unwind,
        };
        let rate = rate.unwrap_or(Rate::Frequency(997));
        Ok(cpu::Config {
            scope,
            follow: self.follow,
            cgroup: self.cgroup,
            sampling: with_samples.then_some(Sampling {
                event: self.event,
                rate,
                stacks: self.call_graph,
            }),
            scheduling: !self.no_process_recording,
            kernel: !self.no_kernel,
            unwind,
            stack_size: self.stack_size.unwrap_or(16 << 10),
            exceeds_stack_size: self.stack_size.is_none(),
            python: (self.python || self.no_python).then_some(self.python),
            off_cpu: self.off_cpu,
            system_calls: system_calls(&self.syscall)?,
            posix_io: self.posix_io,
            counters: self.counters.into_config()?,
            ring_bytes,
            budget: None,
            is_one_of_many: false,
        })
    }
}

fn system_calls(names: &[String]) -> Result<Option<SystemCalls>, String> {
    let named = names.iter().filter(|name| *name != "all").map(|name| name.parse());
    let named = named.collect::<Result<Vec<_>, _>>()?;
    let calls = if named.len() < names.len() { SystemCalls::All } else { SystemCalls::Only(named) };
    Ok((!names.is_empty()).then_some(calls))
}

fn stack_size(text: &str) -> Result<u32, String> {
    let in_kib = ["K", "k", "KiB"].iter().find_map(|unit| text.strip_suffix(unit));
    let number = in_kib.unwrap_or(text).trim().parse::<u32>().ok();
    let bytes =
        number.and_then(|number| number.checked_mul(if in_kib.is_some() { 1024 } else { 1 }));
    let bytes = bytes.filter(|bytes| (64..=MAX_STACK_SIZE).contains(bytes));
    bytes
        .map(|bytes| bytes.next_multiple_of(8))
        .ok_or("give from 64 to 63K, which is the kernel's limit".into())
}
