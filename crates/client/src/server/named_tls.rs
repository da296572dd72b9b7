//! A TLS connection to one address, whose certificate is checked for another name.
//!
//! A cluster redirects by IP address, but its certificates often have only the DNS name that the
//! user gave. The redis crate always checks the host that it connects to.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;

use anyhow::{Context, Result};
use redis::{Parser, RedisConnectionInfo, RedisResult, TlsCertificates, Value, cmd};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

#[derive(Clone)]
pub struct TlsName {
    pub host: String,
    pub certificates: TlsCertificates,
}

pub struct Connection {
    stream: StreamOwned<ClientConnection, TcpStream>,
    parser: Parser,
}

impl Connection {
    pub fn open(address: (&str, u16), name: &TlsName, login: &RedisConnectionInfo) -> Result<Self> {
        let config = Arc::new(config(&name.certificates)?);
        let mut tls = ClientConnection::new(config, ServerName::try_from(name.host.clone())?)?;
        let mut socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        tls.complete_io(&mut socket)?;
        let mut connection = Self { stream: StreamOwned::new(tls, socket), parser: Parser::new() };
        if let Some(password) = login.password() {
            let request = cmd("AUTH").arg(login.username()).arg(password).get_packed_command();
            connection.ask(&request)?.extract_error()?;
        }
        Ok(connection)
    }

    pub fn ask(&mut self, request: &[u8]) -> RedisResult<Value> {
        self.stream.write_all(request)?;
        self.stream.flush()?;
        self.parser.parse_value(&mut self.stream)
    }
}

fn config(certificates: &TlsCertificates) -> Result<ClientConfig> {
    let parse = |pem| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &certificates.root_cert {
        Some(pem) => parse(pem)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    // The redis crate has set this in its own attempt to connect.
    let provider = CryptoProvider::get_default().context("TLS has not been set up")?;
    let builder = ClientConfig::builder_with_provider(Arc::clone(provider))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some(client) = &certificates.client_tls else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(&client.client_key)?;
    Ok(builder.with_client_auth_cert(parse(&client.client_cert)?, key)?)
}
