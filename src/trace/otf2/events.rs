//! The events of one location. Times must not decrease.

use std::ptr::null_mut;

use anyhow::{Result, ensure};
use otf2_sys::*;

use super::callbacks::{check, handle};
use super::values::NONE;
use crate::clock::Time;
use crate::event::{Collective, IoMode, IoStep, Message, MpiRecord};

/// An attribute's id, its kind and its value.
pub type AttributeValue = (u32, AttributeKind, u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum AttributeKind {
    Number,
    /// The id of a calling context.
    Context,
    /// The id of a string.
    Text,
}

impl AttributeKind {
    pub(super) fn otf2_type(self) -> OTF2_Type {
        (match self {
            Self::Number => OTF2_TYPE_UINT64,
            Self::Context => OTF2_TYPE_CALLING_CONTEXT,
            Self::Text => OTF2_TYPE_STRING,
        }) as OTF2_Type
    }
}

pub struct EventWriter {
    writer: *mut OTF2_EvtWriter,
    attributes: *mut OTF2_AttributeList,
}

impl EventWriter {
    /// # Safety
    /// `writer` must stay open for as long as the result lives.
    pub(super) unsafe fn new(writer: *mut OTF2_EvtWriter) -> Result<Self> {
        // SAFETY: the call takes nothing.
        Ok(Self { writer, attributes: handle(unsafe { OTF2_AttributeList_New() })? })
    }

    #[inline]
    pub fn sample(&mut self, time: Time, context: u32, unwind: u32, generator: u32) -> Result<()> {
        // SAFETY: the writer is open.
        check(unsafe {
            OTF2_EvtWriter_CallingContextSample(
                self.writer,
                self.attributes,
                time.0,
                context,
                unwind,
                generator,
            )
        })
    }

    /// Gives attributes to the next sample, enter, metric or step of I/O.
    pub fn attach(&mut self, attributes: &[AttributeValue]) -> Result<()> {
        attributes.iter().try_for_each(|&(id, kind, number)| {
            let value = match kind {
                AttributeKind::Text => OTF2_AttributeValue { stringRef: number as u32 },
                AttributeKind::Context => OTF2_AttributeValue { callingContextRef: number as u32 },
                AttributeKind::Number => OTF2_AttributeValue { uint64: number },
            };
            // SAFETY: the list is open. Writing an event empties it.
            check(unsafe {
                OTF2_AttributeList_AddAttribute(self.attributes, id, kind.otf2_type(), value)
            })
        })
    }

    pub fn enter(&mut self, time: Time, context: u32, unwind: u32) -> Result<()> {
        // SAFETY: the writer and the list are open.
        check(unsafe {
            OTF2_EvtWriter_CallingContextEnter(
                self.writer,
                self.attributes,
                time.0,
                context,
                unwind,
            )
        })
    }

    pub fn leave(&mut self, time: Time, context: u32) -> Result<()> {
        // SAFETY: the writer is open.
        check(unsafe {
            OTF2_EvtWriter_CallingContextLeave(self.writer, null_mut(), time.0, context)
        })
    }

    /// A plain Enter, which names a region in place of a calling context.
    pub fn enter_region(&mut self, time: Time, region: u32) -> Result<()> {
        // SAFETY: the writer is open.
        check(unsafe { OTF2_EvtWriter_Enter(self.writer, null_mut(), time.0, region) })
    }

    pub fn leave_region(&mut self, time: Time, region: u32) -> Result<()> {
        // SAFETY: the writer is open.
        check(unsafe { OTF2_EvtWriter_Leave(self.writer, null_mut(), time.0, region) })
    }

    pub fn thread_begin(&mut self, time: Time, comm: u32, number: u64) -> Result<()> {
        // SAFETY: the writer is open.
        check(unsafe { OTF2_EvtWriter_ThreadBegin(self.writer, null_mut(), time.0, comm, number) })
    }

    pub fn thread_end(&mut self, time: Time, comm: u32) -> Result<()> {
        // SAFETY: the writer is open.
        check(unsafe {
            OTF2_EvtWriter_ThreadEnd(self.writer, null_mut(), time.0, comm, OTF2_UNDEFINED_UINT64)
        })
    }

    #[rustfmt::skip]
    pub fn io(&mut self, time: Time, handle: u32, number: u64, step: IoStep) -> Result<()> {
        let (w, list) = (self.writer, self.attributes);
        // SAFETY: the writer and the list are open.
        check(unsafe { match step {
            IoStep::Begin { mode, bytes, is_queued } => {
                let mode = match mode {
                    IoMode::Read => OTF2_IO_OPERATION_MODE_READ,
                    IoMode::Write => OTF2_IO_OPERATION_MODE_WRITE,
                    IoMode::Flush => OTF2_IO_OPERATION_MODE_FLUSH,
                };
                let flags = if is_queued { OTF2_IO_OPERATION_FLAG_NON_BLOCKING } else { 0 };
                let bytes = bytes.unwrap_or(OTF2_UNDEFINED_UINT64);
                OTF2_EvtWriter_IoOperationBegin(
                    w, list, time.0, handle, mode as u8, flags, bytes, number)
            }
            IoStep::Issued => OTF2_EvtWriter_IoOperationIssued(w, list, time.0, handle, number),
            IoStep::Complete { bytes } =>
                OTF2_EvtWriter_IoOperationComplete(w, list, time.0, handle, bytes, number),
        }})
    }

    pub fn collective_begin(&mut self, time: Time) -> Result<()> {
        // SAFETY: the writer is open.
        check(unsafe { OTF2_EvtWriter_MpiCollectiveBegin(self.writer, null_mut(), time.0) })
    }

    #[rustfmt::skip]
    pub fn mpi(&mut self, time: Time, record: MpiRecord) -> Result<()> {
        let (w, list, time) = (self.writer, self.attributes, time.0);
        // SAFETY: the writer and the list are open.
        check(unsafe { match record {
            MpiRecord::Send(Message { communicator: comm, peer, tag, bytes, request, .. }) =>
                match request {
                    None => OTF2_EvtWriter_MpiSend(w, list, time, peer, comm, tag, bytes),
                    Some(id) => OTF2_EvtWriter_MpiIsend(w, list, time, peer, comm, tag, bytes, id),
                },
            MpiRecord::Receive(Message { communicator: comm, peer, tag, bytes, request, .. }) =>
                match request {
                    None => OTF2_EvtWriter_MpiRecv(w, list, time, peer, comm, tag, bytes),
                    Some(id) => OTF2_EvtWriter_MpiIrecv(w, list, time, peer, comm, tag, bytes, id),
                },
            MpiRecord::ReceivePosted(id) => OTF2_EvtWriter_MpiIrecvRequest(w, list, time, id),
            MpiRecord::SendComplete(id) => OTF2_EvtWriter_MpiIsendComplete(w, list, time, id),
            MpiRecord::Cancelled(id) => OTF2_EvtWriter_MpiRequestCancelled(w, list, time, id),
            MpiRecord::Collective(Collective { operation, communicator, root, sent, received, .. }) =>
                OTF2_EvtWriter_MpiCollectiveEnd(
                    w, list, time, operation, communicator, root.unwrap_or(NONE), sent, received),
            MpiRecord::CollectivePosted(id) =>
                OTF2_EvtWriter_NonBlockingCollectiveRequest(w, list, time, id),
            MpiRecord::CollectiveComplete(it, id) => OTF2_EvtWriter_NonBlockingCollectiveComplete(
                w, list, time, it.operation, it.communicator, it.root.unwrap_or(NONE), it.sent,
                it.received, id),
            MpiRecord::Awaits { .. } =>
                OTF2_EvtWriter_MpiRequestTest(w, list, time, OTF2_UNDEFINED_UINT64),
        }})
    }

    /// `values` holds the bits of one value for each of `types`.
    pub fn metric(
        &mut self,
        time: Time,
        metric: u32,
        types: &[OTF2_Type],
        values: &[u64],
    ) -> Result<()> {
        ensure!(types.len() == values.len(), "a metric has the wrong number of values");
        let count = u8::try_from(values.len())?;
        // SAFETY: the writer is open, both slices hold `count` items, and a metric value is a
        // union of 64-bit numbers.
        check(unsafe {
            OTF2_EvtWriter_Metric(
                self.writer,
                self.attributes,
                time.0,
                metric,
                count,
                types.as_ptr(),
                values.as_ptr().cast(),
            )
        })
    }
}

impl Drop for EventWriter {
    fn drop(&mut self) {
        // SAFETY: the list is ours, and is not used again.
        unsafe { OTF2_AttributeList_Delete(self.attributes) };
    }
}
