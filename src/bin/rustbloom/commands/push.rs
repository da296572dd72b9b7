//! `push`: copies a set from files to a server.

use std::path::Path;

use anyhow::Result;

use crate::cli::Remote;
use crate::targets::files;
use crate::targets::server::Server;

pub fn run(path: &Path, remote: &Remote) -> Result<()> {
    let mut server = Server::connect(&remote.server)?;
    let mut parts = remote.shards.paths(path).into_iter().zip(remote.shards.keys(&remote.key));
    parts.try_for_each(|(path, key)| server.push(&files::read(&path)?, &key))
}
