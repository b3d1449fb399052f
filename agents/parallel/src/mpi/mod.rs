//! Times the calls of MPI. The agent sends no message of its own.

mod communicators;
mod functions;
mod library;
mod steps;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use agent_runtime::exports::{File, find_in_files, first_address};
use agent_runtime::fast_clock::FastClock;
use agent_runtime::isolation::{catch_panics, now};
use agent_runtime::loaded_files;
use parallel_protocol::{Message, Step};

use self::functions::{FREQUENT, Kind};
use self::library::Library;
pub use self::steps::Process;
use self::steps::{Arguments, Reader, Scratch};
use crate::callers::Callers;
use crate::outbox::{self, Outbox};
use crate::wrappers::{Call, Plan, Wrapper};

/// Tests that find nothing become one span, unless they are further apart than this.
const LONGEST_POLL_GAP_NS: u64 = 100_000;
/// Such a span is sent once it is this long, so that a kill loses little of it.
const LONGEST_POLLS_NS: u64 = 100_000_000;

static FUNCTIONS: OnceLock<Vec<(String, Kind)>> = OnceLock::new();
/// Null unless MPI has started in this process. It is never freed.
static LIBRARY: AtomicPtr<Library> = AtomicPtr::new(ptr::null_mut());

struct Polls {
    site: Option<u32>,
    start: u64,
    end: u64,
    count: u64,
    nanoseconds: u64,
}

#[derive(Default)]
struct Thread {
    id: u32,
    clock: FastClock,
    callers: Callers,
    scratch: Scratch,
    polls: Option<Polls>,
}

thread_local! {
    /// The thread's state is taken out of here during a call, so that the calls that MPI makes
    /// itself pass through. It is never freed, since exit handlers may call MPI.
    static THREAD: Cell<Option<*mut Thread>> = const { Cell::new(Some(ptr::null_mut())) };
}

/// Puts the state back, even if an error handler throws.
struct Taken(*mut Thread);

impl Taken {
    /// `None` within another call.
    #[inline(always)]
    fn new() -> Option<Self> {
        #[cold]
        fn fresh() -> *mut Thread {
            Box::into_raw(Box::new(Thread { id: outbox::thread(), ..Thread::default() }))
        }
        THREAD.take().map(|thread| Self(if thread.is_null() { fresh() } else { thread }))
    }

    #[inline(always)]
    fn thread(&mut self) -> &mut Thread {
        // SAFETY: nothing else has the state while it is taken.
        unsafe { &mut *self.0 }
    }
}

impl Drop for Taken {
    #[inline(always)]
    fn drop(&mut self) {
        THREAD.set(Some(self.0));
    }
}

pub fn attach() {
    if first_address("PMPI_Init").is_none() {
        return;
    }
    let functions = FUNCTIONS.get_or_init(|| {
        functions::all().into_iter().map(|(name, kind)| (format!("MPI_{name}"), kind)).collect()
    });
    let defines_any =
        |file: &File<'_>, names: &[&str]| names.iter().any(|n| file.address(n).is_some());
    let other_tool = find_in_files(|file| {
        let is_library = defines_any(file, &["PMPI_Init"]);
        let is_tool = defines_any(file, &["MPI_Init", "MPI_Init_thread", "MPI_Send"]);
        let path = || String::from_utf8_lossy(file.path()).into_owned();
        (is_library || is_tool).then(|| (!is_library).then(path))
    });
    let problem = if let Some(path) = other_tool.flatten() {
        format!("{} wraps it already", if path.is_empty() { "the program itself" } else { &path })
    } else {
        let plan = Plan::for_libraries("PMPI_Init", |plan, file| {
            for (index, (name, kind)) in functions.iter().enumerate() {
                let wrapper = wrapper_of(*kind);
                for (is_large, suffix) in ["", "_c"].into_iter().enumerate() {
                    let profiled = format!("P{name}{suffix}");
                    plan.add(file, &[&profiled, &profiled[1..]], wrapper, 2 * index + is_large);
                }
            }
        });
        let Err(error) = plan.apply() else { return };
        format!("its library cannot be wrapped: {error}")
    };
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| outbox::notice(&format!("MPI is not traced, since {problem}")));
}

/// A forked child is no rank, and after `MPI_Finalize` the world cannot be asked anything.
pub fn forget() {
    LIBRARY.store(ptr::null_mut(), Ordering::Release);
}

const ANY: usize = FREQUENT.len();

fn wrapper_of(kind: Kind) -> Wrapper {
    let frequent: [Wrapper; FREQUENT.len()] =
        [wrap::<0>, wrap::<1>, wrap::<2>, wrap::<3>, wrap::<4>, wrap::<5>, wrap::<6>];
    match kind {
        Kind::Init => init,
        Kind::Finalize => finalize,
        Kind::Session => open_session,
        _ => FREQUENT.iter().position(|&it| it == kind).map_or(wrap::<ANY>, |at| frequent[at]),
    }
}

fn wrap<const K: usize>(number: usize, call: &mut Call) -> usize {
    // SAFETY: a library is never freed.
    let library = unsafe { LIBRARY.load(Ordering::Acquire).as_ref() };
    let library = library.filter(|library| library.addresses.contains(&(call.original as u64)));
    let Some(mut taken) = Taken::new() else { return call.forward() };
    let Some((library, functions)) = library.zip(FUNCTIONS.get()) else { return call.forward() };
    let ((name, kind), is_large) = (&functions[number / 2], number % 2 == 1);
    taken.thread().trace((number / 2, name), Arguments::<K> { library, call, kind, is_large })
}

fn init(number: usize, call: &mut Call) -> usize {
    let is_first = LIBRARY.load(Ordering::Acquire).is_null();
    let Some((mut taken, functions)) = Taken::new().zip(FUNCTIONS.get()) else {
        return call.forward();
    };
    let (start, result) = (now(), call.forward());
    if is_first && result as i32 == 0 {
        let function = (number / 2, functions[number / 2].0.as_str());
        catch_panics(|| taken.thread().start(function, call, (start, now())));
    }
    result
}

fn finalize(number: usize, call: &mut Call) -> usize {
    let result = wrap::<ANY>(number, call);
    // SAFETY: a library is never freed.
    let library = unsafe { LIBRARY.load(Ordering::Acquire).as_ref() };
    if library.is_some_and(|library| library.addresses.contains(&(call.original as u64))) {
        forget();
    }
    result
}

fn open_session(_: usize, call: &mut Call) -> usize {
    let Some(_taken) = Taken::new() else { return call.forward() };
    communicators::note_session();
    catch_panics(|| {
        outbox::notice(
            "MPI Sessions are not traced: calls are traced only between MPI_Init and MPI_Finalize, \
             and communicators that are made after MPI_Session_init show no messages",
        )
    });
    call.forward()
}

impl Thread {
    /// Connects to the recorder, once `MPI_Init` has returned.
    fn start(&mut self, function: (usize, &str), call: &Call, time: (u64, u64)) -> Option<()> {
        let (functions, is_open_mpi, path) = find_in_files(|file| {
            let (is_open_mpi, path) = (file.address("ompi_mpi_comm_world"), file.path().to_vec());
            file.contains(call.original)
                .then(|| (Library::probe(file), is_open_mpi.is_some(), path))
        })?;
        let mut files = loaded_files::all().into_iter().map(|file| file.addresses);
        let addresses = files.find(|range| range.contains(&(call.original as u64)))?;
        let Some(library) = Library::identify(functions, is_open_mpi, addresses) else {
            let path = String::from_utf8_lossy(&path);
            outbox::notice(&format!("MPI is not traced, since {path} is of an unknown kind"));
            return None;
        };
        let (rank, size) = (library.rank(library.world)?, library.size(library.world)?);
        let launch = &std::env::var("PMIX_NAMESPACE").unwrap_or_default();
        let (mut outbox, mut process) = (outbox::get()?, Process::default());
        outbox.send(Some(Message::World { rank, size, launch })).then_some(())?;
        process.communicators.create(&library, library.world, library.world);
        outbox.mpi = Some(process.into());
        // A process that forked before it started MPI has its parent's state.
        *self = Self { id: outbox::thread(), ..Self::default() };
        let site = self.callers.site(&mut outbox, function, call.return_address);
        self.send_span(&mut outbox, site, time);
        LIBRARY.store(Box::into_raw(library.into()), Ordering::Release);
        Some(())
    }

    #[inline(always)]
    fn trace<const K: usize>(
        &mut self,
        function: (usize, &str),
        mut arguments: Arguments<'_, K>,
    ) -> usize {
        arguments.prepare(&mut self.scratch);
        let (start, may_block) = (self.clock.now(), arguments.kind().may_block());
        let has_begun = may_block
            && with_outbox(|outbox| self.begin(outbox, function, &arguments, start)) == Some(true);
        let result = arguments.call.forward();
        let (time, is_ok) = ((start, self.clock.now()), result as i32 == 0);
        if is_ok && arguments.kind().is_test() && arguments.found_nothing(&self.scratch) {
            self.add_poll(function, arguments.call.return_address, time);
        } else {
            with_outbox(|outbox| self.end(outbox, function, &arguments, time, (has_begun, is_ok)));
        }
        result
    }

    /// False if that was counted as lost.
    #[inline(always)]
    fn begin<const K: usize>(
        &mut self,
        outbox: &mut Outbox,
        function: (usize, &str),
        arguments: &Arguments<'_, K>,
        start: u64,
    ) -> bool {
        self.send_polls(outbox);
        self.read(outbox, arguments, |it| it.before());
        let site = self.callers.site(outbox, function, arguments.call.return_address);
        let (thread, steps) = (self.id, (&self.scratch.steps).into());
        outbox.send(site.map(|site| Message::Begin { thread, site, start, steps }))
    }

    #[inline(always)]
    fn end<const K: usize>(
        &mut self,
        outbox: &mut Outbox,
        function: (usize, &str),
        arguments: &Arguments<'_, K>,
        (start, end): (u64, u64),
        (has_begun, is_ok): (bool, bool),
    ) {
        self.send_polls(outbox);
        self.scratch.steps.clear();
        match is_ok {
            true => self.read(outbox, arguments, |it| it.after()),
            false => self.scratch.steps.push(Step::Failed),
        }
        if !arguments.kind().may_block() {
            let site = self.callers.site(outbox, function, arguments.call.return_address);
            self.send_span(outbox, site, (start, end));
        } else if has_begun {
            let (thread, steps) = (self.id, (&self.scratch.steps).into());
            outbox.send(Some(Message::End { thread, nanoseconds: end - start, steps }));
        }
    }

    #[inline(always)]
    fn read<const K: usize>(
        &mut self,
        outbox: &mut Outbox,
        arguments: &Arguments<'_, K>,
        read: impl FnOnce(&mut Reader<'_, '_, K>),
    ) {
        let Some(mut process) = outbox.mpi.take() else { return };
        read(&mut Reader { arguments, process: &mut process, outbox, scratch: &mut self.scratch });
        outbox.mpi = Some(process);
    }

    #[inline(always)]
    fn send_span(&self, outbox: &mut Outbox, site: Option<u32>, (start, end): (u64, u64)) {
        let (thread, nanoseconds, steps) = (self.id, end - start, (&self.scratch.steps).into());
        outbox.send(site.map(|site| Message::Span { thread, site, start, nanoseconds, steps }));
    }

    #[inline(always)]
    fn add_poll(&mut self, function: (usize, &str), from: u64, (start, end): (u64, u64)) {
        match &mut self.polls {
            Some(polls)
                if start - polls.end < LONGEST_POLL_GAP_NS
                    && end - polls.start < LONGEST_POLLS_NS =>
            {
                (polls.end, polls.count) = (end, polls.count + 1);
                polls.nanoseconds += end - start;
            }
            _ => {
                with_outbox(
                    #[inline(always)]
                    |outbox| {
                        self.send_polls(outbox);
                        let site = self.callers.site(outbox, function, from);
                        self.polls =
                            Some(Polls { site, start, end, count: 1, nanoseconds: end - start });
                    },
                );
            }
        }
    }

    #[inline(always)]
    fn send_polls(&mut self, outbox: &mut Outbox) {
        if self.polls.is_some() {
            self.polls.take().inspect(|polls| polls.send(self.id, outbox));
        }
    }
}

impl Polls {
    #[inline(never)]
    fn send(&self, thread: u32, outbox: &mut Outbox) {
        let Self { site, start, end, count, nanoseconds } = *self;
        let steps = [Step::Polls { count, nanoseconds }];
        let (nanoseconds, steps) = (end - start, steps[..].into());
        outbox.send(site.map(|site| Message::Span { thread, site, start, nanoseconds, steps }));
    }
}

#[inline(always)]
fn with_outbox<T>(code: impl FnOnce(&mut Outbox) -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(
        #[inline(always)]
        || Some(code(&mut *outbox::get()?)),
    ))
    .ok()?
}
