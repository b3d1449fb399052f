//! Which Python threads waited for the GIL, and which held it meanwhile.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::model::{GilThread, Named};
use super::profile::{Sum, named};
use crate::schema::AttributeName;
use crate::schema::names::HOLDS_GIL;
use crate::trace::read::{Location, Selection, Span, Stacks};

const MOST_FUNCTIONS: usize = 3;
const LEAST_SHARE: f64 = 0.01;
/// Stands for the function of a thread that had no Python frame.
const NO_FUNCTION: &str = "[no Python code]";

/// By process and thread: the time in each innermost function while waiting, and while holding.
#[derive(Default)]
pub struct Gil<'t>(BTreeMap<(String, String), [BTreeMap<&'t str, Sum>; 2]>);

impl<'t> Gil<'t> {
    pub fn add(
        &mut self,
        selection: &Selection<'t>,
        stacks: &Stacks<'t>,
        location: &Location,
        span: &Span<'_>,
    ) {
        let trace = selection.trace;
        let stack = span.attributes.get(trace.attribute(AttributeName::PythonStack));
        let innermost = stack.and_then(|stack| stacks.code(stack as u32).next());
        let function = innermost.map_or(NO_FUNCTION, |(_, frame)| &trace.region(frame.region).name);
        let tid = span.attributes.get(trace.attribute(AttributeName::Tid)).map(|tid| tid as u32);
        let thread = format!("thread {}", tid.or(location.tid).unwrap_or_default());
        let sums = self.0.entry((selection.process(location), thread)).or_default();
        let holds = trace.region(span.region).name == HOLDS_GIL;
        *sums[usize::from(holds)].entry(function).or_default() +=
            Sum::of_time(span.end - span.start);
    }

    pub fn merge(&mut self, other: Self) {
        for (thread, more) in other.0 {
            for (sums, more) in self.0.entry(thread).or_default().iter_mut().zip(more) {
                more.into_iter()
                    .for_each(|(function, sum)| *sums.entry(function).or_default() += sum);
            }
        }
    }

    pub fn finish(self) -> Vec<GilThread> {
        let summarize = |sums: BTreeMap<&str, Sum>| -> (u64, Vec<Named>) {
            let ns = sums.values().copied().sum::<Sum>().nanoseconds().unwrap_or(0);
            (
                ns,
                named(sums)
                    .into_iter()
                    .filter(|row| row.part.share >= LEAST_SHARE)
                    .take(MOST_FUNCTIONS)
                    .collect(),
            )
        };
        let threads = self.0.into_iter().map(|((process, thread), sums)| {
            let [(waited_ns, waited_in), (held_ns, held_in)] = sums.map(summarize);
            GilThread { process, thread, held_ns, held_in, waited_ns, waited_in }
        });
        let mut threads: Vec<_> = threads.collect();
        threads.sort_by_key(|thread| Reverse(thread.held_ns.max(thread.waited_ns)));
        threads
    }
}
