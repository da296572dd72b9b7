//! A native value inside another. The outer header's body ends with the whole inner header, and
//! the arrays and records are the inner value's.

use bincode::{Decode, Encode};

use super::arrays::ArraySource;
use super::dump::{Dump, Framing};
use super::format::{Stored, from_native_header};
use super::frame::{self, Header, Stamp, Tag, next_history};
use super::layout::Layout;
use crate::base::error::{Result, verify};

impl Dump<'_> {
    /// `history` is the outer value's, and is hashed into the stamp. The dump must be a native one.
    pub(crate) fn wrap(self, tag: Tag, history: u32, body: &impl Encode) -> Self {
        let Framing::Native(inner) = self.framing else {
            unreachable!("only native values are wrapped")
        };
        let stamp = Stamp { history: next_history(inner.history, history.into()), ..inner };
        let header = frame::header(tag, stamp, &(body, &self.header[..])).into();
        Self { header, framing: Framing::Native(stamp), ..self }
    }
}

impl Header<'_> {
    /// Reads what [`Dump::wrap`] wrote: the outer body, and the inner value.
    pub(crate) fn wrapped<B: Decode<()>, T: Stored>(
        &self,
        arrays: &mut dyn ArraySource,
    ) -> Result<(B, T)> {
        const MISFIT: &str = "the inner filter is of the wrong kind";
        let (body, inner): (B, Vec<u8>) = self.body()?;
        let inner = Header::open(&inner)?;
        verify(inner.tag != self.tag, MISFIT)?;
        let value: T = from_native_header(&inner, arrays)?;
        verify(value.layout() == Layout::Native, MISFIT).map(|()| (body, value))
    }
}
