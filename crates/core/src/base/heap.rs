//! Walks over a value's heap blocks, for a server's `MEMORY USAGE`, `INFO` and defragmentation.
//! Records that values share are left out.

use std::mem::needs_drop;
use std::sync::OnceLock;

/// Implements [`HeapBlocks`] for a struct, from the fields that own memory. A struct with many
/// blocks also gives their total, `about`, for a meter that must be quick.
macro_rules! heap_blocks {
    ($type:ty { $($field:ident),* } $(, about: $total:expr)?) => {
        $crate::base::heap::heap_blocks!(impl[] $type { $($field),* } $(, about: $total)?);
    };
    (impl[$($generics:tt)*] $type:ty { $($field:ident),* } $(, about: $total:expr)?) => {
        impl<$($generics)*> $crate::base::heap::HeapBlocks for $type {
            #[inline(always)]
            fn measure(&self, _meter: &mut impl $crate::base::heap::Meter) {
                $(if _meter.is_quick() {
                    return _meter.add_bytes($total(self));
                })?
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

    /// A quick meter takes totals in place of long lists, and leaves out caches.
    fn is_quick(&self) -> bool {
        false
    }
}

/// The memory that a value has allocated, before the allocator's rounding. Only a write changes it,
/// and it is quick enough to be taken at every write.
#[inline(always)]
pub fn held_bytes(value: &impl HeapBlocks) -> u64 {
    let mut sum = Sum(0);
    value.measure(&mut sum);
    sum.0
}

struct Sum(u64);

impl Meter for Sum {
    #[inline(always)]
    fn add_box<T: ?Sized>(&mut self, block: &Box<T>) {
        self.0 += size_of_val::<T>(block) as u64;
    }

    #[inline(always)]
    fn add_vec<T>(&mut self, block: &Vec<T>) {
        self.0 += (block.capacity() * size_of::<T>()) as u64;
    }

    #[inline(always)]
    fn add_bytes(&mut self, bytes: u64) {
        self.0 += bytes;
    }

    #[inline(always)]
    fn is_quick(&self) -> bool {
        true
    }
}

pub trait Defragmenter {
    fn relocate<T>(&mut self, list: &mut Vec<T>);
    fn relocate_box<T>(&mut self, block: &mut Box<T>);
}

pub trait HeapBlocks {
    fn measure(&self, meter: &mut impl Meter);
    fn defragment(&mut self, mover: &mut impl Defragmenter);
}

heap_blocks!(u8 {});
heap_blocks!(u32 {});
heap_blocks!(u64 {});
heap_blocks!((u64, u64) {});

#[inline(always)]
fn measure_elements<T: HeapBlocks>(elements: &[T], meter: &mut impl Meter) {
    if needs_drop::<T>() {
        elements.iter().for_each(|element| element.measure(meter));
    }
}

impl<T: HeapBlocks> HeapBlocks for Vec<T> {
    #[inline(always)]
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
    #[inline]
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
    #[inline]
    fn measure(&self, meter: &mut impl Meter) {
        meter.add_box(self);
        T::measure(self, meter);
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        mover.relocate_box(self);
        T::defragment(self, mover);
    }
}

impl<T: HeapBlocks> HeapBlocks for Option<T> {
    #[inline]
    fn measure(&self, meter: &mut impl Meter) {
        self.iter().for_each(|value| value.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.iter_mut().for_each(|value| value.defragment(mover));
    }
}

impl<T: HeapBlocks> HeapBlocks for [T; 2] {
    #[inline]
    fn measure(&self, meter: &mut impl Meter) {
        self.iter().for_each(|element| element.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.iter_mut().for_each(|element| element.defragment(mover));
    }
}

/// A cache, which a read may fill.
impl<T: HeapBlocks> HeapBlocks for OnceLock<T> {
    #[inline]
    fn measure(&self, meter: &mut impl Meter) {
        if let Some(value) = self.get().filter(|_| !meter.is_quick()) {
            value.measure(meter);
        }
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        self.get_mut().into_iter().for_each(|value| value.defragment(mover));
    }
}
