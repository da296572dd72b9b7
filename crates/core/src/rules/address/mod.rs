//! Host names, URLs, e-mail addresses and IP addresses, as entries and as questions.
//!
//! An entry has one *key*, which is the same for all its spellings. A question has *candidates*:
//! the keys of all the entries that would cover it. The table has the most specific first.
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
mod marks;
mod network;
mod parse;
mod path;
mod shape;
#[cfg(test)]
mod tests;
mod usual;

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

#[derive(Clone, Copy, Debug, PartialEq)]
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
#[derive(Debug, PartialEq)]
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

    /// Calls `each` with the shape and the key of every candidate, and with the keys. Ranges are
    /// left out unless `wanted` has their shape.
    #[inline(always)]
    pub(crate) fn candidates(
        &self,
        wanted: &Shapes,
        keys: &mut Vec<u8>,
        mut each: impl FnMut(Shape, Range<usize>, &[u8]),
    ) {
        let len = keys.len();
        marks::pad(keys);
        match self.form {
            Form::Mailbox => each(Shape::of(Kind::Mailbox), self.key(), keys),
            Form::Url { path_end } => self.url_candidates(path_end, keys, &mut each),
            Form::Host | Form::Wildcard | Form::Range => {}
        }
        if self.network.is_none() {
            self.name_candidates(keys, &mut each);
        }
        keys.truncate(len);
        if let Some(network) = self.network {
            network::candidates(network, wanted, keys, each);
        }
    }

    #[inline(always)]
    fn url_candidates(
        &self,
        path_end: usize,
        keys: &[u8],
        each: &mut impl FnMut(Shape, Range<usize>, &[u8]),
    ) {
        if path_end < self.key.end {
            each(Shape::of(Kind::Query), self.key(), keys);
        }
        if keys[path_end - 1] != b'/' {
            each(Shape::of(Kind::Page), self.key.start..path_end, keys);
        }
        let mut depth = 0;
        marks::each_forwards(
            keys,
            self.host.end..path_end,
            b'/',
            #[inline(always)]
            |slash| {
                if depth <= DEPTH_MAX {
                    each(Shape { kind: Kind::Folder, depth }, self.key.start..slash + 1, keys);
                    depth += 1;
                }
            },
        );
    }

    #[inline(always)]
    fn name_candidates(&self, keys: &[u8], each: &mut impl FnMut(Shape, Range<usize>, &[u8])) {
        let Range { start, end } = self.host;
        let mut depth = 1;
        // A wildcard's key begins with a dot, so its last two candidates are those of a parent.
        let is_wildcard = self.form == Form::Wildcard;
        marks::each_backwards(
            keys,
            start - usize::from(is_wildcard)..end,
            b'.',
            #[inline(always)]
            |dot| {
                if depth <= DEPTH_MAX {
                    each(Shape { kind: Kind::Name, depth }, dot + 1..end, keys);
                    each(Shape { kind: Kind::Wildcard, depth }, dot..end, keys);
                    depth += 1;
                }
            },
        );
        if !is_wildcard && depth <= DEPTH_MAX {
            each(Shape { kind: Kind::Name, depth }, start..end, keys);
        }
    }
}

/// What decides an item's shard: its host's last two labels, or its IP address.
///
/// All of a question's candidates have its site, or have none. Those are the names of one label and
/// the ranges of several addresses, which every shard holds. An item that is no address has no
/// site either.
pub fn site(item: &[u8]) -> Option<Vec<u8>> {
    let mut keys = Vec::with_capacity(item.len() + marks::BLOCK_BYTES);
    let address = Address::of_question(item, Paths::Kept, &mut keys)?;
    let host = &keys[address.host.clone()];
    match address.shape(&keys) {
        Shape { kind: Kind::Range4 | Kind::Range6, .. } => None,
        Shape { kind: Kind::Name | Kind::Wildcard, depth: 1 } => None,
        _ if address.network.is_some() => Some(host.into()),
        _ => Some(host[memchr::memrchr_iter(b'.', host).nth(1).map_or(0, |at| at + 1)..].into()),
    }
}
