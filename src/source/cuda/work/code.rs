//! The code of a process: the host stacks that launched its work, and the GPU code of its PC
//! samples.

use agent_channel::Corrupt;
use cuda_protocol::{MAX_DEFINITIONS, PC_PERIOD_EXPONENT, PythonCall};

use super::{Program, SharedState, TrackKey, text};
use crate::clock::Time;
use crate::event::*;
use crate::procfs;
use crate::schema::names;
use crate::spool::Sink;
use crate::symbols::{self, JitCode, MapsCheck, PythonFrame, PythonStack};

/// More than the agent sends in one stack, and than a readout can count at one place.
const MAX_FRAMES: usize = 4096;
const MAX_COUNT: u64 = 1 << 32;
const MAX_MAPPINGS: usize = 1 << 16;

pub struct Code {
    pid: Pid,
    host: symbols::Program,
    mappings: usize,
    /// Each also with the frame that marks it as reused, once it has been.
    stacks: Vec<(ThreadStack, Option<StackId>)>,
    python_lines: Vec<FrameId>,
    places: Vec<StackId>,
    /// A track's samples must come in order.
    last_sample: Time,
}

impl Code {
    pub fn new(pid: Pid) -> Self {
        let born = procfs::stat(pid.main_thread()).map_or_else(Time::now, |stat| stat.born());
        let host = symbols::Program {
            generated: Some(JitCode::new(pid, born, None)),
            ..Default::default()
        };
        Self {
            pid,
            host,
            mappings: 0,
            stacks: Vec::new(),
            python_lines: Vec::new(),
            places: Vec::new(),
            last_sample: Time(0),
        }
    }

    pub fn map(&mut self, shared: &mut SharedState, line: &[u8]) {
        self.mappings += 1;
        if let Some(map) = procfs::code_maps(line).next().filter(|_| self.mappings < MAX_MAPPINGS) {
            self.host.space.map(&map, &mut shared.files, self.pid.main_thread(), Time::now());
        }
    }

    pub fn add_python_line(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        function: &str,
        (file, line): (&str, u32),
    ) -> Result<(), Corrupt> {
        let number = self.python_lines.len();
        let (function, file) = (text(function.as_bytes(), number)?, text(file.as_bytes(), number)?);
        self.python_lines.push(shared.python_names.frame(sink, &function, &file, line));
        Ok(())
    }

    pub fn add_stack(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        tid: Tid,
        (addresses, mut is_whole): (&[u64], bool),
        python: &[PythonCall],
    ) -> Result<(), Corrupt> {
        if addresses.len().max(python.len()) > MAX_FRAMES || self.stacks.len() >= MAX_DEFINITIONS {
            return Err(Corrupt);
        }
        let (mut frames, now) = (Vec::new(), Time::now());
        // The runtime's inner functions have no names. Its outermost one is the program's call.
        let is_in_runtime = |&&address: &&u64| {
            let file =
                self.host.space.find(address).and_then(|mapping| mapping.path()?.file_name());
            file.is_some_and(|name| name.as_encoded_bytes().starts_with(b"libcudart"))
        };
        let addresses = &addresses[addresses.iter().take_while(is_in_runtime).count().max(1) - 1..];
        // A return address can lie in the line, or even the function, after the call.
        for address in addresses.iter().map(|address| address.wrapping_sub(1)) {
            let mapping = self.host.space.find(address);
            let (frame, is_python) = shared.stacks.program_frame(&self.host, mapping, address, now);
            frames.extend(mapping.map(|_| frame));
            // The agent assumes that all JIT-compiled code is Python's. Its frames past any other
            // such code are wrong.
            if mapping.is_none_or(|mapping| mapping.is_generated() && !is_python) {
                is_whole = false;
                break;
            }
        }
        is_whole &= !frames.is_empty();
        if !is_whole {
            frames.push(shared.stacks.cut_marker());
        }
        let python = python.iter().map(|&PythonCall { line, is_entry }| {
            Some(PythonFrame { id: *self.python_lines.get(line as usize)?, is_entry })
        });
        let python = python.collect::<Option<Vec<_>>>().ok_or(Corrupt)?;
        let stack = match python.last() {
            Some(outermost) => {
                let python =
                    PythonStack { frames: &python, unverified: 0, is_whole: outermost.is_entry };
                shared.stacks.with_python(sink, (&frames, is_whole), python).0
            }
            None => shared.stacks.stack(sink, frames[0], &frames[1..]),
        };
        self.stacks.push((ThreadStack(tid, stack), None));
        Ok(())
    }

    /// The value of the attribute for a stack.
    pub fn stack(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        number: u32,
        is_reused: bool,
    ) -> Option<u64> {
        let &mut (ThreadStack(tid, read), ref mut reused) = self.stacks.get_mut(number as usize)?;
        let mark = || {
            let (id, marker) = (StackId::fresh(), shared.stacks.marker(names::INFERRED_CALLERS));
            sink.define(Definition::Stack(id, marker, Some(read)));
            id
        };
        Some(
            ThreadStack(tid, if is_reused { *reused.get_or_insert_with(mark) } else { read })
                .into(),
        )
    }

    /// The reason for a stall is drawn as a function that is inlined where the warp waited.
    pub fn add_place(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        function: &[u8],
        (file, line): (&[u8], u32),
        stall: &str,
    ) -> Result<(), Corrupt> {
        let (_, module) = *shared.gpu_code.get_or_insert_with(|| {
            let (sampler, module) = (SamplerId::fresh(), ModuleId::fresh());
            let (name, period) = ("SM cycles".into(), Period::Events(1 << PC_PERIOD_EXPONENT));
            sink.define(Definition::Sampler(
                sampler,
                Sampler { source: "GPU".into(), name, period },
            ));
            sink.define(Definition::Module(module, "[GPU]".into()));
            (sampler, module)
        });
        let number = self.places.len();
        let symbols = vec![
            Symbol {
                name: text(function, number)?,
                address: Some(0),
                file: text(file, number)?,
                line,
            },
            Symbol {
                name: format!("{}{}", names::STALL_PREFIX, text(stall.as_bytes(), number)?),
                ..Symbol::default()
            },
        ];
        let frame = FrameId::fresh();
        sink.define(Definition::Frame(frame, module, symbols));
        self.places.push(shared.stacks.stack(sink, frame, &[]));
        Ok(())
    }
}

impl Program {
    pub(super) fn pc_samples(
        &mut self,
        shared: &mut SharedState,
        sink: &mut Sink,
        (device, time): (u32, u64),
        place: u32,
        count: u64,
    ) -> Result<(), Corrupt> {
        let stack = self.code.places.get(place as usize).copied().filter(|_| count <= MAX_COUNT);
        let ((sampler, _), stack) = shared.gpu_code.zip(stack).ok_or(Corrupt)?;
        // The last readout comes just after the end, and is of what ran before it.
        let time = self.time(time).min(shared.end).max(self.code.last_sample);
        match self
            .track(shared, sink, device, TrackKey::PcSamples)
            .filter(|_| shared.is_credible(time, 0))
        {
            Some(track) => {
                self.code.last_sample = time;
                sink.event(time, Event::TrackSamples { track, sampler, stack, count });
            }
            None => sink.lost(Time::now(), "CUDA", count),
        }
        Ok(())
    }
}

impl SharedState {
    /// Lets go of libraries in launch stacks that were unloaded and deleted, when that is due.
    pub fn release_deleted<'a>(
        &mut self,
        maps_check: &mut MapsCheck,
        programs: impl Iterator<Item = &'a mut Program>,
    ) {
        let spaces = programs.map(|program| (program.pid, &mut program.code.host.space));
        maps_check.poll(&mut self.files, spaces, Time::now());
    }
}
