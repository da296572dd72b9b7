//! One page of a quotient table: 256 buckets, in one run of words. Part of format version 2.
//!
//! ```text
//! unary:   for each bucket a 0, and then a 1 for each of its entries; zeros to the end of a word
//! entries: `width` bits each, by bucket, newest first; zeros to the end of a word
//! entry:   from the top, the first bits of the hash's remainder | 1 | zeros
//! ```
//!
//! Bits run from the lowest of each 64-bit word. An entry is *void* when splits have used up its
//! remainder; it then matches every item in its bucket.

use std::hint::select_unpredictable;
use std::ops::Deref;

use crate::base::array::{allocation_step, charged, count_ones};
use crate::base::error::{Result, verify};
use crate::base::heap::heap_blocks;
use crate::cpu::{Kernel, Line};
use crate::storage::{CUT_SHORT, Packed};

pub(super) const BUCKETS: usize = 256;

/// A page counts its entries for each group of this many buckets, so that a lookup scans only one
/// group's unary counts.
const GROUP_BUCKETS: usize = 32;
const GROUPS: usize = BUCKETS / GROUP_BUCKETS;

/// A group's count has one byte.
pub(super) const ENTRIES_MAX: usize = GROUPS * u8::MAX as usize;

/// By chance a group has at most 80 entries on average, and never this many. Only items that were
/// chosen to collide reach this limit. It leaves room below 256 for the void entries that splits
/// double.
const GROUP_ENTRIES_MAX: u8 = 224;

/// How entries of one width lie side by side in a word, to be compared at once.
#[derive(Clone, Copy)]
pub(crate) struct Packing {
    /// The lowest bit of each entry.
    lows: u64,
    width: u8,
    /// The bits of all the entries in a word, which is under 64.
    bits: u8,
}

impl Packing {
    pub(super) fn new(width: u8) -> Self {
        let bits = 63 / width * width;
        Self { lows: ((1 << bits) - 1) / ((1 << width) - 1), width, bits }
    }

    #[inline(always)]
    pub(super) fn width(self) -> usize {
        self.width.into()
    }

    fn void(self) -> u64 {
        1 << (self.width - 1)
    }

    /// The top bit of each entry whose bits above its lowest 1 are those of `query`.
    #[inline(always)]
    fn matches(self, entries: u64, query: u64) -> u64 {
        let highs = self.lows << (self.width - 1);
        let ignored = (entries | highs) ^ (entries | highs).wrapping_sub(self.lows);
        let differences = (entries ^ (query * self.lows)) & !ignored & ((1 << self.bits) - 1);
        !((differences >> 1) + (highs - self.lows)) & highs
    }
}

/// Where a bucket's entries are.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    bucket: u8,
    first: usize,
    len: usize,
}

/// The number of entries in each group, a byte each. They are held as one word, since loading a word
/// right after storing one of its bytes would stall.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct GroupEntries(u64);

impl GroupEntries {
    #[inline(always)]
    pub(super) fn from_word(word: u64) -> Self {
        Self(word)
    }

    pub(super) fn to_word(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub(super) fn total(self) -> usize {
        sum_of_bytes(self.0)
    }

    #[inline(always)]
    fn of(self, group: usize) -> u8 {
        (self.0 >> (8 * group)) as u8
    }

    #[inline(always)]
    fn before(self, group: usize) -> usize {
        sum_of_bytes(self.0 & ((1 << (8 * group)) - 1))
    }
}

/// `W` is the page's own words, or a reference to words elsewhere. Those may run on past the page.
#[derive(Clone, Copy, Default)]
pub(crate) struct Page<W = Box<[u64]>> {
    pub(super) words: W,
    pub(super) group_entries: GroupEntries,
}

heap_blocks!(Page { words });

#[inline(always)]
fn sum_of_bytes(word: u64) -> usize {
    const EVEN: u64 = 0x00ff_00ff_00ff_00ff;
    (((word & EVEN) + (word >> 8 & EVEN)).wrapping_mul(0x0001_0001_0001_0001) >> 48) as usize
}

/// There is always a zero after the last bucket's ones.
#[inline(always)]
fn unary_words(entries: usize) -> usize {
    (BUCKETS + entries) / 64 + 1
}

#[inline(always)]
pub(super) fn used_words(entries: usize, packing: Packing) -> usize {
    unary_words(entries) + (entries * packing.width()).div_ceil(64)
}

/// Rounded up to a size class of the allocator.
fn room_for(words: usize) -> Box<[u64]> {
    vec![0; charged(8 * words as u64) as usize / 8].into()
}

/// Sets bits that are zero.
#[inline(always)]
fn put_bits(words: &mut [u64], at: usize, value: u64) {
    words[at / 64] |= value << (at % 64);
    if let Some(next) = words.get_mut(at / 64 + 1) {
        *next |= value >> 1 >> (63 - at % 64);
    }
}

impl Page {
    /// A page of pairs of bucket and entry, which keep their order within a bucket.
    #[inline(always)]
    pub(super) fn of(entries: &[(u8, u64)], packing: Packing) -> Self {
        let mut next = [0_u32; BUCKETS];
        entries.iter().for_each(|&(bucket, _)| next[usize::from(bucket)] += 1);
        let mut group_entries = [0; GROUPS];
        for (group, counts) in next.chunks(GROUP_BUCKETS).enumerate() {
            let Ok(sum) = counts.iter().sum::<u32>().try_into() else {
                return Self::with_void_group(entries, group, packing);
            };
            group_entries[group] = sum;
        }
        next.iter_mut().fold(0, |first, count| first + std::mem::replace(count, first));
        let mut words = room_for(used_words(entries.len(), packing));
        let (unary, packed) = words.split_at_mut(unary_words(entries.len()));
        for &(bucket, entry) in entries {
            let index = next[usize::from(bucket)] as usize;
            next[usize::from(bucket)] += 1;
            let one = usize::from(bucket) + 1 + index;
            unary[one / 64] |= 1 << (one % 64);
            put_bits(packed, index * packing.width(), entry);
        }
        Self { words, group_entries: GroupEntries(u64::from_le_bytes(group_entries)) }
    }

    /// Only corrupt data overfills a group. The group then gets void entries, which match every
    /// item, so no item is lost.
    #[cold]
    #[inline(never)]
    fn with_void_group(entries: &[(u8, u64)], group: usize, packing: Packing) -> Self {
        let is_inside = |bucket: u8| usize::from(bucket) / GROUP_BUCKETS == group;
        let voids = (0..=u8::MAX).filter(|&it| is_inside(it)).map(|it| (it, packing.void()));
        let others = entries.iter().copied().filter(|&(bucket, _)| !is_inside(bucket));
        Self::of(&voids.chain(others).collect::<Vec<_>>(), packing)
    }

    #[inline(always)]
    pub(super) fn as_ref(&self) -> Page<&[u64]> {
        Page { words: &self.words, group_entries: self.group_entries }
    }

    /// The parts of the page, which has room for one more entry.
    #[inline(always)]
    pub(super) fn with_room(&mut self, packing: Packing) -> (&mut [u64], &mut GroupEntries) {
        let needed = used_words(self.len() + 1, packing);
        if needed > self.words.len() {
            self.lengthen(needed);
        }
        (&mut self.words, &mut self.group_entries)
    }

    #[cold]
    fn lengthen(&mut self, needed: usize) {
        let mut words = room_for(needed);
        words[..self.words.len()].copy_from_slice(&self.words);
        self.words = words;
    }

    /// Undoes a split. An entry that is then too long came after the split, and is left out.
    pub(super) fn joined(halves: [&Self; 2], packing: Packing) -> Self {
        let mut entries = Vec::<(u8, u64)>::new();
        let void = packing.void();
        for (half, page) in halves.into_iter().enumerate() {
            // Where the last void entry of an even bucket went, until its twin comes.
            let mut twin: Option<(usize, usize)> = None;
            page.for_each(packing, |bucket, entry| {
                if let Some((_, at)) = twin.take_if(|it| entry == void && it.0 + 1 == bucket) {
                    entries[at].1 = void;
                } else if entry & 1 == 0 {
                    if entry == void && bucket % 2 == 0 {
                        twin = Some((bucket, entries.len()));
                    }
                    let first_bit = void * (bucket % 2) as u64;
                    entries.push((((half * BUCKETS + bucket) / 2) as u8, first_bit | entry >> 1));
                }
            });
        }
        Self::of(&entries, packing)
    }

    /// Reads what [`Page::write`] wrote. Any bits are a valid entry, so only the counts are
    /// checked.
    #[inline(always)]
    pub(super) fn read(
        kernel: impl Kernel,
        data: &mut Packed<'_>,
        packing: Packing,
    ) -> Result<Self> {
        let len = data.unsigned::<2>()? as usize;
        let stored = data.0.split_off(..8 * used_words(len, packing)).ok_or(CUT_SHORT)?;
        let mut page = Self { words: room_for(stored.len() / 8), ..Self::default() };
        for (word, &bytes) in page.words.iter_mut().zip(stored.as_chunks().0) {
            *word = u64::from_le_bytes(bytes);
        }
        let unary_len = unary_words(len);
        let unary_end = BUCKETS + len;
        let is_sound = count_ones(&stored[..8 * unary_len]) == len as u64
            && page.words[0] & 1 == 0
            && page.words[unary_len - 1] >> (unary_end % 64) == 0
            && page.bits_from(64 * unary_len + len * packing.width()) == 0;
        verify(is_sound, "a page's counts do not match its entries")?;
        let mut start = 0;
        for group in 0..GROUPS {
            let end = page.select_zero(kernel, start, GROUP_BUCKETS as u32);
            let entries = u8::try_from(end - start - GROUP_BUCKETS);
            verify(entries.is_ok(), "a page has too many entries")?;
            page.group_entries.0 |= u64::from(entries.unwrap_or_default()) << (8 * group);
            start = end;
        }
        Ok(page)
    }
}

impl<W: Deref<Target = [u64]>> Page<W> {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.group_entries.total()
    }

    /// What the page counts for in the reported size, wherever it lies.
    pub(super) fn bytes(&self, packing: Packing) -> u64 {
        charged(8 * used_words(self.len(), packing) as u64)
    }

    /// The 64 bits from `at` on.
    #[inline(always)]
    fn bits_from(&self, at: usize) -> u64 {
        let word = |index: usize| self.words.get(index).copied().unwrap_or(0);
        word(at / 64) >> (at % 64) | word(at / 64 + 1) << 1 << (63 - at % 64)
    }

    /// The index of the first zero bit from `at` on that has `rank` other zeros before it.
    #[inline(always)]
    fn select_zero(&self, kernel: impl Kernel, mut at: usize, mut rank: u32) -> usize {
        loop {
            // The zero is nearly always in the next two words. Which of the two cannot be
            // predicted.
            let first = !self.bits_from(at);
            let second = !self.bits_from(at + 64);
            let later = (second, at + 64, rank.wrapping_sub(first.count_ones()));
            let (zeros, from, left) =
                select_unpredictable(rank < first.count_ones(), (first, at, rank), later);
            if left < zeros.count_ones() {
                return from + kernel.select(zeros, left) as usize;
            }
            (at, rank) = (at + 128, left - zeros.count_ones());
        }
    }

    /// The first word of the unary counts of the bucket's group, and the word where the bucket's
    /// entries most likely start.
    #[inline(always)]
    fn likely_words(&self, bucket: u8, packing: Packing) -> (usize, usize) {
        let group = usize::from(bucket) / GROUP_BUCKETS;
        let rank = usize::from(bucket) % GROUP_BUCKETS;
        let before = self.group_entries.before(group);
        let first = before + usize::from(self.group_entries.of(group)) * rank / GROUP_BUCKETS;
        let entries = unary_words(self.len()) + first * packing.width() / 64;
        ((group * GROUP_BUCKETS + before) / 64, entries)
    }

    /// The lines that a lookup reads. Each of its two runs of words may span two lines.
    #[inline(always)]
    pub(super) fn lookup_lines(&self, bucket: u8, packing: Packing) -> [Line; 4] {
        let (unary, entries) = self.likely_words(bucket, packing);
        let line = |word| Line::of(&self.words, word);
        [line(unary), line(unary + 2), line(entries - 1), line(entries + 2)]
    }

    /// The lines that an insert moves.
    #[inline(always)]
    pub(super) fn insert_lines(&self, bucket: u8, packing: Packing) -> [Line; 7] {
        let (unary, entries) = self.likely_words(bucket, packing);
        let last = used_words(self.len(), packing) - 1;
        let line = |word| Line::of(&self.words, word);
        let moved = |nth: usize| line(last.min(entries - 1 + 8 * nth));
        let unary_end = unary_words(self.len()) - 1;
        [line(unary), line(unary_end), moved(0), moved(1), moved(2), moved(3), moved(4)]
    }

    #[inline(always)]
    pub(super) fn run(&self, kernel: impl Kernel, bucket: u8) -> Run {
        let group = usize::from(bucket) / GROUP_BUCKETS;
        let rank = usize::from(bucket) % GROUP_BUCKETS;
        let group_start = group * GROUP_BUCKETS + self.group_entries.before(group);
        let zero = self.select_zero(kernel, group_start, rank as u32);
        let mut len = 0;
        loop {
            let ones = self.bits_from(zero + 1 + len).trailing_ones() as usize;
            len += ones;
            if ones < 64 {
                return Run { bucket, first: zero - usize::from(bucket), len };
            }
        }
    }

    /// Does an entry of the run match `query`, which is an entry with a whole remainder?
    #[inline(always)]
    pub(super) fn holds(&self, run: Run, query: u64, packing: Packing) -> bool {
        let mut at = 64 * unary_words(self.len()) + run.first * packing.width();
        let mut left = run.len * packing.width();
        let mut found = 0;
        let step = packing.bits.into();
        loop {
            found |= packing.matches(self.bits_from(at), query) & ((1 << left.min(step)) - 1);
            if left <= step {
                return found != 0;
            }
            (at, left) = (at + step, left - step);
        }
    }

    #[inline(always)]
    pub(super) fn is_crowded_at(&self, bucket: u8) -> bool {
        self.group_entries.of(usize::from(bucket) / GROUP_BUCKETS) >= GROUP_ENTRIES_MAX
    }

    /// What one more entry adds to [`Self::bytes`]: most often nothing.
    #[inline(always)]
    pub(super) fn growth(&self, packing: Packing) -> u64 {
        let bytes = 8 * used_words(self.len(), packing) as u64;
        let needed = 8 * used_words(self.len() + 1, packing) as u64;
        // Both are in one size class unless a multiple of the step lies between them.
        let step = allocation_step(bytes);
        if (bytes - 1) ^ (needed - 1) < step { 0 } else { charged(needed) - charged(bytes) }
    }

    /// Visits each bucket and entry in order.
    #[inline(always)]
    fn for_each(&self, packing: Packing, mut visit: impl FnMut(usize, u64)) {
        let unary_len = unary_words(self.len());
        let mut index = 0;
        for (word, mut ones) in self.words[..unary_len].iter().copied().enumerate() {
            while ones != 0 {
                let bucket = 64 * word + ones.trailing_zeros() as usize - index - 1;
                let bits = self.bits_from(64 * unary_len + index * packing.width());
                visit(bucket, bits & ((1 << packing.width) - 1));
                (ones, index) = (ones & (ones - 1), index + 1);
            }
        }
    }

    /// The pages for the two halves of this one's hashes. Each entry gives the first bit of its
    /// remainder to its bucket's number, and a void entry goes to both buckets.
    #[inline(always)]
    pub(super) fn split(&self, packing: Packing) -> [Page; 2] {
        let mut entries = Vec::with_capacity(self.len() + 16);
        let void = packing.void();
        self.for_each(packing, |bucket, entry| match entry & (void - 1) {
            0 => entries.extend([0, 1].map(|bit| ((2 * bucket + bit) as u8, void))),
            rest => entries.push(((2 * bucket + usize::from(entry >= void)) as u8, rest << 1)),
        });
        let mut in_first = self.group_entries.before(GROUPS / 2);
        if entries.len() > self.len() {
            self.for_each(packing, |bucket, entry| {
                in_first += usize::from(bucket < BUCKETS / 2 && entry & (void - 1) == 0);
            });
        }
        let (first, second) = entries.split_at(in_first);
        [Page::of(first, packing), Page::of(second, packing)]
    }

    /// Appends `u16 entries | the words in use`.
    pub(super) fn write(&self, data: &mut Vec<u8>, packing: Packing) {
        data.extend((self.len() as u16).to_le_bytes());
        let words = &self.words[..used_words(self.len(), packing)];
        data.extend(words.iter().flat_map(|word| word.to_le_bytes()));
    }
}

impl Page<&mut [u64]> {
    /// The run's bucket must not be crowded. The words have room for the entry, and are zero there.
    #[inline(always)]
    pub(super) fn insert(&mut self, kernel: impl Kernel, run: Run, entry: u64, packing: Packing) {
        let len = self.len();
        let unary_len = unary_words(len + 1);
        if unary_len > unary_words(len) {
            add_unary_word(self.words, len, packing);
        }
        let one = usize::from(run.bucket) + run.first + 1;
        let at = 64 * unary_len + run.first * packing.width();
        kernel.open_gap(self.words, used_words(len + 1, packing), at, packing.width.into());
        kernel.open_gap(self.words, unary_len, one, 1);
        self.words[one / 64] |= 1 << (one % 64);
        put_bits(self.words, at, entry);
        self.group_entries.0 += 1 << (8 * (usize::from(run.bucket) / GROUP_BUCKETS));
    }
}

#[cold]
fn add_unary_word(words: &mut [u64], entries: usize, packing: Packing) {
    let unary_len = unary_words(entries);
    words.copy_within(unary_len..used_words(entries, packing), unary_len + 1);
    words[unary_len] = 0;
}
