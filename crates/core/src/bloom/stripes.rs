//! Fills a new filter from several threads, with the answers and the bytes that one thread gives.
//!
//! The first layer is cut into *stripes*. Each batch visits them in order, and follows the batch
//! before it through each, so batches work on different stripes at the same time. Every block still
//! sees its items in the input's order.
//!
//! ```text
//! steps of a batch:  reserve room | stripe 0 | stripe 1 | ... | settle
//! ```

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::blocked::Shape;
use super::growing::Growing;
use super::{Bloom, Variant};
use crate::base::array::allocation_step;
use crate::base::budget::Unlimited;
use crate::base::error::{Error, Result};
use crate::cpu::{Block, Kernel, prefetch, with_kernel};
use crate::hash::ItemHash;

/// A stripe is one step between the allocator's size classes, and an array has at most eight of
/// those.
const STRIPES_MAX: usize = 8;

/// Bounds the probes that a batch holds in memory. It covers rates down to 1e-17.
const PARTS_MAX: u16 = 8;

/// A probe takes so little work that its block has to be fetched this many probes ahead.
const PREFETCH_LEAD: usize = 32;

/// One batch's place in the input.
pub trait InOrder {
    /// What a step fails with.
    type Error: From<Error>;

    /// Waits until all earlier batches have finished this step, and then runs `step`. Every batch
    /// must make the same sequence of calls.
    fn in_order<T, R>(
        &mut self,
        shared: &Mutex<T>,
        step: impl FnOnce(&mut T) -> Result<R, Self::Error>,
    ) -> Result<R, Self::Error>;
}

/// A filter while its first layer is in stripes.
pub struct Stripes<'a> {
    shape: Shape,
    seed: u64,
    stripe_blocks_log2: u32,
    stripes: Vec<Mutex<&'a mut [Block]>>,
    ledger: Mutex<Ledger>,
    /// Takes the items that the first layer has no room for.
    rest: Mutex<&'a mut Growing>,
}

struct Ledger {
    /// The first layer's room, less what the batches under way have reserved.
    room: u64,
    phase: Phase,
    first_item: Option<ItemHash>,
}

/// The phases follow each other in this order.
#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The batch fits even if all its items are new.
    Filling,
    /// That depends on the batches before it, so it does all its work in its last step.
    NearlyFull,
    /// The first layer is only read.
    Full,
}

/// An item's bits in one block.
#[derive(Clone, Copy)]
struct Probe {
    item: u32,
    /// Counted from the start of the stripe.
    block: u32,
    pattern: u32,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn count(is_new: &[bool]) -> u64 {
    is_new.iter().filter(|&&it| it).count() as u64
}

impl Bloom {
    /// Runs `fill`, unless the filter has items already, or another layout than the default one.
    pub(crate) fn in_stripes<R>(&mut self, fill: impl FnOnce(&Stripes<'_>) -> R) -> Option<R> {
        let Variant::Growing(filter) = &mut self.0 else { return None };
        let shape = filter.layers.first_plan().shape;
        let stripe_blocks = (allocation_step(shape.bytes()) as usize / size_of::<Block>()).max(1);
        if filter.layers.items > 0 || shape.parts > PARTS_MAX || stripe_blocks.ilog2() > u32::BITS {
            return None;
        }
        let mut layer = filter.layers.detach_first(false);
        let pieces = layer.bits.pieces_mut().into_iter();
        let stripes = pieces.flat_map(|it| it.as_chunks_mut().0.chunks_mut(stripe_blocks));
        let stripes = Stripes {
            shape,
            seed: filter.seed(),
            stripe_blocks_log2: stripe_blocks.ilog2(),
            stripes: stripes.map(Mutex::new).collect(),
            ledger: Ledger { room: layer.room, phase: Phase::Filling, first_item: None }.into(),
            rest: Mutex::new(filter),
        };
        let result = fill(&stripes);
        let Ledger { room, first_item, .. } = *lock(&stripes.ledger);
        layer.room = room;
        filter.layers.attach_first(layer, first_item);
        Some(result)
    }
}

impl Stripes<'_> {
    /// How often [`Self::insert_all`] calls [`InOrder::in_order`], at most.
    pub const STEPS_MAX: usize = STRIPES_MAX + 2;

    /// Adds a batch of fewer than 2^32 items, and says of each whether it was new.
    pub fn insert_all<T: InOrder>(
        &self,
        items: &[&[u8]],
        turn: &mut T,
    ) -> Result<Vec<bool>, T::Error> {
        let hashes: Vec<_> = items.iter().map(|item| ItemHash::of(item, self.seed)).collect();
        let probes = self.probes_by_stripe(&hashes);
        let mut is_new = vec![false; hashes.len()];
        let phase = turn.in_order(&self.ledger, |ledger| Ok(ledger.reserve(&hashes)))?;
        for (stripe, probes) in self.stripes.iter().zip(&probes) {
            turn.in_order(stripe, |stripe| {
                self.visit(stripe, probes, phase, &mut is_new);
                Ok(())
            })?;
        }
        turn.in_order(&self.rest, |rest| {
            match phase {
                Phase::Filling => lock(&self.ledger).room += hashes.len() as u64 - count(&is_new),
                Phase::NearlyFull => {
                    // With little room left, repeats would otherwise be visited a few at a time.
                    self.visit_all(&hashes, Phase::Full, &mut is_new);
                    for_absent(&hashes, &mut is_new, |absent| self.fill_up(rest, absent))?;
                }
                Phase::Full => for_absent(&hashes, &mut is_new, |absent| insert(rest, absent))?,
            }
            Ok(is_new)
        })
    }

    fn probes_by_stripe(&self, hashes: &[ItemHash]) -> Vec<Vec<Probe>> {
        let shape = self.shape;
        let expected = hashes.len() * usize::from(shape.parts) / STRIPES_MAX * 2;
        let mut probes: Vec<_> =
            self.stripes.iter().map(|_| Vec::with_capacity(expected)).collect();
        let log2 = self.stripe_blocks_log2;
        // Two parts never share a block, so their order makes no difference.
        for part in 0..shape.parts {
            for (item, hash) in (0..).zip(hashes) {
                let word = hash.word(part.into());
                let index = shape.block_index(part, word);
                let block = (index & ((1 << log2) - 1)) as u32;
                probes[index >> log2].push(Probe { item, block, pattern: word as u32 });
            }
        }
        probes
    }

    /// Marks the items that lack a bit in this stripe. While the layer is filling, also sets those
    /// bits.
    fn visit(&self, stripe: &mut [Block], probes: &[Probe], phase: Phase, is_new: &mut [bool]) {
        let bits = self.shape.probes;
        let probes = if phase == Phase::NearlyFull { &[] } else { probes };
        let (first, later) = probes.split_at(PREFETCH_LEAD.min(probes.len()));
        first.iter().for_each(|probe| prefetch(stripe, probe.block as usize));
        with_kernel!(
            |kernel| for (at, &Probe { item, block, pattern }) in probes.iter().enumerate() {
                if let Some(soon) = later.get(at) {
                    prefetch(stripe, soon.block as usize);
                }
                let block = &mut stripe[block as usize];
                is_new[item as usize] |= match phase {
                    Phase::Filling => kernel.set_block_bits(block, pattern, bits),
                    _ => !kernel.block_has_bits(block, pattern, bits),
                };
            }
        );
    }

    /// For a batch that has the first layer to itself.
    fn visit_all(&self, hashes: &[ItemHash], phase: Phase, is_new: &mut [bool]) {
        for (stripe, probes) in self.stripes.iter().zip(self.probes_by_stripe(hashes)) {
            self.visit(&mut lock(stripe), &probes, phase, is_new);
        }
    }

    /// Adds to the first layer only as many items at a time as are sure to fit.
    fn fill_up(&self, rest: &mut Growing, hashes: &[ItemHash]) -> Result<Vec<bool>> {
        let mut is_new = vec![false; hashes.len()];
        let mut room = lock(&self.ledger).room;
        let mut done = 0;
        while room > 0 && done < hashes.len() {
            let piece = done..hashes.len().min(done + room as usize);
            self.visit_all(&hashes[piece.clone()], Phase::Filling, &mut is_new[piece.clone()]);
            room -= count(&is_new[piece.clone()]);
            done = piece.end;
        }
        let mut ledger = lock(&self.ledger);
        ledger.room = room;
        ledger.phase = if room == 0 { Phase::Full } else { Phase::NearlyFull };
        drop(ledger);
        self.visit_all(&hashes[done..], Phase::Full, &mut is_new[done..]);
        for_absent(&hashes[done..], &mut is_new[done..], |absent| insert(rest, absent))?;
        Ok(is_new)
    }
}

impl Ledger {
    /// The phase in which this batch runs.
    fn reserve(&mut self, hashes: &[ItemHash]) -> Phase {
        self.first_item = self.first_item.or(hashes.first().copied());
        if self.phase == Phase::Filling {
            match self.room.checked_sub(hashes.len() as u64) {
                Some(left) => self.room = left,
                None => self.phase = Phase::NearlyFull,
            }
        }
        self.phase
    }
}

/// Gives `add` the items that `is_new` marks as absent from the first layer. Its answers replace
/// those marks.
fn for_absent(
    hashes: &[ItemHash],
    is_new: &mut [bool],
    add: impl FnOnce(&[ItemHash]) -> Result<Vec<bool>>,
) -> Result<()> {
    let absent: Vec<_> = hashes.iter().zip(&*is_new).filter(|it| *it.1).map(|it| *it.0).collect();
    let marks = is_new.iter_mut().filter(|mark| **mark);
    marks.zip(add(&absent)?).for_each(|(mark, answer)| *mark = answer);
    Ok(())
}

fn insert(rest: &mut Growing, hashes: &[ItemHash]) -> Result<Vec<bool>> {
    let mut is_new = Vec::with_capacity(hashes.len());
    let note = |answer: Result<bool>| answer.map(|it| is_new.push(it));
    rest.insert_each_by(hashes.iter(), |&hash| hash, &Unlimited, note)?;
    Ok(is_new)
}
