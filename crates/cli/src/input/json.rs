//! One member of a JSON line.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// A string's text, or a number or a boolean as it is written, so that a long ID keeps its digits.
/// Anything else is no item.
pub fn member<'a>(object: &'a [u8], path: &str) -> serde_json::Result<Option<Cow<'a, [u8]>>> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(object)?;
    // A name may hold dots itself, as in Zeek's `id.orig_h`.
    if let Some(value) = members.get(path).map(|value| value.get()) {
        return Ok(match value.as_bytes() {
            [b'{' | b'[', ..] | b"null" => None,
            [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Some(text.into()),
            [b'"', ..] => Some(serde_json::from_str::<String>(value)?.into_bytes().into()),
            scalar => Some(scalar.into()),
        });
    }
    for (dot, _) in path.match_indices('.') {
        if let Some(inner) = members.get(&path[..dot]).filter(|it| it.get().starts_with('{'))
            && let Some(item) = member(inner.get().as_bytes(), &path[dot + 1..])?
        {
            return Ok(Some(item));
        }
    }
    Ok(None)
}
