//! Parses the command line, and runs the subcommand.

mod ctl;
mod examples;
mod export;
mod job;
#[cfg(test)]
mod manual;
mod newest_trace;
mod percentage;
mod record;
mod report;
mod size;
mod time;
mod words;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::job::Task;
use crate::launcher::Environment;
use crate::record::InheritedState;
use crate::{FAILED, message};

/// Records CPU threads, NEC Vector Engines and CUDA GPUs into one OTF2 trace
#[derive(Parser)]
#[command(name = "vesper", version, arg_required_else_help = true)]
#[command(
    override_usage = "vesper [record] [OPTIONS] [--] [COMMAND]...\n       vesper <SUBCOMMAND> ..."
)]
#[command(after_help = "`vesper record --help` lists the options.")]
#[command(subcommand_help_heading = "Subcommands")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Record a command, a running process or the whole machine (the default)
    Record(Box<record::Arguments>),
    /// Show where the time went, as text, as JSON or as an HTML page with a timeline
    Report(report::Arguments),
    /// Convert a trace for Perfetto, the Firefox Profiler, pprof, pandas and others
    Export(export::Arguments),
    /// Watch, start, pause or mark a running recording, or take a snapshot of it
    Ctl(ctl::Arguments),
    /// Record a parallel job: run it on every rank, and get one trace of all ranks
    Job(Box<job::Arguments>),
    /// Merge several traces, or the parts that a job's ranks left, into one trace
    Merge(job::MergeArguments),
    /// Write the trace of a recording that was killed, or that ran with --no-convert
    Recover {
        /// The recording's trace directory
        #[arg(value_name = "DIR")]
        directory: PathBuf,
    },
    /// Show the CPUs, the Vector Engines, and each GPU's GPCs, TPCs and SMs
    Topology {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Check what you can record on this machine, and how to fix what you cannot
    ///
    /// Give it the options and the COMMAND of a recording to check that recording. It does not run
    /// COMMAND, and records nothing.
    #[command(
        override_usage = "vesper doctor [--self-test]\n       vesper doctor [OPTIONS] [--] [COMMAND]..."
    )]
    #[command(
        after_help = "The exit status is 1 if the recording would be refused, or the self-test fails."
    )]
    Doctor {
        /// Record known loads on this machine's devices, compare the figures with their known
        /// answers, and write vesper-self-test.txt
        #[arg(long, exclusive = true)]
        self_test: bool,
        #[command(flatten)]
        recording: Box<record::Arguments>,
    },
}

/// Runs the `vesper` command with this process's arguments, and returns its exit status.
///
/// It forks, and changes the signal mask, so it must be called from `main` before any thread starts.
pub fn run() -> u8 {
    let words: Vec<_> = std::env::args_os().collect();
    if words.first().is_some_and(|name| name == crate::source::plugin::HOST_NAME) {
        return crate::source::plugin::serve();
    }
    if let Some(error) = words.get(1).and_then(|first| words::mistyped_subcommand(first)) {
        message::error(&error);
        return crate::record::NOT_FOUND;
    }
    match parse(words).map_err(anyhow::Error::from).and_then(|cli| execute(cli.command)) {
        Ok(status) => status,
        Err(error) => match error.downcast_ref::<clap::Error>() {
            Some(usage) => {
                let _ = usage.print().and(std::io::stdout().flush());
                usage.exit_code() as u8
            }
            None => {
                message::error(&error);
                FAILED
            }
        },
    }
}

fn parse(words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let words = words::expand_call_graph(words::with_subcommand(words));
    Cli::from_arg_matches(&examples::add_to_help(Cli::command()).try_get_matches_from(words)?)
}

fn execute(command: Command) -> Result<u8> {
    match command {
        Command::Record(arguments) => {
            let inherited = InheritedState::capture()?;
            let task = Task::find(&Environment::own(), arguments.ranks.rank_env.as_deref(), false);
            let config = arguments.into_config(task.is_first(None));
            let config = config.map_err(|problem| usage_error("record", &problem))?;
            match config.live && config.query.is_none() {
                true => crate::live::record(config, &inherited),
                false => crate::record::supervise(&config, &inherited),
            }
        }
        Command::Job(arguments) => {
            let inherited = InheritedState::capture()?;
            let config = arguments.into_config().map_err(|problem| usage_error("job", &problem))?;
            crate::job::run(&config, &inherited)
        }
        Command::Merge(arguments) => arguments.run().map(|()| 0),
        Command::Recover { directory } if crate::job::parts_of(&directory).is_some() => {
            crate::job::merge(&[directory], None, false).map(|()| 0)
        }
        Command::Recover { directory } => crate::record::recover(&directory).map(|()| 0),
        Command::Topology { json } => crate::topology::run(json).map(|()| 0),
        Command::Doctor { self_test: true, .. } => crate::doctor::self_test::run(),
        Command::Doctor { .. } if std::env::args_os().len() == 2 => crate::doctor::run(None),
        Command::Doctor { recording: arguments, .. } => {
            let config =
                arguments.into_config(true).map_err(|problem| usage_error("doctor", &problem))?;
            crate::doctor::run(Some(&config))
        }
        Command::Ctl(arguments) => arguments.run().map(|()| 0),
        Command::Report(arguments) => arguments.run(),
        Command::Export(arguments) => arguments.run().map(|()| 0),
    }
}

fn usage_error(subcommand: &str, problem: &str) -> clap::Error {
    let hint = format!("{problem}\n\nFor more information, try 'vesper {subcommand} --help'.\n");
    clap::Error::raw(ErrorKind::ValueValidation, hint)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }
}
