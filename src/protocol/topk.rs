//! The arguments of `TOPK.*`, after the key.

use super::sketch::Options;
use super::{Argument, Context, ErrorReply, LayoutName, Outcome, counted_sources, to_args};
use crate::topk::Spec;

const REDISBLOOM_DEFAULT_WIDTH: u32 = 8;
const INCREMENT_MAX: u32 = 100_000;

/// RedisBloom's text, with its run of spaces.
const BAD_INCREMENT: &str = "TopK: increment must be an integer greater or equal to 0                            and smaller or equal to 100,000";

/// `k [width depth decay]`
pub(crate) fn reserve(
    words: &[impl Argument],
    options: &Options,
    context: &Context,
) -> Outcome<Spec> {
    let [k, sizes @ ..] = words else { return Err(ErrorReply::Arity) };
    let k = k.within(1..=u32::MAX).ok_or("TopK: invalid k")?;
    let [width, depth, decay] = sizes else {
        return Ok(match context.default_layout() {
            _ if options.window.is_some() => Spec::defaults(k),
            LayoutName::RedisBloom => Spec { width: REDISBLOOM_DEFAULT_WIDTH, ..Spec::defaults(k) },
            _ => Spec::defaults(k),
        });
    };
    Ok(Spec {
        k,
        width: width.within(1..=u32::MAX).ok_or("TopK: invalid width")?,
        depth: depth.within(1..=u32::MAX).ok_or("TopK: invalid depth")?,
        decay: decay
            .number()
            .filter(|&decay| decay > 0.0 && decay <= 1.0)
            .ok_or("TopK: invalid decay value. must be '<= 1' & '> 0'")?,
    })
}

/// The words after `TOPK.RESERVE key` that give these sizes under any settings.
pub(crate) fn replication_args(spec: &Spec) -> Vec<String> {
    to_args([&spec.k, &spec.width, &spec.depth, &format!("{:?}", spec.decay)])
}

/// `numkeys source...`. Gives the number of sources.
pub(crate) fn merge(words: &[impl Argument]) -> Outcome<usize> {
    match counted_sources(words)? {
        (count, []) => Ok(count),
        _ => Err(ErrorReply::Arity),
    }
}

/// RedisBloom applies the pairs before a bad one, so a replay must too.
pub(crate) fn increments<W: Argument>(
    pairs: &[[W; 2]],
    is_replayed: impl Fn() -> bool,
) -> Outcome<Vec<(&[u8], u32)>> {
    let mut parsed = Vec::with_capacity(pairs.len());
    for [item, units] in pairs {
        match units.within(0..=INCREMENT_MAX) {
            Some(units) => parsed.push((item.as_ref(), units)),
            None if is_replayed() => break,
            None => return Err(BAD_INCREMENT.into()),
        }
    }
    Ok(parsed)
}
