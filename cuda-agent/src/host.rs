//! The host's side of GPU work: the calls that the program makes, and its stack at each.
//!
//! Only a thread's outermost call counts. Those within it are the runtime's business.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use cuda_channel::{Message, NameKind, Origin};

use crate::calls::Call;
use crate::guest;
use crate::link::{self, Link};
use crate::stacks::Stacks;

pub struct Host {
    link: &'static Link,
    stacks: Option<Stacks>,
    is_on: AtomicBool,
}

#[derive(Clone, Copy)]
struct Outermost {
    /// How many calls the thread is in.
    depth: u32,
    start: u64,
    origin: Origin,
}

thread_local! {
    static CALL: Cell<Outermost> = const {
        Cell::new(Outermost { depth: 0, start: 0, origin: Origin { correlation: 0, stack: None } })
    };
}

/// Who asks for the work that this thread submits now.
pub fn origin() -> Origin {
    Some(CALL.get()).filter(|call| call.depth > 0).map(|call| call.origin).unwrap_or_default()
}

impl Host {
    pub fn new(link: &'static Link) -> Self {
        if link.settings.with_calls {
            link.outbox.prefault();
        }
        let stacks = link.settings.with_stacks.then(|| Stacks::new(&link.outbox));
        Self { link, stacks, is_on: (link.settings.with_calls || link.settings.with_stacks).into() }
    }

    pub fn stop(&self) {
        self.is_on.store(false, Ordering::Relaxed);
    }

    /// Gives the number of the stack, before an outermost call that submits work.
    pub fn on_call(&self, call: &Call, correlation: impl FnOnce() -> u32) -> Option<u32> {
        if !self.is_on.load(Ordering::Relaxed) || call.function.is_trivial {
            return None;
        }
        let (outer, with_calls) = (CALL.get(), self.link.settings.with_calls);
        match (call.result, outer.depth) {
            (None, 0) => {
                let stack = self.stacks.as_ref().filter(|_| call.function.submits);
                let stack = stack.and_then(Stacks::capture);
                let (correlation, start) =
                    if with_calls { (correlation(), guest::now()) } else { (0, 0) };
                CALL.set(Outermost { depth: 1, start, origin: Origin { correlation, stack } });
                return stack;
            }
            (None, depth) => CALL.set(Outermost { depth: depth + 1, ..outer }),
            // The call that loaded the agent returns without having been seen to begin.
            (Some(_), depth) => CALL.set(Outermost { depth: depth.saturating_sub(1), ..outer }),
        }
        if with_calls && call.result.is_some() && outer.depth == 1 {
            self.record(call, outer);
        }
        None
    }

    fn record(&self, Call { function, .. }: &Call, Outermost { start, origin, .. }: Outermost) {
        let (nanoseconds, thread) = (guest::now() - start, link::thread());
        let mut sender = self.link.outbox.sender();
        let name = function.number.get().copied().or_else(|| {
            let number = sender.name(NameKind::Call, function.name.as_bytes())?;
            Some(*function.number.get_or_init(|| number))
        });
        let correlation = origin.correlation;
        match name {
            Some(name) => {
                sender.send(&Message::Call { thread, name, start, nanoseconds, correlation })
            }
            None => sender.lose(1),
        }
    }
}
