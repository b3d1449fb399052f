//! Tracks stream captures, and sets the final probes of a graph's modules before it is
//! instantiated.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use cupti_sys::Error;
use cupti_sys::driver::*;

use super::Tracer;
use crate::calls::{Call, Kind, LaunchShape};
use crate::sm::Probes;
use crate::sm::graphs::{GraphKernels, node_shape};

impl Tracer {
    pub fn on_graph_call(&mut self, call: &Call, launching: &AtomicUsize) -> Result<(), Error> {
        // SAFETY: the kind of the call says what its arguments are.
        unsafe {
            match (call.kind, call.result) {
                (Kind::BeginCapture, None) => self.captures += 1,
                // These results end a capture. The others leave it, or there was none.
                (Kind::BeginCapture, Some(1..))
                | (
                    Kind::EndCapture,
                    Some(
                        CUDA_SUCCESS
                        | CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                        | CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                    ),
                ) => {
                    self.captures = self.captures.saturating_sub(1);
                }
                (Kind::Instantiate | Kind::UpdateGraph, None) => {
                    call.report_device_launch(self.libraries.outbox);
                    return self.pin(
                        &GraphKernels::of(self.libraries.driver, call.argument(1)),
                        launching,
                    );
                }
                (Kind::Instantiate | Kind::UpdateGraph, Some(CUDA_SUCCESS)) => {
                    let graph = match call.kind {
                        Kind::Instantiate => *call.argument::<*const CUgraphExec>(0),
                        _ => call.argument(0),
                    };
                    let mut content = GraphKernels::of(self.libraries.driver, call.argument(1));
                    self.resolve(&mut content);
                    self.node_callbacks.forget(graph);
                    #[allow(
                        clippy::arc_with_non_send_sync,
                        reason = "the tracer moves between threads"
                    )]
                    self.graphs.insert(graph, Arc::new(content));
                }
                (Kind::UpdateKernelNode, None) if self.keeps_shape(call) => {}
                (Kind::UpdateNode | Kind::UpdateKernelNode, None) => {
                    // The graph's content no longer says what this node launches.
                    let graph = call.argument(0);
                    self.node_callbacks.forget(graph);
                    self.changed_graphs.insert(graph);
                    return self.pin(
                        &GraphKernels { has_hidden: true, ..GraphKernels::default() },
                        launching,
                    );
                }
                (Kind::EnableNode, None) => self.node_callbacks.forget(call.argument(0)),
                (Kind::DestroyGraph, None) => {
                    let graph = call.argument(0);
                    self.node_callbacks.forget(graph);
                    self.changed_graphs.remove(&graph);
                    self.graphs.remove(&graph);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether an update of a kernel node changes only the kernel's arguments, as XLA's do in every
    /// step.
    ///
    /// # Safety
    /// The call is of [`Kind::UpdateKernelNode`].
    unsafe fn keeps_shape(&mut self, call: &Call) -> bool {
        // SAFETY: the caller's promise.
        let (graph, node, new) = unsafe {
            let new = call.argument::<*const CUDA_KERNEL_NODE_PARAMS>(2);
            (call.argument(0), call.argument(1), (!new.is_null()).then(|| node_shape(new)))
        };
        let content = self.graphs.get(&graph).filter(|_| !self.changed_graphs.contains(&graph));
        let old = content.and_then(|content| Some(content.kernels[*content.nodes.get(&node)?]));
        let (Some(old), Some(new), Some(index)) = (old, new, self.current()) else { return false };
        let catalog = &mut self.contexts[index].catalog;
        let kernel = (!new.function.is_null())
            .then(|| catalog.kernel(self.libraries, new.function, &self.filter));
        kernel.flatten().is_some_and(|it| LaunchShape { function: it.function, ..new } == old)
    }

    /// Replaces each `CUkernel` handle by its function in the current context.
    fn resolve(&mut self, content: &mut GraphKernels) {
        let Some(index) = self.current() else { return };
        for shape in &mut content.kernels {
            let kernel =
                self.contexts[index].catalog.kernel(self.libraries, shape.function, &self.filter);
            shape.function = kernel.map_or(shape.function, |kernel| kernel.function);
        }
    }

    fn pin(&mut self, content: &GraphKernels, launching: &AtomicUsize) -> Result<(), Error> {
        let Some(index) = self.current() else { return Ok(()) };
        let may_patch = self.may_patch();
        let context = &mut self.contexts[index];
        // A module with any large launch goes without exit probes, since it keeps what it gets.
        let mut shapes = content.kernels.clone();
        shapes.sort_by_key(|shape| shape.warps());
        let mut modules = Vec::new();
        for shape in shapes {
            let Some(kernel) = context.catalog.kernel(self.libraries, shape.function, &self.filter)
            else {
                continue;
            };
            let module = context.modules.entry(kernel.module).or_default();
            if kernel.is_wanted {
                module.note_launch(shape.warps());
            }
            let probes = match module.best_probes(self.with_warps) {
                _ if !kernel.is_wanted => module.probes,
                // Exit probes would slow the graph between the windows too.
                _ if self.interval.is_none() && !self.with_warps => Probes::Enter,
                best => best,
            };
            modules.push((kernel.module, probes));
        }
        // For each module, its last wanted kernel decides.
        modules.sort_by_key(|&(handle, probes)| (handle, probes != Probes::None));
        let mut chosen: rustc_hash::FxHashMap<_, _> = modules.into_iter().collect();
        let may_be_hidden = |handle: &&CUmodule| {
            content.has_hidden && !self.filter.excluded.contains(&handle.addr())
        };
        for &handle in context.modules.keys().filter(may_be_hidden) {
            chosen.entry(handle).or_insert(Probes::Enter);
        }
        chosen.retain(|handle, _| !context.modules[handle].probes_are_fixed);
        let can_patch = !chosen.is_empty()
            && may_patch
            && !context.readout.is_closed()
            && context.drain(launching);
        let mut outcome = Ok(());
        for (handle, probes) in chosen {
            if can_patch {
                outcome = outcome.and(context.patch(handle, probes, self.with_warps));
            }
            context.modules.entry(handle).or_default().probes_are_fixed = true;
        }
        outcome
    }
}
