//! Reads and writes Top-Ks, count-min sketches and t-digests. A sketch has no shards: it is always
//! one file or one key.

use std::fs::File;
use std::io::{BufReader, BufWriter};

use anyhow::{Context, Result};
use rustbloom_core::exhaustive::{AnyFamily, SketchFamily, SketchRef};
use rustbloom_core::{Family, Sketch};

use crate::description::Part;
use crate::files::Files;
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

pub fn as_sketch(family: AnyFamily) -> Option<SketchFamily> {
    match family {
        AnyFamily::Sketch(family) => Some(family),
        AnyFamily::Filter(_) => None,
    }
}

pub fn size_names(family: SketchFamily) -> &'static [&'static str] {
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
        sketch.with_context(|| self.cannot_read(Part::Own))
    }

    fn write_sketch(&self, sketch: &Sketch) -> Result<()> {
        self.replace_by_file(|file| sketch.write_to(BufWriter::new(file)))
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
