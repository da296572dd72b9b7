//! The commands that only valkey-bloom has or answers differently: `BF.LOAD`, its fields of `INFO`, and
//! under `replies valkey` its table of commands and its `BF.INFO`.

use super::replies::Replies::Valkey;
use super::{ADD, CARD, EXISTS, INFO, INSERT, LOAD, MADD, MEXISTS, RESERVE, add, read};
use crate::bloom::valkey::Chain;
use crate::bloom::{Bloom, Summary};
use crate::protocol::valkey::{USUAL_RATIO, load_error};
use crate::protocol::{Argument, ErrorReply, Outcome};
use crate::server::commands::fields::Field;
use crate::server::host::{
    Call, Registration, Section, Value, ValueBudget, commands, read_time, settings,
};
use crate::storage::{Layout, Stored};

static COMMANDS: &[Registration] = commands![
    RESERVE.for_valkey(-4, add::reserve),
    ADD.for_valkey(3, |call| add::add(call, Valkey)),
    MADD.for_valkey(-3, |call| add::madd(call, Valkey)),
    INSERT.for_valkey(-2, |call| add::insert(call, Valkey)),
    EXISTS.for_valkey(3, |call| read::exists(call, Valkey)),
    MEXISTS.for_valkey(-3, |call| read::mexists(call, Valkey)),
    CARD.for_valkey(2, read::card),
    INFO.for_valkey(-2, info),
    LOAD.in_capitals(),
];

/// The commands that replace the usual ones under `replies valkey`.
pub(crate) fn choose_replies() -> &'static [Registration] {
    if settings().valkey_replies { COMMANDS } else { &[] }
}

pub(crate) fn info_sections() -> Vec<Section> {
    let registry = Bloom::registry();
    let [_, layers, items, capacity, bytes] = registry.tally();
    let [misses, hits] = registry.defragmented();
    let core = vec![
        ("bloom_total_memory_bytes", bytes),
        ("bloom_num_objects", registry.keys()),
        ("bloom_num_filters_across_objects", layers),
        ("bloom_num_items_across_objects", items),
        ("bloom_capacity_across_objects", capacity),
    ];
    let defrag = vec![("bloom_defrag_hits", hits), ("bloom_defrag_misses", misses)];
    vec![(c"bloom_core_metrics", core), (c"bloom_defrag_metrics", defrag)]
}

pub(super) fn load(call: &mut Call<'_>) -> Outcome {
    let mut key = call.keys.write::<Bloom>()?;
    if key.exists() {
        return Err("BUSYKEY Target key name already exists.".into());
    }
    let budget = ValueBudget::new::<Bloom>(call.budget, Layout::Valkey);
    key.create(
        Bloom::from_valkey_blob(call.args[2].as_ref(), &budget).map_err(load_error)?,
        c"bloom.reserve",
    )?;
    call.replication.verbatim();
    call.reply.ok()
}

fn info(call: &mut Call<'_>) -> Outcome {
    let [_, _, selectors @ ..] = call.args else { return Err(ErrorReply::Arity) };
    if selectors.len() > 1 {
        return Err(ErrorReply::Arity);
    }
    let key = call.keys.read::<Bloom>(1)?;
    let bloom = key.value()?;
    let summary = bloom.summary(read_time(bloom));
    // A filter in another layout reports how far a `valkey` filter with the same parameters could
    // grow.
    let Summary { reserved_capacity: capacity, target_rate: rate, expansion, .. } = summary;
    let chain = bloom
        .valkey_parameters()
        .map_or(Chain { capacity, rate, ratio: USUAL_RATIO, expansion }, |(chain, _)| chain);
    let fields: [(_, _, &dyn Fn() -> Field); _] = [
        ("CAPACITY", c"Capacity", &|| Field::Count(summary.capacity)),
        ("SIZE", c"Size", &|| Field::Count(bloom.bytes())),
        ("FILTERS", c"Number of filters", &|| Field::Count(summary.layers)),
        ("ITEMS", c"Number of items inserted", &|| Field::Count(summary.items)),
        ("ERROR", c"Error rate", &|| Field::Number(rate)),
        ("EXPANSION", c"Expansion rate", &|| {
            expansion.map_or(Field::Null, |by| Field::Count(by.into()))
        }),
        ("TIGHTENING", c"Tightening ratio", &|| Field::Number(chain.ratio)),
        ("MAXSCALEDCAPACITY", c"Max scaled capacity", &|| {
            Field::Count(chain.reach(settings().bloom_memory_limit, u64::MAX).0)
        }),
    ];
    let fields = &fields[..if expansion.is_some() { 8 } else { 6 }];
    if let [selector] = selectors {
        let (_, _, value) =
            fields.iter().find(|it| selector.is(it.0)).ok_or("ERR invalid information value")?;
        value().send(call.reply);
        return Ok(());
    }
    call.reply.array(2 * fields.len());
    for (_, name, value) in fields {
        call.reply.name(name);
        value().send(call.reply);
    }
    Ok(())
}
