//! `--as-user` and `--drop-root`: root records, but another user runs the command and owns the
//! trace.

use std::ffi::CString;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use nix::unistd::{self, Gid, Uid};

use crate::message::advice;

#[derive(Clone, Debug, serde::Serialize)]
pub struct User {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

impl User {
    /// Looks a user up by name or by number. The error is the text of a usage error.
    pub fn named(name: &str) -> Result<Self, String> {
        let by_number = || unistd::User::from_uid(Uid::from_raw(name.parse().ok()?)).ok()?;
        let found = unistd::User::from_name(name).ok().flatten().or_else(by_number);
        let user = found.ok_or(format!("--as-user names {name}, but there is no such user"))?;
        Ok(Self::new(user.uid, user.gid))
    }

    pub fn from_sudo() -> Result<Self, String> {
        let id = |variable| {
            std::env::var(variable).ok()?.parse::<u32>().ok().filter(|&id| id != u32::MAX)
        };
        match (id("SUDO_UID"), id("SUDO_GID")) {
            (Some(uid), Some(gid)) => Ok(Self::new(uid.into(), gid.into())),
            _ => Err(
                "--drop-root needs SUDO_UID and SUDO_GID: run Vesper with sudo, or use --as-user"
                    .into(),
            ),
        }
    }

    pub fn id(&self) -> u32 {
        self.uid
    }

    /// Its uid and its gid.
    pub fn ids(&self) -> (u32, u32) {
        (self.uid, self.gid)
    }

    /// The owner of a file, if we are root and the owner is not.
    pub(super) fn owning(file: &std::fs::Metadata) -> Option<Self> {
        let (uid, gid) = (Uid::from_raw(file.uid()), Gid::from_raw(file.gid()));
        (unistd::geteuid().is_root() && !uid.is_root()).then(|| Self::new(uid, gid))
    }

    fn new(uid: Uid, gid: Gid) -> Self {
        let name = unistd::User::from_uid(uid)
            .ok()
            .flatten()
            .and_then(|user| CString::new(user.name).ok());
        let groups =
            name.and_then(|name| unistd::getgrouplist(&name, gid).ok()).unwrap_or(vec![gid]);
        Self {
            uid: uid.into(),
            gid: gid.into(),
            groups: groups.into_iter().map(Gid::as_raw).collect(),
        }
    }

    /// Whether becoming this user would change nothing.
    pub fn is_caller(&self) -> bool {
        unistd::geteuid().as_raw() == self.uid && unistd::getegid().as_raw() == self.gid
    }

    pub(super) fn check(&self) -> Result<()> {
        match unistd::geteuid().is_root() {
            true => Ok(()),
            false => Err(advice(
                format!("cannot become user {}: only root may", self.uid),
                "drop --as-user and --drop-root, or run Vesper with sudo",
            )),
        }
    }

    /// Switches the process to this user permanently.
    pub(super) fn assume(&self) -> Result<()> {
        let assume = || {
            self.join_groups()?;
            unistd::setgid(self.gid.into())?;
            unistd::setuid(self.uid.into())
        };
        assume().with_context(|| format!("cannot become user {}", self.uid))
    }

    /// Has a command run as this user.
    pub(super) fn run(&self, command: &mut std::process::Command) {
        std::os::unix::process::CommandExt::uid(command, self.uid);
        std::os::unix::process::CommandExt::gid(command, self.gid);
    }

    fn join_groups(&self) -> nix::Result<()> {
        unistd::setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())
    }
}

/// Runs `work` with the file system uid and gid of `user`. New files then belong to the user from
/// the start, even on NFS with root_squash, and the user's symbolic links cannot make root write
/// elsewhere.
pub(super) fn with_fs_ids<T>(user: Option<&User>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(user) = user else { return work() };
    user.join_groups().context("cannot switch to the user's groups")?;
    let (gid, uid) = (unistd::setfsgid(user.gid.into()), unistd::setfsuid(user.uid.into()));
    let result = work();
    unistd::setfsuid(uid);
    unistd::setfsgid(gid);
    result
}
