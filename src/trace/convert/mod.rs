//! Converts a spool into an OTF2 archive, in three passes.
//!
//! 1. The spool's definitions are read (`state`).
//! 2. Its events are sorted by location (`dispatch`) into buffers that spill to a temporary file
//!    (`event_buffers`).
//! 3. libotf2 writes one location at a time on each thread (`location_writer`), so its memory and
//!    its file descriptors stay constant. The global definitions come last.
//!
//! Everything else that grows with the length of a recording is kept in a `paged_table`.

mod attributes;
mod calling_contexts;
mod calls;
mod context_cache;
mod cpu_threads;
mod dispatch;
mod event_buffers;
mod fast_path;
mod identity_log;
mod index_map;
mod io_handles;
mod location_writer;
mod metrics;
mod paged_table;
mod process_properties;
mod regions;
mod run_definitions;
mod shared_locations;
mod spans;
mod spool_definitions;
mod state;
mod system_tree;
#[cfg(test)]
mod tests;
mod totals;
mod tracks;
mod tree_definitions;

use std::path::Path;

use anyhow::Result;
use indicatif::ProgressBar;

use self::dispatch::Dispatcher;
use self::paged_table::Paging;
use self::process_properties::ProcessProperties;
use self::state::State;
use self::system_tree::SystemTree;
use super::directory;
use super::otf2::Archive;
use super::totals::Totals;
use crate::schema::ArchiveProperty;
use crate::spool::Reader;
use crate::thread_pool;

/// A smaller spool is converted by one thread, which needs less memory.
const THREADS_FROM_BYTES: u64 = 8 << 20;

/// Writes the trace of a spool into `directory`. When this returns, the trace is whole on disk.
pub fn convert(reader: Reader<'_>, directory: &Path, progress: &ProgressBar) -> Result<Totals> {
    let workers = if reader.len() < THREADS_FROM_BYTES { 1 } else { thread_pool::threads() };
    directory::replace_archive(directory, |staging| {
        write_archive(reader, staging, (&Paging::new(staging, 1), workers), progress)
    })
}

fn write_archive(
    mut reader: Reader<'_>,
    staging: &Path,
    (paging, workers): (&Paging, usize),
    progress: &ProgressBar,
) -> Result<Totals> {
    let mut state = State::new(&mut reader, paging, tempfile::tempfile_in(staging)?)?;
    let mut dispatcher = Dispatcher::new(&mut state, paging);

    // The second and the third pass each take half of the progress bar.
    let half = reader.len();
    progress.set_length(2 * half);
    reader.events(|events| {
        paging.check()?;
        progress.set_position(events.position);
        dispatcher.block(&mut state, events)
    })?;
    let (threads, tracks, calls) = dispatcher.finish(&mut state)?;
    let tree = SystemTree::new(&mut state, &threads, &tracks);
    let locations = tree.locations.len();

    let largest_group = state.contexts.regions.len().max(locations).max(calls.ranks());
    let mut archive = Archive::create(staging, &state.definitions.run.host, largest_group)?;
    let bytes = state.buffers.bytes().max(1);
    let keys = Vec::from_iter(tree.locations.keys().copied());
    location_writer::write_all(&archive, &mut state, (&keys, workers), |len| {
        progress.inc((len as f64 * half as f64 / bytes as f64) as u64);
        Ok(paging.check()?)
    })?;
    totals::complete(&mut state, reader.damaged_bytes(), locations);

    for (name, value) in run_definitions::properties(&state) {
        archive.set_property(&format!("{}{name}", ArchiveProperty::PREFIX), &value)?;
    }
    archive.finish(|writer| {
        run_definitions::define(&state, writer)?;
        let processes = ProcessProperties::new(&state, &threads, paging);
        tree_definitions::define(writer, &tree, &state, &processes)?;
        let first_group = calls.define(writer, &tracks, &tree)?;
        state.contexts.define(writer, first_group)?;
        processes.define(writer, &tree)?;
        state.handles.define(writer)?;
        state.metrics.define(writer, |key| tree.recorder(key))?;
        Ok(paging.check()?)
    })?;
    Ok(state.totals)
}
