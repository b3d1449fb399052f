//! The options of `vesper record`, and how they become a [`Config`].

mod counters;
mod cpu;
mod cuda;
mod flight;
mod lo2s;
mod nec;
mod parallel;
pub(super) mod ranks;
mod system;
mod timing;

use std::ffi::OsString;

use clap::{ArgGroup, Args, value_parser};

use crate::clock::Clock;
use crate::event::Pid;
use crate::record::{Config, OutputDir, Query, User};
use crate::source::cpu::Scope;
use crate::source::perf::page_size;
use crate::symbols::DebugInfo;
use crate::{message, source};

const EPILOGUE: &str = "\
TIME is a number with ns, us, ms, s, min or h. A bare number is milliseconds for an interval, and \
seconds for --delay, --duration, --window and --snapshot-on.

The exit status is COMMAND's, or 128 + N after signal N. It is 127 if COMMAND was not found, 126 if \
it could not be executed, 125 if Vesper itself failed, and 2 for wrong usage.";

#[derive(Args)]
#[command(after_help = EPILOGUE, args_override_self = true)]
#[command(override_usage = "vesper [record] [OPTIONS] [--] [COMMAND]...")]
#[command(group = ArgGroup::new("vector_engines").args(["nec", "accel"]).multiple(true))]
#[command(mut_arg("nec", |nec| nec.default_value_if("accel", "nec", "true")))]
#[command(mut_arg("cuda", |cuda| cuda.default_value_if("accel", "nvidia", "true")))]
#[command(mut_arg("openmp", |openmp| openmp.default_value_if("accel", "openmp", "true")))]
pub struct Arguments {
    /// The trace directory; may contain {DATE}, {HOSTNAME} and {ENV=VAR} [default:
    /// vesper_trace_{DATE}]
    #[arg(short, long = "output-trace", visible_alias = "output", value_name = "DIR")]
    pub(super) output: Option<OsString>,
    /// Replace a trace at DIR. Other files there are kept
    #[arg(long)]
    force: bool,
    /// Keep the raw data (the spool), and convert it later with `vesper recover` or `vesper merge`
    #[arg(long)]
    no_convert: bool,
    /// Stop recording once the trace has about this size, like 500M. COMMAND keeps running
    #[arg(long, value_name = "SIZE", value_parser = super::size::size)]
    max_size: Option<u64>,
    /// Choose rates and windows so that recording costs the program about this share of its time,
    /// like 1%
    #[arg(long, value_name = "PERCENT", value_parser = super::percentage::budget)]
    #[arg(conflicts_with_all = ["cuda_api", "cuda_pc_sampling", "cuda_sm_interval", "cuda_tpc_mask", "cuda_tpcs"])]
    overhead: Option<f64>,
    /// Attach to a running process and its descendants. With -a or -A, stop when it ends
    #[arg(short, long, conflicts_with = "command", value_parser = value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: Option<u32>,
    /// Record which thread runs on every CPU of the machine, without samples
    #[arg(short, long)]
    all_cpus: bool,
    /// Sample every CPU of the machine, and record which thread runs on each
    #[arg(short = 'A', long)]
    all_cpus_sampling: bool,
    /// The clock for the trace's timestamps
    #[arg(short = 'k', long, value_enum, value_name = "CLOCK", default_value = "monotonic-raw")]
    clockid: Clock,
    /// Where to look for debug information, which gives source lines and inlined functions
    #[arg(long, value_enum, value_name = "WHERE", default_value = "local")]
    dwarf: DebugInfo,
    /// The size of each perf ring buffer in pages, a power of two [default: 512 KiB or more]
    #[arg(short, long, value_name = "PAGES", value_parser = ring_bytes)]
    mmap_pages: Option<usize>,
    /// Run COMMAND as the user who called sudo, and make that user the trace's owner
    #[arg(short = 'u', long, conflicts_with = "as_user")]
    drop_root: bool,
    /// Run COMMAND as USER, and make USER the trace's owner
    #[arg(short = 'U', long, value_name = "USER")]
    as_user: Option<String>,
    /// Print no summary, unless data is missing. Of the ranks of a job, only the first prints notices
    #[arg(short, long)]
    quiet: bool,
    /// Print which sources run, and what is added to COMMAND's environment
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Print the resulting configuration as JSON, and record nothing
    #[arg(long, group = "query")]
    dump_config: bool,
    /// List this machine's perf events, for -e and -E
    #[arg(long, group = "query")]
    list_events: bool,
    /// List the kernel's tracepoints, for -t
    #[arg(long, group = "query")]
    list_tracepoints: bool,
    /// List the clocks, for -k
    #[arg(long, group = "query")]
    list_clockids: bool,
    /// The program to run and record, with its arguments
    #[arg(trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,

    #[command(flatten)]
    timing: timing::TimingArguments,
    #[command(flatten)]
    flight: flight::FlightArguments,
    #[command(flatten)]
    cpu: cpu::CpuArguments,
    #[command(flatten)]
    system: system::SystemArguments,
    #[command(flatten)]
    nec: nec::NecArguments,
    #[command(flatten)]
    cuda: cuda::CudaArguments,
    #[command(flatten)]
    parallel: parallel::ParallelArguments,
    #[command(flatten)]
    pub(super) ranks: ranks::RankArguments,
    #[command(flatten)]
    lo2s: lo2s::Lo2sArguments,
}

impl Arguments {
    /// `is_first_rank` is false for the other ranks of a launch, whose notices `-q` does not print.
    /// The error is the text of a usage error.
    pub fn into_config(self, is_first_rank: bool) -> Result<Config, String> {
        self.lo2s.check()?;
        let is_muted = self.quiet && !is_first_rank;
        if !is_muted {
            self.lo2s.notices().chain(self.nec.notice()).for_each(|text| message::notice(&text));
        }
        let queries = [
            (self.dump_config, Query::Config),
            (self.list_events, Query::Events),
            (self.list_tracepoints, Query::Tracepoints),
            (self.cuda.list_cuda_metrics, Query::CudaMetrics),
            (self.list_clockids, Query::Clocks),
        ];
        let query = queries.into_iter().find_map(|(is_asked, query)| is_asked.then_some(query));
        let user = match &self.as_user {
            Some(name) => Some(User::named(name)?),
            None => self.drop_root.then(User::from_sudo).transpose()?,
        };
        let user = user.filter(|user| !user.is_caller());
        let pid = self.pid.map(Pid);
        let scope = match pid {
            _ if self.all_cpus || self.all_cpus_sampling => Scope::System,
            Some(pid) => Scope::Process(pid),
            None if self.ranks.job.is_some() => Scope::Members,
            None if !self.command.is_empty() || query.is_some() => Scope::Command,
            None => {
                return Err("nothing to record: give a COMMAND, -p PID, --job ID, -a or -A".into());
            }
        };
        let has_rate = self.cpu.has_rate();
        let health = self.system.health(self.flight.live);
        let mut sources = source::Config {
            cpu: self.cpu.into_config(
                scope,
                self.all_cpus_sampling || !self.all_cpus,
                self.mmap_pages,
            )?,
            system: self.system.into_config(self.mmap_pages, health.is_some(), user.as_ref()),
            health,
            nec: self.nec.into_config()?,
            cuda: self.cuda.into_config(
                scope,
                &self.command,
                user.as_ref(),
                self.overhead.is_some(),
            )?,
            parallel: self.parallel.into_config(&self.command, user.as_ref()),
            rank_variable: self.ranks.rank_variable(scope),
            members: self.ranks.members(),
            with_cpu: true,
            required: None,
            overhead: None,
            user: user.as_ref().map(|user| user.ids().0),
        };
        self.overhead.inspect(|&budget| sources.share_budget(budget, has_rate));
        let output = OutputDir::new(self.output.as_deref(), self.force)?;
        let config = Config {
            output,
            command: self.command,
            pid,
            timing: self.timing.into_config(),
            convert: !self.no_convert,
            max_size: self.max_size,
            keep_last: self.flight.keep_last,
            snapshot_on: self.flight.snapshot_on.clone(),
            live: self.flight.live,
            screen: None,
            clock: self.clockid,
            debug_info: self.dwarf,
            user,
            quiet: self.quiet,
            is_muted,
            verbose: self.verbose > 0,
            query,
            sources,
            part: Default::default(),
        };
        self.flight.check(&config).map(|()| config)
    }
}

fn ring_bytes(text: &str) -> Result<usize, String> {
    let pages = text.parse::<usize>().ok().filter(|pages| pages.is_power_of_two());
    let bytes =
        pages.and_then(|pages| pages.checked_mul(page_size())).filter(|&len| len <= 1 << 30);
    bytes.ok_or("give a power of two, for ring buffers of at most 1 GiB".into())
}
