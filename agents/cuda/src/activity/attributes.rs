//! The attributes of CUPTI that the agent changes while it is CUPTI's only client.

use cupti_sys::cupti::*;
use cupti_sys::{Error, call};

/// The earlier value of each attribute that the agent has changed.
#[derive(Default)]
pub struct Attributes(Vec<(CUpti_ActivityAttribute, u8)>);

impl Attributes {
    /// Call this before the callbacks for buffers are registered.
    pub fn change(&mut self, cupti: &Cupti) -> Result<(), Error> {
        // From device memory CUPTI has to copy the timestamps for each buffer, and the program's
        // launches wait for that. Under confidential computing, memory cannot be pinned.
        let _ = self.replace(cupti, CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, 1);
        // With a buffer for each thread, the default from CUPTI 13.0 on, a flush frees memory that
        // a thread in the middle of a launch still uses, and the program crashes.
        self.replace(cupti, CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER, 0)
    }

    /// Call this once all kinds of record are disabled and the buffers are flushed.
    pub fn restore(&mut self, cupti: &Cupti) {
        self.0.drain(..).for_each(|(attribute, value)| _ = set(cupti, attribute, value));
    }

    /// Does nothing if this release of CUPTI does not have the attribute.
    fn replace(
        &mut self,
        cupti: &Cupti,
        attribute: CUpti_ActivityAttribute,
        value: u8,
    ) -> Result<(), Error> {
        let mut earlier = 0u8;
        // SAFETY: the value is one byte, as that of each attribute here is.
        let known = unsafe {
            call!(cupti, cuptiActivityGetAttribute(attribute, &mut 1, (&raw mut earlier).cast()))
        };
        if known.is_ok() && earlier != value {
            set(cupti, attribute, value)?;
            self.0.push((attribute, earlier));
        }
        Ok(())
    }
}

fn set(cupti: &Cupti, attribute: CUpti_ActivityAttribute, mut value: u8) -> Result<(), Error> {
    // SAFETY: the value is one byte, as that of each attribute here is.
    unsafe { call!(cupti, cuptiActivitySetAttribute(attribute, &mut 1, (&raw mut value).cast())) }
}
