//! What was recorded, and which part of it the filters select.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Header, Launch};
use super::pauses::Pauses;
use crate::schema::{ArchiveProperty, Cost};
use crate::trace::read::{Selection, Trace};

pub fn header(selection: &Selection<'_>, pauses: &Pauses) -> Header {
    let (trace, filter, window) = (selection.trace, &selection.filter, selection.window());
    let hosts = selection.iter().filter_map(|(_, l)| trace.nodes.get(l.host as usize));
    let date =
        trace.clock.date.map(|date| jiff::Timestamp::from_second((date / 1_000_000_000) as i64));
    let named_hosts = filter.hosts.iter().map(|host| format!("host {host}"));
    let processes = filter.processes.iter().map(|process| format!("process {process}"));
    let ranks = filter.ranks.iter().map(|rank| format!("rank {rank}"));
    let devices = filter.devices.iter().map(|device| format!("device {device}"));
    Header {
        path: trace.anchor.to_string_lossy().into(),
        creator: trace.creator.clone(),
        command: trace.property(ArchiveProperty::CommandLine).map(Into::into),
        hosts: BTreeSet::from_iter(hosts.map(|host| host.name.clone())).into_iter().collect(),
        date: date.and_then(Result::ok).map(|date| date.to_string()),
        events: Vec::from_iter(BTreeSet::from_iter(
            trace.generators.iter().map(|g| g.name.clone()),
        )),
        length_ns: trace.length(),
        from_ns: window.start,
        to_ns: window.end,
        filters: named_hosts.chain(processes).chain(ranks).chain(devices).collect(),
        pauses: pauses.of_any(),
        clock_error_ns: match trace.property(ArchiveProperty::ClockErrorNs) {
            Some(error) => error.parse().ok(),
            None => trace.locations.iter().all(|l| l.host == trace.locations[0].host).then_some(0),
        },
        launches: launches(trace),
    }
}

fn launches(trace: &Trace) -> Vec<Launch> {
    let mut all = BTreeMap::<u32, (&str, BTreeSet<u32>)>::new();
    let processes = trace.processes.all.iter().map(|it| (it.launch, it.rank, &it.name));
    let locations = trace.locations.iter();
    let locations =
        locations.map(|it| (it.launch, it.rank, &trace.groups[it.process as usize].name));
    for (launch, rank, name) in processes.chain(locations) {
        if let Some((launch, rank)) = launch.zip(rank) {
            all.entry(launch).or_insert((name, BTreeSet::new())).1.insert(rank);
        }
    }
    let all = all.into_iter();
    all.map(|(number, (name, ranks))| Launch { number, ranks: ranks.len(), program: name.into() })
        .collect()
}

pub fn cost(trace: &Trace) -> Option<Cost> {
    let own = trace.properties.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix(ArchiveProperty::PREFIX)?.into(), value.clone()))
    });
    Cost::read(&own.collect())
}
