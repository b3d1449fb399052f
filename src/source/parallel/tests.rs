//! Whatever a process writes into its ring gives a trace that can be analysed.

use indicatif::ProgressBar;
use parallel_protocol::*;

use super::program::Program;
use super::shared::SharedState;
use super::{Config, MpiMode};
use crate::analysis::model::Report;
use crate::clock::Time;
use crate::event::Pid;
use crate::spool::{Reader, Spool, codec};
use crate::symbols::Resolver;
use crate::trace::read::{Filter, Selection, Trace};

/// Rank 0 of two sends to itself twice with one handle, receives both, and then hangs.
fn messages() -> Vec<u8> {
    let own = Envelope { communicator: 0, peer: 0, tag: 7 };
    let request =
        |handle, transfer| Step::Request { handle, is_persistent: false, transfer: Some(transfer) };
    let status = Status { source: 0, tag: 7, bytes: 8, is_cancelled: false };
    let calls = [
        vec![request(1, Transfer::Send(own, 8)), request(1, Transfer::Send(own, 8))],
        vec![request(2, Transfer::Receive(Envelope { peer: -1, tag: -1, ..own }))],
        vec![Step::Complete(1, None), Step::Complete(1, None), Step::Complete(2, Some(status))],
        vec![Step::Received { communicator: 0, status }],
        vec![Step::Collective {
            operation: 1,
            communicator: 0,
            root: Some(1),
            sent: 0,
            received: 4,
            request: None,
        }],
        vec![Step::Polls { count: 9, nanoseconds: 2 }],
    ];
    let mut all = vec![
        Message::World { rank: 0, size: 2, launch: "" },
        Message::Communicator(Communicator {
            members: vec![0, 1],
            first_peer: 0,
            ordinal: Some(0),
        }),
        Message::Site(Activity::Mpi("MPI_Call"), Caller::Unknown),
    ];
    let (thread, site, nanoseconds) = (1, 0, 5);
    for (start, steps) in (10..).step_by(10).zip(calls) {
        all.push(Message::Span { thread, site, start, nanoseconds, steps: steps.into() });
    }
    let steps = vec![Step::Transfer(Transfer::Receive(Envelope { peer: 1, ..own }))].into();
    all.push(Message::Begin { thread, site, start: 100, steps });
    let mut bytes = Vec::new();
    all.iter().for_each(|message| codec::append(&mut bytes, message));
    bytes
}

fn report(mut bytes: &[u8], mode: MpiMode) -> Report {
    let ((spool, sink), file) = (Spool::new(), tempfile::tempfile().unwrap());
    let (writer, mut sink) = (spool.write_to(file.try_clone().unwrap()).unwrap(), sink.muted());
    let config = Config { mpi: Some(mode), openmp: false, is_container: false, user: None };
    let mut shared = SharedState::new(config, Resolver::discarding());
    (shared.start, shared.now) = (Time(0), Time(1_000_000_000));
    let mut program = Program::new(Pid(std::process::id()));
    let mut messages = std::iter::from_fn(|| codec::take(&mut bytes));
    let _ = messages.try_for_each(|message| program.handle(message, &mut shared, &mut sink));
    program.end_round(false, &mut shared, &mut sink);
    sink.close();
    writer.join().unwrap().unwrap();
    let directory = tempfile::tempdir().unwrap();
    crate::trace::convert(Reader::new(&file).unwrap(), directory.path(), &ProgressBar::hidden())
        .unwrap();
    let trace = Trace::open(directory.path()).unwrap();
    crate::analysis::summarize(&Selection::new(&trace, &Filter::default()).unwrap(), 10).unwrap()
}

#[test]
fn both_modes_give_the_totals_and_the_hang() {
    for mode in [MpiMode::Trace, MpiMode::Summary] {
        let mpi = report(&messages(), mode).mpi;
        assert_eq!((mpi.calls[0].count, mpi.messages[0].count, mpi.messages[0].bytes), (15, 2, 16));
        assert_eq!(mpi.blocked[0].waits_for, [1]);
    }
}

#[test]
fn damaged_messages_are_survived() {
    let (bytes, mut rng) = (messages(), fastrand::Rng::with_seed(20));
    for _ in 0..150 {
        let mut damaged = bytes.clone();
        damaged[rng.usize(..bytes.len())] = rng.u8(..) >> rng.u8(..8);
        let mpi = report(&damaged, if rng.bool() { MpiMode::Trace } else { MpiMode::Summary }).mpi;
        assert!(mpi.messages.iter().map(|pair| pair.count).sum::<u64>() <= 4);
    }
}
