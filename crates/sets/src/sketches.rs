//! Reads and writes Top-Ks, count-min sketches and t-digests. A sketch has no shards: it is always
//! one file or one key.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, BufWriter};

use anyhow::{Context, Result, bail, ensure};
use redis::{Value, cmd, from_redis_value_ref};
use rustbloom_core::exhaustive::{AnyFamily, SketchFamily, SketchRef};
use rustbloom_core::{Family, Sketch};

use crate::description::{Part, Shape};
use crate::files::Files;
use crate::keys::Keys;
use crate::replace::replace;
use crate::server::{command, is_refusal};
use crate::store::Store;

/// A sketch's parameters and state, as its `INFO` and `STATS` commands report them.
pub struct SketchSummary {
    pub family: SketchFamily,
    pub layout: String,
    /// The sketch's dimensions, each under its lowercased field name in `INFO`.
    pub sizes: Vec<(&'static str, f64)>,
    /// In seconds.
    pub window: Option<u64>,
    pub slices: Option<u8>,
    pub total: u64,
    pub bytes: u64,
    pub error: f64,
    pub format_version: Option<u8>,
}

/// A file or key that may hold a sketch.
pub trait SketchStore: Store {
    /// Returns `None` if the file or key is missing, or holds something other than a sketch.
    fn sketch_family(&self) -> Result<Option<SketchFamily>>;
    fn read_sketch(&self) -> Result<Sketch>;
    /// Replaces the file or key atomically.
    fn write_sketch(&self, sketch: &Sketch) -> Result<()>;
    fn sketch_summary(&self, family: SketchFamily) -> Result<SketchSummary>;
}

fn as_sketch(family: AnyFamily) -> Option<SketchFamily> {
    match family {
        AnyFamily::Sketch(family) => Some(family),
        AnyFamily::Filter(_) => None,
    }
}

fn size_names(family: SketchFamily) -> &'static [&'static str] {
    match family {
        SketchFamily::TopK => &["k", "width", "depth", "decay"],
        SketchFamily::CountMin => &["width", "depth"],
        SketchFamily::TDigest => &["compression"],
    }
}

impl SketchStore for Files {
    /// Reading a pipe would consume it, so a pipe is assumed to hold a filter.
    fn sketch_family(&self) -> Result<Option<SketchFamily>> {
        let path = Some(self.path(Part::Own)).filter(|path| path.is_file());
        let family = path.and_then(|path| File::open(path).and_then(Family::of_file).ok());
        Ok(family.and_then(|family| as_sketch(family.into())))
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

    fn sketch_summary(&self, family: SketchFamily) -> Result<SketchSummary> {
        let sketch = self.read_sketch()?;
        let sizes = match SketchRef::of(&sketch) {
            SketchRef::TopK(topk) => {
                let (k, width, depth, decay) = topk.sizes();
                vec![k.into(), width.into(), depth.into(), decay]
            }
            SketchRef::CountMin(cms) => vec![cms.sizes().0 as f64, cms.sizes().1 as f64],
            SketchRef::TDigest(digest) => vec![digest.compression() as f64],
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
    /// The reply to `TYPE`, and the family if the key holds a sketch.
    fn sketch_type(&self) -> Result<(String, Option<SketchFamily>)> {
        let (name, family) = self.server.key_type(&self.key(Part::Own))?;
        Ok((name, family.and_then(as_sketch)))
    }
}

impl SketchStore for Keys {
    fn sketch_family(&self) -> Result<Option<SketchFamily>> {
        match self.sketch_type() {
            // An ACL may give a user access to a set's shards but not to the set's own name.
            Err(error) if is_refusal(&error, "NOPERM") => Ok(None),
            found => found.map(|(_, family)| family),
        }
    }

    fn read_sketch(&self) -> Result<Sketch> {
        let key = self.key(Part::Own);
        let place = self.place(Part::Own);
        // Check the type first, to avoid fetching a large value of another type.
        let payload: Option<Vec<u8>> = match self.sketch_type()? {
            (name, None) if name != "none" => bail!("{place} holds a {name}, not a sketch"),
            _ => self.server.query(&key, cmd("DUMP").arg(&key))?,
        };
        Sketch::from_payload(&payload.with_context(|| format!("{place} does not exist"))?)
            .context(place)
    }

    fn write_sketch(&self, sketch: &Sketch) -> Result<()> {
        let key = self.key(Part::Own);
        let (name, family) = self.sketch_type()?;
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

    fn sketch_summary(&self, family: SketchFamily) -> Result<SketchSummary> {
        let key = self.key(Part::Own);
        let mut fields = HashMap::new();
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
