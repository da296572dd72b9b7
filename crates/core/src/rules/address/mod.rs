//! Host names, URLs, e-mail addresses and IP addresses, as entries and as questions.
//!
//! An entry has one *key*, which is the same for all its spellings. A question has *candidates*:
//! the keys of all the entries that would cover it, from the most specific to the least.
//!
//! | Entry | Key | Further candidates |
//! |---|---|---|
//! | `http://a.example.org/b/c?d` | `a.example.org/b/c?d` | `a.example.org/b/c`, `a.example.org/b/`, `a.example.org/`, and the host's |
//! | `ann@a.example.org` | the same | the host's |
//! | `a.example.org` | the same | `.example.org`, `example.org`, `.org`, `org` |
//! | `*.example.org` | `.example.org` | `example.org`, `.org`, `org` |
//! | `192.0.2.7` | see [`network`] | the ranges that hold it, narrowest first |
//!
//! Filters store keys and their hashes, so keys are part of the stored format.

mod host;
mod network;
mod parse;
mod path;
mod shape;
#[cfg(test)]
mod tests;

use std::ops::Range;

use ipnet::IpNet;

use crate::base::error::Error;
pub(super) use network::bare_address;
pub use shape::PROBES_MAX;
use shape::{DEPTH_MAX, Kind};
pub(crate) use shape::{Shape, Shapes};

pub(super) const NOT_AN_ENTRY: Error = Error::Invalid(
    "the item is not a host name, URL, e-mail address, IP address, range or wildcard",
);

/// An entry is read more strictly than a question, since a misread entry covers the wrong things.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Entry,
    Question,
}

/// What becomes of a URL's path and query.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Paths {
    Kept,
    Lowercased,
    /// The URL is read as its host, which is enough for a filter that has no URLs.
    Ignored,
}

impl From<bool> for Paths {
    fn from(lowercase: bool) -> Self {
        if lowercase { Self::Lowercased } else { Self::Kept }
    }
}

#[derive(Clone, Copy)]
enum Form {
    /// A name or an IP address.
    Host,
    Wildcard,
    Range,
    Mailbox,
    Url {
        path_end: usize,
    },
}

/// A parsed address. Its ranges point into the buffer that [`Self::parse`] appended to.
pub(crate) struct Address {
    form: Form,
    key: Range<usize>,
    host: Range<usize>,
    /// Set if the host is an IP address, or the whole is a range.
    network: Option<IpNet>,
}

impl Address {
    pub(crate) fn key(&self) -> Range<usize> {
        self.key.clone()
    }

    /// A depth above [`DEPTH_MAX`] is given as that. No entry is so deep.
    pub(crate) fn shape(&self, keys: &[u8]) -> Shape {
        let count = |byte, range: Range<usize>| memchr::memchr_iter(byte, &keys[range]).count();
        let deep = |kind, depth: usize| Shape { kind, depth: depth.min(DEPTH_MAX.into()) as u8 };
        match (self.form, self.network) {
            (Form::Host | Form::Range, Some(network)) => network::shape(network),
            (Form::Host | Form::Range, None) => deep(Kind::Name, 1 + count(b'.', self.key())),
            (Form::Wildcard, _) => deep(Kind::Wildcard, count(b'.', self.key())),
            (Form::Mailbox, _) => Shape::of(Kind::Mailbox),
            (Form::Url { path_end }, _) if path_end < self.key.end => Shape::of(Kind::Query),
            (Form::Url { path_end }, _) if keys[path_end - 1] != b'/' => Shape::of(Kind::Page),
            (Form::Url { .. }, _) => deep(Kind::Folder, count(b'/', self.key()) - 1),
        }
    }

    /// A range of one address has that address's key and shape, but is still kept exactly.
    pub(crate) fn is_range(&self) -> bool {
        matches!(self.form, Form::Range)
    }

    /// Text that parses to the same address.
    pub(crate) fn spell(&self, keys: &[u8]) -> Vec<u8> {
        match self.network {
            Some(network) if self.is_range() => network.to_string().into(),
            _ => self.shape(keys).spell(&keys[self.key()]).into_owned(),
        }
    }

    /// Calls `each` with those candidates that have one of the shapes, most specific first. The
    /// keys of ranges are appended to `keys`.
    #[inline]
    pub(crate) fn candidates(
        &self,
        shapes: &Shapes,
        keys: &mut Vec<u8>,
        mut each: impl FnMut(Shape, Range<usize>),
    ) {
        let mut offer = |shape, key| {
            if shapes.has(shape) {
                each(shape, key);
            }
        };
        match self.form {
            Form::Mailbox => offer(Shape::of(Kind::Mailbox), self.key()),
            Form::Url { path_end } => self.url_candidates(path_end, keys, &mut offer),
            Form::Host | Form::Wildcard | Form::Range => {}
        }
        let Some(network) = self.network else { return self.name_candidates(keys, &mut offer) };
        let kind = network::range_kind(network);
        let mut lengths = shapes.depths(kind);
        if network.prefix_len() < network.max_prefix_len() {
            lengths &= u128::MAX >> (DEPTH_MAX - network.prefix_len());
        } else {
            lengths &= u128::MAX >> (DEPTH_MAX + 1 - network.prefix_len());
            let key = network::append_key(network.addr(), network.prefix_len(), keys);
            offer(Shape::of(Kind::Ip), key);
        }
        while let Some(depth) = lengths.checked_ilog2() {
            lengths ^= 1 << depth;
            let depth = depth as u8;
            offer(Shape { kind, depth }, network::append_key(network.addr(), depth, keys));
        }
    }

    #[inline]
    fn url_candidates(
        &self,
        path_end: usize,
        keys: &[u8],
        offer: &mut impl FnMut(Shape, Range<usize>),
    ) {
        let path = &keys[self.host.end..path_end];
        if path_end < self.key.end {
            offer(Shape::of(Kind::Query), self.key());
        }
        if !path.ends_with(b"/") {
            offer(Shape::of(Kind::Page), self.key.start..path_end);
        }
        let mut depth = path.iter().filter(|&&byte| byte == b'/').count();
        for (at, _) in path.iter().enumerate().rev().filter(|&(_, &byte)| byte == b'/') {
            depth -= 1;
            if depth <= DEPTH_MAX.into() {
                let shape = Shape { kind: Kind::Folder, depth: depth as u8 };
                offer(shape, self.key.start..self.host.end + at + 1);
            }
        }
    }

    #[inline]
    fn name_candidates(&self, keys: &[u8], offer: &mut impl FnMut(Shape, Range<usize>)) {
        let Range { start, end } = self.host;
        let mut labels = 1 + keys[start..end].iter().filter(|&&byte| byte == b'.').count();
        let mut offer = |kind, labels: usize, from| {
            if labels <= DEPTH_MAX.into() {
                offer(Shape { kind, depth: labels as u8 }, from..end);
            }
        };
        if let Form::Wildcard = self.form {
            offer(Kind::Wildcard, labels, start - 1);
        }
        offer(Kind::Name, labels, start);
        for dot in (start..end).filter(|&at| keys[at] == b'.') {
            labels -= 1;
            offer(Kind::Wildcard, labels, dot);
            offer(Kind::Name, labels, dot + 1);
        }
    }
}

/// What decides an item's shard: its host's last two labels, or its IP address.
///
/// All of a question's candidates have its site, or have none. Those are the names of one label and
/// the ranges of several addresses, which every shard holds. An item that is no address has no
/// site either.
pub fn site(item: &[u8]) -> Option<Vec<u8>> {
    let mut keys = Vec::with_capacity(item.len());
    let address = Address::parse(item, Role::Question, Paths::Kept, &mut keys)?;
    let host = &keys[address.host.clone()];
    match address.shape(&keys) {
        Shape { kind: Kind::Range4 | Kind::Range6, .. } => None,
        Shape { kind: Kind::Name | Kind::Wildcard, depth: 1 } => None,
        _ if address.network.is_some() => Some(host.into()),
        _ => Some(host[memchr::memrchr_iter(b'.', host).nth(1).map_or(0, |at| at + 1)..].into()),
    }
}
