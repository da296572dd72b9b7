//! The ways in which a filter can match.

/// What a filter's entries cover, where that is more than equal bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Match {
    /// Items are host names, URLs, e-mail addresses and IP addresses. A domain covers everything at
    /// or below it, a folder covers the URLs below it, and a range covers its addresses.
    Address,
}

impl Match {
    /// Its name after `MATCH` and `--match`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Address => "address",
        }
    }

    /// In any letter case.
    #[doc(hidden)]
    pub fn parse(word: &[u8]) -> Option<Self> {
        Some(Self::Address).filter(|it| it.name().as_bytes().eq_ignore_ascii_case(word))
    }
}
