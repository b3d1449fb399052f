//! `vesper doctor`: checks what this user can record here, and says how to fix what fails.

mod program;
mod recording;
pub mod self_test;

use std::fmt::Display;
use std::io::Write;

use anyhow::Result;

use crate::event::Tid;
use crate::message::{advice, printable, with_help};
use crate::source::perf::paranoid_level;
use crate::source::{Check, cpu, cuda, nec, system};
use crate::symbols::DebugInfo;
use crate::{procfs, record};

/// The capabilities that matter for recording, with their bit numbers.
const CAPABILITIES: [(u32, &str); 5] = [
    (38, "CAP_PERFMON"),
    (21, "CAP_SYS_ADMIN"),
    (19, "CAP_SYS_PTRACE"),
    (14, "CAP_IPC_LOCK"),
    (34, "CAP_SYSLOG"),
];

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Ok,
    /// It works, but there is something to know.
    Note,
    No,
    /// Nothing could be recorded.
    Fatal,
}

struct Row {
    verdict: Verdict,
    subject: String,
    words: String,
}

impl Row {
    fn new(verdict: Verdict, subject: &str, words: impl Display) -> Self {
        Self { verdict, subject: subject.into(), words: words.to_string() }
    }

    fn failed(subject: &str, error: &anyhow::Error) -> Self {
        Self::new(Verdict::No, subject, with_help(error))
    }

    fn optional((subject, finding): Check) -> Self {
        match finding {
            Ok(words) => Self::new(Verdict::Ok, &subject, words),
            Err(error) => Self::failed(&subject, &error),
        }
    }

    fn needed(finding: Check) -> Self {
        let verdict = if finding.1.is_ok() { Verdict::Ok } else { Verdict::Fatal };
        Self { verdict, ..Self::optional(finding) }
    }
}

/// Checks the given recording, or else the machine, and prints the results. The exit status is 1 if
/// the recording would be refused, or if nothing at all can be sampled.
pub fn run(recording: Option<&record::Config>) -> Result<u8> {
    record::raise_limits()?;
    let rows = recording.map_or_else(|| Ok(machine()), recording::diagnose)?;
    let mut text = rights() + "\n\n";
    for Row { verdict, subject, words } in &rows {
        let verdict = ["ok", "--", "no", "no"][*verdict as usize];
        let lines: Vec<_> = words.lines().map(printable).collect();
        text += &format!("{verdict}  {subject}: {}\n", lines.join("\n    "));
    }
    let has = |verdict| rows.iter().any(|row| row.verdict == verdict);
    if recording.is_some() {
        let outcome = match (has(Verdict::Fatal), has(Verdict::No)) {
            (true, _) => "be refused",
            (_, true) => "run, but lack what is marked `no`",
            _ => "run",
        };
        text += &format!("\nOn {}, this recording would {outcome}.\n", crate::machine::host_name());
    }
    // A closed pipe, as with `| head`, is no error.
    let _ = std::io::stdout().write_all(text.as_bytes());
    Ok(has(Verdict::Fatal).into())
}

fn machine() -> Vec<Row> {
    let mut findings = cpu::diagnose();
    let samples = Row::needed(findings.remove(0));
    findings.extend(system::diagnose());
    findings.push(("debuginfod (--dwarf full)".into(), debuginfod()));
    findings.extend(nec::diagnose());
    let others = findings.into_iter().map(Row::optional);
    [samples]
        .into_iter()
        .chain(others)
        .chain(cuda::diagnose().into_iter().map(Row::optional))
        .collect()
}

fn rights() -> String {
    let effective = procfs::status_field(Tid(std::process::id()), "CapEff:");
    let effective = effective.and_then(|hex| u64::from_str_radix(&hex, 16).ok()).unwrap_or(0);
    let held = CAPABILITIES.iter().filter(|(bit, _)| effective >> bit & 1 == 1);
    let held = held.map(|(_, name)| *name).collect::<Vec<_>>().join(", ");
    let held = if held.is_empty() { "no capabilities" } else { &held };
    let (user, level) = (nix::unistd::geteuid(), paranoid_level());
    format!("user {user}, with {held}; kernel.perf_event_paranoid is {level}")
}

fn debuginfod() -> Result<String> {
    match DebugInfo::debuginfod_problem() {
        None => Ok("its client is set up; no server was asked".into()),
        Some(obstacle) => Err(advice(
            obstacle,
            "put your distribution's server in DEBUGINFOD_URLS; if elfutils' debuginfod client is missing, ask an administrator to install it",
        )),
    }
}
