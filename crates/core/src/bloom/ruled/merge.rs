//! Merges filters of which at least one has rules or exceptions.

use xxhash_rust::xxh3::xxh3_64;

use super::exact::{Record, State};
use super::{Ruled, overhead_bytes};
use crate::base::budget::{Beside, Budget};
use crate::bloom::{Bloom, Merge, MergeFault};
use crate::storage::next_history;

fn records(source: &Bloom) -> impl Iterator<Item = Record<'_>> {
    let exact = source.ruled().and_then(|filter| filter.exact.as_ref());
    let records = exact.into_iter().flat_map(|exact| exact.records_from(0));
    records.map(|(_, record)| record).filter(|record| record.state != State::Lifted)
}

/// The result has the rules, the exact entries and the exceptions of all sources. `None` if they
/// have none of these.
pub(in crate::bloom) fn merged(
    sources: &[&Bloom],
    how: Merge,
    budget: &dyn Budget,
) -> Option<Result<Bloom, MergeFault>> {
    sources.iter().any(|it| it.ruled().is_some()).then(|| merge(sources, how, budget))
}

fn merge(sources: &[&Bloom], how: Merge, budget: &dyn Budget) -> Result<Bloom, MergeFault> {
    let rules = sources[0].rules();
    if let Some(index) = sources.iter().position(|source| source.rules() != rules) {
        return Err(MergeFault::of(
            index,
            "it lowercases, trims or matches otherwise than the first source",
        ));
    }
    if how == Merge::Intersection && rules.matching.is_some() {
        // One source may cover by `example.org` what another covers by `www.example.org`.
        return Err(MergeFault::of(
            0,
            "it matches addresses, so an intersection would lose what different entries cover",
        ));
    }
    let inner: Vec<&Bloom> =
        sources.iter().map(|it| it.ruled().map_or(*it, |it| &it.inner)).collect();
    let inner = Bloom::merged(&inner, how, &Beside::new(overhead_bytes(rules), budget))?;
    let mut filter = Ruled::new(inner, rules);
    for source in sources {
        let shapes = source.ruled().and_then(|it| it.shapes.as_ref());
        shapes.iter().flat_map(|it| it.hashed.iter()).for_each(|it| _ = filter.note_hashed(it));
        for record in records(source) {
            if how == Merge::Union && record.state == State::Exception {
                check_unlisted(&record.shape.spell(record.key), sources)?;
            }
            filter.set(record, budget)?;
        }
    }
    let Some(exact) = &filter.exact else {
        return Ok(if rules.is_none() { filter.inner } else { filter.into() });
    };
    filter.history = next_history(filter.history, xxh3_64(exact.log()));
    Ok(filter.into())
}

/// A union would have to lose either the exception or the other source's item.
fn check_unlisted(exception: &[u8], sources: &[&Bloom]) -> Result<(), MergeFault> {
    sources.iter().position(|source| source.contains(exception, 0)).map_or(Ok(()), |index| {
        let reason =
            "it holds an item that is an exception in another source; make it an exception in both";
        Err(MergeFault::of(index, reason))
    })
}
