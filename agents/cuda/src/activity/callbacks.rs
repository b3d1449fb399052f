//! CUPTI's callbacks, for calls and for contexts and modules.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

use agent_runtime::isolation;
use cupti_sys::cupti::*;
use cupti_sys::driver::Driver;
use cupti_sys::{Error, call, get};

use super::Subscriber;
use crate::calls::{Call, Kind};
use crate::dynamic_parallelism;

pub fn subscribe(cupti: &Cupti) -> Result<Subscriber, Error> {
    // SAFETY: the callback stays valid for the life of the process.
    unsafe { get!(cupti, cuptiSubscribe(Some(on), ptr::null_mut())) }.map(Subscriber)
}

pub fn unsubscribe(cupti: &Cupti, Subscriber(handle): Subscriber) -> Result<(), Error> {
    // SAFETY: the subscription is live.
    unsafe { call!(cupti, cuptiUnsubscribe(handle)) }
}

thread_local!(static IS_TO_FINALIZE: Cell<bool> = const { Cell::new(false) });

/// Unsubscribes, and detaches CUPTI from the driver.
pub fn finalize(
    cupti: &Cupti,
    driver: &Driver,
    Subscriber(handle): Subscriber,
) -> Result<(), Error> {
    // SAFETY: the subscription is live until CUPTI is finalized, and the calls take no pointers.
    unsafe {
        // NVIDIA says that it is safe to do as a call returns.
        call!(cupti, cuptiEnableDomain(1, handle, CUPTI_CB_DOMAIN_DRIVER_API))?;
        IS_TO_FINALIZE.set(true);
        let _ = call!(driver, cuCtxGetCurrent(&mut ptr::null_mut()));
        if IS_TO_FINALIZE.replace(false) { call!(cupti, cuptiFinalize()) } else { Ok(()) }
    }
}

pub unsafe extern "C" fn on(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    id: u32,
    data: *const c_void,
) {
    let Some((agent, activity)) = super::current() else { return };
    // SAFETY: the domain says what the data is.
    unsafe {
        if domain == CUPTI_CB_DOMAIN_RESOURCE {
            // The agent's own calls can create contexts too.
            let data = &*data.cast::<CUpti_ResourceData>();
            let handle = || {
                if id == CUPTI_CBID_RESOURCE_MODULE_LOADED {
                    let module = &*data.resourceDescriptor.cast::<CUpti_ModuleResourceData>();
                    dynamic_parallelism::check(agent.outbox, module.pCubin, module.cubinSize);
                }
                activity.pcs.iter().for_each(|pcs| pcs.on_resource(agent.driver, id, data));
            };
            isolation::without_callbacks(handle).or_else(|| isolation::catch_panics(handle));
            return;
        }
        let data = &*data.cast::<CUpti_CallbackData>();
        let result =
            (data.callbackSite == CUPTI_API_EXIT).then_some(data.functionReturnValue.cast_const());
        let observed = isolation::without_callbacks(|| {
            let function = (domain == CUPTI_CB_DOMAIN_DRIVER_API, id);
            let call = Call::new(function, data.functionName, data.functionParams, result)?;
            if result.is_none() {
                agent.masks.before(&call);
                if matches!(call.kind, Kind::CreateGraph | Kind::BeginCapture | Kind::Instantiate) {
                    activity.end_windows();
                }
                if call.kind == Kind::Instantiate {
                    activity.before_graph(agent.driver, &call);
                }
                if call.function.memory.is_some() {
                    activity.before_allocation();
                }
            }
            let (id, origin) = agent.calls.on_call(&call, Some(data.correlationId))?;
            activity.origins.store(id, origin);
            Some(())
        });
        if observed.is_none() && result.is_some() && IS_TO_FINALIZE.replace(false) {
            IS_TO_FINALIZE.set(call!(activity.cupti, cuptiFinalize()).is_err());
        }
    }
}
