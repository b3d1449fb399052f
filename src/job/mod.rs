//! `vesper job`, which records one rank of a batch job, and `vesper merge`, which joins the ranks'
//! parts into one trace.
//!
//! Ranks never send each other messages. They coordinate through files in the job's directory
//! (`job_dir`), and elect one rank on each node to record the node-wide sources (`election`).

mod election;
mod job_dir;
mod merge;
mod node_sources;
mod task;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;

use self::job_dir::{ExpectedParts, JobDir};
pub use self::job_dir::{parts_of, save_start_or_stop};
pub use self::merge::{merge, merge_job};
pub use self::task::{Ranks, Task};
use crate::message::{self, quoted};
use crate::record::{self, BackgroundRecorder, InheritedState, JobPart, OutputDir};
use crate::schema::ArchiveProperty;
use crate::source::Name;
use crate::{FAILED, spool};

pub struct Config {
    /// The options for the whole job. Their output is the job's directory.
    pub record: record::Config,
    pub task: Task,
    /// The ranks to record, if not all.
    pub ranks: Option<Ranks>,
    /// `--require`: the command does not start unless these sources can be recorded.
    pub required: Vec<Name>,
    /// Where spools are kept while they grow, if not in the job's directory.
    pub scratch: Option<PathBuf>,
    /// `--per-node`: one recorder for each node, instead of one for each rank.
    pub is_per_node: bool,
    pub until_file: Option<PathBuf>,
    /// Whether node-wide sources cover other jobs too.
    pub is_whole_node: bool,
}

/// Runs one rank, and returns its exit status.
pub fn run(config: &Config, inherited: &InheritedState) -> Result<u8> {
    let Config { record, task, .. } = config;
    if record.query.is_some() {
        return record::supervise(record, inherited);
    }
    if config.ranks.as_ref().is_some_and(|ranks| !ranks.contains(task.rank)) {
        if task.rank == 0 && config.expected_parts().ranks == Some(Ranks::default()) {
            message::notice("the job has none of the ranks of --ranks, so nothing is recorded");
        }
        return Ok(record::execute(record, inherited));
    }
    if let Some(status) =
        record.command.first().and_then(|program| record::report_if_not_runnable(program))
    {
        return Ok(status);
    }
    let expected_parts = config.expected_parts();
    let joined =
        record.as_user(|| JobDir::join(&record.output, &task.run, &config.part(), &expected_parts));
    let status = joined.and_then(|job_dir| {
        if job_dir.is_fallback && task.is_first(config.ranks.as_ref()) {
            let (asked, taken) = (quoted(&record.output.directory), quoted(&job_dir.directory));
            message::notice(&format!("{asked} holds another run, so this one goes to {taken}"));
        }
        let status = record_rank(config, &job_dir, inherited)?;
        // In a child process, so that a crash in conversion cannot change the rank's exit status.
        record::run_in_child(|| {
            record.as_user(|| finish(config, &job_dir, &expected_parts, status))
        });
        Ok(status)
    });
    status.or_else(|error| {
        if !config.runs_anyway() {
            return Err(error);
        }
        message::say(&format!(
            "vesper: {} runs unrecorded: {}",
            config.part().replacen('-', " ", 1),
            message::with_help(&error)
        ));
        Ok(record::execute(record, inherited))
    })
}

impl Config {
    fn runs_anyway(&self) -> bool {
        self.required.is_empty() && !self.record.command.is_empty()
    }

    /// The ranks of a node have the same notices, so only the first prints them. The trace keeps
    /// those of all ranks. With `-q`, only the first rank of the whole job prints them.
    fn is_muted(&self) -> bool {
        self.record.is_muted
            || self.ranks.is_none() && self.task.local_rank.is_some_and(|number| number > 0)
    }

    fn expected_parts(&self) -> ExpectedParts {
        let all = self.task.size.map(Ranks::below);
        let ranks = match (all, &self.ranks) {
            (Some(all), Some(chosen)) => Some(all.within(chosen)),
            (all, _) => all,
        };
        ExpectedParts { noun: if self.is_per_node { "node" } else { "rank" }.into(), ranks }
    }

    /// The name of this task's own part.
    fn part(&self) -> String {
        match (self.is_per_node, self.task.launcher) {
            (false, _) => format!("rank-{}", self.task.rank),
            (true, None) if self.task.size.is_none() => {
                format!("node-{}", crate::machine::host_name())
            }
            (true, _) => format!("node-{}", self.task.rank),
        }
    }

    /// A recording of these sources into the part `name`.
    fn recording(
        &self,
        job_dir: &JobDir,
        name: &str,
        sources: crate::source::Config,
    ) -> record::Config {
        let (task, whole_path) = (&self.task, std::path::absolute(&job_dir.directory).ok());
        let properties = [
            (ArchiveProperty::Job, task.job.clone()),
            (ArchiveProperty::Run, Some(task.run.clone())),
            (ArchiveProperty::Launcher, task.launcher.map(Into::into)),
            (ArchiveProperty::JobDirectory, whole_path.map(|path| path.display().to_string())),
        ];
        let part = JobPart {
            runs_anyway: self.runs_anyway(),
            job_directory: Some(job_dir.directory.clone()),
            other_recorders: 0,
            is_converted: self.record.convert && self.scratch.is_none(),
            until_file: self.until_file.clone(),
            properties: properties.into_iter().filter_map(|(n, value)| Some((n, value?))).collect(),
        };
        let sources = crate::source::Config { required: Some(self.required.clone()), ..sources };
        let output = OutputDir::for_job_part(job_dir.part(name), self.scratch.clone());
        record::Config { output, sources, part, convert: false, quiet: true, ..self.record.clone() }
    }
}

/// An error means that the command has not started.
fn record_rank(config: &Config, job_dir: &JobDir, inherited: &InheritedState) -> Result<u8> {
    let (sources, node_wide) = node_sources::split(config);
    let mut own = config.recording(job_dir, &config.part(), sources);
    if let (Some(ranks), None) = (config.expected_parts().ranks, &config.scratch) {
        own.part.other_recorders = ranks.iter().skip(1).count() as u32;
    }
    if !config.is_per_node {
        own.part.properties.push((ArchiveProperty::Rank, config.task.rank.to_string()));
        own.is_muted = config.is_muted();
    }
    let (start, mut candidates) = (Instant::now(), Vec::new());
    for sources in node_wide {
        match sources.spawn_candidate(config, job_dir, start, inherited) {
            Ok(candidate) => candidates.push(candidate),
            Err(error) if !config.required.is_empty() => {
                message::error(&error);
                BackgroundRecorder::stop_all(candidates);
                return Ok(FAILED);
            }
            Err(error) => message::notice(&message::one_line(&error)),
        }
    }
    let status = record::supervise(&own, inherited);
    BackgroundRecorder::stop_all(candidates);
    status
}

/// Converts this rank's spools. The last rank to end also merges the whole job.
fn finish(
    config: &Config,
    job_dir: &JobDir,
    expected_parts: &ExpectedParts,
    status: u8,
) -> Result<()> {
    // A rank that failed does not convert, because the launcher must see the failure at once.
    let converts = config.record.convert && (status == 0 || config.task.size == Some(1));
    let node_wide = node_sources::KINDS.map(|kind| node_sources::part(kind, config.task.rank));
    for part in [config.part()].iter().chain(&node_wide).map(|name| job_dir.part(name)) {
        let outcome = record::move_spool_to_trace_dir(&part).and_then(|()| {
            let is_wanted = converts && part.join(spool::FILE_NAME).exists();
            if is_wanted { merge::convert_in_place(&part) } else { Ok(()) }
        });
        if let Err(error) = outcome {
            message::notice(&format!(
                "cannot finish {}: {}",
                quoted(&part),
                message::one_line(&error)
            ));
        }
    }
    let is_last = job_dir.mark_done(&config.part(), expected_parts)?;
    if is_last && job_dir.abandon_if_empty() {
        return Ok(());
    }
    if is_last && converts {
        merge::finish(job_dir, config.record.quiet)?;
        config.record.output.link_to(&job_dir.directory);
    } else if is_last
        || config.task.is_first(config.ranks.as_ref())
            && (!converts || expected_parts.ranks.is_none())
    {
        let name = quoted(&job_dir.directory);
        message::notice(&format!(
            "once the job has ended, run `vesper merge {name}` to get its trace"
        ));
    }
    Ok(())
}
