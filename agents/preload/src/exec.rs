//! Keeps Vesper's files out of the environment of a program that cannot see them.
//!
//! A loader complains on standard error of a library in `LD_PRELOAD` that is missing. That is so in
//! a container with its own `/tmp`, and after the recording. Whatever makes such a container ends
//! with an `exec`, so these wrappers look then. Apptainer does that without the C library, and is
//! told to mount the directory.
//!
//! They may run after `vfork` or in a signal handler, so they use only the stack and take no lock.

use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use core::{ptr, slice};

use crate::exports::find_in_files;

/// Lists of files, with colons between them.
const FILE_LISTS: [&[u8]; 2] = [b"LD_PRELOAD=", b"KOKKOS_TOOLS_LIBS="];
/// Lists of directories to mount, with commas between them. Apptainer prefers the first.
const MOUNT_LISTS: [&[u8]; 2] = [b"APPTAINER_BINDPATH=", b"SINGULARITY_BINDPATH="];
/// A larger environment is passed on as it is.
const MOST_VARIABLES: usize = 2048;
const TEXT_LEN: usize = 4096;

type List = *const *const c_char;

const NAMES: [&str; 4] = ["execv", "execvp", "execve", "execvpe"];
/// The functions that the program would have called.
static ORIGINALS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
/// The path of this library as a C string, and how much of that is the recorder's directory.
static OWN_PATH: AtomicPtr<u8> = AtomicPtr::new(ptr::null_mut());
static DIRECTORY_LEN: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    static mut environ: List;
}

/// To be called before any `fork`, since it takes the loader's lock.
pub fn prepare() {
    for (name, original) in NAMES.iter().zip(&ORIGINALS) {
        let mut is_past_own = false;
        let found = find_in_files(|file| {
            let address = file.address(name).filter(|_| is_past_own);
            is_past_own |= file.contains(prepare as *const () as usize);
            address
        });
        original.store(found.unwrap_or(0), Relaxed);
    }
    if let Some(directory) = crate::directory() {
        DIRECTORY_LEN.store(directory.len(), Relaxed);
        OWN_PATH.store(directory.as_ptr().cast_mut(), Release);
    }
}

/// The arguments of an `exec`. `searches` says whether it looks in `PATH`.
#[derive(Clone, Copy)]
struct Exec {
    file: *const c_char,
    arguments: List,
    environment: Option<List>,
    searches: bool,
}

macro_rules! wrapper {
    ($name:ident, $searches:literal $(, $environment:ident)?) => {
        /// # Safety
        /// As for the C library's function.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            file: *const c_char,
            arguments: List,
            $($environment: List)?
        ) -> c_int {
            let environment = None $(.or(Some($environment)))?;
            // SAFETY: the caller's promise.
            unsafe { Exec { file, arguments, environment, searches: $searches }.run() }
        }
    };
}

wrapper!(execv, false);
wrapper!(execvp, true);
wrapper!(execve, false, environment);
wrapper!(execvpe, true, environment);

/// Each method needs arguments that are valid for the C library's function.
impl Exec {
    unsafe fn run(self) -> c_int {
        // Another library's constructor may call this before ours has run.
        if ORIGINALS[0].load(Relaxed) == 0 {
            prepare();
        }
        let own = OWN_PATH.load(Acquire);
        // SAFETY: the caller's promise, and `prepare` has stored a C string.
        unsafe {
            if own.is_null() || self.file.is_null() {
                return self.forward();
            }
            let directory = slice::from_raw_parts(own, DIRECTORY_LEN.load(Relaxed));
            let is_visible = libc::access(own.cast(), libc::R_OK) == 0;
            let name = CStr::from_ptr(self.file).to_bytes().rsplit(|&c| c == b'/').next();
            match is_visible && !matches!(name, Some(b"apptainer" | b"singularity")) {
                true => self.forward(),
                false => self.with_changed_environment(directory, is_visible),
            }
        }
    }

    unsafe fn forward(self) -> c_int {
        type Original = extern "C" fn(*const c_char, List, List) -> c_int;
        let which = usize::from(self.searches) + 2 * usize::from(self.environment.is_some());
        // SAFETY: the function reads only the arguments that it has.
        let original =
            unsafe { transmute::<usize, Option<Original>>(ORIGINALS[which].load(Relaxed)) };
        original
            .map_or(-1, |it| it(self.file, self.arguments, self.environment.unwrap_or_default()))
    }

    /// It is apart, so that the usual case needs little stack.
    #[inline(never)]
    unsafe fn with_changed_environment(self, directory: &[u8], is_visible: bool) -> c_int {
        let (mut list, mut bytes) = ([ptr::null(); MOST_VARIABLES], [0; TEXT_LEN]);
        // SAFETY: the caller's promise. An environment is null, or ends with a null pointer.
        unsafe {
            let old = self.environment.unwrap_or(environ);
            let variables = (0..).map_while(|index| {
                let variable = if old.is_null() { ptr::null() } else { *old.add(index) };
                (!variable.is_null()).then(|| CStr::from_ptr(variable).to_bytes())
            });
            // The last entry stays null.
            let mut new =
                Environment { list: list[..MOST_VARIABLES - 1].iter_mut(), text: &mut bytes };
            let changed = match is_visible {
                true => new.with_mount(variables, directory),
                false => new.without_files(variables, directory),
            };
            Self { environment: changed.map(|()| list.as_ptr()).or(self.environment), ..self }
                .forward()
        }
    }
}

/// The room that is left for a new environment. Its methods give `None` if that is too little.
struct Environment<'a> {
    list: slice::IterMut<'a, *const c_char>,
    /// All zeros.
    text: &'a mut [u8],
}

impl Environment<'_> {
    /// A zero must follow the variable.
    fn keep(&mut self, variable: &[u8]) -> Option<()> {
        self.list.next().map(|entry| *entry = variable.as_ptr().cast())
    }

    /// Adds a list, unless it is empty.
    fn add<'v>(
        &mut self,
        name: &[u8],
        items: impl Iterator<Item = &'v [u8]>,
        between: u8,
    ) -> Option<()> {
        let (text, mut len) = (core::mem::take(&mut self.text), 0);
        for item in items.filter(|item| !item.is_empty()) {
            for &byte in if len == 0 { name } else { slice::from_ref(&between) }.iter().chain(item)
            {
                *text.get_mut(len)? = byte;
                len += 1;
            }
        }
        let (variable, rest) = text.split_at_mut_checked(len + 1)?;
        self.text = rest;
        if len == 0 { Some(()) } else { self.keep(variable) }
    }

    fn without_files<'v>(
        &mut self,
        mut variables: impl Iterator<Item = &'v [u8]>,
        directory: &[u8],
    ) -> Option<()> {
        variables.try_for_each(|variable| {
            let list =
                FILE_LISTS.iter().find_map(|name| Some((name, variable.strip_prefix(*name)?)));
            let Some((name, files)) = list else { return self.keep(variable) };
            // The loader takes spaces too.
            let files = files.split(|byte| b": ".contains(byte));
            match files.clone().any(|file| file.starts_with(directory)) {
                true => self.add(name, files.filter(|file| !file.starts_with(directory)), b':'),
                false => self.keep(variable),
            }
        })
    }

    fn with_mount<'v>(
        &mut self,
        variables: impl Iterator<Item = &'v [u8]> + Clone,
        directory: &'v [u8],
    ) -> Option<()> {
        let value = |name: &&[u8]| variables.clone().find_map(|it| it.strip_prefix(*name));
        let given = MOUNT_LISTS.iter().filter_map(value).find(|value| !value.is_empty());
        let others = given.unwrap_or_default().split(|&c| c == b',').filter(|it| *it != directory);
        for name in MOUNT_LISTS {
            self.add(name, others.clone().chain([directory]), b',')?;
        }
        let mut rest = variables.filter(|it| !MOUNT_LISTS.iter().any(|name| it.starts_with(name)));
        rest.try_for_each(|variable| self.keep(variable))
    }
}
