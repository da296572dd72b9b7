//! Walks over a value's heap blocks, for a server's `MEMORY USAGE` and defragmentation.

use std::mem::needs_drop;
use std::sync::OnceLock;

/// Implements [`HeapBlocks`] for a struct, from the fields that own memory.
macro_rules! heap_blocks {
    ($type:ty { $($field:ident),* }) => {
        $crate::base::heap::heap_blocks!(impl[] $type { $($field),* });
    };
    (impl[$($generics:tt)*] $type:ty { $($field:ident),* }) => {
        impl<$($generics)*> $crate::base::heap::HeapBlocks for $type {
            fn measure(&self, _meter: &mut impl $crate::base::heap::Meter) {
                $($crate::base::heap::HeapBlocks::measure(&self.$field, _meter);)*
            }

            fn defragment(&mut self, _mover: &mut impl $crate::base::heap::Defragmenter) {
                $($crate::base::heap::HeapBlocks::defragment(&mut self.$field, _mover);)*
            }
        }
    };
}
pub(crate) use heap_blocks;

pub trait Meter {
    /// Takes the box itself, because a plain reference might not point to the start of an
    /// allocation.
    #[expect(clippy::borrowed_box)]
    fn add_box<T: ?Sized>(&mut self, block: &Box<T>);
    #[expect(clippy::ptr_arg)]
    fn add_vec<T>(&mut self, block: &Vec<T>);
    /// Counts blocks whose owner keeps their total.
    fn add_bytes(&mut self, bytes: u64);
}

pub trait Defragmenter {
    fn relocate<T>(&mut self, list: &mut Vec<T>);
    /// The index at which the last turn paused in a long list, or 0.
    fn resumes_at(&self) -> usize;
    /// Is the turn over? If so, the next will resume at `index`.
    fn pauses_at(&mut self, index: usize) -> bool;
}

pub trait HeapBlocks {
    fn measure(&self, meter: &mut impl Meter);
    fn defragment(&mut self, mover: &mut impl Defragmenter);
}

heap_blocks!(u8 {});
heap_blocks!(u32 {});
heap_blocks!(u64 {});
heap_blocks!((u64, u64) {});

fn measure_elements<T: HeapBlocks>(elements: &[T], meter: &mut impl Meter) {
    if needs_drop::<T>() {
        elements.iter().for_each(|element| element.measure(meter));
    }
}

impl<T: HeapBlocks> HeapBlocks for Vec<T> {
    fn measure(&self, meter: &mut impl Meter) {
        meter.add_vec(self);
        measure_elements(self, meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        mover.relocate(self);
        if needs_drop::<T>() {
            self.iter_mut().for_each(|element| element.defragment(mover));
        }
    }
}

impl<T: HeapBlocks> HeapBlocks for Box<[T]> {
    fn measure(&self, meter: &mut impl Meter) {
        meter.add_box(self);
        measure_elements(self, meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        let mut list = std::mem::take(self).into_vec();
        list.defragment(mover);
        *self = list.into_boxed_slice();
    }
}

impl<T: HeapBlocks> HeapBlocks for Box<T> {
    fn measure(&self, meter: &mut impl Meter) {
        meter.add_box(self);
        T::measure(self, meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        T::defragment(self, mover);
    }
}

impl<T: HeapBlocks> HeapBlocks for Option<T> {
    fn measure(&self, meter: &mut impl Meter) {
        self.iter().for_each(|value| value.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.iter_mut().for_each(|value| value.defragment(mover));
    }
}

impl<T: HeapBlocks> HeapBlocks for [T; 2] {
    fn measure(&self, meter: &mut impl Meter) {
        self.iter().for_each(|element| element.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.iter_mut().for_each(|element| element.defragment(mover));
    }
}

impl<T: HeapBlocks> HeapBlocks for OnceLock<T> {
    fn measure(&self, meter: &mut impl Meter) {
        self.get().into_iter().for_each(|value| value.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.get_mut().into_iter().for_each(|value| value.defragment(mover));
    }
}
