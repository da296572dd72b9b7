//! `TDIGEST.*`

use std::ffi::CStr;
use std::ops::Deref;

use super::fields::{Field, send_fields};
use super::sketch::{self, Family, Merged, open_slice};
use super::{FIRST_SOURCE, reset};
use crate::base::error::Error;
use crate::base::window::{Timed, Window};
use crate::protocol::sketch::{options, split};
use crate::protocol::tdigest::{self as syntax, refusal};
use crate::protocol::{ErrorReply, Outcome, redisbloom_error, to_args};
use crate::server::host::{
    Arg, Call, Command, RecentWords, Registration, Registry, Reply, Value, commands, now, read_time,
};
use crate::storage::Stored;
use crate::tdigest::{Curve, Destination, TDigest};

const READ_COST: &str = "O(arguments * log compression), and O(compression) once after a write";

#[rustfmt::skip]
pub(crate) static COMMANDS: &[Registration] = commands![
    Command::write("TDIGEST.CREATE key [COMPRESSION compression:int] [WINDOW seconds:int [SLICES slices:int] [LAYOUT layout]] [EX ttl:int]", -2, create)
        .acl_fast().doc("O(1)", "Creates a t-digest"),
    Command::write("TDIGEST.ADD key value:num...", -3, add)
        .doc("O(values * log compression) amortised", "Adds observations"),
    Command::write("TDIGEST.RESET key", 2, reset::<TDigest>)
        .acl_fast().doc("O(1)", "Empties a t-digest"),
    Command::write("TDIGEST.MERGE destination numkeys:int source... [COMPRESSION compression:int] [OVERRIDE]", -4, merge)
        .with_sources().doc("O(sources * compression * log compression)", "Merges t-digests"),
    Command::read("TDIGEST.MIN key", 2, |call| extreme(call, |(min, _)| min))
        .acl_fast().doc("O(1)", "Gives the least observation"),
    Command::read("TDIGEST.MAX key", 2, |call| extreme(call, |(_, max)| max))
        .acl_fast().doc("O(1)", "Gives the greatest observation"),
    Command::read("TDIGEST.QUANTILE key quantile:num...", -3, |call| estimate(call, quantiles, |curve, it| curve.quantile(it)))
        .acl_fast().doc(READ_COST, "Estimates the value at each quantile"),
    Command::read("TDIGEST.CDF key value:num...", -3, |call| estimate(call, |words| values(words, "cdf"), |curve, it| curve.cdf(it)))
        .acl_fast().doc(READ_COST, "Estimates the share of observations below each value"),
    Command::read("TDIGEST.RANK key value:num...", -3, |call| estimate(call, |words| values(words, "value"), |curve, it| curve.rank(it)))
        .acl_fast().doc(READ_COST, "Estimates the rank of each value"),
    Command::read("TDIGEST.REVRANK key value:num...", -3, |call| estimate(call, |words| values(words, "value"), |curve, it| curve.reverse_rank(it)))
        .acl_fast().doc(READ_COST, "Estimates the rank of each value from the top"),
    Command::read("TDIGEST.BYRANK key rank:int...", -3, |call| estimate(call, syntax::ranks, |curve, it| curve.value_of_rank(it)))
        .acl_fast().doc(READ_COST, "Estimates the value at each rank"),
    Command::read("TDIGEST.BYREVRANK key rank:int...", -3, |call| estimate(call, syntax::ranks, |curve, it| curve.value_of_reverse_rank(it)))
        .acl_fast().doc(READ_COST, "Estimates the value at each rank from the top"),
    Command::read("TDIGEST.TRIMMED_MEAN key low_cut:num high_cut:num", 4, trimmed_mean)
        .doc("O(compression)", "Estimates the mean of the observations between two quantiles"),
    Command::read("TDIGEST.INFO key", 2, info)
        .acl_fast().dont_cache().doc("O(1)", "Describes a t-digest"),
    Command::write("TDIGEST.ADVANCE key milliseconds:int", 3, sketch::advance::<TDigest>).since("0.2.0")
        .flags("write").acl_fast().doc("O(slices)", "Moves the clock of a windowed t-digest forward"),
    Command::read("TDIGEST.STATS key", 2, sketch::stats::<TDigest>).since("0.2.0")
        .acl_fast().dont_cache().doc("O(slices)", "Gives a t-digest's window, total, size and error"),
];

const ANSWERS_AT_ONCE: usize = 8;

const OVERFLOW: &str = "ERR T-Digest: overflow detected";

impl Value for TDigest {
    const FAMILY: &'static str = "tdigest";
    const MISSING: &'static str = "ERR T-Digest: key does not exist";
    const LOAD_CHUNK: Option<&'static CStr> = None;
    const RESET: (&'static CStr, &'static CStr) = (c"TDIGEST.RESET", c"tdigest.reset");
    const REDISBLOOM_HAS_RESET: bool = true;
    const CHANGES_TO_SAVE: bool = true;

    fn is_reset(&self) -> bool {
        let counts = self.counts(0);
        let is_blank =
            counts.merged_nodes == 0 && counts.unmerged_nodes == 0 && counts.compressions == 0;
        is_blank && (self.clock().is_none() || sketch::is_unused_window(self))
    }

    fn registry() -> &'static Registry {
        static REGISTRY: Registry = Registry::new();
        &REGISTRY
    }

    /// RedisBloom also compresses a digest as it saves. The digest and a copy that is loaded from
    /// it then stay equal.
    fn before_save(&mut self) {
        self.compress();
    }
}

impl Family for TDigest {
    type Sizes = u64;

    const CREATE: &'static CStr = c"TDIGEST.CREATE";
    const ADVANCE: &'static CStr = c"TDIGEST.ADVANCE";
    const CREATED: &'static CStr = c"tdigest.create";
    const ADVANCED: &'static CStr = c"tdigest.advance";
    const MERGED: &'static CStr = c"tdigest.merge";
    const MERGE_CLEARS_EXPIRY: bool = true;

    fn own_sizes(&self) -> u64 {
        self.compression()
    }

    fn recent_words() -> &'static RecentWords<(u64, Option<Window>)> {
        static WORDS: RecentWords<(u64, Option<Window>)> = RecentWords::new();
        &WORDS
    }

    fn size_args(sizes: u64) -> Vec<String> {
        to_args([&"COMPRESSION", &sizes])
    }
}

fn create(call: &mut Call<'_>) -> Outcome {
    let (sizes, rest) = split(&call.args[2..], &[0, 2], &[])?;
    let key = call.keys.write()?;
    if key.exists() {
        return Err(refusal("key already exists"));
    }
    let compression = syntax::create(sizes)?;
    let options = options(rest, &call.replication.context())?;
    let digest = TDigest::new(compression, options.window, call.budget)
        .map_err(|error| redisbloom_error(error, "ERR T-Digest: allocation failed"))?;
    sketch::create(key, digest, options, call.replication)?;
    call.reply.ok()
}

fn add(call: &mut Call<'_>) -> Outcome {
    let mut key = call.keys.write::<TDigest>()?;
    let digest = key.value_mut()?;
    let rule = "val parameter needs to be a finite number";
    let values = syntax::numbers(&call.args[2..], "val parameter", f64::is_finite, rule)?;
    digest.admit(&values, call.budget).map_err(|error| match error {
        Error::Overflow => OVERFLOW.into(),
        _ => ErrorReply::from(error),
    })?;
    open_slice(digest, call.replication)?;
    digest.add(&values);
    call.replication.verbatim();
    key.commit(c"tdigest.add");
    call.reply.ok()
}

fn merge(call: &mut Call<'_>) -> Outcome {
    sketch::store(call, merged(call)?, true)
}

fn merged(call: &Call<'_>) -> Outcome<Merged<TDigest>> {
    let key = call.keys.read::<TDigest>(1)?;
    let request = syntax::merge(&call.args[2..], call.replication.is_replay())?;
    let keys = call.keys.sources::<TDigest>(FIRST_SOURCE..FIRST_SOURCE + request.sources)?;
    let sources: Vec<_> = keys.iter().filter_map(|key| key.value().ok()).collect();
    let destination = key.get()?.map(|digest| Destination { digest, is_kept: !request.overrides });
    let kept = destination.filter(|it| it.is_kept).map(|it| it.digest.compression());
    let largest = sources.iter().fold(1, |largest, source| source.compression().max(largest));
    let compression = request.compression.or(kept).unwrap_or(largest);
    let sketch = TDigest::merged(destination, &sources, compression, now(), call.budget).map_err(
        |error| match error {
            Error::Overflow => OVERFLOW.into(),
            _ => redisbloom_error(error, "ERR T-Digest: allocation of destination digest failed"),
        },
    )?;
    Ok(Merged { sketch, is_timed: sources[0].clock().is_some() })
}

fn extreme(call: &mut Call<'_>, pick: fn((f64, f64)) -> f64) -> Outcome {
    let key = call.keys.read::<TDigest>(1)?;
    let digest = key.value()?;
    f64::send(digest.extremes(read_time(digest)).map(pick), call.reply);
    Ok(())
}

/// A number that a read answers with. An empty digest has a fixed answer in its place.
trait Estimate: Copy + Default {
    fn send(estimate: Option<Self>, reply: Reply<'_>);
}

impl Estimate for f64 {
    fn send(value: Option<Self>, reply: Reply<'_>) {
        reply.double(value.unwrap_or(Self::NAN));
    }
}

impl Estimate for i64 {
    fn send(rank: Option<Self>, reply: Reply<'_>) {
        reply.integer(rank.unwrap_or(-2));
    }
}

fn quantiles(words: &[Arg]) -> Outcome<syntax::Numbers> {
    syntax::numbers(words, "quantile", |q| (0.0..=1.0).contains(&q), "quantile should be in [0,1]")
}

fn values(words: &[Arg], name: &str) -> Outcome<syntax::Numbers> {
    syntax::numbers(words, name, |_| true, "")
}

fn estimate<Question: Copy, Questions: Deref<Target = [Question]>, Answer: Estimate>(
    call: &mut Call<'_>,
    parse: fn(&[Arg]) -> Outcome<Questions>,
    answer: fn(&Curve<'_>, Question) -> Answer,
) -> Outcome {
    let key = call.keys.read::<TDigest>(1)?;
    let digest = key.value()?;
    let questions = parse(&call.args[2..])?;
    let curve = digest.curve(read_time(digest), call.budget);
    call.reply.array(questions.len());
    let Some(curve) = curve else {
        questions.iter().for_each(|_| Answer::send(None, call.reply));
        return Ok(());
    };
    // Each answer is one long chain of steps. With no reply between them, the CPU overlaps several.
    for questions in questions.chunks(ANSWERS_AT_ONCE) {
        let mut answers = [Answer::default(); ANSWERS_AT_ONCE];
        for (slot, &question) in answers.iter_mut().zip(questions) {
            *slot = answer(&curve, question);
        }
        answers[..questions.len()].iter().for_each(|&it| Answer::send(Some(it), call.reply));
    }
    Ok(())
}

fn trimmed_mean(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<TDigest>(1)?;
    let digest = key.value()?;
    let (low, high) = syntax::cuts(&call.args[2], &call.args[3])?;
    f64::send(
        digest.curve(read_time(digest), call.budget).map(|curve| curve.trimmed_mean(low, high)),
        call.reply,
    );
    Ok(())
}

fn info(call: &mut Call<'_>) -> Outcome {
    let key = call.keys.read::<TDigest>(1)?;
    let digest = key.value()?;
    let counts = digest.counts(read_time(digest));
    let fields = [
        (c"Compression", digest.compression()),
        (c"Capacity", digest.capacity()),
        (c"Merged nodes", counts.merged_nodes),
        (c"Unmerged nodes", counts.unmerged_nodes),
        (c"Merged weight", counts.merged_weight),
        (c"Unmerged weight", counts.unmerged_weight),
        (c"Observations", counts.merged_weight + counts.unmerged_weight),
        (c"Total compressions", counts.compressions),
        (c"Memory usage", digest.bytes()),
    ];
    send_fields(call.reply, &fields.map(|(name, count)| (name, Field::Count(count))))
}
