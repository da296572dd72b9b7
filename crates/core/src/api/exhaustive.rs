//! The list of families, in enums that other crates of the workspace can match exhaustively.
//!
//! [`Family`], [`Filter`] and [`Sketch`] are `non_exhaustive`, so that a new family breaks no user's
//! program. The command wants the opposite: it must not compile until it handles the new family.

use super::{
    BloomFilter, CountMinSketch, CuckooFilter, Family, Filter, MappedFilter, Sketch, TDigest, TopK,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnyFamily {
    Filter(FilterFamily),
    Sketch(SketchFamily),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterFamily {
    Bloom,
    Cuckoo,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SketchFamily {
    TopK,
    CountMin,
    TDigest,
}

impl AnyFamily {
    pub fn all() -> impl Iterator<Item = Self> {
        Family::ALL.into_iter().map(Self::from)
    }
}

impl From<Family> for AnyFamily {
    fn from(family: Family) -> Self {
        match family {
            Family::Bloom => Self::Filter(FilterFamily::Bloom),
            Family::Cuckoo => Self::Filter(FilterFamily::Cuckoo),
            Family::TopK => Self::Sketch(SketchFamily::TopK),
            Family::CountMin => Self::Sketch(SketchFamily::CountMin),
            Family::TDigest => Self::Sketch(SketchFamily::TDigest),
        }
    }
}

impl From<FilterFamily> for AnyFamily {
    fn from(family: FilterFamily) -> Self {
        Self::Filter(family)
    }
}

impl From<SketchFamily> for AnyFamily {
    fn from(family: SketchFamily) -> Self {
        Self::Sketch(family)
    }
}

impl FilterFamily {
    pub fn of(filter: &Filter) -> Self {
        match filter {
            Filter::Bloom(_) => Self::Bloom,
            Filter::Cuckoo(_) => Self::Cuckoo,
        }
    }

    pub fn of_mapped(filter: &MappedFilter) -> Self {
        Self::of(&filter.filter)
    }

    pub fn to_family(self) -> Family {
        match self {
            Self::Bloom => Family::Bloom,
            Self::Cuckoo => Family::Cuckoo,
        }
    }
}

pub enum FilterMut<'a> {
    Bloom(&'a mut BloomFilter),
    Cuckoo(&'a mut CuckooFilter),
}

impl<'a> FilterMut<'a> {
    pub fn of(filter: &'a mut Filter) -> Self {
        match filter {
            Filter::Bloom(bloom) => Self::Bloom(bloom),
            Filter::Cuckoo(cuckoo) => Self::Cuckoo(cuckoo),
        }
    }
}

pub enum SketchRef<'a> {
    TopK(&'a TopK),
    CountMin(&'a CountMinSketch),
    TDigest(&'a TDigest),
}

impl<'a> SketchRef<'a> {
    pub fn of(sketch: &'a Sketch) -> Self {
        match sketch {
            Sketch::TopK(topk) => Self::TopK(topk),
            Sketch::CountMin(cms) => Self::CountMin(cms),
            Sketch::TDigest(digest) => Self::TDigest(digest),
        }
    }
}

pub enum SketchMut<'a> {
    TopK(&'a mut TopK),
    CountMin(&'a mut CountMinSketch),
    TDigest(&'a mut TDigest),
}

impl<'a> SketchMut<'a> {
    pub fn of(sketch: &'a mut Sketch) -> Self {
        match sketch {
            Sketch::TopK(topk) => Self::TopK(topk),
            Sketch::CountMin(cms) => Self::CountMin(cms),
            Sketch::TDigest(digest) => Self::TDigest(digest),
        }
    }
}
