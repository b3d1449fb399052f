//! The three binary interfaces of MPI, and the questions that the agent asks of a library.
//!
//! All of these are local: none sends a message or waits.

use std::ops::Range;

use agent_runtime::exports::{File, first_address};
use parallel_protocol::Status;

/// The size of the largest status.
pub const STATUS_WORDS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Interface {
    /// That of MPI 5.
    Standard,
    OpenMpi,
    /// Also Intel's, Cray's and MVAPICH's.
    Mpich,
}

type Function = extern "C-unwind" fn(usize, usize, usize, usize, usize) -> i32;

pub struct Library {
    interface: Interface,
    /// Where its code is. A process may have loaded another MPI too.
    pub addresses: Range<u64>,
    pub world: usize,
    null_communicator: usize,
    null_type: usize,
    pub null_request: usize,
    pub any_source: i32,
    pub in_place: usize,
    pub ignored_status: usize,
    pub status_len: usize,
    type_size: Function,
    comm_rank: Function,
    comm_size: Function,
    comm_test_inter: Function,
    comm_group: Function,
    comm_remote_group: Function,
    group_size: Function,
    group_translate_ranks: Function,
    group_free: Function,
    get_elements: Function,
    test_cancelled: Function,
}

/// The address of a value that a function is to fill in.
fn out<T>(value: &mut T) -> usize {
    std::ptr::from_mut(value) as usize
}

impl Library {
    /// Looks up the functions. `identify` must follow, outside the loader's lock.
    pub fn probe(file: &File<'_>) -> impl Fn(&str) -> Option<Function> + use<> {
        let names = "Abi_get_version Get_library_version Type_size_x Comm_rank Comm_size \
                     Comm_test_inter Comm_group Comm_remote_group Group_size \
                     Group_translate_ranks Group_free Get_elements_x Test_cancelled";
        let found = names.split(' ').map(|name| (name, file.address(&format!("PMPI_{name}"))));
        let found: Vec<_> = found.collect();
        move |name| {
            let address = found.iter().find(|entry| entry.0 == name)?.1?;
            // SAFETY: each of them takes at most five integers and pointers, and returns an `int`.
            Some(unsafe { std::mem::transmute::<usize, Function>(address) })
        }
    }

    /// `None` for a library of an unknown kind.
    pub fn identify(
        function: impl Fn(&str) -> Option<Function>,
        is_open_mpi: bool,
        addresses: Range<u64>,
    ) -> Option<Self> {
        let (mut major, mut minor, mut text) = (0i32, 0i32, vec![0u8; 1 << 16]);
        function("Abi_get_version").map(|get| get(out(&mut major), out(&mut minor), 0, 0, 0));
        function("Get_library_version")?(text.as_mut_ptr() as usize, out(&mut minor), 0, 0, 0);
        let text = String::from_utf8_lossy(&text[..1024]);
        let is_mpich = ["MPICH", "Intel(R) MPI", "MVAPICH"].iter().any(|name| text.contains(name));
        let (interface, [world, null_communicator, null_type, null_request], status_len) =
            if major >= 1 {
                (Interface::Standard, [0x101, 0x100, 0x200, 0x180], 32)
            } else if is_open_mpi {
                // The executable may have its own copies of these, and those are the ones in use.
                let [a, b, c, d] =
                    ["mpi_comm_world", "mpi_comm_null", "mpi_datatype_null", "request_null"]
                        .map(|name| first_address(&format!("ompi_{name}")));
                (Interface::OpenMpi, [a?, b?, c?, d?], 24)
            } else {
                let handles = [0x4400_0000, 0x0400_0000, 0x0c00_0000, 0x2c00_0000];
                is_mpich.then_some((Interface::Mpich, handles, 20))?
            };
        let (any_source, in_place, ignored_status) =
            if interface == Interface::Mpich { (-2, usize::MAX, 1) } else { (-1, 1, 0) };
        Some(Self {
            interface,
            addresses,
            world,
            null_communicator,
            null_type,
            null_request,
            any_source,
            in_place,
            ignored_status,
            status_len,
            type_size: function("Type_size_x")?,
            comm_rank: function("Comm_rank")?,
            comm_size: function("Comm_size")?,
            comm_test_inter: function("Comm_test_inter")?,
            comm_group: function("Comm_group")?,
            comm_remote_group: function("Comm_remote_group")?,
            group_size: function("Group_size")?,
            group_translate_ranks: function("Group_translate_ranks")?,
            group_free: function("Group_free")?,
            get_elements: function("Get_elements_x")?,
            test_cancelled: function("Test_cancelled")?,
        })
    }

    /// The handle in an argument.
    #[inline]
    pub fn handle(&self, word: usize) -> usize {
        if self.interface == Interface::Mpich { word as u32 as usize } else { word }
    }

    /// # Safety
    /// `array` is null, or has a handle at this index.
    #[inline]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            match self.interface {
                _ if array == 0 => 0,
                Interface::Mpich => *(array as *const u32).add(index) as usize,
                _ => *(array as *const usize).add(index),
            }
        }
    }

    /// Asking about a null handle would raise an error that the program has not made.
    pub fn is_communicator(&self, handle: usize) -> bool {
        handle != 0 && handle != self.null_communicator
    }

    #[inline(always)]
    pub fn bytes(&self, count: i64, datatype: usize) -> u64 {
        let (datatype, mut size) = (self.handle(datatype), 0i64);
        if count > 0 && datatype != 0 && datatype != self.null_type {
            (self.type_size)(datatype, out(&mut size), 0, 0, 0);
        }
        count.saturating_mul(size).max(0) as u64
    }

    fn ask(function: Function, handle: usize) -> Option<u32> {
        let mut answer = -1i32;
        (function(handle, out(&mut answer), 0, 0, 0) == 0).then(|| answer.try_into().ok())?
    }

    pub fn rank(&self, communicator: usize) -> Option<u32> {
        Self::ask(self.comm_rank, communicator)
    }

    /// `None` for an inter-communicator.
    pub fn size(&self, communicator: usize) -> Option<u32> {
        let is_inter = Self::ask(self.comm_test_inter, communicator)? != 0;
        Self::ask(self.comm_size, communicator).filter(|_| !is_inter)
    }

    /// The ranks in the world of a communicator's local or remote group, if it has them all.
    pub fn members(&self, communicator: usize, is_remote: bool) -> Option<Vec<u32>> {
        let with_group = |get: Function, of, code: &dyn Fn(usize) -> Option<Vec<u32>>| {
            let mut group = 0usize;
            (get(of, out(&mut group), 0, 0, 0) == 0).then_some(())?;
            let result = code(group);
            (self.group_free)(out(&mut group), 0, 0, 0, 0);
            result
        };
        let get = if is_remote { self.comm_remote_group } else { self.comm_group };
        with_group(get, communicator, &|group| {
            with_group(self.comm_group, self.world, &|world| {
                let ranks = Vec::from_iter(0..Self::ask(self.group_size, group)?);
                let mut found = vec![-1i32; ranks.len()];
                let (from, to) = (ranks.as_ptr() as usize, found.as_mut_ptr() as usize);
                (self.group_translate_ranks)(group, ranks.len(), from, world, to);
                found.into_iter().map(|rank| rank.try_into().ok()).collect()
            })
        })
    }

    /// Whether a status is read by a call, which must not get the undefined one of a send.
    pub fn is_asked_for_statuses(&self) -> bool {
        self.interface == Interface::Standard
    }

    /// # Safety
    /// `status` points to a status.
    #[inline(always)]
    pub unsafe fn status(&self, status: usize) -> Status {
        const STANDARD_BYTE: usize = 0x247;
        // SAFETY: the caller's promise. No index is past the end of the interface's status.
        let int = |index: usize| unsafe { (status as *const i32).add(index).read_unaligned() };
        let joined = |low: i32, high: u32| u64::from(high) << 32 | u64::from(low as u32);
        let (source, tag, bytes, is_cancelled) = match self.interface {
            Interface::OpenMpi => (int(0), int(1), joined(int(4), int(5) as u32), int(3) != 0),
            Interface::Mpich => {
                (int(2), int(3), joined(int(0), int(1) as u32 >> 1), int(1) & 1 != 0)
            }
            Interface::Standard => {
                let mut bytes = 0i64;
                (self.get_elements)(status, STANDARD_BYTE, out(&mut bytes), 0, 0);
                let is_cancelled = Self::ask(self.test_cancelled, status).is_some_and(|it| it != 0);
                (int(0), int(1), bytes.max(0) as u64, is_cancelled)
            }
        };
        Status { source, tag, bytes, is_cancelled }
    }
}
