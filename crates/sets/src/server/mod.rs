//! Filters in a server or a cluster.

mod filters;
mod link;
mod options;
mod router;
mod transfer;

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use redis::{Cmd, ConnectionAddr, FromRedisValue, cmd};
use rustbloom::Family;

use crate::interrupt::{self, Cleanup};
use link::Failure;
pub use options::ServerOptions;
use router::{Delivery, Router};
pub use transfer::{DraftKey, draft_name};

/// Its clones share the connections, so that a cleanup can use them.
#[derive(Clone)]
pub struct Server {
    router: Arc<Mutex<Router>>,
    /// Without the password.
    address: Arc<str>,
    pub timeout: Duration,
    /// Set once the module has shown itself too old for `NOCREATE` in a bulk command.
    lacks_nocreate: Cell<bool>,
}

pub fn command(family: Family, name: &str) -> Cmd {
    let prefix = match family {
        Family::Cuckoo => "CF",
        Family::TopK => "TOPK",
        Family::CountMin => "CMS",
        Family::TDigest => "TDIGEST",
        _ => "BF",
    };
    cmd(&format!("{prefix}.{name}"))
}

/// Whether the server answered with an error that begins so.
pub fn is_refusal(error: &anyhow::Error, start: &str) -> bool {
    error.downcast_ref().is_some_and(|it| {
        matches!(it, Failure::Refused { .. }) && it.to_string().starts_with(start)
    })
}

impl Server {
    pub fn connect(options: &ServerOptions) -> Result<Self> {
        let info = options.connection_info()?;
        let (address, is_tls) =
            (info.addr().to_string(), matches!(info.addr(), ConnectionAddr::TcpTls { .. }));
        let router = Router::connect(info, options.timeout).map_err(|failure| {
            let cause = match failure {
                Failure::Unreachable(cause) | Failure::Lost(cause) => cause,
                other => return anyhow!("cannot connect to {address}: {other}"),
            };
            // A server that wants a certificate says so, or just hangs up.
            let is_rejection =
                ["alert", "reset", "Broken pipe"].iter().any(|it| cause.contains(it));
            let hint = if cause.contains("UnknownIssuer") {
                "; --cacert names a private authority"
            } else if is_tls && is_rejection && options.cert.is_none() {
                "; if it wants a client certificate, give --cert and --key"
            } else {
                ""
            };
            anyhow!("cannot connect to {address}: {cause}{hint}")
        })?;
        Ok(Self {
            router: Arc::new(router.into()),
            address: address.into(),
            timeout: options.timeout,
            lacks_nocreate: Cell::new(false),
        })
    }

    pub fn place(&self, key: &str) -> String {
        format!("key {key:?} on {}", self.address)
    }

    /// Runs a command that does no harm if it runs twice. `key` routes it, and is named in errors.
    pub fn query<T: FromRedisValue>(&self, key: &str, command: &Cmd) -> Result<T> {
        self.send(key, command, Delivery::Repeatable)
    }

    /// Runs a command that must not run twice.
    pub fn query_once<T: FromRedisValue>(&self, key: &str, command: &Cmd) -> Result<T> {
        self.send(key, command, Delivery::AtMostOnce)
    }

    fn send<T: FromRedisValue>(&self, key: &str, command: &Cmd, delivery: Delivery) -> Result<T> {
        interrupt::checkpoint();
        let reply = interrupt::lock(&self.router).send(key, command, delivery);
        let reply = reply.map_err(|failure| self.explain(key, failure, delivery));
        reply.and_then(|reply| Ok(redis::from_redis_value(reply)?)).with_context(|| self.place(key))
    }

    fn explain(&self, key: &str, failure: Failure, delivery: Delivery) -> anyhow::Error {
        let cause = match &failure {
            Failure::Refused { detail, .. } if detail.starts_with("unknown command") => {
                if self.is_sentinel(key) {
                    return anyhow!(
                        "this is a Sentinel, which holds no keys; give the primary's address"
                    );
                }
                let is_ours = ["BF.", "CF."].iter().any(|prefix| detail.contains(prefix));
                if is_ours {
                    "the server does not have the rustbloom module"
                } else {
                    "the server lacks a command"
                }
            }
            Failure::Refused { code, .. } if code == "CLUSTERDOWN" => {
                "the cluster stayed down for the whole --timeout"
            }
            Failure::Lost(_) | Failure::Silent if delivery == Delivery::AtMostOnce => {
                "the last command may or may not have run, and was not sent again"
            }
            _ => return failure.into(),
        };
        anyhow::Error::from(failure).context(cause)
    }

    fn is_sentinel(&self, key: &str) -> bool {
        let info = interrupt::lock(&self.router).send(
            key,
            cmd("INFO").arg("server"),
            Delivery::Repeatable,
        );
        let info = info.ok().and_then(|info| redis::from_redis_value::<String>(info).ok());
        info.is_some_and(|info| info.contains("_mode:sentinel"))
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        self.query(key, cmd("UNLINK").arg(key))
    }

    /// Deletes a key of ours when it is dropped, or on a signal. If that fails, the key expires.
    pub fn cleanup(&self, key: &str) -> Cleanup {
        let (server, key) = (self.clone(), key.to_owned());
        Cleanup::new(move || _ = server.delete(&key))
    }
}
