//! The thread that names frames, and spools each name as soon as it is known.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::debug_file::DebugInfo;
use super::module::{self, Frame, Module, SymbolSource};
use super::module_cache::ModuleCache;
use crate::clock::Time;
use crate::event::{Definition, FrameId, ModuleId, Symbol};
use crate::spool::{Schedule, Sink};

/// Between checks of idle modules, whose files may have been deleted.
const CLEANUP_INTERVAL: Duration = Duration::from_secs(1);
/// Every program passes through the loader and the C library, whose compressed DWARF would cost
/// more than all else in a short run. So it is read once this many addresses of a file are hit.
const FRAMES_BEFORE_DECOMPRESSING: usize = 64;

const LOW_DESCRIPTOR_LIMIT: &str =
    "`ulimit -n` is too low to hold every mapped file, so some have no names";

enum Request {
    /// A module comes into use. The flag is set the first time.
    Module(ModuleId, PathBuf, SymbolSource, bool),
    Release(ModuleId),
    Frame(ModuleId, Frame),
    NamedFrame(FrameId, ModuleId, Symbol),
    NoticeOnce(String),
    Flush(Arc<()>),
}

/// A handle to the thread, which ends when all handles are dropped and all frames are named.
#[derive(Clone)]
pub struct Resolver(Sender<Request>, Arc<Schedule>);

impl Resolver {
    pub fn start(sink: Sink, level: DebugInfo) -> io::Result<(Self, JoinHandle<()>)> {
        let (sender, requests) = channel();
        let thread = thread::Builder::new().name("vesper-symbols".into());
        Ok((
            Self(sender, sink.schedule().clone()),
            thread.spawn(move || serve(&requests, sink, level))?,
        ))
    }

    /// A resolver that discards all requests.
    #[cfg(any(test, feature = "harness"))]
    pub fn discarding() -> Self {
        Self(channel().0, Arc::default())
    }

    /// See [`Schedule::turnovers`].
    pub(super) fn turnovers(&self) -> u64 {
        self.1.turnovers()
    }

    /// Starts to use a module. `known` is its id if it was in use before.
    pub(super) fn module(
        &self,
        known: Option<ModuleId>,
        path: PathBuf,
        code: SymbolSource,
    ) -> Arc<ModuleGuard> {
        let id = known.unwrap_or_else(ModuleId::fresh);
        self.send(Request::Module(id, path, code, known.is_none()));
        Arc::new(ModuleGuard { id, resolver: self.clone() })
    }

    pub(super) fn frame(&self, module: ModuleId, offset: u64, with_inlined: bool) -> FrameId {
        let id = FrameId::fresh();
        self.send(Request::Frame(module, Frame { id, offset, with_inlined }));
        id
    }

    /// Drops `token` once all earlier requests are answered in the spool.
    pub fn when_done(&self, token: Arc<()>) {
        self.send(Request::Flush(token));
    }

    fn send(&self, request: Request) {
        // Without the thread, frames stay unnamed. The recorder reports its death.
        let _ = self.0.send(request);
    }
}

/// Keeps a module in use. Frames can be named in it until this is dropped.
pub struct ModuleGuard {
    pub(super) id: ModuleId,
    resolver: Resolver,
}

impl ModuleGuard {
    /// Gives a frame this name, in place of any that it had.
    pub(super) fn define(&self, frame: FrameId, symbol: Symbol) {
        self.resolver.send(Request::NamedFrame(frame, self.id, symbol));
    }

    /// Prints a notice, unless the same one was printed before.
    pub(super) fn notice_once(&self, text: String) {
        self.resolver.send(Request::NoticeOnce(text));
    }
}

impl Drop for ModuleGuard {
    fn drop(&mut self) {
        self.resolver.send(Request::Release(self.id));
    }
}

fn notice_once(earlier: &mut Vec<String>, text: String, sink: &mut Sink) {
    if !earlier.contains(&text) {
        sink.notice(&text);
        earlier.push(text);
    }
}

fn serve(requests: &Receiver<Request>, mut sink: Sink, mut level: DebugInfo) {
    let decompress_after = if level == DebugInfo::Full { 0 } else { FRAMES_BEFORE_DECOMPRESSING };
    if level == DebugInfo::Full
        && let Some(problem) = DebugInfo::debuginfod_problem()
    {
        sink.notice(format_args!("`--dwarf full` uses only local files: {problem}"));
        level = DebugInfo::Local;
    }
    let (mut modules, mut notices) = (ModuleCache::default(), Vec::new());
    loop {
        let first = match requests.recv_timeout(CLEANUP_INTERVAL) {
            Err(RecvTimeoutError::Disconnected) => return,
            first => first.ok(),
        };
        for request in first.into_iter().chain(requests.try_iter()) {
            match request {
                Request::Module(id, path, code, is_new) => {
                    if is_new || sink.schedule().turnovers() > 0 {
                        sink.define(Definition::Module(id, path.to_string_lossy().into()));
                    }
                    match code {
                        SymbolSource::Unreadable { lacks_descriptor: true } => {
                            notice_once(&mut notices, LOW_DESCRIPTOR_LIMIT.into(), &mut sink)
                        }
                        SymbolSource::Unreadable { .. } if is_new => {
                            module::report_unreadable(&path, &mut sink)
                        }
                        _ => {}
                    }
                    modules.add(Module::new(id, path, code, level));
                }
                Request::Release(id) => {
                    modules.release(id);
                    if sink.schedule().turnovers() > 0 {
                        sink.define(Definition::ModuleEnd(id, Time::now()));
                    }
                }
                Request::Frame(id, frame) => {
                    if let Some(module) = modules.get(id) {
                        module.add(frame, decompress_after, &mut sink);
                    }
                }
                Request::NoticeOnce(text) => notice_once(&mut notices, text, &mut sink),
                Request::Flush(_token) => sink.flush(),
                Request::NamedFrame(id, module, symbol) => {
                    sink.define(Definition::Frame(id, module, vec![symbol]))
                }
            }
            sink.flush_if_due();
        }
        modules.close_files_except_newest(0);
        sink.flush();
    }
}
