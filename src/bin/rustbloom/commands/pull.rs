//! `pull`: copies a set from a server to files.

use std::path::Path;

use anyhow::Result;

use crate::cli::Remote;
use crate::targets::Set;
use crate::targets::server::Server;

pub fn run(remote: &Remote, output: &Path) -> Result<()> {
    let mut server = Server::connect(&remote.server)?;
    let parts = remote.shards.paths(output).into_iter().zip(remote.shards.keys(&remote.key));
    Set::Files(parts.map(|(path, key)| Ok((path, server.pull(&key)?))).collect::<Result<_>>()?)
        .save()
}
