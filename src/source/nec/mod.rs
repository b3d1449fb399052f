//! The NEC source: it samples every thread on every Vector Engine. Each card has one host thread,
//! and one connection to its VEOS daemon.

mod code;
mod halts;
mod metrics;
mod monitor;
mod programs;
mod rewritten;
mod thread;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nec_sys::{Card, Client};

use self::halts::Halts;
use self::monitor::{Monitor, Notices};
use super::{Check, IdentityReader, Members, Setup};
use crate::clock;
use crate::event::{Definition, Period, Sampler, SamplerId};
use crate::message::advice;
use crate::schema::ArchiveProperty;
use crate::symbols::Stacks;

/// How long a daemon may take to answer. It also bounds the wait at the stop.
const TIMEOUT: Duration = Duration::from_millis(400);

const START_VEOS: &str =
    "drop --nec, or ask an administrator to start VEOS (`systemctl status 've-os-launcher@*'`)";

#[derive(Clone, Debug, serde::Serialize)]
pub struct Config {
    pub root: PathBuf,
    pub readout_interval: Duration,
    pub check_interval: Duration,
    /// Between rows of counters, if not every readout gives one.
    pub metric_interval: Option<Duration>,
    pub counters_only: bool,
    /// The share of a thread's time for which its core may be halted.
    pub budget: Option<f64>,
}

/// Where the host's `/dev`, `/sys` and `/var` are.
pub fn root() -> PathBuf {
    std::env::var_os("VESPER_NEC_ROOT").unwrap_or("/".into()).into()
}

type Connections = Vec<(Card, Client)>;

/// The cards that can be recorded, of which there is at least one, and why others cannot.
fn connect(root: &Path) -> Result<(Connections, Vec<String>)> {
    let (mut usable, mut problems) = (Vec::new(), Vec::new());
    for card in Card::all(root) {
        let (node, socket) = (card.node, card.socket.display());
        match card.is_online().then(|| Client::connect(&card.socket, TIMEOUT)) {
            None => problems.push(format!("VE{node} is not online")),
            Some(Err(error)) => problems
                .push(format!("the daemon of VE{node} cannot be reached at {socket}: {error}")),
            Some(Ok(client)) => usable.push((card, client)),
        }
    }
    if usable.is_empty() {
        let (cause, remedy) = match problems.is_empty() {
            true => (
                format!("there is no {}", root.join("dev/veslot*").display()),
                "run on a node that has a card, or drop --nec",
            ),
            false => (problems.join("; "), START_VEOS),
        };
        return Err(advice(format!("cannot record a Vector Engine: {cause}"), remedy));
    }
    Ok((usable, problems))
}

pub fn diagnose() -> Vec<Check> {
    let check = connect(&root()).and_then(|(usable, problems)| match problems.is_empty() {
        true if usable.len() == 1 => Ok("the daemon of 1 card answers".into()),
        true => Ok(format!("the daemons of {} cards answer", usable.len())),
        false => Err(advice(problems.join("; "), START_VEOS)),
    });
    vec![("Vector Engines (--nec)".into(), check)]
}

pub(super) fn prepare(
    config: &Config,
    members: Option<&Members>,
    identity_reader: &IdentityReader,
    setup: &mut Setup,
) -> Result<()> {
    let (usable, problems) = connect(&config.root)?;
    for problem in problems {
        setup.sink.notice(format_args!("{problem}, so it is not recorded"));
    }

    if nix::unistd::geteuid().is_root() && !config.counters_only && members.is_none() {
        setup.sink.notice(
            "as root, --nec also samples the threads of other users, and briefly halts their \
             cores for each sample; --nec-counters-only halts none",
        );
    }

    let interval = clock::nanoseconds(config.readout_interval);
    setup.sink.property(ArchiveProperty::NecReadoutIntervalNs, interval);
    setup
        .sink
        .property(ArchiveProperty::NecCheckIntervalNs, clock::nanoseconds(config.check_interval));
    let metric_interval = config.metric_interval.map_or(interval, clock::nanoseconds);
    setup.sink.property(ArchiveProperty::NecMetricIntervalNs, metric_interval);
    let id = SamplerId::fresh();
    let sampler = Sampler {
        source: "VE".into(),
        name: "VE readout".into(),
        period: Period::Nanoseconds(interval),
    };
    setup.sink.define(Definition::Sampler(id, sampler));
    let notices = Arc::new(Notices::default());
    for (card, client) in usable {
        let stacks =
            Stacks::new(setup.resolver.clone(), false).only_for_machine(nec_sys::ELF_MACHINE);
        let (config, notices, identity_reader) =
            (config.clone(), notices.clone(), identity_reader.clone());
        let members = members.cloned();
        setup.add_worker(format!("VE{}", card.node), move |sink, stop| {
            let halts = Halts::new(config.readout_interval, config.budget);
            let sampler = Some((id, halts)).filter(|_| !config.counters_only);
            let programs = programs::Programs::new(stacks, identity_reader);
            Monitor::new(card, sampler, programs, members, notices, sink)
                .run(client, &config, sink, stop);
            Ok(())
        });
    }
    Ok(())
}
