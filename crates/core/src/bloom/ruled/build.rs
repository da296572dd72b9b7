//! Builds a static filter under rules.

use std::collections::BTreeSet;
use std::io;

use super::exact::{Record, State};
use super::write::Entry;
use super::{Ruled, inner_rate, overhead_bytes};
use crate::base::budget::Unlimited;
use crate::base::error::{Result, require};
use crate::bloom::Bloom;
use crate::bloom::ribbon::{RATE_MIN, StaticBuilder, StaticSpec};
use crate::rules::Rules;
use crate::rules::address::{Shape, Shapes};
use crate::storage::file::io_error;

/// Without rules it builds a plain static filter.
pub(crate) struct RuledBuilder {
    inner: StaticBuilder,
    rules: Rules,
    hashed: Shapes,
    /// Sorted, so that the same items give the same bytes in any order.
    exact: BTreeSet<(Shape, Vec<u8>)>,
    keys: Vec<u8>,
}

fn inner_spec(spec: StaticSpec, rules: Rules) -> Result<StaticSpec> {
    let rate = inner_rate(spec.validated()?.rate, rules);
    require(
        rate >= RATE_MIN,
        "the error rate of a static filter that matches addresses must be at least 1.6e-8",
    )?;
    Ok(StaticSpec { rate, ..spec })
}

impl RuledBuilder {
    /// Makes `count` builders that share one temporary file and the memory of one builder.
    pub(crate) fn sharing(
        spec: StaticSpec,
        rules: Rules,
        count: usize,
    ) -> Result<impl Iterator<Item = Self>> {
        Ok(StaticBuilder::sharing(inner_spec(spec, rules)?, count)?.map(move |inner| {
            let (hashed, exact, keys) = Default::default();
            Self { inner, rules, hashed, exact, keys }
        }))
    }

    /// The size to expect for so many distinct items, if all of them are hashed.
    pub(crate) fn expected_bytes(spec: StaticSpec, rules: Rules, items: u64) -> Result<u64> {
        let overhead = if rules.is_none() { 0 } else { overhead_bytes(rules) };
        Ok(overhead + inner_spec(spec, rules)?.expected_bytes(items)?)
    }

    #[inline]
    pub(crate) fn insert(&mut self, item: &[u8]) -> io::Result<()> {
        if self.rules.is_none() {
            return self.inner.insert(item);
        }
        self.keys.clear();
        let entry = Entry::of(item, self.rules, &mut self.keys);
        let Entry { shape, key, is_hashed } =
            entry.map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;
        if is_hashed {
            self.inner.insert(&self.keys[key])?;
            self.hashed.insert(shape);
        } else {
            self.exact.insert((shape, self.keys[key].into()));
        }
        Ok(())
    }

    pub(crate) fn build(self) -> io::Result<Bloom> {
        let inner = self.inner.build()?;
        if self.rules.is_none() {
            return Ok(inner);
        }
        let mut filter = Ruled::new(inner, self.rules);
        self.hashed.iter().for_each(|shape| _ = filter.note_hashed(shape));
        for (shape, key) in self.exact {
            filter
                .set(Record { state: State::Entry, shape, key: &key }, &Unlimited)
                .map_err(io_error)?;
        }
        Ok(filter.into())
    }
}
