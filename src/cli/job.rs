//! The options of `job` and of `merge`.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use bstr::ByteSlice;
use clap::Args;

use super::record;
use crate::job::{Config, Ranks, Task};
use crate::launcher::Environment;
use crate::source::Name;

const EPILOGUE: &str = "\
Put `vesper job` between the launcher and COMMAND. DIR must be on a file system that all nodes \
share. Its default is vesper_trace_{DATE}, where {DATE} is replaced by the name of the run, so \
that all ranks agree on it. If recording fails, COMMAND runs anyway. The exit status is COMMAND's.";

#[derive(Args)]
#[command(after_help = EPILOGUE, override_usage = "vesper job [OPTIONS] -o DIR [--] COMMAND...")]
#[group(skip)]
#[command(mut_arg("pid", |pid| pid.hide(true)))]
#[command(mut_arg("live", |live| live.hide(true)))]
pub struct Arguments {
    #[command(flatten)]
    record: record::Arguments,
    #[command(flatten)]
    job: JobArguments,
}

#[derive(Args)]
#[command(next_help_heading = "Jobs and ranks")]
struct JobArguments {
    /// Record only these ranks, like 0,4-7. The others run without Vesper
    #[arg(long, value_name = "LIST", conflicts_with = "per_node")]
    ranks: Option<Ranks>,
    /// Refuse to start COMMAND unless these sources can be recorded
    #[arg(long, value_enum, value_name = "SOURCE,...", value_delimiter = ',')]
    require: Vec<Name>,
    /// Write the raw data to this node-local directory, and move it to the trace directory at the
    /// end
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Let node-wide sources cover other jobs' processes and devices too
    #[arg(long, conflicts_with_all = ["per_node", "job"])]
    whole_node: bool,
    /// Run one recorder on each node, which finds the job's processes by itself. COMMAND is
    /// optional
    #[arg(long)]
    per_node: bool,
    /// With --per-node, end once this file exists
    #[arg(long, value_name = "PATH", requires = "per_node")]
    until_file: Option<PathBuf>,
}

impl Arguments {
    /// The error is the text of a usage error.
    pub fn into_config(self) -> Result<Config, String> {
        let Self { mut record, job } = self;
        let has_no_command = job.per_node && record.command.is_empty();
        let task =
            Task::find(&Environment::own(), record.ranks.rank_env.as_deref(), has_no_command);
        // The ranks start at different times, but must all compute the same directory name.
        let template = crate::record::OutputDir::template(record.output.as_deref());
        if task.size != Some(1) {
            record.output =
                Some(OsString::from_vec(template.as_bytes().replace("{DATE}", &task.run)));
        }
        if has_no_command && record.ranks.job.is_none() {
            let problem = "--per-node finds no batch job here: give --job ID, or a COMMAND";
            record.ranks.job = Some(task.job.clone().ok_or(problem)?);
        }
        // With --whole-node, the ranks of other jobs would be mistaken for this job's.
        let usual = (!job.whole_node).then(|| "RANK".into());
        let rank_variable = record.ranks.rank_env.clone().or(usual);
        let mut record = record.into_config(task.is_first(job.ranks.as_ref()))?;
        record.sources.rank_variable = rank_variable;
        if record.live {
            return Err(
                "--live is for `vesper record`: watch a job with `vesper ctl DIR live`".into()
            );
        }
        if record.pid.is_some()
            || record.command.is_empty() && !job.per_node && record.query.is_none()
        {
            return Err("give a COMMAND, or --per-node; -p is for `vesper record`".into());
        }
        if let Some(name) = job.require.iter().find(|&&name| !record.sources.has(name)) {
            return Err(format!("--require names {}, but no option asks for it", name.word()));
        }
        Ok(Config {
            record,
            task,
            ranks: job.ranks,
            required: job.require,
            scratch: job.scratch,
            is_per_node: job.per_node,
            until_file: job.until_file,
            is_whole_node: job.whole_node,
        })
    }
}

#[derive(Args)]
pub struct MergeArguments {
    /// Traces, recordings that were killed, or the directories of jobs
    #[arg(value_name = "TRACE", required = true)]
    traces: Vec<PathBuf>,
    /// The directory for the merged trace. Without it, a job's trace goes into the job's directory
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace a trace at DIR. Other files there are kept
    #[arg(long, requires = "output")]
    force: bool,
}

impl MergeArguments {
    pub fn run(self) -> anyhow::Result<()> {
        crate::job::merge(&self.traces, self.output.as_deref(), self.force)
    }
}
