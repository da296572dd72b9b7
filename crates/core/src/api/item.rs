use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};
use std::sync::Arc;

/// Anything that can be put in a filter or a sketch.
///
/// An item is its bytes, and so hashes alike on every platform and in every release, which
/// [`std::hash::Hash`] does not. Text is its UTF-8. An integer is its decimal digits, as a Redis
/// client would send it: `42`, `42_u8` and `"42"` are one item. An IP or socket address is its
/// text as [`std::fmt::Display`] writes it, which for IPv6 is the form of RFC 5952.
///
/// ```
/// use rustbloom::{BloomFilter, Item};
///
/// struct Visit { user: u64, page: String }
///
/// impl Item for Visit {
///     fn item_bytes(&self) -> impl AsRef<[u8]> {
///         // The first part has a fixed length, so two visits cannot run together.
///         [&self.user.to_le_bytes(), self.page.as_bytes()].concat()
///     }
/// }
///
/// let mut seen = BloomFilter::new(1000, 0.001)?;
/// seen.insert(&Visit { user: 7, page: "/home".into() })?;
/// assert!(seen.contains(&Visit { user: 7, page: "/home".into() }));
/// # Ok::<(), rustbloom::Error>(())
/// ```
pub trait Item {
    /// The same bytes for equal items, and different bytes for different ones.
    fn item_bytes(&self) -> impl AsRef<[u8]>;
}

impl<T: Item + ?Sized> Item for &T {
    fn item_bytes(&self) -> impl AsRef<[u8]> {
        T::item_bytes(self)
    }
}

impl<const N: usize> Item for [u8; N] {
    fn item_bytes(&self) -> impl AsRef<[u8]> {
        self
    }
}

macro_rules! as_bytes {
    ($($type:ty),*) => {$(
        impl Item for $type {
            #[inline]
            fn item_bytes(&self) -> impl AsRef<[u8]> {
                self
            }
        }
    )*};
}
as_bytes!(str, String, [u8], Vec<u8>);

// One by one, since `impl<T: Item> Item for Box<T>` would clash with a user's own `Box<Theirs>`.
macro_rules! as_target {
    ($($type:ty),*) => {$(
        impl Item for $type {
            #[inline]
            fn item_bytes(&self) -> impl AsRef<[u8]> {
                &**self
            }
        }
    )*};
}
as_target!(Box<str>, Box<[u8]>, Arc<str>, Arc<[u8]>, Cow<'_, str>, Cow<'_, [u8]>);

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl Item for $type {
            fn item_bytes(&self) -> impl AsRef<[u8]> {
                self.to_string()
            }
        }
    )*};
}
as_text!(IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6);

struct Digits {
    text: [u8; 40],
    len: usize,
}

impl AsRef<[u8]> for Digits {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.text[..self.len]
    }
}

macro_rules! as_digits {
    ($($type:ty),*) => {$(
        impl Item for $type {
            #[inline]
            fn item_bytes(&self) -> impl AsRef<[u8]> {
                let mut buffer = itoa::Buffer::new();
                let digits = buffer.format(*self).as_bytes();
                let mut text = [0; 40];
                text[..digits.len()].copy_from_slice(digits);
                Digits { text, len: digits.len() }
            }
        }
    )*};
}
as_digits!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

/// Owned items in groups. An item's bytes may borrow from it, so a batch has to keep it alive.
pub fn batches<T>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = Vec<T>> {
    const BATCH_ITEMS: usize = 1024;
    let mut items = items.into_iter().fuse();
    std::iter::repeat_with(move || items.by_ref().take(BATCH_ITEMS).collect::<Vec<_>>())
        .take_while(|batch| !batch.is_empty())
}
