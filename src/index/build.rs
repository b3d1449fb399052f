//! Builds an index, with a thread for each CPU.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::{Deserialize, Serialize};

use super::blocks::Blocks;
use super::frames::Tables;
use super::item::Item;
use super::location::Splitter;
use super::query::Reader;
use super::row::{Measure, Row, RowKind};
use super::tree::{Tree, Writer};
use crate::analysis::gpu::idle;
use crate::schema::TrackKind;
use crate::trace::read::{SeekPoints, Selection};

/// Each thread has its own table of the trace's stacks.
const MOST_THREADS: usize = 16;

pub struct Index {
    pub(super) blocks: Blocks,
    pub contents: Contents,
}

/// The part of an index that is held in memory.
#[derive(Default, Serialize, Deserialize)]
pub struct Contents {
    /// What tells whether the trace has changed since.
    pub(super) fingerprint: u64,
    /// By location.
    pub(super) seek_points: Vec<SeekPoints>,
    pub(super) trees: Vec<Tree>,
    pub measures: Vec<Measure>,
    /// The parent and the region of each stack that is no calling context. Their ids follow those
    /// of the contexts.
    pub frames: Vec<(u32, u32)>,
    /// What the caller of [`build`] has computed.
    pub summary: String,
}

impl Index {
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Reader<'_>> {
        self.contents.trees.iter().map(|tree| Reader::new(&self.blocks, tree))
    }

    pub fn row(&self, id: u32) -> Option<Reader<'_>> {
        Some(Reader::new(&self.blocks, self.contents.trees.get(id as usize)?))
    }

    /// The size of all items.
    pub fn item_bytes(&self) -> u64 {
        self.contents.trees.iter().map(|tree| tree.bytes).sum()
    }

    pub(super) fn save(&mut self, fingerprint: u64) -> Result<()> {
        self.contents.fingerprint = fingerprint;
        self.blocks.finish(&self.contents)
    }
}

/// Writes the index of a selection into an empty file. `summarize` runs meanwhile.
pub fn build(
    selection: &Selection<'_>,
    file: File,
    summarize: &dyn Fn() -> Result<String>,
) -> Result<Index> {
    let (trace, blocks, tables) = (selection.trace, Blocks::create(file)?, Mutex::default());
    // The longest come first, so that the threads end together.
    let mut queue = selection.locations.clone();
    queue.sort_by_key(|&index| Reverse(trace.locations[index].events));
    let progress = progress_bar(selection.iter().map(|(_, location)| location.events).sum());
    let next = AtomicUsize::new(0);
    let stop = |_: &anyhow::Error| next.store(queue.len(), Ordering::Relaxed);
    let work = || {
        let (mut splitter, mut done) = (Splitter::new(selection, &blocks, &tables), Vec::new());
        while let Some(&index) = queue.get(next.fetch_add(1, Ordering::Relaxed)) {
            // A filter leaves out events, and a trace may misstate their number.
            let mut left = trace.locations[index].events;
            let rows = splitter.split(index, |events| {
                progress.inc(events.min(left));
                left = left.saturating_sub(events);
            });
            done.push((index, rows.inspect_err(stop)?));
            progress.inc(left);
        }
        if progress.length() == Some(progress.position()) {
            progress.set_message("finishing the overview");
        }
        anyhow::Ok(done)
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let (summary, done) = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        let summary = summarize().inspect_err(stop);
        let done = workers.into_iter().map(|worker| worker.join().expect("no worker panics"));
        (summary, done.collect::<Result<Vec<_>>>())
    });
    let mut contents = Contents { summary: summary?, ..Contents::default() };
    contents.seek_points.resize(trace.locations.len(), SeekPoints::default());
    for (index, (trees, seek_points)) in BTreeMap::from_iter(done?.into_iter().flatten()) {
        contents.trees.extend(trees);
        contents.seek_points[index] = seek_points;
    }
    let Tables { frames, measures } = tables.into_inner().unwrap_or_else(PoisonError::into_inner);
    (contents.frames, contents.measures) = (Vec::from_iter(frames), Vec::from_iter(measures));
    contents.trees.extend(untimed_rows(selection, &blocks)?);
    Ok(Index { blocks, contents })
}

/// It is drawn only on a terminal.
fn progress_bar(events: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("vesper: {msg} {wide_bar} {percent}%, {elapsed}");
    let bar = ProgressBar::new(events).with_style(style.expect("the template is valid"));
    bar.set_message("indexing");
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

fn untimed_rows(selection: &Selection<'_>, blocks: &Blocks) -> Result<Vec<Tree>> {
    let mut trees = Vec::new();
    for (device, intervals) in idle::unknown_intervals(selection)? {
        let mut streams = selection.iter().filter(|(_, l)| l.kind == TrackKind::Stream);
        let Some((index, _)) = streams.find(|(_, l)| selection.device(l) == device) else {
            continue;
        };
        let mut writer = Writer::new(Row::new(index, RowKind::Untimed));
        for (start, end) in intervals {
            writer.push(blocks, Item::new(start, end, 0), &[])?;
        }
        trees.extend(writer.finish(blocks)?);
    }
    Ok(trees)
}
