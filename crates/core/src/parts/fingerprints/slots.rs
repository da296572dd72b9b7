//! Buckets of slots of any width, packed without gaps from the lowest bit of the first byte.
//! A free slot is 0.

use super::SlotIndex;
use crate::base::access::{RandomAccess, RandomAccessMut};
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::cpu::prefetch;

/// A slot of this width fits one 8-byte load at any bit offset.
pub(crate) const WIDTH_MAX: u8 = 56;

/// The padding that lets the last slot be read by an 8-byte load.
const PADDING_BYTES: u64 = 7;

const RECIPROCAL_BITS: u32 = 15;

/// `B` is a [`Region`], or a reference to one or to its plain bytes. With `()` it is only the slots' shape.
#[derive(Clone, Copy)]
pub(crate) struct Slots<B = Region> {
    pub(crate) bytes: B,
    /// The lowest bit of each of the slots that one load compares.
    lows: u64,
    bucket_bits: u16,
    width_reciprocal: u16,
    bucket_size: u8,
    slots_per_load: u8,
    width: u8,
}

heap_blocks!(Slots { bytes });

impl Slots {
    pub(crate) fn bytes_for(buckets: u64, bucket_size: u8, width: u8) -> u64 {
        let bits = buckets.saturating_mul(u64::from(bucket_size) * u64::from(width));
        bits.div_ceil(8) + PADDING_BYTES
    }

    /// The buckets from `bucket` up to the result are empty.
    #[inline(always)]
    pub(crate) fn skip_empty(&self, bucket: u64) -> u64 {
        let start = (self.bit_of(SlotIndex { bucket, slot: 0 }) / 8) as usize;
        match self.bytes.skip_zeros(start) {
            offset if offset == start => bucket,
            offset => 8 * offset as u64 / u64::from(self.bucket_bits),
        }
    }
}

impl<B> Slots<B> {
    pub(crate) fn new(bytes: B, bucket_size: u8, width: u8) -> Self {
        let slots_per_load = bucket_size.min(WIDTH_MAX / width);
        let lows = (0..slots_per_load).fold(0, |lows, slot| lows | 1 << (slot * width));
        let bucket_bits = u16::from(bucket_size) * u16::from(width);
        let width_reciprocal = (1 << RECIPROCAL_BITS) / u16::from(width) + 1;
        Self { bytes, lows, bucket_bits, width_reciprocal, bucket_size, slots_per_load, width }
    }

    #[inline(always)]
    pub(crate) fn shape(&self) -> Slots<()> {
        self.over(())
    }

    /// Slots of the same shape in other bytes.
    #[inline(always)]
    pub(crate) fn over<Other>(&self, bytes: Other) -> Slots<Other> {
        let &Self {
            lows, bucket_bits, width_reciprocal, bucket_size, slots_per_load, width, ..
        } = self;
        Slots { bytes, lows, bucket_bits, width_reciprocal, bucket_size, slots_per_load, width }
    }

    pub(crate) fn bucket_size(&self) -> u8 {
        self.bucket_size
    }
}

impl<B: RandomAccessMut> Slots<B> {
    #[inline(always)]
    pub(crate) fn set(&mut self, place: SlotIndex, value: u64) {
        let bit = self.bit_of(place);
        let kept = !(self.mask() << (bit % 8));
        let placed = value << (bit % 8);
        self.bytes.update(
            (bit / 8) as usize,
            #[inline(always)]
            move |word| *word = (u64::from_le_bytes(*word) & kept | placed).to_le_bytes(),
        );
    }
}

impl<B: RandomAccess> Slots<B> {
    /// One load in nine spans two cache lines, so both of its ends are prefetched.
    #[inline(always)]
    pub(crate) fn prefetch(&self, bucket: u64) {
        let offset = (self.bit_of(SlotIndex { bucket, slot: 0 }) / 8) as usize;
        prefetch(self.bytes.prefetchable(), offset);
        prefetch(self.bytes.prefetchable(), offset + PADDING_BYTES as usize);
    }

    /// Prefetches both buckets, unless the slots take fewer than `from_bytes`. Says whether it did.
    #[inline(always)]
    pub(crate) fn prefetch_both(&self, from_bytes: usize, both: impl FnOnce() -> [u64; 2]) -> bool {
        let bytes = self.bytes.prefetchable();
        if bytes.len() < from_bytes {
            return false;
        }
        let plain = self.over(bytes);
        both().into_iter().for_each(|bucket| plain.prefetch(bucket));
        true
    }

    #[inline(always)]
    pub(crate) fn get(&self, place: SlotIndex) -> u64 {
        self.bits_from(place) & self.mask()
    }

    /// The first slot of the bucket that holds `value`, apart from the bits of `ignored`.
    #[inline(always)]
    pub(crate) fn find(&self, bucket: u64, value: u64, ignored: u64) -> Option<SlotIndex> {
        let mut first = 0;
        while first < u32::from(self.bucket_size) {
            let bits = self.bits_from(SlotIndex { bucket, slot: first as u8 });
            let equal = self.equal_slots(bits, value, ignored);
            if equal != 0 {
                // The last load of a long bucket reaches into the next bucket.
                let slot = first + u32::from(self.slot_at(equal.trailing_zeros()));
                return (slot < self.bucket_size.into())
                    .then_some(SlotIndex { bucket, slot: slot as u8 });
            }
            first += u32::from(self.slots_per_load);
        }
        None
    }

    /// Does either bucket hold `value`? Branch-free where a bucket fits one load.
    #[inline(always)]
    pub(crate) fn either_holds(&self, [a, b]: [u64; 2], value: u64) -> bool {
        if self.slots_per_load < self.bucket_size {
            return self.find_in_either([a, b], value, 0).is_some();
        }
        let [in_a, in_b] = self.equal_slots_in_both([a, b], value, 0);
        in_a | in_b != 0
    }

    /// The lowest slot of either bucket that holds `value`. When the search is for a free slot, the
    /// lowest is most likely in the emptier bucket, and filling buckets evenly puts off evictions.
    #[inline(always)]
    pub(crate) fn find_in_either(
        &self,
        [a, b]: [u64; 2],
        value: u64,
        ignored: u64,
    ) -> Option<SlotIndex> {
        if self.slots_per_load < self.bucket_size {
            let places = [self.find(a, value, ignored), self.find(b, value, ignored)];
            return places.into_iter().flatten().min_by_key(|place| place.slot);
        }
        self.lowest_of([a, b], self.equal_slots_in_both([a, b], value, ignored))
    }

    /// [`Self::either_holds`], and the free slot that [`Self::find_in_either`] gives, from one read
    /// of the buckets.
    #[inline(always)]
    pub(crate) fn holds_and_free(&self, [a, b]: [u64; 2], value: u64) -> (bool, Option<SlotIndex>) {
        if self.slots_per_load < self.bucket_size {
            return (self.either_holds([a, b], value), self.find_in_either([a, b], 0, 0));
        }
        let in_a = self.bits_from(SlotIndex { bucket: a, slot: 0 });
        let in_b = self.bits_from(SlotIndex { bucket: b, slot: 0 });
        let is_held = self.equal_slots(in_a, value, 0) | self.equal_slots(in_b, value, 0) != 0;
        let free = [self.equal_slots(in_a, 0, 0), self.equal_slots(in_b, 0, 0)];
        (is_held, self.lowest_of([a, b], free))
    }

    /// The lowest of the slots that [`Self::equal_slots`] found in two buckets.
    #[inline(always)]
    fn lowest_of(&self, [a, b]: [u64; 2], [in_a, in_b]: [u64; 2]) -> Option<SlotIndex> {
        let in_a = in_a.trailing_zeros();
        let in_b = in_b.trailing_zeros();
        let bucket = std::hint::select_unpredictable(in_a <= in_b, a, b);
        let bit = in_a.min(in_b);
        (bit < u64::BITS).then(|| SlotIndex { bucket, slot: self.slot_at(bit) })
    }

    /// `bit / width` for a bit of one load, without a division.
    #[inline(always)]
    fn slot_at(&self, bit: u32) -> u8 {
        ((bit * u32::from(self.width_reciprocal)) >> RECIPROCAL_BITS) as u8
    }

    /// Compares all slots of one load at once, by the usual test for a zero field in a word. The
    /// result's lowest set bit lies in the first equal slot; higher ones may be false.
    #[inline(always)]
    fn equal_slots(&self, bits: u64, value: u64, ignored: u64) -> u64 {
        let differences = (bits ^ (value * self.lows)) & !(ignored * self.lows);
        differences.wrapping_sub(self.lows) & !differences & self.lows << (self.width - 1)
    }

    /// For buckets that fit one load each.
    #[inline(always)]
    fn equal_slots_in_both(&self, [a, b]: [u64; 2], value: u64, ignored: u64) -> [u64; 2] {
        let in_a = self.bits_from(SlotIndex { bucket: a, slot: 0 });
        let in_b = self.bits_from(SlotIndex { bucket: b, slot: 0 });
        [self.equal_slots(in_a, value, ignored), self.equal_slots(in_b, value, ignored)]
    }

    #[inline(always)]
    fn bits_from(&self, place: SlotIndex) -> u64 {
        let bit = self.bit_of(place);
        u64::from_le_bytes(self.bytes.load((bit / 8) as usize)) >> (bit % 8)
    }

    #[inline(always)]
    fn bit_of(&self, place: SlotIndex) -> u64 {
        place.bucket * u64::from(self.bucket_bits) + u64::from(place.slot) * u64::from(self.width)
    }

    #[inline(always)]
    fn mask(&self) -> u64 {
        (1 << self.width) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acts_as_an_array_at_every_width() {
        let mut random = fastrand::Rng::with_seed(4);
        for width in 4..=WIDTH_MAX {
            for size in [1, 2, 3, 4, 9, 255] {
                let bytes = Region::empty(Slots::bytes_for(3, size, width), 1).unwrap();
                let mut slots = Slots::new(bytes, size, width);
                let mut model = vec![vec![0; size.into()]; 3];
                let values = [0, 1, 2, (1 << width) - 1, random.u64(..1 << width)];
                for _ in 0..200 {
                    let place = SlotIndex { bucket: random.u64(..3), slot: random.u8(..size) };
                    let [value, wanted] = [(); 2].map(|()| values[random.usize(..5)]);
                    slots.set(place, value);
                    model[place.bucket as usize][usize::from(place.slot)] = value;
                    assert_eq!(slots.get(place), value);
                    let first = |bucket: usize| model[bucket].iter().position(|&it| it == wanted);
                    for bucket in 0..3 {
                        let found = slots.find(bucket as u64, wanted, 0);
                        assert_eq!(found.map(|place| place.slot.into()), first(bucket));
                    }
                    let expected = first(0).or(first(2)).is_some();
                    assert_eq!(slots.either_holds([0, 2], wanted), expected);
                }
            }
        }
    }
}
