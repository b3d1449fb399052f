//! The options for watching a recording, and for keeping only its recent past.

use std::time::Duration;

use clap::Args;

use crate::cli::{size, time};
use crate::record::Trigger;
use crate::spool::flight::Keep;

/// Events take up to this long to reach the spool.
const LEAST_TIME: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(next_help_heading = "Long runs")]
pub struct FlightArguments {
    /// Show CPUs, devices, hot functions, processes and findings while recording. Without -o, no
    /// trace is kept
    #[arg(long)]
    pub live: bool,
    /// Keep only the last TIME or SIZE of the recording, like 10min or 500M
    #[arg(long, value_name = "TIME|SIZE", value_parser = keep, conflicts_with = "max_size")]
    pub keep_last: Option<Keep>,
    /// Take a snapshot on: failure, gpu-idle=TIME, ve-idle=TIME, no-progress=TIME or
    /// no-output=TIME; may be repeated
    #[arg(long, value_name = "WHEN", value_parser = trigger, value_delimiter = ',')]
    pub snapshot_on: Vec<Trigger>,
}

impl FlightArguments {
    /// Refuses a trigger that could never fire. The error is the text of a usage error.
    pub fn check(&self, config: &crate::record::Config) -> Result<(), String> {
        let sources = &config.sources;
        let is_of_program = sources.cpu.scope != crate::source::cpu::Scope::System;
        let need = |trigger: &Trigger| match trigger {
            Trigger::Failure if config.command.is_empty() => Some("failure needs a COMMAND"),
            Trigger::GpuIdle(_) if sources.cuda.is_none() => Some("gpu-idle needs --cuda"),
            Trigger::VeIdle(_) if sources.nec.is_none() => Some("ve-idle needs --nec"),
            Trigger::NoOutput(_) if !is_of_program => Some("no-output does not work with -a or -A"),
            _ => None,
        };
        if let Some(need) = self.snapshot_on.iter().find_map(need) {
            return Err(format!("--snapshot-on {need}"));
        }
        match !config.keeps_trace() && (!config.convert || !self.snapshot_on.is_empty()) {
            true => Err("--live keeps nothing without -o: give -o DIR too".into()),
            false => Ok(()),
        }
    }
}

fn long_enough(text: &str) -> Result<Duration, String> {
    Some(time::duration(text)?).filter(|&time| time >= LEAST_TIME).ok_or("give at least 1s".into())
}

fn keep(text: &str) -> Result<Keep, String> {
    // `10m` could mean minutes as well as mebibytes.
    match text.trim_end().chars().last() {
        Some('s' | 'n' | 'h') => long_enough(text).map(Keep::Time),
        Some('K' | 'M' | 'G' | 'T' | 'B') => size::size(text).map(Keep::Bytes),
        _ => Err("give a time like 30s, 10min or 1h, or a size like 500M".into()),
    }
}

fn trigger(text: &str) -> Result<Trigger, String> {
    let (word, time) = text.split_once('=').unwrap_or((text, ""));
    let trigger = match word {
        "failure" if word == text => return Ok(Trigger::Failure),
        "gpu-idle" => Trigger::GpuIdle,
        "ve-idle" => Trigger::VeIdle,
        "no-progress" => Trigger::NoProgress,
        "no-output" => Trigger::NoOutput,
        _ => {
            return Err(
                "give failure, or gpu-idle, ve-idle, no-progress or no-output with =TIME".into()
            );
        }
    };
    match time {
        "" => Err(format!("say for how long, like {word}=2min")),
        _ => long_enough(time).map(trigger),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn a_time_is_told_from_a_size_by_its_unit() {
        assert_eq!(keep("10min"), Ok(Keep::Time(Duration::from_secs(600))));
        assert_eq!(["2M", "2 MiB"].map(keep), [Ok(Keep::Bytes(2 << 20)), Ok(Keep::Bytes(2 << 20))]);
        assert!(["10", "10m", "5ms", "1K", ""].iter().all(|text| keep(text).is_err()));
        for text in mutations(b"12.5min") {
            let kept = keep(&String::from_utf8_lossy(&text));
            assert!(!matches!(kept, Ok(Keep::Time(time)) if time < LEAST_TIME));
        }
    }

    #[test]
    fn every_trigger_but_failure_has_a_time() {
        assert_eq!(trigger("gpu-idle=90"), Ok(Trigger::GpuIdle(Duration::from_secs(90))));
        assert!(
            ["failure=1", "ve-idle", "no-output=1ms", "idle=1"].iter().all(|t| trigger(t).is_err())
        );
        for text in mutations(b"no-progress=2min") {
            let text = String::from_utf8_lossy(&text);
            assert!(trigger(&text).is_err() || text.starts_with("no-progress="));
        }
    }
}
