//! The fuzz targets. Each feeds arbitrary bytes to a parser, which must neither panic nor hang.

use std::io::{Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use agent_channel::{Consumer, Producer};
use indicatif::ProgressBar;
use nec_sys::{Client, Generation};

use crate::clock::Time;
use crate::event::{Device, Pid, Tid};
use crate::source::cpu::replay::Replay;
use crate::source::cpu::{Config, Rate, Sampling};
use crate::source::cuda::work::{Program, SharedState, Target, Trigger};
use crate::source::perf::{Format, Tracepoint};
use crate::spool::{self, Reader, Spool};
use crate::symbols::{self, AddressSpace, Files, Resolver};
use crate::{procfs, trace};

/// Separates the two parts of an input, for targets that take two.
const DIVIDER: &[u8] = b"\n==\n";

fn halves(bytes: &[u8]) -> (&[u8], &[u8]) {
    match bytes.windows(DIVIDER.len()).position(|window| window == DIVIDER) {
        Some(at) => (&bytes[..at], &bytes[at + DIVIDER.len()..]),
        None => (bytes, &[]),
    }
}

/// A ring before and after its wrap, through the merger, the interpreter and the unwinder.
pub fn perf_records(bytes: &[u8]) {
    let sampling = Some(Sampling { event: None, rate: Rate::Period(1), stacks: true });
    let config = Config { sampling, scheduling: true, off_cpu: true, ..Config::default() };
    let format = Format { with_origin: bytes.len() % 2 == 1, counts_lost: false };
    let sink = &mut Spool::new().1.muted();
    let mut replay =
        Replay::new(&config, (format, 1), Resolver::discarding(), sink).expect("no counters");
    replay.drain([halves(bytes).into()], Time(1 << 40), sink);
    replay.drain([[&[][..]; 2]], Time(u64::MAX), sink);
    replay.finish(sink);
}

/// Definitions and events in blocks with right checksums, and then as bytes outside any block.
pub fn spool(bytes: &[u8]) {
    let (definitions, events) = halves(bytes);
    let mut file = tempfile::tempfile().expect("a temporary file");
    file.write_all(&spool::forge(definitions, events)).expect("room for it");
    file.write_all(bytes).expect("room for it");
    let directory = tempfile::tempdir().expect("a temporary directory");
    let reader = Reader::new(&file).expect("a header");
    let converted = trace::convert(reader, directory.path(), &ProgressBar::hidden());
    assert_eq!(converted.is_ok(), directory.path().join(trace::directory::ANCHOR).exists());
}

/// What a profiled process has written over the ring's data, and over its header.
pub fn agent_ring(bytes: &[u8]) {
    const HEADER_LEN: u64 = 4096;
    let ((data, header), (_producer, file)) = (halves(bytes), Producer::create().expect("a ring"));
    let head = (data.len() as u64).to_ne_bytes();
    for (part, position) in [(&head[..], 0), (header, 0), (data, HEADER_LEN)] {
        file.write_all_at(part, position).expect("room in the ring");
    }
    let mut consumer = Consumer::open(&file).expect("its own ring");
    let _ = consumer.drain(&mut Vec::new(), |_: cuda_protocol::Message<'_>| Ok(()));
    consumer.take_lost();
    assert_eq!(consumer.take_lost(), 0);
}

/// The messages of a profiled process, which must give a trace whatever they say.
pub fn agent_messages(mut bytes: &[u8]) {
    let ((spool, sink), file) = (Spool::new(), tempfile::tempfile().expect("a temporary file"));
    let writer = spool.write_to(file.try_clone().expect("a descriptor")).expect("room for it");
    let (mut sink, range) =
        (sink.muted(), (bytes.len() % 2 == 1).then(|| Trigger::Range("phase".into())));
    let device = Device { name: "GPU0".into(), class: "gpu".into(), properties: Vec::new() };
    let gpu = Target { name: device.name.clone(), id: sink.device(device), uuid: [0; 16] };
    let mut words = SharedState::new(vec![gpu], Resolver::discarding(), range);
    // So that small numbers are times that can have been.
    words.start = Time(0);
    let mut program = Program::new(Pid(std::process::id()));
    let mut messages = std::iter::from_fn(|| spool::codec::take(&mut bytes));
    let is_whole = messages.all(|message| program.handle(message, &mut words, &mut sink).is_ok());
    program.end(is_whole, &mut words, &mut sink);
    sink.close();
    writer.join().expect("no panic").expect("room for it");
    let directory = tempfile::tempdir().expect("a temporary directory");
    let reader = Reader::new(&file).expect("a header");
    trace::convert(reader, directory.path(), &ProgressBar::hidden()).expect("a trace");
    trace::read::Trace::open(directory.path()).expect("a trace that can be read");
}

/// What a daemon answers to each kind of request, before it hangs up.
pub fn ve_replies(bytes: &[u8]) {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let socket = directory.path().join("socket");
    let listener = UnixListener::bind(&socket).expect("a socket");
    let ask = |request: &dyn Fn(&mut Client)| {
        let mut client = Client::connect(&socket, Duration::from_secs(5)).expect("a connection");
        let (mut daemon, _) = listener.accept().expect("a connection");
        daemon.write_all(&bytes[..bytes.len().min(8192)]).expect("room in the socket");
        daemon.shutdown(std::net::Shutdown::Write).expect("an open socket");
        request(&mut client);
        assert!(daemon.read(&mut [0]).is_ok_and(|len| len == 1));
    };
    for generation in [Generation::Ve1, Generation::Ve3] {
        ask(&|client| {
            if let Ok(counters) = client.counters(1, generation) {
                assert!(counters.cycles_since(&counters).is_none_or(|cycles| cycles == 0));
            }
        });
    }
    ask(&|client| _ = client.instruction_address(1));
    ask(&|client| _ = client.has_thread(1));
    ask(&|client| _ = client.program_name(1));
}

/// The text of `/proc/PID/maps`, and of a runtime's perf map.
pub fn maps(bytes: &[u8]) {
    let (mut space, mut files) = (AddressSpace::default(), Files::default());
    for map in procfs::code_maps(bytes) {
        space.map(&map, &mut files, Tid::GONE, Time(0));
        assert!(map.start >= map.end || space.find(map.end - 1).is_some());
    }
    assert!(symbols::perf_map_bounds(bytes).is_sorted());
}

/// A tracepoint's `format` file, and a record that it is to describe.
pub fn tracepoint_format(bytes: &[u8]) {
    let (format, record) = halves(bytes);
    let parsed = Tracepoint::parse(String::new(), &String::from_utf8_lossy(format));
    for field in parsed.iter().flat_map(|tracepoint| &tracepoint.fields) {
        let has_integer = (0..3).any(|index| field.integer(record, index).is_some());
        assert!(field.bytes(record).is_some() || !has_integer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn each_target_survives_its_seeds_and_what_once_broke_it() {
        let targets = [
            ("perf_records", perf_records as fn(&[u8])),
            ("spool", spool),
            ("agent_ring", agent_ring),
            ("agent_messages", agent_messages),
            ("ve_replies", ve_replies),
            ("maps", maps),
            ("tracepoint_format", tracepoint_format),
        ];
        for (name, target) in targets {
            for seed in std::fs::read_dir(format!("fuzz/seeds/{name}")).unwrap() {
                let seed = std::fs::read(seed.unwrap().path()).unwrap();
                target(&seed);
                mutations(&seed).take(20).for_each(|bytes| target(&bytes));
            }
        }
    }
}
