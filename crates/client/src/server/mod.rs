//! The client for a server, a cluster, or the primary that Sentinels name.

mod families;
mod filters;
mod link;
mod named_tls;
mod router;
mod sentinel;
mod transfer;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use redis::{Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, TlsCertificates, cmd};
use rustbloom_core::exhaustive::AnyFamily;
use rustbloom_sets::interrupt::{self, Cleanup};

pub use families::command;
use families::{command_prefix, family_of_type};
use link::Failure;
use router::{Delivery, Router};
pub use sentinel::Service;
pub use transfer::{DraftKey, draft_name};

/// Where a server is, and how to connect to it.
pub struct Endpoint {
    /// With a service, its address is that of a Sentinel, and the rest is for the primary.
    pub info: ConnectionInfo,
    pub service: Option<Service>,
    /// The files that `info` was made with.
    pub certificates: TlsCertificates,
    /// How long to wait for each reply, or for a set that is being replaced.
    pub timeout: Duration,
}

/// A connected server or cluster. Clones share the connections, so that a cleanup can use them
/// after a signal.
#[derive(Clone)]
pub struct Server {
    router: Arc<Mutex<Router>>,
    /// The address for messages. It has no password in it.
    address: Arc<str>,
    pub timeout: Duration,
}

/// True if `error` is an error reply from the server whose text begins with `start`.
pub fn is_refusal(error: &anyhow::Error, start: &str) -> bool {
    error.downcast_ref().is_some_and(|it| {
        matches!(it, Failure::Refused { .. }) && it.to_string().starts_with(start)
    })
}

impl Server {
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let Endpoint { ref info, ref service, ref certificates, timeout } = endpoint;
        let address =
            service.as_ref().map_or(info.addr().to_string(), |it| format!("service {:?}", it.name));
        let has_client_certificate = certificates.client_tls.is_some();
        let is_tls = matches!(info.addr(), ConnectionAddr::TcpTls { .. });
        let router = Router::connect(endpoint).map_err(|failure| {
            let cause = match failure {
                Failure::Unreachable(cause) | Failure::Rejected(cause) | Failure::Lost(cause) => {
                    cause
                }
                other => return anyhow!("cannot connect to {address}: {other}"),
            };
            // A server that requires a client certificate either sends a TLS alert or just closes
            // the connection.
            let is_rejection =
                ["alert", "reset", "Broken pipe"].iter().any(|it| cause.contains(it));
            let hint = if cause.contains("UnknownIssuer") {
                "; --cacert names a private authority"
            } else if is_tls && is_rejection && !has_client_certificate {
                "; if it wants a client certificate, give --cert and --key"
            } else {
                ""
            };
            anyhow!("cannot connect to {address}: {cause}{hint}")
        })?;
        Ok(Self { router: Arc::new(router.into()), address: address.into(), timeout })
    }

    pub fn place(&self, key: &str) -> String {
        format!("key {key:?} on {}", self.address)
    }

    /// Runs a command that is safe to send twice. `key` selects the cluster node, and is named in
    /// errors.
    pub fn query<T: FromRedisValue>(&self, key: &str, command: &Cmd) -> Result<T> {
        self.send(key, command, Delivery::Repeatable)
    }

    /// Runs a command that must not run twice. It is never resent after a lost connection.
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
                        "this is a Sentinel, which holds no keys; give redis+sentinel://host:port/service"
                    );
                }
                let is_ours =
                    AnyFamily::all().any(|it| detail.contains(&format!("{}.", command_prefix(it))));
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

    /// The reply to `TYPE`, and the family that has a data type of that name.
    pub fn key_type(&self, key: &str) -> Result<(String, Option<AnyFamily>)> {
        let name: String = self.query(key, cmd("TYPE").arg(key))?;
        let family = family_of_type(&name);
        Ok((name, family))
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        self.query(key, cmd("UNLINK").arg(key))
    }

    /// Returns a guard that deletes a temporary key when the guard is dropped or a signal arrives.
    /// If the deletion fails, the key's expiry removes it later.
    pub fn cleanup(&self, key: &str) -> Cleanup {
        let server = self.clone();
        let key = key.to_owned();
        Cleanup::new(move || _ = server.delete(&key))
    }
}
