//! Where threads were blocked, from the stacks of their waits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::model::Wait;
use super::runtimes::{Runtime, Runtimes};
use crate::schema::AttributeName;
use crate::schema::names::{BLOCKED, CUT_STACK, INFERRED_CALLERS, PYTHON_PREFIX};
use crate::trace::read::{Frame, Span, Stacks, Trace};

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
        let trace = stacks.trace;
        let frames = stacks.code(stack).map(|(_, frame)| frame);
        let name = |region| trace.region(region).name.as_str();
        let mut frames: Vec<_> = frames.filter(|frame| name(frame.region) != CUT_STACK).collect();
        let is_marker = |frame: &mut &Frame| name(frame.region) == INFERRED_CALLERS;
        let inferred = frames.extract_if(.., is_marker).count() > 0;
        let is_python = |frame: &&Frame| name(frame.region).starts_with(PYTHON_PREFIX);
        // The call is the one by which the program entered a runtime or the C library.
        let is_foreign =
            |region| runtimes.is_system(region) || runtimes.of_region(region) != Runtime::Compute;
        let inside = frames.iter().take_while(|frame| is_foreign(frame.region)).count();
        let is_in_program = inside < frames.len();
        let first_caller = if is_in_program { inside.max(1) } else { 1 };
        let (call, mut callers) = match frames.get(first_caller - 1) {
            Some(call) if is_python(call) => (UNKNOWN_CALL, frames),
            Some(call) => (name(call.region), frames[first_caller..].to_vec()),
            None => return None,
        };
        // An interpreter's own functions say nothing of where its script is.
        if callers.iter().any(is_python) {
            callers.retain(is_python);
        }
        let line = callers.first().and_then(|frame| trace.lines.get(frame.line as usize));
        let callers = callers.iter().take(MOST_CALLERS);
        let line = line.map(|line| (line.file.as_str(), line.number));

        let callers = callers.map(|frame| name(frame.region)).collect();
        Some(Self { call, callers, line, inferred, is_in_program })
    }
}
