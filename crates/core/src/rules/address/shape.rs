//! The kind of an entry, and how deep it lies.

use std::borrow::Cow;

use super::network;
use crate::base::error::{Error, Result};

/// The most labels, folders or prefix bits that an entry can have.
pub(super) const DEPTH_MAX: u8 = 127;

/// A lookup probes the filter at most this many times, so each probe gets this fraction of the
/// error rate. Part of the format, as [`Shape::is_hashed`] is.
pub const PROBES_MAX: u32 = 16;

/// The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// An item of a filter that does not match addresses.
    Bytes = 0,
    Name = 1,
    Wildcard = 2,
    Mailbox = 3,
    Folder = 4,
    Page = 5,
    Query = 6,
    Ip = 7,
    Range4 = 8,
    Range6 = 9,
}

const KINDS: [Kind; 10] = {
    use Kind::*;
    [Bytes, Name, Wildcard, Mailbox, Folder, Page, Query, Ip, Range4, Range6]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Shape {
    pub(crate) kind: Kind,
    /// A name's labels, a folder's depth below the root, or a range's prefix length. Otherwise 0.
    pub(crate) depth: u8,
}

impl Shape {
    pub(crate) const BYTES: Self = Self::of(Kind::Bytes);

    pub(super) const fn of(kind: Kind) -> Self {
        Self { kind, depth: 0 }
    }

    /// Do entries of this shape go into the filter? The others are kept exactly, because a false
    /// positive on them would cover too much, or because they are too rare to be worth a probe.
    ///
    /// The most probes are those for a URL: a query, a page, 4 folders, 6 names and 4 wildcards.
    #[inline]
    pub(crate) fn is_hashed(self) -> bool {
        match self.kind {
            Kind::Bytes | Kind::Mailbox | Kind::Page | Kind::Query | Kind::Ip => self.depth == 0,
            Kind::Name => (2..=7).contains(&self.depth),
            Kind::Wildcard => (2..=5).contains(&self.depth),
            Kind::Folder => self.depth <= 3,
            Kind::Range4 | Kind::Range6 => false,
        }
    }

    /// Of a question's candidates, the more specific one has the higher number. None has 0.
    #[inline(always)]
    pub(crate) fn specificity(self) -> u16 {
        let depth = u16::from(self.depth);
        match self.kind {
            Kind::Name | Kind::Range4 | Kind::Range6 => 1 + 2 * depth,
            Kind::Wildcard => 2 + 2 * depth,
            Kind::Bytes | Kind::Ip => 300,
            Kind::Folder => 301 + depth,
            Kind::Mailbox | Kind::Page => 500,
            Kind::Query => 501,
        }
    }

    /// The entry that has this key, as text that parses to the same key.
    pub(crate) fn spell(self, key: &[u8]) -> Cow<'_, [u8]> {
        match self.kind {
            Kind::Bytes | Kind::Name | Kind::Mailbox => key.into(),
            Kind::Wildcard => [b"*", key].concat().into(),
            Kind::Folder | Kind::Page | Kind::Query => [b"http://", key].concat().into(),
            Kind::Ip | Kind::Range4 | Kind::Range6 => network::spell(key).into_bytes().into(),
        }
    }

    pub(crate) fn to_bytes(self) -> [u8; 2] {
        [self.kind as u8, self.depth]
    }

    pub(crate) fn from_bytes([kind, depth]: [u8; 2]) -> Result<Self> {
        let kind = KINDS.get(usize::from(kind)).filter(|_| depth <= DEPTH_MAX);
        Ok(Self { kind: *kind.ok_or(Error::Corrupt("an entry's shape is out of range"))?, depth })
    }
}

/// A set of shapes. A lookup skips the shapes of which a filter has no entry.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Shapes([[u64; 2]; KINDS.len()]);

impl Shapes {
    /// One bit for each depth.
    #[inline(always)]
    pub(super) fn depths(&self, kind: Kind) -> u128 {
        let [low, high] = self.0[kind as usize];
        u128::from(high) << 64 | u128::from(low)
    }

    #[inline(always)]
    pub(crate) fn has(&self, Shape { kind, depth }: Shape) -> bool {
        self.0[kind as usize][usize::from(depth / 64 % 2)] >> (depth % 64) & 1 != 0
    }

    pub(crate) fn insert(&mut self, Shape { kind, depth }: Shape) {
        self.0[kind as usize][usize::from(depth / 64 % 2)] |= 1 << (depth % 64);
    }

    pub(crate) fn has_urls(&self) -> bool {
        [Kind::Folder, Kind::Page, Kind::Query].iter().any(|&kind| self.depths(kind) != 0)
    }

    /// In rising order.
    pub(crate) fn iter(&self) -> impl Iterator<Item = Shape> {
        KINDS.into_iter().flat_map(|kind| {
            let depths = 0..(u128::BITS - self.depths(kind).leading_zeros()) as u8;
            depths.map(move |depth| Shape { kind, depth }).filter(|&shape| self.has(shape))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hashed_shapes_of_a_url_are_as_many_as_the_probes() {
        let of_urls = [Kind::Name, Kind::Wildcard, Kind::Folder, Kind::Page, Kind::Query];
        let shapes = of_urls
            .iter()
            .flat_map(|&kind| (0..=DEPTH_MAX).map(move |depth| Shape { kind, depth }));
        assert_eq!(shapes.filter(|it| it.is_hashed()).count(), PROBES_MAX as usize);
    }
}
