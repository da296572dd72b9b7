//! Building blocks that more than one family can use.

pub(crate) mod exact;
pub(crate) mod fingerprints;
pub(crate) mod grid;
pub(crate) mod growth;
pub(crate) mod quotient;
pub(crate) mod sliced;
