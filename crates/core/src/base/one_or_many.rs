//! A list that needs no allocation while it has one element.

use std::ops::{Deref, DerefMut};
use std::{mem, slice};

use super::array::push_exact;
use super::heap::{Defragmenter, HeapBlocks, Meter};

#[derive(Clone)]
pub(crate) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

impl<T> OneOrMany<T> {
    /// An empty list, which is about to get this many elements.
    pub(crate) fn with_capacity(len: usize) -> Self {
        Self::Many(if len > 1 { Vec::with_capacity(len) } else { Vec::new() })
    }

    /// Leaves no spare capacity.
    pub(crate) fn push(&mut self, element: T) {
        *self = match self.take() {
            Self::One(first) => Self::Many(vec![first, element]),
            Self::Many(list) if list.capacity() == 0 => Self::One(element),
            Self::Many(mut list) => {
                push_exact(&mut list, element);
                Self::Many(list)
            }
        };
    }

    /// Drops all elements but the first.
    pub(crate) fn keep_first(&mut self) {
        if let Self::Many(list) = self
            && let Some(first) = mem::take(list).into_iter().next()
        {
            *self = Self::One(first);
        }
    }

    /// Needs no loop for one element.
    #[inline(always)]
    pub(crate) fn fold<R>(&self, start: R, step: impl Fn(R, &T) -> R) -> R {
        match self {
            Self::One(only) => step(start, only),
            Self::Many(list) => list.iter().fold(start, step),
        }
    }

    fn take(&mut self) -> Self {
        mem::replace(self, Self::Many(Vec::new()))
    }
}

impl<T> Deref for OneOrMany<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            Self::One(only) => slice::from_ref(only),
            Self::Many(list) => list,
        }
    }
}

impl<T> DerefMut for OneOrMany<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        match self {
            Self::One(only) => slice::from_mut(only),
            Self::Many(list) => list,
        }
    }
}

impl<T: HeapBlocks> HeapBlocks for OneOrMany<T> {
    #[inline(always)]
    fn measure(&self, meter: &mut impl Meter) {
        match self {
            Self::One(only) => only.measure(meter),
            Self::Many(list) => list.measure(meter),
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        match self {
            Self::One(only) => only.defragment(mover),
            Self::Many(list) => list.defragment(mover),
        }
    }
}
