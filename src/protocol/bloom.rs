//! The arguments of `BF.RESERVE` and `BF.INSERT`.

use super::{
    Context, Dialect, NATIVE_VERSIONED, Outcome, Refusal, UNKNOWN_ARGUMENT, Word, layout, letter,
    native_only, position_of, seed, spell,
};
use crate::bloom::{EXPANSION_MAX, Spec};
use crate::stored::Layout;

const BAD_EXPANSION: &str = "ERR bad expansion";
const NO_EXPANSION: &str = "ERR no expansion";

pub(crate) type Insert = super::Insert<Spec>;

pub(crate) fn defaults(context: &Context) -> Spec {
    Spec {
        layout: context.default_layout(),
        rate: context.settings.bf_error_rate,
        capacity: context.settings.bf_initial_size,
        expansion: context.settings.bf_expansion,
        non_scaling: false,
        seed: 0,
    }
}

/// The words after `BF.RESERVE key` that make this native filter under any settings.
pub(crate) fn spelt_out(spec: &Spec) -> Vec<String> {
    let (rate, expansion) = (format!("{:?}", spec.rate), spec.growth().unwrap_or(0));
    let mut words = spell([&rate, &spec.capacity, &"EXPANSION", &expansion, &"SEED", &spec.seed]);
    words.extend(spell([&"LAYOUT", &NATIVE_VERSIONED]));
    words
}

/// `BF.RESERVE key rate capacity [option...]`
pub(crate) fn reserve(words: &[impl Word], context: &Context) -> Outcome<Spec> {
    let [_, _, rate, capacity, options @ ..] = words else { return Err(Refusal::Arity) };
    let Dialect { layout, loose } = context.dialect(options);
    let mut spec = Spec { layout, ..defaults(context) };

    spec.rate = rate.number().ok_or("ERR bad error rate")?;
    if !is_rate(spec.rate) {
        return Err("ERR error rate must be in the range (0.000000, 1.000000)".into());
    }
    capacity.integer().ok_or("ERR bad capacity")?;
    let most = layout.capacity_max();
    spec.capacity = capacity
        .within(1..=most)
        .ok_or_else(|| format!("ERR capacity must be in the range [1, {most}]"))?;

    let mut expansion = None;
    if loose {
        spec.non_scaling = position_of(words, "NONSCALING").is_some();
        if let Some(at) = position_of(words, "EXPANSION") {
            expansion =
                Some(words.get(at + 1).ok_or(NO_EXPANSION)?.integer().ok_or(BAD_EXPANSION)?);
        }
    } else {
        let mut options = options.iter();
        while let Some(option) = options.next() {
            if option.is("EXPANSION") {
                expansion =
                    Some(options.next().ok_or(NO_EXPANSION)?.integer().ok_or(BAD_EXPANSION)?);
            } else {
                shared_option(&mut spec, option, &mut options)?;
            }
        }
    }
    if let Some(expansion) = expansion {
        if spec.non_scaling && expansion != 0 {
            return Err("Nonscaling filters cannot expand".into());
        }
        let in_range = u32::try_from(expansion).ok().filter(|&value| value <= EXPANSION_MAX);
        spec.expansion = in_range.ok_or("ERR expansion must be in the range [0, 32768]")?;
    }
    Ok(spec)
}

/// `BF.INSERT key [option...] ITEMS item...`
pub(crate) fn insert(words: &[impl Word], context: &Context) -> Outcome<Insert> {
    let options = words.get(2..).ok_or(Refusal::Arity)?;
    let Dialect { layout, loose } = context.dialect(options);
    let mut spec = Spec { layout, ..defaults(context) };
    let mut may_create = true;
    let mut rest = options.iter();
    loop {
        let option = rest.next().ok_or(Refusal::Arity)?;
        let is = |keyword| if loose { loosely(option) == keyword } else { option.is(keyword) };
        let mut value = || rest.next().ok_or(Refusal::Arity);
        if is("ITEMS") {
            break;
        } else if is("CAPACITY") {
            spec.capacity = value()?.within(1..=layout.capacity_max()).ok_or("Bad capacity")?;
        } else if is("ERROR") {
            spec.rate = value()?.number().filter(|&rate| is_rate(rate)).ok_or("Bad error rate")?;
        } else if is("EXPANSION") {
            spec.expansion = value()?.within(0..=EXPANSION_MAX).ok_or("Bad expansion")?;
        } else if is("NOCREATE") {
            may_create = false;
        } else if is("NONSCALING") {
            spec.non_scaling = true;
        } else {
            shared_option(&mut spec, option, &mut rest)?;
        }
    }
    Insert::new(may_create.then_some(spec), words.len(), rest.len())
}

/// An option that both commands take alike.
fn shared_option<'a, W: Word>(
    spec: &mut Spec,
    option: &W,
    rest: &mut std::slice::Iter<'a, W>,
) -> Outcome {
    let mut value = || rest.next().ok_or(Refusal::Arity);
    if option.is("NONSCALING") {
        spec.non_scaling = true;
    } else if option.is("LAYOUT") {
        // The dialect has taken the layout already; this only checks the name.
        let _: Layout = layout(value()?)?;
    } else if option.is("SEED") {
        spec.seed = seed(value()?)?;
        native_only(spec.layout, "SEED")?;
    } else {
        return Err(UNKNOWN_ARGUMENT.into());
    }
    Ok(())
}

fn is_rate(rate: f64) -> bool {
    rate > 0.0 && rate < 1.0
}

/// The keyword that RedisBloom's `BF.INSERT` takes a word for.
fn loosely(word: &impl Word) -> &'static str {
    match letter(word, 0) {
        Some(b'I') => "ITEMS",
        Some(b'C') => "CAPACITY",
        Some(b'E') if letter(word, 1) == Some(b'R') => "ERROR",
        Some(b'E') => "EXPANSION",
        Some(b'N') if letter(word, 2) == Some(b'C') => "NOCREATE",
        Some(b'N') => "NONSCALING",
        _ => "",
    }
}
