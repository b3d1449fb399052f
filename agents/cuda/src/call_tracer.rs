//! Follows the program's CUDA API calls: notes where GPU work comes from, and records the calls
//! that wait, those that allocate, or all.
//!
//! The driver's calls say what happens. With `with_calls` the runtime's calls are seen too, and
//! only a thread's outermost call is recorded, with what was learnt from those nested in it.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use agent_runtime::isolation;
use cuda_protocol::{MemoryChange, Message, NameKind, Origin};
use cupti_sys::driver::Driver;

use crate::calls::{Call, Function, Kind};
use crate::connection::{self, Connection};
use crate::stacks::Stacks;
use crate::{cost, memory_calls};

pub struct CallTracer {
    driver: &'static Driver,
    connection: &'static Connection,
    stacks: Stacks,
    is_on: AtomicBool,
    /// The next correlation id, where the callbacks have none.
    next_id: AtomicU32,
}

#[derive(Clone, Copy)]
struct OutermostCall {
    function: &'static Function,
    /// How many calls are open within it.
    nested: u32,
    id: u32,
    start: u64,
    origin: Origin,
    waits: bool,
    memory: Option<MemoryChange>,
}

thread_local!(static CALL: Cell<Option<OutermostCall>> = const { Cell::new(None) });

/// The origin of the GPU work that this thread is submitting now.
pub fn origin() -> Origin {
    CALL.get().map(|call| call.origin).unwrap_or_default()
}

impl CallTracer {
    pub fn new(driver: &'static Driver, connection: &'static Connection) -> Self {
        if connection.settings.with_calls {
            connection.outbox.prefault();
        }
        let stacks = Stacks::new(connection);
        Self { driver, connection, stacks, is_on: true.into(), next_id: 1.into() }
    }

    pub fn stop(&self) {
        self.is_on.store(false, Ordering::Relaxed);
    }

    /// Handles the entry to or exit from a call, which may have a correlation id. On entry to a call
    /// that submits work, it returns the id that the work will have, and its origin.
    pub fn on_call(&self, call: &Call, id: Option<u32>) -> Option<(u32, Origin)> {
        if !self.is_on.load(Ordering::Relaxed) || call.function.is_trivial {
            return None;
        }
        let settings = &self.connection.settings;
        if let (Kind::StartProfiler | Kind::StopProfiler, Some(_)) = (call.kind, call.result) {
            let (time, is_on) = (isolation::now(), call.kind == Kind::StartProfiler);
            self.connection.outbox.sender().send(&Message::Profiler { time, is_on });
        }
        let Function { submits, waits, memory, .. } = *call.function;
        let has_details = waits || settings.with_memory && memory.is_some();
        match call.result {
            _ if !(settings.with_calls || submits || has_details) => None,
            None => Some(self.enter(call, id, has_details)).filter(|_| submits),
            Some(_) => self.leave(call, id).and(None),
        }
    }

    fn enter(&self, call: &Call, id: Option<u32>, has_details: bool) -> (u32, Origin) {
        let Connection { settings, nvtx, .. } = self.connection;
        // The driver's calls do not nest. One that is still open lost its callbacks meanwhile.
        let mut outer = match CALL.get().filter(|_| settings.with_calls) {
            Some(outer) => OutermostCall { nested: outer.nested + 1, ..outer },
            None => {
                let fresh = || self.next_id.fetch_add(1, Ordering::Relaxed);
                let id = id.or_else(|| settings.with_calls.then(fresh)).unwrap_or(0);
                let correlation = if settings.with_calls { id } else { 0 };
                let (function, origin) =
                    (call.function, Origin { correlation, ..Origin::default() });
                OutermostCall {
                    function,
                    nested: 0,
                    id,
                    start: 0,
                    origin,
                    waits: false,
                    memory: None,
                }
            }
        };
        let submits = call.function.submits;
        if outer.origin.stack.is_none() && (has_details || submits && settings.with_stacks) {
            let (stack, is_reused) = self.stacks.capture(call).unzip();
            (outer.origin.stack, outer.origin.is_stack_reused) = (stack, is_reused == Some(true));
        }
        if submits {
            nvtx.describe(&self.connection.outbox, &mut outer.origin);
        }
        outer.waits |= call.function.waits;
        if outer.nested == 0 && (settings.with_calls || has_details) {
            outer.start = isolation::now();
        }
        CALL.set(Some(outer));
        self.connection.cost.add(cost::CALLBACKS);
        (outer.id, outer.origin)
    }

    /// The call that loaded the agent returns without having been seen to begin.
    fn leave(&self, call: &Call, id: Option<u32>) -> Option<()> {
        let (mut outer, settings) = (CALL.take()?, &self.connection.settings);
        if settings.with_memory {
            outer.memory = outer.memory.or_else(|| memory_calls::change(self.driver, call));
        }
        if let Some(nested) = outer.nested.checked_sub(1) {
            CALL.set(Some(OutermostCall { nested, ..outer }));
        } else if outer.start > 0
            && ptr::eq(outer.function, call.function)
            && id.is_none_or(|id| id == outer.id)
        {
            self.record(outer);
        }
        Some(())
    }

    fn record(&self, call: OutermostCall) {
        let OutermostCall { function, start, origin, waits, memory, .. } = call;
        let (nanoseconds, thread) = (isolation::now() - start, connection::thread());
        if memory.is_some() {
            self.connection.outbox.send_devices(self.driver);
        }
        let mut sender = self.connection.outbox.sender();
        let name = function.number.get().copied().or_else(|| {
            let number = sender.name(NameKind::Call, function.name.as_bytes())?;
            Some(*function.number.get_or_init(|| number))
        });
        let Some(name) = name else { return sender.lose(1) };
        sender.send(&match waits || memory.is_some() {
            true => {
                Message::DetailedCall { thread, name, start, nanoseconds, origin, waits, memory }
            }
            false => {
                Message::Call { thread, name, start, nanoseconds, correlation: origin.correlation }
            }
        });
    }
}
