//! `locks`: threads spend their time getting locks.

use super::run::{Run, finding, percent};
use crate::analysis::model::Finding;
use crate::analysis::overhead::Overhead;

pub const REMEDY: &str = "Hold the lock for less time, or give each thread its own data.";

pub fn find(run: &Run<'_>) -> Option<Finding> {
    let burden = run.burden(Overhead::Lock).filter(|burden| burden.threads > 1)?;
    let evidence = run.place_in(burden.worst, Some(burden.stack));
    let text = format!(
        "The working threads spend {} of their time on locks{}.",
        percent(burden.share),
        evidence.clause(", most of all in")
    );
    let remedy = evidence.advise(REMEDY);
    Some(finding("locks", burden.ns, text, &remedy, evidence))
}
