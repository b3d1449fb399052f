//! The Sanitizer's callbacks.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering;

use agent_runtime::isolation::{self, lock};
use cuda_protocol::{Direction, Message, Work};
use cupti_sys::driver::{CU_GRAPH_NODE_TYPE_KERNEL, CUstream};
use cupti_sys::sanitizer::*;
use cupti_sys::{Error, call, get};

use super::context::Context;
use super::tracer::{Plan, Submitted};
use super::{Change, SmTracing};
use crate::calls::{Call, Kind};
use crate::{Agent, Tool, dynamic_parallelism};

thread_local! {
    /// The plan for this thread's current launch call, and the kernels that it has submitted so
    /// far.
    static LAUNCH: RefCell<(Option<Plan>, Vec<Submitted>)> = const { RefCell::new((None, Vec::new())) };
}

pub fn subscribe(
    sanitizer: &Sanitizer,
    with_runtime: bool,
) -> Result<Sanitizer_SubscriberHandle, Error> {
    let single = [
        (SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED),
        (SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING),
        (SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_LOADED),
        (SANITIZER_CB_DOMAIN_RESOURCE, SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING),
        (SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CBID_LAUNCH_BEGIN),
        (SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN),
    ];
    // SAFETY: the callback stays valid for the life of the process.
    unsafe {
        let handle = get!(sanitizer, sanitizerSubscribe(Some(callback), ptr::null_mut()))
            .map_err(|error| Error::new(format!("{error}; the program may use CUPTI already")))?;
        let domains = [
            SANITIZER_CB_DOMAIN_DRIVER_API,
            SANITIZER_CB_DOMAIN_MEMCPY,
            SANITIZER_CB_DOMAIN_MEMSET,
        ];
        for domain in
            domains.into_iter().chain(with_runtime.then_some(SANITIZER_CB_DOMAIN_RUNTIME_API))
        {
            call!(sanitizer, sanitizerEnableDomain(1, handle, domain))?;
        }
        for (domain, id) in single {
            call!(sanitizer, sanitizerEnableCallback(1, handle, domain, id))?;
        }
        Ok(handle)
    }
}

unsafe extern "C" fn callback(
    _: *mut c_void,
    domain: Sanitizer_CallbackDomain,
    id: u32,
    data: *const c_void,
) {
    let Some(agent @ Agent { tool: Tool::Sanitizer(sms), .. }) = crate::agent() else { return };
    // SAFETY: the domain and the id say what the data is.
    let outcome = unsafe {
        if domain == SANITIZER_CB_DOMAIN_RESOURCE {
            // The agent's own calls can create contexts too.
            let handle = || sms.on_resource(id, data);
            isolation::without_callbacks(handle).or_else(|| isolation::catch_panics(handle))
        } else {
            isolation::without_callbacks(|| match domain {
                SANITIZER_CB_DOMAIN_DRIVER_API | SANITIZER_CB_DOMAIN_RUNTIME_API => {
                    let data = &*data.cast::<Sanitizer_CallbackData>();
                    let result = (data.callbackSite == SANITIZER_API_EXIT)
                        .then_some(data.functionReturnValue);
                    let function = (domain == SANITIZER_CB_DOMAIN_DRIVER_API, id);
                    let call = Call::new(function, data.functionName, data.functionParams, result);
                    call.map_or(Ok(()), |call| {
                        sms.around_call(agent, &call)?;
                        sms.stop_if_needless(agent, &call, (domain, id))
                    })
                }
                SANITIZER_CB_DOMAIN_LAUNCH => sms.on_kernel(&*data.cast()),
                SANITIZER_CB_DOMAIN_GRAPHS => {
                    match &*data.cast::<Sanitizer_GraphNodeLaunchData>() {
                        node if node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL => {
                            sms.on_kernel(node.__bindgen_anon_1.launchData.as_ref())
                        }
                        _ => Ok(()),
                    }
                }
                SANITIZER_CB_DOMAIN_MEMCPY => sms.on_copy(&*data.cast()),
                SANITIZER_CB_DOMAIN_MEMSET => {
                    let set = &*data.cast::<Sanitizer_MemsetData>();
                    let bytes = set.width * set.height.max(1) * u64::from(set.elementSize);
                    sms.on_transfer(set.stream, |work| Message::Memset(work, bytes))
                }
                _ => Ok(()),
            })
        }
    };
    if let Some(Err(error)) = outcome {
        agent.outbox.fail(&error);
    }
}

impl SmTracing {
    /// # Safety
    /// `data` is that of the resource callback `id`.
    unsafe fn on_resource(&self, id: u32, data: *const c_void) -> Result<(), Error> {
        // SAFETY: the caller's promise. Both kinds of data start with the context.
        unsafe {
            let created = data.cast::<Sanitizer_ResourceContextData>();
            let module = data.cast::<Sanitizer_ResourceModuleData>();
            match id {
                SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED
                    if !self.libraries.outbox.is_closed() =>
                {
                    let context =
                        Context::new(self.libraries, (*created).context, (*created).device)?;
                    lock(&self.readouts).push(context.readout.clone());
                    lock(&self.changes).push(Change::NewContext(context.into()));
                }
                SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING => {
                    let handle = (*created).context;
                    lock(&self.changes).push(Change::Gone(handle.addr()));
                    let readout =
                        lock(&self.readouts).extract_if(.., |readout| readout.is_of(handle)).next();
                    readout.inspect(|readout| readout.close());
                }
                SANITIZER_CBID_RESOURCE_MODULE_LOADED
                    if dynamic_parallelism::check(
                        self.libraries.outbox,
                        (*module).pCubin,
                        (*module).cubinSize,
                    ) =>
                {
                    lock(&self.changes).push(Change::NestedLaunches((*module).module.addr()));
                }
                SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING => {
                    lock(&self.changes).push(Change::Gone((*module).module.addr()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Handles a call's entry or exit. The call tracer sees the entry first and the exit last, so
    /// that the call's origin is still set when its work is reported.
    fn around_call(&self, agent: &Agent, call: &Call) -> Result<(), Error> {
        let observe = || agent.calls.on_call(call, None);
        if call.result.is_none() {
            agent.masks.before(call);
            observe();
        }
        let outcome = self.on_call(call);
        if call.result.is_some() {
            observe();
        }
        outcome
    }

    /// The Sanitizer does not list the driver's functions, so each one that needs no callback is
    /// switched off after its first. Libraries call several of them for each launch.
    fn stop_if_needless(
        &self,
        agent: &Agent,
        call: &Call,
        (domain, id): (u32, u32),
    ) -> Result<(), Error> {
        let (settings, function) = (&agent.connection.settings, call.function);
        let is_needed = !matches!(call.kind, Kind::Work | Kind::Other)
            || function.submits
            || function.waits
            || function.memory.is_some()
            || settings.with_calls
            || settings.tpcs.is_some();
        let subscriber = self.subscriber.load(Ordering::Acquire);
        if is_needed || call.result.is_none() || subscriber.is_null() {
            return Ok(());
        }
        // SAFETY: the subscription is never ended.
        unsafe {
            call!(self.libraries.sanitizer, sanitizerEnableCallback(0, subscriber, domain, id))
        }
    }

    fn on_call(&self, call: &Call) -> Result<(), Error> {
        let tracer = || {
            let mut tracer = lock(&self.tracer);
            lock(&self.changes).drain(..).for_each(|change| tracer.update(change));
            tracer
        };
        match (call.kind, call.result) {
            (Kind::Work | Kind::Copy | Kind::Other, _) => Ok(()),
            (Kind::Launch | Kind::LaunchEx | Kind::GraphLaunch, None) => {
                let mut tracer = tracer();
                let plan = tracer.plan(call, &self.launching)?;
                LAUNCH
                    .try_with(|launch| {
                        self.launching.fetch_add(plan.is_some().into(), Ordering::AcqRel);
                        launch.borrow_mut().0 = plan;
                    })
                    .or(Ok(()))
            }
            (Kind::Launch | Kind::LaunchEx | Kind::GraphLaunch, Some(result)) => {
                let submit = |launch: &RefCell<(Option<Plan>, Vec<Submitted>)>| {
                    let (plan, seen) = &mut *launch.borrow_mut();
                    let Some(plan) = plan.take() else { return Ok(()) };
                    self.launching.fetch_sub(1, Ordering::AcqRel);
                    let stream = match call.kind {
                        // SAFETY: a graph's launch has its stream as the second argument.
                        Kind::GraphLaunch => unsafe { call.argument(1) },
                        _ => ptr::null_mut(),
                    };
                    let submitted = tracer().submit(plan, (result == 0).then_some(seen), stream);
                    seen.clear();
                    submitted
                };
                LAUNCH.try_with(submit).unwrap_or(Ok(()))
            }
            (Kind::UnloadModule | Kind::Unload | Kind::ResetDevice, _) => {
                tracer().on_unload(call);
                Ok(())
            }
            _ => tracer().on_graph_call(call, &self.launching),
        }
    }

    /// Handles the launch of one kernel. The driver holds its locks during this callback.
    fn on_kernel(&self, data: &Sanitizer_LaunchData) -> Result<(), Error> {
        let memory = LAUNCH.try_with(|launch| {
            let (plan, seen) = &mut *launch.borrow_mut();
            seen.extend(plan.is_some().then(|| Submitted::new(data)));
            plan.as_ref().map_or(0, Plan::probe_address)
        });
        let memory = ptr::without_provenance(memory.unwrap_or(0) as usize);
        // SAFETY: the handles are the callback's own.
        unsafe {
            call!(
                self.libraries.sanitizer,
                sanitizerSetLaunchCallbackData(data.hLaunch, data.function, data.hStream, memory)
            )
        }
    }

    fn on_copy(&self, copy: &Sanitizer_MemcpyData) -> Result<(), Error> {
        let direction = match copy.direction {
            SANITIZER_MEMCPY_DIRECTION_HOST_TO_HOST => Direction::HostToHost,
            SANITIZER_MEMCPY_DIRECTION_HOST_TO_DEVICE => Direction::HostToDevice,
            SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_HOST => Direction::DeviceToHost,
            SANITIZER_MEMCPY_DIRECTION_DEVICE_TO_DEVICE => Direction::DeviceToDevice,
            _ => Direction::Unknown,
        };
        let stream = if copy.srcStream.is_null() { copy.dstStream } else { copy.srcStream };
        self.on_transfer(stream, |work| Message::Copy(work, direction, copy.size))
    }

    /// Reports a copy or a memset. Without CUPTI, only the time of the API call is known.
    fn on_transfer(
        &self,
        stream: CUstream,
        message: impl FnOnce(Work) -> Message<'static>,
    ) -> Result<(), Error> {
        let driver = self.libraries.driver;
        // SAFETY: the stream is the callback's own.
        let (device, stream) =
            unsafe { (get!(driver, cuCtxGetDevice()), super::kernels::stream_id(driver, stream)) };
        self.libraries.outbox.send_devices(driver);
        let mut sender = self.libraries.outbox.sender();
        match device {
            Ok(device) => sender.send(&message(Work {
                device: device as u32,
                stream,
                start: isolation::now(),
                nanoseconds: None,
                origin: crate::call_tracer::origin(),
            })),
            Err(_) => sender.lose(1),
        }
        Ok(())
    }
}
