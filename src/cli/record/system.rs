//! The options for the machine as a whole.

use std::time::Duration;

use clap::Args;

use crate::cli::time::{self, Interval};
use crate::record::User;
use crate::source::{plugin, system};

const HEALTH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(next_help_heading = "The whole machine")]
pub struct SystemArguments {
    /// Record a tracepoint on every CPU: GROUP:NAME or GROUP/NAME, with * and ?; may be repeated
    #[arg(short, long, value_name = "NAME")]
    tracepoint: Vec<String>,
    /// Record the reads and writes of every block device
    #[arg(long)]
    block_io: bool,
    /// Record temperatures, voltages, fans and power, from hwmon
    #[arg(short = 'S', long)]
    sensors: bool,
    /// Record the processors' energy, from RAPL
    #[arg(short = 'X', long)]
    x86_energy: bool,
    /// Record CPU frequency and throttling, memory, pressure, NUMA, InfiniBand and network traffic,
    /// and with --cuda each GPU's throttling, errors and NVLink traffic [default: every 1s]
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true, value_parser = time::interval)]
    health: Option<Option<Interval>>,
    /// How often sensors, energy and synchronous metric plugins are read
    #[arg(short = 'i', long, value_name = "TIME", default_value = "100ms", value_parser = time::interval)]
    readout_interval: Interval,
    /// How often sensors are read [default: the readout interval]
    #[arg(long, value_name = "TIME", value_parser = time::interval)]
    sensors_read_interval: Option<Interval>,
}

impl SystemArguments {
    /// The time between readings of health, if it is wanted. The live screen always wants it.
    pub fn health(&self, is_live: bool) -> Option<Duration> {
        let given = self.health.or(is_live.then_some(None))?;
        Some(given.map_or(HEALTH_INTERVAL, |interval| interval.length))
    }

    pub fn into_config(
        self,
        ring_bytes: Option<usize>,
        health: bool,
        user: Option<&User>,
    ) -> system::Config {
        let for_sensors = self.sensors_read_interval.unwrap_or(self.readout_interval);
        system::Config {
            tracepoints: self.tracepoint,
            block_io: self.block_io,
            sensors: self.sensors.then_some(for_sensors.length),
            energy: self.x86_energy.then_some(self.readout_interval.length),
            health,
            plugins: plugin::Config::from_environment(
                self.readout_interval.length,
                user.map(User::ids),
            ),
            ring_bytes,
        }
    }
}
