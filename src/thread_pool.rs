//! Works on several jobs at once, and takes the results in their order.
//!
//! Sums of floating-point numbers depend on that order. So a report is the same on any number of CPUs.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::{Context, Result};

/// Each has its own tables and buffers.
const MOST_THREADS: usize = 8;
/// How many results may wait for an earlier one.
const MOST_WAITING: usize = 64;

/// Each thread calls `new_worker` once, and what that returns for each of its jobs. `take` runs on
/// the calling thread. The error is that of the first job that fails.
pub fn run_in_order<J: Copy + Send, R: Send, W: FnMut(J) -> Result<R>>(
    jobs: &[J],
    new_worker: impl Fn() -> W + Sync,
    take: impl FnMut(J, R) -> Result<()>,
) -> Result<()> {
    run_on(threads(), jobs, new_worker, take)
}

/// How many threads [`run_in_order`] uses.
pub fn threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS)
}

/// The same on so many threads. With one, all runs on the calling thread.
pub fn run_on<J: Copy + Send, R: Send, W: FnMut(J) -> Result<R>>(
    threads: usize,
    jobs: &[J],
    new_worker: impl Fn() -> W + Sync,
    mut take: impl FnMut(J, R) -> Result<()>,
) -> Result<()> {
    let threads = threads.min(jobs.len());
    let (queue, waiting) = mpsc::channel::<(J, SyncSender<Result<R>>)>();
    let waiting = Mutex::new(waiting);
    let work = || {
        let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).recv().ok();
        let mut worker = new_worker();
        // Nobody listens after a failure.
        while next().is_some_and(|(job, result)| result.send(worker(job)).is_ok()) {}
    };
    thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        // A limit on processes or on memory may allow no thread.
        if threads < 2 || (0..threads).map_while(spawn).count() == 0 {
            let mut worker = None;
            return jobs
                .iter()
                .try_for_each(|&job| take(job, worker.get_or_insert_with(&new_worker)(job)?));
        }
        let mut results = jobs.iter().map(move |&job| -> (J, Receiver<Result<R>>) {
            let (sender, receiver) = mpsc::sync_channel(1);
            let _ = queue.send((job, sender));
            (job, receiver)
        });
        let mut started = VecDeque::from_iter(results.by_ref().take(MOST_WAITING));
        while let Some((job, result)) = started.pop_front() {
            started.extend(results.next());
            take(job, result.recv().context("a worker thread has failed")??)?;
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_failure() {
        let jobs = Vec::from_iter(0..500u64);
        for (threads, failing) in [(1, 300), (2, 0), (3, 300), (5, 500)] {
            let worker = |job: u64| {
                thread::sleep(std::time::Duration::from_micros(job * 37 % 100));
                ensure!(job < failing, "{job}");
                Ok(job * 2)
            };
            let mut taken = Vec::new();
            let take = |job, result| {
                taken.push((job, result));
                Ok(())
            };
            let error = run_on(threads, &jobs, || worker, take).err().map(|it| it.to_string());
            assert_eq!(error, (failing < 500).then(|| failing.to_string()));
            assert_eq!(taken, Vec::from_iter((0..failing).map(|job| (job, job * 2))));
        }
    }
}
