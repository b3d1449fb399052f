//! Finds how to unwind each frame of a file's code, and remembers it.

use gimli::UnwindContext;
use rustc_hash::FxHashMap;

use super::cache::Cache;
use super::lookup;
use super::rule::Step;
use crate::clock::Time;
use crate::event::FrameId;
use crate::symbols::address_space::Mapping;

/// Past this many, the known steps are forgotten and worked out again. That bounds memory.
const MAX_STEPS: usize = 200_000;

#[derive(Default)]
pub struct Steps {
    /// Whether to analyse the machine code where there is no table.
    reads_code: bool,
    tables: Cache,
    known: FxHashMap<FrameId, Step>,
    context: Box<UnwindContext<usize>>,
}

impl Steps {
    pub fn new(reads_code: bool) -> Self {
        Self { reads_code, ..Self::default() }
    }

    pub fn known(&self) -> &FxHashMap<FrameId, Step> {
        &self.known
    }

    /// With `is_return`, `address` is that of the last byte of a call.
    #[inline]
    pub fn get(
        &mut self,
        frame: FrameId,
        at @ (mapping, time): (&Mapping, Time),
        (address, is_return): (u64, bool),
    ) -> &Step {
        if self.known.len() > MAX_STEPS {
            self.known.clear();
        }
        self.known.entry(frame).or_insert_with(|| {
            let Some(tables) = self.tables.get(mapping, || lookup::load(mapping, time)) else {
                return Step::NoTable;
            };
            let offset = mapping.file_offset(address);
            match lookup::in_tables(tables, at, offset, &mut self.context) {
                Step::NoTable if self.reads_code => lookup::in_code(at, offset, is_return),
                step => step,
            }
        })
    }
}
