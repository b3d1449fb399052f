//! The screen's loop: it reads the spools, the keys and the signals, and draws.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::keys::{Action, Choices};
use super::panes::{self, Shown};
use super::session::Session;
use super::terminal::Terminal;
use super::{layout, plain};
use crate::message;

const TICK: Duration = Duration::from_millis(50);
const DRAW_INTERVAL: Duration = Duration::from_millis(500);
const LINES_INTERVAL: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
pub enum Exit {
    Quit,
    Ended,
}

pub struct Screen {
    session: Session,
    /// Without one, plain lines go to `lines`.
    terminal: Option<Terminal>,
    lines: Box<dyn Write>,
    /// With `--live`: it ends when the recording does, and no signal ends the screen.
    link: Option<UnixStream>,
    signals: SignalFd,
    choices: Choices,
}

impl Screen {
    /// All signals must be blocked.
    pub fn new(
        session: Session,
        terminal: Option<Terminal>,
        lines: Box<dyn Write>,
        link: Option<UnixStream>,
    ) -> Result<Self> {
        link.iter().try_for_each(|link| link.set_nonblocking(true))?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let signals = SignalFd::with_flags(&SigSet::all(), flags)?;
        Ok(Self { session, terminal, lines, link, signals, choices: Choices::default() })
    }

    pub fn run(mut self) -> Result<Exit> {
        let exit = self.show();
        // What is printed from here on stays on the terminal.
        self.terminal = None;
        self.session.message.inspect(|text| message::notice(text));
        Ok(exit)
    }

    fn show(&mut self) -> Exit {
        let (mut shown, mut due) = (Shown::default(), Instant::now());
        let mut printed = Instant::now();
        loop {
            if let Some(exit) = self.wait() {
                return exit;
            }
            let mut is_stale = self.terminal.as_mut().is_some_and(Terminal::settle);
            let keys = self.terminal.as_mut().map(Terminal::keys).unwrap_or_default();
            is_stale |= !keys.is_empty();
            match self.choices.press(&keys) {
                Some(Action::Quit) => return Exit::Quit,
                Some(Action::Snapshot) => self.session.take_snapshot(),
                None => {}
            }
            if Instant::now() >= due || !self.session.is_current {
                self.session.poll();
                if !self.choices.is_frozen {
                    shown = Shown::of(&self.session);
                }
                (due, is_stale) = (Instant::now() + DRAW_INTERVAL, true);
            }
            if self.session.has_ended() {
                return Exit::Ended;
            }
            if let Some(terminal) = self.terminal.as_mut().filter(|_| is_stale) {
                let message = self.session.message.as_deref();
                let keys = panes::help(&self.choices, message, terminal.has_keys());
                let (title, all) = (shown.title(&self.choices), shown.panes(&self.choices));
                terminal.draw(|buffer| layout::draw(buffer, (title, keys), all, &mut self.choices));
            } else if self.terminal.is_none() && printed.elapsed() >= LINES_INTERVAL {
                printed = Instant::now();
                // The reader of a pipe may have had enough.
                if self.lines.write_all(plain::lines(&shown).as_bytes()).is_err() {
                    return Exit::Ended;
                }
            }
        }
    }

    /// Waits for a tick, a key or a signal.
    fn wait(&mut self) -> Option<Exit> {
        let keys = self.terminal.as_ref().and_then(Terminal::keyboard);
        let inputs = [Some(self.signals.as_fd()), self.link.as_ref().map(AsFd::as_fd), keys];
        let inputs = inputs.into_iter().flatten().map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let timeout = if self.session.is_current { TICK } else { Duration::ZERO };
        let _ = ppoll(&mut Vec::from_iter(inputs), Some(timeout.into()), None);
        while let Ok(Some(info)) = self.signals.read_signal() {
            use Signal::*;
            match Signal::try_from(info.ssi_signo as i32) {
                Ok(SIGTSTP) => {
                    self.terminal.iter_mut().for_each(Terminal::suspend);
                    let _ = self.link.is_none().then(|| raise(SIGSTOP));
                }
                Ok(SIGINT | SIGTERM | SIGQUIT | SIGHUP) if self.link.is_none() => {
                    return Some(Exit::Quit);
                }
                _ => {}
            }
        }
        matches!(self.link.as_mut()?.read(&mut [0]), Ok(0)).then_some(Exit::Ended)
    }
}
