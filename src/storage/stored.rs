//! What a server needs from a value that it stores under a key.

use std::ffi::CStr;

use crate::base::array::Allocations;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::storage::codec::{Sink, Source};

/// Whose bytes a value is made of. It keeps its layout for life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Native,
    RedisBloom,
}

impl Layout {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::RedisBloom => "redisbloom",
        }
    }

    /// The most items that a filter can be reserved for.
    pub(crate) fn capacity_max(self) -> u64 {
        match self {
            Self::Native => 1 << 40,
            Self::RedisBloom => 1 << 30,
        }
    }
}

/// A server data type.
pub(crate) struct Format {
    pub(crate) layout: Layout,
    pub(crate) type_name: &'static CStr,
    /// The version that is written. Earlier ones still load.
    pub(crate) version: u32,
}

/// Receives commands as their name and the words after the key.
pub(crate) type Emit<'a> = &'a mut dyn FnMut(&CStr, &[&[u8]]);

pub(crate) trait Stored: Clone + Send + 'static {
    /// The name of the ACL category, and the start of event and `INFO` names.
    const FAMILY: &'static str;
    /// At most one for each layout.
    const FORMATS: &'static [Format];

    fn layout(&self) -> Layout {
        Layout::RedisBloom
    }

    /// The size that limits apply to. Equal values have equal sizes on every server.
    fn bytes(&self) -> u64;

    /// Takes `&mut self` because saving folds a t-digest.
    fn save(&mut self, sink: &mut dyn Sink);

    /// The fields that `save` would write, with no change to the value.
    fn digest(&mut self, sink: &mut dyn Sink) {
        self.save(sink);
    }

    fn load(
        layout: Layout,
        version: u32,
        source: &mut dyn Source,
        budget: &dyn Budget,
    ) -> Result<Self>;

    /// Commands that rebuild the value under a key that does not exist.
    fn rewrite(&mut self, emit: Emit<'_>) {
        crate::storage::payload::emit_restore(self, emit);
    }

    fn allocations(&mut self, visitor: &mut impl Allocations);
}
