//! The process that runs one plugin. Its standard input is a socket to the recorder.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{geteuid, setgid, setgroups, setuid};

use super::interface::{self, Plugin};
use super::messages::{Connection, Job, Reply};
use crate::{FAILED, message};

const VALUES_IN_A_REPLY: usize = 4096;

/// The process's `main`.
pub fn serve() -> u8 {
    let Ok(socket) = io::stdin().as_fd().try_clone_to_owned() else { return FAILED };
    let mut connection = Connection::new(socket.into());
    let Err(error) = run(&mut connection) else { return 0 };
    let remedy = message::remedy(&error).unwrap_or("see the plugin's own messages and manual");
    let _ = connection.send(&Reply::Failed(format!("{error:#}"), remedy.into()));
    FAILED
}

fn give_up_privilege((uid, gid): (u32, u32)) -> nix::Result<()> {
    if geteuid().is_root() {
        let switched =
            setgroups(&[]).and_then(|()| setgid(gid.into())).and_then(|()| setuid(uid.into()));
        // In a user namespace that has no other user, root is an ordinary user's name.
        let is_mapped_alone = || {
            let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
            matches!(Vec::from_iter(map.split_whitespace())[..], ["0", outer, "1"] if outer != "0")
        };
        switched.or_else(|errno| if is_mapped_alone() { Ok(()) } else { Err(errno) })?;
    }
    interface::drop_capabilities().and_then(|()| prctl::set_no_new_privs())
}

fn run(connection: &mut Connection) -> Result<()> {
    let job: Job = connection.receive()?;
    give_up_privilege(job.user)?;
    // A change of user clears this, so it comes second.
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    prctl::set_name(c"vesper-plugin")?;
    // The recorder blocks all signals, and a plugin may use timers.
    SigSet::empty().thread_set_mask()?;
    nix::unistd::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    let plugin = Plugin::load(&job.plugin, job.clock)?;
    let (mut channels, mut refused) = (Vec::new(), Vec::new());
    for added in job.metrics.iter().flat_map(|token| plugin.add(token)) {
        added.map_or_else(|name| refused.push(name), |channel| channels.push(channel));
    }
    plugin.set_measuring(true);
    connection
        .send(&Reply::Ready(channels.iter().map(|it| it.metric.clone()).collect(), refused))?;
    let interval = job.interval.max(Duration::from_nanos(plugin.delta_t));
    loop {
        for (index, channel) in channels.iter().enumerate().filter(|_| plugin.is_polled()) {
            connection.send(&Reply::Values(index, Vec::from_iter(plugin.current(channel))))?;
        }
        let mut ended = [PollFd::new(connection.socket.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut ended, plugin.is_polled().then(|| interval.into()), None) == Ok(1) {
            break;
        }
    }
    plugin.set_measuring(false);
    for (index, channel) in channels.iter().enumerate().filter(|_| !plugin.is_polled()) {
        let mut values = plugin.collected(channel);
        values.sort_by_key(|value| value.0);
        for some in values.chunks(VALUES_IN_A_REPLY) {
            connection.send(&Reply::Values(index, some.into()))?;
        }
    }
    plugin.finish();
    Ok(connection.send(&Reply::Done)?)
}
