//! Reads and writes of a few bytes of a filter's array, in code that is compiled for each encoding.

/// Implemented for plain bytes, and for a [`Region`](super::region::Region) in either encoding.
pub(crate) trait RandomAccess {
    fn len(&self) -> usize;

    fn load<const N: usize>(&self, offset: usize) -> [u8; N];

    /// Shows `len` bytes, which are at most `N`.
    fn view<const N: usize, R>(
        &self,
        offset: usize,
        len: usize,
        look: impl FnOnce(&[u8]) -> R,
    ) -> R;

    /// The memory to prefetch from, which is none while the array is sparse.
    fn prefetchable(&self) -> &[u8];
}

pub(crate) trait RandomAccessMut: RandomAccess {
    fn update<const N: usize>(&mut self, offset: usize, edit: impl FnOnce(&mut [u8; N]));
}

/// Runs the body on a region's plain bytes if it has those, and else on the region. Several accesses
/// thus match the encoding only once.
macro_rules! on_encoding {
    (&mut $region:expr, |$bytes:ident| $body:expr) => {
        match $region.as_plain_mut() {
            Some($bytes) => $body,
            None => {
                $crate::base::access::seldom();
                let $bytes = &mut $region;
                $body
            }
        }
    };
    (&$region:expr, |$bytes:ident| $body:expr) => {
        match $region.as_plain() {
            Some($bytes) => $body,
            None => {
                $crate::base::access::seldom();
                let $bytes = &$region;
                $body
            }
        }
    };
}
pub(crate) use on_encoding;

/// Keeps the branch that calls it out of the way of the plain arrays' loops.
#[cold]
#[inline(always)]
pub(crate) fn seldom() {}

impl RandomAccess for [u8] {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn view<const N: usize, R>(
        &self,
        offset: usize,
        len: usize,
        look: impl FnOnce(&[u8]) -> R,
    ) -> R {
        look(&self[offset..][..len])
    }

    #[inline(always)]
    fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
        self[offset..offset + N].try_into().expect("N bytes")
    }

    #[inline(always)]
    fn prefetchable(&self) -> &[u8] {
        self
    }
}

impl RandomAccessMut for [u8] {
    #[inline(always)]
    fn update<const N: usize>(&mut self, offset: usize, edit: impl FnOnce(&mut [u8; N])) {
        edit((&mut self[offset..offset + N]).try_into().expect("N bytes"));
    }
}

macro_rules! through_reference {
    ($reference:ty) => {
        impl<A: RandomAccess + ?Sized> RandomAccess for $reference {
            #[inline(always)]
            fn len(&self) -> usize {
                A::len(self)
            }

            #[inline(always)]
            fn load<const N: usize>(&self, offset: usize) -> [u8; N] {
                A::load(self, offset)
            }

            #[inline(always)]
            fn view<const N: usize, R>(
                &self,
                offset: usize,
                len: usize,
                look: impl FnOnce(&[u8]) -> R,
            ) -> R {
                A::view::<N, R>(self, offset, len, look)
            }

            #[inline(always)]
            fn prefetchable(&self) -> &[u8] {
                A::prefetchable(self)
            }
        }
    };
}

through_reference!(&A);
through_reference!(&mut A);

impl<A: RandomAccessMut + ?Sized> RandomAccessMut for &mut A {
    #[inline(always)]
    fn update<const N: usize>(&mut self, offset: usize, edit: impl FnOnce(&mut [u8; N])) {
        A::update(self, offset, edit);
    }
}
