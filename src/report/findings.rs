//! Lays out the findings and the efficiencies, for the terminal and the page.

use serde::Serialize;

use super::layout::{width, wrapped};
use super::table::{share, shortened, time};
use crate::analysis::gpu::kernel_names;
use crate::analysis::model::{Efficiency, Evidence, Finding, Level};
use crate::message::{counted, printable};
use crate::trace::read::of_launch;

const LONGEST_PART: usize = 200;

/// A finding whose parts are ready to be shown.
#[derive(Serialize)]
pub struct Shown {
    id: &'static str,
    cost: String,
    text: String,
    /// Empty if the text says all that is known.
    evidence: String,
    remedy: String,
}

pub fn shown(finding: &Finding) -> Shown {
    let Evidence { file, line, process, kernel, from_ns, to_ns, .. } = &finding.evidence;
    let parts = [
        file.as_ref().zip(*line).map(|(file, line)| format!("{file}:{line}")),
        kernel.as_deref().map(kernel_names::function).filter(|name| !finding.text.contains(name)),
        process.clone().filter(|process| !finding.text.contains(process)),
        from_ns.zip(*to_ns).map(|(from, to)| format!("from {} to {}", time(from).0, time(to).0)),
    ];
    let parts = parts.into_iter().flatten().map(|part| shortened(&part, LONGEST_PART));
    Shown {
        id: finding.id,
        cost: finding.cost_ns.map_or(String::new(), |ns| time(ns).0),
        text: printable(&finding.text),
        evidence: parts.collect::<Vec<_>>().join(", "),
        remedy: printable(&finding.remedy),
    }
}

/// Puts the findings between the title of a text report and the rest.
pub fn after_title(page: String, findings: &[Finding]) -> String {
    let Some((title, rest)) = page.split_once('\n').filter(|_| !findings.is_empty()) else {
        return page;
    };
    let mut out = format!("{title}\n\nFindings (with estimates of the wall time that they cost)\n");
    for Shown { id, cost, text, evidence, remedy } in findings.iter().map(shown) {
        let paragraphs = [(&*cost, format!("{text} [{id}]")), ("where", evidence), ("try", remedy)];
        for (label, paragraph) in paragraphs.iter().filter(|paragraph| !paragraph.1.is_empty()) {
            out += &wrapped(&format!("  {label:<11} "), paragraph, width());
        }
        out.push('\n');
    }
    out + rest
}

/// A labelled line for each level. Of several processes or launches, it has the least efficient.
pub fn efficiency(all: &[Efficiency]) -> impl Iterator<Item = (&'static str, String)> {
    all.chunk_by(|a, b| a.level == b.level).map(|rows| {
        let row = &rows[0];
        let mut members = match row.level {
            Level::Ranks => counted(row.members as u64, "rank"),
            Level::Threads => counted(row.members as u64, &format!("{} thread", row.class.name())),
            Level::Gpus => counted(row.members as u64, "GPU"),
        };
        members.extend(row.process.iter().map(|process| format!(" of {process}")));
        members += &of_launch(row.launch);
        let factors = [
            ("load balance", Some(row.load_balance).filter(|_| row.members > 1)),
            ("communication", Some(row.communication).filter(|_| row.transfer.is_none())),
            ("serialisation", row.serialisation),
            ("transfer", row.transfer),
            ("orchestration", row.orchestration),
        ];
        let factors = factors.iter().filter_map(|f| Some(format!("{} {}", f.0, share(f.1?).0)));
        let mut factors = factors.collect::<Vec<_>>().join(", ");
        if let Some(running) = row.running.filter(|&running| running < 0.9) {
            factors += &format!("; not running for {} of the time", share(1.0 - running).0);
        }
        ("efficiency", format!("{} for {members} ({factors})", share(row.parallel).0))
    })
}
