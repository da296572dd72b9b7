//! Asks Sentinels which server is the primary. A busy run never waits for their answer.
//!
//! The redis crate's client waits forever for a Sentinel or a primary that has frozen. So each
//! inquiry has its own thread, and a late answer is dropped: it may name a primary that has since
//! been replaced.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use redis::sentinel::{SentinelClient, SentinelClientBuilder, SentinelServerType};
use redis::{
    ConnectionAddr, ErrorKind, RedisConnectionInfo, RedisResult, TlsCertificates, TlsMode, Value,
    cmd,
};

use super::link::Failure;

/// The time between an answer and the next inquiry. After a planned failover the old primary takes
/// writes for several seconds, and then loses them, so waiting for an error would be too late.
const PAUSE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(3);
/// How long a command waits for each Sentinel, if the run was idle before it.
const PATIENCE_AFTER_IDLING: Duration = Duration::from_secs(1);
/// Limits the threads that frozen servers can hold.
const INQUIRIES_MAX: usize = 256;

/// A primary and its replicas, as their Sentinels know them.
pub struct Service {
    pub name: String,
    /// There is at least one.
    pub sentinels: Vec<ConnectionAddr>,
    pub sentinel_login: RedisConnectionInfo,
}

type Answer = Result<ConnectionAddr, Failure>;

struct Question {
    service: Service,
    login: RedisConnectionInfo,
    certificates: TlsCertificates,
}

pub struct Sentinels {
    question: Arc<Question>,
    /// The index of the Sentinel to ask. It changes when one fails.
    current: usize,
    inquiry: Option<Receiver<Answer>>,
    /// When the inquiry began or, if there is none, when the last one ended.
    since: Instant,
    /// When the caller last asked for news.
    polled: Instant,
}

impl Sentinels {
    pub fn new(
        service: Service,
        login: RedisConnectionInfo,
        certificates: TlsCertificates,
    ) -> Self {
        let question = Arc::new(Question { service, login, certificates });
        Self { question, current: 0, inquiry: None, since: Instant::now(), polled: Instant::now() }
    }

    /// Waits for the primary's address, through a failover if one is under way.
    pub fn first_primary(&mut self, timeout: Duration) -> Answer {
        let began = Instant::now();
        let mut failure = Failure::Silent;
        let mut rejections = 0;
        while began.elapsed() < timeout && rejections < self.question.service.sentinels.len() {
            match self.inquire_and_wait(PATIENCE.min(timeout)) {
                Ok(address) => return Ok(address),
                Err(rejection @ Failure::Rejected(_)) => {
                    (failure, rejections) = (rejection, rejections + 1)
                }
                Err(other) => {
                    (failure, rejections) = (other, 0);
                    thread::sleep(PAUSE);
                }
            }
        }
        Err(failure)
    }

    /// The primary's address, if a fresh answer has come since the last call.
    pub fn news(&mut self) -> Option<ConnectionAddr> {
        self.polled = Instant::now();
        let age = self.since.elapsed();
        let Some(inquiry) = &self.inquiry else {
            if age > PAUSE {
                self.inquire();
            }
            return None;
        };
        let answer = if age > PATIENCE { Err(Failure::Silent) } else { inquiry.try_recv().ok()? };
        self.conclude(answer).ok()
    }

    /// As [`Self::news`]. But nobody asks while a run is idle, so the command after that waits for an
    /// answer.
    pub fn news_before_command(&mut self) -> Option<ConnectionAddr> {
        if self.polled.elapsed() > PAUSE {
            let sentinels = self.question.service.sentinels.len();
            (0..sentinels).find_map(|_| self.inquire_and_wait(PATIENCE_AFTER_IDLING).ok())
        } else {
            self.news()
        }
    }

    fn inquire_and_wait(&mut self, patience: Duration) -> Answer {
        self.inquire();
        let answer = self.inquiry.take().and_then(|it| it.recv_timeout(patience).ok());
        self.polled = Instant::now();
        self.conclude(answer.unwrap_or(Err(Failure::Silent)))
    }

    fn inquire(&mut self) {
        let (outbox, inbox) = mpsc::channel();
        let (question, index) = (Arc::clone(&self.question), self.current);
        if Arc::strong_count(&question) <= INQUIRIES_MAX {
            // Without a thread no answer comes, which counts as silence.
            _ = thread::Builder::new().spawn(move || outbox.send(question.ask(index)));
        }
        (self.inquiry, self.since) = (Some(inbox), Instant::now());
    }

    fn conclude(&mut self, answer: Answer) -> Answer {
        (self.inquiry, self.since) = (None, Instant::now());
        if answer.is_err() {
            self.current = (self.current + 1) % self.question.service.sentinels.len();
        }
        answer
    }
}

impl Question {
    fn ask(&self, index: usize) -> Answer {
        let sentinel = &self.service.sentinels[index];
        let rejected = |error| Failure::Rejected(format!("the Sentinel at {sentinel}: {error}"));
        let mut client = self.client(sentinel).map_err(rejected)?;
        let error = match client.get_client() {
            Ok(primary) => return Ok(primary.get_connection_info().addr().clone()),
            Err(error) => error,
        };
        if error.kind() == ErrorKind::AuthenticationFailed
            || matches!(error.code(), Some("NOAUTH" | "NOPERM"))
        {
            return Err(Failure::Rejected(format!(
                "the Sentinel at {sentinel} or its primary: {error}"
            )));
        }
        // The crate gives one error for a name that is unknown and for a primary that is down.
        let name = &self.service.name;
        let mut connection =
            client.get_sentinel_client().and_then(|it| it.get_connection()).map_err(rejected)?;
        let known = cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name).query(&mut connection);
        Err(match known.map_err(rejected)? {
            Value::Nil => {
                Failure::Rejected(format!("the Sentinel at {sentinel} has no service {name:?}"))
            }
            _ => Failure::of_connecting(format!("no primary can be reached: {error}")),
        })
    }

    fn client(&self, sentinel: &ConnectionAddr) -> RedisResult<SentinelClient> {
        let Self { service, login, certificates } = self;
        let mut builder = SentinelClientBuilder::new(
            [sentinel.clone()],
            &service.name,
            SentinelServerType::Master,
        )?;
        if let ConnectionAddr::TcpTls { .. } = sentinel {
            builder = builder
                .set_client_to_redis_tls_mode(TlsMode::Secure)
                .set_client_to_redis_certificates(certificates.clone());
        }
        if let Some(name) = login.username() {
            builder = builder.set_client_to_redis_username(name);
        }
        if let Some(password) = login.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(name) = service.sentinel_login.username() {
            builder = builder.set_client_to_sentinel_username(name);
        }
        if let Some(password) = service.sentinel_login.password() {
            builder = builder.set_client_to_sentinel_password(password);
        }
        builder.build()
    }
}
