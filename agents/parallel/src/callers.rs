//! Finds the place in the program that called MPI, past the bindings for Fortran and Python.

use std::sync::OnceLock;

use agent_runtime::loaded_files;
use agent_runtime::python::{Frame, Interpreter, Reader};
use agent_runtime::unwind::StackWalker;
use parallel_protocol::{Activity, Caller};
use rustc_hash::FxHashMap;

use crate::outbox::{Outbox, Site};

/// How the names of the libraries start that lie between a compiled program and MPI's C functions.
const BINDINGS: &[&str] = &[
    "libvesper-parallel.",
    "libmpi.",
    "libmpi_",
    "libmpich.",
    "libmpichfort",
    "libmpichcxx",
    "libmpifort",
    "libmpicxx",
];
/// The same for mpi4py's module.
const MPI4PY: &str = "MPI.";

const RECENT: usize = 32;

#[derive(Clone, Copy)]
enum Origin {
    Program,
    Binding,
    Python,
}

/// Each thread has its own.
#[derive(Default)]
pub struct Callers {
    /// By function and return address. A call straight from the program has its site here.
    known: FxHashMap<(usize, u64), (Origin, Option<u32>)>,
    /// Some of those that have their site, for a quicker look.
    recent: [(usize, u64, u32); RECENT],
    walker: Option<Box<StackWalker>>,
    addresses: Vec<u64>,
    python: Option<Reader>,
    frames: Vec<Frame>,
}

impl Callers {
    /// The site of the call that this thread is in. `function` is its number and its name.
    #[inline(always)]
    pub fn site(&mut self, outbox: &mut Outbox, function: (usize, &str), from: u64) -> Option<u32> {
        match self.recent[slot(from)] {
            (number, address, site) if (number, address) == (function.0, from) => Some(site),
            _ => self.search(outbox, function, from),
        }
    }

    #[inline(never)]
    fn search(&mut self, outbox: &mut Outbox, function: (usize, &str), from: u64) -> Option<u32> {
        let (number, activity) = (function.0, Activity::Mpi(function.1));
        let native = |outbox: &mut Outbox, at| {
            outbox.site(Site::Native(number, at), activity, Caller::Native(at))
        };
        let (origin, site) =
            self.known.entry((number, from)).or_insert_with(|| (origin(from), None));
        match origin {
            Origin::Program => {
                *site = site.or_else(|| native(outbox, from));
                self.recent[slot(from)] = (number, from, (*site)?);
                *site
            }
            Origin::Binding => native(outbox, self.past_bindings().unwrap_or(from)),
            Origin::Python => {
                self.python_site(outbox, number, activity).or_else(|| native(outbox, from))
            }
        }
    }

    fn past_bindings(&mut self) -> Option<u64> {
        let walker = self.walker.get_or_insert_with(|| StackWalker::new(BINDINGS).into());
        walker.refresh();
        self.addresses.clear();
        walker.walk_up_to(&mut self.addresses, 1);
        self.addresses.first().copied()
    }

    fn python_site(
        &mut self,
        outbox: &mut Outbox,
        number: usize,
        call: Activity<'_>,
    ) -> Option<u32> {
        static INTERPRETER: OnceLock<Option<Interpreter>> = OnceLock::new();
        let interpreter = INTERPRETER.get_or_init(Interpreter::find).as_ref()?;
        let reader = self.python.get_or_insert_with(|| Reader::new(interpreter));
        self.frames.clear();
        reader.walk(&mut self.frames);
        let frame = *self.frames.first()?;
        outbox.known_site(&Site::Python(number, frame)).or_else(|| {
            let code = reader.code(&frame)?;
            let (function, file, line) = (&code.name, &code.file, code.line(frame.instruction));
            outbox.site(Site::Python(number, frame), call, Caller::Python { function, file, line })
        })
    }
}

#[inline(always)]
fn slot(address: u64) -> usize {
    (address ^ address >> 5) as usize % RECENT
}

fn origin(address: u64) -> Origin {
    match loaded_files::all().iter().find(|file| file.addresses.contains(&address)) {
        Some(file) if file.is(MPI4PY) => Origin::Python,
        Some(file) if BINDINGS.iter().any(|name| file.is(name)) => Origin::Binding,
        _ => Origin::Program,
    }
}
