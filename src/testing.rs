//! Input for the property tests of parsers.

/// Seeded copies of `sample`, each with a few bytes changed, dropped or cut off.
pub fn mutations(sample: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(7);
    (0..2000).map(move |_| {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.usize(1..4) {
            let Some(at) = rng.choice(0..bytes.len()) else { break };
            match rng.u8(..8) {
                0 => bytes.truncate(at),
                1 => _ = bytes.remove(at),
                2 => bytes[at] = 0xff,
                3 => bytes[at] = sample[rng.usize(..sample.len())],
                _ => bytes[at] = rng.u8(..),
            }
        }
        bytes
    })
}
