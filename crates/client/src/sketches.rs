//! Reads and writes a sketch's key.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use redis::{Value, cmd, from_redis_value_ref};
use rustbloom_core::Sketch;
use rustbloom_core::exhaustive::SketchFamily;
use rustbloom_sets::store::Store;
use rustbloom_sets::{Part, SketchStore, SketchSummary, as_sketch, size_names};

use crate::keys::Keys;
use crate::server::{command, is_refusal};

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
