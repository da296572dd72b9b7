//! The arguments of `CMS.*`, after the key.

use super::creation::cannot_honour;
use super::{Argument, Context, ErrorReply, Outcome, position_of, to_args};
use crate::cms::{CellSize, Sizes, dimensions_for};

pub(crate) const CELL_SIZE: &str = "CELL_SIZE";

const BAD_SIZES: &str = "CMS: invalid init arguments";
const CELLS_MAX: u64 = i64::MAX as u64;

fn checked((width, depth): (u64, u64)) -> Outcome<(u64, u64)> {
    if width.saturating_mul(depth) <= CELLS_MAX {
        Ok((width, depth))
    } else {
        Err(BAD_SIZES.into())
    }
}

pub(crate) fn by_dimensions<W: Argument>(width: &W, depth: &W) -> Outcome<(u64, u64)> {
    let width = width.within(1..=u64::MAX).ok_or("CMS: invalid width")?;
    checked((width, depth.within(1..=u64::MAX).ok_or("CMS: invalid depth")?))
}

pub(crate) fn by_probability<W: Argument>(error: &W, probability: &W) -> Outcome<(u64, u64)> {
    let share = |word: &W| word.number().filter(|&share| share > 0.0 && share < 1.0);
    let error = share(error).ok_or("CMS: invalid overestimation value")?;
    let probability = share(probability).ok_or("CMS: invalid prob value")?;
    checked(dimensions_for(error, probability).ok_or(BAD_SIZES)?)
}

/// May a client use the features that are new in RedisBloom 8.12? Not if a replica may run 8.8.
pub(crate) fn allows_8_12(context: &Context) -> bool {
    context.replayed || !context.insists_on_redisbloom()
}

/// `CELL_SIZE n`, among the options.
pub(crate) fn cell_size(options: &[impl Argument], context: &Context) -> Outcome<CellSize> {
    let mut cell = CellSize::DEFAULT;
    for [_, bytes] in options.as_chunks().0.iter().filter(|[name, _]| name.is(CELL_SIZE)) {
        cell = bytes
            .within(1..=8)
            .and_then(CellSize::new)
            .ok_or("CMS: CELL_SIZE must be 1, 2, 4 or 8")?;
    }
    if cell == CellSize::DEFAULT || allows_8_12(context) {
        Ok(cell)
    } else {
        Err(cannot_honour("redisbloom", CELL_SIZE))
    }
}

/// The words after `CMS.INITBYDIM key` that give these sizes.
pub(crate) fn replication_args(Sizes { width, depth, cell }: Sizes) -> Vec<String> {
    let mut words = to_args([&width, &depth, &CELL_SIZE, &cell.bytes()]);
    words.truncate(if cell == CellSize::DEFAULT { 2 } else { 4 });
    words
}

pub(crate) fn increments<W: Argument>(
    pairs: &[[W; 2]],
    may_be_negative: impl Fn() -> bool,
) -> Outcome<Vec<(&[u8], i64)>> {
    let mut parsed = Vec::with_capacity(pairs.len());
    for [item, increment] in pairs {
        match increment.integer().ok_or("CMS: Cannot parse number")? {
            ..0 if !may_be_negative() => return Err("CMS: Number cannot be negative".into()),
            i64::MIN => return Err("CMS: invalid increment".into()),
            increment => parsed.push((item.as_ref(), increment)),
        }
    }
    Ok(parsed)
}

/// Parses `numkeys source... [WEIGHTS weight...]` into one weight for each source. As in
/// RedisBloom, a bad weight is reported only after the sources before it have been checked.
pub(crate) fn merge_weights(words: &[impl Argument]) -> Outcome<Vec<Outcome<i64>>> {
    let [count, rest @ ..] = words else { return Err(ErrorReply::Arity) };
    count.integer().ok_or("CMS: invalid numkeys")?;
    let count = count.within(1..=usize::MAX).ok_or("CMS: Number of keys must be positive")?;
    match rest.get(count..) {
        Some([]) => Ok(vec![Ok(1); count]),
        Some([keyword, weights @ ..]) if keyword.is("WEIGHTS") && weights.len() == count => {
            let weight =
                |word: &_| Argument::integer(word).ok_or("CMS: invalid weight value".into());
            Ok(weights.iter().map(weight).collect())
        }
        _ if position_of(rest, "WEIGHTS").is_some() => {
            Err("CMS: wrong number of keys/weights".into())
        }
        _ => Err("CMS: wrong number of keys".into()),
    }
}
