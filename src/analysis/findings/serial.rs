//! `serial`: one rank or thread works while the others wait.

use super::loss::Loss;
use super::run::{Run, finding, greatest, percent, short};
use crate::analysis::model::{Finding, Level};
use crate::trace::read::of_launch;

pub fn find(run: &Run<'_>, losses: &[Loss<'_>]) -> Option<Finding> {
    let costs = losses.iter().map(|loss| (loss, loss.serial_cost));
    let (loss, cost) = greatest(costs).filter(|loss| run.matters(loss.1))?;
    let evidence = run.place_in(loss.alone, Some(loss.serial.stack));
    let (who, members) = match loss.alone.rank.filter(|_| loss.team.level == Level::Ranks) {
        Some(rank) => (format!("Rank {rank}{}", of_launch(loss.alone.launch)), "ranks"),
        None => (format!("Thread {}", short(&loss.alone.name)), "threads"),
    };
    let text = format!(
        "{who} works alone for {} of a run with {} {members}{}.",
        percent(loss.serial.ns / run.elapsed()),
        loss.team.members.len(),
        evidence.clause(", most of all in")
    );
    let remedy = format!("Run this part in parallel or less often, or use fewer {members}.");
    Some(finding("serial", cost, text, &remedy, evidence))
}
