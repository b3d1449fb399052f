//! A timeline for each SM, from probes that NVIDIA's Sanitizer patches into machine code.
//!
//! A launch goes through three callbacks on the program's thread. Before the driver's call,
//! `tracer` decides whether to trace it, patches its module and allocates memory for the probes.
//! During the call, `callbacks` passes that memory to the launch. After the call the launch is
//! queued, and the agent's thread reports it in `readout` once the memory shows that the kernel has
//! ended.
//!
//! The design follows from this observed behaviour of the driver:
//! - Patching within a launch callback deadlocks on any stream but the default one.
//! - Patching waits for all running kernels, so it is done only once the context is idle.
//! - A graph crashes if a module is patched after the graph was instantiated.
//! - The Sanitizer does not guard a module that another thread unloads, so unloading and patching
//!   must not overlap.
//! - A patched kernel keeps the memory that it was last given, so every launch must be given new
//!   memory or a null pointer. A graph's nodes keep theirs from one launch to the next.

mod arena;
mod callbacks;
mod clock;
mod context;
mod graphs;
mod kernels;
mod node_callbacks;
mod readout;
mod schedule;
mod stamps;
mod table;
mod tracer;

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_runtime::isolation::lock;
use cuda_protocol::{Settings, SmSettings};
use cupti_sys::Error;
use cupti_sys::driver::Driver;
use cupti_sys::sanitizer::{Sanitizer, Sanitizer_Subscriber_st};

use self::readout::Readout;
use self::tracer::Tracer;
use crate::connection::Connection;
use crate::cost::Cost;
use crate::outbox::Outbox;

const BUSY_PAUSE: Duration = Duration::from_millis(2);
const IDLE_PAUSE: Duration = Duration::from_millis(10);

pub struct SmTracing {
    libraries: Libraries,
    /// Never lock this while the driver holds its locks: patching waits for those with this locked.
    tracer: Mutex<Tracer>,
    readouts: Mutex<Vec<Arc<Readout>>>,
    /// Launches that the tracer has planned, and that the driver has yet to submit.
    launching: AtomicUsize,
    /// Changes that were seen while the driver held its locks. The tracer applies them later.
    changes: Mutex<Vec<Change>>,
    subscriber: AtomicPtr<Sanitizer_Subscriber_st>,
}

enum Change {
    NewContext(Box<context::Context>),
    /// A module with dynamic parallelism. Its child kernels would write to the probes' memory
    /// without the agent knowing of their launch.
    NestedLaunches(usize),
    /// A context was destroyed, or a module was unloaded.
    Gone(usize),
}

#[derive(Clone, Copy)]
struct Libraries {
    driver: &'static Driver,
    sanitizer: &'static Sanitizer,
    outbox: &'static Outbox,
    cost: &'static Cost,
}

/// Which probes a module has.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Probes {
    #[default]
    None,
    /// Entry probes only. They cost little, but end times have to be estimated.
    Enter,
    /// Entry and exit probes. An exit probe costs the whole GPU about a nanosecond for each warp.
    EnterAndExit,
}

impl SmTracing {
    pub fn load(
        driver: &'static Driver,
        connection: &'static Connection,
        settings: &SmSettings,
    ) -> Result<Self, Error> {
        let (outbox, cost) = (&connection.outbox, &connection.cost);
        let libraries =
            Libraries { driver, outbox, cost, sanitizer: Box::leak(Box::new(Sanitizer::load()?)) };
        let (readouts, launching, changes, subscriber) = Default::default();
        Ok(Self {
            libraries,
            tracer: Mutex::new(Tracer::new(libraries, settings, connection.settings.budget)?),
            readouts,
            launching,
            changes,
            subscriber,
        })
    }

    pub fn start(&self, settings: &Settings) -> Result<(), Error> {
        let subscriber = callbacks::subscribe(self.libraries.sanitizer, settings.with_calls)?;
        lock(&self.tracer).node_callbacks.subscriber = subscriber;
        self.subscriber.store(subscriber, Ordering::Release);
        Ok(())
    }

    /// Reads out the finished launches, and returns the time until the next readout.
    pub fn collect(&self) -> Option<Duration> {
        let readouts = lock(&self.readouts).clone();
        let busy = readouts.iter().filter(|readout| readout.poll()).count();
        Some(if busy > 0 { BUSY_PAUSE } else { IDLE_PAUSE })
    }

    /// Reads out the remaining launches. Each context's next launch then removes its probes.
    pub fn stop(&self) {
        self.libraries.outbox.send_devices(self.libraries.driver);
        let readouts = std::mem::take(&mut *lock(&self.readouts));
        readouts.iter().for_each(|readout| readout.close());
    }
}
