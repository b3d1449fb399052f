//! The entry points of NVTX's extension for structured payloads.

use std::ffi::{CStr, c_char, c_int};
use std::slice;

use agent_runtime::isolation::{catch_panics, without_callbacks};
use cuda_protocol::{Details, RangeDetails};

use super::payloads::{Field, Number};
use super::{Domain, Event, end, mark, pop, push, start};
use crate::connection::Connection;

const PAYLOAD_MODULE: u16 = 2;
/// The releases of the extension that have the layouts below.
const KNOWN_VERSIONS: [u16; 2] = [0x0103, 0x0104];
/// The bits of a schema's `field_mask`.
const HAS_ENTRIES: u64 = 1 << 4;
const HAS_COUNT: u64 = 1 << 5;
const HAS_PACKING: u64 = 1 << 7;
const HAS_ID: u64 = 1 << 8;
const STATIC_SCHEMA: u64 = 1;
const MAX_FIELDS: usize = 64;
const MAX_PAYLOADS: usize = 8;
const MAX_FIELD_NAME_LEN: usize = 64;

/// `nvtxExtModuleInfo_t`.
#[repr(C)]
pub struct Module {
    version_and_size: [u16; 2],
    id: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut *const (),
}

/// `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
struct Schema {
    field_mask: u64,
    name: *const c_char,
    kind: u64,
    flags: u64,
    entries: *const Entry,
    count: usize,
    size: usize,
    packing: usize,
    id: u64,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    flags: u64,
    kind: u64,
    name: *const c_char,
    description_and_detail: [u64; 2],
    offset: u64,
    semantics_and_reserved: [usize; 2],
}

/// `nvtxPayloadData_t`.
#[repr(C)]
pub struct Payload {
    schema: u64,
    len: usize,
    bytes: *const u8,
}

/// # Safety
/// `payloads` is null, or points to `count` payloads.
pub unsafe fn decode(
    domain: Domain,
    payloads: *const Payload,
    count: usize,
    to: &mut RangeDetails,
) {
    let Some(connection) = Connection::get().filter(|_| !payloads.is_null()) else { return };
    // SAFETY: the caller's promise. A payload has the bytes that it says, and that its schema says.
    unsafe {
        let payloads = slice::from_raw_parts(payloads, count.min(MAX_PAYLOADS));
        for payload in payloads.iter().filter(|payload| !payload.bytes.is_null()) {
            let bytes =
                |needed: usize| slice::from_raw_parts(payload.bytes, needed.min(payload.len));
            connection.nvtx.schemas.decode((domain, payload.schema), bytes, to);
        }
    }
}

/// # Safety
/// As for [`decode`].
unsafe fn details(domain: Domain, payloads: *const Payload, count: usize) -> Details {
    let mut details = RangeDetails::default();
    // SAFETY: the caller's promise.
    unsafe { decode(domain, payloads, count, &mut details) };
    (!details.text.is_empty()).then(|| details.into())
}

/// # Safety
/// The schema is as NVTX documents it.
unsafe fn fields(schema: &Schema) -> Vec<Field> {
    let has = |bit| schema.field_mask & bit != 0;
    if !has(HAS_ENTRIES) || schema.kind != STATIC_SCHEMA || schema.entries.is_null() {
        return Vec::new();
    }
    let count = if has(HAS_COUNT) && schema.count > 0 { schema.count } else { usize::MAX };
    let packing = if has(HAS_PACKING) && schema.packing > 0 { schema.packing } else { usize::MAX };
    // The end of the previous entry, if its size is known.
    let (mut fields, mut end) = (Vec::new(), Some(0usize));
    // SAFETY: the caller's promise. Without a count, an entry of type 0 ends the list.
    let entries = (0..count.min(MAX_FIELDS)).map(|index| unsafe { &*schema.entries.add(index) });
    for entry in entries.take_while(|entry| entry.kind != 0) {
        let number = Number::of_entry(entry.kind).filter(|_| entry.flags == 0);
        let offset = number.and_then(|number| match entry.offset {
            0 => end?.checked_next_multiple_of(number.len().min(packing)),
            offset => Some(offset as usize),
        });
        end = offset.zip(number).and_then(|(offset, number)| offset.checked_add(number.len()));
        // SAFETY: a name is null or a C string.
        let name = if entry.name.is_null() { c"" } else { unsafe { CStr::from_ptr(entry.name) } };
        let name = name.to_string_lossy().chars().take(MAX_FIELD_NAME_LEN).collect();
        fields.extend(offset.zip(number).map(|(offset, number)| Field { name, offset, number }));
    }
    fields
}

unsafe extern "C" fn register(domain: Domain, schema: Option<&Schema>) -> u64 {
    let register = || {
        let (schemas, schema) = (&Connection::get()?.nvtx.schemas, schema?);
        let id = Some(schema.id).filter(|&id| schema.field_mask & HAS_ID != 0 && id != 0);
        // SAFETY: the program passes a schema.
        schemas.register(domain, id, unsafe { fields(schema) })
    };
    catch_panics(register).flatten().unwrap_or(0)
}

/// Defines a function that takes a domain and payloads.
macro_rules! with_payloads {
    ($($name:ident($($id:ident)?) -> $result:ty = $action:expr;)*) => {$(
        unsafe extern "C" fn $name(
            domain: Domain, $($id: u64,)? payloads: *const Payload, count: usize,
        ) -> $result {
            // SAFETY: the program passes so many payloads.
            let details = || unsafe { details(domain, payloads, count) };
            without_callbacks(|| $action(domain, $($id,)? details())).unwrap_or_default()
        }
    )*};
}

fn unnamed(details: Details) -> Event<'static> {
    Event { name: super::interface::UNNAMED.into(), details }
}

with_payloads! {
    mark_with() -> () = |domain, details| mark(domain, unnamed(details));
    push_with() -> c_int = |domain, details| push(domain, unnamed(details));
    pop_with() -> c_int = pop;
    start_with() -> u64 = |domain, details| start(domain, unnamed(details));
    end_with(id) -> () = |_, id, details| end(id, details);
}

/// NVTX calls this before a library's first use of an extension.
///
/// # Safety
/// The argument describes the extension's table of functions.
// SAFETY: NVTX looks this name up in this library alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtxExtension(module: &Module) -> c_int {
    let functions: [(usize, *const ()); 6] = [
        (0, register as _),
        (2, mark_with as _),
        (3, push_with as _),
        (4, pop_with as _),
        (5, start_with as _),
        (6, end_with as _),
    ];
    let is_known = module.id == PAYLOAD_MODULE && KNOWN_VERSIONS.contains(&module.compatibility);
    if is_known && module.segment_count > 0 {
        // SAFETY: the caller's promise. A segment has so many slots.
        unsafe {
            let segment = &*module.segments;
            for (slot, function) in functions.into_iter().filter(|it| it.0 < segment.slot_count) {
                *segment.slots.add(slot) = function;
            }
        }
    }
    // NVTX skips the functions that a tool leaves out.
    1
}
