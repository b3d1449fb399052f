//! The CUDA agent: the library that records GPU work inside a profiled process. The CUDA driver
//! loads it through `CUDA_INJECTION64_PATH`, and NVTX through `NVTX_INJECTION64_PATH`.
//!
//! It prints nothing, keeps no file descriptor open, handles no signal, lets no panic reach the
//! program, and never makes the program's work wait for the recorder.

#![allow(unsafe_code)]

mod activity;
mod call_tracer;
mod calls;
mod connection;
mod cost;
mod dynamic_parallelism;
mod mask;
mod memory_calls;
mod nvtx;
mod outbox;
mod python_lines;
mod sm;
mod stack_budget;
mod stacks;

use std::ffi::c_int;
use std::sync::{Once, OnceLock};
use std::time::Duration;

use agent_runtime::isolation;
use cupti_sys::Error;
use cupti_sys::driver::Driver;

use self::activity::Activity;
use self::call_tracer::CallTracer;
use self::connection::Connection;
use self::mask::Masks;
use self::outbox::Outbox;
use self::sm::SmTracing;

struct Agent {
    /// Detects a forked child, which has a copy of this state but no ring and no working CUDA.
    pid: u32,
    connection: &'static Connection,
    driver: &'static Driver,
    outbox: &'static Outbox,
    calls: CallTracer,
    masks: Masks,
    tool: Tool,
}

/// The NVIDIA library that records GPU work. CUPTI and the Sanitizer cannot share a process.
enum Tool {
    Cupti(Box<Activity>),
    Sanitizer(Box<SmTracing>),
}

static AGENT: OnceLock<Agent> = OnceLock::new();

/// `None` before CUDA has started, and in a child that was forked after.
fn agent() -> Option<&'static Agent> {
    AGENT.get().filter(|agent| agent.connection.is_current())
}

/// The driver calls this from `cuInit`. It always reports success, or CUDA might not start.
// SAFETY: the driver looks this name up in this library alone.
#[unsafe(no_mangle)]
pub extern "C" fn InitializeInjection() -> c_int {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        isolation::without_callbacks(|| {
            let connection = Connection::get()?;
            connection.outbox.set_pending(true);
            start(connection).map_err(|error| connection.outbox.give_up(&error)).ok()
        });
    });
    1
}

fn start(connection: &'static Connection) -> Result<(), Error> {
    let Connection { settings, outbox, .. } = connection;
    let driver = Box::leak(Box::new(Driver::load()?));
    let tool = match &settings.sm {
        Some(sm) => Tool::Sanitizer(Box::new(SmTracing::load(driver, connection, sm)?)),
        None => Tool::Cupti(Box::new(Activity::load(driver, connection)?)),
    };
    let (calls, masks) =
        (CallTracer::new(driver, connection), Masks::new(driver, outbox, settings.tpcs.clone()));
    let pid = std::process::id();
    let agent = AGENT.get_or_init(|| Agent { pid, connection, driver, outbox, calls, masks, tool });
    match &agent.tool {
        Tool::Cupti(activity) => activity.start(),
        Tool::Sanitizer(sms) => sms.start(settings),
    }?;
    // SAFETY: the library is linked so that it is never unloaded.
    unsafe { libc::atexit(at_exit) };
    isolation::spawn(|| _ = isolation::without_callbacks(|| agent.flush_periodically()))
        .map_err(|error| Error::new(format!("the agent cannot start its thread: {error}")))
}

extern "C" fn at_exit() {
    isolation::without_callbacks(|| {
        let agent = agent().filter(|agent| agent.pid == std::process::id())?;
        activity::deactivate_hooks();
        agent.finish();
        Some(())
    });
}

impl Agent {
    /// Sends finished work to the recorder while the program runs, so that a kill does not lose it.
    fn flush_periodically(&self) {
        // The devices can be asked for once `cuInit`, which started us, has returned.
        for _ in 0..2000 {
            if self.outbox.send_devices(self.driver) {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        while !self.outbox.is_closed() {
            let pause = match &self.tool {
                Tool::Cupti(activity) => activity.collect(),
                Tool::Sanitizer(sms) => sms.collect(),
            };
            let Some(pause) = pause else { break };
            self.connection.cost.report_if_due(self.outbox);
            std::thread::sleep(pause);
        }
        self.finish();
    }

    fn finish(&self) {
        self.calls.stop();
        match &self.tool {
            Tool::Cupti(activity) => activity.stop(),
            Tool::Sanitizer(sms) => sms.stop(),
        }
        self.connection.cost.report(self.outbox);
        self.outbox.set_pending(false);
    }
}
