//! Breadth-first search for the shortest series of evictions that frees a slot (Li, Andersen,
//! Kaminsky and Freedman, "Algorithmic Improvements for Fast Concurrent Cuckoo Hashing", 2014).
//!
//! The search only reads, so a refused item leaves the table as it was. Its order decides stored
//! bytes, and so is part of format version 1.

use arrayvec::ArrayVec;

/// Bounds the work for one item, whatever the table's size. Fan and others stop at 500 evictions
/// too. Part of the format.
const BUCKETS_SEARCHED_MAX: usize = 500;

/// Nearly all searches end within this many buckets, so they are first tried with a queue this
/// short, which keeps the stack frame small. The result is the same.
const BUCKETS_SEARCHED_FIRST: usize = 32;

#[derive(Clone, Copy, Default)]
pub(crate) struct SlotIndex {
    pub(crate) bucket: u64,
    pub(crate) slot: u8,
}

pub(crate) trait Buckets {
    fn bucket_size(&self) -> u8;

    fn free_slot(&self, bucket: u64) -> Option<SlotIndex>;

    /// The other bucket of the entry in this slot.
    fn alternate_of(&self, place: SlotIndex) -> u64;

    fn prefetch(&self, bucket: u64);

    /// Puts the entry at `from` in the free slot `to`.
    fn relocate(&mut self, from: SlotIndex, to: SlotIndex);
}

#[derive(Clone, Copy, Default)]
struct Node {
    bucket: u64,
    /// The node, and the slot in its bucket, whose entry would move here.
    parent: u16,
    parent_slot: u8,
    moves: u16,
}

/// Frees a slot in one of two full buckets by at most `moves_max` moves.
#[inline(always)]
pub(crate) fn make_room(
    table: &mut impl Buckets,
    starts: [u64; 2],
    moves_max: u16,
) -> Option<SlotIndex> {
    search::<BUCKETS_SEARCHED_FIRST>(table, starts, moves_max)
        .or_else(|| search_far(table, starts, moves_max))
}

/// Not inlined, so that a short search does not pay for this function's large stack frame.
#[cold]
#[inline(never)]
fn search_far(table: &mut impl Buckets, starts: [u64; 2], moves_max: u16) -> Option<SlotIndex> {
    search::<BUCKETS_SEARCHED_MAX>(table, starts, moves_max)
}

#[inline(always)]
fn search<const NODES: usize>(
    table: &mut impl Buckets,
    starts: [u64; 2],
    moves_max: u16,
) -> Option<SlotIndex> {
    let mut nodes = ArrayVec::<Node, NODES>::new();
    nodes.push(Node { bucket: starts[0], ..Node::default() });
    nodes.push(Node { bucket: starts[1], ..Node::default() });
    let mut level = 0..2;
    while !level.is_empty() && nodes[level.start].moves < moves_max {
        // A whole level is prefetched before any of it is read, so its cache misses overlap.
        for parent in level.clone() {
            let Node { bucket, moves, .. } = nodes[parent];
            for slot in (0..table.bucket_size()).take(nodes.remaining_capacity()) {
                let alternate = table.alternate_of(SlotIndex { bucket, slot });
                table.prefetch(alternate);
                nodes.push(Node {
                    bucket: alternate,
                    parent: parent as u16,
                    parent_slot: slot,
                    moves: moves + 1,
                });
            }
        }
        level = level.end..nodes.len();
        for mut node in nodes[level.clone()].iter() {
            // The first path found is a shortest one, so it passes no bucket twice.
            let Some(mut free) = table.free_slot(node.bucket) else { continue };
            while node.moves > 0 {
                let parent = &nodes[usize::from(node.parent)];
                let from = SlotIndex { bucket: parent.bucket, slot: node.parent_slot };
                table.relocate(from, free);
                (free, node) = (from, parent);
            }
            return Some(free);
        }
    }
    None
}
