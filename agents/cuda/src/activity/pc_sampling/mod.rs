//! PC sampling: which instructions the warps of each context are at, and why they stall there.

mod claims;
mod locations;
mod missing_names;
mod sampler;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use agent_runtime::isolation::{self, lock};
use cuda_protocol::Message;
use cupti_sys::cupti::*;
use cupti_sys::driver::Driver;
use cupti_sys::{Error, call};
use rustc_hash::FxHashMap;

use self::claims::Claims;
use self::locations::{Cubins, Locations};
use self::sampler::{Hit, Sampler};
use crate::connection::Connection;
use crate::outbox::Outbox;

pub struct PcSampling {
    cupti: &'static Cupti,
    outbox: &'static Outbox,
    interval: Duration,
    /// Kept outside the state's lock, since the driver holds its own locks while it loads a module.
    cubins: Cubins,
    state: Mutex<State>,
    has_failed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// The sampler of each context, and its device.
    samplers: Vec<(Sampler, u32)>,
    totals: Totals,
    claims: Claims,
    is_over: bool,
}

#[derive(Default)]
struct Totals {
    places: Locations,
    counts: FxHashMap<u32, u64>,
}

impl PcSampling {
    pub fn new(cupti: &'static Cupti, connection: &'static Connection, interval: Duration) -> Self {
        let outbox = &connection.outbox;
        cupti.load_counter_libraries();
        let is_guarded =
            !connection.settings.without_hooks && missing_names::tolerate(cupti).is_ok();
        if !is_guarded {
            let text = "without its hooks in CUPTI, PC sampling can crash the program";
            outbox.sender().send(&Message::Notice(text));
        }
        let interval = interval.max(Duration::from_millis(1));
        let (cubins, state, has_failed) = Default::default();
        Self { cupti, outbox, interval, cubins, state, has_failed }
    }

    /// If another process has the GPU's counters, CUPTI 13.0 enables PC sampling all the same. Its
    /// readouts then fail, no kernel is recorded, and `cuptiActivityDisable` crashes.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    fn fail(&self, error: &Error) {
        self.has_failed.store(true, Ordering::Relaxed);
        self.outbox.fail(&format_args!(
            "PC sampling failed, and kernels may be missing too; another program may hold the GPU's \
             counters ({error})"
        ));
    }

    /// # Safety
    /// `data` is that of the resource callback `id`.
    pub unsafe fn on_resource(&self, driver: &Driver, id: u32, data: &CUpti_ResourceData) {
        // SAFETY: the caller's promise.
        unsafe {
            match id {
                CUPTI_CBID_RESOURCE_MODULE_LOADED => {
                    let module = &*data.resourceDescriptor.cast::<CUpti_ModuleResourceData>();
                    if !module.pCubin.is_null() {
                        let cubin =
                            std::slice::from_raw_parts(module.pCubin.cast(), module.cubinSize);
                        self.cubins.add(self.cupti, cubin);
                    }
                }
                CUPTI_CBID_RESOURCE_CONTEXT_CREATED if !lock(&self.state).is_over => {
                    let mut device = 0;
                    let found = call!(self.cupti, cuptiGetDeviceId(data.context, &mut device));
                    let uuid =
                        driver.uuids().ok().and_then(|all| all.get(device as usize).copied());
                    if uuid.is_some_and(|uuid| !lock(&self.state).claims.claim(uuid)) {
                        return self.outbox.fail(
                            &"it has no PC samples, which only one process on a GPU can take",
                        );
                    }
                    match found
                        .and_then(|()| Sampler::start(self.cupti, data.context, self.interval))
                    {
                        Ok(sampler) => lock(&self.state).samplers.push((sampler, device)),
                        Err(error) => self.fail(&error),
                    }
                }
                CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                    self.finish(|sampler| sampler.context == data.context)
                }
                _ => {}
            }
        }
    }

    /// Reads out every context, and returns the time until the next readout.
    pub fn collect(&self) -> Duration {
        if self.has_failed() {
            return Duration::MAX;
        }
        let State { samplers, totals, .. } = &mut *lock(&self.state);
        for (sampler, device) in samplers {
            self.send_totals(totals, *device, |mut visit| sampler.read(&mut visit));
        }
        self.interval
    }

    pub fn stop(&self) {
        lock(&self.state).is_over = true;
        self.finish(|_| true);
    }

    fn finish(&self, is_meant: impl Fn(&Sampler) -> bool) {
        let State { samplers, totals, .. } = &mut *lock(&self.state);
        for (sampler, device) in samplers.extract_if(.., |(sampler, _)| is_meant(sampler)) {
            self.send_totals(totals, device, |mut visit| sampler.finish(&mut visit));
        }
    }

    /// Sums the samples that `read` visits by place, and sends the totals.
    fn send_totals(
        &self,
        Totals { places, counts }: &mut Totals,
        device: u32,
        read: impl FnOnce(&mut dyn FnMut(Hit<'_>)) -> Result<u64, Error>,
    ) {
        let (time, mut lost) = (isolation::now(), 0);
        let dropped = read(&mut |hit| {
            let place = places.of(&hit, self.cupti, &self.cubins, self.outbox);
            *place.map_or(&mut lost, |place| counts.entry(place).or_default()) +=
                u64::from(hit.count);
        });
        match dropped {
            Ok(dropped) => lost += dropped,
            Err(error) => self.fail(&error),
        }
        let mut sender = self.outbox.sender();
        for (place, count) in counts.drain() {
            if !sender.try_send(&Message::PcSamples { device, time, place, count }) {
                lost += count;
            }
        }
        sender.lose(lost);
    }
}
