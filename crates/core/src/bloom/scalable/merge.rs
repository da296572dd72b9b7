//! Union and intersection of one-layer filters: the OR or AND of their bits.
//!
//! The result's item count is estimated from how many bits are set.

use std::any::Any;

use super::{Bits, Layer, Scalable, Scheme};
use crate::base::array::count_ones;
use crate::base::budget::Budget;
use crate::base::error::Error;
use crate::base::math::{exp, ln_1p};
use crate::bloom::membership::{Merge, MergeFault};
use crate::cpu::with_kernel;
use crate::parts::growth::distinct_items;
use crate::storage::Array;

/// All sources are read this much at a time, so the result is written to memory only once.
const STRIDE_BYTES: usize = 16 << 10;

pub(in crate::bloom) const GROWN: &str = "it has grown beyond one layer";

/// Each source is a `Scalable<S>`. The result has the first one's parameters.
pub(in crate::bloom) fn merge<S: Scheme>(
    sources: &[&dyn Any],
    how: Merge,
    budget: &dyn Budget,
) -> Result<Scalable<S>, MergeFault> {
    let sources: Vec<&Scalable<S>> =
        sources.iter().map(|source| source.downcast_ref().expect("they are alike")).collect();
    let first = sources[0];
    let model = &first.layers[0];
    let mut layers = Vec::with_capacity(sources.len());
    for (index, source) in sources.iter().enumerate() {
        let refuse = |reason| Err(MergeFault::of(index, reason));
        let [layer] = &source.layers[..] else { return refuse(GROWN) };
        if !S::hash_alike(source, first) {
            return refuse("its seed or hash differs from the first source's");
        }
        if (&layer.plan.shape, layer.plan.capacity, layer.bits.byte_len())
            != (&model.plan.shape, model.plan.capacity, model.bits.byte_len())
        {
            return refuse(
                "its shape (capacity, error rate or scaling) differs from the first source's",
            );
        }
        layers.push(layer);
    }
    budget.allow(0, first.bytes())?;
    let bits = S::Bits::zeroed(model.bits.byte_len() as u64)?;
    let mut merged = Layer { plan: model.plan.clone(), count: 0, bits };
    let (ones, source_ones) = with_kernel!(|_kernel| combine(&mut merged.bits, &layers, how));
    merged.bits.shrink();

    // `e^(n * untouched)` is the share of bits that `n` items leave unset.
    let (bits, untouched) = S::fill_model(model);
    let items_behind = |ones: u64| ln_1p(-(ones as f64 / bits).min(1.0)) / untouched;
    let load = items_behind(ones);
    let counts = layers.iter().map(|layer| layer.count);
    let items = if how == Merge::Union {
        let at_most = counts.clone().fold(0, u64::saturating_add);
        if at_most > model.plan.capacity && load > most_load::<S>(model) {
            return Err(Error::Mismatch(
                "the result would hold more items than its capacity, and so miss its error rate",
            )
            .into());
        }
        merged.count = (load.round() as u64).min(at_most).max(counts.max().unwrap_or(0));
        merged.count
    } else {
        merged.count = (load.round() as u64).min(counts.min().unwrap_or(0));
        let sizes: Vec<f64> = source_ones.into_iter().map(items_behind).collect();
        merged.count.min(common_items(&sizes, ones as f64 / bits, untouched).round() as u64)
    };
    merged.count = merged.count.min(merged.plan.capacity);
    let mut filter = Scalable::of(first.scheme.clone(), merged);
    S::replace_count(&mut filter, items, ones);
    Ok(filter)
}

/// The highest item estimate that a layer at its capacity can give: the capacity, the false
/// positives that it never counted, and three standard deviations.
fn most_load<S: Scheme>(layer: &Layer<S>) -> f64 {
    let capacity = layer.plan.capacity as f64;
    let (rate, probes) = S::rate_and_probes(layer);
    distinct_items(capacity, rate, probes) + 3.0 * (0.5 * capacity / probes).sqrt()
}

/// Returns the number of set bits in the result, and for an intersection the number in each source.
#[inline(always)]
fn combine<S: Scheme>(target: &mut S::Bits, layers: &[&Layer<S>], how: Merge) -> (u64, Vec<u64>) {
    let mut ones = 0;
    let mut source_ones = vec![0; layers.len()];
    let mut end = 0;
    for result in target.pieces_mut().into_iter().flat_map(|piece| piece.chunks_mut(STRIDE_BYTES)) {
        end += result.len();
        for (index, layer) in layers.iter().enumerate() {
            let part = &*layer.bits.read(end - result.len()..end);
            match how {
                _ if index == 0 => result.copy_from_slice(part),
                Merge::Union => {
                    for (to, from) in result.iter_mut().zip(part) {
                        *to |= from
                    }
                }
                Merge::Intersection => {
                    for (to, from) in result.iter_mut().zip(part) {
                        *to &= from
                    }
                }
            }
            if how == Merge::Intersection {
                source_ones[index] += count_ones(part);
            }
        }
        ones += count_ones(result);
    }
    (ones, source_ones)
}

/// An intersection also keeps the bits that different items happened to set in every source. This
/// finds how many common items explain its `fill`, if the sources share no others.
fn common_items(sizes: &[f64], fill: f64, untouched: f64) -> f64 {
    let expected_fill = |common: f64| {
        let by_chance: f64 =
            sizes.iter().map(|size| 1.0 - exp((size - common) * untouched)).product();
        1.0 - exp(common * untouched) * (1.0 - by_chance)
    };
    let mut low = 0.0;
    let mut high = sizes.iter().fold(u64::MAX as f64, |least, &size| least.min(size));
    for _ in 0..64 {
        let middle = (low + high) / 2.0;
        *if expected_fill(middle) < fill { &mut low } else { &mut high } = middle;
    }
    low
}
