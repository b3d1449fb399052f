//! Encodes a large number in all of its bytes, which is quicker than in as few as it needs.
//!
//! postcard does that with the bits of a floating-point number, in one step.

use serde::{Deserialize, Deserializer, Serializer};

pub trait Number: Sized {
    fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error>;
    fn read<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error>;
}

macro_rules! number {
    ($integer:ty, $float:ty, $write:ident) => {
        impl Number for $integer {
            #[inline(always)]
            fn write<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.$write(<$float>::from_bits(*self))
            }

            fn read<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
                <$float>::deserialize(deserializer).map(<$float>::to_bits)
            }
        }
    };
}

number!(u32, f32, serialize_f32);
number!(u64, f64, serialize_f64);

#[inline(always)]
pub fn serialize<S: Serializer>(number: &impl Number, serializer: S) -> Result<S::Ok, S::Error> {
    number.write(serializer)
}

pub fn deserialize<'a, N: Number, D: Deserializer<'a>>(deserializer: D) -> Result<N, D::Error> {
    N::read(deserializer)
}
