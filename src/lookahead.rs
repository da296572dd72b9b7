//! Hides memory latency in a batch: items are prepared some way ahead of their turn.

/// Enough items to cover a miss in both the TLB and the caches.
const DISTANCE: usize = 16;

pub(crate) struct Lookahead<I, P> {
    items: I,
    ring: [P; DISTANCE],
    prepared: usize,
    taken: usize,
}

impl<I: Iterator, P: Copy + Default> Lookahead<std::iter::Fuse<I>, P> {
    #[inline(always)]
    pub(crate) fn new(items: I) -> Self {
        Self { items: items.fuse(), ring: [P::default(); DISTANCE], prepared: 0, taken: 0 }
    }

    /// The next item in order. `prepare` hashes and prefetches, and must not depend on anything
    /// that the items in between can change.
    #[inline(always)]
    pub(crate) fn next(&mut self, prepare: impl Fn(I::Item) -> P) -> Option<P> {
        while self.prepared - self.taken < DISTANCE
            && let Some(item) = self.items.next()
        {
            self.ring[self.prepared % DISTANCE] = prepare(item);
            self.prepared += 1;
        }
        if self.taken == self.prepared {
            return None;
        }
        self.taken += 1;
        Some(self.ring[(self.taken - 1) % DISTANCE])
    }
}
