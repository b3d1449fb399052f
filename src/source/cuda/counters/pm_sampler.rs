//! CUPTI's device side of PM sampling: the counters of one GPU, and their buffer.

#![allow(unsafe_code)]

use std::time::{Duration, Instant};
use std::{mem, ptr};

use cupti_sys::cupti::*;
use cupti_sys::{Error, get};

use super::pm_config::{Configuration, request};
use crate::clock;

const HARDWARE_BUFFER_LEN: usize = 64 << 20;
/// In samples, of which each takes up to 24 KiB with the default metrics.
const USUAL_ROOM: usize = 1536;
const MOST_ROOM: usize = 4096;
/// In intervals: for what comes while a call waits for the driver, as it does when a program makes
/// a context.
const SPARE_ROOM: usize = 512;

pub struct Sample<'a> {
    /// Nanoseconds of real time.
    pub start: u64,
    pub end: u64,
    pub values: &'a [f64],
}

#[derive(PartialEq)]
pub enum Decoded {
    All,
    /// The later samples are dropped.
    Part,
    /// The GPU's own buffer ran over, and its samples are dropped. It takes a restart to go on.
    Overflow,
}

/// Holds the GPU's counters until it is dropped.
pub struct Sampler {
    configuration: Configuration,
    device: usize,
    interval: Duration,
    /// Turing and GA100 take the interval for cycles, at up to 2 GHz. Samples tell their times.
    counts_cycles: bool,
    /// Whether decoding adds to the samples in `data`. With CUDA 12 it is cleared each time.
    appends: bool,
    object: *mut CUpti_PmSampling_Object,
    decoded: Instant,
    /// The samples for each interval at the last decoding, if more than one. A GPU that several
    /// processes share gives more.
    density: f64,
    data: Vec<u8>,
    /// How many samples fit in `data`, and how many it has. Clearing it is costly, so it fills up.
    room: usize,
    used: usize,
    values: Vec<f64>,
}

// SAFETY: the sampling object has no tie to a thread.
unsafe impl Send for Sampler {}

impl Sampler {
    pub fn start(
        configuration: Configuration,
        device: usize,
        interval: Duration,
    ) -> Result<Self, Error> {
        // SAFETY: the call takes only a place for its answer.
        let version: u32 = unsafe { get!(configuration.cupti, cuptiGetVersion()) }?;
        let mut this = Self {
            appends: version >= 130_000,
            configuration,
            device,
            interval,
            counts_cycles: false,
            object: ptr::null_mut(),
            decoded: Instant::now(),
            density: 1.0,
            data: Vec::new(),
            room: 0,
            used: 0,
            values: Vec::new(),
        };
        this.restart().map(|()| this)
    }

    /// Begins with an empty buffer on the GPU.
    pub fn restart(&mut self) -> Result<(), Error> {
        self.disable();
        let cupti = self.configuration.cupti;
        // SAFETY: every pointer comes with its length, and outlives the call that gets it.
        unsafe {
            self.object = request!(cupti, cuptiPmSamplingEnable,
                CUpti_PmSampling_Enable_Params { deviceIndex: self.device } up to pPmSamplingObject)?
            .pPmSamplingObject;
            // CUPTI 12.6 refuses a structure with the fields that came later.
            let configure = |trigger| {
                request!(cupti, cuptiPmSamplingSetConfig, CUpti_PmSampling_SetConfig_Params {
                pPmSamplingObject: self.object,
                configSize: self.configuration.image.len(),
                pConfig: self.configuration.image.as_ptr(),
                hardwareBufferSize: HARDWARE_BUFFER_LEN,
                samplingInterval: clock::nanoseconds(self.interval),
                triggerMode: trigger,
            } up to triggerMode)
            };
            if configure(CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL).is_err() {
                configure(CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_SYSCLK_INTERVAL)?;
                self.counts_cycles = true;
            }
            self.clear(USUAL_ROOM)?;
            self.decoded = Instant::now();
            request!(cupti, cuptiPmSamplingStart,
                CUpti_PmSampling_Start_Params { pPmSamplingObject: self.object } up to pPmSamplingObject).map(drop)
        }
    }

    pub fn stop(&mut self) -> Result<(), Error> {
        // SAFETY: the object is live.
        unsafe {
            request!(self.configuration.cupti, cuptiPmSamplingStop,
                CUpti_PmSampling_Stop_Params { pPmSamplingObject: self.object } up to pPmSamplingObject).map(drop)
        }
    }

    /// Visits the samples that the GPU has taken since the last call.
    pub fn decode(&mut self, mut visit: impl FnMut(Sample<'_>)) -> Result<Decoded, Error> {
        let age = mem::replace(&mut self.decoded, Instant::now()).elapsed();
        let spacing = if self.counts_cycles { self.interval / 2 } else { self.interval };
        // CUPTI drops what does not fit.
        let intervals = age.div_duration_f64(spacing) + SPARE_ROOM as f64;
        let need = ((intervals * self.density) as usize).min(MOST_ROOM);
        if self.used + need > self.room || !self.appends {
            self.clear(need.next_multiple_of(SPARE_ROOM).max(USUAL_ROOM))?;
        }
        let (cupti, object, len) = (self.configuration.cupti, self.object, self.data.len());
        // SAFETY: the object is live, and the data comes with its length.
        unsafe {
            let decoded = request!(cupti, cuptiPmSamplingDecodeData, CUpti_PmSampling_DecodeData_Params {
                pPmSamplingObject: object, pCounterDataImage: self.data.as_mut_ptr(), counterDataImageSize: len,
            } up to overflow);
            if decoded.as_ref().is_err_and(|error| error.code == Some(CUPTI_ERROR_OUT_OF_MEMORY)) {
                return Ok(Decoded::Overflow);
            }
            let reason = decoded?.decodeStopReason;
            let info = request!(cupti, cuptiPmSamplingGetCounterDataInfo, CUpti_PmSampling_GetCounterDataInfo_Params {
                pCounterDataImage: self.data.as_ptr(), counterDataImageSize: len,
            } up to numCompletedSamples)?;
            let (first, mut covered) =
                (mem::replace(&mut self.used, info.numCompletedSamples), 0u64);
            for index in first..self.used {
                let times = request!(cupti, cuptiPmSamplingCounterDataGetSampleInfo, CUpti_PmSampling_CounterData_GetSampleInfo_Params {
                    pPmSamplingObject: object, pCounterDataImage: self.data.as_ptr(), counterDataImageSize: len, sampleIndex: index,
                } up to endTimestamp)?;
                self.configuration.evaluate(&self.data, index, &mut self.values)?;
                let (start, end) = (times.startTimestamp, times.endTimestamp);
                visit(Sample { start, end, values: &self.values });
                covered = covered.saturating_add(end.saturating_sub(start));
            }
            if covered > 0 {
                let intervals = Duration::from_nanos(covered).div_duration_f64(spacing);
                self.density = ((self.used - first) as f64 / intervals).max(1.0);
            }
            let is_full = reason == CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
            Ok(if is_full { Decoded::Part } else { Decoded::All })
        }
    }

    /// Empties `data`, and gives it room for this many samples.
    fn clear(&mut self, room: usize) -> Result<(), Error> {
        let Configuration { cupti, names, .. } = &mut self.configuration;
        // SAFETY: the object is live, and the names and the data come with their lengths.
        unsafe {
            if self.room != room {
                let size = request!(cupti, cuptiPmSamplingGetCounterDataSize, CUpti_PmSampling_GetCounterDataSize_Params {
                    pPmSamplingObject: self.object, pMetricNames: names.as_mut_ptr(), numMetrics: names.len(), maxSamples: room as u32,
                } up to counterDataSize)?;
                self.data = vec![0; size.counterDataSize];
            }
            (self.room, self.used) = (room, 0);
            request!(cupti, cuptiPmSamplingCounterDataImageInitialize, CUpti_PmSampling_CounterDataImage_Initialize_Params {
                pPmSamplingObject: self.object, counterDataSize: self.data.len(), pCounterData: self.data.as_mut_ptr(),
            } up to pCounterData).map(drop)
        }
    }

    fn disable(&mut self) {
        let object = mem::replace(&mut self.object, ptr::null_mut());
        self.room = 0;
        if !object.is_null() {
            // SAFETY: the object is ours, and is not used again.
            let _ = unsafe {
                request!(self.configuration.cupti, cuptiPmSamplingDisable,
                    CUpti_PmSampling_Disable_Params { pPmSamplingObject: object } up to pPmSamplingObject)
            };
        }
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        self.disable();
    }
}
