//! POP's parallel efficiency and its factors, for ranks, threads and GPUs.

use super::gpu::gap_causes::GpuUse;
use super::intervals::{Interval, hull, length_without};
use super::model::{Class, Efficiency, Level};
use super::teams::Team;

/// By level, and within one the least efficient first. What MPI's calls give for the ranks is
/// `measured`, and replaces the estimate from samples.
pub fn all(
    teams: &[Team<'_>],
    gpus: &[GpuUse],
    pauses: &[Interval],
    measured: Option<Efficiency>,
) -> Vec<Efficiency> {
    let mut rows: Vec<_> = teams.iter().filter_map(|team| of_team(team, pauses)).collect();
    rows.retain(|row| {
        measured.as_ref().is_none_or(|it| (it.level, it.class) != (row.level, row.class))
    });
    rows.extend(measured.into_iter().chain(of_gpus(gpus, pauses)));
    rows.sort_by(|a, b| a.level.cmp(&b.level).then(a.parallel.total_cmp(&b.parallel)));
    rows
}

/// `None` if all are 0.
fn mean_and_max(times: impl ExactSizeIterator<Item = f64>) -> Option<(f64, f64)> {
    let count = times.len() as f64;
    let (sum, max) = times.fold((0.0, 0.0), |(sum, max), ns| (sum + ns, ns.max(max)));
    (max > 0.0).then_some((sum / count, max))
}

fn of_team(team: &Team<'_>, pauses: &[Interval]) -> Option<Efficiency> {
    let (mean, max) = mean_and_max(team.members.iter().map(|member| team.useful(member)))?;
    // Samples can add up to a little more than the time in which they were taken.
    let (elapsed, first) = (max.max(length_without(team.life(), pauses) as f64), team.members[0]);
    let running: f64 = team.members.iter().map(|m| m.running().max(m.on_cpu())).sum();
    Some(Efficiency {
        level: team.level,
        class: if first.is_on_ve { Class::Ve } else { Class::Cpu },
        process: (team.level == Level::Threads).then(|| first.process.clone()),
        launch: first.launch.filter(|_| team.level == Level::Ranks),
        members: team.members.len(),
        parallel: mean / elapsed,
        load_balance: mean / max,
        communication: max / elapsed,
        serialisation: None,
        transfer: None,
        orchestration: None,
        running: Some((running / team.members.len() as f64 / elapsed).min(1.0)),
    })
}

fn of_gpus(gpus: &[GpuUse], pauses: &[Interval]) -> Option<Efficiency> {
    let (mean, max) = mean_and_max(gpus.iter().map(|gpu| gpu.kernel_ns as f64))?;
    let busiest = gpus.iter().map(|gpu| gpu.busy_ns).max()? as f64;
    let in_use = hull(gpus.iter().map(|gpu| gpu.in_use));
    let elapsed = busiest.max(length_without(in_use, pauses) as f64);
    let paused = (in_use.1 - in_use.0) as f64 - elapsed;
    gpus.iter().all(|gpu| gpu.unknown_ns as f64 <= paused + 0.01 * elapsed).then(|| Efficiency {
        level: Level::Gpus,
        class: Class::Gpu,
        process: None,
        launch: None,
        members: gpus.len(),
        parallel: mean / elapsed,
        load_balance: mean / max,
        communication: max / busiest,
        serialisation: None,
        transfer: None,
        orchestration: Some(busiest / elapsed),
        running: None,
    })
}
