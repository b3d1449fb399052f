//! System calls by name and by number.

use std::str::FromStr;

use syscalls::Sysno;

use crate::source::suggestion::suggestion;

fn known() -> impl Iterator<Item = (&'static str, SystemCall)> {
    Sysno::iter().map(|call| {
        // The table for aarch64 has this one by a name that the kernel does not use.
        let name = if call.name() == "fstatat" { "newfstatat" } else { call.name() };
        (name, SystemCall(call.id() as u64))
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct SystemCall(pub(super) u64);

impl SystemCall {
    pub(super) fn named(name: &str) -> Option<Self> {
        known().find(|call| call.0 == name).map(|call| call.1)
    }

    pub(super) fn name(self) -> String {
        let found = known().find(|call| call.1 == self);
        found.map_or_else(|| format!("syscall_{}", self.0 as i64), |call| call.0.into())
    }
}

impl FromStr for SystemCall {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbered = text.parse::<u16>().ok().map(|number| Self(number.into()));
        Self::named(text).or(numbered).ok_or_else(|| {
            format!("no such system call: {text}{}", suggestion(text, known().map(|call| call.0)))
        })
    }
}
