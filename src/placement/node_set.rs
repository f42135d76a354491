//! A set of nodes, as positions in one `NodeIndex`.

use fixedbitset::FixedBitSet;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeSet(FixedBitSet);

impl NodeSet {
    pub(super) fn of(size: usize, positions: impl IntoIterator<Item = usize>) -> Self {
        Self(FixedBitSet::with_capacity(size)).with(positions)
    }

    pub(super) fn with(mut self, positions: impl IntoIterator<Item = usize>) -> Self {
        self.0.extend(positions);
        self
    }

    pub fn len(&self) -> usize {
        self.0.count_ones(..)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub fn contains(&self, position: usize) -> bool {
        self.0.contains(position)
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.0.ones()
    }

    pub fn intersects(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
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

    #[must_use]
    pub fn others(mut self) -> Self {
        self.0.toggle_range(..);
        self
    }
}
