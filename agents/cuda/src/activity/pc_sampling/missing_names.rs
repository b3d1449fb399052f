//! Keeps a sample without a function's name from crashing the program.
//!
//! About once in a minute of a PyTorch training, `cuptiPCSamplingGetData` of CUPTI 13.0 calls
//! `strdup` with a null pointer. So CUPTI alone gets a `strdup` that takes null for an empty name.

use std::ffi::c_char;
use std::io;

use agent_runtime::interpose;
use cupti_sys::cupti::Cupti;

/// To be called before CUPTI has started any thread.
pub fn tolerate(cupti: &Cupti) -> io::Result<()> {
    let Ok(function) = cupti.cuptiPCSamplingGetData else { return Ok(()) };
    // SAFETY: the replacement does what `strdup` does, and the agent is never unloaded.
    unsafe { interpose::replace_import(function as usize, c"strdup", copy as *const () as usize) }
}

unsafe extern "C" fn copy(text: *const c_char) -> *mut c_char {
    // SAFETY: anything but null is a C string, as `strdup` asks.
    unsafe { libc::strdup(if text.is_null() { c"".as_ptr() } else { text }) }
}
