//! Restricts the program to some TPCs, by making a green context current instead of the primary
//! one.

mod interface;

use std::sync::Mutex;

use agent_runtime::isolation::lock;
use cuda_device::{ContextGuard, GreenContext, Kernels, Tpcs};
use cuda_protocol::TpcSet;
use cupti_sys::driver::*;
use cupti_sys::{Error, call, get};
use rustc_hash::FxHashMap;

use crate::calls::{Call, Kind};
use crate::outbox::Outbox;

pub struct Masks {
    driver: &'static Driver,
    outbox: &'static Outbox,
    /// The TPCs that the user allows the whole program to use.
    allowed: Option<TpcSet>,
    devices: Mutex<FxHashMap<CUdevice, Result<Device, Error>>>,
}

struct Device {
    primary: CUcontext,
    tpcs: Tpcs,
    /// The green contexts created so far, by their TPCs.
    green_contexts: FxHashMap<Vec<usize>, GreenContext>,
    /// The green context for the whole program, once it has been created.
    masked_context: Option<CUcontext>,
}

// SAFETY: the driver's handles are valid on every thread.
unsafe impl Send for Device {}

impl Masks {
    pub fn new(driver: &'static Driver, outbox: &'static Outbox, allowed: Option<TpcSet>) -> Self {
        Self { driver, outbox, allowed, devices: Mutex::default() }
    }

    pub fn before(&self, call: &Call) {
        let outcome = match call.kind {
            // SAFETY: that call's argument is a device.
            Kind::ResetDevice => self.forget(unsafe { call.argument(0) }),
            Kind::Other | Kind::StartProfiler | Kind::StopProfiler => Ok(()),
            _ => self.allowed.as_ref().map_or(Ok(()), |allowed| self.confine(allowed)),
        };
        if let Err(error) = outcome {
            self.outbox.fail(&format_args!("cannot apply the TPC mask: {error}"));
        }
    }

    fn confine(&self, allowed: &TpcSet) -> Result<(), Error> {
        let driver = self.driver;
        // SAFETY: the calls take only places for their answers.
        let (context, number) =
            unsafe { (get!(driver, cuCtxGetCurrent()), get!(driver, cuCtxGetDevice())) };
        // Without a context, the call will fail or needs none.
        let (Ok(context), Ok(number)) = (context, number) else { return Ok(()) };
        self.with_device(number, |device| {
            if context == device.primary {
                let masked_context = match device.masked_context {
                    Some(masked_context) => masked_context,
                    None => device.green(allowed.among(device.tpcs.len()))?.context,
                };
                device.masked_context = Some(masked_context);
                // SAFETY: the context lives until the device is reset.
                return unsafe { call!(driver, cuCtxSetCurrent(masked_context)) };
            }
            match device.green_contexts.values().any(|green| green.context == context) {
                true => Ok(()),
                false => Err(Error::new("the program uses a context of its own")),
            }
        })
    }

    fn with_device<T>(
        &self,
        number: CUdevice,
        work: impl FnOnce(&mut Device) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut devices = lock(&self.devices);
        let device = devices.entry(number).or_insert_with(|| Device::new(self.driver, number));
        work(device.as_mut().map_err(|error| error.clone())?)
    }

    /// Forgets a device's contexts, since a reset destroys the primary one and all derived from it.
    fn forget(&self, number: CUdevice) -> Result<(), Error> {
        let Some(Ok(device)) = lock(&self.devices).remove(&number) else { return Ok(()) };
        // SAFETY: the primary context is still there.
        unsafe {
            if device.masked_context == Some(get!(self.driver, cuCtxGetCurrent())?) {
                call!(self.driver, cuCtxSetCurrent(device.primary))?;
            }
        }
        Ok(())
    }
}

impl Device {
    fn new(driver: &'static Driver, number: CUdevice) -> Result<Self, Error> {
        // SAFETY: the context is retained, for as long as the process or until a reset.
        let (primary, _current) = unsafe {
            let primary = get!(driver, cuDevicePrimaryCtxRetain(number))?;
            (primary, ContextGuard::push(driver, primary)?)
        };
        let tpcs = Tpcs::measure(driver, number, &Kernels::load(driver)?)?;
        Ok(Self { primary, tpcs, green_contexts: FxHashMap::default(), masked_context: None })
    }

    fn green(&mut self, tpcs: Vec<usize>) -> Result<&GreenContext, Error> {
        use std::collections::hash_map::Entry;
        match self.green_contexts.entry(tpcs) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(new) => {
                let green = self.tpcs.context(new.key())?;
                Ok(new.insert(green))
            }
        }
    }
}
