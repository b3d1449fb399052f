//! After a launch call: queues its traced kernels for the readout, and reports the others.

use agent_runtime::isolation;
use cuda_protocol::{Launch, Message, Probe, Work};
use cupti_sys::Error;
use cupti_sys::driver::{CUfunction, CUstream};
use cupti_sys::sanitizer::Sanitizer_LaunchData;

use super::{Launched, Plan, Tracer};
use crate::calls::LaunchShape;
use crate::cost;
use crate::sm::Probes;
use crate::sm::kernels::{stream_id, usable_sms};
use crate::sm::readout::Pending;
use crate::sm::table::{PASSED_OFFSET, Traced};

/// Estimates of the delay that tracing causes the program, in nanoseconds.
const LAUNCH_COST: u64 = 1500;
const STAMP_COST: u64 = 8000;
const RECORDED_WARP_COST: u64 = 200;

/// A kernel that the driver has submitted.
pub struct Submitted {
    function: CUfunction,
    stream: CUstream,
    grid: [u32; 3],
    block: [u32; 3],
    cluster: [u32; 3],
    grid_id: u64,
}

impl Submitted {
    pub fn new(data: &Sanitizer_LaunchData) -> Self {
        let cluster = [data.clusterDim_x, data.clusterDim_y, data.clusterDim_z];
        Self {
            function: data.function,
            stream: if data.apiStream.is_null() { data.stream } else { data.apiStream },
            grid: [data.gridDim_x, data.gridDim_y, data.gridDim_z],
            block: [data.blockDim_x, data.blockDim_y, data.blockDim_z],
            cluster: if cluster.contains(&0) { [0; 3] } else { cluster },
            grid_id: data.gridId,
        }
    }
}

impl Tracer {
    /// `seen` is `None` if the call failed, and empty if it was captured into a graph.
    pub fn submit(
        &mut self,
        mut plan: Plan,
        seen: Option<&[Submitted]>,
        stream: CUstream,
    ) -> Result<(), Error> {
        let (libraries, is_graph) = (self.libraries, matches!(plan.content, Launched::Graph(..)));
        if is_graph && plan.known.is_none() {
            self.node_callbacks.after_callbacks();
        }
        let known = plan.known.as_deref().filter(|_| seen.is_some()).unwrap_or_default();
        let seen = seen.filter(|_| plan.known.is_none()).unwrap_or_default();
        let may_remember = is_graph && plan.memory.is_none() && !self.needs_each_node();
        libraries.cost.add_fixed(cost::UNTIMED_LAUNCH);
        let Some(context) =
            self.contexts.iter_mut().find(|context| plan.readout.is_of(context.handle))
        else {
            return Ok(());
        };
        libraries.outbox.send_devices(libraries.driver);
        let stream = seen.first().filter(|_| !is_graph).map_or(stream, |kernel| kernel.stream);
        // SAFETY: the stream is that of the call, which has not returned yet.
        let (id, sms) = unsafe {
            let is_traced = plan.memory.is_some() && !seen.is_empty();
            (
                if seen.is_empty() && known.is_empty() {
                    0
                } else {
                    stream_id(libraries.driver, stream)
                },
                if is_traced { usable_sms(libraries.driver, stream) } else { 0 },
            )
        };
        let work = Work {
            device: context.device as u32,
            stream: id,
            start: plan.time,
            nanoseconds: None,
            origin: crate::call_tracer::origin(),
        };
        if !known.is_empty() {
            let mut sender = libraries.outbox.sender();
            known.iter().for_each(|&launch| sender.send(&Message::Kernel(work, launch)));
        }
        let (mut traced, mut untimed, mut cost, mut needs_stamp) =
            (Vec::new(), Vec::new(), 0, is_graph);
        let mut stamped = None;
        // Of a graph with conditional nodes, only these kernels are known to run.
        let mut certain = match &plan.content {
            Launched::Graph(_, graph) if graph.has_conditions => Some(graph.kernels.clone()),
            _ => None,
        };
        for (index, kernel) in seen.iter().enumerate() {
            let Some(known) = context.catalog.kernel(libraries, kernel.function, &self.filter)
            else {
                libraries.outbox.sender().lose(1);
                continue;
            };
            if let Some(shapes) = &mut certain {
                let key = (known.function, kernel.grid, kernel.block);
                match shapes.iter().position(|it| (it.function, it.grid, it.block) == key) {
                    Some(position) => _ = shapes.swap_remove(position),
                    None => continue,
                }
            }
            // The driver mostly shows a graph's kernels in the order of its nodes.
            let planned = plan.content.shapes().get(index).into_iter().chain(plan.content.shapes());
            let mut alike =
                planned.filter(|shape| (shape.grid, shape.block) == (kernel.grid, kernel.block));
            let planned = alike.find(|shape| !is_graph || shape.function == known.function);
            let dynamic_shared_memory = planned.map_or(0, |shape| shape.dynamic_shared_memory);
            let shape = LaunchShape {
                function: known.function,
                grid: kernel.grid,
                block: kernel.block,
                dynamic_shared_memory,
            };
            let launch = Launch {
                grid: kernel.grid,
                block: kernel.block,
                cluster: kernel.cluster,
                dynamic_shared_memory,
                ..known.launch
            };
            let module = context.modules.entry(known.module).or_default();
            module.probes_are_fixed |= is_graph;
            let (probes, is_wanted) = (module.probes, plan.is_wanted && known.is_wanted);
            let Some((_, layout)) =
                plan.memory.as_ref().filter(|_| is_wanted && probes != Probes::None)
            else {
                if plan.held.is_some() && stamped.is_none() {
                    stamped = Some((work, launch));
                    continue;
                }
                let mut sender = libraries.outbox.sender();
                sender.send(&Message::Kernel(work, launch));
                sender.lose(is_wanted.into());
                untimed.extend(may_remember.then_some(launch));
                continue;
            };
            let has_exits = probes == Probes::EnterAndExit;
            let blocks_per_sm = planned
                .map_or(0, |_| context.catalog.blocks_per_sm(libraries.driver, &shape, probes));
            // The starts of later waves show how long a block takes. With few, the stream must.
            needs_stamp |=
                !has_exits && shape.blocks() < 4 * u64::from(blocks_per_sm.max(1) * sms.max(1));
            cost += LAUNCH_COST
                + if has_exits { shape.warps() * 3 / 2 } else { shape.warps() / 25 }
                + shape.warps().min(layout.warps as u64) * RECORDED_WARP_COST;
            self.launches += 1;
            let probe =
                Probe { number: self.launches, sms, blocks_per_sm, is_end_inferred: !has_exits };
            traced.push(Traced::new(layout.offset(kernel.grid_id), work, launch, probe));
        }
        if let Some(held) = plan.held.take() {
            let (cost, is_queued) = held.finish(context, stamped);
            self.stamps.charge(cost, plan.time);
            libraries.cost.add(cost);
            if let Some((work, launch)) = stamped.filter(|_| !is_queued) {
                libraries.outbox.sender().send(&Message::Kernel(work, launch));
            }
        }
        if let Launched::Graph(graph, content) = &plan.content
            && !content.has_hidden
            && !untimed.is_empty()
            && untimed.len() == seen.len()
        {
            self.node_callbacks.remember(*graph, untimed);
        }
        let Some((part, layout)) = plan.memory else { return Ok(()) };
        // Whatever ran may write to the memory, traced or not, until a stamp shows it to be over.
        let has_stamp = !seen.is_empty() && (needs_stamp || traced.is_empty());
        let passed = plan.readout.address(part.start + PASSED_OFFSET);
        // SAFETY: the stream is the call's, and the memory is the launch's.
        if has_stamp && let Err(error) = unsafe { context.kernels.stamp(stream, passed) } {
            // Nothing will show when the memory is free again, so it stays taken.
            traced.iter().for_each(|kernel| plan.readout.lose(kernel));
            return Err(error);
        }
        // A graph's launch takes much longer if its nodes get new memory.
        let in_call = if is_graph { isolation::now() - plan.time } else { 0 };
        context.charge(cost + in_call + u64::from(has_stamp) * STAMP_COST);
        plan.readout.queue(Pending::new(part, layout, traced, has_stamp));
        Ok(())
    }
}
