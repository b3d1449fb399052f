//! Reports processes of the command that use a GPU without the agent, for example in a container
//! that hides the agent's library.

use std::time::Duration;

use rustc_hash::FxHashSet;

use super::INJECTION;
use crate::event::Pid;
use crate::procfs::{self, Process};
use crate::schema::names::CUDA_AGENT;
use crate::source::{Stop, Ticker};
use crate::spool::Sink;

const INTERVAL: Duration = Duration::from_secs(1);
/// A process maps this once it has a CUDA context. By then the driver has loaded the agent.
const DEVICE: &[u8] = b"/dev/nvidia-uvm";
const MOST_NOTICES: usize = 8;

pub fn run(command: Pid, sink: &mut Sink, stop: &Stop) {
    let (mut ticker, mut settled) = (Ticker::new(INTERVAL), Vec::<(Pid, Process)>::new());
    let mut programs = FxHashSet::default();
    while ticker.wait(stop, sink) && programs.len() < MOST_NOTICES {
        settled.retain(|(_, process)| process.is_running());
        for pid in procfs::quick_family(command) {
            if settled.iter().any(|known| known.0 == pid) {
                continue;
            }
            let maps = procfs::read(pid.main_thread(), "maps").unwrap_or_default();
            let has =
                |name: &[u8]| maps.split(|&byte| byte == b'\n').any(|line| line.ends_with(name));
            if !has(DEVICE) && !has(CUDA_AGENT.as_bytes()) {
                continue;
            }
            settled.extend(Process::find(pid).map(|process| (pid, process)));
            let name = procfs::stat(pid.main_thread()).map(|stat| stat.name).unwrap_or_default();
            if !has(CUDA_AGENT.as_bytes()) && programs.insert(name.clone()) {
                sink.incomplete(format_args!(
                    "{name} ({pid}) uses a GPU without Vesper's agent, so its kernels are not recorded: \
                     it needs the variable {INJECTION}, and access to the directory that it names"
                ));
            }
        }
    }
}
