//! The library in `LD_PRELOAD`. It loads the agent for MPI and OpenMP into the processes that use
//! them, and does nothing in all others.
//!
//! Every descendant of the command gets it. So it defines no symbol of MPI's, which a program could
//! take for a sign of MPI, and it needs nothing that the oldest C library in a container lacks.

// The build script compiles it with `panic = "abort"`. Other builds only check it.
#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code)]

#[path = "../../runtime/src/exports.rs"]
#[allow(dead_code, reason = "the agent uses the rest")]
mod exports;

mod exec;

use core::ffi::{c_char, c_int, c_void};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use exports::{find_in_files, first_address};

/// This library lies somewhere below that folder, and the agent beside the folder.
const OWN_FOLDER: &[u8] = b"/preload/";
const AGENT: &[u8] = b"/libvesper-parallel.so";
/// A file that defines one of these is of interest.
const SIGNS: [&str; 2] = ["PMPI_Init", "GOMP_parallel"];

/// Set until the constructor runs, since the C library may not be ready before, and in a check.
static IS_BUSY: AtomicBool = AtomicBool::new(true);
static LOADS: AtomicU64 = AtomicU64::new(0);
static ATTACH: AtomicUsize = AtomicUsize::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn start() {
        exec::prepare();
        IS_BUSY.store(false, Release);
        __gmon_start__();
    }
    start
};

/// The C library's start-up code in each shared library calls this, if anything defines it. That
/// shows each `dlopen` without wrapping it, which would change where it searches.
#[unsafe(no_mangle)]
pub extern "C" fn __gmon_start__() {
    if IS_BUSY.swap(true, Acquire) {
        return;
    }
    let loads = find_in_files(|file| Some(file.loads())).unwrap_or(0);
    if LOADS.swap(loads, Relaxed) != loads
        && SIGNS.iter().any(|name| first_address(name).is_some())
        && let Some(attach) = Some(ATTACH.load(Relaxed)).filter(|&at| at != 0).or_else(load_agent)
    {
        ATTACH.store(attach, Relaxed);
        // SAFETY: that is the signature of the agent's function.
        unsafe { transmute::<usize, extern "C" fn()>(attach)() };
    }
    IS_BUSY.store(false, Release);
}

/// The recorder's directory, as the loader was given it.
fn directory() -> Option<&'static [u8]> {
    find_in_files(|file| {
        let own = file.contains(directory as *const () as usize).then(|| file.path())?;
        let len = own.windows(OWN_FOLDER.len()).rposition(|part| part == OWN_FOLDER)?;
        // SAFETY: the loader keeps the name for as long as this library is loaded.
        Some(unsafe { core::slice::from_raw_parts(own.as_ptr(), len) })
    })
}

/// Returns the address of its `vesper_attach`.
fn load_agent() -> Option<usize> {
    let (mut path, directory) = ([0u8; 4096], directory()?);
    let len = Some(directory.len() + AGENT.len()).filter(|&len| len < path.len())?;
    path.iter_mut().zip(directory.iter().chain(AGENT)).for_each(|(to, from)| *to = *from);
    type Open = extern "C" fn(*const u8, c_int) -> *mut c_void;
    // Linking to these two would ask for a version of the C library.
    // SAFETY: these are their signatures, and the path ends with a zero.
    unsafe {
        let (open, error) = (first_address("dlopen")?, first_address("dlerror")?);
        if transmute::<usize, Open>(open)(path.as_ptr(), libc::RTLD_NOW).is_null() {
            transmute::<usize, extern "C" fn()>(error)();
        }
    }
    let is_agent = |file: &exports::File<'_>| Some(file.path()) == path.get(..len);
    find_in_files(|file| file.address("vesper_attach").filter(|_| is_agent(file)))
}

/// AddressSanitizer would end a program in which it is not the first library.
#[unsafe(no_mangle)]
pub extern "C" fn __asan_default_options() -> *const c_char {
    c"verify_asan_link_order=0".as_ptr()
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: the call takes nothing.
    unsafe { libc::abort() }
}
