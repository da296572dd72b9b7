//! A batch whose items are hashed, and their memory prefetched, ahead of their turn.

use arrayvec::ArrayVec;

use crate::cpu::Line;

/// Items are prepared this many in a row, so that the CPU can overlap their hashes and page walks.
/// Longer bursts help with small pages. With huge pages they exceed the prefetches that Zen 3 can
/// have in flight.
const BURST: usize = 8;

/// `RING` is [`ONE_STAGE`] or [`TWO_STAGES`].
pub(crate) struct PrefetchRing<I, P, const RING: usize> {
    items: I,
    ring: [P; RING],
    prepared: usize,
    taken: usize,
    revisited: usize,
}

/// One burst is always waiting. A longer ring would only queue behind the CPU's page walks.
pub(crate) const ONE_STAGE: usize = 2 * BURST;

/// If the first prefetch fetches an address, one burst waits for that, and one for the memory there.
/// The length is the next power of two.
pub(crate) const TWO_STAGES: usize = 4 * BURST;

impl<I: Iterator, P: Copy + Default, const RING: usize> PrefetchRing<I, P, RING> {
    const BURSTS_WAITING: usize = RING / ONE_STAGE;

    #[inline(always)]
    pub(crate) fn new(items: I) -> Self {
        Self { items, ring: [P::default(); RING], prepared: 0, taken: 0, revisited: 0 }
    }

    /// Prepares more items, if it is time to. `prepare` must not depend on anything that the items
    /// in between can change, and the iterator must be fused.
    ///
    /// `prefetch` runs in a loop of its own. A prefetch that misses the TLB holds up the core until
    /// its page walk ends, so page walks overlap only if little work lies between the prefetches.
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
            // The first bursts have too few ahead of them, so more follow at once.
            is_due = prepared == end && end <= Self::BURSTS_WAITING * BURST;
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

    /// Shows each prepared item once more, a burst before its turn, and prefetches the lines that
    /// `locate` gives.
    #[inline(always)]
    pub(crate) fn revisit<const N: usize>(&mut self, locate: impl Fn(&mut P) -> [Line; N]) {
        if !self.taken.is_multiple_of(BURST) && self.revisited > self.taken {
            return;
        }
        let mut lines = ArrayVec::<_, ONE_STAGE>::new();
        let end = self.prepared.min(self.taken + ONE_STAGE);
        for at in self.revisited.max(self.taken)..end {
            lines.push(locate(&mut self.ring[at % RING]));
        }
        self.revisited = end;
        for &lines in &lines {
            lines.into_iter().for_each(Line::prefetch);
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

/// Runs `prepare` to hash an item, several items before `apply` gets the result. Both may use the
/// kernel. The macro evaluates to the last [`Step`].
///
/// If an item touches a cache line or two, fetch them in `prefetch`. If it touches many, it is
/// quicker to fetch them in `prepare`, between the hashes.
///
/// The last, optional part gives the [`Line`]s for a second prefetch, from an address that the first
/// one has fetched. It may also complete the value that `prepare` returned.
macro_rules! for_each_prefetched {
    ($items:expr, |$kernel:ident, $item:pat_param| $prepare:expr, $(prefetch: |$fetched:pat_param| $prefetch:expr,)? |$prepared:pat_param| $apply:expr $(, if let $pattern:pat = $source:expr => |$soon:pat_param| $second:expr)? $(,)?) => {{
        // `stringify!` only names the optional part, so that the second entry exists when it does.
        const STAGES: &[usize] = &[$crate::cpu::batch::ONE_STAGE $(, { stringify!($soon); $crate::cpu::batch::TWO_STAGES })?];
        let mut ring = $crate::cpu::batch::PrefetchRing::<_, _, { STAGES[STAGES.len() - 1] }>::new($items);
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
