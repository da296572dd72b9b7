//! Layouts: whose format a value has, and the names by which users choose one.

/// The module whose format a value has. A key keeps its layout for life, and each layout of a
/// family is one data type of the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Layout {
    #[default]
    Native,
    RedisBloom,
    Valkey,
}

impl Layout {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::RedisBloom => "redisbloom",
            Self::Valkey => "valkey",
        }
    }
}

/// A layout as a setting, a command or `--layout` names it. Each family maps it to one of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum LayoutName {
    /// The family's newest native format.
    Native,
    Native1,
    /// A family that has no such version takes its newest one before it.
    Native2,
    RedisBloom,
    /// Only Bloom filters have this layout. To the other families it means `Native`.
    Valkey,
}

impl LayoutName {
    pub const ALL: &[Self] =
        &[Self::Native, Self::Native1, Self::Native2, Self::RedisBloom, Self::Valkey];

    pub fn word(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Native1 => "native1",
            Self::Native2 => "native2",
            Self::RedisBloom => "redisbloom",
            Self::Valkey => "valkey",
        }
    }

    /// In any letter case.
    pub fn parse(word: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|name| name.word().as_bytes().eq_ignore_ascii_case(word))
    }

    /// All the names, for an error message.
    pub fn choices() -> String {
        let words: Vec<_> = Self::ALL.iter().map(|name| name.word()).collect();
        let (last, others) = words.split_last().expect("there are layouts");
        format!("{} or {last}", others.join(", "))
    }
}
