//! `--live` and `vesper ctl DIR live`: one screen that shows a running recording.
//!
//! The screen is a process of its own that follows the spool, so nothing that happens to it or to
//! its terminal can hold up the recorder.

mod findings;
mod keys;
mod layout;
mod panes;
mod plain;
mod screen;
mod session;
mod terminal;
mod terminal_guard;
mod text;

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, kill};

use self::screen::{Exit, Screen};
use self::session::Session;
use self::terminal::{Area, Terminal};
use crate::record::{self, Config, InheritedState, OutputDir, ScreenLink};
use crate::spool::flight::Keep;
use crate::{FAILED, message};

/// What a snapshot can reach back to, where no trace is kept.
const KEPT_FOR_SNAPSHOTS: Duration = Duration::from_secs(60);

/// `vesper ctl DIR live`. It returns when the user quits, or the recording ends.
pub fn watch(directory: &Path) -> Result<()> {
    let session = Session::open(directory, false)?;
    SigSet::all().thread_block()?;
    let terminal = Terminal::open(io::stdout().as_fd(), Area::Whole);
    Screen::new(session, terminal, Box::new(io::stdout()), None)?.run().map(drop)
}

/// Runs a recording with `--live`, and returns its exit status.
pub fn record(mut config: Config, inherited: &InheritedState) -> Result<u8> {
    let mut scratch = None;
    if !config.keeps_trace() {
        let create = || {
            let mut builder = tempfile::Builder::new();
            let only_owner = std::os::unix::fs::PermissionsExt::from_mode(0o700);
            builder.prefix("vesper-live-").permissions(only_owner).tempdir().map_err(|error| {
                let problem = format!("cannot create a directory for --live: {error}");
                message::advice(problem, "set TMPDIR to one that you may write to, or give -o")
            })
        };
        config.output = OutputDir::temporary(scratch.insert(config.as_user(create)?).path().into());
        config.keep_last.get_or_insert(Keep::Time(KEPT_FOR_SNAPSHOTS));
    }
    let (ours, theirs) = UnixStream::pair()?;
    let (screen, ours) = record::fork(ours, || {
        inherited.release_descriptors();
        show(&config, theirs).inspect_err(message::error).map_or(FAILED, |()| 0)
    })?;
    let link = config.screen.insert(ScreenLink::new(ours)).clone();
    let status = record::supervise(&config, inherited);
    link.close();
    // It has ended by now, unless its terminal is stopped. Its guard then restores that.
    let _ = kill(screen, Signal::SIGKILL);
    record::exit_status(screen, true);
    status
}

/// The screen's process.
fn show(config: &Config, mut link: UnixStream) -> Result<()> {
    SigSet::all().thread_block()?;
    nix::sys::prctl::set_name(c"vesper-screen")?;
    if link.read(&mut [0])? == 0 {
        return Ok(());
    }
    let supervisor = nix::unistd::getppid();
    // A recording that is over already has nothing to show.
    let Ok(session) = Session::open(&config.output.directory, !config.keeps_trace()) else {
        return Ok(());
    };
    let area = if config.command.is_empty() { Area::Whole } else { Area::Bottom };
    let terminal = Terminal::open(io::stderr().as_fd(), area);
    let exit = Screen::new(session, terminal, Box::new(io::stderr()), Some(link))
        .and_then(Screen::run)
        .context("the live screen has failed, but the recording goes on")?;
    if exit == Exit::Quit && area == Area::Whole && nix::unistd::getppid() == supervisor {
        kill(supervisor, Signal::SIGTERM)?;
    }
    Ok(())
}
