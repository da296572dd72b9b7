//! A filter beside each data file, so that a lookup opens only the files that may have its key.

use std::error::Error;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use rustbloom::{MappedFilter, StaticOptions};

const FILES: u64 = 20;
const ROWS_PER_FILE: u64 = 5000;

/// A data file never changes once it is written, so its filter can be a static one.
fn write_table(path: &Path, rows: &[(String, u64)]) -> Result<(), Box<dyn Error>> {
    let mut builder = StaticOptions::new(0.001).nonscaling(true).builder()?;
    builder.insert_all(rows.iter().map(|(key, _)| key))?;
    let filter = builder.build()?;
    fs::write(
        path,
        rows.iter().map(|(key, value)| format!("{key}\t{value}\n")).collect::<String>(),
    )?;
    Ok(filter.write_to(BufWriter::new(File::create(path.with_extension("rbf"))?))?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let paths: Vec<_> = (0..FILES).map(|file| folder.path().join(format!("{file}.tsv"))).collect();
    for (file, path) in (0..).zip(&paths) {
        let numbers = (0..ROWS_PER_FILE).map(|row| row * FILES + file);
        write_table(path, &numbers.map(|it| (format!("user{it}"), it * it)).collect::<Vec<_>>())?;
    }

    let filters = paths.iter().map(|path| MappedFilter::open(path.with_extension("rbf")));
    let filters = filters.collect::<Result<Vec<_>, _>>()?;
    for key in ["user1234", "nobody"] {
        let mut opened = 0;
        let mut value = None;
        for (path, filter) in paths.iter().zip(&filters) {
            if !filter.contains(key)? {
                continue;
            }
            let table = fs::read_to_string(path)?;
            let start = format!("{key}\t");
            value =
                value.or(table.lines().find_map(|row| row.strip_prefix(&start)).map(String::from));
            opened += 1;
        }
        println!(
            "{key}: {} after opening {opened} of {FILES} files",
            value.as_deref().unwrap_or("missing")
        );
    }
    Ok(())
}
