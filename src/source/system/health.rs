//! `--health`: what may make a whole node slow. It reads whichever of the kernel's files exist.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::clock;
use crate::event::{Metric, MetricKind, Owner};
use crate::message::advice;
use crate::procfs::{self, labelled_number};
use crate::schema::MetricName::*;
use crate::schema::{ArchiveProperty, MetricFamily, TrackName, unit};
use crate::source::gauges::{Gauge, Gauges};
use crate::source::{Setup, Ticker};

const KIB: f64 = 1024.0;

pub fn prepare(setup: &mut Setup) -> Result<()> {
    let Some(interval) = setup.health else { return Ok(()) };
    let track = setup.sink.track(TrackName::Health, Owner::Machine);
    let mut gauges = Gauges::new(track, all(Path::new("/")), &mut setup.sink);
    let problem = "cannot record the node's health: /proc and /sys tell nothing of it";
    ensure!(!gauges.is_empty(), advice(problem, "mount them, or drop --health"));
    setup.sink.property(ArchiveProperty::HealthReadoutIntervalNs, clock::nanoseconds(interval));
    setup.add_worker("health", move |sink, stop| {
        let mut ticker = Ticker::new(interval);
        ticker.due();
        while ticker.wait(stop, sink) {
            gauges.read(sink);
        }
        gauges.read(sink);
        Ok(())
    });
    Ok(())
}

/// The files below `root` that may exist. They are opened for each reading, since a large node has
/// hundreds.
fn all(root: &Path) -> Vec<Gauge> {
    let (system, classes) = (root.join("sys/devices/system"), root.join("sys/class"));
    let mut gauges = vec![frequency(&system.join("cpu"))];
    gauges.extend(throttling(&system.join("cpu")));
    let meminfo = root.join("proc/meminfo");
    gauges.push(Gauge::new([NodeMemoryAvailable, SwapUsed], move || {
        let text = fs::read_to_string(&meminfo).ok()?;
        let bytes = |label| Some(labelled_number(&text, label)? as f64 * KIB);
        Some(vec![bytes("MemAvailable:")?, bytes("SwapTotal:")? - bytes("SwapFree:")?])
    }));
    for (metric, file) in [(CpuPressure, "cpu"), (MemoryPressure, "memory"), (IoPressure, "io")] {
        let path = root.join("proc/pressure").join(file);
        let read =
            move || Some(vec![1e3 * stalled_microseconds(&fs::read_to_string(&path).ok()?)?]);
        gauges.push(Gauge::new([metric], read));
    }
    gauges.extend(numbered(&system.join("node"), "node").into_iter().flat_map(numa));
    for device in procfs::names_in(classes.join("infiniband")) {
        let ports = classes.join("infiniband").join(&device).join("ports");
        for port in procfs::names_in(&ports) {
            gauges.extend(infiniband(
                &format!("{device}:{port}"),
                &ports.join(port).join("counters"),
            ));
        }
    }
    for name in procfs::names_in(classes.join("net")) {
        // The others are bridges, tunnels and the like, whose traffic would count twice.
        if classes.join("net").join(&name).join("device").exists() {
            gauges.extend(network(&name, &classes.join("net").join(&name).join("statistics")));
        }
    }
    gauges
}

/// The entries of a directory that are named like `cpu0`.
fn numbered(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let has_number =
        |name: &String| name.strip_prefix(prefix).is_some_and(|n| n.parse::<u32>().is_ok());
    procfs::names_in(directory)
        .into_iter()
        .filter(has_number)
        .map(|it| directory.join(it))
        .collect()
}

fn frequency(cpus: &Path) -> Gauge {
    let files = numbered(cpus, "cpu").into_iter().map(|cpu| cpu.join("cpufreq/scaling_cur_freq"));
    let files = Vec::from_iter(files.filter(|file| file.exists()));
    Gauge::new([CpuFrequency, CpuFrequencyMin, CpuFrequencyMax], move || {
        // An offline CPU cannot be read.
        let all = files.iter().filter_map(procfs::number::<u64>).map(|khz| khz as f64 / 1e3);
        let all = Vec::from_iter(all);
        let [min, max] = [f64::min, f64::max].map(|pick| all.iter().copied().reduce(pick));
        Some(vec![all.iter().sum::<f64>() / all.len() as f64, min?, max?])
    })
}

/// Each CPU shows the counts of its core and its package, so only the first of those is read.
fn throttling(cpus: &Path) -> [Gauge; 3] {
    let (mut seen, mut packages, mut cores) = (BTreeSet::new(), Vec::new(), Vec::new());
    for cpu in numbered(cpus, "cpu").iter().filter(|cpu| cpu.join("thermal_throttle").exists()) {
        let id = |file| procfs::number::<i32>(cpu.join("topology").join(file));
        let (package, core) = (id("physical_package_id"), id("core_id"));
        packages.extend(seen.insert((package, None)).then(|| cpu.join("thermal_throttle")));
        cores.extend(seen.insert((package, Some(core))).then(|| cpu.join("thermal_throttle")));
    }
    let files = |places: &[PathBuf], file| Vec::from_iter(places.iter().map(|it| it.join(file)));
    let mean_time = |metric: crate::schema::MetricName, places: &[PathBuf], file| {
        sum(metric.into(), files(places, file), 1e6 / places.len() as f64)
    };
    let counts = [files(&packages, "package_throttle_count"), files(&cores, "core_throttle_count")];
    [
        mean_time(PackageThrottledTime, &packages, "package_throttle_total_time_ms"),
        mean_time(CoreThrottledTime, &cores, "core_throttle_total_time_ms"),
        sum(ThrottlingEvents.into(), counts.concat(), 1.0),
    ]
}

/// The sum of the numbers in those of the files that can be read now, times `factor`.
fn sum(metric: Metric, mut files: Vec<PathBuf>, factor: f64) -> Gauge {
    files.retain(|file| procfs::number::<u64>(file).is_some());
    Gauge::new([metric], move || {
        let all = files.iter().map(|file| procfs::number::<u64>(file).map(|it| it as f64));
        Some(vec![factor * all.reduce(|a, b| Some(a? + b?))??])
    })
}

/// From a file of `/proc/pressure`.
fn stalled_microseconds(text: &str) -> Option<f64> {
    let line = text.lines().find(|line| line.starts_with("some "))?;
    Some(line.rsplit_once(" total=")?.1.parse::<u64>().ok()? as f64)
}

fn numa(node: PathBuf) -> [Gauge; 2] {
    let name = node.file_name().unwrap_or_default().to_string_lossy();
    let metric = |what: &str, unit, meaning, kind| {
        Metric::new(&MetricFamily::Numa.member(format_args!("{name}::{what}")), unit, meaning, kind)
    };
    let used =
        metric("memory_used", unit::BYTE, "Memory in use, with the page cache", MetricKind::Point);
    let pages = [
        ("local_pages", "Pages that it gave to threads on its own CPUs"),
        ("remote_pages", "Pages that it gave to threads on other nodes' CPUs"),
    ];
    let pages = pages.map(|(what, meaning)| metric(what, unit::COUNT, meaning, MetricKind::Total));
    let (meminfo, numastat) = (node.join("meminfo"), node.join("numastat"));
    let read_used = move || {
        let text = fs::read_to_string(&meminfo).ok()?;
        let kib = text.split_once(" MemUsed:")?.1.split_whitespace().next()?;
        Some(vec![kib.parse::<u64>().ok()? as f64 * KIB])
    };
    let read_pages = move || {
        let text = fs::read_to_string(&numastat).ok()?;
        let count = |label| labelled_number(&text, label).map(|count| count as f64);
        ["local_node", "other_node"].into_iter().map(count).collect()
    };
    [Gauge::new([used], read_used), Gauge::new(pages, read_pages)]
}

/// A metric's last name, its unit, its meaning, the files that it adds up, and their factor.
type Counter = (&'static str, &'static str, &'static str, &'static [&'static str], f64);

fn counters(family: MetricFamily, name: &str, directory: &Path, all: &[Counter]) -> Vec<Gauge> {
    let gauge = |&(what, unit, meaning, files, factor): &Counter| {
        let name = family.member(format_args!("{name}::{what}"));
        let files = files.iter().map(|file| directory.join(file)).collect();
        sum(Metric::new(&name, unit, meaning, MetricKind::Total), files, factor)
    };
    all.iter().map(gauge).collect()
}

fn infiniband(port: &str, directory: &Path) -> Vec<Gauge> {
    const ERRORS: &[&str] =
        &["symbol_error", "port_rcv_errors", "link_downed", "link_error_recovery"];
    // Data is counted in words of four bytes.
    let all: [Counter; 4] = [
        ("received", unit::BYTE, "Data that the port received", &["port_rcv_data"], 4.0),
        ("sent", unit::BYTE, "Data that the port sent", &["port_xmit_data"], 4.0),
        (
            "send_wait",
            unit::COUNT,
            "Ticks in which it had data, and could not send",
            &["port_xmit_wait"],
            1.0,
        ),
        ("errors", unit::COUNT, "Errors of symbols, of packets and of the link", ERRORS, 1.0),
    ];
    counters(MetricFamily::InfiniBand, port, directory, &all)
}

fn network(interface: &str, directory: &Path) -> Vec<Gauge> {
    let all: [Counter; 3] = [
        ("received", unit::BYTE, "Data that the interface received", &["rx_bytes"], 1.0),
        ("sent", unit::BYTE, "Data that the interface sent", &["tx_bytes"], 1.0),
        (
            "errors",
            unit::COUNT,
            "Bad packets, and failures to send",
            &["rx_errors", "tx_errors"],
            1.0,
        ),
    ];
    counters(MetricFamily::Network, interface, directory, &all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn pressure_is_the_total_of_the_line_for_some_tasks() {
        let text = "some avg10=0.10 avg60=0.00 avg300=0.00 total=1234\nfull avg10=0.00 total=56\n";
        assert_eq!(stalled_microseconds(text), Some(1234.0));
        for bytes in mutations(text.as_bytes()) {
            let stalled = stalled_microseconds(&String::from_utf8_lossy(&bytes));
            assert!(stalled.is_none_or(|time| time >= 0.0 && time.is_finite()));
        }
    }
}
