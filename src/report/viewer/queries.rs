//! The questions that the viewer asks of a trace, and their answers.
//!
//! `viewer/src/data/embedded.ts` answers the same questions from the data in a page.

use std::ops::Range;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::{outline, summary};
use crate::analysis::source_file::SourceRoot;
use crate::index::{Damaged, Index, Item, Row, Search};
use crate::message::printable;
use crate::trace::read::{Filter, Selection, Trace};

/// For each row.
const MOST_ITEMS: usize = 10_000;
/// A range is drawn in at most this many steps.
const MOST_STEPS: u64 = 16_384;

/// Ids that name no row are skipped.
#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
pub enum Query {
    Outline,
    Bars { rows: Vec<u32>, from: u64, to: u64, resolution: u64 },
    Items { rows: Vec<u32>, from: u64, to: u64, limit: usize },
    Costs { groups: Vec<Vec<u32>>, from: u64, to: u64 },
    Find(Find),
    Summary { tracks: Option<Vec<usize>>, from: u64, to: Option<u64> },
    Source { path: usize },
}

/// The item that comes next after a time and a row, in the order of starts and then of rows.
#[derive(Deserialize)]
pub struct Find {
    rows: Vec<u32>,
    after: (u64, i64),
    is_backwards: bool,
    /// One of these must be in its stack.
    regions: Option<FxHashSet<u32>>,
    #[serde(default)]
    attributes: Vec<(u32, u64)>,
    #[serde(default)]
    least_ns: u64,
}

/// A stack, and its count, amount, time and longest time.
pub type Cost = (u32, u64, u64, f64, u64);

/// An item as the script takes it. A reading is its `amount`.
pub struct Shown<'a>(pub &'a Row, pub Item);

impl Serialize for Shown<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Item { start, end, what, count, flags, attributes, .. } = &self.1;
        (start, end - start, what, count, self.amount(), flags, attributes).serialize(serializer)
    }
}

impl Shown<'_> {
    pub fn amount(&self) -> Value {
        if self.0.is_metric() { f64::from_bits(self.1.amount).into() } else { self.1.amount.into() }
    }
}

pub struct Answerer<'a> {
    pub trace: &'a Trace,
    pub filter: &'a Filter,
    pub index: &'a Index,
    pub root: &'a SourceRoot,
    pub top: usize,
}

impl Answerer<'_> {
    /// The answer as JSON.
    pub fn answer(&self, query: &Query) -> Result<Vec<u8>> {
        let Self { trace, filter: whole, index, root, top } = *self;
        let each = |rows: &[u32]| Vec::from_iter(rows.iter().filter_map(|&id| index.row(id)));
        Ok(match *query {
            Query::Outline => {
                let selection = Selection::new(trace, whole)?;
                let summary = match top {
                    summary::TOP => serde_json::from_str(&index.contents.summary)?,
                    _ => summary::read(&selection, top)?,
                };
                serde_json::to_vec(&outline::outline(&selection, index, summary, top))
            }
            Query::Bars { ref rows, from, to, resolution } => {
                let resolution = resolution.max(to.saturating_sub(from) / MOST_STEPS);
                let bars = each(rows).into_iter().map(|row| row.bars(&(from..to), resolution));
                serde_json::to_vec(&bars.collect::<Result<Vec<_>, _>>()?)
            }
            Query::Items { ref rows, from, to, limit } => {
                let items = each(rows).into_iter().map(|reader| {
                    let items = reader.items(&(from..to), limit.min(MOST_ITEMS))?.into_iter();
                    Ok(Vec::from_iter(items.map(|item| Shown(reader.row, item))))
                });
                serde_json::to_vec(&items.collect::<Result<Vec<_>, Damaged>>()?)
            }
            Query::Costs { ref groups, from, to } => {
                let costs = groups.iter().map(|rows| costs(index, rows, &(from..to)));
                serde_json::to_vec(&costs.collect::<Result<Vec<_>, _>>()?)
            }
            Query::Find(ref find) => serde_json::to_vec(&self.find(find)?),
            Query::Summary { ref tracks, from, to } => {
                let to = to.into_iter().chain(whole.to).min();
                let filter = Filter { from: from.max(whole.from), to, ..whole.clone() };
                anyhow::ensure!(to.is_none_or(|to| to > filter.from), "the time range is empty");
                let mut part = Selection::new(trace, &filter)?;
                if let Some(tracks) = tracks {
                    part.locations.retain(|location| tracks.contains(location));
                }
                serde_json::to_vec(&summary::read(&part, top)?)
            }
            Query::Source { path } => {
                let paths = outline::paths(trace);
                let is_source = |path: &&str| trace.lines.iter().any(|l| l.file == *path);
                let path = paths.get_index(path).copied().filter(is_source);
                serde_json::to_vec(&source(root, path.unwrap_or_default()))
            }
        }?)
    }

    fn find(&self, find: &Find) -> Result<Option<(u32, Shown<'_>)>, Damaged> {
        let stacks = find.regions.as_ref().map(|regions| {
            let mut wanted = Vec::<bool>::new();
            for frame in outline::stacks(self.trace, self.index).frames {
                let is_below = wanted.get(frame.parent as usize) == Some(&true);
                wanted.push(is_below || regions.contains(&frame.region));
            }
            wanted
        });
        let Find { after: (time, row), is_backwards, ref attributes, least_ns, .. } = *find;
        let mut rows = find.rows.clone();
        rows.sort_unstable_by_key(|&id| if is_backwards { !id } else { id });
        let mut best = None::<(u32, Shown<'_>)>;
        for (id, reader) in rows.into_iter().filter_map(|id| Some((id, self.index.row(id)?))) {
            let (bound, id_order) =
                (best.as_ref().map(|best| best.1.1.start), i64::from(id).cmp(&row));
            let starts = match is_backwards {
                true => {
                    bound.map_or(0, |start| start + 1)..time.saturating_add(id_order.is_lt().into())
                }
                false => time.saturating_add(id_order.is_le().into())..bound.unwrap_or(u64::MAX),
            };
            let search =
                Search { starts, is_backwards, stacks: stacks.as_deref(), attributes, least_ns };
            best = reader.find(&search)?.map(|item| (id, Shown(reader.row, item))).or(best);
        }
        Ok(best)
    }
}

/// The sums of some rows, by stack.
pub fn costs(index: &Index, rows: &[u32], range: &Range<u64>) -> Result<Vec<Cost>, Damaged> {
    let mut costs = FxHashMap::<u32, Cost>::default();
    let readers = rows.iter().filter_map(|&id| index.row(id));
    for reader in readers.filter(|reader| !reader.row.is_metric()) {
        reader.sums(range, |what, sum| {
            let (_, count, amount, ns, max_ns) = costs.entry(what).or_insert((what, 0, 0, 0.0, 0));
            (*count, *amount) =
                (count.saturating_add(sum.count), amount.saturating_add(sum.amount));
            *ns += sum.ns as f64 + sum.count as f64 * reader.row.sample_ns;
            *max_ns = sum.max_ns.max(*max_ns);
        })?;
    }
    Ok(costs.into_values().collect())
}

/// The lines of a source file, or why it was not read.
pub fn source(root: &SourceRoot, path: &str) -> Value {
    match root.read(path) {
        Ok((_, text)) => {
            let lines = text.lines().map(|line| printable(&line.replace('\t', "    ")));
            json!({ "lines": Vec::from_iter(lines) })
        }
        Err(error) => json!({ "problem": printable(&error.to_string()) }),
    }
}
