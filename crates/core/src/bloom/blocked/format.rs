//! The header of a `native1` Bloom filter. Its arrays are each layer's blocks.

use bincode::{Decode, Encode};

use super::sizing::{PARTS_MAX, Shape};
use super::{Blocked, LAYER_CAPACITY_MAX, Parameters};
use crate::base::error::{Result, verify};
use crate::base::one_or_many::OneOrMany;
use crate::bloom::membership::TYPE_NAME;
use crate::bloom::scalable::{COUNT_MAX, Layer, Plan, Scalable};
use crate::bloom::{Bloom, EXPANSION_MAX};
use crate::cpu::BLOCK_PROBES_MAX;
use crate::parts::growth::{LAYERS_MAX, RATE_MAX};
use crate::storage::{ArraySource, Format, Stamp, Tag};

pub(super) const TAG: Tag = Tag { kind: 1, version: 1 };

pub(super) const FORMATS: &[Format<Bloom>] = &[Format::native(TYPE_NAME, TAG, |header, arrays| {
    Scalable::<Blocked>::from_body(header.body()?, header.stamp, arrays).map(Bloom::from)
})];

#[derive(Encode, Decode)]
pub(in crate::bloom) struct Body {
    seed: u64,
    rate: f64,
    /// 0 if the filter must not grow.
    expansion: u32,
    /// Capacity, count and shape.
    layers: Vec<(u64, u64, Shape)>,
}

impl Scalable<Blocked> {
    pub(in crate::bloom) fn stamp(&self) -> Stamp {
        let Blocked { history, first_item } = self.scheme;
        Stamp { history, first_item, items: self.items }
    }

    pub(in crate::bloom) fn body(&self) -> Body {
        let &Plan { parameters: Parameters { seed, rate }, expansion, .. } = self.first_plan();
        let layers =
            self.layers.iter().map(|it| (it.plan.capacity, it.count, it.plan.shape)).collect();
        Body { seed, rate, expansion: expansion.unwrap_or(0), layers }
    }

    /// Builds a filter from stored data, and checks every field.
    pub(in crate::bloom) fn from_body(
        Body { seed, rate, expansion, layers }: Body,
        Stamp { history, first_item, items }: Stamp,
        arrays: &mut dyn ArraySource,
    ) -> Result<Self> {
        let layers_max = if expansion == 0 { 1 } else { LAYERS_MAX };
        verify(rate > 0.0 && rate <= RATE_MAX, "the error rate is out of range")?;
        verify(expansion <= EXPANSION_MAX, "the expansion is out of range")?;
        verify((1..=layers_max).contains(&layers.len()), "the number of layers is out of range")?;
        verify(items <= COUNT_MAX, "the number of items is out of range")?;
        let parameters = Parameters { seed, rate };
        let expansion = (expansion > 0).then_some(expansion);
        let scheme = Blocked { history, first_item };
        let mut filter = Self { scheme, layers: OneOrMany::with_capacity(layers.len()), items };
        for (capacity, count, shape) in layers {
            let sound = (1..=LAYER_CAPACITY_MAX).contains(&capacity)
                && count <= capacity
                && (1..=PARTS_MAX).contains(&shape.parts)
                && (1..=BLOCK_PROBES_MAX).contains(&shape.probes)
                && shape.blocks_per_part > 0
                && (0.0..=rate).contains(&shape.rate);
            verify(sound, "a layer's shape is out of range")?;
            let mut bits = arrays.blocks(shape.bytes())?;
            bits.shrink();
            let plan = Plan { parameters, expansion, capacity, shape }.shared();
            filter.layers.push(Layer { plan, count, bits });
        }
        Ok(filter)
    }
}
