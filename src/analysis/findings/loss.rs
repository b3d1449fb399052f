//! The time that a team loses because its members have unequal work.

use std::collections::BTreeMap;

use super::run::{Run, greatest};
use crate::analysis::teams::{PART, Team};
use crate::analysis::thread::{Spent, Thread};

/// Members are compared over times that hold at least so many samples.
const SAMPLES_IN_A_STEP: f64 = 20.0;

/// Times are wall time, in nanoseconds.
pub struct Loss<'a> {
    pub team: &'a Team<'a>,
    /// The member with the most useful time, that time, and the mean.
    pub slowest: &'a Thread,
    pub max: f64,
    pub mean: f64,
    /// What is lost to unequal shares of the common work.
    pub imbalance: f64,
    /// Whether most of that is hidden in the totals, since the slowest member changes.
    pub moves: bool,
    /// The thread that runs code that no other member runs, and the time of that code.
    pub alone: &'a Thread,
    pub serial: Spent,
    pub serial_cost: f64,
}

pub fn of_teams<'a>(run: &Run<'a>, teams: &'a [Team<'a>]) -> Vec<Loss<'a>> {
    // Beside an accelerator, the time of the CPUs' threads need not be what the run waits for.
    let has_devices = !run.gpus.is_empty() || run.threads.iter().any(|thread| thread.is_on_ve);
    let counts = |team: &&Team<'_>| {
        let first = team.members[0];
        (first.is_on_ve || !has_devices)
            && !run.report.gil.iter().any(|thread| thread.process == first.process)
    };
    teams.iter().filter(counts).filter_map(|team| of_team(run, team)).collect()
}

fn of_team<'a>(run: &Run<'a>, team: &'a Team<'a>) -> Option<Loss<'a>> {
    let (count, life) = (team.members.len() as f64, run.recorded(team.life()));
    let useful = || team.members.iter().map(|&member| (member, team.useful(member)));
    let (slowest, max) = greatest(useful())?;
    let mean = useful().map(|member| member.1).sum::<f64>() / count;
    let fixed = beyond_noise(team, max, mean, life);
    let (by_steps, critical) = by_steps(team).unwrap_or_default();
    // A team that mostly waits for something else would be no faster if it were balanced.
    if slowest.running().max(slowest.on_cpu()).max(critical) < 0.5 * life || !run.matters(life) {
        return None;
    }
    let (lost, idle_share) = (fixed.max(by_steps), 1.0 - 1.0 / count);
    let (mut alone, mut serial) = exclusive_work(team)?;
    let mut serial_cost = (serial.ns * idle_share).min(lost);
    let imbalance = lost - serial_cost;
    // With next to no work for the others, the program is serial and merely has a pool of threads.
    let by_others = (mean * count - max) / (count - 1.0);
    if by_others < 0.02 * life && alone.rank.is_none() && serial_cost > imbalance {
        serial_cost = 0.0;
    }
    if let Some((parent, spent)) = parents_work(team).filter(|p| p.1.ns * idle_share > serial_cost)
    {
        (alone, serial, serial_cost) = (parent, spent, spent.ns * idle_share);
    }
    let moves = lost - fixed > 0.5 * imbalance;
    Some(Loss { team, slowest, max, mean, imbalance, moves, alone, serial, serial_cost })
}

/// `max - mean`, or 0 if sampling could make equal members differ that much within `ns`.
fn beyond_noise(team: &Team<'_>, max: f64, mean: f64, ns: f64) -> f64 {
    let (count, period) = (team.members.len() as f64, team.members[0].period);
    let variance = period * mean * (1.0 - mean / ns).max(0.0) * (1.0 - 1.0 / count);
    let noise = period + variance.sqrt() * ((2.0 * count.ln()).sqrt() + 1.0);
    if max - mean > noise { max - mean } else { 0.0 }
}

/// The sums of `max - mean` and of `max` over short steps of time.
///
/// The others also wait for a member that is preempted. So that time is taken off, and the result is
/// `None` if it is great, or may be.
fn by_steps(team: &Team<'_>) -> Option<(f64, f64)> {
    let waited = |member: &&Thread| {
        let life = (member.life.1 - member.life.0) as f64;
        match member.waited_for_cpu() {
            Some(ns) => (ns <= 0.15 * life).then_some(ns),
            None => (member.running().max(member.on_cpu()) >= 0.95 * life).then_some(0.0),
        }
    };
    let waited: f64 = team.members.iter().map(waited).sum::<Option<f64>>()?;
    let (first, (start, end)) = (team.members[0], team.life());
    let slices = ((SAMPLES_IN_A_STEP * first.period / first.slice_ns as f64).round() as u64).max(1);
    let (step, mut sums) = (slices.saturating_mul(first.slice_ns), (0.0, 0.0));
    for from in (start / step * step..end).step_by(step as usize) {
        let useful = team.members.iter().map(|m| m.sum(from, slices, |s| team.useful_in(s)));
        let (sum, max) = useful.fold((0.0, 0.0), |(sum, max), ns| (sum + ns, ns.max(max)));
        let mean = sum / team.members.len() as f64;
        sums = (sums.0 + beyond_noise(team, max, mean, step as f64), sums.1 + max);
    }
    Some((sums.0 - waited / team.members.len() as f64, sums.1))
}

/// The member with the most time in functions of its own, and how far that exceeds the others'.
fn exclusive_work<'a>(team: &Team<'a>) -> Option<(&'a Thread, Spent)> {
    let mut totals = BTreeMap::<u32, f64>::new();
    for (&region, spent) in team.members.iter().flat_map(|member| &member.functions) {
        *totals.entry(region).or_default() += spent.ns;
    }
    let own = |member: &Thread| {
        let mut own = Spent::default();
        let is_own =
            |(region, spent): &(&u32, &Spent)| totals[*region] - spent.ns < PART * spent.ns;
        member.functions.iter().filter(is_own).for_each(|(_, spent)| own.merge(*spent));
        own
    };
    let all: Vec<_> = team.members.iter().map(|&member| (member, own(member))).collect();
    let ((member, mut spent), most) = greatest(all.iter().map(|&pair| (pair, pair.1.ns)))?;
    spent.ns -= (all.iter().map(|pair| pair.1.ns).sum::<f64>() - most) / (all.len() - 1) as f64;
    Some((member, spent))
}

/// What a main thread outside the team computed before the team started and after it ended.
fn parents_work<'a>(team: &Team<'a>) -> Option<(&'a Thread, Spent)> {
    let (parent, (start, end)) = (*team.outsiders.iter().find(|t| t.is_main)?, team.life());
    let mut spent = Spent::default();
    parent.functions.values().for_each(|function| spent.merge(*function));
    let slices = end / parent.slice_ns - start / parent.slice_ns + 1;
    spent.ns -= parent.sum(start, slices, |slice| slice.compute);
    Some((parent, spent))
}
