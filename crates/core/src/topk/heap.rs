//! The top-k list: a binary min-heap of `k` slots by count, and a hash index from item to slot.
//!
//! The order of the heap is stored, so items must move in it exactly as they do in RedisBloom's.

use bytemuck::Zeroable;

use crate::base::array::{Bytes, zeroed};
use crate::base::error::Result;
use crate::base::heap::heap_blocks;
use crate::hash::range::reduce;

/// A member's number counts from 1, so that zeroed memory is an empty list.
const NOBODY: u32 = 0;

/// What a slot and a listed item count for in the reported size, beside the item's bytes.
pub(super) const PLACE_BYTES: u64 = 16;
pub(super) const MEMBER_BYTES: u64 = 32;

#[derive(Clone, Copy, Zeroable)]
struct Place {
    count: u32,
    member: u32,
}

#[derive(Clone)]
pub(super) struct Member {
    pub(super) name: Bytes,
    pub(super) fingerprint: u32,
    place: u32,
    /// The next member in the same chain of the index.
    next: u32,
}

#[derive(Clone)]
pub(super) struct Heap {
    places: Box<[Place]>,
    members: Vec<Member>,
    /// The first member of each chain, by fingerprint.
    index: Box<[u32]>,
    name_bytes: u64,
}

heap_blocks!(Place {});
heap_blocks!(Member { name });
heap_blocks!(Heap { places, members, index }, about: Self::bytes);

impl Heap {
    pub(super) fn new(k: u32) -> Result<Self> {
        let places = zeroed(k.into())?;
        let index = zeroed(2 * u64::from(k))?;
        Ok(Self { places, members: Vec::new(), index, name_bytes: 0 })
    }

    pub(super) fn clear(&mut self) {
        for member in std::mem::take(&mut self.members) {
            self.places[member.place as usize] = Place::zeroed();
            self.index[self.chain(member.fingerprint)] = NOBODY;
        }
        self.name_bytes = 0;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(super) fn k(&self) -> u32 {
        self.places.len() as u32
    }

    pub(super) fn bytes(&self) -> u64 {
        u64::from(self.k()) * PLACE_BYTES
            + self.members.len() as u64 * MEMBER_BYTES
            + self.name_bytes
    }

    #[inline(always)]
    pub(super) fn least_count(&self) -> u32 {
        self.places[0].count
    }

    /// Every slot in order, with its count and its item.
    pub(super) fn places(&self) -> impl Iterator<Item = (u32, Option<&Member>)> {
        self.places.iter().map(|place| (place.count, self.member(place.member)))
    }

    /// By falling count, and equal counts in the heap's order.
    pub(super) fn ranking(&self) -> Vec<(&[u8], u32)> {
        let count = |member: &Member| self.places[member.place as usize].count;
        let mut listed: Vec<_> = self.members.iter().filter(|it| count(it) > 0).collect();
        listed.sort_unstable_by_key(|member| (std::cmp::Reverse(count(member)), member.place));
        listed.into_iter().map(|member| (&*member.name, count(member))).collect()
    }

    /// The item's slot. Stored data can list an item twice, and then the last slot is the one that
    /// counts.
    #[inline(always)]
    pub(super) fn find(&self, item: &[u8], fingerprint: u32) -> Option<usize> {
        let mut number = self.index[self.chain(fingerprint)];
        let mut found = None;
        while let Some(member) = self.member(number) {
            if member.fingerprint == fingerprint && *member.name == *item {
                found = found.max(Some(member.place as usize));
            }
            number = member.next;
        }
        found
    }

    /// 0 if the item is not listed.
    #[inline(always)]
    pub(super) fn count_of(&self, item: &[u8], fingerprint: u32) -> u32 {
        self.find(item, fingerprint).map_or(0, |place| self.places[place].count)
    }

    /// Lists the item with this count, and returns the item that it expelled.
    #[inline(always)]
    pub(super) fn offer(&mut self, item: &[u8], fingerprint: u32, count: u32) -> Option<Bytes> {
        if let Some(place) = self.find(item, fingerprint) {
            self.places[place].count = count;
            self.sink(place);
            return None;
        }
        let expelled = self.put(0, item.into(), fingerprint, count);
        self.sink(0);
        expelled
    }

    /// Gives a slot to an item without moving any other item.
    pub(super) fn put(
        &mut self,
        place: usize,
        name: Bytes,
        fingerprint: u32,
        count: u32,
    ) -> Option<Bytes> {
        self.name_bytes += name.len() as u64;
        let mut number = self.places[place].member;
        self.unlink(number);
        let chain = self.chain(fingerprint);
        let member = Member { name, fingerprint, place: place as u32, next: self.index[chain] };
        let expelled = if number == NOBODY {
            if self.members.len() == self.members.capacity() {
                self.members.reserve_exact(
                    (self.members.len() + 4).min(self.places.len() - self.members.len()),
                );
            }
            self.members.push(member);
            number = self.members.len() as u32;
            None
        } else {
            Some(std::mem::replace(&mut self.members[number as usize - 1], member).name)
        };
        self.index[chain] = number;
        self.places[place] = Place { count, member: number };
        expelled.inspect(|name| self.name_bytes -= name.len() as u64)
    }

    fn unlink(&mut self, number: u32) {
        let Some(&Member { fingerprint, next, .. }) = self.member(number) else { return };
        let mut link = &mut self.index[self.chain(fingerprint)];
        while *link != number {
            let before = *link as usize - 1;
            link = &mut self.members[before].next;
        }
        *link = next;
    }

    /// As in RedisBloom, the first step down is taken on equal counts too, and later steps are not.
    #[inline(always)]
    fn sink(&mut self, start: usize) {
        let sinking = self.places[start];
        let mut at = start;
        while let Some(&left) = self.places.get(2 * at + 1) {
            let goes_right =
                self.places.get(2 * at + 2).is_some_and(|right| right.count < left.count);
            let child = 2 * at + 1 + usize::from(goes_right);
            let rising = self.places[child];
            if rising.count > sinking.count || (rising.count == sinking.count && at != start) {
                break;
            }
            self.settle(rising, at);
            at = child;
        }
        if at != start {
            self.settle(sinking, at);
        }
    }

    #[inline(always)]
    fn settle(&mut self, entry: Place, at: usize) {
        self.places[at] = entry;
        if let Some(member) = self.members.get_mut((entry.member as usize).wrapping_sub(1)) {
            member.place = at as u32;
        }
    }

    #[inline(always)]
    fn member(&self, number: u32) -> Option<&Member> {
        self.members.get((number as usize).wrapping_sub(1))
    }

    #[inline(always)]
    fn chain(&self, fingerprint: u32) -> usize {
        reduce(u64::from(fingerprint) << 32, self.index.len() as u64) as usize
    }
}
