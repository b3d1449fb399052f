//! `vesper merge`: collects the traces, spools and job parts to merge, and converts the spools.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use super::job_dir::{self, JobDir};
use crate::analysis::mpi;
use crate::message::{self, advice, quoted};
use crate::spool::{self, Reader, flight};
use crate::trace::read::{MergeInput, Trace};
use crate::trace::{self, directory};
use crate::{procfs, record};

/// Spools are converted in parallel, but often on a login node that other users need too.
const MAX_THREADS: usize = 8;
/// No launcher starts more ranks, so a file that expects more is damaged.
const MAX_RANKS: usize = 1 << 24;

/// `vesper merge`. Without `output`, each input is a job's directory, and gets its own trace.
pub fn merge(inputs: &[PathBuf], output: Option<&Path>, by_force: bool) -> Result<()> {
    let Some(output) = output else { return inputs.iter().try_for_each(|job| merge_in_place(job)) };
    // Where a path like `new/..` leads is known only once its directories exist.
    if output.components().any(|part| part == Component::ParentDir) {
        let _ = output.parent().map(fs::create_dir_all);
    }
    let place = |path: &Path| {
        if path.is_file() {
            path.canonicalize().ok()?.parent().map(Into::into)
        } else {
            path.canonicalize().ok()
        }
    };
    let mut places = BTreeSet::new();
    for input in inputs {
        let is_new = place(input).is_none_or(|place| places.insert(place));
        ensure!(
            is_new,
            advice(format!("{} is given twice", quoted(input)), "give each trace once")
        );
    }
    if place(output).is_some_and(|output| places.contains(&output)) {
        let problem = format!("{} is one of the traces to merge", quoted(output));
        ensure!(inputs.len() == 1, advice(problem, "name another directory with -o"));
        return merge_in_place(output);
    }
    ensure!(
        by_force || !directory::holds_trace(output) && JobDir::find(output).is_none(),
        advice(
            format!("{} already holds a trace", quoted(output)),
            "name another directory with -o, or add --force to replace the trace",
        )
    );
    let mut batch = MergeInputs::default();
    for input in inputs {
        match JobDir::find(input) {
            Some(job_dir) => batch.add_job(&job_dir),
            None => batch.paths.push((input.clone(), None)),
        }
    }
    batch.write(output, false).map(drop)
}

/// Writes a trace of what the job in `directory` has recorded so far.
pub fn merge_job(directory: &Path, output: &Path) -> Result<()> {
    merge(&[directory.into()], Some(output), false)
}

/// Merges each run in `directory` whose parts are still there.
fn merge_in_place(directory: &Path) -> Result<()> {
    let name = quoted(directory);
    let later = procfs::names_in(directory).into_iter().map(|name| directory.join(name));
    let job_dirs: Vec<_> = [directory.into()]
        .into_iter()
        .chain(later)
        .filter_map(|path| JobDir::find(&path))
        .collect();
    if job_dirs.is_empty() {
        let remedy = "give the directory of `vesper job`, or name a new one for the result with -o";
        let is_merged = MergeInput::check(directory).is_ok_and(|piece| piece.is_merged());
        ensure!(is_merged, advice(format!("{name} holds no job"), remedy));
        message::notice(&format!("{name} holds a merged trace, so there is nothing to do"));
    }
    let outcomes = job_dirs.iter().map(|job_dir| {
        let mut batch = MergeInputs::default();
        batch.add_job(job_dir);
        if batch.write(&job_dir.directory, false)? {
            let parts = quoted(&job_dir.directory.join(directory::PARTS));
            message::notice(&format!("the trace is complete, so you may remove {parts}*"));
        }
        Ok(())
    });
    // One run's failure must not keep the others from being merged.
    outcomes.collect::<Vec<_>>().into_iter().collect()
}

/// Merges the job, in its last rank. The parts are removed if all of them are in the trace.
pub(super) fn finish(job_dir: &JobDir, quiet: bool) -> Result<()> {
    let mut batch = MergeInputs::default();
    batch.add_job(job_dir);
    let retry = || format!("the parts are kept for `vesper merge {}`", quoted(&job_dir.directory));
    if batch.write(&job_dir.directory, quiet).with_context(retry)? {
        job_dir.remove_parts().context("cannot remove the parts")?;
    }
    Ok(())
}

/// Turns a part's spool into a trace.
pub(super) fn convert_in_place(part: &Path) -> Result<()> {
    convert(part, part)?;
    let path = part.join(spool::FILE_NAME);
    Ok(flight::remove(&path).and_then(|()| fs::remove_file(path))?)
}

fn convert(recording: &Path, trace: &Path) -> Result<()> {
    let spool = File::open(recording.join(spool::FILE_NAME))?;
    record::keep_private(&spool)?;
    let is_running = matches!(spool.try_lock_shared(), Err(fs::TryLockError::WouldBlock));
    let kept = flight::assemble(&recording.join(spool::FILE_NAME), trace)?;
    let spool = kept.as_ref().unwrap_or(&spool);
    // While the recorder still runs, an incomplete last block is normal.
    let reader = if is_running { Reader::of_growing(spool) } else { Reader::new(spool) };
    trace::convert(reader?, trace, &ProgressBar::hidden()).map(drop)
}

#[derive(Default)]
struct MergeInputs {
    /// Only a job's parts have a name. If one is unreadable, it is reported missing under that
    /// name.
    paths: Vec<(PathBuf, Option<String>)>,
    missing: Vec<String>,
}

impl MergeInputs {
    fn add_job(&mut self, job_dir: &JobDir) {
        let (expected_parts, mut present) = (job_dir.expected_parts(), BTreeSet::new());
        let mut remote = Vec::new();
        for name in job_dir.names() {
            let (part, words) = (job_dir.part(&name), name.replacen('-', " ", 1));
            if let Some(spool) = job_dir::remote_spool(&part) {
                let (spool, part) = (quoted(&spool), quoted(&part.join(spool::FILE_NAME)));
                remote.push(format!(
                    "the spool of {words} is still on its node, as {spool}: copy it to {part}, in place of the link"
                ));
            } else if [directory::ANCHOR, spool::FILE_NAME]
                .iter()
                .any(|file| part.join(file).exists())
            {
                self.paths.push((part, Some(words)));
                present.insert(name);
            }
        }
        let expected = expected_parts.ranks.iter().flat_map(|ranks| ranks.iter().take(MAX_RANKS));
        let absent =
            expected.filter(|rank| !present.contains(&format!("{}-{rank}", expected_parts.noun)));
        let absent: BTreeSet<_> = absent.collect();
        let (noun, list) = (&expected_parts.noun, crate::machine::ranges(&absent));
        match absent.len() {
            0 => {}
            1 => self.missing.push(format!("{noun} {list} is missing")),
            _ => self.missing.push(format!("{noun}s {list} are missing")),
        }
        self.missing.extend(remote);
    }

    /// Returns whether everything that there is went into the trace.
    fn write(mut self, output: &Path, quiet: bool) -> Result<bool> {
        let cannot_write = || format!("cannot write the trace in {}", quoted(output));
        let is_new = !output.exists();
        fs::create_dir_all(output).with_context(cannot_write)?;
        let written = tempfile::Builder::new().prefix("vesper.converted-").tempdir_in(output);
        let written = written.with_context(cannot_write).and_then(|work| {
            let pieces = self.pieces(work.path())?;
            // A trace that cannot be read is merged all the same, and its report then says why.
            let shifts = |draft: &Path| {
                Trace::open(draft).and_then(|trace| mpi::host_shifts(&trace)).unwrap_or_default()
            };
            trace::merge(pieces, output, &self.missing, shifts).with_context(cannot_write)
        });
        let totals = written.inspect_err(|_| _ = is_new.then(|| fs::remove_dir(output)))?;
        if !quiet || totals.lost_records() > 0 || !totals.incomplete.is_empty() {
            message::say(&record::summary(&totals, output));
        }
        Ok(self.missing.is_empty())
    }

    /// Spools are converted into `work`, and stay as they are.
    fn pieces(&mut self, work: &Path) -> Result<Vec<MergeInput>> {
        let is_spool = |path: &Path| {
            !path.join(directory::ANCHOR).exists() && path.join(spool::FILE_NAME).exists()
        };
        let (next, paths) = (AtomicUsize::new(0), &self.paths);
        let convert_some = || {
            let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let spools =
                indices.take_while(|&index| index < paths.len()).filter(|&i| is_spool(&paths[i].0));
            let converted = spools.map(|index| {
                let (recording, trace) = (&paths[index].0, work.join(index.to_string()));
                let outcome = fs::create_dir(&trace)
                    .map_err(Into::into)
                    .and_then(|()| convert(recording, &trace));
                (
                    index,
                    outcome
                        .map(|()| trace)
                        .with_context(|| format!("cannot convert {}", quoted(recording))),
                )
            });
            converted.collect::<Vec<_>>()
        };
        let count = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let mut traces: Vec<_> = paths.iter().map(|(path, _)| Ok(path.clone())).collect();
        std::thread::scope(|scope| {
            for thread in Vec::from_iter((0..count).map(|_| scope.spawn(convert_some))) {
                for (index, trace) in thread.join().unwrap_or_default() {
                    traces[index] = trace;
                }
            }
        });
        let mut pieces = Vec::new();
        for (trace, (_, name)) in traces.into_iter().zip(paths) {
            match (trace.and_then(|trace| MergeInput::check(&trace)), name) {
                (Ok(piece), _) => pieces.push(piece),
                (Err(error), None) => return Err(error),
                (Err(error), Some(name)) => {
                    self.missing.push(format!("{name} is missing: {error:#}"))
                }
            }
        }
        let problem = ["nothing was recorded".into()]
            .iter()
            .chain(&self.missing)
            .take(4)
            .cloned()
            .collect::<Vec<String>>();
        ensure!(
            !pieces.is_empty(),
            advice(problem.join("; "), "look for Vesper's messages in the job's output")
        );
        Ok(pieces)
    }
}
