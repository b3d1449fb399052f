//! Redirects the calls of a loaded library's functions, as `LD_PRELOAD` would have at the start.
//!
//! No code is changed. The library's symbol table gets the new addresses, for `dlsym` and for files
//! that are bound later, and so do the GOT entries that are bound already. Each change is one
//! aligned store, so another thread reaches either the old function or the new one.

use std::ffi::{CStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, mem, ptr, slice};

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};

use crate::loaded_files;

const RTLD_DL_SYMENT: c_int = 1;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
/// The dynamic tag for the number of relocations without a symbol at the start of `DT_RELA`.
const DT_RELACOUNT: usize = 0x6fff_fff9;

/// An ELF `Rela` entry: `r_offset`, `r_info` and `r_addend`.
type Relocation = [usize; 3];

/// The address of a function, and that of its replacement.
pub struct Redirection {
    /// The function that is called now.
    pub from: usize,
    /// The one that is to be called in its place.
    pub to: usize,
}

/// Redirects all later calls of each `from` to its `to`, except calls through a saved pointer.
///
/// # Safety
/// Each `from` is an exported function, each `to` can stand in for it, and both stay loaded.
pub unsafe fn redirect(redirections: &[Redirection]) -> io::Result<()> {
    for &Redirection { from, to } in redirections {
        let symbol = symbol_at(from).ok_or_else(|| io::Error::other("it has no symbol table"))?;
        // SAFETY: the loader adds the file's base to this value, with wrapping.
        unsafe {
            let value = &raw const (*symbol).st_value;
            let new = (*value as usize).wrapping_add(to.wrapping_sub(from));
            for_each_file(|file| file.store(value.addr(), new))?;
        }
    }
    // This waits for a `dlopen` that is under way, whose file must not be made read-only in the
    // midst of its relocation. Later files have no entry to change.
    symbol_at(redirect as *const () as usize);
    for_each_file(|file| {
        file.bound_entries().try_for_each(|(entry, function)| {
            let found = redirections.iter().find(|redirection| redirection.from == function);
            // SAFETY: the caller's promise.
            found.map_or(Ok(()), |redirection| unsafe { file.store(entry, redirection.to) })
        })
    })
}

/// Like [`redirect`], for functions with several names. Each comes with its entry in a symbol table.
///
/// # Safety
/// As for [`redirect`]. No other thread is loading a file.
pub unsafe fn redirect_symbols(
    mut symbols: Vec<(*const Elf64_Sym, Redirection)>,
) -> io::Result<()> {
    symbols.sort_by_key(|(_, redirection)| redirection.from);
    let (Some((_, first)), Some((_, last))) = (symbols.first(), symbols.last()) else {
        return Ok(());
    };
    for_each_file(|file| {
        // SAFETY: the caller's promise. The loader adds the file's base to a symbol's value.
        unsafe {
            for (symbol, Redirection { to, .. }) in &symbols {
                file.store((&raw const (**symbol).st_value).addr(), to.wrapping_sub(file.base))?;
            }
            let bound = file.bound_entries().filter(|it| (first.from..=last.from).contains(&it.1));
            for (entry, function) in bound {
                if let Ok(index) = symbols.binary_search_by_key(&function, |it| it.1.from) {
                    file.store(entry, symbols[index].1.to)?;
                }
            }
        }
        Ok(())
    })
}

/// Has one file, which holds the address `within`, call `to` in place of the function `name` of
/// another file. All other files keep that function.
///
/// # Safety
/// `to` can stand in for that function, and stays loaded. The file's code is not running.
pub unsafe fn replace_import(within: usize, name: &CStr, to: usize) -> io::Result<()> {
    for_each_file(|file| {
        if !file.segments(libc::PT_LOAD).any(|(part, _)| part.contains(&within)) {
            return Ok(());
        }
        let mut entries = file.relocations().filter(|[_, info, _]| file.is_named(info >> 32, name));
        // SAFETY: the caller's promise.
        entries.try_for_each(|[offset, ..]| unsafe { file.store(file.base + offset, to) })
    })
}

fn symbol_at(address: usize) -> Option<*const Elf64_Sym> {
    let mut symbol = ptr::null_mut();
    // SAFETY: the pointers are to locals, and all zeros is a valid `Dl_info`.
    unsafe { libc::dladdr1(address as _, &mut mem::zeroed(), &mut symbol, RTLD_DL_SYMENT) };
    (!symbol.is_null()).then_some(symbol.cast_const().cast())
}

fn for_each_file(mut visit: impl FnMut(&File<'_>) -> io::Result<()>) -> io::Result<()> {
    let mut outcome = Ok(());
    loaded_files::each(&mut |file: &dl_phdr_info| {
        // SAFETY: the loader holds the file in place during this call.
        let headers = unsafe { slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
        outcome = visit(&File { base: file.dlpi_addr as usize, headers });
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    outcome
}

/// An ELF file that is loaded.
struct File<'a> {
    base: usize,
    headers: &'a [Elf64_Phdr],
}

impl File<'_> {
    /// The addresses and flags of each segment of one kind.
    fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base.wrapping_add(header.p_vaddr as usize);
            (start..start + header.p_memsz as usize, header.p_flags)
        })
    }

    /// These bytes as a slice of `T`. It is empty unless they are aligned and within the file.
    fn read<T>(&self, start: usize, len: usize) -> &[T] {
        let holds = |(part, flags): (Range<usize>, u32)| {
            flags & libc::PF_R != 0 && part.contains(&start) && len <= part.end - start
        };
        match start.is_multiple_of(align_of::<T>()) && self.segments(libc::PT_LOAD).any(holds) {
            // SAFETY: the bytes are mapped, and `T` is made of integers.
            true => unsafe { slice::from_raw_parts(start as *const T, len / size_of::<T>()) },
            false => &[],
        }
    }

    /// The value of a dynamic tag, or 0.
    fn tag(&self, tag: usize) -> usize {
        let dynamic = self.segments(libc::PT_DYNAMIC).next().unwrap_or_default().0;
        let entries = self.read::<[usize; 2]>(dynamic.start, dynamic.len()).iter();
        let mut entries = entries.take_while(|entry| entry[0] != 0);
        entries.find(|entry| entry[0] == tag).map_or(0, |entry| entry[1])
    }

    /// The loader adds the base to the addresses in the tags, unless their table is read-only.
    fn table(&self, tag: usize) -> usize {
        let start = self.tag(tag);
        if start < self.base { start + self.base } else { start }
    }

    /// The relocations that have a symbol.
    fn relocations(&self) -> impl Iterator<Item = &Relocation> {
        let all = |start, len| self.read::<Relocation>(self.table(start), self.tag(len)).iter();
        all(DT_RELA, DT_RELASZ).skip(self.tag(DT_RELACOUNT)).chain(all(DT_JMPREL, DT_PLTRELSZ))
    }

    /// Whether the symbol with this index has this name.
    fn is_named(&self, index: usize, name: &CStr) -> bool {
        let (len, name) = (size_of::<Elf64_Sym>(), name.to_bytes_with_nul());
        self.read::<Elf64_Sym>(self.table(DT_SYMTAB) + index * len, len).iter().any(|symbol| {
            self.read::<u8>(self.table(DT_STRTAB) + symbol.st_name as usize, name.len()) == name
        })
    }

    /// The address and current value of each word that a symbol relocation fills in.
    fn bound_entries(&self) -> impl Iterator<Item = (usize, usize)> {
        self.relocations().filter_map(|[offset, ..]| {
            let entry = self.base.wrapping_add(*offset);
            let word = self.read::<AtomicUsize>(entry, size_of::<usize>()).first()?;
            Some((entry, word.load(Ordering::Relaxed)))
        })
    }

    /// Writes a word of this file. It does nothing if the address belongs to another file.
    ///
    /// # Safety
    /// The word is aligned, and may take this value. The loader is done with the file.
    unsafe fn store(&self, word: usize, value: usize) -> io::Result<()> {
        let Some((_, flags)) = self.segments(libc::PT_LOAD).find(|it| it.0.contains(&word)) else {
            return Ok(());
        };
        // SAFETY: the caller's promise. The page keeps its other rights, and ends as it began.
        unsafe {
            let page_len = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = word / page_len * page_len;
            let is_relro = self
                .segments(libc::PT_GNU_RELRO)
                .any(|(part, _)| part.start < page + page_len && page + page_len <= part.end);
            let is_read_only = is_relro || flags & libc::PF_W == 0;
            let rights =
                libc::PROT_READ | if flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
            let protect = |rights| match is_read_only {
                true if libc::mprotect(page as *mut c_void, page_len, rights) != 0 => {
                    Err(io::Error::last_os_error())
                }
                _ => Ok(()),
            };
            protect(rights | libc::PROT_WRITE)?;
            AtomicUsize::from_ptr(word as *mut usize).store(value, Ordering::Release);
            protect(rights)
        }
    }
}
