//! The options for CUDA.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use cuda_protocol::{Settings, SmSettings, TpcSet};
use indexmap::IndexSet;

use crate::cli::time::{self, Interval};
use crate::machine;
use crate::record::User;
use crate::source::cpu::Scope;
use crate::source::cuda;

#[derive(Args)]
#[command(next_help_heading = "CUDA")]
#[command(group = ArgGroup::new("any_cuda").multiple(true).args(["cuda", "cuda_sm", "cuda_tpc_mask", "cuda_tpcs", "cuda_api", "cuda_pc_sampling", "cuda_metric", "cuda_graphs", "cuda_memory", "capture_range", "capture_profiler_api", "accel"]))]
pub struct CudaArguments {
    /// Record the kernels and copies of COMMAND, and the activity and power of every GPU
    #[arg(long)]
    pub(super) cuda: bool,
    /// How often each GPU's counters are read
    #[arg(long, value_name = "TIME", default_value = "1ms", value_parser = time::interval, requires = "any_cuda")]
    cuda_readout_interval: Interval,
    /// Where the counters of each GPU's activity come from
    #[arg(long, value_enum, value_name = "SOURCE", default_value = "auto", requires = "any_cuda")]
    cuda_counters: cuda::Counters,
    /// Which metrics CUPTI's PM sampling reads
    #[arg(long, value_enum, value_name = "SET", default_value = "full", requires = "any_cuda")]
    cuda_metric_set: cuda::MetricSet,
    /// Also read this PM sampling metric; may be repeated. Implies --cuda
    #[arg(long, value_name = "NAME", conflicts_with = "cuda_pc_sampling")]
    cuda_metric: Vec<String>,
    /// List the PM sampling metrics of the first GPU
    #[arg(long, group = "query")]
    pub(super) list_cuda_metrics: bool,
    /// Record CUDA runtime and driver API calls, each linked to its kernel or copy. Implies --cuda
    #[arg(long, requires = "command", conflicts_with = "pid")]
    cuda_api: bool,
    /// How CUDA graphs are recorded. Implies --cuda [default: nodes, or whole with --overhead]
    #[arg(long, value_enum, value_name = "HOW", requires = "command", conflicts_with_all = ["cuda_sm", "pid"])]
    cuda_graphs: Option<Graphs>,
    /// Record allocations and frees with their stacks, and the migrations and page faults of
    /// managed memory. Implies --cuda
    #[arg(long, requires = "command", conflicts_with = "pid")]
    cuda_memory: bool,
    /// Sample the program counters of COMMAND's warps, with their stall reasons. Implies --cuda
    #[arg(long, requires = "command", conflicts_with_all = ["cuda_sm", "pid"])]
    cuda_pc_sampling: bool,
    /// Do not intercept COMMAND's own calls of CUPTI. A profiler in COMMAND, such as
    /// torch.profiler, then cannot work, and --cuda-pc-sampling is not guarded against a crash in
    /// CUPTI 13.0
    #[arg(long, requires = "any_cuda")]
    no_cupti_hooks: bool,
    /// Record only while an NVTX range of this name is open. Implies --cuda
    #[arg(
        long,
        value_name = "NAME",
        group = "start",
        requires = "command",
        conflicts_with = "pid"
    )]
    capture_range: Option<String>,
    /// Record only between cudaProfilerStart and cudaProfilerStop. Implies --cuda
    #[arg(long, group = "start", requires = "command", conflicts_with = "pid")]
    capture_profiler_api: bool,
    /// Record a timeline for each SM; implies --cuda. A CUPTI profiler of the program's own, such
    /// as torch.profiler, cannot work in this mode
    #[arg(long, value_enum, value_name = "DETAIL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "blocks", requires = "command", conflicts_with = "pid")]
    cuda_sm: Option<Detail>,
    /// The time between the windows in which SMs are traced; 0 traces every launch [default: chosen
    /// so that the windows cost under 2% of the time]
    #[arg(long, value_name = "TIME", value_parser = interval_or_zero, requires = "cuda_sm")]
    cuda_sm_interval: Option<Duration>,
    /// Trace the SMs only for kernels whose demangled names match
    #[arg(long, value_name = "REGEX", value_parser = regex_lite::Regex::new, requires = "cuda_sm")]
    cuda_sm_kernel: Option<regex_lite::Regex>,
    /// Keep COMMAND off the TPCs whose bits are set, like 0xff00; ~ inverts. Implies --cuda
    #[arg(long, value_name = "MASK", value_parser = mask, requires = "command", conflicts_with = "pid")]
    cuda_tpc_mask: Option<TpcSet>,
    /// Keep COMMAND on these TPCs, like 0-7,12. Implies --cuda
    #[arg(long, value_name = "LIST", value_parser = list, requires = "command", conflicts_with_all = ["cuda_tpc_mask", "pid"])]
    cuda_tpcs: Option<TpcSet>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Detail {
    /// The kernels on each SM, with their counts of blocks and warps
    Blocks,
    /// Also each of the first 16384 warps of a launch
    Warps,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Graphs {
    /// Each kernel, copy and memset in a graph
    Nodes,
    /// One span for each launch of a graph, which costs far less
    Whole,
}

/// Whether the command is Apptainer or Singularity.
pub fn is_container(command: &[OsString]) -> bool {
    let program = command.first().and_then(|program| Path::new(program).file_name());
    program.is_some_and(|name| name == "apptainer" || name == "singularity")
}

impl CudaArguments {
    /// The error is the text of a usage error.
    pub fn into_config(
        self,
        scope: Scope,
        command: &[OsString],
        user: Option<&User>,
        has_budget: bool,
    ) -> Result<Option<cuda::Config>, String> {
        use cuda::Counters::{Auto, Pm};
        if self.cuda_pc_sampling && self.cuda_counters == Pm {
            return Err(
                "--cuda-pc-sampling and `--cuda-counters pm` need the same hardware counters: drop one"
                    .into(),
            );
        }
        if !self.cuda_metric.is_empty() && ![Auto, Pm].contains(&self.cuda_counters) {
            return Err("--cuda-metric needs PM sampling: drop --cuda-counters".into());
        }
        let interval = self.cuda_readout_interval.length;
        let mut settings = Settings {
            sm: self.cuda_sm.map(|detail| SmSettings {
                with_warps: detail == Detail::Warps,
                interval: self.cuda_sm_interval,
                kernels: self.cuda_sm_kernel.map(|filter| filter.as_str().into()),
            }),
            tpcs: self.cuda_tpc_mask.or(self.cuda_tpcs),
            with_calls: self.cuda_api,
            pc_interval: self.cuda_pc_sampling.then_some(interval),
            without_hooks: self.no_cupti_hooks,
            with_memory: self.cuda_memory,
            with_profiler_api: self.capture_profiler_api,
            ..Settings::default()
        };
        let counter_options = cuda::CounterOptions {
            counters: self.cuda_counters,
            interval,
            set: self.cuda_metric_set,
            metrics: self.cuda_metric.into_iter().collect::<IndexSet<_>>().into_iter().collect(),
            is_shared_node: scope == Scope::System,
        };
        let is_wanted = self.cuda
            || self.capture_range.is_some()
            || self.cuda_graphs.is_some()
            || settings != Settings::default()
            || !counter_options.metrics.is_empty();
        settings.with_whole_graphs = self.cuda_graphs.map_or(has_budget, |it| it == Graphs::Whole);
        Ok(is_wanted.then(|| cuda::Config {
            with_agent: true,
            with_devices: true,
            only_visible: false,
            counter_options,
            other_injection: std::env::var_os(cuda::INJECTION).filter(|path| !path.is_empty()),
            visible_devices: std::env::var(cuda::VISIBLE_DEVICES).ok(),
            is_container: is_container(command),
            user: user.map(User::id),
            capture_range: self.capture_range,
            settings,
        }))
    }
}

fn interval_or_zero(text: &str) -> Result<Duration, String> {
    let number = text.trim_end_matches(char::is_alphabetic).trim();
    if number.parse() == Ok(0.0) {
        Ok(Duration::ZERO)
    } else {
        time::interval(text).map(|interval| interval.length)
    }
}

fn list(text: &str) -> Result<TpcSet, &'static str> {
    let listed = machine::parse_list(text).ok_or("give numbers and ranges, like 0-7,12")?;
    Ok(TpcSet { listed, is_complement: false })
}

/// The TPCs that a mask allows.
fn mask(text: &str) -> Result<TpcSet, &'static str> {
    const FORM: &str = "give a number like 0xff00, 0b1100 or 12, with ~ before it to invert it";
    let (number, is_inverted) =
        text.strip_prefix('~').map_or((text, false), |number| (number, true));
    let number = number.to_lowercase().replace('_', "");
    let (digits, width) = match (number.strip_prefix("0x"), number.strip_prefix("0b")) {
        (Some(digits), _) => (digits.into(), 4),
        (_, Some(digits)) => (digits.into(), 1),
        _ => (format!("{:b}", number.parse::<u128>().map_err(|_| FORM)?), 1),
    };
    let values =
        digits.chars().rev().map(|digit| digit.to_digit(1 << width)).collect::<Option<Vec<_>>>();
    let values = values.filter(|values| (1..=1024).contains(&values.len())).ok_or(FORM)?;
    let bits = 0..values.len() as u32 * width;
    let listed =
        bits.filter(|bit| values[(bit / width) as usize] >> (bit % width) & 1 == 1).collect();
    Ok(TpcSet { listed, is_complement: !is_inverted })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_set_bit_disables_its_tpc() {
        let allowed = |text, count| mask(text).unwrap().among(count);
        for text in ["0xA", "0b10_10", "10"] {
            assert_eq!(allowed(text, 6), [0, 2, 4, 5]);
        }
        assert_eq!(allowed("~0x2_0000_0000_0000_0001", 66), [0, 65]);
        assert_eq!(list("0-2,12").unwrap().among(66), [0, 1, 2, 12]);
    }

    #[test]
    fn other_text_is_refused_and_inverting_gives_the_rest() {
        assert!(
            ["", "~", "0x", "ff", "0b2", "-1", "~~1"].into_iter().all(|text| mask(text).is_err())
        );
        for text in mutations(b"0x12ab_34cd").filter_map(|bytes| String::from_utf8(bytes).ok()) {
            if let (Ok(plain), Ok(inverted)) = (mask(&text), mask(&format!("~{text}"))) {
                assert_eq!(plain.among(64).len() + inverted.among(64).len(), 64);
            }
        }
    }
}
