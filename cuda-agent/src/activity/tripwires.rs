//! Notices the program's first use of CUPTI, before that takes effect.
//!
//! CUPTI serves one client, and tells it nothing of another. So the first bytes of each function
//! with which a client begins become a jump to the agent. The first such call puts all bytes back,
//! has the agent step aside, and goes on to the function.

use std::ffi::{CStr, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, mem};

use cupti_sys::cupti::Cupti;

use crate::{guest, modules};

/// CUPTI's functions take few arguments, all in integer registers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> u32;
/// Compilers align functions to this many bytes, so even the shortest has room for the jump.
type Head = [u8; 16];

macro_rules! wires {
    ($($index:literal $name:literal),*) => { [$(($name, tripped::<$index> as Function)),*] };
}

/// CUPTI calls none of these by itself. The last is one that the agent may need.
const WIRES: [(&CStr, Function); 14] = wires![
    0 c"cuptiSubscribe", 1 c"cuptiSubscribe_v2", 2 c"cuptiActivityRegisterCallbacks",
    3 c"cuptiActivityRegisterTimestampCallback", 4 c"cuptiActivityEnable",
    5 c"cuptiActivityEnableContext", 6 c"cuptiActivityEnableAndDump", 7 c"cuptiActivitySetAttribute",
    8 c"cuptiActivitySetAttribute_v2", 9 c"cuptiActivityGetAttribute_v2", 10 c"cuptiSetThreadIdType",
    11 c"cuptiProfilerInitialize", 12 c"cuptiActivityGetAttribute", 13 c"cuptiPCSamplingEnable"
];

/// For each wire, its function's address and true bytes, if this CUPTI has it.
static ORIGINALS: OnceLock<Vec<Option<(usize, Head)>>> = OnceLock::new();
static IS_ARMED: AtomicBool = AtomicBool::new(false);

pub fn arm(cupti: &Cupti, samples_pcs: bool) -> io::Result<()> {
    let wires = &WIRES[..WIRES.len() - usize::from(samples_pcs)];
    let original = |name| {
        let address = cupti.symbol(name).filter(|at| at.addr() % size_of::<Head>() == 0)?;
        // SAFETY: code is readable, and a function has at least these bytes to itself.
        Some((address.expose_provenance(), unsafe { *address.cast() }))
    };
    let originals = ORIGINALS.get_or_init(|| wires.iter().map(|wire| original(wire.0)).collect());
    if originals[0].is_none() {
        return Err(io::Error::other("this CUPTI is laid out in an unknown way"));
    }
    IS_ARMED.store(true, Ordering::Release);
    let mut jumps =
        originals.iter().zip(wires).filter_map(|(at, wire)| Some((at.as_ref()?.0, wire.1)));
    // SAFETY: the program is within `cuInit` and has not begun to use CUPTI.
    jumps
        .try_for_each(|(at, to)| unsafe { overwrite(at, jump(to as usize)) })
        .inspect_err(|_| disarm())
}

pub fn disarm() {
    if IS_ARMED.swap(false, Ordering::AcqRel) {
        for &(address, head) in ORIGINALS.get().into_iter().flatten().flatten() {
            // SAFETY: these are the function's own bytes. It fails only where arming did.
            let _ = unsafe { overwrite(address, head) };
        }
    }
}

unsafe extern "C" fn tripped<const WIRE: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> u32 {
    guest::unobserved(|| {
        super::current().map(|(agent, activity)| activity.step_aside(agent.driver))
    });
    disarm();
    let original = ORIGINALS.get().and_then(|originals| originals[WIRE]);
    // SAFETY: it is the function that the program called, with the same registers.
    original.map_or(u32::MAX, |(at, _)| unsafe {
        mem::transmute::<usize, Function>(at)(a, b, c, d, e, f)
    })
}

/// `movabs r11, TARGET; jmp r11`
#[cfg(target_arch = "x86_64")]
fn jump(target: usize) -> Head {
    let mut code = *b"\x49\xbb--------\x41\xff\xe3\xcc\xcc\xcc";
    code[2..10].copy_from_slice(&target.to_le_bytes());
    code
}

/// `ldr x16, .+8; br x16; .quad TARGET`
#[cfg(target_arch = "aarch64")]
fn jump(target: usize) -> Head {
    (0xd61f_0200_5800_0050 | (target as u128) << 64).to_le_bytes()
}

/// # Safety
/// `address` is the aligned start of a function that no thread is entering.
unsafe fn overwrite(address: usize, head: Head) -> io::Result<()> {
    // SAFETY: the caller's promise. The page stays executable for the other code in it.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let protect = |more| {
            let start = (address / page * page) as *mut c_void;
            libc::mprotect(start, page, libc::PROT_READ | libc::PROT_EXEC | more)
        };
        if protect(libc::PROT_WRITE) != 0 {
            return Err(io::Error::last_os_error());
        }
        (address as *mut Head).write_volatile(head);
        protect(0);
        #[cfg(target_arch = "aarch64")]
        {
            unsafe extern "C" {
                fn __clear_cache(start: usize, end: usize);
            }
            __clear_cache(address, address + size_of::<Head>());
        }
    }
    Ok(())
}

/// Whether the program has used a CUPTI before the agent came, which CUPTI has no call to tell.
///
/// It is not linked to the driver, and fetches the driver's tables at its first use. So only then
/// do any of its variables point into the driver.
pub fn was_used() -> bool {
    let files = modules::all();
    let Some(driver) = files.iter().find(|file| file.is("libcuda.so")) else { return false };
    let variables =
        files.iter().filter(|file| file.is("libcupti.so")).flat_map(|file| &file.writable);
    let mut words =
        variables.flat_map(|part| (part.start.next_multiple_of(8)..part.end & !7).step_by(8));
    // SAFETY: the word is aligned and mapped, since CUPTI is never unloaded.
    words.any(|word| driver.addresses.contains(&unsafe { (word as *const u64).read_volatile() }))
}
