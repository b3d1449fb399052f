//! libotf2's callbacks for events.

use std::cell::Cell;
use std::ffi::c_void;

use anyhow::{Result, ensure};
use otf2_sys::*;

use super::{Reader, check, handle, integer, slice};
use crate::event::{Collective, IoMode, Message, MpiRecord};
use crate::trace::otf2::NONE;
use crate::trace::read::events::{Attributes, Record};
use crate::trace::read::ids::Ids;

struct State<'a, F> {
    take: &'a mut F,
    position: &'a Cell<u64>,
    ids: &'a Ids,
    attributes: Vec<(u32, u64)>,
    values: Vec<f64>,
    /// The failure of `take`, if it ended the reading.
    outcome: Result<()>,
}

/// Defines a callback that gives `take` the record that its body makes.
macro_rules! callback {
    ($name:ident($state:ident, $list:tt $(, $argument:tt: $kind:ty)*) $record:block) => {
        unsafe extern "C" fn $name<F: FnMut(u64, Record<'_>) -> Result<()>>(
            _: u64,
            ticks: u64,
            position: u64,
            state: *mut c_void,
            $list: *mut OTF2_AttributeList,
            $($argument: $kind),*
        ) -> OTF2_CallbackCode {
            // SAFETY: `events` registered this state with this `F`, and does not use it meanwhile.
            let $state = unsafe { &mut *state.cast::<State<'_, F>>() };
            $state.position.set(position);
            let record = $record;
            let Err(error) = ($state.take)(ticks, record) else { return OTF2_CALLBACK_SUCCESS };
            $state.outcome = Err(error);
            OTF2_CALLBACK_INTERRUPT
        }
    };
}

callback!(sample(state, list, context: u32, _: u32, generator: u32) {
    let (context, generator) = (state.ids.contexts.get(context), state.ids.generators.get(generator));
    // SAFETY: the list is this event's.
    let attributes = unsafe { copy(list, state.ids, &mut state.attributes) };
    Record::Sample { context, generator, attributes }
});
callback!(enter_context(state, list, context: u32, _: u32) {
    // SAFETY: the list is this event's.
    let attributes = unsafe { copy(list, state.ids, &mut state.attributes) };
    Record::EnterContext(state.ids.contexts.get(context), attributes)
});
callback!(enter_region(state, list, region: u32) {
    // SAFETY: the list is this event's.
    let attributes = unsafe { copy(list, state.ids, &mut state.attributes) };
    Record::EnterRegion(state.ids.regions.get(region), attributes)
});
callback!(leave_context(state, _, _: u32) { Record::Leave(None) });
callback!(leave_region(state, _, region: u32) { Record::Leave(Some(state.ids.regions.get(region))) });
callback!(measurement(state, _, mode: u8) {
    Record::Measurement { is_off: OTF2_MEASUREMENT_OFF == u32::from(mode) }
});
callback!(io_begin(state, _, handle: u32, mode: u8, _: u32, _: u64, number: u64) {
    let mode = match mode.into() {
        OTF2_IO_OPERATION_MODE_READ => IoMode::Read,
        OTF2_IO_OPERATION_MODE_WRITE => IoMode::Write,
        _ => IoMode::Flush,
    };
    Record::IoBegin { operation: (state.ids.handles.get(handle), number), mode }
});
callback!(io(state, list, handle: u32, bytes: u64, number: u64) {
    // SAFETY: the list is this event's.
    let attributes = unsafe { copy(list, state.ids, &mut state.attributes) };
    let bytes = if bytes == OTF2_UNDEFINED_UINT64 { 0 } else { bytes };
    Record::Io { operation: (state.ids.handles.get(handle), number), bytes, attributes }
});
callback!(metric(state, list, set: u32, count: u8, types: *const u8, values: *const OTF2_MetricValue) {
    // SAFETY: both arrays hold `count` items, and a value is a union of 64-bit numbers.
    let (types, values) =
        unsafe { (slice(types, count.into()), slice(values.cast::<u64>(), count.into())) };
    state.values.clear();
    state.values.extend(types.iter().zip(values).map(|(&kind, &bits)| match kind.into() {
        OTF2_TYPE_DOUBLE => f64::from_bits(bits),
        OTF2_TYPE_INT64 => bits as i64 as f64,
        _ => bits as f64,
    }));
    // SAFETY: the list is this event's.
    let attributes = unsafe { copy(list, state.ids, &mut state.attributes) };
    Record::Metric { set: state.ids.metric_sets.get(set), values: &state.values, attributes }
});

/// Defines a callback for a record of MPI's.
macro_rules! mpi_callback {
    ($name:ident($state:ident $(, $argument:tt: $kind:ty)*) $record:expr) => {
        callback!($name($state, list $(, $argument: $kind)*) {
            let record = $record;
            // SAFETY: the list is this event's.
            Record::Mpi(record, unsafe { copy(list, $state.ids, &mut $state.attributes) })
        });
    };
}

fn message(ids: &Ids, [peer, id, tag]: [u32; 3], bytes: u64, request: Option<u64>) -> Message {
    Message { communicator: ids.communicators.get(id), peer, tag, bytes, request, skipped: 0 }
}

fn collective(ids: &Ids, operation: u8, [id, root]: [u32; 2], bytes: [u64; 2]) -> Collective {
    let (communicator, root) = (ids.communicators.get(id), (root != NONE).then_some(root));
    Collective { operation, communicator, root, sent: bytes[0], received: bytes[1], skipped: 0 }
}

mpi_callback!(send(s, peer: u32, comm: u32, tag: u32, bytes: u64)
    MpiRecord::Send(message(s.ids, [peer, comm, tag], bytes, None)));
mpi_callback!(isend(s, peer: u32, comm: u32, tag: u32, bytes: u64, request: u64)
    MpiRecord::Send(message(s.ids, [peer, comm, tag], bytes, Some(request))));
mpi_callback!(recv(s, peer: u32, comm: u32, tag: u32, bytes: u64)
    MpiRecord::Receive(message(s.ids, [peer, comm, tag], bytes, None)));
mpi_callback!(irecv(s, peer: u32, comm: u32, tag: u32, bytes: u64, request: u64)
    MpiRecord::Receive(message(s.ids, [peer, comm, tag], bytes, Some(request))));
mpi_callback!(isend_complete(s, request: u64) MpiRecord::SendComplete(request));
mpi_callback!(irecv_request(s, request: u64) MpiRecord::ReceivePosted(request));
mpi_callback!(cancelled(s, request: u64) MpiRecord::Cancelled(request));
mpi_callback!(collective_end(s, operation: u8, comm: u32, root: u32, sent: u64, received: u64)
    MpiRecord::Collective(collective(s.ids, operation, [comm, root], [sent, received])));
mpi_callback!(collective_request(s, request: u64) MpiRecord::CollectivePosted(request));
mpi_callback!(collective_complete(s, op: u8, comm: u32, root: u32, sent: u64, got: u64, request: u64)
    MpiRecord::CollectiveComplete(collective(s.ids, op, [comm, root], [sent, got]), request));
callback!(request_test(state, list, _: u64) {
    // SAFETY: the list is this event's.
    Record::RequestTest(unsafe { copy(list, state.ids, &mut state.attributes) })
});

/// # Safety
/// `list` must be a live attribute list.
#[inline]
unsafe fn copy<'a>(
    list: *mut OTF2_AttributeList,
    ids: &Ids,
    pairs: &'a mut Vec<(u32, u64)>,
) -> Attributes<'a> {
    pairs.clear();
    // SAFETY: as the caller promised, and each index is within the list.
    unsafe {
        for index in 0..OTF2_AttributeList_GetNumberOfElements(list) {
            let (mut id, mut kind, mut value) = (0, 0, OTF2_AttributeValue::default());
            OTF2_AttributeList_GetAttributeByIndex(list, index, &mut id, &mut kind, &mut value);
            let value = match (kind.into(), integer(kind, value)) {
                (OTF2_TYPE_CALLING_CONTEXT, context) => ids.contexts.get(context as u32).into(),
                (_, number) => number,
            };
            pairs.extend(Some((ids.attributes.get(id), value)).filter(|pair| pair.0 != NONE));
        }
    }
    Attributes(pairs)
}

impl Reader {
    /// Reads the `count` events of a location. The outer error is the trace's, the inner `take`'s.
    /// It starts at the event whose number is in `position`, and keeps that up to date.
    pub(in crate::trace::read) fn events<F: FnMut(u64, Record<'_>) -> Result<()>>(
        &self,
        location: u64,
        count: u64,
        position: &Cell<u64>,
        ids: &Ids,
        take: &mut F,
    ) -> Result<Result<()>> {
        let first = position.get();
        ensure!((1..=count).contains(&first), "there is no event {first}");
        let mut state =
            State { take, position, ids, attributes: vec![], values: vec![], outcome: Ok(()) };
        let mut read = 0;
        // SAFETY: the reader is open, and copies the callbacks. They are called only until the
        // event reader is closed here, and so while `state` lives.
        let code = unsafe {
            let events = handle(OTF2_Reader_GetEvtReader(self.0, location), "their file")?;
            let all = handle(OTF2_EvtReaderCallbacks_New(), "them without memory")?;
            OTF2_EvtReaderCallbacks_SetCallingContextSampleCallback(all, Some(sample::<F>));
            OTF2_EvtReaderCallbacks_SetCallingContextEnterCallback(all, Some(enter_context::<F>));
            OTF2_EvtReaderCallbacks_SetCallingContextLeaveCallback(all, Some(leave_context::<F>));
            OTF2_EvtReaderCallbacks_SetEnterCallback(all, Some(enter_region::<F>));
            OTF2_EvtReaderCallbacks_SetLeaveCallback(all, Some(leave_region::<F>));
            OTF2_EvtReaderCallbacks_SetMeasurementOnOffCallback(all, Some(measurement::<F>));
            OTF2_EvtReaderCallbacks_SetMetricCallback(all, Some(metric::<F>));
            OTF2_EvtReaderCallbacks_SetIoOperationBeginCallback(all, Some(io_begin::<F>));
            OTF2_EvtReaderCallbacks_SetIoOperationCompleteCallback(all, Some(io::<F>));
            OTF2_EvtReaderCallbacks_SetMpiSendCallback(all, Some(send::<F>));
            OTF2_EvtReaderCallbacks_SetMpiIsendCallback(all, Some(isend::<F>));
            OTF2_EvtReaderCallbacks_SetMpiRecvCallback(all, Some(recv::<F>));
            OTF2_EvtReaderCallbacks_SetMpiIrecvCallback(all, Some(irecv::<F>));
            OTF2_EvtReaderCallbacks_SetMpiIsendCompleteCallback(all, Some(isend_complete::<F>));
            OTF2_EvtReaderCallbacks_SetMpiIrecvRequestCallback(all, Some(irecv_request::<F>));
            OTF2_EvtReaderCallbacks_SetMpiRequestCancelledCallback(all, Some(cancelled::<F>));
            OTF2_EvtReaderCallbacks_SetMpiRequestTestCallback(all, Some(request_test::<F>));
            OTF2_EvtReaderCallbacks_SetMpiCollectiveEndCallback(all, Some(collective_end::<F>));
            OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveRequestCallback(
                all,
                Some(collective_request::<F>),
            );
            OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveCompleteCallback(
                all,
                Some(collective_complete::<F>),
            );
            OTF2_Reader_RegisterEvtCallbacks(self.0, events, all, (&raw mut state).cast());
            OTF2_EvtReaderCallbacks_Delete(all);
            if first > 1 {
                check(OTF2_EvtReader_Seek(events, first))?;
            }
            let code = OTF2_Reader_ReadLocalEvents(self.0, events, count + 1, &mut read);
            check(OTF2_Reader_CloseEvtReader(self.0, events))?;
            code
        };
        if state.outcome.is_ok() {
            check(code)?;
            read += first - 1;
            ensure!(read == count, "there should be {count}, but {read} were found");
        }
        Ok(state.outcome)
    }
}
