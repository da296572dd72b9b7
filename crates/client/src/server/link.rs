//! One connection, with a time limit on each whole request and reply.
//!
//! A helper thread makes the blocking calls, and the caller waits for it with a timeout. Socket
//! timeouts would not do: they do not cover name lookups, they restart with each packet, and they
//! make a read fail whenever the process is suspended.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use redis::{
    Client, ConnectionAddr, ConnectionInfo, ConnectionLike, RedisError, RedisResult, Value,
};

use super::named_tls::{self, TlsName};

/// A timeout is split into at least this many shorter waits. If the process is suspended, as by
/// Ctrl-Z, that uses up only one of them.
const WAIT_PARTS: u32 = 10;
/// After this long without a reply, the caller may check whether another server has taken over.
const WAIT_MAX: Duration = Duration::from_millis(500);

const BAD_CERTIFICATE: &str = "invalid peer certificate";

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The server sent an error reply. Either the command did not run, or the reply says how much
    /// of it did.
    #[error("{code} {detail}")]
    Refused { code: String, detail: String },
    #[error("cannot connect: {0}")]
    Unreachable(String),
    /// The connection failed in a way that no retry can mend.
    #[error("cannot connect: {0}")]
    Rejected(String),
    /// The command may or may not have been run.
    #[error("the connection was lost: {0}")]
    Lost(String),
    #[error("no reply within the --timeout; is the server paused, busy or down?")]
    Silent,
}

impl Failure {
    pub fn of_connecting(cause: String) -> Self {
        if cause.contains(BAD_CERTIFICATE) {
            Self::Rejected(cause)
        } else {
            Self::Unreachable(cause)
        }
    }
}

pub struct Link {
    requests: Sender<Arc<Vec<u8>>>,
    replies: Receiver<Result<Value, Failure>>,
}

impl Link {
    /// Starts to connect. The first reply says whether that has worked. If the certificate does not
    /// have the host of `info`, it may have `name` instead.
    pub fn open(info: ConnectionInfo, name: Option<TlsName>) -> Result<Self, Failure> {
        let (requests, inbox) = mpsc::channel::<Arc<Vec<u8>>>();
        let (outbox, replies) = mpsc::channel();
        let serve = move || match connect(&info, name.as_ref()) {
            Err(error) => _ = outbox.send(Err(Failure::of_connecting(error.to_string()))),
            Ok(mut ask) => {
                _ = outbox.send(Ok(Value::Okay));
                for request in inbox {
                    _ = outbox.send(classify(ask(&request)));
                }
            }
        };
        thread::Builder::new()
            .spawn(serve)
            .map_err(|error| Failure::Unreachable(error.to_string()))?;
        Ok(Self { requests, replies })
    }

    pub fn send(&self, request: &Arc<Vec<u8>>) {
        _ = self.requests.send(Arc::clone(request));
    }

    /// Waits for the next reply, for as long as `is_hopeless` says no. After any failure other than
    /// `Refused`, the link must be dropped.
    pub fn reply(
        &self,
        patience: Duration,
        mut is_hopeless: impl FnMut() -> bool,
    ) -> Result<Value, Failure> {
        let part = (patience / WAIT_PARTS).min(WAIT_MAX);
        let mut waited = Duration::ZERO;
        loop {
            match self.replies.recv_timeout(part) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Timeout) => waited += part,
                Err(error) => return Err(Failure::Lost(error.to_string())),
            }
            let began = Instant::now();
            if part.is_zero() || waited >= patience || is_hopeless() {
                return self.replies.try_recv().unwrap_or(Err(Failure::Silent));
            }
            waited += began.elapsed().min(2 * WAIT_MAX);
        }
    }
}

/// Sends one request and reads its reply.
type Ask = Box<dyn FnMut(&[u8]) -> RedisResult<Value>>;

fn connect(info: &ConnectionInfo, name: Option<&TlsName>) -> anyhow::Result<Ask> {
    let connection = Client::open(info.clone()).and_then(|client| client.get_connection());
    match (connection, info.addr(), name) {
        (Ok(mut connection), ..) => Ok(Box::new(move |it| connection.req_packed_command(it))),
        (Err(error), ConnectionAddr::TcpTls { host, port, .. }, Some(name))
            if host.parse::<IpAddr>().is_ok() && error.to_string().contains(BAD_CERTIFICATE) =>
        {
            let mut connection =
                named_tls::Connection::open((host, *port), name, info.redis_settings())?;
            Ok(Box::new(move |it| connection.ask(it)))
        }
        (Err(error), ..) => Err(error.into()),
    }
}

fn classify(reply: RedisResult<Value>) -> Result<Value, Failure> {
    reply.and_then(Value::extract_error).map_err(|error: RedisError| match error.code() {
        Some(code) => Failure::Refused {
            code: code.into(),
            detail: error.detail().unwrap_or_default().into(),
        },
        None => Failure::Lost(error.to_string()),
    })
}
