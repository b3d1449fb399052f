//! The parts of unwinding that depend on the CPU architecture.

#[cfg(target_arch = "x86_64")]
mod arch {
    use framehop::x86_64::UnwindRegsX86_64 as Registers;

    /// The instruction address and the registers at the call site.
    #[inline(always)]
    pub fn here() -> (u64, Registers) {
        let (pc, sp, fp);
        // SAFETY: it only reads registers.
        unsafe {
            std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") fp, options(nomem, nostack));
        }
        (pc, Registers::new(pc, sp, fp))
    }

    pub fn frame_pointer(registers: &Registers) -> u64 {
        registers.bp()
    }

    pub fn returned_to(pc: u64, sp: u64, fp: u64) -> (u64, Registers) {
        (pc, Registers::new(pc, sp, fp))
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64 as Registers};

    /// The bits of a return address that hold no signature. They depend on the kernel's page size.
    fn address_bits() -> u64 {
        let mut bits = u64::MAX >> 9;
        // SAFETY: this is `xpaclri`, which changes only x30. Older processors ignore it.
        unsafe { std::arch::asm!("hint #7", inout("lr") bits, options(pure, nomem, nostack)) };
        bits
    }

    #[inline(always)]
    pub fn here() -> (u64, Registers) {
        let (pc, lr, sp, fp);
        // SAFETY: it only reads registers.
        unsafe {
            std::arch::asm!("adr x0, .", "mov x1, x30", "mov x2, sp", "mov x3, x29",
                out("x0") pc, out("x1") lr, out("x2") sp, out("x3") fp, options(nomem, nostack));
        }
        (pc, returned_to(lr, sp, fp).1)
    }

    pub fn frame_pointer(registers: &Registers) -> u64 {
        registers.fp()
    }

    pub fn returned_to(pc: u64, sp: u64, fp: u64) -> (u64, Registers) {
        let registers = Registers::new_with_ptr_auth_mask(PtrAuthMask(address_bits()), pc, sp, fp);
        (pc & address_bits(), registers)
    }
}

pub use arch::*;
