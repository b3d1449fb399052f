//! Puts the values of a view into words, bars and tables.

use std::collections::BTreeMap;

use ratatui::style::Color;

use super::keys::{Choices, Sort};
use super::layout::{Body, Pane};
use super::session::Session;
use super::text::{self, percent, whole};
use crate::event::Pid;
use crate::message::counted;
use crate::recent::{Gpu, Host, KernelUse, Process, Readings, VeThread, View, WINDOW};
use crate::schema::MetricFamily;
use crate::schema::MetricName::{self, *};

/// With more CPUs than this, each gets one cell in place of a bar.
const MOST_BARS: usize = 16;
/// So many fit 80 columns.
const BARS_IN_ROW: usize = 4;
const SHOWN_NOTICES: usize = 3;
/// A smaller share of the time is not worth a word.
const NOTABLE_SHARE: f64 = 0.01;

#[derive(Default)]
pub struct Shown {
    pub view: View,
    /// Each with its remedy. `None` until they have been looked for.
    pub findings: Option<Vec<(String, String)>>,
    is_current: bool,
}

/// A function's share of the samples of one source.
pub struct Function<'a> {
    pub source: &'a str,
    pub name: &'a str,
    binary: &'a str,
    pub share: f64,
    /// The process that has most of them.
    process: (f64, &'a Process),
}

impl Shown {
    pub fn of(session: &Session) -> Self {
        let (mut view, mut findings) = (session.view(), None);
        match &session.findings.current {
            Some(Ok(found)) => {
                let worded =
                    found.iter().map(|it| (format!("{} [{}]", it.text, it.id), it.remedy.clone()));
                findings = Some(worded.collect());
            }
            Some(Err(error)) => view.notices.push(format!("cannot look for findings: {error:#}")),
            None => {}
        }
        Self { view, findings, is_current: session.is_current }
    }

    pub fn title(&self, choices: &Choices) -> String {
        let View { hosts, elapsed, lost, is_paused, .. } = &self.view;
        let place = match hosts.keys().next() {
            Some(name) if hosts.len() == 1 => name.clone(),
            _ => counted(hosts.len() as u64, "host"),
        };
        let states = [
            (!self.is_current, "reading the spool".into()),
            (*is_paused, "the recording is paused".into()),
            (choices.is_frozen, "the screen is paused".into()),
            (*lost > 0, format!("{} lost", counted(*lost, "record"))),
            (!choices.filter.is_empty(), format!("filter: {}", choices.filter)),
        ];
        let states =
            states.into_iter().filter(|state| state.0).map(|state| format!("  |  {}", state.1));
        let (elapsed, states) = (text::clock(*elapsed), String::from_iter(states));
        format!(" vesper  {place}  {elapsed}  the last {WINDOW:?}{states}")
    }

    pub fn panes(&self, choices: &Choices) -> Vec<Pane> {
        let devices = [self.vector_engines(choices), self.gpus(choices)];
        let tables = [self.function_pane(choices), Some(self.processes(choices))];
        let panes = [Some(self.cpus())].into_iter().chain(devices).chain(tables);
        panes.chain([Some(self.finding_pane())]).flatten().collect()
    }

    /// A name, with its host's if there are several.
    pub fn on_host(&self, (host, name): &(String, String)) -> String {
        if self.view.hosts.len() > 1 { format!("{host} {name}") } else { name.clone() }
    }

    pub fn process(&self, host: &str, pid: Pid) -> Option<&Process> {
        self.view.processes.get(&(host.into(), pid))
    }

    fn cpus(&self) -> Pane {
        let (hosts, mut lines) = (&self.view.hosts, Vec::new());
        for (name, host) in hosts {
            let name = if hosts.len() > 1 { format!("{name}: ") } else { String::new() };
            let cpus = host.cpus.iter().map(|(cpu, &share)| (cpu, share.min(1.0)));
            lines.push((Color::Reset, name + &host_summary(host)));
            if host.cpus.len() <= MOST_BARS && hosts.len() == 1 {
                let bar = |(cpu, share)| {
                    format!("{cpu:02} {} {:>4}", text::bar(share, 8), percent(share))
                };
                let bars = Vec::from_iter(cpus.map(bar));
                lines.extend(bars.chunks(BARS_IN_ROW).map(|row| (Color::Green, row.join("   "))));
            } else {
                lines.push((Color::Green, cpus.map(|(_, share)| text::level(share)).collect()));
            }
        }
        let whose =
            if hosts.values().all(|host| host.is_whole) { "" } else { ": the recorded threads" };
        Pane { title: format!("CPUs{whose}"), body: Body::Lines(lines) }
    }

    fn vector_engines(&self, choices: &Choices) -> Option<Pane> {
        let (mut rows, mut cards) = (Vec::new(), Vec::new());
        for (key, (readings, threads)) in &self.view.vector_engines {
            let card = self.on_host(key);
            let sensors = [(VePower, " W"), (VeTemperature, " °C")].into_iter();
            let sensors =
                sensors.filter_map(|(name, unit)| Some(whole(readings.last(name)?) + unit));
            cards.push(Vec::from_iter([card.clone()].into_iter().chain(sensors)).join(" "));
            for thread @ VeThread { pid, tid, readings, .. } in threads {
                let Some(process) = self.process(&key.0, *pid) else { continue };
                let (function, [name, user, job]) = (ve_function(thread), labels(process));
                let rate = |name| readings.mean(name).map_or("-".into(), whole);
                let ratio = readings.mean(VeVectorOperationRatio).map_or("-".into(), percent);
                let row = [&card, &tid.to_string(), name, user, job].map(String::from).into_iter();
                let row = row.chain([
                    rate(VeMflops),
                    rate(VeAverageVectorLength),
                    ratio,
                    function.into(),
                ]);
                if choices.admits([&card, name, user, job, function]) {
                    let load = readings.mean(VeMflops).unwrap_or(0.0);
                    rows.push((order(choices, function, process), load, row.collect()));
                }
            }
        }
        let headings = vec![
            "card", ">tid", "program", "user", "job", ">MFLOPS", ">length", ">vector", "function",
        ];
        let title = format!("Vector Engines: {}", cards.join(", "));
        (!cards.is_empty()).then(|| Pane { title, body: Body::Table(headings, sorted(rows)) })
    }

    fn gpus(&self, choices: &Choices) -> Option<Pane> {
        let (mut lines, mut later) = (Vec::new(), Vec::new());
        for (key, gpu) in &self.view.gpus {
            let name = self.on_host(key);
            let bar = gpu_activity(gpu).map_or(String::new(), |it| text::bar(it.0, 10) + " ");
            lines.push((Color::Reset, format!("{name} {bar}{}  {}", gpu_summary(gpu), gpu.model)));
            if !gpu.sms.is_empty() {
                let map = String::from_iter(gpu.sms.iter().map(|&share| text::level(share)));
                lines.push((Color::Green, format!("  SMs {map}")));
            }
            let rows = kernels(gpu).into_iter().filter_map(|(kernel, pid, used)| {
                let process = self.process(&key.0, pid)?;
                let (percent, launches) = (kernel_share(used), whole(used.launches_per_second));
                let share = used.share.unwrap_or(0.0);
                let line = format!("{percent:>6} {launches:>7}/s  {name}  {}", shortened(kernel));
                let is_shown = choices.admits(labels(process).into_iter().chain([kernel, &name]));
                is_shown.then(|| (order(choices, kernel, process), share, (Color::Reset, line)))
            });
            later.extend(rows);
        }
        lines.extend(sorted(later));
        let has_map = self.view.gpus.values().any(|gpu| !gpu.sms.is_empty());
        let title = if has_map { "GPUs" } else { "GPUs (--cuda-sm adds a map of the SMs)" }.into();
        (!lines.is_empty()).then_some(Pane { title, body: Body::Lines(lines) })
    }

    /// The hottest come first. A share is of all samples of its source, whatever the filter.
    pub fn functions(&self, choices: &Choices) -> Vec<Function<'_>> {
        let (mut totals, mut all) = (BTreeMap::<&str, f64>::new(), BTreeMap::new());
        for process in self.view.processes.values() {
            let is_chosen = choices.admits(labels(process));
            for (key @ (source, name, binary), &share) in &process.samples {
                *totals.entry(source).or_default() += share;
                if is_chosen || choices.admits([name.as_str(), binary]) {
                    let first =
                        Function { source, name, binary, share: 0.0, process: (0.0, process) };
                    let function = all.entry(key).or_insert(first);
                    function.share += share;
                    if share > function.process.0 {
                        function.process = (share, process);
                    }
                }
            }
        }
        let rows = all.into_values().map(|it| {
            let share = it.share / totals[it.source];
            (order(choices, it.name, it.process.1), share, Function { share, ..it })
        });
        sorted(rows.collect())
    }

    fn function_pane(&self, choices: &Choices) -> Option<Pane> {
        let row = |Function { source, name, binary, share, process }: Function<'_>| {
            let share = format!("{:.1}%", 100.0 * share);
            [&share, source, &process.1.name, binary, name].map(String::from).into()
        };
        let rows = Vec::from_iter(self.functions(choices).into_iter().map(row));
        let has_samples = self.view.processes.values().any(|process| !process.samples.is_empty());
        let headings = vec![">share", "of", "mostly in", "binary", "function"];
        has_samples.then(|| Pane { title: "Functions".into(), body: Body::Table(headings, rows) })
    }

    fn processes(&self, choices: &Choices) -> Pane {
        let mut rows = Vec::new();
        for ((host, pid), process) in &self.view.processes {
            let [name, user, job] = labels(process);
            let rank = process.identity.as_ref().and_then(|it| Some(it.rank?.number.to_string()));
            let host = if self.view.hosts.len() > 1 { host } else { "" };
            let memory = process.resident_bytes.map(text::bytes).unwrap_or_default();
            let (pid, rank, cpu) =
                (pid.to_string(), rank.unwrap_or_default(), percent(process.cpus));
            if choices.admits([name, user, job, host, &pid]) {
                let row = [&cpu, &memory, &pid, user, job, &rank, host, name].map(String::from);
                rows.push((order(choices, name, process), process.cpus, row.into()));
            }
        }
        let headings = vec![">CPU", ">memory", ">pid", "user", "job", ">rank", "host", "process"];
        Pane { title: self.process_title(choices), body: Body::Table(headings, sorted(rows)) }
    }

    /// With the CPUs that each user or each job keeps busy, if they are sorted by that.
    fn process_title(&self, choices: &Choices) -> String {
        if !matches!(choices.sort, Sort::User | Sort::Job) {
            return "Processes".into();
        }
        let mut sums = BTreeMap::<&str, f64>::new();
        for process in self.view.processes.values() {
            let key = Some(order(choices, "", process)).filter(|key| !key.is_empty());
            *sums.entry(key.unwrap_or("none")).or_default() += process.cpus;
        }
        let sums =
            sums.into_iter().map(|(key, cpus)| ("", cpus, format!("{key} {}", percent(cpus))));
        format!("Processes by {}: {}", choices.sort.word(), sorted(sums.collect()).join(", "))
    }

    fn finding_pane(&self) -> Pane {
        let mut lines = Vec::new();
        for (text, remedy) in self.findings.iter().flatten() {
            lines.extend([
                (Color::Yellow, text.clone()),
                (Color::Reset, format!("  Try: {remedy}")),
            ]);
        }
        let title = match &self.findings {
            None => "Findings: not looked for yet",
            Some(found) if found.is_empty() => "Findings: none",
            Some(_) => "Findings",
        };
        let notices = self.view.notices.iter().rev().take(SHOWN_NOTICES);
        lines.extend(notices.map(|text| (Color::Reset, format!("notice: {text}"))));
        Pane { title: title.into(), body: Body::Lines(lines) }
    }
}

pub fn help(choices: &Choices, message: Option<&str>, has_keys: bool) -> String {
    if !has_keys {
        return " the command has the keyboard".into();
    }
    if choices.is_typing {
        return format!(" filter: {}_   Enter keeps it, and Esc drops it", choices.filter);
    }
    let (sort, message) = (choices.sort.word(), message.map(|text| format!("{text}  |  ")));
    let keys = format!("s sort ({sort})  / filter  p pause  w snapshot  Tab one pane  q close");
    format!(" {}{keys}", message.unwrap_or_default())
}

/// Its name, its user and its job.
fn labels(process: &Process) -> [&str; 3] {
    let identity = process.identity.as_ref();
    let job = identity.and_then(|identity| identity.job.as_deref());
    [&process.name, identity.map_or("", |identity| &identity.user), job.unwrap_or_default()]
}

/// What a row is sorted by, before its load.
fn order<'a>(choices: &Choices, name: &'a str, process: &'a Process) -> &'a str {
    let [_, user, job] = labels(process);
    ["", name, user, job][choices.sort as usize]
}

fn sorted<T>(mut rows: Vec<(&str, f64, T)>) -> Vec<T> {
    rows.sort_by(|a, b| a.0.cmp(b.0).then(b.1.total_cmp(&a.1)));
    rows.into_iter().map(|row| row.2).collect()
}

pub fn shortened(name: &str) -> String {
    const LONGEST: usize = 56;
    let name = crate::analysis::function_name::without_parameters(name);
    let name = name.strip_prefix("void ").unwrap_or(name);
    name.char_indices().nth(LONGEST).map_or(name.into(), |(end, _)| format!("{}…", &name[..end]))
}

pub fn ve_function(thread: &VeThread) -> &str {
    let runs = thread.readings.rate(VeUserCycles) > Some(0.0);
    thread.function.as_deref().unwrap_or(if runs { "[running]" } else { "[idle]" })
}

/// Each with its process. The longest is first.
pub fn kernels(gpu: &Gpu) -> Vec<(&str, Pid, KernelUse)> {
    let rows = gpu
        .kernels
        .iter()
        .map(|((name, pid), &used)| ("", used.share.unwrap_or(0.0), (name.as_str(), *pid, used)));
    sorted(rows.collect())
}

pub fn kernel_share(used: KernelUse) -> String {
    let sign = if used.is_estimate { "~" } else { "" };
    used.share.map_or("-".into(), |share| format!("{sign}{}", percent(share)))
}

fn gpu_activity(gpu: &Gpu) -> Option<(f64, &'static str)> {
    let of_sms = gpu.readings.mean(SmActive).map(|share| (share, "of SM time"));
    of_sms.or(gpu.readings.mean(GpuUtilization).map(|share| (share, "busy")))
}

/// What is notable among some shares of the time, which are means or else rates in nanoseconds.
fn notable(readings: &Readings, shares: &[(MetricName, &str)]) -> Vec<Option<String>> {
    let part = |&(name, words): &(MetricName, &str)| {
        let is_time = name.unit() == crate::schema::unit::NANOSECOND;
        let share = if is_time { readings.rate(name)? / 1e9 } else { readings.mean(name)? };
        (share >= NOTABLE_SHARE).then(|| format!("{words} {}", percent(share)))
    };
    shares.iter().map(part).collect()
}

fn traffic(words: &str, received: Option<f64>, sent: Option<f64>) -> Option<String> {
    Some(format!("{words} {} in, {} out", text::rate(received?), text::rate(sent?)))
}

pub fn gpu_summary(gpu: &Gpu) -> String {
    let readings = &gpu.readings;
    let with_unit = |name, unit| Some(format!("{} {unit}", whole(readings.last(name)?)));
    let count = |name, words| {
        readings.last(name).filter(|&n| n > 0.0).map(|n| format!("{words} {}", whole(n)))
    };
    let spread = readings.mean(SmActiveMin).zip(readings.mean(SmActiveMax));
    let spread = spread.map(|(min, max)| format!(" ({} to {})", percent(min), percent(max)));
    let parts = [
        gpu_activity(gpu)
            .map(|it| format!("{} {}{}", percent(it.0), it.1, spread.unwrap_or_default())),
        readings.last(GpuMemoryUsed).map(text::bytes),
        with_unit(GpuPower, "W"),
        with_unit(GpuTemperature, "°C"),
        with_unit(SmClock, "MHz"),
        traffic("NVLink", readings.rate(NvlinkReceived), readings.rate(NvlinkSent))
            .filter(|_| readings.last(NvlinkSent) > Some(0.0)),
        count(GpuUncorrectedErrors, "uncorrected ECC errors"),
        count(GpuXid, "Xid"),
    ];
    let throttled = [
        (GpuPowerCapped, "power cap"),
        (GpuThermalSlowdown, "too hot"),
        (GpuHardwareSlowdown, "slowed"),
    ];
    Vec::from_iter(parts.into_iter().chain(notable(readings, &throttled)).flatten()).join("  ")
}

pub fn host_summary(Host { cpus, health, .. }: &Host) -> String {
    let busy = cpus.values().fold(0.0, |sum, share| sum + share.min(1.0));
    let of = |words, family: MetricFamily| {
        traffic(
            words,
            health.rates(family.name(), "::received"),
            health.rates(family.name(), "::sent"),
        )
    };
    let parts = [
        Some(format!("{busy:.1} of {} busy", counted(cpus.len() as u64, "CPU"))),
        health.last(CpuFrequency).map(|mhz| format!("{} MHz", whole(mhz))),
        health.last(NodeMemoryAvailable).map(|bytes| format!("{} free", text::bytes(bytes))),
        of("InfiniBand", MetricFamily::InfiniBand),
        of("network", MetricFamily::Network),
    ];
    let stalls = [
        (PackageThrottledTime, "too hot"),
        (CpuPressure, "waiting for a CPU"),
        (MemoryPressure, "waiting for memory"),
        (IoPressure, "waiting for I/O"),
    ];
    Vec::from_iter(parts.into_iter().chain(notable(health, &stalls)).flatten()).join("  ")
}
