//! What must change in a process that uses CUDA graphs.
//!
//! With peer-to-peer copies enabled (`CUPTI_ACTIVITY_KIND_MEMCPY2`), CUPTI 13.0 corrupts a graph
//! that has copy nodes whenever it delivers a buffer between two launches of that graph. The GPU
//! then writes a timestamp to a wild address, and the program gets `CUDA_ERROR_LAUNCH_FAILED`. No
//! size of buffer and no way of flushing avoids that, so these records end before the first graph.
//!
//! With PC sampling, the records of any copy or memset node can do the same. Then all those end
//! before the first graph, and peer-to-peer copies are never enabled. Nor are they with a budget.
//!
//! A graph that was made between two windows of a budget crashes the program when it is launched
//! within one. So the first graph opens a window that never closes.

use agent_runtime::isolation::lock;
use cuda_protocol::{Message, Settings};
use cupti_sys::cupti::*;
use cupti_sys::driver::Driver;

use super::{Activity, Windows};
use crate::calls::Call;

/// The first release that was seen to be free of that fault.
const SAFE_WITH_PEER_COPIES: u32 = 130_500;
/// The CUPTI of CUDA 12.5. NVIDIA's release notes say that older ones can crash in `cuptiFinalize`
/// if graphs are used.
const SAFE_TO_FINALIZE: u32 = 23;

impl Activity {
    /// Called on entry to each call that begins or instantiates a graph.
    pub(super) fn end_windows(&self) {
        if self.connection.settings.budget.is_none() {
            return;
        }
        // Other threads wait here, as in `before_graph`.
        self.first_graph_call.call_once(|| {
            let mut state = lock(&self.state);
            let is_paused = state.windows.as_mut().is_some_and(Windows::open_for_good);
            if let Some(Err(error)) = is_paused.then(|| self.enable_kinds()) {
                self.connection.outbox.fail(&error);
            }
            self.connection.cost.make_all_fixed();
        });
    }

    /// Called on entry to each call that instantiates a graph.
    pub(super) fn before_graph(&self, driver: &Driver, call: &Call) {
        let outbox = &self.connection.outbox;
        // Other threads wait here, since their graphs must not come first either.
        self.first_graph.call_once(|| {
            if self.pcs.is_some() && !self.can_trace_peer_copies_with_graphs() {
                self.disable(CUPTI_ACTIVITY_KIND_MEMCPY);
                self.disable(CUPTI_ACTIVITY_KIND_MEMSET);
                outbox.fail(
                    &"with PC sampling, copies and memsets are not recorded after its first CUDA \
                      graph, because that can crash it with this version of CUPTI",
                );
            } else if self.starts_with_peer_copies() && !self.can_trace_peer_copies_with_graphs() {
                self.disable(CUPTI_ACTIVITY_KIND_MEMCPY2);
                if outbox.send_devices(driver) && outbox.device_count() > 1 {
                    outbox.sender().send(&Message::Notice(
                        "copies between GPUs are not recorded after its first CUDA graph, because \
                         recording them can crash it with this version of CUPTI; the CUPTI of \
                         CUDA 13.5 records them",
                    ));
                }
            }
        });
        call.report_device_launch(outbox);
    }

    pub(super) fn starts_with_peer_copies(&self) -> bool {
        let Settings { pc_interval, budget, .. } = self.connection.settings;
        pc_interval.is_none() && budget.is_none() || self.can_trace_peer_copies_with_graphs()
    }

    /// Says so once, as soon as the process is known to have several GPUs.
    pub(super) fn report_missing_peer_copies(&self) {
        let outbox = &self.connection.outbox;
        if !self.starts_with_peer_copies() && outbox.device_count() > 1 {
            self.peer_notice.call_once(|| {
                outbox.sender().send(&Message::Notice(
                    "copies between GPUs are not recorded with PC sampling or --overhead, because \
                     that can crash it with this version of CUPTI; that of CUDA 13.5 records them",
                ));
            });
        }
    }

    pub(super) fn can_trace_peer_copies_with_graphs(&self) -> bool {
        self.version >= SAFE_WITH_PEER_COPIES
    }

    pub(super) fn can_finalize(&self) -> bool {
        self.version >= SAFE_TO_FINALIZE || !self.first_graph.is_completed()
    }
}
