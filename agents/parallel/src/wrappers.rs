//! Puts wrappers in the place of a library's functions, whatever their signatures.
//!
//! All wrapped functions take only integers and pointers, so their arguments are passed on as
//! words. Each function gets a stub, which hands its own address and the return address to one
//! common function, in the registers of floating-point arguments.

use std::arch::naked_asm;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use agent_runtime::exports::{File, find_in_files};
use agent_runtime::interpose::{self, Redirection};

/// Enough for an MPI library and many copies of libgomp, as Python's packages bring them.
const STUBS: usize = 1024;
const STUB_LEN: usize = 32;
/// As many as `MPI_Rget_accumulate` has.
const WORDS: usize = 13;

/// One call of a wrapped function.
pub struct Call {
    /// Those past the function's own are whatever the caller's registers and stack held. So is the
    /// upper half of an `int`.
    pub words: [usize; WORDS],
    pub return_address: u64,
    pub original: usize,
}

/// It gets the number that it was installed with, and returns the call's result.
pub type Wrapper = fn(usize, &mut Call) -> usize;

static TARGETS: [OnceLock<(Wrapper, usize, usize)>; STUBS] = [const { OnceLock::new() }; STUBS];
static USED: AtomicUsize = AtomicUsize::new(0);

impl Call {
    /// Calls the original function.
    #[inline(always)]
    pub fn forward(&self) -> usize {
        type W = usize;
        type Original = extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> W;
        // Copies of two words at once would wait for the stores of single ones.
        // SAFETY: each pointer comes from a reference.
        let words = self.words.each_ref().map(|word| unsafe { std::ptr::read_volatile(word) });
        let [a, b, c, d, e, f, g, h, i, j, k, l, m] = words;
        // SAFETY: the function reads only the arguments that it has, and its caller pops the rest.
        let original = unsafe { std::mem::transmute::<usize, Original>(self.original) };
        original(a, b, c, d, e, f, g, h, i, j, k, l, m)
    }

    pub fn int(&self, position: usize) -> i32 {
        self.words[position] as i32
    }
}

/// An error handler of the program may throw an exception through this function.
#[rustfmt::skip]
extern "C-unwind" fn dispatch(
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize,
    j: usize, k: usize, l: usize, m: usize, return_address: f64, stub: f64,
) -> usize {
    let index = (stub.to_bits() as usize - first_stub()) / STUB_LEN;
    let &(wrapper, number, original) = TARGETS[index].wait();
    let mut call = Call { words: [a, b, c, d, e, f, 0, h, i, j, k, l, m], return_address: return_address.to_bits(), original };
    // Many callers have just pushed this one alone. See `forward`.
    // SAFETY: the pointer comes from a reference.
    unsafe { std::ptr::write_volatile(&mut call.words[6], g) };
    wrapper(number, &mut call)
}

fn first_stub() -> usize {
    (stubs as *const () as usize).next_multiple_of(STUB_LEN)
}

/// The stubs jump, so they leave no frame.
#[unsafe(naked)]
extern "C" fn stubs() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".rept {count}", ".balign {len}", "2:", "endbr64", "lea r11, [rip + 2b]", "movq xmm1, r11",
        "movq xmm0, qword ptr [rsp]", "jmp {dispatch}", ".endr",
        count = const STUBS, len = const STUB_LEN, dispatch = sym dispatch,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".rept {count}", ".balign {len}", "2:", "hint #34", "adr x16, 2b", "fmov d1, x16",
        "fmov d0, x30", "b {dispatch}", ".endr",
        count = const STUBS, len = const STUB_LEN, dispatch = sym dispatch,
    );
}

/// The new addresses for the functions of loaded files.
#[derive(Default)]
pub struct Plan(Vec<(*const libc::Elf64_Sym, Redirection)>);

impl Plan {
    /// Plans for each shared library that defines `sign`, and that is not wrapped yet.
    pub fn for_libraries(sign: &str, mut add: impl FnMut(&mut Self, &File<'_>)) -> Self {
        let mut plan = Self::default();
        find_in_files(|file| {
            if !file.path().is_empty() && file.address(sign).is_some_and(|at| file.contains(at)) {
                add(&mut plan, file);
            }
            None::<()>
        });
        plan
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Wraps the function that has these names, if the file defines the first.
    pub fn add(&mut self, file: &File<'_>, names: &[&str], wrapper: Wrapper, number: usize) {
        let Some(original) = file.address(names[0]) else { return };
        let index = USED.fetch_add(1, Ordering::Relaxed);
        let Some(target) = TARGETS.get(index) else { return };
        let _ = target.set((wrapper, number, original));
        let to = first_stub() + index * STUB_LEN;
        let symbols = names.iter().filter_map(|name| file.symbol(name).zip(file.address(name)));
        self.0.extend(symbols.map(|(symbol, from)| (symbol, Redirection { from, to })));
    }

    /// The loader must not be loading or unloading on another thread.
    pub fn apply(self) -> io::Result<()> {
        if USED.load(Ordering::Relaxed) > STUBS && !self.is_empty() {
            return Err(io::Error::other("the process has too many such libraries"));
        }
        // SAFETY: each stub stands in for its function, and this library is never unloaded.
        unsafe { interpose::redirect_symbols(self.0) }
    }
}
