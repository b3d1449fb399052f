//! An array that keeps a fixed number of its rows in memory, and the others in a temporary file.
//!
//! Conversion has a row for each stack, calling context, thread and process. A recording can have
//! any number of those, but few are in use at one time. Small tables never get a file.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

const PAGE_ROWS: usize = 32;

/// What all tables share: the directory for their files, their memory limit, and the first I/O
/// error that any of them had.
///
/// After an error, rows may read as blank. So nothing is published before [`Self::check`].
#[derive(Clone)]
pub struct Paging {
    directory: PathBuf,
    first_error: Arc<Mutex<Option<io::Error>>>,
    limit_divisor: usize,
}

impl Paging {
    /// Every limit on the rows in memory is divided by `limit_divisor`.
    pub fn new(directory: &Path, limit_divisor: usize) -> Self {
        Self { directory: directory.into(), first_error: Arc::default(), limit_divisor }
    }

    /// How many rows may stay in memory, where the full limit is `rows`.
    pub fn limit(&self, rows: usize) -> usize {
        rows / self.limit_divisor
    }

    pub fn check(&self) -> io::Result<()> {
        self.first_error().take().map_or(Ok(()), Err)
    }

    fn first_error(&self) -> MutexGuard<'_, Option<io::Error>> {
        self.first_error.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Every row is blank until it is changed.
pub struct PagedTable<T> {
    pages: RefCell<Pages<T>>,
    /// How many rows were pushed.
    len: u32,
}

#[derive(Clone)]
struct Page<T> {
    number: usize,
    is_changed: bool,
    rows: [T; PAGE_ROWS],
}

struct Pages<T> {
    /// A page has one slot, by the low bits of its number.
    slots: Vec<Option<Box<Page<T>>>>,
    blank: T,
    /// The bytes reserved for each page in the file: a presence byte, and then the rows.
    page_len: usize,
    file: Option<File>,
    /// The length of the file, in pages.
    file_pages: usize,
    paging: Paging,
}

impl<T: Clone + Serialize + DeserializeOwned> PagedTable<T> {
    /// No row may take more than `row_len` bytes in postcard's encoding.
    pub fn new(paging: &Paging, blank: T, row_len: usize, rows_in_memory: usize) -> Self {
        let slots =
            vec![None; paging.limit(rows_in_memory).div_ceil(PAGE_ROWS).next_power_of_two()];
        let (page_len, paging) = (1 + PAGE_ROWS * row_len, paging.clone());
        let pages = Pages { slots, blank, page_len, file: None, file_pages: 0, paging };
        Self { pages: RefCell::new(pages), len: 0 }
    }

    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn push(&mut self, row: T) -> u32 {
        *self.get_mut(self.len) = row;
        self.len += 1;
        self.len - 1
    }

    #[inline]
    pub fn get(&self, index: u32) -> T {
        let index = index as usize;
        self.pages.borrow_mut().page(index / PAGE_ROWS).rows[index % PAGE_ROWS].clone()
    }

    #[inline]
    pub fn get_mut(&mut self, index: u32) -> &mut T {
        let page = self.pages.get_mut().page(index as usize / PAGE_ROWS);
        page.is_changed = true;
        &mut page.rows[index as usize % PAGE_ROWS]
    }

    /// The rows that were pushed.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        (0..self.len).map(|index| self.get(index))
    }

    /// Moves all rows to the file.
    pub fn unload(&mut self) {
        let pages = self.pages.get_mut();
        (0..pages.slots.len()).for_each(|slot| pages.evict(slot));
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Pages<T> {
    #[inline]
    fn page(&mut self, number: usize) -> &mut Page<T> {
        let slot = number & (self.slots.len() - 1);
        if self.slots[slot].as_ref().is_none_or(|page| page.number != number) {
            self.load(slot, number);
        }
        self.slots[slot].as_mut().expect("it was just loaded")
    }

    #[cold]
    fn load(&mut self, slot: usize, number: usize) {
        self.evict(slot);
        let rows = self.read(number).unwrap_or_else(|error| self.fail(error));
        let rows = rows.unwrap_or_else(|| std::array::from_fn(|_| self.blank.clone()));
        self.slots[slot] = Some(Box::new(Page { number, is_changed: false, rows }));
    }

    fn evict(&mut self, slot: usize) {
        if let Some(page) = self.slots[slot].take().filter(|page| page.is_changed) {
            self.write(&page).unwrap_or_else(|error| self.fail(error));
        }
    }

    fn fail<R: Default>(&self, error: io::Error) -> R {
        self.paging.first_error().get_or_insert(error);
        R::default()
    }

    /// A hole in the file reads as zeros, and so as `None`.
    fn read(&self, number: usize) -> io::Result<Option<[T; PAGE_ROWS]>> {
        let Some(file) = self.file.as_ref().filter(|_| number < self.file_pages) else {
            return Ok(None);
        };
        let mut bytes = vec![0; self.page_len];
        file.read_exact_at(&mut bytes, number as u64 * self.page_len as u64)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    fn write(&mut self, page: &Page<T>) -> io::Result<()> {
        let mut bytes = vec![0; self.page_len];
        postcard::to_slice(&Some(&page.rows), &mut bytes).map_err(io::Error::other)?;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.paging.directory)?),
        };
        file.write_all_at(&bytes, page.number as u64 * self.page_len as u64)?;
        self.file_pages = self.file_pages.max(page.number + 1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_what_a_vector_does_in_two_pages_of_memory() {
        let (paging, mut rng) =
            (Paging::new(&std::env::temp_dir(), 1), fastrand::Rng::with_seed(5));
        let (mut table, mut plain) = (PagedTable::new(&paging, 7u64, 10, 64), vec![7; 3000]);
        for step in 0..20_000 {
            let (changed, read) = (rng.u32(..3000), rng.u32(..3000));
            plain[changed as usize] = rng.u64(..) >> rng.u32(..64);
            *table.get_mut(changed) = plain[changed as usize];
            if step % 1000 == 0 {
                table.unload();
            }
            assert_eq!(table.get(read), plain[read as usize]);
        }
        paging.check().unwrap();
    }

    #[test]
    fn a_row_that_could_not_be_kept_is_an_error() {
        let paging = Paging::new("/no/such/directory".as_ref(), 1);
        let mut table = PagedTable::new(&paging, 0u8, 1, 32);
        (0..32).for_each(|row| _ = table.push(row));
        paging.check().unwrap();
        table.push(32);
        assert_eq!(paging.check().unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
