//! One connection, with a time limit on each whole request and reply.
//!
//! A helper thread makes the blocking calls, and the caller waits for it with a timeout. Socket
//! timeouts would not do: they do not cover name lookups, they restart with each packet, and they
//! make a read fail whenever the process is suspended.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use redis::{Client, ConnectionInfo, ConnectionLike, RedisError, RedisResult, Value};

/// A timeout is split into this many shorter waits. If the process is suspended, as by Ctrl-Z, that
/// uses up only one of them.
const WAIT_PARTS: u32 = 10;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The server sent an error reply. Either the command did not run, or the reply says how much
    /// of it did.
    #[error("{code} {detail}")]
    Refused { code: String, detail: String },
    #[error("cannot connect: {0}")]
    Unreachable(String),
    /// The command may or may not have been run.
    #[error("the connection was lost: {0}")]
    Lost(String),
    #[error("no reply within the --timeout; is the server paused, busy or down?")]
    Silent,
}

pub struct Link {
    requests: Sender<Arc<Vec<u8>>>,
    replies: Receiver<Result<Value, Failure>>,
}

impl Link {
    pub fn open(info: ConnectionInfo, patience: Duration) -> Result<Self, Failure> {
        let (requests, inbox) = mpsc::channel::<Arc<Vec<u8>>>();
        let (outbox, replies) = mpsc::channel();
        let serve = move || match Client::open(info).and_then(|client| client.get_connection()) {
            Err(error) => _ = outbox.send(Err(Failure::Unreachable(error.to_string()))),
            Ok(mut connection) => {
                _ = outbox.send(Ok(Value::Okay));
                for request in inbox {
                    _ = outbox.send(classify(connection.req_packed_command(&request)));
                }
            }
        };
        thread::Builder::new()
            .spawn(serve)
            .map_err(|error| Failure::Unreachable(error.to_string()))?;
        let link = Self { requests, replies };
        link.reply(patience).map(|_| link)
    }

    /// Sends a request and waits for the reply. After any failure other than `Refused`, the link
    /// must be dropped.
    pub fn ask(&self, request: &Arc<Vec<u8>>, patience: Duration) -> Result<Value, Failure> {
        _ = self.requests.send(Arc::clone(request));
        self.reply(patience)
    }

    fn reply(&self, patience: Duration) -> Result<Value, Failure> {
        for _ in 0..WAIT_PARTS {
            match self.replies.recv_timeout(patience / WAIT_PARTS) {
                Ok(reply) => return reply,
                Err(RecvTimeoutError::Timeout) => {}
                Err(error) => return Err(Failure::Lost(error.to_string())),
            }
        }
        Err(Failure::Silent)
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
