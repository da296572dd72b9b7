use std::iter::once;

use super::Timed;
use crate::api::family::Family;
use crate::api::item::Item;
use crate::base::budget::Unlimited;
use crate::base::error::Result;
use crate::base::pace::Now;
use crate::base::window::Window;
use crate::topk::{self, Spec};

sketch! {
    /// The `k` most frequent items of a stream, in about 1 kB for each.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    ///
    /// let hour = Duration::from_secs(3600);
    /// let mut hot = rustbloom::TopK::new(2)?.with_window(hour, 4)?;
    /// for page in ["/a", "/b", "/a", "/c", "/a", "/c"] {
    ///     hot.add(page, 1);
    /// }
    /// assert_eq!(hot.list(), [(&b"/a"[..], 3), (&b"/c"[..], 2)]);
    /// hot.set_time(SystemTime::now() + 2 * hour);
    /// assert_eq!(hot.list(), []);
    /// # Ok::<(), rustbloom::Error>(())
    /// ```
    TopK(topk::TopK), Family::TopK
}

impl TopK {
    /// With sizes that suit `k`.
    pub fn new(k: u32) -> Result<Self> {
        let Spec { k, width, depth, decay } = Spec::defaults(k);
        Self::with_sizes(k, width, depth, decay)
    }

    /// As `TOPK.RESERVE key k width depth decay`.
    pub fn with_sizes(k: u32, width: u32, depth: u32, decay: f64) -> Result<Self> {
        topk::TopK::new(&Spec { k, width, depth, decay }, None, &Unlimited)
            .map(Timed::new)
            .map(Self)
    }

    fn empty_like(&self, window: Window) -> Result<topk::TopK> {
        topk::TopK::new(&self.0.sketch.spec(), Some(window), &Unlimited)
    }

    /// `k`, the width, the depth and the decay.
    pub fn sizes(&self) -> (u32, u32, u32, f64) {
        let Spec { k, width, depth, decay } = self.0.sketch.spec();
        (k, width, depth, decay)
    }

    /// Counts an item so many times. Returns the item that this expelled from the list.
    pub fn add(&mut self, item: impl Item, times: u32) -> Option<Vec<u8>> {
        self.0.for_adding().add(item.item_bytes().as_ref(), times)
    }

    /// Is the item in the list?
    pub fn contains(&self, item: impl Item) -> bool {
        let mut is_listed = false;
        self.0
            .sketch
            .contains_each(once(item.item_bytes().as_ref()), self.0.now_ms(), |it| is_listed = it);
        is_listed
    }

    /// The item's estimated count, listed or not.
    pub fn count(&self, item: impl Item) -> u32 {
        let mut estimate = 0;
        self.0
            .sketch
            .count_each(once(item.item_bytes().as_ref()), self.0.now_ms(), |it| estimate = it);
        estimate
    }

    /// The listed items and their estimated counts, the most frequent first.
    pub fn list(&self) -> Vec<(&[u8], u32)> {
        self.0.sketch.ranking(self.0.now_ms())
    }

    /// Adds what another has counted, which has the same sizes and window.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.0.sketch = topk::TopK::merged(
            &[&self.0.sketch, &other.0.sketch],
            Now::wall(self.0.now_ms()),
            &Unlimited,
        )?;
        Ok(())
    }
}
