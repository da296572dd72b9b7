//! Every argument parser, on words that are separated by spaces.

use super::Small;
use super::exercise::{Exercise, put_to_use};
use crate::bloom::{self, Bloom};
use crate::cms::{CountMin, Sizes};
use crate::cuckoo::{self, Cuckoo};
use crate::protocol::LayoutName;
use crate::protocol::bulk::Blob;
use crate::protocol::settings::Settings;
use crate::protocol::sketch::Options;
use crate::protocol::{self, Argument, Context, ErrorReply, IfMissing, Outcome};
use crate::storage::{Contents, Stored};
use crate::tdigest::TDigest;
use crate::topk::TopK;

impl Argument for &[u8] {
    fn integer(&self) -> Option<i64> {
        str::from_utf8(self).ok()?.parse().ok()
    }

    fn number(&self) -> Option<f64> {
        str::from_utf8(self).ok()?.parse().ok().filter(|number: &f64| !number.is_nan())
    }
}

const REPLICA: Context = Context {
    settings: Settings {
        bf_expansion: 7,
        cf_bucket_size: 9,
        cf_expansion: Some(4),
        ..Settings::DEFAULT
    },
    layout: LayoutName::Native,
    replayed: true,
    in_verbatim_script: false,
};

/// The first byte picks the context. Says whether the command was accepted.
pub fn arguments(input: &[u8]) -> bool {
    let Some((mode, text)) = input.split_first() else { return false };
    let layout = if mode & 1 == 0 { LayoutName::Native } else { LayoutName::RedisBloom };
    let context = Context {
        settings: Settings {
            layout: (mode & 16 == 0).then_some(layout),
            valkey_replies: mode & 8 != 0,
            ..Settings::DEFAULT
        },
        layout,
        replayed: mode & 2 != 0,
        in_verbatim_script: mode & 4 != 0,
    };
    run(&text.split(|&byte| byte == b' ').collect::<Vec<_>>(), &context).is_ok()
}

fn run(words: &[&[u8]], context: &Context) -> Outcome {
    let rest = words.get(2..).ok_or(ErrorReply::Arity)?;
    match (words[0], rest) {
        (b"BF.RESERVE", _) => {
            let new = protocol::valkey::reserve(words, context)
                .unwrap_or_else(|| protocol::bloom::reserve(words, context));
            use_bloom(&new?.spec)?
        }
        (b"BF.EXCEPTIONS", _) => _ = protocol::bloom::page(rest)?,
        (b"CF.RESERVE", _) => use_cuckoo(&protocol::cuckoo::reserve(words, context)?.spec)?,
        (b"BF.INSERT", _) => {
            let insert = match protocol::valkey::insert(words, context, || false) {
                Some(parsed) => parsed?.insert,
                None => protocol::bloom::insert(words, context)?.0,
            };
            assert!(insert.items_from <= words.len());
            if let IfMissing::Create(new) = insert.if_missing {
                use_bloom(&new.spec)?;
            }
        }
        (b"CF.INSERT", _) => {
            if let IfMissing::Create(new) = protocol::cuckoo::insert(words, context)?.if_missing {
                use_cuckoo(&new.spec)?;
            }
        }
        (b"BF.BULKADD", _) => use_blob(rest, context)?,
        (b"BF.MERGE", _) => assert!(protocol::bloom::merge(rest)?.0 < rest.len()),
        (b"TOPK.RESERVE", _) => {
            let (sizes, options) = sizes_and_options(rest, &[1, 4], context)?;
            let spec = protocol::topk::reserve(sizes, &options, context)?;
            use_value(TopK::new(&spec, options.window, &Small)?)
        }
        (b"TOPK.MERGE", _) => assert!(protocol::topk::merge(rest)? < rest.len()),
        (b"TOPK.ADVANCE", [time]) => _ = protocol::sketch::time(time, Some(0))?,
        (b"TOPK.INCRBY", _) => {
            let mut topk = TopK::new(&crate::topk::Spec::defaults(2), None, &Small)?;
            topk.increment_each(
                protocol::topk::increments(rest.as_chunks().0, || context.replayed)?.into_iter(),
                |_| {},
            );
        }
        (b"CMS.INITBYDIM" | b"CMS.INITBYPROB", _) => {
            let (sizes, options) = sizes_and_options(rest, &[2], context)?;
            let (width, depth) = match words[0] {
                b"CMS.INITBYDIM" => protocol::cms::by_dimensions(&sizes[0], &sizes[1])?,
                _ => protocol::cms::by_probability(&sizes[0], &sizes[1])?,
            };
            let cell = protocol::cms::cell_size(&rest[2..], context)?;
            use_value(CountMin::new(Sizes { width, depth, cell }, options.window, &Small)?)
        }
        (b"CMS.INCRBY", _) => {
            let increments = protocol::cms::increments(rest.as_chunks().0, || true)?;
            CountMin::new(Sizes::new((5, 9)), None, &Small)?.add_each(increments.into_iter(), drop);
        }
        (b"CMS.MERGE", _) => assert!(protocol::cms::merge_weights(rest)?.len() < rest.len()),
        (b"TDIGEST.CREATE", _) => {
            let (sizes, options) = sizes_and_options(rest, &[0, 2], context)?;
            use_value(TDigest::new(protocol::tdigest::create(sizes)?, options.window, &Small)?)
        }
        (b"TDIGEST.MERGE", _) => {
            assert!(protocol::tdigest::merge(rest, context.replayed)?.sources < rest.len())
        }
        (b"TDIGEST.ADD", [low, high, values @ ..]) => {
            let mut digest = TDigest::new(1, None, &Small)?;
            digest.add(&protocol::tdigest::numbers(values, "value", f64::is_finite, "")?);
            let (low, high) = protocol::tdigest::cuts(low, high)?;
            assert!(
                digest.curve(0, &Small).is_none_or(|curve| !curve.trimmed_mean(low, high).is_nan())
            );
            use_value(digest);
        }
        (b"loadmodule", _) => _ = Settings::from_load_arguments(rest)?,
        _ => return Err(ErrorReply::Arity),
    }
    Ok(())
}

fn use_value(value: impl Stored + Exercise) {
    put_to_use(Contents::Complete(value));
}

fn header(value: &impl Stored) -> Vec<u8> {
    value.dump().unwrap().header().to_vec()
}

/// `RESERVE key` and the words that were replicated.
fn replayed(replication_args: &[String]) -> Vec<&[u8]> {
    ["RESERVE", "key"]
        .into_iter()
        .chain(replication_args.iter().map(String::as_str))
        .map(str::as_bytes)
        .collect()
}

fn use_bloom(spec: &bloom::Spec) -> Outcome {
    let bloom = Bloom::new(spec, &Small)?;
    if let Some(words) = protocol::bloom::replication_args(spec) {
        let copy = protocol::bloom::reserve(&replayed(&words), &REPLICA).unwrap();
        assert_eq!(header(&Bloom::new(&copy.spec, &Small).unwrap()), header(&bloom));
    }
    if let Some(sent) = bloom.valkey_parameters().map(protocol::valkey::replication_args) {
        let words: Vec<&[u8]> =
            [&b"INSERT"[..], b"key"].into_iter().chain(sent.iter().map(Vec::as_slice)).collect();
        let parsed = protocol::valkey::insert(&words, &REPLICA, || false).unwrap().unwrap();
        let IfMissing::Create(copy) = parsed.insert.if_missing else { unreachable!() };
        assert_eq!(header(&Bloom::new(&copy.spec, &Small).unwrap()), header(&bloom));
    }
    use_value(bloom);
    Ok(())
}

fn use_cuckoo(spec: &cuckoo::Spec) -> Outcome {
    let cuckoo = Cuckoo::new(spec, &Small)?;
    if let Some(words) = protocol::cuckoo::replication_args(spec) {
        let copy = protocol::cuckoo::reserve(&replayed(&words), &REPLICA).unwrap();
        assert_eq!(header(&Cuckoo::new(&copy.spec, &Small).unwrap()), header(&cuckoo));
    }
    use_value(cuckoo);
    Ok(())
}

/// The window must reach a replica as it is.
fn sizes_and_options<'a>(
    words: &'a [&'a [u8]],
    lengths: &[usize],
    context: &Context,
) -> Outcome<(&'a [&'a [u8]], Options)> {
    let (sizes, rest) = protocol::sketch::split(words, lengths, &[protocol::cms::CELL_SIZE])?;
    let options = protocol::sketch::options(rest, context)?;
    let sent = protocol::sketch::window_args(options.window);
    assert_eq!(
        protocol::sketch::options(&replayed(&sent)[2..], &REPLICA).unwrap().window,
        options.window
    );
    Ok((sizes, options))
}

/// Any number of a blob's first items must reach a replica as just those items.
fn use_blob(words: &[&[u8]], context: &Context) -> Outcome {
    let (blob, options) = Blob::parse(words)?;
    _ = protocol::cuckoo::bulk_options(options, context);
    protocol::bloom::bulk_options(options, context)?;
    let items: Vec<_> = blob.items().collect();
    assert_eq!(blob.reply(vec![b'1'; items.len()]).len(), blob.answers);
    for count in [items.len() / 2, items.len()] {
        let (form, bytes) = blob.replication_args(count);
        let words: Vec<_> = form.iter().map(String::as_bytes).chain([bytes]).collect();
        assert!(Blob::parse(&words).unwrap().0.items().eq(items[..count].iter().copied()));
    }
    Ok(())
}
