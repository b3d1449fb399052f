//! Looks for findings now and then, on a thread of its own.

use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::analysis::model::Finding;
use crate::recent::{self, Recording};

const LEAST_INTERVAL: Duration = Duration::from_secs(2);
/// The analysis takes at most one part in so many of the time.
const COST_DIVISOR: u32 = 20;

pub struct Findings {
    /// `None` until the first analysis is done.
    pub current: Option<Result<Vec<Finding>>>,
    /// When the next begins, or when the one that runs began.
    time: Instant,
    analysis: Option<(JoinHandle<Result<Vec<Finding>>>, tempfile::TempDir)>,
}

impl Default for Findings {
    fn default() -> Self {
        Self { current: None, time: Instant::now() + LEAST_INTERVAL, analysis: None }
    }
}

impl Findings {
    pub fn poll<'a>(&mut self, recordings: impl Iterator<Item = &'a Recording>) {
        let outcome = if let Some((thread, _)) = self.analysis.take_if(|it| it.0.is_finished()) {
            Some(thread.join().unwrap_or_else(|_| Err(anyhow::anyhow!("a bug in Vesper"))))
        } else if self.analysis.is_none() && Instant::now() >= self.time {
            self.time = Instant::now();
            self.begin(recordings).err().map(Err)
        } else {
            None
        };
        if outcome.is_some() {
            self.time = Instant::now() + LEAST_INTERVAL.max(self.time.elapsed() * COST_DIVISOR);
            self.current = outcome;
        }
    }

    fn begin<'a>(&mut self, recordings: impl Iterator<Item = &'a Recording>) -> Result<()> {
        let only_owner = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let work =
            tempfile::Builder::new().prefix("vesper-live-").permissions(only_owner).tempdir()?;
        let mut excerpts = Vec::new();
        for recording in recordings {
            recording.excerpt(excerpts.push_mut(tempfile::tempfile_in(&work)?))?;
        }
        if !excerpts.is_empty() {
            let path = work.path().to_owned();
            let thread = thread::Builder::new().spawn(move || recent::find(&excerpts, &path))?;
            self.analysis = Some((thread, work));
        }
        Ok(())
    }
}
