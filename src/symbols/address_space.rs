//! The executable mappings of one process.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::file_version::FileVersion;
use super::image::Image;
use super::jit::{JitCode, Jitdump, Loaded, gdb_interface};
use super::mapped_files::{self, Backing, Files, MappedFile};
use super::moved_code;
use super::resolver::ModuleGuard;
use crate::clock::Time;
use crate::event::{ModuleId, Tid};
use crate::procfs::{self, CodeMap};

/// A process can have several runtimes.
const MAX_JITDUMPS: usize = 4;

#[derive(Clone)]
pub struct Mapping {
    start: u64,
    end: u64,
    offset: u64,
    pub(super) backing: Rc<Backing>,
    /// Set at the first sample, since the file may change until then.
    pub(super) module: OnceCell<ModuleId>,
    /// Keeps a file's module in use.
    pub(super) guard: OnceCell<Arc<ModuleGuard>>,
    /// When `/proc` showed that it was unmapped, since perf has no record for that.
    gone_by: Option<Time>,
}

impl Mapping {
    /// Whether a runtime may have written the code.
    pub fn is_generated(&self) -> bool {
        self.backing.is_generated()
    }

    /// Its file, unless that cannot be read or has changed since `time`.
    pub fn open(&self, time: Time) -> Option<File> {
        let Backing::File(file) = &*self.backing else { return None };
        file.open(time)
    }

    pub fn path(&self) -> Option<&Path> {
        if let Backing::File(mapped) = &*self.backing { Some(&mapped.path) } else { None }
    }

    pub(super) fn is_libc(&self) -> bool {
        let name = self.path().and_then(Path::file_name).unwrap_or_default().as_encoded_bytes();
        ["libc.so", "libc-2.", "ld-musl-"].iter().any(|start| name.starts_with(start.as_bytes()))
    }

    pub(super) fn address_of(&self, file_offset: u64) -> u64 {
        file_offset.wrapping_sub(self.offset).wrapping_add(self.start)
    }

    pub(super) fn file_offset(&self, address: u64) -> u64 {
        (address - self.start).wrapping_add(self.offset)
    }
}

/// A mapping of a file that has had samples, in a form that other threads can read.
pub struct ModuleRange {
    start: u64,
    end: u64,
    offset: u64,
    module: ModuleId,
}

impl ModuleRange {
    /// The module that holds `address`, and the offset in its file. `ranges` are sorted.
    #[inline]
    pub(super) fn find(ranges: &[Self], address: u64) -> Option<(ModuleId, u64)> {
        let range = ranges.get(ranges.partition_point(|range| range.end <= address))?;
        Some((range.module, address.checked_sub(range.start)?.wrapping_add(range.offset)))
    }
}

/// All the code of one process.
#[derive(Clone, Default)]
pub struct Program {
    pub space: AddressSpace,
    pub generated: Option<Rc<JitCode>>,
}

/// Cheap to clone, as at a fork.
#[derive(Clone, Default)]
pub struct AddressSpace {
    /// Sorted, and without overlaps.
    mappings: Rc<Vec<Mapping>>,
    /// The latest comes first.
    jitdumps: Vec<Rc<Jitdump>>,
    /// The latest sampled address that was in no mapping.
    pub(super) missed: Cell<Option<u64>>,
}

impl AddressSpace {
    /// What a thread's process has mapped now. `None` if it is gone, or is not ours to read.
    pub fn read(tid: Tid, files: &mut Files) -> Option<Self> {
        let maps = procfs::read(tid, "maps").filter(|maps| !maps.is_empty())?;
        let (mut space, now) = (Self::default(), Time::now());
        for map in procfs::code_maps(&maps) {
            let moved = mapped_files::is_anonymous(&map).then(|| moved_code::original(&maps, &map));
            space.map(&moved.flatten().unwrap_or(map), files, tid, now);
        }
        Some(space)
    }

    /// Adds what `tid` mapped at `time`, in place of whatever was there.
    pub fn map(&mut self, map: &CodeMap<'_>, files: &mut Files, tid: Tid, time: Time) {
        self.map_as(None, map, files, tid, time);
    }

    /// Like [`Self::map`]. With an `alias`, the file's code is shown under that path.
    pub fn map_as(
        &mut self,
        alias: Option<&Path>,
        map: &CodeMap<'_>,
        files: &mut Files,
        tid: Tid,
        time: Time,
    ) {
        let CodeMap { start, end, offset, .. } = *map;
        if start >= end || self.is_copy_of_file(map, tid) {
            return;
        }
        if let Some(dump) = files.jitdump(map, tid) {
            self.jitdumps.retain(|known| !Rc::ptr_eq(known, &dump));
            self.jitdumps.truncate(MAX_JITDUMPS - 1);
            return self.jitdumps.insert(0, dump);
        }
        let backing = files.open(alias, map, tid, time);
        let (module, guard) = Default::default();
        let mappings = Rc::make_mut(&mut self.mappings);
        let first = mappings.partition_point(|old| old.end <= start);
        let last = mappings.partition_point(|old| old.start < end);
        let covered = &mappings[first..last];
        let below = covered.first().filter(|old| old.start < start);
        let above = covered.last().filter(|old| old.end > end);
        let pieces = [
            below.map(|old| Mapping { end: start, ..old.clone() }),
            Some(Mapping { start, end, offset, backing, module, guard, gone_by: None }),
            above.map(|old| Mapping { start: end, offset: old.file_offset(end), ..old.clone() }),
        ];
        mappings.splice(first..last, pieces.into_iter().flatten());
    }

    /// Whether anonymous memory has replaced code of a file that is still loaded.
    fn is_copy_of_file(&self, map: &CodeMap<'_>, tid: Tid) -> bool {
        let covers = |old: &Mapping| !old.is_generated() && map.end <= old.end;
        mapped_files::is_anonymous(map)
            && self.find(map.start).is_some_and(covers)
            && procfs::read(tid, "maps").is_some_and(|maps| moved_code::is_inside_file(&maps, map))
    }

    /// Asks `/proc` about an address that was in no mapping. perf has no record for `mremap`.
    pub(super) fn find_missed(&mut self, files: &mut Files, tid: Tid) -> Option<()> {
        let address = self.missed.take().filter(|&address| self.find(address).is_none())?;
        let maps = procfs::read(tid, "maps")?;
        let map = procfs::code_maps(&maps).find(|map| (map.start..map.end).contains(&address))?;
        self.map(&map, files, tid, Time::now());
        Some(())
    }

    fn files(&self) -> impl Iterator<Item = (&Mapping, &MappedFile)> {
        self.mappings.iter().filter_map(|mapping| match &*mapping.backing {
            Backing::File(file) => Some((mapping, file)),
            _ => None,
        })
    }

    /// Closes the files that [`Files::look_for_deleted`] has marked, if `tid`'s process has
    /// unmapped them. Samples up to `time` have been processed, and later ones may still need a
    /// mapping, so it is only a later call that removes one.
    pub fn release_deleted(&mut self, tid: Tid, time: Time) {
        if !self.mappings.iter().any(|mapping| mapping.backing.is_deleted()) {
            return;
        }
        let Some(text) = procfs::read(tid, "maps").filter(|text| !text.is_empty()) else { return };
        // A program can take the right to execute away for a while, so data counts too.
        let (files, now) = (procfs::maps(&text).filter(|map| map.inode != 0), Time::now());
        let files: Vec<_> =
            files.filter(|map| mapped_files::has_deleted_name(map.path.as_ref())).collect();
        Rc::make_mut(&mut self.mappings).retain_mut(|mapping| {
            let overlaps = |map: &CodeMap<'_>| map.start < mapping.end && mapping.start < map.end;
            let is_gone = mapping.backing.is_deleted() && !files.iter().any(overlaps);
            mapping.gone_by = is_gone.then(|| mapping.gone_by.unwrap_or(now));
            mapping.gone_by.is_none_or(|gone_by| gone_by > time)
        });
    }

    /// Generated code is left out, since its frames change with time.
    pub fn module_ranges(&self) -> Vec<ModuleRange> {
        let range = |mapping @ &Mapping { start, end, offset, .. }: &Mapping| {
            let module = *mapping.module.get().filter(|_| !mapping.is_generated())?;
            Some(ModuleRange { start, end, offset, module })
        };
        self.mappings.iter().filter_map(range).collect()
    }

    /// Whether nothing was mapped or unmapped since `clone` was made of this.
    pub fn is_unchanged_since(&self, clone: &Self) -> bool {
        Rc::ptr_eq(&self.mappings, &clone.mappings)
    }

    pub(super) fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.start <= address)
    }
}

impl Loaded for AddressSpace {
    fn jitdumps(&self) -> &[Rc<Jitdump>] {
        &self.jitdumps
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files().map(|(_, file)| &*file.path)
    }

    fn jit_descriptors(&self, time: Time) -> impl Iterator<Item = u64> {
        // The program itself has the lowest addresses.
        let files = self.files().enumerate();
        let likely =
            files.filter(|(n, (_, file))| *n == 0 || gdb_interface::is_likely_library(&file.path));
        likely.filter_map(move |(_, (mapping, mapped))| {
            let offset = (*mapped.jit_descriptor.get_or_init(|| {
                let file = mapped.open(time)?;
                let version = FileVersion::of(&file)?;
                gdb_interface::descriptor_offset(
                    &Image::load(file, &mapped.path, version)?,
                    mapping.offset,
                )
            }))?;
            Some(mapping.address_of(offset))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_belongs_to_the_latest_mapping_over_it() {
        let (mut space, mut files) = (AddressSpace::default(), Files::default());
        let (mut expected, mut rng) = ([None; 100], fastrand::Rng::with_seed(3));
        for round in 0..500 {
            let start = rng.u64(..100);
            let (end, offset) = (rng.u64(start..=100.min(start + 20)), round * 1000);
            let map = CodeMap { start, end, offset, device: (0, 0), inode: 0, path: "".as_ref() };
            let (fork, inherited) = (space.clone(), expected);
            space.map(&map, &mut files, Tid(1), Time(0));
            (start..end).for_each(|at| expected[at as usize] = Some(offset + at - start));
            for (space, expected) in [(&space, expected), (&fork, inherited)] {
                let found = (0..100).map(|at| space.find(at).map(|m| m.file_offset(at)));
                assert!(found.eq(expected));
            }
        }
    }
}
