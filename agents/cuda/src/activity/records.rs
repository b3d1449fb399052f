//! Converts CUPTI's activity records to messages for the recorder.
//!
//! Each release of CUDA adds fields to the end of a record. Only those of CUDA 12.0 are read.

use std::collections::hash_map::Entry;
use std::ffi::{CStr, c_char};

use agent_channel::Batch;
use agent_runtime::isolation::lock;
use cuda_protocol::{Direction, Launch, Message, NameKind, Origin, Work};
use cupti_sys::cupti::*;
use rustc_hash::FxHashMap;

use super::Activity;
use crate::cost;

/// Graphs with higher ids share one name.
const MAX_NAMED_GRAPH: u32 = 1 << 14;

type ManagedRecord = CUpti_ActivityUnifiedMemoryCounter2;

/// The fields that all kinds of work have. `None` where the timestamps are missing or backward.
macro_rules! work {
    ($record:expr, $activity:expr) => {{
        let (start, end) = ((*$record).start, (*$record).end);
        let nanoseconds = end.checked_sub(start).filter(|_| start != 0);
        nanoseconds.map(|nanoseconds| Work {
            device: (*$record).deviceId,
            stream: (*$record).streamId,
            start,
            nanoseconds: Some(nanoseconds),
            origin: origin($activity, (*$record).correlationId),
        })
    }};
}

fn origin(activity: &Activity, id: u32) -> Origin {
    let correlation = if activity.connection.settings.with_calls { id } else { 0 };
    Origin { correlation, ..activity.origins.find(id) }
}

/// The records of one buffer.
///
/// They are sent together. The program's threads take the same lock to send their calls and ranges,
/// and would have to sleep if this thread took it for each record.
pub struct RecordBatch<'a> {
    activity: &'a Activity,
    /// Name numbers by address. An address keeps its name for as long as the agent has the buffer.
    names: FxHashMap<*const c_char, u32>,
    batch: Batch,
    lost: u64,
    /// The time of the latest page fault, and the numbers of those on GPUs and on CPUs.
    faults: (u64, u64, u64),
}

impl<'a> RecordBatch<'a> {
    pub fn new(activity: &'a Activity) -> Self {
        let (names, batch, lost, faults) = Default::default();
        Self { activity, names, batch, lost, faults }
    }

    /// # Safety
    /// `record` points to a whole record of a known CUPTI version.
    pub unsafe fn add(&mut self, record: *const CUpti_Activity) {
        // SAFETY: the caller's promise.
        self.lost += u64::from(unsafe { self.try_add(record) }.is_none());
    }

    /// Sends the batch, and counts as lost the `dropped` records that never got into the buffer.
    pub fn send(mut self, dropped: u64) {
        let (cost, records) = (&self.activity.connection.cost, self.batch.count());
        cost.add(records * (cost::RECORD - cost::FIXED_PART_OF_RECORD));
        cost.add_fixed(records * cost::FIXED_PART_OF_RECORD);
        if let (time @ 1.., on_gpus, on_cpus) = self.faults {
            self.batch.add(&Message::PageFaults { time, on_gpus, on_cpus });
        }
        let mut sender = self.activity.connection.outbox.sender();
        sender.send_all(&self.batch);
        sender.lose(self.lost + dropped);
    }

    fn name(&mut self, name: &CStr) -> Option<u32> {
        Some(match self.names.entry(name.as_ptr()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let outbox = &self.activity.connection.outbox;
                *new.insert(outbox.sender().name(NameKind::Kernel, name.to_bytes())?)
            }
        })
    }

    unsafe fn try_add(&mut self, record: *const CUpti_Activity) -> Option<()> {
        let activity = self.activity;
        // SAFETY: the kind says which record it is, and a kernel's name is null or a C string.
        let message = unsafe {
            match (*record).kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    let kernel = record.cast::<CUpti_ActivityKernel9>();
                    let name = if (*kernel).name.is_null() {
                        c"<unnamed kernel>"
                    } else {
                        CStr::from_ptr((*kernel).name)
                    };
                    if name == c"vesper_locate" {
                        // The agent ran it, to find the TPCs.
                        return Some(());
                    }
                    let launch = Launch {
                        name: self.name(name)?,
                        grid: [(*kernel).gridX, (*kernel).gridY, (*kernel).gridZ]
                            .map(i32::cast_unsigned),
                        block: [(*kernel).blockX, (*kernel).blockY, (*kernel).blockZ]
                            .map(i32::cast_unsigned),
                        cluster: [(*kernel).clusterX, (*kernel).clusterY, (*kernel).clusterZ],
                        registers: (*kernel).registersPerThread.into(),
                        static_shared_memory: (*kernel).staticSharedMemory as u32,
                        dynamic_shared_memory: (*kernel).dynamicSharedMemory as u32,
                    };
                    let work = work!(kernel, activity)?;
                    let stream = ((*kernel).contextId, work.stream);
                    let is_possible = (*kernel).graphId != 0
                        || lock(&activity.order).admits(stream, work.start..(*kernel).end);
                    is_possible.then_some(Message::Kernel(work, launch))?
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    let copy = record.cast::<CUpti_ActivityMemcpy5>();
                    let is_pageable = [(*copy).srcKind, (*copy).dstKind]
                        .contains(&(CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE as u8));
                    let message = if is_pageable { Message::PageableCopy } else { Message::Copy };
                    message(
                        work!(copy, activity)?,
                        direction((*copy).copyKind.into()),
                        (*copy).bytes,
                    )
                }
                CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    let copy = record.cast::<CUpti_ActivityMemcpyPtoP4>();
                    Message::Copy(work!(copy, activity)?, Direction::PeerToPeer, (*copy).bytes)
                }
                CUPTI_ACTIVITY_KIND_MEMSET => {
                    let memset = record.cast::<CUpti_ActivityMemset4>();
                    Message::Memset(work!(memset, activity)?, (*memset).bytes)
                }
                CUPTI_ACTIVITY_KIND_GRAPH_TRACE => {
                    let graph = record.cast::<CUpti_ActivityGraphTrace>();
                    let name = match (*graph).graphId {
                        id @ ..=MAX_NAMED_GRAPH => format!("graph {id}"),
                        _ => "other graphs".into(),
                    };
                    let mut sender = activity.connection.outbox.sender();
                    let name = sender.name(NameKind::Graph, name.as_bytes())?;
                    Message::Graph(work!(graph, activity)?, name)
                }
                CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => {
                    return self.add_managed(record.cast::<ManagedRecord>().read());
                }
                _ => return Some(()),
            }
        };
        self.batch.add(&message);
        Some(())
    }

    fn add_managed(&mut self, record: ManagedRecord) -> Option<()> {
        let ManagedRecord { counterKind: kind, value, start, end, .. } = record;
        let (time, on_gpus, on_cpus) = self.faults;
        let (direction, device) = match kind {
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD => {
                (Direction::HostToDevice, record.dstId)
            }
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH => {
                (Direction::DeviceToHost, record.srcId)
            }
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD => {
                (Direction::PeerToPeer, record.dstId)
            }
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT => {
                self.faults = (time.max(start), on_gpus + value, on_cpus);
                return Some(());
            }
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT => {
                self.faults = (time.max(start), on_gpus, on_cpus + 1);
                return Some(());
            }
            _ => return Some(()),
        };
        let nanoseconds = Some(end.checked_sub(start).filter(|_| start != 0)?);
        let work = Work { device, stream: 0, start, nanoseconds, origin: Origin::default() };
        self.batch.add(&Message::Migration(work, direction, value));
        Some(())
    }
}

fn direction(kind: CUpti_ActivityMemcpyKind) -> Direction {
    match kind {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => {
            Direction::HostToDevice
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => {
            Direction::DeviceToHost
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_ATOA..=CUPTI_ACTIVITY_MEMCPY_KIND_DTOD => {
            Direction::DeviceToDevice
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOH => Direction::HostToHost,
        CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => Direction::PeerToPeer,
        _ => Direction::Unknown,
    }
}
