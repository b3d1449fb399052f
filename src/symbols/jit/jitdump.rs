//! Reads a `jit-PID.dump` file, in the format of perf's `jitdump-specification.txt`.
//!
//! A runtime maps the file as code, only so that profilers learn its path. Records have times, so
//! each takes effect when the samples reach its time.

use std::cell::{RefCell, RefMut};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::functions::{Function, Functions};
use crate::clock::{self, Time};
use crate::symbols::bytes::{u32_at, u64_at};
use crate::symbols::function_table::bounded_name;

const MAGIC: u32 = 0x4a69_5444;
/// The header's flag for times that come from the processor's own counter.
const ARCH_TIMESTAMPS: u64 = 1;
const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// A record's kind, size and time.
const PREFIX_LEN: usize = 16;
/// How much is read of a record with lines, and of any other. The code itself is never needed.
const MAX_LINES_LEN: usize = 4 << 20;
const MAX_RECORD_LEN: usize = 4 << 10;
/// What is read in one go, so that an endless file cannot hold up the recording.
const MAX_READ: usize = 16 << 20;
/// Each record counts for at least this many bytes of that.
const RECORD_COST: usize = 256;
/// V8 and LLVM add this to the address of each line, for the ELF header that `perf inject` puts
/// before the code. Others do not. The file does not say which, but its lines then start there.
const LINE_SHIFT: u32 = 64;

pub struct Jitdump(RefCell<Reader>);

struct Reader {
    file: File,
    /// Of the next record. It is 0 until the header has been read.
    position: u64,
    has_times: bool,
    /// Samples from this time on need more records.
    due: Time,
    /// The body of a record with lines, which comes before that of its code.
    lines: Vec<u8>,
    /// The least offset that any function's lines have started at.
    first_line: Option<u32>,
    functions: Functions,
}

impl Jitdump {
    /// Whether a mapped file has the name of one.
    pub fn matches_path(path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"jit-") && name.ends_with(b".dump")
    }

    pub fn new(file: File) -> Self {
        let (position, has_times, due, lines, first_line, functions) = Default::default();
        Self(RefCell::new(Reader { file, position, has_times, due, lines, first_line, functions }))
    }

    /// The functions as they were at `time`.
    pub(super) fn functions_at(&self, time: Time) -> RefMut<'_, Functions> {
        let mut reader = self.0.borrow_mut();
        if time >= reader.due {
            reader.due = Time::now();
            reader.read_until(time);
        }
        RefMut::map(reader, |reader| &mut reader.functions)
    }
}

impl Reader {
    fn read(&self, position: u64, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, position).ok().map(|()| bytes)
    }

    /// Ends early at a record that is not complete yet, or is damaged.
    fn read_until(&mut self, time: Time) -> Option<()> {
        if self.position == 0 {
            let header = self.read(0, 40).filter(|header| u32_at(header, 0) == Some(MAGIC))?;
            self.has_times = u64_at(&header, 32)? & ARCH_TIMESTAMPS == 0;
            self.position = u32_at(&header, 8).filter(|&len| len >= 40)?.into();
        }
        let (file_len, mut cost) = (self.file.metadata().ok()?.len(), 0);
        let monotonic = nix::time::clock_gettime(clock::Clock::Monotonic.id()).ok()?;
        let (monotonic, now) = (clock::nanoseconds(monotonic.into()), Time::now());
        while cost < MAX_READ {
            let prefix = self.read(self.position, PREFIX_LEN)?;
            let (kind, len) = (u32_at(&prefix, 0)?, u32_at(&prefix, 4)?);
            let end = Some(self.position + u64::from(len)).filter(|&end| end <= file_len)?;
            // A time in the future comes from another clock, and tells nothing.
            let age = monotonic.checked_sub(u64_at(&prefix, 8)?).filter(|_| self.has_times);
            let written = age.map(|age| Time(now.0.saturating_sub(age)));
            if let Some(written) = written.filter(|&written| written > time) {
                self.due = written;
                break;
            }
            let limit = if kind == DEBUG_INFO { MAX_LINES_LEN } else { MAX_RECORD_LEN };
            let body_len = (len as usize).checked_sub(PREFIX_LEN)?.min(limit);
            let body = self.read(self.position + PREFIX_LEN as u64, body_len)?;
            self.apply(kind, body, written);
            (self.position, cost) = (end, cost + body_len.max(RECORD_COST));
        }
        Some(())
    }

    fn apply(&mut self, kind: u32, body: Vec<u8>, time: Option<Time>) -> Option<()> {
        let (start, mut function) = match kind {
            DEBUG_INFO => {
                self.lines = body;
                return None;
            }
            // The pid and tid, two addresses, the length, an index, and then the name.
            CODE_LOAD => {
                let name = body.get(40..)?.split(|&byte| byte == 0).next()?;
                let mut function = Function::new(u64_at(&body, 24)?, bounded_name(name));
                let start = u64_at(&body, 16)?;
                self.add_lines(&mut function, start);
                (start, function)
            }
            // The pid and tid, an address, and then the old and the new address.
            CODE_MOVE => (u64_at(&body, 24)?, self.functions.remove(u64_at(&body, 16)?)?),
            _ => return None,
        };
        function.generated_at = time;
        self.functions.add(start, function);
        Some(())
    }

    fn add_lines(&mut self, function: &mut Function, start: u64) -> Option<()> {
        let body = std::mem::take(&mut self.lines);
        (function.file, function.lines) = parse_lines(&body, start, function.len)?;
        let first = function.lines.first()?.0;
        self.first_line = Some(self.first_line.map_or(first, |least| least.min(first)));
        if self.first_line == Some(LINE_SHIFT) {
            function.lines.iter_mut().for_each(|line| line.0 -= LINE_SHIFT);
        }
        Some(())
    }
}

/// The body has the code's address and a count. Each entry has an address, a line, a column and a
/// file. The first entry's file is the function's. Code from other files gets no line.
///
/// A damaged body gives nothing: its last good line would stand for all the code after it.
fn parse_lines(body: &[u8], start: u64, len: u64) -> Option<(String, Vec<(u32, u32)>)> {
    (u64_at(body, 0)? == start).then_some(())?;
    let (count, mut rest) = (u64_at(body, 8)?, body.get(16..)?);
    let (mut own_file, mut file, mut lines) = (None, &[][..], Vec::<(u32, u32)>::new());
    for _ in 0..count {
        let name = rest.get(16..)?.split(|&byte| byte == 0).next()?;
        // This name stands for that of the entry before.
        file = if name == b"\xff" { file } else { name };
        let offset: u32 = u64_at(rest, 0)?.checked_sub(start)?.try_into().ok()?;
        (u64::from(offset.saturating_sub(LINE_SHIFT)) <= len).then_some(())?;
        let line = if *own_file.get_or_insert(file) == file { u32_at(rest, 8)? } else { 0 };
        if lines.last().is_none_or(|last| last.0 <= offset && last.1 != line) {
            lines.push((offset, line));
        }
        rest = rest.get(17 + name.len()..)?;
    }
    Some((bounded_name(own_file?), lines))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    fn record(kind: u32, time: u64, words: &[u64], rest: &[u8]) -> Vec<u8> {
        let len = (PREFIX_LEN + 8 * words.len() + rest.len()) as u64;
        let words = [&[u64::from(kind) | len << 32, time], words].concat();
        words.into_iter().flat_map(u64::to_le_bytes).chain(rest.iter().copied()).collect()
    }

    /// `first` is at 0x100 with two lines. At `later`, it moves to 0x200 and `second` replaces it.
    fn sample(later: u64) -> Vec<u8> {
        let line =
            |words: [u64; 2], file: &[u8]| [&words.map(u64::to_le_bytes).concat(), file].concat();
        let lines = [line([0x100, 5], b"a.jl\0"), line([0x108, 6], b"\xff\0")].concat();
        [
            [u64::from(MAGIC) | 1 << 32, 40, 0, 0, 0].map(u64::to_le_bytes).concat(),
            record(DEBUG_INFO, 1, &[0x100, 2], &lines),
            record(CODE_LOAD, 1, &[0, 0x100, 0x100, 16, 0], b"first\0code"),
            record(99, 1, &[], b"unknown"),
            record(CODE_MOVE, later, &[0, 0x200, 0x100, 0x200, 16, 0], b""),
            record(CODE_LOAD, later, &[0, 0x100, 0x100, 16, 1], b"second\0code"),
        ]
        .concat()
    }

    fn open(bytes: &[u8]) -> Jitdump {
        let file = tempfile::tempfile().unwrap();
        file.write_all_at(bytes, 0).unwrap();
        Jitdump::new(file)
    }

    fn name(dump: &Jitdump, address: u64, time: Time) -> Option<String> {
        let mut functions = dump.functions_at(time);
        let (function, offset) = functions.find(address)?;
        Some(format!("{} {}:{}", function.name, function.file, function.line_at(offset)))
    }

    #[test]
    fn records_take_effect_at_their_times() {
        let before = Time::now().shifted(-500_000_000);
        let monotonic = nix::time::clock_gettime(clock::Clock::Monotonic.id()).unwrap();
        let dump = open(&sample(clock::nanoseconds(monotonic.into())));
        assert_eq!(name(&dump, 0x107, before).unwrap(), "first a.jl:5");
        assert_eq!(name(&dump, 0x200, before), None);
        let after = Time::now().shifted(500_000_000);
        assert_eq!(name(&dump, 0x107, after).unwrap(), "second :0");
        assert_eq!(name(&dump, 0x208, after).unwrap(), "first a.jl:6");
    }

    /// What stands at offset 8 of each function, whose lines 1 and 2 start at the given offsets.
    fn lines_at_8(functions: &[[u64; 2]]) -> Vec<String> {
        let mut bytes = sample(2)[..40].to_vec();
        let starts = (1..=functions.len() as u64).map(|index| index << 12);
        for (start, offsets) in starts.clone().zip(functions) {
            let entries = [start + offsets[0], 1, start + offsets[1], 2].map(u64::to_le_bytes);
            let lines: Vec<_> = entries.chunks(2).map(<[_]>::concat).collect();
            let lines = [&lines[0], &b"a\0"[..], &lines[1], b"a\0"].concat();
            bytes.extend(record(DEBUG_INFO, 1, &[start, 2], &lines));
            bytes.extend(record(CODE_LOAD, 1, &[0, start, start, 256, 0], b"f\0"));
        }
        let dump = open(&bytes);
        starts.map(|start| name(&dump, start + 8, Time::now()).unwrap()).collect()
    }

    #[test]
    fn lines_are_shifted_back_only_in_a_file_that_shifts_them() {
        assert_eq!(lines_at_8(&[[64, 72], [68, 80]]), ["f a:2", "f a:1"]);
        assert_eq!(lines_at_8(&[[0, 8], [64, 72]]), ["f a:2", "f a:0"]);
    }

    #[test]
    fn damaged_lines_are_not_used() {
        assert_eq!(lines_at_8(&[[0, 1 << 40], [0, 1000]]), ["f :0", "f :0"]);
    }

    #[test]
    fn a_record_counts_once_it_is_complete() {
        let bytes = sample(2);
        let dump = open(&bytes[..bytes.len() - 1]);
        assert_eq!(name(&dump, 0x100, Time::now()), None);
        dump.0.borrow().file.write_all_at(&bytes, 0).unwrap();
        assert_eq!(name(&dump, 0x100, Time::now()).unwrap(), "second :0");
    }

    #[test]
    fn damage_leaves_functions_that_do_not_overlap() {
        for bytes in mutations(&sample(2)) {
            assert!(open(&bytes).functions_at(Time::now()).bounds().is_sorted());
        }
    }
}
