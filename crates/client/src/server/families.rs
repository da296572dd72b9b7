//! How a server names each family: in commands, and in the reply to `TYPE`.

use redis::{Cmd, cmd};
use rustbloom_core::exhaustive::{AnyFamily, FilterFamily, SketchFamily};

/// The family's command of this name, such as `BF.STATS` for `STATS`.
pub fn command(family: impl Into<AnyFamily>, name: &str) -> Cmd {
    cmd(&format!("{}.{name}", command_prefix(family.into())))
}

pub(super) fn command_prefix(family: AnyFamily) -> &'static str {
    match family {
        AnyFamily::Filter(FilterFamily::Bloom) => "BF",
        AnyFamily::Filter(FilterFamily::Cuckoo) => "CF",
        AnyFamily::Sketch(SketchFamily::TopK) => "TOPK",
        AnyFamily::Sketch(SketchFamily::CountMin) => "CMS",
        AnyFamily::Sketch(SketchFamily::TDigest) => "TDIGEST",
    }
}

pub(super) fn family_of_type(type_name: &str) -> Option<AnyFamily> {
    AnyFamily::all().find(|&family| type_names(family).contains(&type_name))
}

/// The names of the family's data types: ours, then RedisBloom's, then any of valkey-bloom's.
fn type_names(family: AnyFamily) -> &'static [&'static str] {
    match family {
        AnyFamily::Filter(FilterFamily::Bloom) => &["rbloom-BF", "MBbloom--", "bloomfltr"],
        AnyFamily::Filter(FilterFamily::Cuckoo) => &["rbloom-CF", "MBbloomCF"],
        AnyFamily::Sketch(SketchFamily::TopK) => &["rbloom-TK", "TopK-TYPE"],
        AnyFamily::Sketch(SketchFamily::CountMin) => &["rbloom-CM", "CMSk-TYPE"],
        AnyFamily::Sketch(SketchFamily::TDigest) => &["rbloom-TD", "TDIS-TYPE"],
    }
}
