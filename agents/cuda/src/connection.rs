//! A process's connection to the recorder. A forked child opens its own when it first needs one.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Once, OnceLock};
use std::{cell, ptr};

use agent_runtime::isolation;
use cuda_protocol::Settings;

use crate::cost::Cost;
use crate::nvtx::Nvtx;
use crate::outbox::Outbox;

pub struct Connection {
    pub settings: Settings,
    pub outbox: Outbox,
    pub nvtx: Nvtx,
    pub cost: Cost,
    slot: &'static Slot,
}

/// The connection. It is empty until the first attempt to connect, and is never freed.
type Slot = OnceLock<Option<Connection>>;

static CURRENT: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());

thread_local!(static THREAD: cell::Cell<u32> = const { cell::Cell::new(0) });

impl Connection {
    /// Returns `None` if the recording is over, or if this process cannot reach the recorder.
    pub fn get() -> Option<&'static Self> {
        if CURRENT.load(Ordering::Acquire).is_null() {
            let fresh = Box::into_raw(Box::default());
            let _ = CURRENT.compare_exchange(
                ptr::null_mut(),
                fresh,
                Ordering::AcqRel,
                Ordering::Acquire,
            );
        }
        // SAFETY: a slot is never freed.
        let slot = unsafe { CURRENT.load(Ordering::Acquire).as_ref() }?;
        slot.get_or_init(|| Self::connect(slot)).as_ref()
    }

    fn connect(slot: &'static Slot) -> Option<Self> {
        static ONCE: Once = Once::new();
        ONCE.call_once(|| {
            // The hook is this library's own, and the program's are untouched.
            std::panic::set_hook(Box::new(|_| {}));
            // SAFETY: the library is linked so that it is never unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        });
        let directory = isolation::own_directory()?;
        let settings = agent_channel::settings::read(directory)?;
        let outbox = Outbox::new(agent_channel::connect(directory).ok()?);
        Some(Self { settings, outbox, nvtx: Nvtx::default(), cost: Cost::default(), slot })
    }

    /// False in a forked child, where the ring is not mapped.
    pub fn is_current(&self) -> bool {
        ptr::eq(CURRENT.load(Ordering::Relaxed), self.slot)
    }
}

extern "C" fn in_child() {
    CURRENT.store(ptr::null_mut(), Ordering::Release);
    THREAD.set(0);
}

/// The calling thread's id.
pub fn thread() -> u32 {
    if THREAD.get() == 0 {
        // SAFETY: the call takes nothing. glibc has a function for it only from 2.30 on.
        THREAD.set(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
    }
    THREAD.get()
}
