//! The arguments of `CMS.*`, after the key.

use super::{Argument, ErrorReply, Outcome, position_of};
use crate::cms::dimensions_for;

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

pub(crate) fn increments<W: Argument>(pairs: &[[W; 2]]) -> Outcome<Vec<(&[u8], u64)>> {
    let mut parsed = Vec::with_capacity(pairs.len());
    for [item, increment] in pairs {
        let increment = increment.integer().ok_or("CMS: Cannot parse number")?;
        parsed.push((
            item.as_ref(),
            increment.try_into().map_err(|_| "CMS: Number cannot be negative")?,
        ));
    }
    Ok(parsed)
}

/// `numkeys source... [WEIGHTS weight...]`. Gives one weight for each source. A bad weight is only
/// an error when its source's turn comes.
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
