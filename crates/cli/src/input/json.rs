//! Extracts one member from a line of JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Returns the member at the dotted `path`. A string gives its text. A number or a boolean is
/// returned as it is written, so that a long ID keeps all its digits. Any other value gives `None`.
pub fn member<'a>(object: &'a [u8], path: &str) -> serde_json::Result<Option<Cow<'a, [u8]>>> {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(object)?;
    // Try the whole path as one name first, because a name may contain dots, as Zeek's `id.orig_h`
    // does.
    if let Some(value) = members.get(path) {
        return scalar(value);
    }
    for (dot, _) in path.match_indices('.') {
        if let Some(inner) = members.get(&path[..dot])
            && let Some(item) = within(inner, &path[dot + 1..])?
        {
            return Ok(Some(item));
        }
    }
    Ok(None)
}

/// Follows the path into an object or an array. An array's elements count from 0.
fn within<'a>(value: &'a RawValue, path: &str) -> serde_json::Result<Option<Cow<'a, [u8]>>> {
    match value.get().as_bytes() {
        object @ [b'{', ..] => member(object, path),
        array @ [b'[', ..] => {
            let elements: Vec<&RawValue> = serde_json::from_slice(array)?;
            let (index, rest) = path.split_once('.').map_or((path, None), |(a, b)| (a, Some(b)));
            let Some(element) = index.parse().ok().and_then(|it: usize| elements.get(it)) else {
                return Ok(None);
            };
            rest.map_or_else(|| scalar(element), |rest| within(element, rest))
        }
        _ => Ok(None),
    }
}

fn scalar(value: &RawValue) -> serde_json::Result<Option<Cow<'_, [u8]>>> {
    Ok(match value.get().as_bytes() {
        [b'{' | b'[', ..] | b"null" => None,
        [b'"', text @ .., b'"'] if !text.contains(&b'\\') => Some(text.into()),
        [b'"', ..] => Some(serde_json::from_str::<String>(value.get())?.into_bytes().into()),
        scalar => Some(scalar.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(object: &str, path: &str) -> Option<String> {
        member(object.as_bytes(), path).unwrap().map(|it| String::from_utf8(it.into()).unwrap())
    }

    #[test]
    fn strings_are_unescaped_and_other_scalars_stay_as_written() {
        let object = r#"{"s": "a\"\u00e9", "id": 12345678901234567890123, "x": 1.50, "b": true}"#;
        for (path, expected) in
            [("s", "a\"é"), ("id", "12345678901234567890123"), ("x", "1.50"), ("b", "true")]
        {
            assert_eq!(item(object, path).as_deref(), Some(expected));
        }
    }

    #[test]
    fn a_dot_is_part_of_a_name_or_leads_into_an_object() {
        let object = r#"{"id.orig": 1, "id": {"orig": 2, "a.b": {"c": 3}}}"#;
        assert_eq!(item(object, "id.orig").as_deref(), Some("1"));
        assert_eq!(item(object, "id.a.b.c").as_deref(), Some("3"));
    }

    #[test]
    fn a_number_picks_an_element_of_an_array() {
        let object = r#"{"a": ["x", [1, 2], {"b": "y"}], "0": "z"}"#;
        let found =
            ["a.0", "a.1.1", "a.2.b", "0", "a.3", "a.b", "a.0.0"].map(|it| item(object, it));
        assert_eq!(found.map(Option::unwrap_or_default), ["x", "2", "y", "z", "", "", ""]);
    }

    #[test]
    fn null_containers_and_missing_members_are_no_items() {
        for path in ["null", "object", "array", "missing", "text.inner"] {
            assert_eq!(
                item(r#"{"null": null, "object": {}, "array": [], "text": "a"}"#, path),
                None
            );
        }
    }

    #[test]
    fn a_line_that_is_no_object_is_an_error() {
        for line in ["[1]", "text", r#"{"a": 1"#, r#"{"a": 1} {"a": 2}"#] {
            assert!(member(line.as_bytes(), "a").is_err(), "{line}");
        }
    }
}
