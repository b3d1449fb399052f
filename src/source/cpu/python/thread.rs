//! Reads the frames of one Python thread, and names them.

use std::fs::File;
use std::sync::Arc;

use cpython_reader::{Frame, Runtime, ThreadState, WalkError};

use super::code_cache::CodeCache;
use super::memory::{Direct, Paged, Pages};
use super::reading::{GilUse, Stack};
use crate::clock::Time;
use crate::event::FrameId;
use crate::spool::Sink;
use crate::symbols::{PythonFrame, PythonNames};

/// A walk that finds the frames changing is repeated at once, up to this many times in all.
const ATTEMPTS: usize = 4;

/// What reading any thread needs.
pub struct Tools {
    pub sink: Sink,
    pub names: PythonNames,
    pub pages: Pages,
    /// Counts the passes over all processes.
    pub pass: u64,
    /// When the timer for this pass expired.
    pub due: Time,
    /// The nanoseconds after which a reading of this pass expires.
    pub validity: i64,
}

/// What reading a thread needs of its process.
pub struct Source<'a> {
    pub runtime: &'a Runtime,
    pub file: &'a File,
    pub codes: &'a mut CodeCache,
}

/// A thread state has ended, or has passed to another thread.
pub struct Outdated;

#[derive(Default)]
pub struct Thread {
    /// One for each interpreter that it has entered, newest first.
    pub states: Vec<ThreadState>,
    pub stack: Arc<Stack>,
    /// For how many passes `stack` has been the same.
    pub unchanged: usize,
    /// Whether it cannot have run Python code since it was read.
    pub is_up_to_date: bool,
    pub waits_for_gil: bool,
    pub gil: GilUse,
    /// The last walk, outermost first, with the names of its frames.
    named: Vec<(Frame, Option<FrameId>)>,
    walked: Vec<Frame>,
}

impl Thread {
    /// Reads up to `depth` frames, and tells how many outermost ones are as they were: see
    /// [`super::reading::Reading::shared`].
    pub fn read(
        &mut self,
        source: &mut Source<'_>,
        tools: &mut Tools,
        depth: usize,
    ) -> Result<usize, Outdated> {
        let mut error = None;
        for _ in 0..ATTEMPTS {
            error = self.walk(source, &mut tools.pages, depth)?;
            if !self.name_frames(source, tools) {
                error = Some(WalkError::Torn);
            }
            if error != Some(WalkError::Torn) {
                break;
            }
        }
        self.is_up_to_date = error != Some(WalkError::Torn);
        let frames = self.named.iter().rev();
        let frames = frames
            .filter_map(|&(Frame { is_entry, .. }, id)| Some(PythonFrame { id: id?, is_entry }));
        if frames.clone().eq(self.stack.frames.iter().copied())
            && self.stack.is_cut == error.is_some()
        {
            return Ok(usize::MAX);
        }
        let stack = Arc::new(Stack { frames: frames.collect(), is_cut: error.is_some() });
        let before = std::mem::replace(&mut self.stack, stack);
        let pairs = before.frames.iter().rev().zip(self.stack.frames.iter().rev());
        Ok(if error.is_some() { 0 } else { pairs.take_while(|(old, new)| old == new).count() })
    }

    /// Walks the first of its thread states that has frames.
    fn walk(
        &mut self,
        Source { runtime, file, .. }: &Source<'_>,
        pages: &mut Pages,
        depth: usize,
    ) -> Result<Option<WalkError>, Outdated> {
        let memory = &mut Paged::new(file, pages);
        self.walked.clear();
        for state in &self.states {
            if !runtime.is_current(memory, state) {
                return Err(Outdated);
            }
            for frame in runtime.frames(memory, state.address).take(depth) {
                match frame {
                    Ok(frame) => self.walked.push(frame),
                    Err(error) => return Ok(Some(error)),
                }
            }
            if !self.walked.is_empty() {
                break;
            }
        }
        Ok(None)
    }

    /// Names the frames that the last walk did not have. If one has no code object, only those
    /// inside it are kept, and the result is false.
    fn name_frames(&mut self, source: &mut Source<'_>, tools: &mut Tools) -> bool {
        let pairs = self.named.iter().zip(self.walked.iter().rev());
        let kept = pairs.take_while(|((old, _), new)| old == *new).count();
        self.named.truncate(kept);
        let mut is_sound = true;
        for &frame in self.walked.iter().rev().skip(kept) {
            let memory = (source.runtime, &mut Direct(source.file));
            match source.codes.check(memory, frame.code, tools.pass) {
                Some(()) => {
                    let id = source.codes.frame(frame, &mut tools.names, &mut tools.sink);
                    self.named.push((frame, id));
                }
                None => (is_sound, self.named) = (false, Vec::new()),
            }
        }
        is_sound
    }
}
