//! An array of cells that each have a word for every live slice of a window. Part of the format of
//! windowed sketches.
//!
//! Opening a slice touches no cell. Each group of cells keeps the tick of its last write, and the
//! next write to the group moves its words up to their new ages.
//!
//! ```text
//! group: tick | cell 0: a word for each age | cell 1 | cell 2 | cell 3
//! ```
//!
//! The tick is truncated to one word. With words of 4 bytes, a group that lies untouched for a
//! multiple of 2^32 slices, which is two years or more, shows its old counts for one more window.

use crate::base::access::RandomAccess;
use crate::base::array::clear;
use crate::base::budget::{Budget, Deferring};
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::base::region::Region;
use crate::base::window::Window;
use crate::cpu::{LANES, prefetch};
use crate::storage::{Sink, Source};

/// Larger groups would spread a cell and its tick over more cache lines. Smaller groups would take
/// more memory.
const GROUP_CELLS: usize = 4;

/// Words have `N` bytes, and are 0 when empty. While the array is sparse, its unit is a group.
#[derive(Clone)]
pub(crate) struct Sliced<const N: usize> {
    bytes: Region,
    ring_len: u16,
    /// Whether the owner calls [`Self::settle`] before its writes.
    may_be_sparse: bool,
}

heap_blocks!(impl[const N: usize] Sliced<N> { bytes });

impl<const N: usize> Sliced<N> {
    #[inline(always)]
    fn group_bytes_for(ring_len: usize) -> usize {
        N * (1 + GROUP_CELLS * ring_len)
    }

    pub(crate) fn bytes_for(cells: u64, window: Window) -> u64 {
        let group_bytes = Self::group_bytes_for(window.ring_len());
        cells.div_ceil(GROUP_CELLS as u64).saturating_mul(group_bytes as u64)
    }

    pub(crate) fn plain(cells: u64, window: Window) -> Result<Self> {
        let bytes = Region::zeroed(Self::bytes_for(cells, window))?;
        Ok(Self { bytes, ring_len: window.ring_len() as u16, may_be_sparse: false })
    }

    /// It starts sparse if its length allows.
    pub(crate) fn empty(cells: u64, window: Window) -> Result<Self> {
        let ring_len = window.ring_len();
        let bytes = Region::empty(Self::bytes_for(cells, window), Self::group_bytes_for(ring_len))?;
        Ok(Self { bytes, ring_len: ring_len as u16, may_be_sparse: true })
    }

    /// The budget for a value that has such an [`Self::empty`] array.
    pub(crate) fn deferring(cells: u64, window: Window, budget: &dyn Budget) -> Deferring<'_> {
        let group_bytes = Self::group_bytes_for(window.ring_len());
        Deferring::array(Self::bytes_for(cells, window), group_bytes, budget)
    }

    #[inline(always)]
    fn ring_len(&self) -> usize {
        self.ring_len.into()
    }

    #[inline(always)]
    fn group_bytes(&self) -> usize {
        Self::group_bytes_for(self.ring_len())
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &Region {
        &self.bytes
    }

    /// See [`Region::settle`].
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        self.bytes.settle();
    }

    /// Comes before a write to all cells, which [`Self::shrink`] follows.
    pub(crate) fn expand(&mut self, budget: &dyn Budget) -> Result<&mut [u8]> {
        self.bytes.expand(budget)
    }

    pub(crate) fn shrink(&mut self) {
        if self.may_be_sparse {
            self.bytes.shrink(self.group_bytes());
        }
    }

    /// Any content is valid.
    pub(crate) fn load(&mut self, source: &mut dyn Source, budget: &dyn Budget) -> Result<()> {
        source.pieces(self.expand(budget)?).map(|()| self.shrink())
    }

    pub(crate) fn save(&self, sink: &mut dyn Sink) {
        sink.pieces(&self.bytes.to_plain());
    }

    pub(crate) fn clear(&mut self) {
        match self.may_be_sparse {
            true => self.bytes.clear(self.group_bytes()),
            false => clear(self.bytes.plain_mut()),
        }
    }

    #[inline(always)]
    pub(crate) fn words_mut(&mut self) -> &mut [[u8; N]] {
        self.bytes.opened().as_chunks_mut().0
    }

    /// The indexes of the cell's tick and of its first word, in the plain array.
    #[inline(always)]
    fn locate(&self, cell: usize) -> (usize, usize) {
        let group = cell / GROUP_CELLS;
        (group * (1 + GROUP_CELLS * self.ring_len()), cell * self.ring_len() + group + 1)
    }

    /// Words that include the cell's, and the indexes of its tick and of its first word among them.
    #[inline(always)]
    fn words_of(&self, cell: usize) -> (&[[u8; N]], usize, usize) {
        let (group, first) = self.locate(cell);
        match self.bytes.as_plain() {
            Some(bytes) => (bytes.as_chunks().0, group, first),
            None => {
                (self.bytes.unit(N * group, self.group_bytes()).as_chunks().0, 0, first - group)
            }
        }
    }

    /// How many slices have opened since a group's last write, up to all of them.
    #[inline(always)]
    fn lag(&self, group_tick: [u8; N], tick: u64) -> usize {
        let mut stored = [0; 8];
        stored[..N].copy_from_slice(&group_tick);
        let lag = tick.wrapping_sub(u64::from_le_bytes(stored)) & u64::MAX >> (64 - 8 * N);
        lag.min(self.ring_len.into()) as usize
    }

    /// The age of the cell's newest word at this tick, and its words that are still alive.
    #[inline(always)]
    pub(crate) fn live(&self, cell: usize, tick: u64) -> (usize, &[[u8; N]]) {
        let (words, group, first) = self.words_of(cell);
        let lag = self.lag(words[group], tick);
        (lag, &words[first..first + self.ring_len() - lag])
    }

    /// The cell's word of this age.
    pub(crate) fn word(&self, cell: usize, tick: u64, age: usize) -> [u8; N] {
        let (youngest, words) = self.live(cell, tick);
        age.checked_sub(youngest).map_or([0; N], |index| words[index])
    }

    /// Brings the cell up to this tick, and gives the index of its word of age 0 in
    /// [`Self::words_mut`]. That index holds while only later cells are opened.
    #[inline(always)]
    pub(crate) fn open(&mut self, cell: usize, tick: u64) -> usize {
        let (group, first) = self.locate(cell);
        match self.bytes.as_plain() {
            Some(bytes) if bytes.as_chunks::<N>().0[group] == tick.to_le_bytes()[..N] => first,
            _ => self.open_group(group, tick) + first - group,
        }
    }

    /// [`Self::open`] for several cells in rising order, with one branch for all.
    #[inline(always)]
    pub(crate) fn open_lanes(&mut self, cells: &[usize], tick: u64) -> [usize; LANES] {
        let mut firsts = [0; LANES];
        if let Some(bytes) = self.bytes.as_plain() {
            let words = bytes.as_chunks::<N>().0;
            let mut is_stale = false;
            for (first, &cell) in firsts.iter_mut().zip(cells) {
                let group;
                (group, *first) = self.locate(cell);
                is_stale |= words[group] != tick.to_le_bytes()[..N];
            }
            if !is_stale {
                return firsts;
            }
        }
        firsts.iter_mut().zip(cells).for_each(|(first, &cell)| *first = self.open(cell, tick));
        firsts
    }

    /// The words from age 1 on, of a cell that is up to date.
    #[inline(always)]
    pub(crate) fn older(&self, cell: usize) -> &[[u8; N]] {
        let (words, _, first) = self.words_of(cell);
        &words[first + 1..first + self.ring_len()]
    }

    /// The cell's words by age.
    #[inline(always)]
    pub(crate) fn open_all(&mut self, cell: usize, tick: u64) -> &mut [[u8; N]] {
        let first = self.open(cell, tick);
        let len = self.ring_len();
        &mut self.words_mut()[first..first + len]
    }

    /// Moves the group's words up to their ages at this tick. Gives the index of its tick in
    /// [`Self::words_mut`].
    #[cold]
    #[inline(never)]
    fn open_group(&mut self, group: usize, tick: u64) -> usize {
        let group = self.bytes.open(N * group) / N;
        let group_tick = self.words_mut()[group];
        let lag = self.lag(group_tick, tick);
        let len = self.ring_len();
        let words = &mut self.words_mut()[group..=group + GROUP_CELLS * len];
        words[0].copy_from_slice(&tick.to_le_bytes()[..N]);
        if lag == len {
            words[1..].fill([0; N]);
        } else if lag > 0 {
            for cell in words[1..].chunks_mut(len) {
                cell.copy_within(..len - lag, lag);
                cell[..lag].fill([0; N]);
            }
        }
        group
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, cell: usize) {
        let words = self.bytes.prefetchable().as_chunks::<N>().0;
        let (group, first) = self.locate(cell);
        prefetch(words, group);
        prefetch(words, first + self.ring_len() / 2);
    }
}

impl Sliced<4> {
    /// The sum of the cell's live words, where the words are counts.
    #[inline(always)]
    pub(crate) fn sum(&self, cell: usize, tick: u64) -> u64 {
        sum(self.live(cell, tick).1)
    }

    /// Adds to the open slice, and returns the sum over all.
    #[inline(always)]
    pub(crate) fn raise(&mut self, cell: usize, tick: u64, step: u32) -> u64 {
        let (open, older) = self.open_all(cell, tick).split_at_mut(1);
        let count = u32::from_le_bytes(open[0]).saturating_add(step);
        open[0] = count.to_le_bytes();
        u64::from(count) + sum(older)
    }
}

/// The usual four words are summed without a loop.
#[inline(always)]
fn sum(words: &[[u8; 4]]) -> u64 {
    let count = |&word: &[u8; 4]| u64::from(u32::from_le_bytes(word));
    match <&[_; 4]>::try_from(words) {
        Ok(four) => four.iter().map(count).sum(),
        Err(_) => words.iter().map(count).sum(),
    }
}

/// The events of each slice: one cell.
pub(crate) type Totals = Sliced<8>;

impl Totals {
    /// Replies give a total as a signed integer.
    pub(crate) const MAX: u64 = i64::MAX as u64;

    pub(crate) fn raise(&mut self, tick: u64, age: usize, events: u64) {
        let word = &mut self.open_all(0, tick)[age];
        *word = u64::from_le_bytes(*word).saturating_add(events).min(Self::MAX).to_le_bytes();
    }

    pub(crate) fn of_age(&self, tick: u64, age: usize) -> u64 {
        u64::from_le_bytes(self.word(0, tick, age)).min(Self::MAX)
    }

    pub(crate) fn total(&self, tick: u64) -> u64 {
        (0..self.ring_len()).fold(0, |sum, age| (sum + self.of_age(tick, age)).min(Self::MAX))
    }
}
