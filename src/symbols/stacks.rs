//! Gives ids to addresses and to stacks, so that a sample is spooled as one number.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use super::address_space::{AddressSpace, Mapping, Program};
use super::file_version::FileVersion;
use super::jit::JitCode;
use super::mapped_files::Backing;
use super::module::SymbolSource;
use super::python::{InterpreterFrames, PythonStack, is_python_file};
use super::resolver::{ModuleGuard, Resolver};
use crate::clock::Time;
use crate::event::{Definition, FrameId, ModuleId, StackId};
use crate::schema::names;
use crate::spool::Sink;

/// Past this many, the known stacks are forgotten and get new ids. That bounds memory.
const MAX_STACKS: usize = 900_000;
/// The same for frames, and for modules whose files are no longer mapped.
const MAX_FRAMES: usize = 900_000;
const MAX_MODULES: usize = 10_000;

struct KnownModule {
    id: ModuleId,
    guard: Weak<ModuleGuard>,
    /// A flight recorder's turnovers when it last came into use.
    turnovers: u64,
}

pub struct Stacks {
    resolver: Resolver,
    with_inlined: bool,
    machine: Option<u16>,
    /// By path and content. Without a version, the file could not be read.
    modules: FxHashMap<(PathBuf, Option<FileVersion>), KnownModule>,
    pseudo_modules: FxHashMap<&'static str, Arc<ModuleGuard>>,
    frames: FxHashMap<(ModuleId, u64), FrameId>,
    stacks: FxHashMap<(Option<StackId>, FrameId), StackId>,
    python: InterpreterFrames,
}

impl Stacks {
    /// `with_inlined` makes inlined functions frames of their own.
    pub fn new(resolver: Resolver, with_inlined: bool) -> Self {
        let (modules, pseudo_modules, frames, stacks, python) = Default::default();
        Self {
            resolver,
            with_inlined,
            machine: None,
            modules,
            pseudo_modules,
            frames,
            stacks,
            python,
        }
    }

    pub fn resolver(&self) -> &Resolver {
        &self.resolver
    }

    pub(super) fn known_frames(&self) -> &FxHashMap<(ModuleId, u64), FrameId> {
        &self.frames
    }

    /// Ignores files whose `e_machine` differs from this.
    pub fn only_for_machine(self, machine: u16) -> Self {
        Self { machine: Some(machine), ..self }
    }

    /// The frame at an address that was seen at `time`, within `mapping`.
    #[inline]
    pub fn user_frame(&mut self, mapping: Option<&Mapping>, address: u64, time: Time) -> FrameId {
        let Some(mapping) = mapping else { return self.marker("[unknown]") };
        match *mapping.backing {
            // All such addresses share one frame: there is no limit to them, and no file to look in.
            Backing::Anonymous => self.file_frame(mapping, 0, time),
            _ => self.file_frame(mapping, mapping.file_offset(address), time),
        }
    }

    /// The frame at an offset in the file of `mapping`.
    #[inline]
    pub fn file_frame(&mut self, mapping: &Mapping, offset: u64, time: Time) -> FrameId {
        let module = *mapping.module.get_or_init(|| self.module(mapping, time));
        self.frame(module, offset)
    }

    /// Like [`Self::user_frame`], but generated code gets the name that its runtime gave it. Also
    /// tells whether that runtime is Python.
    #[inline]
    pub fn program_frame(
        &mut self,
        program: &Program,
        mapping: Option<&Mapping>,
        address: u64,
        time: Time,
    ) -> (FrameId, bool) {
        match (mapping, &program.generated) {
            (Some(mapping), Some(code)) if mapping.is_generated() => {
                let (frame, is_python) =
                    self.jit_frame(&program.space, code, mapping, (address, time));
                if is_python {
                    self.python.add_trampoline(frame);
                }
                return (frame, is_python);
            }
            (None, _) => program.space.missed.set(Some(address)),
            _ => {}
        }
        (self.user_frame(mapping, address, time), false)
    }

    fn jit_frame(
        &mut self,
        space: &AddressSpace,
        code: &JitCode,
        mapping: &Mapping,
        at @ (address, time): (u64, Time),
    ) -> (FrameId, bool) {
        let module = self.pseudo_module_guard("[generated code]", SymbolSource::Pseudo);
        if let Some(found) = code.frame(space, at, module) {
            return found;
        }
        let own = code.unnamed_frame(at, space, || {
            let module = *mapping.module.get_or_init(|| self.module(mapping, time));
            self.resolver.frame(module, mapping.file_offset(address), self.with_inlined)
        });
        (own.unwrap_or_else(|| self.user_frame(Some(mapping), address, time)), false)
    }

    /// The outermost frame of a stack that is not known to be whole.
    pub fn cut_marker(&mut self) -> FrameId {
        self.marker(names::CUT_STACK)
    }

    /// A pseudo-frame, such as `[unknown]`.
    pub fn marker(&mut self, name: &'static str) -> FrameId {
        let module = self.pseudo_module(name, SymbolSource::Pseudo);
        self.frame(module, 0)
    }

    #[inline]
    pub fn kernel_frame(&mut self, address: u64) -> FrameId {
        let module = self.pseudo_module("[kernel]", SymbolSource::Kernel);
        self.frame(module, address)
    }

    /// The stack of these frames, which come innermost first.
    #[inline]
    pub fn stack(&mut self, sink: &mut Sink, leaf: FrameId, callers: &[FrameId]) -> StackId {
        if self.stacks.len() > MAX_STACKS {
            self.stacks.clear();
        }
        let mut push = |caller, frame| {
            *self.stacks.entry((caller, frame)).or_insert_with(|| {
                let id = StackId::fresh();
                sink.define(Definition::Stack(id, frame, caller));
                id
            })
        };
        let caller = callers.iter().rfold(None, |caller, &frame| Some(push(caller, frame)));
        push(caller, leaf)
    }

    /// The stack of `native` frames with Python's in place of the interpreter's, and whether some
    /// callers in it are inferred. See [`InterpreterFrames::join`]. `python` must have a frame.
    pub fn with_python(
        &mut self,
        sink: &mut Sink,
        native: (&[FrameId], bool),
        python: PythonStack<'_>,
    ) -> (StackId, bool) {
        let markers = (self.cut_marker(), self.marker(names::INFERRED_CALLERS));
        let mut frames = Vec::with_capacity(native.0.len() + python.frames.len());
        let is_inferred = self.python.join(native, python, markers, &mut frames);
        (self.stack(sink, frames[0], &frames[1..]), is_inferred)
    }

    #[inline]
    fn frame(&mut self, module: ModuleId, offset: u64) -> FrameId {
        if self.frames.len() > MAX_FRAMES {
            self.frames.clear();
        }
        let resolve = || {
            let frame = self.resolver.frame(module, offset, self.with_inlined);
            self.python.add_frame(frame, module, offset);
            frame
        };
        *self.frames.entry((module, offset)).or_insert_with(resolve)
    }

    fn module(&mut self, mapping: &Mapping, time: Time) -> ModuleId {
        let mapped = match &*mapping.backing {
            Backing::Vdso => return self.pseudo_module("[vdso]", SymbolSource::Vdso),
            Backing::Anonymous => {
                return self.pseudo_module("[anonymous memory]", SymbolSource::Pseudo);
            }
            Backing::File(mapped) => mapped,
        };
        let (file, path, seen_by) = (mapped.open(time), &mapped.path, mapped.seen_by);
        if self.machine.is_some()
            && file.as_ref().is_some_and(|file| machine_of(file) != self.machine)
        {
            return self.pseudo_module("[unknown]", SymbolSource::Pseudo);
        }
        let version = file.as_ref().and_then(FileVersion::of);
        let key = (path.clone(), version);
        // A flight recorder drops the names of a module that has been out of use for some time.
        let turnovers = self.resolver.turnovers();
        let known = self.modules.get(&key).map(|it| (it.id, it.guard.upgrade(), it.turnovers));
        let known = known.filter(|it| it.1.is_some() || it.2 == turnovers).map(|it| (it.0, it.1));
        let (id, guard) = known.unzip();
        let guard = guard.flatten().unwrap_or_else(|| {
            let unreadable =
                || SymbolSource::Unreadable { lacks_descriptor: mapped.lacks_descriptor() };
            let readable =
                file.zip(version).map(|(file, version)| SymbolSource::File(file, version, seen_by));
            let guard = self.resolver.module(id, path.clone(), readable.unwrap_or_else(unreadable));
            if id.is_none() && is_python_file(path) {
                self.python.add_module(guard.id, mapped.open(time));
            }
            if self.modules.len() >= MAX_MODULES {
                self.modules.retain(|_, known| known.guard.strong_count() > 0);
            }
            let known = KnownModule { id: guard.id, guard: Arc::downgrade(&guard), turnovers };
            self.modules.insert(key, known);
            guard
        });
        mapped.guard.set(Some(guard.clone()));
        mapping.guard.get_or_init(|| guard).id
    }

    #[inline]
    fn pseudo_module(&mut self, name: &'static str, code: SymbolSource) -> ModuleId {
        self.pseudo_module_guard(name, code).id
    }

    #[inline]
    fn pseudo_module_guard(&mut self, name: &'static str, code: SymbolSource) -> &Arc<ModuleGuard> {
        let define = || self.resolver.module(None, name.into(), code);
        self.pseudo_modules.entry(name).or_insert_with(define)
    }
}

fn machine_of(file: &File) -> Option<u16> {
    let mut bytes = [0; 2];
    file.read_exact_at(&mut bytes, 18).ok()?;
    Some(u16::from_le_bytes(bytes))
}
