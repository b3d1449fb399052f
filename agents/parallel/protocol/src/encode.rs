//! Writes the messages of calls as postcard would, in a third of its time.

use crate::{Envelope, Message, Status, Step, Transfer};

/// Takes bytes.
pub trait Output {
    fn put(&mut self, byte: u8);

    /// Takes the first `len` bytes. It may write the others too.
    fn put_first(&mut self, bytes: [u8; 8], len: usize);

    #[inline(always)]
    fn number(&mut self, number: impl Into<u64>) {
        let mut rest = number.into();
        while rest >= 0x80 {
            self.put(rest as u8 | 0x80);
            rest >>= 7;
        }
        self.put(rest as u8);
    }

    /// The same without a loop, which is quicker for a number of three bytes or more.
    #[inline(always)]
    fn large(&mut self, number: impl Into<u64>) {
        let mut bits = number.into();
        if bits >> 56 != 0 {
            return self.number(bits);
        }
        let len = (bits | 1).ilog2() / 7 + 1;
        // Each seven bits get a byte, and all bytes but the last get their highest bit set.
        bits = bits & 0x0fff_ffff | (bits & !0x0fff_ffff) << 4;
        bits = bits & 0x0000_3fff_0000_3fff | (bits & 0x0fff_c000_0fff_c000) << 2;
        bits = bits & 0x007f_007f_007f_007f | (bits & 0x3f80_3f80_3f80_3f80) << 1;
        bits |= 0x0080_8080_8080_8080 >> (8 * (8 - len));
        self.put_first(bits.to_le_bytes(), len as usize);
    }

    #[inline(always)]
    fn signed(&mut self, number: i32) {
        self.number((number << 1 ^ number >> 31) as u32);
    }

    /// Says whether a value follows, and gives that.
    #[inline(always)]
    fn option<T>(&mut self, value: Option<T>) -> Option<T> {
        self.put(value.is_some().into());
        value
    }
}

/// No step is longer, and neither is a message without its steps, with what
/// [`Output::put_first`] may add.
const PART_LEN: usize = 48;

impl Message<'_> {
    /// The most bytes that [`Self::encode`] writes. `None` if the message is not that of a call.
    #[inline(always)]
    pub fn longest_encoding(&self) -> Option<usize> {
        match self {
            Self::Span { steps, .. } | Self::Begin { steps, .. } | Self::End { steps, .. } => {
                Some(PART_LEN * (1 + steps.len()))
            }
            _ => None,
        }
    }

    /// It writes nothing unless the message is that of a call.
    #[inline(always)]
    pub fn encode(&self, out: &mut impl Output) {
        let (variant, thread, begin, nanoseconds, steps) = match *self {
            Self::Span { thread, site, start, nanoseconds, ref steps } => {
                (0, thread, Some((site, start)), Some(nanoseconds), steps)
            }
            Self::Begin { thread, site, start, ref steps } => {
                (1, thread, Some((site, start)), None, steps)
            }
            Self::End { thread, nanoseconds, ref steps } => {
                (2, thread, None, Some(nanoseconds), steps)
            }
            _ => return,
        };
        out.put(variant);
        out.large(thread);
        if let Some((site, start)) = begin {
            out.number(site);
            out.large(start);
        }
        if let Some(nanoseconds) = nanoseconds {
            out.number(nanoseconds);
        }
        out.number(steps.len() as u64);
        for step in steps.iter() {
            step.encode(out);
        }
    }
}

impl Step {
    #[inline(always)]
    fn encode(&self, out: &mut impl Output) {
        match *self {
            Self::Transfer(ref transfer) => {
                out.put(0);
                transfer.encode(out);
            }
            Self::Received { communicator, ref status } => {
                numbers(out, 1, [communicator.into()]);
                status.encode(out);
            }
            Self::Request { handle, is_persistent, ref transfer } => {
                request(out, 2, handle);
                out.put(is_persistent.into());
                if let Some(transfer) = out.option(transfer.as_ref()) {
                    transfer.encode(out);
                }
            }
            Self::Start(handle) => request(out, 3, handle),
            Self::Await(handle) => request(out, 4, handle),
            Self::Complete(handle, ref status) => {
                request(out, 5, handle);
                if let Some(status) = out.option(status.as_ref()) {
                    status.encode(out);
                }
            }
            Self::Free(handle) => request(out, 6, handle),
            Self::Collective { operation, communicator, root, sent, received, request } => {
                out.put(7);
                numbers(out, operation, [communicator.into()]);
                if let Some(root) = out.option(root) {
                    out.number(root);
                }
                out.number(sent);
                out.number(received);
                if let Some(request) = out.option(request) {
                    out.number(request);
                }
            }
            Self::Bytes(bytes) => numbers(out, 8, [bytes]),
            Self::Polls { count, nanoseconds } => numbers(out, 9, [count, nanoseconds]),
            Self::Failed => out.put(10),
            Self::Fork => out.put(11),
        }
    }
}

#[inline(always)]
fn numbers<const N: usize>(out: &mut impl Output, first: u8, numbers: [u64; N]) {
    out.put(first);
    for number in numbers {
        out.number(number);
    }
}

#[inline(always)]
fn request(out: &mut impl Output, variant: u8, handle: u64) {
    out.put(variant);
    out.large(handle);
}

impl Transfer {
    #[inline(always)]
    fn encode(&self, out: &mut impl Output) {
        let (Self::Send(envelope, _) | Self::Receive(envelope)) = self;
        let Envelope { communicator, peer, tag } = *envelope;
        numbers(out, matches!(self, Self::Receive(_)).into(), [communicator.into()]);
        out.signed(peer);
        out.signed(tag);
        if let Self::Send(_, bytes) = *self {
            out.number(bytes);
        }
    }
}

impl Status {
    #[inline(always)]
    fn encode(&self, out: &mut impl Output) {
        out.signed(self.source);
        out.signed(self.tag);
        out.number(self.bytes);
        out.put(self.is_cancelled.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Output for Vec<u8> {
        fn put(&mut self, byte: u8) {
            self.push(byte);
        }

        fn put_first(&mut self, bytes: [u8; 8], len: usize) {
            self.extend(&bytes[..len]);
        }
    }

    #[test]
    fn the_bytes_are_those_of_postcard_and_no_more_than_promised() {
        let mut rng = fastrand::Rng::with_seed(20);
        for round in 0..300 {
            // The first round has the longest numbers.
            let mut any =
                || if round == 0 { 1 << 63 | 1 << 31 } else { rng.u64(..) >> rng.u32(..64) };
            let [a, b, c, d] = [(); 4].map(|()| any());
            let (communicator, is_some) = (a as u32, round % 2 == 0);
            let envelope = Envelope { communicator, peer: b as i32, tag: c as i32 };
            let status =
                Status { source: c as i32, tag: b as i32, bytes: d, is_cancelled: is_some };
            let (send, root) = (Transfer::Send(envelope, d), is_some.then_some(b as u32));
            let (operation, request) = (d as u8, is_some.then_some(a));
            let all = [
                Step::Transfer(send),
                Step::Transfer(Transfer::Receive(envelope)),
                Step::Received { communicator, status },
                Step::Request {
                    handle: b,
                    is_persistent: a < b,
                    transfer: is_some.then_some(send),
                },
                Step::Start(a),
                Step::Await(b),
                Step::Complete(c, is_some.then_some(status)),
                Step::Free(d),
                Step::Collective { operation, communicator, root, sent: c, received: d, request },
                Step::Bytes(a),
                Step::Polls { count: a, nanoseconds: b },
                Step::Failed,
                Step::Fork,
            ];
            let (thread, site, start, nanoseconds) = (a as u32, b as u32, c, d);
            for steps in all.map(|step| vec![step; [200, 0, 1][round % 3]]) {
                for message in [
                    Message::Span { thread, site, start, nanoseconds, steps: (&steps).into() },
                    Message::Begin { thread, site, start, steps: (&steps).into() },
                    Message::End { thread, nanoseconds, steps: all[..].into() },
                ] {
                    let mut bytes = Vec::new();
                    message.encode(&mut bytes);
                    assert_eq!(bytes, postcard::to_allocvec(&message).unwrap());
                    assert!(Some(bytes.len() + 7) <= message.longest_encoding());
                }
            }
        }
    }
}
