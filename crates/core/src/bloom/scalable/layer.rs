//! One layer of a scalable filter: its bits, its count, and a plan that equal layers share.

use std::sync::Arc;

use super::Scheme;
use crate::base::blocks::Blocks;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::{HeapBlocks, heap_blocks};
use crate::base::region::Region;
use crate::storage::Array;

/// All that never changes about a layer and its filter.
pub(in crate::bloom) struct Plan<S: Scheme> {
    pub(in crate::bloom) parameters: S::Parameters,
    /// `None` if the filter must not grow.
    pub(in crate::bloom) expansion: Option<u32>,
    pub(in crate::bloom) capacity: u64,
    pub(in crate::bloom) shape: S::Shape,
}

#[derive(Clone)]
pub(in crate::bloom) struct Layer<S: Scheme> {
    pub(in crate::bloom) plan: Arc<Plan<S>>,
    pub(in crate::bloom) count: u64,
    pub(in crate::bloom) bits: S::Bits,
}

heap_blocks!(impl[S: Scheme] Layer<S> { bits });

/// The array of a layer's bits. Its methods are those of [`Region`].
pub(in crate::bloom) trait Bits: Array + Clone + HeapBlocks + Send + Sync {
    fn zeroed(len: u64) -> Result<Self>;
    fn pieces_mut(&mut self) -> [&mut [u8]; 2];
    fn make_room(&mut self, budget: &dyn Budget) -> Result<()>;
    fn shrink(&mut self);
    fn clear(&mut self);
}

impl Bits for Region {
    fn zeroed(len: u64) -> Result<Self> {
        Self::zeroed(len)
    }

    fn pieces_mut(&mut self) -> [&mut [u8]; 2] {
        [self.plain_mut(), &mut []]
    }

    #[inline(always)]
    fn make_room(&mut self, budget: &dyn Budget) -> Result<()> {
        self.make_room(budget)
    }

    fn shrink(&mut self) {
        self.shrink(1);
    }

    fn clear(&mut self) {
        self.clear(1);
    }
}

impl Bits for Blocks {
    fn zeroed(len: u64) -> Result<Self> {
        Self::zeroed(len)
    }

    fn pieces_mut(&mut self) -> [&mut [u8]; 2] {
        self.pieces_mut()
    }

    #[inline(always)]
    fn make_room(&mut self, budget: &dyn Budget) -> Result<()> {
        self.make_room(budget)
    }

    fn shrink(&mut self) {
        self.shrink();
    }

    fn clear(&mut self) {
        self.clear();
    }
}
