//! Parses the records of a perf ring.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use perf_event_open_sys::bindings::*;

use super::fields::Fields;
use super::payload::Payload;
use crate::clock::Time;
use crate::event::{Cpu, Pid, Tid};
use crate::procfs::CodeMap;

const HEADER_LEN: usize = 8;

/// Which optional fields the records have.
#[derive(Clone, Copy, Default)]
pub struct Format {
    /// The event and the CPU, for rings that do not tell them.
    pub with_origin: bool,
    /// Whether reading an event tells how many records it lost, which needs Linux 6.0.
    pub counts_lost: bool,
}

#[derive(Debug, PartialEq)]
pub struct Record<'a> {
    pub time: Time,
    /// The thread that was running.
    pub pid: Pid,
    pub tid: Tid,
    pub cpu: Cpu,
    /// The id of the event, or of the one that it was inherited from. 0 without `with_origin`.
    pub event: u64,
    pub body: Body<'a>,
}

#[derive(Debug, PartialEq)]
pub enum Body<'a> {
    Sample {
        address: u64,
        in_kernel: bool,
        payload: Payload<'a>,
    },
    SwitchIn,
    SwitchOut {
        is_preempted: bool,
    },
    Fork {
        pid: Pid,
        tid: Tid,
    },
    Exit {
        tid: Tid,
    },
    Comm {
        tid: Tid,
        name: &'a [u8],
        is_exec: bool,
    },
    Map(CodeMap<'a>),
    /// Records were dropped between the ring's previous record, at `since`, and this one.
    Lost {
        count: u64,
        since: Time,
    },
    Throttle,
    Other,
}

/// Takes from `after` the end of the record whose `start` lies before a ring's wrap.
pub fn take_rest_of_record<'a>(start: &[u8], after: &mut &'a [u8]) -> &'a [u8] {
    // Records are aligned, so no header is divided.
    let Some(&[.., low, high]) = start.first_chunk::<HEADER_LEN>() else { return &[] };
    let missing = usize::from(u16::from_ne_bytes([low, high])).saturating_sub(start.len());
    after.split_off(..missing.min(after.len())).unwrap_or_default()
}

impl Format {
    /// What all events of a ring have in common. They start disabled.
    pub fn attr(self) -> perf_event_attr {
        let origin = if self.with_origin { PERF_SAMPLE_ID | PERF_SAMPLE_CPU } else { 0 };
        let mut attr = perf_event_attr::default();
        (attr.type_, attr.config) = (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY.into());
        attr.sample_type = (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | origin).into();
        attr.read_format = if self.counts_lost { PERF_FORMAT_LOST.into() } else { 0 };
        attr.set_sample_id_all(1);
        attr.set_disabled(1);
        attr
    }

    /// The length and the time of the first record in `bytes`.
    #[inline]
    pub fn peek(self, bytes: &[u8]) -> Option<(usize, Time)> {
        let mut header = Fields(bytes);
        let kind = header.u32()?;
        let len = usize::from(u16::from_ne_bytes(header.skip(2)?.take()?));
        let time = Fields(bytes.get(..len)?).skip(self.identity_offset(kind, len)? + 8)?.u64()?;
        Some((len, Time(time)))
    }

    /// Moves the whole records at the start of `from`. Stack copies lose their unused room, but for
    /// a word that shows that they were not full. They are cut to `most` bytes.
    pub fn compact_all(self, from: &mut &[u8], to: &mut Vec<u8>, most: usize) {
        while let Some(record) = self.peek(from).and_then(|(len, _)| from.split_off(..len)) {
            let lens = match self.parse(record, Cpu(0), Time(0)).map(|record| record.body) {
                Some(Body::Sample { payload, .. }) => payload.copy_lens(),
                _ => None,
            };
            let Some((room, used)) = lens else {
                to.extend_from_slice(record);
                continue;
            };
            let (kept, copy) = ((used / 8 * 8 + 8).min(room).min(most), record.len() - 8 - room);
            to.extend_from_slice(&record[..HEADER_LEN - 2]);
            to.extend(((record.len() - room + kept) as u16).to_ne_bytes());
            to.extend_from_slice(&record[HEADER_LEN..copy - 8]);
            to.extend((kept as u64).to_ne_bytes());
            to.extend_from_slice(&record[copy..copy + kept]);
            to.extend((used.min(kept) as u64).to_ne_bytes());
        }
    }

    /// Where the thread and the time are: early in a sample, and last in any other record.
    #[inline]
    fn identity_offset(self, kind: u32, len: usize) -> Option<usize> {
        let offset = match kind {
            PERF_RECORD_SAMPLE => HEADER_LEN + 8,
            _ => len.checked_sub(if self.with_origin { 32 } else { 16 })?,
        };
        (offset >= HEADER_LEN).then_some(offset)
    }

    /// Parses one whole record of a ring whose previous record was on `cpu`, at `previous`.
    #[inline]
    pub fn parse(self, bytes: &[u8], mut cpu: Cpu, previous: Time) -> Option<Record<'_>> {
        let mut header = Fields(bytes);
        let (kind, misc) = (header.u32()?, u32::from(u16::from_ne_bytes(header.take()?)));
        let (front, back) = bytes.split_at_checked(self.identity_offset(kind, bytes.len())?)?;
        let (mut fields, mut identity) = (Fields(&front[HEADER_LEN..]), Fields(back));
        let (pid, tid, time) = (Pid(identity.u32()?), Tid(identity.u32()?), Time(identity.u64()?));
        let mut event = 0;
        if self.with_origin {
            // Tables are indexed by it, and no machine has that many.
            (event, cpu) = (identity.u64()?, Cpu(identity.u32().filter(|&cpu| cpu < 1 << 16)?));
            identity.skip(4)?;
        }
        let body = match kind {
            PERF_RECORD_SAMPLE => {
                let in_kernel = misc & PERF_RECORD_MISC_CPUMODE_MASK == PERF_RECORD_MISC_KERNEL;
                Body::Sample { address: fields.u64()?, in_kernel, payload: Payload(identity.0) }
            }
            PERF_RECORD_SWITCH | PERF_RECORD_SWITCH_CPU_WIDE => {
                match misc & PERF_RECORD_MISC_SWITCH_OUT {
                    0 => Body::SwitchIn,
                    _ => Body::SwitchOut {
                        is_preempted: misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0,
                    },
                }
            }
            PERF_RECORD_FORK => {
                Body::Fork { pid: Pid(fields.u32()?), tid: Tid(fields.skip(4)?.u32()?) }
            }
            PERF_RECORD_EXIT => Body::Exit { tid: Tid(fields.skip(8)?.u32()?) },
            PERF_RECORD_COMM => Body::Comm {
                tid: Tid(fields.skip(4)?.u32()?),
                name: fields.string(),
                is_exec: misc & PERF_RECORD_MISC_COMM_EXEC != 0,
            },
            PERF_RECORD_MMAP2 => {
                let start = fields.skip(8)?.u64()?;
                Body::Map(CodeMap {
                    start,
                    end: start.checked_add(fields.u64()?)?,
                    offset: fields.u64()?,
                    device: (fields.u32()?, fields.u32()?),
                    inode: fields.u64()?,
                    path: OsStr::from_bytes(fields.skip(16)?.string()),
                })
            }
            PERF_RECORD_LOST => Body::Lost { count: fields.skip(8)?.u64()?, since: previous },
            // The hardware dropped them, and not the ring.
            PERF_RECORD_LOST_SAMPLES => Body::Lost { count: fields.u64()?, since: time },
            PERF_RECORD_THROTTLE => Body::Throttle,
            _ => Body::Other,
        };
        Some(Record { time, pid, tid, cpu, event, body })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::testing::mutations;

    pub fn record(kind: u32, misc: u32, words: &[u64]) -> Vec<u8> {
        let len = (words.len() as u64 + 1) * 8;
        let header = u64::from(kind) | u64::from(misc) << 32 | len << 48;
        [header].iter().chain(words).flat_map(|word| word.to_ne_bytes()).collect()
    }

    const FULL: Format = Format { with_origin: true, counts_lost: false };

    fn sample() -> Vec<u8> {
        let words = [0x1234, 7 | 8 << 32, 999, 55, 3, 2, 0x1234, 0x5678];
        record(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, &words)
    }

    fn map() -> Vec<u8> {
        let path = u64::from_ne_bytes(*b"/bin/x\0\0");
        let words =
            [7, 0x1000, 0x2000, 0x30, 254 | 1 << 32, 77, 0, 5, path, 7 | 8 << 32, 999, 55, 3];
        record(PERF_RECORD_MMAP2, 0, &words)
    }

    #[test]
    fn fields_are_where_the_kernel_puts_them() {
        let chain = [2u64, 0x1234, 0x5678].map(u64::to_ne_bytes);
        let path = "/bin/x".as_ref();
        let code =
            CodeMap { start: 0x1000, end: 0x3000, offset: 0x30, device: (254, 1), inode: 77, path };
        let stack = Body::Sample {
            address: 0x1234,
            in_kernel: false,
            payload: Payload(chain.as_flattened()),
        };
        for (bytes, body) in [(sample(), stack), (map(), Body::Map(code))] {
            let expected =
                Record { time: Time(999), pid: Pid(7), tid: Tid(8), cpu: Cpu(3), event: 55, body };
            assert_eq!(FULL.peek(&bytes), Some((bytes.len(), Time(999))));
            assert_eq!(FULL.parse(&bytes, Cpu(0), Time(0)), Some(expected));
        }
    }

    #[test]
    fn a_damaged_record_is_refused_or_agrees_with_its_peek() {
        for bytes in mutations(&sample()).chain(mutations(&map())) {
            let Some((len, time)) = FULL.peek(&bytes) else { continue };
            assert!(len >= HEADER_LEN);
            assert!(
                FULL.parse(&bytes[..len], Cpu(0), Time(0)).is_none_or(|record| record.time == time)
            );
        }
    }
}
