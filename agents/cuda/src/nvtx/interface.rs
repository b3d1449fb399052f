//! The NVTX entry points. Each library that uses NVTX has its own function table, which the agent
//! fills in.
//!
//! NVIDIA's libraries emit ranges too. Those caused by the agent's own calls are left out.

use std::borrow::Cow;
use std::ffi::{CStr, c_int, c_uint, c_void};
use std::path::Path;

use agent_runtime::isolation::{catch_panics, without_callbacks};
use cuda_protocol::{Details, RangeDetails};

use super::payloads::Number;
use super::{Domain, Event, Interned, category, end, extension, intern, mark, name_category};
use super::{pop, push, start};

pub const UNNAMED: &[u8] = b"[unnamed]";
/// The type of payload that is the address of structured payloads.
const STRUCTURED: i32 = 0xDFBD_0009_u32.cast_signed();

#[repr(C)]
pub struct Callbacks {
    size: usize,
    get_table: unsafe extern "C" fn(c_int, *mut *mut *mut *const (), *mut c_uint) -> c_int,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    color: [u32; 2],
    payload_type: i32,
    payload_count: u32,
    payload: u64,
    message_type: u32,
    message: Name,
}

/// A name in one of the forms below. The first three are NVTX's message types.
type Name = *const c_void;
const NARROW: u32 = 1;
const WIDE: u32 = 2;
const REGISTERED: u32 = 3;
const ATTRIBUTES: u32 = u32::MAX;

/// # Safety
/// `name` is null, or is of that form and outlives the result.
unsafe fn read<'a>(form: u32, name: Name) -> Cow<'a, [u8]> {
    // SAFETY: the caller's promise.
    unsafe {
        match form {
            _ if name.is_null() => {}
            NARROW => return CStr::from_ptr(name.cast()).to_bytes().into(),
            WIDE => {
                let codes = std::slice::from_raw_parts(name.cast(), libc::wcslen(name.cast()));
                let letters = codes.iter().map(|&code| char::from_u32(code).unwrap_or('?'));
                return letters.collect::<String>().into_bytes().into();
            }
            REGISTERED => return (*name.cast::<Vec<u8>>()).as_slice().into(),
            _ => {}
        }
    }
    UNNAMED.into()
}

/// # Safety
/// As for [`read`].
unsafe fn event<'a>(domain: Domain, form: u32, name: Name) -> Event<'a> {
    let attributes = name.cast::<Attributes>();
    // SAFETY: the caller's promise. Attributes tell their own size.
    unsafe {
        if form == ATTRIBUTES
            && !name.is_null()
            && usize::from((*attributes).size) >= size_of::<Attributes>()
        {
            let name = read((*attributes).message_type, (*attributes).message);
            return Event { name, details: details(domain, &*attributes) };
        }
        Event { name: read(form, name), details: None }
    }
}

/// # Safety
/// The payload is of the type that the attributes say.
unsafe fn details(domain: Domain, attributes: &Attributes) -> Details {
    let (mut details, payload) = (RangeDetails::default(), attributes.payload);
    if attributes.category != 0 {
        details.category = category(domain, attributes.category);
    }
    let number = Number::of_single(attributes.payload_type);
    if let Some(value) = number.and_then(|number| number.read(&payload.to_le_bytes())) {
        details.number = value.unsigned();
        details.text.extend(details.number.is_none().then(|| value.to_string()));
    } else if attributes.payload_type == STRUCTURED {
        let count = attributes.payload_count as usize;
        // SAFETY: the caller's promise.
        unsafe { extension::decode(domain, payload as *const _, count, &mut details) };
    }
    (details != RangeDetails::default()).then(|| details.into())
}

/// Defines a function of the default domain for each form of name, and one that takes a domain.
macro_rules! with_names {
    ($($action:ident as $plain:ident and $in_domain:ident -> $result:ty;)*) => {$(
        unsafe extern "C" fn $plain<const FORM: u32>(name: Name) -> $result {
            // SAFETY: the table says of which form the name is.
            without_callbacks(|| $action(None, unsafe { event(None, FORM, name) })).unwrap_or_default()
        }

        unsafe extern "C" fn $in_domain(domain: Domain, name: Name) -> $result {
            // SAFETY: as above.
            let event = || unsafe { event(domain, ATTRIBUTES, name) };
            without_callbacks(|| $action(domain, event())).unwrap_or_default()
        }
    )*};
}

with_names! {
    mark as plain_mark and domain_mark -> ();
    start as plain_start and domain_start -> u64;
    push as plain_push and domain_push -> c_int;
}

extern "C" fn domain_end(_: Domain, id: u64) {
    without_callbacks(|| end(id, None));
}

extern "C" fn plain_end(id: u64) {
    domain_end(None, id);
}

extern "C" fn domain_pop(domain: Domain) -> c_int {
    without_callbacks(|| pop(domain, None)).unwrap_or_default()
}

extern "C" fn plain_pop() -> c_int {
    domain_pop(None)
}

unsafe extern "C" fn register<const FORM: u32>(_: Domain, name: Name) -> Option<Interned> {
    // SAFETY: the table says of which form the name is.
    catch_panics(|| intern(&unsafe { read(FORM, name) }))?
}

unsafe extern "C" fn domain_category<const FORM: u32>(domain: Domain, number: u32, name: Name) {
    // SAFETY: as above.
    catch_panics(|| name_category(domain, number, &unsafe { read(FORM, name) }));
}

unsafe extern "C" fn plain_category<const FORM: u32>(number: u32, name: Name) {
    // SAFETY: as above.
    unsafe { domain_category::<FORM>(None, number, name) }
}

unsafe extern "C" fn create_domain<const FORM: u32>(name: Name) -> Domain {
    // SAFETY: as above.
    unsafe { register::<FORM>(None, name) }
}

/// NVTX calls this before a library's first range or mark.
///
/// # Safety
/// The argument is NVTX's `nvtxGetExportTable`.
// SAFETY: NVTX looks this name up in this library alone.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn InitializeInjectionNvtx2(
    get_exports: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> c_int {
    let caller = cupti_sys::file_of(get_exports as *const _).and_then(Path::file_name);
    if caller.is_some_and(|file| file.as_encoded_bytes().starts_with(b"libsanitizer-")) {
        // NVTX skips the functions that a tool leaves out.
        return 1;
    }
    macro_rules! functions {
        ($($function:expr),*) => { &[$($function as *const ()),*] };
    }
    // Each is a module of NVTX, the number of one of its functions, and ours from there on.
    let runs: [(c_int, usize, &[*const ()]); 3] = [
        (
            1,
            1,
            functions![
                plain_mark::<ATTRIBUTES>,
                plain_mark::<NARROW>,
                plain_mark::<WIDE>,
                plain_start::<ATTRIBUTES>,
                plain_start::<NARROW>,
                plain_start::<WIDE>,
                plain_end,
                plain_push::<ATTRIBUTES>,
                plain_push::<NARROW>,
                plain_push::<WIDE>,
                plain_pop,
                plain_category::<NARROW>,
                plain_category::<WIDE>
            ],
        ),
        (5, 1, functions![domain_mark, domain_start, domain_end, domain_push, domain_pop]),
        (
            5,
            8,
            functions![
                domain_category::<NARROW>,
                domain_category::<WIDE>,
                register::<NARROW>,
                register::<WIDE>,
                create_domain::<NARROW>,
                create_domain::<WIDE>
            ],
        ),
    ];
    // SAFETY: the caller's promise. A table has a place for each function, up to its length.
    unsafe {
        let Some(callbacks) = get_exports(1).as_ref() else { return 0 };
        for (module, first, functions) in runs {
            let (mut table, mut len) = (std::ptr::null_mut(), 0);
            if (callbacks.get_table)(module, &mut table, &mut len) != 0 {
                for (number, &function) in (first..len as usize).zip(functions) {
                    (*table.add(number)).as_mut().into_iter().for_each(|place| *place = function);
                }
            }
        }
    }
    1
}
