//! Writes each target's samples into its corpus.

fn main() -> std::io::Result<()> {
    for target in ["arguments", "blob", "chunks", "file", "lists", "payload", "rdb", "table"] {
        let folder = format!("{}/corpus/{target}", env!("CARGO_MANIFEST_DIR"));
        std::fs::create_dir_all(&folder)?;
        for (index, sample) in rustbloom::fuzzing::samples(target).iter().enumerate() {
            std::fs::write(format!("{folder}/sample-{index}"), sample)?;
        }
    }
    Ok(())
}
