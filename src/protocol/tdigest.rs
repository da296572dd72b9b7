//! The arguments of `TDIGEST.*`, after the key.

use smallvec::SmallVec;

use super::{Argument, ErrorReply, Outcome, position_of};
use crate::tdigest::DEFAULT_COMPRESSION;

const WRONG_KEYWORD: &str = "wrong keyword";

pub(crate) fn refusal(text: &str) -> ErrorReply {
    format!("ERR T-Digest: {text}").into()
}

fn compression(word: &impl Argument) -> Outcome<u64> {
    word.integer().ok_or_else(|| refusal("error parsing compression parameter"))?;
    word.within(1..=u64::MAX)
        .ok_or_else(|| refusal("compression parameter needs to be a positive integer"))
}

/// `[COMPRESSION n]`
pub(crate) fn create(words: &[impl Argument]) -> Outcome<u64> {
    match words {
        [] => Ok(DEFAULT_COMPRESSION),
        [keyword, value] if keyword.is("COMPRESSION") => compression(value),
        _ => Err(refusal(WRONG_KEYWORD)),
    }
}

/// Most commands have a few numbers, and allocating would cost more than parsing them.
pub(crate) type Numbers = SmallVec<[f64; 8]>;

/// Parses numbers. `name` is for the error about a word that is not a number, and `rule` is the
/// error for a number that is not `valid`.
#[inline]
pub(crate) fn numbers(
    words: &[impl Argument],
    name: &str,
    valid: impl Fn(f64) -> bool,
    rule: &str,
) -> Outcome<Numbers> {
    let mut numbers = Numbers::with_capacity(words.len());
    for word in words {
        let number = word.number().ok_or_else(|| refusal(&format!("error parsing {name}")))?;
        numbers.push(valid(number).then_some(number).ok_or_else(|| refusal(rule))?);
    }
    Ok(numbers)
}

pub(crate) fn ranks(words: &[impl Argument]) -> Outcome<Vec<u64>> {
    let rank = |word: &_| {
        let rank = Argument::integer(word).ok_or_else(|| refusal("error parsing rank"))?;
        rank.try_into().map_err(|_| refusal("rank needs to be non negative"))
    };
    words.iter().map(rank).collect()
}

pub(crate) fn cuts<W: Argument>(low: &W, high: &W) -> Outcome<(f64, f64)> {
    let low = low.number().ok_or_else(|| refusal("error parsing low_cut_percentile"))?;
    let high = high.number().ok_or_else(|| refusal("error parsing high_cut_percentile"))?;
    if ![low, high].iter().all(|cut| (0.0..=1.0).contains(cut)) {
        return Err(refusal("low_cut_percentile and high_cut_percentile should be in [0,1]"));
    }
    if low >= high {
        return Err(refusal("low_cut_percentile should be lower than high_cut_percentile"));
    }
    Ok((low, high))
}

pub(crate) struct Merge {
    pub(crate) sources: usize,
    pub(crate) compression: Option<u64>,
    pub(crate) overrides: bool,
}

/// Parses `numkeys source... [COMPRESSION n] [OVERRIDE]`. RedisBloom ignores unknown words here, so
/// a replay must too.
pub(crate) fn merge(words: &[impl Argument], replayed: bool) -> Outcome<Merge> {
    let [count, rest @ ..] = words else { return Err(ErrorReply::Arity) };
    count.integer().ok_or_else(|| refusal("error parsing numkeys"))?;
    let sources = count
        .within(1..=usize::MAX)
        .ok_or_else(|| refusal("numkeys needs to be a positive integer"))?;
    let options = rest.get(sources..).ok_or(ErrorReply::Arity)?;
    let value =
        position_of(options, "COMPRESSION").map(|at| options.get(at + 1).ok_or(ErrorReply::Arity));
    let compression = value.map(|value| compression(value?)).transpose()?;
    let overrides = position_of(options, "OVERRIDE").is_some();
    if !replayed && options.len() != 2 * usize::from(compression.is_some()) + usize::from(overrides)
    {
        return Err(refusal(WRONG_KEYWORD));
    }
    Ok(Merge { sources, compression, overrides })
}
