//! Seeded random choices.

use std::ops::RangeInclusive;

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn percent(&mut self, chance: u8) -> bool {
        self.0.u8(..100) < chance
    }

    pub fn roll(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())].clone()
    }

    /// Different ones, as many as a roll of `count` says.
    pub fn pick_several<T: Clone>(&mut self, choices: &[T], count: RangeInclusive<usize>) -> Vec<T> {
        let mut choices = choices.to_vec();
        self.0.shuffle(&mut choices);
        choices.truncate(self.roll(count));
        choices
    }

    pub fn repeat<T>(&mut self, count: RangeInclusive<usize>, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.roll(count)).map(|_| make(self)).collect()
    }
}
