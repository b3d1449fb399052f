//! CUPTI's continuous PC sampling of one context.

use std::ffi::{CStr, c_char};
use std::mem::offset_of;
use std::time::Duration;

use cuda_protocol::PC_PERIOD_EXPONENT;
use cupti_sys::cupti::*;
use cupti_sys::{Error, call, get};

/// The number of instruction addresses that one call fetches.
const BATCH: usize = 2048;
/// The CUPTI of CUDA 12.4, which added a correlation id to each address's record.
const WITH_CORRELATION: u32 = 22;
const HARDWARE_BUFFER_LEN: usize = 64 << 20;
/// The prefix of the stall reasons. The other counters are totals, or count some samples twice.
const STALL_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
const STALL_AGAIN: &str = "_not_issued";
const UNKNOWN: &CStr = c"[unknown]";

/// Calls a CUPTI function whose only argument is a structure with its own size and a context.
macro_rules! request {
    ($this:expr, $function:ident, $type:ident { $($field:ident: $value:expr),* $(,)? }) => {
        call!($this.cupti, $function(&mut $type {
            size: size_of::<$type>(), pPriv: std::ptr::null_mut(), ctx: $this.context, $($field: $value,)*
        }))
    };
}

/// An instruction, and how often warps were seen at it for one reason.
pub struct Hit<'a> {
    pub cubin: u64,
    pub function: &'a CStr,
    /// The function's index within the cubin.
    pub function_index: u32,
    pub offset: u64,
    pub stall: &'static str,
    pub count: u32,
}

pub struct Sampler {
    cupti: &'static Cupti,
    pub context: CUcontext,
    /// CUPTI's index and the name of each stall reason.
    stalls: Vec<(u32, &'static str)>,
    /// One batch for the readouts, and one into which CUPTI puts the remaining samples at the end.
    batches: Vec<Batch>,
}

// SAFETY: the context is valid on every thread, and the other pointers are into the batches.
unsafe impl Send for Sampler {}

struct Batch {
    header: Box<CUpti_PCSamplingData>,
    /// The records, each of which is the first `words` words of a `CUpti_PCSamplingPCData`.
    addresses: Vec<u64>,
    words: usize,
    _reasons: Vec<CUpti_PCSamplingStallReason>,
}

impl Batch {
    fn new(stalls: usize, version: u32) -> Self {
        // CUPTI steps through the array by the size that its own release has.
        let size = match version {
            ..WITH_CORRELATION => offset_of!(CUpti_PCSamplingPCData, correlationId),
            _ => size_of::<CUpti_PCSamplingPCData>(),
        };
        let words = size / size_of::<u64>();
        let mut reasons = vec![CUpti_PCSamplingStallReason::default(); BATCH * stalls];
        let mut addresses = vec![0; (BATCH + 1) * words];
        for (address, reasons) in addresses.chunks_mut(words).zip(reasons.chunks_mut(stalls)) {
            address[0] = size as u64;
            address[offset_of!(CUpti_PCSamplingPCData, stallReason) / size_of::<u64>()] =
                reasons.as_mut_ptr().expose_provenance() as u64;
        }
        let header = Box::new(CUpti_PCSamplingData {
            size: size_of::<CUpti_PCSamplingData>(),
            collectNumPcs: BATCH,
            pPcData: addresses.as_mut_ptr().cast(),
            ..Default::default()
        });
        Self { header, addresses, words, _reasons: reasons }
    }
}

impl Sampler {
    /// # Safety
    /// `context` has just been created, and [`Self::finish`] is called before it is destroyed.
    pub unsafe fn start(
        cupti: &'static Cupti,
        context: CUcontext,
        interval: Duration,
    ) -> Result<Self, Error> {
        let mut this = Self { cupti, context, stalls: Vec::new(), batches: Vec::new() };
        // SAFETY: the caller's promise.
        unsafe { request!(this, cuptiPCSamplingEnable, CUpti_PCSamplingEnableParams {}) }?;
        if let Err(error) = this.configure(interval) {
            let _ = this.disable();
            return Err(error);
        }
        Ok(this)
    }

    fn configure(&mut self, interval: Duration) -> Result<(), Error> {
        let mut count = 0;
        // SAFETY: each array comes with its length, and the last batch outlives the sampling.
        unsafe {
            request!(
                self,
                cuptiPCSamplingGetNumStallReasons,
                CUpti_PCSamplingGetNumStallReasonsParams { numStallReasons: &mut count }
            )?;
            let (mut indices, mut names) = (vec![0; count], vec![[0 as c_char; 128]; count]);
            let mut places: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
            request!(
                self,
                cuptiPCSamplingGetStallReasons,
                CUpti_PCSamplingGetStallReasonsParams {
                    numStallReasons: count,
                    stallReasonIndex: indices.as_mut_ptr(),
                    stallReasons: places.as_mut_ptr(),
                }
            )?;
            let stalls = indices.into_iter().zip(places).filter_map(|(index, name)| {
                let name = CStr::from_ptr(name).to_str().ok()?.strip_prefix(STALL_PREFIX)?;
                (!name.ends_with(STALL_AGAIN)).then(|| (index, &*name.replace('_', " ").leak()))
            });
            self.stalls = stalls.collect();
            let mut wanted: Vec<_> = self.stalls.iter().map(|stall| stall.0).collect();
            let version = get!(self.cupti, cuptiGetVersion())?;
            self.batches = (0..2).map(|_| Batch::new(count.max(1), version)).collect();
            let milliseconds = interval.as_millis().clamp(1, 100) as u64;
            let rest = (&raw mut *self.batches[1].header).expose_provenance() as u64;
            let mut attributes = [
                (
                    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_PERIOD,
                    [PC_PERIOD_EXPONENT.into(), 0],
                ),
                (
                    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_STALL_REASON,
                    [wanted.len() as u64, wanted.as_mut_ptr().expose_provenance() as u64],
                ),
                (
                    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_HARDWARE_BUFFER_SIZE,
                    [HARDWARE_BUFFER_LEN as u64, 0],
                ),
                (
                    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_COLLECTION_MODE,
                    [CUPTI_PC_SAMPLING_COLLECTION_MODE_CONTINUOUS.into(), 0],
                ),
                (
                    CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_WORKER_THREAD_PERIODIC_SLEEP_SPAN,
                    [milliseconds, 0],
                ),
                (CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER, [rest, 0]),
            ]
            .map(|(kind, [first, second])| {
                // Each member of the union is one or two little-endian words.
                let mut attribute =
                    CUpti_PCSamplingConfigurationInfo { attributeType: kind, ..Default::default() };
                attribute.attributeData.invalidData.data = [first, second, 0];
                attribute
            });
            request!(
                self,
                cuptiPCSamplingSetConfigurationAttribute,
                CUpti_PCSamplingConfigurationInfoParams {
                    numAttributes: attributes.len(),
                    pPCSamplingConfigurationInfo: attributes.as_mut_ptr(),
                }
            )?;
            attributes
                .iter()
                .try_for_each(|a| self.cupti.check("configuring PC sampling", a.attributeStatus))
        }
    }

    /// Visits the samples that CUPTI has decoded, and returns how many it dropped.
    pub fn read(&mut self, visit: &mut impl FnMut(Hit<'_>)) -> Result<u64, Error> {
        let mut dropped = 0;
        loop {
            let header = &raw mut *self.batches[0].header;
            // SAFETY: the batch has the room that it states.
            unsafe {
                request!(
                    self,
                    cuptiPCSamplingGetData,
                    CUpti_PCSamplingGetDataParams { pcSamplingData: header.cast() }
                )
            }?;
            dropped += self.empty(0, visit);
            if self.batches[0].header.remainingNumPcs == 0 {
                return Ok(dropped);
            }
        }
    }

    /// Like [`Self::read`], for the last time.
    pub fn finish(mut self, visit: &mut impl FnMut(Hit<'_>)) -> Result<u64, Error> {
        let dropped = self.read(visit);
        if let Err(error) = self.disable() {
            // CUPTI may still write to the batch.
            std::mem::forget(self);
            return Err(error);
        }
        Ok(dropped? + self.empty(1, visit) + self.batches[1].header.remainingNumPcs as u64)
    }

    fn disable(&self) -> Result<(), Error> {
        // SAFETY: the context is live.
        unsafe { request!(self, cuptiPCSamplingDisable, CUpti_PCSamplingDisableParams {}) }
    }

    fn empty(&mut self, batch: usize, visit: &mut impl FnMut(Hit<'_>)) -> u64 {
        let Batch { header, addresses, words, .. } = &mut self.batches[batch];
        // SAFETY: the array has a spare element, so even a shorter last one can be read whole.
        let addresses = (0..header.totalNumPcs.min(BATCH)).map(|index| unsafe {
            addresses.as_ptr().add(index * *words).cast::<CUpti_PCSamplingPCData>().read()
        });
        for at in addresses {
            // SAFETY: CUPTI has filled in so many reasons, and never frees a function's name.
            let (name, reasons) = unsafe {
                (
                    at.functionName.as_ref().map(|name| CStr::from_ptr(name)),
                    std::slice::from_raw_parts(at.stallReason, at.stallReasonCount),
                )
            };
            // The rest of a record without a name is not trusted to identify an instruction.
            let (function, cubin, function_index, offset) = match name.filter(|it| !it.is_empty()) {
                Some(name) => (name, at.cubinCrc, at.functionIndex, at.pcOffset),
                None => (UNKNOWN, 0, u32::MAX, 0),
            };
            for reason in reasons.iter().filter(|reason| reason.samples > 0) {
                let index = reason.pcSamplingStallReasonIndex;
                let Some(&(_, stall)) = self.stalls.iter().find(|stall| stall.0 == index) else {
                    continue;
                };
                visit(Hit {
                    cubin,
                    function,
                    function_index,
                    offset,
                    stall,
                    count: reason.samples,
                });
            }
        }
        header.totalNumPcs = 0;
        std::mem::take(&mut header.droppedSamples)
    }
}
