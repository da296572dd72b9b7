//! The header of a static filter. The arrays are the ribbon's directory and solution, and then any
//! crowded items. The records are the table's pages.

use bincode::{Decode, Encode};

use super::layer::{Ribbon, Segment, Shape};
use super::{RATE_MIN, Static, StaticSpec};
use crate::base::error::{Result, verify};
use crate::bloom::Bloom;
use crate::bloom::membership::TYPE_NAME;
use crate::bloom::overflow::{CROWDED_VERSION, Overflow};
use crate::bloom::scalable::COUNT_MAX;
use crate::parts::growth::RATE_MAX;
use crate::storage::{ArraySource, Dump, Format, Header, Stamp, Tag};

/// Static filters began at version 2, to match their quotient table.
pub(super) const TAG: Tag = Tag { kind: 4, version: 2 };
const CROWDED_TAG: Tag = Tag { version: CROWDED_VERSION, ..TAG };

pub(super) const FORMATS: &[Format<Bloom>] = &[
    Format::native(TYPE_NAME, TAG, Static::from_header),
    Format::native(TYPE_NAME, CROWDED_TAG, Static::from_header),
];

#[derive(Encode, Decode)]
struct Body {
    seed: u64,
    rate: f64,
    non_scaling: bool,
    built_items: u64,
    shape: Shape,
    /// The length of the solution.
    words: u64,
}

impl Static {
    pub(super) fn chunks(&self) -> Dump<'_> {
        let StaticSpec { seed, rate, non_scaling } = self.spec;
        let built_items = self.built_items;
        let Ribbon { shape, ref directory, ref solution } = self.ribbon;
        let words = solution.len() as u64 / 8;
        let body = Body { seed, rate, non_scaling, built_items, shape, words };
        let stamp = Stamp { history: self.history, first_item: 0, items: self.items };
        self.overflow.dump(TAG, stamp, body, vec![directory, solution])
    }

    /// Builds a filter from stored data, and checks every field.
    fn from_header(header: &Header<'_>, arrays: &mut dyn ArraySource) -> Result<Bloom> {
        let (body, overflow) = Overflow::bodies(header)?;
        let Body { seed, rate, non_scaling, built_items, shape, words } = body;
        let Stamp { history, first_item, items } = header.stamp;
        verify((RATE_MIN..=RATE_MAX).contains(&rate), "the error rate is out of range")?;
        verify(
            built_items <= items.min(Segment::WORDS_MAX) && items <= COUNT_MAX && first_item == 0,
            "the number of items is out of range",
        )?;
        verify(
            shape.is_in_range()
                && shape.rate() <= rate
                && (shape.padding_words()..Segment::WORDS_MAX).contains(&words),
            "the ribbon's shape is out of range",
        )?;
        if let Some(directory) = arrays.peek(8 * shape.segments) {
            Ribbon::check_directory(shape, &directory, words)?;
        }
        let ribbon = Ribbon {
            shape,
            directory: arrays.plain(8 * shape.segments)?,
            solution: arrays.blocks(8 * words)?,
        };
        let overflow = Overflow::from_body(overflow, !non_scaling, arrays)?;
        let spec = StaticSpec { seed, rate, non_scaling };
        Ok(Self { spec, ribbon, built_items, items, history, overflow }.into())
    }
}
