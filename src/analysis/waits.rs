//! Where threads were blocked, from the stacks of their waits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::model::Wait;
use super::runtimes::{Runtime, Runtimes, starts_with_any};
use crate::schema::AttributeName;
use crate::schema::names::{BLOCKED, CUT_STACK, INFERRED_CALLERS, PYTHON_PREFIX};
use crate::trace::read::{Frame, Span, Stacks, Trace};

/// How the names of the binaries start that lie between a call of CUDA and the agent.
const TOOLS: &str = "libcupti libsanitizer-public libvesper-agent";
const MOST_CALLERS: usize = 4;
/// The call of a wait that has only Python frames.
const UNKNOWN_CALL: &str = "[unknown]";

pub struct Waits {
    stack: u32,
    /// Count and time, by stack.
    sums: FxHashMap<u32, (u64, u64)>,
}

impl Waits {
    pub fn new(trace: &Trace) -> Self {
        Self { stack: trace.attribute(AttributeName::WaitStack), sums: FxHashMap::default() }
    }

    pub fn add(&mut self, trace: &Trace, span: &Span<'_>) {
        if let Some(stack) = span.attributes.get(self.stack)
            && trace.region(span.region).name == BLOCKED
        {
            let (count, ns) = self.sums.entry(stack as u32).or_default();
            (*count, *ns) = (*count + 1, ns.saturating_add(span.end - span.start));
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (stack, (more, more_ns)) in other.sums {
            let (count, ns) = self.sums.entry(stack).or_default();
            (*count, *ns) = (*count + more, ns.saturating_add(more_ns));
        }
    }

    pub fn finish(self, stacks: &Stacks<'_>, runtimes: &Runtimes) -> Vec<Wait> {
        let mut places = BTreeMap::<_, (u64, u64)>::new();
        for (stack, (count, ns)) in self.sums {
            let Some(place) = Place::of(stacks, runtimes, stack) else { continue };
            let Place { call, callers, line, inferred, .. } = place;
            let sum = places.entry((call, callers, line, inferred)).or_default();
            *sum = (sum.0 + count, sum.1.saturating_add(ns));
        }
        let waits = places.into_iter().map(|((call, callers, line, inferred), (count, ns))| Wait {
            call: call.into(),
            callers: callers.into_iter().map(Into::into).collect(),
            inferred,
            file: line.map(|line| line.0.into()),
            line: line.map(|line| line.1),
            count,
            ns,
        });
        let mut waits: Vec<_> = waits.collect();
        waits.sort_by_key(|wait| Reverse(wait.ns));
        waits
    }
}

/// Where a stack is, in the program's terms: the call that it made, and from where.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Place<'t> {
    pub call: &'t str,
    /// Innermost first. The line is that of the first.
    pub callers: Vec<&'t str>,
    pub line: Option<(&'t str, u32)>,
    pub inferred: bool,
    /// Whether the stack has a frame outside the runtimes and the system.
    pub is_in_program: bool,
}

impl<'t> Place<'t> {
    pub fn named(call: &'t str) -> Self {
        Self { call, callers: Vec::new(), line: None, inferred: false, is_in_program: false }
    }

    pub fn of(stacks: &Stacks<'t>, runtimes: &Runtimes, stack: u32) -> Option<Self> {
        let (frames, inferred) = frames_of(stacks, stack);
        // The call is the one by which the program entered a runtime or the C library.
        let inside = count_foreign(stacks.trace, runtimes, &frames);
        let is_in_program = inside < frames.len();
        let first_caller = if is_in_program { inside.max(1) } else { 1 };
        let (call, callers) =
            match stacks.trace.region(frames.get(first_caller - 1)?.region).name.as_str() {
                call if call.starts_with(PYTHON_PREFIX) => (UNKNOWN_CALL, &frames[..]),
                call => (call, &frames[first_caller..]),
            };
        Some(Self { inferred, is_in_program, ..Self::with_callers(stacks.trace, call, callers) })
    }

    /// For a call that has a span, whose stack need not have a frame of it.
    pub fn of_named_call(
        stacks: &Stacks<'t>,
        runtimes: &Runtimes,
        call: &'t str,
        stack: u32,
    ) -> Self {
        let (frames, inferred) = frames_of(stacks, stack);
        let callers = &frames[count_foreign(stacks.trace, runtimes, &frames)..];
        let is_in_program = !callers.is_empty();
        Self { inferred, is_in_program, ..Self::with_callers(stacks.trace, call, callers) }
    }

    fn with_callers(trace: &'t Trace, call: &'t str, callers: &[Frame]) -> Self {
        let name = |frame: &Frame| trace.region(frame.region).name.as_str();
        let is_python = |frame: &Frame| name(frame).starts_with(PYTHON_PREFIX);
        // An interpreter's own functions say nothing of where its script is.
        let has_python = callers.iter().any(is_python);
        let callers = callers.iter().filter(|frame| !has_python || is_python(frame));
        let line = callers.clone().next().and_then(|frame| trace.lines.get(frame.line as usize));
        Self {
            callers: callers.take(MOST_CALLERS).map(name).collect(),
            line: line.map(|line| (line.file.as_str(), line.number)),
            ..Self::named(call)
        }
    }
}

/// A stack's functions, innermost first, and whether some of them are inferred.
fn frames_of(stacks: &Stacks<'_>, stack: u32) -> (Vec<Frame>, bool) {
    let name = |frame: &Frame| stacks.trace.region(frame.region).name.as_str();
    let frames = stacks.code(stack).map(|(_, frame)| *frame);
    let mut frames: Vec<_> = frames.filter(|frame| name(frame) != CUT_STACK).collect();
    let inferred = frames.extract_if(.., |frame| name(frame) == INFERRED_CALLERS).count() > 0;
    (frames, inferred)
}

/// How many of the innermost frames are the system's, a runtime's or a tool's.
fn count_foreign(trace: &Trace, runtimes: &Runtimes, frames: &[Frame]) -> usize {
    let is_foreign = |region| {
        runtimes.is_system(region)
            || runtimes.of_region(region) != Runtime::Compute
            || starts_with_any(trace.region(region).binary(), TOOLS)
    };
    frames.iter().take_while(|frame| is_foreign(frame.region)).count()
}
