//! Hides latency in a batch: items are hashed, and their memory asked for, ahead of their turn.

/// Items are prepared this many in a row, so that the CPU can overlap their hashes.
const BURST: usize = 8;

/// At least one burst is always waiting. More would queue up behind the CPU's page walks.
const RING: usize = 2 * BURST;

pub(crate) struct PrefetchRing<I, P> {
    items: I,
    ring: [P; RING],
    prepared: usize,
    taken: usize,
}

impl<I: Iterator, P: Copy + Default> PrefetchRing<I, P> {
    #[inline(always)]
    pub(crate) fn new(items: I) -> Self {
        Self { items, ring: [P::default(); RING], prepared: 0, taken: 0 }
    }

    /// The next item in order. `prepare` must not depend on anything that the items in between can
    /// change. The items must stay ended once they have ended.
    #[inline(always)]
    pub(crate) fn next(&mut self, prepare: impl Fn(I::Item) -> P) -> Option<P> {
        if self.taken.is_multiple_of(BURST) {
            let mut prepared = self.prepared;
            while prepared < self.taken + RING
                && let Some(item) = self.items.next()
            {
                self.ring[prepared % RING] = prepare(item);
                prepared += 1;
            }
            self.prepared = prepared;
        }
        if self.taken == self.prepared {
            return None;
        }
        self.taken += 1;
        Some(self.ring[(self.taken - 1) % RING])
    }
}
