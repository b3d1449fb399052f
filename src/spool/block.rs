//! The framing of one block. Its header has a checksum of its own, so a reader can skip the
//! payload, and can find the next block after a damaged one.

pub const HEADER_LEN: usize = 16;
pub const MAX_PAYLOAD: usize = 16 << 20;
const MARK: [u8; 3] = [0xf7, b'V', b'B'];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Definitions = 0,
    Events = 1,
    /// Only in a flight recorder's segment: the events that stand for all earlier segments.
    Carried = 2,
}

pub struct Header {
    pub kind: Kind,
    pub len: usize,
    pub checksum: u32,
}

/// Fills in the header at the start of `block`, for the payload that follows it.
pub fn seal(kind: Kind, block: &mut [u8]) {
    let (header, payload) = block.split_at_mut(HEADER_LEN);
    header[..3].copy_from_slice(&MARK);
    header[3] = kind as u8;
    header[4..8].copy_from_slice(&(payload.len() as u32).to_le_bytes());
    header[8..12].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    let checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
}

pub fn parse_header(bytes: &[u8]) -> Option<Header> {
    let header = bytes.first_chunk::<HEADER_LEN>()?;
    let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
    if header[..3] != MARK || word(3) != crc32fast::hash(&header[..12]) {
        return None;
    }
    let kind = [Kind::Definitions, Kind::Events, Kind::Carried].get(usize::from(header[3]))?;
    let len = word(1) as usize;
    (len <= MAX_PAYLOAD).then_some(Header { kind: *kind, len, checksum: word(2) })
}
