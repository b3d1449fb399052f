//! `vesper topology`: this machine's CPUs, Vector Engines and GPUs.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use serde::Serialize;

use crate::machine;
use crate::message::printable;
use crate::source::cuda::{self, GpuMap};
use crate::source::nec;

#[derive(Serialize)]
struct Machine {
    version: u32,
    cpus: Vec<crate::event::CpuPlace>,
    vector_engines: Vec<VectorEngine>,
    gpus: Vec<Gpu>,
}

#[derive(Serialize)]
struct VectorEngine {
    node: u32,
    online: bool,
    model: Option<u32>,
    cores: Option<u32>,
    memory_gb: Option<u32>,
}

#[derive(Serialize)]
struct Gpu {
    name: String,
    model: String,
    uuid: String,
    sms: Vec<Sm>,
    /// Why SMs or TPCs are unknown.
    problem: Option<String>,
}

#[derive(Serialize)]
struct Sm {
    sm: usize,
    tpc: Option<usize>,
    gpc: Option<usize>,
}

fn survey() -> Result<Machine> {
    let card = |card: nec_sys::Card| VectorEngine {
        node: card.node,
        online: card.is_online(),
        model: card.attribute("model"),
        cores: card.attribute("num_of_core"),
        memory_gb: card.attribute("memory_size"),
    };
    Ok(Machine {
        version: 1,
        cpus: machine::topology()?,
        vector_engines: nec_sys::Card::all(&nec::root()).into_iter().map(card).collect(),
        gpus: cuda::survey().unwrap_or_default().into_iter().map(gpu).collect(),
    })
}

/// A line for each kind of processor, without anything that tells one machine from another.
pub fn models() -> Vec<String> {
    let Ok(Machine { cpus, vector_engines, gpus, .. }) = survey() else { return Vec::new() };
    let cards =
        vector_engines.iter().map(|it| format!("VE{}: model {}", it.node, it.model.unwrap_or(0)));
    let gpus = gpus.iter().map(|it| format!("{}: {} with {} SMs", it.name, it.model, it.sms.len()));
    [format!("{} CPUs", cpus.len())].into_iter().chain(cards).chain(gpus).collect()
}

pub fn run(as_json: bool) -> Result<()> {
    let machine = survey()?;
    let text =
        if as_json { serde_json::to_string_pretty(&machine)? } else { lines(&machine).join("\n") };
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

fn gpu(GpuMap { name, model, uuid, topology }: GpuMap) -> Gpu {
    let (sms, problem) = match topology {
        Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        Ok(map) => {
            let tpc = |sm: usize| map.tpcs.as_ref().ok().and_then(|tpcs| tpcs[sm]);
            let sms = map.gpcs.iter().enumerate().map(|(sm, &gpc)| Sm { sm, tpc: tpc(sm), gpc });
            (sms.collect(), map.tpcs.as_ref().err().map(ToString::to_string))
        }
    };
    Gpu { name, model, uuid, sms, problem }
}

fn lines(machine: &Machine) -> Vec<String> {
    let known = |number: Option<u32>| number.map_or("unknown".into(), |number| number.to_string());
    let mut lines = Vec::new();
    for (package, cpus) in grouped(&machine.cpus, |place| place.package) {
        let (cores, list) = (
            grouped(cpus.iter().copied(), |place| place.core).len(),
            ranges(cpus.iter().map(|place| place.cpu.0 as usize)),
        );
        lines.push(format!(
            "Package {}: {cores} cores, CPUs {list}",
            known(package.try_into().ok())
        ));
    }
    for VectorEngine { node, online, model, cores, memory_gb } in &machine.vector_engines {
        let (state, [model, cores, memory]) = (
            if *online { "online" } else { "not online" },
            [*model, *cores, *memory_gb].map(known),
        );
        lines.push(format!("VE{node}: model {model}, {cores} cores, {memory} GB, {state}"));
    }
    for gpu in &machine.gpus {
        lines.push(printable(&format!("{}: {}, {}", gpu.name, gpu.model, gpu.uuid)));
        for ((_, gpc), sms) in grouped(&gpu.sms, |sm| (sm.gpc.is_none(), sm.gpc)) {
            let (gpc, tpcs) =
                (known(gpc.map(|gpc| gpc as u32)), ranges(sms.iter().filter_map(|sm| sm.tpc)));
            lines.push(format!(
                "  GPC {gpc}: {} SMs\n    TPCs {tpcs}\n    SMs  {}",
                sms.len(),
                ranges(sms.iter().map(|sm| sm.sm))
            ));
        }
        lines.extend(
            gpu.problem.iter().map(|problem| printable(&format!("  TPCs unknown: {problem}"))),
        );
    }
    let absent = [
        (machine.vector_engines.is_empty(), "No Vector Engine"),
        (machine.gpus.is_empty(), "No NVIDIA GPU"),
    ];
    lines.extend(absent.into_iter().filter(|line| line.0).map(|line| line.1.into()));
    lines
}

fn grouped<'a, T, K: Ord>(
    items: impl IntoIterator<Item = &'a T>,
    key: impl Fn(&T) -> K,
) -> BTreeMap<K, Vec<&'a T>> {
    let mut groups = BTreeMap::<K, Vec<_>>::new();
    items.into_iter().for_each(|item| groups.entry(key(item)).or_default().push(item));
    groups
}

/// Like `0-3,8`, as `--cuda-tpcs` takes it.
fn ranges(numbers: impl Iterator<Item = usize>) -> String {
    let list = machine::ranges(&numbers.map(|number| number as u32).collect());
    if list.is_empty() { "unknown".into() } else { list }
}
