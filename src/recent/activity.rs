//! Whether a program and its devices have done anything in the last moments.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Recording;
use super::readings::Readings;
use super::window::{Sampled, Window};
use crate::event::Owner;
use crate::schema::{DeviceKind, MetricName, TrackKind};

/// It is asked for once a second, and should miss nothing in between.
const LENGTH: Duration = Duration::from_millis(1250);
/// A thread that polls, or that keeps a connection alive, stays below these.
const LEAST_CPUS: f64 = 0.05;
const LEAST_BYTES_PER_SECOND: f64 = 1e6;
const LEAST_GPU_SHARE: f64 = 0.005;

#[derive(Default)]
pub struct Activity {
    /// Whether each device was busy. A GPU is listed only if its activity is measured.
    pub devices: BTreeMap<(DeviceKind, String), bool>,
    /// Whether any work got done. Spinning in a runtime, or a kernel that goes on, is none.
    pub has_progress: bool,
    /// Whether a process wrote to a file, a pipe or a socket.
    pub has_output: bool,
}

impl Activity {
    pub fn of(recording: &Recording) -> Self {
        let Recording { names, window, .. } = recording;
        let range = Window::range(names.run.start, recording.now(), LENGTH);
        let ns = range.end.since(range.start).max(1) as f64;
        let mut activity = Self::default();
        let mut note = |device, is_busy: bool, may_add: bool| {
            let Some(device) = names.devices.get(&device) else { return };
            let Some(kind) = DeviceKind::from_name(&device.class) else { return };
            let key = (kind, device.name.clone());
            if may_add || activity.devices.contains_key(&key) {
                *activity.devices.entry(key).or_default() |= is_busy;
            }
        };
        let (mut works, mut bytes) = (false, 0.0);
        for (owner, readings) in Readings::all(names, window, &range).values() {
            use MetricName::*;
            match **owner {
                Owner::Device(device) => {
                    let share = readings.mean(SmActive).or(readings.mean(GpuUtilization));
                    share.inspect(|&share| note(device, share >= LEAST_GPU_SHARE, true));
                }
                Owner::Process { device, .. } if readings.last(VeUserCycles).is_some() => {
                    note(device, readings.rate(VeUserCycles) > Some(0.0), true);
                    works |= readings.mean(VeMflops) >= Some(1.0);
                }
                _ => {
                    let [read, written] =
                        [ReadBytes, WrittenBytes].map(|name| readings.rate(name).unwrap_or(0.0));
                    bytes += read + written;
                    activity.has_output |= written > 0.0;
                }
            }
        }
        // All samples of the CPUs, and those that compute.
        let mut weights = (0.0, 0.0);
        for slice in window.slices(&range) {
            works |= slice.transfers > 0;
            for &(track, ..) in slice.spans.keys() {
                if names.infos.get(&track).is_some_and(|info| info.kind == TrackKind::Stream) {
                    names.place(track).inspect(|place| note(place.0, true, false));
                    works = true;
                }
            }
            for (&(sampled, _, stack), &weight) in &slice.samples {
                match sampled {
                    Sampled::Process(_) => {
                        weights.0 += weight as f64;
                        weights.1 += if names.computes(stack) { weight as f64 } else { 0.0 };
                    }
                    Sampled::Track(track) => {
                        let kind = names.infos.get(&track).map(|info| info.kind);
                        works |= kind == Some(TrackKind::DeviceThread) && names.computes(stack);
                    }
                }
            }
        }
        let cpus = window.on_cpu(&range).map(|time| time.2 as f64).sum::<f64>() / ns;
        let computing = if weights.0 > 0.0 { cpus * weights.1 / weights.0 } else { cpus };
        activity.has_progress = works || computing >= LEAST_CPUS || bytes >= LEAST_BYTES_PER_SECOND;
        activity
    }
}
