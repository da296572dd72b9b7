//! Top-Ks, count-min sketches and t-digests in files and on servers. Each is one file or one key.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter};

use anyhow::{Context, Result, bail, ensure};
use redis::{Value, cmd, from_redis_value_ref};
use rustbloom::{Family, Sketch};

use super::description::{Part, Shape};
use super::files::Files;
use super::keys::Keys;
use super::replace::replace;
use super::server::{command, is_refusal};
use super::store::Store;

/// How a sketch stands, in the terms of its `STATS`.
pub struct SketchSummary {
    pub family: Family,
    pub layout: String,
    /// By their names in `INFO`, in lower case.
    pub sizes: Vec<(&'static str, f64)>,
    /// In seconds.
    pub window: Option<u64>,
    pub slices: Option<u8>,
    pub total: u64,
    pub bytes: u64,
    pub error: f64,
    pub format_version: Option<u8>,
}

/// A name that may hold a sketch.
pub trait SketchStore: Store {
    /// `None` if it holds anything else, or nothing.
    fn sketch_family(&self) -> Result<Option<Family>>;
    fn read_sketch(&self) -> Result<Sketch>;
    /// In one step.
    fn write_sketch(&self, sketch: &Sketch) -> Result<()>;
    fn sketch_summary(&self, family: Family) -> Result<SketchSummary>;
}

fn is_sketch(family: &Family) -> bool {
    !matches!(family, Family::Bloom | Family::Cuckoo)
}

fn size_names(family: Family) -> &'static [&'static str] {
    match family {
        Family::TopK => &["k", "width", "depth", "decay"],
        Family::CountMin => &["width", "depth"],
        _ => &["compression"],
    }
}

impl SketchStore for Files {
    /// A pipe can be read only once, and is taken for a filter.
    fn sketch_family(&self) -> Result<Option<Family>> {
        let path = Some(self.path(Part::Own)).filter(|path| path.is_file());
        Ok(path.and_then(|path| File::open(path).and_then(Family::of_file).ok()).filter(is_sketch))
    }

    fn read_sketch(&self) -> Result<Sketch> {
        let sketch =
            File::open(self.path(Part::Own)).map(BufReader::new).and_then(Sketch::read_from);
        sketch.with_context(|| format!("cannot read {}", self.place(Part::Own)))
    }

    fn write_sketch(&self, sketch: &Sketch) -> Result<()> {
        replace(self, Shape::default(), |part| {
            self.draft_with(part, |file| sketch.write_to(BufWriter::new(file)))
        })
    }

    fn sketch_summary(&self, family: Family) -> Result<SketchSummary> {
        let sketch = self.read_sketch()?;
        let sizes = match &sketch {
            Sketch::TopK(topk) => {
                let (k, width, depth, decay) = topk.sizes();
                vec![k.into(), width.into(), depth.into(), decay]
            }
            Sketch::CountMin(cms) => vec![cms.sizes().0 as f64, cms.sizes().1 as f64],
            Sketch::TDigest(digest) => vec![digest.compression() as f64],
            _ => unreachable!("the library has three families of sketches"),
        };
        let stats = sketch.stats();
        Ok(SketchSummary {
            family,
            layout: stats.layout.into(),
            sizes: size_names(family).iter().copied().zip(sizes).collect(),
            window: stats.window.map(|window| window.as_secs()),
            slices: stats.slices,
            total: stats.total,
            bytes: stats.bytes,
            error: stats.error,
            format_version: stats.format_version,
        })
    }
}

impl Keys {
    /// The name that `TYPE` gives, and the family if it is a sketch's.
    fn sketch_type(&self) -> Result<(String, Option<Family>)> {
        let (name, _) = self.server.key_type(&self.key(Part::Own))?;
        let family = match name.as_str() {
            "rbloom-TK" | "TopK-TYPE" => Some(Family::TopK),
            "rbloom-CM" | "CMSk-TYPE" => Some(Family::CountMin),
            "rbloom-TD" | "TDIS-TYPE" => Some(Family::TDigest),
            _ => None,
        };
        Ok((name, family))
    }
}

impl SketchStore for Keys {
    fn sketch_family(&self) -> Result<Option<Family>> {
        match self.sketch_type() {
            // An ACL may admit a user to a set's shards and to nothing else.
            Err(error) if is_refusal(&error, "NOPERM") => Ok(None),
            found => found.map(|(_, family)| family),
        }
    }

    fn read_sketch(&self) -> Result<Sketch> {
        let (key, place) = (self.key(Part::Own), self.place(Part::Own));
        // Only then is it worth fetching the whole value.
        let payload: Option<Vec<u8>> = match self.sketch_type()? {
            (name, None) if name != "none" => bail!("{place} holds a {name}, not a sketch"),
            _ => self.server.query(&key, cmd("DUMP").arg(&key))?,
        };
        Sketch::from_payload(&payload.with_context(|| format!("{place} does not exist"))?)
            .context(place)
    }

    fn write_sketch(&self, sketch: &Sketch) -> Result<()> {
        let (key, (name, family)) = (self.key(Part::Own), self.sketch_type()?);
        ensure!(
            name == "none" || family.is_some(),
            "{} holds a {name}, not a sketch",
            self.place(Part::Own)
        );
        let restored = self
            .server
            .query(&key, cmd("RESTORE").arg(&key).arg(0).arg(sketch.payload()).arg("REPLACE"));
        restored.map_err(|error| match is_refusal(&error, "ERR Bad data format") {
            true => error.context("the sketch is past a memory limit, or the module is missing or too old; the server's log says which"),
            false => error,
        })
    }

    fn sketch_summary(&self, family: Family) -> Result<SketchSummary> {
        let (key, mut fields) = (self.key(Part::Own), HashMap::new());
        for name in ["INFO", "STATS"] {
            let reply: HashMap<String, Value> =
                self.server.query(&key, command(family, name).arg(&key))?;
            fields.extend(reply.into_iter().map(|(name, value)| (name.to_lowercase(), value)));
        }
        let field = |name: &str| fields.get(name).with_context(|| format!("STATS has no {name}"));
        let size = |&name| anyhow::Ok((name, from_redis_value_ref(field(name)?)?));
        Ok(SketchSummary {
            family,
            layout: from_redis_value_ref(field("layout")?)?,
            sizes: size_names(family).iter().map(size).collect::<Result<_>>()?,
            window: from_redis_value_ref(field("window")?)?,
            slices: from_redis_value_ref(field("slices")?)?,
            total: from_redis_value_ref(field("total")?)?,
            bytes: from_redis_value_ref(field("bytes")?)?,
            error: from_redis_value_ref(field("error")?)?,
            format_version: from_redis_value_ref(field("format_version")?)?,
        })
    }
}
