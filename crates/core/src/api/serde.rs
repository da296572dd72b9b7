//! The feature `serde`. Each structure is one string of bytes, which are those of its file. So it
//! is verified when it is read, and opens in every later release.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_bytes::ByteBuf;

use super::{
    BloomFilter, ConcurrentBloomFilter, CountMinSketch, CuckooFilter, Filter, Sketch, TDigest, TopK,
};

macro_rules! as_file {
    ($($type:ty),*) => {$(
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let mut file = Vec::new();
                self.write_to(&mut file).map_err(ser::Error::custom)?;
                serializer.serialize_bytes(&file)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::read_from(&ByteBuf::deserialize(deserializer)?[..]).map_err(de::Error::custom)
            }
        }
    )*};
}
as_file!(BloomFilter, ConcurrentBloomFilter, CuckooFilter, Filter);
as_file!(TopK, CountMinSketch, TDigest, Sketch);
