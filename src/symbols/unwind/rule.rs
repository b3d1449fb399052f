//! How to get from the registers of one frame to those of its caller.

use gimli::{EndianSlice, EvaluationResult, Location, NativeEndian, Piece, Value};

use super::memory::Memory;
use super::registers::{FP, LINK, PC, Registers, SP, address_bits};
use super::truncation::Truncation;

/// What is known about unwinding one address.
pub enum Step {
    By(Rule),
    /// The function has no caller.
    Outermost,
    NoTable,
}

pub enum Operand {
    Register(u16, i64),
    /// An offset from the canonical frame address (CFA), which is the caller's stack pointer.
    Frame(i64),
    Expression(Box<[u8]>),
}

/// Where the caller's value of a register is.
pub enum Saved {
    At(Operand),
    Is(Operand),
    Nowhere,
}

pub struct Rule {
    pub cfa: Operand,
    pub saved: Box<[(u16, Saved)]>,
    pub return_register: u16,
    /// Whether the caller was interrupted by a signal, and so is not at a return address.
    pub is_signal: bool,
    /// How far the address is from the start of its function, if a table says so.
    pub distance: Option<u64>,
}

impl Rule {
    /// For code that has pushed nothing since it was called.
    pub fn stub() -> Self {
        match LINK {
            Some(_) => Self::plain(Operand::Register(SP, 0), []),
            None => Self::plain(Operand::Register(SP, 8), [(PC, -8)]),
        }
    }

    pub fn frame_pointer() -> Self {
        Self::plain(Operand::Register(FP, 16), [(FP, -16), (LINK.unwrap_or(PC), -8)])
    }

    /// For code that has moved the stack by two words, the upper being the return address.
    pub fn two_words() -> Self {
        Self::plain(Operand::Register(SP, 16), [(LINK.unwrap_or(PC), -8)])
    }

    /// `saved` has the offset from the CFA at which each register is stored.
    pub fn plain<const N: usize>(cfa: Operand, saved: [(u16, i64); N]) -> Self {
        let saved =
            saved.map(|(number, offset)| (number, Saved::At(Operand::Frame(offset)))).into();
        Self { cfa, saved, return_register: LINK.unwrap_or(PC), is_signal: false, distance: None }
    }

    /// The caller's stack pointer.
    pub fn cfa(&self, callee: &Registers, memory: &Memory<'_>) -> Option<u64> {
        self.cfa.evaluate(None, callee, memory).ok()
    }

    #[inline]
    pub fn caller(&self, callee: &Registers, memory: &Memory<'_>) -> Result<Registers, Truncation> {
        let frame = self.cfa.evaluate(None, callee, memory)?;
        let mut caller = *callee;
        caller.set(SP, Some(frame));
        for (register, saved) in &self.saved {
            let value = match saved {
                Saved::At(number) => match number.evaluate(Some(frame), callee, memory) {
                    // An epilogue has popped it already, and tables often leave that unsaid.
                    Ok(at) if memory.is_popped(at) && *register != self.return_register => continue,
                    address => address.and_then(|address| memory.word(address)),
                },
                Saved::Is(number) => number.evaluate(Some(frame), callee, memory),
                Saved::Nowhere => Err(Truncation::BadUnwindInfo),
            };
            if *register == self.return_register {
                value?;
            }
            caller.set(*register, value.ok());
        }
        let address = caller.get(self.return_register).ok_or(Truncation::BadUnwindInfo)?;
        caller.set(PC, Some(address & address_bits()));
        Ok(caller)
    }
}

impl Operand {
    #[inline]
    fn evaluate(
        &self,
        frame: Option<u64>,
        registers: &Registers,
        memory: &Memory<'_>,
    ) -> Result<u64, Truncation> {
        let (base, offset) = match self {
            Self::Register(number, offset) => (registers.get(*number), *offset),
            Self::Frame(offset) => (frame, *offset),
            Self::Expression(code) => return run(code, frame, registers, memory),
        };
        base.map(|base| base.wrapping_add_signed(offset)).ok_or(Truncation::BadUnwindInfo)
    }
}

type Code<'a> = EndianSlice<'a, NativeEndian>;

struct WithoutHeap;

impl<'a> gimli::EvaluationStorage<Code<'a>> for WithoutHeap {
    type Stack = [Value; 16];
    type ExpressionStack = [(Code<'a>, Code<'a>); 1];
    type Result = [Piece<Code<'a>>; 1];
}

/// PLT entries, signal frames and functions that align their stack have such expressions.
fn run(
    code: &[u8],
    frame: Option<u64>,
    registers: &Registers,
    memory: &Memory<'_>,
) -> Result<u64, Truncation> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut machine =
        gimli::Evaluation::<_, WithoutHeap>::new_in(Code::new(code, NativeEndian), encoding);
    machine.set_max_iterations(64);
    frame.inspect(|&frame| machine.set_initial_value(frame));
    let mut state = machine.evaluate();
    loop {
        state = match state.map_err(|_| Truncation::BadUnwindInfo)? {
            EvaluationResult::RequiresRegister { register, .. } => {
                let value = registers.get(register.0).ok_or(Truncation::BadUnwindInfo)?;
                machine.resume_with_register(Value::Generic(value))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                machine.resume_with_memory(Value::Generic(memory.word(address)?))
            }
            EvaluationResult::Complete => match machine.as_result() {
                [Piece { location: Location::Address { address }, .. }] => return Ok(*address),
                _ => return Err(Truncation::BadUnwindInfo),
            },
            _ => return Err(Truncation::BadUnwindInfo),
        };
    }
}
