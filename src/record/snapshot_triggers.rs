//! `--snapshot-on`: the recorder watches its own spool, and runs `vesper ctl snapshot` by itself.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::Config;
use super::user::with_fs_ids;
use crate::recent::{Activity, Recording};
use crate::schema::DeviceKind;
use crate::spool::Sink;
use crate::{message, procfs};

/// Of each trigger, only the newest so many snapshots stay.
const MOST_SNAPSHOTS: usize = 5;
/// The ranks of a job that fail within this time are taken to have one cause.
const SAME_FAILURE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trigger {
    Failure,
    GpuIdle(Duration),
    VeIdle(Duration),
    NoProgress(Duration),
    NoOutput(Duration),
}

impl Trigger {
    /// Its name on the command line, and how long its condition must last.
    fn parts(self) -> (&'static str, Duration) {
        match self {
            Self::Failure => ("failure", SAME_FAILURE),
            Self::GpuIdle(time) => ("gpu-idle", time),
            Self::VeIdle(time) => ("ve-idle", time),
            Self::NoProgress(time) => ("no-progress", time),
            Self::NoOutput(time) => ("no-output", time),
        }
    }

    /// What each of its subjects has done if it fires, and whether that subject is active now.
    fn subjects(self, activity: &Activity, has_program: bool) -> Vec<(String, bool)> {
        let devices = |wanted| {
            let all = activity.devices.iter().filter(|((kind, _), _)| *kind == wanted);
            all.map(|((_, name), &is_busy)| (format!("{name} has been idle"), is_busy)).collect()
        };
        match self {
            Self::GpuIdle(_) => devices(DeviceKind::Gpu),
            Self::VeIdle(_) => devices(DeviceKind::VectorEngine),
            Self::NoProgress(_) if has_program => {
                vec![("the program has made no progress".into(), activity.has_progress)]
            }
            Self::NoOutput(_) if has_program => {
                vec![("the program has written nothing".into(), activity.has_output)]
            }
            _ => Vec::new(),
        }
    }
}

pub struct Watchdog<'a> {
    config: &'a Config,
    /// The directory of the recording, or of its job.
    root: PathBuf,
    recording: Option<Recording>,
    /// When each subject was last active. `None` until it is active again, after it has fired.
    active: BTreeMap<(Trigger, String), Option<Instant>>,
    snapshot: Option<Child>,
}

impl<'a> Watchdog<'a> {
    pub fn new(config: &'a Config, directory: &Path) -> Self {
        let watches = config.snapshot_on.iter().any(|&trigger| trigger != Trigger::Failure);
        let recording = watches.then(|| Recording::follow(directory, false));
        let root = config.part.job_directory.as_deref().unwrap_or(directory).into();
        Self { config, root, recording, active: BTreeMap::new(), snapshot: None }
    }

    /// To be called once a second. Returns the reason, if it has begun a snapshot.
    pub fn check(&mut self, sink: &mut Sink) -> Option<String> {
        let (config, is_free) = (self.config, !self.is_busy());
        let recording = self.recording.as_mut()?;
        with_fs_ids(config.user.as_ref(), || recording.poll()).ok()?;
        let (activity, now, mut due) = (Activity::of(recording), Instant::now(), None);
        let is_paused = !sink.schedule().is_recording();
        for &trigger in &config.snapshot_on {
            let time = trigger.parts().1;
            for (what, is_active) in trigger.subjects(&activity, !config.part.is_node_wide()) {
                // A device counts once it has been used. A program may hang from its start.
                let is_device = matches!(trigger, Trigger::GpuIdle(_) | Trigger::VeIdle(_));
                let entry = self.active.entry((trigger, what.clone()));
                let last = entry.or_insert((!is_device).then_some(now));
                if is_active || is_paused && last.is_some() {
                    *last = Some(now);
                }
                let may_fire = is_free && due.is_none();
                if last.take_if(|last| may_fire && now - *last >= time).is_some() {
                    due = Some((trigger, format!("{what} for {time:?}")));
                }
            }
        }
        let (trigger, reason) = due?;
        self.begin(trigger, reason, sink)
    }

    /// The same, once the command has failed.
    pub fn on_failure(&mut self, sink: &mut Sink) -> Option<String> {
        self.config.snapshot_on.contains(&Trigger::Failure).then_some(())?;
        self.begin(Trigger::Failure, "the command has failed".into(), sink)
    }

    /// Whether a snapshot is being written. It needs this recorder to answer.
    pub fn is_busy(&mut self) -> bool {
        self.snapshot.take_if(|child| !matches!(child.try_wait(), Ok(None)));
        self.snapshot.is_some()
    }

    fn begin(&mut self, trigger: Trigger, reason: String, sink: &mut Sink) -> Option<String> {
        let user = self.config.user.as_ref();
        let start = |output: PathBuf| {
            let mut command = Command::new("/proc/self/exe");
            command.arg0("vesper").arg("ctl").arg(Path::new(".").join(&self.root));
            command.args(["snapshot", "-o"]).arg(Path::new(".").join(output));
            user.inspect(|user| user.run(&mut command));
            Ok(command.spawn()?)
        };
        match with_fs_ids(user, || self.claim(trigger)).transpose()?.and_then(start) {
            Ok(child) => {
                self.snapshot = Some(child);
                // The other ranks stay silent, so this one speaks even if it is muted.
                message::notice(&format!("{reason}; taking a snapshot"));
                Some(reason)
            }
            Err(error) => {
                sink.notice(format_args!("{reason}, but no snapshot can be taken: {error:#}"));
                None
            }
        }
    }

    /// Creates the directory for a snapshot. `None` if another rank has just done so.
    fn claim(&self, trigger: Trigger) -> Result<Option<PathBuf>> {
        let (word, time) = trigger.parts();
        let prefix = format!("snapshot-{word}-");
        let path = |number: u64| self.root.join(format!("{prefix}{number}"));
        let names = procfs::names_in(&self.root);
        let numbers = names.iter().filter_map(|name| name.strip_prefix(&prefix)?.parse().ok());
        let mut numbers: Vec<u32> = numbers.collect();
        numbers.sort_unstable();
        let last = numbers.last().copied().unwrap_or(0).into();
        let age = fs::metadata(path(last)).and_then(|found| found.modified());
        let is_fresh = age.is_ok_and(|made| made.elapsed().unwrap_or_default() < time);
        if is_fresh && self.config.part.is_in_job() {
            return Ok(None);
        }
        match fs::create_dir(path(last + 1)) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => return Ok(None),
            created => created?,
        }
        for &old in numbers.iter().rev().skip(MOST_SNAPSHOTS - 1) {
            // One that cannot be removed only takes space.
            let _ = crate::trace::directory::clear(&path(old.into()));
            let _ = fs::remove_dir(path(old.into()));
        }
        Ok(Some(path(last + 1)))
    }
}
