//! `io`: threads spend their time reading and writing.

use super::run::{Run, finding, percent, short};
use crate::analysis::model::Finding;
use crate::analysis::overhead::Overhead;

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let burden = run.burden(Overhead::Io).filter(|burden| burden.share >= 0.2)?;
    let evidence = run.place_in(burden.worst, Some(burden.stack));
    let (share, call) = (percent(burden.share), run.library_call(burden.stack));
    let place = match call {
        Some(call) => format!(", most of all in {}{}", short(call), evidence.clause(" for")),
        None => evidence.clause(", most of all in"),
    };
    let file = run.report.files.first().filter(|file| file.ns as f64 >= 0.5 * burden.ns);
    let file = file.map_or(String::new(), |file| format!(", on {}", short(&file.file)));
    let text =
        format!("Reading and writing take {share} of the working threads' time{place}{file}.");
    let remedy = match call {
        Some(call) if call.contains("sync") => {
            "Force the data to the disk less often, or keep these files on a faster one."
        }
        _ => "Use fewer and larger operations, or overlap them with computing.",
    };
    let remedy = evidence.advise(&format!("{remedy} --posix-io shows the time for each file."));
    Some(finding("io", burden.ns, text, &remedy, evidence))
}
