//! Takes a terminal, or its lower part, and gives it back.
//!
//! A command keeps the terminal that it would have without Vesper. Its output scrolls in a region
//! above the screen, and each frame is one `write` that leaves the cursor where it was. The
//! keyboard goes to the command whenever that waits for input, or changes the terminal's modes.

use std::fs::{self, File};
use std::io::{ErrorKind, IsTerminal, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use nix::sys::termios::{
    LocalFlags, SetArg, SpecialCharacterIndices, Termios, tcgetattr, tcsetattr,
};
use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::terminal_guard::Guard;
use super::text;
use crate::event::Pid;
use crate::procfs;

/// After a stop signal, or the command's last wait for input, the terminal is left alone this long.
const GRACE: Duration = Duration::from_secs(1);
/// The rows that the command keeps: a share, and a least number.
const COMMANDS_ROWS: (u16, u16) = (4, 3);
const SHOWN: u8 = 1;
const OWN_MODES: u8 = 2;

#[derive(Clone, Copy, PartialEq)]
pub enum Area {
    Whole,
    /// Below a command's output.
    Bottom,
}

impl Area {
    /// What takes the screen away.
    fn closing(self) -> &'static [u8] {
        match self {
            Self::Whole => b"\x1b[0m\x1b[?25h\x1b[?1049l",
            Self::Bottom => b"\x1b7\x1b[r\x1b8\x1b[J",
        }
    }
}

pub struct Terminal {
    out: File,
    /// The same terminal, opened so that a read never waits.
    input: File,
    area: Area,
    /// The terminal's modes without the screen, and those that were last set here.
    original: Termios,
    own: Option<Termios>,
    /// The terminal's columns and rows, while the screen is on it.
    size: Option<(u16, u16)>,
    /// Until when the whole terminal is left alone, and until when its keyboard is.
    suspended: Instant,
    lent: Instant,
    guard: Option<Guard>,
}

impl Terminal {
    /// `None` unless `stream` is our controlling terminal, and that can move its cursor.
    pub fn open(stream: BorrowedFd<'_>, area: Area) -> Option<Self> {
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        (stream.is_terminal() && tcgetpgrp(stream).is_ok() && !is_dumb).then_some(())?;
        let out = File::options().write(true).open("/dev/tty").ok()?;
        let input =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty").ok()?;
        let original = tcgetattr(&out).ok()?;
        let guard = Guard::start(|state| {
            if state & SHOWN != 0 {
                let _ = (&out).write_all(area.closing());
            }
            if state & OWN_MODES != 0 && tcgetattr(&out).is_ok_and(|now| now == for_keys(&original))
            {
                let _ = tcsetattr(&out, SetArg::TCSANOW, &original);
            }
        });
        let (suspended, lent) = (Instant::now(), Instant::now());
        Some(Self { out, input, area, original, own: None, size: None, suspended, lent, guard })
    }

    /// Takes or leaves the terminal, as its state calls for. Returns whether to draw anew.
    pub fn settle(&mut self) -> bool {
        let before = (self.size, self.has_keys());
        let is_ours = tcgetpgrp(&self.out) == Ok(getpgrp()) && Instant::now() >= self.suspended;
        match tcgetattr(&self.out).ok().filter(|_| is_ours) {
            Some(modes) => self.share(modes),
            None => self.release(),
        }
        before != (self.size, self.has_keys())
    }

    fn share(&mut self, modes: Termios) {
        let has = |flag| modes.local_flags.contains(flag);
        if modes == for_keys(&self.original) {
            self.own = Some(modes.clone());
        } else if self.own.as_ref() != Some(&modes) {
            self.own = None;
            if has(LocalFlags::ICANON | LocalFlags::ECHO) {
                self.original = modes.clone();
            } else if modes != self.original {
                // The command has set these. Without lines, it may be drawing a screen of its own.
                self.lent = Instant::now() + GRACE;
                return if has(LocalFlags::ICANON) { self.place() } else { self.hide() };
            }
        }
        // Only one process at a time can be in `read`, even if it asks for no bytes.
        let is_awaited =
            (&self.input).read(&mut []).is_err_and(|e| e.kind() == ErrorKind::WouldBlock);
        if is_awaited && self.area == Area::Bottom {
            if self.has_keys() {
                let mut modes = self.original.clone();
                modes.local_flags.set(LocalFlags::ECHO, !may_ask_for_password());
                self.set_modes(modes);
            }
            self.lent = Instant::now() + GRACE;
        } else if !self.has_keys() && Instant::now() >= self.lent {
            self.set_modes(for_keys(&self.original));
        }
        self.place();
    }

    fn set_modes(&mut self, modes: Termios) {
        self.own = Some(modes.clone());
        self.tell_guard();
        let _ = tcsetattr(&self.out, SetArg::TCSANOW, &modes);
    }

    /// Makes room for the screen, unless it has that.
    fn place(&mut self) {
        let size = terminal_size::terminal_size_of(&self.out).map_or((80, 24), |(w, h)| (w.0, h.0));
        if self.size == Some(size) {
            return;
        }
        self.hide();
        self.size = Some(size);
        self.tell_guard();
        let Rect { y, height, .. } = self.rectangle(size);
        let opening = match self.area {
            Area::Whole => "\x1b[?1049h\x1b[?25l".into(),
            _ if height == 0 => String::new(),
            // Going down by vertical tabs and up again scrolls as needed, and keeps the column.
            Area::Bottom => {
                format!("{}\x1b[{height}A\x1b7\x1b[1;{y}r\x1b8", "\x0b".repeat(height.into()))
            }
        };
        let _ = self.out.write_all(opening.as_bytes());
    }

    fn rectangle(&self, (columns, rows): (u16, u16)) -> Rect {
        let top = match self.area {
            Area::Whole => 0,
            Area::Bottom => (rows / COMMANDS_ROWS.0).max(COMMANDS_ROWS.1).min(rows),
        };
        // Writing the last column could wrap, and so scroll.
        Rect::new(0, top, columns.saturating_sub(1), rows - top)
    }

    fn hide(&mut self) {
        if self.size.take().is_some() {
            let _ = self.out.write_all(self.area.closing());
            self.tell_guard();
        }
    }

    fn release(&mut self) {
        self.hide();
        // A shell may have set modes of its own by now.
        if let Some(own) = self.own.take() {
            if tcgetattr(&self.out).is_ok_and(|modes| modes == own) {
                let _ = tcsetattr(&self.out, SetArg::TCSANOW, &self.original);
            }
            self.tell_guard();
        }
    }

    fn tell_guard(&mut self) {
        let state = self.size.map_or(0, |_| SHOWN) | self.own.as_ref().map_or(0, |_| OWN_MODES);
        self.guard.iter_mut().for_each(|guard| guard.note(state));
    }

    /// Leaves the terminal to the shell, which is about to get it.
    pub fn suspend(&mut self) {
        self.suspended = Instant::now() + GRACE;
        self.release();
    }

    pub fn has_keys(&self) -> bool {
        self.own.as_ref().is_some_and(|own| *own == for_keys(&self.original))
    }

    /// What becomes readable when a key is pressed for the screen.
    pub fn keyboard(&self) -> Option<BorrowedFd<'_>> {
        self.has_keys().then(|| self.input.as_fd())
    }

    pub fn keys(&mut self) -> Vec<u8> {
        let mut bytes = [0; 256];
        let len = if self.has_keys() { self.input.read(&mut bytes).unwrap_or(0) } else { 0 };
        bytes[..len].into()
    }

    /// Every frame is drawn whole, since the command may have cleared the terminal.
    pub fn draw(&mut self, fill: impl FnOnce(&mut Buffer)) {
        let Some(area) = self.size.map(|size| self.rectangle(size)).filter(|it| !it.is_empty())
        else {
            return;
        };
        let mut buffer = Buffer::empty(area);
        fill(&mut buffer);
        let cells = text::escape_sequences(&buffer);
        let frame = match self.area {
            Area::Whole => cells,
            Area::Bottom => format!("\x1b7\x1b[1;{}r{cells}\x1b8", area.y),
        };
        let _ = self.out.write_all(frame.as_bytes());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.release();
    }
}

/// Keys come one by one, and are not echoed. Ctrl-C and Ctrl-Z work as before.
fn for_keys(original: &Termios) -> Termios {
    let mut modes = libc::termios::from(original.clone());
    modes.c_lflag &= !(libc::ICANON | libc::ECHO);
    modes.c_cc[SpecialCharacterIndices::VMIN as usize] = 1;
    modes.c_cc[SpecialCharacterIndices::VTIME as usize] = 0;
    modes.into()
}

/// A prompt for a password turns the echo off. That cannot be seen, since it is off already, but
/// such prompts open `/dev/tty`, or are in programs whose descriptors are hidden.
fn may_ask_for_password() -> bool {
    let family = procfs::quick_family(Pid(std::os::unix::process::parent_id())).into_iter();
    let is_of_vesper = |name: &str| name.starts_with("vesper") || name == "signal-witness";
    let is_running = |stat: procfs::Stat| !stat.is_zombie && !is_of_vesper(&stat.name);
    family.filter(|pid| procfs::stat(pid.main_thread()).is_some_and(is_running)).any(|pid| {
        let is_terminal =
            |fd: fs::DirEntry| fs::read_link(fd.path()).is_ok_and(|to| to == *"/dev/tty");
        fs::read_dir(format!("/proc/{pid}/fd")).map_or(true, |all| all.flatten().any(is_terminal))
    })
}
