//! What the reading thread has seen of one Python thread at one moment.

use std::sync::Arc;

use crate::clock::Time;
use crate::event::{Pid, Tid};
use crate::symbols::{PythonFrame, PythonStack};

/// A frame counts as verified at a sample if it is the same in this many readings in a row around
/// it. If a program picks each short call at random, at most 2.3% of
/// its samples are then wrong without being marked.
pub const STEADY_READINGS: usize = 16;
/// If a thread is not read for this many of the reader's periods, the reader has been held up.
pub const VALID_PERIODS: u32 = 32;

#[derive(Clone)]
pub struct Reading {
    pub pid: Pid,
    pub tid: Tid,
    /// When the reader's timer expired.
    pub due: Time,
    /// The frames were read between these times.
    pub start: Time,
    pub end: Time,
    /// It says nothing of any later time.
    pub expires: Time,
    pub stack: Arc<Stack>,
    /// How many of the outermost frames the thread's previous reading had too. `usize::MAX` if
    /// nothing has changed.
    pub shared: usize,
    pub gil: GilUse,
}

#[derive(Default, PartialEq)]
pub struct Stack {
    /// Innermost first. There are none while the thread runs no Python code.
    pub frames: Vec<PythonFrame>,
    pub is_cut: bool,
}

impl Stack {
    /// With this many of its outermost frames verified.
    pub fn with_verified(&self, verified: usize) -> Option<PythonStack<'_>> {
        let (frames, is_whole) = (&self.frames[..], !self.is_cut);
        let unverified = frames.len().saturating_sub(verified);
        (!frames.is_empty()).then_some(PythonStack { frames, unverified, is_whole })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum GilUse {
    /// The interpreter has no GIL.
    #[default]
    Absent,
    Released,
    Held,
    /// Held, while another thread waits for it.
    Contended,
    Awaited,
}

impl GilUse {
    pub fn is_competing(self) -> bool {
        matches!(self, Self::Contended | Self::Awaited)
    }
}
