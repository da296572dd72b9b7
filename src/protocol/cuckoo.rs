//! The arguments of `CF.RESERVE`, `CF.INSERT`, `CF.INSERTNX` and `CF.BULKADD`.

use std::ops::RangeInclusive;

use super::creation::{
    Context, Creation, Dialect, IfMissing, Insert, cannot_honour, layout, normalization_option,
    seed,
};
use super::{
    Argument, ErrorReply, LayoutName, Outcome, UNKNOWN_ARGUMENT, letter, position_of, to_args,
};
use crate::cuckoo::{CuckooLayout, EXPANSION_MAX, RATE_MIN, Settings, Spec};
use crate::rules::{Normalization, Rules};

const BAD_CAPACITY: &str = "Bad capacity";
const REDISBLOOMS_OPTIONS: [&str; 3] = ["MAXITERATIONS", "BUCKETSIZE", "EXPANSION"];
const OUR_OPTIONS: [&str; 4] = ["ERROR", "SEED", "LAYOUT", "EX"];

pub(crate) fn defaults(context: &Context) -> Spec {
    defaults_for(context.default_layout(), context)
}

fn defaults_for(layout: LayoutName, Context { settings, .. }: &Context) -> Spec {
    Spec {
        layout: CuckooLayout::named(layout),
        capacity: settings.cf_initial_size,
        settings: Settings {
            bucket_size: settings.cf_bucket_size,
            moves_max: settings.cf_max_iterations,
            expansion: settings.cf_expansion_for(layout),
        },
        rate: None,
        seed: 0,
        normalization: Normalization::default(),
    }
}

/// The words after `CF.RESERVE key` that make this filter under any settings, if it is native.
pub(crate) fn replication_args(spec: &Spec) -> Option<Vec<String>> {
    let layout = spec.layout.native_name()?.word();
    let Settings { bucket_size, moves_max, expansion } = spec.settings;
    let rate = format!("{:?}", spec.target_rate());
    let mut words =
        to_args([&spec.capacity, &"BUCKETSIZE", &bucket_size, &"MAXITERATIONS", &moves_max]);
    words.extend(to_args([&"EXPANSION", &expansion, &"ERROR", &rate, &"SEED", &spec.seed]));
    words.extend(Rules::from(spec.normalization).options().map(String::from));
    words.extend(to_args([&"LAYOUT", &layout]));
    Some(words)
}

/// `CF.RESERVE key capacity [option value | LOWERCASE | TRIM]...`
pub(crate) fn reserve<W: Argument>(words: &[W], context: &Context) -> Outcome<Creation<Spec>> {
    let [_, _, capacity, options @ ..] = words else { return Err(ErrorReply::Arity) };
    let Dialect { layout, lenient } = context.dialect(options)?;
    let mut new = Creation::lasting(defaults_for(layout, context));
    let mut pairs = Vec::new();
    let mut rest = options.iter();
    while let Some(option) = rest.next() {
        if lenient || !take_rule(&mut new.spec, option)? {
            pairs.push([option, rest.next().ok_or(ErrorReply::Arity)?]);
        }
    }
    capacity.integer().ok_or(BAD_CAPACITY)?;
    let is_known = |word: &W| REDISBLOOMS_OPTIONS.iter().chain(&OUR_OPTIONS).any(|it| word.is(it));
    if !lenient && !pairs.iter().all(|[option, _]| is_known(option)) {
        return Err(UNKNOWN_ARGUMENT.into());
    }
    let value_of = |option: &str| match lenient {
        true => words.get(position_of(words, option)? + 1),
        false => pairs.iter().find(|[word, _]| word.is(option)).map(|&[_, value]| value),
    };
    let setting = |option: &str, range: RangeInclusive<u16>| {
        value_of(option)
            .map(|value| {
                value.integer().ok_or_else(|| format!("Couldn't parse {option}"))?;
                let least = *range.start();
                let most = *range.end();
                value.within(range).ok_or_else(|| {
                    format!("{option}: value must be in the range [{least}, {most}]")
                })
            })
            .transpose()
    };
    let settings = &mut new.spec.settings;
    settings.moves_max = setting("MAXITERATIONS", 1..=u16::MAX)?.unwrap_or(settings.moves_max);
    let bucket_size = setting("BUCKETSIZE", 1..=255)?.map(|size| size as u8);
    settings.bucket_size = bucket_size.unwrap_or(settings.bucket_size);
    settings.expansion = setting("EXPANSION", 0..=EXPANSION_MAX)?.unwrap_or(settings.expansion);
    for option in OUR_OPTIONS.into_iter().filter(|_| !lenient) {
        value_of(option).map(|value| our_option(&mut new, option, value)).transpose()?;
    }
    new.spec.capacity = capacity_for(&new.spec, capacity, "2 * BUCKETSIZE", lenient)?;
    if new.spec.rate.is_some() && bucket_size.is_none() {
        new.spec.choose_bucket_size()?;
    }
    Ok(new)
}

/// `CF.INSERT key [option...] ITEMS item...`, and the same for `CF.INSERTNX`
pub(crate) fn insert(words: &[impl Argument], context: &Context) -> Outcome<Insert<Spec>> {
    let options = words.get(2..).ok_or(ErrorReply::Arity)?;
    let (if_missing, items) = insert_options(options, context.dialect(options)?, context)?;
    Insert::new(if_missing, words.len(), items)
}

/// The words after the blob of `CF.BULKADD`.
pub(crate) fn bulk_options(words: &[impl Argument], context: &Context) -> Outcome<IfMissing<Spec>> {
    match insert_options(words, Dialect { lenient: false, ..context.dialect(words)? }, context)? {
        (if_missing, None) => Ok(if_missing),
        _ => Err(UNKNOWN_ARGUMENT.into()),
    }
}

/// Returns the number of words after `ITEMS` too, if the command has that keyword.
fn insert_options(
    options: &[impl Argument],
    Dialect { layout, lenient }: Dialect,
    context: &Context,
) -> Outcome<(IfMissing<Spec>, Option<usize>)> {
    let mut new = Creation::lasting(defaults_for(layout, context));
    let mut may_create = true;
    let mut rest = options.iter();
    let items = loop {
        let Some(option) = rest.next() else { break None };
        let is = |keyword: &str| match lenient {
            true => letter(option, 0) == keyword.bytes().next(),
            false => option.is(keyword),
        };
        if is("ITEMS") {
            break Some(rest.len());
        } else if is("NOCREATE") {
            may_create = false;
        } else if is("CAPACITY") {
            let capacity = rest.next().ok_or(ErrorReply::Arity)?;
            new.spec.capacity = capacity_for(&new.spec, capacity, "cf-bucket-size * 2", lenient)?;
        } else if !take_rule(&mut new.spec, option)? {
            let name =
                OUR_OPTIONS.into_iter().find(|name| option.is(name)).ok_or(UNKNOWN_ARGUMENT)?;
            our_option(&mut new, name, rest.next().ok_or(ErrorReply::Arity)?)?;
        }
    };
    if new.spec.rate.is_some() {
        new.spec.choose_bucket_size()?;
    }
    Ok((if may_create { IfMissing::Create(new) } else { IfMissing::Refuse }, items))
}

/// Parses `LOWERCASE` or `TRIM`, and says whether the option was one of the two.
fn take_rule(spec: &mut Spec, option: &impl Argument) -> Outcome<bool> {
    if option.is("MATCH") {
        return Err(
            "ERR only a Bloom filter can have MATCH; BF.EXCEPT takes an entry out of one".into()
        );
    }
    let name = normalization_option(&mut spec.normalization, option);
    name.map_or(Ok(false), |name| native_only(spec.layout, name).map(|()| true))
}

fn our_option(new: &mut Creation<Spec>, option: &str, value: &impl Argument) -> Outcome {
    match option {
        "LAYOUT" => return layout(value).map(drop),
        "EX" => return new.expire_in(value),
        "SEED" => new.spec.seed = seed(value)?,
        _ => {
            let rate = value.number().ok_or("ERR bad error rate")?;
            if !(RATE_MIN..1.0).contains(&rate) {
                return Err("ERR error rate must be in the range [1e-12, 1)".into());
            }
            new.spec.rate = Some(rate);
        }
    }
    native_only(new.spec.layout, option)
}

fn capacity_for(
    spec: &Spec,
    word: &impl Argument,
    least_named: &str,
    lenient: bool,
) -> Outcome<u64> {
    word.integer().ok_or(BAD_CAPACITY)?;
    // In a replay the bucket size may come from this server's settings. A capacity that is too
    // small for that size is no reason to drop data.
    let least = if lenient { 1 } else { 2 * u64::from(spec.settings.bucket_size) };
    let most = spec.layout.capacity_max();
    let refusal = || format!("Capacity must be in the range [{least_named}, {most}]").into();
    word.within(least..=most).ok_or_else(refusal)
}

fn native_only(layout: CuckooLayout, option: &str) -> Outcome {
    layout.native_name().map(drop).ok_or_else(|| cannot_honour("redisbloom", option))
}
