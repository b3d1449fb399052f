//! The options for NEC Vector Engines.

use clap::Args;

use crate::cli::time::{self, Interval};
use crate::source::nec;

#[derive(Args)]
#[command(next_help_heading = "NEC Vector Engines")]
pub struct NecArguments {
    /// Sample every thread on every Vector Engine
    #[arg(long)]
    nec: bool,
    /// How often each VE thread is sampled
    #[arg(long, value_name = "TIME", default_value = "10ms", value_parser = time::interval, requires = "vector_engines")]
    nec_readout_interval: Interval,
    /// How often to look for new VE threads [default: the readout interval]
    #[arg(long, value_name = "TIME", value_parser = time::interval, requires = "vector_engines")]
    nec_check_interval: Option<Interval>,
    /// How often a thread's counters are written to the trace [default: the readout interval]
    #[arg(long, value_name = "TIME", value_parser = time::interval, requires = "vector_engines")]
    nec_metric_interval: Option<Interval>,
    /// Read counters but no instruction addresses, so that no core is ever halted
    #[arg(long, requires = "vector_engines")]
    nec_counters_only: bool,
}

impl NecArguments {
    pub fn notice(&self) -> Option<String> {
        let Interval { length, is_bare } = self.nec_readout_interval;
        is_bare.then(|| {
            format!("--nec-readout-interval has no unit, and is taken as milliseconds: {length:?}")
        })
    }

    pub fn into_config(self) -> Result<Option<nec::Config>, String> {
        let length = self.nec_readout_interval.length;
        let metric_interval = self.nec_metric_interval.map(|interval| interval.length);
        if metric_interval.is_some_and(|interval| interval < length) {
            return Err(
                "--nec-metric-interval must not be shorter than --nec-readout-interval".into()
            );
        }
        Ok(self.nec.then(|| nec::Config {
            root: nec::root(),
            readout_interval: length,
            check_interval: self.nec_check_interval.map_or(length, |interval| interval.length),
            metric_interval: metric_interval.filter(|&interval| interval > length),
            counters_only: self.nec_counters_only,
            budget: None,
        }))
    }
}
