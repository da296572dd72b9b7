use std::io;

use super::Timed;
use super::cms::CountMinSketch;
use super::tdigest::TDigest;
use super::topk::TopK;
use crate::api::family::Family;
use crate::base::budget::Unlimited;
use crate::base::error::{Error, Result};
use crate::base::pace::Now;
use crate::base::stats::SketchStats;
use crate::storage::payload;
use crate::{cms, tdigest, topk};

/// A sketch of any family, on its way between files and servers.
///
/// ```
/// use rustbloom::{Sketch, TDigest};
///
/// let mut latency = TDigest::new(100)?;
/// latency.add(12.5)?;
/// // `RESTORE` takes this, and `DUMP` gives it.
/// let payload = Sketch::TDigest(latency).payload();
/// assert_eq!(Sketch::from_payload(&payload)?.stats().total, 1);
/// # Ok::<(), rustbloom::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Sketch {
    /// `TOPK.*`
    TopK(TopK),
    /// `CMS.*`
    CountMin(CountMinSketch),
    /// `TDIGEST.*`
    TDigest(TDigest),
}

macro_rules! on_family {
    ($sketch:expr, $it:ident => $body:expr) => {
        match $sketch {
            Sketch::TopK($it) => $body,
            Sketch::CountMin($it) => $body,
            Sketch::TDigest($it) => $body,
        }
    };
}

impl Sketch {
    /// Reads a sketch file. One that is cut short, corrupt or of another kind gives
    /// [`io::ErrorKind::InvalidData`].
    pub fn read_from(reader: impl io::Read) -> io::Result<Self> {
        Ok(match Family::open(reader)? {
            (Family::TopK, it) => Self::TopK(TopK(Timed::new(it.payload_value()?))),
            (Family::CountMin, it) => {
                Self::CountMin(CountMinSketch(Timed::new(it.payload_value()?)))
            }
            (Family::TDigest, it) => Self::TDigest(TDigest(Timed::new(it.payload_value()?))),
            (other @ (Family::Bloom | Family::Cuckoo), _) => return Err(other.unexpected()),
        })
    }

    /// Writes a sketch file.
    pub fn write_to(&self, writer: impl io::Write) -> io::Result<()> {
        on_family!(self, it => it.write_to(writer))
    }

    /// Its window, total, size and error.
    pub fn stats(&self) -> SketchStats {
        on_family!(self, it => it.stats())
    }

    /// What `RESTORE` takes.
    pub fn payload(&self) -> Vec<u8> {
        on_family!(self, it => payload::of(&it.0.sketch))
    }

    /// The sketch from what `DUMP` gave.
    pub fn from_payload(bytes: &[u8]) -> Result<Self> {
        Ok(if let Some(it) = payload::read(bytes, &Unlimited)? {
            Self::TopK(TopK(Timed::new(it)))
        } else if let Some(it) = payload::read(bytes, &Unlimited)? {
            Self::CountMin(CountMinSketch(Timed::new(it)))
        } else if let Some(it) = payload::read(bytes, &Unlimited)? {
            Self::TDigest(TDigest(Timed::new(it)))
        } else {
            return Err(Error::Corrupt("the value is no Top-K, count-min sketch or t-digest"));
        })
    }

    /// What the family's `MERGE` makes of these under a new key, by the first one's time.
    pub fn merged(sources: &[Self]) -> Result<Self> {
        macro_rules! all {
            ($variant:ident) => {
                sources
                    .iter()
                    .map(|source| match source {
                        Self::$variant(it) => Ok(&it.0.sketch),
                        _ => Err(Error::Mismatch("the sketches are of different kinds")),
                    })
                    .collect::<Result<Vec<_>>>()?
            };
        }
        Ok(match sources.first().ok_or(Error::Invalid("there is no source"))? {
            Self::TopK(TopK(first)) => {
                let sketch =
                    topk::TopK::merged(&all!(TopK), Now::wall(first.now_ms()), &Unlimited)?;
                Self::TopK(TopK(Timed { sketch, time: first.time }))
            }
            Self::CountMin(CountMinSketch(first)) => {
                let sources: Vec<_> = all!(CountMin).into_iter().map(|it| (it, 1)).collect();
                let sketch =
                    cms::CountMin::merged(None, &sources, Now::wall(first.now_ms()), &Unlimited)?;
                Self::CountMin(CountMinSketch(Timed { sketch, time: first.time }))
            }
            Self::TDigest(TDigest(first)) => {
                let sources = all!(TDigest);
                let compression = sources.iter().fold(1, |most, it| it.compression().max(most));
                let sketch = tdigest::TDigest::merged(
                    None,
                    &sources,
                    compression,
                    Now::wall(first.now_ms()),
                    &Unlimited,
                )?;
                Self::TDigest(TDigest(Timed { sketch, time: first.time }))
            }
        })
    }
}
