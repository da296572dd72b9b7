//! The options that say which server to connect to, and how.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use redis::{Client, ClientTlsConfig, ConnectionInfo, TlsCertificates};
use rustbloom_client::{Endpoint, Service};

use crate::amounts;
use crate::sentinel_url::SentinelUrl;

const URL_VARIABLE: &str = "RUSTBLOOM_SERVER";
const LOCAL_URL: &str = "redis://127.0.0.1:6379";

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ServerOptions {
    /// redis://[user:password@]host[:port][/db], rediss:// for TLS, unix:///path, redis+sentinel://host[:port],.../service, or `env` for the URL in RUSTBLOOM_SERVER
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    /// How long to wait for each reply, or for a set that is being replaced
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = amounts::duration)]
    pub timeout: Duration,
    /// The client's TLS certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "private_key")]
    cert: Option<PathBuf>,
    /// The private key of --cert, in PEM
    #[arg(long = "key", value_name = "FILE", requires = "cert")]
    private_key: Option<PathBuf>,
    /// The authority that signed the server's certificate, in PEM [default: the system's]
    #[arg(long, value_name = "FILE")]
    cacert: Option<PathBuf>,
}

impl ServerOptions {
    pub fn has_tls_files(&self) -> bool {
        self.cert.is_some() || self.cacert.is_some()
    }

    pub fn endpoint(&self) -> Result<Endpoint> {
        let variable = env::var(URL_VARIABLE).ok().filter(|url| !url.is_empty());
        let (origin, url) = match (self.server.as_deref(), variable.as_deref()) {
            (Some("env"), url) => {
                (URL_VARIABLE, url.with_context(|| format!("{URL_VARIABLE} is not set"))?)
            }
            (Some(url), _) => ("--server", url),
            (None, url) => (URL_VARIABLE, url.unwrap_or(LOCAL_URL)),
        };
        let certificates = self.certificates()?;
        let open = |url: &str| -> Result<ConnectionInfo> {
            let mut client = Client::open(url)
                .map_err(|error| anyhow!("the {origin} URL is not valid: {error}"))?;
            if self.has_tls_files() {
                client = Client::build_with_tls(url, certificates.clone())
                    .map_err(|error| anyhow!("cannot use --cert, --key or --cacert: {error}"))?;
            }
            Ok(client.get_connection_info().clone())
        };
        let parts = SentinelUrl::parse(url)
            .transpose()
            .with_context(|| format!("the {origin} URL is not valid"))?;
        let info = open(parts.as_ref().map_or(url, |it| &it.primary))?;
        let service = parts.map(|SentinelUrl { service: name, sentinels, .. }| -> Result<_> {
            let sentinels = sentinels.iter().map(|url| open(url)).collect::<Result<Vec<_>>>()?;
            let sentinel_login = sentinels[0].redis_settings().clone();
            let sentinels = sentinels.iter().map(|it| it.addr().clone()).collect();
            Ok(Service { name, sentinels, sentinel_login })
        });
        Ok(Endpoint { info, service: service.transpose()?, certificates, timeout: self.timeout })
    }

    fn certificates(&self) -> Result<TlsCertificates> {
        let read = |path: &Option<PathBuf>| {
            let read = |path: &PathBuf| {
                fs::read(path).with_context(|| format!("cannot read {}", path.display()))
            };
            path.as_ref().map(read).transpose()
        };
        let pair = read(&self.cert)?.zip(read(&self.private_key)?);
        let client_tls =
            pair.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        Ok(TlsCertificates { client_tls, root_cert: read(&self.cacert)? })
    }
}
