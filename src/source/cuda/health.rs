//! `--health` for a GPU: why its clocks are held down, its errors, and its NVLink traffic.

#![allow(unsafe_code)]

use std::time::Duration;

use anyhow::Result;
use nvml_wrapper::Device;
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::bitmasks::event::EventTypes;
use nvml_wrapper::enum_wrappers::device::{EccCounter, MemoryError};
use nvml_wrapper::enums::event::XidError;
use nvml_wrapper::sys_exports::field_id::*;
use nvml_wrapper_sys::bindings::nvmlFieldValue_t;

use super::gpus::Gpu;
use crate::clock::Time;
use crate::event::{Event, Owner};
use crate::schema::MetricName::*;
use crate::schema::TrackName;
use crate::source::gauges::{Gauge, Gauges};
use crate::source::{Setup, Stop, Ticker};
use crate::spool::Sink;

/// An error that repeats must not keep the thread from its readings.
const MOST_XIDS_IN_A_ROUND: usize = 64;
/// NVML's number for an Xid that it does not know.
const UNKNOWN_XID: u64 = 999;

pub fn prepare(gpu: &Gpu, setup: &mut Setup) {
    if let Some(interval) = setup.health {
        let (name, gpu) = (format!("{} health", gpu.name), gpu.clone());
        setup.add_worker(name, move |sink, stop| run(&gpu, interval, sink, stop));
    }
}

fn run(gpu: &Gpu, interval: Duration, sink: &mut Sink, stop: &Stop) -> Result<()> {
    let (device, track) =
        (gpu.nvml()?, sink.track(TrackName::DeviceHealth(&gpu.name), Owner::Device(gpu.id)));
    let gauge = |metrics: &[_], read: fn(&Device<'_>) -> Option<Vec<f64>>| {
        let device = gpu.nvml()?;
        anyhow::Ok(Gauge::new(metrics.to_vec(), move || read(&device)))
    };
    let gauges = vec![
        gauge(&[GpuPowerCapped, GpuThermalSlowdown, GpuHardwareSlowdown, GpuClocksSet], reasons)?,
        gauge(&[GpuCorrectedErrors, GpuUncorrectedErrors], memory_errors)?,
        gauge(&[NvlinkReceived, NvlinkSent], nvlink_bytes)?,
    ];
    let mut gauges = Gauges::new(track, gauges, sink);
    let events = device.nvml().create_event_set().ok();
    let events =
        events.and_then(|set| device.register_events(EventTypes::CRITICAL_XID_ERROR, set).ok());
    let (mut ticker, mut set, mut seen) = (Ticker::new(interval), None, Vec::new());
    ticker.due();
    loop {
        let goes_on = ticker.wait(stop, sink);
        gauges.read(sink);
        let pending = std::iter::from_fn(|| events.as_ref()?.wait(0).ok()?.event_data);
        for xid in pending.take(MOST_XIDS_IN_A_ROUND) {
            let xid = if let XidError::Value(number) = xid { number } else { UNKNOWN_XID };
            let set = *set.get_or_insert_with(|| sink.metric_set([GpuXid]));
            sink.event(Time::now(), Event::Metric { track, set, values: [xid][..].into() });
            if !seen.contains(&xid) {
                seen.push(xid);
                sink.notice(format_args!("{} reports the error Xid {xid}; see `dmesg`", gpu.name));
            }
        }
        if !goes_on {
            return Ok(());
        }
    }
}

fn reasons(device: &Device<'_>) -> Option<Vec<f64>> {
    use ThrottleReasons as Why;
    let now = device.current_throttle_reasons().ok()?;
    let groups = [
        Why::SW_POWER_CAP | Why::HW_POWER_BRAKE_SLOWDOWN,
        Why::SW_THERMAL_SLOWDOWN | Why::HW_THERMAL_SLOWDOWN,
        Why::HW_SLOWDOWN,
        Why::APPLICATIONS_CLOCKS_SETTING | Why::SYNC_BOOST | Why::DISPLAY_CLOCK_SETTING,
    ];
    Some(groups.map(|group| f64::from(now.intersects(group))).into())
}

fn memory_errors(device: &Device<'_>) -> Option<Vec<f64>> {
    let count = |kind| Some(device.total_ecc_errors(kind, EccCounter::Volatile).ok()? as f64);
    [MemoryError::Corrected, MemoryError::Uncorrected].into_iter().map(count).collect()
}

/// The wrapper cannot set a field's scope, and would ask for the first link alone.
fn nvlink_bytes(device: &Device<'_>) -> Option<Vec<f64>> {
    let get = device.nvml().lib().nvmlDeviceGetFieldValues.as_ref().ok()?;
    let ids = [NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX];
    // SAFETY: a field is plain numbers, so zeros are valid, and any member of its union can be read.
    // The call gets an array of the length that it is told.
    unsafe {
        let mut fields =
            ids.map(|id| nvmlFieldValue_t { fieldId: id, scopeId: u32::MAX, ..std::mem::zeroed() });
        (get(device.handle(), fields.len() as i32, fields.as_mut_ptr()) == 0).then_some(())?;
        let bytes = |field: &nvmlFieldValue_t| 1024.0 * field.value.ullVal as f64;
        fields.iter().map(|field| (field.nvmlReturn == 0).then(|| bytes(field))).collect()
    }
}
