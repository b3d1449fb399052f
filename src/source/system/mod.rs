//! The sources that cover the whole machine, whichever processes are followed: tracepoints, block
//! I/O, sensors, energy and health.

mod block_io;
mod health;
mod hwmon;
mod rapl;
mod sensor;
mod tracepoint_reader;
mod tracepoints;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use self::block_io::BlockIo;
pub use self::health::prepare as health;
use self::tracepoint_reader::TracepointReader;
use self::tracepoints::Tracepoints;
use super::perf::{Tracefs, Tracepoint};
use super::{Check, Setup};
use crate::schema::{ArchiveProperty, TrackName};
use crate::spool::Spool;

const CLASSES: &str = "/sys/class";

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Config {
    /// Names, which may have wildcards.
    pub tracepoints: Vec<String>,
    pub block_io: bool,
    /// Each with the time between its readouts.
    pub sensors: Option<Duration>,
    pub energy: Option<Duration>,
    pub health: bool,
    pub plugins: Option<super::plugin::Config>,
    pub ring_bytes: Option<usize>,
}

impl Config {
    /// Whether the trace can show what other users do.
    pub fn sees_others(&self) -> bool {
        self.block_io || !self.tracepoints.is_empty() || self.energy.is_some()
    }
}

pub fn tracepoints(config: &Config, setup: &mut Setup) -> Result<()> {
    let points = matching(&config.tracepoints)?;
    let reader =
        TracepointReader::open("tracepoints", &points, config.ring_bytes, &mut setup.sink)?;
    let mut tracepoints = Tracepoints::new(points, &mut setup.sink);
    setup.add_worker("tracepoints", move |sink, stop| reader.run(sink, stop, &mut tracepoints));
    Ok(())
}

pub fn block_io(config: &Config, setup: &mut Setup) -> Result<()> {
    let (mut block_io, points) = BlockIo::new(&Tracefs::open()?)?;
    let reader =
        TracepointReader::open(block_io::SOURCE, &points, config.ring_bytes, &mut setup.sink)?;
    setup.add_worker(block_io::SOURCE, move |sink, stop| reader.run(sink, stop, &mut block_io));
    Ok(())
}

pub fn sensors(config: &Config, setup: &mut Setup) -> Result<()> {
    if let Some(interval) = config.sensors {
        sensor::prepare(
            TrackName::Sensors,
            hwmon::find(Path::new(CLASSES))?,
            (ArchiveProperty::SensorsReadoutIntervalNs, interval),
            setup,
        );
    }
    Ok(())
}

pub fn energy(config: &Config, setup: &mut Setup) -> Result<()> {
    if let Some(interval) = config.energy {
        let interval = interval.min(rapl::LONGEST_INTERVAL);
        sensor::prepare(
            TrackName::Energy,
            rapl::find(Path::new(CLASSES))?,
            (ArchiveProperty::EnergyReadoutIntervalNs, interval),
            setup,
        );
    }
    Ok(())
}

fn matching(patterns: &[String]) -> Result<Vec<Tracepoint>> {
    let (tracefs, mut points) = (Tracefs::open()?, Vec::new());
    for pattern in patterns {
        points.extend(tracefs.matching(pattern)?);
    }
    points.sort_by_key(|point| point.id);
    points.dedup_by_key(|point| point.id);
    Ok(points)
}

pub fn diagnose() -> Vec<Check> {
    let works = |points: Result<Vec<Tracepoint>>| {
        TracepointReader::open("", &points?, Some(super::perf::page_size()), &mut Spool::new().1)
            .map(|_| "works".into())
    };
    let block_io = Tracefs::open().and_then(|tracefs| Ok(BlockIo::new(&tracefs)?.1));
    let counted = |sensors: Vec<sensor::Sensor>| format!("{} found", sensors.len());
    vec![
        ("tracepoints (-t)".into(), works(matching(&["sched:sched_switch".into()]))),
        ("block I/O (--block-io)".into(), works(block_io)),
        ("sensors (-S)".into(), hwmon::find(Path::new(CLASSES)).map(counted)),
        ("energy (-X)".into(), rapl::find(Path::new(CLASSES)).map(counted)),
    ]
}
