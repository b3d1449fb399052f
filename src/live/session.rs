//! The recordings that a screen shows, and the snapshots that it takes of them.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::findings::Findings;
use crate::message::quoted;
use crate::recent::{Recording, View};
use crate::{control, job, machine};

/// How often a job is searched for recorders that have begun or ended.
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);
/// Keys are looked at between two turns of reading.
const LONGEST_TURN: Duration = Duration::from_millis(100);

pub struct Session {
    directory: PathBuf,
    /// Whether the directory is removed at the end, so that a snapshot must go elsewhere.
    is_temporary: bool,
    recordings: BTreeMap<PathBuf, Recording>,
    searched: Instant,
    /// Whether everything in the spools has been read.
    pub is_current: bool,
    pub findings: Findings,
    snapshot: Option<Child>,
    /// What has become of the last snapshot.
    pub message: Option<String>,
}

impl Session {
    /// Fails unless something is being recorded there, by this user or with root asking.
    pub fn open(directory: &Path, is_temporary: bool) -> Result<Self> {
        let parts = job::parts_of(directory).unwrap_or(directory.into());
        let running = control::watchable(&parts)?.into_iter();
        Ok(Self {
            directory: directory.into(),
            is_temporary,
            recordings: running
                .map(|path| (path.clone(), Recording::follow(&path, true)))
                .collect(),
            searched: Instant::now(),
            is_current: false,
            findings: Findings::default(),
            snapshot: None,
            message: None,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.recordings.is_empty()
    }

    pub fn poll(&mut self) {
        if self.searched.elapsed() >= SEARCH_INTERVAL {
            self.search();
        }
        let start = Instant::now();
        self.is_current = true;
        for recording in self.recordings.values_mut() {
            // A spool cannot be read while it is created or removed, or if it is on another node.
            while !recording.poll().unwrap_or(true) {
                if start.elapsed() > LONGEST_TURN {
                    self.is_current = false;
                    break;
                }
            }
        }
        if self.is_current {
            self.findings.poll(self.recordings.values().filter(|it| !it.host().is_empty()));
        }
        self.collect_snapshot();
    }

    fn search(&mut self) {
        let parts = job::parts_of(&self.directory).unwrap_or(self.directory.clone());
        let (running, here) =
            (control::watchable(&parts).unwrap_or_default(), machine::host_name());
        self.recordings.retain(|path, _| running.contains(path));
        for path in running {
            let new = || Recording::follow(&path, true);
            if self.recordings.entry(path.clone()).or_insert_with(new).host() != here {
                control::ask_to_sync(&path);
            }
        }
        // Only on its own node does a spool's lock show for certain that its recorder was killed.
        let is_killed = |(path, recording): (&PathBuf, &Recording)| {
            recording.host() == here && control::was_killed(path)
        };
        if !self.has_ended() && self.recordings.iter().all(is_killed) {
            let name = quoted(&self.directory);
            self.message = Some(format!("the recorder was killed; run `vesper recover {name}`"));
            self.recordings.clear();
        }
        self.searched = Instant::now();
    }

    pub fn view(&self) -> View {
        let mut view = View::of(self.recordings.values());
        let unread = self.recordings.values().filter(|it| it.host().is_empty()).count();
        if unread > 0 && view.elapsed > SEARCH_INTERVAL {
            let all = self.recordings.len();
            view.notices
                .push(format!("{unread} of the {all} spools cannot be read from this node"));
        }
        view
    }

    pub fn take_snapshot(&mut self) {
        if self.snapshot.is_some() {
            return;
        }
        let mut command = Command::new("/proc/self/exe");
        command.arg0("vesper").arg("ctl").arg(Path::new(".").join(&self.directory)).arg("snapshot");
        if self.is_temporary {
            let date = jiff::Zoned::now().strftime("%Y-%m-%dT%H-%M-%S");
            command.arg("-o").arg(format!("vesper_snapshot_{date}"));
        }
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let spawned = command.spawn();
        self.message = Some(match &spawned {
            Ok(_) => "taking a snapshot".into(),
            Err(error) => format!("cannot take a snapshot: {error}"),
        });
        self.snapshot = spawned.ok();
    }

    fn collect_snapshot(&mut self) {
        if let Some(child) = self.snapshot.take_if(|child| !matches!(child.try_wait(), Ok(None))) {
            let mut said = String::new();
            child.stderr.map(|mut pipe| pipe.read_to_string(&mut said));
            let is_outcome = |line: &&str| line.starts_with("error") || line.contains(" recorded ");
            let outcome = said.lines().find(is_outcome).unwrap_or("the snapshot has failed");
            self.message = Some(outcome.replacen("vesper: recorded", "snapshot of", 1));
        }
    }
}
