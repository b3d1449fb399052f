//! libotf2's callbacks for memory, flushing, locks and errors.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use anyhow::{Result, anyhow};
use otf2_sys::*;

pub static FLUSH: OTF2_FlushCallbacks =
    OTF2_FlushCallbacks { otf2_pre_flush: Some(always_flush), otf2_post_flush: None };

/// Gives each writer one chunk. By default libotf2 buffers 128 MiB for each.
pub static MEMORY: OTF2_MemoryCallbacks =
    OTF2_MemoryCallbacks { otf2_allocate: Some(allocate), otf2_free_all: Some(free) };

pub static LOCKING: OTF2_LockingCallbacks = OTF2_LockingCallbacks {
    otf2_release: None,
    otf2_create: Some(create_lock),
    otf2_destroy: Some(destroy_lock),
    otf2_lock: Some(lock),
    otf2_unlock: Some(unlock),
};

thread_local! {
    /// libotf2 reports some failed writes only to the error callback.
    static FIRST_ERROR: Cell<OTF2_ErrorCode> = const { Cell::new(OTF2_SUCCESS) };
}

/// Keeps libotf2's errors for [`check`], in place of printing them.
pub fn catch_errors() {
    FIRST_ERROR.set(OTF2_SUCCESS);
    // SAFETY: the callback uses none of its pointers.
    unsafe { OTF2_Error_RegisterCallback(Some(note_error), ptr::null_mut()) };
}

/// Fails if this call did, or an earlier one without saying so.
#[inline]
pub fn check(code: OTF2_ErrorCode) -> Result<()> {
    match (FIRST_ERROR.get(), code) {
        (OTF2_SUCCESS, OTF2_SUCCESS) => Ok(()),
        (OTF2_SUCCESS, code) | (code, _) => Err(describe(code)),
    }
}

/// Checks a call that returns a handle.
pub fn handle<T>(pointer: *mut T) -> Result<*mut T> {
    check(if pointer.is_null() { OTF2_ERROR_INVALID } else { OTF2_SUCCESS })?;
    Ok(pointer)
}

#[cold]
fn describe(code: OTF2_ErrorCode) -> anyhow::Error {
    // SAFETY: every code has a static description.
    let text = unsafe { CStr::from_ptr(OTF2_Error_GetDescription(code)) };
    anyhow!("{}", text.to_string_lossy())
}

extern "C" fn note_error(
    _: *mut c_void,
    _: *const c_char,
    _: u64,
    _: *const c_char,
    code: OTF2_ErrorCode,
    _: *const c_char,
    _: *mut __va_list_tag,
) -> OTF2_ErrorCode {
    // Negative codes are warnings.
    if code > OTF2_SUCCESS && FIRST_ERROR.get() == OTF2_SUCCESS {
        FIRST_ERROR.set(code);
    }
    code
}

extern "C" fn always_flush(_: *mut c_void, _: u8, _: u64, _: *mut c_void, _: bool) -> u8 {
    OTF2_FLUSH as u8
}

unsafe extern "C" fn allocate(
    _: *mut c_void,
    _: u8,
    _: u64,
    chunk: *mut *mut c_void,
    size: u64,
) -> *mut c_void {
    // SAFETY: `chunk` is the writer's slot for our use, null at first.
    unsafe {
        if !(*chunk).is_null() {
            // Refusing makes libotf2 flush, free and ask again.
            return ptr::null_mut();
        }
        *chunk = libc::malloc(size as usize);
        *chunk
    }
}

unsafe extern "C" fn free(_: *mut c_void, _: u8, _: u64, chunk: *mut *mut c_void, _: bool) {
    // SAFETY: the slot holds null or what `allocate` put there.
    unsafe { libc::free(chunk.replace(ptr::null_mut())) }
}

unsafe extern "C" fn create_lock(_: *mut c_void, lock: *mut OTF2_Lock) -> OTF2_CallbackCode {
    // SAFETY: `lock` is where libotf2 wants the result.
    unsafe { lock.write(Box::into_raw(Box::new(libc::PTHREAD_MUTEX_INITIALIZER)).cast()) };
    OTF2_CALLBACK_SUCCESS
}

unsafe extern "C" fn destroy_lock(_: *mut c_void, lock: OTF2_Lock) -> OTF2_CallbackCode {
    // SAFETY: it comes from `create_lock`, and is not used again.
    drop(unsafe { Box::from_raw(lock.cast::<libc::pthread_mutex_t>()) });
    OTF2_CALLBACK_SUCCESS
}

unsafe extern "C" fn lock(_: *mut c_void, lock: OTF2_Lock) -> OTF2_CallbackCode {
    // SAFETY: it comes from `create_lock`.
    unsafe { libc::pthread_mutex_lock(lock.cast()) };
    OTF2_CALLBACK_SUCCESS
}

unsafe extern "C" fn unlock(_: *mut c_void, lock: OTF2_Lock) -> OTF2_CallbackCode {
    // SAFETY: it comes from `create_lock`, and this thread holds it.
    unsafe { libc::pthread_mutex_unlock(lock.cast()) };
    OTF2_CALLBACK_SUCCESS
}
