//! The registers of each architecture, by their DWARF numbers.

#[cfg(not(target_arch = "aarch64"))]
mod arch {
    /// These are the numbers of x86-64.
    pub const IS_SUPPORTED: bool = cfg!(target_arch = "x86_64");
    pub const PERF_MASK: u64 = 0x00ff_01ff;
    /// The number of each register that perf copies, in perf's order.
    pub const FROM_PERF: [u16; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15];
    pub const FP: u16 = 6;
    pub const SP: u16 = 7;
    pub const PC: u16 = 16;
    /// Where a call leaves its return address, if not on the stack.
    pub const LINK: Option<u16> = None;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;

    pub fn address_bits() -> u64 {
        u64::MAX
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    pub const IS_SUPPORTED: bool = true;
    pub const PERF_MASK: u64 = (1 << 33) - 1;
    pub const FROM_PERF: [u16; 33] = [
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31, 32,
    ];
    pub const FP: u16 = 29;
    pub const SP: u16 = 31;
    pub const PC: u16 = 32;
    pub const LINK: Option<u16> = Some(30);
    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;

    /// The bits of a return address that hold no signature. They depend on the kernel's page size.
    #[allow(unsafe_code)]
    pub fn address_bits() -> u64 {
        let mut bits = u64::MAX >> 9;
        // SAFETY: this is `xpaclri`, which changes only x30. Older processors ignore it.
        unsafe { std::arch::asm!("hint #7", inout("lr") bits, options(pure, nomem, nostack)) };
        bits
    }
}

pub use arch::*;

pub const COUNT: usize = FROM_PERF.len();

#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; COUNT],
    /// One bit for each register whose value in this frame is known.
    known: u64,
}

impl Registers {
    pub fn from_perf(words: &[[u8; 8]]) -> Option<Self> {
        let mut values = [0; COUNT];
        for (&number, &word) in FROM_PERF.iter().zip(words.get(..COUNT)?) {
            values[usize::from(number)] = u64::from_ne_bytes(word);
        }
        Some(Self { values, known: u64::MAX })
    }

    pub fn from_sp_and_pc((stack_pointer, address): (u64, u64)) -> Self {
        let mut registers = Self { values: [0; COUNT], known: 0 };
        registers.set(SP, Some(stack_pointer));
        registers.set(PC, Some(address));
        registers
    }

    #[inline]
    pub fn get(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    /// `number` is below [`COUNT`].
    #[inline]
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        self.values[usize::from(number)] = value.unwrap_or(0);
        self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
    }

    /// Whether these can be the registers of the caller of `callee`.
    #[inline]
    pub fn is_outside_of(&self, callee: &Self) -> bool {
        self.sp() > callee.sp() || self.sp() == callee.sp() && self.pc() != callee.pc()
    }

    #[inline]
    pub fn sp(&self) -> u64 {
        self.values[usize::from(SP)]
    }

    #[inline]
    pub fn pc(&self) -> u64 {
        self.values[usize::from(PC)]
    }
}
