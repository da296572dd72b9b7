//! How a filter in the `valkey` layout is created and replicated, so that valkey-bloom can follow.

use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::bloom::{Bloom, BloomLayout, Spec};
use crate::protocol::bloom::Timing;
use crate::protocol::valkey::{self, ValkeyInsert};
use crate::protocol::{Context, Creation, IfMissing, Insert, Outcome};
use crate::server::commands::filter;
use crate::server::host::{
    Arg, Call, Key, NO_WORDS, Replication, ValueBudget, now_ms, random_bytes,
};
use crate::storage::{Layout, Stored};

/// `None` if the filter is to have another layout.
pub(super) fn create(spec: &Spec, budget: &dyn Budget) -> Option<Result<Bloom>> {
    let BloomLayout::Valkey { ratio, seed } = spec.layout else { return None };
    if budget.limits_apply()
        && let Err(error) = valkey::check_rate(spec)
    {
        return Some(Err(error));
    }
    let layout = BloomLayout::Valkey { ratio, seed: seed.or_else(|| Some(random_bytes())) };
    Some(Bloom::new(&Spec { layout, ..*spec }, &ValueBudget::new::<Bloom>(budget, Layout::Valkey)))
}

/// Says whether a command has yet to replicate the filter that it created. valkey-bloom replicates a
/// creation in one command with the first items. Other layouts replicate theirs at once.
#[derive(Default)]
#[must_use = "a replica would miss the new filter"]
pub(in crate::server::commands) struct PendingCreation(bool);

impl PendingCreation {
    pub(super) fn start(
        key: &mut Key<'_, Bloom>,
        creation: &Creation<Spec>,
        replication: Replication<'_>,
    ) -> Self {
        let is_valkey = matches!(creation.spec.layout, BloomLayout::Valkey { .. });
        if !is_valkey {
            filter::replicate_creation(key, creation, replication);
        } else if let Some(in_ms) = creation.expires_in_ms {
            key.expire_at_ms(now_ms() + in_ms);
        }
        Self(is_valkey)
    }

    #[inline]
    pub(super) fn is_pending(&self) -> bool {
        self.0
    }

    #[inline]
    pub(super) fn replicate(self, key: &Key<'_, Bloom>, replication: Replication<'_>) {
        if self.is_pending() {
            self.replicate_with_items(key, replication, []);
        }
    }

    #[cold]
    pub(super) fn replicate_with_items<'a>(
        self,
        key: &Key<'_, Bloom>,
        replication: Replication<'_>,
        items: impl IntoIterator<Item = &'a Arg>,
    ) {
        let Some((chain, seed)) = key.value().ok().and_then(Bloom::valkey_parameters) else {
            return;
        };
        let words = valkey::replication_args((chain, seed));
        let items: Vec<_> = items.into_iter().collect();
        match items[..] {
            [] => replication.send(c"BF.INSERT", words),
            // A replica would take this item for a blob: see `load_replayed_blob`.
            [only] if memchr::memmem::find(only.as_ref(), &seed).is_some() => {
                replication.send(c"BF.INSERT", words);
                replication.send_with_items(c"BF.ADD", NO_WORDS, items);
            }
            _ => {
                let words = words.into_iter().chain([b"ITEMS".into()]);
                replication.send_with_items(c"BF.INSERT", words, items);
            }
        }
        replication.send_expiry(key);
    }
}

/// Parses a `BF.INSERT` that is in valkey-bloom's syntax, and says whether a replica could take it as
/// it was typed. `None` for RedisBloom's syntax.
pub(super) fn parse_insert(
    call: &Call<'_>,
    context: &Context,
) -> Option<Outcome<(Insert<Spec>, Timing, bool)>> {
    let has_valkey_key =
        || call.keys.look_up::<Bloom>().value().is_ok_and(|it| it.layout() == Layout::Valkey);
    let parsed = valkey::insert(call.args, context, has_valkey_key)?;
    Some(parsed.map(|ValkeyInsert { insert, timing, is_portable }| {
        (insert, timing, is_portable && has_valkey_key())
    }))
}

/// valkey-bloom replicates `BF.LOAD` as a `BF.INSERT` with the blob as its one item, which loses every
/// member. This loads the filter that was meant. `None` for any other `BF.INSERT`.
pub(super) fn load_replayed_blob(call: &mut Call<'_>, request: &Insert<Spec>) -> Option<Outcome> {
    let Call { args, reply, budget, replication, .. } = *call;
    let IfMissing::Create(new) = &request.if_missing else { return None };
    let BloomLayout::Valkey { seed, .. } = new.spec.layout else { return None };
    let [blob] = &args[request.items_from..] else { return None };
    if !replication.is_replay() {
        return None;
    }
    let bloom = Bloom::from_valkey_blob(blob.as_ref(), budget).ok()?;
    bloom.valkey_parameters().filter(|&(_, own)| Some(own) == seed)?;
    Some(call.keys.vacant()?.create(bloom, c"bloom.reserve").and_then(|()| {
        replication.send(c"BF.LOAD", [blob]);
        reply.ok()
    }))
}
