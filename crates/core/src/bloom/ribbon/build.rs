//! Builds a static filter from a stream of items, on every core.
//!
//! The bytes depend only on the set of items, and not on their order, repeats or the cores.

use std::io;
use std::ops::Range;

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::layer::{Ribbon, Segment, Shape};
use super::solve::Solver;
use super::spill::{PARTITIONS, Sorted, Spill};
use super::{OVERHEAD_BYTES, RATE_MIN, Static};
use crate::base::blocks::Blocks;
use crate::base::error::{Error, Result, require};
use crate::bloom::Bloom;
use crate::bloom::overflow::Overflow;
use crate::hash::ItemHash;
use crate::parts::growth::RATE_MAX;
use crate::storage::{file::io_error, next_history};

/// Longer segments need more spare rows, and shorter ones waste more in their last block.
const SEGMENT_ITEMS: u64 = 2048;

/// The rows for each item that solving comes to, as measured.
const ROWS_PER_ITEM: f64 = 1.031;

/// The ribbon's share of the rate. Leaving an eighth to later adds costs it 0.19 bits an item.
const GROWING_SHARE: f64 = 7.0 / 8.0;

/// The share of a filter that cannot grow. A little is kept back, so that a measured rate falls
/// below the target and not around it.
const FIXED_SHARE: f64 = 31.0 / 32.0;

const UNEVEN: Error = Error::Invalid("the items' hashes are too alike; choose another seed");

/// Everything but the items that decides a static filter's bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StaticSpec {
    pub rate: f64,
    pub non_scaling: bool,
    pub seed: u64,
}

impl StaticSpec {
    /// Checks the rate, and caps it at [`RATE_MAX`].
    pub(in crate::bloom) fn validated(self) -> Result<Self> {
        require(self.rate > 0.0 && self.rate < 1.0, "the error rate must lie between 0 and 1")?;
        require(self.rate >= RATE_MIN, "a static filter's error rate must be at least 1e-9")?;
        Ok(Self { rate: self.rate.min(RATE_MAX), ..self })
    }

    fn shape(&self, segments: u64) -> Shape {
        let rate = self.rate * if self.non_scaling { FIXED_SHARE } else { GROWING_SHARE };
        let columns = ((1.0 / rate) as u64).ilog2();
        let wide_share = 2.0 * (1.0 - rate * (1_u64 << columns) as f64);
        let wide_segments = ((wide_share * segments as f64).ceil() as u64).min(segments);
        Shape { segments, columns: columns as u8, wide_segments }
    }

    /// The size to expect for so many distinct items.
    pub(crate) fn expected_bytes(self, items: u64) -> Result<u64> {
        require(items <= Segment::WORDS_MAX, "a static filter takes at most 2^40 items")?;
        let shape = self.validated()?.shape(segments_for(items));
        let columns = f64::from(shape.columns) + shape.wide_segments as f64 / shape.segments as f64;
        let words = ((items as f64 * ROWS_PER_ITEM / 64.0).ceil() * columns) as u64;
        Ok(OVERHEAD_BYTES + 8 * (shape.segments + words + shape.padding_words()))
    }
}

fn segments_for(items: u64) -> u64 {
    ((items + SEGMENT_ITEMS / 2) / SEGMENT_ITEMS).max(1)
}

pub struct StaticBuilder {
    spec: StaticSpec,
    hashes: Spill,
}

/// Some neighbouring segments, solved.
#[derive(Default)]
struct Part {
    items: u64,
    /// Their first words count from the part's own start.
    segments: Vec<Segment>,
    words: Vec<u8>,
}

impl StaticBuilder {
    /// Makes `count` builders that share one temporary file and the memory of one builder.
    pub(crate) fn sharing(spec: StaticSpec, count: usize) -> Result<impl Iterator<Item = Self>> {
        let spec = spec.validated()?;
        Ok(Spill::sharing(count).map(move |hashes| Self { spec, hashes }))
    }

    #[inline]
    pub fn insert(&mut self, item: &[u8]) -> io::Result<()> {
        let ItemHash { high, low } = ItemHash::of(item, self.spec.seed);
        self.hashes.push(u128::from(high) << 64 | u128::from(low))
    }

    pub fn build(self) -> io::Result<Bloom> {
        let (shape, parts) = solve_all(&self.spec, self.hashes.sorted())?;
        let filter = assemble(self.spec, shape, parts).map_err(io_error)?;
        Ok(filter.into())
    }
}

fn solve_all(spec: &StaticSpec, sorted: Sorted) -> io::Result<(Shape, Vec<Part>)> {
    // Hashes are evenly spread, so the first partition shows how many segments each partition
    // needs.
    let sample = sorted.read(0..1)?.len() as u64;
    if sample >= 2 * SEGMENT_ITEMS {
        let each = segments_for(sample);
        let shape = spec.shape(each * PARTITIONS as u64);
        let parts = (0..PARTITIONS).into_par_iter().map(|partition| {
            let first = partition as u64 * each;
            solve(shape, first..first + each, &sorted.read(partition..partition + 1)?)
        });
        return Ok((shape, parts.collect::<io::Result<_>>()?));
    }
    let hashes = sorted.read(0..PARTITIONS)?;
    let shape = spec.shape(segments_for(hashes.len() as u64));
    let parts = (0..shape.segments).into_par_iter().map(|it| solve(shape, it..it + 1, &hashes));
    Ok((shape, parts.collect::<io::Result<_>>()?))
}

/// `hashes` is sorted, and includes every hash that falls in these segments.
fn solve(shape: Shape, segments: Range<u64>, hashes: &[u128]) -> io::Result<Part> {
    let start_of =
        |segment| hashes.partition_point(|&it| shape.segment_of((it >> 64) as u64) < segment);
    let mut solver = Solver::default();
    let mut part = Part::default();
    for segment in segments {
        let own = &hashes[start_of(segment)..start_of(segment + 1)];
        let first_word = part.words.len() as u64 / 8;
        let solved = solver.solve(own, shape.columns_of(segment), &mut part.words);
        let (blocks, seed) = solved.ok_or_else(|| io_error(UNEVEN))?;
        part.segments.push(Segment { first_word, blocks, seed });
        part.items += own.len() as u64;
    }
    part.words.shrink_to_fit();
    Ok(part)
}

fn assemble(spec: StaticSpec, shape: Shape, parts: Vec<Part>) -> Result<Static> {
    let words =
        parts.iter().map(|it| it.words.len() as u64 / 8).sum::<u64>() + shape.padding_words();
    require(words < Segment::WORDS_MAX, "a static filter takes at most 8 TiB")?;
    let mut solution = Blocks::zeroed(8 * words)?;
    let mut directory = Vec::new();
    let mut end = 0;
    let mut items = 0;
    let parameters = [spec.seed, spec.rate.to_bits(), spec.non_scaling.into()];
    let mut history = parameters.into_iter().fold(0, next_history);
    for part in parts {
        let placed = |it: &Segment| Segment { first_word: end as u64 / 8 + it.first_word, ..*it };
        directory.extend(part.segments.iter().map(placed).flat_map(Segment::to_bytes));
        solution.write(end, &part.words);
        history = next_history(history, xxh3_64(&part.words));
        (end, items) = (end + part.words.len(), items + part.items);
    }
    let ribbon = Ribbon { shape, directory: directory.into(), solution };
    Ok(Static { spec, ribbon, built_items: items, items, history, overflow: Overflow::default() })
}
