//! Filter files on disk.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustbloom::Filter;
use tempfile::NamedTempFile;

pub fn read(path: &Path) -> Result<Filter> {
    let filter = File::open(path).map(BufReader::new).and_then(Filter::read_from);
    filter.with_context(|| format!("cannot read {}", path.display()))
}

/// Writes every file beside its place, and only then moves them in.
pub fn write_all<'a>(filters: impl IntoIterator<Item = (&'a Path, &'a Filter)>) -> Result<()> {
    let context = |path: &Path| format!("cannot write {}", path.display());
    let mut drafts = Vec::new();
    for (path, filter) in filters {
        drafts.push((draft(path, filter).with_context(|| context(path))?.into_temp_path(), path));
    }
    for (draft, path) in drafts {
        draft.persist(path).with_context(|| context(path))?;
    }
    Ok(())
}

fn draft(path: &Path, filter: &Filter) -> Result<NamedTempFile> {
    let old = path.metadata().ok();
    ensure!(old.as_ref().is_none_or(|old| old.is_file()), "it is not a regular file");
    let folder = path.parent().context("it has no folder")?;
    // Made by `File`, so that it has the user's usual permissions and not a temporary file's.
    let file = tempfile::Builder::new()
        .prefix(".rustbloom-")
        .make_in(folder, |path| File::create_new(path))?;
    if let Some(old) = old {
        file.as_file().set_permissions(old.permissions())?;
    }
    filter.write_to(BufWriter::new(file.as_file()))?;
    file.as_file().sync_all()?;
    Ok(file)
}
