//! Spares a graph the callback for each of its nodes, where no window is open.
//!
//! A graph's first launch after a window still gets the callbacks. They take the probes' memory
//! from its nodes, and show which kernels it runs. Later launches report those same kernels, until
//! the graph changes or a window opens.

use std::ptr::null_mut;
use std::sync::Arc;

use cuda_protocol::Launch;
use cupti_sys::driver::CUgraphExec;
use cupti_sys::sanitizer::*;
use cupti_sys::{Error, call};
use rustc_hash::FxHashMap;

pub struct NodeCallbacks {
    pub subscriber: Sanitizer_SubscriberHandle,
    is_on: bool,
    /// The launches in progress that need the callbacks. The switch is the same for all threads.
    users: usize,
    known: FxHashMap<CUgraphExec, Arc<[Launch]>>,
}

impl NodeCallbacks {
    pub fn new() -> Self {
        Self { subscriber: null_mut(), is_on: true, users: 0, known: FxHashMap::default() }
    }

    /// Returns the graph's kernels if they are known and may be used. Otherwise the launch gets the
    /// callbacks, and must be followed by [`Self::after_callbacks`].
    pub fn before_launch(
        &mut self,
        sanitizer: &Sanitizer,
        graph: Option<CUgraphExec>,
    ) -> Result<Option<Arc<[Launch]>>, Error> {
        let known = graph.and_then(|graph| self.known.get(&graph)).cloned();
        let is_needed = known.is_none() || self.users > 0;
        if is_needed != self.is_on {
            let (domain, id) =
                (SANITIZER_CB_DOMAIN_GRAPHS, SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN);
            // SAFETY: the subscription is never ended.
            unsafe {
                call!(
                    sanitizer,
                    sanitizerEnableCallback(is_needed.into(), self.subscriber, domain, id)
                )
            }?;
            self.is_on = is_needed;
        }
        self.users += usize::from(known.is_none());
        Ok(known)
    }

    pub fn after_callbacks(&mut self) {
        self.users = self.users.saturating_sub(1);
    }

    pub fn remember(&mut self, graph: CUgraphExec, kernels: Vec<Launch>) {
        self.known.insert(graph, kernels.into());
    }

    pub fn forget(&mut self, graph: CUgraphExec) {
        self.known.remove(&graph);
    }

    pub fn forget_all(&mut self) {
        self.known.clear();
    }
}
