//! Hides memory latency in a batch: items are prepared some way ahead of their turn.

/// Enough items to cover a miss in both the TLB and the caches.
const DISTANCE: usize = 16;

pub(crate) struct Lookahead<I, P> {
    items: I,
    ring: [P; DISTANCE],
    prepared: usize,
    /// Once the items have run out: how many have been handed on.
    taken: Option<usize>,
}

impl<I: Iterator, P: Copy + Default> Lookahead<I, P> {
    #[inline(always)]
    pub(crate) fn new(items: I) -> Self {
        Self { items, ring: [P::default(); DISTANCE], prepared: 0, taken: None }
    }

    /// The next item in order. `prepare` hashes and prefetches, and must not depend on anything
    /// that the items in between can change.
    #[inline(always)]
    pub(crate) fn next(&mut self, prepare: impl Fn(I::Item) -> P) -> Option<P> {
        while self.taken.is_none() {
            let Some(item) = self.items.next() else {
                self.taken = Some(self.prepared.saturating_sub(DISTANCE));
                break;
            };
            let due = std::mem::replace(&mut self.ring[self.prepared % DISTANCE], prepare(item));
            self.prepared += 1;
            if self.prepared > DISTANCE {
                return Some(due);
            }
        }
        let taken = self.taken.filter(|&taken| taken < self.prepared)?;
        self.taken = Some(taken + 1);
        Some(self.ring[taken % DISTANCE])
    }
}
