//! Checks in x86-64 machine code whether a return address can belong to a call of some function.

use std::ops::RangeInclusive;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use super::memory::LiveMemory;

/// The search for a tail call decodes no more than this.
const MAX_INSTRUCTIONS: usize = 1000;
const MAX_CALL_LEN: u64 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Call {
    Impossible,
    /// It goes through a function pointer.
    Possible,
    /// It leads to the function directly, through the PLT, or through tail calls. Those may jump
    /// through a global variable, as a library does that loads another with `dlopen`.
    Proven,
}

/// `callee` is a part of the function's code.
pub fn check(return_address: u64, callee: &RangeInclusive<u64>, memory: &dyn LiveMemory) -> Call {
    if !cfg!(target_arch = "x86_64") {
        return Call::Possible;
    }
    // Code cannot be decoded backwards, so every length is tried.
    let candidates = (2..=MAX_CALL_LEN).map(|len| decode(return_address.wrapping_sub(len), memory));
    let calls = candidates.filter(|call| {
        matches!(call.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
            && call.next_ip() == return_address
    });
    let verdict = |call| {
        target(&call, memory).map_or(Call::Possible, |start| leads_to(start, callee, memory))
    };
    calls.map(verdict).max().unwrap_or(Call::Impossible)
}

/// Follows all jumps from `start`, but no calls.
fn leads_to(start: u64, callee: &RangeInclusive<u64>, memory: &dyn LiveMemory) -> Call {
    let (mut pending, mut visited) = (vec![(start, None)], FxHashSet::default());
    let mut verdict = Call::Impossible;
    while let Some((address, loaded)) = pending.pop() {
        if callee.contains(&address) {
            return Call::Proven;
        } else if visited.len() >= MAX_INSTRUCTIONS {
            return Call::Possible;
        } else if !visited.insert(address) {
            continue;
        }
        let instruction = decode(address, memory);
        let (next, loaded) = (instruction.next_ip(), Loaded::after(&instruction, loaded));
        let target = || match loaded {
            Some(Loaded { register, variable }) if register == instruction.op0_register() => {
                memory.word(variable)
            }
            _ => target(&instruction, memory),
        };
        let mut go_to = |address| pending.push((address, loaded));
        match instruction.flow_control() {
            FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => {}
            FlowControl::ConditionalBranch => target().into_iter().chain([next]).for_each(go_to),
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => match target() {
                Some(target) => go_to(target),
                None => verdict = Call::Possible,
            },
            // After a call that never returns, the next function begins.
            _ if next == *callee.start() && callee.start() != callee.end() => {}
            _ => go_to(next),
        }
    }
    verdict
}

/// The register that was last loaded from a global variable.
#[derive(Clone, Copy)]
struct Loaded {
    register: Register,
    variable: u64,
}

impl Loaded {
    fn after(instruction: &Instruction, before: Option<Self>) -> Option<Self> {
        let register = instruction.op0_register();
        match instruction.mnemonic() {
            Mnemonic::Mov if register.is_gpr64() && instruction.is_ip_rel_memory_operand() => {
                Some(Self { register, variable: instruction.ip_rel_memory_address() })
            }
            Mnemonic::Call => None,
            Mnemonic::Test | Mnemonic::Cmp | Mnemonic::Jmp => before,
            _ => before.filter(|loaded| loaded.register != register.full_register()),
        }
    }
}

fn decode(address: u64, memory: &dyn LiveMemory) -> Instruction {
    let mut bytes = [0; 15];
    let len = memory.read(address, &mut bytes);
    Decoder::with_ip(64, &bytes[..len], address, DecoderOptions::NONE).decode()
}

/// Where a call or a jump leads, if that is in the instruction or at a fixed address, as in the GOT.
fn target(branch: &Instruction, memory: &dyn LiveMemory) -> Option<u64> {
    match branch.op0_kind() {
        OpKind::NearBranch64 => Some(branch.near_branch_target()),
        _ if branch.is_ip_rel_memory_operand() => memory.word(branch.ip_rel_memory_address()),
        _ => None,
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use crate::testing::mutations;

    const CODE: &[u8] = &[
        0x90, 0xc3, // 0: the callee
        0xc3, // 2: another function
        0x74, 0xfb, 0xc3, // 3: jz 0; ret
        0xff, 0x25, 0, 0, 0, 0, // 6: jmp [12]
        0, 0, 0, 0, 0, 0, 0, 0, // 12: the callee's address
        0xe8, 0xe7, 0xff, 0xff, 0xff, // 20: call 0
        0xe8, 0xe4, 0xff, 0xff, 0xff, // 25: call 2
        0xe8, 0xe0, 0xff, 0xff, 0xff, // 30: call 3
        0xe8, 0xde, 0xff, 0xff, 0xff, // 35: call 6
        0xff, 0xd0, // 40: call rax
        0x90, // 42: nop
    ];

    #[test]
    fn only_a_call_that_can_reach_the_callee_passes() {
        use Call::*;
        let check = |code: &[u8], address| check(address, &(0..=1), &code.to_vec());
        let verdicts = [25, 30, 35, 40, 42, 43, 99].map(|address| check(CODE, address));
        assert_eq!(
            verdicts,
            [Proven, Impossible, Proven, Proven, Possible, Impossible, Impossible]
        );
        let proven = mutations(CODE).filter(|code| check(code, 30) == Proven).count();
        assert!(proven * 10 < mutations(CODE).count());
    }

    #[test]
    fn a_tail_call_through_a_global_variable_is_followed_while_the_register_holds_it() {
        let verdict = |variable: u8, between: [u8; 3]| {
            let code = [
                &[0x90, 0xc3, 0xc3][..], // 0: the callee; 2: another function
                &u64::from(variable).to_le_bytes(),
                &[0x48, 0x8b, 0x05, 0xf1, 0xff, 0xff, 0xff], // 11: mov rax, [3]
                &between,
                &[0xff, 0xe0],                   // 21: jmp rax
                &[0xe8, 0xef, 0xff, 0xff, 0xff], // 23: call 11
            ];
            check(28, &(0..=1), &code.concat())
        };
        let (test_rax, move_to_rax) = ([0x48, 0x85, 0xc0], [0x48, 0x89, 0xf8]);
        assert_eq!(
            [verdict(0, test_rax), verdict(2, test_rax), verdict(0, move_to_rax)],
            [Call::Proven, Call::Impossible, Call::Possible]
        );
    }
}
