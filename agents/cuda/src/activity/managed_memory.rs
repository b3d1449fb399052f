//! Switches on CUPTI's records of migrations and page faults.

use cuda_protocol::Message;
use cupti_sys::call;
use cupti_sys::cupti::*;

use super::Activity;

const COUNTERS: [CUpti_ActivityUnifiedMemoryCounterKind; 5] = [
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
    CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
];

impl Activity {
    /// Called on entry to each call that allocates. CUPTI takes these settings only after `cuInit`.
    pub(super) fn before_allocation(&self) {
        if !self.connection.settings.with_memory || self.shared.get().is_some() {
            return;
        }
        self.first_allocation.call_once(|| {
            let mut counters = COUNTERS.map(|kind| CUpti_ActivityUnifiedMemoryCounterConfig {
                scope: CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
                kind,
                deviceId: 0,
                enable: 1,
            });
            let (cupti, count) = (self.cupti, counters.len() as u32);
            // SAFETY: the settings come with their count.
            let enabled = unsafe {
                call!(
                    cupti,
                    cuptiActivityConfigureUnifiedMemoryCounter(counters.as_mut_ptr(), count)
                )
                .and_then(|()| {
                    call!(cupti, cuptiActivityEnable(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER))
                })
            };
            if let Err(error) = enabled {
                let text = format!("migrations and page faults are not recorded: {error}");
                self.connection.outbox.sender().send(&Message::Notice(&text));
            }
        });
    }
}
