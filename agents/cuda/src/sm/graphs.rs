//! The kernels in a CUDA graph.

use std::ptr::null_mut;

use cupti_sys::driver::*;
use cupti_sys::{Error, call};
use rustc_hash::FxHashMap;

use crate::calls::LaunchShape;

#[derive(Default)]
pub struct GraphKernels {
    pub kernels: Vec<LaunchShape>,
    /// The position among those of each kernel node.
    pub nodes: FxHashMap<CUgraphNode, usize>,
    /// Whether the graph may have more kernels, which the driver does not list.
    pub has_hidden: bool,
    /// Whether it has conditional nodes. The Sanitizer reports each kernel in them once per launch
    /// of the graph, however many times it then runs, if at all.
    pub has_conditions: bool,
}

/// It reads only the fields that every version of the parameters has.
///
/// # Safety
/// `launch` points to a kernel node's parameters.
pub unsafe fn node_shape(launch: *const CUDA_KERNEL_NODE_PARAMS) -> LaunchShape {
    // SAFETY: the caller's promise.
    unsafe {
        LaunchShape {
            function: (*launch).func,
            grid: [(*launch).gridDimX, (*launch).gridDimY, (*launch).gridDimZ],
            block: [(*launch).blockDimX, (*launch).blockDimY, (*launch).blockDimZ],
            dynamic_shared_memory: (*launch).sharedMemBytes,
        }
    }
}

impl GraphKernels {
    /// # Safety
    /// `graph` is live, or is a handle that the driver refuses.
    pub unsafe fn of(driver: &Driver, graph: CUgraph) -> Self {
        let mut content = Self::default();
        // SAFETY: the caller's promise.
        content.has_hidden |= unsafe { content.add(driver, graph) }.is_err();
        content
    }

    unsafe fn add(&mut self, driver: &Driver, graph: CUgraph) -> Result<(), Error> {
        let (mut count, mut kind, mut child) = (0, 0, null_mut());
        let mut launch = CUDA_KERNEL_NODE_PARAMS::default();
        // SAFETY: the nodes come with their count, and each is asked only what its kind can tell.
        unsafe {
            call!(driver, cuGraphGetNodes(graph, null_mut(), &mut count))?;
            let mut nodes = vec![null_mut(); count];
            if count > 0 {
                call!(driver, cuGraphGetNodes(graph, nodes.as_mut_ptr(), &mut count))?;
            }
            for node in nodes {
                call!(driver, cuGraphNodeGetType(node, &mut kind))?;
                match kind {
                    CU_GRAPH_NODE_TYPE_KERNEL => {
                        call!(driver, cuGraphKernelNodeGetParams_v2(node, &mut launch))?;
                        self.nodes.insert(node, self.kernels.len());
                        let shape = node_shape(&launch);
                        let function =
                            if launch.func.is_null() { launch.kern.cast() } else { launch.func };
                        self.kernels.push(LaunchShape { function, ..shape });
                    }
                    CU_GRAPH_NODE_TYPE_GRAPH => {
                        call!(driver, cuGraphChildGraphNodeGetGraph(node, &mut child))?;
                        self.add(driver, child)?;
                    }
                    CU_GRAPH_NODE_TYPE_CONDITIONAL => {
                        (self.has_hidden, self.has_conditions) = (true, true)
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}
