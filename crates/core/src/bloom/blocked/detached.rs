//! Takes the first layer out of a filter, so that several threads can add to it.
//!
//! In place of the layer the filter gets a full one of a single empty block. So it takes the items
//! that the real layer has no room for, and grows just as it would have.

use std::sync::Arc;

use super::Blocked;
use crate::base::blocks::Blocks;
use crate::bloom::scalable::{COUNT_MAX, Plan, Scalable, Scheme};
use crate::hash::ItemHash;

pub(in crate::bloom) struct Detached {
    pub(in crate::bloom) plan: Arc<Plan<Blocked>>,
    pub(in crate::bloom) bits: Blocks,
    /// How many more items the layer takes.
    pub(in crate::bloom) room: u64,
}

impl Scalable<Blocked> {
    /// If the filter has grown, its first layer has no room.
    pub(in crate::bloom) fn detach_first(&mut self, has_grown: bool) -> Detached {
        let first = &mut self.layers[0];
        let plan = first.plan.clone();
        let stand_in = Plan { shape: plan.shape.with_one_block(), ..*plan };
        let block = Blocks::zeroed(stand_in.shape.bytes()).expect("one block can be allocated");
        let bits = std::mem::replace(&mut first.bits, block);
        first.plan = stand_in.into();
        let room =
            if has_grown { 0 } else { (plan.capacity - first.count).min(COUNT_MAX - self.items) };
        first.count += room;
        self.items += room;
        Detached { plan, bits, room }
    }

    /// Undoes [`Self::detach_first`]. `first_item` is given if the filter was empty then, and has
    /// an item now.
    pub(in crate::bloom) fn attach_first(&mut self, layer: Detached, first_item: Option<ItemHash>) {
        let first = &mut self.layers[0];
        first.plan = layer.plan;
        first.bits = layer.bits;
        first.count -= layer.room;
        self.items -= layer.room;
        if let Some(hash) = first_item {
            self.scheme.note_first_item(hash);
        }
    }
}
