//! A seeded generator, so that every run draws the same.

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    /// Each name has its own sequence, so a new shape leaves the figures of the others alone.
    /// `IDS_SEED` asks for other draws.
    pub fn new(name: &str) -> Self {
        let seed = std::env::var("IDS_SEED").unwrap_or_default();
        let bytes = seed.bytes().chain(name.bytes());
        Self(bytes.fold(0, |state, byte| Self(state ^ u64::from(byte)).bits()))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn wide(&mut self) -> u128 {
        u128::from(self.bits()) << 64 | u128::from(self.bits())
    }

    pub fn within(&mut self, range: std::ops::Range<u64>) -> u64 {
        range.start + self.bits() % (range.end - range.start)
    }

    pub fn percent(&mut self, chance: u64) -> bool {
        self.within(0..100) < chance
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.within(0..items.len() as u64) as usize]
    }

    pub fn text(&mut self, alphabet: &str, len: usize) -> String {
        (0..len)
            .map(|_| char::from(self.pick(alphabet.as_bytes())))
            .collect()
    }
}
