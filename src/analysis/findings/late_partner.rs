//! `late-sender`, `late-receiver` and `imbalance`: ranks wait in MPI for a partner that comes late.

use super::run::{Run, finding, percent, short};
use crate::analysis::model::{Delay, Evidence, Finding, WaitKind};

pub fn late_sender(run: &Run<'_>) -> Option<Finding> {
    let remedy = "Give the sender less to do before it sends, or let the receiver do other work \
                  between MPI_Irecv and MPI_Wait.";
    find(run, WaitKind::LateSender, "late-sender", "for messages that have yet to be sent", remedy)
}

pub fn late_receiver(run: &Run<'_>) -> Option<Finding> {
    let remedy = "Post the receive earlier with MPI_Irecv, or send with MPI_Isend and wait later.";
    find(run, WaitKind::LateReceiver, "late-receiver", "for their messages to be received", remedy)
}

/// This shows an imbalance that moves between the ranks too quickly for the samples.
pub fn at_collectives(run: &Run<'_>) -> Option<Finding> {
    let remedy = "Divide the work of each step more evenly between the ranks, or use a non-blocking \
                  collective.";
    find(run, WaitKind::Collective, "imbalance", "for the last to reach a collective", remedy)
}

/// A rank that has more work is late whichever calls it uses.
pub fn beside(mut late: Finding, imbalance: Option<&Finding>) -> Finding {
    let explains_it = |it: &&Finding| it.cost_ns.map(|ns| ns.saturating_mul(2)) > late.cost_ns;
    if let Some(imbalance) = imbalance.filter(explains_it) {
        late.remedy = format!("Most of this wait follows from the imbalance. {}", imbalance.remedy);
    }
    late
}

fn find(
    run: &Run<'_>,
    kind: WaitKind,
    id: &'static str,
    what: &str,
    remedy: &str,
) -> Option<Finding> {
    let mpi = &run.report.mpi;
    let delays = || mpi.delays.iter().filter(|delay| delay.kind == kind);
    let total: f64 = delays().map(|delay| delay.ns as f64).sum();
    let cost = Some(total / mpi.ranks.max(1) as f64).filter(|&cost| run.matters(cost))?;
    let Delay { site, caused_by_rank: rank, stack, .. } = delays().next()?;
    let by_it: f64 = delays().filter(|it| it.caused_by_rank == *rank).map(|it| it.ns as f64).sum();
    let is_one_rank = by_it > 2.0 / 3.0 * total;
    let evidence = Evidence {
        rank: is_one_rank.then_some(*rank),
        ..stack.map(|stack| run.place(stack)).unwrap_or_default()
    };
    let place =
        site.caller.as_ref().map_or(String::new(), |it| format!(" called by {}", short(it)));
    let cause = match is_one_rank {
        true => format!("Rank {rank} is late{}", evidence.clause(", because of its time in")),
        false => format!("The late rank changes{}", evidence.clause(", and is held up in")),
    };
    let (share, call) = (percent(cost / run.elapsed()), short(&site.call));
    let text =
        format!("The ranks wait {what} for {share} of their time, most in {call}{place}. {cause}.");
    Some(finding(id, cost, text, remedy, evidence))
}
