//! The lines of one function, with their costs and their source text.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::function_name;
use super::model::Part;
use super::profile::Sum;
use super::source_file::SourceRoot;
use super::stack_costs::{StackCosts, View, by_stack};
use crate::message::advice;

/// How many lines are shown before and after each line that has a cost.
const CONTEXT: u32 = 2;

#[derive(Serialize)]
pub struct Source {
    pub function: String,
    #[serde(rename = "self")]
    pub own: Part,
    pub total: Part,
    /// The file with the greatest cost first.
    pub files: Vec<File>,
}

#[derive(Serialize)]
pub struct File {
    /// As the trace names it.
    pub file: String,
    pub read_from: Option<String>,
    pub not_read_because: Option<String>,
    pub lines: Vec<Line>,
}

#[derive(Serialize)]
pub struct Line {
    pub line: u32,
    pub text: Option<String>,
    #[serde(rename = "self")]
    pub own: Part,
    /// With what the line called.
    pub total: Part,
}

/// The self and the total cost.
type Sums = (Sum, Sum);

/// `top` limits the lines with a cost in each file.
pub fn analyse(
    costs: &StackCosts<'_, '_>,
    wanted: &str,
    root: &SourceRoot,
    top: usize,
) -> Result<View<Source>> {
    let name = function_name::find(costs, wanted)?;
    let view = costs.view(|entries, whole| {
        let (mut all, mut files) = (Sums::default(), BTreeMap::<&str, BTreeMap<u32, Sums>>::new());
        for (stack, sum) in by_stack(entries) {
            let calls = costs.calls(stack).enumerate();
            let calls = calls.filter(|(_, call)| costs.region(call.function).name == name);
            // In a recursion, the function and each of its lines count once.
            let mut seen = BTreeSet::new();
            for (depth, call) in calls {
                let add = |(own, total): &mut Sums| {
                    *own += if depth == 0 { sum } else { Sum::default() };
                    *total += sum;
                };
                if seen.is_empty() {
                    add(&mut all);
                }
                if seen.insert(call.line)
                    && let Some((file, line)) = call.line
                {
                    add(files.entry(file).or_default().entry(line).or_default());
                }
            }
        }
        let mut files = Vec::from_iter(files);
        let cost = |lines: &BTreeMap<u32, Sums>| lines.values().map(|s| s.1.amount).sum::<f64>();
        files.sort_by(|a, b| cost(&b.1).total_cmp(&cost(&a.1)));
        let files = files.iter().map(|(file, lines)| annotate(root, file, lines, whole, top));
        let (own, total) = (all.0.part_of(whole), all.1.part_of(whole));
        let source = Source { function: name.into(), own, total, files: files.collect() };
        (!source.files.is_empty()).then_some(source)
    })?;
    ensure!(
        !view.profiles.is_empty(),
        advice(
            format!("the trace has no source lines for `{name}`"),
            "compile it with -g, or install its debug symbols, and record again; JIT-compiled code \
             has lines only if its runtime writes a jitdump file, as `node --perf-prof` does"
        )
    );
    Ok(view)
}

fn annotate(
    root: &SourceRoot,
    file: &str,
    sums: &BTreeMap<u32, Sums>,
    whole: Sum,
    top: usize,
) -> File {
    let read = root.read(file);
    let text: Vec<_> = read.iter().flat_map(|(_, text)| text.lines()).collect();
    let text_of = |line: u32| text.get(line.checked_sub(1)? as usize).map(|&text| text.to_owned());
    let mut costly = Vec::from_iter(sums.keys().copied());
    costly.sort_by(|a, b| sums[b].1.amount.total_cmp(&sums[a].1.amount));
    costly.truncate(top);
    let near = |&line: &u32| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
    let context = costly.iter().flat_map(near).filter(|&line| text_of(line).is_some());
    let shown = BTreeSet::from_iter(context.chain(costly.iter().copied()));
    let lines = shown.into_iter().map(|line| {
        let (own, total) = sums.get(&line).copied().unwrap_or_default();
        Line { line, text: text_of(line), own: own.part_of(whole), total: total.part_of(whole) }
    });
    File {
        file: file.into(),
        lines: lines.collect(),
        read_from: read.as_ref().ok().map(|(path, _)| path.to_string_lossy().into()),
        not_read_because: read.as_ref().err().map(ToString::to_string),
    }
}
