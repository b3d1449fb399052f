//! The last seconds of all recordings of a run, joined by host, device and process.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::Recording;
use super::kernels::{KernelUse, Launches};
use super::names::{Function, Names};
use super::readings::Readings;
use super::window::{MEMORY, Sampled, WINDOW, Window};
use crate::clock::Time;
use crate::event::{self, ActivityKind, DeviceId, Owner, Pid, TrackId};
use crate::schema::{DeviceKind, MetricName, NodeProperty, TrackKind};
use crate::symbols::demangle;

/// A host's name, and the name of a device or the pid of a process there.
type OnHost<T> = (String, T);

#[derive(Default)]
pub struct View {
    pub elapsed: Duration,
    pub is_paused: bool,
    pub lost: u64,
    pub notices: Vec<String>,
    pub hosts: BTreeMap<String, Host>,
    pub processes: BTreeMap<OnHost<Pid>, Process>,
    pub vector_engines: BTreeMap<OnHost<String>, (Readings, Vec<VeThread>)>,
    pub gpus: BTreeMap<OnHost<String>, Gpu>,
}

#[derive(Default)]
pub struct Host {
    /// The share of the time in which each CPU ran a recorded thread.
    pub cpus: BTreeMap<u32, f64>,
    /// Whether all threads are recorded, and not only those of a program.
    pub is_whole: bool,
    pub health: Readings,
}

#[derive(Default)]
pub struct Process {
    pub name: String,
    pub identity: Option<event::Identity>,
    /// The CPUs that it kept busy.
    pub cpus: f64,
    pub resident_bytes: Option<f64>,
    /// By source, such as `CPU` or `VE`, and by the function's name and binary.
    pub samples: BTreeMap<(String, String, String), f64>,
}

pub struct VeThread {
    pub pid: Pid,
    pub tid: u32,
    pub readings: Readings,
    /// That of its last sample, if it has one in the window.
    pub function: Option<String>,
}

#[derive(Default)]
pub struct Gpu {
    pub model: String,
    pub readings: Readings,
    /// By name and process.
    pub kernels: BTreeMap<(String, Pid), KernelUse>,
    /// The share of the traced time in which each SM had a kernel. Empty if none was traced.
    pub sms: Vec<f64>,
}

/// One recording's window.
struct Part<'a> {
    names: &'a Names,
    window: &'a Window,
    now: Time,
    range: Range<Time>,
    ns: f64,
}

impl Part<'_> {
    fn on_host<T>(&self, thing: T) -> OnHost<T> {
        (self.names.run.host.clone(), thing)
    }

    fn device(&self, id: DeviceId) -> Option<OnHost<String>> {
        Some(self.on_host(self.names.devices.get(&id)?.name.clone()))
    }
}

impl View {
    pub fn of<'a>(recordings: impl Iterator<Item = &'a Recording> + Clone) -> Self {
        let mut view = Self::default();
        let begun = recordings.filter(|recording| !recording.host().is_empty());
        for recording in begun.clone() {
            let host = view.hosts.entry(recording.host().into()).or_default();
            host.is_whole |= recording.names.run.view == event::View::Cpus;
        }
        for recording @ Recording { names, window, .. } in begun {
            let now = recording.now();
            let range = Window::range(names.run.start, now, WINDOW);
            let ns = range.end.since(range.start).max(1) as f64;
            let part = Part { names, window, now, range, ns };
            view.elapsed = view.elapsed.max(Duration::from_nanos(now.since(names.run.start)));
            view.lost = view.lost.saturating_add(window.lost);
            let notices = names.notices.iter().filter(|text| !view.notices.contains(text));
            view.notices.extend(Vec::from_iter(notices.cloned()));
            view.add_cpus(&part);
            view.add_samples(&part);
            view.add_devices(&part);
            view.add_spans(&part);
        }
        view
    }

    fn process(&mut self, part: &Part<'_>, pid: Pid, program: Option<&str>) -> &mut Process {
        let process = self.processes.entry(part.on_host(pid)).or_default();
        if process.name.is_empty() {
            let name = program.or(part.window.programs.get(&pid).map(String::as_str));
            process.name = name.unwrap_or("<unknown>").into();
        }
        if process.identity.is_none() {
            process.identity = part.names.identities.get(&pid).cloned();
        }
        process
    }

    fn add_cpus(&mut self, part: &Part<'_>) {
        let run = &part.names.run;
        let host = self.hosts.entry(run.host.clone()).or_default();
        run.cpus.iter().for_each(|place| _ = host.cpus.entry(place.cpu.0).or_default());
        // In a job, the node's recorder has seen the ranks' threads too.
        if host.is_whole && run.view != event::View::Cpus {
            return;
        }
        let mut by_process = BTreeMap::<Pid, f64>::new();
        for (cpu, pid, ns) in part.window.on_cpu(&part.range).filter(|time| time.2 > 0) {
            *host.cpus.entry(cpu.0).or_default() += ns as f64 / part.ns;
            *by_process.entry(pid).or_default() += ns as f64 / part.ns;
        }
        by_process.into_iter().for_each(|(pid, cpus)| self.process(part, pid, None).cpus += cpus);
    }

    fn add_samples(&mut self, part: &Part<'_>) {
        let mut sums = BTreeMap::<(Pid, Option<&str>, &str, Option<&Function>), f64>::new();
        let samples = part.window.slices(&part.range).flat_map(|slice| &slice.samples);
        for (&(sampled, sampler, stack), &weight) in samples {
            let place = match sampled {
                Sampled::Process(pid) => Some((pid, None)),
                Sampled::Track(track) => part.names.place(track).map(|it| (it.1, Some(it.2))),
            };
            if let (Some((pid, program)), Some(sampler)) =
                (place, part.names.samplers.get(&sampler))
            {
                let key = (pid, program, sampler.source.as_str(), part.names.function(stack));
                *sums.entry(key).or_default() += weight as f64;
            }
        }
        for ((pid, program, source, function), weight) in sums {
            let (name, binary) = function.map_or(("[not named yet]", ""), |f| (&f.name, &f.binary));
            let samples = &mut self.process(part, pid, program).samples;
            *samples.entry((source.into(), name.into(), binary.into())).or_default() += weight;
        }
    }

    fn add_devices(&mut self, part: &Part<'_>) {
        let Part { names, window, range, .. } = part;
        for device in names.devices.values() {
            let key = part.on_host(device.name.clone());
            if device.class == DeviceKind::VectorEngine.name() {
                self.vector_engines.entry(key).or_default();
            } else {
                let model = property(device, NodeProperty::GpuModel).unwrap_or_default();
                self.gpus.entry(key).or_default().model = model.into();
            }
        }
        let mut all = Readings::all(names, window, range);
        for (owner, readings) in all.values() {
            match **owner {
                Owner::Machine => {
                    self.is_paused |= readings.last(MetricName::Recording) == Some(0.0);
                    self.hosts.entry(names.run.host.clone()).or_default().health.extend(readings)
                }
                Owner::Device(id) => {
                    let Some(key) = part.device(id) else { continue };
                    self.gpus.entry(key.clone()).and_modify(|gpu| gpu.readings.extend(readings));
                    self.vector_engines.entry(key).and_modify(|card| card.0.extend(readings));
                }
                Owner::ThreadMetrics { pid, .. } => {
                    if let Some(process) = self.processes.get_mut(&part.on_host(pid)) {
                        let bytes = readings.last(MetricName::ResidentMemory);
                        process.resident_bytes = bytes.or(process.resident_bytes);
                    }
                }
                _ => {}
            }
        }
        for (track, tid) in ve_threads(names, window) {
            let Some((device, pid, program)) = names.place(track) else { continue };
            self.process(part, pid, Some(program));
            let last = window.last_stacks.get(&track).filter(|last| last.0 >= range.start);
            let function = last.and_then(|last| Some(names.function(last.1)?.name.clone()));
            let readings = all.remove(&track).map(|it| it.1).unwrap_or_default();
            if let Some(card) =
                part.device(device).and_then(|key| self.vector_engines.get_mut(&key))
            {
                card.1.push(VeThread { pid, tid, readings, function });
            }
        }
    }

    fn add_spans(&mut self, part: &Part<'_>) {
        let Part { names, window, .. } = part;
        let sums = |range: &Range<Time>| {
            let mut sums = BTreeMap::<_, (f64, f64)>::new();
            for (&key, &(ns, count)) in window.slices(range).flat_map(|slice| &slice.spans) {
                let sum = sums.entry(key).or_default();
                *sum = (sum.0 + ns as f64, sum.1 + count as f64);
            }
            sums.into_iter().filter_map(|((track, activity, timing), sum)| {
                Some((names.infos.get(&track)?, names.place(track)?, (activity, timing), sum))
            })
        };
        let kernels = |range: &Range<Time>| {
            let mut kernels = BTreeMap::<_, Launches>::new();
            for (info, place, (activity, timing), sum) in sums(range) {
                let activity =
                    names.activities.get(&activity).filter(|it| it.kind != ActivityKind::Remark);
                if let (TrackKind::Stream, Some(activity)) = (info.kind, activity) {
                    kernels.entry((place, activity.name.as_str())).or_default().add(timing, sum);
                }
            }
            kernels
        };
        let range = Window::range(names.run.start, part.now, MEMORY);
        let earlier = kernels(&range);
        for (key @ ((device, pid, program), name), launches) in kernels(&part.range) {
            let Some(gpu) = part.device(device).and_then(|key| self.gpus.get_mut(&key)) else {
                continue;
            };
            let used = launches.use_of(part.ns, earlier.get(&key).unwrap_or(&launches));
            gpu.kernels.insert((demangle(name).into(), pid), used);
            self.process(part, pid, Some(program));
        }
        // By device and process: the traced time, and that of each SM.
        let mut traced = BTreeMap::<(DeviceId, Pid), (f64, BTreeMap<u32, f64>)>::new();
        for (info, (device, pid, _), _, (ns, _)) in sums(&range) {
            let (watched, sms) = traced.entry((device, pid)).or_default();
            match (info.kind, info.index) {
                (TrackKind::SmWindows, _) => *watched += ns,
                (TrackKind::Sm, Some(sm @ ..MOST_SMS)) => *sms.entry(sm).or_default() += ns,
                _ => {}
            }
        }
        for ((device, _), (watched, sms)) in traced {
            let gpu = part.device(device).and_then(|key| self.gpus.get_mut(&key));
            let (Some(gpu), Some((&last, _))) = (gpu, sms.last_key_value()) else { continue };
            let tpcs = property(&names.devices[&device], NodeProperty::SmTpc);
            let count = tpcs.map_or(0, |tpcs| tpcs.split(',').count()).max(last as usize + 1);
            gpu.sms.resize(count.max(gpu.sms.len()), 0.0);
            // A window is spooled when it closes. One that stays open is the whole time.
            let watched = if watched > 0.0 { watched } else { range.end.since(range.start) as f64 };
            for (sm, ns) in sms {
                gpu.sms[sm as usize] = (gpu.sms[sm as usize] + ns / watched).min(1.0);
            }
        }
    }
}

/// No GPU has more.
const MOST_SMS: u32 = 4096;

/// The track and the id of each VE thread that has not ended.
fn ve_threads<'a>(names: &'a Names, window: &'a Window) -> impl Iterator<Item = (TrackId, u32)> {
    let tracks = names.tracks.keys().filter(|track| !window.ended_tracks.contains(track));
    tracks.filter_map(|&track| {
        let info = names.infos.get(&track).filter(|info| info.kind == TrackKind::DeviceThread)?;
        Some((track, info.tid?))
    })
}

fn property(device: &event::Device, name: NodeProperty) -> Option<&str> {
    device.properties.iter().rfind(|(own, _)| own == name.name()).map(|(_, value)| value.as_str())
}
