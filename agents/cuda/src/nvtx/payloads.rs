//! Decodes NVTX's payloads: single numbers, and structures with a registered schema.
//!
//! Only a structure's plain numbers are read. Its pointers are never followed.

use std::fmt::{self, Write};
use std::sync::RwLock;

use cuda_protocol::{NcclCall, RangeDetails};
use rustc_hash::FxHashMap;

use super::{Domain, nccl};

/// The first id that a tool may give to a schema.
const FIRST_DYNAMIC_ID: u64 = 1 << 32;
const MAX_SCHEMAS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Unsigned(usize),
    Signed(usize),
    Float(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Whole(i128),
    Single(f32),
    Double(f64),
}

pub struct Field {
    pub name: String,
    pub offset: usize,
    pub number: Number,
}

impl Number {
    /// By its `nvtxPayloadType_t`.
    pub fn of_single(kind: i32) -> Option<Self> {
        use Number::*;
        let all = [Unsigned(8), Signed(8), Float(8), Unsigned(4), Signed(4), Float(4)];
        all.get(usize::try_from(kind).ok()?.checked_sub(1)?).copied()
    }

    /// By its `NVTX_PAYLOAD_ENTRY_TYPE`.
    pub fn of_entry(kind: u64) -> Option<Self> {
        // From `char` to `uint64_t`, each signed type is followed by its unsigned one.
        const SIZES: [usize; 9] = [1, 2, 4, 8, 8, 1, 2, 4, 8];
        Some(match kind {
            1..=18 if kind % 2 == 1 => Self::Signed(SIZES[kind as usize / 2]),
            1..=18 => Self::Unsigned(SIZES[kind as usize / 2 - 1]),
            19 | 43 => Self::Float(4),
            20 | 44 => Self::Float(8),
            22 | 23 => Self::Unsigned(8),
            _ => return None,
        })
    }

    pub fn len(self) -> usize {
        let (Self::Unsigned(len) | Self::Signed(len) | Self::Float(len)) = self;
        len
    }

    pub fn read(self, bytes: &[u8]) -> Option<Value> {
        let mut word = [0; 8];
        word[..self.len()].copy_from_slice(bytes.get(..self.len())?);
        let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * self.len());
        Some(match self {
            Self::Unsigned(_) => Value::Whole(bits.into()),
            Self::Signed(_) => Value::Whole((bits.cast_signed() << unused >> unused).into()),
            Self::Float(4) => Value::Single(f32::from_bits(bits as u32)),
            Self::Float(_) => Value::Double(f64::from_bits(bits)),
        })
    }
}

impl Value {
    pub fn unsigned(self) -> Option<u64> {
        if let Self::Whole(number) = self { number.try_into().ok() } else { None }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(number) => write!(f, "{number}"),
            Self::Single(number) => write!(f, "{number:?}"),
            Self::Double(number) => write!(f, "{number:?}"),
        }
    }
}

type Layouts = FxHashMap<(Domain, u64), Vec<Field>>;

#[derive(Default)]
pub struct Schemas(RwLock<Layouts>);

impl Schemas {
    /// Returns the schema's id, which the program may have chosen.
    pub fn register(&self, domain: Domain, id: Option<u64>, fields: Vec<Field>) -> Option<u64> {
        let mut all = self.0.write().ok().filter(|all| all.len() < MAX_SCHEMAS)?;
        let id = id.unwrap_or(FIRST_DYNAMIC_ID + all.len() as u64);
        all.insert((domain, id), fields);
        Some(id)
    }

    /// Adds a structure's fields to `details`. It asks for the bytes only if it knows their layout.
    pub fn decode<'a>(
        &self,
        (domain, id): (Domain, u64),
        bytes: impl FnOnce(usize) -> &'a [u8],
        details: &mut RangeDetails,
    ) -> Option<()> {
        let all = self.0.read().ok()?;
        let fields = all.get(&(domain, id))?;
        let ends = fields.iter().map(|field| field.offset.saturating_add(field.number.len()));
        let (bytes, mut communicator, mut size) = (bytes(ends.max()?), None, None);
        for Field { name, offset, number } in fields {
            let Some(value) = bytes.get(*offset..).and_then(|at| number.read(at)) else { continue };
            let separator = if details.text.is_empty() { "" } else { ", " };
            write!(details.text, "{separator}{name}: {value}").ok()?;
            match name.as_str() {
                nccl::COMMUNICATOR => communicator = value.unsigned(),
                name if nccl::BYTES.contains(&name) => size = value.unsigned(),
                _ => {}
            }
        }
        let size = size.filter(|_| nccl::is_its(domain));
        details.nccl = size.map(|bytes| NcclCall { communicator, bytes, group: 0 });
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_their_sign_and_size() {
        let text = |kind, bytes: &[u8]| Some(Number::of_entry(kind)?.read(bytes)?.to_string());
        assert_eq!(
            [5, 6, 11, 14].map(|kind| text(kind, &[0xff; 8]).unwrap()),
            ["-1", "4294967295", "-1", "65535"]
        );
        assert_eq!(text(19, &0.1f32.to_le_bytes()).unwrap(), "0.1");
        assert_eq!((text(18, &[0; 7]), text(75, &[0; 8])), (None, None));
    }

    #[test]
    fn any_layout_stays_within_any_payload() {
        let (schemas, mut rng) = (Schemas::default(), fastrand::Rng::with_seed(3));
        for _ in 0..1000 {
            let (number, offset) = (Number::of_entry(rng.u64(1..=20)).unwrap(), rng.usize(..24));
            let id = schemas.register(None, None, vec![Field { name: "x".into(), offset, number }]);
            let (bytes, mut details) = (vec![rng.u8(..); rng.usize(..24)], RangeDetails::default());
            schemas.decode((None, id.unwrap()), |_| &bytes, &mut details);
            assert_eq!(details.text.is_empty(), offset + number.len() > bytes.len());
        }
    }
}
