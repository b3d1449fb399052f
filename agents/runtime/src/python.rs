//! The Python frames of the calling thread.
//!
//! A thread's own frames cannot change while it is inside the agent, whether or not it holds the
//! GIL. So they are exact, unlike frames that are read from outside.

use std::ffi::{CStr, CString, c_int, c_void};
use std::hash::{Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use cpython_reader::{Code, CodeHeader, Runtime, Version, WalkError};

use crate::own_memory::OwnMemory;

/// The CPython that this process runs.
pub struct Interpreter {
    runtime: Runtime,
    is_initialized: extern "C" fn() -> c_int,
    thread_state: extern "C" fn() -> *const c_void,
    /// Set for good once its memory is not laid out as expected.
    has_failed: AtomicBool,
}

/// One call of a Python function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Identifies the function's code object.
    pub code: CodeHeader,
    /// In bytes from the start of the bytecode.
    pub instruction: u32,
    /// Whether native code called it.
    pub is_entry: bool,
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|it| !it.is_null())
}

impl Interpreter {
    /// `None` if the process has no CPython of a known version.
    pub fn find() -> Option<Self> {
        let address = symbol(c"_PyRuntime")? as u64;
        let version = match symbol(c"Py_Version") {
            // SAFETY: the symbol is a constant `unsigned long`.
            Some(hex) => Version::from_hex(unsafe { *hex.cast::<libc::c_ulong>() } as u32),
            None => Version::from_exports(|name| {
                CString::new(name).is_ok_and(|name| symbol(&name).is_some())
            })?,
        };
        type Pointer = *mut c_void;
        // SAFETY: nothing is unmapped during the reads, and these are the functions' signatures.
        // Neither function needs the GIL.
        unsafe {
            Some(Self {
                runtime: Runtime::open(&mut OwnMemory::new(), address, version)?,
                is_initialized: std::mem::transmute::<Pointer, extern "C" fn() -> c_int>(symbol(
                    c"Py_IsInitialized",
                )?),
                thread_state: std::mem::transmute::<Pointer, extern "C" fn() -> *const c_void>(
                    symbol(c"PyGILState_GetThisThreadState")?,
                ),
                has_failed: false.into(),
            })
        }
    }
}

/// Reads the frames of one thread.
pub struct Reader {
    interpreter: &'static Interpreter,
    memory: OwnMemory,
    walked: Vec<cpython_reader::Frame>,
}

impl Reader {
    /// For the thread that calls its methods.
    pub fn new(interpreter: &'static Interpreter) -> Self {
        // SAFETY: only the thread's live frames and their code objects are read, and the first
        // failure ends all reading.
        Self { interpreter, memory: unsafe { OwnMemory::new() }, walked: Vec::new() }
    }

    /// Appends the frames, innermost first, or none if they cannot be read. The last is an entry
    /// frame, unless there are more than [`cpython_reader::MAX_FRAMES`].
    pub fn walk(&mut self, frames: &mut Vec<Frame>) {
        let Interpreter { runtime, has_failed, .. } = self.interpreter;
        let Some(state) = self.thread_state() else { return };
        let (before, mut is_sound) = (frames.len(), true);
        self.walked.clear();
        for frame in runtime.frames(&mut self.memory, state) {
            match frame {
                Ok(frame) => self.walked.push(frame),
                Err(WalkError::Torn) => is_sound = false,
                Err(WalkError::TooDeep) => {
                    self.walked.last_mut().into_iter().for_each(|last| last.is_entry = false)
                }
            }
        }
        for &cpython_reader::Frame { code, instruction, is_entry } in &self.walked {
            match is_sound.then(|| runtime.code_header(&mut self.memory, code)).flatten() {
                Some(code) => frames.push(Frame { code, instruction, is_entry }),
                None => is_sound = false,
            }
        }
        if !is_sound {
            frames.truncate(before);
            has_failed.store(true, Relaxed);
        }
    }

    /// Hashes where the innermost `count` frames are. That is much cheaper than a walk.
    pub fn hash_innermost(&mut self, count: usize, hasher: &mut impl Hasher) {
        let Some(state) = self.thread_state() else { return };
        for frame in self.interpreter.runtime.frames(&mut self.memory, state).take(count) {
            match frame {
                Ok(frame) => (frame.code, frame.instruction).hash(hasher),
                Err(_) => self.interpreter.has_failed.store(true, Relaxed),
            }
        }
    }

    fn thread_state(&self) -> Option<u64> {
        let Interpreter { is_initialized, thread_state, has_failed, .. } = self.interpreter;
        // While Python exits, it frees the states of its other threads.
        let is_readable = !has_failed.load(Relaxed) && is_initialized() != 0;
        is_readable.then(|| thread_state() as u64).filter(|&state| state != 0)
    }

    /// Describes the code of a frame that [`Self::walk`] has just given.
    pub fn code(&mut self, frame: &Frame) -> Option<Code> {
        let code = self.interpreter.runtime.code(&mut self.memory, &frame.code);
        self.interpreter.has_failed.fetch_or(code.is_none(), Relaxed);
        code
    }
}
