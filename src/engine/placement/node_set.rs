//! A set of nodes, as slots of a `NodeIndex`.

use fixedbitset::FixedBitSet;

#[derive(Clone, Debug, Default, Eq)]
pub struct NodeSet(FixedBitSet);

/// An index that has grown makes longer sets, which is no difference.
impl PartialEq for NodeSet {
    fn eq(&self, other: &Self) -> bool {
        let (own, others) = (self.0.as_slice(), other.0.as_slice());
        let shared = own.len().min(others.len());
        own[..shared] == others[..shared] && own[shared..].iter().chain(&others[shared..]).all(|word| *word == 0)
    }
}

impl NodeSet {
    pub(super) fn of(size: usize, slots: impl IntoIterator<Item = usize>) -> Self {
        Self(FixedBitSet::with_capacity(size)).with(slots)
    }

    pub(super) fn with(mut self, slots: impl IntoIterator<Item = usize>) -> Self {
        self.0.extend(slots);
        self
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    #[inline]
    pub fn contains(&self, slot: usize) -> bool {
        self.0.contains(slot)
    }

    /// In order of slot, which differs from run to run: `NodeIndex::members` gives the order to show.
    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.ones()
    }

    pub fn intersects(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    /// Those that have at least this amount, given each slot's.
    #[must_use]
    pub fn with_at_least(mut self, amounts: &[i64], least: i64) -> Self {
        keep_at_least(&mut self.0, amounts, least);
        self
    }

    pub(super) fn into_bits(self) -> FixedBitSet {
        self.0
    }

    #[must_use]
    pub fn and(mut self, other: &Self) -> Self {
        self.0.intersect_with(&other.0);
        self
    }

    #[must_use]
    pub fn or(mut self, other: &Self) -> Self {
        self.0.union_with(&other.0);
        self
    }

    #[must_use]
    pub fn minus(mut self, other: &Self) -> Self {
        self.0.difference_with(&other.0);
        self
    }
}

/// Keeps the members that have at least this amount. It takes 64 at a time, with no branch for each.
pub fn keep_at_least(set: &mut FixedBitSet, amounts: &[i64], least: i64) {
    let words = set.as_mut_slice().iter_mut().zip(amounts.chunks(usize::BITS as usize));
    for (word, amounts) in words.filter(|(word, _)| **word != 0) {
        *word &= bits_at_least(amounts, least);
    }
}

/// For one word's amounts.
pub fn bits_at_least(amounts: &[i64], least: i64) -> usize {
    amounts.iter().rev().fold(0, |bits, amount| bits << 1 | usize::from(*amount >= least))
}
