//! Finds tracepoints by name.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use regex_lite::Regex;

use super::Tracepoint;
use crate::message::{advice, quoted};
use crate::mounts::mounts;
use crate::procfs;
use crate::source::suggestion::suggestion;

const USUAL_PLACE: &str = "/sys/kernel/tracing";
/// What a user without root can do where tracefs is out of reach.
const WITHOUT_TRACEPOINTS: &str =
    "drop the options that need tracepoints (-t, -s, --posix-io, --block-io)";

pub struct Tracefs {
    root: PathBuf,
    /// Keeps a mount of our own alive.
    _private: Option<File>,
}

impl Tracefs {
    pub fn open() -> Result<Self> {
        let mounted = mounts().into_iter().filter_map(|mount| match mount.kind.as_str() {
            "tracefs" => Some(mount.path),
            "debugfs" => Some(mount.path.join("tracing")),
            _ => None,
        });
        let mounted: Vec<_> = mounted.collect();
        if let Some(root) = mounted.iter().find(|root| fs::read_dir(root.join("events")).is_ok()) {
            return Ok(Self { root: root.clone(), _private: None });
        }
        if let Some(private) = mount_privately() {
            let root = format!("/proc/self/fd/{}", private.as_raw_fd()).into();
            return Ok(Self { root, _private: Some(private) });
        }
        let is_closed = |root: &&PathBuf| {
            fs::read_dir(root.join("events"))
                .is_err_and(|e| e.kind() == ErrorKind::PermissionDenied)
        };
        Err(match mounted.iter().find(is_closed) {
            Some(root) => closed(&quoted(root)),
            None => advice(
                "cannot look up tracepoints: tracefs is not mounted",
                format!(
                    "{WITHOUT_TRACEPOINTS}, or ask an administrator to run `sudo mount -t tracefs -o gid=$(id -g),mode=750 none {USUAL_PLACE}`, or run Vesper with sudo and --drop-root"
                ),
            ),
        })
    }

    /// Each as `GROUP:NAME`.
    pub fn names(&self) -> Vec<String> {
        let events = self.root.join("events");
        let in_group = |group: String| {
            let directory = events.join(&group);
            let names = procfs::names_in(&directory).into_iter();
            names
                .filter(move |name| directory.join(name).is_dir())
                .map(move |name| format!("{group}:{name}"))
        };
        // Those of the group `ftrace` are its own records, which perf cannot have.
        procfs::names_in(&events)
            .into_iter()
            .filter(|group| group != "ftrace")
            .flat_map(in_group)
            .collect()
    }

    /// Those that `pattern` matches, where `*` and `?` are wildcards. Never empty.
    pub fn matching(&self, pattern: &str) -> Result<Vec<Tracepoint>> {
        let (wanted, mut names) = (wildcards(&pattern.replacen('/', ":", 1))?, self.names());
        names.retain(|name| wanted.is_match(name));
        if names.is_empty() {
            return Err(self.missing(pattern));
        }
        names.iter().map(|name| self.tracepoint(name)).collect()
    }

    /// By `GROUP:NAME` or `GROUP/NAME`.
    pub fn tracepoint(&self, name: &str) -> Result<Tracepoint> {
        let is_word = |word: &str| !word.is_empty() && !word.contains(['/', '.']);
        let parts =
            name.split_once([':', '/']).filter(|(group, event)| is_word(group) && is_word(event));
        let (group, event) = parts.ok_or_else(|| self.missing(name))?;
        match fs::read_to_string(self.root.join(format!("events/{group}/{event}/format"))) {
            Ok(format) => Tracepoint::parse(format!("{group}/{event}"), &format)
                .with_context(|| format!("cannot parse the format of {name}")),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                Err(closed(&quoted(&self.root)))
            }
            Err(_) => Err(self.missing(name)),
        }
    }

    fn missing(&self, name: &str) -> anyhow::Error {
        let hint = suggestion(&name.replacen('/', ":", 1), self.names());
        advice(format!("no such tracepoint: {name}{hint}"), "`vesper --list-tracepoints` shows all")
    }
}

fn closed(root: &str) -> anyhow::Error {
    advice(
        format!("no permission to look up tracepoints in {root}"),
        format!(
            "{WITHOUT_TRACEPOINTS}, or ask an administrator to run `sudo mount -o remount,gid=$(id -g),mode=750 {root}`, or run Vesper with sudo and --drop-root"
        ),
    )
}

/// Mounts tracefs in a namespace that ends with a thread. Only the descriptor leads there.
fn mount_privately() -> Option<File> {
    let in_thread = || -> io::Result<File> {
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(
            None::<&str>,
            "/",
            None::<&str>,
            MsFlags::MS_REC | MsFlags::MS_PRIVATE,
            None::<&str>,
        )?;
        mount(Some("none"), USUAL_PLACE, Some("tracefs"), MsFlags::empty(), None::<&str>)?;
        File::open(USUAL_PLACE)
    };
    std::thread::scope(|scope| scope.spawn(in_thread).join().ok()?.ok())
}

fn wildcards(pattern: &str) -> Result<Regex> {
    let pattern = regex_lite::escape(pattern).replace(r"\*", ".*").replace(r"\?", ".");
    Ok(Regex::new(&format!("^{pattern}$"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        let name = "sched:sched_switch";
        for pattern in ["*", "sched:*", "s?hed:*_sw*ch", "sched:sched_switch**"] {
            assert!(wildcards(pattern).unwrap().is_match(name), "{pattern}");
        }
        for pattern in ["", "sched", "*:switch", "sched.*", "sched:sched_switch?", &"*s".repeat(99)]
        {
            assert!(!wildcards(pattern).unwrap().is_match(name), "{pattern}");
        }
    }
}
