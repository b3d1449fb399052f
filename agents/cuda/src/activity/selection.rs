//! Chooses the calls for which CUPTI calls the agent back. Each callback costs the program time.

use std::ffi::CStr;
use std::ptr;

use cupti_sys::cupti::*;
use cupti_sys::{Error, call};

use super::Subscriber;
use crate::calls::{Function, Kind, MAX_FUNCTIONS};
use crate::connection::Connection;

/// The driver's functions whose callbacks are switched while the program runs.
pub struct Selection {
    subscriber: Subscriber,
    /// Each with whether it waits for the GPU. The others submit work.
    switched: Vec<(u32, bool)>,
    is_watching: bool,
}

impl Selection {
    pub fn new(cupti: &Cupti, subscriber: Subscriber, of: &Connection) -> Result<Self, Error> {
        let (mut this, settings) =
            (Self { subscriber, switched: Vec::new(), is_watching: true }, &of.settings);
        let domains = [
            (CUPTI_CB_DOMAIN_DRIVER_API, settings.with_calls || settings.tpcs.is_some()),
            (CUPTI_CB_DOMAIN_RUNTIME_API, settings.with_calls),
        ];
        for (domain, is_whole) in domains {
            if is_whole {
                // SAFETY: the call takes only numbers.
                unsafe { call!(cupti, cuptiEnableDomain(1, subscriber.0, domain)) }?;
            }
            for (id, function) in functions(cupti, domain) {
                let is_wanted = match function.kind {
                    _ if is_whole => !function.is_trivial,
                    Kind::Instantiate => true,
                    Kind::CreateGraph | Kind::BeginCapture => settings.budget.is_some(),
                    Kind::StartProfiler | Kind::StopProfiler => settings.with_profiler_api,
                    _ => function.memory.is_some() && settings.with_memory,
                };
                if is_wanted != is_whole {
                    this.switch(cupti, is_wanted, domain, id)?;
                } else if !is_whole && (function.waits || function.submits) {
                    this.switched.push((id, function.waits));
                }
            }
        }
        let contexts = [
            (CUPTI_CBID_RESOURCE_CONTEXT_CREATED, settings.pc_interval.is_some()),
            (CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, settings.pc_interval.is_some()),
            (CUPTI_CBID_RESOURCE_MODULE_LOADED, true),
        ];
        for (id, _) in contexts.into_iter().filter(|context| context.1) {
            this.switch(cupti, true, CUPTI_CB_DOMAIN_RESOURCE, id)?;
        }
        this.update(cupti, of).map(|()| this)
    }

    pub fn set_watching(&mut self, is_watching: bool) -> &mut Self {
        self.is_watching = is_watching;
        self
    }

    /// Launches get callbacks only where there is an origin to learn.
    pub fn update(&self, cupti: &Cupti, of: &Connection) -> Result<(), Error> {
        let with_launches = of.settings.with_stacks || of.nvtx.has_ranges();
        self.switched.iter().try_for_each(|&(id, waits)| {
            let is_on = self.is_watching && (waits || with_launches);
            self.switch(cupti, is_on, CUPTI_CB_DOMAIN_DRIVER_API, id)
        })
    }

    fn switch(&self, cupti: &Cupti, is_on: bool, domain: u32, id: u32) -> Result<(), Error> {
        // SAFETY: the selection is dropped before its subscription ends.
        unsafe { call!(cupti, cuptiEnableCallback(is_on.into(), self.subscriber.0, domain, id)) }
    }
}

fn functions(cupti: &Cupti, domain: u32) -> impl Iterator<Item = (u32, Function)> {
    (1..MAX_FUNCTIONS).filter_map(move |id| {
        let mut name = ptr::null();
        // SAFETY: a function's name is a static C string.
        let name = unsafe {
            call!(cupti, cuptiGetCallbackName(domain, id, &mut name)).ok()?;
            CStr::from_ptr(name).to_string_lossy().into()
        };
        Some((id, Function::new(name, domain == CUPTI_CB_DOMAIN_DRIVER_API)))
    })
}
