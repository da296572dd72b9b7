//! What can go wrong, with no protocol wording.

/// Why an operation was refused. A refused operation has changed nothing, except that a batch keeps
/// the items before the refused one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter is outside its range.
    #[error("{0}")]
    Invalid(&'static str),
    /// The filter holds its capacity and was made not to grow.
    #[error("the filter is full")]
    Full,
    /// The filter may grow, but its next layer cannot be sized.
    #[error("the filter cannot grow any further")]
    CannotGrow,
    /// A server's memory limit forbids the allocation.
    #[error("{wanted} bytes wanted, but {name} is {limit}")]
    #[non_exhaustive]
    OverLimit {
        /// The bytes that were measured against the limit.
        wanted: u64,
        /// The limit in bytes.
        limit: u64,
        /// Which limit it is.
        name: &'static str,
    },
    /// The allocator refused this many bytes.
    #[error("could not allocate {0} bytes")]
    OutOfMemory(u64),
    /// Stored data is cut short, corrupt or of an unknown kind.
    #[error("{0}")]
    Corrupt(&'static str),
    /// The inputs of a merge do not go together.
    #[error("{0}")]
    Mismatch(&'static str),
    /// A counter would leave its range.
    #[error("a counter would overflow")]
    Overflow,
}

impl Error {
    /// For the module, since other crates cannot construct a `non_exhaustive` variant.
    #[doc(hidden)]
    pub fn over_limit(wanted: u64, limit: u64, name: &'static str) -> Self {
        Self::OverLimit { wanted, limit, name }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Refuses stored data unless `sound` holds.
pub(crate) fn verify(sound: bool, fault: &'static str) -> Result<()> {
    if sound { Ok(()) } else { Err(Error::Corrupt(fault)) }
}

/// Refuses a parameter unless `in_range` holds.
pub(crate) fn require(in_range: bool, rule: &'static str) -> Result<()> {
    if in_range { Ok(()) } else { Err(Error::Invalid(rule)) }
}
