//! A batch whose items are hashed, and their memory prefetched, ahead of their turn.

/// Items are prepared this many in a row, so that the CPU can overlap their hashes and page walks.
/// Longer bursts gain with small pages, but with huge ones they outrun what Zen 3 can fetch at once.
const BURST: usize = 8;

/// At least one burst is always waiting. More would queue up behind the CPU's page walks.
const RING: usize = 2 * BURST;

/// Where an address is itself in memory, the second prefetch runs this many items ahead.
const SECOND_LEAD: usize = 5;

pub(crate) struct PrefetchRing<I, P> {
    items: I,
    ring: [P; RING],
    prepared: usize,
    taken: usize,
    revisited: usize,
}

impl<I: Iterator, P: Copy + Default> PrefetchRing<I, P> {
    #[inline(always)]
    pub(crate) fn new(items: I) -> Self {
        Self { items, ring: [P::default(); RING], prepared: 0, taken: 0, revisited: 0 }
    }

    /// Prepares more items, if it is time to. `prepare` must not depend on anything that the items in
    /// between can change. The items must stay ended once they have ended.
    ///
    /// `prefetch` has a loop of its own: one that misses the TLB holds up the core until its page walk
    /// ends, so only those with little between them overlap their walks.
    #[inline(always)]
    pub(crate) fn fill(&mut self, prepare: impl Fn(I::Item) -> P, prefetch: impl Fn(&P)) {
        let mut is_due = self.taken.is_multiple_of(BURST);
        while is_due {
            let mut prepared = self.prepared;
            let end = self.prepared + BURST;
            while prepared < end
                && let Some(item) = self.items.next()
            {
                self.ring[prepared % RING] = prepare(item);
                prepared += 1;
            }
            for at in self.prepared..prepared {
                prefetch(&self.ring[at % RING]);
            }
            self.prepared = prepared;
            // The first burst has none ahead of it, so a second follows at once.
            is_due = prepared == end && end == BURST;
        }
    }

    /// The next item in order.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Option<P> {
        if self.taken == self.prepared {
            return None;
        }
        self.taken += 1;
        Some(self.ring[(self.taken - 1) % RING])
    }

    /// Shows each prepared item once more, shortly before its turn.
    #[inline(always)]
    pub(crate) fn revisit(&mut self, visit: impl Fn(&mut P)) {
        self.revisited = self.revisited.max(self.taken);
        while self.revisited < self.prepared.min(self.taken + 1 + SECOND_LEAD) {
            visit(&mut self.ring[self.revisited % RING]);
            self.revisited += 1;
        }
    }
}

/// What handling one item gives: nothing, or a `Result` whose error ends the batch.
pub(crate) trait Step {
    const CONTINUE: Self;

    fn ends_batch(&self) -> bool;
}

impl Step for () {
    const CONTINUE: Self = ();

    #[inline(always)]
    fn ends_batch(&self) -> bool {
        false
    }
}

impl<E> Step for Result<(), E> {
    const CONTINUE: Self = Ok(());

    #[inline(always)]
    fn ends_batch(&self) -> bool {
        self.is_err()
    }
}

/// `prepare` hashes an item, several items before `apply` gets the result. Both may use the kernel. It
/// evaluates to the last [`Step`].
///
/// An item that touches a cache line or two has them fetched by `prefetch`. One that touches many is
/// quicker if `prepare` fetches them, between the hashes.
///
/// The last, optional part is a second prefetch, whose address the first has fetched. It may
/// complete what `prepare` gave.
macro_rules! for_each_prefetched {
    ($items:expr, |$kernel:ident, $item:pat_param| $prepare:expr, $(prefetch: |$fetched:pat_param| $prefetch:expr,)? |$prepared:pat_param| $apply:expr $(, if let $pattern:pat = $source:expr => |$soon:pat_param| $second:expr)? $(,)?) => {{
        let mut ring = $crate::cpu::batch::PrefetchRing::new($items);
        $crate::cpu::with_kernel!(|$kernel| loop {
            ring.fill(
                #[inline(always)]
                |$item| $prepare,
                #[inline(always)]
                |_prepared| {
                    $(let $fetched = _prepared; $prefetch;)?
                },
            );
            $(if let $pattern = $source {
                ring.revisit(
                    #[inline(always)]
                    |$soon| $second,
                );
            })?
            let Some($prepared) = ring.take() else { break $crate::cpu::batch::Step::CONTINUE };
            let step = $apply;
            if $crate::cpu::batch::Step::ends_batch(&step) {
                break step;
            }
        })
    }};
}
pub(crate) use for_each_prefetched;
