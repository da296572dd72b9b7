//! How values are stored and sent.

pub(crate) mod codec;
pub(crate) mod dump;
pub(crate) mod payload;
pub(crate) mod stored;
